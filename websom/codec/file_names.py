"""The names of the files in an index directory. `schema` has the suffixes of the array files."""

import re
from uuid import uuid4

from xxhash import xxh3_128_hexdigest

from websom.codec.schema import FORMAT_VERSION

MANIFEST_FILE = "manifest.json"
MARKER_FILE = "websom-index"  # empty; identifies the directory as an index before its first commit
LOCK_FILE = "lock"
GITIGNORE_FILE = ".gitignore"
ANNOTATIONS_FILE = "annotations.sqlite"  # tags, topic names and predictions; outside the commits
CHECKPOINT_SUFFIX = ".checkpoint"
SHARED_SUFFIX = ".shared"

_DATA_FILE_PATTERN = r"[0-9a-f]{32}\.[a-z]+"
_QUOTED_DATA_FILE = re.compile(f'"({_DATA_FILE_PATTERN})"'.encode())
_COLLECTABLE_FILE = re.compile(rf"{_DATA_FILE_PATTERN}|websom-\w+\.tmp")


def make_checkpoint_name(key: str) -> str:
    """Return the file name of the checkpoint for `key` in the current format version."""
    versioned_key = f"{FORMAT_VERSION} {key}".encode(errors="backslashreplace")
    return xxh3_128_hexdigest(versioned_key) + CHECKPOINT_SUFFIX


def make_shared_name() -> str:
    """Return a unique name for a temporary file that workers on other machines read."""
    return uuid4().hex + SHARED_SUFFIX


def find_array_file_names(json_content: bytes) -> list[str]:
    """Return the names of array files that occur as strings in `json_content`."""
    return [name.decode() for name in _QUOTED_DATA_FILE.findall(json_content)]


def is_collectable(name: str) -> bool:
    """Return whether `name` is an array, checkpoint or temporary file of an index."""
    return _COLLECTABLE_FILE.fullmatch(name) is not None
