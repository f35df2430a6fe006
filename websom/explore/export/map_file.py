"""Saving the document map, in the format that the file extension selects."""

import os
from importlib.util import find_spec
from pathlib import Path

from websom.core.extras import format_install_command
from websom.errors import InputError
from websom.explore.atlas import Atlas
from websom.explore.export.html_page import render_html_page
lazy from websom.explore.export.image import render_image


def save_map(
    atlas: Atlas,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    colour: str = "",
    with_text: bool = False,
) -> None:
    """Save the labeled document map as an image or as a self-contained HTML page.

    Args:
        atlas: The commit to draw, from `Index.atlas`.
        path: The output file, ending in .png, .svg or .html.
        title: The heading. By default, the collection's name.
        colour: A metadata field to color by, in place of the topics.
        with_text: Whether an HTML page includes the documents' text as well as their titles.

    Raises:
        InputError: The extension or the field is unknown, `with_text` is given for an image or
            the text is too long, an image is requested without matplotlib, or `path` cannot be
            written.
    """
    path = Path(path)
    format = path.suffix.lower().removeprefix(".")
    if format in ("html", "htm"):
        content = render_html_page(atlas, title, colour, with_text).encode(errors="replace")
    elif format not in ("png", "svg"):
        raise InputError(f"path must end in .png, .svg or .html, got {path.name!r}")
    elif with_text:
        raise InputError(f"with_text (--with-text) requires an .html path, got {path.name!r}")
    elif find_spec("matplotlib") is None:
        raise InputError(
            f"a .{format} file requires matplotlib; save as .html, or run "
            f"{format_install_command('matplotlib')}"
        )
    else:
        content = render_image(atlas, format, title, colour)
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
