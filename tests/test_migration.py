"""Analyzer migration: opening an index that another stemmer version wrote."""

from types import SimpleNamespace

import pytest
import Stemmer
from helpers import make_documents
from msgspec.structs import replace

from websom import Document, Index
from websom.analysis.analyzer import ANALYZER_VERSION
from websom.store.directory import IndexDirectory

QUERIES = ["baking recipes", "burrowing otters", "telescopes", "invoice", "the whisk"]
DOCUMENTS = [*make_documents(120), Document("plural", "Generous skies over the orchestras.")]


@pytest.fixture(params=[None, "porter", "german"])
def old_index_path(request, tmp_path, monkeypatch):
    """An index with two segments, written with no stemmer or with a different one."""
    create_stemmer = Stemmer.Stemmer

    def create_old_stemmer(*_, **__):
        return create_stemmer(request.param) if request.param else SimpleNamespace(stemWords=list)

    with monkeypatch.context() as patch:
        patch.setattr(Stemmer, "Stemmer", create_old_stemmer)
        with Index.build(DOCUMENTS[:90], tmp_path) as index:
            index.add(DOCUMENTS[90:])
    set_older_analyzer_version(IndexDirectory(tmp_path))
    return tmp_path


def set_older_analyzer_version(directory):
    manifest = directory.read_manifest()
    directory.commit(replace(manifest, analyzer=replace(manifest.analyzer, version="older")))


def get_bm25_scores(index):
    results = index.search_many([*QUERIES, "generously", "sky"], 200, "words")
    return [{hit.id: pytest.approx(hit.score) for hit in hits} for hits in results]


def test_a_migrated_index_matches_a_new_index(old_index_path, build_index, caplog):
    index = Index.open(old_index_path)
    assert "new stemmer version" in caplog.text
    assert get_bm25_scores(index) == get_bm25_scores(build_index(DOCUMENTS))
    assert all(get_bm25_scores(index))
    assert {hit.metadata["topic"] for hit in index.search("recipes", 5, "map")} == {"baking"}
    assert index.search("sky")[0].id == "plural"
    assert index.check() > 0
    caplog.clear()
    Index.open(old_index_path)
    assert not caplog.text


def test_a_running_reader_commits_no_migration_until_it_writes(old_index_path):
    index, directory = Index.open(old_index_path), IndexDirectory(old_index_path)
    embeddings, positions = index.embed(QUERIES), index.positions(index.ids())
    set_older_analyzer_version(directory)
    assert index.search("sky")[0].id == "plural"
    assert directory.read_manifest().analyzer.version == "older"
    index.remove([])
    assert directory.read_manifest().analyzer.version == ANALYZER_VERSION
    assert (index.embed(QUERIES) == embeddings).all()
    assert (index.positions(index.ids()) == positions).all()
