"""Pretrained encoders, precomputed vectors and reranking."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from websom import Document, Index, InputError
from websom.cli import main

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
requires_models = pytest.mark.skipif(
    os.environ.get("WEBSOM_TEST_MODELS") != "1",
    reason="set WEBSOM_TEST_MODELS=1 to download models",
)
NOTES = [
    Document("otter", "The otter swims in the river and eats fish."),
    Document("rocket", "A rocket carries the satellite into orbit."),
    Document("bread", "Knead the dough and bake the loaf in the oven."),
    Document("tax", "The invoice lists each expense and the tax that is due."),
    Document("violin", "She plays the violin in an orchestra."),
]


class BilingualEncoder:
    """Maps German words that occur in no document to the same axis as their translation."""

    TRANSLATIONS = (("rocket", "rakete"), ("violin", "geige"), ("dough", "teig"))

    def __init__(self):
        self.inputs = []

    def encode(self, texts):
        self.inputs += texts
        return [
            [0.1, *(sum(map(text.lower().count, words)) for words in self.TRANSLATIONS)]
            for text in texts
        ]


class StubModel:
    """An encoder and reranker that returns `make_output(number of inputs)`."""

    def __init__(self, make_output):
        self.encode = self.predict = lambda items: make_output(len(items))


def get_ids(hits):
    return [hit.id for hit in hits]


@pytest.fixture(scope="module")
def encoded_index(documents, tmp_path_factory):
    return Index.build(documents, tmp_path_factory.mktemp("encoded"), encoder=BilingualEncoder())


@pytest.mark.parametrize("mode", ["hybrid", "map"])
def test_encoder_matches_out_of_vocabulary_queries(index, encoded_index, mode):
    assert index.search("Geige", mode=mode) == []
    hits = encoded_index.search("Geige", mode=mode)
    assert [hit.metadata["topic"] for hit in hits] == ["music"] * 10
    assert encoded_index.search_many(["Teig", "Geige"], mode=mode)[1] == hits
    assert encoded_index.search("Geige", mode="words") == []


def test_search_vector_accepts_a_full_embedding_or_an_encoder_vector(index, encoded_index):
    (vector,) = encoded_index.embed("Geige")
    assert len(vector) == index.info()["dimensions"] + 4
    assert get_ids(encoded_index.search_vector(vector)) == get_ids(
        encoded_index.search_vector([0.1, 0, 1, 0])
    )
    with pytest.raises(InputError, match=f"3 dimensions, expected {len(vector)} or 4"):
        encoded_index.search_vector([1, 2, 3])


def test_missing_encoder_object_raises_input_error(encoded_index):
    without_encoder = Index.open(encoded_index.path)
    assert without_encoder.info()["encoder"] == "object:BilingualEncoder"
    for method in (
        without_encoder.search,
        without_encoder.embed,
        lambda text: without_encoder.add({"text": text}),
    ):
        with pytest.raises(InputError, match=r"Python encoder \(BilingualEncoder\)"):
            method("violin")
    assert without_encoder.search("violin", mode="words") and without_encoder.similar(
        without_encoder.ids()[0]
    )
    for reopened in (
        Index.open(encoded_index.path, encoder=BilingualEncoder()),
        pickle.loads(pickle.dumps(encoded_index)),
    ):
        assert reopened.search("Geige") == encoded_index.search("Geige")


def test_incompatible_encoder_is_rejected(index, encoded_index):
    with pytest.raises(InputError, match="without an encoder"):
        Index.open(index.path, encoder=BilingualEncoder())
    with pytest.raises(InputError, match="7 dimensions, expected 4"):
        Index.open(encoded_index.path, encoder=StubModel(lambda n: np.ones((n, 7)))).search(
            "violin"
        )


def test_only_new_text_is_encoded(tmp_path, build_index):
    for note in NOTES:
        (tmp_path / f"{note.id}.txt").write_text(note.text)
    model = BilingualEncoder()
    index = build_index(tmp_path, encoder=model)
    assert len(model.inputs) == len(NOTES) + 1  # and the probe text
    index.search("otter")  # verifies the encoder
    model.inputs.clear()
    (tmp_path / "otter.txt").write_text("A violin.")
    index.update()
    index.retrain()
    index.compact()
    assert model.inputs == ["otter\nA violin."]
    assert set(get_ids(index.search("Geige", 2))) == {"otter.txt", "violin.txt"}


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (object(), r"have encode\(texts\)"),
        ("", "cannot be empty"),
        ("./missing", "no such directory"),
        ("~nobody-at-all/model", "no such directory"),
        (StubModel(lambda n: np.ones((n + 1, 3))), "shape"),
        (StubModel(np.ones), "shape"),
        (StubModel(lambda n: [[1.0] * (row + 1) for row in range(n)]), "one length"),
        (StubModel(lambda n: [["a"]] * n), "real numbers"),
        (StubModel(lambda n: np.full((n, 3), np.nan)), "NaN"),
        (StubModel(lambda n: np.full((n, 3), 1e300)), "infinity"),
    ],
)
def test_invalid_encoder_raises_and_leaves_no_index(tmp_path, encoder, message):
    with pytest.raises(InputError, match=message):
        Index.build(NOTES, tmp_path / "index", encoder=encoder)
    assert not (tmp_path / "index").exists()


def test_missing_neural_extra_error_has_the_install_command(index, build_index, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r'pip install .*"sentence-transformers'):
        build_index(NOTES, encoder="some/model")
    with pytest.raises(InputError, match=r'pip install .*"sentence-transformers'):
        index.search("violin", rerank="some/model")


def test_precomputed_vectors_need_no_encoder(build_index):
    axes = np.eye(len(NOTES))
    index = build_index(
        [replace(note, vector=axis) for note, axis in zip(NOTES, axes, strict=True)]
    )
    assert [index.search_vector(axis)[0].id for axis in axes] == get_ids(NOTES)
    assert index.search("satellite")[0].id == "rocket"
    index.add({"id": "moon", "text": "The moon.", "vector": -axes[1]})
    assert index.search_vector(-axes[1])[0].id == "moon"
    for row, message in ({}, "no vector"), ({"vector": [1, 2]}, "2 dimensions"):
        with pytest.raises(InputError, match=message):
            index.add({"text": "A comet.", **row})


def test_reranker_reorders_the_top_30(index):
    baseline, reranked = (
        index.search("violin", 40, rerank=r) for r in (False, StubModel(np.arange))
    )
    assert get_ids(reranked) == get_ids(baseline[:30][::-1] + baseline[30:])
    assert [hit.score for hit in reranked] == [hit.score for hit in baseline]
    assert get_ids(index.search("violin", 3, rerank=StubModel(np.arange))) == get_ids(reranked[:3])
    assert index.search("qqzz", rerank=StubModel(np.arange)) == []


def test_invalid_reranker_raises_input_error(index, tmp_path):
    for rerank, message in [
        (3, r"predict\(pairs\)"),
        (StubModel(lambda n: np.ones((n, 2))), "the reranker's output"),
        (tmp_path / "missing", "no such directory"),
    ]:
        with pytest.raises(InputError, match=message):
            index.search("violin", rerank=rerank)


@requires_models
def test_pretrained_encoder_matches_paraphrases(build_index):
    index = Index.open(build_index(NOTES, encoder=MODEL).path)
    assert index.info()["encoder"] == MODEL
    queries = ["aquatic mammal", "spacecraft", "cooking pastry", "accounting", "classical musician"]
    assert not any(index.search_many(queries, mode="words"))
    assert [hits[0].id for hits in index.search_many(queries)] == get_ids(NOTES)


@requires_models
def test_model_directory_is_recorded_and_can_be_moved(tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.chdir(tmp_path)
    SentenceTransformer(MODEL).save("model")
    rows = "".join(f'{{"id": "{note.id}", "text": "{note.text}"}}\n' for note in NOTES)
    for _ in range(2):  # a build, then an update with the same model
        result = CliRunner().invoke(main, "index - --encoder model --index index", input=rows)
        assert result.exit_code == 0, result.output
    assert Index.open("index").info()["encoder"] == str(tmp_path / "model")
    (tmp_path / "model").rename("moved")
    assert Index.open("index", encoder="moved").search("spacecraft")[0].id == "rocket"
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="cannot load the model"):
        Index.open("index", encoder="empty").search("spacecraft")


@requires_models
def test_pretrained_cross_encoder_ranks_the_answer_first(build_index):
    echo = Document("echo", "What does an otter eat? People ask what an otter eats.")
    answer = Document("answer", "An otter feeds on fish, crabs and frogs.")
    index, question = build_index([echo, answer, *NOTES[1:]]), "what does an otter eat"
    assert index.search(question)[0].id == "echo"
    assert index.search(question, rerank=True)[0].id == "answer"


@requires_models
def test_command_that_loads_a_model_exits_without_a_leak_report(build_index):
    command = [sys.executable, "-m", "websom", "search", "otter", "--rerank", "--index"]
    process = subprocess.run(
        [*command, build_index(NOTES).path], capture_output=True, text=True, check=True
    )
    assert "otter" in process.stdout
    assert "leaked" not in process.stderr
