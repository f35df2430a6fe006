"""Picklable tasks that process one segment, on a thread or on another machine."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from websom.analysis.analyzer import Analyzer, AnalyzerConfig
from websom.analysis.content import ContentTokens, extract_content
from websom.codec.manifest import SegmentFiles
from websom.codec.postings import build_postings
from websom.codec.segment import Maps, SegmentAssignment, SegmentTerms
from websom.concurrency.thread_pool import parallel_map_chunks, raise_if_cancelled
from websom.core.arrays import (
    FloatArray,
    Int8Array,
    IntArray,
    QuantizedVectors,
    concatenate_columns,
)
from websom.indexing.checkpoints import run_with_checkpoint
from websom.maps.document_map import CellAssigner, MapAssignment
from websom.maps.vectorizer import Vectorizer
from websom.maps.word_map import WordMap
from websom.store.segment_reader import SegmentReader

_CHUNK_DOC_COUNT = 2048
_MIN_TERM_COVERAGE = 0.5  # a document with a smaller share of word-map tokens is out-of-vocabulary


class AssignmentResult(NamedTuple):
    """A segment's assignment file, and counts of its live documents."""

    file_name: str
    zero_vector_count: int
    oov_doc_count: int


class _AssignedChunk(NamedTuple):
    cells: IntArray
    positions: FloatArray
    codes: Int8Array
    scales: FloatArray
    term_coverage: FloatArray


def write_terms(config: AnalyzerConfig, segment: SegmentReader) -> str:
    """Write the terms and passage postings of `segment`, and return the file name."""
    stream = segment.token_stream
    dictionary = Analyzer(config).build_term_dictionary(stream.words)
    return segment.directory.write(
        SegmentTerms.from_token_stream(stream, dictionary, segment.passages.token_ranges)
    )


def invert_segment(config: AnalyzerConfig, segment: SegmentReader) -> SegmentFiles:
    """Return the files of `segment` with its terms added, resuming from a checkpoint."""
    task = partial(write_terms, config, segment)
    inputs = ("invert", config, segment.files)
    file_name = run_with_checkpoint(segment.directory, task, str, inputs, segment.text_bytes)
    return segment.replace_files(terms=file_name)


def assign_segment(maps_file: str, segment: SegmentReader) -> AssignmentResult:
    """Assign each document of `segment` to a cell of the maps, resuming from a checkpoint."""
    task = partial(_assign_documents, maps_file, segment)
    inputs = "assign", maps_file, segment.files
    return run_with_checkpoint(
        segment.directory, task, AssignmentResult, inputs, segment.text_bytes
    )


def embed_documents(word_map: WordMap, part: tuple[SegmentReader, IntArray]) -> QuantizedVectors:
    """Return the embeddings of the documents that `(segment, segment_doc_ids)` selects."""
    segment, segment_doc_ids = part
    vectorizer = Vectorizer(word_map)

    def quantize_chunk(chunk: slice) -> QuantizedVectors:
        raise_if_cancelled()
        vectors, _ = _embed_chunk(vectorizer, segment, segment_doc_ids[chunk])
        return QuantizedVectors.from_floats(vectors)

    chunks = parallel_map_chunks(quantize_chunk, len(segment_doc_ids), _CHUNK_DOC_COUNT)
    return concatenate_columns(chunks)


def write_assignment(maps: Maps, segment: SegmentReader, assignment: MapAssignment) -> str:
    """Assign the passages of `segment`, invert its documents in map order, and write the file.

    Args:
        maps: The maps of the index.
        segment: A segment that has its terms.
        assignment: That of its documents.

    Returns:
        The file name.
    """
    stream = segment.token_stream
    ranges = stream.field_ranges.select(assignment.slot_doc_ids)
    postings = build_postings(stream, segment.term_dictionary, ranges)
    record = SegmentAssignment(assignment, _assign_passages(maps, segment), postings)
    return segment.directory.write(record)


def _assign_passages(maps: Maps, segment: SegmentReader) -> MapAssignment:
    stream = segment.token_stream
    passages = segment.passages
    vectorizer = Vectorizer(maps.word_map)

    def embed_passages(rows: IntArray) -> tuple[FloatArray, ContentTokens]:
        content = extract_content(
            stream, segment.term_dictionary, rows, ranges=passages.token_ranges
        )
        return vectorizer.embed_content(content, passages.encoder_vectors.to_floats(rows)), content

    return _assign_rows(maps, vectorizer, embed_passages, len(passages.doc_ids))[0]


def _assign_documents(maps_file: str, segment: SegmentReader) -> AssignmentResult:
    maps = segment.directory.read(maps_file, Maps)
    vectorizer = Vectorizer(maps.word_map)
    embed_rows = partial(_embed_chunk, vectorizer, segment)
    assignment, term_coverage = _assign_rows(maps, vectorizer, embed_rows, segment.max_doc)
    is_zero = assignment.vectors.scales[assignment.doc_slots] == 0
    is_oov = term_coverage < _MIN_TERM_COVERAGE
    return AssignmentResult(
        file_name=write_assignment(maps, segment, assignment),
        zero_vector_count=int(np.count_nonzero(is_zero & segment.live_docs)),
        oov_doc_count=int(np.count_nonzero(is_oov & segment.live_docs)),
    )


def _assign_rows(
    maps: Maps,
    vectorizer: Vectorizer,
    embed_rows: Callable[[IntArray], tuple[FloatArray, ContentTokens]],
    row_count: int,
) -> tuple[MapAssignment, FloatArray]:
    """Return the assignment of some documents or passages, and the term coverage of each."""
    document_map = maps.document_map
    if not row_count:
        return MapAssignment.create_empty(document_map), np.empty(0, np.float32)
    assigner = CellAssigner(document_map)

    def assign_chunk(chunk: slice) -> _AssignedChunk:
        raise_if_cancelled()
        vectors, content = embed_rows(np.arange(chunk.start, chunk.stop))
        term_coverage = _compute_term_coverage(vectorizer, content)
        cells, positions = assigner.assign(vectors)
        codes, scales = QuantizedVectors.from_floats(vectors)
        return _AssignedChunk(cells, positions, codes, scales, term_coverage)

    rows = concatenate_columns(parallel_map_chunks(assign_chunk, row_count, _CHUNK_DOC_COUNT))
    vectors = QuantizedVectors(rows.codes, rows.scales)
    assignment = MapAssignment.from_cells(rows.cells, rows.positions, vectors, document_map.grid)
    return assignment, rows.term_coverage


def _embed_chunk(
    vectorizer: Vectorizer, segment: SegmentReader, segment_doc_ids: IntArray
) -> tuple[FloatArray, ContentTokens]:
    """Return the embeddings of some documents, and the tokens that they were computed from."""
    content = segment.extract_content(segment_doc_ids)
    encoder_vectors = segment.encoder_vectors.to_floats(segment_doc_ids)
    return vectorizer.embed_content(content, encoder_vectors), content


def _compute_term_coverage(vectorizer: Vectorizer, content: ContentTokens) -> FloatArray:
    """Return the fraction of each document's tokens that are on the word map."""
    unknown_tokens = np.flatnonzero(vectorizer.get_term_ids(content) < 0)
    unknown_counts = np.diff(unknown_tokens.searchsorted(content.offsets))
    return np.asarray(1 - unknown_counts / np.diff(content.offsets).clip(1))
