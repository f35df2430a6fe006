"""Slow, idle and expensive clients do not keep others waiting. All servers are on loopback."""

import itertools
import queue
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection

import pytest
from helpers import wait_until
from websom.webui import create_app
from websom.webui.http_server import HttpServer
from websom.webui.scheduler import MAX_PENDING_EXPENSIVE_REQUESTS

from websom.explore import Atlas
from websom.search.searcher import Searcher

TIMEOUT_SECONDS = 30
EXPORT_REQUEST = b"GET /api/export HTTP/1.1\r\nHost: localhost\r\n\r\n"
UNFINISHED_UPLOAD = b"POST /api/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n\r\n"


@contextmanager
def run_http_server(index, **settings):
    """Yield the server, and a function that connects and sends bytes."""
    listener = socket.create_server(("127.0.0.1", 0))
    server = HttpServer(create_app(index, public=True), listener, **settings)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    with ExitStack() as connections:

        def open_connection(data=b""):
            connection = socket.create_connection(listener.getsockname(), TIMEOUT_SECONDS)
            connections.enter_context(connection).sendall(data)
            return connection

        try:
            yield server, open_connection
        finally:
            server.trigger.pull_trigger(server.close)
            thread.join()


def get_info_status(server):
    address = server.socket.getsockname()
    with closing(HTTPConnection(*address, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("GET", "/api/info")
        return connection.getresponse().status


@pytest.fixture
def endless_export(monkeypatch):
    monkeypatch.setattr("websom.explore.Export.__iter__", lambda _: itertools.repeat("x" * 9999))


@pytest.mark.usefixtures("endless_export")
@pytest.mark.parametrize("data", [b"", UNFINISHED_UPLOAD, EXPORT_REQUEST])
def test_stalled_connections_beyond_the_limit_do_not_block_others(collection, data):
    with run_http_server(collection, max_connections=10) as (server, open_connection):
        for _ in range(25):
            connection = open_connection(data)
            if data == EXPORT_REQUEST:
                assert connection.recv(12) == b"HTTP/1.1 200"
        assert get_info_status(server) == 200
        assert len(server.active_channels) <= 11


@pytest.mark.usefixtures("endless_export")
def test_stalled_connections_time_out_and_free_their_threads(collection):
    with run_http_server(collection, timeout=1) as (server, open_connection):
        open_connection(), open_connection(EXPORT_REQUEST)
        upload = open_connection(UNFINISHED_UPLOAD)
        assert get_info_status(server) == 200

        def trickle_until_closed():
            with suppress(OSError):
                upload.send(b"x")
            return not server.active_channels and not server.task_dispatcher.active_count

        wait_until(trickle_until_closed, TIMEOUT_SECONDS)


@pytest.mark.parametrize(
    "parameters",
    [{"k": 1000}, {"k": 50, "explain": "true"}, {"exclude": ["a", "b", "c"]}, {"q": "a " * 4000}],
)
def test_expensive_requests_are_limited_by_client(collection, monkeypatch, parameters):
    started, may_finish = queue.SimpleQueue(), threading.Event()

    def build_response(_, request, **__):
        if request.query != "ordinary":
            started.put(request)
            may_finish.wait(TIMEOUT_SECONDS)
        return {}

    def request_search(query_string, address="192.0.2.1"):
        query_string, environ = {"q": "otter"} | query_string, {"REMOTE_ADDR": address}
        return app.test_client().get("/api/search", query_string=query_string, environ_base=environ)

    monkeypatch.setattr(Searcher, "build_response", build_response)
    app, request_count = create_app(collection, public=True), MAX_PENDING_EXPENSIVE_REQUESTS + 1
    with ThreadPoolExecutor(request_count + 1) as pool:
        futures = [pool.submit(request_search, parameters) for _ in range(request_count)]
        refusal = next(as_completed(futures)).result()
        assert refusal.status_code == 429 and refusal.headers["Retry-After"] == "1"
        started.get(timeout=TIMEOUT_SECONDS)
        assert request_search({"q": "ordinary"}).status_code == 200 and started.empty()
        futures.append(pool.submit(request_search, parameters, "192.0.2.2"))
        started.get(timeout=TIMEOUT_SECONDS)
        may_finish.set()
        assert [future.result().status_code for future in futures].count(200) == request_count


def test_slow_route_does_not_block_other_routes(collection, monkeypatch):
    started, may_finish, get_view = [], threading.Event(), Atlas.get_document_view

    def get_view_slowly(*arguments):
        started.append(arguments)
        may_finish.wait(TIMEOUT_SECONDS)
        return get_view(*arguments)

    monkeypatch.setattr(Atlas, "get_document_view", get_view_slowly)
    app = create_app(collection, public=True)
    with ThreadPoolExecutor(12) as pool:
        futures = [pool.submit(app.test_client().get, "/api/document?id=link") for _ in range(12)]
        wait_until(lambda: len(started) >= 2)
        assert app.test_client().get("/api/info").status_code == 200 and len(started) == 2
        may_finish.set()
        assert {future.result().status_code for future in futures} == {200}
