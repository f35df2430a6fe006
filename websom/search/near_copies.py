"""Near-copy detection: whether two documents are one text in two formats, or lightly edited.

A MinHash sketch of each text's start selects candidates, and an alignment by shingles verifies each
pair. Another format inserts or drops words (markup, page numbers), which is tolerated. Another
letter from one template substitutes words, which is tolerated far less, and for a name or a number
only in a long text. Only the token streams are read, so the result does not depend on the maps.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from websom.analysis.vocabulary import (
    BOILERPLATE_FLAG,
    FIELD_COUNT,
    FLAG_BITS,
    TEXT_FIELD,
    TITLE_FIELD,
)
from websom.core.arrays import BoolArray, HashArray, IntArray
from websom.search.kernels import shingles
from websom.store.index_reader import IndexReader
from websom.store.segment_reader import SegmentReader

# The candidate test. Lengths are in token codes.
_SKETCH_LENGTH = 384
_MIN_SKETCH_SIMILARITY = 0.25
_MIN_LENGTH_RATIO = 0.6
_MAX_REJECTIONS = 8  # consecutive ones, after which the less similar candidates are not verified

# A longer text is compared in evenly spaced windows, which bounds the cost of a pair.
_WINDOW_COUNT, _WINDOW_LENGTH = 4, 16_384

# The verification. Lengths are in words, and shares are of a text's length.
_MIN_LENGTH = 20  # in a shorter text, punctuation can be the difference that matters
_MIN_EDITABLE_LENGTH, _MIN_EDITABLE_ROW_LENGTH = 50, 100  # shorter texts must have the same words
_SHORT_LENGTH = 300  # below it, any difference between two titles of one format matters
_SHINGLE_SIZE, _LONG_SHINGLE_SIZE = 3, 10
_MIN_LONG_SHINGLE_SHARE = 0.5  # tables with few distinct values share all short shingles
_STRICT_LENGTH = 75  # words that do not count towards `max_substituted`
_WORDS_PER_IDENTIFIER_CHANGE = 5000
_MAX_BOILERPLATE_DIFFERENCE = 0.6
_MAX_QUOTE_DEPTH_DIFFERENCE = 0.25

_QUOTE_PASSAGE_COUNT = 4
_QUOTE_PREFIX = re.compile(rb"\n *+(?!>>> )(?:(?:\w{1,12}+|\|)?> ?)+")  # `>>> ` is a prompt
_ATTRIBUTIONS = b"wrote:", b"writes:", b"-Original Message-"


class _EditLimits(NamedTuple):
    """Shares of a text's words."""

    max_inserted: float  # unmatched in either text
    max_unmatched: float  # unmatched in the text that has fewer of those
    max_substituted: float


_SAME_FORMAT_LIMITS = _EditLimits(0.2, 0.08, 0.02)
_CROSS_FORMAT_LIMITS = _EditLimits(0.35, 0.2, 0.06)


class TextSketches(NamedTuple):
    """The candidate test's data for some documents. Get it from `sketch_documents`."""

    doc_ids: IntArray
    lengths: IntArray  # of each text, in token codes
    sketches: shingles.Sketches


def sketch_documents(reader: IndexReader, doc_ids: IntArray) -> TextSketches:
    """Return the sketches of `doc_ids`, in that order, at a constant cost for each."""

    def get_lengths(segment: SegmentReader, docs: IntArray) -> IntArray:
        starts, stops = _get_ranges(segment, docs, TEXT_FIELD)
        return stops - starts

    def compute_sketches(segment: SegmentReader, docs: IntArray) -> shingles.Sketches:
        starts, stops = _get_ranges(segment, docs, TEXT_FIELD)
        terms = segment.term_dictionary
        return shingles.compute_sketches(
            segment.token_stream.codes, starts, np.minimum(stops, starts + _SKETCH_LENGTH),
            terms.compound_mask, terms.word_term_ids, terms.term_hashes,
        )  # fmt: skip

    return TextSketches(
        doc_ids,
        reader.gather_rows(doc_ids, get_lengths, np.empty(0, np.int64)),
        reader.gather_rows(
            doc_ids, compute_sketches, np.empty((0, shingles.SKETCH_SIZE), np.uint16)
        ),
    )


