"""A trained classifier: prediction, explanation, saving and loading."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from websom.codec.array_file import write_atomically
from websom.concurrency.thread_pool import (
    get_parallelism,
    iter_parallel_map,
    single_threaded_blas,
)
from websom.core.arrays import Array, BoolArray, FloatArray, IntArray
from websom.errors import InputError
from websom.learn.attribution import DecidingWord, find_deciding_words
from websom.learn.inputs import Batch, BatchTask, InputBuilder
from websom.learn.metrics import compute_class_metrics, compute_regression_metrics
from websom.learn.model_file import Model, ModelInfo, decode_model, encode_model, is_model_file
from websom.learn.objective import apply_activation, compute_confidences
from websom.learn.rows import Rows, convert_rows
from websom.learn.targets import FieldValues, Label, Task
from websom.learn.training import train_network
from websom.maps.encoders import Encoder, TextEncoder
from websom.search.searcher import Searcher
from websom.store.snapshot import Snapshot
from websom.validation import validate_int

_logger = logging.getLogger("websom.index")


class Prediction(NamedTuple):
    """A predicted value.

    Attributes:
        value: A label, a list of labels, or a number.
        probability: The calibrated probability that `value` is exactly right. None for a number.
    """

    value: Any
    probability: float | None


class DocumentPrediction(NamedTuple):
    """A `Prediction` with its document's id, and its deciding words if they were requested."""

    id: str
    value: Any
    probability: float | None
    words: list[DecidingWord] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object."""
        entry = {"id": self.id, "predicted": self.value, "probability": self.probability}
        if self.words is not None:
            entry["words"] = [word._asdict() for word in self.words]
        return entry


class Classifier:
    """Predicts one field. Get one from `Index.train_classifier` or `Classifier.load`.

    It holds all that it needs, so its predictions do not depend on later changes of the index. It
    is thread-safe. The `rows` of each method are a string, a Document, a dict, or an iterable of
    those, or a data frame. A dict has "text", and optionally "title" and the metadata inputs.

    Attributes:
        field: The name of the predicted field.
        task: "single", "multi" or "regression".
        classes_: The sorted labels, in the order of the columns of `predict_proba`.
        metrics: The quality on held-out documents, as JSON values. docs/learning.md lists the keys.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        info = model.info
        self.field, self.metrics = info.field, info.metrics
        self.task: Task = info.task
        is_numeric = len(set(map(type, info.classes))) == 1 and not isinstance(info.classes[0], str)
        self.classes_ = np.array(info.classes, None if is_numeric else object)

    @classmethod
    def train(
        cls,
        searcher: Searcher,
        field: str,
        doc_mask: BoolArray,
        task: str = "auto",
        inputs: Sequence[str] = (),
        labels: Sequence[Label] | None = None,
    ) -> Classifier:
        """Train a classifier on one commit.

        Args:
            searcher: The searcher of the commit.
            field, task, inputs, labels: As for `Index.train_classifier`.
            doc_mask: By doc id, whether to train on the document if it has a value of `field`.

        Raises:
            InputError: As for `Index.train_classifier`.
        """
        snapshot = searcher.snapshot
        if field in inputs:
            raise InputError(f"{field!r} cannot be both the predicted field and one of the inputs")
        targets = FieldValues(snapshot, field).read_targets(doc_mask, task, labels)
        is_regression = targets.task == "regression"
        values = targets.values
        offset, scale = (float(values.mean()), float(values.std())) if is_regression else (0, 1)
        # Copies, and the passages of one text, must share a fold, or labels would leak.
        groups = snapshot.gather_rows(
            targets.doc_ids,
            lambda s, docs: np.where(
                s.parent_hashes[docs], s.parent_hashes[docs], s.text_hashes[docs]
            ),
            like=np.empty(0, np.uint64),
        )
        with single_threaded_blas():
            builder, matrices = InputBuilder.fit_transform(
                searcher, targets.doc_ids, values.shape[1], list(dict.fromkeys(inputs))
            )
            standardized = ((values - offset) / scale).astype(np.float32, copy=False)
            network, rows, scores = train_network(
                targets.task, matrices, standardized, groups, builder.layout
            )
        if is_regression:
            quality = compute_regression_metrics(
                offset + scale * scores.astype(float), values[rows]
            )
        else:
            sizes = np.count_nonzero(values, axis=0)
            quality = compute_class_metrics(
                targets.task, targets.classes, sizes, scores, values[rows]
            )
        weights = [*network.direct, *(array for block in network.blocks for array in block)]
        weight_count = sum(int(np.count_nonzero(array)) for array in weights)
        metrics = {
            "field": field,
            "task": targets.task,
            "inputs": [entry.name for entry in builder.fields],
            "requested_task": task,
            "requested_labels": None if labels is None else targets.classes,
            "documents": len(values),
            "held_out": len(rows),
            **quality,
            "hidden_units": sum(len(block.output_weights) for block in network.blocks),
            "weights": weight_count,
            "pruned_weights": sum(array.size for array in weights) - weight_count,
            "warnings": targets.warnings,
        }
        for warning in targets.warnings:
            _logger.warning("%s: %s", field, warning)
        info = ModelInfo(field, targets.task, targets.classes, offset, scale, metrics)
        return cls(Model(info, builder, network))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        encoder: str | os.PathLike[str] | TextEncoder | None = None,
    ) -> Classifier:
        """Read a file that `save` wrote. It needs no index.

        Args:
            path: The file.
            encoder: The Python object, or the moved model, with which the index was built.

        Raises:
            InputError: The file cannot be read, is not a classifier, or is damaged.
        """
        resolved = None if encoder is None else Encoder.from_spec(encoder)
        try:
            content = Path(path).expanduser().read_bytes()
        except OSError as error:
            raise InputError(f"cannot read the classifier {path}: {error.strerror}") from None
        return cls(decode_model(io.BytesIO(content), str(path), resolved))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the classifier to the file `path`, atomically, in NumPy's `.npz` format.

        Raises:
            InputError: The file cannot be written, or it holds other data and has another suffix.
        """
        target = Path(path).expanduser()
        if target.is_dir():
            raise InputError(f"cannot write the classifier {path}: it is a directory")
        try:
            has_content = target.is_file() and target.stat().st_size
            if has_content and target.suffix != ".npz" and not is_model_file(target):
                raise InputError(
                    f"{path} exists and is not a saved classifier; choose a path that ends in .npz"
                )
            write_atomically(target, [encode_model(self._model)])
        except OSError as error:
            raise InputError(f"cannot write the classifier {path}: {error.strerror}") from None

    def predict(self, rows: Rows) -> Array:
        """Return for each of `rows` its label, its list of labels, or its number.

        Raises:
            InputError: A row is invalid, or the encoder cannot be loaded.
        """
        outputs = self._compute_outputs(rows)
        if self.task == "single":
            return self.classes_[outputs.argmax(axis=1)]
        dtype = object if self.task == "multi" else float
        return np.fromiter(self._decode_values(outputs), dtype, len(outputs))

    def predict_proba(self, rows: Rows) -> Array:
        """Return the calibrated probability of each of `classes_`, as (rows, classes).

        A row sums to 1, unless `task` is "multi".

        Raises:
            InputError: `task` is "regression", or as for `predict`.
        """
        if self.task == "regression":
            raise InputError(f"{self.field!r} is predicted by regression, which has no classes")
        return self._compute_outputs(rows)

    def explain(self, rows: Rows, k: int = 5) -> list[list[DecidingWord]]:
        """Return for each of `rows` the `k` words that count most for its prediction.

        For regression they are those of the largest absolute weight.

        Raises:
            InputError: `k` is not a positive integer, or as for `predict`.
        """
        return [entry.words or [] for entry in self.iter_predictions(rows, validate_int("k", k))]

    def iter_predictions(self, rows: Rows, words: int = 0) -> Iterator[DocumentPrediction]:
        """Predict `rows` in order, in bounded memory, each with up to `words` deciding words.

        Raises:
            InputError: `words` is negative, or as for `predict`.
        """
        return self._predict_batches(
            self._model.builder.plan_new_batches(convert_rows(rows)), words
        )

    def iter_indexed_predictions(
        self, snapshot: Snapshot, doc_ids: IntArray, words: int = 0
    ) -> Iterator[DocumentPrediction]:
        """Predict the ascending `doc_ids` of `snapshot`. `words` is as in `iter_predictions`."""
        tasks = self._model.builder.plan_indexed_batches(snapshot, doc_ids)
        return self._predict_batches(tasks, words)

    def __repr__(self) -> str:
        return f"Classifier(field={self.field!r}, task={self.task!r}, classes={len(self.classes_)})"

    def __reduce__(self) -> tuple[Any, ...]:
        encoder = self._model.builder.encoder
        return _restore_classifier, (encode_model(self._model), encoder and encoder.spec)

    def _map_batches[Result](
        self, tasks: Iterable[BatchTask], convert: Callable[[Batch, Array], Result]
    ) -> Iterator[Result]:
        """Yield `convert(batch, scores)` for each batch in order, with few batches in memory."""

        def run_task(task: BatchTask) -> Result:
            with single_threaded_blas():
                batch = task()
                scores = self._model.network.compute_scores(batch.inputs)
                return convert(batch, scores.astype(np.float64))

        return iter_parallel_map(run_task, tasks, max_pending=get_parallelism() + 1)

    def _compute_outputs(self, rows: Rows) -> Array:
        tasks = self._model.builder.plan_new_batches(convert_rows(rows))
        parts = self._map_batches(tasks, lambda _, scores: apply_activation(self.task, scores))
        return np.concatenate([np.empty((0, len(self.classes_) or 1)), *parts])

    def _decode_values(self, outputs: Array) -> list[Any]:
        info = self._model.info
        if self.task == "regression":
            return list((info.offset + info.scale * outputs[:, 0]).tolist())
        if self.task == "single":
            return [info.classes[index] for index in outputs.argmax(axis=1).tolist()]
        return [self.classes_[is_predicted].tolist() for is_predicted in outputs > 0.5]

    def _predict_batches(
        self, tasks: Iterable[BatchTask], word_count: int
    ) -> Iterator[DocumentPrediction]:
        word_count = validate_int("words", word_count, minimum=0)

        def create_predictions(batch: Batch, scores: Array) -> list[DocumentPrediction]:
            outputs = apply_activation(self.task, scores)
            confidences = words = [None] * len(scores)
            if self.task != "regression":
                confidences = compute_confidences(self.task, outputs).tolist()
            columns: list[Any] = [batch.ids, self._decode_values(outputs), confidences, words]
            if word_count:
                columns[-1] = [
                    self._explain_row(batch, *row)[:word_count] for row in enumerate(scores)
                ]
            return list(map(DocumentPrediction, *columns, strict=True))

        return (
            entry for entries in self._map_batches(tasks, create_predictions) for entry in entries
        )

    def _explain_row(self, batch: Batch, row: int, scores: Array) -> list[DecidingWord]:
        info, builder, network = self._model
        words = find_deciding_words(builder, network, batch, row, _build_contrast(info, scores))
        if self.task == "regression":
            return sorted(words, key=lambda word: -abs(word.weight))
        return [word for word in words if word.weight > 0]


def _build_contrast(info: ModelInfo, scores: Array) -> FloatArray:
    """Return the weight of each output in what is explained.

    For one label that is its margin over the others: half over the likely ones, half over all.
    """
    if info.task != "single":
        is_used = scores > 0 if info.task == "multi" else np.ones(1)
        return np.asarray(info.scale * is_used, np.float32)
    is_best = np.arange(len(scores)) == scores.argmax()
    other_probabilities = apply_activation("single", np.where(is_best, -np.inf, scores)[None])[0]
    return np.asarray(
        is_best - (other_probabilities + ~is_best / (len(scores) - 1)) / 2, np.float32
    )


def _restore_classifier(content: bytes, encoder: str | TextEncoder | None) -> Classifier:
    resolved = (
        Encoder(encoder) if isinstance(encoder, str) else encoder and Encoder.from_spec(encoder)
    )
    return Classifier(decode_model(io.BytesIO(content), "the pickle", resolved or None))
