"""A segment's sections and passages.

Only documents with two or more passages have rows in the passage table. Any other document is its
own single passage, and is stored and indexed once.
"""

from typing import NamedTuple

from websom.analysis.token_stream import FieldRanges
from websom.core.arrays import ByteArray, IntArray, QuantizedVectors, StringArray
from websom.document import Heading

MAX_NAVIGATION = 255


class Sections(NamedTuple):
    """The `Document.headings` of all documents, in CSR layout."""

    doc_offsets: IntArray
    text_offsets: IntArray
    titles: StringArray
    levels: ByteArray
    anchors: StringArray

    def get_heading(self, section: int) -> Heading:
        return Heading(
            int(self.text_offsets[section]),
            self.titles.get(section),
            int(self.levels[section]),
            self.anchors.get(section),
        )

    def get_headings(self, segment_doc_id: int) -> tuple[Heading, ...]:
        sections = range(self.doc_offsets[segment_doc_id], self.doc_offsets[segment_doc_id + 1])
        return tuple(map(self.get_heading, sections))


class Passages(NamedTuple):
    """The passage table. A passage ends where the next one of its document starts.

    A passage is indexed like a document of three fields: its section's heading is its title, and
    the heading above that, or else the document's title, is its extra field.
    """

    doc_offsets: IntArray  # CSR offsets of the documents into the rows below
    doc_ids: IntArray
    text_offsets: IntArray  # in characters; the passage's first word can follow a space
    sections: IntArray  # into `Sections`, or -1
    navigation: ByteArray  # the share that is a table of contents or an index, to MAX_NAVIGATION
    token_ranges: FieldRanges
    encoder_vectors: QuantizedVectors