def hash_term_sequences(reader: IndexReader, doc_ids: IntArray) -> HashArray:
    """Return for each of `doc_ids` a hash of its text's terms, without spacing and punctuation."""

    def hash_texts(segment: SegmentReader, docs: IntArray) -> HashArray:
        terms = segment.term_dictionary
        return shingles.hash_texts(
            segment.token_stream.codes, *_get_ranges(segment, docs, TEXT_FIELD),
            terms.compound_mask, terms.word_term_ids, terms.term_hashes,
        )  # fmt: skip

    return reader.gather_rows(doc_ids, hash_texts, np.empty(0, np.uint64))


def score_candidate_pairs(
    first: TextSketches, first_rows: IntArray, second: TextSketches, second_rows: IntArray
) -> NDArray[np.float64]:
    """Return the sketch similarity of each pair of rows; 0 if the pair fails the candidate test."""
    lengths = first.lengths[first_rows]
    other_lengths = second.lengths[second_rows]
    shorter = np.minimum(lengths, other_lengths)
    longer = np.maximum(lengths, other_lengths)
    similarities = shingles.compare_sketches(
        first.sketches, first_rows, second.sketches, second_rows
    )
    is_comparable = (shorter >= _MIN_LENGTH) & (shorter >= _MIN_LENGTH_RATIO * longer)
    return np.where(is_comparable & (similarities >= _MIN_SKETCH_SIMILARITY), similarities, 0)


def find_near_copies(
    reader: IndexReader, query: TextSketches, row: int, candidates: TextSketches, mask: BoolArray
) -> list[int]:
    """Find the near copies of one document.

    Args:
        reader: The index that holds all documents.
        query, row: The document is `query.doc_ids[row]`.
        candidates: The documents to search, which may be `query` itself.
        mask: Which rows of `candidates` to consider.

    Returns:
        The rows of `candidates` that are near copies, the most similar first.
    """
    rows = np.flatnonzero(mask)
    similarities = score_candidate_pairs(query, np.full(len(rows), row), candidates, rows)
    is_similar = similarities > 0
    if not is_similar.any():
        return []
    text = _Text(reader, int(query.doc_ids[row]))
    copies: list[int] = []
    rejection_count = 0
    for other in rows[is_similar][np.argsort(-similarities[is_similar], kind="stable")].tolist():
        if _verify_pair(text, _Text(reader, int(candidates.doc_ids[other]))):
            copies.append(other)
            rejection_count = 0
        elif (rejection_count := rejection_count + 1) == _MAX_REJECTIONS:
            break
    return copies


def _get_ranges(segment: SegmentReader, docs: IntArray, field: int) -> tuple[IntArray, IntArray]:
    offsets = segment.token_stream.offsets
    rows = docs * FIELD_COUNT + field
    return offsets[rows].astype(np.int64), offsets[rows + 1].astype(np.int64)


