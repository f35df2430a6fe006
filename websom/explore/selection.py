"""The set of documents that a filter and a query select, and its summaries."""

from collections import Counter
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from websom.codec.tag_tables import TagChange
from websom.core.arrays import Array, BoolArray, IntArray, select_top_k
from websom.explore.render.viewport import compute_density
from websom.maps.keywords import extract_keywords
from websom.search.areas import Area
from websom.search.doc_set import DocSet
from websom.search.hits import Hit
from websom.search.request import NearVector, SearchFilter, SearchMode, SearchRequest
from websom.search.searcher import Searcher

_SELECTION_CACHE_SIZE = 16
_QUERY_CACHE_SIZE = 8
_KEYWORD_SAMPLE_DOCS = 300
_KEYWORD_SAMPLE_WORDS = 300  # per document
_MAX_CENTROID_CELLS = 2000


class TextQuery(NamedTuple):
    """The query of a selection. Its results are those of `Searcher.match_documents`.

    Attributes:
        text: The description.
        mode, fuzzy: As in a `SearchRequest`.
    """

    text: str
    mode: SearchMode = "hybrid"
    fuzzy: bool = True


class Selection:
    """The live documents that pass a filter and match a query. Get one from `Atlas.select`.

    Attributes:
        searcher: The searcher of the commit.
        snapshot: The commit that the documents belong to.
        filter: The search filter.
        query: The query, if there is one.
        area: The filter's parsed area, if it has one.
        doc_order: The doc ids in the order of their hits, after `restrict_to_hits`; else None.
    """

    doc_order: IntArray | None = None

    def __init__(
        self,
        searcher: Searcher,
        search_filter: SearchFilter,
        doc_set: DocSet,
        query: TextQuery | None = None,
    ) -> None:
        self.searcher = searcher
        self.snapshot = searcher.snapshot
        self.filter, self.query, self._doc_set = search_filter, query, doc_set
        self.area = Area.parse(search_filter.area, self.snapshot) if search_filter.area else None

    @property
    def is_filtered(self) -> bool:
        """Whether there is a query, a condition, a phrase or an area."""
        return self._doc_set.is_filtered

    @property
    def doc_count(self) -> int:
        """The number of selected documents."""
        return self._doc_set.doc_count

    @property
    def doc_mask(self) -> BoolArray:
        """For each doc id, whether it is selected."""
        return self._doc_set.mask

    @property
    def cell_counts(self) -> IntArray:
        """The number of selected documents in each cell of the document map."""
        return self._doc_set.cell_counts

    @cached_property
    def density(self) -> Array:
        """The smoothed document density of each cell, from 0 to 1."""
        return compute_density(self.snapshot.document_map.grid, self.cell_counts)

    @property
    def highlight_query(self) -> TextQuery | None:
        """The query with the required phrases before it, whose words are marked in a text."""
        if not self.filter.require:
            return self.query
        query = self.query or TextQuery("", "words")
        return query._replace(text="\n".join([*self.filter.require, query.text]).strip())

    def highlight_phrases(self, hits: list[Hit]) -> list[Hit]:
        """Return `hits` in the same order, with passages and snippets for `highlight_query`."""
        if not (hits and self.filter.require and (highlight_query := self.highlight_query)):
            return hits
        query = self.searcher.prepare_query(*highlight_query)
        return [Hit(query, hit.doc_id, hit.score, hit.group) for hit in hits]

    def restrict_to_hits(self, hits: list[Hit]) -> Selection:
        """Return the selection of only `hits`, which an export lists in their order."""
        doc_ids = np.array([hit.doc_id for hit in hits], np.int64)
        mask = np.zeros_like(self.doc_mask)
        mask[doc_ids] = True
        selection = Selection(self.searcher, self.filter, DocSet(self.snapshot, mask), self.query)
        selection.doc_order = doc_ids
        return selection

    def get_ids(self) -> list[str]:
        """Return the ids of the selected documents, in doc id order."""
        return self.snapshot.get_ids(np.flatnonzero(self.doc_mask))

    def build_centroid_request(self, k: int = 10, group: bool = False) -> SearchRequest:
        """Build the request for the most typical selected documents.

        The centroid is approximated by the count-weighted codebook vectors of the fullest cells.

        Args:
            k: The number of hits.
            group: Whether to collapse duplicates, and passages of one file, into one hit.

        Returns:
            A request that ranks the selection by cosine similarity to its centroid.
        """
        cells = select_top_k(self.cell_counts, _MAX_CENTROID_CELLS)
        vectors = self.snapshot.document_map.codebook.to_floats(cells)
        centroid = np.einsum("i,ij->j", self.cell_counts[cells], vectors).astype(np.float32)
        if not centroid.any():  # a zero vector would return no hits
            centroid += 1
        return SearchRequest(NearVector(centroid), k=k, filter=self.filter, group=group)

    def extract_keywords(self) -> list[str]:
        """Return the phrases that distinguish a sample of the selection from the collection."""
        doc_ids = sample_evenly(np.flatnonzero(self.doc_mask), _KEYWORD_SAMPLE_DOCS)
        if not len(doc_ids):
            return []
        content = self.snapshot.extract_phrase_tokens(doc_ids, _KEYWORD_SAMPLE_WORDS)
        doc_freqs = self.snapshot.get_doc_freqs(content.term_hashes)
        return extract_keywords(content, doc_freqs, len(doc_ids) / self.doc_count)

    def count_field_values(self) -> Counter[str]:
        """Return the number of values that the selected documents have in each metadata field."""
        value_counts: Counter[str] = Counter()
        for segment, doc_base in self.snapshot.iter_segments():
            doc_values = segment.doc_values
            is_selected = self.doc_mask[doc_base:][doc_values.doc_ids]
            field_bounds = doc_values.doc_offsets[doc_values.field_offsets]
            counts = np.diff(np.flatnonzero(is_selected).searchsorted(field_bounds)).tolist()
            value_counts.update(dict(zip(doc_values.field_names.to_list(), counts, strict=True)))
        return value_counts

    def count_tags(self) -> dict[str, int]:
        """Return the number of selected documents that have each tag of the index."""
        tags = self.snapshot.annotations.get_tags()
        return {name: int(self.doc_mask[doc_ids].sum()) for name, doc_ids in tags.items()}

    def change_tag(self, name: str, is_addition: bool) -> TagChange:
        """Add the tag `name` to all selected documents if `is_addition`, or else remove it.

        It is one change, which is undone as a whole.

        Raises:
            InputError: `name` is not one line of 1 to 200 characters.
            StoreError: The annotations cannot be written.
        """
        tags = {name: np.flatnonzero(self.doc_mask)}
        change_tags = self.snapshot.annotations.change_tags
        return change_tags(add=tags) if is_addition else change_tags(remove=tags)


