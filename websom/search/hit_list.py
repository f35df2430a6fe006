"""A list of hits that converts to a data frame, and shows as a table in a notebook."""

from operator import attrgetter
from typing import Any

from websom.search.hits import Hit
lazy from websom.core.frames import Column, FrameBackend, create_frame, select_backend
lazy from websom.core.notebook import escape_text, render_table

# Each column's type, and the attribute of a hit that it holds.
_COLUMNS = {
    "id": (str, "id"),
    "score": (float, "score"),
    "title": (str, "title"),
    "snippet": (str, "snippet"),
    "passage": (str, "passage.text"),
    "heading": (str, "passage.heading"),
    "page": (int, "page"),
    "count": (int, "count"),
}


class HitList(list[Hit]):
    """The hits of one search, best first. It is a list, and a slice of it is a `HitList`."""

    __slots__ = ()

    def to_frame(self, backend: FrameBackend | None = None) -> Any:
        """Convert the hits to a flat data frame.

        Args:
            backend: "pandas" or "polars". None selects the first that is installed.

        Returns:
            A row for each hit: `rank` from 1, `id`, `score`, `title`, `snippet`, `passage`,
            `heading`, `page`, `count`, and the metadata as in `Index.to_frame`.

        Raises:
            InputError: `backend` is unknown or is not installed.
        """
        backend = select_backend(backend)
        columns = {"rank": Column(int, list(range(1, len(self) + 1)))}
        for name, (value_type, attribute) in _COLUMNS.items():
            columns[name] = Column(value_type, list(map(attrgetter(attribute), self)))
        return create_frame(columns, (hit.metadata for hit in self), backend)

    def __getitem__(self, key: Any) -> Any:
        selected = super().__getitem__(key)
        return HitList(selected) if isinstance(key, slice) else selected

    def _repr_html_(self) -> str:
        return render_hits(self)


def render_hits(hits: list[Hit]) -> str:
    """Return an HTML table of `hits`, with the matching words highlighted."""
    return render_table(hits, ("score", "id", "passage"), _render_cells)


def _render_cells(hit: Hit) -> list[str]:
    heading = hit.passage.heading
    location = [heading if heading != hit.title else "", f"page {hit.page}" if hit.page else ""]
    caption = [f"<b>{escape_text(hit.title)}</b>"] if hit.title else []
    caption += map(escape_text, filter(None, location))
    lines = " · ".join(caption), escape_text(hit.snippet, hit.matches)
    return [f"{hit.score:.3f}", escape_text(hit.id), "<br>".join(filter(None, lines))]