class _Text:
    """A document's tokens, at most `_WINDOW_COUNT * _WINDOW_LENGTH`, decoded on first use."""

    def __init__(self, reader: IndexReader, doc_id: int) -> None:
        self._segment, self._doc = reader.locate(doc_id)
        self.file = self._segment.get_file(self._doc)
        self.suffix = PurePosixPath(self.file).suffix.lower()

    @cached_property
    def tokens(self) -> IntArray:
        starts, stops = _get_ranges(self._segment, np.array([self._doc]), TEXT_FIELD)
        if stops[0] - starts[0] > _WINDOW_COUNT * _WINDOW_LENGTH:
            # Decoding must begin at a token boundary, such as the start of a passage.
            ids = self._segment.get_passage_ids(self._doc)
            passage_starts = self._segment.passages.token_ranges.starts[TEXT_FIELD::FIELD_COUNT]
            boundaries = passage_starts[ids.start : ids.stop] if ids else starts
            targets = np.linspace(starts[0], stops[0] - _WINDOW_LENGTH, _WINDOW_COUNT)
            indices = boundaries.searchsorted(targets.astype(boundaries.dtype))
            starts = np.unique(boundaries.take(indices, mode="clip")).astype(np.int64)
            stops = np.minimum(starts + _WINDOW_LENGTH, stops[0])
        return self._decode_tokens(starts, stops)

    @cached_property
    def terms(self) -> HashArray:
        return self._get_terms(self.tokens)

    @cached_property
    def title_words(self) -> dict[int, str]:
        """The title's words by term hash; none if the title comes from the file name."""
        starts, stops = _get_ranges(self._segment, np.array([self._doc]), TITLE_FIELD)
        tokens = self._decode_tokens(starts, np.minimum(stops, starts + _SKETCH_LENGTH))
        words = self._get_words(tokens)
        file_name = self.file.rpartition("/")[2]
        if all(word in file_name for word in words):
            return {}
        return dict(zip(self._get_terms(tokens).tolist(), words, strict=True))

    @cached_property
    def boilerplate_share(self) -> float:
        return int(np.count_nonzero(self.tokens & BOILERPLATE_FLAG)) / len(self.tokens)

    @cached_property
    def quotation(self) -> tuple[int, float]:
        """The count of reply markers, and the mean count of `>` before a line, near the start."""
        passage_ids = self._segment.get_passage_ids(self._doc)[:_QUOTE_PASSAGE_COUNT]
        text = b"\n" + self._segment.read_text(self._doc, passage_ids)
        is_reply = self._segment.titles.get(self._doc)[:3].lower() == "re:"
        depth = b"".join(_QUOTE_PREFIX.findall(text)).count(b">") / text.count(b"\n")
        return is_reply + sum(map(text.count, _ATTRIBUTIONS)), depth

    def get_words(self, start: int, stop: int) -> dict[int, str]:
        """Return the words of `tokens[start:stop]` by term hash."""
        words = self._get_words(self.tokens[start:stop])
        return dict(zip(self.terms[start:stop].tolist(), words, strict=True))

    def _decode_tokens(self, starts: IntArray, stops: IntArray) -> IntArray:
        codes, terms = self._segment.token_stream.codes, self._segment.term_dictionary
        return shingles.decode_tokens(codes, starts, stops, terms.compound_mask)

    def _get_terms(self, tokens: IntArray) -> HashArray:
        terms = self._segment.term_dictionary
        return np.asarray(terms.term_hashes[terms.word_term_ids[tokens >> FLAG_BITS]])

    def _get_words(self, tokens: IntArray) -> list[str]:
        return list(map(self._segment.token_stream.words.get, (tokens >> FLAG_BITS).tolist()))


def _verify_pair(first: _Text, second: _Text) -> bool:
    """Return whether two texts are near copies. The cheaper tests come first."""
    length = min(len(first.terms), len(second.terms))
    return (
        length >= _MIN_LENGTH
        and not _has_title_conflict(first, second, length)
        and (np.array_equal(first.terms, second.terms) or _has_only_light_edits(first, second))
        and not _has_quotation_conflict(first, second)
    )


def _has_quotation_conflict(first: _Text, second: _Text) -> bool:
    """Return whether one text quotes the other. A short reply has almost the same words."""
    first_markers, first_depth = first.quotation
    second_markers, second_depth = second.quotation
    depth_difference = abs(first_depth - second_depth)
    return first_markers != second_markers or depth_difference > _MAX_QUOTE_DEPTH_DIFFERENCE


