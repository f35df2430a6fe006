"""Find the documents that are missing from their sources, and decide which of them to delete.

A missing document is retained if its file could not be read, if its whole source is empty (as an
unmounted drive is) and the policy lacks `prune`, or if the policy has `keep`.

A version key combines the key of a document's file with the hash of the document.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from websom.codec.source_state import DocumentVersions
from websom.core.arrays import (
    BoolArray,
    HashArray,
    IntArray,
    concatenate_columns,
    is_in_sorted,
    select_rows,
)
from websom.errors import InputError
from websom.readers import ProblemReason
from websom.readers.maildir import get_stable_name
from websom.store.pending_commit import PendingCommit
from websom.sync.change_detection import FileChanges
from websom.sync.policy import SyncPolicy
from websom.sync.sources import SourceProblem
from websom.sync.state_updates import get_document_versions

# Deleting more of a source's documents than both limits allow needs `prune`.
_MAX_DELETED_RATIO = 0.2
_MAX_DELETED_COUNT = 10


class MissingDocuments(NamedTuple):
    """Columns with one row for each committed document that its source no longer yields."""

    doc_ids: IntArray
    source_ids: IntArray
    file_keys: HashArray
    is_unreadable: BoolArray  # its file, or a directory above it, could not be read
    is_source_empty: BoolArray  # false where `is_unreadable` is true
    # Exempt from the deletion limits: deleted or renamed mail, or a file with a newer reader.
    is_expected: BoolArray
    is_retained: BoolArray  # it stays in the index


class DeletionPlanner:
    """Compares the committed documents of the listed sources with what ingestion has read.

    Args:
        base: The index before the synchronization.
        changes: The changed files of the listed sources.
        source_paths: The path of each listed source, by source id.
        policy: Whether to delete all missing documents, or none.
    """

    def __init__(
        self,
        base: PendingCommit,
        changes: FileChanges,
        source_paths: dict[int, Path],
        policy: SyncPolicy,
    ) -> None:
        self._base, self._changes, self._policy = base, changes, policy
        self._source_paths = source_paths
        self._live_doc_ids = base.get_source_doc_ids(changes.source_ids)
        self._live_versions = get_document_versions(base, self._live_doc_ids)
        self._known_versions = concatenate_columns(
            [self._live_versions, base.source_state.superseded]
        )

    def compute_known_keys(self, removed: DocumentVersions) -> HashArray:
        """Return the sorted version keys that ingestion skips: live, superseded or `removed`."""
        known = concatenate_columns([self._known_versions, removed])
        is_read = is_in_sorted(known.file_keys, self._changes.changed_file_keys)
        return np.sort(known.compute_version_keys()[is_read])

    def find_empty_sources(
        self, pending: PendingCommit, seen_keys: HashArray, removed_source_ids: IntArray
    ) -> IntArray:
        """Return the listed sources that yield no document. With `prune`, none counts as empty.

        Args:
            pending: The index followed by the new segments.
            seen_keys: The sorted version keys that were read again unchanged.
            removed_source_ids: The sources that still yield a document which the user removed.
        """
        if self._policy.prune:
            return np.empty(0, np.int32)
        is_missing = self._changes.get_missing_mask(self._known_versions, seen_keys)
        new_source_ids = [segment.source_ids for segment in pending.get_segments_after(self._base)]
        nonempty = np.concatenate(
            [self._known_versions.source_ids[~is_missing], removed_source_ids, *new_source_ids]
        )
        listed = np.array(self._changes.source_ids, np.int32)
        return listed[~np.isin(listed, nonempty)]

    def find_missing(
        self, seen_keys: HashArray, empty_source_ids: IntArray, problems: Sequence[SourceProblem]
    ) -> MissingDocuments:
        """Return the live documents that were not read again, and which of them to retain.

        Args:
            seen_keys: The sorted version keys that were read again unchanged.
            empty_source_ids: The result of `find_empty_sources`.
            problems: What listing and ingestion did not read.
        """
        is_missing = self._changes.get_missing_mask(self._live_versions, seen_keys)
        doc_ids = self._live_doc_ids[is_missing]
        versions = select_rows(self._live_versions, is_missing)
        is_unreadable = self._get_unreadable_mask(doc_ids, versions.file_keys, problems)
        is_trashed, is_renamed = self._get_mail_masks(doc_ids, versions.file_keys, problems)
        is_upgraded = is_in_sorted(versions.file_keys, self._changes.upgraded_file_keys)
        is_expected = is_trashed | is_renamed | is_upgraded
        is_source_empty = np.isin(versions.source_ids, empty_source_ids)
        is_source_empty &= ~(is_unreadable | is_expected)
        return MissingDocuments(
            doc_ids=doc_ids,
            source_ids=versions.source_ids,
            file_keys=versions.file_keys,
            is_unreadable=is_unreadable,
            is_source_empty=is_source_empty,
            is_expected=is_expected,
            is_retained=is_unreadable | is_source_empty | (self._policy.keep & ~is_renamed),
        )

    def validate_deletion_count(self, missing: MissingDocuments) -> None:
        """Raise InputError if a source would lose too many documents without `prune`."""
        if self._policy.prune:
            return
        doc_counts = np.bincount(self._live_versions.source_ids)
        is_counted = ~(missing.is_retained | missing.is_expected)
        for source_id, count in Counter(missing.source_ids[is_counted].tolist()).items():
            if count > max(_MAX_DELETED_RATIO * doc_counts[source_id], _MAX_DELETED_COUNT):
                raise InputError(
                    f"this would remove {count:,} of the {doc_counts[source_id]:,} documents of "
                    f"{self._source_paths[source_id]}; "
                    "confirm with --prune, or only add with --keep"
                )

    def format_warnings(self, missing: MissingDocuments) -> list[str]:
        """Return a warning for each source that is partly unreadable or empty."""
        causes = {
            "cannot be read in full": missing.is_unreadable,
            "is empty (--prune confirms that)": missing.is_source_empty,
        }
        return [
            f"{self._source_paths[source_id]} {cause}; kept {count:,} of its documents"
            for cause, mask in causes.items()
            for source_id, count in Counter(missing.source_ids[mask].tolist()).items()
        ]

    def _get_unreadable_mask(
        self, doc_ids: IntArray, file_keys: HashArray, problems: Sequence[SourceProblem]
    ) -> BoolArray:
        """Mark the documents whose file, or a directory above it, could not be read."""
        # Binary content counts as a read failure here, since the file has committed documents.
        unreadable = {
            (source_id, problem.file)
            for source_id, problem in problems
            if problem.failed or problem.reason is ProblemReason.NOT_TEXT
        }
        if not unreadable:
            return np.zeros(len(doc_ids), np.bool_)

        def is_unreadable(source_id: int, name: str) -> bool:
            file = PurePosixPath(name)
            return any((source_id, str(path)) in unreadable for path in (file, *file.parents))

        return self._evaluate_by_file(doc_ids, file_keys, is_unreadable)

    def _get_mail_masks(
        self, doc_ids: IntArray, file_keys: HashArray, problems: Sequence[SourceProblem]
    ) -> tuple[BoolArray, BoolArray]:
        """Return two masks over `doc_ids`: mail that its client has deleted, and renamed mail.

        Renamed mail consists of the Maildir messages that format 1 stored under unstable names.
        """
        deleted = {
            (source_id, problem.file)
            for source_id, problem in problems
            if problem.reason is ProblemReason.DELETED
        }
        changed = {
            (listed.source_id, listed.file.name) for listed, _ in self._changes.changed_files
        }

        def is_trashed(source_id: int, name: str) -> bool:
            names = name, get_stable_name(name, in_maildir=True)
            return any((source_id, name) in deleted for name in names)

        def is_renamed(source_id: int, name: str) -> bool:
            stable_name = get_stable_name(name, in_maildir=True)
            return stable_name != name and (source_id, stable_name) in changed

        return (
            self._evaluate_by_file(doc_ids, file_keys, is_trashed),
            self._evaluate_by_file(doc_ids, file_keys, is_renamed),
        )

    def _evaluate_by_file(
        self, doc_ids: IntArray, file_keys: HashArray, predicate: Callable[[int, str], bool]
    ) -> BoolArray:
        """Return `predicate(source id, file name)` for each document, with one call per file."""

        def evaluate_document(doc_id: int) -> bool:
            segment, segment_doc_id = self._base.locate(doc_id)
            return predicate(
                int(segment.source_ids[segment_doc_id]), segment.get_file(segment_doc_id)
            )

        _, first_indices, inverse = np.unique(file_keys, return_index=True, return_inverse=True)
        return np.fromiter(map(evaluate_document, doc_ids[first_indices].tolist()), np.bool_)[
            inverse
        ]
