"""The rankings of docs/method.md in plain NumPy: every row is scored, and nothing is pruned.

The inputs are a snapshot's token streams, passage tables and embeddings, and an analyzed query. No
postings are read and no kernel is called. Nearest-neighbor search is exhaustive, so the results
equal the product's while the collection is within the candidate limits of `RankingConfig`.

A ranking is a dict from doc id to score.
"""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from websom.analysis.analyzer import STOP_TERM
from websom.analysis.vocabulary import FIELD_COUNT, FLAG_BITS, TITLE_FIELD
from websom.codec.passages import MAX_NAVIGATION
from websom.search.kernels.scoring_inputs import RankingConfig

MIN_CANDIDATE_DEPTH, RESCORING_DEPTH, FEEDBACK_DEPTH = 100, 40, 10
MAX_BIGRAMS = 256
NO_PASSAGE = -1
DEFAULT_CONFIG = RankingConfig()


class Word(NamedTuple):
    term: int  # its hash
    derived_terms: list[int]  # its parts and other spellings
    is_stop_word: bool
    is_compound: bool  # it overlays the preceding words, and has no position of its own


class Table:
    """The documents or the passages of all segments, including deleted ones.

    Attributes:
        fields: For each row, the words of its title, its text and its extra field.
        lengths: The content words in the title and the text.
        live_mask, vectors, navigation_shares: By row.
    """

    def __init__(self, fields, live_mask, vectors, navigation):
        self.fields, self.live_mask, self.vectors = fields, live_mask, vectors.astype(float)
        self.navigation_shares = navigation / MAX_NAVIGATION
        self.lengths = np.array(
            [
                sum(not (word.is_stop_word or word.is_compound) for word in title + text)
                for title, text, _ in fields
            ]
        )
        self._occurrences = defaultdict(list)
        for slot, words in enumerate(words for row in fields for words in row):
            for word in words:
                for term in (word.term, *word.derived_terms):
                    self._occurrences[term].append(slot)

    def count_terms(self, terms):
        """Return the tfs, with the shape (terms, rows, fields)."""
        slot_count = len(self.fields) * FIELD_COUNT
        tfs = [np.bincount(np.array(self._occurrences[t], int), None, slot_count) for t in terms]
        return np.reshape(tfs, (len(terms), len(self.fields), FIELD_COUNT))


class Collection:
    """A snapshot as two tables. A document that is a single passage has no row in `passages`.

    Attributes:
        parent_ids: The doc id of each passage.
        hubness: Each document's cosine with its cell of the document map, at least 0.
    """

    def __init__(self, snapshot):
        doc_fields, passage_fields, parent_ids = [], [], []
        for segment, doc_base in snapshot.iter_segments():
            doc_fields += read_fields(segment, segment.token_stream.field_ranges)
            passage_fields += read_fields(segment, segment.passages.token_ranges)
            parent_ids += (doc_base + segment.passages.doc_ids).tolist()
        segments = snapshot.segments
        self.word_map, self.parent_ids = snapshot.word_map, np.array(parent_ids, int)
        self.documents = Table(
            doc_fields,
            snapshot.live_docs,
            np.vstack([read_vectors(segment.assignment) for segment in segments]),
            np.concatenate([segment.navigation for segment in segments]),
        )
        self.passages = Table(
            passage_fields,
            snapshot.live_docs[self.parent_ids],
            np.vstack([read_vectors(segment.passage_assignment) for segment in segments]),
            np.concatenate([segment.passages.navigation for segment in segments]),
        )
        cell_vectors = snapshot.document_map.codebook.to_floats(snapshot.cells)
        self.hubness = (self.documents.vectors * cell_vectors).sum(axis=1).clip(0)

        doc_lengths, is_live = self.documents.lengths, snapshot.live_docs
        is_single_passage = ~np.isin(np.arange(len(is_live)), self.parent_ids)
        self.mean_doc_length = doc_lengths[is_live].mean()
        self.mean_passage_length = np.append(
            doc_lengths[is_live & is_single_passage], self.passages.lengths[self.passages.live_mask]
        ).mean()


def read_vectors(assignment):
    return assignment.vectors.to_floats(assignment.doc_slots)


