"""Readers for JSON files that are one document: Jupyter notebooks and Google Keep notes."""

import io
import json
from collections.abc import Iterator
from typing import IO, Any

from websom.core.encoding import strip_ansi_codes
from websom.readers.context import ReadContext, UnreadableError, format_timestamp
from websom.readers.formats.markup_headings import find_markdown_headings
from websom.readers.headings import StructuredText, create_heading, join_texts
from websom.readers.records import ReadItem
lazy from websom.readers.formats import html, json_array


def read_notebook(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document of the cells and their text outputs, and count the other outputs."""
    notebook = json.loads(stream.read())
    if not isinstance(notebook, dict) or not notebook.keys() & {"cells", "worksheets"}:
        raise UnreadableError("not a notebook: it has no key 'cells'")
    parts = []
    omitted_count = 0
    for worksheet in notebook.get("worksheets", [notebook]):  # of nbformat 3
        for cell in worksheet["cells"]:
            source = _join_lines(cell.get("source") or cell.get("input"))
            is_markdown = cell["cell_type"] == "markdown"
            headings = tuple(find_markdown_headings(source)) if is_markdown else ()
            if cell["cell_type"] == "heading":
                headings = (create_heading(0, source, cell.get("level", 1)),)
            parts.append(StructuredText(source, headings))
            for output in cell.get("outputs", ()):
                text = _extract_output_text(output)
                omitted_count += text is None
                parts.append(StructuredText(strip_ansi_codes(text or "")))
    text, headings = join_texts(part for part in parts if part.text.strip())
    title = notebook.get("metadata", {}).get("title") or (headings[0].title if headings else "")
    yield context.make_document(text, str(title), headings=headings)
    if omitted_count:
        yield context.make_problem(f"outputs that are not text: {omitted_count:,}", failed=False)


def _join_lines(lines: list[str] | str | None) -> str:
    return "".join(lines or ()).strip("\n")


def _extract_output_text(output: dict[str, Any]) -> str | None:
    """Return the text of a cell's output, or None for an image or a widget."""
    if "evalue" in output:
        return f"{output.get('ename')}: {output['evalue']}"
    data = output.get("data", {})
    if "png" in output or any(mime_type.startswith("image/") for mime_type in data):
        return None
    if "text/html" in data:
        return html.extract_text(html.parse_html(_join_lines(data["text/html"]))) or None
    lines = output.get("text") or data.get("text/markdown") or data.get("text/plain")
    return _join_lines(lines) if lines else None


def read_keep_note(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document for a note from Google Takeout, unless it is in the trash."""
    content = stream.read()
    note = json.loads(content)
    if "isTrashed" not in note:  # format detection saw the key of a nested object
        context.format = "json"
        yield from json_array.read_json(context, io.BytesIO(content))
        return
    if note["isTrashed"]:
        raise UnreadableError("in the trash of Google Keep", failed=False)
    list_text = "\n".join(item.get("text", "") for item in note.get("listContent", ()))
    links = (
        f"{link.get('title', '')} {link.get('url', '')}" for link in note.get("annotations", ())
    )
    text = "\n\n".join(filter(None, (note.get("textContent"), list_text, *links)))
    microseconds = note.get("userEditedTimestampUsec")
    metadata = {
        "date": format_timestamp(microseconds / 1e6) if microseconds else "",
        "tags": [label["name"] for label in note.get("labels", ())],
        "attachments": [file["filePath"] for file in note.get("attachments", ())],
    }
    yield context.make_document(text, note.get("title", ""), metadata)
