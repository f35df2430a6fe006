"""Scenes of the word map, and the cells of a fingerprint on it."""

import re
from typing import Any, NamedTuple

import numpy as np

from websom.analysis.content import TITLE_FLAG, extract_content
from websom.concurrency.thread_pool import parallel_map_chunks
from websom.core.arrays import (
    Array,
    ByteArray,
    IntArray,
    argmax_by_group,
    compute_offsets,
    normalize_rows,
    select_top_k,
)
from websom.explore.render.coloring import TOPIC_COLORS
from websom.explore.render.viewport import Scene, Viewport, ViewportGrid, smooth_cell_values
from websom.explore.selection import sample_evenly
from websom.explore.topics import TopicTree
from websom.maps.vectorizer import Vectorizer
from websom.search.query import AnalyzedQuery

_LABEL_WIDTH, _LABEL_HEIGHT = 64, 22  # in pixels; each screen tile of this size gets one word
_MAX_STACK_HEIGHT = 0.85  # of the words of one cell, in cell units
_MINOR_WORD_PATTERN = re.compile(r"\d+[a-z]{0,2}|[A-Za-z]")  # numbers and single letters
_MIN_MINOR_WORD_SCALE = 50
_WORD_LABEL_RANK = 2
_MAX_LABELS = 1500
_MAX_FINGERPRINT_CELLS = 200
_MAX_FINGERPRINT_PASSAGES = 400
_CHUNK_CELLS = 4096


class FingerprintCell(NamedTuple):
    """One nonzero bin of a fingerprint.

    Attributes:
        cell: The word-map cell.
        x: The x of its center.
        y: The y of its center.
        share: Its fraction of the histogram.
        word: The word of the text that has the highest weight among those in the cell.
    """

    cell: int
    x: float
    y: float
    share: float
    word: str


