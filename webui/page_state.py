"""The state of the page, which is its URL and one commit, and the links that change it.

`static/url_state.js` groups the parameters in the same way.
"""

from collections.abc import Sequence
from functools import cached_property
from urllib.parse import urlencode

from flask import request

from websom import Hit, InputError, UnknownIdError
from websom.explore import DocumentView, TextQuery, Topic
from websom.search import SEARCH_MODES

from .app_state import get_app_state
from .request_parameters import (
    MAX_PARAMETER_LENGTH,
    QUERY_PARAMETERS,
    SELECTION_PARAMETERS,
    TAG_FIELD,
    TOPIC_FIELD,
    RequestParameters,
)

type Change = str | int | Sequence[str] | None

SEARCH_PARAMETERS = (*QUERY_PARAMETERS, "like", "like-tag", *SELECTION_PARAMETERS)
_LIST_PARAMETERS = ("k", "unfold")
_READER_PARAMETERS = ("doc", "passage", "start", "stop")
_DISPLAY_PARAMETERS = ("sort", "expand", "time", "tag")
_CLOSE_READER: dict[str, Change] = dict.fromkeys(_READER_PARAMETERS)
_NO_EXAMPLES: dict[str, Change] = {"like": None, "like-tag": None}
_HITS_PER_PAGE = 20
_DEFAULT_TAG = "keep"


