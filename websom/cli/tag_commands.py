"""The commands that tag and export documents: `tag`, `tags` and `export`."""

import json
import sys
from pathlib import Path
from typing import IO, Any

import click

from websom.cli.options import SEARCH_MODE_CHOICE, filter_options, index_option, json_option
from websom.cli.output import print_json, print_status, sanitize_text
from websom.core.formatting import format_count
from websom.errors import InputError
lazy from websom import Index
lazy from websom.codec.tag_tables import TagChange
lazy from websom.explore.export.output_file import write_output_file
lazy from websom.explore.export.records import rank_documents
lazy from websom.explore.selection import TextQuery
lazy from websom.search.request import SearchFilter
lazy from websom.validation import validate_int

_STANDARD_STREAM = "-"


@click.command("tag")
@click.argument("name")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--remove", is_flag=True, help="Take the tag off the documents.")
@click.option("--query", metavar="TEXT", help="Select the results of this search.")
@click.option(
    "-k", type=int, metavar="N", help="Only the first N results of --query.  [default: all]"
)
@filter_options
@click.option("--all", "is_all", is_flag=True, help="Select every document.")
@json_option
@index_option
def tag_documents(
    name: str,
    ids: tuple[str, ...],
    remove: bool,
    query: str | None,
    k: int | None,
    is_all: bool,
    as_json: bool,
    index_path: Path,
    **filter_arguments: Any,
) -> None:
    """Tag documents, by id, query or filter. The id - reads ids from stdin, one a line."""
    if is_all == bool(ids or query is not None or any(filter_arguments.values())):
        raise click.UsageError(
            "give either ids, --query and filters (--where, --require, --exclude), or --all"
        )
    if query is not None and (ids or not query.strip()):
        raise click.UsageError("--query needs some text, and excludes ids")
    if k is not None and query is None:
        raise click.UsageError("-k needs --query")
    index = Index.open(index_path)
    selected: list[str] | None = list(ids) or None
    if ids == (_STANDARD_STREAM,):
        selected = [id for line in sys.stdin if (id := line.rstrip("\r\n").removeprefix("\ufeff"))]
    if query is not None:
        selected = _find_result_ids(index, query, k, filter_arguments)
    if is_all and not remove:
        selected = index.ids()
    change_tag = index.remove_tag if remove else index.add_tag
    _print_change(change_tag(name, selected, **filter_arguments), as_json)


@click.command("tags")
@click.argument("name", required=False)
@filter_options
@click.option("--undo", is_flag=True, help="Revert the latest change of tags.")
@click.option(
    "--export",
    "export_path",
    type=click.Path(path_type=Path),
    metavar="OUT.json",
    help="Save all tags and topic names.",
)
@click.option(
    "--import",
    "import_file",
    type=click.File("rb"),
    metavar="FILE",
    help="Add the tags and topic names that --export saved.",
)
@json_option
@index_option
def list_tags(
    name: str | None,
    undo: bool,
    export_path: Path | None,
    import_file: IO[bytes] | None,
    as_json: bool,
    index_path: Path,
    **filter_arguments: Any,
) -> None:
    """List the tags, or the ids that have the tag NAME. Undo, export or import tags."""
    is_filtered = any(filter_arguments.values())
    if sum(map(bool, (name, is_filtered, undo, export_path, import_file))) > 1:
        raise click.UsageError("give at most one of NAME, filters, --undo, --export and --import")
    index = Index.open(index_path)
    if undo:
        _print_change(index.undo_tag_change(), as_json, is_undoable=False)
    elif import_file:
        _print_change(index.import_annotations(_read_json(import_file)), as_json)
    elif export_path and str(export_path) != _STANDARD_STREAM:
        content = json.dumps(index.export_annotations(), ensure_ascii=False, indent=1)
        write_output_file(index.get_searcher().snapshot, export_path, [content, "\n"])
        print_status(f"Wrote {export_path}")
    elif export_path:
        print_json(index.export_annotations())
    elif name is not None:
        _print_ids([id for id, _ in index.get_tag_assignments(name)], as_json)
    else:
        _print_counts(index.get_tags(**filter_arguments), as_json)