class WordMapRenderer:
    """Renders the word map of the commit that `tree` belongs to.

    A cell takes the color of the top-level topic whose centroid is most similar to it.
    """

    def __init__(self, tree: TopicTree) -> None:
        self._snapshot = tree.snapshot
        self._word_map = word_map = tree.snapshot.word_map
        self._doc_freqs = tree.snapshot.get_doc_freqs(word_map.term_hashes)
        self._term_cells = word_map.candidate_cells[:, 0]
        self._cell_term_counts = np.bincount(self._term_cells, minlength=word_map.grid.cell_count)
        self._line_offsets = self._compute_line_offsets()

        similarities = _compute_topic_similarities(tree)
        topic_ids = np.unique(tree.cell_topics[0])
        self._color_indices = tree.color_indices[topic_ids[similarities.argmax(axis=1)]]
        max_similarity = np.quantile(similarities, 0.998) or 1
        self._topicality = (similarities.max(axis=1) / max_similarity).clip(0, 1)

    def render_scene(self, viewport: Viewport) -> Scene:
        """Return the scene of `viewport`, or raise `InputError` if that is invalid."""
        window = ViewportGrid(self._word_map.grid, viewport)
        return {
            "shape": self._word_map.grid,
            "palette": TOPIC_COLORS,
            "legend": [],
            "sheet": window.to_dict(
                self._color_indices[window.center_cells],
                window.average_by_hexagon(self._topicality) * 0.8,
                counts=window.sum_by_hexagon(self._cell_term_counts),
            ),
            "labels": self._render_labels(window, viewport.scale),
        }

    def _compute_fingerprint_cells(
        self, term_ids: IntArray, flags: ByteArray
    ) -> list[FingerprintCell]:
        """Compute the fingerprint of one text.

        Args:
            term_ids: The word-map term of each token, or -1.
            flags: The flags of each token, as in `ContentTokens`.

        Returns:
            The cells with the highest shares, in descending order.
        """
        cells, weights = self._word_map.assign_cells(term_ids, flags, np.array([0, len(term_ids)]))
        on_map_mask = cells >= 0
        cells, weights, term_ids = cells[on_map_mask], weights[on_map_mask], term_ids[on_map_mask]
        histogram = np.bincount(cells, weights) / (weights.sum() or 1)
        top_tokens = argmax_by_group(cells, np.bincount(term_ids, weights)[term_ids])
        top_tokens = top_tokens[select_top_k(histogram[cells[top_tokens]], _MAX_FINGERPRINT_CELLS)]
        top_cells = cells[top_tokens]
        words = self._snapshot.get_surface_forms(self._word_map.term_hashes[term_ids[top_tokens]])
        positions = self._word_map.grid.get_positions(top_cells).tolist()
        return [
            FingerprintCell(cell, x, y, float(histogram[cell]), word)
            for cell, (x, y), word in zip(top_cells.tolist(), positions, words, strict=True)
        ]

    def compute_query_fingerprint(self, query: AnalyzedQuery) -> list[FingerprintCell]:
        """Implement `Atlas.compute_query_fingerprint`."""
        term_ids = self._word_map.find_terms(query.term_hashes)[query.term_sequence]
        return self._compute_fingerprint_cells(term_ids, np.zeros(len(term_ids), np.uint8))

    def compute_document_fingerprint(self, doc_id: int) -> list[FingerprintCell]:
        """Implement `Atlas.compute_document_fingerprint`."""
        segment, doc = self._snapshot.locate(doc_id)
        passage_ids = segment.get_passage_ids(doc)
        if is_sampled := len(passage_ids) > _MAX_FINGERPRINT_PASSAGES:
            rows = np.arange(passage_ids.start, passage_ids.stop)
            content = extract_content(
                segment.token_stream,
                segment.term_dictionary,
                sample_evenly(rows, _MAX_FINGERPRINT_PASSAGES),
                ranges=segment.passages.token_ranges,
            )
        else:
            content = segment.extract_content(np.array([doc]))
        term_ids = Vectorizer(self._word_map).get_term_ids(content)
        flags = content.flags
        if is_sampled:  # each passage repeats its heading as a title
            is_text = flags & TITLE_FLAG == 0
            term_ids, flags = term_ids[is_text], flags[is_text]
        return self._compute_fingerprint_cells(term_ids, flags)

    def _compute_line_offsets(self) -> Array:
        """Return each term's line, from the center, in its cell's stack by descending doc freq."""
        cells, term_counts = self._term_cells, self._cell_term_counts
        order = np.lexsort((-self._doc_freqs, cells))
        lines = np.empty(len(cells))
        lines[order] = np.arange(len(cells)) - compute_offsets(term_counts)[cells[order]]
        return np.asarray(lines - (term_counts[cells] - 1) / 2)

    def _render_labels(self, window: ViewportGrid, scale: float) -> list[dict[str, Any]]:
        """Return one label for each screen tile: its most frequent and most topical word."""
        is_visible = window.find_hexagons(self._term_cells) >= 0
        term_ids = np.flatnonzero(is_visible & (self._doc_freqs > 0))
        cells = self._term_cells[term_ids]
        priorities = self._doc_freqs[term_ids] ** 0.5 * (0.1 + self._topicality[cells]) ** 2

        positions = self._word_map.grid.get_positions(cells).astype(float)
        line_heights = np.minimum(
            _LABEL_HEIGHT / scale, _MAX_STACK_HEIGHT / self._cell_term_counts[cells]
        )
        positions[:, 1] += self._line_offsets[term_ids] * line_heights
        tiles = (positions * scale // (_LABEL_WIDTH, _LABEL_HEIGHT) + 1).astype(np.int64)
        tile_keys = tiles[:, 0] << 31 | tiles[:, 1].clip(0)

        selected = argmax_by_group(tile_keys, priorities)
        selected = selected[select_top_k(priorities[selected], _MAX_LABELS)]
        words = self._snapshot.get_surface_forms(self._word_map.term_hashes[term_ids[selected]])
        return [
            {"text": word, "x": x, "y": y, "rank": _WORD_LABEL_RANK}
            for word, (x, y) in zip(words, positions[selected].round(3).tolist(), strict=True)
            if scale >= _MIN_MINOR_WORD_SCALE or not _MINOR_WORD_PATTERN.fullmatch(word)
        ]


def _compute_topic_similarities(tree: TopicTree) -> Array:
    """Return the smoothed cosine similarity of each word-map cell to each top-level topic."""
    word_map, codebook = tree.snapshot.word_map, tree.snapshot.document_map.codebook
    cell_topics = tree.cell_topics[0]
    topic_sums = [
        codebook.to_floats(np.flatnonzero(cell_topics == topic_id)).sum(axis=0)
        for topic_id in np.unique(cell_topics)
    ]
    # An encoder's dimensions follow the word map's, and are dropped.
    centroids = normalize_rows(np.array(topic_sums)[:, : word_map.dimensions])
    chunks = parallel_map_chunks(
        lambda cells: word_map.codebook.to_floats(cells) @ centroids.T,
        word_map.grid.cell_count,
        _CHUNK_CELLS,
    )
    similarities = smooth_cell_values(word_map.grid, np.concatenate(chunks))
    return smooth_cell_values(word_map.grid, similarities)
