"""Synchronize an index with its sources.

The steps: list the files, detect the changed ones, ingest them, discard what the user has removed,
prefix ids until no file conflicts with another, resolve the remaining id conflicts, delete missing
documents, and update the source state. The caller supplies the ingest step, so this package does
not depend on the indexing one.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from websom.codec.manifest import SegmentFiles
from websom.codec.source_state import DocumentVersions, FileStates, SkippedFiles, SourceState
from websom.concurrency.executor import Executor
from websom.core.arrays import (
    BoolArray,
    HashArray,
    IntArray,
    concatenate_columns,
    is_in_sorted,
    select_rows,
    sort_unique,
)
from websom.errors import InputError
from websom.readers import Note, Problem
from websom.store.pending_commit import PendingCommit
from websom.sync.change_detection import ChangedFile, FileChanges, detect_changes
from websom.sync.deletions import DeletionPlanner, MissingDocuments
from websom.sync.id_conflicts import IdConflicts, Resolution
from websom.sync.id_prefixing import (
    PREFIX_NOTE,
    PrefixTask,
    mark_prefixed_files,
    plan_prefix_tasks,
    select_files_to_prefix,
)
from websom.sync.policy import SyncPolicy
from websom.sync.sources import SourceProblem, list_sources
from websom.sync.state_updates import get_document_versions
from websom.sync.tombstone_filter import TombstoneFilter


class IngestResult(NamedTuple):
    """The output of ingesting one shard."""

    document_files: list[str]  # one for each new segment
    seen_keys: list[bytes]  # uint64 buffers: the version keys of the known documents it skipped
    problems: list[SourceProblem]
    notes: list[Note]


class IngestStep(Protocol):
    """Writes documents to new segments, except those whose version key is in `known_keys`."""

    def ingest_files(
        self, files: Sequence[ChangedFile], known_keys: HashArray
    ) -> list[IngestResult]:
        """Ingest any documents that were given directly, and then `files`."""

    def ingest_prefixed(
        self, tasks: Sequence[PrefixTask], known_keys: HashArray
    ) -> list[IngestResult]:
        """Ingest each task's documents. With its prefix, a document may turn out to be known."""


class SyncResult(NamedTuple):
    """The synchronized index, whose new segments have only a documents file, and what changed."""

    commit: PendingCommit
    added_count: int
    changed_count: int
    removed_count: int
    duplicate_count: int
    problems: list[Problem]
    notes: list[Note]
    warnings: list[str]