def read_fields(segment, ranges):
    """Return the words of each field of each row of `ranges`."""
    dictionary, codes = segment.term_dictionary, segment.token_stream.codes.tolist()
    derived_terms = dictionary.term_hashes[dictionary.derived_term_ids].tolist()
    words = [
        Word(term, derived_terms[start:stop], term_class == STOP_TERM, is_compound)
        for term, (start, stop), term_class, is_compound in zip(
            dictionary.term_hashes[dictionary.word_term_ids].tolist(),
            pairwise(dictionary.derived_offsets.tolist()),
            dictionary.term_classes[dictionary.word_term_ids].tolist(),
            dictionary.compound_mask.tolist(),
            strict=True,
        )
    ]
    fields = [
        [words[token >> FLAG_BITS] for token in decode_tokens(iter(codes[start:stop]))]
        for start, stop in zip(ranges.starts.tolist(), ranges.stops.tolist(), strict=True)
    ]
    return [fields[start : start + FIELD_COUNT] for start in range(0, len(fields), FIELD_COUNT)]


def decode_tokens(codes):
    return [code if code < 0xF000 else (code - 0xF000) << 16 | next(codes) for code in codes]


def select_top(scores, k):
    """Return the keys of the `k` highest `scores`. Of equal ones, the earlier key is first."""
    return sorted(scores, key=lambda key: -scores[key])[:k]


def select_rows(scores, mask, k):
    """Return the `k` rows of `mask` with the highest `scores`."""
    return select_top({row: scores[row] for row in np.flatnonzero(mask).tolist()}, k)


# BM25


def compute_weights(query, live_tfs, burstiness_exponent):
    """Return query tf * idf * burstiness ** exponent, or 0 for a term that no live row holds."""
    row_tfs = live_tfs.sum(axis=2)
    doc_freqs = np.count_nonzero(row_tfs, axis=1)
    idfs = np.log(1 + (row_tfs.shape[1] - doc_freqs + 0.5) / (doc_freqs + 0.5))
    burstiness = np.minimum((row_tfs.sum(axis=1) + 1) / (doc_freqs + 1), 4)
    return query.term_freqs * idfs * burstiness**burstiness_exponent * (doc_freqs > 0)


def compute_length_norms(lengths, mean_length, k1, b):
    return k1 * (1 - b + b * lengths / mean_length)


def score_bm25(field_tfs, weights, length_norms, title_weight):
    """A term that is only in the extra field has tf 0.5. Large tfs are stored with a loss."""
    title_tfs, text_tfs, extra_tfs = np.moveaxis(field_tfs, 2, 0)
    steps = np.floor(np.log(np.maximum(text_tfs, 128) / 128) / np.log(1.06) + 0.5)
    tfs = title_weight * title_tfs.clip(max=15) + np.minimum(text_tfs, 128) * 1.06**steps
    tfs = np.maximum(tfs, 0.5 * (extra_tfs > 0))
    return weights @ (tfs / (tfs + length_norms))


def score_words(collection, query):
    """Return standard BM25 by doc id."""
    documents = collection.documents
    tfs = documents.count_terms(query.term_hashes.tolist())
    weights = compute_weights(query, tfs[:, documents.live_mask], 0)
    length_norms = compute_length_norms(documents.lengths, collection.mean_doc_length, 1.5, 0.75)
    return score_bm25(tfs, weights, length_norms, 1)


def rank_words(collection, query, doc_mask):
    """Return the `words` ranking of all documents of `doc_mask` that hold a query term."""
    scores = score_words(collection, query)
    return {doc: scores[doc] for doc in np.flatnonzero(doc_mask & (scores > 0)).tolist()}


# Embeddings


def normalize_vector(vector):
    return vector / (np.linalg.norm(vector) or 1)


