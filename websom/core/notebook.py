"""Output in a Jupyter notebook: tables of escaped text, and the progress of a write."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
lazy import html

_MAX_ROWS = 50
_MAX_CELL_CHARACTERS = 400
_REFRESH_SECONDS = 0.5
# The two classes stop MathJax 3 and 2 from typesetting the text between dollar signs.
_TABLE_START = '<table class="mathjax_ignore tex2jax_ignore">'


def escape_text(text: str, marks: Iterable[tuple[int, int]] = ()) -> str:
    """Return the start of `text` as HTML, with the sorted (start, stop) of `marks` highlighted."""
    shown = text[:_MAX_CELL_CHARACTERS]
    parts = list[str]()
    offset = 0
    for start, stop in marks:
        if offset <= start < len(shown):
            marked = html.escape(shown[start:stop])
            parts += html.escape(shown[offset:start]), f"<mark>{marked}</mark>"
            offset = stop
    return "".join(parts) + html.escape(shown[offset:]) + "…" * (len(text) > len(shown))


def render_table[Item](
    items: Sequence[Item], header: Sequence[str], render_cells: Callable[[Item], Sequence[str]]
) -> str:
    """Render the first 50 items as an HTML table.

    Args:
        items: One for each row.
        header: The column names.
        render_cells: Returns the HTML of an item's cells, with all text through `escape_text`.

    Returns:
        The table, followed by the number of omitted rows if there are any.
    """

    def render_row(tag: str, cells: Sequence[str]) -> str:
        style = "text-align: left; vertical-align: top"
        return "<tr>" + "".join(f'<{tag} style="{style}">{c}</{tag}>' for c in cells) + "</tr>"

    body = "".join(render_row("td", render_cells(item)) for item in items[:_MAX_ROWS])
    table = f"{_TABLE_START}<thead>{render_row('th', header)}</thead><tbody>{body}</tbody></table>"
    if len(items) > _MAX_ROWS:
        return f"{table}<p>And {len(items) - _MAX_ROWS:,} more.</p>"
    return table


@contextmanager
def show_notebook_progress() -> Iterator[Callable[[str, int, int | None], None] | None]:
    """Yield a progress callback in a Jupyter kernel, and None elsewhere.

    The bar appears after half a second, and is removed when the block ends.
    """
    ipython = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        yield None
        return
    latest: tuple[str, int, int | None] = "Starting", 0, None
    start_time, is_finished = time.monotonic(), threading.Event()

    def record_progress(stage: str, done: int, total: int | None) -> None:
        nonlocal latest
        latest = stage, done, total

    def refresh_bar() -> None:
        handle = None
        while not is_finished.wait(_REFRESH_SECONDS):
            stage, done, total = latest
            label = f"{stage} ({time.monotonic() - start_time:.0f} s)"
            attributes = f' value="{done}" max="{total}"' if total else ""
            bar = f"<progress{attributes}></progress> {escape_text(label)}"
            content = {"text/html": bar, "text/plain": label}
            if handle is None:
                handle = ipython.display.display(content, raw=True, display_id=True)
            else:
                handle.update(content, raw=True)
        if handle is not None:
            handle.update({"text/html": "", "text/plain": ""}, raw=True)

    # The kernel finds the cell that an output belongs to in a context variable.
    thread = threading.Thread(target=copy_context().run, args=[refresh_bar], daemon=True)
    thread.start()
    try:
        yield record_progress
    finally:
        is_finished.set()
        thread.join()
