"""Find the files that have changed since the last commit.

A file has changed if its size, modification time, reader options or reader version differ from its
stored state. A large JSON Lines file whose old bytes still have the stored hash has only been
appended to, so only its new rows need parsing.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from websom.codec.source_state import DocumentVersions, FileStates
from websom.concurrency.executor import Executor
from websom.core.arrays import (
    BoolArray,
    HashArray,
    StringArray,
    combine_hashes,
    find_in_sorted,
    hash_bytes,
    is_in_sorted,
)
from websom.readers import InputSplit, plan_splits
from websom.readers.format_detection import LATEST_READER_VERSION, get_reader_version
from websom.sync.sources import ListedFile, SourceListing

# A file of this size contains all the rows that decide the column mapping.
MIN_APPEND_FILE_BYTES = 2**24
HASH_TASK_BYTES = 2**26
_READ_BLOCK_BYTES = 2**20
_SECOND_NS = 10**9
_NO_HASH = 0


class ChangedFile(NamedTuple):
    """A file that must be read."""

    listed: ListedFile
    appended: InputSplit | None = None  # the new bytes, if the index holds all bytes before them

    @property
    def unread_bytes(self) -> int:
        """The number of bytes to read."""
        return self.listed.file.size - (self.appended.start if self.appended else 0)

    def plan_splits(self, split_bytes: int) -> list[InputSplit]:
        """Divide the bytes to read into input splits of about `split_bytes` each."""
        _, file, options, is_explicit = self.listed
        if self.appended is None:
            return plan_splits(file, options, is_explicit, split_bytes)
        bounds = [*range(self.appended.start, file.size, split_bytes), file.size]
        return [
            self.appended._replace(text_bytes=stop - start, start=start, stop=stop)
            for start, stop in pairwise(bounds)
        ]


class FileChanges(NamedTuple):
    """A comparison of the listed files with their stored states. The key arrays are sorted."""

    source_ids: list[int]  # of the listed sources
    file_states: FileStates  # the present state of each listed file
    changed_files: list[ChangedFile]
    listed_file_keys: HashArray
    changed_file_keys: HashArray
    reread_file_keys: HashArray  # the changed files that are read from their first byte
    upgraded_file_keys: HashArray  # the changed files of which only the reader version differs

    def get_missing_mask(self, versions: DocumentVersions, seen_keys: HashArray) -> BoolArray:
        """Mark the document versions that their listed source no longer yields.

        Args:
            versions: Document versions of any source.
            seen_keys: The sorted version keys that were read again unchanged.
        """
        is_reread = is_in_sorted(versions.file_keys, self.reread_file_keys)
        is_seen = is_in_sorted(versions.compute_version_keys(), seen_keys)
        is_listed = is_in_sorted(versions.file_keys, self.listed_file_keys)
        return np.isin(versions.source_ids, self.source_ids) & (~is_listed | (is_reread & ~is_seen))


def detect_changes(listing: SourceListing, stored: FileStates, executor: Executor) -> FileChanges:
    """Compare the listed files with their stored states.

    Args:
        listing: The present files.
        stored: The file states of the last commit, sorted by state hash.
        executor: Hashes the contents of large files.

    Returns:
        The changed files, in the order of the listing, and the state of every listed file.
    """
    files = listing.files
    source_ids = np.array([listed.source_id for listed in files], np.int32)
    names = StringArray.from_strings(listed.file.name for listed in files)
    file_keys = combine_hashes(source_ids, names.compute_hashes())
    attribute_hashes = combine_hashes(file_keys, _hash_file_attributes(listing))
    versions = np.array([get_reader_version(listed.file.name) for listed in files], np.uint64)
    state_hashes = _add_reader_versions(attribute_hashes, versions)
    is_upgraded = np.zeros(len(files), np.bool_)
    for version in range(1, LATEST_READER_VERSION):
        old_hashes = _add_reader_versions(attribute_hashes, np.full_like(versions, version))
        is_upgraded |= (version < versions) & is_in_sorted(old_hashes, stored.state_hashes)
    stored_indices = find_in_sorted(stored.state_hashes, state_hashes)
    states = FileStates(
        source_ids=source_ids,
        file_keys=file_keys,
        state_hashes=state_hashes,
        sizes=np.array([listed.file.size for listed in files], np.int64),
        # The index -1 of a changed file selects the appended value.
        content_hashes=np.append(stored.content_hashes, np.uint64(_NO_HASH))[stored_indices],
    )
    changed = np.flatnonzero(stored_indices < 0).tolist()
    appendable = {index: split for index in changed if (split := _plan_first_split(files[index]))}
    appended = _detect_appends(appendable, states, stored, executor)
    return FileChanges(
        source_ids=list(listing.paths),
        file_states=states,
        changed_files=[ChangedFile(files[index], appended.get(index)) for index in changed],
        listed_file_keys=np.sort(file_keys),
        changed_file_keys=np.sort(file_keys[changed]),
        reread_file_keys=np.sort(file_keys[[index for index in changed if index not in appended]]),
        upgraded_file_keys=np.sort(file_keys[is_upgraded]),
    )


def _add_reader_versions(attribute_hashes: HashArray, versions: HashArray) -> HashArray:
    """Return the state hashes. Version 1 adds nothing, as in index format 1."""
    return np.where(versions == 1, attribute_hashes, combine_hashes(attribute_hashes, versions))


def _hash_file_attributes(listing: SourceListing) -> HashArray:
    """Hash the size, modification time and reader options of each listed file."""
    options = {source.id: msgspec.json.encode(source.options) for source in listing.sources}
    return hash_bytes(
        b"%d %d %s" % (file.size, _get_effective_mtime(file.mtime_ns), options[source_id])
        for source_id, file, _, _ in listing.files
    )


def _get_effective_mtime(mtime_ns: int) -> int:
    """Return `mtime_ns`, or the present time if the file can change and keep that `mtime_ns`.

    That is possible for a file that was just written to a file system with whole-second times.
    The present time matches no later state, so the next update reads the file again.
    """
    is_racy = not mtime_ns % _SECOND_NS and abs(time.time_ns() - mtime_ns) < 2 * _SECOND_NS
    return time.time_ns() if is_racy else mtime_ns


def _plan_first_split(listed: ListedFile) -> InputSplit | None:
    """Return the first split of a large file that can be read from any line on, or else None."""
    _, file, options, is_explicit = listed
    if file.size < MIN_APPEND_FILE_BYTES:
        return None
    split = plan_splits(file, options, is_explicit, file.size // 4)[0]
    return split if split.format == "jsonl" and split.stop is not None else None


def _detect_appends(
    first_splits: dict[int, InputSplit], states: FileStates, stored: FileStates, executor: Executor
) -> dict[int, InputSplit]:
    """Return the new bytes of each file that has only grown, and fill `states.content_hashes`.

    The keys of `first_splits` and of the result are indices into `states`.
    """
    hashed = np.flatnonzero(stored.content_hashes != _NO_HASH).tolist()
    previous = {
        int(stored.file_keys[index]): (int(stored.sizes[index]), int(stored.content_hashes[index]))
        for index in hashed
    }
    sizes_and_hashes = {
        index: previous.get(int(states.file_keys[index]), (0, _NO_HASH)) for index in first_splits
    }
    prefixes = [
        (split, size)
        for index, split in first_splits.items()
        for size in (sizes_and_hashes[index][0], split.file.size)
    ]
    hashes = iter(_hash_prefixes(prefixes, executor))
    appended = {}
    for index, split in first_splits.items():
        previous_size, previous_hash = sizes_and_hashes[index]
        prefix_hash, states.content_hashes[index] = islice(hashes, 2)
        if prefix_hash == previous_hash != _NO_HASH and previous_size <= split.file.size:
            appended[index] = split._replace(start=previous_size, stop=split.file.size)
    return appended


class _ByteRange(NamedTuple):
    path: str
    start: int
    stop: int


def _hash_prefixes(prefixes: Sequence[tuple[InputSplit, int]], executor: Executor) -> list[int]:
    """Hash the reader options and the first `size` bytes of the file of each `(split, size)`.

    A prefix that ends inside a line gets `_NO_HASH`, because reading cannot resume there.
    """
    ranges_by_prefix = [
        [
            _ByteRange(split.file.path, start, min(start + HASH_TASK_BYTES, size))
            for start in range(0, size, HASH_TASK_BYTES)
        ]
        for split, size in prefixes
    ]
    all_ranges = [byte_range for ranges in ranges_by_prefix for byte_range in ranges]
    digests = iter(list(executor.map(_hash_byte_range, all_ranges)))
    hashes = []
    for (split, _), ranges in zip(prefixes, ranges_by_prefix, strict=True):
        content = ascii(split.options).encode() + b"".join(islice(digests, len(ranges)))
        hashes.append(xxh3_64_intdigest(content) if content.endswith(b"\n") else _NO_HASH)
    return hashes


def hash_file_prefix(path: str, size: int, whole_lines: bool = False) -> int:
    """Hash the first `size` bytes of a file. With `whole_lines`, 0 unless they end a line."""
    digest = _hash_byte_range(_ByteRange(path, 0, size))
    return _NO_HASH if whole_lines and not digest.endswith(b"\n") else xxh3_64_intdigest(digest)


def _hash_byte_range(byte_range: _ByteRange) -> bytes:
    """Return the checksum of the range, followed by its last byte."""
    path, start, stop = byte_range
    checksum = xxh3_64()
    block = b""
    with suppress(OSError), Path(path).open("rb") as file:  # the reader reports the error later
        file.seek(start)
        for offset in range(start, stop, _READ_BLOCK_BYTES):
            block = file.read(min(_READ_BLOCK_BYTES, stop - offset))
            checksum.update(block)
    return checksum.digest() + (block[-1:] or b"?")
