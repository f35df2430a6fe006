"""Approximate nearest neighbors of sparse rows by dot product, at a bounded cost for each query.

Candidates come from a statically pruned inverted index: a query's heaviest terms, and each term's
heaviest postings. The best candidates are then scored exactly, so a similarity is never too high.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from websom.concurrency.thread_pool import parallel_map_chunks, raise_if_cancelled
from websom.core.arrays import FloatArray, IntArray, compute_offsets
from websom.core.jit import compile_kernel, to_signed, to_unsigned
from websom.learn.features import CsrArrays, SparseMatrix, get_csr_arrays
from websom.search.kernels.top_k import create_top_k, pop_sorted, push_top_k

_QUERY_TERM_COUNT = 48
_CANDIDATE_COUNT = 64
# A term keeps `_POSTING_BUDGET / rows` postings, which is all of them in a small collection.
_MIN_POSTING_COUNT = 96
_POSTING_BUDGET = 2**23
_QUERY_CHUNK_SIZE = 1024


class Neighbors(NamedTuple):
    """Arrays of shape (queries, k), the nearest first. Padding is row 0 with similarity 0."""

    rows: IntArray
    similarities: FloatArray


class NeighborIndex:
    """Finds the rows of `matrix` that are nearest to a query. It is thread-safe.

    Args:
        matrix: At least one row. All values are positive.
    """

    def __init__(self, matrix: SparseMatrix) -> None:
        self.matrix = matrix
        self._rows = get_csr_arrays(matrix)
        posting_count = max(_MIN_POSTING_COUNT, _POSTING_BUDGET // matrix.shape[0])
        self._postings = _prune_rows(get_csr_arrays(matrix.tocsc()), posting_count)

    def search(self, queries: SparseMatrix, k: int) -> Neighbors:
        """Return the `k` neighbors, at most 64, of each row of `queries`."""
        return self._search_in_chunks(queries.__getitem__, np.full(queries.shape[0], -1), k)

    def search_rows(self, rows: IntArray, k: int) -> Neighbors:
        """Return the `k` nearest other rows to each of `rows`; faster if similar ones adjoin."""
        return self._search_in_chunks(
            lambda chunk: self.matrix[rows[chunk]], rows.astype(np.int64), k
        )

    def _search_in_chunks(
        self, get_queries: Callable[[slice], SparseMatrix], omitted: IntArray, k: int
    ) -> Neighbors:
        shape = len(omitted), k
        neighbors = Neighbors(np.zeros(shape, np.int32), np.zeros(shape, np.float32))

        def search_chunk(chunk: slice) -> None:
            raise_if_cancelled()
            arrays = get_csr_arrays(get_queries(chunk))
            _search_neighbors(
                arrays,
                _prune_rows(arrays, _QUERY_TERM_COUNT),
                omitted[chunk],
                self._rows,
                self._postings,
                neighbors.rows[chunk],
                neighbors.similarities[chunk],
            )

        parallel_map_chunks(search_chunk, len(omitted), _QUERY_CHUNK_SIZE)
        return neighbors


def _prune_rows(arrays: CsrArrays, max_length: int) -> CsrArrays:
    """Keep the `max_length` largest values of each row."""
    offsets = compute_offsets(np.minimum(np.diff(arrays[0]), max_length))
    pruned = offsets, np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], np.float32)
    _copy_largest_values(arrays, pruned)
    return pruned


@compile_kernel
def _copy_largest_values(source: CsrArrays, target: CsrArrays) -> None:
    offsets, columns, values = source
    target_offsets, target_columns, target_values = target
    for row in range(len(offsets) - 1):
        start = target_offsets[row]
        length = target_offsets[row + 1] - target_offsets[row]
        if length == offsets[row + 1] - offsets[row]:
            for index in range(length):
                target_columns[start + index] = columns[offsets[row] + index]
                target_values[start + index] = values[offsets[row] + index]
            continue
        top_k = create_top_k(length)
        for entry in range(offsets[row], offsets[row + 1]):
            push_top_k(top_k, values[entry], to_signed(columns[entry]))
        best_columns, best_values = pop_sorted(top_k)
        for index in range(length):
            target_columns[start + index] = best_columns[index]
            target_values[start + index] = best_values[index]


@compile_kernel
def _search_neighbors(
    queries: CsrArrays,
    pruned_queries: CsrArrays,
    omitted_rows: IntArray,
    rows: CsrArrays,
    postings: CsrArrays,
    neighbor_rows: IntArray,
    similarities: FloatArray,
) -> None:
    """Fill `neighbor_rows` and `similarities`. Both scratch arrays are zero between queries."""
    query_offsets, query_columns, query_values = queries
    term_offsets, terms, term_weights = pruned_queries
    row_offsets, row_columns, row_values = rows
    posting_offsets, posting_rows, posting_values = postings
    accumulators = np.zeros(len(row_offsets) - 1, np.float32)
    dense_query = np.zeros(len(posting_offsets) - 1, np.float32)
    touched_rows = np.empty(len(row_offsets), np.uint32)
    for query in range(len(omitted_rows)):
        touched_count = 0
        for entry in range(term_offsets[query], term_offsets[query + 1]):
            term, weight = terms[entry], term_weights[entry]
            start, stop = to_unsigned(posting_offsets[term]), to_unsigned(posting_offsets[term + 1])
            for posting in range(start, stop):
                row = posting_rows[posting]
                touched_rows[to_unsigned(touched_count)] = row  # kept only on the first touch
                touched_count += accumulators[row] == 0
                accumulators[row] += weight * posting_values[posting]
        top_k = create_top_k(_CANDIDATE_COUNT)
        for row in touched_rows[:touched_count]:
            if row != omitted_rows[query]:
                push_top_k(top_k, accumulators[row], to_signed(row))
            accumulators[row] = 0

        for entry in range(query_offsets[query], query_offsets[query + 1]):
            dense_query[query_columns[entry]] = query_values[entry]
        candidates = pop_sorted(top_k)[0]
        top_k = create_top_k(similarities.shape[1])
        for candidate in candidates:
            similarity = np.float32(0)
            start, stop = row_offsets[candidate], row_offsets[candidate + 1]
            for index in range(to_unsigned(start), to_unsigned(stop)):
                similarity += row_values[index] * dense_query[row_columns[index]]
            push_top_k(top_k, similarity, candidate)
        for entry in range(query_offsets[query], query_offsets[query + 1]):
            dense_query[query_columns[entry]] = 0
        best_rows, best_similarities = pop_sorted(top_k)
        for rank in range(len(best_rows)):
            neighbor_rows[query, rank] = best_rows[rank]
            similarities[query, rank] = best_similarities[rank]
