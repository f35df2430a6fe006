"""Exact, fuzzy, prefix and infix look-up in the word dictionaries of all segments."""

from collections.abc import Sequence

import numpy as np

from websom.analysis.vocabulary import FIELD_COUNT
from websom.codec.word_dictionary import MAX_WORD_LENGTH, MIN_WORD_LENGTH, SIGNATURE_BITS
from websom.core.arrays import Array, ByteArray, HashArray, IntArray
from websom.core.jit import compile_inline, compile_internal, compile_kernel, to_signed, to_unsigned
from websom.core.sorted_search import find_hash
from websom.search.kernels.edit_distance import EDIT_UNIT, compute_edit_cost
from websom.search.kernels.lexicon_view import LexiconView
from websom.search.kernels.term_statistics import (
    count_term_docs,
    find_live_word,
    sample_live_docs,
)

WHOLE_MATCH, PREFIX_MATCH, INFIX_MATCH = range(3)
# The columns of a match. Its mass is the sum over its words of frequency * exp(-edit cost).
MASS, DOC_FREQ, TERM_CLASS, SEGMENT_INDEX, WORD_ID, _BEST_WORD_MASS, _COLUMN_COUNT = range(7)

_FURTHER_EDIT_DISCOUNT = 2.5  # a word with one error is likelier to have another
_MIN_MODIFIER_LENGTH, _MIN_HEAD_LENGTH = 3, 4  # of the rest of a compound, before and after a part
_BLOCK_SIZE = 2048  # signatures


@compile_inline
def _get_symbols(view: LexiconView, length: int, entry: int) -> tuple[int, int]:
    """Return the range of an entry in `view.symbols`."""
    start = view.symbol_offsets[length] + (entry - view.entry_offsets[length]) * length
    return start, start + length


@compile_inline
def _bisect_entries(view: LexiconView, length: int, prefix: ByteArray, is_right: bool) -> int:
    """Return the first entry of `length` that starts with `prefix`, or the one after the last."""
    low, high = view.entry_offsets[length], view.entry_offsets[length + 1]
    while low < high:
        middle = (low + high) >> 1
        start = _get_symbols(view, length, middle)[0]
        is_before = is_right
        for i in range(len(prefix)):
            if view.symbols[start + i] != prefix[i]:
                is_before = view.symbols[start + i] < prefix[i]
                break
        low, high = (middle + 1, high) if is_before else (low, middle)
    return int(low)


@compile_inline
def _clear_low_bits(bits: np.uint32, count: int) -> np.uint32:
    """Clear the lowest `count` set bits, without a branch. A `count` above 2 clears all."""
    bits = np.uint32(bits & np.uint32(bits - np.uint32(count > 0)))
    bits = np.uint32(bits & np.uint32(bits - np.uint32(count > 1)))
    return np.uint32(bits & np.uint32(0 if count > 2 else 0xFFFFFFFF))


