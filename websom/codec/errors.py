"""The errors for index files that cannot be decoded."""

from pathlib import Path

from websom.errors import StoreError


def make_corruption_error(path: Path, cause: str) -> StoreError:
    """Return the error for the corrupt file `path`. `cause` is a predicate, such as "is empty"."""
    return StoreError(
        f"the index in {path.parent} is corrupt: {path.name} {cause}. "
        "Restore it from a backup, or rebuild it with --overwrite"
    )


def make_version_error(path: Path, version: int, max_version: int) -> StoreError:
    """Return the error for the file `path`, whose format `version` exceeds `max_version`."""
    return StoreError(
        f"the index in {path.parent} has format version {version} in {path.name}, but this "
        f"WEBSOM reads only versions up to {max_version}. Upgrade WEBSOM"
    )
