"""The stages that learn from a bounded sample: the language and the two maps."""

from collections import Counter
from functools import partial

import numpy as np

from websom.analysis.analyzer import ANALYZER_VERSION, AnalyzerConfig
from websom.analysis.languages import detect_foreign_stop_words, detect_language
from websom.analysis.stopwords import get_default_stop_words
from websom.codec.manifest import IndexSettings
from websom.codec.segment import Maps
from websom.core.arrays import FloatArray, IntArray, QuantizedVectors, concatenate_columns
from websom.indexing.context import WriteContext
from websom.indexing.sampling import sample_content, shuffle_distinct_docs
from websom.indexing.segment_tasks import embed_documents
from websom.maps.training import choose_document_grid, train_document_map, train_word_map
from websom.som.grid import Grid
from websom.store.pending_commit import PendingCommit
from websom.store.segment_reader import SegmentReader

_LANGUAGE_SAMPLE_SEGMENTS = 16
_LANGUAGE_SAMPLE_WORDS = 5000  # the most frequent of each segment
_WORD_MAP_SAMPLE_WORDS = 3_000_000
_SAMPLE_DOCS_PER_CELL = 6
_MAX_SAMPLE_DOCS = 2**20


def choose_language(commit: PendingCommit, settings: IndexSettings) -> str:
    """Return the language of `settings`, or else the one detected in the documents of `commit`."""
    return settings.language or detect_language(_count_frequent_words(commit))


def choose_analyzer_config(commit: PendingCommit) -> AnalyzerConfig:
    """Return the language and stop words for `commit`. What its settings leave open is detected."""
    settings = commit.manifest.settings
    word_freqs = _count_frequent_words(commit)
    language = settings.language or detect_language(word_freqs)
    if settings.stop_words is not None:
        return AnalyzerConfig(language, settings.stop_words, version=ANALYZER_VERSION)
    return AnalyzerConfig(
        language=language,
        stop_words=tuple(get_default_stop_words(language)),
        foreign_stop_words=tuple(detect_foreign_stop_words(word_freqs, language)),
        version=ANALYZER_VERSION,
    )


def train_maps(commit: PendingCommit, context: WriteContext) -> Maps:
    """Train both maps. The document map starts from the previous layout, if there is one.

    Args:
        commit: At least one live document. Every segment has its terms.
        context: The executor and the progress tracker.
    """
    settings = commit.manifest.settings
    executor = context.executor
    shuffled_doc_ids = shuffle_distinct_docs(commit)

    context.progress.start_stage("Training the word map")
    _, content = sample_content(commit, shuffled_doc_ids, _WORD_MAP_SAMPLE_WORDS)
    word_grid = Grid(*settings.word_map_size) if settings.word_map_size else None
    word_map = train_word_map(content, word_grid, executor)
    del content  # free it before the next sample is read

    context.progress.start_stage("Training the document map")
    size = settings.map_size
    grid = Grid(*size) if size else choose_document_grid(len(shuffled_doc_ids))
    sample_size = min(_SAMPLE_DOCS_PER_CELL * grid.cell_count, _MAX_SAMPLE_DOCS)
    doc_ids = np.sort(shuffled_doc_ids[:sample_size])
    parts = executor.map(partial(embed_documents, word_map), commit.group_by_segment(doc_ids))
    vectors: QuantizedVectors = concatenate_columns(list(parts))
    previous_positions = _get_previous_positions(commit, doc_ids)
    return Maps(
        word_map, train_document_map(vectors.to_floats(), grid, executor, previous_positions)
    )


def _count_frequent_words(commit: PendingCommit) -> Counter[str]:
    """Sum the frequencies of the most frequent words over evenly spaced segments."""
    word_freqs: Counter[str] = Counter()
    for segment in commit.segments[:: len(commit.segments) // _LANGUAGE_SAMPLE_SEGMENTS + 1]:
        stream = segment.token_stream  # its words are sorted by descending frequency
        word_ids = np.arange(min(stream.words.size, _LANGUAGE_SAMPLE_WORDS))
        words = stream.words.select(word_ids).to_list()
        freqs = stream.word_freqs[word_ids].tolist()
        word_freqs.update(dict(zip(words, freqs, strict=True)))
    return word_freqs


def _get_previous_positions(commit: PendingCommit, doc_ids: IntArray) -> FloatArray | None:
    """Return positions on the previous map, scaled to [0, 1], with NaN for new documents."""
    if commit.maps is None:
        return None

    def get_positions(segment: SegmentReader, segment_doc_ids: IntArray) -> FloatArray:
        if segment.files.assignment is None:
            return np.full((len(segment_doc_ids), 2), np.nan, np.float32)
        return segment.assignment.positions[segment_doc_ids]

    extent = commit.maps.document_map.grid.get_positions().max(axis=0).clip(1)
    return np.asarray(commit.gather_rows(doc_ids, get_positions, extent[None]) / extent).clip(0, 1)
