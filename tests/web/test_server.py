"""The `websom serve` and `websom demo` commands. Every server here listens on loopback only."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from click.testing import CliRunner
from helpers import make_documents
from websom.webui import Server

from websom import Index
from websom.cli import main

open_url = build_opener(ProxyHandler({})).open


@contextmanager
def run_server_process(index, *options, **environment):
    """Run `websom serve`, yield its URL, and assert that SIGINT stops it cleanly."""
    command = [sys.executable, "-m", "websom", "serve", "--port", "0", "--index", index.path]
    with subprocess.Popen(
        [*command, *options],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate()
    assert process.returncode == 0 and "Traceback" not in stderr


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def stub_server(monkeypatch):
    """Make each server bind a free loopback port, whatever its host, and close without running."""
    create_server = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: create_server(("127.0.0.1", 0)))
    monkeypatch.setattr(Server, "run", Server.close)


def test_concurrent_searches_succeed_during_an_update(build_index):
    index = build_index(make_documents(120))
    with (
        run_server_process(index, NUMBA_THREADING_LAYER="workqueue") as url,
        ThreadPoolExecutor(8) as pool,
    ):
        assert url.startswith("http://127.0.0.1:")
        search_url = url.replace("?", "api/search?")
        statuses = pool.map(lambda _: open_url(f"{search_url}&q=otter").status, range(160))
        index.add({"id": "new", "text": "A narwhal."})
        index.retrain()
        assert set(statuses) == {200}
        assert json.load(open_url(f"{search_url}&q=narwhal"))["hits"][0]["id"] == "new"


def test_prefix_and_token_apply_to_the_printed_url(collection):
    token = "a-secret-of-enough-length"
    with run_server_process(collection, "--prefix", "team/docs/", WEBSOM_TOKEN=token) as url:
        assert url.endswith(f"/team/docs/?token={token}")
        assert json.load(open_url(url.replace("?", "api/search?q=otter&")))["hits"]
        with pytest.raises(HTTPError, match="401"):
            open_url(url.partition("?")[0])


@pytest.mark.usefixtures("stub_server")
def test_printed_url_has_the_index_token_unless_public(collection):
    def get_url(*options):
        return run_command("serve", "--index", collection.path, *options).stdout

    urls = [get_url("--host", host) for host in ("127.0.0.1", "::1", "0.0.0.0", "192.0.2.1")]
    assert {url.partition("?token=")[2] for url in urls} == {
        (collection.path / "token").read_text()
    }
    assert urls[-1].startswith("http://192.0.2.1:")
    for options in (["--host", "0.0.0.0", "--public"], ["--public"]):
        assert get_url(*options).endswith("/\n")


@pytest.mark.usefixtures("stub_server")
def test_open_passes_the_token_in_a_private_file(collection, monkeypatch):
    opened, is_opened = {}, threading.Event()

    def open_browser(uri):
        path = Path.from_uri(uri)
        opened.update(uri=uri, path=path, mode=path.stat().st_mode, page=path.read_text())
        is_opened.set()

    monkeypatch.setattr("webbrowser.open", open_browser)
    monkeypatch.setattr(Server, "run", lambda server: (is_opened.wait(30), server.close()))
    url = run_command("serve", "--index", collection.path, "--open").stdout.strip()
    assert url.partition("?token=")[2] not in opened["uri"] and f"url={url}" in opened["page"]
    assert opened["mode"] & 0o777 == 0o600 and not opened["path"].exists()


def test_port_in_use_is_reported(collection):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = run_command("serve", "--index", collection.path, "--port", port)
    assert result.exit_code == 1 and "the port is in use" in result.stderr


@pytest.mark.usefixtures("stub_server")
def test_demo_index_is_cached_and_rebuilt_if_corrupt(monkeypatch, tmp_path):
    monkeypatch.setattr("websom.cli.explore_commands.user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr("websom.cli.explore_commands.demo_documents", lambda: make_documents(30))
    first_run, second_run = run_command("demo", "--no-browser"), run_command("demo", "--no-browser")
    assert "Building" in first_run.stderr and "Building" not in second_run.stderr
    assert second_run.stdout.startswith("http://127.0.0.1:")
    assert "token" not in second_run.stdout
    assert "?token=" in run_command("demo", "--no-browser", "--host", "192.0.2.1").stdout
    (index_directory,) = tmp_path.iterdir()
    (index_directory / "manifest.json").write_text("{")
    assert "Building" in run_command("demo", "--no-browser").stderr
    assert len(Index.open(index_directory)) == 30
    (tmp_path / "diary.txt").write_text("A private note.")
    Index.open(index_directory).update(tmp_path / "diary.txt")
    assert "?token=" in run_command("demo", "--no-browser").stdout


def test_demo_rejects_an_unrelated_index(collection):
    result = run_command("demo", "--no-browser", "--index", collection.path)
    assert result.exit_code and "another index" in result.stderr


def test_help_imports_neither_numba_nor_flask():
    script = (
        "import sys; from websom.cli import main; main(['serve', '--help'], standalone_mode=False);"
        "sys.exit(bool({'numba', 'flask'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
