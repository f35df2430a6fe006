"""Tags and positional ids through commits that rewrite or rename documents."""

import pytest
from click.testing import CliRunner
from helpers import make_documents

from websom import Document, Index
from websom.cli import main
from websom.store.directory import IndexDirectory


class SimulatedKillError(BaseException):
    pass


@pytest.fixture
def renamed_index(build_index, tmp_path):
    """An index whose tagged file `a.txt` has since been renamed to `b.txt`."""
    for name, text in {"a": "A rocket orbits.", "c": "Bake the bread.", "d": "An otter."}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    index = build_index(tmp_path)
    index.add_tag("keep", "a.txt")
    (tmp_path / "a.txt").rename(tmp_path / "b.txt")
    return index


def kill_update(index, monkeypatch, is_committed):
    commit = IndexDirectory.commit

    def commit_and_raise(directory, manifest):
        if is_committed:
            commit(directory, manifest)
        raise SimulatedKillError

    with monkeypatch.context() as patch, pytest.raises(SimulatedKillError):
        patch.setattr(IndexDirectory, "commit", commit_and_raise)
        index.update(prune=True)


@pytest.mark.parametrize("next_call", ["get_tags", "compact", "export_annotations"])
def test_tags_follow_their_document_after_a_kill_past_the_commit(
    renamed_index, monkeypatch, next_call
):
    kill_update(renamed_index, monkeypatch, is_committed=True)
    index = Index.open(renamed_index.path)
    getattr(index, next_call)()
    assert index.get_tag_assignments() == [("b.txt", "keep")]
    assert index.undo_tag_change().removed == 1


def test_tags_stay_after_a_kill_before_the_commit(renamed_index, monkeypatch):
    kill_update(renamed_index, monkeypatch, is_committed=False)
    index = Index.open(renamed_index.path)
    assert index.get_tag_assignments() == [("a.txt", "keep")]
    index.add(Document("e", "Another commit of the same generation."))
    assert index.get_tag_assignments() == [("a.txt", "keep")]
    index.update(prune=True)
    assert index.get_tag_assignments() == [("b.txt", "keep")]


def test_positional_ids_stay_unsearchable_after_a_merge():
    texts = [document.text for document in make_documents(30)]
    with Index.from_texts(
        texts, metadata=[{"team": "red"} if i % 2 else {} for i in range(30)]
    ) as index:
        index.add(Document("77", "An otter swims."))
        index.remove("0")
        index.compact()
        assert len(index.get_searcher().snapshot.segments) == 1
        counts = [
            index.export(None, require=id, format="csv").doc_count for id in ("12", "13", "77")
        ]
        assert counts == [0, 0, 1]


def test_id_of_a_split_text_stands_for_its_passages(build_index):
    long_text = Document("long", "The otter swims in the river today. " * 40)
    index = build_index([long_text, *make_documents(12)], split=60)
    index.add_tag("keep", "long#p2")
    assert index.get_document_tags("long") == ["keep"]
    ids = {hit.id for hit in index.rank_by_examples("long", k=len(index))}
    assert ids == {id for id in index.ids() if not id.startswith("long")}


def test_tag_command_selects_the_results_of_a_query(build_index):
    index = build_index(make_documents(60))

    def run_tag(*arguments):
        return CliRunner().invoke(main, ["tag", *arguments, "--index", str(index.path)])

    assert run_tag("top", "--query", "rocket", "-k", "3", "--where", "year>2016").exit_code == 0
    expected = [hit.id for hit in index.search("rocket", 3, where="year>2016")]
    assert [id for id, _ in index.get_tag_assignments()] == expected
    assert run_tag("top", "--remove", "--query", "zzzzqq").exit_code == 0
    assert index.get_tags() == {"top": 3}
    assert "needs --query" in run_tag("top", "--all", "-k", "3").output
    assert "needs some text" in run_tag("top", "--query", " ").output


def test_tags_follow_a_move_that_takes_two_updates(renamed_index):
    renamed_index.update(keep=True)
    renamed_index.update(prune=True)
    assert renamed_index.get_tag_assignments() == [("b.txt", "keep")]


def test_tags_of_a_removed_row_do_not_move_to_an_equal_one(build_index, tmp_path):
    table, rows = tmp_path / "a.csv", "id,text\nT2,Thank you.\nT3,A rocket orbits.\n"
    table.write_text(rows + "T1,Thank you.\n")
    index = build_index(table)
    index.add_tag("closed", "T1")
    table.write_text(rows)
    index.update(prune=True)
    assert index.get_tags() == {}
