"""Outliers among the indexed documents and among new texts."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import make_documents
from scipy import sparse

from websom import Document, Index, InputError
from websom.cli import main
from websom.learn.neighbors import NeighborIndex

FOREIGN = "Basalt lava from the volcano cooled into basalt columns, a report says."


@pytest.fixture(scope="module")
def mixed_index(tmp_path_factory):
    misfiled = make_documents(1, seed=1, topics=["space"])[0].text
    index = Index.build(make_documents(240), tmp_path_factory.mktemp("mixed"))
    index.add(
        [
            Document("foreign", FOREIGN, "Lava \x1b[31m"),
            Document("foreign-copy", f"{FOREIGN} Basalt."),
            Document("misfiled", misfiled, metadata={"topic": "baking"}),
            Document("blank", "It is what it is."),
        ]
    )
    return index


def test_foreign_documents_come_first_even_as_a_pair(mixed_index):
    outliers = mixed_index.find_outliers(10**6)
    assert {outlier.id for outlier in outliers[:2]} == {"foreign", "foreign-copy"}
    assert sorted(outlier.id for outlier in outliers) == mixed_index.ids()
    scores = [outlier.score for outlier in outliers]
    assert scores == sorted(scores, reverse=True) and scores[0] < 1
    assert (outliers[-1].id, outliers[-1].score, outliers[-1].words) == ("blank", 0, [])
    for outlier in outliers[:2]:
        assert {"basalt", "volcano"} <= {word.lower() for word in outlier.words[:6]}
    assert mixed_index.find_outliers(3) == outliers[:3]


def test_a_filter_selects_the_documents_to_compare(mixed_index):
    assert mixed_index.find_outliers(1, {"topic": "baking"})[0].id == "misfiled"
    assert mixed_index.find_outliers(1, exclude="basalt")[0].score < 0.7
    assert mixed_index.find_outliers(where={"_id": "blank"}) == []
    text = "rocket orbit launch planet moon"
    (everywhere,), (in_music,) = (
        mixed_index.score_outliers(text, w) for w in (None, "topic=music")
    )
    assert everywhere.score < 0.7 and in_music.score == 1


def test_new_texts_are_scored_independently(mixed_index):
    usual = make_documents(1, seed=2)[0].text
    texts = [usual, f"{usual} Zygote zygote mitosis.", "zygote mitosis", ""]
    scores = mixed_index.score_outliers(texts)
    assert 0 < scores[0].score < scores[1].score < float(scores[2]) == scores[3].score == 1
    assert scores[1].words[:2] == ["Zygote", "mitosis"] and scores[3].words == []
    mixed_index.find_outliers()
    assert scores == [mixed_index.score_outliers(text)[0] for text in texts]
    assert mixed_index.score_outliers([]) == []


def test_outliers_follow_updates_and_need_no_shared_word(build_index):
    index = build_index([Document("a", "otter"), Document("b", "rocket"), Document("c", "rocket")])
    assert [(outlier.id, outlier.words) for outlier in index.find_outliers(1)] == [("a", ["otter"])]
    index.remove(["a"])
    assert [outlier.score for outlier in index.find_outliers()] == pytest.approx([0, 0], abs=1e-6)
    index.add([Document("b", "the"), Document("c", "of")])
    assert [outlier.score for outlier in index.find_outliers()] == [0, 0]
    assert index.score_outliers("otter")[0].score == 1


def test_invalid_arguments(mixed_index):
    with pytest.raises(InputError, match="k must be an integer"):
        mixed_index.find_outliers(0)
    with pytest.raises(InputError, match="texts must contain only strings"):
        mixed_index.score_outliers([None])
    with pytest.raises(InputError, match="at least 2 documents to compare, got 0"):
        mixed_index.score_outliers("otter", {"year": 1900})


@pytest.mark.parametrize("density", [0.01, 0.3])
def test_neighbors_equal_a_full_scan(density):
    matrix = sparse.random_array((200, 300), density=density, format="csr", dtype="f4", rng=0)
    products = (matrix @ matrix.T).toarray()
    np.fill_diagonal(products, 0)
    rows, similarities = NeighborIndex(matrix).search_rows(np.arange(200), 5)
    np.testing.assert_allclose(similarities, -np.sort(-products)[:, :5], rtol=1e-5)
    found = np.take_along_axis(products, rows, 1) * (similarities > 0)
    np.testing.assert_allclose(similarities, found, rtol=1e-5)


def test_the_outliers_command(mixed_index):
    def run_command(*arguments):
        result = CliRunner().invoke(main, ["outliers", *arguments, "--index", mixed_index.path])
        assert result.exit_code == 0, result.output
        return result.stdout

    output = run_command("-k", "2")
    assert "foreign-copy · score 0." in output and "volcano" in output and "\x1b" not in output
    expected = [outlier.to_dict() for outlier in mixed_index.find_outliers(2, "topic=baking")]
    output = run_command("-k", "2", "--where", "topic=baking", "--json")
    assert json.loads(output) == {"outliers": expected}
    assert run_command("zygote") == "1.000  zygote\n    unusual: zygote\n"
    assert json.loads(run_command("zygote", "--json"))["scores"][0]["score"] == 1