@click.command("export")
@click.argument("output_path", type=click.Path(), metavar="OUT.csv|jsonl|ris|bib")
@click.argument("text", nargs=-1)
@click.option("-k", type=int, metavar="N", help="Export only the first N.  [default: all]")
@click.option(
    "--mode", type=SEARCH_MODE_CHOICE, default="hybrid", help="As for search.  [default: hybrid]"
)
@click.option("--no-fuzzy", is_flag=True, help="Do not tolerate typos or an unfinished last word.")
@filter_options
@click.option(
    "--format",
    type=click.Choice(["csv", "jsonl", "ris", "bib"], case_sensitive=False),
    help="The format, as when OUT is - for stdout.  [default: the suffix of OUT]",
)
@json_option
@index_option
def export_documents(
    output_path: str,
    text: tuple[str, ...],
    no_fuzzy: bool,
    as_json: bool,
    index_path: Path,
    **options: Any,
) -> None:
    """Export documents with their topics and tags: all that pass the filters and match TEXT."""
    path = None if output_path == _STANDARD_STREAM else output_path
    if as_json and path is None:
        raise click.UsageError("--json needs an output file, since both would go to stdout")
    query = " ".join(text) if text else None
    export = Index.open(index_path).export(path, query, fuzzy=not no_fuzzy, **options)
    if path is None:
        # A terminal would execute escape sequences in the documents.
        chunks = (_sanitize_lines(chunk) for chunk in export) if sys.stdout.isatty() else export
        sys.stdout.buffer.writelines(chunk.encode(errors="replace") for chunk in chunks)
        sys.stdout.buffer.flush()
    warnings = export.get_warnings()
    if as_json:
        print_json({"path": path, "documents": export.doc_count, "warnings": warnings})
        return
    print_status(f"Wrote {format_count(export.doc_count, 'document')} to {path or 'stdout'}")
    for warning in warnings:
        print_status(f"Warning: {warning}")


def _find_result_ids(
    index: Index, query: str, k: int | None, filter_arguments: dict[str, Any]
) -> list[str]:
    """Return the ids that `websom export` writes for the same arguments."""
    search_filter = SearchFilter.from_arguments(**filter_arguments)
    selection = index.atlas().select(search_filter, TextQuery(query))
    doc_ids = rank_documents(selection, None if k is None else validate_int("k", k))
    return selection.snapshot.get_ids(doc_ids)


def _sanitize_lines(text: str) -> str:
    return "".join(f"{sanitize_text(line)}\n" for line in text.splitlines())


def _read_json(file: IO[bytes]) -> Any:
    try:
        return json.load(file)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not a WEBSOM tag export: {error}") from None


def _print_change(change: TagChange, as_json: bool, is_undoable: bool = True) -> None:
    if as_json:
        print_json(change._asdict())
        return
    counts = {"Added": change.added, "Removed": change.removed}
    parts = [f"{verb} {format_count(count, 'tag')}." for verb, count in counts.items() if count]
    hint = " To revert: websom tags --undo" if parts and is_undoable else ""
    print_status((" ".join(parts) or "No tag changed.") + hint)


def _print_ids(ids: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"ids": ids})
    elif ids:
        click.echo("\n".join(map(sanitize_text, ids)))
    else:
        print_status("No document has this tag.")


def _print_counts(counts: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json({"tags": [{"name": name, "documents": count} for name, count in counts.items()]})
        return
    for name, count in counts.items():
        click.echo(f"{count:>9,}  {sanitize_text(name)}")
    if not counts:
        print_status("No tags. Add one with websom tag NAME ID...")


COMMANDS = [tag_documents, list_tags, export_documents]
