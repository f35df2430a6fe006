"""The tiered merge policy, and segment merging. A merge reads no source and moves no document."""

import math
import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from websom.analysis.analyzer import AnalyzerConfig
from websom.analysis.token_stream import read_first_words
from websom.analysis.vocabulary import EXTRA_FIELD
from websom.codec.live_documents import LiveDocuments
from websom.codec.manifest import SegmentFiles
from websom.codec.segment import Maps
from websom.core.arrays import Array, IntArray, QuantizedVectors, concatenate_columns
from websom.document import Document, PositionalId
from websom.indexing.segment_tasks import write_assignment, write_terms
from websom.indexing.shards import DOCUMENT_OVERHEAD_BYTES, compute_shard_bytes
from websom.maps.document_map import MapAssignment
from websom.store.directory import IndexDirectory
from websom.store.passage_writer import PassageLayout
from websom.store.segment_reader import SegmentReader
from websom.store.segment_writer import DocumentBatch, write_documents

_MERGE_FACTOR = 4  # the size ratio of adjacent tiers, and the segment count that triggers a merge
_FLOOR_SEGMENT_BYTES = 2**15  # smaller segments count as this size
_MAX_DELETED_RATIO = 0.3
_MAX_OVERSIZE_RATIO = 1.25  # of a merged segment to the target size
_POSITIONAL_ID = re.compile("[0-9]{1,10}")


def select_merges(segments: Sequence[SegmentReader], compact: bool) -> list[list[SegmentReader]]:
    """Return the groups of segments to merge.

    A segment is a candidate if too many of its documents are deleted, or if it is below half the
    target size and its size tier is full.

    Args:
        segments: The segments of the index, in order.
        compact: Select every segment with a deletion, and treat all small ones as one tier.
    """
    sizes = {segment: _estimate_live_bytes(segment) for segment in segments}
    target_bytes = compute_shard_bytes(round(sum(sizes.values())))
    min_live_ratio = 1 if compact else 1 - _MAX_DELETED_RATIO
    over_deletion_ratio: set[SegmentReader] = set()
    tiers: dict[int, list[SegmentReader]] = defaultdict(list)
    for segment, size in sizes.items():
        if segment.live_docs.mean() < min_live_ratio:
            over_deletion_ratio.add(segment)
        elif size < target_bytes / 2:
            tier = 0 if compact else math.log(max(size / _FLOOR_SEGMENT_BYTES, 1), _MERGE_FACTOR)
            tiers[int(tier)].append(segment)
    min_tier_size = 2 if compact else _MERGE_FACTOR
    full_tiers = [tier for tier in tiers.values() if len(tier) >= min_tier_size]
    candidates = over_deletion_ratio.union(*full_tiers)

    groups: list[list[SegmentReader]] = []
    free_bytes = 0.0
    for segment in filter(candidates.__contains__, segments):
        if sizes[segment] > free_bytes:
            groups.append([])
            free_bytes = _MAX_OVERSIZE_RATIO * target_bytes
        groups[-1].append(segment)
        free_bytes -= sizes[segment]
    return [group for group in groups if len(group) > 1 or group[0] in over_deletion_ratio]


def merge_segments(
    config: AnalyzerConfig, maps_file: str, group: list[SegmentReader]
) -> SegmentFiles:
    """Write the live documents of `group` as one complete segment.

    Args:
        config: The analyzer configuration of the index.
        maps_file: The maps of the index.
        group: Segments that have a map assignment.

    Raises:
        StoreError: A file of `group` is damaged.
    """
    directory = group[0].directory
    for segment in group:  # or damage would be copied into a file with a valid checksum
        for name in filter(None, (segment.files.documents, segment.files.assignment)):
            directory.verify(name)
    maps = directory.read(maps_file, Maps)
    return write_segment(directory, config, maps, list(map(read_live_documents, group)))


