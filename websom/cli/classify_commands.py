"""The commands that learn from labelled documents: `classify` and `rules`."""

import shlex
from collections.abc import Iterator
from itertools import tee
from pathlib import Path
from typing import Any

import click

from websom.cli.classifier_output import format_report, print_predictions, stream_json_predictions
from websom.cli.index_commands import expand_source
from websom.cli.options import filter_options, index_option, json_option, sources_argument
from websom.cli.output import print_json, print_status, sanitize_text
from websom.core.formatting import format_count
lazy from websom import Document, Index
lazy from websom.indexing.inputs import read_sources
lazy from websom.learn.classifier import Classifier
lazy from websom.learn.rules import Rule
lazy from websom.readers import Problem, ReadOptions

_WORD_COUNT = 5
_EXCERPT_LENGTH = 60

_model_option = click.option(
    "--model", type=click.Path(path_type=Path), metavar="FILE", help="Use this saved classifier."
)


@click.command("classify")
@click.argument("field")
@sources_argument
@click.option("--input", "inputs", multiple=True, metavar="FIELD", help="Also read this field.")
@click.option("--label", "labels", multiple=True, metavar="VALUE", help="Learn only these values.")
@click.option(
    "--task",
    type=click.Choice(["auto", "single", "multi", "regression"]),
    default="auto",
    help="One label, several labels, or a number.  [default: auto]",
)
@filter_options
@click.option("--explain", is_flag=True, help="Show the words that decided each prediction.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Mark predictions below this probability as unsure.",
)
@click.option("--metrics", is_flag=True, help="Print the whole report, and no predictions.")
@click.option("--store", is_flag=True, help="Keep the predictions as the field _predicted.FIELD.")
@click.option("--clear", is_flag=True, help="Delete the stored predictions, and do nothing else.")
@click.option(
    "--save", type=click.Path(path_type=Path), metavar="FILE", help="Save the classifier."
)
@_model_option
@click.option("--text", multiple=True, metavar="COLUMN", help="Column of SOURCE that is the text.")
@click.option("--title", metavar="COLUMN", help="Column of SOURCE that is the title.")
@click.option("--id", metavar="COLUMN", help="Column of SOURCE that is the id.")
@json_option
@index_option
def classify_documents(
    field: str,
    sources: tuple[str, ...],
    inputs: tuple[str, ...],
    labels: tuple[str, ...],
    task: str,
    explain: bool,
    threshold: float | None,
    metrics: bool,
    store: bool,
    clear: bool,
    save: Path | None,
    model: Path | None,
    text: tuple[str, ...],
    title: str | None,
    id: str | None,
    as_json: bool,
    index_path: Path,
    **selection: Any,
) -> None:
    """Learn FIELD from the documents that have it, and predict it for the others.

    FIELD is a metadata field, or _tag for the tags. With a SOURCE (a file, a directory, or - for
    standard input), its rows are predicted instead. A filter limits both the training documents and
    the predicted ones. Each line of the output has an id, a predicted value and its probability.
    """
    if sum(map(bool, (sources, metrics, store, clear))) > 1:
        raise click.UsageError("SOURCE, --metrics, --store and --clear exclude each other")
    if model and (inputs or labels or task != "auto"):
        raise click.UsageError("--input, --label and --task are for training, not for --model")
    if model and (sources or metrics) and any(selection.values()):
        raise click.UsageError("a filter selects indexed documents, which this call does not read")
    if (text or title or id) and not sources:
        raise click.UsageError("--text, --title and --id need a SOURCE")
    if clear:
        Index.open(index_path).remove_predictions(field)
        print_status(f"Deleted the stored predictions of {field}.")
        return
    # A saved classifier needs no index for new rows.
    index = None if model and (sources or metrics) else Index.open(index_path)
    if model:
        classifier = _load_classifier(model, field)
    else:
        assert index is not None
        options: dict[str, Any] = {"task": task, "inputs": inputs, "labels": labels or None}
        classifier = index.train_classifier(field, **selection, **options)
    if threshold is not None and classifier.task == "regression":
        raise click.UsageError("--threshold needs probabilities, which regression does not give")
    if save:
        classifier.save(save)
    if not as_json and (metrics or not model):
        for line in format_report(classifier.metrics, is_complete=metrics):
            click.echo(sanitize_text(line), err=not metrics)

    response: dict[str, Any] = {"metrics": classifier.metrics}
    word_count = _WORD_COUNT * explain
    excerpts: Iterator[str] | None = None
    if sources:
        documents = _read_documents(sources, ReadOptions(text=text, title=title, id=id), index_path)
        if not as_json:
            documents, copies = tee(documents)
            excerpts = ((d.title or d.text).strip()[:_EXCERPT_LENGTH] for d in copies)
        predictions = classifier.iter_predictions(documents, word_count)
    elif index is not None and not (metrics or store):
        predictions = index.iter_predictions(classifier, **selection, words=word_count)
    else:
        if index is not None and store:
            count = index.store_predictions(classifier, **selection)
            response["stored"] = count
            print_status(f"Stored _predicted.{field} for {format_count(count, 'document')}.")
        if as_json:
            print_json(response)
        return
    if as_json:
        stream_json_predictions(response, predictions, threshold)
    elif not print_predictions(predictions, field, threshold, excerpts):
        print_status("No row to predict." if sources else f"No selected document lacks {field}.")


