"""Resolution of a source's path, also after it was moved or copied together with the index."""

import os
from pathlib import Path

from xxhash import xxh32_intdigest

from websom.codec.manifest import SourceInfo

_FINGERPRINT_SIZE = 9


def locate_source(source: SourceInfo, index_path: Path) -> Path:
    """Return the current path of a source.

    Args:
        source: The source, as the manifest records it.
        index_path: The current absolute path of the index directory.

    Returns:
        The recorded path if it still exists. Otherwise `find_relocated_source`, if that finds one.
    """
    recorded_path = Path(os.fsdecode(source.path))
    if os.access(recorded_path, os.F_OK):
        return recorded_path
    return find_relocated_source(source, index_path) or recorded_path


def find_relocated_source(source: SourceInfo, index_path: Path) -> Path | None:
    """Find what may be the source after it was moved or copied together with the index.

    Args:
        source, index_path: As for `locate_source`.

    Returns:
        The source's path relative to the index, if that is not the recorded path, and what is
        there has the same name or matches most of the fingerprint. Otherwise None.
    """
    recorded_path = Path(os.fsdecode(source.path))
    moved_path = Path(os.path.normpath(index_path / os.fsdecode(source.relative_path)))
    if moved_path == recorded_path:
        return None
    if not (fingerprint := compute_directory_fingerprint(moved_path, max_hashes=None)):
        return None
    # That `moved_path` exists is not enough: ".." also exists for an index that moved alone.
    match_count = len(set(source.fingerprint).intersection(fingerprint))
    is_similar = 2 * match_count > len(source.fingerprint)
    return moved_path if is_similar or moved_path.name == recorded_path.name else None


def compute_directory_fingerprint(
    path: Path, max_hashes: int | None = _FINGERPRINT_SIZE
) -> tuple[int, ...]:
    """Compute a bottom-k MinHash sketch of the names in a directory, ignoring hidden ones.

    Args:
        path: A directory or a file.
        max_hashes: The size of the sketch, or None for the hashes of all names.

    Returns:
        The smallest hashes, sorted. For a file, only its size. Empty if `path` is unreadable.
    """
    try:
        if not path.is_dir():
            return (path.stat().st_size,)
        names = [os.fsencode(name) for name in os.listdir(path)]  # noqa: PTH208
    except OSError:
        return ()
    hashes = sorted(xxh32_intdigest(name) for name in names if not name.startswith(b"."))
    return tuple(hashes[:max_hashes])
