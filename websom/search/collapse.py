"""Result collapsing: one hit for all copies and near copies of a text, and all parts of a file."""

from collections.abc import Callable
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from websom.core.arrays import BoolArray, FloatArray, HashArray, IntArray, is_in_sorted
from websom.search.doc_set import DocSet
from websom.search.near_copies import TextSketches, find_near_copies, sketch_documents
from websom.search.ranker import TopDocs
from websom.store.snapshot import Snapshot

_FIRST_DEPTH, _MAX_DEPTH = 100, 25_600  # of a round of ranking
_MAX_MEMBERS = 100


class Group(NamedTuple):
    """The documents that one hit represents."""

    size: int  # including the hit itself
    members: list[tuple[int, float]]  # the best others: doc id, and score below the hit's


class CollapsedHit(NamedTuple):
    doc_id: int  # the group's best member
    score: float
    group: Group


class _Round:
    """One ranking, as rows of distinct texts in score order, which groups take one by one."""

    def __init__(self, snapshot: Snapshot, doc_ids: IntArray, scores: FloatArray) -> None:
        self._snapshot = snapshot
        like = np.empty(0, np.uint64)
        text_hashes = snapshot.gather_rows(doc_ids, lambda s, docs: s.text_hashes[docs], like)
        self._documents: dict[int, list[_ScoredDoc]] = {}
        scored = zip(doc_ids.tolist(), scores.tolist(), strict=True)
        for text_hash, document in zip(text_hashes.tolist(), scored, strict=True):
            self._documents.setdefault(text_hash, []).append(document)
        self._text_hashes = list(self._documents)
        best_ids = np.array([copies[0][0] for copies in self._documents.values()], np.int64)
        self.sketches = sketch_documents(snapshot, best_ids)
        self._parents = snapshot.gather_rows(best_ids, lambda s, docs: s.parent_hashes[docs], like)
        self.is_free = np.ones(len(best_ids), np.bool_)

    def take_group(self, row: int) -> _GroupTexts:
        """Take `row`, its near copies, and the other parts of its file."""
        texts = self._take_rows([row]) | self.take_near_copies(self.sketches, row)
        if parent := self._parents[row]:
            sibling_rows = np.flatnonzero(self.is_free & (self._parents == parent))
            texts |= self._take_rows(sibling_rows.tolist())
        return texts

    def take_near_copies(self, query: TextSketches, row: int) -> _GroupTexts:
        """Take the near copies of the document in `row` of `query`."""
        rows = find_near_copies(self._snapshot, query, row, self.sketches, self.is_free)
        return self._take_rows(rows)

    def _take_rows(self, rows: list[int]) -> _GroupTexts:
        self.is_free[rows] = False
        text_hashes = map(self._text_hashes.__getitem__, sorted(rows))
        return {text_hash: self._documents[text_hash] for text_hash in text_hashes}


type _ScoredDoc = tuple[int, float]
type _GroupTexts = dict[int, list[_ScoredDoc]]  # ranked documents by text hash, the best one first


