"""Ranking metrics and run files, as trec_eval defines them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from websom.errors import InputError

ScoredDocuments = Sequence[tuple[str, float]]  # (document id, score), in any order
Run = Mapping[str, ScoredDocuments]  # by query id

_METRIC_NAMES = "ndcg@10", "map", "recall@100"


def compute_metrics(run: Run, qrels: Mapping[str, Mapping[str, int]]) -> dict[str, float]:
    """Compute nDCG@10, MAP and recall@100.

    Args:
        run: Each query's hits. A judged query without hits scores 0.
        qrels: The grades by query id and document id. A positive grade means relevant.

    Returns:
        The means over all queries in `qrels`, under the keys "ndcg@10", "map" and "recall@100".

    Raises:
        InputError: If `qrels` is empty, or a query has two hits for one document.
    """
    if not qrels:
        raise InputError("qrels contains no judged queries")
    query_metrics = [
        _compute_query_metrics(_sort_hits(query_id, run.get(query_id, ())), grades)
        for query_id, grades in qrels.items()
    ]
    means = map(fmean, zip(*query_metrics, strict=True))
    return dict(zip(_METRIC_NAMES, means, strict=True))


def write_trec_run(path: str | Path, run: Run, tag: str) -> None:
    """Write a TREC run file, with the columns query id, Q0, document id, rank, score and tag.

    Args:
        path: The file to write.
        run: Each query's hits.
        tag: The name of the run.

    Raises:
        InputError: If `tag` or an id is empty or contains whitespace, a query has two hits for one
            document, or the file cannot be written.
    """
    document_ids = (document_id for hits in run.values() for document_id, _ in hits)
    for value in (tag, *run, *document_ids):
        if value.split() != [value]:
            raise InputError(
                f"a TREC run file cannot contain {value!r}: whitespace separates its columns"
            )
    lines = [
        f"{query_id} Q0 {document_id} {rank} {float(score)!r} {tag}\n"
        for query_id, hits in run.items()
        for rank, (document_id, score) in enumerate(_sort_hits(query_id, hits), 1)
    ]
    try:
        Path(path).write_text("".join(lines), encoding="utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _sort_hits(query_id: str, hits: ScoredDocuments) -> ScoredDocuments:
    """Sort as trec_eval does: by float32 score, then by document id, both descending."""
    if len(dict(hits)) < len(hits):
        raise InputError(f"the hits for query {query_id!r} contain a document twice")
    return sorted(hits, key=lambda hit: (float(np.float32(hit[1])), hit[0]), reverse=True)


def _compute_query_metrics(
    sorted_hits: ScoredDocuments, grades: Mapping[str, int]
) -> tuple[float, float, float]:
    """Return one query's nDCG@10, average precision and recall@100."""
    relevant_grades = {document_id: grade for document_id, grade in grades.items() if grade > 0}
    if not relevant_grades:
        return 0.0, 0.0, 0.0
    gains = [relevant_grades.get(document_id, 0) for document_id, _ in sorted_hits]
    ideal_gains = sorted(relevant_grades.values(), reverse=True)
    relevant_ranks = [rank for rank, gain in enumerate(gains, 1) if gain]
    precisions = (hit_count / rank for hit_count, rank in enumerate(relevant_ranks, 1))
    ndcg = _compute_dcg(gains[:10]) / _compute_dcg(ideal_gains[:10])
    average_precision = sum(precisions) / len(relevant_grades)
    recall = sum(rank <= 100 for rank in relevant_ranks) / len(relevant_grades)
    return ndcg, average_precision, recall


def _compute_dcg(gains: Iterable[int]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
