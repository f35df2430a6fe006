"""Divide the documents of a new segment into passages, and align those with the token stream."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from websom.analysis.navigation import NavigationDetector
from websom.analysis.passages import MAX_UNSPLIT_BYTES, find_passage_starts, locate_heading
from websom.analysis.token_stream import FieldRanges, TokenCodes, TokenStream, read_token
from websom.analysis.vocabulary import (
    BIGRAM_MARKER,
    EXTRA_FIELD,
    FIELD_COUNT,
    FLAG_BITS,
    SPACED_WORD_MARKER,
    TEXT_FIELD,
    TITLE_FIELD,
)
from websom.codec.passages import MAX_NAVIGATION, Passages, Sections
from websom.core.arrays import (
    ByteArray,
    IntArray,
    QuantizedVectors,
    StringArray,
    compute_offsets,
    expand_row_indices,
    narrow_offsets,
)
from websom.core.jit import compile_kernel, to_signed
from websom.document import Document


class PassageLayout(NamedTuple):
    """The passages of the documents that have several, before tokenization."""

    doc_offsets: IntArray  # CSR offsets of all documents
    starts: IntArray  # in characters
    stops: IntArray
    sections: IntArray  # into the document's own headings, or -1

    @classmethod
    def from_documents(
        cls, documents: Sequence[Document], texts: StringArray | Sequence[bytes]
    ) -> PassageLayout:
        """Split `documents`, whose UTF-8 `texts` are given."""
        counts = np.zeros(len(documents), np.int64)
        rows: list[tuple[int, int, int]] = []
        sizes = (
            np.diff(texts.offsets).tolist() if isinstance(texts, StringArray) else map(len, texts)
        )
        for doc, (document, size) in enumerate(zip(documents, sizes, strict=True)):
            if size <= MAX_UNSPLIT_BYTES and not (document.headings or document.pages):
                continue
            if len(starts := find_passage_starts(document, size)) > 1:
                counts[doc] = len(starts)
                offsets = [heading.offset for heading in document.headings]
                spans = pairwise([*starts, len(document.text)])
                rows += [(start, stop, bisect_left(offsets, stop) - 1) for start, stop in spans]
        return cls(compute_offsets(counts), *np.array(rows, np.int64).reshape(-1, 3).T)

    def list_passages(self, documents: Sequence[Document]) -> list[tuple[Document, str, slice]]:
        """Return each passage's document, heading and slice of the text."""
        owners = map(documents.__getitem__, expand_row_indices(self.doc_offsets).tolist())
        columns = self.starts.tolist(), self.stops.tolist(), self.sections.tolist()
        return [
            (document, document.headings[section].title if section >= 0 else "", slice(start, stop))
            for document, start, stop, section in zip(owners, *columns, strict=True)
        ]


class PassageBatch(NamedTuple):
    """What the documents file stores about sections and passages."""

    sections: Sections
    passages: Passages
    doc_navigation: ByteArray
    separator_offsets: IntArray  # where each passage's separators start in the batch's


def build_passages(
    documents: Sequence[Document],
    layout: PassageLayout,
    encoder_vectors: QuantizedVectors,
    stream: TokenStream,
    separators: StringArray,
) -> PassageBatch:
    """Build the passage table.

    Args:
        documents: The documents of the segment.
        layout: Their passages.
        encoder_vectors: One row for each passage.
        stream, separators: The result of `tokenize_fields` for `documents`.
    """
    sections = _build_sections(documents)
    doc_ids = expand_row_indices(layout.doc_offsets)
    section_ids = np.where(
        layout.sections >= 0, sections.doc_offsets[doc_ids] + layout.sections, -1
    )
    heading_spans = [locate_heading(d.text, heading) for d in documents for heading in d.headings]
    span_doc_ids = expand_row_indices(sections.doc_offsets).repeat(2)
    separator_offsets, code_offsets, text_offsets = _align_offsets(
        np.concatenate([doc_ids, span_doc_ids]),
        np.concatenate([layout.starts, np.array(heading_spans, np.int64).ravel()]),
        stream,
        separators,
    )

    count = len(doc_ids)
    field_offsets = stream.offsets[:-1].reshape(-1, FIELD_COUNT)[doc_ids]
    is_last = np.diff(doc_ids, append=-1) != 0
    # Section -1, for a passage without a heading, selects the empty range at the end.
    heading_ranges = np.append(code_offsets[count:], [0, 0]).reshape(-1, 2)
    parent_ids = np.append(_find_parent_sections(sections), -1)[section_ids]
    ranges = np.empty((count, FIELD_COUNT, 2), stream.offsets.dtype)
    ranges[:, TITLE_FIELD] = heading_ranges[section_ids]
    ranges[:, TEXT_FIELD, 0] = code_offsets[:count]
    next_starts = np.roll(code_offsets[:count], -1)
    ranges[:, TEXT_FIELD, 1] = np.where(is_last, field_offsets[:, EXTRA_FIELD], next_starts)
    title_ranges = field_offsets[:, [TITLE_FIELD, TEXT_FIELD]]
    has_parent = parent_ids[:, None] >= 0
    ranges[:, EXTRA_FIELD] = np.where(has_parent, heading_ranges[parent_ids], title_ranges)

    passage_navigation, doc_navigation = _compute_navigation(documents, layout)
    passages = Passages(
        doc_offsets=narrow_offsets(layout.doc_offsets),
        doc_ids=doc_ids,
        text_offsets=text_offsets[:count].astype(np.int32),
        sections=section_ids.astype(np.int32),
        navigation=passage_navigation,
        token_ranges=FieldRanges(ranges[..., 0].ravel(), ranges[..., 1].ravel()),
        encoder_vectors=encoder_vectors,
    )
    return PassageBatch(sections, passages, doc_navigation, separator_offsets[:count])


