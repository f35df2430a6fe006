"""The document map as a self-contained HTML page, which bundles the served page's map modules."""

import base64
import hashlib
import html
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from websom.core.formatting import format_count
from websom.errors import InputError
from websom.explore.atlas import Atlas

STATIC_DIRECTORY = Path(__file__).parents[1] / "static"
MAX_PAGE_POINTS = 100_000
MAX_NOTEBOOK_POINTS = 3000

_MAX_TEXT_CHARACTERS = 200_000_000
# In dependency order, so that they can be concatenated into one script.
_SCRIPT_MODULES = (
    "geometry.js",
    "dom.js",
    "camera.js",
    "gestures.js",
    "background_cache.js",
    "renderer.js",
    "text_layer.js",
    "label_layout.js",
    "scene_loader.js",
    "map_view.js",
    "legend.js",
    "standalone.js",
)
_STYLESHEETS = ("map.css", "standalone.css")
_IMPORT_EXPORT_PATTERN = re.compile(r"^import [^;]+;$|^export ", re.MULTILINE)
_PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<header><h1 dir="auto">{title}</h1><span>{count}</span>
<input type="search" placeholder="Find in titles" aria-label="Find in titles"></header>
<section class="map-pane" aria-label="Map">
<div class="map"></div><ul class="legend"></ul>
<div class="zoom-controls"><button aria-label="Zoom in">+</button>
<button aria-label="Zoom out">−</button>
</div></section>
<aside aria-label="Documents" hidden></aside>
<script type="application/json">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def render_html_page(
    atlas: Atlas,
    title: str | None = None,
    color_field: str = "",
    with_text: bool = False,
    max_points: int = MAX_PAGE_POINTS,
) -> str:
    """Render the document map as an HTML page that makes no network request.

    Args:
        atlas: The commit to draw.
        title: The heading. By default, the collection's name.
        color_field: A metadata field to color by, in place of the topics.
        with_text: Whether to include the documents' text as well as their titles.
        max_points: The maximum number of titled documents, which are sampled evenly. The hexagons
            count all documents.

    Returns:
        The HTML document.

    Raises:
        InputError: `color_field` is unknown, or the text exceeds 200 million characters.
    """
    data = atlas.render_zoom_levels(max_points, color_field)
    points = data["points"]
    ids = points.pop("ids")
    points["titles"] = [name or id for name, id in zip(points["titles"], ids, strict=True)]
    if with_text:
        data["texts"] = _read_texts(atlas, ids)
    script = _IMPORT_EXPORT_PATTERN.sub("", _concatenate_static_files(_SCRIPT_MODULES))
    style = _concatenate_static_files(_STYLESHEETS)
    count = format_count(atlas.doc_count, "document")
    if len(ids) < atlas.doc_count:
        count += f", {len(ids):,} of them named"
    script_hash, style_hash = _compute_csp_hash(script), _compute_csp_hash(style)
    return _PAGE_TEMPLATE.format(
        policy=f"default-src 'none'; script-src {script_hash}; style-src {style_hash}",
        title=html.escape(title or atlas.name),
        count=count,
        style=style,
        script=script,
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )


def render_notebook_frame(atlas: Atlas) -> str:
    """Return the HTML of a sandboxed iframe that shows the document map of `atlas`."""
    page = html.escape(render_html_page(atlas, max_points=MAX_NOTEBOOK_POINTS))
    return (
        f'<iframe srcdoc="{page}" sandbox="allow-scripts" title="The document map" '
        'style="width: 100%; height: 620px; border: 0"></iframe>'
    )


def _read_texts(atlas: Atlas, ids: list[str]) -> list[str]:
    snapshot = atlas.searcher.snapshot
    texts, character_count = [], 0
    for doc_id in snapshot.get_doc_ids(ids).tolist():
        texts.append(snapshot.read_document(doc_id).text)
        character_count += len(texts[-1])
        if character_count > _MAX_TEXT_CHARACTERS:
            raise InputError(
                f"with_text (--with-text) supports at most {_MAX_TEXT_CHARACTERS:,} characters "
                "of text, and this index has more"
            )
    return texts


def _concatenate_static_files(names: Iterable[str]) -> str:
    return "".join((STATIC_DIRECTORY / name).read_text("utf-8") for name in names)


def _compute_csp_hash(content: str) -> str:
    """Return the Content Security Policy hash source that allows this inline `content`."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
