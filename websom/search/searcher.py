"""The one search path: executes requests on a snapshot."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import asdict
from functools import cached_property, partial
from itertools import repeat
from typing import Any, cast

import numpy as np

from websom.concurrency.thread_pool import get_parallelism, parallel_map_chunks
from websom.core.arrays import BoolArray, FloatArray, select_top_k
from websom.core.encoding import encode_utf8
from websom.document import Document
from websom.errors import InputError
from websom.maps.encoders import (
    Encoder,
    compute_rerank_scores,
    format_model_input,
    validate_vectors,
)
from websom.maps.vectorizer import Vectorizer
from websom.search.collapse import Collapser
from websom.search.doc_set import DocSet, create_filter_evaluator
from websom.search.explain import Explanation, WordNeighbor, explain_match, find_similar_words
from websom.search.hit_list import HitList
from websom.search.hits import Hit
from websom.search.kernels.scoring_inputs import RankingConfig
from websom.search.prepared_query import PreparedQuery
from websom.search.query import analyze_query
from websom.search.ranker import Ranker, TopDocs
from websom.search.request import (
    NearVector,
    Reranker,
    SearchFilter,
    SearchMode,
    SearchRequest,
    SimilarTo,
)
from websom.search.suggest import Suggester
from websom.store.snapshot import Snapshot
lazy from websom.store.encoder_vectors import collect_encoder_vectors
lazy from websom.store.passage_writer import PassageLayout

_RERANK_DEPTH = 30
_EMBED_CHUNK_SIZE = 2048
_MAX_QUERY_CHUNK_SIZE = 64


class Searcher:
    """Answers queries on one snapshot. It is thread-safe.

    Args:
        snapshot: The commit to search.
        encoder: The model for queries, if the index holds encoder vectors.
        config: The ranking parameters; None for the defaults.
    """

    def __init__(
        self, snapshot: Snapshot, encoder: Encoder | None, config: RankingConfig | None = None
    ) -> None:
        self.snapshot, self.encoder, self._config = snapshot, encoder, config
        self.vectorizer = Vectorizer(snapshot.word_map)
        self._collapser = Collapser(snapshot)
        self._suggester = Suggester(snapshot)
        self._encoder_dimensions = snapshot.encoder_dimensions
        self._all_docs = DocSet(snapshot)
        self._evaluate_filter = create_filter_evaluator(snapshot)

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self.snapshot, self._config)

    def resolve_filter(self, search_filter: SearchFilter) -> DocSet:
        """Return the live documents that pass `search_filter`.

        Raises:
            InputError: It names an unknown field, or holds an invalid bound, phrase or area.
        """
        return self._all_docs if search_filter.is_empty else self._evaluate_filter(search_filter)

    def search(self, request: SearchRequest) -> HitList:
        """Return the hits for `request`, best first.

        Raises:
            InputError: The query, the filter or the reranker is invalid.
            UnknownIdError: A `SimilarTo` query names an unknown id.
        """
        doc_set = self.resolve_filter(request.filter)
        match request.query:
            case str() as text:
                return self._search_text(request, self._prepare_request(request, text), doc_set)
            case SimilarTo(id):
                return self._search_similar(request, self.snapshot.get_doc_id(id), doc_set)
            case NearVector(vector):
                return self._search_vector(request, self._pad_vector(vector), request.k, doc_set)
            case query:
                raise InputError(f"the query must be a string, got {type(query).__name__}")

    def search_many(self, request: SearchRequest, texts: list[str]) -> list[HitList]:
        """Return `search` for `request` with each of `texts` as its query, on all threads."""
        doc_set = self.resolve_filter(request.filter)
        encoded = self._encode_queries([] if request.mode == "words" else texts)

        def search_chunk(chunk: slice) -> list[HitList]:
            return [
                self._search_text(
                    request, self._prepare_request(request, texts[i], encoded[i : i + 1]), doc_set
                )
                for i in range(chunk.start, chunk.stop)
            ]

        def search_words_chunk(chunk: slice) -> list[HitList]:
            """Such queries are so short that threads would spend them on handing over the GIL."""
            queries = [self.prepare_query(text, "words") for text in texts[chunk]]
            rankings = self._ranker.search_words_batch(
                [query.analyzed for query in queries], doc_set, min(request.k, len(doc_set.mask))
            )
            return list(map(_create_hits, queries, rankings, strict=True))

        is_plain = request.mode == "words" and not (
            request.group or request.rerank or request.passages
        )
        task = search_words_chunk if is_plain and self.snapshot.segments else search_chunk
        chunk_size = max(min(len(texts) // (4 * get_parallelism()), _MAX_QUERY_CHUNK_SIZE), 1)
        chunks = parallel_map_chunks(task, len(texts), chunk_size)
        return [hits for chunk in chunks for hits in chunk]

    def match_documents(self, request: SearchRequest) -> BoolArray:
        """Return by doc id all results of `request`, of which `search` ranks the best.

        For a text, those are the documents that pass the filter, and hold a key term or are near
        the query on the maps. For a document or a vector, they are all that pass the filter.
        """
        doc_set = self.resolve_filter(request.filter)
        if not isinstance(request.query, str):
            return doc_set.mask
        query = self._prepare_request(request, request.query)
        if query is None or (request.mode == "map" and not query.weighted.vector.any()):
            return np.zeros_like(doc_set.mask)
        return self._ranker.match_documents(query.weighted, doc_set)

    def build_response(self, request: SearchRequest, explain: bool = False) -> dict[str, Any]:
        """Return the JSON form of `search`: `hits`; for a text, `suggestion` and `expansions`."""
        if not isinstance(text := request.query, str):
            return {"hits": [hit.to_dict() for hit in self.search(request)]}
        doc_set = self.resolve_filter(request.filter)
        query = self._prepare_request(request, text)
        hits = self._search_text(request, query, doc_set)
        entries = [hit.to_dict() for hit in hits]
        if explain and query and hits:
            explained = query if request.mode != "words" else self.prepare_query(text, fuzzy=False)
            for hit, entry in zip(hits, entries, strict=True):
                entry["explanation"] = asdict(
                    explain_match(explained, hit.doc_id, hit.passage_number)
                )
        expansions = (
            [expansion._asdict() for expansion in query.analyzed.expansions] if query else []
        )
        is_known = query and not expansions and query.has_only_known_words
        suggestion = None if is_known else self.suggest(text)
        return {"hits": entries, "suggestion": suggestion, "expansions": expansions}

    def prepare_query(
        self,
        text: str,
        mode: SearchMode = "hybrid",
        fuzzy: bool = True,
        encoded: FloatArray | None = None,
    ) -> PreparedQuery:
        """Analyze and expand a query. The snapshot must hold a document.

        Args:
            text: The query.
            mode, fuzzy: As in a `SearchRequest`.
            encoded: Shape (1, e): the encoder's vector of `text`, if that is known.

        Raises:
            InputError: `text` is invalid, or the encoder cannot be loaded.
        """
        analyzed = analyze_query(text, self.snapshot.analyzer, add_variants=mode != "words")
        if mode != "words" and analyzed.words:
            analyzed = self._suggester.expand_query(analyzed, fuzzy)
        if mode != "words" and self._encoder_dimensions and encoded is None:
            no_vector = np.zeros((1, self._encoder_dimensions), np.float32)
            encoded = self._encode_queries([text]) if analyzed.words else no_vector
        return PreparedQuery(self._ranker, mode, analyzed, encoded)

    def prepare_vector_query(self, vector: FloatArray) -> PreparedQuery:
        """Return a query without words, whose hits show their passage nearest to `vector`."""
        query = copy(self._empty_query)
        query.weighted = self._empty_query.weighted._replace(vector=vector)
        return query

    def suggest(self, text: str) -> str | None:
        """Return `text` with its unknown words corrected, or None if none can be."""
        query = analyze_query(text, self.snapshot.analyzer)
        if not self.snapshot.segments:
            return None
        weights = self._ranker.weight_query(query, "words").weights[: query.typed_term_count]
        unknown = [word for word, weight in zip(query.words, weights, strict=False) if not weight]
        return self._suggester.correct_text(query, unknown)

    def explain(self, text: str, id: str) -> Explanation:
        """Return why the document `id` matches the query `text`."""
        doc_id = self.snapshot.get_doc_id(id)
        return explain_match(self.prepare_query(text), doc_id)

    def find_similar_words(self, word: str, k: int) -> list[WordNeighbor]:
        """Return the `k` nearest words to `word` on the word map."""
        return find_similar_words(self.snapshot, word, k)

    def embed_texts(self, texts: list[str]) -> FloatArray:
        """Return the embedding that each text would have as a document."""
        encoded = np.zeros((len(texts), self._encoder_dimensions), np.float32)
        if self.encoder is not None and texts:
            documents = [Document("", text) for text in texts]
            layout = PassageLayout.from_documents(documents, list(map(encode_utf8, texts)))
            rows = collect_encoder_vectors(documents, layout, self.encoder).to_floats(
                slice(len(texts))
            )
            encoded = validate_vectors(rows, "the encoder's output", len(texts), encoded.shape[1])

        def embed_chunk(chunk: slice) -> FloatArray:
            content = self.snapshot.analyze_texts(texts[chunk])
            return self.vectorizer.embed_content(content, encoded[chunk])

        chunks = parallel_map_chunks(embed_chunk, len(texts), _EMBED_CHUNK_SIZE)
        return np.concatenate(chunks or [embed_chunk(slice(0))])

    def _prepare_request(
        self, request: SearchRequest, text: str, encoded: FloatArray | None = None
    ) -> PreparedQuery | None:
        """Return None for an index without documents."""
        if self.snapshot.segments:
            return self.prepare_query(text, request.mode, request.fuzzy, encoded)
        analyze_query(text, self.snapshot.analyzer)  # which validates it
        return None

    def _encode_queries(self, texts: Sequence[str]) -> FloatArray:
        """Return the encoder's vector of each text; zeros if there is no encoder."""
        if self.encoder is None or not texts:
            return np.zeros((len(texts), self._encoder_dimensions), np.float32)
        return self.encoder.encode_queries(texts, self._encoder_dimensions)

    def _pad_vector(self, values: Any) -> FloatArray:
        """Validate a user's vector. An encoder's vector alone gets a zero fingerprint part."""
        rows = np.atleast_2d(values) if hasattr(values, "ndim") else [values]
        (vector,) = validate_vectors(rows, "the vector", 1, None)
        dimensions = self.snapshot.document_map.dimensions
        if len(vector) not in (dimensions, self._encoder_dimensions):
            expected = " or ".join(str(n) for n in (dimensions, self._encoder_dimensions) if n)
            raise InputError(f"the vector has {len(vector)} dimensions, expected {expected}")
        padded = np.zeros(dimensions, np.float32)
        padded[dimensions - len(vector) :] = vector / (np.abs(vector).max() or 1)
        return padded

    def _search_text(
        self, request: SearchRequest, query: PreparedQuery | None, doc_set: DocSet
    ) -> HitList:
        if query is None or not query.analyzed.words:
            return HitList()
        depth = max(request.k, _RERANK_DEPTH) if request.rerank else request.k
        hits = self._collect_hits(query, query.rank_documents, depth, doc_set, request.group)
        if request.passages:
            hits = _select_passages(query, hits, depth)
        if request.rerank:
            hits = _rerank_hits(hits, query.analyzed.text, request.rerank)[: request.k]
        return hits

    def _search_vector(
        self, request: SearchRequest, vector: FloatArray, k: int, doc_set: DocSet
    ) -> HitList:
        if not (self.snapshot.segments and vector.any()):
            return HitList()
        vector = vector / float(np.sqrt(vector @ vector))
        rank = partial(self._ranker.search_vector, vector, candidate_limit=request.max_candidates)
        return self._collect_hits(
            self.prepare_vector_query(vector), rank, k, doc_set, request.group
        )

    def _search_similar(self, request: SearchRequest, doc_id: int, doc_set: DocSet) -> HitList:
        vector = cast(FloatArray, self.snapshot.get_vectors(np.array([doc_id]))[0])
        hits = self._search_vector(request, vector, request.k + 1, doc_set)
        excluded = {doc_id}
        if request.group:
            excluded.update(self._collapser.find_copies(doc_id, doc_set.mask).tolist())
            excluded.update(self._collapser.select_near_copies(doc_id, [h.doc_id for h in hits]))
        return HitList([hit for hit in hits if hit.doc_id not in excluded][: request.k])

    @cached_property
    def _empty_query(self) -> PreparedQuery:
        return self.prepare_query("", "map")

    def _collect_hits(
        self,
        query: PreparedQuery,
        rank: Callable[[DocSet, int], TopDocs],
        k: int,
        doc_set: DocSet,
        group: bool,
    ) -> HitList:
        if group:
            groups = self._collapser.collapse_hits(rank, k, doc_set)
            return HitList(Hit(query, hit.doc_id, hit.score, hit.group) for hit in groups)
        return _create_hits(query, rank(doc_set, min(k, len(doc_set.mask))))


