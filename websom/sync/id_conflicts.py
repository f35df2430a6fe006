"""Resolve pairs of documents that have the same id.

Each new document is paired with the previous document that has its id. `_DECISION_TABLE` gives
the action for a pair from three conditions: where the two come from, the state of the earlier
one, and whether their contents are equal.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from websom.codec.manifest import NO_SOURCE_ID
from websom.codec.source_state import DocumentVersions
from websom.core.arrays import BoolArray, IntArray, select_rows, sort_unique
from websom.errors import InputError
from websom.store.pending_commit import PendingCommit
from websom.store.source_paths import locate_source
from websom.sync.state_updates import get_document_versions

_NO_SOURCE_LABEL = "the documents given directly"


class _Origin(IntEnum):
    """Where the two documents of a pair come from."""

    NO_SOURCE = 0  # both were given directly, from Python or standard input
    SAME_FILE = 1
    SAME_SOURCE = 2  # two files of one source
    TWO_SOURCES = 3  # one of which may be NO_SOURCE_ID


class _State(IntEnum):
    """The state of the earlier document. The later one is always new."""

    NEW = 0  # read in this synchronization
    CURRENT = 1  # committed, and not missing from its source
    MISSING = 2  # committed, missing from its source, and due for deletion
    RETAINED = 3  # committed and missing, but its file is unreadable or the policy keeps it


class _Action(IntEnum):
    """What happens to a pair. To supersede is to delete, and restore when the id is free again."""

    UPDATE = 0  # delete the earlier: the later is its new version, or it has moved
    DEDUPLICATE = 1  # delete the earlier: the later repeats it
    DROP_EARLIER_COPY = 2  # supersede the earlier
    DROP_LATER_COPY = 3  # supersede the later: a backup must not take the ids of its original
    PREFIX_OR_FAIL = 4  # prefix one id with its file name; an error if that cannot separate them
    REPLACE_OR_FAIL = 5  # supersede the earlier if the policy has `replace`; otherwise an error
    FAIL = 6


# (origin, state of the earlier document): (action if the contents are equal, action otherwise).
# A document without a source is never missing.
_DECISION_TABLE = {
    (_Origin.NO_SOURCE, _State.NEW): (_Action.DEDUPLICATE, _Action.FAIL),
    (_Origin.NO_SOURCE, _State.CURRENT): (_Action.UPDATE, _Action.UPDATE),
    (_Origin.SAME_FILE, _State.NEW): (_Action.DEDUPLICATE, _Action.PREFIX_OR_FAIL),
    (_Origin.SAME_FILE, _State.CURRENT): (_Action.DEDUPLICATE, _Action.PREFIX_OR_FAIL),
    (_Origin.SAME_FILE, _State.MISSING): (_Action.UPDATE, _Action.UPDATE),
    (_Origin.SAME_FILE, _State.RETAINED): (_Action.UPDATE, _Action.UPDATE),
    (_Origin.SAME_SOURCE, _State.NEW): (_Action.DROP_EARLIER_COPY, _Action.PREFIX_OR_FAIL),
    (_Origin.SAME_SOURCE, _State.CURRENT): (_Action.DROP_LATER_COPY, _Action.PREFIX_OR_FAIL),
    (_Origin.SAME_SOURCE, _State.MISSING): (_Action.UPDATE, _Action.UPDATE),
    (_Origin.SAME_SOURCE, _State.RETAINED): (_Action.UPDATE, _Action.PREFIX_OR_FAIL),
    (_Origin.TWO_SOURCES, _State.NEW): (_Action.REPLACE_OR_FAIL, _Action.REPLACE_OR_FAIL),
    (_Origin.TWO_SOURCES, _State.CURRENT): (_Action.REPLACE_OR_FAIL, _Action.REPLACE_OR_FAIL),
    (_Origin.TWO_SOURCES, _State.MISSING): (_Action.UPDATE, _Action.UPDATE),
    (_Origin.TWO_SOURCES, _State.RETAINED): (_Action.UPDATE, _Action.REPLACE_OR_FAIL),
}


class _Pairs(NamedTuple):
    """Columns with one row for each conflicting pair."""

    earlier_doc_ids: IntArray
    later_doc_ids: IntArray
    actions: IntArray
    is_same_file: BoolArray  # or both are without a source


class Resolution(NamedTuple):
    """The outcome of all id conflicts."""

    deleted_doc_ids: IntArray
    superseded: DocumentVersions  # the deleted documents that their files still contain
    added_count: int
    changed_count: int
    duplicate_count: int


class IdConflicts:
    """The conflicting pairs of one synchronization, each with its action.

    Args:
        base: The index before the synchronization.
        pending: `base` followed by the new segments.
        missing_doc_ids: The documents of `base` that their sources no longer yield.
        retained_doc_ids: Those of `missing_doc_ids` that are not to be deleted.
    """

    def __init__(
        self,
        base: PendingCommit,
        pending: PendingCommit,
        missing_doc_ids: IntArray,
        retained_doc_ids: IntArray,
    ) -> None:
        self._base, self._pending = base, pending
        self._missing_doc_ids, self._retained_doc_ids = missing_doc_ids, retained_doc_ids
        self._dropped_copies: IntArray = np.empty(0, np.int64)
        # Dropping a later copy pairs the original with the next document that has the id.
        while True:
            self._pairs = self._classify_pairs(*self._find_pairs())
            copies = self._pairs.later_doc_ids[self._pairs.actions == _Action.DROP_LATER_COPY]
            if not len(copies):
                break
            self._dropped_copies = np.append(self._dropped_copies, copies)

    def iter_pairs_to_prefix(self) -> Iterator[tuple[int, int]]:
        """Yield the earlier and the later doc id of each pair that needs an id prefix."""
        pairs = select_rows(self._pairs, self._pairs.actions == _Action.PREFIX_OR_FAIL)
        return zip(pairs.earlier_doc_ids.tolist(), pairs.later_doc_ids.tolist(), strict=True)

    def resolve(self, replace: bool) -> Resolution:
        """Apply the actions, after id prefixing has separated all the pairs that it can.

        Args:
            replace: Whether a document may take its id from a document of another source.

        Returns:
            The documents to delete, and the counts for the report.

        Raises:
            InputError: Two different documents have one id, and neither may replace the other.
        """
        earlier, _, actions, is_same_file = self._pairs
        is_replaced = actions == _Action.REPLACE_OR_FAIL
        is_error = np.isin(actions, [_Action.FAIL, _Action.PREFIX_OR_FAIL])
        if not replace:
            is_error |= is_replaced
        if is_error.any():
            # Report a conflict within one file first: no option resolves it, only an edit.
            needs_edit = is_error & is_same_file
            raise self._create_error(int(np.argmax(needs_edit if needs_edit.any() else is_error)))

        is_earlier_copy = actions == _Action.DROP_EARLIER_COPY
        is_duplicate = is_earlier_copy | (actions == _Action.DEDUPLICATE)
        is_committed = earlier < self._base.max_doc
        deleted = np.append(earlier, self._dropped_copies)
        superseded = get_document_versions(
            self._pending, np.append(earlier[is_earlier_copy | is_replaced], self._dropped_copies)
        )
        return Resolution(
            deleted_doc_ids=deleted,
            superseded=select_rows(superseded, superseded.source_ids != NO_SOURCE_ID),
            added_count=self._pending.max_doc - self._base.max_doc - len(deleted),
            changed_count=int(np.count_nonzero(is_committed & ~is_duplicate)),
            duplicate_count=int(np.count_nonzero(is_duplicate)) + len(self._dropped_copies),
        )

    def _find_pairs(self) -> tuple[IntArray, IntArray]:
        """Return the earlier and the later doc ids of consecutive documents with one id."""
        base, pending = self._base, self._pending
        parts = [segment.get_id_hashes() for segment in pending.get_segments_after(base)]
        dropped = self._dropped_copies - base.max_doc
        new_hashes = np.delete(np.concatenate([np.empty(0, np.uint64), *parts]), dropped)
        new_doc_ids = np.delete(np.arange(base.max_doc, pending.max_doc), dropped)

        unique_hashes = sort_unique(new_hashes)
        committed_doc_ids = base.find_doc_ids(unique_hashes)
        is_committed = committed_doc_ids >= 0
        id_hashes = np.concatenate([unique_hashes[is_committed], new_hashes])
        doc_ids = np.concatenate([committed_doc_ids[is_committed], new_doc_ids])
        if len(id_hashes) == len(unique_hashes):  # no conflict, so skip the sort
            return doc_ids[:0], doc_ids[:0]
        order = np.argsort(id_hashes, kind="stable")
        starts = np.flatnonzero(id_hashes[order[1:]] == id_hashes[order[:-1]])
        return doc_ids[order[starts]], doc_ids[order[starts + 1]]

    def _classify_pairs(self, earlier_doc_ids: IntArray, later_doc_ids: IntArray) -> _Pairs:
        """Evaluate the three conditions for each pair, and look up its action."""
        earlier = get_document_versions(self._pending, earlier_doc_ids)
        later = get_document_versions(self._pending, later_doc_ids)
        # In both selections, the first condition that holds decides.
        origins = np.select(
            [
                earlier.source_ids != later.source_ids,
                earlier.source_ids == NO_SOURCE_ID,
                earlier.file_keys == later.file_keys,
            ],
            [_Origin.TWO_SOURCES, _Origin.NO_SOURCE, _Origin.SAME_FILE],
            _Origin.SAME_SOURCE,
        )
        states = np.select(
            [
                earlier_doc_ids >= self._base.max_doc,
                np.isin(earlier_doc_ids, self._retained_doc_ids),
                np.isin(earlier_doc_ids, self._missing_doc_ids),
            ],
            [_State.NEW, _State.RETAINED, _State.MISSING],
            _State.CURRENT,
        )
        table = np.full((len(_Origin), len(_State), 2), _Action.FAIL)
        for conditions, row in _DECISION_TABLE.items():
            table[conditions] = row
        action_if_equal, action_otherwise = table[origins, states].T

        is_same_file = np.isin(origins, [_Origin.NO_SOURCE, _Origin.SAME_FILE])
        is_equal = earlier.document_hashes == later.document_hashes
        # A document hash covers the metadata that names the file, so it cannot compare documents
        # of two files. Those are read, if the action depends on the answer.
        to_read = np.flatnonzero(~is_same_file & (action_if_equal != action_otherwise))
        is_equal[to_read] = _compare_contents(
            self._pending, earlier_doc_ids[to_read], later_doc_ids[to_read]
        )
        actions = np.where(is_equal, action_if_equal, action_otherwise)
        return _Pairs(earlier_doc_ids, later_doc_ids, actions, is_same_file)

    def _create_error(self, pair_index: int) -> InputError:
        earlier = int(self._pairs.earlier_doc_ids[pair_index])
        later = int(self._pairs.later_doc_ids[pair_index])
        id = self._pending.read_document(earlier).id
        first, second = (_describe_location(self._pending, doc_id) for doc_id in (earlier, later))
        if self._pairs.is_same_file[pair_index]:
            return InputError(f"the id {id!r} is repeated in {first}, for different documents")
        advice = "--replace keeps the latter"
        if _NO_SOURCE_LABEL not in (first, second):
            advice += ". To keep both, index one directory that contains the two files"
        return InputError(f"the id {id!r} is repeated: it is in {first} and in {second}; {advice}")


def _compare_contents(
    commit: PendingCommit, first_doc_ids: IntArray, second_doc_ids: IntArray
) -> list[bool]:
    """Return whether each pair is equal, apart from the metadata that describes its files."""

    def get_text_hashes(doc_ids: IntArray) -> list[int]:
        template = np.empty(0, np.uint64)
        return list(
            commit.gather_rows(doc_ids, lambda segment, ids: segment.text_hashes[ids], template)
        )

    def read_content(doc_id: int) -> tuple[object, ...]:
        document = commit.read_document(doc_id)
        return document.title, document.text, {**document.metadata, "source": "", "type": ""}

    hash_pairs = zip(get_text_hashes(first_doc_ids), get_text_hashes(second_doc_ids), strict=True)
    doc_id_pairs = zip(first_doc_ids.tolist(), second_doc_ids.tolist(), strict=True)
    return [
        first_hash == second_hash and read_content(first) == read_content(second)
        for (first_hash, second_hash), (first, second) in zip(hash_pairs, doc_id_pairs, strict=True)
    ]


def _describe_location(commit: PendingCommit, doc_id: int) -> str:
    """Return the path of a document's file, for an error message."""
    segment, segment_doc_id = commit.locate(doc_id)
    for source in commit.manifest.sources:
        if source.id == segment.source_ids[segment_doc_id]:
            path = locate_source(source, commit.directory.path)
            return str(path / segment.get_file(segment_doc_id) if path.is_dir() else path)
    return _NO_SOURCE_LABEL
