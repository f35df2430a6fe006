"""Baseline retrieval systems, each with its best settings."""

import itertools
import json
import os
import re
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import Stemmer

_WORD_PATTERN = re.compile(r"\b\w\w+\b")


def get_full_text(document):
    return f"{document['title']}\n{document['text']}".strip()


class Bm25s:
    """A bm25s index with English stemming and stop words.

    It is saved in `directory`, if given. If `documents` is None, it is loaded from there.
    """

    def __init__(self, documents, directory=None, *, backend="numba"):
        import bm25s

        self.stemmer = Stemmer.Stemmer("english")
        self.stop_words = frozenset(bm25s.stopwords.STOPWORDS_EN_PLUS)
        if documents is None:
            self.model = bm25s.BM25.load(directory, override_params={"backend": backend})
            self.ids = json.loads(Path(directory, "ids.json").read_text())
            return
        self.ids, texts = [], []
        for document in documents:
            self.ids.append(document["id"])
            texts.append(get_full_text(document))
        tokens = bm25s.tokenize(
            texts, stopwords="en_plus", stemmer=self.stemmer, show_progress=False
        )
        self.model = bm25s.BM25(backend=backend)
        self.model.index(tokens, show_progress=False)
        if directory:
            self.model.save(directory, show_progress=False)
            Path(directory, "ids.json").write_text(json.dumps(self.ids))

    def analyze_query(self, query):
        """Return the same terms as `bm25s.tokenize`, without its per-call overhead."""
        words = [w for w in _WORD_PATTERN.findall(query.lower()) if w not in self.stop_words]
        return [term for term in self.stemmer.stemWords(words) if term in self.model.vocab_dict]

    def compute_scores(self, query):
        """Return the score of every document."""
        terms = self.analyze_query(query)
        return self.model.get_scores(terms) if terms else np.zeros(len(self.ids))

    def search_ids(self, query, k=10):
        if not (terms := self.analyze_query(query)):
            return []
        results = self.model.retrieve([terms], k=k, show_progress=False, n_threads=1)
        return [self.ids[row] for row in results.documents[0]]


class Tantivy:
    """A tantivy index of term frequencies only, without positions or stored text.

    If `documents` is None, the index in `directory` is opened, for `search_addresses` only. By
    default it is written on all cores. `single_segment` is slower to write and faster to search.
    """

    def __init__(self, documents, directory=None, *, single_segment=False):
        import tantivy
        from bm25s.stopwords import STOPWORDS_EN_PLUS

        schema_builder = tantivy.SchemaBuilder()
        schema_builder.add_unsigned_field("row", stored=True)
        schema_builder.add_text_field("text", tokenizer_name="english", index_option="freq")
        self.schema = schema_builder.build()
        self.analyzer = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
            .filter(tantivy.Filter.lowercase())
            .filter(tantivy.Filter.custom_stopword(list(STOPWORDS_EN_PLUS)))
            .filter(tantivy.Filter.stemmer("english"))
            .build()
        )
        index = tantivy.Index(self.schema, path=directory and str(directory))
        index.register_tokenizer("english", self.analyzer)
        self.tantivy, self.ids = tantivy, []
        if documents is not None:
            heap_bytes, thread_count = (2_000_000_000, 1) if single_segment else (512_000_000, 0)
            self._add_documents(index.writer(heap_bytes, thread_count), documents)
            index.reload()
        self.searcher = index.searcher()

    def _add_documents(self, writer, documents):
        for row, document in enumerate(documents):
            entry = self.tantivy.Document(text=get_full_text(document))
            entry.add_unsigned("row", row)
            writer.add_document(entry)
            self.ids.append(document["id"])
        writer.commit()
        writer.wait_merging_threads()

    def search_addresses(self, query, k=10):
        """Return the top `k` as (score, doc address), without reading stored fields."""
        query_class, should = self.tantivy.Query, self.tantivy.Occur.Should
        clauses = [
            (should, query_class.term_query(self.schema, "text", term, "freq"))
            for term in self.analyzer.analyze(query)
        ]
        return self.searcher.search(query_class.boolean_query(clauses), k, count=False).hits

    def rank_documents(self, query, k):
        """Return the top `k` as (id, score)."""
        return [
            (self.ids[self.searcher.doc(address)["row"][0]], score)
            for score, address in self.search_addresses(query, k)
        ]


