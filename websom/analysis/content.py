"""Extract the tokens that the maps use: title and text, without stop words and boilerplate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from websom.analysis.analyzer import CONTENT_TERM, TermDictionary
from websom.analysis.token_stream import FieldRanges, TokenCodes, TokenStream, read_token
from websom.analysis.vocabulary import (
    BOILERPLATE_FLAG,
    BREAK_FLAG,
    FIELD_COUNT,
    FLAG_BITS,
    TEXT_FIELD,
    TITLE_FIELD,
)
from websom.core.arrays import (
    BoolArray,
    ByteArray,
    HashArray,
    IntArray,
    StringArray,
    compute_offsets,
)
from websom.core.jit import compile_kernel, to_signed

# ADJACENT_FLAG: no phrase break or removed token separates this token from the previous one.
# TITLE_FLAG: the token is in the title.
ADJACENT_FLAG, TITLE_FLAG = 1, 2
NO_WORD_LIMIT = 1 << 40


class ContentTokens(NamedTuple):
    """The content tokens of some documents, in CSR layout, with their vocabulary."""

    word_ids: IntArray  # by token
    flags: ByteArray  # by token
    offsets: IntArray  # into `word_ids` and `flags`, indexed by document
    words: StringArray  # surface forms by word id
    word_term_ids: IntArray  # by word id
    term_hashes: HashArray  # by term id, sorted

    @property
    def term_ids(self) -> IntArray:
        """The term id of each token, computed on each access."""
        return self.word_term_ids[self.word_ids]

    @classmethod
    def concatenate(cls, parts: Sequence[ContentTokens]) -> ContentTokens:
        """Concatenate documents that have different vocabularies.

        Args:
            parts: One or more token sets.

        Returns:
            The documents of all parts, in order. Unused words are dropped and terms are merged. A
            word that occurs in several parts has one word id per part.
        """
        word_ids, words, word_term_hashes = [], [], []
        word_base = 0
        for part in parts:
            used_mask = np.bincount(part.word_ids, minlength=len(part.word_term_ids)) > 0
            new_word_ids = (np.cumsum(used_mask) + (word_base - 1)).astype(np.int32)
            word_ids.append(new_word_ids[part.word_ids])
            words.append(part.words.select(np.flatnonzero(used_mask)))
            word_term_hashes.append(part.term_hashes[part.word_term_ids[used_mask]])
            word_base += int(used_mask.sum())
        term_hashes, word_term_ids = np.unique(
            np.concatenate(word_term_hashes), return_inverse=True
        )
        return cls(
            word_ids=np.concatenate(word_ids),
            flags=np.concatenate([part.flags for part in parts]),
            offsets=_concatenate_offsets([part.offsets for part in parts]),
            words=StringArray(
                np.concatenate([strings.utf8 for strings in words]),
                _concatenate_offsets([strings.offsets for strings in words]),
            ),
            word_term_ids=word_term_ids.astype(np.int32),
            term_hashes=term_hashes,
        )


def _concatenate_offsets(parts: list[IntArray]) -> IntArray:
    return compute_offsets(np.concatenate([np.diff(offsets) for offsets in parts]))


def extract_content(
    stream: TokenStream,
    dictionary: TermDictionary,
    segment_doc_ids: IntArray,
    max_words: int = NO_WORD_LIMIT,
    ranges: FieldRanges | None = None,
    *,
    keep_all: bool = False,
) -> ContentTokens:
    """Extract content tokens. A document that has no others keeps those in its boilerplate.

    Args:
        stream: The token stream of a segment.
        dictionary: The term dictionary of `stream.words`.
        segment_doc_ids: The rows of `ranges` to extract, in output order.
        max_words: The maximum number of content tokens per document, from its start.
        ranges: The rows of `stream`. By default, its documents.
        keep_all: Whether to keep the stop words and the boilerplate too.

    Returns:
        The content tokens, with the vocabulary of `stream`.
    """
    starts, stops = (ranges or stream.field_ranges).select(segment_doc_ids)
    word_ids, flags, offsets = _filter_tokens(
        stream.codes,
        starts.astype(np.int64),
        stops.astype(np.int64),
        dictionary.word_term_ids,
        dictionary.term_classes,
        dictionary.compound_mask,
        max_words,
        keep_all,
    )
    return ContentTokens(
        word_ids, flags, offsets, stream.words, dictionary.word_term_ids, dictionary.term_hashes
    )


@compile_kernel
def _filter_tokens(
    codes: TokenCodes,
    starts: IntArray,
    stops: IntArray,
    word_term_ids: IntArray,
    term_classes: ByteArray,
    compound_mask: BoolArray,
    max_words: int,
    keep_all: bool,
) -> tuple[IntArray, ByteArray, IntArray]:
    """Return `word_ids`, `flags` and `offsets` of ContentTokens, by branchless compaction.

    Every token is written, but the output index advances only if the token is kept.
    """
    row_count = len(starts) // FIELD_COUNT
    capacity = 1  # for the write of a token that is not kept
    for row in range(row_count):
        title, text = row * FIELD_COUNT + TITLE_FIELD, row * FIELD_COUNT + TEXT_FIELD
        capacity += min(stops[title] - starts[title] + stops[text] - starts[text], max_words)
    word_ids, flags = np.empty(capacity, np.int32), np.empty(capacity, np.uint8)
    offsets = np.zeros(row_count + 1, np.int64)
    count = 0
    for row in range(row_count):
        for excluded_flags in (BOILERPLATE_FLAG, 0):  # retry with boilerplate if nothing was kept
            for field in (TITLE_FIELD, TEXT_FIELD):
                code_offset = to_signed(starts[row * FIELD_COUNT + field])
                is_kept = False
                stop = stops[row * FIELD_COUNT + field]
                while code_offset < stop and count - offsets[row] < max_words:
                    token, code_offset = read_token(codes, code_offset)
                    word_id = token >> FLAG_BITS
                    if compound_mask[word_id]:
                        continue
                    is_adjacent = is_kept & (token & BREAK_FLAG == 0)
                    word_ids[count] = word_id
                    flags[count] = ADJACENT_FLAG * is_adjacent + TITLE_FLAG * (field == TITLE_FIELD)
                    is_content = term_classes[word_term_ids[word_id]] == CONTENT_TERM
                    is_kept = is_content & (token & excluded_flags == 0) | keep_all
                    count += is_kept
            if count > offsets[row]:
                break
        offsets[row + 1] = count
    return word_ids[:count], flags[:count], offsets