def read_live_documents(segment: SegmentReader) -> LiveDocuments:
    """Return the live documents of `segment`, which has a map assignment."""
    doc_ids = np.flatnonzero(segment.live_docs)
    assignment = segment.assignment
    passages = segment.passages
    passage_vectors = {}
    for doc in doc_ids.tolist() if passages.encoder_vectors.codes.size else ():
        if passage_ids := segment.get_passage_ids(doc):
            rows = slice(passage_ids.start, passage_ids.stop)
            vectors = passages.encoder_vectors.select(rows)
            passage_vectors[segment.ids.get(doc)] = passages.text_offsets[rows], vectors
    return LiveDocuments(
        documents=_read_documents(segment, doc_ids),
        source_ids=segment.source_ids[doc_ids],
        document_hashes=segment.document_hashes[doc_ids],
        encoder_vectors=segment.encoder_vectors.select(doc_ids),
        embeddings=assignment.get_vectors(doc_ids),
        cells=assignment.cells[doc_ids],
        positions=assignment.positions[doc_ids],
        passage_vectors=passage_vectors,
    )


def write_segment(
    directory: IndexDirectory, config: AnalyzerConfig, maps: Maps, parts: Sequence[LiveDocuments]
) -> SegmentFiles:
    """Write documents that are already on the map as one complete segment.

    Args:
        directory: The directory to write to.
        config: The analyzer configuration of the index.
        maps: The maps, with the terms of `config`.
        parts: At least one document in total.

    Returns:
        The files of the segment.

    Raises:
        OSError: A file cannot be written.
    """
    documents = [document for part in parts for document in part.documents]
    id_order = np.array(sorted(range(len(documents)), key=lambda index: documents[index].id))

    def merge_column(get_column: Callable[[LiveDocuments], Array]) -> Array:
        return np.asarray(np.concatenate(list(map(get_column, parts)))[id_order])

    source_ids = merge_column(lambda part: part.source_ids).tolist()
    batch = DocumentBatch.from_documents([documents[index] for index in id_order], source_ids)
    # Keep the hashes of the documents as they were read: change detection compares with those.
    batch = batch._replace(document_hashes=merge_column(lambda part: part.document_hashes))
    encoder_vectors: QuantizedVectors = concatenate_columns([p.encoder_vectors for p in parts])
    embeddings: QuantizedVectors = concatenate_columns([part.embeddings for part in parts])
    assignment = MapAssignment.from_cells(
        merge_column(lambda part: part.cells),
        merge_column(lambda part: part.positions),
        embeddings.select(id_order),
        maps.document_map.grid,
    )
    layout = PassageLayout.from_documents(batch.documents, batch.texts)
    encoder_vectors = _append_passage_vectors(
        encoder_vectors.select(id_order), batch, layout, parts
    )
    files = SegmentFiles(write_documents(directory, batch, layout, encoder_vectors))
    merged = SegmentReader(directory, files)
    merged = SegmentReader(directory, merged.replace_files(terms=write_terms(config, merged)))
    return merged.replace_files(assignment=write_assignment(maps, merged, assignment))


def _read_documents(segment: SegmentReader, doc_ids: IntArray) -> list[Document]:
    """Read documents. A number that does not start its extra field was a `PositionalId`."""
    documents = list(map(segment.read_document, doc_ids.tolist()))
    rows = [row for row, d in enumerate(documents) if _POSITIONAL_ID.fullmatch(d.id)]
    first_words = read_first_words(segment.token_stream, doc_ids[rows], EXTRA_FIELD)
    for row, word in zip(rows, first_words, strict=True):
        if word != documents[row].id:
            documents[row] = replace(documents[row], id=PositionalId(documents[row].id))
    return documents


def _append_passage_vectors(
    doc_vectors: QuantizedVectors,
    batch: DocumentBatch,
    layout: PassageLayout,
    parts: Sequence[LiveDocuments],
) -> QuantizedVectors:
    """A passage gets the vector of the old passage at its middle, or else of its document."""
    old_vectors = ChainMap(*(dict(part.passage_vectors) for part in parts))
    rows = [doc_vectors]
    for doc in np.flatnonzero(np.diff(layout.doc_offsets)).tolist():
        own = slice(layout.doc_offsets[doc], layout.doc_offsets[doc + 1])
        whole_document = np.zeros(1, np.int64), doc_vectors.select(slice(doc, doc + 1))
        offsets, vectors = old_vectors.get(batch.documents[doc].id, whole_document)
        middles = (layout.starts[own] + layout.stops[own]) // 2
        rows.append(vectors.select(offsets.searchsorted(middles, "right") - 1))
    return concatenate_columns(rows)


def _estimate_live_bytes(segment: SegmentReader) -> float:
    total_bytes = segment.text_bytes + DOCUMENT_OVERHEAD_BYTES * segment.max_doc
    return float(total_bytes * segment.live_docs.mean())
