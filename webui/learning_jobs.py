"""Classifiers, rules, outliers and duplicates for the selection of one request."""

import hashlib
from collections.abc import Hashable
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from websom import InputError
lazy from websom import Classifier

from .api import JsonObject
from .app_state import get_app_state
from .learning_cache import CommitCache
from .request_parameters import FILTER_PARAMETERS, RequestParameters
from .scheduler import require_expensive_slot

MAX_SELECTED_DOCS = 250_000
MAX_TEXTS = 100
MAX_OUTLIERS = 200
CLASSIFIER_PARAMETERS = ("field", "task", "input", "label")
REPEATABLE_PARAMETERS = ("input", "label", "text", "id")
TASKS = ("auto", "single", "multi", "regression")

_MAX_RULES, _DEFAULT_RULES = 64, 8
_DECIDING_WORD_COUNT = 6
_PROBABILITY_DIGITS = 3  # as in `_probability.FIELD`

_classifiers: CommitCache[Classifier] = CommitCache(4)
_predictions: CommitCache[list[tuple[str, Any, float | None]]] = CommitCache(2)
_rule_sets: CommitCache[JsonObject] = CommitCache(32)
_outliers: CommitCache[list[JsonObject]] = CommitCache(8)
_duplicate_groups: CommitCache[list[list[str]]] = CommitCache(4)


