"""Locate query terms in a text, and choose the snippet by a sliding window over the matches.

`matches` is an (n, 4) array in text order, whose columns are the constants below.
"""

import numpy as np

from websom.analysis.token_stream import TokenCodes, read_token
from websom.analysis.tokenizer import scan_tokens
from websom.analysis.vocabulary import BOILERPLATE_FLAG, FLAG_BITS, MAX_WORD_BYTES
from websom.core.arrays import ByteArray, FloatArray, IntArray
from websom.core.jit import compile_inline, compile_internal, compile_kernel, to_signed
from websom.search.kernels.hash_table import create_hash_table, get_value, put_value

_START, _STOP, _QUERY_TERM, _IS_BOILERPLATE = range(4)  # start and stop are byte offsets

_SNIPPET_BYTES = 240  # in Latin script; other scripts get up to twice as many
_MAX_LEADING_BYTES = 70  # before the first match
_REPEAT_WEIGHT, _BOILERPLATE_WEIGHT = 0.05, 0.5


@compile_kernel
def highlight_text(
    utf8: ByteArray,
    character_classes: ByteArray,
    codes: TokenCodes,
    word_term_ids: IntArray,
    derived_offsets: IntArray,
    derived_term_ids: IntArray,
    term_ids: IntArray,
    weights: FloatArray,
    is_snippet: bool,
) -> tuple[ByteArray, IntArray, int, int]:
    """Return an excerpt, the character offsets of the matches in it, and its byte range in `utf8`.

    The excerpt is the best window by `weights` on one line if `is_snippet`, and else all of `utf8`.
    """
    matches = _find_matches(
        utf8, character_classes, codes, word_term_ids, derived_offsets, derived_term_ids, term_ids
    )
    start, stop = _find_best_window(utf8, matches, weights) if is_snippet else (0, len(utf8))
    excerpt, spans = _extract_excerpt(utf8, matches, start, stop, is_snippet)
    return excerpt, spans, start, stop


@compile_internal
def _find_matches(
    utf8: ByteArray,
    character_classes: ByteArray,
    codes: TokenCodes,
    word_term_ids: IntArray,
    derived_offsets: IntArray,
    derived_term_ids: IntArray,
    term_ids: IntArray,
) -> IntArray:
    """Return `matches`. The `codes` of the text give each token's terms, and a scan its offsets."""
    query_terms = create_hash_table(4 * len(term_ids))
    for query_term in range(len(term_ids)):
        if term_ids[query_term] >= 0:
            put_value(query_terms, term_ids[query_term], query_term)
    spans = np.empty((len(codes) + 2, 3), np.int32)
    matches = np.empty((len(codes), 4), np.int32)
    count = 0
    position = to_signed(0)
    for span in range(scan_tokens(utf8, character_classes, spans)):
        if position >= len(codes):
            break
        token, position = read_token(codes, position)
        word_id = token >> FLAG_BITS
        query_term = get_value(query_terms, word_term_ids[word_id])
        for i in range(derived_offsets[word_id], derived_offsets[word_id + 1]):
            if query_term < 0:
                query_term = get_value(query_terms, derived_term_ids[i])
        if query_term < 0:
            continue
        row = count
        count = count + 1
        while row and matches[row - 1, _START] > spans[span, 0]:  # a compound follows its parts
            for column in range(4):
                matches[row, column] = matches[row - 1, column]
            row -= 1
        matches[row, _START], matches[row, _STOP] = spans[span, 0], spans[span, 1]
        matches[row, _QUERY_TERM] = query_term
        matches[row, _IS_BOILERPLATE] = token & BOILERPLATE_FLAG
    return matches[:count]


@compile_inline
def _find_boundary(utf8: ByteArray, offset: int, step: int) -> int:
    """Return the nearest word boundary in direction `step`, or else a character boundary."""
    for position in range(offset, offset + step * MAX_WORD_BYTES, step):
        if not 0 < position < len(utf8) or utf8[position] <= 32:
            return position
    while 0 < offset < len(utf8) and utf8[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


@compile_internal
def _find_best_window(utf8: ByteArray, matches: IntArray, weights: FloatArray) -> tuple[int, int]:
    """Return the byte offsets of the snippet's start and stop.

    A window scores the sum of its distinct query terms' weights, plus a little for repeats.
    """
    non_ascii_bytes = 0
    for i in range(min(len(utf8), _SNIPPET_BYTES)):
        non_ascii_bytes += utf8[i] >> 7
    width = _SNIPPET_BYTES + non_ascii_bytes
    max_match_extent = width - _MAX_LEADING_BYTES // 2
    window_tfs = np.zeros(len(weights), np.int64)
    score = best_score = 0.0
    match_start = match_stop = left = 0
    for right in range(len(matches)):
        term = matches[right, _QUERY_TERM]
        score += weights[term] * (_REPEAT_WEIGHT if window_tfs[term] else 1)
        window_tfs[term] += 1
        while left < right and matches[right, _STOP] - matches[left, _START] > max_match_extent:
            term = matches[left, _QUERY_TERM]
            window_tfs[term] -= 1
            score -= weights[term] * (_REPEAT_WEIGHT if window_tfs[term] else 1)
            left += 1
        discounted = score * (_BOILERPLATE_WEIGHT if matches[right, _IS_BOILERPLATE] else 1)
        if discounted > best_score * 1.001:
            best_score = discounted
            match_start, match_stop = matches[left, _START], matches[right, _STOP]
    leading_bytes = min(_MAX_LEADING_BYTES, max(width - (match_stop - match_start), 0))
    start = min(max(match_start - leading_bytes, 0), max(len(utf8) - width, 0))
    stop = _find_boundary(utf8, min(max(start + width, match_stop), len(utf8)), 1)
    if start:
        start = _find_boundary(utf8, start, -1)
        for i in range(start, match_start - 1):  # prefer a sentence start
            if utf8[i + 1] <= 32 and (utf8[i] == ord(".") or utf8[i] == ord("\n")):
                start = i + 1
                break
    return start, stop


@compile_internal
def _extract_excerpt(
    utf8: ByteArray, matches: IntArray, start: int, stop: int, collapse_whitespace: bool
) -> tuple[ByteArray, IntArray]:
    """Return `utf8[start:stop]`, and the character offsets of the matches in it."""
    excerpt, spans = np.empty(stop - start, np.uint8), np.empty((len(matches), 2), np.int64)
    byte_count = character_count = span_count = match = span_stop = 0
    has_pending_space = False
    for i in range(start, stop):
        if collapse_whitespace and utf8[i] <= 32:
            has_pending_space = byte_count > 0
            continue
        if has_pending_space:
            excerpt[byte_count], has_pending_space = 32, False
            byte_count, character_count = byte_count + 1, character_count + 1
        while match < len(matches) and matches[match, _START] <= i:
            if matches[match, _START] == i:
                if not span_count or i > span_stop:  # else it extends the span, as CJK bigrams do
                    spans[span_count, 0] = character_count
                    span_count += 1
                span_stop = max(span_stop, matches[match, _STOP])
            match += 1
        excerpt[byte_count], byte_count = utf8[i], byte_count + 1
        character_count += utf8[i] & 0xC0 != 0x80
        if i < span_stop:
            spans[span_count - 1, 1] = character_count
    return excerpt[:byte_count], spans[:span_count]
