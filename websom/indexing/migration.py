"""Migration of an index that an older format version or another analyzer version wrote.

Each segment's live documents are written again, as in a merge. No source is read, no encoder runs,
and no document moves on the map.
"""

import logging
import os
import shutil
import time
import weakref
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy from tempfile import mkdtemp

import numpy as np
from msgspec.structs import replace

from websom.analysis.analyzer import ANALYZER_VERSION, Analyzer
from websom.codec.manifest import FORMAT_VERSION, Manifest, SegmentFiles, VersionedManifest
from websom.codec.segment import Maps
from websom.codec.source_state import SourceState
from websom.concurrency.thread_pool import iter_parallel_map, parallel_map
from websom.core.arrays import HashArray, IntArray, StringArray, make_readonly
from websom.core.platform import is_owned_by_another_user
from websom.errors import StoreError
from websom.maps.regions import Regions
from websom.maps.word_map import WordMap
from websom.store.directory import CommitToken, IndexDirectory
from websom.store.segment_reader import SegmentReader
from websom.store.snapshot import Snapshot, load_latest_commit
lazy from websom.codec import format1
lazy from websom.indexing.merge import read_live_documents, write_segment

_Vocabulary = tuple[StringArray, IntArray, HashArray]  # words, their frequencies and term hashes

# The lock holder is probably migrating, so a reader waits for about the duration of a migration.
_MIN_LOCK_TIMEOUT_SECONDS = 2.0
_MIGRATED_BYTES_PER_SECOND = 5e6
_LOCK_POLL_SECONDS = 0.05

_logger = logging.getLogger("websom.migration")


def open_snapshot(directory: IndexDirectory, *, in_place: bool) -> Snapshot:
    """Open the latest commit, migrating it first if necessary.

    Args:
        directory: The index directory, whose write lock the caller does not hold.
        in_place: Whether to commit the migration if possible. Otherwise it goes to a temporary
            directory. Pass False when reopening, or two processes with different stemmers would
            keep reverting each other's migration.

    Returns:
        The snapshot, in the current format and with the terms of the current analyzer.

    Raises:
        StoreError: If the index is missing, unreadable, corrupt or too new.
    """

    def open_commit(stored: VersionedManifest, commit_token: CommitToken | None) -> Snapshot | None:
        if not _needs_migration(stored):
            return Snapshot(directory, stored, commit_token)
        if in_place and _try_commit_migration(directory, stored.manifest, commit_token):
            return None
        return _open_temporary_copy(directory, stored, commit_token)

    snapshot = load_latest_commit(directory, open_commit)
    return open_snapshot(directory, in_place=False) if snapshot is None else snapshot


def commit_migration(directory: IndexDirectory) -> None:
    """Migrate the latest commit and commit the result. An index that is current is not changed.

    Args:
        directory: The index directory, whose write lock the caller holds.

    Raises:
        StoreError: If the index is missing, corrupt, or cannot be read or written.
    """

    def migrate_commit(stored: VersionedManifest, _: CommitToken | None) -> None:
        if _needs_migration(stored):
            _verify_files(directory, stored.manifest)
            manifest = _write_migrated_files(directory, stored, directory)
            try:
                directory.commit(manifest.increment_generation())
            except OSError as error:
                raise directory.wrap_os_error(error, "write") from error
            _logger.warning("The migration is committed.")

    load_latest_commit(directory, migrate_commit)


def _needs_migration(stored: VersionedManifest) -> bool:
    manifest, format_version = stored
    return format_version < FORMAT_VERSION or manifest.analyzer.version != ANALYZER_VERSION


def _try_commit_migration(
    directory: IndexDirectory, manifest: Manifest, commit_token: CommitToken | None
) -> bool:
    """Return whether this process or another one has replaced the commit `commit_token`."""
    if is_owned_by_another_user(directory.path):
        return False  # a search must not rewrite another account's index
    index_bytes = sum((directory.path / name).stat().st_size for name in manifest.get_file_names())
    timeout = _MIN_LOCK_TIMEOUT_SECONDS + index_bytes / _MIGRATED_BYTES_PER_SECOND
    deadline = time.monotonic() + timeout
    is_waiting = False
    while directory.get_commit_token() == commit_token:
        has_lock = False
        # A corrupt file raises again in the migration to a temporary directory.
        with suppress(StoreError), directory.acquire_write_lock():
            has_lock = True
            commit_migration(directory)
            return True
        if has_lock or not os.access(directory.path, os.W_OK) or time.monotonic() > deadline:
            return False
        if not is_waiting:
            is_waiting = True
            _logger.warning(
                "The index needs a migration. Waiting up to %.0f s for its write lock.", timeout
            )
        time.sleep(_LOCK_POLL_SECONDS)
    return True


