"""The server behind `websom serve`."""

import errno
import socket
import sys
from collections.abc import Iterable
from typing import Any

from flask import Flask

from websom import Index, InputError
from websom.search import SEARCH_MODES

from .access_control import is_loopback
from .app import create_app
from .app_state import EXTENSION_NAME
from .http_server import HttpServer

_DEFAULT_PORTS = range(8000, 8020)
_GIL_SWITCH_SECONDS = 0.001
_WILDCARD_ADDRESSES = {"0.0.0.0", "::"}


class Server:
    """An HTTP server for an index. The constructor binds the socket and warms up the app.

    Args:
        index: The index to serve.
        host: The address to bind.
        port: The port to bind. By default, the first free one from 8000.
        token: The secret that every request must present. By default as in `create_app`.
        public: Whether to accept any client without authentication.
        allow_edit: As in `create_app`.
        allow_hosts: Further `Host` header values to accept, such as a reverse proxy's name.
        prefix: The URL path under which the app is mounted.
        title: The collection's name on the page.
        examples: Example queries for the start page.

    Attributes:
        url: The URL of the page, including the token if there is one.

    Raises:
        InputError: The socket cannot be bound, or `create_app` rejects a setting.
    """

    def __init__(
        self,
        index: Index,
        host: str = "127.0.0.1",
        port: int | None = None,
        *,
        token: str | None = None,
        public: bool = False,
        allow_edit: bool = False,
        allow_hosts: Iterable[str] = (),
        prefix: str = "",
        title: str | None = None,
        examples: Iterable[str] = (),
    ) -> None:
        host = host.strip("[]").lower()
        prefix = f"/{prefix.strip('/')}".rstrip("/")
        url_host = socket.gethostname() if host in _WILDCARD_ADDRESSES else host
        if ":" in url_host:
            url_host = f"[{url_host}]"
        if not is_loopback(host):
            allow_hosts = [*allow_hosts, url_host]
        app = create_app(
            index,
            token=token,
            public=public,
            allow_edit=allow_edit,
            allow_hosts=allow_hosts,
            title=title,
            examples=examples,
        )
        listener = _bind_socket(host, _DEFAULT_PORTS if port is None else [port])
        if access_token := app.extensions[EXTENSION_NAME].access_control.token:
            token = access_token.secret
        _warm_up_app(app, token)
        self._server = HttpServer(app, listener, prefix)
        self.url = f"http://{url_host}:{listener.getsockname()[1]}{prefix}/"
        if token:
            self.url += f"?token={token}"

    def run(self) -> None:
        """Serve requests until Ctrl-C."""
        # A search releases the GIL many times, and beside a long request waits this long each time.
        default_interval = sys.getswitchinterval()
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
        try:
            self._server.run()
        finally:
            sys.setswitchinterval(default_interval)

    def close(self) -> None:
        """Stop the worker threads and close the socket."""
        self._server.close()


def _warm_up_app(app: Flask, token: str | None) -> None:
    """Send each type of request once, so that no client waits for a kernel or a cache to load."""
    client = app.test_client()

    def send_request(path: str, **parameters: str) -> Any:
        headers = {"Authorization": f"Bearer {token}"}
        return client.get(path, query_string=parameters, headers=headers).json

    send_request("/", tab="filters")
    send_request("/", sort="growth")
    send_request("/api/map")
    send_request("/api/word-map")
    for hit in send_request("/api/area", k="1").get("hits", []):
        query = f"{hit['title']} {hit['snippet']}"[:200]
        for mode in SEARCH_MODES:
            send_request("/api/search", q=f"{query} misspeltt", mode=mode)
        send_request("/", q=query, doc=hit["id"])
        send_request("/api/search", q=query, require="of the")
        send_request("/api/fingerprint", q=query)
        send_request("/api/fingerprint", id=hit["id"])


def _bind_socket(host: str, ports: Iterable[int]) -> socket.socket:
    """Return a listening socket on the first free one of `ports`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    reason = ""
    for port in ports:
        try:
            return socket.create_server((host, port), family=family)
        except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
                break
            reason = "the port is in use; choose another with --port"
    raise InputError(f"cannot listen on {host}, port {port}: {reason}")
