"""Commands that query an index: `search`, `similar` and `words`."""

from pathlib import Path

import click

from websom.cli.options import (
    SEARCH_MODE_CHOICE,
    combine_options,
    filter_options,
    index_option,
    json_option,
    rerank_option,
)
from websom.cli.output import print_json, print_status, sanitize_text
lazy from websom import Hit, Index
lazy from websom.search import SearchFilter, SearchMode, SearchRequest, SimilarTo
lazy from websom.search.explain import Explanation

_MAX_PRINTED_MEMBERS = 3

_top_k_option = click.option("-k", default=10, metavar="N", help="Result count.  [default: 10]")
_hit_options = combine_options(
    _top_k_option,
    filter_options,
    click.option(
        "--group/--no-group",
        default=None,
        help="Collapse near copies, and passages of one file.  [default: on, except with --json]",
    ),
    json_option,
    index_option,
)


@click.command("search")
@click.argument("text", nargs=-1, required=True)
@click.option(
    "--mode",
    type=SEARCH_MODE_CHOICE,
    default="hybrid",
    help="Rank by the maps and BM25, by the maps, or by BM25.  [default: hybrid]",
)
@click.option("--explain", is_flag=True, help="Show each hit's matched and related words.")
@click.option("--passages", is_flag=True, help="Print whole passages, several of one document.")
@click.option("--no-fuzzy", is_flag=True, help="Do not tolerate typos or an unfinished last word.")
@rerank_option
@click.option("--reranker", metavar="NAME_OR_DIR", help="Rerank with this cross-encoder.")
@_hit_options
def search_documents(
    text: tuple[str, ...],
    mode: SearchMode,
    explain: bool,
    passages: bool,
    no_fuzzy: bool,
    rerank: bool,
    reranker: str | None,
    k: int,
    where: tuple[str, ...],
    require: tuple[str, ...],
    exclude: tuple[str, ...],
    group: bool | None,
    as_json: bool,
    index_path: Path,
) -> None:
    """Search for the documents that best match a free-text query."""
    searcher = Index.open(index_path).get_searcher()
    query = " ".join(text)
    request = SearchRequest(
        query,
        k=k,
        mode=mode,
        filter=SearchFilter.from_arguments(where, require, exclude),
        group=not as_json if group is None else group,
        rerank=reranker or rerank,
        fuzzy=not no_fuzzy,
        passages=passages,
    )
    if as_json:
        print_json(searcher.build_response(request, explain=explain))
        return
    hits = searcher.search(request)
    for rank, hit in enumerate(hits, start=1):
        _print_hit(rank, hit, passages)
        if explain:
            _print_explanation(searcher.explain(query, hit.id))
        click.echo()
    if not hits:
        filter_hint = "" if request.filter.is_empty else ", or fewer filters"
        print_status(f"No documents found. Try other words{filter_hint}.")
    if expansions := hits and hits[0].expansions:
        print_status(f"Also searched for: {', '.join(entry['used'] for entry in expansions)}")
    if suggestion := searcher.suggest(query):
        print_status(f"Did you mean: {suggestion}")


@click.command("similar")
@click.argument("id")
@_hit_options
def find_similar_documents(
    id: str,
    k: int,
    where: tuple[str, ...],
    require: tuple[str, ...],
    exclude: tuple[str, ...],
    group: bool | None,
    as_json: bool,
    index_path: Path,
) -> None:
    """Find the documents most similar to the document ID."""
    searcher = Index.open(index_path).get_searcher()
    request = SearchRequest(
        SimilarTo(id),
        k=k,
        filter=SearchFilter.from_arguments(where, require, exclude),
        group=not as_json if group is None else group,
    )
    if as_json:
        print_json(searcher.build_response(request))
        return
    hits = searcher.search(request)
    for rank, hit in enumerate(hits, start=1):
        _print_hit(rank, hit)
        click.echo()
    if not hits:
        print_status("No similar documents found.")


@click.command("words")
@click.argument("word")
@_top_k_option
@json_option
@index_option
def find_similar_words(word: str, k: int, as_json: bool, index_path: Path) -> None:
    """List a word's nearest neighbors on the word map."""
    neighbors = Index.open(index_path).words(word, k)
    if as_json:
        print_json({"words": [neighbor._asdict() for neighbor in neighbors]})
        return
    for neighbor in neighbors:
        click.echo(f"{neighbor.similarity:5.2f}  {sanitize_text(neighbor.word)}")
    if not neighbors:
        print_status("The word map has no other words.")


def _print_hit(rank: int, hit: Hit, is_passage: bool = False) -> None:
    details = [] if hit.title in ("", hit.id) else [hit.id]
    details.append(f"score {hit.score:.3f}")
    if hit.page is not None:
        details.append(f"page {hit.page}")
    if hit.count > 1:
        details.append(f"{hit.count - 1:,} more like it")
    title = click.style(sanitize_text(hit.title or hit.id), bold=True)
    click.echo(f"{rank:>2}. {title}  {click.style(sanitize_text(' · '.join(details)), dim=True)}")
    if hit.passage.heading not in ("", hit.title):
        click.echo(click.style(sanitize_text(f"    § {hit.passage.heading}"), dim=True))
    if is_passage:
        for line in filter(None, hit.passage.text.splitlines()):
            click.echo(f"    {sanitize_text(line)}")
    elif hit.snippet:
        click.echo(f"    {_highlight_snippet(hit)}")
    if member_ids := [member.id for member in hit.members[:_MAX_PRINTED_MEMBERS]]:
        member_ids += ["..."] if hit.count - 1 > len(member_ids) else []
        click.echo(click.style(sanitize_text(f"    also: {', '.join(member_ids)}"), dim=True))


def _highlight_snippet(hit: Hit) -> str:
    snippet = sanitize_text(hit.snippet)
    fragments: list[str] = []
    position = 0
    for start, stop in hit.matches:
        fragments.append(snippet[position:start])
        fragments.append(click.style(snippet[start:stop], fg="yellow", bold=True))
        position = stop
    return "".join(fragments) + snippet[position:]


def _print_explanation(explanation: Explanation) -> None:
    related = ", ".join(f"{pair.word} ~ {pair.query_word}" for pair in explanation.related)
    click.echo(sanitize_text(f"    matched: {', '.join(explanation.matched) or 'none'}"))
    click.echo(sanitize_text(f"    related: {related or 'none'}"))


COMMANDS = [search_documents, find_similar_documents, find_similar_words]
