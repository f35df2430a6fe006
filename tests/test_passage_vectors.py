"""Each passage keeps its own encoder vector whenever its segment is rewritten."""

import os

import numpy as np
import pytest
from helpers import TOPICS, make_documents
from msgspec.structs import replace
from sync_helpers import write_rows

from websom import Document, Index, InputError
from websom.store.directory import IndexDirectory


class TopicEncoder:
    """Counts each topic's words, in the order of `topics`."""

    def __init__(self, topics=tuple(TOPICS)):
        self.topics, self.text_count = topics, 0

    def encode(self, texts):
        self.text_count += len(texts)
        return [
            [sum(map(text.lower().count, TOPICS[topic].split())) for topic in self.topics]
            for text in texts
        ]


def make_long_text(seed):
    """Return a text with one long paragraph on each of three topics."""
    topics = list(TOPICS)[seed % 3 :][:3]
    paragraphs = (" ".join(d.text for d in make_documents(6, seed, [topic])) for topic in topics)
    return "\n\n".join(paragraphs)


def read_passage_vectors(index):
    """Return the vectors of the passages of each live document, by id."""
    vectors = {}
    for segment in index.get_searcher().snapshot.segments:
        for doc in np.flatnonzero(segment.live_docs).tolist():
            passage_ids = np.array(segment.get_passage_ids(doc))
            rows = segment.passages.encoder_vectors.codes[passage_ids].tolist()
            assert len(set(map(np.argmax, rows))) > 1
            vectors[segment.ids.get(doc)] = rows
    return vectors


def test_merge_and_compact_keep_the_vectors_without_encoding(build_index):
    documents = [Document(f"d{-seed % 9}", make_long_text(seed)) for seed in range(9)]
    expected = read_passage_vectors(build_index(documents, encoder=TopicEncoder()))
    index = build_index(documents[:4], encoder=(encoder := TopicEncoder()))
    for document in documents[4:]:
        index.add(document)
    assert index.info()["segments"] < 6
    assert read_passage_vectors(index) == expected
    encoder.text_count = 0
    index.remove("d0")
    del expected["d0"]
    for write in index.compact, index.retrain:
        write()
        assert read_passage_vectors(index) == expected
    assert (index.info()["removed"], encoder.text_count) == (0, 0)


def test_id_prefixing_and_discarding_a_removed_row_keep_the_vectors(tmp_path, build_index):
    texts = {f"d{seed}": make_long_text(seed) for seed in range(3)}
    write_rows(tmp_path / "a.jsonl", texts)
    write_rows(tmp_path / "b.jsonl", {"d0": texts["d1"]})
    index = build_index(tmp_path, encoder=TopicEncoder())
    vectors = read_passage_vectors(index)
    assert vectors["b.jsonl#d0"] == vectors["d1"]
    index.remove("d2")
    path = write_rows(tmp_path / "a.jsonl", texts | {"d2": texts["d2"] + "  \n", "d3": texts["d0"]})
    path.write_text(path.read_text().replace('"d2", ', '"d2", "year": 2001, '))
    os.utime(path, (0, 0))
    index.update()
    assert "d2" not in index
    assert read_passage_vectors(index)["d3"] == vectors["d0"]


def test_without_a_probe_long_documents_identify_the_encoder(build_index):
    """An index that was migrated from format 1 has no probe."""
    documents = [Document(f"d{seed}", make_long_text(seed)) for seed in range(4)]
    documents = [Document(d.id, d.text + " Violin." * 400) for d in documents]
    directory = IndexDirectory(build_index(documents, encoder=TopicEncoder()).path)
    with directory.acquire_write_lock():
        manifest = Index.open(directory.path).get_searcher().snapshot.manifest
        settings = replace(manifest.settings, encoder_probe=None)
        directory.commit(replace(manifest, settings=settings).increment_generation())
    assert Index.open(directory.path, encoder=TopicEncoder()).search("otter")
    with pytest.raises(InputError, match="does not reproduce"):
        Index.open(directory.path, encoder=TopicEncoder(list(TOPICS)[::-1])).search("otter")