@compile_internal
def _filter_signatures(
    signatures: Array,
    signature: int,
    max_missing: int,
    max_extra: int,
    flags: ByteArray,
    indices: IntArray,
) -> int:
    """Write the `indices` of the signatures that lack and add few enough bits, and count them."""
    for i in range(to_unsigned(len(signatures))):
        missing = _clear_low_bits(np.uint32(signature & ~signatures[i]), max_missing)
        extra = _clear_low_bits(np.uint32(signatures[i] & ~signature), max_extra)
        flags[i] = np.uint32(missing | extra) == 0
    flag_groups = flags.view(np.uint64)
    count = 0
    for group in range((len(signatures) + 7) // 8):
        if flag_groups[group]:
            for index in range(8 * group, min(8 * group + 8, len(signatures))):
                indices[count] = index
                count += flags[index]
    return count


@compile_inline
def _is_compound_part(part: ByteArray, word: ByteArray) -> bool:
    """Whether `word` holds `part`, and enough before or after it to be a further word."""
    for start in range(len(word) - len(part) + 1):
        tail_length = len(word) - len(part) - start
        if start >= _MIN_MODIFIER_LENGTH or (start == 0 and tail_length >= _MIN_HEAD_LENGTH):
            length = 0
            while length < len(part) and word[start + length] == part[length]:
                length += 1
            if length == len(part):
                return True
    return False


@compile_inline
def _add_match(
    hashes: HashArray,
    matches: Array,
    term_hash: np.uint64,
    mass: float,
    segment_index: int,
    word_id: int,
) -> float:
    """Add a word to its term's row, or else replace the lightest row. Return the lowest mass."""
    row = 0
    for i in range(len(hashes)):
        if hashes[i] == term_hash:
            row = i
            break
        if matches[i, MASS] < matches[row, MASS]:
            row = i
    if hashes[row] != term_hash:
        hashes[row], matches[row, MASS], matches[row, _BEST_WORD_MASS] = term_hash, 0, 0
    matches[row, MASS] += mass
    if mass > matches[row, _BEST_WORD_MASS]:
        matches[row, _BEST_WORD_MASS] = mass
        matches[row, SEGMENT_INDEX], matches[row, WORD_ID] = segment_index, word_id
    min_mass = np.inf
    for i in range(len(hashes)):
        min_mass = min(min_mass, matches[i, _BEST_WORD_MASS])
    return min_mass


@compile_kernel
def find_matches(
    views: Sequence[LexiconView], typed: ByteArray, match_type: int, max_edits: int, limit: int
) -> tuple[HashArray, Array]:
    """Find the terms of the live words that match `typed`.

    Args:
        views: The segments.
        typed: 1 to MAX_WORD_LENGTH symbols.
        match_type: WHOLE_MATCH, which requires an equal first or last symbol; PREFIX_MATCH, for
            longer words with an equal first symbol; or INFIX_MATCH, for compounds.
        max_edits: 0 to 2, and 0 for INFIX_MATCH.
        limit: The maximum number of terms. The heaviest are kept.

    Returns:
        The term hashes in no order, and a row for each. MASS is scaled from occurrences to
        documents, and is 0 in an unused row. SEGMENT_INDEX and WORD_ID give the heaviest word.
    """
    hashes, matches = np.zeros(limit, np.uint64), np.zeros((limit, _COLUMN_COUNT))
    table = np.empty((len(typed) + 1, MAX_WORD_LENGTH + 1), np.float32)
    flags, indices = np.empty(_BLOCK_SIZE, np.uint8), np.empty(_BLOCK_SIZE + 1, np.int64)
    docs = np.empty(1, np.int64)
    signature = 0
    min_mass = 0.0
    for symbol in typed:
        signature |= 1 << symbol % SIGNATURE_BITS
    is_whole = match_type == WHOLE_MATCH
    min_length = max(len(typed) - max_edits if is_whole else len(typed) + 1, MIN_WORD_LENGTH)
    max_length = min(len(typed) + max_edits, MAX_WORD_LENGTH) if is_whole else MAX_WORD_LENGTH
    prefix_length = len(typed) if not max_edits else 0 if is_whole else 1
    prefix = typed[: 0 if match_type == INFIX_MATCH else prefix_length]
    for segment_index, view in enumerate(views):
        for length in range(min_length, max_length + 1):
            # An edit that changes the length cannot both remove and add a symbol.
            max_missing = max_edits - max(length - len(typed), 0) if is_whole else max_edits
            max_extra = max_edits - max(len(typed) - length, 0) if is_whole else SIGNATURE_BITS
            stop = _bisect_entries(view, length, prefix, True)
            for block in range(_bisect_entries(view, length, prefix, False), stop, _BLOCK_SIZE):
                signatures = view.signatures[block : min(block + _BLOCK_SIZE, stop)]
                count = _filter_signatures(
                    signatures, signature, max_missing, max_extra, flags, indices
                )
                for i in range(count):
                    start, end = _get_symbols(view, length, block + indices[i])
                    mass = 1.0
                    if max_edits:
                        if view.symbols[start] != typed[0] and view.symbols[end - 1] != typed[-1]:
                            continue
                        cost = compute_edit_cost(
                            typed, view.symbols[start:end], max_edits, not is_whole, table
                        )
                        if cost == np.inf:
                            continue
                        edit_count = int(cost / EDIT_UNIT)
                        discount = _FURTHER_EDIT_DISCOUNT * max(edit_count - 1, 0)
                        mass = np.exp(edit_count * EDIT_UNIT + discount - cost)
                    elif match_type == INFIX_MATCH and not _is_compound_part(
                        typed, view.symbols[start:end]
                    ):
                        continue
                    word_id = view.word_ids[block + indices[i]]
                    mass *= view.word_freqs[word_id]
                    if mass <= min_mass:
                        continue
                    term_id = to_signed(view.word_term_ids[word_id])
                    if not len(view.live_docs) or sample_live_docs(view, term_id, docs):
                        min_mass = _add_match(
                            hashes, matches, view.term_hashes[term_id], mass, segment_index, word_id
                        )
    _resolve_matches(views, hashes, matches)
    return hashes, matches


@compile_internal
def _resolve_matches(views: Sequence[LexiconView], hashes: HashArray, matches: Array) -> None:
    """Fill in each match's term columns, scale its MASS, and make its WORD_ID a live word."""
    total_term_freqs = np.zeros(len(hashes))
    for segment_index, view in enumerate(views):
        for row in range(len(hashes)):
            term_id = find_hash(view.term_hashes, hashes[row]) if matches[row, MASS] else -1
            if term_id >= 0:
                matches[row, DOC_FREQ] += view.doc_freqs[term_id]
                matches[row, TERM_CLASS] = view.term_classes[term_id]
                total_term_freqs[row] += view.total_term_freqs[term_id]
                if matches[row, SEGMENT_INDEX] == segment_index:
                    matches[row, WORD_ID] = find_live_word(view, int(matches[row, WORD_ID]))
    for row in range(len(hashes)):
        is_live = matches[row, WORD_ID] >= 0
        matches[row, MASS] *= is_live * matches[row, DOC_FREQ] / max(total_term_freqs[row], 1)


@compile_inline
def _has_entry(view: LexiconView, word: ByteArray, min_doc_freq: float) -> bool:
    """Whether `word` has an entry whose term is in more than `min_doc_freq` documents."""
    if len(word) < MIN_WORD_LENGTH:
        return False
    entry = _bisect_entries(view, len(word), word, False)
    if entry == view.entry_offsets[len(word) + 1]:
        return False
    start = _get_symbols(view, len(word), entry)[0]
    for i in range(len(word)):
        if view.symbols[start + i] != word[i]:
            return False
    return bool(view.doc_freqs[view.word_term_ids[view.word_ids[entry]]] > min_doc_freq)


@compile_kernel
def look_up_word(
    views: Sequence[LexiconView], typed: ByteArray, term_hash: np.uint64
) -> tuple[int, bool]:
    """Return the `count_term_docs` of `term_hash`, and whether `typed` is a form of it in use."""
    doc_freq = count_term_docs(views, term_hash)
    is_attested = False
    for view in views:
        if doc_freq and not is_attested:
            is_attested = len(typed) < MIN_WORD_LENGTH or _has_entry(view, typed, 0.0)
    return doc_freq, is_attested


@compile_kernel
def find_word_boundaries(
    views: Sequence[LexiconView], typed: ByteArray, gap: int, min_length: int, min_doc_ratio: float
) -> int:
    """Return a bitset of the positions i at which `typed[:i]` and `typed[i + gap:]` are words.

    Each has at least `min_length` symbols, and is in over `min_doc_ratio` of some segment's
    documents. Deleted documents are included.
    """
    bits = (1 << max(len(typed) - gap - min_length + 1, 0)) - 1 >> min_length << min_length
    for is_longer_part in (True, False):  # the longer part is the less likely to be a word
        found_bits = 0
        for view in views:
            min_doc_freq = min_doc_ratio * (len(view.token_offsets) // FIELD_COUNT)
            for i in range(len(typed)):
                if (bits & ~found_bits) >> i & 1:
                    part = typed[:i] if (2 * i > len(typed)) == is_longer_part else typed[i + gap :]
                    found_bits |= _has_entry(view, part, min_doc_freq) << i
        bits = found_bits
    return bits
