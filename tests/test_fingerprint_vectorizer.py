"""`FingerprintVectorizer` as a scikit-learn transformer."""

import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from helpers import make_documents
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

from websom import FingerprintVectorizer, Index, InputError

DOCUMENTS = make_documents(60)
TEXTS = [document.text for document in DOCUMENTS]
LABELS = [document.metadata["topic"] for document in DOCUMENTS]


@pytest.fixture(scope="module")
def vectorizer():
    return FingerprintVectorizer().fit(TEXTS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator_passes():
    results = estimator_checks.check_estimator(FingerprintVectorizer())
    assert {result["status"] for result in results} == {"passed"}


@pytest.mark.parametrize(
    "name",
    [
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_transformers_unfitted",
        "check_get_feature_names_out_error",
        "check_valid_tag_types",
    ],
)
def test_checks_that_need_no_numeric_input_pass(name):
    """`check_estimator` skips them for every transformer of strings."""
    getattr(estimator_checks, name)("FingerprintVectorizer", FingerprintVectorizer())


def test_vectors_equal_those_of_an_index(vectorizer):
    vectorizer = pickle.loads(pickle.dumps(vectorizer))
    texts = [*TEXTS[:5], "", "unknown zzz", "Otters and rockets."]
    with Index.from_texts(TEXTS) as index:
        fingerprints = vectorizer.set_params(norm="l1").transform(texts).toarray()
        np.testing.assert_allclose(fingerprints, list(map(index.fingerprint, texts)), atol=1e-6)
        embeddings = vectorizer.set_params(output="embedding").transform(texts)
        np.testing.assert_array_equal(embeddings, index.embed(texts))


def test_row_depends_only_on_its_text(vectorizer):
    matrix = clone(vectorizer).fit_transform(iter(TEXTS))
    assert matrix.dtype == np.float32 and matrix.format == "csr"
    assert matrix.shape == (len(TEXTS), len(vectorizer.get_feature_names_out()))
    np.testing.assert_allclose(np.linalg.norm(matrix.toarray(), axis=1), 1, atol=1e-6)
    rows = np.random.default_rng(0).integers(len(TEXTS), size=3000)  # more than one chunk
    assert (vectorizer.transform(np.array(TEXTS)[rows, None]) != matrix[rows]).nnz == 0
    assert vectorizer.transform([]).shape == (0, matrix.shape[1])


def test_grid_search_pickles_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    grid = {"fingerprintvectorizer__output": ["fingerprint", "embedding"]}
    pipeline = make_pipeline(FingerprintVectorizer(word_map_size=(8, 8)), LinearSVC())
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(TEXTS, LABELS)
    assert list(tmp_path.iterdir()) == [] and min(search.cv_results_["mean_test_score"]) > 0.9
    predictions = pickle.loads(pickle.dumps(search)).predict(["violin concert", "yeast dough"])
    assert predictions.tolist() == ["music", "baking"]


def test_column_transformer_gives_a_data_frame():
    frame = pd.DataFrame({"text": TEXTS}, index=range(100, 160))
    transformer = make_column_transformer((FingerprintVectorizer(output="embedding"), ["text"]))
    result = transformer.set_output(transform="pandas").fit_transform(frame)
    assert result.index.equals(frame.index) and result.columns[0].endswith("vectorizer0")


def test_invalid_input_is_rejected():
    with pytest.raises(NotFittedError):
        FingerprintVectorizer().transform(TEXTS)
    for parameters, texts, message in [
        ({}, "one text", "got one string"),
        ({}, ["text", np.nan], "only strings, got float"),
        ({"language": "english"}, ["the", "of the"], "not a stop word"),
        ({"output": "dense"}, TEXTS, "output must be"),
        ({"word_map_size": 5}, TEXTS, "word_map_size must be"),
    ]:
        with pytest.raises(InputError, match=message):
            FingerprintVectorizer(**parameters).fit(texts)
