"""Commands that report statistics, integrity and ranking quality: `info`, `check`, `evaluate`."""

from pathlib import Path
from typing import Any

import click

from websom.cli.options import (
    SEARCH_MODE_CHOICE,
    encoder_option,
    index_option,
    json_option,
    language_option,
    rerank_option,
)
from websom.cli.output import (
    format_byte_size,
    format_grid_size,
    print_json,
    sanitize_text,
    show_progress,
)
from websom.core.formatting import format_count
lazy from websom import Index
lazy from websom.corpora import beir_folder
lazy from websom.evaluation.collection import load_collection
lazy from websom.evaluation.metrics import compute_metrics, write_trec_run
lazy from websom.evaluation.runs import run_queries
lazy from websom.search import SEARCH_MODES, SearchMode


@click.command("info")
@json_option
@index_option
def print_info(as_json: bool, index_path: Path) -> None:
    """Print index statistics, and list the skipped and unreadable files."""
    info = Index.open(index_path).info()
    if as_json:
        print_json(info)
        return
    for label, value in _format_info_rows(info):
        if value:
            click.echo(sanitize_text(f"{label:<13} {value}"))


def _format_info_rows(info: dict[str, Any]) -> list[tuple[str, str | None]]:
    """Convert `Index.info()` to (label, value) rows. A row that does not apply has no value."""
    document_map = f"{format_grid_size(info['map_size'])}, version {info['map_version']}"
    if info["needs_retrain"]:
        document_map += "; stale, so run websom retrain"
    stop_words = format_count(info["stop_words"], "stop word")
    rows = [
        ("Documents", f"{info['documents']:,}"),
        ("Removed", f"{info['removed']:,}, until websom compact" if info["removed"] else None),
        ("Language", f"{info['language'].title()}, {stop_words}"),
        ("Encoder", info["encoder"]),
        ("Document map", document_map),
        ("Word map", f"{format_grid_size(info['word_map_size'])}, {info['map_words']:,} words"),
        ("Fields", ", ".join(info["fields"])),
        ("Size", f"{format_byte_size(info['bytes'])}, format {info['format']}"),
    ]
    for source in info["sources"]:
        documents = format_count(source["documents"], "document")
        rows.append(("Source", f"{source['path']} ({documents})"))
    for problem in info["skipped"]:
        label = "Not read" if problem["failed"] else "Skipped"
        rows.append((label, f"{problem['file']}: {problem['cause']}"))
    return rows


@click.command("check")
@index_option
def check_index(index_path: Path) -> None:
    """Verify the checksum of every index file."""
    click.echo(f"OK: {format_byte_size(Index.open(index_path).check())} verified")


@click.command("evaluate")
@click.argument("directory_or_name", metavar="BEIR_DIR")
@click.option(
    "--mode",
    "modes",
    type=SEARCH_MODE_CHOICE,
    multiple=True,
    help="Search mode to evaluate.  [default: all three]",
)
@click.option("--split", default="test", show_default=True, help="Split of the qrels to use.")
@click.option(
    "--run",
    "run_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a TREC run file for one mode.  [default mode: hybrid]",
)
@language_option
@encoder_option
@rerank_option
@json_option
@click.option("--index", hidden=True, expose_value=False)  # unused, but every command accepts it
def evaluate_ranking(
    directory_or_name: str,
    modes: tuple[SearchMode, ...],
    split: str,
    run_path: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure ranking quality on a collection with relevance judgments.

    BEIR_DIR can also be the name of a public BEIR collection, which is then downloaded. The
    collection is indexed in a temporary directory.
    """
    if run_path and len(modes) > 1:
        raise click.UsageError(f"--run requires one mode, got --mode {' and '.join(modes)}")
    if run_path and not run_path.parent.is_dir():  # fail before the index is built
        raise click.UsageError(f"cannot write --run {run_path}: no directory {run_path.parent}")
    modes = tuple(dict.fromkeys(modes or SEARCH_MODES))
    collection = load_collection(beir_folder(directory_or_name), split)
    with show_progress() as progress:
        runs = run_queries(collection, modes, progress=progress, **options)
    if run_path:
        write_trec_run(run_path, runs[modes[0]], f"websom-{modes[0]}")
    metrics_by_mode = {mode: compute_metrics(runs[mode], collection.qrels) for mode in modes}
    if as_json:
        print_json(metrics_by_mode)
        return
    click.echo(f"{'mode':<8}{'nDCG@10':>9}{'MAP':>9}{'recall@100':>12}")
    for mode, metrics in metrics_by_mode.items():
        click.echo(
            f"{mode:<8}{metrics['ndcg@10']:9.4f}{metrics['map']:9.4f}{metrics['recall@100']:12.4f}"
        )


COMMANDS = [print_info, check_index, evaluate_ranking]
