"""Loading of a test collection in the BEIR layout: a corpus, queries and qrels."""

import csv
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from websom.document import Document
from websom.errors import InputError


class JudgedCollection(NamedTuple):
    """A test collection.

    Attributes:
        documents: The corpus, which is streamed from its file on each iteration.
        queries: The text of each judged query, by query id.
        qrels: The relevance grades, by query id and document id.
    """

    documents: Iterable[Document]
    queries: dict[str, str]
    qrels: dict[str, dict[str, int]]


def load_collection(directory: Path, split: str = "test") -> JudgedCollection:
    """Load a collection's queries and qrels. The corpus is read lazily.

    Args:
        directory: A directory with corpus.jsonl, queries.jsonl and qrels/SPLIT.tsv.
        split: The name of the qrels file, without its suffix.

    Returns:
        The collection, with only the queries that `split` judges.

    Raises:
        InputError: If a file is missing or malformed, or a judged query has no text.
    """
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    for name in ("corpus.jsonl", "queries.jsonl", "qrels"):
        if not (directory / name).exists():
            raise InputError(f"{directory} is not a BEIR directory: it has no {name}")
    qrels_paths = {path.stem: path for path in sorted((directory / "qrels").glob("*.tsv"))}
    if split not in qrels_paths:
        available = f"; its splits are {', '.join(qrels_paths)}" if qrels_paths else ""
        raise InputError(f"{directory} has no qrels/{split}.tsv{available}")
    qrels = _read_qrels(qrels_paths[split])
    all_queries = _JsonlDocuments(directory / "queries.jsonl")
    query_texts = {query.id: query.text for query in all_queries if query.id in qrels}
    for query_id in qrels:
        if query_id not in query_texts:
            raise InputError(
                f"{qrels_paths[split]} judges query {query_id!r}, which is not in queries.jsonl"
            )
    queries = {query_id: query_texts[query_id] for query_id in qrels}
    return JudgedCollection(_JsonlDocuments(directory / "corpus.jsonl"), queries, qrels)


@dataclass(frozen=True)
class _JsonlDocuments:
    """A re-iterable view of a BEIR corpus or queries file."""

    path: Path

    def __iter__(self) -> Iterator[Document]:
        for location, line in _iter_lines(self.path):
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{location}: not valid JSON") from error
            match record:
                case {"_id": str() | int() as id, "text": str() | None as text}:
                    yield Document(str(id), text or "", str(record.get("title") or ""))
                case _:
                    raise InputError(f'{location}: expected an object with "_id" and "text"')


def _read_qrels(path: Path) -> dict[str, dict[str, int]]:
    qrels: dict[str, dict[str, int]] = {}
    for index, (location, line) in enumerate(_iter_lines(path)):
        try:
            query_id, document_id, grade_text = next(csv.reader([line], delimiter="\t"))
            if index == 0 and grade_text.strip().isalpha():  # the header is optional
                continue
            grade = int(grade_text)
        except (ValueError, csv.Error) as error:
            raise InputError(
                f"{location}: expected a query id, a document id and an integer grade, "
                "separated by tabs"
            ) from error
        qrels.setdefault(query_id, {})[document_id] = grade
    if not qrels:
        raise InputError(f"{path} contains no judgments")
    return qrels


def _iter_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the location, for error messages, and the text of each non-blank line."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line_number, line in enumerate(file, 1):
                if not line.isspace():
                    yield f"{path}, line {line_number}", line
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
