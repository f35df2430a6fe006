"""Terminal output: sanitizing, number formatting and progress reporting.

Results go to stdout. Progress, summaries and hints go to stderr.
"""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
lazy from rich import progress
lazy from rich.console import Console

lazy from websom.indexing.report import ProgressCallback

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNSAFE_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    """Return untrusted text as one line without terminal escapes. Character offsets are kept."""
    return _UNSAFE_CHARACTER.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)


def print_status(message: str) -> None:
    """Print a sanitized line to stderr."""
    click.echo(sanitize_text(message), err=True)


def print_json(value: Any) -> None:
    """Print `value` to stdout as one line of ASCII JSON."""
    click.echo(json.dumps(value))


def format_byte_size(byte_count: int) -> str:
    """Format a size in decimal kB or MB."""
    if byte_count >= 100_000:
        return f"{byte_count / 1e6:,.1f} MB"
    return f"{byte_count / 1e3:.0f} kB"


def format_grid_size(shape: list[int]) -> str:
    """Format the (rows, columns) of a map, as in "40x50 cells"."""
    row_count, column_count = shape
    return f"{row_count}x{column_count} cells"


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that shows each stage: as a bar if stderr is a terminal, else as a line."""
    if not sys.stderr.isatty():
        started_stages: set[str] = set()

        def print_stage(stage: str, completed: int, total: int | None) -> None:
            if stage not in started_stages:
                started_stages.add(stage)
                print_status(f"{stage}...")

        yield print_stage
        return

    task_ids: dict[str, progress.TaskID] = {}
    columns = *progress.Progress.get_default_columns()[:3], progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:

        def update_bar(stage: str, completed: int, total: int | None) -> None:
            if stage not in task_ids:
                for finished_task_id in task_ids.values():
                    bars.update(finished_task_id, total=1, completed=1)
                task_ids[stage] = bars.add_task(stage, total=total)
            bars.update(task_ids[stage], completed=completed, total=total)

        yield update_bar