class Collapser:
    """Groups the ranked documents of a snapshot by text hash, by similarity and by parent."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    @cached_property
    def _duplicates(self) -> tuple[HashArray, IntArray]:
        """The text hashes and doc ids of the documents with a copy, sorted by hash."""
        hashes = self._snapshot.get_text_hashes()
        ordered = np.sort(hashes)
        doc_ids = np.flatnonzero(is_in_sorted(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
        doc_ids = doc_ids[np.argsort(hashes[doc_ids], kind="stable")]
        return hashes[doc_ids], doc_ids

    def find_copies(self, doc_id: int, doc_mask: BoolArray) -> IntArray:
        """Return the documents in `doc_mask` with this text; empty if the text is unique."""
        segment, segment_doc_id = self._snapshot.locate(doc_id)
        return self._find_by_text_hash(segment.text_hashes[segment_doc_id], doc_mask)

    def select_near_copies(self, doc_id: int, doc_ids: list[int]) -> list[int]:
        """Return those of `doc_ids` that are near copies of `doc_id`."""
        sketches = sketch_documents(self._snapshot, np.array([*doc_ids, doc_id]))
        is_candidate = sketches.doc_ids != doc_id
        rows = find_near_copies(self._snapshot, sketches, len(doc_ids), sketches, is_candidate)
        return [doc_ids[row] for row in rows]

    def collapse_hits(
        self, rank: Callable[[DocSet, int], TopDocs], k: int, doc_set: DocSet
    ) -> list[CollapsedHit]:
        """Return the top `k` groups. A longer list starts with the shorter one.

        Each round ranks the documents that no earlier group has taken, to a depth that does not
        depend on `k`. A group holds all exact copies in `doc_set`, and the near copies and parts of
        a file that were ranked. Near copies are those of its best member, so they form no chain.

        Args:
            rank: Returns the top documents of a set, given their number.
            k: The maximum number of groups.
            doc_set: The documents to rank.
        """
        groups: list[_GroupTexts] = []
        best_members: list[tuple[TextSketches, int]] = []
        remaining = doc_set
        depth = _FIRST_DEPTH
        last_score = np.inf
        while True:
            doc_ids, scores = rank(remaining, min(depth, len(doc_set.mask)))
            if len(scores) and scores[0] > last_score > 0:  # `hybrid` scores are relative
                scores = scores * (last_score / scores[0])
            ranked = _Round(self._snapshot, doc_ids, np.minimum(scores, last_score))
            for texts, best_member in zip(groups, best_members, strict=True):
                texts |= ranked.take_near_copies(*best_member)
            for row in range(len(ranked.is_free)):
                if len(groups) < k and ranked.is_free[row]:
                    groups.append(ranked.take_group(row))
                    best_members.append((ranked.sketches, row))
            if len(groups) == k or len(doc_ids) < depth:
                return [self._create_hit(texts, doc_set.mask) for texts in groups]
            remaining = DocSet(self._snapshot, remaining.mask & ~self._match_groups(doc_ids))
            depth = min(4 * depth, _MAX_DEPTH)
            last_score = next(iter(groups[-1].values()))[0][1]

    def _create_hit(self, texts: _GroupTexts, doc_mask: BoolArray) -> CollapsedHit:
        """Add the exact copies that were not ranked. They score as their text's last ranked one."""
        size = 0
        scores = dict(chain.from_iterable(texts.values()))
        for text_hash, documents in texts.items():
            copies = self._find_by_text_hash(np.uint64(text_hash), doc_mask)
            size += max(len(copies), 1)
            for copy in copies[: _MAX_MEMBERS + 1].tolist():
                scores.setdefault(copy, documents[-1][1])
        doc_id, *others = sorted(scores, key=lambda doc_id: -scores[doc_id])[: _MAX_MEMBERS + 1]
        members = [(other, scores[doc_id] - scores[other]) for other in others]
        return CollapsedHit(doc_id, scores[doc_id], Group(size, members))

    def _find_by_text_hash(self, text_hash: np.uint64, doc_mask: BoolArray) -> IntArray:
        hashes, doc_ids = self._duplicates
        copies = doc_ids[hashes.searchsorted(text_hash) : hashes.searchsorted(text_hash, "right")]
        return copies[doc_mask[copies]]

    def _match_groups(self, doc_ids: IntArray) -> BoolArray:
        """Return by doc id whether a document shares its text or its parent with `doc_ids`."""
        texts = self._snapshot.get_text_hashes()
        parents = self._snapshot.get_parent_hashes()
        has_same_parent = is_in_sorted(parents, np.sort(parents[doc_ids])) & (parents != 0)
        return np.asarray(is_in_sorted(texts, np.sort(texts[doc_ids])) | has_same_parent)