@click.command("rules")
@filter_options
@click.option(
    "--class",
    "class_",
    metavar="FIELD=VALUE",
    help="Describe the documents for which a classifier of FIELD predicts VALUE.",
)
@_model_option
@click.option("--max-rules", default=8, metavar="N", help="Rule count limit.  [default: 8]")
@click.option(
    "--criterion",
    type=click.Choice(["gini", "entropy"]),
    default="gini",
    help="Impurity of the decision tree.  [default: gini]",
)
@click.option("--field", "fields", multiple=True, metavar="FIELD", help="Test only these fields.")
@click.option("--no-metadata", is_flag=True, help="Test only words and phrases.")
@json_option
@index_option
def print_rules(
    class_: str | None,
    model: Path | None,
    max_rules: int,
    criterion: str,
    fields: tuple[str, ...],
    no_metadata: bool,
    as_json: bool,
    index_path: Path,
    **selection: Any,
) -> None:
    """Describe the filtered documents, or a class, by rules over words and metadata."""
    if class_ is None and (model or not any(selection.values())):
        raise click.UsageError(
            "--model needs --class"
            if model
            else "select the documents with --where, --require, --exclude or --class"
        )
    if fields and no_metadata:
        raise click.UsageError("--field and --no-metadata exclude each other")
    if class_ is not None:
        field, _, label = map(str.strip, class_.partition("="))
        if not (field and label):
            raise click.UsageError(f"--class must be FIELD=VALUE, got {class_!r}")
        selection |= {
            "classifier": _load_classifier(model, field) if model else field,
            "label": label,
        }
    rules = Index.open(index_path).extract_rules(
        max_rules=max_rules,
        criterion=criterion,
        fields=() if no_metadata else fields or None,
        **selection,
    )
    if as_json:
        print_json(rules.to_dict())
        return
    for rank, rule in enumerate(rules, start=1):
        click.echo(f"{rank:>2}. {click.style(sanitize_text(rule.text), bold=True)}")
        click.echo(
            f"    {format_count(rule.support, 'document')} · precision {rule.precision:.0%} · "
            f"recall {rule.recall:.0%} · lift {rule.lift:,.1f}"
        )
        click.echo(click.style(sanitize_text(f"    {_format_options(rule)}"), dim=True))
    described = format_count(rules.doc_count, "document")
    if not rules:
        print_status(f"No rule tells the {described} from the others better than chance.")
        return
    print_status(
        f"Together, for the {described}: precision {rules.precision:.0%}, recall "
        f"{rules.recall:.0%}, {'F1' if rules.fidelity is None else 'fidelity (F1)'} {rules.f1:.2f}."
    )
    for warning in rules.warnings:
        print_status(f"Warning: {warning}.")


def _load_classifier(path: Path, field: str) -> Classifier:
    classifier = Classifier.load(path)
    if classifier.field != field:
        raise click.UsageError(f"{path} predicts {classifier.field!r}, not {field!r}")
    return classifier


def _read_documents(
    sources: tuple[str, ...], options: ReadOptions, index_path: Path
) -> Iterator[Document]:
    inputs = [entry for source in sources for entry in expand_source(source)]
    for item in read_sources(inputs, options, index_path):
        if isinstance(item, Document):
            yield item
        elif isinstance(item, Problem):
            print_status(f"Not read: {item.file}: {item.cause}")
        else:
            print_status(f"{item.file}: {item.text}")


def _format_options(rule: Rule) -> str:
    options = ("--require", rule.require), ("--exclude", rule.exclude), ("--where", rule.conditions)
    return " ".join(f"{name} {shlex.quote(value)}" for name, values in options for value in values)


COMMANDS = (classify_documents, print_rules)