class SelectionCache:
    """The recent selections of one commit.

    A query is matched once against all documents, since a page combines it with many filters.
    """

    def __init__(self, searcher: Searcher) -> None:
        # The closures hold no reference to self, so that there is no reference cycle.
        @lru_cache(_QUERY_CACHE_SIZE)
        def match_query(query: TextQuery) -> BoolArray:
            request = SearchRequest(query.text, mode=query.mode, fuzzy=query.fuzzy)
            return searcher.match_documents(request)

        @lru_cache(_SELECTION_CACHE_SIZE)
        def create_selection(
            search_filter: SearchFilter, doc_set: DocSet, query: TextQuery | None
        ) -> Selection:
            if query:
                doc_set = DocSet(searcher.snapshot, doc_set.mask & match_query(query))
            return Selection(searcher, search_filter, doc_set, query)

        self._searcher, self._create_selection = searcher, create_selection

    def get_selection(self, search_filter: SearchFilter, query: TextQuery | None) -> Selection:
        """Return the selection of `search_filter` and `query`, as `Atlas.select` describes."""
        # The cache key includes the filter's documents, which a tag can change.
        doc_set = self._searcher.resolve_filter(search_filter)
        return self._create_selection(search_filter, doc_set, query)


def sample_evenly(doc_ids: IntArray, max_count: int) -> IntArray:
    """Return at most `max_count` evenly spaced elements of `doc_ids`."""
    if len(doc_ids) <= max_count:
        return doc_ids
    return doc_ids[np.arange(max_count) * len(doc_ids) // max_count]
