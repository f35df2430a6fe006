"""Training of the word map and the document map, and their default sizes."""

import math

import numpy as np
from scipy import sparse

from websom.analysis.content import ContentTokens
from websom.concurrency.executor import Executor
from websom.concurrency.thread_pool import parallel_map_chunks
from websom.core.arrays import (
    Array,
    FloatArray,
    IntArray,
    QuantizedVectors,
    make_readonly,
    normalize_rows,
    select_top_k,
)
from websom.maps.document_map import DocumentMap, compute_candidate_similarities
from websom.maps.vectorizer import Vectorizer
from websom.maps.word_map import WordMap
from websom.maps.word_vectors import train_word_vectors
from websom.som.bmu_search import BmuSearch
from websom.som.grid import ROW_HEIGHT, Grid
from websom.som.training import TrainingSchedule, train_codebook

# A cell is no candidate if its similarity to the term is this far below the BMU's, because
# context seldom makes up for more.
CANDIDATE_MARGIN = 0.15
_CANDIDATES_PER_TERM = 4
_NEAREST_CELLS_PER_TERM = 16  # among which a term's own cell and its candidates are chosen

_WORD_SCHEDULE = TrainingSchedule(epochs=3, final_sigma=0.5, beam_width=6)
_DOCUMENT_SCHEDULE = TrainingSchedule(epochs=9, final_sigma=0.35, beam_width=4, growth_epochs=6)
_TILE_SIDE = 3

_MEAN_SAMPLE_SIZE = 8192  # documents
_MEAN_CHUNK_SIZE = 256
_MEAN_PSEUDOCOUNT = 10

_TERMS_PER_CELL = 1.5
_MIN_WORD_CELLS = 1000  # unless there are fewer terms
_MAX_WORD_CELLS = 20_000
_DOCUMENTS_PER_CELL = 6
_MAX_DOCUMENT_CELLS = 2**18
_ASPECT_RATIO = 1.3  # landscape, like a screen


def train_word_map(content: ContentTokens, grid: Grid | None, executor: Executor) -> WordMap:
    """Learn term vectors from a sample of documents, and train a SOM on them.

    Args:
        content: The tokens of the sample.
        grid: The map's shape, or None to derive it from the number of terms.
        executor: Runs the SOM's epochs. The result does not depend on it.

    Returns:
        The word map.
    """
    terms = train_word_vectors(content, np.random.default_rng(0))
    grid = grid or _choose_word_grid(len(terms.term_hashes))
    codebook = _train_cosine_codebook(terms.vectors, grid, _WORD_SCHEDULE, executor)
    search = BmuSearch(codebook, grid, cosine=True, beam_width=_WORD_SCHEDULE.beam_width)
    nearest_cells = search.find_bmus(terms.vectors, _NEAREST_CELLS_PER_TERM).cells
    importances = terms.passage_freqs * terms.term_weights**2
    _refine_codebook(codebook, terms.vectors, nearest_cells, importances)
    cells, similarities = _select_candidate_cells(codebook, terms.vectors, nearest_cells)
    uncentered_map = WordMap(
        shape=np.array(grid, np.int64),
        term_hashes=make_readonly(terms.term_hashes),
        term_weights=make_readonly(terms.term_weights),
        candidate_cells=make_readonly(cells),
        candidate_similarities=make_readonly(similarities),
        codebook=QuantizedVectors.from_floats(codebook),
        mean_embedding=make_readonly(np.zeros(codebook.shape[1], np.float32)),
    )
    mean_embedding = _estimate_mean_embedding(Vectorizer(uncentered_map), content)
    return uncentered_map._replace(mean_embedding=make_readonly(mean_embedding))


def train_document_map(
    vectors: FloatArray, grid: Grid, executor: Executor, previous_positions: FloatArray | None
) -> DocumentMap:
    """Train a SOM on a sample of document embeddings.

    Args:
        vectors: The embeddings, of unit length or zero.
        grid: The map's shape.
        executor: Runs the SOM's epochs. The result does not depend on it.
        previous_positions: Each document's (x, y) on the previous map, scaled to [0, 1], or NaN if
            it has none. The new map preserves that layout. None trains from scratch.

    Returns:
        The document map.
    """
    codebook = _train_cosine_codebook(
        vectors, grid, _DOCUMENT_SCHEDULE, executor, previous_positions
    )
    tile_cells = grid.get_tile_cells(_TILE_SIDE)
    tile_sums = sum(codebook[cells] * (cells >= 0)[:, None] for cells in tile_cells.T)
    return DocumentMap(
        shape=np.array(grid, np.int64),
        codebook=QuantizedVectors.from_floats(codebook),
        tile_centroids=QuantizedVectors.from_floats(normalize_rows(np.asarray(tile_sums))),
        tile_cells=tile_cells,
    )


