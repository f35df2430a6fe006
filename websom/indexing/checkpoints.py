"""Checkpoints of finished tasks, from which an interrupted build resumes. A commit deletes them."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from websom.store.directory import IndexDirectory

MIN_CHECKPOINT_TEXT_BYTES = 2**20  # a task on less text is cheap to repeat


def run_with_checkpoint[Result](
    directory: IndexDirectory,
    task: Callable[[], Result],
    result_type: type[Result],
    inputs: object,
    text_bytes: int,
) -> Result:
    """Return the checkpointed result of `task`, or else run it and write a checkpoint.

    Args:
        directory: The index directory. It ignores a checkpoint that names a damaged file.
        task: Writes index files, and returns a value that includes their names.
        result_type: The type of that value, which must survive a msgspec JSON round trip.
        inputs: Everything that the result depends on. Its `repr` is the checkpoint's key.
        text_bytes: The amount of text that `task` processes.
    """
    if text_bytes < MIN_CHECKPOINT_TEXT_BYTES:
        return task()
    key = repr(inputs)
    if (content := directory.read_checkpoint(key)) is not None:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(content, type=result_type)
    result = task()
    directory.write_checkpoint(key, msgspec.json.encode(result))
    return result
