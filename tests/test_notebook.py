"""Hits, topics and progress in a Jupyter notebook."""

import sys
from types import SimpleNamespace

from helpers import make_documents, wait_until
from IPython.core.formatters import DisplayFormatter
from selectolax.lexbor import LexborHTMLParser

from websom import Document
from websom.core import notebook

MARKUP = '<img src=x onerror="alert(1)"> & $x$'


def render_value(value):
    return LexborHTMLParser(DisplayFormatter().format(value)[0]["text/html"])


def test_hits_and_topics_show_their_text_as_text(build_index):
    index = build_index([Document(MARKUP, f"A narwhal {MARKUP} dives.", MARKUP)])
    table = render_value(index.search("narwhal"))
    assert [mark.text() for mark in table.css("mark")] == ["narwhal"]
    assert table.text().count(MARKUP) == 3 and not table.css("img")
    index.rename_topic(index.topics()[0].id, MARKUP)
    table = render_value(index.topics()[:1])
    assert MARKUP in table.text() and not table.css("img")


def test_long_list_shows_its_first_rows(index):
    table = render_value(index.search("river", k=60))
    assert len(table.css("tbody tr")) == 50 and "And 10 more" in table.text()


def test_progress_bar_shows_during_a_build_and_is_removed(build_index, monkeypatch):
    outputs = []

    def display(content, **_):
        outputs.append(content["text/html"])
        return SimpleNamespace(update=display)

    def iter_documents():
        first, *others = make_documents(10)
        yield first  # which is read before the first stage
        wait_until(lambda: any("Reading" in output for output in outputs))
        yield from others

    monkeypatch.setattr(notebook, "_REFRESH_SECONDS", 0.01)
    monkeypatch.setattr("IPython.display.display", display)
    monkeypatch.setattr(sys.modules["IPython"], "get_ipython", lambda: SimpleNamespace(kernel=1))
    build_index(iter_documents())
    assert outputs[0].startswith("<progress") and outputs[-1] == ""
