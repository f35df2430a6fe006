"""Convert indexed documents and new rows to the inputs of a classifier's network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from websom.analysis.analyzer import Analyzer, AnalyzerConfig
from websom.codec.doc_values import DocValues
from websom.concurrency.thread_pool import parallel_map
from websom.core.arrays import FloatArray, IntArray
from websom.core.encoding import encode_utf8
from websom.core.json_values import to_json_value
from websom.document import Document
from websom.errors import InputError
from websom.learn.embeddings import Embedder
from websom.learn.features import (
    SparseMatrix,
    TermFeatures,
    TokenChunk,
    iter_document_chunks,
    split_by_length,
)
from websom.learn.linear import Inputs
from websom.learn.metadata_features import EncodedMetadata, MetadataField, encode_metadata
from websom.maps.encoders import Encoder, validate_vectors
from websom.search.searcher import Searcher
from websom.store.snapshot import Snapshot
lazy from websom.store.encoder_vectors import collect_encoder_vectors
lazy from websom.store.passage_writer import PassageLayout

_MIN_IDF_DOC_COUNT = 2000  # unlabelled documents make up this number
_MAX_TERM_WEIGHT_COUNT = 2**24  # columns of each vocabulary times outputs
_MAX_VOCABULARY_SIZE = 2**19
_BATCH_DOC_COUNT = 2048
_CHARACTERS_PER_TOKEN = 6


class Batch(NamedTuple):
    """Some documents with their inputs."""

    ids: list[str]
    tokens: TokenChunk
    inputs: Inputs


class InputLayout(NamedTuple):
    """The sizes of the leading blocks of columns that `InputBuilder` describes."""

    word_count: int
    bigram_count: int
    embedding_dimensions: int


type BatchTask = Callable[[], Batch]


class InputBuilder:
    """All that is needed to compute inputs, independently of any index. It is thread-safe.

    The sparse columns are the terms and then the metadata indicators. The dense columns are the
    embedding, a standard score for each metadata field, and a 1 for the bias.

    Args:
        analyzer_config: Maps words to the terms of `terms` and `embedder`.
        terms: The TF-IDF vectorizer.
        embedder: The maps.
        fields: The metadata inputs.
        encoder: The pretrained model whose vectors are part of the embedding, or None.
        encoder_probe: Its vector of `PROBE_TEXT`, if that is known.
    """

    def __init__(
        self,
        analyzer_config: AnalyzerConfig,
        terms: TermFeatures,
        embedder: Embedder,
        fields: list[MetadataField],
        encoder: Encoder | None,
        encoder_probe: tuple[float, ...] | None,
    ) -> None:
        self.analyzer_config, self.terms, self.embedder = analyzer_config, terms, embedder
        self.fields, self.encoder, self.encoder_probe = fields, encoder, encoder_probe

    @classmethod
    def fit_transform(
        cls, searcher: Searcher, doc_ids: IntArray, output_count: int, field_names: Sequence[str]
    ) -> tuple[InputBuilder, Inputs]:
        """Fit the inputs to the ascending `doc_ids`, and return the inputs of those documents.

        Raises:
            InputError: One of `field_names` is unknown, or has no value in these documents.
        """
        snapshot, encoder = searcher.snapshot, searcher.encoder
        fields = [MetadataField.from_documents(snapshot, name, doc_ids) for name in field_names]
        others = np.empty(0, np.int64)
        if (missing_count := _MIN_IDF_DOC_COUNT - len(doc_ids)) > 0:
            others = np.setdiff1d(np.flatnonzero(snapshot.live_docs), doc_ids, assume_unique=True)
            others = others[:: len(others) // missing_count + 1]
        chunks = [*iter_document_chunks(snapshot, doc_ids)]
        max_size = min(_MAX_VOCABULARY_SIZE, _MAX_TERM_WEIGHT_COUNT // output_count)
        terms, matrix = TermFeatures.fit_transform(
            [*chunks, *iter_document_chunks(snapshot, others)], max_size=max_size
        )
        dimensions = (snapshot.document_map if encoder else snapshot.word_map).dimensions
        embedder = Embedder.from_snapshot(snapshot, len(doc_ids), output_count, dimensions)
        probe = snapshot.manifest.settings.encoder_probe if encoder else None
        builder = cls(snapshot.manifest.analyzer, terms, embedder, fields, encoder, probe)

        has_vectors = embedder.matches_snapshot(snapshot)
        vectors = parallel_map(partial(builder._embed_stored, has_vectors=has_vectors), chunks)
        metadata = None
        if fields:
            indicators, scores = zip(*(m for _, m in builder._attach_metadata(chunks)), strict=True)
            metadata = EncodedMetadata(sparse.vstack(indicators, "csr"), np.concatenate(scores))
        matrix = matrix[: len(doc_ids)] if len(others) else matrix
        return builder, _join_inputs(matrix, np.concatenate(vectors), metadata)

    @property
    def layout(self) -> InputLayout:
        return InputLayout(len(self.terms.words), len(self.terms.bigrams), self.embedder.dimensions)

    @cached_property
    def analyzer(self) -> Analyzer:
        return Analyzer(self.analyzer_config)

    def plan_indexed_batches(self, snapshot: Snapshot, doc_ids: IntArray) -> Iterator[BatchTask]:
        """Yield tasks that compute the inputs of the ascending `doc_ids`, in bounded batches.

        Raises:
            InputError: The inputs include an encoder's vectors, and `snapshot` has other ones.
        """
        settings = snapshot.manifest.settings
        if self.encoder and not self._has_same_encoder(snapshot, settings.encoder_probe):
            raise InputError(f"the classifier needs an index with the encoder {self.encoder.name}")
        has_same_terms = snapshot.manifest.analyzer == self.analyzer_config
        has_vectors = has_same_terms and self.embedder.matches_snapshot(snapshot)

        def build_batch(chunk: TokenChunk, metadata: Any) -> Batch:
            assert chunk.segment is not None
            vectors = self._embed_stored(chunk, has_vectors)
            inputs = _join_inputs(self.terms.transform(chunk), vectors, metadata)
            return Batch(chunk.segment.ids.select(chunk.rows).to_list(), chunk, inputs)

        chunks = iter_document_chunks(snapshot, doc_ids, None if has_same_terms else self.analyzer)
        return (partial(build_batch, *pair) for pair in self._attach_metadata(chunks))

    def plan_new_batches(self, documents: Iterable[Document]) -> Iterator[BatchTask]:
        """Yield tasks that compute the inputs of `documents`, in bounded batches."""
        for group in batched(documents, _BATCH_DOC_COUNT, strict=False):
            lengths = np.array([len(document.text) for document in group])
            for rows in split_by_length(lengths // _CHARACTERS_PER_TOKEN):
                yield partial(self._build_new_batch, list(group[rows]))

    def _build_new_batch(self, documents: list[Document]) -> Batch:
        texts = [d.text for d in documents]
        titles = [d.title for d in documents]
        chunk = TokenChunk.from_texts(self.analyzer, texts, titles)
        encoded = metadata = None
        if self.encoder:
            layout = PassageLayout.from_documents(documents, list(map(encode_utf8, texts)))
            rows = collect_encoder_vectors(documents, layout, self.encoder).to_floats(chunk.rows)
            encoded = validate_vectors(rows, "the vectors", len(texts), self._encoder_dimensions)
        if self.fields:
            doc_values = DocValues.from_metadata([to_json_value(d.metadata) for d in documents])
            metadata = encode_metadata(self.fields, doc_values, len(documents))
        vectors = self.embedder.embed(chunk.extract_tokens(keep_all=False), encoded)
        inputs = _join_inputs(
            self.terms.transform(chunk), self.embedder.smooth_vectors(vectors), metadata
        )
        return Batch([document.id for document in documents], chunk, inputs)

    @property
    def _encoder_dimensions(self) -> int:
        return self.embedder.dimensions - self.embedder.word_map.dimensions

    def _has_same_encoder(self, snapshot: Snapshot, probe: tuple[float, ...] | None) -> bool:
        if snapshot.encoder_dimensions != self._encoder_dimensions:
            return False
        if probe is None or self.encoder_probe is None:
            return True
        return bool(np.allclose(probe, self.encoder_probe, atol=0.02 * np.abs(probe).max()))

    def _embed_stored(self, chunk: TokenChunk, has_vectors: bool) -> FloatArray:
        """Embed indexed documents, whose stored vectors are valid if `has_vectors`."""
        segment = chunk.segment
        assert segment is not None
        if has_vectors:
            return self.embedder.smooth_vectors(
                segment.assignment.get_vectors(chunk.rows).to_floats()
            )
        encoded = segment.encoder_vectors.to_floats(chunk.rows) if self.encoder else None
        vectors = self.embedder.embed(chunk.extract_tokens(keep_all=False), encoded)
        return self.embedder.smooth_vectors(vectors)

    def _attach_metadata(self, chunks: Iterable[TokenChunk]) -> Iterator[tuple[TokenChunk, Any]]:
        """Yield each chunk with its EncodedMetadata or None. Each segment is encoded once."""
        segment = encoded = None
        for chunk in chunks:
            if self.fields and chunk.segment is not None and chunk.segment is not segment:
                segment = chunk.segment
                encoded = encode_metadata(self.fields, segment.doc_values, segment.max_doc)
            yield chunk, None if encoded is None else encoded.select(chunk.rows)


def _join_inputs(
    terms: SparseMatrix, vectors: FloatArray, metadata: EncodedMetadata | None
) -> Inputs:
    bias = np.ones((len(vectors), 1), np.float32)
    if metadata is None:
        return Inputs(terms, np.hstack([vectors, bias]))
    matrix = sparse.hstack([terms, metadata.indicators], format="csr")
    return Inputs(matrix, np.hstack([vectors, metadata.standard_scores, bias]))
