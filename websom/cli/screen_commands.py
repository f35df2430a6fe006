"""The commands that list outliers and duplicates."""

from pathlib import Path

import click

from websom.cli.options import filter_options, index_option, json_option
from websom.cli.output import print_json, print_status, sanitize_text
from websom.core.formatting import format_count
lazy from websom import Index
lazy from websom.validation import validate_int

_MAX_PRINTED_MEMBERS = 20
_MAX_EXCERPT_LENGTH = 70


@click.command("outliers")
@click.argument("texts", nargs=-1, metavar="[TEXT]...")
@click.option("-k", default=10, metavar="N", help="Result count.  [default: 10]")
@filter_options
@json_option
@index_option
def list_outliers(
    texts: tuple[str, ...],
    k: int,
    where: tuple[str, ...],
    require: tuple[str, ...],
    exclude: tuple[str, ...],
    as_json: bool,
    index_path: Path,
) -> None:
    """List the documents that are least like any other, with their unusual words.

    With TEXT, score each of those texts instead; quote a text of several words. With a filter,
    only the selected documents are compared.
    """
    index = Index.open(index_path)
    if texts:
        scores = index.score_outliers(texts, where, require=require, exclude=exclude)
        if as_json:
            print_json({"scores": [score.to_dict() for score in scores]})
            return
        for text, score in zip(texts, scores, strict=True):
            click.echo(f"{score.score:.3f}  {_format_excerpt(text)}")
            _print_unusual_words(score.words)
        return
    outliers = index.find_outliers(k, where, require=require, exclude=exclude)
    if as_json:
        print_json({"outliers": [outlier.to_dict() for outlier in outliers]})
        return
    for rank, outlier in enumerate(outliers, 1):
        click.echo(
            f"{rank:>2}. {_format_document(index, outlier.id, f'score {outlier.score:.3f}')}"
        )
        _print_unusual_words(outlier.words)
    if not outliers:
        print_status("no outliers: fewer than 2 documents are selected")


@click.command("duplicates")
@click.option("-k", type=int, metavar="N", help="Print the N largest groups.  [default: all]")
@filter_options
@json_option
@index_option
def list_duplicates(
    k: int | None,
    where: tuple[str, ...],
    require: tuple[str, ...],
    exclude: tuple[str, ...],
    as_json: bool,
    index_path: Path,
) -> None:
    """List the groups of copies and near copies, the largest first.

    A group starts with its longest text. Nothing is removed.
    """
    k = None if k is None else validate_int("k", k)
    index = Index.open(index_path)
    groups = index.find_duplicates(where, require=require, exclude=exclude)
    if as_json:
        print_json({"groups": groups[:k], "group_count": len(groups)})
        return
    for rank, (first_id, *other_ids) in enumerate(groups[:k], 1):
        size = format_count(len(other_ids) + 1, "document")
        click.echo(f"{rank:>2}. {_format_document(index, first_id, size)}")
        for id in other_ids[:_MAX_PRINTED_MEMBERS]:
            click.echo(f"    {sanitize_text(id)}")
        if (omitted_count := len(other_ids) - _MAX_PRINTED_MEMBERS) > 0:
            click.echo(f"    and {omitted_count:,} more; --json lists all")
    duplicate_count = format_count(sum(map(len, groups)) - len(groups), "duplicate")
    print_status(f"{duplicate_count} in {format_count(len(groups), 'group')}")


def _format_document(index: Index, id: str, detail: str) -> str:
    """Return the title or else the start of the text, then the id and `detail`."""
    document = index.get(id)
    title = click.style(_format_excerpt(document.title or document.text), bold=True)
    return f"{title}  {click.style(sanitize_text(f'{id} · {detail}'), dim=True)}"


def _format_excerpt(text: str) -> str:
    line = " ".join(text.split(maxsplit=_MAX_EXCERPT_LENGTH)[:_MAX_EXCERPT_LENGTH])
    ellipsis = "..." if len(line) > _MAX_EXCERPT_LENGTH else ""
    return sanitize_text(line[:_MAX_EXCERPT_LENGTH] + ellipsis)


def _print_unusual_words(words: list[str]) -> None:
    if words:
        click.echo(sanitize_text(f"    unusual: {', '.join(words)}"))


COMMANDS = (list_outliers, list_duplicates)
