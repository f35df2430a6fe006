"""The output of `classify`: the report on a classifier's quality, and its predictions."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from websom.cli.output import sanitize_text
from websom.core.formatting import format_count
lazy from websom.codec.doc_values import format_value
lazy from websom.explore.export.tables import escape_formula
lazy from websom.learn.classifier import DocumentPrediction

_MAX_SUMMARY_CLASSES, _MAX_SUMMARY_CONFUSIONS = 12, 5


def _is_unsure(prediction: DocumentPrediction, threshold: float) -> bool:
    return prediction.probability is not None and prediction.probability < threshold


def stream_json_predictions(
    response: dict[str, Any], predictions: Iterable[DocumentPrediction], threshold: float | None
) -> None:
    """Print `response` with the key "predictions", without holding those in memory."""
    prefix = json.dumps(response | {"predictions": []}).removesuffix("]}")
    separator = prefix
    for prediction in predictions:
        entry = prediction.to_dict()
        if threshold is not None:
            entry["unsure"] = _is_unsure(prediction, threshold)
        sys.stdout.write(separator + json.dumps(entry))
        separator = ", "
    click.echo((prefix if separator is prefix else "") + "]}")


def print_predictions(
    predictions: Iterable[DocumentPrediction],
    field: str,
    threshold: float | None,
    excerpts: Iterator[str] | None,
) -> bool:
    """Print tab-separated lines under a header, and return whether there were any."""
    has_header = False
    for prediction in predictions:
        cells = {
            "id": _escape_cell(prediction.id),
            f"predicted {field}": _format_prediction(prediction),
        }
        if prediction.probability is not None:
            cells["probability"] = f"{prediction.probability:.3f}"
        if threshold is not None:
            cells["status"] = "unsure" if _is_unsure(prediction, threshold) else "sure"
        if prediction.words is not None:
            cells["words"] = _escape_cell(", ".join(entry.word for entry in prediction.words))
        if excerpts is not None:
            cells["text"] = _escape_cell(next(excerpts))
        for row in [[*cells], [*cells.values()]][has_header:]:
            sys.stdout.write("\t".join(map(sanitize_text, row)) + "\n")
        has_header = True
    sys.stdout.flush()
    return has_header


def _format_prediction(prediction: DocumentPrediction) -> str:
    if prediction.probability is None:
        return f"{prediction.value:.6g}"
    labels = prediction.value if isinstance(prediction.value, list) else [prediction.value]
    text = "; ".join(map(format_value, labels))
    is_number = len(labels) == 1 and not isinstance(labels[0], str)
    return text if is_number else _escape_cell(text)


def _escape_cell(text: str) -> str:
    """Keep a spreadsheet from evaluating `text`, also after it strips enclosing quotes."""
    return f"'{text}" if text.startswith('"') else str(escape_formula(text))


def format_report(metrics: dict[str, Any], is_complete: bool) -> Iterator[str]:
    """Yield the lines that describe `metrics`. Unless `is_complete`, long tables are cut."""
    yield (
        f"Trained on {format_count(metrics['documents'], 'document')} with {metrics['field']}; "
        f"{metrics['hidden_units']} hidden units, {metrics['weights']:,} weights."
    )
    yield from (f"Warning: {warning}." for warning in metrics["warnings"])
    held_out = f"On {metrics['held_out']:,} held-out documents:"
    if metrics["task"] == "regression":
        r2 = "" if metrics["r2"] is None else f", R² {metrics['r2']:.3f}"
        yield (
            f"{held_out} mean absolute error {metrics['mean_absolute_error']:.4g} "
            f"({metrics['baseline_mean_absolute_error']:.4g} for always the median){r2}."
        )
        return
    yield (
        f"{held_out} accuracy {metrics['accuracy']:.1%} ({metrics['baseline_accuracy']:.1%} for "
        f"always the commonest answer), macro F1 {metrics['macro_f1']:.3f}."
    )
    classes = sorted(metrics["classes"], key=lambda entry: -entry["documents"])
    listed = classes if is_complete else classes[:_MAX_SUMMARY_CLASSES]
    yield from ("", "documents  precision  recall  class")
    for entry in listed:
        precision, recall = _format_share(entry["precision"]), _format_share(entry["recall"])
        label = format_value(entry["value"])
        yield f"{entry['documents']:>9,}  {precision:>9}  {recall:>6}  {label}"
    if len(listed) < len(classes):
        yield f"{len(classes) - len(listed):,} smaller classes are listed by --metrics."
    if confusions := metrics["confusions"][: None if is_complete else _MAX_SUMMARY_CONFUSIONS]:
        yield from ("", "documents  confusion")
    for entry in confusions:
        actual, predicted = format_value(entry["actual"]), format_value(entry["predicted"])
        yield f"{entry['documents']:>9,}  {actual} predicted as {predicted}"
    yield from ("", "threshold  coverage  accuracy")
    for entry in metrics["thresholds"]:
        coverage, accuracy = _format_share(entry["coverage"]), _format_share(entry["accuracy"])
        yield f"{entry['probability']:>9.2f}  {coverage:>8}  {accuracy:>8}"
    yield ""


def _format_share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
