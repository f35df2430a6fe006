"""The search request that Python, the command line and HTTP all build."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from websom.errors import InputError
from websom.maps.encoders import PairScorer
from websom.search.conditions import Condition, Where, parse_conditions
from websom.validation import OneOrMoreStrings, validate_int, validate_strings

SearchMode = Literal["hybrid", "map", "words"]
SEARCH_MODES: tuple[SearchMode, ...] = get_args(SearchMode)
Reranker = bool | str | PairScorer


class SearchFilter(NamedTuple):
    """Hard constraints, all of which a hit must meet. It is hashable, so its result is cached.

    Attributes:
        conditions: Conditions on metadata and virtual fields.
        require, exclude: Words or phrases that a document must hold, and must not hold.
        area: A part of the document map, as `search.areas` parses it, or "".
    """

    conditions: tuple[Condition, ...] = ()
    require: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    area: str = ""

    @classmethod
    def from_arguments(
        cls,
        where: Where | None = None,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        area: str = "",
    ) -> SearchFilter:
        """Parse the arguments that docs/filters.md describes.

        Raises:
            InputError: A condition is malformed, or a phrase is not a string.
        """
        return cls(
            parse_conditions(where) if where else (),
            tuple(validate_strings("require", require)) if require else (),
            tuple(validate_strings("exclude", exclude)) if exclude else (),
            area,
        )

    @property
    def is_empty(self) -> bool:
        return not any(self)

    @property
    def field_names(self) -> list[str]:
        return [condition.field for condition in self.conditions]

    def without_field(self, name: str) -> SearchFilter:
        return self._replace(conditions=tuple(c for c in self.conditions if c.field != name))

    def without_area(self) -> SearchFilter:
        return self.with_area("")

    def with_area(self, area: str) -> SearchFilter:
        return self._replace(area=area)


NO_FILTER = SearchFilter()


class SimilarTo(NamedTuple):
    """A more-like-this query: the nearest documents to the one with this id, without itself."""

    id: str


class NearVector(NamedTuple):
    """A query for the nearest documents to an embedding, or to an encoder's vector alone."""

    vector: Any


@dataclass(slots=True)
class SearchRequest:
    """One search.

    Attributes:
        query: A description, a document or a vector.
        k: The maximum number of hits.
        mode: The ranking function for a description.
        filter: The constraints, which apply before the cut to `k`.
        group: Whether to collapse near copies, and the parts of a split file, into one hit.
        rerank: A cross-encoder for the top hits of a description; True for the default one.
        fuzzy: Whether `hybrid` and `map` mode tolerate typos and an unfinished last word.
        passages: Whether to return passages, several of one document if they are the best.
        max_candidates: About how many documents a vector query scores; None for the default.

    Raises:
        InputError: `k`, `mode` or `max_candidates` is invalid.
    """

    query: str | SimilarTo | NearVector
    k: int = 10
    mode: SearchMode = "hybrid"
    filter: SearchFilter = NO_FILTER
    group: bool = False
    rerank: Reranker = False
    fuzzy: bool = True
    passages: bool = False
    max_candidates: int | None = None

    def __post_init__(self) -> None:
        if self.mode not in SEARCH_MODES:
            raise InputError(f"mode must be hybrid, map or words, got {self.mode!r}")
        self.k = validate_int("k", self.k)
        if self.max_candidates is not None:
            self.max_candidates = validate_int("candidates", self.max_candidates)
