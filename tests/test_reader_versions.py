"""An update reads again the unchanged files whose reader version has increased."""

import json

import pytest

from websom import Index
from websom.sync import change_detection


@pytest.fixture
def old_index(tmp_path, monkeypatch):
    """An index whose file states have reader version 1."""
    source = tmp_path / "source"
    source.mkdir()
    (source / "otter.txt").write_text("The otter hunts fish in the river.")
    (source / "rocket.txt").write_text("The rocket put a satellite into orbit.")
    (source / "rows.jsonl").write_text(json.dumps({"id": "row", "text": "Walruses rest on ice."}))
    with monkeypatch.context() as patch:
        patch.setattr(change_detection, "get_reader_version", lambda name: 1)
        index = Index.build(source, tmp_path / "index")
        index.remove(["rocket.txt"])
    with index:
        yield index


def test_improved_formats_are_read_once_and_removals_hold(old_index, monkeypatch):
    read_names = []

    def record_changes(*arguments):
        changes = change_detection.detect_changes(*arguments)
        read_names.append(sorted(file.listed.file.name for file in changes.changed_files))
        return changes

    monkeypatch.setattr("websom.sync.synchronizer.detect_changes", record_changes)
    old_index.update()
    old_index.update()
    assert read_names == [["otter.txt", "rocket.txt"], []]
    assert sorted(old_index.ids()) == ["otter.txt", "row"]
