"""Read one passage of a document, with its heading, its page and its matches."""

from bisect import bisect_right
from typing import NamedTuple

from websom.analysis.vocabulary import FIELD_COUNT, TEXT_FIELD
from websom.codec.stored_fields import StoredFields
from websom.document import Heading
from websom.store.segment_reader import SegmentReader

_NO_HEADING = Heading(0, "")


class Passage(NamedTuple):
    """A part of a document that crosses no heading or page. A short document is one passage.

    Attributes:
        text: Equal to `document.text[start:end]`.
        start, end: Its offsets in the document's text, in characters.
        heading: The heading of its section, or "".
        page: Its page number, or None in a format without pages.
    """

    text: str
    start: int
    end: int
    heading: str
    page: int | None


class StoredPassage(NamedTuple):
    """A passage as the segment holds it: with the white space around it, and its tokens."""

    utf8: bytes
    start: int  # in characters
    heading: Heading
    code_start: int
    code_stop: int

    def get_page(self, fields: StoredFields) -> int | None:
        """Return the page of the first word, given the stored `fields` of the document."""
        if not fields.pages:
            return None
        first_word = self.start + len(self.utf8) - len(self.utf8.lstrip())
        return fields.first_page + max(bisect_right(fields.pages, first_word) - 1, 0)

    def to_passage(self, fields: StoredFields) -> Passage:
        """Return the public form, given the stored `fields` of the document."""
        unstripped = self.utf8.decode()
        text = unstripped.strip()
        start = self.start + len(unstripped) - len(unstripped.lstrip())
        return Passage(text, start, start + len(text), self.heading.title, self.get_page(fields))


def count_passages(segment: SegmentReader, doc: int) -> int:
    """Return the number of passages of a document, at least 1."""
    return len(segment.get_passage_ids(doc)) or 1


def read_passage(segment: SegmentReader, doc: int, number: int) -> StoredPassage:
    """Return passage `number` of a document, from 0, at a cost independent of its length."""
    if passage_ids := segment.get_passage_ids(doc)[number : number + 1]:
        row = passage_ids[0]
        passages = segment.passages
        start, section = int(passages.text_offsets[row]), int(passages.sections[row])
        ranges = passages.token_ranges
    else:
        row = doc
        start = 0
        ranges = segment.token_stream.field_ranges
        first_section, stop_section = segment.sections.doc_offsets[doc : doc + 2].tolist()
        section = stop_section - 1 if first_section < stop_section else -1
    field_row = row * FIELD_COUNT + TEXT_FIELD
    return StoredPassage(
        utf8=segment.read_text(doc, passage_ids),
        start=start,
        heading=segment.sections.get_heading(section) if section >= 0 else _NO_HEADING,
        code_start=int(ranges.starts[field_row]),
        code_stop=int(ranges.stops[field_row]),
    )
