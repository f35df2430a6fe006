"""Read access to one segment: a batch of documents in immutable array files."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from websom.analysis.analyzer import TermDictionary
from websom.analysis.content import NO_WORD_LIMIT, ContentTokens, extract_content
from websom.analysis.token_stream import FieldRanges, TokenStream, restore_text
from websom.codec.doc_values import DocValues
from websom.codec.errors import make_corruption_error
from websom.codec.manifest import SegmentFiles
from websom.codec.passages import Passages, Sections
from websom.codec.postings import Postings, TermCounts, compute_word_entries, count_terms
from websom.codec.segment import DeletedDocs, SegmentAssignment, SegmentDocuments, SegmentTerms
from websom.codec.stored_fields import BlockReader, StoredFields, decode_stored_fields
from websom.codec.word_dictionary import WordDictionary
from websom.core.arrays import (
    BoolArray,
    ByteArray,
    HashArray,
    IntArray,
    QuantizedVectors,
    StringArray,
    combine_hashes,
    make_readonly,
)
from websom.document import Document
from websom.errors import StoreError
from websom.maps.document_map import MapAssignment
from websom.store.directory import IndexDirectory


class SegmentReader:
    """The data of one segment, indexed by segment doc id. It includes deleted documents.

    Each file is memory-mapped on first use, which can raise `StoreError` or `OSError`. A reader
    pickles as its directory and file names.

    Args:
        directory: The index directory.
        files: The segment's files. During indexing, the terms and the assignment can be absent.
    """

    def __init__(self, directory: IndexDirectory, files: SegmentFiles) -> None:
        self.directory, self.files = directory, files

    def __reduce__(self) -> tuple[Any, ...]:
        return SegmentReader, (self.directory, self.files)

    @cached_property
    def max_doc(self) -> int:
        """The number of documents, including deleted ones."""
        return self.ids.size

    @property
    def has_deletions(self) -> bool:
        """Whether any document is deleted."""
        return self.files.deletions is not None

    @cached_property
    def live_docs(self) -> BoolArray:
        """For each document, whether it is not deleted."""
        if self.files.deletions is None:
            return np.ones(self.max_doc, np.bool_)
        deleted_bits = self.directory.read(self.files.deletions, DeletedDocs).bits
        return np.logical_not(np.unpackbits(deleted_bits, count=self.max_doc))

    @cached_property
    def ids(self) -> StringArray:
        """Each document's external id, in ascending order."""
        return self._documents.ids

    @cached_property
    def titles(self) -> StringArray:
        """Each document's title."""
        return self._documents.titles

    @cached_property
    def document_hashes(self) -> HashArray:
        """A hash of each document's whole content, to detect changes."""
        return self._documents.document_hashes

    @cached_property
    def text_hashes(self) -> HashArray:
        """A hash of each document's text, to detect duplicates."""
        return self._documents.text_hashes

    @cached_property
    def parent_hashes(self) -> HashArray:
        """A hash of each passage's parent id, or 0 for a document that is not a passage."""
        return self._documents.parent_hashes

    @cached_property
    def source_ids(self) -> IntArray:
        """Each document's source id, or `NO_SOURCE_ID`."""
        return self._documents.source_ids

    @cached_property
    def doc_values(self) -> DocValues:
        """The metadata, indexed by field and value."""
        return self._documents.doc_values

    @cached_property
    def field_slices(self) -> dict[str, slice]:
        """Each metadata field's slice of the per-value arrays in `doc_values`."""
        return self.doc_values.get_field_slices()

    @cached_property
    def token_stream(self) -> TokenStream:
        """The tokens of all documents."""
        return self._documents.token_stream

    @cached_property
    def sections(self) -> Sections:
        """The headings of all documents."""
        return self._documents.sections

    @cached_property
    def passages(self) -> Passages:
        """The passages of the documents that have several."""
        return self._documents.passages

    @cached_property
    def navigation(self) -> ByteArray:
        """The share of each document that is a table of contents or an index."""
        return self._documents.navigation

    @cached_property
    def encoder_vectors(self) -> QuantizedVectors:
        """Each document's encoder or precomputed vector. Without those it has zero columns."""
        return self._documents.encoder_vectors

    @property
    def text_bytes(self) -> int:
        """The UTF-8 size of all titles and texts."""
        return int(self._documents.text_bytes[0])

    @cached_property
    def term_dictionary(self) -> TermDictionary:
        """The terms of the words in `token_stream`."""
        return self._terms.dictionary

    @cached_property
    def word_entries(self) -> NDArray[np.uint32]:
        """Each word's term id and flags, as `compute_word_entries` packs them."""
        return compute_word_entries(self.term_dictionary, self.term_dictionary.word_term_ids)

    @cached_property
    def word_dictionary(self) -> WordDictionary:
        """The segment's words, for prefix and fuzzy look-up."""
        return self._terms.words

    @cached_property
    def postings(self) -> Postings:
        """The postings of each term in `term_dictionary`. Their rows are the documents' slots."""
        return self._assignment.postings

    @cached_property
    def passage_postings(self) -> Postings:
        """The postings whose documents are the rows of `passages`."""
        return self._terms.passage_postings

    @cached_property
    def live_counts(self) -> TermCounts:
        """The statistics of `postings` without the deleted documents."""
        deleted = np.flatnonzero(~self.live_docs) if self.has_deletions else np.empty(0, np.int64)
        ranges = self.token_stream.field_ranges.select(deleted)
        return self._subtract_rows(self.postings, ranges, self.assignment.doc_slots[deleted])

    @cached_property
    def live_passage_counts(self) -> TermCounts:
        """The statistics of `passage_postings` without the deleted documents."""
        deleted = np.flatnonzero(~self.live_docs[self.passages.doc_ids])
        ranges = self.passages.token_ranges.select(deleted)
        return self._subtract_rows(self.passage_postings, ranges, deleted)

    @cached_property
    def assignment(self) -> MapAssignment:
        """Each document's vector, cell and position on the document map."""
        return self._assignment.documents

    @cached_property
    def passage_assignment(self) -> MapAssignment:
        """The same for the rows of `passages`."""
        return self._assignment.passages

    def open_files(self) -> None:
        """Memory-map all files now, so that the reader survives their deletion by a writer."""
        _ = self._documents, self._terms, self.assignment, self.live_docs

    def replace_files(self, **names: str | None) -> SegmentFiles:
        """Return a copy of `files` in which the fields given in `names` are replaced."""
        return msgspec.structs.replace(self.files, **names)

    def find_docs(self, id_hashes: HashArray) -> IntArray:
        """Look up documents by the hash of their id.

        Args:
            id_hashes: The hashes to look up.

        Returns:
            Each one's segment doc id, or -1 if it is absent or deleted. Of several documents with
            the same id, only the last is considered.
        """
        sorted_hashes = self._documents.sorted_id_hashes
        indices = sorted_hashes.searchsorted(id_hashes, "right") - 1
        segment_doc_ids = self._documents.sorted_id_doc_ids[indices]
        found_mask = (sorted_hashes[indices] == id_hashes) & self.live_docs[segment_doc_ids]
        return np.where(found_mask, segment_doc_ids, -1)

    def get_id(self, segment_doc_id: int) -> str:
        """Return a document's external id."""
        utf8, offsets = self._id_buffers
        return str(utf8[offsets[segment_doc_id] : offsets[segment_doc_id + 1]], "utf-8")

    def get_id_hashes(self) -> HashArray:
        """Return the hash of each document's id."""
        id_hashes = np.empty_like(self._documents.sorted_id_hashes)
        id_hashes[self._documents.sorted_id_doc_ids] = self._documents.sorted_id_hashes
        return id_hashes

    def get_file_keys(self) -> HashArray:
        """Return each document's file key: a hash of its source id and file name."""
        file_hashes = self._documents.files.compute_hashes()
        return combine_hashes(self.source_ids, file_hashes[self._documents.file_indices])

    def get_file(self, segment_doc_id: int) -> str:
        """Return the path of a document's file relative to its source, or "" if it has none."""
        return self._documents.files.get(self._documents.file_indices[segment_doc_id])

    def get_files(self, segment_doc_ids: IntArray) -> list[str]:
        """Return `get_file` for each of `segment_doc_ids`."""
        return self._documents.files.select(self._documents.file_indices[segment_doc_ids]).to_list()

    def get_doc_mask(self, term_id: int) -> BoolArray:
        """Return for each document whether it contains the term `term_id`."""
        return self.postings.get_row_mask(term_id)[self.assignment.doc_slots]

    def get_position(self, segment_doc_id: int) -> tuple[float, float]:
        """Return a document's (x, y) position on the document map."""
        x, y = self.assignment.positions[segment_doc_id].tolist()
        return x, y

    def get_passage_ids(self, segment_doc_id: int) -> range:
        """Return a document's rows of `passages`: none if it is a single passage."""
        offsets = self.passages.doc_offsets
        return range(offsets[segment_doc_id], offsets[segment_doc_id + 1])

    def read_stored_fields(self, segment_doc_id: int) -> StoredFields:
        """Decompress a document's stored fields.

        Raises:
            StoreError: If the document's block is corrupt.
        """
        try:
            return decode_stored_fields(self._block_reader.read_block(segment_doc_id)[0])
        except ValueError:
            raise self._make_block_error() from None

    def read_text(self, segment_doc_id: int, passage_ids: range | None = None) -> bytes:
        """Restore a document's text, or the part of it in consecutive passages.

        Args:
            segment_doc_id: The document.
            passage_ids: A part of its `get_passage_ids`. None or an empty range means all text.

        Returns:
            The text as UTF-8.

        Raises:
            StoreError: If a block is corrupt.
        """
        stream = self.token_stream
        row = segment_doc_id
        blocks = range(row, row + 1)
        if passage_ids := passage_ids or self.get_passage_ids(segment_doc_id):
            stream = stream._replace(offsets=self.passages.token_ranges.starts)
            row = passage_ids[0]
            blocks = range(self.max_doc + row, self.max_doc + passage_ids.stop)
        try:
            separators = b"".join([self._block_reader.read_block(block)[1] for block in blocks])
        except ValueError:
            raise self._make_block_error() from None
        return restore_text(stream, row, separators)

    def read_document(self, segment_doc_id: int) -> Document:
        """Return a whole document, without its vector. Raises as `read_stored_fields` does."""
        fields = self.read_stored_fields(segment_doc_id)
        return Document(
            self.ids.get(segment_doc_id),
            self.read_text(segment_doc_id).decode(),
            self.titles.get(segment_doc_id),
            fields.metadata,
            file=self.get_file(segment_doc_id),
            pages=fields.pages,
            first_page=fields.first_page,
            headings=self.sections.get_headings(segment_doc_id),
            parent=fields.parent,
        )

    def extract_content(
        self, segment_doc_ids: IntArray, max_words: int = NO_WORD_LIMIT
    ) -> ContentTokens:
        """Return the first `max_words` content tokens of each of `segment_doc_ids`."""
        return extract_content(self.token_stream, self.term_dictionary, segment_doc_ids, max_words)

    def _subtract_rows(self, postings: Postings, ranges: FieldRanges, rows: IntArray) -> TermCounts:
        if not len(rows):
            return TermCounts(postings.doc_freqs, postings.total_term_freqs, postings.lengths)
        deleted = count_terms(self.token_stream, self.term_dictionary, ranges)
        return TermCounts(
            make_readonly(postings.doc_freqs - deleted.doc_freqs),
            make_readonly(postings.total_term_freqs - deleted.total_term_freqs),
            np.delete(postings.lengths, rows),
        )

    def _make_block_error(self) -> StoreError:
        path = self.directory.path / self.files.documents
        return make_corruption_error(path, "has an invalid compressed block")

    @cached_property
    def _assignment(self) -> SegmentAssignment:
        assert self.files.assignment is not None, "the segment has no map assignment yet"
        return self.directory.read(self.files.assignment, SegmentAssignment)

    @cached_property
    def _documents(self) -> SegmentDocuments:
        return self.directory.read(self.files.documents, SegmentDocuments)

    @cached_property
    def _terms(self) -> SegmentTerms:
        assert self.files.terms is not None, "the segment is not inverted yet"
        return self.directory.read(self.files.terms, SegmentTerms)

    @cached_property
    def _id_buffers(self) -> tuple[memoryview, memoryview]:
        return self.ids.utf8.data, self.ids.offsets.data  # faster to index than arrays

    @cached_property
    def _block_reader(self) -> BlockReader:
        return BlockReader(self._documents.blocks)
