"""The word map, the vectorizer, regions and their labels."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest
from helpers import TOPICS, make_documents
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from websom import Document
from websom.indexing import shards
from websom.maps.region_labels import NO_LABEL
from websom.maps.vectorizer import Vectorizer


def test_context_assigns_an_ambiguous_word_to_different_cells(build_index):
    rng = random.Random(0)
    senses = [TOPICS[topic].replace(" bank", "").split() for topic in ("rivers", "money")]
    texts = [" ".join(rng.choices([*senses[n % 2], "bank"], k=20)) for n in range(200)]
    index = build_index([{"text": text} for text in texts], word_map_size=(3, 3))
    snapshot = index.get_searcher().snapshot
    word_map = snapshot.word_map

    def assign_middle_word(triplet):
        content = snapshot.analyze_texts([triplet])
        term_ids = Vectorizer(word_map).get_term_ids(content)
        cells, _ = word_map.assign_cells(term_ids, content.flags, content.offsets)
        return cells[1]

    bank_cells = np.array([*map(assign_middle_word, ["otter bank trout", "loan bank audit"])])
    sense_cells = np.array([*map(assign_middle_word, ["otter otter otter", "loan loan loan"])])
    assert bank_cells[0] != bank_cells[1]
    codebook = word_map.codebook.to_floats()
    assert (codebook[bank_cells] @ codebook[sense_cells].T).argmax(axis=0).tolist() == [0, 1]


def test_embedding_is_the_centered_projection_of_the_fingerprint(index):
    snapshot = index.get_searcher().snapshot
    word_map, vectorizer = snapshot.word_map, Vectorizer(snapshot.word_map)

    def normalize_vector(vector):
        return vector / np.linalg.norm(vector)

    # One vectorizer for both texts, whose vocabularies differ.
    for text in "otter otter trout qqzz river", "violin piano budget":
        content = snapshot.analyze_texts([text])
        fingerprint = Vectorizer(word_map).compute_fingerprint(content)
        projection = normalize_vector(fingerprint @ word_map.codebook.to_floats())
        document = normalize_vector(projection - word_map.mean_embedding)
        query = normalize_vector(projection - 0.4 * word_map.mean_embedding)
        assert vectorizer.embed_content(content)[0] == pytest.approx(document, abs=1e-6)
        query_embedding, _ = vectorizer.embed_query(
            content.term_hashes, np.ones(len(content.term_hashes), np.float32), content.term_ids
        )
        assert query_embedding == pytest.approx(query, abs=1e-6)
        (combined,) = vectorizer.embed_content(content, np.array([[0, 5]], np.float32))
        assert combined == pytest.approx(normalize_vector(np.append(document, [0, 1.2])), abs=1e-6)


@pytest.mark.parametrize("map_size", [None, (1, 1), (1, 40), (40, 1), (30, 41)])
def test_regions_are_connected_and_nested(build_index, map_size):
    snapshot = build_index(make_documents(1000), map_size=map_size).get_searcher().snapshot
    regions, grid = snapshot.regions, snapshot.document_map.grid
    assert map_size in (None, tuple(grid))
    cells, directions = np.nonzero(grid.get_neighbors() >= 0)
    neighbors = grid.get_neighbors()[cells, directions]
    for level, cell_regions in enumerate(regions.cell_regions):
        internal_mask = cell_regions[cells] == cell_regions[neighbors]
        edges = cells[internal_mask], neighbors[internal_mask]
        graph = sparse.coo_array((np.ones(internal_mask.sum()), edges), (grid.cell_count,) * 2)
        assert set(cell_regions) == set(range(*regions.level_offsets[level : level + 2]))
        assert connected_components(graph)[0] == len(set(cell_regions))
        if level:
            assert (regions.get_parents()[cell_regions] == regions.cell_regions[level - 1]).all()
    assert map_size is not None or len(regions.cell_regions) > 1


def test_regions_are_pure_and_labeled_with_their_subject(index):
    labeled_subjects = set()
    for topic in index.topics():
        subjects = [index.get(id).metadata["topic"] for id in topic.members]
        majority = max(TOPICS, key=subjects.count)
        assert subjects.count(majority) >= 0.9 * topic.size
        assert topic.keywords[0].lower().split()[0] in TOPICS[majority].split()
        labeled_subjects.add(majority)
    assert labeled_subjects == set(TOPICS)


def test_labels_are_surface_forms_without_numbers_or_stop_words(build_index):
    documents = [
        Document(d.id, f"{d.text} Studies 2024 x {n % 6}7.", f"Re: {d.title}" if n % 6 else d.title)
        for n, d in enumerate(make_documents(900))
    ]
    empty = [Document(f"none{n}", text) for n, text in enumerate(["", "the of", "!!!"] * 10)]
    regions = build_index(documents + empty).get_searcher().snapshot.regions
    words = {word.strip(".") for d in documents for word in f"{d.title} {d.text}".lower().split()}
    allowed = {word for word in words if word.isalpha()} - {"x", "the", "of", "and", "a", "in"}
    for label in set(regions.labels.to_list()) - {NO_LABEL}:
        assert label.strip() and set(label.lower().replace(",", "").split()) <= allowed
    assert set(" ".join(regions.keywords.to_list()).lower().split()) <= allowed


def test_collection_without_words_gets_the_fallback_label(build_index):
    index = build_index([Document("a", "!!!"), Document("b", "")])
    assert {topic.label for topic in index.topics()} == {NO_LABEL}


def test_repeated_title_does_not_become_a_label(build_index):
    documents = make_documents(600)
    for position in range(0, 600, 12):  # half of the documents about rivers
        documents[position] = Document(
            str(position), documents[position].text, "Re: Grumpy Nonsense"
        )
    labels = " ".join(topic.label for topic in build_index(documents).topics())
    assert "Grumpy" not in labels and set(labels.lower().split()) & set(TOPICS["rivers"].split())


def test_one_and_two_threads_write_the_same_files(build_index, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MIN_SHARD_BYTES", 2**16)
    for document in make_documents(1500):
        (tmp_path / f"{document.id}.txt").write_text(document.text)
    results = []
    for thread_count in "12":
        monkeypatch.setenv("WEBSOM_THREADS", thread_count)
        index = build_index(tmp_path)
        assert index.info()["segments"] > 1
        files = {path.name: path.read_bytes() for path in index.path.iterdir()}
        results.append((files, [hit.to_dict() for hit in index.search("otter budget", 50)]))
    assert results[0] == results[1]


def test_kernels_run_without_a_writable_cache_directory(tmp_path):
    # Permissions do not restrict root, so the only cache path is one below a regular file.
    (tmp_path / "file").touch()
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    script = (
        "import websom.index, websom.indexing.writer, websom.analysis.tokenizer as tokenizer;"
        "print(tokenizer.split_words('an otter!'), tokenizer.find_token_spans.stats.cache_path)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert process.stdout == "['an', 'otter'] None\n", process.stderr
    assert "Compiling" in process.stderr
