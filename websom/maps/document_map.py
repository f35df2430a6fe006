"""The document map, a SOM of embeddings that also serves as an IVF index, and cell assignment."""

from typing import NamedTuple

import numpy as np

from websom.core.arrays import FloatArray, IntArray, QuantizedVectors
from websom.core.jit import compile_kernel
from websom.som.grid import NEIGHBOR_DIRECTIONS, Grid
lazy from websom.som.bmu_search import BmuSearch

_BEAM_WIDTH = 6
_INVERSE_TEMPERATURE = 6.0  # of the neighbors' weights in the sub-cell offset
_MAX_SUBCELL_OFFSET = 0.48  # from the cell's center; its edge is at 0.5


class DocumentMap(NamedTuple):
    """A trained document map.

    Attributes:
        shape: The grid's (rows, cols).
        codebook: One unit vector for each cell.
        tile_centroids: The normalized mean of each square tile of cells: the coarse quantizer.
        tile_cells: The cell ids of each tile, or -1 outside the grid.
    """

    shape: IntArray
    codebook: QuantizedVectors
    tile_centroids: QuantizedVectors
    tile_cells: IntArray

    @property
    def grid(self) -> Grid:
        return Grid(*self.shape.tolist())

    @property
    def dimensions(self) -> int:
        return int(self.codebook.codes.shape[1])


class MapAssignment(NamedTuple):
    """The IVF lists of one segment. A cell's slots are contiguous.

    The cells follow a Hilbert curve, so that near slots are near on the map.

    Attributes:
        cell_starts, cell_counts: The first slot of each cell, and its number of slots.
        slot_doc_ids: The segment doc id in each slot.
        vectors: The embedding in each slot.
        doc_slots: The slot of each document.
        cells: The cell of each document.
        positions: The (x, y) of each document on the map.
    """

    cell_starts: IntArray
    cell_counts: IntArray
    slot_doc_ids: IntArray
    vectors: QuantizedVectors
    doc_slots: IntArray
    cells: IntArray
    positions: FloatArray

    @classmethod
    def from_cells(
        cls, cells: IntArray, positions: FloatArray, vectors: QuantizedVectors, grid: Grid
    ) -> MapAssignment:
        """Group a segment's documents by cell.

        Args:
            cells: The cell of each document, in segment doc id order.
            positions: The (x, y) of each document.
            vectors: The embedding of each document.
            grid: The document map's grid.

        Returns:
            The assignment. Within a cell, slots are in doc id order.
        """
        distances = _compute_hilbert_distances(grid.rows, grid.cols)
        slot_doc_ids = np.argsort(distances[cells], kind="stable").astype(np.int32)
        doc_slots = np.empty_like(slot_doc_ids)
        doc_slots[slot_doc_ids] = np.arange(len(slot_doc_ids))
        return cls(
            cell_starts=distances[cells[slot_doc_ids]].searchsorted(distances).astype(np.int32),
            cell_counts=np.bincount(cells, minlength=grid.cell_count).astype(np.int32),
            slot_doc_ids=slot_doc_ids,
            vectors=vectors.select(slot_doc_ids),
            doc_slots=doc_slots,
            cells=cells.astype(np.int32),
            positions=positions,
        )

    @classmethod
    def create_empty(cls, document_map: DocumentMap) -> MapAssignment:
        """Return an assignment without rows. Its arrays by cell are empty too, to save space."""
        no_ids = np.empty(0, np.int32)
        no_vectors = document_map.codebook.select(slice(0))
        no_positions = np.empty((0, 2), np.float32)
        return cls(no_ids, no_ids, no_ids, no_vectors, no_ids, no_ids, no_positions)

    def get_vectors(self, segment_doc_ids: IntArray) -> QuantizedVectors:
        """Return the embeddings of `segment_doc_ids`."""
        return self.vectors.select(self.doc_slots[segment_doc_ids])


