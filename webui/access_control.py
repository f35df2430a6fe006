"""Host validation, token authentication and the authorization of edits.

An index is a copy of private text, so a token is required on loopback too: other accounts and a
local proxy can reach that address.
"""

import hashlib
import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlencode

from flask import Request, abort, redirect
from werkzeug import Response

from websom import InputError

from .token_file import TOKEN_PATTERN, Token

_HOST_PATTERN = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+?)\.?)(?::\d{1,5})?", re.ASCII
)
_MAX_HOST_LENGTH = 299
_COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600
_PROXY_HEADERS = ("FORWARDED", "X_FORWARDED_FOR", "X_FORWARDED_HOST", "X_REAL_IP", "VIA")


class AccessControl:
    """The access policy of one app.

    Args:
        token: The token that every request must present, or None to accept any client.
        allow_hosts: Further `Host` header values to accept.
        allow_edit: Whether every accepted client may edit.

    Raises:
        InputError: `token` or a host name is malformed.
    """

    def __init__(
        self, token: Token | None, allow_hosts: str | Iterable[str], allow_edit: bool = False
    ) -> None:
        if token is not None and not TOKEN_PATTERN.fullmatch(token.secret):
            raise InputError("token must be 16 to 200 letters, digits or any of . _ ~ -")
        self.token, self._allow_edit = token, allow_edit
        self._proxy_hosts = set()
        for host in [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts:
            if not (name := _parse_host(host)):
                raise InputError(
                    f"allow_hosts must contain host names such as docs.example.org, got {host!r}"
                )
            self._proxy_hosts.add(name)
        self._allowed_hosts = self._proxy_hosts | {"localhost", socket.gethostname().lower()}

    def authorize_request(self, request: Request) -> Response | None:
        """Apply the policy to a request, as a Flask `before_request` hook.

        Args:
            request: The current request.

        Returns:
            None to handle the request, or a redirect that exchanges a URL's token for a cookie.

        Raises:
            HTTPException: 400 for a foreign `Host`, 401 for a missing or wrong token, and 403
                for a cross-site read.
        """
        environ = request.environ
        if not self._is_allowed_host(_parse_host(environ.get("HTTP_HOST", ""))):
            abort(400, "the Host header is not allowed; add the name with --allow-host")
        is_cross_origin = environ.get("HTTP_SEC_FETCH_SITE") in ("cross-site", "same-site")
        if is_cross_origin and environ.get("HTTP_SEC_FETCH_DEST") != "document":
            abort(403, "cross-site requests are allowed only for top-level navigation")
        return _authenticate_request(request, self.token) if self.token else None

    def can_serve_files(self, request: Request) -> bool:
        """Return whether `request` may read source files, which can hold more than was indexed.

        That takes a token and a direct connection from this machine.
        """
        if self.token is None or self._proxy_hosts or not _is_local_client(request):
            return False
        return not any(f"HTTP_{header}" in request.environ for header in _PROXY_HEADERS)

    def can_edit(self, request: Request) -> bool:
        """Return whether the client of `request` may edit tags and topic names."""
        return self._allow_edit or self.can_serve_files(request)

    def authorize_edit(self, request: Request) -> None:
        """Abort with 403 unless `request` may write, and comes from this page or no browser."""
        if not self.can_edit(request):
            abort(403, "editing is off for this client; start the server with --allow-edit")
        if not self._is_same_origin(request):
            abort(403, "a cross-site request cannot edit")

    def _is_same_origin(self, request: Request) -> bool:
        # Over plain HTTP, browsers send Sec-Fetch-Site only to loopback. Any POST has an Origin.
        if site := request.headers.get("Sec-Fetch-Site"):
            return site == "same-origin"
        if request.origin is None:
            return True
        origin_host = request.origin.lower().partition("://")[2]
        host = request.host.lower()
        # A proxy may replace the Host header with the upstream address.
        is_host_replaced = _parse_host(host) not in self._proxy_hosts
        return origin_host == host or (is_host_replaced and origin_host in self._proxy_hosts)

    def _is_allowed_host(self, host: str) -> bool:
        """Prevent DNS rebinding, by which another site would make a browser read a local server."""
        return host in self._allowed_hosts or _parse_ip_address(host) is not None


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address."""
    address = _parse_ip_address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def _authenticate_request(request: Request, token: Token) -> Response | None:
    """Accept the token from the query string, a cookie or a bearer header, or abort with 401."""
    secret = token.secret.encode()

    def matches_token(candidate: str | None) -> bool:
        return hmac.compare_digest((candidate or "").encode(errors="replace"), secret)

    # Cookies ignore ports, so each token has its own cookie, which survives a change of port.
    cookie_name = f"websom-{hashlib.sha256(secret).hexdigest()[:8]}"
    if matches_token(request.args.get("token")):
        if request.path != "/":
            return None
        query = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        response = redirect(f"./?{query}" if query else "./", 303)
        response.set_cookie(
            cookie_name,
            token.secret,
            max_age=_COOKIE_MAX_AGE_SECONDS,
            path=None,  # defaults to the page's public path, even if a proxy strips a prefix
            secure=request.is_secure,
            httponly=True,
            samesite="Lax",
        )
        return response
    bearer_token = request.authorization.token if request.authorization else None
    if not (matches_token(request.cookies.get(cookie_name)) or matches_token(bearer_token)):
        abort(
            401,
            "an access token is required: open the link that the server printed, or send the "
            f"token as ?token= or as a bearer token. It is in {token.location}",
        )
    return None


def _is_local_client(request: Request) -> bool:
    """Return whether the peer is loopback, or a Unix socket, which has no address."""
    return not request.remote_addr or is_loopback(request.remote_addr)


@lru_cache(256)
def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _parse_host(header: str) -> str:
    """Return a `Host` header's lowercase name without port and brackets, or "" if malformed."""
    match = _HOST_PATTERN.fullmatch(header.lower()) if len(header) <= _MAX_HOST_LENGTH else None
    return (match["ipv6"] or match["name"]) if match else ""
