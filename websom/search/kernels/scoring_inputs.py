"""The query and the ranking parameters, as the search kernels read them."""

from typing import NamedTuple

from websom.core.arrays import FloatArray, IntArray


class RankingConfig(NamedTuple):
    """The parameters of `hybrid` and `map` mode. docs/method.md explains each component."""

    k1: float = 1.1
    b: float = 0.6
    title_weight: float = 3.0  # the tf that one occurrence in the title adds
    burstiness_exponent: float = 0.4
    passage_share: float = 0.5  # of the best passage in a long document's score
    navigation_penalty: float = 0.6  # the score that a pure table of contents loses

    # The rescoring features, relative to BM25.
    bigram_weight: float = 0.3
    coverage_weight: float = 0.2
    title_coverage_weight: float = 0.2
    early_match_weight: float = 0.1
    soft_match_weight: float = 0.2

    # The similarities, relative to the best lexical score.
    fingerprint_weight: float = 0.1
    encoder_weight: float = 1.2
    feedback_weight: float = 1.0
    feedback_temperature: float = 0.1
    long_feedback_discount: float = 0.8  # the feedback weight that long candidates take away
    hubness_penalty: float = 0.2
    passage_fingerprint_weight: float = 0.3  # in the choice among one document's passages

    min_cosine: float = 0.2  # for a result that holds no key term
    map_candidate_limit: int = 6000  # documents that an IVF search scores
    hybrid_candidate_limit: int = 1000


class WeightedQuery(NamedTuple):
    """A query's terms in one snapshot. A term that no live document holds has weight 0."""

    term_ids: IntArray  # (segments, query terms), -1 where a segment lacks the term
    weights: FloatArray  # by the statistics of the documents
    passage_weights: FloatArray  # by the statistics of the documents and the passages together
    key_weights: FloatArray  # `weights`, with 0 for a common term, which alone makes no result
    term_sequence: IntArray  # the typed words in order, as query terms
    term_vectors: FloatArray  # each typed term's cell on the word map, or zeros
    vector: FloatArray  # the embedding; it has no dimensions in `words` mode