def _open_temporary_copy(
    directory: IndexDirectory, stored: VersionedManifest, commit_token: CommitToken | None
) -> Snapshot:
    _verify_files(directory, stored.manifest)
    _logger.warning(
        "The index in %s is read-only, in use or another user's, so a temporary copy is migrated. "
        "The migration is stored when its owner opens it with write access.",
        directory.path,
    )
    try:
        target = IndexDirectory(Path(mkdtemp(prefix="websom-migration-")))  # with mode 0700
    except OSError as error:
        raise StoreError(f"cannot create a temporary directory for migration: {error}") from error
    try:
        manifest = _write_migrated_files(directory, stored, target)
        snapshot = Snapshot(directory, stored, commit_token, (target, manifest))
    finally:
        shutil.rmtree(target.path, ignore_errors=True)  # the memory maps stay valid
    if target.path.exists():  # Windows cannot delete a mapped file
        weakref.finalize(snapshot, shutil.rmtree, target.path, ignore_errors=True)
    return snapshot


def _verify_files(directory: IndexDirectory, manifest: Manifest) -> None:
    """Verify all checksums, or corruption would be copied into a file with a valid checksum."""
    parallel_map(directory.verify, sorted(manifest.get_file_names()))


def _write_migrated_files(
    source: IndexDirectory, stored: VersionedManifest, target: IndexDirectory
) -> Manifest:
    """Write all files of the commit `stored` of `source` to `target`. Return their manifest."""
    manifest, format_version = stored
    assert manifest.maps_file and manifest.regions_file, "the manifest is not a commit"
    is_format_1 = format_version == 1
    config = replace(manifest.analyzer, version=ANALYZER_VERSION)
    _logger.warning(
        "Migrating the index in %s %s. No source is read.",
        source.path,
        f"from format 1 to format {FORMAT_VERSION}" if is_format_1 else "to a new stemmer version",
    )

    def read_record[Record: tuple[Any, ...]](name: str, record_type: type[Record]) -> Record:
        if is_format_1:
            return format1.read_record(source.path / name, record_type)
        return source.read(name, record_type)

    def read_vocabulary(files: SegmentFiles) -> _Vocabulary:
        if is_format_1:
            return format1.read_vocabulary(source.path, files)
        segment = SegmentReader(source, files)
        stream, terms = segment.token_stream, segment.term_dictionary
        return stream.words, stream.word_freqs, terms.term_hashes[terms.word_term_ids]

    def migrate_segment(files: SegmentFiles) -> SegmentFiles | None:
        if is_format_1:
            live = format1.read_live_documents(source.path, files)
        else:
            live = read_live_documents(SegmentReader(source, files))
        return write_segment(target, config, maps, [live]) if live.documents else None

    maps = read_record(manifest.maps_file, Maps)
    regions = read_record(manifest.regions_file, Regions)
    state_file = manifest.source_state_file
    source_state = None if state_file is None else read_record(state_file, SourceState)
    vocabularies = map(read_vocabulary, manifest.segments)
    maps = maps._replace(word_map=_migrate_word_map(maps.word_map, vocabularies, Analyzer(config)))
    try:
        segments = []
        for files in iter_parallel_map(migrate_segment, list(manifest.segments)):
            segments.append(files)
            _logger.warning("Migrated segment %d of %d.", len(segments), len(manifest.segments))
        return replace(
            manifest,
            analyzer=config,
            segments=tuple(filter(None, segments)),
            maps_file=target.write(maps),
            regions_file=target.write(regions),
            source_state_file=None if source_state is None else target.write(source_state),
        )
    except FileNotFoundError:
        raise  # a concurrent commit has deleted a file of `source`, so the caller retries
    except OSError as error:
        raise target.wrap_os_error(error, "write") from error


def _migrate_word_map(
    word_map: WordMap, vocabularies: Iterable[_Vocabulary], analyzer: Analyzer
) -> WordMap:
    """Return `word_map` with the terms of `analyzer`.

    Old terms can split and merge. Each new term takes the entry of the old term that accounts for
    most of its occurrences. An old term that no longer occurs in any segment keeps its hash.
    """
    word_freqs: Counter[tuple[str, int]] = Counter()  # by word and old term id
    for words, freqs, term_hashes in vocabularies:
        term_ids = word_map.find_terms(term_hashes)
        word_ids = np.flatnonzero(term_ids >= 0)
        keys = zip(words.select(word_ids).to_list(), term_ids[word_ids].tolist(), strict=True)
        word_freqs.update(dict(zip(keys, freqs[word_ids].tolist(), strict=True)))
    term_freqs: Counter[tuple[int, int]] = Counter()  # by new term hash and old term id
    for (word, term_id), freq in word_freqs.items():
        term_freqs[analyzer.analyze_word(word)[0], term_id] += freq

    used_term_ids = {term_id for _, term_id in term_freqs}
    term_id_by_hash = {
        term_hash: term_id
        for term_id, term_hash in enumerate(word_map.term_hashes.tolist())
        if term_id not in used_term_ids
    }
    term_id_by_hash.update(key for key, _ in reversed(term_freqs.most_common()))
    new_hashes = sorted(term_id_by_hash)
    old_term_ids = np.array([term_id_by_hash[term_hash] for term_hash in new_hashes], np.int64)
    return word_map.select_terms(old_term_ids)._replace(
        term_hashes=make_readonly(np.array(new_hashes, np.uint64))
    )
