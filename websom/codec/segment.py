"""The records of a segment's array files, and of the maps file that all segments share.

Per-document arrays are indexed by segment doc id. docs/format.md gives dtypes and shapes.
"""

from typing import NamedTuple

from websom.analysis.analyzer import TermDictionary
from websom.analysis.token_stream import FieldRanges, TokenStream
from websom.codec.doc_values import DocValues
from websom.codec.passages import Passages, Sections
from websom.codec.postings import Postings, build_postings
from websom.codec.stored_fields import CompressedBlocks
from websom.codec.word_dictionary import WordDictionary, build_word_dictionary
from websom.core.arrays import (
    ByteArray,
    HashArray,
    IntArray,
    QuantizedVectors,
    StringArray,
)
from websom.maps.document_map import DocumentMap, MapAssignment
from websom.maps.word_map import WordMap


class SegmentDocuments(NamedTuple):
    """A segment's documents, sorted by id. They depend on neither the analyzer nor the maps."""

    ids: StringArray
    sorted_id_hashes: HashArray
    sorted_id_doc_ids: IntArray  # the segment doc id of each element of `sorted_id_hashes`
    titles: StringArray
    blocks: CompressedBlocks
    document_hashes: HashArray  # of the id, title, text and stored fields, to detect changes
    text_hashes: HashArray  # to detect duplicates
    parent_hashes: HashArray  # of a passage's parent id, or 0
    files: StringArray  # distinct file names
    file_indices: IntArray  # into `files`, for each document
    source_ids: IntArray
    doc_values: DocValues
    token_stream: TokenStream
    sections: Sections
    passages: Passages
    navigation: ByteArray  # as `Passages.navigation`, for each document
    encoder_vectors: QuantizedVectors  # zero columns without an encoder or precomputed vectors
    text_bytes: IntArray  # one element: the UTF-8 size of all titles and texts


class SegmentTerms(NamedTuple):
    """A segment's terms and the postings of its passages, which depend on the analyzer."""

    dictionary: TermDictionary
    words: WordDictionary
    passage_postings: Postings

    @classmethod
    def from_token_stream(
        cls, stream: TokenStream, dictionary: TermDictionary, passage_ranges: FieldRanges
    ) -> SegmentTerms:
        """Index the words and passages of `stream`, whose words `dictionary` maps to terms."""
        words = build_word_dictionary(stream, dictionary)
        return cls(dictionary, words, build_postings(stream, dictionary, passage_ranges))


class SegmentAssignment(NamedTuple):
    """What depends on the maps: the embeddings, their cells, and the postings in map order."""

    documents: MapAssignment
    passages: MapAssignment
    postings: Postings  # whose rows are the slots of `documents`


class DeletedDocs(NamedTuple):
    """A bitset of a segment's deleted documents, as `np.packbits` returns it."""

    bits: ByteArray


class Maps(NamedTuple):
    """The two self-organizing maps of an index."""

    word_map: WordMap
    document_map: DocumentMap
