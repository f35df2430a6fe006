"""Commands that write an index: `index`, `remove`, `retrain` and `compact`."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from websom.cli.options import (
    combine_options,
    encoder_option,
    index_option,
    language_option,
    sources_argument,
)
from websom.cli.output import (
    format_byte_size,
    print_status,
    sanitize_text,
    show_progress,
)
from websom.cli.summaries import print_dry_run, print_index_summary
from websom.cli.watching import create_watcher, watch_option
from websom.core.formatting import format_count
from websom.core.platform import expand_wildcards
lazy from websom import Index
lazy from websom.corpora import nltk_documents
lazy from websom.indexing.dask_executor import connect_to_scheduler
lazy from websom.indexing.inputs import read_sources
lazy from websom.indexing.options import MapOptions
lazy from websom.maps.encoders import Encoder
lazy from websom.readers import ReadItem, ReadOptions
lazy from websom.readers.ocr import select_models
lazy from websom.store.directory import IndexDirectory
lazy from websom.store.source_paths import locate_source
lazy from websom.sync.sources import find_source

_MAP_OPTION_NAMES = ("language", "stopwords", "map_size", "word_map_size")


def _parse_grid_size(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9})\s*[x×,]\s*(\d{1,9})", text.strip().lower())):
        raise click.BadParameter(f"expected ROWSxCOLUMNS, such as 40x50, got {text!r}")
    return int(match[1]), int(match[2])


_read_options = combine_options(
    click.option("--include", multiple=True, metavar="PATTERN", help="Read only matching files."),
    click.option("--exclude", multiple=True, metavar="PATTERN", help="Skip matching files."),
    click.option("--text", multiple=True, metavar="COLUMN", help="Column to index as text."),
    click.option("--title", metavar="COLUMN", help="Column to use as the title."),
    click.option("--id", metavar="COLUMN", help="Column to use as the id."),
    click.option("--drop", multiple=True, metavar="COLUMN", help="Column to ignore."),
    click.option("--split", type=int, metavar="WORDS", help="Split longer texts into passages."),
    click.option("--encoding", metavar="NAME", help="Encoding of text files and tables."),
    click.option(
        "--day-first/--month-first", default=None, help="Field order in dates like 01/02/2024."
    ),
    click.option("--ocr/--no-ocr", default=None, help="Read scans and images with tesseract."),
)
_training_options = combine_options(
    language_option,
    click.option("--stopwords", metavar="FILE|nltk|none", help="Stop word list."),
    click.option(
        "--map-size", metavar="RxC", callback=_parse_grid_size, help="Document map grid size."
    ),
    click.option(
        "--word-map-size", metavar="RxC", callback=_parse_grid_size, help="Word map grid size."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's cluster."),
)


@click.command("index")
@sources_argument
@index_option
@_read_options
@_training_options
@encoder_option
@click.option("--prune", is_flag=True, help="Confirm the removal of many missing documents.")
@click.option("--keep", is_flag=True, help="Keep documents that are missing from their source.")
@click.option("--replace", is_flag=True, help="Resolve id conflicts in favor of new documents.")
@click.option("--overwrite", is_flag=True, help="Discard the existing index and rebuild it.")
@click.option("--dry-run", is_flag=True, help="Show what would be read, and write nothing.")
@watch_option
def index_sources(
    sources: tuple[str, ...],
    index_path: Path,
    dry_run: bool,
    watch: bool,
    **options: Any,
) -> None:
    """Build an index, or update an existing one.

    A SOURCE is a directory, a file, - for standard input, or nltk:NAME for an NLTK corpus.
    With no SOURCE, the sources recorded in the index are synchronized.
    With --watch, all of them are kept current until Ctrl-C; --prune confirms only the first update.
    """
    if dry_run and watch:
        raise click.UsageError("--dry-run and --watch exclude each other")
    index = write_index(sources, index_path, dry_run=dry_run, **options)
    if index is not None and watch:
        create_watcher(index, keep=options["keep"], replace=options["replace"]).run()


def write_index(
    sources: tuple[str, ...],
    index_path: Path,
    *,
    scheduler: str | None = None,
    encoder: str | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    prune: bool = False,
    keep: bool = False,
    replace: bool = False,
    **options: Any,
) -> Index | None:
    """Build or update an index, and print a summary. The arguments are those of `websom index`.

    Returns:
        The open index, or None for `dry_run`.
    """
    start_time = time.perf_counter()
    is_update = Index.exists(index_path) and not overwrite
    if not sources and (dry_run or not is_update):
        raise click.UsageError("SOURCE is required: specify a directory or a file to index")
    inputs = [entry for source in sources for entry in expand_source(source)]
    # An option that is not passed on keeps the value recorded in the index.
    options = {name: value for name, value in options.items() if value not in (None, ())}

    if dry_run:
        map_options = {name: options.pop(name) for name in _MAP_OPTION_NAMES if name in options}
        MapOptions(**map_options)  # rejects the values that a build would reject
        if "ocr" in options:
            options["ocr"], _ = select_models(options["ocr"], map_options.get("language"))
        print_dry_run(_preview_sources(inputs, options, index_path, is_update))
        return None

    with _connect_client(scheduler) as client, show_progress() as progress:
        options |= {"replace": replace, "client": client, "progress": progress}
        if is_update:
            index = Index.open(index_path)
            if encoder is not None:
                _validate_same_encoder(encoder, index.info()["encoder"])
            index.update(inputs if sources else None, prune=prune, keep=keep, **options)
        else:
            index = Index.build(inputs, index_path, overwrite=overwrite, encoder=encoder, **options)
    print_index_summary(index, index_path, time.perf_counter() - start_time)
    return index


@click.command("remove")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--source", metavar="PATH", help="Remove this source and all of its documents.")
@index_option
def remove_documents(ids: tuple[str, ...], source: str | None, index_path: Path) -> None:
    """Remove documents by id, or a whole source."""
    if bool(ids) == (source is not None):
        raise click.UsageError("specify either the ids to remove or --source PATH")
    index = Index.open(index_path)
    report = index.remove(ids) if source is None else index.remove_source(source)
    removed = format_count(report.removed, "document")
    print_status(f"Removed {removed}; `websom compact` purges the text.")


@click.command("retrain")
@index_option
@_training_options
def retrain_maps(index_path: Path, scheduler: str | None, **map_options: Any) -> None:
    """Retrain the maps, initialized from their current layout."""
    index = Index.open(index_path)
    with _connect_client(scheduler) as client, show_progress() as progress:
        index.retrain(client=client, progress=progress, **map_options)
    print_status(f"Trained the maps on {format_count(len(index), 'document')}.")


@click.command("compact")
@index_option
def compact_index(index_path: Path) -> None:
    """Purge removed documents from the disk."""
    index = Index.open(index_path)
    old_size = format_byte_size(index.info()["bytes"])
    with show_progress() as progress:
        report = index.compact(progress=progress)
    if report.warnings:
        raise click.ClickException(sanitize_text("; ".join(report.warnings)))
    print_status(f"Compacted from {old_size} to {format_byte_size(index.info()['bytes'])}.")


def expand_source(source: str) -> list[Any]:
    """Convert a SOURCE argument to inputs of `Index.build`: a path, a stream or Documents."""
    if source == "-":
        if sys.stdin is None:
            raise click.UsageError("SOURCE is -, but standard input is closed")
        return [sys.stdin.buffer]
    if source.startswith("nltk:"):
        return list(nltk_documents(source.removeprefix("nltk:")))
    return [Path(path) if path else path for path in expand_wildcards(source)]  # Path("") is "."


def _preview_sources(
    inputs: list[Any], options: dict[str, Any], index_path: Path, is_update: bool
) -> Iterator[ReadItem]:
    """Read `inputs` as a write would: `options` override those recorded for each source."""
    index_path = index_path.expanduser().resolve()
    recorded = IndexDirectory(index_path).read_manifest().sources if is_update else ()
    sources = {locate_source(source, index_path): source for source in recorded}

    def get_read_options(entry: Any) -> ReadOptions:
        source = find_source(sources, entry) if isinstance(entry, Path) else None
        return ReadOptions(**(source.options if source else {}) | options)

    for read_options, entries in groupby(inputs, get_read_options):
        yield from read_sources(list(entries), read_options, index_path)


def _validate_same_encoder(encoder_spec: str, recorded_name: str | None) -> None:
    if Encoder.from_spec(encoder_spec).name != recorded_name:
        recorded = f"the encoder {recorded_name}" if recorded_name else "no encoder"
        raise click.UsageError(
            f"--encoder is {encoder_spec}, but the index was built with {recorded}; "
            "add --overwrite to rebuild it"
        )


def _connect_client(scheduler_address: str | None) -> AbstractContextManager[Any]:
    """Return a context manager that yields a Dask client, or None if there is no address."""
    return nullcontext() if scheduler_address is None else connect_to_scheduler(scheduler_address)


COMMANDS = [index_sources, remove_documents, retrain_maps, compact_index]
