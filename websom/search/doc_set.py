"""The documents that a search may return."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial, reduce

import numpy as np

from websom.core.arrays import BoolArray, IntArray, make_readonly
from websom.core.kernel_records import pack_records
from websom.maps.document_map import MapAssignment
from websom.search.areas import Area
from websom.search.fields import get_field_revision
from websom.search.filters import match_conditions
from websom.search.kernels.doc_masks import add_cell_counts, sum_tile_counts
from websom.search.kernels.ivf import CoarseQuantizer
from websom.search.phrases import match_phrase
from websom.search.request import SearchFilter
from websom.store.snapshot import Snapshot

_FILTER_CACHE_SIZE = 16


class DocSet:
    """The live documents of a snapshot that pass a filter.

    Attributes:
        mask: By doc id, whether the document is in the set.
        is_filtered: False if no filter was given, so that `mask` is the live docs.
    """

    def __init__(self, snapshot: Snapshot, mask: BoolArray | None = None) -> None:
        self._snapshot = snapshot
        self.is_filtered = mask is not None
        self.mask = snapshot.live_docs if mask is None else make_readonly(mask)

    @cached_property
    def doc_count(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def passage_mask(self) -> BoolArray:
        """By passage id, whether the passage's document is in the set."""
        segments = self._snapshot.iter_segments()
        masks = [self.mask[doc_base:][segment.passages.doc_ids] for segment, doc_base in segments]
        return make_readonly(np.concatenate(masks))

    @cached_property
    def cell_counts(self) -> IntArray:
        """The number of these documents in each cell of the document map."""
        return self._count_cells([s.assignment for s in self._snapshot.segments], self.mask)

    @cached_property
    def coarse_quantizers(self) -> Sequence[CoarseQuantizer]:
        """The argument of `probe_cells`: for these documents, and for their passages."""
        assignments = [segment.passage_assignment for segment in self._snapshot.segments]
        passage_counts = self._count_cells(assignments, self.passage_mask)
        return pack_records(list(map(self._create_quantizer, (self.cell_counts, passage_counts))))

    def _count_cells(self, assignments: list[MapAssignment], mask: BoolArray) -> IntArray:
        counts = np.zeros(self._snapshot.document_map.grid.cell_count, np.int64)
        base = 0
        for assignment in assignments:
            stop = base + len(assignment.cells)
            if self.is_filtered or stop - base > np.count_nonzero(mask[base:stop]):
                add_cell_counts(counts, assignment.cells, mask[base:stop])
            elif stop > base:  # which spares reading every document's cell
                counts += assignment.cell_counts
            base = stop
        return counts

    def _create_quantizer(self, cell_counts: IntArray) -> CoarseQuantizer:
        document_map = self._snapshot.document_map
        return CoarseQuantizer(
            tile_codes=document_map.tile_centroids.codes,
            tile_scales=document_map.tile_centroids.scales,
            tile_cells=document_map.tile_cells,
            tile_doc_counts=sum_tile_counts(cell_counts, document_map.tile_cells),
            cell_codes=document_map.codebook.codes,
            cell_scales=document_map.codebook.scales,
            cell_doc_counts=cell_counts,
        )


def create_filter_evaluator(snapshot: Snapshot) -> Callable[[SearchFilter], DocSet]:
    """Return a function from a filter to its documents, with a cache of recent results.

    The phrases are cached apart, since a page applies them with many areas and conditions. A filter
    on tags or predictions is evaluated again after any process has changed those.
    """
    match_cached_phrase = lru_cache(_FILTER_CACHE_SIZE)(partial(match_phrase, snapshot))

    @lru_cache(_FILTER_CACHE_SIZE)
    def evaluate_revision(search_filter: SearchFilter, revision: int) -> DocSet:
        masks = match_conditions(snapshot, search_filter.conditions)
        masks += [match_cached_phrase(phrase, "require") for phrase in search_filter.require]
        masks += [~match_cached_phrase(phrase, "exclude") for phrase in search_filter.exclude]
        if search_filter.area:
            masks.append(Area.parse(search_filter.area, snapshot).get_doc_mask(snapshot))
        return DocSet(snapshot, reduce(np.logical_and, masks, snapshot.live_docs))

    def evaluate_filter(search_filter: SearchFilter) -> DocSet:
        revision = get_field_revision(snapshot, search_filter.field_names)
        return evaluate_revision(search_filter, revision)

    return evaluate_filter
