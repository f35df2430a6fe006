"""The columns from which rules are induced: words, two-word phrases and metadata."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from websom.codec.doc_values import MAX_VALUE_CHARACTERS, format_value
from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import Array, BoolArray, IntArray, find_in_sorted, select_top_k
from websom.core.field_values import fold_text
from websom.learn.features import (
    NgramCounts,
    SparseMatrix,
    Vocabulary,
    iter_document_chunks,
    limit_doc_count,
)
from websom.search.conditions import Condition
from websom.search.facets import FieldOrdinals
from websom.search.fields import ID_FIELD, TOPIC_FIELD
from websom.store.snapshot import Snapshot

_MAX_SAMPLE_SIZES = 5000, 15_000  # of the target documents, and of the others
_MAX_SAMPLE_TOKEN_COUNT = 10_000_000  # of each
_TOP_TERM_COUNT = 1000  # by association with the target
_FREQUENT_TERM_COUNT = 1000  # in the target, which can help in a negation or a conjunction
_TOP_VALUE_COUNT = 16  # of each text field
_MAX_SPELLING_SAMPLE = 200
_MIN_RESTATED_JACCARD = 0.8


class Literal(NamedTuple):
    """One condition of a rule.

    Attributes:
        operator: "require" or "exclude" for a word or phrase; else "in", "ne", "gte" or "lte".
        value: The word, the phrase, or the field's value as text.
        field: The metadata field, or "".
    """

    operator: str
    value: str
    field: str = ""

    def negate(self) -> Literal:
        """Return the complement of a "require" or an "in" literal."""
        return self._replace(operator="ne" if self.field else "exclude")


class Sample(NamedTuple):
    """The documents to which a tree is fitted, each with the number of documents it stands for."""

    doc_ids: IntArray  # ascending
    is_target: BoolArray
    weights: Array

    @classmethod
    def from_target_mask(cls, snapshot: Snapshot, target_mask: BoolArray) -> Sample:
        """Sample the documents in `target_mask`, and apart from them the other live ones."""
        rng = np.random.default_rng(0)
        weights = np.zeros(len(target_mask))
        masks = target_mask, snapshot.live_docs & ~target_mask
        for mask, max_docs in zip(masks, _MAX_SAMPLE_SIZES, strict=True):
            doc_ids = np.flatnonzero(mask)
            size = limit_doc_count(snapshot, doc_ids, max_docs, _MAX_SAMPLE_TOKEN_COUNT)
            weights[rng.permutation(doc_ids)[:size]] = len(doc_ids) / size
        doc_ids = np.flatnonzero(weights)
        return cls(doc_ids, target_mask[doc_ids], weights[doc_ids])

    def compute_association(self, columns: SparseMatrix | Array) -> Array:
        """Return the absolute correlation of each binary column with the target."""
        shares = self.weights / self.weights.sum()
        rate, freqs = shares @ self.is_target, shares @ columns
        covariances = (shares * self.is_target) @ columns - rate * freqs
        return np.asarray(np.abs(covariances) / np.sqrt((freqs * (1 - freqs)).clip(1e-9)))


class TextColumns:
    """The selected content words and phrases of the titles and texts of `sample`.

    Attributes:
        matrix: Shape (documents, columns), binary. Words precede phrases.
        candidate_count: The number of columns before the selection.
    """

    def __init__(self, snapshot: Snapshot, sample: Sample) -> None:
        chunks = iter_document_chunks(snapshot, sample.doc_ids)
        self._tokens = parallel_map(lambda chunk: chunk.extract_tokens(keep_all=False), chunks)
        self._counts = [
            parallel_map(lambda t: NgramCounts.from_tokens(t, bigrams), self._tokens)  # noqa: B023
            for bigrams in (False, True)
        ]
        vocabularies = [Vocabulary.from_counts(counts, min_doc_freq=2) for counts in self._counts]
        blocks = [
            sparse.vstack(parallel_map(vocabulary.transform, counts), format="csr")
            for vocabulary, counts in zip(vocabularies, self._counts, strict=True)
        ]
        matrix = sparse.hstack(blocks, format="csr")
        matrix.data[:] = 1
        columns = np.union1d(
            select_top_k(sample.compute_association(matrix), _TOP_TERM_COUNT),
            select_top_k(sample.is_target.astype(np.float32) @ matrix, _FREQUENT_TERM_COUNT),
        )
        self.matrix = matrix[:, columns].tocsc()
        self.candidate_count = matrix.shape[1]
        self._hashes = np.concatenate([vocabulary.hashes for vocabulary in vocabularies])[columns]
        self._is_phrase = columns >= len(vocabularies[0])

    def get_literal(self, column: int) -> Literal:
        """Return the literal that requires the most frequent spelling of a column."""
        is_phrase = int(self._is_phrase[column])
        spellings = Counter[str]()
        for tokens, counts in zip(self._tokens, self._counts[is_phrase], strict=True):
            indices = counts.token_indices[counts.hashes == self._hashes[column]]
            for index in indices[: _MAX_SPELLING_SAMPLE - spellings.total()].tolist():
                word_ids = tokens.word_ids[index - is_phrase : index + 1].tolist()
                spellings[" ".join(map(tokens.words.get, word_ids))] += 1
        folded = Counter(spelling.casefold() for spelling in spellings.elements())
        best = max(spellings, key=lambda s: (folded[s.casefold()], s.islower(), spellings[s]))
        return Literal("require", best)


class RangeColumn(NamedTuple):
    """A number or date field: each document's index into the ascending `bounds`, or -1."""

    field: str
    ranks: IntArray
    bounds: Array
    ordinals: FieldOrdinals

    def get_literal(self, threshold: float, is_above: bool) -> Literal | None:
        """Return one side of a split of `ranks`, or None for the documents without a value."""
        rank = int(np.floor(threshold)) + is_above
        if rank < 0:
            return None
        bound = self.ordinals.format_number(self.bounds[rank])
        return Literal("gte" if is_above else "lte", bound, self.field)


