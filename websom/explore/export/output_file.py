"""Writing an output file without harm to a source, or to an earlier version of it."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

import numpy as np

from websom.errors import InputError
from websom.store.snapshot import Snapshot
from websom.store.source_paths import locate_source


def write_output_file(snapshot: Snapshot, path: Path, chunks: Iterable[str]) -> None:
    """Write `chunks` to `path` as UTF-8. A regular file is replaced only once all are written.

    Raises:
        InputError: `path` is in the index directory, is a file that `snapshot` has indexed, or
            cannot be written.
    """
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            _write_chunks(path, chunks)
            return
        target = path.resolve()
        if target.parent == snapshot.directory.path or _is_indexed_file(snapshot, target):
            raise InputError(f"{path} is a source or a part of the index; choose another path")
        temporary_path = target.with_name(f".websom-{uuid4().hex}.tmp")
        try:
            temporary_path.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, temporary_path)
            _write_chunks(temporary_path, chunks)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _write_chunks(path: Path, chunks: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(chunks)


def _is_indexed_file(snapshot: Snapshot, path: Path) -> bool:
    for source in snapshot.manifest.sources if path.exists() else ():
        source_path = Path(os.path.realpath(locate_source(source, snapshot.directory.path)))
        if path == source_path:
            return True
        if path.is_relative_to(source_path):
            name = path.relative_to(source_path).as_posix()
            for segment, docs in snapshot.group_by_segment(
                snapshot.get_source_doc_ids([source.id])
            ):
                _, first_indices = np.unique(segment.get_file_keys()[docs], return_index=True)
                if name in segment.get_files(docs[first_indices]):
                    return True
    return False
