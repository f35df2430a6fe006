"""The ranking functions on one snapshot: BM25, nearest embeddings, and their hybrid."""

from itertools import pairwise

import numpy as np

from websom.codec.postings import compute_tf_table
from websom.core.arrays import BoolArray, FloatArray, IntArray, argmax_by_group, compute_offsets
from websom.core.kernel_records import pack_record, pack_records
from websom.maps.vectorizer import Vectorizer
from websom.search.doc_set import DocSet
from websom.search.kernels import bm25, embeddings, hybrid, ivf, passages, postings
from websom.search.kernels.candidates import DOCUMENT_LEVEL, PASSAGE_LEVEL
from websom.search.kernels.scoring_inputs import RankingConfig, WeightedQuery
from websom.search.kernels.segment_view import create_view
from websom.search.kernels.top_k import collect_top_k
from websom.search.query import AnalyzedQuery
from websom.search.request import SearchMode
from websom.store.snapshot import Snapshot

TopDocs = tuple[IntArray, FloatArray]  # doc ids and scores, in descending score order

_MAP_PASSAGE_SHARE = 0.75  # of the nearest passage's cosine in a long document's
_NO_VECTOR, _NO_VECTORS = np.empty(0, np.float32), np.empty((0, 0), np.float32)


class Ranker:
    """Ranks the documents of a snapshot that has at least one segment. See docs/method.md."""

    def __init__(self, snapshot: Snapshot, config: RankingConfig | None = None) -> None:
        self.snapshot = snapshot
        self._vectorizer = Vectorizer(snapshot.word_map)
        # Numba compiles for the types of the fields, so convert each to that of its default.
        pairs = zip(RankingConfig(), config or RankingConfig(), strict=True)
        self._config = pack_record(
            RankingConfig._make(type(default)(value) for default, value in pairs)
        )
        segments = snapshot.segments
        self._passage_bases = compute_offsets([len(s.passages.doc_ids) for s in segments]).tolist()
        bases = list(zip(segments, snapshot.doc_bases.tolist(), self._passage_bases, strict=False))
        self._documents = pack_records([create_view(*entry, False) for entry in bases])
        self._passages = pack_records([create_view(*entry, True) for entry in bases])

        lengths = _compute_mean_lengths(snapshot)
        self._standard_tables = _build_bm25_tables(lengths, k1=1.5, b=0.75, title_weight=1)
        self._words_table = self._standard_tables[DOCUMENT_LEVEL]
        self._hybrid_tables = _build_bm25_tables(
            lengths, self._config.k1, self._config.b, self._config.title_weight
        )

    def weight_query(
        self, query: AnalyzedQuery, mode: SearchMode, encoder_vector: FloatArray | None = None
    ) -> WeightedQuery:
        """Look the query's terms up, weight them, and except in `words` mode embed them."""
        is_words_mode = mode == "words"
        sequence = query.term_sequence
        term_ids, weights = postings.weight_terms(
            self._documents,
            self._passages,
            query.term_hashes,
            query.term_freqs,
            sequence[:0] if is_words_mode else sequence,  # plain BM25 has no common terms
            0.0 if is_words_mode else self._config.burstiness_exponent,
        )
        doc_weights = weights[0]
        term_vectors = _NO_VECTORS
        vector = _NO_VECTOR
        if not is_words_mode:
            # The word map can still know a term that only deleted documents hold.
            vector, term_vectors = self._vectorizer.embed_query(
                query.term_hashes, doc_weights, sequence, encoder_vector
            )
        return WeightedQuery(
            term_ids, doc_weights, weights[1], weights[2], sequence, term_vectors, vector
        )

    def search_words(self, query: AnalyzedQuery, doc_set: DocSet, k: int) -> TopDocs:
        """Return the top `k` by standard BM25."""
        return bm25.search_words(
            self._documents, query.term_hashes, query.term_freqs, self._words_table, doc_set.mask, k
        )

    def search_words_batch(
        self, queries: list[AnalyzedQuery], doc_set: DocSet, k: int
    ) -> list[TopDocs]:
        """Return `search_words` for each of `queries`, with one release of the GIL."""
        offsets, doc_ids, scores = bm25.search_words_batch(
            self._documents,
            compute_offsets([len(query.words) for query in queries]),
            np.concatenate([query.term_hashes for query in queries]),
            np.concatenate([query.term_freqs for query in queries]),
            self._words_table,
            doc_set.mask,
            k,
        )
        return [(doc_ids[i:j], scores[i:j]) for i, j in pairwise(offsets.tolist())]

    def search_hybrid(self, query: WeightedQuery, doc_set: DocSet, k: int) -> TopDocs:
        """Return the top `k` by the fused score of words, passages and embeddings."""
        return hybrid.search_hybrid(
            self._documents,
            self._passages,
            doc_set.coarse_quantizers,
            doc_set.mask,
            doc_set.passage_mask,
            query,
            self._hybrid_tables,
            self._config,
            k,
        )

    def search_vector(
        self, vector: FloatArray, doc_set: DocSet, k: int, candidate_limit: int | None = None
    ) -> TopDocs:
        """Return the top `k` by dot product, among about `candidate_limit` IVF candidates."""
        limit = candidate_limit or self._config.map_candidate_limit
        limit = min(max(limit, ivf.MIN_CANDIDATES_PER_HIT * k), len(doc_set.mask))
        cells = ivf.probe_cells(doc_set.coarse_quantizers, DOCUMENT_LEVEL, vector, limit)
        return ivf.scan_cells(self._documents, doc_set.mask, cells, vector, k)

    def search_map(self, query: WeightedQuery, doc_set: DocSet, k: int) -> TopDocs:
        """Return the top `k` results by cosine, which a near passage raises for its document."""
        vector = query.vector
        depth = max(k, hybrid.MIN_CANDIDATE_DEPTH)
        if not vector.any():
            return np.empty(0, np.int64), np.empty(0, np.float32)
        has_passages = len(doc_set.passage_mask) > 0
        doc_ids, scores = self.search_vector(vector, doc_set, depth if has_passages else k)
        if not has_passages and k < depth and (scores <= self._config.min_cosine).any():
            doc_ids, scores = self.search_vector(vector, doc_set, depth)  # some may be no results
        cosines = scores
        if has_passages:
            limit = max(self._config.map_candidate_limit, ivf.MIN_CANDIDATES_PER_HIT * depth)
            cells = ivf.probe_cells(doc_set.coarse_quantizers, PASSAGE_LEVEL, vector, limit)
            ids, passage_cosines = ivf.scan_cells(
                self._passages, doc_set.passage_mask, cells, vector, depth
            )
            parent_ids = passages.get_parent_doc_ids(self._documents, ids)
            doc_cosines = embeddings.score_embeddings(self._documents, parent_ids, vector)
            doc_ids = np.append(doc_ids, parent_ids)
            cosines = np.append(scores, np.maximum(passage_cosines, doc_cosines))
            scores = np.append(
                scores,
                np.maximum(
                    doc_cosines, doc_cosines + _MAP_PASSAGE_SHARE * (passage_cosines - doc_cosines)
                ),
            )
            best = argmax_by_group(doc_ids, scores)
            doc_ids, scores, cosines = doc_ids[best], scores[best], cosines[best]
        is_result = cosines > self._config.min_cosine
        if not is_result.all():
            arguments = query.term_ids, query.key_weights, self._words_table, doc_ids
            is_result |= postings.score_documents(self._documents, *arguments) > 0
        return collect_top_k(doc_ids[is_result], scores[is_result], k)

    def match_documents(self, query: WeightedQuery, doc_set: DocSet) -> BoolArray:
        """Return the results of a query, by doc id. Every ranking returns a subset of them.

        A result is a document of `doc_set` that holds a key term or, except in `words` mode,
        whose embedding or that of one of its passages exceeds `min_cosine`.
        """
        mask = np.zeros(len(doc_set.mask), np.bool_)
        for term_ids, (segment, base) in zip(
            query.term_ids, self.snapshot.iter_segments(), strict=True
        ):
            for term_id in term_ids[(term_ids >= 0) & (query.key_weights > 0)]:
                mask[base : base + segment.max_doc] |= segment.get_doc_mask(term_id)
        if query.vector.any():
            doc_ids = np.flatnonzero(doc_set.mask)
            passage_ids = np.flatnonzero(doc_set.passage_mask)
            cosines = embeddings.score_embeddings(self._documents, doc_ids, query.vector)
            mask[doc_ids[cosines > self._config.min_cosine]] = True
            cosines = embeddings.score_embeddings(self._passages, passage_ids, query.vector)
            near_ids = passage_ids[cosines > self._config.min_cosine]
            mask[passages.get_parent_doc_ids(self._documents, near_ids)] = True
        return mask & doc_set.mask

    def rank_passages(
        self, query: WeightedQuery, mode: SearchMode, segment_index: int, passage_ids: range, k: int
    ) -> TopDocs:
        """Return the `k` best of a document's `passage_ids` in its segment, and their scores."""
        config = self._config
        base = self._passage_bases[segment_index]
        similarity_weight = config.passage_fingerprint_weight
        if query.vector[query.term_vectors.shape[1] :].any():
            similarity_weight += config.encoder_weight
        tables = self._standard_tables if mode == "words" else self._hybrid_tables
        lexical_weight = 0.0 if mode == "map" else 1.0
        start = base + int(passage_ids.start)
        best_ids, scores = passages.rank_passages(
            self._passages, query, tables[PASSAGE_LEVEL], config, lexical_weight, similarity_weight,
            start, start + len(passage_ids), k,
        )  # fmt: skip
        return best_ids - base, scores

    def find_doc_terms(self, query: WeightedQuery, doc_id: int) -> BoolArray:
        """Return for each query term whether the document holds it."""
        term_ids = query.term_ids[self.snapshot.segments.index(self.snapshot.locate(doc_id)[0])]
        return postings.find_doc_terms(self._documents, term_ids, self._words_table, doc_id)