class LearningJobs:
    """Runs the `Index` methods that learn, with the request's parameters, limits and caches.

    Each method raises `InputError` for an invalid parameter, or a selection above a limit.
    """

    def __init__(self, parameters: RequestParameters) -> None:
        self._parameters = parameters
        self._atlas = parameters.atlas
        self._index = get_app_state().index

    @cached_property
    def classifier(self) -> Classifier:
        """The classifier of `field`, trained on the selected documents that have it."""
        field, task, inputs, labels = self._classifier_options
        return _classifiers.get_or_compute(
            self._atlas,
            self._classifier_key,
            lambda: self._index.train_classifier(
                field, **self._filter_arguments, task=task, inputs=inputs, labels=labels or None
            ),
        )

    def predict_texts(self) -> list[JsonObject]:
        """Return the prediction and the deciding words for each `text`, in order."""
        texts = self._get_texts()
        entries = self.classifier.iter_predictions(texts, _DECIDING_WORD_COUNT)
        return [entry.to_dict() for entry in entries]

    def explain_prediction(self, id: str) -> JsonObject:
        """Return the prediction and the deciding words for `id`, or raise `UnknownIdError`."""
        return self._index.explain_prediction(self.classifier, id, _DECIDING_WORD_COUNT).to_dict()

    def list_predictions(self) -> list[tuple[str, Any, float | None]]:
        """Return (id, value, probability) of the unlabelled selection, the least sure first."""
        self._validate_selection_size("predictions")

        def compute_predictions() -> list[tuple[str, Any, float | None]]:
            rows = [
                (id, value, probability and round(probability, _PROBABILITY_DIGITS))
                for id, value, probability, _ in self._index.iter_predictions(
                    self.classifier, **self._filter_arguments
                )
            ]
            return rows if self.classifier.task == "regression" else sorted(rows, key=itemgetter(2))

        return _predictions.get_or_compute(self._atlas, self._classifier_key, compute_predictions)

    def store_predictions(self) -> int:
        """Replace the stored predictions of `field` by the selection's, and return their count."""
        self._validate_selection_size("predictions")
        require_expensive_slot()
        return self._index.store_predictions(self.classifier, **self._filter_arguments)

    def get_threshold(self, default: float) -> float:
        """Return the `threshold` parameter, a probability, or `default` if it is empty."""
        if not self._parameters.get_string("threshold"):
            return default
        (threshold,) = self._parameters.get_floats("threshold", 1)
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, got {threshold}")
        return threshold

    def extract_rules(self) -> JsonObject:
        """Return the rules for the selection, or for its documents predicted to have `class`."""
        parameters = self._parameters
        max_rules = parameters.get_int("max_rules", _DEFAULT_RULES, 1, _MAX_RULES)
        criterion = parameters.get_choice("criterion", ("gini", "entropy"))
        label = parameters.get_string("class") or None
        if bool(parameters.get_string("field")) != bool(label):
            raise InputError("field and class must be given together")
        if label:
            self._validate_selection_size("rules for a class")

        def compute_rules() -> JsonObject:
            return self._index.extract_rules(
                max_rules=max_rules,
                criterion=criterion,
                classifier=self.classifier if label else None,
                label=label,
                **self._filter_arguments,
            ).to_dict()

        # The fields in the filter are part of the key, because rules do not test them.
        target = self._classifier_key if label else self._selection_key
        key = target, tuple(parameters.search_filter.field_names), label, max_rules, criterion
        return _rule_sets.get_or_compute(self._atlas, key, compute_rules)

    def find_outliers(self, k: int) -> list[JsonObject]:
        """Return the `k` most unusual selected documents, up to `MAX_OUTLIERS`."""
        self._validate_selection_size("outliers")

        def compute_outliers() -> list[JsonObject]:
            outliers = self._index.find_outliers(MAX_OUTLIERS, **self._filter_arguments)
            return [outlier.to_dict() for outlier in outliers]

        return _outliers.get_or_compute(self._atlas, self._selection_key, compute_outliers)[:k]

    def score_texts(self) -> list[JsonObject]:
        """Return the outlier score and the unusual words of each `text`, in order."""
        texts = self._get_texts()
        self._validate_selection_size("outliers")
        require_expensive_slot()  # the index caches the statistics of only one selection
        return [s.to_dict() for s in self._index.score_outliers(texts, **self._filter_arguments)]

    def find_duplicates(self) -> list[list[str]]:
        """Return the ids of each group of near copies in the selection, the largest first."""
        self._validate_selection_size("duplicates")
        return _duplicate_groups.get_or_compute(
            self._atlas,
            self._selection_key,
            lambda: self._index.find_duplicates(**self._filter_arguments),
        )

    @cached_property
    def _classifier_options(self) -> tuple[str, str, tuple[str, ...], tuple[str, ...]]:
        parameters = self._parameters
        if len(fields := parameters.get_strings("field")) != 1:
            raise InputError(f"exactly one field is required, got {len(fields)}")
        inputs, labels = (tuple(parameters.get_strings(name)) for name in ("input", "label"))
        return fields[0], parameters.get_choice("task", TASKS), inputs, labels

    @cached_property
    def _classifier_key(self) -> Hashable:
        field, _, inputs, _ = self._classifier_options
        # A virtual field, such as the tags, can change without a commit.
        is_virtual = any(name.startswith("_") for name in (field, *inputs))
        version = self._parameters.version if is_virtual else None
        return self._selection_key, self._classifier_options, version

    @cached_property
    def _selection_key(self) -> bytes:
        return hashlib.blake2b(np.packbits(self._parameters.selection.doc_mask).tobytes()).digest()

    @cached_property
    def _filter_arguments(self) -> dict[str, Any]:
        """The selection as `where`, `require` and `exclude`. A query or an area becomes ids."""
        selection = self._parameters.selection
        if not (selection.query or selection.area):
            return {name: self._parameters.get_strings(name) for name in FILTER_PARAMETERS}
        self._validate_selection_size("learning from a query or an area")
        # The ids decide. The conditions stay so that rules do not test their fields.
        where = {
            field: {operator: values if operator in ("in", "prefix") else values[0]}
            for field, operator, values in selection.filter.conditions
        }
        return {"where": where | {"_id": {"in": selection.get_ids()}}}

    def _get_texts(self) -> list[str]:
        self._parameters.get_required_string("text")
        self._parameters.get_strings("text", MAX_TEXTS)  # validates the count and the lengths
        return self._parameters.values["text"]

    def _validate_selection_size(self, job: str) -> None:
        if (doc_count := self._parameters.selection.doc_count) > MAX_SELECTED_DOCS:
            raise InputError(
                f"the server's limit for {job} is {MAX_SELECTED_DOCS:,} selected documents, got "
                f"{doc_count:,}; narrow the selection, or use the command line"
            )