def _compute_hilbert_distances(rows: int, cols: int) -> IntArray:
    """Return each cell's distance along a Hilbert curve that covers the grid."""
    y, x = np.divmod(np.arange(rows * cols), cols)
    distances = np.zeros(rows * cols, np.int64)
    for level in reversed(range((max(rows, cols) - 1).bit_length())):
        is_right, is_lower = x >> level & 1, y >> level & 1
        distances = 4 * distances + (3 * is_right ^ is_lower)
        # The upper quadrants hold the curve transposed, and the upper right one mirrored too.
        x, y = np.where(is_lower, (x, y), np.where(is_right, (~y, ~x), (y, x)))
    return distances


class CellAssigner:
    """Assigns embeddings to the cells of `document_map`. Instances are thread-safe."""

    def __init__(self, document_map: DocumentMap) -> None:
        self._grid = document_map.grid
        self._codebook = document_map.codebook.to_floats()
        self._search = BmuSearch(self._codebook, self._grid, cosine=True, beam_width=_BEAM_WIDTH)

    def assign(self, vectors: FloatArray) -> tuple[IntArray, FloatArray]:
        """Find each vector's best-matching unit (BMU) and its position inside that cell.

        Args:
            vectors: Embeddings, of unit length or zero.

        Returns:
            The cell ids, and the (x, y) positions: the cell's center plus an offset towards the
            adjacent cells that are most similar to the vector.
        """
        cells = self._search.find_bmus(vectors).cells[:, 0]
        candidates = np.column_stack([cells, self._grid.get_neighbors(cells)]).astype(np.int32)
        similarities = compute_candidate_similarities(vectors, candidates, self._codebook)
        weights = np.exp(_INVERSE_TEMPERATURE * (similarities[:, 1:] - similarities[:, :1]))
        weights /= 1 + weights.mean(axis=1, keepdims=True)
        offsets = np.einsum("nk,kd->nd", weights, NEIGHBOR_DIRECTIONS)
        offsets *= _MAX_SUBCELL_OFFSET / np.sqrt(0.1 + (offsets**2).sum(axis=1, keepdims=True))
        return cells, (self._grid.get_positions(cells) + offsets).astype(np.float32)


def compute_cell_similarities(codebook: QuantizedVectors, vector: FloatArray) -> FloatArray:
    """Compare one vector with every cell of a map.

    Args:
        codebook: The unit vectors of either map.
        vector: A vector of any norm.

    Returns:
        The cosine similarity to each cell, in [-1, 1]. All zero for a zero vector.
    """
    unit_vector = vector / (np.linalg.norm(vector) or 1)
    dots = np.einsum("ij,j->i", codebook.codes, unit_vector, dtype=np.float32)
    return np.asarray((dots * codebook.scales).clip(-1, 1))


@compile_kernel
def compute_candidate_similarities(
    vectors: FloatArray, candidates: IntArray, codebook: FloatArray
) -> FloatArray:
    """Compare each vector with its own candidate cells.

    Args:
        vectors: Shape (n, d), of unit length.
        candidates: Shape (n, k): cell ids, or -1.
        codebook: Shape (cells, d), of unit length.

    Returns:
        Shape (n, k): cosine similarities. A candidate of -1 gets the mean of the row's valid
        candidates after the first, so that the edge of the map does not bias a sub-cell offset.
    """
    similarities = np.zeros(candidates.shape, np.float32)
    for row in range(len(candidates)):
        total, count = 0.0, 0
        for column in range(candidates.shape[1]):
            cell = candidates[row, column]
            if cell >= 0:
                dot = np.float32(0)
                for j in range(vectors.shape[1]):
                    dot += vectors[row, j] * codebook[cell, j]
                similarities[row, column] = dot
                total, count = total + float(dot) * (column > 0), count + (column > 0)
        for column in range(candidates.shape[1]):
            if candidates[row, column] < 0:
                similarities[row, column] = total / max(count, 1)
    return similarities
