"""Optional pretrained models: bi-encoders for embeddings, and cross-encoders for reranking."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from websom.concurrency.locks import create_reentrant_lock
from websom.core.arrays import FloatArray, normalize_rows
from websom.core.extras import format_install_command
from websom.errors import InputError

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
# Indexes store the vector of this text, so it must never change.
PROBE_TEXT = "The quick brown fox reads 42 reports on science, money, health and music in Zürich."
_SIMILARITY_TOLERANCE = 1e-4  # rounding differences between two calls of one model
_OBJECT_PREFIX = "object:"
_MAX_INPUT_CHARACTERS = 20_000  # more than any such model reads, and tokenizing the rest is slow
# A model uses all cores, and its tokenizer is not thread-safe.
_model_lock = create_reentrant_lock()


class TextEncoder(Protocol):
    """An object that returns one vector for each text, like `SentenceTransformer`.

    If it also has `encode_query` and `encode_document`, those are used instead.
    """

    def encode(self, texts: list[str], /) -> Any: ...


class PairScorer(Protocol):
    """An object that returns one score for each (query, text) pair, like `CrossEncoder`."""

    def predict(self, pairs: list[tuple[str, str]], /) -> Any: ...


class EncoderReference(NamedTuple):
    """Texts with their stored vectors, and the median cosine that the right encoder reaches."""

    texts: list[str]
    vectors: FloatArray
    min_similarity: float

    def compute_margin(self, encode: Callable[[list[str]], Any]) -> float:
        """Return by how much `encode` exceeds `min_similarity`. Two zero vectors count as equal."""
        vectors = _call_encoder(encode, self.texts, self.vectors.shape[1])
        similarities = np.vecdot(normalize_rows(vectors), normalize_rows(self.vectors))
        similarities[~(vectors.any(axis=1) | self.vectors.any(axis=1))] = 1
        return float(np.median(similarities)) - self.min_similarity


class Encoder:
    """A lazily loaded sentence-transformers model, or an object that the caller supplies.

    Args:
        name: The name that the index records: a hub name, an absolute path, or "object:<class>".
        model: The caller's object. If None, the model is loaded by `name` on first use.
    """

    def __init__(self, name: str, model: TextEncoder | None = None) -> None:
        self.name = name
        self.probe: tuple[float, ...] = ()  # the last result of `compute_probe`
        self._model = model
        self._references: tuple[EncoderReference, ...] = ()
        self._uses_prompts: bool | None = None  # None until the model is verified

    @classmethod
    def from_spec(cls, spec: str | os.PathLike[str] | TextEncoder) -> Encoder:
        """Create an encoder from the `encoder` argument of the public API.

        Args:
            spec: A hub name, a model directory, or an object with `encode(texts)`.

        Returns:
            The encoder. No model is loaded yet.

        Raises:
            InputError: `spec` is an empty string, or an object without `encode`.
        """
        if isinstance(spec, str | os.PathLike):
            return cls(_resolve_model_name(spec))
        if not callable(getattr(spec, "encode", None)):
            raise InputError(
                "encoder must be a model name or directory, or have encode(texts), "
                f"got {type(spec).__name__}"
            )
        return cls(_OBJECT_PREFIX + type(spec).__name__, spec)

    @property
    def spec(self) -> str | TextEncoder:
        """The argument from which `from_spec` recreates this encoder."""
        return self.name if self._model is None else self._model

    @property
    def is_object(self) -> bool:
        """Whether the model is a Python object, which cannot be loaded by name."""
        return self.name.startswith(_OBJECT_PREFIX)

    def with_references(self, references: Sequence[EncoderReference]) -> Encoder:
        """Return an encoder of the same model that must reproduce `references` on first use."""
        encoder = Encoder(self.name, self._model)
        encoder._references = tuple(references)
        return encoder

    def compute_probe(self) -> tuple[float, ...]:
        """Return the vector of `PROBE_TEXT`, which identifies the model."""
        self.probe = tuple(self.encode_documents([PROBE_TEXT])[0].tolist())
        return self.probe

    def encode_queries(self, texts: Sequence[str], dimensions: int) -> FloatArray:
        """Encode queries, with the model's query prompt. Otherwise like `encode_documents`."""
        return self._encode_texts("encode_query", texts, dimensions)

    def encode_documents(self, texts: Sequence[str], dimensions: int | None = None) -> FloatArray:
        """Encode documents, with the model's document prompt if it has one.

        Args:
            texts: The texts. Each is truncated to 20,000 characters.
            dimensions: The required vector length, or None to accept any.

        Returns:
            Shape (len(texts), dimensions).

        Raises:
            InputError: The model is missing, cannot be loaded or is not the one that made the
                index's vectors, or its output is invalid.
        """
        return self._encode_texts("encode_document", texts, dimensions)

    def _encode_texts(
        self, method_name: str, texts: Sequence[str], dimensions: int | None
    ) -> FloatArray:
        with _model_lock:
            model = self._get_model()
            if self._uses_prompts is None:
                self._uses_prompts = self._verify_model(model)
            method = getattr(model, method_name if self._uses_prompts else "encode")
            return _call_encoder(method, texts, dimensions)

    def _get_model(self) -> Any:
        if self._model is not None:
            return self._model
        if self.is_object:
            class_name = self.name.removeprefix(_OBJECT_PREFIX)
            raise InputError(
                f"this index was built with a Python encoder ({class_name}); "
                "pass it to Index.open(path, encoder=...), or search in words mode"
            )
        return _load_model("SentenceTransformer", self.name)

    def _verify_model(self, model: Any) -> bool:
        """Raise InputError unless `model` reproduces the references. Return whether to use prompts.

        Vectors that were made by plain `encode`, as in format 1, are continued that way.
        """
        has_prompts = hasattr(model, "encode_query") and hasattr(model, "encode_document")
        if not self._references:
            return has_prompts
        margins = [
            min(reference.compute_margin(method) for reference in self._references)
            for method in ([model.encode_document, model.encode] if has_prompts else [model.encode])
        ]
        if max(margins) < 0:
            raise InputError(
                f"the encoder {self.name} does not reproduce this index's vectors: it is another "
                "model, or its weights have changed; pass the original as encoder=, "
                "search in words mode, or build the index again"
            )
        return has_prompts and margins[0] >= max(margins[1] - _SIMILARITY_TOLERANCE, 0)


