"""A composite reader that presents several segments as one doc id space."""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from websom.analysis.analyzer import Analyzer, AnalyzerConfig
from websom.analysis.content import NO_WORD_LIMIT, ContentTokens, extract_content
from websom.analysis.phrase_tokens import extract_phrase_tokens
from websom.analysis.token_stream import tokenize_texts
from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import (
    Array,
    BoolArray,
    FloatArray,
    HashArray,
    IntArray,
    StringArray,
    compute_offsets,
    find_in_sorted,
    hash_bytes,
    make_readonly,
)
from websom.document import Document
from websom.errors import InputError, UnknownIdError
from websom.store.segment_reader import SegmentReader


class IndexReader:
    """Read-only access to segments by doc id: a segment's doc base plus a segment doc id.

    Doc ids include deleted documents, and are valid only for this reader.

    Args:
        segments: The segments, in doc id order.

    Attributes:
        doc_bases: Each segment's first doc id, followed by `max_doc`.
        max_doc: The number of documents, including deleted ones.
    """

    def __init__(self, segments: Sequence[SegmentReader]) -> None:
        self.segments = list(segments)
        self.doc_bases = make_readonly(compute_offsets([segment.max_doc for segment in segments]))
        self._doc_base_list: list[int] = self.doc_bases.tolist()  # faster for scalar lookups
        self.max_doc = self._doc_base_list[-1]

    @cached_property
    def live_docs(self) -> BoolArray:
        """For each doc id, whether the document is not deleted."""
        return make_readonly(self.concatenate_column(lambda segment: segment.live_docs, np.bool_))

    @cached_property
    def doc_count(self) -> int:
        """The number of live documents."""
        return int(np.count_nonzero(self.live_docs))

    @cached_property
    def cells(self) -> IntArray:
        """For each doc id, the document's cell on the document map."""
        return self.concatenate_column(lambda segment: segment.assignment.cells, np.int32)

    @cached_property
    def field_names(self) -> list[str]:
        """The names of the metadata fields of the live documents, sorted."""
        return sorted({name for segment in self.segments for name in _list_live_fields(segment)})

    def iter_segments(self) -> Iterator[tuple[SegmentReader, int]]:
        """Yield each segment with its doc base."""
        return zip(self.segments, self._doc_base_list, strict=False)

    def locate(self, doc_id: int) -> tuple[SegmentReader, int]:
        """Return the segment that holds `doc_id`, and the segment doc id."""
        segment_index = bisect_right(self._doc_base_list, doc_id) - 1
        return self.segments[segment_index], doc_id - self._doc_base_list[segment_index]

    def group_by_segment(self, doc_ids: IntArray) -> list[tuple[SegmentReader, IntArray]]:
        """Return each segment that holds any of `doc_ids`, with their segment doc ids."""
        return [
            (segment, segment_doc_ids)
            for segment, segment_doc_ids, _ in self._partition_doc_ids(doc_ids)
        ]

    def concatenate_column(
        self, get_column: Callable[[SegmentReader], Array], dtype: DTypeLike = np.uint64
    ) -> Array:
        """Concatenate a per-document array over all segments.

        Args:
            get_column: Returns one value for each document of a segment.
            dtype: The dtype of the values, which is needed if there are no segments.

        Returns:
            One value for each doc id.
        """
        return np.concatenate([np.empty(0, dtype), *map(get_column, self.segments)])

    def get_text_hashes(self) -> HashArray:
        """Return the hash of each doc id's text, in a new array."""
        return self.concatenate_column(lambda segment: segment.text_hashes)

    def get_parent_hashes(self) -> HashArray:
        """Return the id hash of each doc id's parent text, or 0 for none, in a new array."""
        return self.concatenate_column(lambda segment: segment.parent_hashes)

    def gather_rows(
        self,
        doc_ids: IntArray,
        get_values: Callable[[SegmentReader, IntArray], Array],
        like: Array,
    ) -> Array:
        """Collect per-document values from the segments.

        Args:
            doc_ids: The documents, in any order.
            get_values: Returns one row for each of the given segment doc ids of a segment.
            like: An array with the dtype and the row shape of the result.

        Returns:
            One row for each of `doc_ids`.
        """
        values = np.empty((len(doc_ids), *like.shape[1:]), like.dtype)
        for segment, segment_doc_ids, indices in self._partition_doc_ids(doc_ids):
            values[indices] = get_values(segment, segment_doc_ids)
        return values

    def find_doc_ids(self, id_hashes: HashArray) -> IntArray:
        """Return the doc id of the live document with each of `id_hashes`, or -1."""
        doc_ids = np.full(len(id_hashes), -1, np.int64)
        for segment, doc_base in zip(self.segments, self.doc_bases, strict=False):
            segment_doc_ids = segment.find_docs(id_hashes)
            found_mask = segment_doc_ids >= 0
            doc_ids[found_mask] = segment_doc_ids[found_mask] + doc_base
        return doc_ids

    def get_doc_ids(self, ids: Sequence[str]) -> IntArray:
        """Convert external ids to doc ids.

        Args:
            ids: The external ids. One without an exact match finds a canonically equivalent id,
                such as a file name in decomposed Unicode.

        Returns:
            The doc id of each live document.

        Raises:
            InputError: If an id is not a string.
            UnknownIdError: If no live document has one of the ids.
        """
        doc_ids = self.resolve_ids(ids)
        if (doc_ids < 0).any():
            raise UnknownIdError(ids[int(doc_ids.argmin())])
        return doc_ids

    def resolve_ids(self, ids: Sequence[str]) -> IntArray:
        """Return `get_doc_ids(ids)`, but with -1 for an unknown id."""
        for id in ids:
            if not isinstance(id, str):
                raise InputError(f"id must be a string, got {id!r}")
        doc_ids = self.find_doc_ids(hash_ids(ids))
        if missing := [i for i in np.flatnonzero(doc_ids < 0).tolist() if not ids[i].isascii()]:
            composed = [unicodedata.normalize("NFC", ids[index]) for index in missing]
            stored_ids = [self._ids_by_nfc_form.get(id, id) for id in composed]
            doc_ids[missing] = self.find_doc_ids(hash_ids(stored_ids))
        return doc_ids

    def expand_ids(self, ids: Sequence[str]) -> IntArray:
        """Return `get_doc_ids(ids)`, where the id of a split text stands for its passages."""
        doc_ids = self.resolve_ids(ids)
        if parent_ids := [ids[index] for index in np.flatnonzero(doc_ids < 0).tolist()]:
            return np.append(doc_ids[doc_ids >= 0], self.find_passages(parent_ids))
        return doc_ids

    def find_passages(self, parent_ids: Sequence[str]) -> IntArray:
        """Return the doc ids of the live passages of the texts `parent_ids`, which were split.

        Raises:
            UnknownIdError: If one of `parent_ids` has no live passage.
        """
        live_doc_ids = np.flatnonzero(self.live_docs)
        parents = self.get_parent_hashes()[live_doc_ids]
        hashes = np.zeros(len(parent_ids), np.uint64)
        for form in None, "NFC", "NFD":
            variants = hash_ids(
                unicodedata.normalize(form, id) if form else id for id in parent_ids
            )
            hashes = np.where((hashes == 0) & np.isin(variants, parents), variants, hashes)
        if not hashes.all():
            raise UnknownIdError(parent_ids[int(hashes.argmin())])
        return live_doc_ids[np.isin(parents, hashes)]

    def get_doc_id(self, id: str) -> int:
        """Return the doc id for the external `id`. Raises as `get_doc_ids` does."""
        return int(self.get_doc_ids([id])[0])

    def get_source_doc_ids(self, source_ids: Sequence[int]) -> IntArray:
        """Return the doc ids of the live documents from any of `source_ids`, ascending."""
        if not source_ids:
            return np.empty(0, np.int64)
        doc_source_ids = self.concatenate_column(lambda segment: segment.source_ids, np.int32)
        return np.flatnonzero(np.isin(doc_source_ids, source_ids) & self.live_docs)

    def get_ids(self, doc_ids: IntArray) -> list[str]:
        """Return the external id of each of `doc_ids`."""
        return self._gather_strings(doc_ids, lambda segment: segment.ids)

    def get_titles(self, doc_ids: IntArray) -> list[str]:
        """Return the title of each of `doc_ids`."""
        return self._gather_strings(doc_ids, lambda segment: segment.titles)

    def get_positions(self, doc_ids: IntArray) -> FloatArray:
        """Return the (x, y) position on the document map of each of `doc_ids`."""
        return self.gather_rows(
            doc_ids,
            lambda segment, segment_doc_ids: segment.assignment.positions[segment_doc_ids],
            like=np.empty((0, 2), np.float32),
        )

    def get_vectors(self, doc_ids: IntArray) -> FloatArray:
        """Return the dequantized vector of each of `doc_ids`."""

        def dequantize_vectors(segment: SegmentReader, segment_doc_ids: IntArray) -> FloatArray:
            return segment.assignment.get_vectors(segment_doc_ids).to_floats()

        like = np.empty((0, self._get_vector_dimensions()), np.float32)
        return self.gather_rows(doc_ids, dequantize_vectors, like)

    def read_document(self, doc_id: int) -> Document:
        """Return the whole document `doc_id`. Raises `StoreError` if its block is corrupt."""
        segment, segment_doc_id = self.locate(doc_id)
        return segment.read_document(segment_doc_id)

    def extract_content(self, doc_ids: IntArray, max_words: int = NO_WORD_LIMIT) -> ContentTokens:
        """Extract the content tokens of documents, with one vocabulary for all segments.

        Args:
            doc_ids: The documents, in ascending order.
            max_words: The maximum number of tokens for each document.

        Returns:
            One row of tokens for each of `doc_ids`.
        """

        def extract_group(group: tuple[SegmentReader, IntArray]) -> ContentTokens:
            segment, segment_doc_ids = group
            return segment.extract_content(segment_doc_ids, max_words)

        parts = parallel_map(extract_group, self.group_by_segment(doc_ids))
        if not parts:
            parts = [analyze_texts(Analyzer(AnalyzerConfig("none", ())), [])]
        return ContentTokens.concatenate(parts)

    def extract_phrase_tokens(
        self, doc_ids: IntArray, max_tokens: int = NO_WORD_LIMIT
    ) -> ContentTokens:
        """Like `extract_content`, but with the tokens of `analysis.phrase_tokens`."""

        def extract_group(group: tuple[SegmentReader, IntArray]) -> ContentTokens:
            segment, docs = group
            stream, dictionary = segment.token_stream, segment.term_dictionary
            return extract_phrase_tokens(stream, dictionary, docs, max_tokens)

        parts = parallel_map(extract_group, self.group_by_segment(doc_ids))
        return ContentTokens.concatenate(parts) if parts else self.extract_content(doc_ids)

    def get_surface_forms(self, term_hashes: HashArray) -> list[str]:
        """Return the most frequent surface form of each of `term_hashes`, or "" if it is absent."""
        surface_forms = [""] * len(term_hashes)
        best_freqs = np.zeros(len(term_hashes))
        for segment in self.segments:
            dictionary, stream = segment.term_dictionary, segment.token_stream
            term_ids = find_in_sorted(dictionary.term_hashes, term_hashes)
            indices = np.flatnonzero(term_ids >= 0)
            word_ids = dictionary.surface_word_ids[term_ids[indices]]
            # A word that only contains the term, such as an identifier, is the last choice.
            is_own_word = dictionary.word_term_ids[word_ids] == term_ids[indices]
            is_own_word &= dictionary.compound_mask[word_ids] == 0
            freqs = np.where(is_own_word, stream.word_freqs[word_ids], 0.5)
            improved_mask = freqs > best_freqs[indices]
            indices, word_ids = indices[improved_mask], word_ids[improved_mask]
            best_freqs[indices] = freqs[improved_mask]
            for index, word in zip(indices, stream.words.select(word_ids).to_list(), strict=True):
                surface_forms[index] = word
        return surface_forms

    def get_doc_freqs(self, term_hashes: HashArray) -> IntArray:
        """Return the number of live documents that hold each of `term_hashes`."""
        doc_freqs = np.zeros(len(term_hashes), np.int64)
        for segment in self.segments:
            term_ids = find_in_sorted(segment.term_dictionary.term_hashes, term_hashes)
            found_mask = term_ids >= 0
            doc_freqs[found_mask] += segment.live_counts.doc_freqs[term_ids[found_mask]]
        return doc_freqs

    @cached_property
    def _ids_by_nfc_form(self) -> dict[str, str]:
        """The live ids that are not in Unicode NFC, by their NFC form."""
        ids_by_form = {}
        for segment in self.segments:
            docs = segment.ids.find_non_ascii()
            for id in segment.ids.select(docs[segment.live_docs[docs]]).to_list():
                if (composed := unicodedata.normalize("NFC", id)) != id:
                    ids_by_form[composed] = id
        return ids_by_form

    def _get_vector_dimensions(self) -> int:
        return self.segments[0].assignment.vectors.dimensions if self.segments else 0

    def _gather_strings(
        self, doc_ids: IntArray, get_column: Callable[[SegmentReader], StringArray]
    ) -> list[str]:
        strings = np.empty(len(doc_ids), object)
        for segment, segment_doc_ids, indices in self._partition_doc_ids(doc_ids):
            strings[indices] = np.array(
                get_column(segment).select(segment_doc_ids).to_list(), object
            )
        return list(strings)

    def _partition_doc_ids(
        self, doc_ids: IntArray
    ) -> Iterator[tuple[SegmentReader, IntArray, IntArray]]:
        """Group `doc_ids` into (segment, segment doc ids, indices into `doc_ids`)."""
        segment_indices = self.doc_bases.searchsorted(doc_ids, "right") - 1
        order = np.argsort(segment_indices, kind="stable")
        offsets = compute_offsets(np.bincount(segment_indices, minlength=len(self.segments)))
        for segment_index in np.flatnonzero(np.diff(offsets)).tolist():
            indices = order[offsets[segment_index] : offsets[segment_index + 1]]
            segment_doc_ids = doc_ids[indices] - self.doc_bases[segment_index]
            yield self.segments[segment_index], segment_doc_ids, indices


def _list_live_fields(segment: SegmentReader) -> Iterator[str]:
    offsets, doc_ids = segment.doc_values.doc_offsets, segment.doc_values.doc_ids
    for name, values in segment.field_slices.items():
        docs = doc_ids[offsets[values.start] : offsets[values.stop]]
        if segment.live_docs[docs[:1]].any() or segment.live_docs[docs].any():
            yield name


def hash_ids(ids: Iterable[str]) -> HashArray:
    """Return the hash under which each external id is stored."""
    return hash_bytes(id.encode(errors="surrogatepass") for id in ids)


def analyze_texts(analyzer: Analyzer, texts: list[str]) -> ContentTokens:
    """Return the content tokens of each of `texts` under `analyzer`, independent of the others."""
    stream = tokenize_texts(texts)
    dictionary = analyzer.build_term_dictionary(stream.words)
    return extract_content(stream, dictionary, np.arange(len(texts)), NO_WORD_LIMIT)
