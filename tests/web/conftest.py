"""A served test collection, and a browser fixture that fails on any page error.

The browser is Chromium, or with WEBSOM_TEST_BROWSER=firefox a stock Firefox over WebDriver BiDi.
Firefox ESR 153 needs Playwright 1.62: 1.66 sends a command that it lacks.
"""

import logging
import os
import re
import shutil
import threading
from contextlib import contextmanager

import pytest
from helpers import make_documents
from websom.webui import create_app
from werkzeug.serving import make_server

from websom import Document, Index

IS_FIREFOX = os.environ.get("WEBSOM_TEST_BROWSER") == "firefox"
BROWSER_TIMEOUT_MS = 8_000  # the first search may have to compile kernels
XSS_PAYLOAD = (
    '</script></textarea><img src=x onerror="window.broken=1"><script>window.broken=1</script>'
)
SPECIAL_CHARACTER_ID = 'a/b c&d?e#f"<g>%41'
EDGE_CASE_DOCUMENTS = [
    Document(
        SPECIAL_CHARACTER_ID,
        f"Zebrafish 🦦🦦 otter {XSS_PAYLOAD}",
        f"Zebrafish {XSS_PAYLOAD}",
        {"topic": XSS_PAYLOAD},
    ),
    Document("link", "A quokka by the river.", "Quokka", {"url": "javascript:window.broken=1"}),
    *(Document(f"copy{n}", "The capybara swims in the river.", "Capybara") for n in range(3)),
    Document("long", "The river is long. " * 6000 + "A narwhal.", "Long"),
]


@pytest.fixture(autouse=True)
def state_directory(monkeypatch, tmp_path):
    """Keep tests independent of the user's tokens."""
    monkeypatch.delenv("WEBSOM_TOKEN", raising=False)
    monkeypatch.setattr("websom.webui.token_file.user_state_path", lambda *_, **__: tmp_path / "s")
    return tmp_path / "s"


@pytest.fixture(scope="package")
def collection(tmp_path_factory):
    documents = make_documents(600) + EDGE_CASE_DOCUMENTS
    with Index.build(documents, tmp_path_factory.mktemp("served")) as index:
        yield index


def make_dated_documents(count):
    """Documents of 2024 in directories, with a list field. Music is written only from October."""
    documents = []
    for position, document in enumerate(make_documents(count)):
        topic, number = document.metadata["topic"], position // 6
        month = 10 + number % 3 if topic == "music" else 1 + number % 12
        metadata = {
            "topic": topic,
            "date": f"2024-{month:02}-{1 + position % 28:02}",
            "size": 10 * position,
            "labels": ["common", *["odd"] * (number % 2), *["rare"] * (position % 50 == 7)],
            "source": f"{topic}/part{number % 2}/{'deep/' * (position % 7 == 0)}{position}.txt",
        }
        documents.append(Document(document.id, document.text, document.title, metadata))
    return documents


@pytest.fixture(scope="package")
def dated_template(tmp_path_factory):
    with Index.build(make_dated_documents(600), tmp_path_factory.mktemp("dated")) as index:
        return index.path


@pytest.fixture
def dated_index(dated_template, tmp_path):
    """A copy that a test may change."""
    with Index.open(shutil.copytree(dated_template, tmp_path / "dated")) as index:
        yield index


@pytest.fixture
def dated_client(dated_index):
    return create_app(dated_index, public=True, allow_edit=True).test_client()


@pytest.fixture
def dated_url(dated_client):
    with run_server(dated_client.application) as url:
        yield url


@pytest.fixture
def client(collection):
    return create_app(collection, public=True).test_client()


@contextmanager
def run_server(app):
    """Serve `app` and yield its URL. The server is Werkzeug's, not that of `websom serve`."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02})
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()
        thread.join()


@pytest.fixture(scope="package")
def server_url(collection):
    with run_server(create_app(collection, public=True)) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright keeps an event loop running on this thread."""
    from playwright.sync_api import sync_playwright

    chromium_names = "chromium", "chromium-browser", "google-chrome"
    names = ("firefox-esr", "firefox") if IS_FIREFOX else chromium_names
    executable = next(filter(None, map(shutil.which, names)), None)
    if not executable:
        abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
        abort_test(f"the browser tests need one of {', '.join(names)} on PATH")
    with sync_playwright() as playwright:
        if IS_FIREFOX:
            launched = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=executable,
                firefox_user_prefs={"ui.prefersReducedMotion": 1},
            )
        else:
            launched = playwright.chromium.launch(
                executable_path=executable, args=["--disable-gpu"]
            )
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser):
    """Open a URL. A script error, a CSP violation or a cross-origin request fails the test."""
    contexts, errors = [], []

    def block_request(route):
        errors.append(route.request.url)
        route.abort()

    def record_csp_violation(message):
        if "Security Policy" in message.text:
            errors.append(message.text)

    def open_url(url, **context_options):
        defaults = {"viewport": {"width": 1400, "height": 850}, "reduced_motion": "reduce"}
        if IS_FIREFOX:  # which emulates no phone, color scheme or lack of JavaScript over BiDi
            if context_options.keys() - {"viewport"}:
                pytest.skip(f"Firefox cannot emulate {', '.join(context_options)}")
            del defaults["reduced_motion"]
        context = browser.new_context(**defaults | context_options)
        contexts.append(context)
        origin = "/".join(url.split("/")[:3]) + "/"
        context.route(re.compile(f"^(?!{re.escape(origin)})"), block_request)
        page = context.new_page()
        page.set_default_timeout(BROWSER_TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", record_csp_violation)
        page.goto(url)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert not errors