def _call_encoder(
    method: Callable[[list[str]], Any], texts: Sequence[str], dimensions: int | None
) -> FloatArray:
    vectors = method([text[:_MAX_INPUT_CHARACTERS] for text in texts])
    return validate_vectors(vectors, "the encoder's output", len(texts), dimensions)


def compute_rerank_scores(
    spec: bool | str | os.PathLike[str] | PairScorer, query: str, texts: list[str]
) -> FloatArray:
    """Score texts against a query with a cross-encoder.

    Args:
        spec: True for `DEFAULT_RERANKER`, a hub name, a model directory, or an object with
            `predict(pairs)`.
        query: The query text.
        texts: The texts to score. Each is truncated to 20,000 characters.

    Returns:
        One score for each text. Higher is more relevant.

    Raises:
        InputError: `spec` is invalid, the model cannot be loaded, or its output is invalid.
    """
    with _model_lock:
        if isinstance(spec, bool | str | os.PathLike):
            name = DEFAULT_RERANKER if isinstance(spec, bool) else _resolve_model_name(spec)
            model = _load_model("CrossEncoder", name)
        else:
            model = spec
        if not hasattr(model, "predict"):
            raise InputError(
                "rerank must be True or a model name, or have predict(pairs), "
                f"got {type(model).__name__}"
            )
        scores = model.predict([(query, text[:_MAX_INPUT_CHARACTERS]) for text in texts])
    return validate_vectors([scores], "the reranker's output", 1, len(texts)).ravel()


def format_model_input(title: str, text: str) -> str:
    """Return the string that an encoder or a reranker reads for a document."""
    return f"{title}\n{text}".strip()


def validate_vectors(values: Any, name: str, row_count: int, dimensions: int | None) -> FloatArray:
    """Convert vectors from a model or a caller to a float32 matrix.

    Args:
        values: An array, or nested sequences of numbers.
        name: What error messages call `values`.
        row_count: The required number of vectors.
        dimensions: The required vector length, or None to accept any but 0.

    Returns:
        A C-contiguous array of shape (row_count, dimensions).

    Raises:
        InputError: `values` is ragged, has the wrong shape, or is not real and finite in float32.
    """
    try:
        with np.errstate(over="ignore"):
            vectors = np.asarray(values).astype(np.float32, order="C", casting="same_kind")
    except TypeError, ValueError:
        raise InputError(f"{name} must be rows of real numbers, all of one length") from None
    if vectors.ndim != 2 or len(vectors) != row_count or not vectors.shape[1]:
        expected = f"({row_count}, {dimensions or 'dimensions'})"
        raise InputError(f"{name} must have the shape {expected}, got {vectors.shape}")
    if dimensions not in (None, vectors.shape[1]):
        raise InputError(f"{name} has {vectors.shape[1]} dimensions, expected {dimensions}")
    if not np.isfinite(vectors).all():
        raise InputError(f"{name} contains NaN or infinity")
    return vectors


def _resolve_model_name(spec: str | os.PathLike[str]) -> str:
    """Return a hub name as is, and a path as absolute so that any working directory finds it."""
    if not (name := os.fspath(spec)):
        raise InputError("a model name cannot be empty")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib fails on an unknown user)
    is_path = isinstance(spec, os.PathLike) or name.startswith((".", "~")) or path.is_dir()
    return str(path.resolve()) if is_path else name


@cache
def _load_model(class_name: str, name: str) -> Any:
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise InputError(f"cannot load the model {name}: no such directory")
    try:
        import sentence_transformers
    except ImportError:
        raise InputError(
            f"the model {name} needs a library: {format_install_command('sentence-transformers')}"
        ) from None
    try:
        return getattr(sentence_transformers, class_name)(name)
    except Exception as error:  # the hub, the weights and the tokenizer raise unrelated types
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot load the model {name}: {cause}") from error
