"""Host validation, tokens and security headers, on Flask's test client."""

import pytest
from websom.webui import create_app

from websom import InputError

TOKEN = "a-secret-of-enough-length"
REMOTE_CLIENT = {"REMOTE_ADDR": "192.0.2.7"}


def get_status(app, host="localhost", path="/api/info", headers=None, environ=None):
    headers = {"Host": host, **(headers or {})}
    return app.test_client().get(path, headers=headers, environ_base=environ or {}).status_code


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000", "LOCALHOST."])
def test_loopback_host_is_accepted(collection, host):
    assert get_status(create_app(collection, public=True), host) == 200


@pytest.mark.parametrize(
    "host", ["example.org", "localhost.example.org", "127.0.0.1.example.org", "a@b"]
)
@pytest.mark.parametrize("path", ["/", "/api/info", "/static/app.js", "/nothing"])
def test_foreign_host_is_rejected(collection, host, path):
    assert get_status(create_app(collection, public=True), host, path) == 400


def test_allow_hosts_accepts_only_the_given_name(collection):
    app = create_app(collection, public=True, allow_hosts=["Docs.example.org:443"])
    assert (get_status(app, "docs.example.org"), get_status(app, "example.org")) == (200, 400)


def test_remote_client_is_rejected_unless_the_server_is_public(collection):
    assert get_status(create_app(collection), environ=REMOTE_CLIENT) == 401
    public_app = create_app(collection, public=True)
    assert get_status(public_app, "192.0.2.1:8000", environ=REMOTE_CLIENT) == 200
    assert get_status(public_app, "example.org", environ=REMOTE_CLIENT) == 400


@pytest.mark.parametrize("token", [None, TOKEN])
def test_token_is_required_on_every_path(collection, token):
    app = create_app(collection, token=token)
    for path in (
        "/",
        "/api/info",
        "/static/app.js",
        "/api/export",
        "/original",
        "/?token=wrong",
        "/?token=é",
    ):
        assert get_status(app, path=path) == 401
    assert get_status(app, headers={"Authorization": "Bearer wrong"}) == 401
    assert app.test_client().get("/api/info").headers["WWW-Authenticate"] == "Bearer"


def test_token_is_accepted_in_a_header_the_query_or_a_cookie(collection):
    app = create_app(collection, token=TOKEN)
    headers = {"Authorization": f"Bearer {TOKEN}"}
    assert get_status(app, headers=headers, environ=REMOTE_CLIENT) == 200
    assert get_status(app, path=f"/api/info?token={TOKEN}") == 200
    client = app.test_client()
    redirect = client.get(f"/?token={TOKEN}&q=otter")
    assert redirect.location == "./?q=otter"
    assert all(name in redirect.headers["Set-Cookie"] for name in ("HttpOnly", "Max-Age"))
    page = client.get("/?q=otter")
    assert page.status_code == 200 and TOKEN not in page.text


@pytest.mark.parametrize(
    "settings",
    [{"token": ""}, {"token": "short"}, {"token": TOKEN, "public": True}, {"allow_hosts": ["*"]}],
)
def test_unsafe_settings_are_rejected(collection, settings):
    with pytest.raises(InputError):
        create_app(collection, **settings)


def test_cross_site_request_is_accepted_only_for_navigation(collection):
    app, cross_site = create_app(collection, public=True), {"Sec-Fetch-Site": "cross-site"}
    assert get_status(app, headers=cross_site | {"Sec-Fetch-Dest": "script"}) == 403
    assert get_status(app, path="/", headers=cross_site | {"Sec-Fetch-Dest": "document"}) == 200


def test_content_security_policy_is_strict(client):
    for path in ("/", "/api/info", "/nothing"):
        policy = client.get(path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_static_route_serves_only_the_static_directories(client):
    assert client.get("/static/map_view.js").mimetype == "text/javascript"
    assert {client.get(f"/static/{name}").status_code for name in ("..", "../app.py")} == {404}
