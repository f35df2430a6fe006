"""Explain a hit by its matched and related words, and list a word's neighbors on the word map."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from websom.analysis.content import ContentTokens, extract_content
from websom.core.arrays import find_in_sorted, select_top_k, sort_unique
from websom.errors import InputError
from websom.maps.document_map import compute_cell_similarities
from websom.search.prepared_query import PreparedQuery
from websom.search.query import analyze_query
from websom.store.snapshot import Snapshot
from websom.validation import validate_int

_MIN_RELATED_COSINE = 0.3  # between two words' cells
_MAX_RELATED_WORDS = 8
_MAX_COMPARED_TERMS = 64  # of the query, by weight
_CANDIDATES_PER_NEIGHBOR = 100


@dataclass(frozen=True)
class Related:
    """A word of the document, the query word nearest to it on the word map, and their cosine."""

    word: str
    query_word: str
    similarity: float


@dataclass(frozen=True)
class Explanation:
    """Why a document matches a query.

    Attributes:
        matched: The query words that the document holds, by descending weight.
        related: Other words of its best passage that lie near a query word on the word map.
        similarity: The cosine of the two embeddings, from -1 to 1.
    """

    matched: list[str]
    related: list[Related]
    similarity: float


class WordNeighbor(NamedTuple):
    word: str
    similarity: float


def explain_match(
    query: PreparedQuery, doc_id: int, passage_number: int | None = None
) -> Explanation:
    """Explain a document. Related words come from the given passage, or else its best."""
    snapshot, words, weights = query.snapshot, query.analyzed.words, query.weighted.weights
    present = np.flatnonzero(query.ranker.find_doc_terms(query.weighted, doc_id))
    matched = dict.fromkeys(words[i] for i in present[select_top_k(weights[present], len(present))])
    cosine = query.weighted.vector @ snapshot.get_vectors(np.array([doc_id]))[0]
    segment, doc = snapshot.locate(doc_id)
    if passage_ids := segment.get_passage_ids(doc):
        if passage_number is None:
            passage_number = query.rank_passages(doc_id, 1)[0].number
        rows = np.array([passage_ids[passage_number]])
        ranges = segment.passages.token_ranges
    else:
        rows = np.array([doc])
        ranges = segment.token_stream.field_ranges
    content = extract_content(segment.token_stream, segment.term_dictionary, rows, ranges=ranges)
    return Explanation(
        list(matched), _find_related_words(query, content), float(cosine.clip(-1, 1))
    )


def _find_related_words(prepared: PreparedQuery, content: ContentTokens) -> list[Related]:
    word_map, query = prepared.snapshot.word_map, prepared.analyzed
    query_terms = word_map.find_terms(query.term_hashes)
    used_word_ids = np.unique(content.word_ids)
    word_terms = word_map.find_terms(content.term_hashes[content.word_term_ids[used_word_ids]])
    doc_terms, firsts = np.unique(word_terms, return_index=True)
    word_ids = used_word_ids[firsts]
    is_other = (doc_terms >= 0) & ~np.isin(doc_terms, query_terms)
    doc_terms, word_ids = doc_terms[is_other], word_ids[is_other]
    mapped = np.flatnonzero(query_terms >= 0)
    mapped = np.sort(mapped[select_top_k(prepared.weighted.weights[mapped], _MAX_COMPARED_TERMS)])
    if not (len(doc_terms) and len(mapped)):
        return []
    matrix = word_map.get_term_vectors(doc_terms) @ word_map.get_term_vectors(query_terms[mapped]).T
    nearest = mapped[matrix.argmax(axis=1)]
    cosines = matrix.max(axis=1).clip(max=1)
    weights = word_map.term_weights
    scores = cosines * weights[doc_terms] * weights[query_terms[nearest]]
    is_related = cosines >= _MIN_RELATED_COSINE
    return [
        Related(content.words.get(word_ids[i]), query.words[nearest[i]], float(cosines[i]))
        for i in select_top_k(np.where(is_related, scores, 0), _MAX_RELATED_WORDS)
        if is_related[i]
    ]


def find_similar_words(snapshot: Snapshot, word: str, k: int) -> list[WordNeighbor]:
    """Return up to `k` words whose cells are most similar to that of `word`, descending.

    Raises:
        InputError: `word` is not on the word map, or `k` is not a positive integer.
    """
    word_map = snapshot.word_map
    k = validate_int("k", k)
    query = analyze_query(word, snapshot.analyzer)
    terms = find_in_sorted(word_map.term_hashes, query.term_hashes)
    is_live = snapshot.get_doc_freqs(query.term_hashes) > 0
    terms = terms[(terms >= 0) & is_live]
    if not len(terms):
        is_indexed = is_live.any()
        cause = "it is a stop word, or too rare" if is_indexed else "no document holds it"
        raise InputError(f"{word!r} is not on the word map: {cause}")
    vector = word_map.get_term_vectors(terms).sum(axis=0)
    cosines = compute_cell_similarities(word_map.codebook, vector)[word_map.candidate_cells[:, 0]]
    cosines[terms] = -np.inf
    other_count = len(cosines) - len(sort_unique(terms))
    candidates = select_top_k(cosines, min(_CANDIDATES_PER_NEIGHBOR * k, other_count))
    # The cell of a much rarer word is less reliable, and the word less informative.
    doc_freq = snapshot.get_doc_freqs(word_map.term_hashes[terms]).min()
    candidate_doc_freqs = snapshot.get_doc_freqs(word_map.term_hashes[candidates])
    confidence = (np.log1p(candidate_doc_freqs) / np.log(2 + doc_freq / 4)).clip(max=1)
    best = select_top_k(cosines[candidates] * confidence, 2 * k)
    best = candidates[best[candidate_doc_freqs[best] > 0]]
    words = snapshot.get_surface_forms(word_map.term_hashes[best])
    neighbors = map(WordNeighbor, words, cosines[best].tolist(), strict=True)
    return sorted([n for n in neighbors if n.word][:k], key=lambda neighbor: -neighbor.similarity)
