"""Term vectors from truncated SVDs of a TF-IDF passage matrix (LSA) and a PPMI bigram matrix."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from websom.analysis.content import ContentTokens
from websom.concurrency.thread_pool import parallel_map_chunks, run_concurrently
from websom.core.arrays import (
    Array,
    FloatArray,
    HashArray,
    IntArray,
    expand_ranges,
    expand_row_indices,
    find_run_starts,
    normalize_rows,
    select_top_k,
)
from websom.core.jit import compile_kernel

TRIPLET_WEIGHT = 0.45  # of the PPMI part of a term vector, relative to the LSA part
_TOPIC_DIMENSIONS, _TOPIC_ITERATIONS = 160, 3
_TRIPLET_DIMENSIONS, _TRIPLET_ITERATIONS = 32, 2
_MAX_TERMS = 50_000  # a pair of terms must fit in 32 bits
_MIN_TERMS = 1000  # a smaller vocabulary also includes the terms of only one passage
_MAX_PASSAGE_TOKENS = 512  # longer documents are split, so that a few books suffice for training
_MAX_CONTEXT_TERMS = 10_000  # only the most frequent terms are PPMI contexts

_SVD_OVERSAMPLING = 16
_DENSE_CHUNK_ROWS = 2048
_SPARSE_CHUNK_ROWS = 512


class WordVectors(NamedTuple):
    """The terms that are frequent enough for the word map.

    Attributes:
        term_hashes: The terms, sorted.
        term_weights: Each term's idf-based weight.
        passage_freqs: The number of passages that contain each term.
        vectors: Each term's vector, of unit length or zero.
    """

    term_hashes: HashArray
    term_weights: FloatArray
    passage_freqs: IntArray
    vectors: FloatArray


def train_word_vectors(content: ContentTokens, rng: np.random.Generator) -> WordVectors:
    """Learn term vectors from co-occurrence in passages and in triplets.

    Args:
        content: The tokens of the training documents.
        rng: Seeds the randomized SVDs.

    Returns:
        The vectors and weights of the most frequent terms.
    """
    term_ids = content.term_ids
    term_freqs = count_occurrences(
        term_ids, _split_passages(content.offsets), len(content.term_hashes)
    )
    passage_count = term_freqs.shape[1]
    passage_freqs = np.diff(term_freqs.indptr)
    weights = np.log1p((passage_count - passage_freqs + 0.5) / (passage_freqs + 0.5))  # BM25's idf
    weights = weights.astype(np.float32)

    term_count = int(np.count_nonzero(passage_freqs > 1))
    if term_count < _MIN_TERMS:
        term_count = int(np.count_nonzero(passage_freqs))
    term_count = min(term_count, _MAX_TERMS)
    # Matrix rows are in frequency order, which keeps the most accessed ones in the CPU cache.
    top_terms = select_top_k(passage_freqs, term_count)
    ranks = np.full(len(passage_freqs), -1, np.int32)
    ranks[top_terms] = np.arange(term_count)

    def create_bases() -> tuple[FloatArray, ...]:
        widths = _TOPIC_DIMENSIONS + _SVD_OVERSAMPLING, _TRIPLET_DIMENSIONS + _SVD_OVERSAMPLING
        return tuple(rng.random((term_count, w), np.float32) - np.float32(0.5) for w in widths)

    ppmi, tfidf, (topic_basis, triplet_basis) = run_concurrently(
        lambda: _pair_with_transpose(
            _compute_ppmi(_count_contexts(ranks[term_ids], content.offsets, term_count))
        ),
        lambda: _pair_with_transpose(_compute_tfidf(term_freqs[top_terms], weights[top_terms])),
        create_bases,
    )
    topics = _compute_truncated_svd(tfidf, topic_basis, _TOPIC_ITERATIONS)
    triplets = _compute_truncated_svd(ppmi, triplet_basis, _TRIPLET_ITERATIONS)
    vectors = np.hstack([normalize_rows(topics), TRIPLET_WEIGHT * normalize_rows(triplets)])
    # A term with a small norm in the leading topics has a noisy direction, so it is downweighted.
    weights[top_terms] *= weights[top_terms] ** 0.3 * np.linalg.norm(topics, axis=1) ** 0.5
    sorted_terms = np.sort(top_terms)
    return WordVectors(
        term_hashes=content.term_hashes[sorted_terms],
        term_weights=weights[sorted_terms],
        passage_freqs=passage_freqs[sorted_terms],
        vectors=normalize_rows(vectors[ranks[sorted_terms]]),
    )


def count_occurrences(item_ids: IntArray, offsets: IntArray, item_count: int) -> Any:
    """Build an item-by-document count matrix.

    Args:
        item_ids: The items of the concatenated documents.
        offsets: CSR offsets of the documents into `item_ids`.
        item_count: The exclusive upper bound of the item ids.

    Returns:
        A float32 SciPy CSR array of shape (item_count, documents).
    """
    ones = np.ones(len(item_ids), np.float32)
    by_document = sparse.csr_array(
        (ones, item_ids, offsets.astype(np.int32)), (len(offsets) - 1, item_count)
    )
    counts = by_document.T.tocsr()  # transposing sorts the indices in linear time
    counts.sum_duplicates()
    return counts


def _split_passages(offsets: IntArray) -> IntArray:
    """Split each document into passages of about equal length, and return their token offsets."""
    lengths = np.diff(offsets)
    passage_counts = -(-lengths // _MAX_PASSAGE_TOKENS)
    passage_indices = expand_ranges(np.zeros_like(passage_counts), passage_counts)
    passage_lengths = np.repeat(lengths // passage_counts.clip(1), passage_counts)
    starts = np.repeat(offsets[:-1], passage_counts) + passage_indices * passage_lengths
    return np.append(starts, offsets[-1])


def _compute_tfidf(counts: Any, idf: FloatArray) -> Any:
    """Weight `counts` in place by log(1 + tf) * idf, over the square root of each column's norm."""
    counts.data = np.log1p(counts.data) * np.repeat(idf, np.diff(counts.indptr))
    squared_norms = np.bincount(counts.indices, counts.data**2, counts.shape[1])
    counts.data /= (squared_norms**0.25).astype(np.float32)[counts.indices]
    return counts


