"""The labeled document map as a PNG or SVG image, drawn with matplotlib.

Lengths are in typographic points, each of which corresponds to one pixel of the served page.
"""

import io
import math
import re
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager, patheffects
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from websom.core.formatting import format_count
from websom.explore.atlas import Atlas
from websom.explore.render.viewport import SHADE_COUNT, Scene, Viewport
from websom.som.grid import ROW_HEIGHT, Grid

_POINTS_PER_INCH = 72
_DPI = 144
_MAP_SIZE = 1080
_HEADING_HEIGHT = 50
_LEGEND_ROW_HEIGHT = 18
_LEGEND_COLUMNS = 6
_MAX_LEGEND_LABEL_LENGTH = 26
_PRIMARY_TEXT_COLOR, _SECONDARY_TEXT_COLOR = "#1b1f27", "#363b45"
# Each glyph comes from the first installed font that has it.
_FONTS = ("Inter", "DejaVu Sans", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei")
_MAX_HEADING_LINE_LENGTH = 16
# The vertical offsets to try, in order, for a large label and for a small one.
_MAJOR_LABEL_OFFSETS = (0, 20, -20, 40, -40)
_MINOR_LABEL_OFFSETS = (0, 14, -14)
# A path effect would turn an SVG's text into outlines, which cannot be searched or edited.
_SVG_HALO = b" text{paint-order: stroke; stroke: #fff; stroke-opacity: 0.5; stroke-width: 2.5px}"
# Control characters have no glyph. XML 1.0 forbids most of them, and the other code points here.
_UNPRINTABLE_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_VERTEX_ANGLES = (np.arange(7) - 0.5) * np.pi / 3  # the first vertex is repeated
_HEXAGON_VERTICES = np.column_stack([np.cos(_VERTEX_ANGLES), np.sin(_VERTEX_ANGLES)]) / np.sqrt(3)


def render_image(atlas: Atlas, format: str, title: str | None, color_field: str) -> bytes:
    """Draw the whole document map.

    Args:
        atlas: The commit to draw.
        format: "png" or "svg".
        title: The heading, or None for the collection's name.
        color_field: A metadata field to color by, or "" for the topics.

    Returns:
        The content of the image file.

    Raises:
        InputError: The index has no field `color_field`.
    """
    rows, cols = atlas.shapes["documents"]
    map_width, map_height = cols + 1.5, (rows - 1) * ROW_HEIGHT + 2.2  # in cells, with margins
    scale = _MAP_SIZE / max(map_width, map_height)
    scene = atlas.render_document_map(
        Viewport(scale=scale), color_field=color_field, include_points=False
    )
    legend_height = math.ceil(len(scene["legend"]) / _LEGEND_COLUMNS) * _LEGEND_ROW_HEIGHT + 20
    height = map_height * scale + _HEADING_HEIGHT + legend_height
    output = io.BytesIO()
    with mpl.rc_context(_get_rc_params()):
        size_inches = _MAP_SIZE / _POINTS_PER_INCH, height / _POINTS_PER_INCH
        figure = Figure(size_inches, _DPI, facecolor="white")
        FigureCanvasAgg(figure)
        axes = figure.add_axes((0, legend_height / height, 1, map_height * scale / height))
        axes.set(xlim=(-1, map_width - 1), ylim=(map_height - 1.1, -1.1), aspect="equal")
        axes.set_axis_off()
        axes.apply_aspect()
        _draw_hexagons(axes, scene)
        _draw_labels(axes, scene["labels"], format)
        _draw_heading(figure, 1 - 36 / height, title or atlas.name, atlas.doc_count)
        if scene["legend"]:
            _draw_legend(figure, scene)
        metadata = {"Creator": None, "Date": None} if format == "svg" else {"Software": None}
        figure.savefig(output, format=format, dpi=_DPI, metadata=metadata)
    if format == "svg":
        return output.getvalue().replace(b"</style>", _SVG_HALO + b"</style>", 1)
    return output.getvalue()


def _get_rc_params() -> Any:
    installed_fonts = set(font_manager.get_font_names())
    return {
        "font.family": [*(font for font in _FONTS if font in installed_fonts), "sans-serif"],
        "text.parse_math": False,
        "text.usetex": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "websom",
    }


def _replace_unprintable(text: str) -> str:
    return _UNPRINTABLE_CHARACTER.sub(" ", text)


def _draw_heading(figure: Figure, y: float, title: str, doc_count: int) -> None:
    title = _replace_unprintable(title)
    figure.text(0.02, y, title, size=20, weight="bold", color=_PRIMARY_TEXT_COLOR)
    count = format_count(doc_count, "document")
    figure.text(0.98, y, count, size=12, color=_SECONDARY_TEXT_COLOR, ha="right")


def _draw_legend(figure: Figure, scene: Scene) -> None:
    colors = [scene["palette"][entry["colour"]] for entry in scene["legend"]]
    names = [entry["name"][:_MAX_LEGEND_LABEL_LENGTH] for entry in scene["legend"]]
    figure.legend(
        [Line2D([], [], color=color, marker="o", linestyle="", alpha=0.8) for color in colors],
        [_replace_unprintable(name) for name in names],
        loc="lower center",
        ncols=_LEGEND_COLUMNS,
        frameon=False,
    )


def _draw_hexagons(axes: Axes, scene: Scene) -> None:
    """Draw the filled hexagons and the borders between topics."""
    sheet = scene["sheet"]
    grid = Grid(sheet["rows"], sheet["cols"])
    step = sheet["step"]
    centers = grid.get_positions() * step + np.array([1, ROW_HEIGHT]) * (step - 1) / 2
    vertices = centers[:, None] + _HEXAGON_VERTICES * step
    color_indices = np.array(sheet["colours"])
    opacities = 0.11 + 0.6 * np.array(sheet["shades"])[:, None] / SHADE_COUNT
    fills = 1 - (1 - to_rgba_array(scene["palette"])[color_indices, :3]) * opacities
    fills[color_indices < 0] = 0.96
    axes.add_collection(
        PolyCollection(list(vertices), facecolors=fills, edgecolors="white", linewidths=0.3)
    )

    # Subtopic borders would obscure a field's colors.
    border_widths = {"tops": 2.6} if scene["legend"] else {"regions": 1.0, "tops": 2.6}
    neighbors = grid.get_neighbors()[:, :3]  # three of six sides, so that each edge is drawn once
    for key, width in border_widths.items():
        topic_ids = np.array(sheet[key])
        cells, sides = np.nonzero((neighbors >= 0) & (topic_ids[neighbors] != topic_ids[:, None]))
        edges = np.stack([vertices[cells, sides], vertices[cells, sides + 1]], axis=1)
        axes.add_collection(LineCollection(list(edges), color="white", lw=width, capstyle="round"))


def _draw_labels(axes: Axes, labels: list[dict[str, Any]], format: str) -> None:
    """Lay out labels greedily: each takes the first offset without an overlap, or is dropped."""
    occupied_boxes: list[Bbox] = []
    drawn_phrases: set[str] = set()
    halo = patheffects.withStroke(linewidth=3, foreground="white", alpha=0.5)
    path_effects = [halo] if format == "png" else []
    map_box = Bbox(axes.transData.transform(axes.dataLim))
    for label in labels:
        is_minor = label["rank"] > 0
        visible_text = label["text"].partition(", ")[0] if is_minor else label["text"]
        if is_minor and visible_text.casefold() in drawn_phrases:
            continue
        annotations = _annotate_label(axes, visible_text, (label["x"], label["y"]), is_minor)
        box = Bbox.union([annotation.get_window_extent() for annotation in annotations]).padded(6)
        x_offset_pixels = max(map_box.x0 - box.x0, 0) + min(map_box.x1 - box.x1, 0)
        for y_offset in _MINOR_LABEL_OFFSETS if is_minor else _MAJOR_LABEL_OFFSETS:
            moved_box = box.translated(x_offset_pixels, y_offset * _DPI / _POINTS_PER_INCH)
            if not moved_box.count_overlaps(occupied_boxes):
                occupied_boxes.append(moved_box)
                drawn_phrases.update(visible_text.casefold().split(", "))
                offset = x_offset_pixels * _POINTS_PER_INCH / _DPI, y_offset
                for annotation in annotations:
                    annotation.set(position=offset, path_effects=path_effects)
                break
        else:
            for annotation in annotations:
                annotation.remove()


def _annotate_label(
    axes: Axes, text: str, position: tuple[float, float], is_minor: bool
) -> list[Annotation]:
    """Add a small label, or a large one: its first phrase as a heading above the others."""

    def add_text(text: str, **style: Any) -> Annotation:
        text = _replace_unprintable(text)
        return axes.annotate(
            text, position, (0, 0), textcoords="offset points", ha="center", **style
        )

    if is_minor:
        return [add_text(text, size=11, color=_SECONDARY_TEXT_COLOR, va="center")]
    heading, _, subheading = text.partition(", ")
    if len(heading) > _MAX_HEADING_LINE_LENGTH:
        heading = heading.replace(" ", "\n", 1)
    return [
        add_text(heading, size=16, weight="bold", color=_PRIMARY_TEXT_COLOR, va="bottom"),
        add_text(subheading, size=12, color=_SECONDARY_TEXT_COLOR, va="top"),
    ]
