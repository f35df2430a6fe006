"""The `--watch` option of `index` and `serve`."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from websom.cli.output import print_status
from websom.cli.summaries import format_changes
from websom.core.formatting import format_count
lazy from websom import Index
lazy from websom.indexing.report import Report
lazy from websom.integrations.watcher import SourceWatcher

watch_option = click.option(
    "--watch", is_flag=True, help="Keep the index current while its sources change."
)


def create_watcher(index: Index, **policy: bool) -> SourceWatcher:
    """Return a watcher that prints a line for each update.

    Args:
        index: The index to update.
        **policy: `keep` and `replace`, as for `Index.update`.

    Raises:
        click.UsageError: The index has no file or directory among its sources.
    """
    if not (sources := index.info()["sources"]):
        raise click.UsageError("--watch requires an index of files or directories")
    name = sources[0]["path"] if len(sources) == 1 else format_count(len(sources), "source")
    print_status(f"Watching {name} for changes.")

    def print_update(report: Report, seconds: float) -> None:
        summary = f"{format_count(len(index), 'document')} ({format_changes(report)})"
        print_status(f"{time.strftime('%H:%M:%S')} {summary}, in {seconds:.1f} s.")

    def print_warning(message: str) -> None:
        print_status(f"{time.strftime('%H:%M:%S')} Warning: {message}")

    return SourceWatcher(index, print_update, print_warning, **policy)


@contextmanager
def run_in_background(watcher: SourceWatcher) -> Iterator[None]:
    """Run `watcher` on a thread until the block ends."""

    def run_watcher() -> None:
        with suppress(KeyboardInterrupt):  # Ctrl-C cancels an update on any thread
            watcher.run()

    thread = threading.Thread(target=run_watcher, name="websom-watcher", daemon=True)
    thread.start()
    try:
        yield
    finally:
        watcher.stop()
        thread.join()