def choose_document_grid(doc_count: int) -> Grid:
    """Return the default grid for n documents: n / 6 cells, clamped to [4 √n, 24 √n] and 2^18."""
    root = math.sqrt(doc_count)
    cell_count = max(doc_count / _DOCUMENTS_PER_CELL, 4 * root)
    return _choose_grid(min(cell_count, 24 * root, _MAX_DOCUMENT_CELLS))


def _choose_word_grid(term_count: int) -> Grid:
    cell_count = max(term_count / _TERMS_PER_CELL, min(term_count, _MIN_WORD_CELLS))
    return _choose_grid(min(cell_count, _MAX_WORD_CELLS))


def _choose_grid(cell_count: float) -> Grid:
    rows = max(round(math.sqrt(cell_count / _ASPECT_RATIO / ROW_HEIGHT)), 1)
    return Grid(rows, max(round(cell_count / rows), 1))


def _train_cosine_codebook(
    vectors: FloatArray,
    grid: Grid,
    schedule: TrainingSchedule,
    executor: Executor,
    previous_positions: FloatArray | None = None,
) -> FloatArray:
    """Train on the non-zero vectors. If there are none, the codebook is zero."""
    nonzero_mask = vectors.any(axis=1)
    if not nonzero_mask.all():
        vectors = vectors[nonzero_mask]
        if previous_positions is not None:
            previous_positions = previous_positions[nonzero_mask]
    if not len(vectors):
        return np.zeros((grid.cell_count, vectors.shape[1]), np.float32)
    return train_codebook(
        vectors,
        grid,
        cosine=True,
        schedule=schedule,
        rng=np.random.default_rng(0),
        executor=executor,
        previous_positions=previous_positions,
    )


def _refine_codebook(
    codebook: FloatArray, vectors: FloatArray, nearest_cells: IntArray, importances: Array
) -> None:
    """Assign terms to cells greedily, and move each cell to the weighted mean of its terms.

    A SOM maps the terms of a topic to few cells, where a fingerprint cannot distinguish them. So in
    descending order of importance, terms take the first unoccupied one of their `nearest_cells`.
    The remaining terms keep their BMU. `codebook` is updated in place.
    """
    cell_count, term_count = len(codebook), len(vectors)
    term_cells = nearest_cells[:, 0].copy()
    occupied = {-1}  # the padding in `nearest_cells`
    top_terms = select_top_k(importances, cell_count)
    for term_id, cells in zip(top_terms.tolist(), nearest_cells[top_terms].tolist(), strict=True):
        for cell in cells:
            if cell not in occupied:
                term_cells[term_id] = cell
                occupied.add(cell)
                break
    weights = (importances + 1e-6).astype(np.float32)
    membership = sparse.csr_array(
        (weights, (term_cells, np.arange(term_count))), (cell_count, term_count)
    )
    codebook[term_cells] = normalize_rows(membership @ vectors)[term_cells]


def _select_candidate_cells(
    codebook: FloatArray, vectors: FloatArray, nearest_cells: IntArray
) -> tuple[IntArray, FloatArray]:
    """Rescore `nearest_cells`, and return `WordMap.candidate_cells` and their similarities."""
    similarities = compute_candidate_similarities(vectors, nearest_cells, codebook)
    similarities[nearest_cells < 0] = -np.inf
    order = np.argsort(-similarities, kind="stable")[:, :_CANDIDATES_PER_TERM]
    cells = np.take_along_axis(nearest_cells, order, axis=1)
    similarities = np.take_along_axis(similarities, order, axis=1)
    cells[similarities < similarities[:, :1] - CANDIDATE_MARGIN] = -1
    return cells, similarities


def _estimate_mean_embedding(vectorizer: Vectorizer, content: ContentTokens) -> FloatArray:
    """Average the non-zero embeddings of evenly spaced chunks of the documents."""
    doc_count = len(content.offsets) - 1
    stride = max(doc_count // _MEAN_SAMPLE_SIZE, 1) * _MEAN_CHUNK_SIZE

    def embed_first_chunk(documents: slice) -> FloatArray:
        offsets = content.offsets[documents.start : documents.start + _MEAN_CHUNK_SIZE + 1]
        tokens = slice(offsets[0], offsets[-1])
        chunk = content._replace(
            word_ids=content.word_ids[tokens],
            flags=content.flags[tokens],
            offsets=offsets - offsets[0],
        )
        return vectorizer.embed_content(chunk)

    embeddings = np.concatenate(parallel_map_chunks(embed_first_chunk, doc_count, stride))
    # Shrunk towards zero: few documents estimate the mean poorly, and centering a single document
    # on its own embedding would erase it.
    mean = embeddings.sum(axis=0) / (embeddings.any(axis=1).sum() + _MEAN_PSEUDOCOUNT)
    return np.asarray(mean, np.float32)
