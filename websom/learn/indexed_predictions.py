"""Apply a classifier to the documents of an index."""

import math
from array import array

import numpy as np

from websom.codec.annotations import TrainingOptions
from websom.codec.doc_values import format_value
from websom.core.arrays import BoolArray, IntArray
from websom.core.field_values import fold_text
from websom.errors import InputError
from websom.learn.classifier import Classifier
from websom.learn.targets import FieldValues, Label
from websom.search.fields import TAG_FIELD, list_virtual_fields
from websom.store.predictions import find_tagged_docs
from websom.store.snapshot import Snapshot

_STORED_DIGITS = 4  # of a number, counted from the first digit of the typical error


def select_unlabelled(snapshot: Snapshot, classifier: Classifier, doc_mask: BoolArray) -> IntArray:
    """Return the doc ids in `doc_mask` that lack the predicted field, or all the learned tags."""
    if (field := classifier.field) == TAG_FIELD:
        tags, names = snapshot.annotations.get_tags(), classifier.classes_.tolist()
        doc_mask = doc_mask & ~find_tagged_docs(tags, map(format_value, names), snapshot.max_doc)
    elif field in snapshot.field_names or field in list_virtual_fields(snapshot):
        doc_mask = doc_mask & ~FieldValues(snapshot, field).get_doc_mask()
    return np.flatnonzero(doc_mask)


def store_predictions(snapshot: Snapshot, classifier: Classifier, doc_mask: BoolArray) -> int:
    """Replace the stored predictions by those for the unlabelled documents in `doc_mask`.

    Returns:
        The number of documents that got at least one value.
    """
    doc_ids = select_unlabelled(snapshot, classifier, doc_mask)
    texts = {label: format_value(label) for label in classifier.classes_.tolist()}
    if classifier.task == "regression":
        error = classifier.metrics["baseline_mean_absolute_error"] or 1
        decimals = _STORED_DIGITS - 1 - math.floor(math.log10(error))
    counts = array("i")
    probabilities = array("f")
    values = list[str]()
    for entry in classifier.iter_indexed_predictions(snapshot, doc_ids):
        labels = entry.value if classifier.task == "multi" else [entry.value]
        values += [texts[v] if texts else format_value(round(v, decimals)) for v in labels]
        probabilities.extend([entry.probability or math.nan] * len(labels))
        counts.append(len(labels))
    metrics = classifier.metrics
    has_labels = classifier.field == TAG_FIELD or metrics["requested_labels"]
    options = TrainingOptions(
        metrics["requested_task"], metrics["inputs"], list(texts.values()) if has_labels else []
    )
    snapshot.annotations.set_predictions(
        classifier.field, doc_ids.repeat(counts), values, np.array(probabilities), options
    )
    return int(np.count_nonzero(counts))


def match_class(
    snapshot: Snapshot, classifier: Classifier, label: Label, doc_mask: BoolArray
) -> BoolArray:
    """Return by doc id whether the document is in `doc_mask`, and is predicted to have `label`.

    Raises:
        InputError: `label` is not a class of `classifier`, or is predicted for no document.
    """
    classes = {fold_text(format_value(value)): value for value in classifier.classes_.tolist()}
    if (value := classes.get(fold_text(format_value(label)))) is None:
        known = f"its classes include {list(classes.values())[:10]}" if classes else "it has none"
        raise InputError(
            f"{label!r} is not a class of the classifier of {classifier.field!r}; {known}"
        )
    doc_ids = np.flatnonzero(doc_mask)
    mask = np.zeros_like(doc_mask)
    mask[doc_ids] = [
        value in entry.value if classifier.task == "multi" else value == entry.value
        for entry in classifier.iter_indexed_predictions(snapshot, doc_ids)
    ]
    if not mask.any():
        raise InputError(f"the classifier predicts {label!r} for no selected document")
    return mask
