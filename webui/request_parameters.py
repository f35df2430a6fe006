"""Parsing and validation of HTTP request parameters, and the server's request limits."""

from collections.abc import Collection
from functools import cached_property

from flask import g, request
from werkzeug.exceptions import ServiceUnavailable

from websom import Hit, InputError
from websom.explore import DocumentView, Selection, TextQuery
from websom.search import SEARCH_MODES, SearchFilter, SearchRequest, SimilarTo

from .app_state import get_app_state

MAX_PARAMETER_LENGTH = 10_000
MAX_PARAMETER_REPEATS = 50
MAX_HITS = 1000
MAX_PASSAGE_NUMBER = 2**31
MAX_BODY_BYTES = 2**18
TOPIC_FIELD, TAG_FIELD = "_topic", "_tag"
QUERY_PARAMETERS = ("q", "mode", "fuzzy")
FILTER_PARAMETERS = ("where", "require", "exclude")
SELECTION_PARAMETERS = (*FILTER_PARAMETERS, "area")
RESULT_SET_PARAMETERS = (*QUERY_PARAMETERS, *SELECTION_PARAMETERS)

_REPEATABLE_PARAMETERS = (*FILTER_PARAMETERS, "field")
_BOOLEANS = {"0": False, "false": False, "1": True, "true": True}
_MAX_INT_DIGITS = 11


