"""A scikit-learn transformer that trains a word map, and turns texts into fingerprints."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from websom.analysis.analyzer import Analyzer
from websom.api.writing import StopWords
from websom.concurrency.thread_pool import parallel_map_chunks
from websom.core.arrays import expand_row_indices, make_readonly, map_arrays
from websom.errors import InputError
from websom.index import Index
from websom.maps.vectorizer import Vectorizer
from websom.store.index_reader import analyze_texts
from websom.validation import validate_strings

_CHUNK_SIZE = 2048  # texts


class FingerprintVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Converts texts to histograms over the cells of a word map that `fit` trains.

    It holds its word map in memory, so a pickle of it needs no index.

    Args:
        output: "fingerprint" for the sparse histograms, or "embedding" for their dense projection,
            as `Index.embed` gives it.
        norm: The norm that scales each fingerprint to 1. With "l1" it equals `Index.fingerprint`.
        language, stopwords, word_map_size: As for `Index.build`.

    Attributes:
        word_map_: The trained word map.
        analyzer_config_: The language and the stop words, as given or detected.
    """

    def __init__(
        self,
        *,
        output: Literal["fingerprint", "embedding"] = "fingerprint",
        norm: Literal["l1", "l2"] = "l2",
        language: str | None = None,
        stopwords: StopWords | None = None,
        word_map_size: tuple[int, int] | None = None,
    ) -> None:
        self.output, self.norm = output, norm
        self.language, self.stopwords, self.word_map_size = language, stopwords, word_map_size

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the word map, through a temporary index.

        Args:
            X: The texts: an iterable of strings, or a data frame of one column.
            y: Ignored.

        Returns:
            This vectorizer.

        Raises:
            InputError: A parameter or `X` is invalid, or `X` has only stop words.
        """
        self._validate_choices()
        with Index.from_texts(
            _validate_texts(X),
            language=self.language,
            stopwords=self.stopwords,
            word_map_size=self.word_map_size,
            map_size=(1, 1),  # the document map is not used
            progress=lambda *_: None,  # a grid search in a notebook would show a bar for each fit
        ) as index:
            snapshot = index.get_searcher().snapshot
            if not len(snapshot.word_map.term_hashes):
                raise InputError("X must contain a word that is not a stop word")
            self.word_map_ = map_arrays(np.array, snapshot.word_map)
            self.analyzer_config_ = snapshot.manifest.analyzer
            del snapshot  # Windows cannot delete a mapped file
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Call `fit` and then `transform`. `X` can be a generator, and `y` is ignored."""
        texts = list(X) if isinstance(X, Iterator) else X  # `set_output` needs a frame's index
        return self.fit(texts).transform(texts)

    def transform(self, X: Any) -> Any:
        """Convert texts to vectors. A text without a known word gives zeros.

        Args:
            X: The texts, as for `fit`.

        Returns:
            A float32 row for each text: a CSR array of fingerprints, or an array of embeddings.

        Raises:
            InputError: A parameter or `X` is invalid.
            NotFittedError: `fit` has not been called.
        """
        check_is_fitted(self)
        self._validate_choices()
        texts = _validate_texts(X)
        analyzer = Analyzer(self.analyzer_config_)
        word_map = map_arrays(make_readonly, self.word_map_)  # the kernels' compiled signature
        vectorizer = Vectorizer(word_map)

        def transform_chunk(chunk: slice) -> Any:
            content = analyze_texts(analyzer, texts[chunk])
            if self.output == "embedding":
                return vectorizer.embed_content(content)
            term_ids = vectorizer.get_term_ids(content)
            offsets = content.offsets
            cells, weights = word_map.assign_cells(term_ids, content.flags, offsets)
            is_known = cells >= 0
            coordinates = np.array([expand_row_indices(offsets), cells], np.int32)[:, is_known]
            shape = len(offsets) - 1, word_map.grid.cell_count
            histograms = sparse.csr_array((weights[is_known], tuple(coordinates)), shape)
            return normalize(histograms, self.norm, copy=False) if histograms.nnz else histograms

        chunks = parallel_map_chunks(transform_chunk, len(texts), _CHUNK_SIZE)
        chunks = chunks or [transform_chunk(slice(0))]
        return np.vstack(chunks) if self.output == "embedding" else sparse.vstack(chunks, "csr")

    @property
    def _n_features_out(self) -> int:
        word_map = self.word_map_
        return int(word_map.dimensions if self.output == "embedding" else word_map.grid.cell_count)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _validate_choices(self) -> None:
        for name, choices in ("output", ("fingerprint", "embedding")), ("norm", ("l1", "l2")):
            if not isinstance(value := getattr(self, name), str) or value not in choices:
                raise InputError(f"{name} must be {choices[0]!r} or {choices[1]!r}, got {value!r}")


def _validate_texts(X: Any) -> list[str]:
    if isinstance(X, str):
        raise InputError("X must be an iterable of texts, got one string")
    is_column_vector = isinstance(X, np.ndarray) and X.shape[1:] == (1,)
    return validate_strings("X", X[:, 0] if is_column_vector else X)
