"""Search: every interface builds a `SearchRequest` and passes it to `Searcher.search`."""

lazy from websom.search.conditions import ConditionError
lazy from websom.search.request import (
    SEARCH_MODES,
    NearVector,
    SearchFilter,
    SearchMode,
    SearchRequest,
    SimilarTo,
)
lazy from websom.search.searcher import Searcher

__all__ = [
    "SEARCH_MODES",
    "ConditionError",
    "NearVector",
    "SearchFilter",
    "SearchMode",
    "SearchRequest",
    "Searcher",
    "SimilarTo",
]
