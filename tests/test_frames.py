"""`Index.from_texts`, and the conversion of an index and of hits to data frames."""

import gc
import os
import pickle
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import make_documents

from websom import Index, InputError, StoreError

REPEATED_TEXT = "The narwhal has a tusk."
TEXTS = [document.text for document in make_documents(24)] + [REPEATED_TEXT] * 3 + [None, ""]


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_frame_has_a_row_for_each_text_in_input_order():
    with Index.from_texts(TEXTS) as index:
        frame = index.to_frame()
        assert list(frame) == ["id", "title", "text", "topic", "topic_label", "x", "y"]
        assert frame["id"].tolist() == [str(row) for row in range(len(TEXTS))]
        assert frame["text"].tolist() == [text or "" for text in TEXTS]
        np.testing.assert_array_equal(frame[["x", "y"]], index.positions(frame["id"]))
        groups = frame.groupby(["topic", "topic_label"])["id"].agg(sorted).to_dict()
        assert groups == {(topic.id, topic.label): topic.members for topic in index.topics()}
        assert index.to_frame("polars").to_dicts() == frame.to_dict("records")


def test_hits_join_back_to_pandas_rows():
    rows = pd.DataFrame({"body": TEXTS, "year": range(len(TEXTS))}).iloc[::-1].iloc[1:]
    with Index.from_texts(rows["body"], rows.index, rows[["year"]]) as index:
        hits = index.search("narwhal", mode="words").to_frame()
    joined = hits.merge(rows.rename(index=str), left_on="id", right_index=True, validate="1:1")
    assert joined["rank"].tolist() == [1, 2, 3] and set(joined["body"]) == {REPEATED_TEXT}
    assert sorted(joined["year_x"]) == sorted(joined["year_y"]) == [24, 25, 26]


def test_hits_join_back_to_polars_rows_even_if_there_are_none():
    rows = pl.DataFrame({"key": [f"k{row}" for row in range(len(TEXTS))], "body": TEXTS})
    with Index.from_texts(rows["body"], rows["key"]) as index:
        hits = pickle.loads(pickle.dumps(index.search("narwhal", mode="words")))
    for selected in hits, hits[:0]:
        joined = selected.to_frame("polars").join(rows, left_on="id", right_on="key")
        assert joined["body"].to_list() == [REPEATED_TEXT] * len(selected)
    assert len(hits) == 3 and hits[:0].to_frame("polars").schema == hits.to_frame("polars").schema


def test_default_ids_are_not_searchable():
    with Index.from_texts([*TEXTS, "Error 12."]) as index:
        assert [hit.snippet for hit in index.search("12", mode="words")] == ["Error 12."]


@pytest.mark.parametrize("backend", ["pandas", "polars"])
def test_metadata_becomes_flat_typed_columns(backend):
    metadata = [
        {"topic": "mine", "metadata.topic": 1, "a": {"b": 2**60}, "mixed": 1, "real": 1},
        {"list": ["p", "q"], "mixed": "two", "real": 0.5, "flag": True, "huge": 2**70},
    ]
    with Index.from_texts(TEXTS[:2], metadata=metadata) as index:
        frame = index.to_frame(backend, with_text=False)
    columns = pa.table(frame).to_pydict()
    assert {name: columns[name] for name in list(columns)[6:]} == {
        "metadata.metadata.topic": ["mine", None],
        "metadata.topic": [1, None],
        "a.b": [2**60, None],
        "mixed": ["1", "two"],
        "real": [1.0, 0.5],
        "list": [None, "p; q"],
        "flag": [None, True],
        "huge": [None, str(2**70)],
    }


def test_frame_takes_filters(index):
    frame = index.to_frame(where={"year": 2015}, require="otter", exclude="beaver")
    hits = index.search("otter", 600, "words", {"year": 2015}, require="otter", exclude="beaver")
    assert hits and frame["id"].tolist() == sorted(hit.id for hit in hits)
    assert set(frame["topic"]) <= {topic.id for topic in index.topics()}
    assert index.to_frame(where={"year": 1900}).shape == (0, 7)
    with pytest.raises(InputError, match="backend must be"):
        index.to_frame("excel")
    with pytest.raises(InputError, match="level must be"):
        index.to_frame(level=99)


def test_columns_of_other_libraries_are_accepted():
    metadata = {"day": pd.to_datetime(["2024-03-01", None]), "size": np.array([1.5, np.nan])}
    with Index.from_texts(pa.array(TEXTS[:2]), np.array([7, 8]), metadata) as index:
        assert [index.get(id).metadata for id in "78"] == [{"day": "2024-03-01", "size": 1.5}, {}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["one text"], "texts must be a list or a column, got str"),
        ([pd.DataFrame({"text": ["a"]})], "got DataFrame"),
        ([[]], "at least one text"),
        ([["a", 2]], r"texts\[1\] must be a string, got int"),
        ([["a", "b"], ["x"]], "ids must have 2 items, like texts, got 1"),
        ([["a", "a"], [1, "1"]], "ids must be unique, got '1' 2 times"),
        ([["a"], [1.5]], r"ids\[0\] must be a string or an integer"),
        ([["a"], None, ["x"]], r"metadata\[0\] must be a dict"),
        ([["a"], None, {"year": 2020}], r"metadata\['year'\] must be a list"),
    ],
)
def test_invalid_input_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        Index.from_texts(*arguments)


def test_temporary_index_is_deleted(temporary_directory):
    with pytest.raises(InputError):
        Index.from_texts(TEXTS, language="klingon")
    with Index.from_texts(TEXTS) as index:
        pickle.loads(pickle.dumps(index)).close()  # a copy does not own the directory
        assert index.path.parent == temporary_directory and Index.exists(index.path)
    with pytest.raises(StoreError, match="closed"):
        len(index)
    index = Index.from_texts(TEXTS)
    hits, topics = index.search("narwhal"), index.topics()
    del index
    gc.collect()
    assert list(temporary_directory.iterdir()) == []
    assert hits[0].passage.text == REPEATED_TEXT and topics[0].label and topics[0].members


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_does_not_delete_the_index():
    with Index.from_texts(TEXTS) as index:
        if (pid := os.fork()) == 0:
            try:
                index.close()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        assert Index.exists(index.path)


def test_index_with_a_path_is_kept(tmp_path):
    Index.from_texts(TEXTS, path=tmp_path).close()
    assert len(Index.open(tmp_path)) == len(TEXTS)


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pl.Series, max])
@pytest.mark.parametrize("text", ["Cats and/or dogs sleep.", "word " * 2000, "猫が好きです。"])
def test_texts_given_to_build_point_to_from_texts(tmp_path, container, text):
    with pytest.raises(InputError, match=r"Index\.from_texts") as error:
        Index.build(container([text, text]), tmp_path / "index")
    assert len(str(error.value)) < 400 and not (tmp_path / "index").exists()