def _has_title_conflict(first: _Text, second: _Text, length: int) -> bool:
    """Return whether the titles name different things. A site's name in one of them does not."""
    if not (first.title_words and second.title_words):
        return False
    first_only = first.title_words.keys() - second.title_words.keys()
    second_only = second.title_words.keys() - first.title_words.keys()
    if first.suffix != second.suffix:
        first_is_new = any(term not in second.terms for term in map(np.uint64, first_only))
        return first_is_new and any(term not in first.terms for term in map(np.uint64, second_only))
    # Documents of one format get their titles by one rule.
    words = first.title_words | second.title_words
    return bool(first_only and second_only) or any(
        length < _SHORT_LENGTH or _has_digit(words[term]) for term in first_only | second_only
    )


def _has_only_light_edits(first: _Text, second: _Text) -> bool:
    length = min(len(first.terms), len(second.terms))
    if length < (_MIN_EDITABLE_ROW_LENGTH if first.file == second.file else _MIN_EDITABLE_LENGTH):
        return False
    if abs(first.boilerplate_share - second.boilerplate_share) > _MAX_BOILERPLATE_DIFFERENCE:
        return False  # one text quotes the other
    masks = shingles.match_shingles(first.terms, second.terms, _SHINGLE_SIZE)
    smaller, larger = sorted(1 - np.count_nonzero(mask) / len(mask) for mask in masks)
    is_cross_format = first.suffix != second.suffix
    limits = _CROSS_FORMAT_LIMITS if is_cross_format else _SAME_FORMAT_LIMITS
    if smaller > limits.max_unmatched or larger > limits.max_inserted:
        return False
    word_budget = limits.max_substituted * max(length - _STRICT_LENGTH, 0)
    identifier_budget = length // _WORDS_PER_IDENTIFIER_CHANGE
    for old_words, new_words in _find_substitutions(first, second, *masks):
        word_budget -= min(len(old_words), len(new_words))
        identifier_budget -= _is_identifier_change(old_words, new_words, is_cross_format)
        if word_budget < 0 or identifier_budget < 0:
            return False
    heads = first.terms[:_WINDOW_LENGTH], second.terms[:_WINDOW_LENGTH]
    mask, _ = shingles.match_shingles(*heads, _LONG_SHINGLE_SIZE)
    return bool(np.count_nonzero(mask) >= _MIN_LONG_SHINGLE_SHARE * len(mask))


def _find_substitutions(
    first: _Text, second: _Text, first_mask: BoolArray, second_mask: BoolArray
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the differing words of each two unmatched runs that have the same context."""
    first_runs = shingles.find_unmatched_runs(first.terms, first_mask).tolist()
    runs_by_context: dict[tuple[int, int], list[list[int]]] = {}
    for *span, before, after in reversed(first_runs):
        runs_by_context.setdefault((before, after), []).append(span)
    for *span, before, after in shingles.find_unmatched_runs(second.terms, second_mask).tolist():
        if spans := runs_by_context.get((before, after)):
            old, new = first.get_words(*spans.pop()), second.get_words(*span)
            old_words = [word for term, word in old.items() if term not in new]
            new_words = [word for term, word in new.items() if term not in old]
            if not (old_words or new_words):  # reordered, as from 1.2 to 2.1
                old_words, new_words = list(old.values()), list(new.values())
            if "".join(old_words) != "".join(new_words):  # else a word is split at a line's end
                yield old_words, new_words


def _is_identifier_change(old: list[str], new: list[str], is_cross_format: bool) -> bool:
    """Return whether a name, a number or a version in the words `old` is replaced in `new`."""
    if not (old and new):
        return False
    if not is_cross_format:
        return any(map(_is_identifier, old)) and any(map(_is_identifier, new))
    # Markup can stand where the other format has a link's text, or a section or footnote number.
    old_shape, new_shape = ([word.isdigit() for word in words] for words in (old, new))
    if all(old_shape) or all(new_shape):
        return old_shape == new_shape
    return all(map(_is_identifier, old + new))


def _is_identifier(word: str) -> bool:
    return not word[0].islower() or _has_digit(word)  # without case, any word can be a name


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))
