"""What the templates show for one `PageState`. Every count comes from its one selection."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

from websom import Hit
from websom.explore import Facet, FacetValue, Topic
from websom.search import SearchRequest, SimilarTo

from .app_state import get_app_state
from .filter_form import OPERATORS
from .page_state import PageState
from .reading_pane import ReadingPane
from .request_parameters import FILTER_PARAMETERS, MAX_HITS, TAG_FIELD, TOPIC_FIELD
from .source_files import can_serve_source_file
from .timeline_chart import TimelineChart
from .topic_list import TopicList

_SIMILAR_DOCUMENT_COUNT = 6
_MAX_LISTED_FIELDS = 500
_MAX_LISTED_DIRECTORIES = 30
_DIRECTORY_CONDITION = "source^="
_PHRASE_PREFIXES = {"require": "with", "exclude": "without"}
_CONDITION_PREFIXES = {
    f"{TAG_FIELD}=": "tagged",
    f"{TAG_FIELD}!=": "not tagged",
    "_id=": "id",
    _DIRECTORY_CONDITION: "in",
}


class NeighborCell(NamedTuple):
    """A cell adjacent to the selected one, with its filtered document count and a keyword."""

    cell: int
    doc_count: int
    keyword: str


class ActiveFilter(NamedTuple):
    """One value of a filter parameter, and the `prefix` and `label` that describe it."""

    name: str
    value: str
    prefix: str
    label: str


class PageContext(PageState):
    """The templates' view of the current request. Properties are computed only if rendered.

    Attributes:
        reading_pane: The open document, for the `doc` parameter.
        form_error: The message for a form of the filter panel that was rejected.
    """

    operators = OPERATORS
    reading_pane: ReadingPane | None = None
    form_error = ""

    def parse_parameters(self) -> None:
        """Also open the document."""
        super().parse_parameters()
        for name in ("unfold", "sort", "expand", "time", "tag", "changed"):
            self.get_string(name)  # validates its length
        if view := self.find_document("doc", self.selection.highlight_query):
            self.reading_pane = ReadingPane(view, self)

    @property
    def status_code(self) -> int:
        """The HTTP status of the full page."""
        if self.error or self.form_error:
            return 400
        documents = {"doc": self.reading_pane, "like": self.like_document}
        is_missing = any(self.get_string(name) and not found for name, found in documents.items())
        return 404 if is_missing else 200

    def build_export_link(self, export_format: str, is_listed: bool, **changes: str) -> str:
        """Return the link that downloads the selection, or if `is_listed` only the listed hits."""
        listed, k = ("true", self.k) if is_listed else (None, None)
        return "export" + self.build_search_link(
            format=export_format, listed=listed, k=k, **changes
        )

    @property
    def filter_tag(self) -> str:
        """The tag that the search is confined to, if there is exactly one, or else ""."""
        prefix = f"{TAG_FIELD}="
        conditions = [text for text in self.get_strings("where") if text.startswith(prefix)]
        return conditions[0].removeprefix(prefix).strip() if len(conditions) == 1 else ""

    @property
    def active_filters(self) -> list[ActiveFilter]:
        """Each `where`, `require` and `exclude` parameter."""
        return [
            ActiveFilter(name, value, *self._describe_filter(name, value))
            for name in FILTER_PARAMETERS
            for value in self.get_strings(name)
        ]

    @property
    def example_queries(self) -> Sequence[str]:
        """The configured example queries, or else ones derived from the topics."""
        return get_app_state().examples or self.atlas.example_queries

    @property
    def is_ranked(self) -> bool:
        """Whether the hits are ordered by a query or an example."""
        return bool(self.like_document or self.like_tag or self.text_query)

    @cached_property
    def hits(self) -> list[Hit]:
        """The collapsed hits, with the required phrases marked."""
        return self.selection.highlight_phrases(self._ranked_hits)

    @cached_property
    def added_words(self) -> list[str]:
        """The words that the ranking used beside the typed ones, by descending weight."""
        expansions = self._ranked_hits[0].expansions if self._ranked_hits else []
        ordered = sorted(expansions, key=lambda expansion: -expansion["weight"])
        return list(dict.fromkeys(expansion["used"] for expansion in ordered))

    @property
    def has_fuzzy_words(self) -> bool:
        """Whether `fuzzy=false` would drop one of `added_words`. It keeps other spellings."""
        if not (self.fuzzy and self.mode != "words" and self.added_words):
            return False
        exact_query = self.atlas.searcher.prepare_query(self.query, self.mode, fuzzy=False)
        spellings = {expansion.used for expansion in exact_query.analyzed.expansions}
        return not spellings.issuperset(self.added_words)

    @property
    def next_k(self) -> int | None:
        """The `k` of the "Show more" link, or None if there can be no more hits."""
        candidate_count = self.selection.doc_count - bool(self.like_document)
        is_exhausted = sum(hit.count for hit in self.hits) >= candidate_count
        if is_exhausted or len(self.hits) < self.k or self.k >= MAX_HITS:
            return None
        return min(self.k + max(self.k // 2, self.hits_per_page), MAX_HITS)

    @cached_property
    def topic(self) -> Topic | None:
        """The selected topic, if the area is one."""
        area = self.selection.area
        return self.atlas.get_topic(area.id) if area and area.kind == "topic" else None

    @cached_property
    def topic_list(self) -> TopicList:
        """The topic tree, with the sizes of the selection."""
        return TopicList(self)

    @cached_property
    def timeline(self) -> TimelineChart | None:
        """The selection's counts by period, or None if the index has no date field."""
        return TimelineChart(self, self.date_field) if self.date_field else None

    @property
    def neighbor_cells(self) -> list[NeighborCell | None]:
        """The selected cell's neighbors, clockwise from the right, with None outside the map.

        Each gets its best keyword that no earlier neighbor has.
        """
        assert self.selection.area
        neighbors: list[NeighborCell | None] = []
        used_keywords: set[str] = set()
        for cell in self.atlas.get_neighbor_cells(self.selection.area.id):
            if cell is None:
                neighbors.append(None)
                continue
            cell_filter = self.search_filter.with_area(f"cell:{cell}")
            selection = self.atlas.select(cell_filter, self.text_query)
            keywords = selection.extract_keywords()
            keyword = next((word for word in keywords if word.casefold() not in used_keywords), "")
            used_keywords.add(keyword.casefold())
            neighbors.append(NeighborCell(cell, selection.doc_count, keyword))
        return neighbors

    @property
    def similar_documents(self) -> list[Hit]:
        """The open document's nearest neighbors in the whole index, ignoring the filter."""
        query = SimilarTo(self.get_string("doc"))
        return self.atlas.searcher.search(
            SearchRequest(query, k=_SIMILAR_DOCUMENT_COUNT, group=True)
        )

    @property
    def has_source_file(self) -> bool:
        """Whether /original would serve the open document's file to this client."""
        return can_serve_source_file(self.atlas, self.get_string("doc"))

    @property
    def facets(self) -> list[Facet]:
        """The facets of the filter panel: tags and predictions, and then metadata."""
        compute = partial(self.atlas.compute_facets, self.search_filter, query=self.text_query)
        annotation_fields = self.atlas.annotation_fields
        return (compute(annotation_fields) if annotation_fields else []) + compute()

    @property
    def listed_fields(self) -> list[str]:
        """The metadata fields that a menu offers."""
        return self.atlas.field_names[:_MAX_LISTED_FIELDS]

    @cached_property
    def tag_counts(self) -> dict[str, int]:
        """The number of selected documents that have each tag of the index."""
        return self.selection.count_tags()

    @cached_property
    def directory(self) -> str:
        """The directory that the search is confined to, with its trailing "/", or ""."""
        conditions = [text for text in self.get_strings("where") if _is_directory_condition(text)]
        return conditions[0].removeprefix(_DIRECTORY_CONDITION) if len(conditions) == 1 else ""

    @property
    def subdirectories(self) -> list[FacetValue]:
        """The largest subdirectories of `directory`, with their counts in the selection."""
        children = self.atlas.count_directories(self.selection, self.directory)
        return children[:_MAX_LISTED_DIRECTORIES]

    def build_directory_link(self, directory: str) -> str:
        """Return the link that confines the search to `directory`, or to none if it is empty."""
        conditions = self.get_conditions_without(_DIRECTORY_CONDITION)
        conditions += [_DIRECTORY_CONDITION + directory] if directory else []
        return self.build_link(where=conditions, tab="filters")

    @staticmethod
    def describe_field(field: str) -> str:
        """Return the display name of a metadata field or a virtual field."""
        prefix, _, name = field.partition(".")
        if prefix in ("_predicted", "_probability") and name:
            return f"predicted {name}" + ", probability" * (prefix == "_probability")
        return {TAG_FIELD: "tags", "_id": "id"}.get(field, field)

    @cached_property
    def _ranked_hits(self) -> list[Hit]:
        """The hits of the examples or the query, or else the most typical selected documents."""
        if self.like_tag:
            return self.rank_by_tag(self.like_tag, self.k)
        if self.is_ranked:
            query = SimilarTo(self.like_document.id) if self.like_document else self.query
            search_request = self.build_search_request(query, self.k, group=True)
        elif self.selection.is_filtered:
            search_request = self.selection.build_centroid_request(self.k, group=True)
        else:
            return []
        return self.atlas.searcher.search(search_request)

    def _describe_filter(self, name: str, value: str) -> tuple[str, str]:
        if name != "where":
            return _PHRASE_PREFIXES[name], value
        field, _, operand = value.partition("=")
        if field == TOPIC_FIELD and operand.isdecimal():
            return "topic", self.atlas.get_topic(int(operand)).label
        for start, prefix in _CONDITION_PREFIXES.items():
            if value.startswith(start):
                return prefix, value.removeprefix(start)
        return "", value


def _is_directory_condition(text: str) -> bool:
    return text.startswith(_DIRECTORY_CONDITION) and text.endswith("/")