def _count_contexts(token_ranks: IntArray, offsets: IntArray, term_count: int) -> Any:
    """Count, for each term, the terms that follow it and (in further columns) that precede it."""
    doc_ids = expand_row_indices(offsets)
    bigram_mask = (token_ranks[:-1] >= 0) & (token_ranks[1:] >= 0) & (doc_ids[:-1] == doc_ids[1:])
    left, right = token_ranks[:-1][bigram_mask], token_ranks[1:][bigram_mask]
    # Sorting the flat indices is several times as fast as SciPy's conversion from COO.
    keys = np.sort(left.astype(np.uint32) * np.uint32(term_count) + right.astype(np.uint32))
    starts = find_run_starts(keys)
    counts = np.diff(starts, append=len(keys)).astype(np.float32)
    rows, columns = np.divmod(keys[starts], max(term_count, 1))
    row_offsets = rows.searchsorted(np.arange(term_count + 1, dtype=np.uint32)).astype(np.int32)
    bigrams = sparse.csr_array((counts, columns.astype(np.int32), row_offsets), (term_count,) * 2)
    contexts = slice(_MAX_CONTEXT_TERMS)
    return sparse.hstack([bigrams[:, contexts], bigrams[contexts].T.tocsr()], format="csr")


def _compute_ppmi(counts: Any) -> Any:
    """Replace `counts` by positive pointwise mutual information, with context smoothing of 0.75."""
    context_totals = counts.sum(axis=0) ** 0.75
    term_totals = np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
    expected = term_totals * context_totals[counts.indices] / max(context_totals.sum(), 1)
    counts.data = np.log(counts.data / expected).clip(0).astype(np.float32)
    counts.eliminate_zeros()
    return counts


