"""The indexes in tests/stored, and what is recorded about each.

Once a format version is released, archive its indexes with

    python tests/stored_indexes.py /tmp/fixture

The argument is a new working directory. Its path ends up in the manifests, so choose a neutral one.
An existing archive is never written again.
"""

import hashlib
import json
import shutil
import sys
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
from helpers import TOPICS, make_documents

from websom import Document, Index
lazy from websom.store.directory import IndexDirectory
lazy from websom.store.snapshot import Snapshot

STORED_DIRECTORY = Path(__file__).with_name("stored")
QUERIES = ["otter in the river", "yeast dough", "the budget for a rocket launch"]
SEARCH_MODES = ["hybrid", "map", "words"]


def write_jsonl(path, documents):
    rows = [{"id": d.id, "title": d.title, "text": d.text, **d.metadata} for d in documents]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def build_deletions_index(sources, path):
    """Several segments, with deletions, tombstones, a superseded document and prefixed ids."""
    notes = sources / "notes"
    notes.mkdir()
    write_jsonl(notes / "a.jsonl", make_documents(60))
    for position, document in enumerate(make_documents(6, seed=1)):
        (notes / f"note{position}.txt").write_text(document.text)
    (notes / "broken.docx").write_text("not a zip file")
    write_jsonl(notes / "b.jsonl", [Document("d0x0001", "An otter with a conflicting id.")])
    index = Index.build(notes, path)

    rows = [*make_documents(7, seed=2), Document("shared", "The first edition of the almanac.")]
    write_jsonl(sources / "first.jsonl", rows)
    index.update(sources / "first.jsonl")
    write_jsonl(sources / "second.jsonl", [Document("shared", "The second edition of the atlas.")])
    index.update(sources / "second.jsonl", replace=True)
    index.add(make_documents(5, seed=3))
    index.retrain()
    index.add(make_documents(5, seed=4))
    index.add(make_documents(2, seed=5))

    removed_ids = ["d0x0007", "note2.txt", "d2x0003", "d3x0001", "d4x0002"]
    index.remove(removed_ids)
    (notes / "note4.txt").unlink()
    index.update()
    return index, [*removed_ids, "note4.txt"]


def build_passages_index(sources, path):
    """Files that are split into passages."""
    for seed, topic in enumerate(TOPICS):
        paragraphs = [document.text for document in make_documents(6, seed, [topic])]
        (sources / f"{topic}.md").write_text("\n\n".join([f"# On {topic}", *paragraphs]))
    index = Index.build(sources, path, split=80)
    removed_ids = [index.ids()[3]]
    index.remove(removed_ids)
    return index, removed_ids


def build_vectors_index(sources, path):
    """Documents with precomputed vectors, in two segments."""
    vectors = np.random.default_rng(0).normal(size=(48, 8))
    documents = [replace(d, vector=v) for d, v in zip(make_documents(48), vectors, strict=True)]
    index = Index.build(documents[:42], path)
    index.add(documents[42:])
    index.remove("d0x0005")
    return index, ["d0x0005"]


def build_metadata_index(sources, path):
    """Dates and nested metadata, in enough volume to train a compression dictionary."""
    documents = []
    for position, document in enumerate(make_documents(130)):
        metadata = {
            **document.metadata,
            "published": date(2020 + position % 4, 1 + position % 12, 1 + position % 28),
            "updated": datetime(2024, 5, 1, position % 24, 30, tzinfo=UTC),
            "rating": position % 7 / 2,
            "is_draft": position % 5 == 0,
            "editor": None,
            "author": {"name": f"Zoë {position % 9}", "address": {"city": "Tromsø", "floor": 2}},
            "revisions": [
                {"number": number, "status": "checked", "comment": "spelling and layout"}
                for number in range(5 + position % 3)
            ],
        }
        documents.append(replace(document, metadata=metadata))
    index = Index.build(documents, path)
    index.remove("d0x0011")
    return index, ["d0x0011"]


# Each index's builder, and the filters whose results are recorded.
SCENARIOS = {
    "deletions": (build_deletions_index, [{"topic": "rivers"}, {"year": {"gt": 2020}}]),
    "passages": (build_passages_index, [{"source": "rivers.md"}]),
    "vectors": (build_vectors_index, [{"year": 2015}]),
    "metadata": (
        build_metadata_index,
        [
            {"published": {"gt": "2022-06-01"}},
            {"updated": {"gt": "2024-05-01T12:00:00+00:00"}},
            {"author.name": "Zoë 3"},
            {"revisions.number": 6},
            {"is_draft": True},
            {"rating": {"gt": 2.0}},
        ],
    ),
}


def read_vectors(index):
    snapshot = Snapshot.open_latest(IndexDirectory(index.path))
    return snapshot.get_vectors(snapshot.get_doc_ids(index.ids()))


def record_documents(index):
    """Return every attribute of every document, in JSON types."""
    return {
        d.id: [d.title, d.text, d.metadata, d.file, list(d.pages), d.first_page, d.parent]
        for d in map(index.get, index.ids())
    }


def record_content(index):
    """Return what the index stores, which must read back exactly on any machine."""
    info = index.info()
    sources = [[source["documents"], source["options"]] for source in info["sources"]]
    return {
        "documents": record_documents(index),
        "vector_checksums": [hashlib.sha256(row).hexdigest()[:16] for row in read_vectors(index)],
        "positions": index.positions(index.ids()).tolist(),
        "map_version": index.map_version,
        "topics": [topic.label for topic in index.topics()],
        "info": info | {"sources": sources},
    }


def record_hits(index, scenario):
    """Return the ids and scores of several searches, whose rounding depends on the CPU."""
    searches = {
        f"{mode}: {query}": index.search(query, 5, mode)
        for query in QUERIES
        for mode in SEARCH_MODES
    }
    searches["grouped"] = index.search(QUERIES[0], 5, group=True)
    searches["similar"] = index.similar(index.ids()[0], 5)
    for where in SCENARIOS[scenario][1]:
        searches[f"where {where}"] = index.search(QUERIES[0], 5, where=where)
    if scenario == "vectors":
        searches["vector"] = index.search_vector(np.arange(8.0), 5)
    return {name: [[hit.id, hit.score] for hit in hits] for name, hits in searches.items()}


def write_archives(working_directory):
    for scenario, (build_index, _) in SCENARIOS.items():
        root = working_directory / scenario
        (root / "sources").mkdir(parents=True)
        index, removed_ids = build_index(root / "sources", root / "index")
        expected = {
            "content": record_content(index),
            "hits": record_hits(index, scenario),
            "removed_ids": removed_ids,
        }
        (root / "expected.json").write_text(json.dumps(expected))
        archive_path = STORED_DIRECTORY / f"format-{index.info()['format']}-{scenario}.zip"
        if not archive_path.exists():
            shutil.make_archive(archive_path.with_suffix(""), "zip", root)


if __name__ == "__main__":
    write_archives(Path(sys.argv[1]))