def drop_restating_fields(
    snapshot: Snapshot, fields: list[str], conditions: Sequence[Condition], target_mask: BoolArray
) -> list[str]:
    """Return `fields` without those that only spell out a value of `conditions` again.

    The values of such a field contain that text, as "Music.Instruments" does "Music", in nearly
    the same documents as `target_mask`.
    """
    texts = [
        re.escape(text)
        for condition in conditions
        if condition.operator == "in" and condition.field not in (ID_FIELD, TOPIC_FIELD)
        for value in condition.values
        if any(map(str.isalpha, text := fold_text(format_value(value))))
    ]
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(texts)})(?![^\W_])")

    def is_restating(field: str) -> bool:
        column = FieldOrdinals(snapshot, field)
        if column.value_type != "text":
            return False
        has_text = np.zeros(len(column.doc_freqs), np.bool_)
        for ordinal in np.flatnonzero(column.doc_freqs).tolist():
            has_text[ordinal] = bool(pattern.search(fold_text(column.get_value(ordinal))))
        mask = np.zeros_like(target_mask)
        mask[column.occurrence_doc_ids[has_text[column.occurrence_ordinals]]] = True
        union_size = np.count_nonzero(mask & snapshot.live_docs | target_mask)
        return bool(np.count_nonzero(mask & target_mask) >= _MIN_RESTATED_JACCARD * union_size)

    return [field for field in fields if not (texts and is_restating(field))]


def select_metadata_columns(
    snapshot: Snapshot, sample: Sample, fields: Sequence[str]
) -> tuple[list[Literal], list[RangeColumn]]:
    """Return the most informative values of the text `fields`, and the other `fields` as ranges.

    Raises:
        InputError: One of `fields` is unknown.
    """
    literals, ranges = [], []
    for field in fields:
        column = FieldOrdinals(snapshot, field)
        if not column.is_facetable:
            continue
        rows = find_in_sorted(sample.doc_ids, column.occurrence_doc_ids)
        rows, ordinals = rows[rows >= 0], column.occurrence_ordinals[rows >= 0]
        if column.value_type != "text":
            is_number = np.isfinite(column.numbers[ordinals])
            bounds, indices = np.unique(column.numbers[ordinals[is_number]], return_inverse=True)
            ranks = np.full(len(sample.doc_ids), -1)
            ranks[rows[is_number]] = indices
            ranges.append(RangeColumn(field, ranks, bounds, column))
            continue
        shape = len(sample.doc_ids), len(column.doc_freqs)
        scores = sample.compute_association(
            sparse.csc_array((np.ones(len(rows)), (rows, ordinals)), shape)
        )
        values = map(column.get_value, select_top_k(scores, _TOP_VALUE_COUNT).tolist())
        literals += [Literal("in", v, field) for v in values if 0 < len(v) < MAX_VALUE_CHARACTERS]
    return literals, ranges
