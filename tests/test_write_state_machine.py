"""Model-based test: random sequences of writes, compared with a model made of dicts."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from websom import Document, Index, InputError

WORDS = ["otter", "violin", "budget", "comet", "yeast"]
TEXTS = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join)
ADDED_IDS, ROW_IDS = [f"a{n}" for n in range(6)], [f"r{n}" for n in range(8)]


class IndexStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.source = self.directory / "source"
        self.source.mkdir()
        self.rows = {}  # the (file, text) of each id in the source
        self.expected = {"a0": "otter"}
        self.tombstones = {}  # the text of each removed row, which stays out until it changes
        self.synced_rows = {}  # the rows as the last update saw them
        self.clock = 0
        self.index = Index.build([self.source, Document("a0", "otter")], self.directory / "index")
        self.second_reader = Index.open(self.index.path)

    def teardown(self):
        shutil.rmtree(self.directory)

    @rule(texts=st.dictionaries(st.sampled_from(ADDED_IDS), TEXTS, max_size=4))
    def add_documents(self, texts):
        report = self.index.add(Document(id, text) for id, text in texts.items())
        assert report.added == len(texts.keys() - self.expected.keys())
        self.expected |= texts

    @precondition(lambda self: self.expected)
    @rule(data=st.data())
    def remove_documents(self, data):
        ids = data.draw(st.sets(st.sampled_from(sorted(self.expected)), min_size=1, max_size=3))
        self.index.remove(ids)
        for id in ids:
            del self.expected[id]
        self.tombstones |= {id: self.synced_rows[id][1] for id in ids if id in self.synced_rows}

    @rule(
        edits=st.dictionaries(
            st.sampled_from(ROW_IDS), st.none() | st.tuples(st.sampled_from("xyz"), TEXTS)
        )
    )
    def edit_and_update(self, edits):
        edited_files = {row[0] for id in edits for row in (edits[id], self.rows.get(id)) if row}
        self.rows = {id: row for id, row in (self.rows | edits).items() if row}
        for name in edited_files:
            rows = [{"id": id, "text": row[1]} for id, row in self.rows.items() if row[0] == name]
            path = self.source / f"{name}.jsonl"
            path.write_text("\n".join(map(json.dumps, rows)))
            self.clock += 1
            os.utime(path, (self.clock, self.clock))
            if not rows:
                path.unlink()
        self.index.update(prune=True)
        self.synced_rows = dict(self.rows)
        self.tombstones = {
            id: text
            for id, text in self.tombstones.items()
            if self.rows.get(id, ("", text))[1] == text
        }
        self.expected = {id: text for id, text in self.expected.items() if id in ADDED_IDS}
        self.expected |= {
            id: text for id, (_, text) in self.rows.items() if id not in self.tombstones
        }

    @rule()
    def compact_index(self):
        self.index.compact()
        assert self.index.info()["removed"] == 0

    @rule()
    def retrain_maps(self):
        version = self.index.map_version
        if self.expected:
            self.index.retrain()
            assert self.index.map_version == version + 1
        else:
            with pytest.raises(InputError):
                self.index.retrain()

    @rule()
    def reopen_index(self):
        self.index.close()
        self.index = Index.open(self.index.path)
        assert self.index.check()

    @invariant()
    def check_index_matches_model(self):
        for index in self.index, self.second_reader:
            assert index.ids() == sorted(self.expected)
            assert {id: index.get(id).text for id in self.expected} == self.expected
        assert np.isfinite(index.positions(list(self.expected))).all()
        assert sum(topic.size for topic in index.topics()) == len(index) == len(self.expected)
        for word in WORDS:
            matches = sorted(id for id, text in self.expected.items() if word in text)
            assert sorted(hit.id for hit in index.search(word, 20, "words")) == matches
            assert sorted(hit.id for hit in index.search(word, 20, require=word)) == matches
            assert {hit.id for hit in index.search(word, 20, "map")} <= self.expected.keys()


TestIndexWrites = IndexStateMachine.TestCase
TestIndexWrites.settings = settings(max_examples=20, stateful_step_count=20)
