"""Commands that display the document map: `demo`, `serve` and `map`."""

import html
import tempfile
import threading
import webbrowser
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
lazy from platformdirs import user_cache_path

from websom.cli.index_commands import write_index
from websom.cli.options import combine_options, index_option, sources_argument
from websom.cli.output import print_status, show_progress
from websom.cli.watching import create_watcher, run_in_background, watch_option
from websom.core.formatting import format_count
from websom.errors import StoreError
lazy from websom import Index
lazy from websom.corpora import DEMO_QUERIES, demo_documents, get_demo_version
lazy from websom.explore import save_map
lazy from websom.webui import Server, is_loopback

_DEMO_TITLE = "Python, NumPy and SciPy"
_DEMO_DOCUMENT_ID = "scipy.optimize.minimize"  # an id that every demo index contains

_server_options = combine_options(
    click.option(
        "--host",
        default="127.0.0.1",
        metavar="H",
        show_default=True,
        help="Address to listen on.",
    ),
    click.option(
        "--port",
        type=click.IntRange(0, 65535),
        metavar="P",
        help="Port to listen on.  [default: the first free port from 8000]",
    ),
    click.option(
        "--allow-host",
        "allow_hosts",
        multiple=True,
        metavar="NAME",
        help="Also accept this Host header, such as a reverse proxy's.",
    ),
    click.option("--prefix", default="", metavar="PATH", help="URL path prefix."),
    click.option(
        "--token",
        envvar="WEBSOM_TOKEN",
        help="The access token.  [default: $WEBSOM_TOKEN, or the index's own]",
    ),
    click.option("--public", is_flag=True, help="Allow access without a token."),
    click.option(
        "--allow-edit",
        is_flag=True,
        help="Let every client with access edit tags and topic names.  "
        "[default: only with the token, on loopback]",
    ),
)


@click.command("demo")
@_server_options
@click.option("--no-browser", is_flag=True, help="Print the URL without opening a browser.")
@click.option(
    "--index",
    "index_path",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Directory of the demo index.  [default: in the user cache directory]",
)
def run_demo(index_path: Path | None, no_browser: bool, **server_options: Any) -> None:
    """Explore the docstrings of the installed Python, NumPy and SciPy."""
    is_cache = index_path is None
    if index_path is None:
        index_path = user_cache_path("websom", appauthor=False) / f"demo-{get_demo_version()}"
    index = _open_or_build_demo_index(index_path, is_cache)
    print_status(f"To search it from the terminal, add --index {index_path}")
    # The demo's text is public, unless the user has added sources to its index.
    is_demo_only = not index.get_searcher().snapshot.manifest.sources
    if is_demo_only and is_loopback(server_options["host"]) and server_options["token"] is None:
        server_options["public"] = True
    _run_server(index, not no_browser, title=_DEMO_TITLE, examples=DEMO_QUERIES, **server_options)


def _open_or_build_demo_index(index_path: Path, is_cache: bool) -> Index:
    """Open the demo index, or build it. An existing index is overwritten only in the cache."""
    if Index.exists(index_path):
        try:
            index = Index.open(index_path)
        except StoreError:
            if not is_cache:
                raise
        else:
            if not is_cache and _DEMO_DOCUMENT_ID not in index:
                raise click.UsageError(
                    f"--index {index_path} contains another index; open it with websom serve"
                )
            return index
    print_status("Building the demo index. Later runs reuse it.")
    with show_progress() as progress:
        return Index.build(demo_documents(), index_path, overwrite=True, progress=progress)


@click.command("serve")
@sources_argument
@_server_options
@click.option("--title", help="Collection name to display on the page.")
@click.option(
    "--open/--no-open",
    "open_browser",
    default=None,
    help="Open the page in a browser.  [default: with a SOURCE]",
)
@watch_option
@index_option
def serve_index(
    sources: tuple[str, ...],
    index_path: Path,
    open_browser: bool | None,
    watch: bool,
    **server_options: Any,
) -> None:
    """Serve the web page and the JSON API.

    Each SOURCE is indexed first, as by `websom index SOURCE`.
    """
    index = write_index(sources, index_path) if sources else Index.open(index_path)
    assert index is not None
    if sources and len(all_sources := index.info()["sources"]) > len(sources):
        print_status(
            f"{index_path} has {format_count(len(all_sources), 'source')}, and all are served; "
            "add --index DIR for a separate index."
        )
    open_browser = bool(sources) if open_browser is None else open_browser
    with run_in_background(create_watcher(index)) if watch else nullcontext():
        _run_server(index, open_browser, **server_options)


@click.command("map")
@click.argument("output_path", type=click.Path(path_type=Path), metavar="OUT.png|svg|html")
@click.option("--colour", "--color", default="", metavar="FIELD", help="Color by this field.")
@click.option("--title", help="Title of the map.")
@click.option("--with-text", is_flag=True, help="Embed the documents' text in the HTML page.")
@index_option
def export_map(
    output_path: Path, colour: str, title: str | None, with_text: bool, index_path: Path
) -> None:
    """Save the labeled map as an image or as a standalone HTML page."""
    atlas = Index.open(index_path).atlas()
    save_map(atlas, output_path, title=title, colour=colour, with_text=with_text)
    print_status(f"Wrote {output_path}")


def _run_server(index: Index, open_browser: bool, **server_options: Any) -> None:
    server = Server(index, **server_options)
    print_status(f"Serving {format_count(len(index), 'document')}. Press Ctrl-C to stop.")
    if server_options["public"]:
        print_status("Anyone who can reach this address can read them all.")
        if server_options["allow_edit"]:
            print_status("They can also edit tags and topic names.")
    click.echo(server.url)
    if not open_browser:
        server.run()
        return
    with tempfile.TemporaryDirectory(prefix="websom-") as private_directory:
        url = server.url
        if not server_options["public"]:
            url = _write_redirect_page(url, Path(private_directory))
        # A text-mode browser blocks until the page loads, which would deadlock this thread.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.run()


def _write_redirect_page(url: str, private_directory: Path) -> str:
    """Return the URI of a page that redirects to `url`, to keep a token off the process list."""
    path = private_directory / "open.html"
    escaped_url = html.escape(url)
    path.touch(0o600)
    path.write_text(
        f'<!doctype html><meta charset="utf-8"><title>WEBSOM</title>'
        f'<meta http-equiv="refresh" content="0; url={escaped_url}">'
        f'<a href="{escaped_url}">Open WEBSOM</a>',
        "utf-8",
    )
    return path.as_uri()


COMMANDS = [run_demo, serve_index, export_map]
