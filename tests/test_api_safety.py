"""Calls that must give the right result or an error, never a plausible wrong one."""

import copy
import json
import pickle
import random
import shutil
import sys
import unicodedata
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import TOPICS, make_documents
from sync_helpers import get_counts, search_ids

from websom import Document, Index, InputError, StoreError
from websom.evaluation.collection import JudgedCollection
from websom.evaluation.metrics import compute_metrics
from websom.evaluation.runs import run_queries


class RandomProjection:
    """Sums a random vector for each word. Each seed stands for other weights."""

    def __init__(self, seed):
        self.seed = seed

    def encode(self, texts):
        def embed_word(word):
            return np.random.default_rng([self.seed, *word.encode()]).normal(size=64)

        return [sum(map(embed_word, set(text.split())), np.zeros(64)) for text in texts]


class PromptedProjection(RandomProjection):
    def __init__(self, seed):
        super().__init__(seed)
        self.queries, self.documents = [], []

    def encode_query(self, texts):
        self.queries += texts
        return self.encode([f"query: {text}" for text in texts])

    def encode_document(self, texts):
        self.documents += texts
        return self.encode([f"passage: {text}" for text in texts])


def test_embedding_does_not_depend_on_the_batch(index, documents):
    shared = "The violin and the piano play a melody in the concert hall."
    endings = ["", "\n> otter wrote:", "\n-- \nrocket", " www", " bread:", "\n```"]
    rng = random.Random(0)
    texts = [
        f"{rng.choice(['', '//loaf ', '> '])}{d.text} {shared}{rng.choice(endings)}"
        for d in documents[:40]
    ]
    np.testing.assert_array_equal(index.embed(texts), np.vstack(list(map(index.embed, texts))))


def test_embedding_equals_the_stored_vector(build_index):
    documents = [replace(document, title="") for document in make_documents(30)]
    index = build_index(documents, encoder=PromptedProjection(0))
    (hit,) = index.search_vector(index.embed(documents[4].text)[0], k=1)
    assert (hit.id, hit.score) == (documents[4].id, pytest.approx(1, abs=0.005))


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame])
def test_frame_gives_its_rows_or_an_error(index, create_frame):
    texts = ["otter river", "violin concert"]
    frame = create_frame({"bread": texts})
    np.testing.assert_array_equal(index.embed(frame), index.embed(texts))
    assert index.search_many(frame) == index.search_many(texts)
    for invalid in create_frame({"a": texts, "b": texts}), pl.LazyFrame({"a": texts}):
        with pytest.raises(InputError, match="texts must be one column"):
            index.embed(invalid)


def test_unpickled_vector_methods_require_their_maps(tmp_path):
    index = Index.build(make_documents(30), tmp_path / "index")
    methods = [index.embed, index.fingerprint, index.positions]
    results = [method("d0x0001") for method in methods]
    pickled_methods, pickled_index = pickle.dumps(methods), pickle.dumps(index)
    index.add(Document("new", "A wombat."))
    for method, result in zip(pickle.loads(pickled_methods), results, strict=True):
        np.testing.assert_array_equal(method("d0x0001"), result)
    index.retrain()
    for method in *pickle.loads(pickled_methods), *pickle.loads(pickle.dumps(methods)):
        with pytest.raises(StoreError, match=r"map_version 1.*map_version 2"):
            method("d0x0001")
    assert search_ids(pickle.loads(pickled_index), "wombat") == ["new"]
    np.testing.assert_array_equal(copy.deepcopy(methods[0])("otter"), index.embed("otter"))

    shutil.rmtree(index.path)
    Index.build(make_documents(30, seed=1), index.path)
    with pytest.raises(StoreError, match="map_version"):
        pickle.loads(pickled_methods)[0]("otter")


@pytest.mark.parametrize("is_ready_made", [False, True])
def test_another_encoder_of_the_same_dimensions_is_refused(build_index, is_ready_made):
    documents, encoder = make_documents(20), RandomProjection(0)
    if is_ready_made:
        documents = [replace(d, vector=encoder.encode([d.text])[0]) for d in documents]
    path = build_index(documents, encoder=None if is_ready_made else encoder).path
    index = Index.open(path, encoder=RandomProjection(1))
    for call in lambda: index.add({"text": "A wombat."}), lambda: index.search("otter"):
        with pytest.raises(InputError, match="does not reproduce this index's vectors"):
            call()
    assert len(index) == 20 and index.search("otter", mode="words")
    assert Index.open(path, encoder=RandomProjection(0)).add({"text": "A wombat."}).added == 1


