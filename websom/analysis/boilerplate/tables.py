"""Columnar tables of lines and sentences, with the vectorized predicates that the rules use.

A mask is a bool array with one element per line of a LineTable.
"""

from functools import cache

import numpy as np

from websom.core.arrays import Array, BoolArray, ByteArray, IntArray, expand_ranges

# The rows of the int64 matrix behind a table. Only a LineTable has FIRST_SENTENCE_ROW.
START_ROW, END_ROW, HASH_ROW, COUNTS_ROW, FIRST_SENTENCE_ROW = range(5)
# The byte classes whose four 16-bit counts COUNTS_ROW packs. LOWERCASE includes non-ASCII bytes.
LOWERCASE, UPPERCASE, DIGITS, HEX_LETTERS = range(4)
TO_LOWERCASE = np.frombuffer(bytes(range(256)).lower(), np.uint8)

_MAX_HASH_MATCH_BYTES = 60


class SpanTable:
    """Byte spans of a text, without leading and trailing whitespace.

    Attributes:
        starts: The byte offset at which each span starts.
        ends: The byte offset after each span.
        lengths: The length of each span in bytes.
        hashes: The hash of each span's letters, as `hash_phrases` computes it.
    """

    def __init__(self, matrix: IntArray) -> None:
        self.starts, self.ends, self.hashes = matrix[START_ROW], matrix[END_ROW], matrix[HASH_ROW]
        self.lengths = self.ends - self.starts
        self._counts = matrix[COUNTS_ROW].view(np.uint16).reshape(-1, 4)

    def get_counts(self, byte_class: int) -> IntArray:
        """Return the number of `byte_class` bytes in each span. Exact for spans under 64 KiB."""
        return np.asarray(self._counts[:, byte_class], np.int32)


class LineTable(SpanTable):
    """The non-blank lines of consecutive documents.

    Attributes:
        first_sentence_indices: The index of each line's first sentence in the sentence table.
        documents: The index of each line's document.
        has_previous: Whether each line has a previous line in its document.
        first_bytes: The first byte of each line.
        last_bytes: The last byte of each line.
    """

    def __init__(self, matrix: IntArray, text: ByteArray, offsets: IntArray) -> None:
        super().__init__(matrix)
        self._text = text
        self._line_offsets = self.starts.searchsorted(offsets)
        self.first_sentence_indices = matrix[FIRST_SENTENCE_ROW]
        self.documents = np.repeat(np.arange(len(offsets) - 1), np.diff(self._line_offsets))
        self.has_previous = np.diff(self.documents, prepend=-1) == 0
        self.first_bytes, self.last_bytes = text[self.starts], text[self.ends - 1]

    def get_document_ranges(self, indices: IntArray) -> tuple[IntArray, IntArray]:
        """Return the half-open line range of the document of each line in `indices`."""
        documents = self.documents[indices]
        return self._line_offsets[documents], self._line_offsets[documents + 1]

    def find_runs(self, mask: BoolArray) -> tuple[IntArray, IntArray]:
        """Return the first and the last line of each run in `mask`, within documents."""
        is_first, is_last = mask & ~self.mask_next(mask), mask & ~self.mask_previous(mask)
        return np.flatnonzero(is_first), np.flatnonzero(is_last)

    def mask_indices(self, indices: IntArray) -> BoolArray:
        """Return the mask of the lines in `indices`."""
        mask = np.zeros(len(self.starts), np.bool_)
        mask[indices] = True
        return mask

    def mask_offsets(self, byte_offsets: IntArray) -> BoolArray:
        """Return the mask of the lines that contain one of `byte_offsets`."""
        return self.mask_indices(self.starts.searchsorted(byte_offsets, "right") - 1)

    def mask_ranges(self, starts: IntArray, stops: IntArray) -> BoolArray:
        """Return the mask of sorted, half-open line ranges."""
        starts = np.maximum(starts, np.append(0, stops)[:-1])  # trim overlaps, for linear time
        return self.mask_indices(expand_ranges(starts, stops - starts))

    def mask_documents(self, mask: BoolArray) -> BoolArray:
        """Return the mask of all lines of the documents that have a line in `mask`."""
        return self.mask_ranges(*self.get_document_ranges(np.flatnonzero(mask)))

    def mask_next(self, mask: BoolArray) -> BoolArray:
        """Return the mask of the lines that follow a line of `mask` in the same document."""
        shifted: BoolArray = np.append(mask[-1:], mask[:-1])
        return np.asarray(shifted & self.has_previous)

    def mask_previous(self, mask: BoolArray) -> BoolArray:
        """Return the mask of the lines that precede a line of `mask` in the same document."""
        mask = mask & self.has_previous
        return np.concatenate([mask[1:], mask[:1]])

    def match_hashes(self, sorted_hashes: IntArray) -> BoolArray:
        """Return the mask of the short lines whose hash is in `sorted_hashes`."""
        indices = np.flatnonzero(self.lengths <= _MAX_HASH_MATCH_BYTES)
        hashes = self.hashes[indices]
        nearest_hashes = sorted_hashes.take(sorted_hashes.searchsorted(hashes), mode="clip")
        return self.mask_indices(indices[nearest_hashes == hashes])

    def match_prefixes(self, mask: BoolArray, *prefixes: str) -> BoolArray:
        """Restrict `mask` to lines that start with one of `prefixes`, given in lowercase."""
        return self._match_affixes(mask, prefixes, self.starts, 1)

    def match_suffixes(self, mask: BoolArray, *suffixes: str) -> BoolArray:
        """Restrict `mask` to lines that end with one of `suffixes`, given in lowercase."""
        return self._match_affixes(mask, suffixes, self.ends - 1, -1)

    def _match_affixes(
        self, mask: BoolArray, affixes: tuple[str, ...], origins: IntArray, direction: int
    ) -> BoolArray:
        """Binary-search `affixes` for the bytes read from `origins` in `direction` (1 or -1)."""
        patterns, pattern_lengths, is_first_byte = _compile_affixes(affixes, direction)
        indices = np.flatnonzero(mask)
        indices = indices[is_first_byte[TO_LOWERCASE[self._text[origins[indices]]]]]
        if not len(indices):
            return self.mask_indices(indices)
        byte_offsets = origins[indices, None] + direction * np.arange(patterns.itemsize)
        samples: Array = TO_LOWERCASE[self._text.take(byte_offsets, mode="clip")]
        samples = samples.view(patterns.dtype).ravel()
        # No pattern is a prefix of another, so only the greatest pattern <= the sample can match.
        nearest = patterns.searchsorted(samples, "right") - 1
        fits_line = pattern_lengths[nearest] <= self.lengths[indices]
        is_match = fits_line & np.strings.startswith(samples, patterns[nearest])
        return self.mask_indices(indices[is_match])


@cache
def _compile_affixes(affixes: tuple[str, ...], direction: int) -> tuple[Array, IntArray, BoolArray]:
    """Return the sorted byte patterns in `direction`, their lengths, and a first-byte filter."""
    patterns = sorted(affix.encode()[::direction] for affix in affixes)
    is_first_byte = np.isin(np.arange(256), [pattern[0] for pattern in patterns])
    return np.array(patterns), np.array(list(map(len, patterns))), is_first_byte