class PageState(RequestParameters):
    """The parsed URL of a page or of one of its fragments.

    An invalid parameter does not raise: it is stored in `error`, so that the page can offer links
    that remove it. A document that is no longer in the index is no error.

    Attributes:
        title: The collection's name.
        error: The error for an invalid parameter, if any. Later attributes may then be defaults.
        query: The `q` parameter. A `like_document` or a `like_tag` suspends it.
        mode: The search mode.
        k: The number of hits to list.
        like_document: The document that the `like` parameter names, if it exists.
        like_tag: The `like-tag` parameter if a document has that tag, or else "".
    """

    search_parameters = SEARCH_PARAMETERS
    selection_parameters = SELECTION_PARAMETERS
    max_query_length = MAX_PARAMETER_LENGTH
    hits_per_page = _HITS_PER_PAGE

    def __init__(self) -> None:
        super().__init__()
        self.title = get_app_state().title or self.atlas.name
        self.error: InputError | None = None
        self.query = ""
        self.mode = SEARCH_MODES[0]
        self.k = _HITS_PER_PAGE
        self.like_document: DocumentView | None = None
        self.like_tag = ""
        try:
            self.parse_parameters()
        except InputError as error:
            self.error = error

    def parse_parameters(self) -> None:
        """Set the attributes, or raise `InputError`. A subclass adds its own parameters."""
        self.query = self.get_string("q").strip()
        self.mode = self.get_choice("mode", SEARCH_MODES)
        self.k = self.get_int("k", _HITS_PER_PAGE)
        self.get_bool("fuzzy")
        self.like_document = self.find_document("like")
        if (tag := self.get_string("like-tag")) and self.select_tag(tag).doc_count:
            self.like_tag = tag
        self.atlas.select(self.search_filter, self.text_query)

    def find_document(self, name: str, query: TextQuery | None = None) -> DocumentView | None:
        """Return the document whose id is the parameter `name`, or None if there is none."""
        if not (id := self.get_string(name)):
            return None
        try:
            return self.atlas.get_document_view(id, *(query or ()))
        except UnknownIdError:
            return None

    @cached_property
    def text_query(self) -> TextQuery | None:
        """The query of the selection. There is none while documents are ranked by an example."""
        return None if self.like_document or self.like_tag else super().text_query

    @property
    def date_field(self) -> str:
        """The field of the timeline and the trends: `time`, or the first date field, or ""."""
        fields = self.atlas.date_fields
        field = self.get_string("time")
        return field if field in fields else next(iter(fields), "")

    @cached_property
    def can_edit(self) -> bool:
        """Whether this client may edit tags and topic names."""
        return get_app_state().access_control.can_edit(request)

    @property
    def current_tag(self) -> str:
        """The tag that the buttons and the keys apply."""
        return self.get_string("tag").strip() or _DEFAULT_TAG

    @property
    def has_results(self) -> bool:
        """Whether the URL has a query, an example, a filter or an area."""
        names = ("q", "like", "like-tag", *SELECTION_PARAMETERS)
        return any(any(self.values.get(name, ())) for name in names) or bool(self.error)

    @property
    def tab(self) -> str:
        """The visible tab of the side panel."""
        tab = self.values.get("tab", [""])[-1]
        if tab in ("topics", "filters") and not self.error:
            return tab
        return "results" if self.has_results else "topics"

    def build_link(self, **changes: Change) -> str:
        """Return the query string of this search with `changes`. None removes a parameter.

        The open document stays open. The hit list and the tab return to their defaults.
        """
        names = (*SEARCH_PARAMETERS, *_READER_PARAMETERS, *_DISPLAY_PARAMETERS)
        return format_query({name: self.values.get(name) for name in names} | changes)

    def build_list_link(self, **changes: Change) -> str:
        """Return `build_link` with the tab, the length of the hit list and its unfolded hit."""
        kept = {name: self.values.get(name) for name in (*_LIST_PARAMETERS, "tab")}
        return self.build_link(**kept | changes)

    def build_document_link(
        self, id: str | None, passage: int | None = None, **changes: Change
    ) -> str:
        """Return the link that opens the document `id` at `passage`. None closes the document."""
        changes = _CLOSE_READER | {"doc": id} | changes
        if passage is None:
            return self.build_list_link(**changes)
        return self.build_list_link(**changes | {"passage": str(passage)}) + f"#passage-{passage}"

    def build_hit_link(self, hit: Hit) -> str:
        """Return the link that opens `hit` at its passage."""
        return self.build_document_link(hit.id, hit.passage_number or None)

    def build_search_link(self, **changes: Change) -> str:
        """Return `build_link` for a new search, which closes the document."""
        return self.build_link(**_CLOSE_READER | changes)

    def build_similar_link(self, id: str) -> str:
        """Return the link to the documents like `id`. A cell has too few to search in."""
        area = self.selection.area
        kept_area = self.values["area"] if area and area.kind in ("topic", "lasso") else None
        return self.build_search_link(**_NO_EXAMPLES | {"like": id}, area=kept_area)

    def build_similar_tag_link(self, tag: str) -> str:
        """Return the link to the documents like those that have `tag`, which it no longer needs."""
        conditions = self.get_conditions_without(f"{TAG_FIELD}=")
        return self.build_search_link(**_NO_EXAMPLES | {"like-tag": tag}, where=conditions)

    def build_query_link(self, **changes: Change) -> str:
        """Return `build_link` without the examples, so that the query applies again."""
        return self.build_link(**_NO_EXAMPLES | changes)

    def build_topic_link(self, topic: Topic, within_area: bool = False) -> str:
        """Return the link that selects `topic`, as the area or `within_area` as a condition."""
        conditions = self.get_conditions_without(f"{TOPIC_FIELD}=")
        if within_area and (area := self.selection.area) and area.kind != "topic":
            return self.build_search_link(where=[*conditions, f"{TOPIC_FIELD}={topic.id}"])
        return self.build_search_link(where=conditions, area=f"topic:{topic.id}")

    def build_toggle_link(self, name: str, value: str, **changes: Change) -> str:
        """Return the link that adds `value` to the parameter `name`, or removes it if present."""
        values = self.values.get(name, [])
        toggled = [other for other in values if other != value]
        return self.build_link(**{name: toggled if value in values else [*values, value]} | changes)

    def get_conditions_without(self, *prefixes: str) -> list[str]:
        """Return the `where` parameters that start with none of `prefixes`."""
        return [text for text in self.get_strings("where") if not text.startswith(prefixes)]

    def get_range(self, field: str) -> tuple[str, str]:
        """Return the inclusive lower and upper bound on `field`, each "" if there is none."""
        conditions = self.get_strings("where")
        lower, upper = (
            next((text[len(prefix) :] for text in conditions if text.startswith(prefix)), "")
            for prefix in (f"{field}>=", f"{field}<=")
        )
        return lower, upper


def format_query(values: dict[str, Change]) -> str:
    """Return a query string with its "?", without the empty `values`."""
    return "?" + urlencode({name: value for name, value in values.items() if value}, doseq=True)


def format_condition(field: str, value: str, operator: str = "=") -> str:
    """Return a `where` condition. A space keeps a leading "=" in `value` out of the operator."""
    separator = " " if value.startswith("=") else ""
    return f"{field}{operator}{separator}{value}"