def embed_query(collection, query, encoder_vector):
    """Return the query's embedding, and by query term the vector of its cell on the word map.

    Each typed word's triplet chooses a cell. The weighted sum of those cells' vectors is centered,
    and concatenated with `encoder_vector`. A word that no live document holds is skipped.
    """
    word_map, documents = collection.word_map, collection.documents
    is_live = documents.count_terms(query.term_hashes.tolist())[:, documents.live_mask].any((1, 2))
    map_terms = np.where(is_live, word_map.find_terms(query.term_hashes), -1)[query.term_sequence]
    codebook = word_map.codebook.to_floats().astype(float)
    vector, term_vectors = np.zeros(word_map.dimensions), {}
    for position, term in enumerate(map_terms):
        if term < 0:
            continue
        adjacent = [p for p in (position - 1, position + 1) if 0 <= p < len(map_terms)]
        context_terms = [map_terms[p] for p in adjacent if map_terms[p] >= 0]
        context = codebook[word_map.candidate_cells[context_terms, 0], :64].sum(axis=0)
        cells = word_map.candidate_cells[term]
        scores = word_map.candidate_similarities[term] + 0.5 * codebook[cells, :64] @ context
        cell_vector = codebook[cells[np.where(cells >= 0, scores, -np.inf).argmax()]]
        term_vectors[query.term_sequence[position]] = cell_vector
        tf = np.count_nonzero(map_terms == term)
        vector += word_map.term_weights[term] * np.log1p(tf) / tf * cell_vector
    if vector.any():
        vector = normalize_vector(normalize_vector(vector) - 0.4 * word_map.mean_embedding)
    return normalize_vector(np.append(vector, 1.2 * normalize_vector(encoder_vector))), term_vectors


def compute_products(collection, vector):
    """Return the dot products with all documents and all passages. `vector` keeps 12 bits."""
    step = (np.abs(vector).max() or 1) / 2047
    quantized = np.floor(vector / step + 0.5) * step
    return collection.documents.vectors @ quantized, collection.passages.vectors @ quantized


def retrieve_nearest(collection, vector, doc_mask, depth):
    """Return the parents of the `depth` nearest passages, then the `depth` nearest documents.

    The result maps each doc id to its nearest retrieved passage, or to NO_PASSAGE.
    """
    if not vector.any():
        return {}
    doc_products, passage_products = compute_products(collection, vector)
    nearest = {}
    for passage in select_rows(passage_products, doc_mask[collection.parent_ids], depth):
        nearest.setdefault(int(collection.parent_ids[passage]), passage)
    for doc in select_rows(doc_products, doc_mask, depth):
        nearest.setdefault(doc, NO_PASSAGE)
    return nearest