def _create_hits(query: PreparedQuery, top_docs: TopDocs) -> HitList:
    doc_ids, scores = top_docs
    return HitList(map(Hit, repeat(query), doc_ids.tolist(), scores.tolist()))


def _select_passages(query: PreparedQuery, hits: HitList, k: int) -> HitList:
    """Return the `k` best passages of `hits`. A document's best one has the document's score."""
    selected: list[Hit] = []
    for hit in hits:
        if len(selected) == k and selected[-1].score >= hit.score:
            break
        selected += [
            Hit(query, hit.doc_id, hit.score - abs(hit.score) * (1 - score), hit.group, number)
            for number, score in query.rank_passages(hit.doc_id, k)
        ]
        selected = sorted(selected, key=lambda passage: -passage.score)[:k]
    return HitList(selected)


def _rerank_hits(hits: HitList, text: str, reranker: Reranker) -> HitList:
    """Reorder the top hits by their passages. Each takes the score of its new rank."""
    top_hits = hits[:_RERANK_DEPTH]
    if not top_hits:
        return hits
    inputs = [format_model_input(hit.title, hit.passage.text) for hit in top_hits]
    order = select_top_k(compute_rerank_scores(reranker, text, inputs), len(top_hits))
    reranked = [top_hits[position] for position in order]
    for hit, score in zip(reranked, [hit.score for hit in top_hits], strict=True):
        hit.score = score
    return HitList(reranked + hits[_RERANK_DEPTH:])