def _build_sections(documents: Sequence[Document]) -> Sections:
    headings = [heading for document in documents for heading in document.headings]
    return Sections(
        doc_offsets=narrow_offsets(compute_offsets([len(d.headings) for d in documents])),
        text_offsets=np.array([heading.offset for heading in headings], np.int32),
        titles=StringArray.from_strings(heading.title for heading in headings),
        levels=np.array([heading.level for heading in headings], np.uint8),
        anchors=StringArray.from_strings(heading.anchor for heading in headings),
    )


def _find_parent_sections(sections: Sections) -> IntArray:
    """Return the nearest earlier section of the same document with a lower level, or -1."""
    parents = np.full(len(sections.levels), -1)
    levels = sections.levels.tolist()
    doc_ids = expand_row_indices(sections.doc_offsets).tolist()
    ancestors = [-1]
    for section, level in enumerate(levels):
        while (last := ancestors[-1]) >= 0 and (
            levels[last] >= level or doc_ids[last] != doc_ids[section]
        ):
            ancestors.pop()
        parents[section] = last
        ancestors.append(section)
    return parents


def _compute_navigation(
    documents: Sequence[Document], layout: PassageLayout
) -> tuple[ByteArray, ByteArray]:
    """Return the navigation share of each passage and of each document. Rows have none."""
    files = {doc: d for doc, d in enumerate(documents) if d.headings or d.id == d.file}
    titles = (title for d in files.values() for title in (d.title, *(h.title for h in d.headings)))
    detector = NavigationDetector(titles)
    passage_shares = np.array(
        [
            detector.compute_share(document.text[span], heading or document.title)
            for document, heading, span in layout.list_passages(documents)
        ]
    )
    doc_ids = expand_row_indices(layout.doc_offsets)
    lengths = layout.stops - layout.starts
    total_lengths = np.bincount(doc_ids, lengths, len(documents))
    doc_shares = np.bincount(doc_ids, passage_shares * lengths, len(documents))
    doc_shares = doc_shares / total_lengths.clip(1)
    for doc, document in files.items():
        if not total_lengths[doc]:
            doc_shares[doc] = detector.compute_share(document.text, document.title)
    return _quantize_shares(passage_shares), _quantize_shares(doc_shares)


def _quantize_shares(shares: Sequence[float] | np.ndarray) -> ByteArray:
    return np.rint(np.multiply(shares, MAX_NAVIGATION)).astype(np.uint8)


def _align_offsets(
    doc_ids: IntArray, text_offsets: IntArray, stream: TokenStream, separators: StringArray
) -> IntArray:
    """Move each character offset to a token boundary, as (separator, code, character) offsets."""
    aligned = np.empty((3, len(doc_ids)), np.int64)
    if len(doc_ids):
        character_counts = compute_offsets(stream.words.utf8 & 0xC0 != 0x80)
        _scan_separators(
            np.lexsort((text_offsets, doc_ids)),
            doc_ids,
            text_offsets,
            separators.utf8,
            separators.offsets,
            stream.codes,
            stream.offsets,
            np.diff(character_counts[stream.words.offsets]),
            aligned,
        )
    return aligned


@compile_kernel
def _scan_separators(
    order: IntArray,
    doc_ids: IntArray,
    text_offsets: IntArray,
    separators: ByteArray,
    separator_offsets: IntArray,
    codes: TokenCodes,
    code_offsets: IntArray,
    word_lengths: IntArray,
    aligned: IntArray,
) -> None:
    """Replay each text from its separators and tokens, and stop at each target in `order`.

    A marker's own leading space stays with it, and an overlay token with the text before it.
    """
    doc = -1
    position = stop = code_offset = character = 0
    for target in order:
        if doc_ids[target] != doc:
            doc = to_signed(doc_ids[target])
            character = 0
            position, stop = separator_offsets[doc], separator_offsets[doc + 1]
            code_offset = to_signed(code_offsets[doc * FIELD_COUNT + TEXT_FIELD])
        while position < stop:
            byte = separators[position]
            has_space = byte == SPACED_WORD_MARKER
            is_boundary = byte != BIGRAM_MARKER and byte & 0xC0 != 0x80
            if is_boundary and character + has_space >= text_offsets[target]:
                break
            if byte < BIGRAM_MARKER:
                character += is_boundary
            else:
                token, code_offset = read_token(codes, code_offset)
                character += (has_space + word_lengths[token >> FLAG_BITS]) * is_boundary
            position += 1
        aligned[0, target], aligned[1, target], aligned[2, target] = (
            position,
            code_offset,
            character,
        )
