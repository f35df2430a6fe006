"""TF-IDF features, against scikit-learn's vectorizer on the same terms."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from websom import Document, Index
from websom.learn.features import (
    BIGRAM_WEIGHT,
    TermFeatures,
    TokenChunk,
    iter_document_chunks,
    split_by_length,
)

WORDS = ["the", "not", "otter", "river", "rocket", "orbit", "bread", "oven", "violin", "chord"]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    rng = np.random.default_rng(0)
    documents = [
        Document(f"{i:03}", " ".join(rng.choice(WORDS, rng.integers(1, 30))), "", {"tag": "zebra"})
        for i in range(90)
    ]
    index = Index.build(documents[:60], tmp_path_factory.mktemp("features"), language="english")
    index.add(documents[60:])
    index.remove("007")
    return index.get_searcher().snapshot


def fit_features(snapshot):
    doc_ids = np.flatnonzero(snapshot.live_docs)
    texts = [snapshot.read_document(doc_id).text for doc_id in doc_ids.tolist()]
    return texts, *TermFeatures.fit_transform(iter_document_chunks(snapshot, doc_ids))


def test_inner_products_equal_those_of_scikit_learn(snapshot):
    texts, _, matrix = fit_features(snapshot)
    words, bigrams = (
        TfidfVectorizer(sublinear_tf=True, ngram_range=(n, n)).fit_transform(texts) for n in (1, 2)
    )
    expected = words @ words.T + BIGRAM_WEIGHT**2 * (bigrams @ bigrams.T)
    np.testing.assert_allclose((matrix @ matrix.T).toarray(), expected.toarray(), atol=1e-5)


def test_a_new_text_has_the_features_of_the_same_indexed_text(snapshot):
    texts, features, matrix = fit_features(snapshot)
    new_rows = features.transform(TokenChunk.from_texts(snapshot.analyzer, texts))
    np.testing.assert_array_equal(new_rows.toarray(), matrix.toarray())


def test_unknown_words_count_in_the_norm_and_metadata_is_unknown(snapshot):
    _, features, _ = fit_features(snapshot)
    chunk = TokenChunk.from_texts(snapshot.analyzer, ["otters", "otter zebra", "zebra", ""])
    norms = np.linalg.norm(features.transform(chunk).toarray(), axis=1)
    assert norms[0] == pytest.approx(1)
    assert 0 < norms[1] < 0.5
    assert norms[2] == norms[3] == 0


def test_chunks_cover_all_documents_and_isolate_the_tail_of_a_long_one():
    chunks = split_by_length(np.array([10] * 5000 + [10**7, 10]))
    assert [chunk.start for chunk in chunks[1:]] == [chunk.stop for chunk in chunks[:-1]]
    assert max(chunk.stop - chunk.start for chunk in chunks) <= 2048
    assert chunks[-1] == slice(5001, 5002)
    assert split_by_length(np.empty(0, np.int64)) == []