def match_key_terms(collection, query):
    """Return by doc id whether it holds a query term that is not common."""
    documents = collection.documents
    has_term = documents.count_terms(query.term_hashes.tolist()).any(axis=2)
    doc_freqs, doc_count = has_term[:, documents.live_mask].sum(axis=1), documents.live_mask.sum()
    rarest = min(filter(None, doc_freqs[query.term_sequence]), default=doc_count)
    return has_term[doc_freqs <= max(rarest, doc_count // 10, 1000)].any(axis=0)


def rank_map(collection, query, doc_mask, k, encoder_vector, config=DEFAULT_CONFIG):
    """Return the `map` ranking: the cosine, which a nearer passage raises for its document."""
    vector, _ = embed_query(collection, query, encoder_vector)
    doc_cosines, passage_cosines = compute_products(collection, vector)
    has_term = match_key_terms(collection, query)
    nearest = retrieve_nearest(collection, vector, doc_mask, max(k, MIN_CANDIDATE_DEPTH))
    ranking = {}
    for doc, passage in nearest.items():
        max_cosine = doc_cosines[doc]
        if passage != NO_PASSAGE:
            max_cosine = max(max_cosine, passage_cosines[passage])
        if has_term[doc] or max_cosine > config.min_cosine:
            ranking[doc] = 0.25 * doc_cosines[doc] + 0.75 * max_cosine
    return ranking


# Hybrid


class LexicalScores:
    """The tuned BM25 of one query.

    Attributes:
        doc_scores: By doc id; at least that of the best passage, scaled to the documents' weights.
        best_passages: By doc id, the passage with the highest score, if any holds a query term.
        passage_scores: By doc id, that score; or else the score of the document as one passage.
        passage_weights: The term weights by the statistics of documents and passages together.
        navigation_factors: By doc id, the discount of a table of contents or an index.
    """

    def __init__(self, collection, query, config):
        documents, passages = collection.documents, collection.passages
        terms, exponent = query.term_hashes.tolist(), config.burstiness_exponent
        doc_tfs, passage_tfs = documents.count_terms(terms), passages.count_terms(terms)
        live_tfs = doc_tfs[:, documents.live_mask], passage_tfs[:, passages.live_mask]
        doc_weights = compute_weights(query, live_tfs[0], exponent)
        self.passage_weights = compute_weights(query, np.concatenate(live_tfs, axis=1), exponent)

        def score_table(table, tfs, weights, mean_length):
            length_norms = compute_length_norms(table.lengths, mean_length, config.k1, config.b)
            return score_bm25(tfs, weights, length_norms, config.title_weight)

        as_passages = self.passage_weights, collection.mean_passage_length
        self._own_scores = score_table(documents, doc_tfs, doc_weights, collection.mean_doc_length)
        self.passage_scores = score_table(documents, doc_tfs, *as_passages)
        self.navigation_factors = 1 - config.navigation_penalty * documents.navigation_shares
        scores = score_table(passages, passage_tfs, *as_passages)
        scores = scores * (1 - config.navigation_penalty * passages.navigation_shares)
        self.best_passages = {}
        for passage in select_rows(scores, scores > 0, len(scores)):
            doc = int(collection.parent_ids[passage])
            if doc not in self.best_passages:
                self.best_passages[doc], self.passage_scores[doc] = passage, scores[passage]
        self._has_passage = np.isin(np.arange(len(self._own_scores)), list(self.best_passages))
        scale = doc_weights.sum() / (self.passage_weights.sum() or 1)
        min_doc_scores = scale * self.passage_scores * self._has_passage
        self.doc_scores = np.maximum(self._own_scores, min_doc_scores)

    def retrieve(self, doc_mask, depth):
        """Return the top `depth` doc ids by their own score, then those by their best passage's."""
        return [
            *select_rows(self._own_scores, doc_mask & (self._own_scores > 0), depth),
            *select_rows(self.passage_scores, doc_mask & self._has_passage, depth),
        ]


def score_features(table, row, query, weights, term_vectors, mean_length, config):
    """Return the weighted rescoring features of one document or passage.

    Positions count content words and query terms from 1, through the three fields in turn.
    """
    query_terms = {term: index for index, term in enumerate(query.term_hashes.tolist())}
    first_positions, bigram_tfs, length, title_coverage = {}, Counter(), 0, 0
    for field, words in enumerate(table.fields[row]):
        sequence = []  # the query term at each position, or None
        for word in words:
            term = query_terms.get(word.term)
            if term is not None:
                first_positions.setdefault(term, length + len(sequence) + 1)
            if not word.is_compound and (term is not None or not word.is_stop_word):
                sequence.append(term)
        bigram_tfs.update(pairwise(sequence))
        length += len(sequence)
        if field == TITLE_FIELD and sequence:
            matched_share = 1 - sequence.count(None) / len(sequence)
            title_coverage = matched_share * weights[list(first_positions)].sum()

    length_norm = compute_length_norms(table.lengths[row], mean_length, config.k1, config.b)
    bigrams = sum(
        (weights[a] + weights[b]) / 2 * bigram_tfs[a, b] / (bigram_tfs[a, b] + length_norm)
        for a, b in pairwise(query.term_sequence[: MAX_BIGRAMS + 1].tolist())
        if a != b
    )
    coverage = weights[list(first_positions)].sum()
    early_match = sum(weights[term] / (1 + first / 40) for term, first in first_positions.items())
    soft_match = sum(
        weights[term] * max(vector @ table.vectors[row, : len(vector)], 0)
        for term, vector in term_vectors.items()
        if term not in first_positions
    )
    return (
        config.bigram_weight * bigrams
        + config.coverage_weight * coverage
        + config.title_coverage_weight * title_coverage
        + config.early_match_weight * early_match
        + config.soft_match_weight * soft_match
    )


def rescore_candidates(collection, query, term_vectors, lexical, candidates, config):
    """Return the lexical score of every doc id, scaled so that the best candidate's is 1.

    It mixes the two max-normalized BM25 scores. The best candidates also get their features.
    """
    docs = list(candidates)
    if not lexical.doc_scores[docs].any():
        return np.zeros_like(lexical.doc_scores)
    max_passage_score = lexical.passage_scores[docs].max()
    scores = lexical.navigation_factors * (
        (1 - config.passage_share) * lexical.doc_scores / lexical.doc_scores[docs].max()
        + config.passage_share * lexical.passage_scores / max_passage_score
    )
    arguments = query, lexical.passage_weights, term_vectors, collection.mean_passage_length, config
    for doc in select_top({doc: scores[doc] for doc in docs if scores[doc]}, RESCORING_DEPTH):
        if candidates[doc] == NO_PASSAGE:
            features = score_features(collection.documents, doc, *arguments)
        else:
            features = score_features(collection.passages, candidates[doc], *arguments)
        scores[doc] += lexical.navigation_factors[doc] * features / max_passage_score
    return scores / scores[docs].max()


def mix_candidate(doc_values, passage_values, doc, passage, config):
    """Return the value of a candidate: the document's, mixed with that of its passage."""
    if passage == NO_PASSAGE:
        return doc_values[doc]
    share = config.passage_share
    return (1 - share) * doc_values[doc] + share * passage_values[passage]


def score_similarities(collection, candidates, vector, config):
    products = compute_products(collection, vector)
    return {doc: mix_candidate(*products, doc, row, config) for doc, row in candidates.items()}


def compute_feedback(collection, candidates, scores, config):
    """Return the softmax-weighted sum of the top embeddings, and the discount for long ones."""
    top_docs = select_top(scores, FEEDBACK_DEPTH)
    max_score = max(scores[top_docs[0]], 1e-9)
    vectors = collection.documents.vectors, collection.passages.vectors
    feedback = sum(
        np.exp((scores[doc] / max_score - 1) / config.feedback_temperature)
        * mix_candidate(*vectors, doc, candidates[doc], config)
        for doc in top_docs
    )
    long_share = np.mean([candidates[doc] != NO_PASSAGE for doc in top_docs])
    return feedback, 1 - config.long_feedback_discount * long_share


def fuse_similarities(collection, candidates, lexical_scores, vector, config):
    """Add the similarities to the fingerprint, the encoder's vector and the feedback, in turn.

    Each is scaled so that the best candidate gains its weight, unless that cosine is below 0.2.
    Returns the candidates' scores, and the expanded query: the sum of the scaled vectors.
    """
    scores = {doc: lexical_scores[doc] for doc in candidates}

    def add_component(component, weight):
        if not component.any():
            return component
        similarities = score_similarities(collection, candidates, component, config)
        scale = weight / max(*similarities.values(), 0.2 * np.linalg.norm(component))
        for doc, similarity in similarities.items():
            scores[doc] += scale * similarity
        return scale * component

    fingerprint_part = vector * (np.arange(len(vector)) < collection.word_map.dimensions)
    encoder_part = vector - fingerprint_part
    expanded_query = add_component(fingerprint_part, config.fingerprint_weight)
    expanded_query = expanded_query + add_component(encoder_part, config.encoder_weight)
    feedback, discount = compute_feedback(collection, candidates, scores, config)
    feedback_weight = config.feedback_weight + config.encoder_weight / 2 * encoder_part.any()
    return scores, expanded_query + add_component(feedback, feedback_weight * discount)


def rank_hybrid(collection, query, doc_mask, k, encoder_vector, config=DEFAULT_CONFIG):
    """Return the `hybrid` ranking. A set of candidates maps each doc id to its passage."""
    depth, lexical = max(k, MIN_CANDIDATE_DEPTH), LexicalScores(collection, query, config)
    vector, term_vectors = embed_query(collection, query, encoder_vector)
    doc_cosines, passage_cosines = compute_products(collection, vector)
    retrieved_docs, has_term = set(), match_key_terms(collection, query)

    def select_candidates(retrieved):
        """Keep the new documents that hold a key term or are near the query."""
        candidates = {}
        for doc, passage in retrieved.items():
            if passage == NO_PASSAGE:
                passage = lexical.best_passages.get(doc, NO_PASSAGE)
            cosine = max(doc_cosines[doc], 0 if passage == NO_PASSAGE else passage_cosines[passage])
            if doc not in retrieved_docs and (has_term[doc] or cosine > config.min_cosine):
                candidates[doc] = passage
        retrieved_docs.update(retrieved)
        return candidates

    candidates = select_candidates(dict.fromkeys(lexical.retrieve(doc_mask, depth), NO_PASSAGE))
    if encoder_vector.any() or not candidates:
        candidates |= select_candidates(retrieve_nearest(collection, vector, doc_mask, depth))
    if not candidates:
        return {}
    bases = rescore_candidates(collection, query, term_vectors, lexical, candidates, config)
    scores, expanded_query = fuse_similarities(collection, candidates, bases, vector, config)

    added = select_candidates(retrieve_nearest(collection, expanded_query, doc_mask, depth))
    for doc, similarity in score_similarities(collection, added, expanded_query, config).items():
        scores[doc] = bases[doc] + similarity
    return {
        doc: np.logaddexp(0, 10 * (score - config.hubness_penalty * collection.hubness[doc])) / 10
        for doc, score in scores.items()
    }
