"""Helpers for the tests of source synchronization."""

import json

from helpers import make_documents


def write_rows(path, texts_by_id):
    """Write a JSON Lines file with the columns "id" and "text", and return `path`."""
    path.parent.mkdir(exist_ok=True)
    rows = ({"id": id, "text": text} for id, text in texts_by_id.items())
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_documents(path, documents):
    """Write the id, title and text of `documents` as JSON Lines, and return `path`."""
    rows = ({"id": d.id, "title": d.title, "text": d.text} for d in documents)
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def make_texts(count):
    """Return `count` synthetic texts by id."""
    return {document.id: document.text for document in make_documents(count)}


def search_ids(index, query):
    """Return the sorted ids of the BM25 hits for `query`."""
    return sorted(hit.id for hit in index.search(query, mode="words"))


def get_counts(report):
    """Return the numbers of added, changed and removed documents."""
    return report.added, report.changed, report.removed
