"""The state of a review, as a pure function of its ordered decisions."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any, Literal

import numpy as np

from websom.core.arrays import BoolArray, IntArray, select_top_k
from websom.errors import InputError
from websom.learn.screening import Examples, rank_by_examples
from websom.learn.stopping import StopAdvice, advise_stopping
from websom.search.hit_list import HitList
from websom.search.hits import Hit
from websom.search.searcher import Searcher
from websom.store.snapshot import Snapshot

Decision = Literal["relevant", "irrelevant", "skipped"] | bool
Decisions = Mapping[str, Decision] | Iterable[tuple[str, Decision]]

_IRRELEVANT, _RELEVANT, _SKIPPED = range(3)
_DECISION_CODES: dict[object, int] = {
    "irrelevant": _IRRELEVANT,
    "relevant": _RELEVANT,
    "skipped": _SKIPPED,
    False: _IRRELEVANT,
    True: _RELEVANT,
}
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, slots=True)
class ReviewState:
    """The progress of a review. The counts cover only the documents that its filter selects.

    Attributes:
        hits: The undecided documents to read next, the likeliest first. Until one document is
            relevant, they are spread over the document map, and score 0.
        document_count: The size of the review.
        relevant_count, irrelevant_count, skipped_count, undecided_count: Its parts. A skipped
            document is not offered again, trains nothing, and counts as unread.
        curve: (documents read, finds) at the start, at each find, and now. It is a step function.
        stop: Whether the review can stop.
    """

    hits: HitList
    document_count: int
    relevant_count: int
    irrelevant_count: int
    skipped_count: int
    undecided_count: int
    curve: list[tuple[int, int]]
    stop: StopAdvice

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON values."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {
            "hits": [hit.to_dict() for hit in self.hits],
            "curve": list(map(list, self.curve)),
            "stop": asdict(self.stop),
        }


def compute_review_state(
    searcher: Searcher, decisions: Decisions, doc_mask: BoolArray, k: int, target_recall: float
) -> ReviewState:
    """Return the state of a review.

    Args:
        searcher: The searcher of the commit.
        decisions, k, target_recall: As for `Index.get_review_state`.
        doc_mask: By doc id, whether the review covers the document.

    Raises:
        InputError: `decisions` or `target_recall` is invalid.
        UnknownIdError: A decision names an id that no document has.
    """
    if isinstance(target_recall, bool) or not (
        isinstance(target_recall, Real) and 0 < target_recall <= 1
    ):
        raise InputError(f"target_recall must be above 0 and at most 1, got {target_recall!r}")
    doc_ids, codes = _parse_decisions(searcher.snapshot, decisions)
    examples = Examples(
        np.sort(doc_ids[codes == _RELEVANT]), np.sort(doc_ids[codes == _IRRELEVANT])
    )
    is_undecided = doc_mask.copy()
    is_undecided[doc_ids] = False
    if len(examples.positives):
        hits = rank_by_examples(searcher, examples, is_undecided, k)
    else:
        hits = _sample_map(searcher, is_undecided, k)

    codes = codes[doc_mask[doc_ids]]
    document_count = int(np.count_nonzero(doc_mask))
    is_relevant = codes[codes != _SKIPPED] == _RELEVANT
    read_count = len(is_relevant)
    read_counts = (np.flatnonzero(is_relevant) + 1).tolist()
    curve = [(count, finds) for finds, count in enumerate([0, *read_counts])]
    if curve[-1][0] < read_count:
        curve.append((read_count, len(read_counts)))
    return ReviewState(
        hits=HitList(hits),
        document_count=document_count,
        relevant_count=len(read_counts),
        irrelevant_count=read_count - len(read_counts),
        skipped_count=len(codes) - read_count,
        undecided_count=document_count - len(codes),
        curve=curve,
        stop=advise_stopping(is_relevant, document_count - read_count, float(target_recall)),
    )


def _parse_decisions(snapshot: Snapshot, decisions: Decisions) -> tuple[IntArray, IntArray]:
    """Return each decided doc id once, in the order of the last decisions, and their codes."""
    pairs: object = decisions.items() if isinstance(decisions, Mapping) else decisions
    if isinstance(pairs, str) or not isinstance(pairs, Iterable):
        raise InputError(f"decisions must be a dict or (id, decision) pairs, got {decisions!r:.80}")
    ids, codes = [], []
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"decisions must contain (id, decision) pairs, got {pair!r:.80}")
        id, decision = pair
        if not isinstance(decision, Hashable) or decision not in _DECISION_CODES:
            raise InputError(
                f"the decision on {id!r} must be 'relevant', 'irrelevant', 'skipped', True or "
                f"False, got {decision!r:.80}"
            )
        ids.append(id)
        codes.append(_DECISION_CODES[decision])
    doc_ids = snapshot.get_doc_ids(ids)
    last_indices = np.sort(len(ids) - 1 - np.unique(doc_ids[::-1], return_index=True)[1])
    return doc_ids[last_indices], np.array(codes, np.int8)[last_indices]


def _sample_map(searcher: Searcher, doc_mask: BoolArray, k: int) -> list[Hit]:
    """Return the first `k` of `doc_mask` in a low-discrepancy order over the map's cells."""
    if not doc_mask.any():
        return []
    doc_ids = np.argsort(searcher.snapshot.cells, kind="stable")
    # By the three-gap theorem, the documents above any priority are almost evenly spaced.
    priorities = np.arange(len(doc_ids)) * _GOLDEN_RATIO % 1
    doc_ids, priorities = doc_ids[doc_mask[doc_ids]], priorities[doc_mask[doc_ids]]
    query = searcher.prepare_query("", "map")
    return [Hit(query, doc_id, 0.0) for doc_id in doc_ids[select_top_k(priorities, k)].tolist()]