def synchronize_sources(
    base: PendingCommit,
    paths: Sequence[Path],
    read_options: Mapping[str, Any],
    policy: SyncPolicy,
    ingest: IngestStep,
    executor: Executor,
) -> SyncResult:
    """Bring the documents of the sources at `paths` up to date.

    Args:
        base: The index to synchronize.
        paths: Canonical paths of registered or new sources. Other sources are not read.
        read_options: `ReadOptions` keywords, which override those stored for each source.
        policy: How to treat missing documents and id conflicts between sources.
        ingest: Writes the new segments.
        executor: Where the files are read.

    Returns:
        The next state of the index, and the changes.

    Raises:
        InputError: A source or a document is invalid, an id conflict cannot be resolved, or
            a source would lose too many documents.
    """
    listing = list_sources(base, paths, read_options)
    # One file of each source, because the empty mount point of a drive would pass the check.
    sample_files = {listed.source_id: listed.file.path for listed in listing.files}
    executor.check_access(map(Path, sample_files.values()))
    changes = detect_changes(listing, base.source_state.file_states, executor)
    planner = DeletionPlanner(base, changes, listing.paths, policy)
    tombstones = TombstoneFilter(base, listing, changes)
    known_keys = planner.compute_known_keys(tombstones.get_skippable_versions())

    results = ingest.ingest_files(changes.changed_files, known_keys)
    notes = list(dict.fromkeys(note for result in results for note in result.notes))
    problems = listing.problems + [problem for result in results for problem in result.problems]
    pending = base.replace_manifest(sources=listing.sources)
    pending, seen_keys = _append_results(pending, np.empty(0, np.uint64), results)
    _validate_vector_dimensions(pending)

    while True:  # each round marks at least one more file
        if tasks := plan_prefix_tasks(base, pending):
            results = ingest.ingest_prefixed(tasks, known_keys)
            pending = pending.drop_segments({task.segment for task in tasks})
            pending, seen_keys = _append_results(pending, seen_keys, results)
        pending = _discard_documents(pending, tombstones.find_removed(pending, seen_keys), ingest)
        removed_source_ids = tombstones.get_present_source_ids(seen_keys)
        empty_source_ids = planner.find_empty_sources(pending, seen_keys, removed_source_ids)
        missing = planner.find_missing(seen_keys, empty_source_ids, problems)
        retained_doc_ids = missing.doc_ids[missing.is_retained]
        conflicts = IdConflicts(base, pending, missing.doc_ids, retained_doc_ids)
        files_by_source = select_files_to_prefix(base, pending, conflicts.iter_pairs_to_prefix())
        if not files_by_source:
            break
        pending = mark_prefixed_files(pending, files_by_source)
        for files in files_by_source.values():
            notes += [Note(file, PREFIX_NOTE) for file in sorted(files)]

    resolution = conflicts.resolve(policy.replace)
    # A missing document that a new one replaces counts as changed, not as removed.
    missing = select_rows(missing, ~np.isin(missing.doc_ids, resolution.deleted_doc_ids))
    planner.validate_deletion_count(missing)
    removed_doc_ids = missing.doc_ids[~missing.is_retained]
    pending = pending.delete_docs(np.concatenate([resolution.deleted_doc_ids, removed_doc_ids]))
    # A plain `add` skips this, so that its cost does not grow with the number of indexed files.
    if listing.paths or problems or len(resolution.superseded.id_hashes):
        state = _update_source_state(
            base.source_state,
            tombstones,
            changes,
            seen_keys,
            empty_source_ids,
            problems,
            missing,
            resolution,
        )
        pending = pending.replace_source_state(state)
    return SyncResult(
        commit=pending,
        added_count=resolution.added_count,
        changed_count=resolution.changed_count,
        removed_count=len(removed_doc_ids),
        duplicate_count=resolution.duplicate_count,
        problems=[problem for _, problem in problems],
        notes=notes,
        warnings=listing.warnings + planner.format_warnings(missing),
    )


def _append_results(
    pending: PendingCommit, seen_keys: HashArray, results: Sequence[IngestResult]
) -> tuple[PendingCommit, HashArray]:
    """Return `pending` and the sorted `seen_keys`, each extended by `results`."""
    segments = [SegmentFiles(name) for result in results for name in result.document_files]
    buffer = b"".join(keys for result in results for keys in result.seen_keys)
    seen_keys = sort_unique(np.append(seen_keys, np.frombuffer(buffer, np.uint64)))
    return pending.append_segments(segments), seen_keys


def _discard_documents(
    pending: PendingCommit, doc_ids: IntArray, ingest: IngestStep
) -> PendingCommit:
    """Rewrite new segments without `doc_ids`, so that removed text does not return to the disk."""
    if not len(doc_ids):
        return pending
    tasks = [PrefixTask(segment, doc_ids[:0]) for segment, _ in pending.group_by_segment(doc_ids)]
    discarded_keys = np.sort(get_document_versions(pending, doc_ids).compute_version_keys())
    replacements = {
        task.segment: [SegmentFiles(name) for name in result.document_files]
        for task, result in zip(tasks, ingest.ingest_prefixed(tasks, discarded_keys), strict=True)
    }
    segments = (replacements.get(segment, [segment.files]) for segment in pending.segments)
    return pending.replace_manifest(segments=tuple(chain.from_iterable(segments)))


