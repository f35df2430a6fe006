"""Snippets, and the offsets of query terms in a title or a passage."""

from typing import NamedTuple

import numpy as np

from websom.analysis.tokenizer import get_character_classes
from websom.analysis.vocabulary import FIELD_COUNT, TEXT_FIELD, TITLE_FIELD
from websom.core.arrays import ByteArray, FloatArray, IntArray
from websom.search.kernels.highlight import highlight_text
from websom.search.passages import StoredPassage
from websom.store.segment_reader import SegmentReader

Span = tuple[int, int]  # start and stop, in characters

_NO_WEIGHTS = np.empty(0, np.float32)


class Snippet(NamedTuple):
    text: str
    matches: list[Span]


class Highlights(NamedTuple):
    title: list[Span]
    text: list[Span]


def create_snippet(
    segment: SegmentReader,
    passage: StoredPassage,
    is_last: bool,
    term_ids: IntArray,
    weights: FloatArray,
) -> Snippet:
    """Return the best window of `passage` for the segment's `term_ids`.

    An ellipsis marks where the document goes on. `is_last` says that the passage ends it.
    """
    text = passage.utf8
    codes = slice(passage.code_start, passage.code_stop)
    excerpt, spans, start, stop = _run_kernel(segment, text, codes, term_ids, weights, True)
    prefix = "…" * bool(passage.start or text[:start].strip())
    suffix = "…" * bool(not is_last or text[stop : stop + 99].strip())
    shifted = [(first + len(prefix), last + len(prefix)) for first, last in spans.tolist()]
    return Snippet(prefix + excerpt.tobytes().decode() + suffix, shifted)


def highlight_passage(
    segment: SegmentReader, passage: StoredPassage, term_ids: IntArray
) -> list[Span]:
    """Return the matches of the segment's `term_ids` in `passage`, as offsets in the document."""
    spans = _highlight_range(segment, passage.utf8, passage.code_start, passage.code_stop, term_ids)
    return [(passage.start + start, passage.start + stop) for start, stop in spans]


def highlight_field(segment: SegmentReader, doc: int, field: int, term_ids: IntArray) -> list[Span]:
    """Return the matches of the segment's `term_ids` in a document's whole title or text."""
    assert field in (TITLE_FIELD, TEXT_FIELD)
    text = segment.read_text(doc) if field == TEXT_FIELD else segment.titles.get(doc).encode()
    field_row = doc * FIELD_COUNT + field
    code_start, code_stop = segment.token_stream.offsets[field_row : field_row + 2].tolist()
    return _highlight_range(segment, text, code_start, code_stop, term_ids)


def _highlight_range(
    segment: SegmentReader, text: bytes, code_start: int, code_stop: int, term_ids: IntArray
) -> list[Span]:
    spans = _run_kernel(segment, text, slice(code_start, code_stop), term_ids, _NO_WEIGHTS, False)[
        1
    ]
    return [(start, stop) for start, stop in spans.tolist()]


def _run_kernel(
    segment: SegmentReader,
    text: bytes,
    codes: slice,
    term_ids: IntArray,
    weights: FloatArray,
    is_snippet: bool,
) -> tuple[ByteArray, IntArray, int, int]:
    dictionary = segment.term_dictionary
    return highlight_text(
        np.frombuffer(text, np.uint8),
        get_character_classes(),
        segment.token_stream.codes[codes],
        dictionary.word_term_ids,
        dictionary.derived_offsets,
        dictionary.derived_term_ids,
        term_ids,
        weights,
        is_snippet,
    )
