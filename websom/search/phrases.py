"""Match a word by its stem, or a phrase by its exact words.

There are no positional postings. The postings give the documents that hold the rarest terms, and
a scan of their token streams verifies the order.
"""

from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from websom.analysis.tokenizer import is_compound, split_tokens
from websom.core.arrays import (
    BoolArray,
    HashArray,
    IntArray,
    expand_ranges,
    find_in_sorted,
    make_readonly,
)
from websom.core.caching import cache_weakly
from websom.errors import InputError
from websom.search.kernels.phrases import BLOCK_CODES, mark_phrase
from websom.store.segment_reader import SegmentReader
from websom.store.snapshot import Snapshot

_MAX_PHRASE_WORDS = 1000
# Reading the postings of a term costs as much as scanning this share of the documents.
_MIN_EXCLUDED_SHARE = 0.04
_WORD_ID_BITS = 32


class _Spellings(NamedTuple):
    """One word of a phrase in one segment: each of its `word_ids` has one of the `term_ids`."""

    term_ids: set[int]
    word_ids: list[int]


def match_phrase(snapshot: Snapshot, phrase: str, parameter: str = "phrase") -> BoolArray:
    """Return, by doc id, whether the document holds `phrase`. Deleted documents are included.

    Raises:
        InputError: `phrase`, the value of `parameter`, has no word or too many.
    """
    tokens = split_tokens(phrase)
    words = [token for token in tokens if not is_compound(token)]
    if not 0 < len(words) <= _MAX_PHRASE_WORDS:
        raise InputError(
            f"{parameter} must contain 1 to {_MAX_PHRASE_WORDS:,} words, "
            f"got {len(words):,} in {phrase[:60]!r}"
        )
    analyzer = snapshot.analyzer
    # A single word or compound matches by its term, so "e-mail" also matches "email".
    whole_hashes = []
    if len(words) == 1 or tokens[-1] == phrase.strip().rstrip("."):
        whole = words[0] if len(words) == 1 else tokens[-1]
        unaccented = analyzer.find_variants(whole).unaccented
        whole_hashes = [analyzer.analyze_word(whole)[0], *([unaccented] if unaccented else [])]
    spellings = _find_spellings(snapshot, words) if len(words) > 1 else None
    mask = np.zeros(snapshot.max_doc, np.bool_)
    for index, (segment, doc_base) in enumerate(snapshot.iter_segments()):
        segment_mask = mask[doc_base : doc_base + segment.max_doc]
        if whole_hashes and (term_ids := _find_term_ids(segment, whole_hashes)):
            segment_mask |= reduce(np.logical_or, map(segment.get_doc_mask, term_ids))
        if spellings:
            _mark_sequence(segment, spellings[index], segment_mask)
    return mask


def has_live_match(snapshot: Snapshot, phrase: str) -> bool:
    """Return whether a live document holds `phrase`."""
    return bool((match_phrase(snapshot, phrase) & snapshot.live_docs).any())


def _find_term_ids(segment: SegmentReader, term_hashes: list[int]) -> set[int]:
    term_ids = find_in_sorted(segment.term_dictionary.term_hashes, np.array(term_hashes, np.uint64))
    return set(term_ids.tolist()) - {-1}


def _find_spellings(snapshot: Snapshot, words: list[str]) -> list[list[_Spellings]]:
    """Return for each segment the spellings of each of `words`."""
    analyzer = snapshot.analyzer
    distinct_words = list(dict.fromkeys(words))
    term_hashes = np.array(list(map(analyzer.find_spelling_terms, distinct_words)), np.uint64)
    candidates = [_find_term_words(segment, term_hashes) for segment in snapshot.segments]
    surface_forms = {form for rows in candidates for _, forms in rows for form in forms.values()}
    unfolded = list(surface_forms.union(words))
    folded = dict(zip(unfolded, analyzer.fold_words(unfolded), strict=True))
    spellings = []
    for rows in candidates:
        by_word = {
            word: _Spellings(
                term_ids, [id for id in sorted(forms) if folded[forms[id]] == folded[word]]
            )
            for word, (term_ids, forms) in zip(distinct_words, rows, strict=True)
        }
        spellings.append([by_word[word] for word in words])
    return spellings