@contextmanager
def _redirect_native_stdout():
    """Send what a C++ library logs to stderr, so that stdout holds only the tables."""
    sys.stdout.flush()
    saved_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, 1)
        os.close(saved_descriptor)


class Pisa:
    """A PISA index with Porter2 stems, Terrier's stop words and SIMD-BP128 postings.

    If `documents` is None, the index in `directory` is opened.

    Attributes:
        searches: For each query algorithm, with exact and with quantized impacts, a function from a
            list of queries to the concatenated ids of their top 10. It uses one thread.
    """

    ALGORITHMS = "maxscore", "block_max_maxscore", "wand", "block_max_wand", "ranked_or_taat"

    @_redirect_native_stdout()
    def __init__(self, documents, directory):
        import pyterrier_pisa

        index = pyterrier_pisa.PisaIndex(directory, text_field="text")
        if documents is not None:
            # PISA's input format ends an id at the first space.
            index.index(
                {"docno": "_".join(document["id"].split()), "text": get_full_text(document)}
                for document in documents
            )
        self._retrieve, self.searches = pyterrier_pisa._pisathon.retrieve, {}
        for suffix, is_quantized in ("", False), (", quantized", True):
            context = index.bm25(precompute_impact=is_quantized)._ctxt
            for algorithm in self.ALGORITHMS:
                self.searches[algorithm + suffix] = partial(self._search_batch, context, algorithm)

    def _search_batch(self, context, algorithm, queries, k=10):
        """Call the extension module as `PisaRetrieve.transform` does, but without pandas."""
        dtypes = {"qidxs": np.int32, "docnos": object, "ranks": np.int32, "scores": np.float32}
        outputs = {f"result_{name}": np.empty(len(queries) * k, dtypes[name]) for name in dtypes}
        count = self._retrieve(context, algorithm, [*enumerate(queries)], k=k, threads=1, **outputs)
        return outputs["result_docnos"][:count]


def stem_texts(texts):
    """Return the English stems of each text, without scikit-learn's stop words."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    stemmer = Stemmer.Stemmer("english")
    return [
        stemmer.stemWords([word for word in words if word not in ENGLISH_STOP_WORDS])
        for words in (_WORD_PATTERN.findall(text.lower()) for text in texts)
    ]


def compute_lsi_scores(texts, queries, dimensions=256):
    """Return the (query, document) cosine similarities under latent semantic indexing."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    tfidf = TfidfVectorizer(analyzer=list, sublinear_tf=True, min_df=2)
    svd = TruncatedSVD(dimensions, random_state=0)
    vectors = normalize(svd.fit_transform(tfidf.fit_transform(stem_texts(texts))))
    return normalize(svd.transform(tfidf.transform(stem_texts(queries)))) @ vectors.T


def compute_websom_1997_scores(texts, queries):
    """Return the (query, document) cosine similarities under the WEBSOM method of 1997.

    It uses 90-dimensional random codes, mean triplets, 315 cells and a Gaussian-blurred histogram.
    """
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    from websom import SOM

    tfidf, stemmed_texts = TfidfVectorizer(analyzer=list, min_df=2), stem_texts(texts)
    doc_weights, vocabulary = tfidf.fit_transform(stemmed_texts), tfidf.vocabulary_
    sequences = [[vocabulary[s] for s in stems if s in vocabulary] for stems in stemmed_texts]
    bigrams = np.array(
        [bigram for term_ids in sequences for bigram in itertools.pairwise(term_ids)]
    )
    bigram_counts = sparse.csr_array(
        (np.ones(len(bigrams)), tuple(bigrams.T)), (len(vocabulary),) * 2
    )
    codes = normalize(np.random.default_rng(0).standard_normal((len(vocabulary), 90)))
    left_context = normalize(bigram_counts.T, "l1") @ codes
    right_context = normalize(bigram_counts, "l1") @ codes
    triplets = np.hstack([left_context, 0.2 * codes, right_context])
    som = SOM(15, 21, metric="euclidean", random_state=0).fit(triplets)
    squared_distances = ((som.positions_[:, None] - som.positions_) ** 2).sum(axis=2)
    term_histograms = np.exp(-squared_distances / (2 * 0.5**2))[som.predict(triplets)]
    query_fingerprints = normalize(tfidf.transform(stem_texts(queries)) @ term_histograms)
    return query_fingerprints @ normalize(doc_weights @ term_histograms).T
