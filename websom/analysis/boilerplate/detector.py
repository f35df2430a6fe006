"""Combine the pattern-based rules with the detection of repeated text."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from websom.analysis.boilerplate.line_rules import classify_lines
from websom.analysis.boilerplate.scanner import find_addresses, find_encoded_words, scan_text
from websom.analysis.boilerplate.tables import LOWERCASE, UPPERCASE, LineTable, SpanTable
from websom.core.arrays import BoolArray, ByteArray, IntArray

# Text is scanned in windows of this size, which bounds the memory of the line tables.
WINDOW_BYTES = 2**22

_MIN_LINE_LETTERS = 4
_MIN_SENTENCE_LETTERS = 20
_MIN_REPEAT_DOC_FREQ = 6
_MIN_RUNNING_HEADER_COUNT = 4
_MIN_RUNNING_HEADER_DOC_BYTES = 2000


class _RepeatCandidates(NamedTuple):
    """The sentences and short lines that are checked for repetition, in text order."""

    starts: IntArray
    ends: IntArray
    hashes: IntArray
    letter_counts: IntArray


def find_boilerplate(utf8: ByteArray, offsets: IntArray, *, is_collection: bool = True) -> IntArray:
    """Find the boilerplate in a batch of documents.

    Args:
        utf8: The concatenated texts.
        offsets: The document boundaries: document `i` is `utf8[offsets[i] : offsets[i + 1]]`.
        is_collection: Whether text that many documents of the batch share is boilerplate. If
            false, the spans of a document do not depend on the other documents.

    Returns:
        Sorted, disjoint byte spans (start, end) as an int64 array of shape (n, 2). No span crosses
        a document boundary.
    """
    offsets = np.asarray(offsets, np.int64)
    spans: list[IntArray] = []
    candidates: list[_RepeatCandidates] = []
    for start, end in _iter_windows(utf8, offsets):
        text = np.ascontiguousarray(utf8[start:end])
        text.flags.writeable = False  # so that each kernel is compiled for one signature only
        inner_offsets = offsets[offsets.searchsorted(start, "right") : offsets.searchsorted(end)]
        window_offsets = np.concatenate([[start], inner_offsets, [end]]) - start
        lines, sentences, anchors = scan_text(text, window_offsets)
        spans.append(_find_pattern_spans(text, window_offsets, lines, anchors) + start)
        candidates.append(_select_repeat_candidates(lines, sentences, start))
    if not spans:
        return np.empty((0, 2), np.int64)
    all_candidates = _RepeatCandidates(*map(np.concatenate, zip(*candidates, strict=True)))
    spans.append(_find_repeated_spans(all_candidates, offsets, is_collection))
    return _merge_spans(np.concatenate(spans))


def _iter_windows(utf8: ByteArray, offsets: IntArray) -> Iterator[tuple[int, int]]:
    """Yield byte ranges of whole documents.

    A document longer than WINDOW_BYTES is split at a newline, else at a space, else at a character
    boundary.
    """
    start = int(offsets[0])
    while start < offsets[-1]:
        end = int(offsets[offsets.searchsorted(start + WINDOW_BYTES, "right") - 1])
        if end <= start:
            text = utf8[start : start + WINDOW_BYTES].tobytes()
            splits = (text.rfind(delimiter, len(text) // 2) + 1 for delimiter in (b"\n", b" "))
            end = start + next(filter(None, splits), len(text))
            while end < min(offsets[-1], start + len(text) + 3) and utf8[end] >> 6 == 0b10:
                end += 1  # skip a UTF-8 continuation byte
        yield start, end
        start = end


def _find_pattern_spans(
    text: ByteArray, offsets: IntArray, lines: LineTable, anchors: IntArray
) -> IntArray:
    """Return the spans that are boilerplate by their syntax alone. They may overlap."""
    address_spans = find_addresses(text, offsets, anchors)
    encoded_spans = find_encoded_words(text, offsets)
    boilerplate_mask = classify_lines(
        lines,
        colon_mask=lines.mask_offsets(anchors[text[anchors] == ord(":")]),
        address_mask=lines.mask_offsets(address_spans[:, 0]),
        encoded_word_mask=lines.mask_offsets(encoded_spans[:, 0]),
    )
    first_lines, last_lines = lines.find_runs(boilerplate_mask)
    line_spans = np.stack([lines.starts[first_lines], lines.ends[last_lines]], axis=1)
    return np.concatenate([address_spans, encoded_spans, line_spans])


def _select_repeat_candidates(
    lines: LineTable, sentences: SpanTable, window_start: int
) -> _RepeatCandidates:
    """Select each long sentence, and each short one that is an entire line."""
    letter_counts = sentences.get_counts(LOWERCASE) + sentences.get_counts(UPPERCASE)
    starts_line = np.zeros(len(letter_counts) + 1, np.bool_)
    starts_line[lines.first_sentence_indices] = starts_line[-1] = True
    is_entire_line = starts_line[:-1] & starts_line[1:]
    selected = np.flatnonzero(
        (letter_counts >= _MIN_SENTENCE_LETTERS)
        | (is_entire_line & (letter_counts >= _MIN_LINE_LETTERS))
    )
    return _RepeatCandidates(
        starts=sentences.starts[selected] + window_start,
        ends=sentences.ends[selected] + window_start,
        hashes=sentences.hashes[selected],
        letter_counts=letter_counts[selected],
    )


def _find_repeated_spans(
    candidates: _RepeatCandidates, offsets: IntArray, is_collection: bool
) -> IntArray:
    """Return the spans that many documents share, and the running headers within a document."""
    # Sorting hashes with their indices in the low bits is several times as fast as argsort.
    candidate_count = len(candidates.hashes)
    index_bits = candidate_count.bit_length()
    sort_keys = np.sort(candidates.hashes << index_bits | np.arange(candidate_count))
    is_new_hash = np.diff(sort_keys >> index_bits, prepend=np.int64(2**62)) != 0
    is_repeated = ~(is_new_hash & np.roll(is_new_hash, -1))
    indices = sort_keys[is_repeated] & (2**index_bits - 1)
    is_new_hash = is_new_hash[is_repeated]
    documents = offsets.searchsorted(candidates.starts[indices], "right") - 1
    is_first_in_document = is_new_hash | (np.diff(documents, prepend=-1) != 0)

    # A short line, such as a menu entry, recurs by chance more often than a sentence.
    min_sentence_doc_freq = max(_MIN_REPEAT_DOC_FREQ, math.isqrt(len(offsets)) // 8)
    min_line_doc_freq = max(min_sentence_doc_freq, len(offsets) // 10)
    is_sentence = candidates.letter_counts[indices] >= _MIN_SENTENCE_LETTERS
    doc_freqs = _count_in_groups(is_new_hash, is_first_in_document)
    is_shared = doc_freqs >= np.where(is_sentence, min_sentence_doc_freq, min_line_doc_freq)

    # The first occurrence of a running header is kept, since it is often the title.
    counts_in_document = _count_in_groups(is_first_in_document, np.ones_like(is_first_in_document))
    is_running_header = (
        (counts_in_document >= _MIN_RUNNING_HEADER_COUNT)
        & (np.diff(offsets)[documents] >= _MIN_RUNNING_HEADER_DOC_BYTES)
        & ~is_first_in_document
    )
    indices = np.sort(indices[(is_shared & is_collection) | is_running_header])
    return np.stack([candidates.starts[indices], candidates.ends[indices]], axis=1)


def _count_in_groups(group_start_mask: BoolArray, mask: BoolArray) -> IntArray:
    """For each element, count the true values of `mask` in its group of consecutive elements."""
    group_ids = np.cumsum(group_start_mask)
    return np.bincount(group_ids[mask], minlength=len(group_ids) + 1)[group_ids]


def _merge_spans(spans: IntArray) -> IntArray:
    """Return the union of `spans` as sorted, disjoint spans."""
    starts, ends = np.sort(spans[:, 0]), np.sort(spans[:, 1])
    starts_union = starts >= np.append(0, ends)[:-1]
    return np.stack([starts[starts_union], ends[np.roll(starts_union, -1)]], axis=1)
