"""Retrieval runs: index a test collection, and search it for each of its queries."""

import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

from websom.document import Document
from websom.evaluation.collection import JudgedCollection
from websom.evaluation.metrics import Run, ScoredDocuments
from websom.index import Index
from websom.search.hits import Hit
from websom.search.request import Reranker, SearchMode

RUN_DEPTH = 1000  # hits for each query, the TREC convention for MAP


def run_queries(
    collection: JudgedCollection,
    modes: Sequence[SearchMode],
    rerank: Reranker = False,
    **build_options: Any,
) -> dict[SearchMode, Run]:
    """Build a temporary index of `collection`, and run its queries in each mode.

    Args:
        collection: The documents and queries.
        modes: The search modes.
        rerank: As for `Index.search`.
        **build_options: Keyword arguments for `Index.build`.

    Returns:
        For each mode, a run with up to `RUN_DEPTH` hits for each query. As in BEIR, a document
        that has its query's id is left out, unless it is judged relevant to that query.

    Raises:
        InputError: If the corpus is malformed or empty, or an option is invalid.
    """
    original_ids: dict[str, str] = {}

    def iter_anonymized_documents() -> Iterator[Document]:
        """Replace the ids, which are searchable, with ones that no query matches."""
        for document in collection.documents:
            anonymous_id = f"row{len(original_ids):012}"
            original_ids[anonymous_id] = document.id
            yield Document(anonymous_id, document.text, document.title)

    def convert_hits(query_id: str, hits: list[Hit]) -> ScoredDocuments:
        is_own_answer = collection.qrels.get(query_id, {}).get(query_id, 0) > 0
        scored = ((original_ids[hit.id], hit.score) for hit in hits)
        return [(id, score) for id, score in scored if id != query_id or is_own_answer][:RUN_DEPTH]

    def run_mode(index: Index, mode: SearchMode) -> Run:
        results = index.search_many(collection.queries.values(), RUN_DEPTH + 1, mode, rerank=rerank)
        return {
            query_id: convert_hits(query_id, hits)
            for query_id, hits in zip(collection.queries, results, strict=True)
        }

    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        Index.build(iter_anonymized_documents(), directory, **build_options) as index,
    ):
        return {mode: run_mode(index, mode) for mode in modes}