class RequestParameters:
    """The parameters of the current request: its query string, plus the form of a POST.

    Each getter raises `InputError` for an invalid value, or one over `MAX_PARAMETER_LENGTH`.

    Args:
        allowed_names: If given, any other parameter is an error, and so is a repeated one that
            takes a single value.
        repeatable_names: Further parameters among `allowed_names` that can be repeated.

    Attributes:
        values: All values of each parameter, except the access token.
        atlas: The latest commit when the request began. The whole response is read from it.
        version: `atlas.version` when the request began.

    Raises:
        InputError: A POST body is not a form, or a parameter violates `allowed_names`.
        StoreError: The index cannot be read.
    """

    def __init__(
        self, allowed_names: Collection[str] | None = None, repeatable_names: Collection[str] = ()
    ) -> None:
        is_post = request.method == "POST"
        self.values: dict[str, list[str]] = dict(
            (request.values if is_post else request.args).lists()
        )
        self.values.pop("token", None)
        if is_post and request.content_length and not request.form:
            raise InputError("a POST must send its parameters as a form")
        if allowed_names is not None:
            self._validate_names(allowed_names, (*_REPEATABLE_PARAMETERS, *repeatable_names))
        self.atlas = get_app_state().index.atlas()
        # Read before any content, so that the response is never older than its version header.
        self.version = g.version = self.atlas.version

    def get_string(self, name: str) -> str:
        """Return the last value of the parameter `name`, or "" if it is absent."""
        return _validate_length(name, self.values[name][-1]) if name in self.values else ""

    def get_required_string(self, name: str) -> str:
        """Return the last value of the parameter `name`, which must be present."""
        if name not in self.values:
            raise InputError(f"the required parameter {name} is missing")
        return self.get_string(name)

    def get_strings(self, name: str, max_count: int = MAX_PARAMETER_REPEATS) -> list[str]:
        """Return the distinct non-empty values of the repeatable parameter `name`."""
        values = self.values.get(name, [])
        if len(values) > max_count:
            raise InputError(
                f"{name} can be given at most {max_count:,} times, got {len(values):,}"
            )
        return [_validate_length(name, value) for value in dict.fromkeys(values) if value]

    def get_int(self, name: str, default: int, minimum: int = 1, maximum: int = MAX_HITS) -> int:
        """Return `name` as an integer from `minimum` to `maximum`, or `default` if it is empty."""
        text = self.get_string(name)
        if not text:
            return default
        is_integer = text.isascii() and text.isdigit() and len(text) <= _MAX_INT_DIGITS
        if not (is_integer and minimum <= int(text) <= maximum):
            raise InputError(
                f"{name} must be an integer from {minimum} to {maximum:,}, got {text[:40]!r}"
            )
        return int(text)

    def get_floats(self, name: str, count: int) -> list[float]:
        """Return the required parameter `name` as exactly `count` comma-separated numbers."""
        text = self.get_required_string(name)
        try:
            numbers = list(map(float, text.split(",")))
        except ValueError:
            numbers = []
        if len(numbers) != count:
            expected = "a number" if count == 1 else f"{count} comma-separated numbers"
            raise InputError(f"{name} must be {expected}, got {text[:60]!r}")
        return numbers

    def get_bool(self, name: str, default: bool = False) -> bool:
        """Return the parameter `name` as a boolean, or `default` if it is empty."""
        text = self.get_string(name).lower()
        if not text:
            return default
        if text not in _BOOLEANS:
            raise InputError(f"{name} must be true or false, got {text[:40]!r}")
        return _BOOLEANS[text]

    def get_choice[Choice: str](self, name: str, choices: tuple[Choice, ...]) -> Choice:
        """Return the parameter `name` as one of `choices`, the first of which is the default."""
        text = self.get_string(name) or choices[0]
        for choice in choices:
            if choice == text:
                return choice
        expected = f"{', '.join(choices[:-1])} or {choices[-1]}"
        raise InputError(f"{name} must be {expected}, got {text[:40]!r}")

    @property
    def fuzzy(self) -> bool:
        """The `fuzzy` parameter: whether a query may have typos and an unfinished last word."""
        return self.get_bool("fuzzy", True)

    @cached_property
    def search_filter(self) -> SearchFilter:
        """The filter of the `where`, `require`, `exclude` and `area` parameters."""
        return SearchFilter.from_arguments(
            where=self.get_strings("where"),
            require=self.get_strings("require"),
            exclude=self.get_strings("exclude"),
            area=self.get_string("area"),
        )

    @cached_property
    def text_query(self) -> TextQuery | None:
        """The query of the `q`, `mode` and `fuzzy` parameters, or None if `q` is blank."""
        query = TextQuery(
            self.get_string("q").strip(), self.get_choice("mode", SEARCH_MODES), self.fuzzy
        )
        return query if query.text else None

    @cached_property
    def selection(self) -> Selection:
        """The documents that pass `search_filter` and are results of `text_query`."""
        return self.atlas.select(self.search_filter, self.text_query)

    def build_search_request(
        self, query: str | SimilarTo, k: int, group: bool, passages: bool = False
    ) -> SearchRequest:
        """Build a search request with this HTTP request's filter, `mode` and `fuzzy`.

        Args:
            query: A text query, or the document to find similar ones to.
            k: The number of hits.
            group: Whether to collapse duplicates, and passages of one file, into one hit.
            passages: Whether to return passages, several of one document if they are the best.

        Returns:
            The request to pass to `atlas.searcher`.

        Raises:
            InputError: `mode`, `fuzzy` or a filter parameter is invalid.
        """
        mode = self.get_choice("mode", SEARCH_MODES)
        return SearchRequest(
            query,
            k=k,
            mode=mode,
            filter=self.search_filter,
            group=group,
            fuzzy=self.fuzzy,
            passages=passages,
        )

    def select_tag(self, tag: str) -> Selection:
        """Return all documents that have `tag`."""
        return self.atlas.select(SearchFilter.from_arguments({TAG_FIELD: tag}))

    def rank_by_tag(self, tag: str, k: int) -> list[Hit]:
        """Return the `k` selected documents that are most like all those that have `tag`.

        Raises:
            InputError: No document has `tag`.
            ServiceUnavailable: There was a commit since the request began.
        """
        if not (example_ids := self.select_tag(tag).get_ids()):
            raise InputError(f"no document has the tag {tag[:200]!r}")
        index = get_app_state().index
        if self.selection.area:
            hits = index.rank_by_examples(example_ids, (), k, {"_id": self.selection.get_ids()})
        else:
            where, require, exclude = map(self.get_strings, FILTER_PARAMETERS)
            hits = index.rank_by_examples(
                example_ids, (), k, where, require=require, exclude=exclude
            )
        if index.atlas() is not self.atlas:  # the hits' doc ids may be of the newer commit
            raise ServiceUnavailable("the index changed during this request", retry_after=1)
        return hits

    def get_document_view(self, id: str, query: str) -> DocumentView:
        """Return `Atlas.get_document_view` with this HTTP request's `mode` and `fuzzy`."""
        mode = self.get_choice("mode", SEARCH_MODES)
        return self.atlas.get_document_view(id, query, mode, self.fuzzy)

    def _validate_names(
        self, allowed_names: Collection[str], repeatable_names: Collection[str]
    ) -> None:
        for name, values in self.values.items():
            if name not in allowed_names:
                expected = ", ".join(allowed_names) or "no parameters"
                raise InputError(f"unknown parameter {name[:40]!r}; this route takes {expected}")
            if len(values) > 1 and name not in repeatable_names:
                raise InputError(f"{name} must be given at most once, got {len(values):,} values")


def _validate_length(name: str, value: str) -> str:
    if len(value) > MAX_PARAMETER_LENGTH:
        raise InputError(
            f"{name} must have at most {MAX_PARAMETER_LENGTH:,} characters, got {len(value):,}"
        )
    return value
