"""Groups of copies in a whole collection, by the tests that collapse search hits.

Equal text hashes are copies. Among the distinct texts, locality-sensitive hashing of the MinHash
sketches proposes pairs, and `search.near_copies` verifies them. A text is paired with a bounded
number of others in each bucket, so that a template with many instances does not cost their square.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from scipy import sparse

from websom.concurrency.thread_pool import iter_parallel_map, raise_if_cancelled
from websom.core.arrays import (
    BoolArray,
    HashArray,
    IntArray,
    combine_hashes,
    select_rows,
    sort_unique,
)
from websom.search.kernels.shingles import EMPTY_BIN, SKETCH_SIZE
from websom.search.near_copies import (
    TextSketches,
    find_near_copies,
    hash_term_sequences,
    score_candidate_pairs,
    sketch_documents,
)
from websom.store.snapshot import Snapshot

# Two sketches of Jaccard similarity 0.5 share a band with probability 0.99, and of 0.2 with 0.2.
_BAND_SIZE, _BAND_STRIDE = 3, 2
_MIN_FILLED_BINS = 2  # of a band; one common shingle says nothing
_BUCKET_WINDOW = 3  # the following texts of its bucket with which a text is paired
_MAX_PENDING_BANDS = 4


def find_duplicate_groups(snapshot: Snapshot, doc_mask: BoolArray) -> list[list[str]]:
    """Return the ids of each group of two or more copies in `doc_mask`, the largest group first.

    A group starts with its longest text, and all others are copies or near copies of that one.
    """
    doc_ids = np.flatnonzero(doc_mask)
    if len(doc_ids) < 2:
        return []
    text_hashes = snapshot.get_text_hashes()[doc_ids]
    _, first_indices, text_rows = np.unique(text_hashes, return_index=True, return_inverse=True)
    leaders = _assign_leaders(snapshot, sketch_documents(snapshot, doc_ids[first_indices]))
    doc_leaders = leaders[text_rows]
    is_grouped = np.bincount(doc_leaders)[doc_leaders] > 1
    members = zip(
        (doc_leaders != text_rows)[is_grouped].tolist(),
        snapshot.get_ids(doc_ids[is_grouped]),
        doc_leaders[is_grouped].tolist(),
        strict=True,
    )
    groups: dict[int, list[str]] = {}
    for _, id, leader in sorted(members):
        groups.setdefault(leader, []).append(id)
    return sorted(groups.values(), key=lambda ids: (-len(ids), ids[0]))


def _assign_leaders(snapshot: Snapshot, texts: TextSketches) -> IntArray:
    """Return for each row the row that it is a near copy of, or else itself.

    A leader takes the verified texts that it reaches in the graph of candidate pairs. Each is
    verified against the leader itself, so that a chain of small edits does not join distinct texts.
    """
    term_hashes = hash_term_sequences(snapshot, texts.doc_ids)
    offsets, neighbors = _build_candidate_graph(snapshot, texts, term_hashes)
    leaders = np.arange(len(texts.doc_ids))
    is_free = np.diff(offsets) > 0
    last_visitors = np.full(len(leaders), -1)
    rows = np.flatnonzero(is_free)
    for leader in rows[np.argsort(-texts.lengths[rows], kind="stable")].tolist():
        if not is_free[leader]:
            continue
        raise_if_cancelled()
        is_free[leader], queue = False, [leader]
        while queue:
            row = queue.pop()
            candidates = neighbors[offsets[row] : offsets[row + 1]]
            candidates = candidates[is_free[candidates] & (last_visitors[candidates] != leader)]
            if not len(candidates):
                continue
            last_visitors[candidates] = leader
            # Verification gives up after some rejections, so texts of the same terms come first.
            candidates = candidates[
                np.argsort(term_hashes[candidates] != term_hashes[leader], kind="stable")
            ]
            selected = select_rows(texts, candidates)
            mask = np.ones(len(candidates), np.bool_)
            copies = candidates[find_near_copies(snapshot, texts, leader, selected, mask)]
            leaders[copies], is_free[copies] = leader, False
            queue += copies.tolist()
    return leaders


def _build_candidate_graph(
    snapshot: Snapshot, texts: TextSketches, term_hashes: HashArray
) -> tuple[IntArray, IntArray]:
    """Return the symmetric adjacency lists of the rows of `texts`, in CSR layout."""
    row_count = len(texts.doc_ids)
    titles = snapshot.gather_rows(
        texts.doc_ids, lambda s, docs: s.titles.select(docs).compute_hashes(), term_hashes
    )
    # Within a bucket, texts of the same terms are adjacent, and among them those of one title.
    order = np.lexsort((titles, term_hashes, texts.lengths))

    def find_pairs(band_start: int | None) -> IntArray:
        if band_start is None:
            rows = order
            keys = term_hashes[order]
        else:
            bins = texts.sketches[:, band_start : band_start + _BAND_SIZE]
            rows = order[np.count_nonzero(bins != EMPTY_BIN, axis=1)[order] >= _MIN_FILLED_BINS]
            keys = reduce(combine_hashes, bins[rows].T)
        pairs = []
        for first, second in _iter_bucket_pairs(rows, keys):
            is_candidate = score_candidate_pairs(texts, first, texts, second) > 0
            pairs.append(first[is_candidate] * row_count + second[is_candidate])
        return np.concatenate(pairs)

    pairs = np.empty(0, np.int64)
    band_starts = None, *range(0, SKETCH_SIZE - _BAND_SIZE + 1, _BAND_STRIDE)
    for band_pairs in iter_parallel_map(find_pairs, band_starts, max_pending=_MAX_PENDING_BANDS):
        pairs = sort_unique(np.concatenate([pairs, band_pairs]))
    edges = np.ones(len(pairs), np.bool_), np.divmod(pairs, row_count)
    graph = sparse.csr_array(edges, shape=(row_count, row_count))
    graph = graph + graph.T
    return graph.indptr, graph.indices


def _iter_bucket_pairs(rows: IntArray, keys: HashArray) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield the pairs of `rows` with equal `keys` that are at most `_BUCKET_WINDOW` apart."""
    order = np.argsort(keys, kind="stable")
    rows, keys = rows[order], keys[order]
    for distance in range(1, _BUCKET_WINDOW + 1):
        indices = np.flatnonzero(keys[distance:] == keys[:-distance])
        yield rows[indices], rows[indices + distance]
