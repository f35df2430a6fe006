"""The route that serves a document's source file, and the links into that file."""

import codecs
import mimetypes
import re
from collections.abc import Iterator
from typing import IO
from urllib.parse import quote

from flask import Blueprint, abort, request, send_file
from werkzeug import Response

from websom.explore import Atlas, PassageView

from .app_state import get_app_state
from .request_parameters import RequestParameters

source_files = Blueprint("source_files", __name__)

_PDF_TYPE = "application/pdf"
_HTML_TYPE = "text/html"
# `sandbox` gives the file an opaque origin, and disables scripts, forms and automatic navigation.
_SANDBOX_POLICY = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
# The content security policy of each type that is displayed. Any other type is downloaded.
_INLINE_POLICIES = {
    _PDF_TYPE: "frame-ancestors 'none'",  # a stricter policy would block the viewer as a plug-in
    _HTML_TYPE: _SANDBOX_POLICY,
    "text/plain": _SANDBOX_POLICY,
}
# The policy blocks these tags' requests, but a browser may still connect to their hosts. Escape
# (0x1B) could hide such a tag in ISO-2022-JP.
_CONNECTING_MARKUP = re.compile(rb"<(?:i?frame|link)(?=[\s/>])|\x1b", re.IGNORECASE)
_MAX_TAG_BYTES = len("<iframe")
_UNFILTERABLE_ENCODING = re.compile(rb"\A(?:\xff\xfe|\xfe\xff)|[\0\x1b]")  # UTF-16, ISO-2022-JP
_CHUNK_BYTES = 2**16
_CHARSET_DECLARATION_BYTES = 1024  # how far a browser looks for a declaration


def can_serve_source_file(atlas: Atlas, id: str) -> bool:
    """Return whether /original would serve the file of the document `id` to the current client."""
    if not get_app_state().access_control.can_serve_files(request):
        return False
    if source_file := atlas.open_source_file(id):
        source_file.file.close()
    return source_file is not None


@source_files.app_template_global()
def format_file_fragment(file_name: str, view: PassageView) -> str:
    """Return the URL fragment, with its "#", of a passage in the file `file_name`, or ""."""
    mime_type = _get_inline_type(file_name)
    if mime_type == _PDF_TYPE and view.passage.page is not None:
        return f"#page={view.passage.page}"
    return f"#{quote(view.anchor)}" if mime_type == _HTML_TYPE and view.anchor else ""


@source_files.get("/original")
def send_source_file() -> Response:
    """Send the file that the document `id` was read from. Responds 403 or 404 if it cannot."""
    parameters = RequestParameters(["id"])
    if not get_app_state().access_control.can_serve_files(request):
        abort(403, "source files are served only with a token, to a direct client on this machine")
    id = parameters.get_required_string("id")
    source_file = parameters.atlas.open_source_file(id)
    if source_file is None:
        abort(
            404,
            f"document {id[:60]!r} has no source file of its own, or the file is missing or has "
            "changed since it was indexed",
        )
    file, name, size = source_file
    mime_type = _get_inline_type(name)
    try:
        if mime_type == _HTML_TYPE:
            sample = file.read(_CHUNK_BYTES)
            file.seek(0)
            if not _UNFILTERABLE_ENCODING.search(sample):
                return _create_html_response(file, sample)
            mime_type = ""
        response = send_file(
            file,
            mime_type or "application/octet-stream",
            as_attachment=not mime_type,
            download_name=name,
            conditional=False,
        )
        if mime_type:
            response.headers["Content-Security-Policy"] = _INLINE_POLICIES[mime_type]
        response.content_length = size
        response.headers["Cache-Control"] = "no-store"
        return response.make_conditional(request, accept_ranges=True, complete_length=size)
    except BaseException:  # such as an unsatisfiable Range header
        file.close()
        raise


def _get_inline_type(file_name: str) -> str:
    """Return the MIME type under which the file is displayed, or "" if it is downloaded."""
    mime_type, compression = mimetypes.guess_file_type(file_name)
    return mime_type if mime_type in _INLINE_POLICIES and not compression else ""


def _create_html_response(file: IO[bytes], sample: bytes) -> Response:
    """Return the sandboxed response for an HTML `file` that starts with `sample`, and closes it."""
    response = Response(
        _iter_filtered_html(file),
        headers={"Content-Security-Policy": _SANDBOX_POLICY, "X-DNS-Prefetch-Control": "off"},
        content_type=_HTML_TYPE + "; charset=utf-8" * _is_undeclared_utf8(sample),
    )
    response.call_on_close(file.close)
    return response


def _iter_filtered_html(file: IO[bytes]) -> Iterator[bytes]:
    """Yield `file` in chunks, with its frame and link tags renamed to the inert `meta`."""
    tail = b""  # the possible start of a tag that the next chunk completes
    while chunk := file.read(_CHUNK_BYTES):
        html = _CONNECTING_MARKUP.sub(
            lambda match: b"<meta" if len(match[0]) > 1 else b" ", tail + chunk
        )
        tail = html[-_MAX_TAG_BYTES:]
        yield html[:-_MAX_TAG_BYTES]
    yield tail


def _is_undeclared_utf8(sample: bytes) -> bool:
    """Return whether `sample`, the start of an HTML file, is UTF-8 and declares no encoding."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        return False
    head = sample[:_CHARSET_DECLARATION_BYTES].lower()
    return b"charset=" not in head and b"encoding=" not in head