def _validate_vector_dimensions(commit: PendingCommit) -> None:
    """Raise InputError unless the encoder vectors of all segments have the index's dimensions."""

    def describe_vector(dimensions: int) -> str:
        return f"a vector of {dimensions} dimensions" if dimensions else "no vector"

    for segment in commit.segments:
        if (dimensions := segment.encoder_vectors.dimensions) != commit.encoder_dimensions:
            raise InputError(
                f"{segment.ids.get(0)!r} has {describe_vector(dimensions)}, "
                f"but the index's documents have {describe_vector(commit.encoder_dimensions)}"
            )


def _update_source_state(
    state: SourceState,
    tombstones: TombstoneFilter,
    changes: FileChanges,
    seen_keys: HashArray,
    empty_source_ids: IntArray,
    problems: Sequence[SourceProblem],
    missing: MissingDocuments,
    resolution: Resolution,
) -> SourceState:
    """Return the source state after a synchronization."""
    skipped = SkippedFiles.from_rows([(source_id, *problem) for source_id, problem in problems])
    failed_file_keys = skipped.compute_file_keys()[skipped.failed]
    failed_source_ids = skipped.source_ids[skipped.failed]

    def get_unverified_mask(versions: DocumentVersions) -> BoolArray:
        """Mark the versions whose files could not be read."""
        is_unlisted = ~is_in_sorted(versions.file_keys, changes.listed_file_keys)
        return (
            np.isin(versions.file_keys, failed_file_keys)
            | np.isin(versions.source_ids, empty_source_ids)
            | (is_unlisted & np.isin(versions.source_ids, failed_source_ids))
        )

    is_missing = changes.get_missing_mask(state.superseded, seen_keys)
    superseded = select_rows(state.superseded, get_unverified_mask(state.superseded) | ~is_missing)
    return SourceState(
        file_states=_update_file_states(state.file_states, changes, failed_file_keys, missing),
        tombstones=tombstones.build_tombstones(seen_keys, get_unverified_mask(tombstones.versions)),
        superseded=concatenate_columns([superseded, resolution.superseded]),
        skipped_files=_update_skipped_files(state.skipped_files, changes, skipped),
    )


def _update_file_states(
    stored: FileStates, changes: FileChanges, failed_file_keys: HashArray, missing: MissingDocuments
) -> FileStates:
    """Return the states of the files that the index matches. Any other file is read again."""
    unreachable_file_keys = missing.file_keys[missing.is_unreadable | missing.is_source_empty]
    is_unlisted = ~is_in_sorted(stored.file_keys, changes.listed_file_keys)
    is_unreachable = is_unlisted & np.isin(stored.file_keys, unreachable_file_keys)
    is_other_source = ~np.isin(stored.source_ids, changes.source_ids)
    carried_over = select_rows(stored, is_unreachable | is_other_source)

    mismatched_file_keys = np.append(failed_file_keys, missing.file_keys[missing.is_retained])
    listed = changes.file_states
    matched = select_rows(listed, ~np.isin(listed.file_keys, mismatched_file_keys))
    states = concatenate_columns([carried_over, matched])
    return select_rows(states, np.argsort(states.state_hashes))


def _update_skipped_files(
    stored: SkippedFiles, changes: FileChanges, new: SkippedFiles
) -> SkippedFiles:
    """Return the `new` problems, and the `stored` problems of files that were not read again."""
    file_keys = stored.compute_file_keys()
    is_listed = is_in_sorted(file_keys, changes.listed_file_keys)
    is_reread = is_in_sorted(file_keys, changes.reread_file_keys)
    is_other_source = ~np.isin(stored.source_ids, changes.source_ids)
    carried_over = stored.select((is_listed & ~is_reread) | is_other_source)
    return SkippedFiles.from_rows(sorted({*carried_over.to_rows(), *new.to_rows()}))