def _compute_mean_lengths(snapshot: Snapshot) -> tuple[float, float]:
    """Return the mean length of the live documents, and that of their passages.

    A document without rows in the passage table counts as one passage.
    """
    doc_total, passage_total, passage_count = 0.0, 0.0, 0
    for segment in snapshot.segments:
        doc_lengths = segment.live_counts.lengths
        passage_lengths = segment.live_passage_counts.lengths
        total = doc_lengths.sum(dtype=np.float64)
        long_docs = np.unique(segment.passages.doc_ids)
        long_slots = segment.assignment.doc_slots[long_docs[segment.live_docs[long_docs]]]
        long_lengths = segment.postings.lengths[long_slots]
        doc_total += total
        passage_total += (
            total - long_lengths.sum(dtype=np.float64) + passage_lengths.sum(dtype=np.float64)
        )
        passage_count += len(doc_lengths) - len(long_lengths) + len(passage_lengths)
    return max(doc_total, 1) / snapshot.doc_count, max(passage_total, 1) / passage_count


def _build_bm25_tables(
    mean_lengths: tuple[float, float], k1: float, b: float, title_weight: float
) -> FloatArray:
    """Return the kernels' `bm25_table` for the documents and for the passages."""
    tfs = compute_tf_table(title_weight)
    rows = [np.append(tfs, [k1 * (1 - b), k1 * b / length]) for length in mean_lengths]
    return np.array(rows, np.float32)
