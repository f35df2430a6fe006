"""Top-k collection in a binary min-heap.

An entry is one int64: the order-preserving bits of the float32 score, then the complement of the
doc id. So one comparison orders by score, and breaks ties in favor of the lower doc id.
"""

import numpy as np

from websom.core.arrays import FloatArray, IntArray
from websom.core.jit import compile_inline, compile_internal, compile_kernel, to_unsigned

_EMPTY_ENTRY = np.iinfo(np.int64).min
_DOC_ID_MASK = 0xFFFFFFFF


@compile_inline
def _pack_entry(score: np.float32, doc_id: int) -> int:
    bits = np.int64(np.float32(score).view(np.int32))
    return int((bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | _DOC_ID_MASK - doc_id)


@compile_inline
def _unpack_score(entry: int) -> np.float32:
    bits = entry >> 32
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF)).view(np.float32)


@compile_inline
def _replace_root(heap: IntArray, size: int, entry: int) -> None:
    """Replace the minimum of `heap[:size]` with `entry`, and sift it down."""
    node = 0
    while 2 * node + 1 < size:
        child = 2 * node + 1
        child += heap[to_unsigned(min(child + 1, size - 1))] < heap[to_unsigned(child)]
        if heap[to_unsigned(child)] >= entry:
            break
        heap[to_unsigned(node)] = heap[to_unsigned(child)]
        node = child
    heap[to_unsigned(node)] = entry


@compile_internal
def create_top_k(k: int) -> IntArray:
    top_k = np.empty(max(k, 1), np.int64)
    for node in range(len(top_k)):
        top_k[node] = _EMPTY_ENTRY
    return top_k


@compile_inline
def push_top_k(top_k: IntArray, score: np.float32, doc_id: int) -> None:
    """Insert the document if it beats the current k-th best."""
    entry = _pack_entry(score, doc_id)
    if entry > top_k[0]:
        _replace_root(top_k, len(top_k), entry)


@compile_inline
def get_score_threshold(top_k: IntArray) -> np.float32:
    """Return the k-th best score, or 0 while there are fewer than k."""
    return np.float32(0) if top_k[0] == _EMPTY_ENTRY else _unpack_score(top_k[0])


@compile_internal
def pop_sorted(top_k: IntArray) -> tuple[IntArray, FloatArray]:
    """Consume the heap, and return its doc ids and scores in descending order."""
    doc_ids, scores = np.empty(len(top_k), np.int64), np.empty(len(top_k), np.float32)
    count = 0
    for size in range(len(top_k) - 1, -1, -1):
        if top_k[0] != _EMPTY_ENTRY:
            doc_ids[size] = _DOC_ID_MASK - (top_k[0] & _DOC_ID_MASK)
            scores[size] = _unpack_score(top_k[0])
            count += 1
        _replace_root(top_k, size, top_k[size])
    return doc_ids[:count], scores[:count]


@compile_kernel
def collect_top_k(doc_ids: IntArray, scores: FloatArray, k: int) -> tuple[IntArray, FloatArray]:
    """Return the `k` best of these scored documents, in descending order."""
    top_k = create_top_k(k)
    for i in range(len(doc_ids)):
        push_top_k(top_k, scores[i], doc_ids[i])
    return pop_sorted(top_k)


@compile_internal
def argsort_descending(scores: FloatArray) -> IntArray:
    """A stable heapsort, which compiles far faster than Numba's `argsort`."""
    top_k = create_top_k(len(scores))
    for i in range(len(scores)):
        push_top_k(top_k, scores[i], i)
    return pop_sorted(top_k)[0]