def _pair_with_transpose(matrix: Any) -> tuple[Any, ...]:
    return matrix.tocsr(), matrix.T.tocsr()


def _compute_truncated_svd(
    matrices: tuple[Any, ...], basis: FloatArray, iteration_count: int
) -> FloatArray:
    """Return U * sqrt(singular values) of a sparse matrix. Columns beyond its rank are zero.

    This is the randomized subspace iteration of Halko, Martinsson and Tropp, from the random
    `basis`. The chunk sizes are fixed, so the result is the same at any thread count.
    """
    matrix, transposed = matrices
    dimensions = basis.shape[1] - _SVD_OVERSAMPLING
    for _ in range(iteration_count):
        basis = _multiply_sparse(matrix, _multiply_sparse(transposed, basis))
        eigenvalues, eigenvectors = _decompose_gram_matrix(basis)
        basis = _multiply_dense(basis, eigenvectors / np.sqrt(eigenvalues))  # orthonormalize
    eigenvalues, eigenvectors = _decompose_gram_matrix(_multiply_sparse(transposed, basis))
    return _multiply_dense(basis, (eigenvectors * eigenvalues**0.25)[:, :dimensions])


def _decompose_gram_matrix(rows: FloatArray) -> tuple[Array, Array]:
    """Return the eigenvalues of `rows.T @ rows` in descending order, and the eigenvectors.

    An eigenvalue at the level of rounding error becomes 1, and its eigenvector zero.
    """
    partial_grams = parallel_map_chunks(
        lambda chunk: rows[chunk].T @ rows[chunk], len(rows), _DENSE_CHUNK_ROWS
    )
    eigenvalues, eigenvectors = np.linalg.eigh(sum(partial_grams, np.zeros((rows.shape[1],) * 2)))
    significant_mask = eigenvalues > max(eigenvalues[-1] * 1e-7, 1e-20)
    eigenvalues = np.where(significant_mask, eigenvalues, 1)
    return eigenvalues[::-1], (eigenvectors * significant_mask)[:, ::-1]


def _multiply_dense(left: FloatArray, right: Array) -> FloatArray:
    right = right.astype(np.float32)
    product = np.empty((len(left), right.shape[1]), np.float32)
    parallel_map_chunks(
        lambda chunk: np.matmul(left[chunk], right, out=product[chunk]),
        len(left),
        _DENSE_CHUNK_ROWS,
    )
    return product


def _multiply_sparse(matrix: Any, dense: FloatArray) -> FloatArray:
    product = np.zeros((matrix.shape[0], dense.shape[1]), np.float32)
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)

    def multiply_chunk(chunk: slice) -> None:
        _multiply_csr_rows(indptr[chunk.start :], indices, matrix.data, dense, product[chunk])

    parallel_map_chunks(multiply_chunk, len(product), _SPARSE_CHUNK_ROWS)
    return product


@compile_kernel
def _multiply_csr_rows(
    indptr: IntArray, indices: IntArray, data: FloatArray, dense: FloatArray, out: FloatArray
) -> None:
    """Add the first `len(out)` rows of (CSR matrix @ dense) to `out`.

    The loop is unrolled by four so that the memory fetches overlap. Past the end of a row, it
    repeats the last entry with a value of zero.
    """
    for row in range(len(out)):
        entry, end = indptr[row], indptr[row + 1]
        while entry < end:
            last = end - 1
            column0, column1 = indices[entry], indices[min(entry + 1, last)]
            column2, column3 = indices[min(entry + 2, last)], indices[min(entry + 3, last)]
            value0 = data[entry]
            value1 = data[min(entry + 1, last)] * np.float32(entry + 1 < end)
            value2 = data[min(entry + 2, last)] * np.float32(entry + 2 < end)
            value3 = data[min(entry + 3, last)] * np.float32(entry + 3 < end)
            for j in range(out.shape[1]):
                out[row, j] += (
                    value0 * dense[column0, j]
                    + value1 * dense[column1, j]
                    + value2 * dense[column2, j]
                    + value3 * dense[column3, j]
                )
            entry += 4