def test_named_model_whose_weights_changed_is_refused(build_index, monkeypatch, tmp_path):
    model = RandomProjection(0)
    library = SimpleNamespace(SentenceTransformer=lambda name: model)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    path = build_index(make_documents(20), encoder=tmp_path).path
    assert Index.open(path).search("otter")
    model.seed = 1
    with pytest.raises(InputError, match="weights have changed"):
        Index.open(path).search("otter")


def test_queries_and_documents_get_their_own_prompts(build_index):
    model = PromptedProjection(0)
    index = build_index([Document("a", "An otter."), Document("b", "A rocket.")], encoder=model)
    index.search("otter")
    index.embed("A heron.")
    assert model.queries == ["otter"]
    assert {"An otter.", "A rocket.", "A heron."} <= set(model.documents)


def test_vectors_that_were_made_without_prompts_are_continued_so(build_index):
    path = build_index(make_documents(20), encoder=RandomProjection(0)).path
    model = PromptedProjection(0)
    assert Index.open(path, encoder=model).search("otter")
    assert model.queries == []


def test_evaluation_drops_the_document_with_the_query_id():
    text = "The wombat digs."
    documents = [*make_documents(12), Document("q", text), Document("a", "A wombat sleeps.")]
    for answer in "a", "q":
        collection = JudgedCollection(documents, {"q": text}, {"q": {answer: 1}})
        run = run_queries(collection, ["words"])["words"]
        assert compute_metrics(run, collection.qrels)["ndcg@10"] == 1


def test_ids_are_found_in_any_unicode_normalization_form(build_index):
    stored_ids = ["cafe\u0301.txt", "\u00e9t\u00e9/cafe\u0301.txt", "na\u00efve.txt"]
    index = build_index([Document(id, "An otter.") for id in stored_ids])
    for form in "NFC", "NFD":
        assert [index.get(unicodedata.normalize(form, id)).id for id in stored_ids] == stored_ids
    assert "caf\u00e8.txt" not in index
    index.remove("caf\u00e9.txt")
    assert "caf\u00e9.txt" not in index and len(index) == 2


def test_source_that_still_exists_wins_and_a_switch_is_reported(tmp_path):
    for client, word in ("a", "wombat"), ("b", "quokka"):
        (tmp_path / client / "docs").mkdir(parents=True)
        for name in "one.txt", "two.txt":
            (tmp_path / client / "docs" / name).write_text(f"The {word} of {name}.")
    Index.build(tmp_path / "a/docs", tmp_path / "a/index").close()
    index = Index.open(shutil.move(tmp_path / "a/index", tmp_path / "b"))
    report = index.update()
    assert get_counts(report) == (0, 0, 0) and search_ids(index, "quokka") == []
    assert str(tmp_path / "b/docs") in report.warnings[0]
    assert not index.update().warnings

    index.update(tmp_path / "b/docs", replace=True)
    index.remove_source(tmp_path / "a/docs")
    assert search_ids(index, "quokka") == ["one.txt", "two.txt"]
    moved = Index.open((tmp_path / "b").rename(tmp_path / "c") / "index")
    (warning,) = moved.update().warnings
    assert f"now read from {tmp_path / 'c/docs'}" in warning


@pytest.mark.parametrize("updates_first", [False, True])
def test_source_that_became_a_link_can_be_removed(tmp_path, build_index, updates_first):
    (source := tmp_path / "docs").mkdir()
    (source / "a.jsonl").write_text(json.dumps({"id": "a", "text": "An otter."}))
    index = build_index(source)
    source.symlink_to(source.rename(tmp_path / "big"))
    if updates_first:
        assert get_counts(index.update(source)) == (0, 0, 0)
    assert index.remove_source(source).removed == 1


def test_words_of_removed_documents_leave_the_labels_at_once(build_index):
    secrets = [Document(f"s{n}", f"Wombat {n}. Wombat burrow {n}.", "Wombat") for n in range(4)]
    index = build_index([*make_documents(240, topics=tuple(TOPICS)[:2]), *secrets])

    def has_keyword():
        keywords = index.get_searcher().snapshot.regions.keywords.to_list()
        return "wombat" in " ".join(keywords).lower()

    assert has_keyword()
    index.remove([document.id for document in secrets])
    assert not has_keyword()
    assert index.suggest("wombatt") is None
