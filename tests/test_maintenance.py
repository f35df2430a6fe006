"""Retraining, merging and compaction."""

import numpy as np
import pytest
from helpers import make_documents
from sync_helpers import make_texts, write_rows

from websom import Document


def test_stale_maps_are_retrained_by_update_but_not_by_add(build_index):
    index = build_index(make_documents(100))
    index.add(make_documents(20, seed=1))
    assert not index.needs_retrain
    assert not index.add(make_documents(20, seed=2)).trained
    assert (index.needs_retrain, index.map_version) == (True, 1)
    assert index.update().trained
    assert (index.needs_retrain, index.map_version) == (False, 2)


def test_vocabulary_drift_triggers_retraining(build_index):
    index = build_index(make_documents(200, topics=["rivers", "space"]))
    assert index.update(make_documents(20, seed=1, topics=["music"])).trained
    assert index.search("violin", mode="map")[0].metadata["topic"] == "music"


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_retraining_keeps_the_layout(build_index, seed):
    documents = make_documents(300, seed)
    index, ids = build_index(documents), [document.id for document in documents]
    before = index.positions(ids)
    index.add(make_documents(300, seed + 10))
    index.retrain()
    for axis in range(2):
        assert np.corrcoef(before[:, axis], index.positions(ids)[:, axis])[0, 1] > 0.8


def test_merging_keeps_documents_and_positions(build_index):
    index, added = build_index(make_documents(50)), make_documents(40, seed=1)
    positions = []
    for document in added:
        index.add(document)
        positions.append(index.positions(document.id)[0])
    assert index.info()["segments"] <= 6
    index.compact()
    assert index.info()["segments"] == 1
    assert np.array_equal(index.positions([document.id for document in added]), positions)
    assert [index.get(document.id) for document in added] == added


def test_compact_purges_deleted_documents_from_all_files(tmp_path, build_index):
    source_directory = write_rows(tmp_path / "docs" / "rows.jsonl", make_texts(60)).parent
    for n in range(12):
        (source_directory / f"zxname{n}.txt").write_text(
            f"zxtitle\n\nThe zxsecret zxplan {n}, a zxsecret."
        )
    extra = Document("zxid", "zxsecret " * 9, "zxtitle", {"zxfield": "zxvalue"})
    index = build_index([source_directory, extra])
    assert index.words("zxsecret")
    assert "zx" in repr(index.topics())
    for n in range(6):
        (source_directory / f"zxname{n}.txt").unlink()
    index.update()
    index.remove(["zxid", *(f"zxname{n}.txt" for n in range(6, 12))])
    for mode in "hybrid", "map", "words":
        assert not [hit for hit in index.search("zxsecret", mode=mode) if "zx" in hit.id]
    index.compact()
    content = b"".join(path.read_bytes() for path in index.path.iterdir())
    for word in "name", "title", "secret", "plan", "id", "field", "value":
        assert f"zx{word}".encode() not in content
    assert index.info()["removed"] == 0  # so no compressed copy remains either
    assert not index.fingerprint("zxsecret").any()
    assert "zx" not in repr(index.topics())
