"""The Flask app factory: routes, access control, security headers and error responses."""

import os
from collections.abc import Iterable
from pathlib import Path

from flask import Flask, current_app, g, render_template, request, send_from_directory
from jinja2 import StrictUndefined
from werkzeug import Response
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from websom import Index, InputError, UnknownIdError, WebsomError
from websom.explore import STATIC_DIRECTORY as MAP_STATIC_DIRECTORY

from .access_control import AccessControl
from .api import api, create_json_response
from .app_state import EXTENSION_NAME, AppState
from .editing import editing
from .learning_api import learning_api
from .learning_pages import learning_pages
from .pages import pages
from .request_parameters import MAX_BODY_BYTES
from .review_pages import review_pages
from .scheduler import Scheduler
from .source_files import source_files
from .token_file import Token, load_or_create_token

_PAGE_STATIC_DIRECTORY = Path(__file__).parent / "static"
# Explicit, because the Windows registry can map .js to a wrong type.
_STATIC_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_JSON_PATH_PREFIXES = ("/api/", "/part/")
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_DEFAULT_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", _CONTENT_SECURITY_POLICY),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),  # under no-referrer, a form's Origin header is "null"
    ("X-Content-Type-Options", "nosniff"),
]


def create_app(
    index: Index | str | os.PathLike[str],
    *,
    token: str | None = None,
    public: bool = False,
    allow_edit: bool = False,
    allow_hosts: Iterable[str] = (),
    title: str | None = None,
    examples: Iterable[str] = (),
) -> Flask:
    """Create a WSGI app for an index. Every request needs a token, unless `public`.

    Args:
        index: An open index, or the path of its directory.
        token: The secret that requests present. By default `$WEBSOM_TOKEN`, or else the index's
            own token, which is created on first use in a file that only this account can read.
        public: Whether to accept any client without authentication.
        allow_edit: Whether every accepted client may edit tags and topic names. Otherwise that
            takes the token and a direct connection from this machine. Documents are read-only.
        allow_hosts: Further `Host` header values to accept, such as a reverse proxy's name.
        title: The collection's name on the page. By default, that of its source.
        examples: Example queries for the start page. By default, drawn from the collection.

    Returns:
        The Flask app.

    Raises:
        InputError: `token` or a host name is malformed, both `token` and `public` are given, or
            the token file cannot be created.
        StoreError: The index cannot be opened.
    """
    if token is not None and public:
        raise InputError("token and public are mutually exclusive")
    if not isinstance(index, Index):
        index = Index.open(index)
    access_token = None if public else _select_token(token, index)
    access_control = AccessControl(access_token, allow_hosts, allow_edit)
    scheduler = Scheduler()
    app = Flask(__name__, static_folder=None)
    app.config |= {"MAX_CONTENT_LENGTH": MAX_BODY_BYTES, "MAX_FORM_PARTS": 200}
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    app.extensions[EXTENSION_NAME] = AppState(
        index, access_control, scheduler, title, list(examples)
    )
    app.before_request(lambda: access_control.authorize_request(request))
    app.after_request(_add_headers)
    app.register_blueprint(api)
    app.register_blueprint(editing)
    app.register_blueprint(learning_api)
    app.register_blueprint(learning_pages)
    app.register_blueprint(pages)
    app.register_blueprint(review_pages)
    app.register_blueprint(source_files)
    for endpoint, view in app.view_functions.items():
        app.view_functions[endpoint] = scheduler.limit_view(view)
    app.add_url_rule("/static/<name>", "static", _serve_static_file)
    for error_class in (WebsomError, HTTPException):
        app.register_error_handler(error_class, _create_error_response)
    return app


def _select_token(secret: str | None, index: Index) -> Token:
    if secret is None and not (secret := os.environ.get("WEBSOM_TOKEN")):
        return load_or_create_token(index.path)
    return Token(secret, "the server's --token, token= or $WEBSOM_TOKEN setting")


def _serve_static_file(name: str) -> Response:
    """Serve the page's and the map's static files under one URL path."""
    is_page_file = name in os.listdir(_PAGE_STATIC_DIRECTORY)  # noqa: PTH208
    directory = _PAGE_STATIC_DIRECTORY if is_page_file else MAP_STATIC_DIRECTORY
    return send_from_directory(directory, name, mimetype=_STATIC_MEDIA_TYPES.get(Path(name).suffix))


def _add_headers(response: Response) -> Response:
    own_names = set(response.headers.keys())
    response.headers.extend([pair for pair in _DEFAULT_HEADERS if pair[0] not in own_names])
    if "version" in g:
        response.headers.add("Websom-Version", g.version)
    return response


def _create_error_response(error: Exception) -> Response:
    status, message = _describe_error(error)
    if request.path.startswith(_JSON_PATH_PREFIXES):
        response: Response = create_json_response({"error": message}, status)
    else:
        body = render_template("error.html", message=message)
        response = Response(body, status, mimetype="text/html")
    if isinstance(error, HTTPException):
        response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _describe_error(error: Exception) -> tuple[int, str | None]:
    """Return the HTTP status and the message for the client."""
    match error:
        case RequestEntityTooLarge():
            return 413, f"the request body must have at most {MAX_BODY_BYTES:,} bytes"
        case HTTPException():
            return error.code or 500, error.description
        case InputError():
            return 400, str(error)
        case UnknownIdError():
            return 404, str(error)
    current_app.logger.error("%s", error)  # logged only, because the message contains a path
    return 503, "the index cannot be read; see the server log"
