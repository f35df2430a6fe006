"""The entry point to the read-only views of one commit."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice

import numpy as np

from websom.core.arrays import FloatArray
from websom.core.encoding import encode_utf8
from websom.document import Document
from websom.explore.directories import SOURCE_FIELD, DirectoryFacet
from websom.explore.document_view import DocumentView
from websom.explore.example_queries import select_example_queries
from websom.explore.render.coloring import FieldColoring, compute_field_coloring
from websom.explore.render.document_scene import render_document_scene, render_zoom_levels
from websom.explore.render.viewport import Scene, Viewport
from websom.explore.render.word_scene import FingerprintCell, WordMapRenderer
from websom.explore.selection import Selection, SelectionCache, TextQuery
from websom.explore.source_file import OpenSourceFile, open_source_file
from websom.explore.timeline import DocumentDates, Interval, Timeline, find_date_fields
from websom.explore.titles import read_first_words
from websom.explore.topics import Topic, TopicTree
from websom.explore.trends import Trends, compute_trends
from websom.search.areas import Area
from websom.search.facets import Facet, FacetValue, create_ordinals_cache, is_nearly_unique
from websom.search.fields import list_virtual_fields
from websom.search.hits import Hit
from websom.search.request import NO_FILTER, SearchFilter, SearchMode
from websom.search.searcher import Searcher
from websom.store.source_paths import locate_source
from websom.validation import validate_int

_WHOLE_MAP = Viewport()
_MAX_DEFAULT_FACETS = 12
_MAX_FACET_CANDIDATES = 24
_FIELD_CACHE_SIZE = _MAX_FACET_CANDIDATES + 2
_DATE_FIELD_CACHE_SIZE = 4


class Atlas:
    """Topics, facets and map scenes of one commit. Get one from `Index.atlas`.

    Later commits do not affect an atlas, so its results are consistent with each other.

    Attributes:
        searcher: The searcher of the same commit.
    """

    def __init__(self, searcher: Searcher) -> None:
        self.searcher = searcher
        self._snapshot = searcher.snapshot
        self._unfiltered = Selection(searcher, NO_FILTER, searcher.resolve_filter(NO_FILTER))
        # The caches hold no reference to self. Without a cycle, reference counting unmaps an old
        # snapshot's files as soon as its last user is done.
        self._selections = SelectionCache(searcher)
        self._get_ordinals = create_ordinals_cache(self._snapshot, _FIELD_CACHE_SIZE)
        self._get_dates = get_dates = lru_cache(_DATE_FIELD_CACHE_SIZE)(
            partial(DocumentDates, self._snapshot)
        )
        self._get_periods = lru_cache(_DATE_FIELD_CACHE_SIZE)(
            lambda field: get_dates(field).assign_periods("auto")
        )
        self._get_coloring = lru_cache(_FIELD_CACHE_SIZE)(compute_field_coloring)

    @cached_property
    def name(self) -> str:
        """The collection's display name: that of its only source, or of the index directory."""
        index_path, sources = self._snapshot.directory.path, self._snapshot.manifest.sources
        path = locate_source(sources[0], index_path) if len(sources) == 1 else index_path
        name = path.name if path.is_dir() else path.with_suffix("").stem
        return encode_utf8(name).decode() if name and not name.startswith(".") else "Documents"

    @property
    def version(self) -> str:
        """Text that changes with each commit and edit. It starts with the map version and a dot."""
        digest = hashlib.blake2b(repr(self._snapshot.commit_token).encode(), digest_size=8)
        revision = self._snapshot.annotations.get_revision()
        return f"{self._snapshot.manifest.map_version}.{digest.hexdigest()}.{revision}"

    @cached_property
    def date_fields(self) -> list[str]:
        """The names of the fields that can have a timeline."""
        return find_date_fields(self._snapshot)

    @property
    def doc_count(self) -> int:
        """The number of live documents."""
        return self._snapshot.doc_count

    @property
    def field_names(self) -> list[str]:
        """The names of all metadata fields, sorted."""
        return self._snapshot.field_names

    @property
    def annotation_fields(self) -> list[str]:
        """The names of the virtual fields of tags and predictions that have values."""
        return list_virtual_fields(self._snapshot)

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """The (rows, columns) of the two maps, under the keys "documents" and "words"."""
        snapshot = self._snapshot
        return {"documents": snapshot.document_map.grid, "words": snapshot.word_map.grid}

    @cached_property
    def example_queries(self) -> list[str]:
        """A few queries drawn from the collection, each from a different top-level topic."""
        return select_example_queries(
            (topic, self.select(NO_FILTER.with_area(f"topic:{topic.id}")))
            for topic in self.topics()
        )

    def select(
        self, search_filter: SearchFilter = NO_FILTER, query: TextQuery | None = None
    ) -> Selection:
        """Select the live documents that pass a filter and are results of a query.

        Args:
            search_filter: The filter. By default every document passes.
            query: The query. By default every document matches.

        Returns:
            The selection, which is cached.

        Raises:
            InputError: The filter has an unknown field, or an invalid value, phrase or area.
        """
        if search_filter.is_empty and query is None:
            return self._unfiltered
        return self._selections.get_selection(search_filter, query)

    def get_document(self, id: str) -> Document:
        """Return the document with this `id`, or raise `UnknownIdError`."""
        return self._snapshot.read_document(self._snapshot.get_doc_id(id))

    def read_display_title(self, id: str) -> str:
        """Return the title of the document `id`, or else its first words, or else `id`."""
        doc_id = self._snapshot.get_doc_id(id)
        segment, doc = self._snapshot.locate(doc_id)
        return segment.titles.get(doc) or read_first_words(self._snapshot, doc_id) or id

    def get_document_tags(self, id: str) -> list[str]:
        """Return the sorted tags of the document `id`, or raise `UnknownIdError`."""
        return self._snapshot.annotations.get_document_tags(self._snapshot.get_doc_id(id))

    def list_hit_tags(self, hits: list[Hit]) -> list[list[str]]:
        """Return the sorted tags of each of `hits`, which must be of this commit."""
        doc_ids = np.array([hit.doc_id for hit in hits], np.int64)
        return self._snapshot.annotations.list_document_tags(doc_ids)

    def get_document_view(
        self, id: str, query: str = "", mode: SearchMode = "hybrid", fuzzy: bool = True
    ) -> DocumentView:
        """Open a document for display, without reading its text.

        Args:
            id: The document's id.
            query: The query to highlight and explain, if any.
            mode, fuzzy: As in a `SearchRequest`.

        Returns:
            The document with its position, topics, passages, highlights and explanation.

        Raises:
            UnknownIdError: No document has this id.
        """
        return DocumentView(self.searcher, self.topic_tree, id, query, mode, fuzzy)

    def open_source_file(self, id: str) -> OpenSourceFile | None:
        """Open the file that a document was read from.

        Args:
            id: The document's id.

        Returns:
            The file, which the caller closes. None if it is missing, has changed or was replaced
            by a link, and for a table, a mailbox or an archive, which can contain more than was
            indexed.

        Raises:
            UnknownIdError: No document has this id.
        """
        return open_source_file(self._snapshot, id)

    def topics(self, level: int = 0) -> list[Topic]:
        """List the topics of one level.

        Args:
            level: 0 for the broadest topics; higher levels are finer.

        Returns:
            The non-empty topics, the largest first.

        Raises:
            InputError: The topic tree has no such level.
        """
        return self.topic_tree.get_level_topics(level)

    def get_topic(self, topic_id: int) -> Topic:
        """Return the topic with this id, or raise `InputError` if `topic_id` is out of range."""
        return self.topic_tree.get_topic(topic_id)

    def get_enclosing_topics(self, area: Area) -> list[Topic]:
        """Return the topics that contain `area`, the broadest first. A lasso has none."""
        if area.kind == "topic":
            return self.topic_tree.get_ancestors(self.get_topic(area.id))
        return self.topic_tree.get_cell_topics(area.id) if area.kind == "cell" else []

    def get_neighbor_cells(self, cell: int) -> list[int | None]:
        """List the six neighbors of a document-map cell.

        Args:
            cell: The cell's index.

        Returns:
            The neighbors clockwise from the right, with None beyond the edge of the map.

        Raises:
            InputError: `cell` is out of range.
        """
        grid = self._snapshot.document_map.grid
        cell = validate_int("cell", cell, 0, grid.cell_count - 1)
        neighbors = grid.get_neighbors(np.array([cell]))[0].tolist()
        return [neighbor if neighbor >= 0 else None for neighbor in neighbors]

    def compute_facets(
        self,
        search_filter: SearchFilter = NO_FILTER,
        fields: Iterable[str] = (),
        k: int = 30,
        query: TextQuery | None = None,
    ) -> list[Facet]:
        """Count field values among the documents that pass a filter.

        This is multi-select faceting: each field is counted without the conditions on itself, so
        that its other values stay visible.

        Args:
            search_filter: The filter. By default every document passes.
            fields: The fields to count. By default, up to 12 whose values group the documents.
            k: The maximum number of values for each field.
            query: If given, only its results are counted.

        Returns:
            One facet for each field.

        Raises:
            InputError: A field is unknown, `k` is not positive, or the filter is invalid.
        """
        k = validate_int("k", k)
        self.select(search_filter)  # also validates the conditions that each facet drops
        facets = []
        for field in list(fields) or self._iter_default_facet_fields():
            selection = self.select(search_filter.without_field(field), query)
            facets.append(self._get_ordinals(field).compute_facet(selection.doc_mask, k))
        return facets

    def compute_timeline(
        self, selection: Selection, field: str, span: Selection | None = None
    ) -> Timeline:
        """Count `selection` by the date `field`, in the periods of `span` or of the whole index."""
        timeline, doc_ids, period_indices = (
            self._get_dates(field).assign_periods("auto", span.doc_mask)
            if span
            else self._get_periods(field)
        )
        selected_indices = period_indices[selection.doc_mask[doc_ids]]
        counts = np.bincount(selected_indices, minlength=len(timeline.counts)).tolist()
        undated_count = selection.doc_count - len(selected_indices)
        return replace(timeline, counts=counts, undated_count=undated_count)

    def compute_trends(
        self, selection: Selection, field: str, interval: Interval = "auto", level: int = 0
    ) -> Trends:
        """Return `Index.get_trends(field, interval, level=level)` for `selection`."""
        dates = self._get_dates(field)
        return compute_trends(self.topic_tree, dates, interval, selection.doc_mask, level)

    def count_directories(self, selection: Selection, parent: str = "") -> list[FacetValue]:
        """Count `selection` by the subdirectories of `parent`; see `DirectoryFacet`."""
        if SOURCE_FIELD not in self.field_names:
            return []
        return self._directory_facet.count_children(parent, selection.doc_mask)

    def render_document_map(
        self,
        viewport: Viewport = _WHOLE_MAP,
        search_filter: SearchFilter = NO_FILTER,
        *,
        query: TextQuery | None = None,
        color_field: str = "",
        near_query: str = "",
        near_id: str = "",
        fuzzy: bool = True,
        include_points: bool = True,
    ) -> Scene:
        """Render one viewport of the document map.

        Args:
            viewport: The visible box and the zoom. By default the whole map.
            search_filter: Selects the documents. Those that fail only its area are drawn pale.
            query: If given, only its results are drawn.
            color_field: A metadata field to color by, in place of the topics.
            near_query: A query. Cells are shaded by cosine similarity to it.
            near_id: A document's id, which takes the place of `near_query`.
            fuzzy: Whether `near_query` may have typos and an unfinished last word.
            include_points: Whether to include individual documents when the zoom allows it.

        Returns:
            The scene, in the schema that docs/server.md describes.

        Raises:
            InputError: The viewport, the filter or `color_field` is invalid.
            UnknownIdError: No document has the id `near_id`.
        """
        return render_document_scene(
            self.topic_tree,
            self.select(search_filter, query),
            viewport,
            surroundings=self.select(search_filter.without_area(), query),
            coloring=self._get_field_coloring(color_field),
            query_vector=self._get_query_vector(near_query, near_id, fuzzy),
            include_points=include_points,
        )

    def render_zoom_levels(self, max_points: int, color_field: str = "") -> Scene:
        """Render the whole document map at every zoom level, for a page that has no server.

        Args:
            max_points: The maximum number of individual documents, which are sampled evenly.
            color_field: A metadata field to color by, in place of the topics.

        Returns:
            `scenes`, each with the minimum `scale` at which it applies; `points`; and
            `min_point_area` and `min_title_area`, the square pixels that a document needs for each.

        Raises:
            InputError: The index has no field `color_field`.
        """
        coloring = self._get_field_coloring(color_field)
        return render_zoom_levels(self.topic_tree, self._unfiltered, max_points, coloring)

    def render_word_map(self, viewport: Viewport = _WHOLE_MAP) -> Scene:
        """Render one viewport of the word map.

        Args:
            viewport: The visible box and the zoom. By default the whole map.

        Returns:
            The scene, in the schema that docs/server.md describes.

        Raises:
            InputError: The viewport is invalid.
        """
        return self._word_map_renderer.render_scene(viewport)

    def compute_query_fingerprint(self, query: str, fuzzy: bool = True) -> list[FingerprintCell]:
        """Compute the fingerprint of the words that a search uses.

        Args:
            query: The query.
            fuzzy: As in a `SearchRequest`.

        Returns:
            The fingerprint's word-map cells, by descending share.
        """
        if not self._snapshot.segments:
            return []
        analyzed = self.searcher.prepare_query(query, "map", fuzzy).analyzed
        return self._word_map_renderer.compute_query_fingerprint(analyzed)

    def compute_document_fingerprint(self, id: str) -> list[FingerprintCell]:
        """Compute a document's fingerprint, from an even sample of 400 passages if it has more.

        Args:
            id: The document's id.

        Returns:
            The fingerprint's word-map cells, by descending share.

        Raises:
            UnknownIdError: No document has this id.
        """
        return self._word_map_renderer.compute_document_fingerprint(self._snapshot.get_doc_id(id))

    @cached_property
    def topic_tree(self) -> TopicTree:
        """All topics, with their sizes in the whole collection."""
        return TopicTree(self._snapshot)

    @cached_property
    def _directory_facet(self) -> DirectoryFacet:
        return DirectoryFacet(self._get_ordinals(SOURCE_FIELD))

    @cached_property
    def _word_map_renderer(self) -> WordMapRenderer:
        return WordMapRenderer(self.topic_tree)

    def _get_field_coloring(self, field: str) -> FieldColoring | None:
        return self._get_coloring(self._get_ordinals(field)) if field else None

    def _get_query_vector(self, query: str, id: str, fuzzy: bool) -> FloatArray | None:
        if id:
            return np.asarray(self._snapshot.get_vectors(self._snapshot.get_doc_ids([id]))[0])
        if not (query and self._snapshot.segments):
            return None
        return self.searcher.prepare_query(query, "map", fuzzy).weighted.vector

    def _iter_default_facet_fields(self) -> Iterator[str]:
        fields = (name for name in self.field_names if not is_nearly_unique(self._snapshot, name))
        candidates = islice(fields, _MAX_FACET_CANDIDATES)
        facetable = (name for name in candidates if self._get_ordinals(name).is_facetable)
        return islice(facetable, _MAX_DEFAULT_FACETS)
