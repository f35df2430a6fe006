"""Checksum verification of a whole index."""

from websom.store.directory import IndexDirectory
from websom.store.snapshot import load_latest_commit


def verify_index(directory: IndexDirectory) -> int:
    """Verify the checksum of every file of the latest commit, and the structure of the annotations.

    Args:
        directory: The index directory.

    Returns:
        The total size of the array files in bytes.

    Raises:
        StoreError: If the index or one of its files is missing, corrupt or too new.
    """
    directory.annotations.verify()
    return load_latest_commit(
        directory, lambda stored, _: sum(map(directory.verify, stored.manifest.get_file_names()))
    )