def _find_term_words(
    segment: SegmentReader, term_hashes: HashArray
) -> list[tuple[set[int], dict[int, str]]]:
    """Return for each row of `term_hashes` its term ids, and their surface forms by word id."""
    entries = _get_term_entries(segment)
    term_ids = find_in_sorted(segment.term_dictionary.term_hashes, term_hashes.ravel())
    keys = term_ids.astype(np.int64).reshape(term_hashes.shape) << _WORD_ID_BITS
    starts, stops = entries.searchsorted((keys, keys + (1 << _WORD_ID_BITS))).tolist()
    utf8, offsets = segment.token_stream.words.utf8.data, segment.token_stream.words.offsets.data
    rows = []
    for ranges in map(zip, starts, stops, strict=True):
        pairs = [
            divmod(entry, 1 << _WORD_ID_BITS)
            for start, stop in set(ranges)
            for entry in entries[start:stop].tolist()
        ]
        forms = {id: str(utf8[offsets[id] : offsets[id + 1]], "utf-8") for _, id in pairs}
        rows.append(({term_id for term_id, _ in pairs}, forms))
    return rows


@cache_weakly
def _get_term_entries(segment: SegmentReader) -> IntArray:
    """Return the sorted `term_id << 32 | word_id` by which any spelling of a word is found.

    Those are the own terms of all words but compounds, and the derived terms of accented words.
    """
    dictionary, words = segment.term_dictionary, segment.token_stream.words
    non_ascii = words.find_non_ascii()
    starts = dictionary.derived_offsets[non_ascii]
    counts = dictionary.derived_offsets[non_ascii + 1] - starts
    word_ids = np.append(np.arange(words.size), non_ascii.repeat(counts))
    derived_term_ids = dictionary.derived_term_ids[expand_ranges(starts, counts)]
    term_ids = np.append(dictionary.word_term_ids, derived_term_ids).astype(np.int64)
    entries: IntArray = (term_ids << _WORD_ID_BITS | word_ids).compress(
        ~dictionary.compound_mask.take(word_ids)
    )
    entries.sort()
    return entries


def _mark_sequence(segment: SegmentReader, phrase: list[_Spellings], mask: BoolArray) -> None:
    """Set `mask`, by segment doc id, for the documents that hold the words of `phrase` in order."""
    if not all(word.word_ids for word in phrase):
        return
    stream, word_freqs = segment.token_stream, segment.token_stream.word_freqs.data
    occurrence_counts = [sum(word_freqs[id] for id in word.word_ids) for word in phrase]
    codes = stream.codes
    if len(codes) < BLOCK_CODES:
        codes = make_readonly(np.pad(codes, (0, BLOCK_CODES)))
    mark_phrase(
        codes,
        stream.offsets,
        segment.term_dictionary.compound_mask,
        np.array([id for word in phrase for id in word.word_ids], np.int64),
        np.array([0, *accumulate(len(word.word_ids) for word in phrase)], np.int64),
        occurrence_counts.index(min(occurrence_counts)),
        _find_candidates(segment, phrase),
        mask,
    )


def _find_candidates(segment: SegmentReader, phrase: list[_Spellings]) -> IntArray:
    """Return the ascending segment doc ids that hold the most selective terms of `phrase`."""
    postings, doc_freqs = segment.postings, segment.postings.doc_freqs.data
    doc_shares = {
        tuple(term_ids): sum(doc_freqs[term_id] for term_id in term_ids) / segment.max_doc
        for term_ids, _ in phrase
    }
    slot_mask, candidate_share = None, 1.0
    for term_ids in sorted(doc_shares, key=doc_shares.__getitem__):
        if candidate_share * (1 - doc_shares[term_ids]) < _MIN_EXCLUDED_SHARE:
            break
        has_term = reduce(np.logical_or, map(postings.get_row_mask, term_ids))
        slot_mask = has_term if slot_mask is None else slot_mask & has_term
        candidate_share = np.count_nonzero(slot_mask) / segment.max_doc
    if slot_mask is None:
        return np.arange(segment.max_doc, dtype=np.int32)
    return np.sort(segment.assignment.slot_doc_ids.compress(slot_mask)).astype(np.int32, copy=False)
