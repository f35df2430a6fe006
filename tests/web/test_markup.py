"""The server-rendered HTML, without JavaScript."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser
from websom.webui.highlighting import render_highlights

from .conftest import SPECIAL_CHARACTER_ID, XSS_PAYLOAD

SOFT_BREAK = 'class="soft-break"'


def fetch_page(client, link="", **parameters):
    response = client.get(f"/{link}", query_string=parameters or None)
    return LexborHTMLParser(response.text)


def get_texts(page, selector):
    return [node.text() for node in page.css(selector)]


def get_href(page, selector):
    return page.css_first(selector).attributes["href"]


@given(
    st.text("ab <>&\"'\n🦦", max_size=200),
    st.lists(st.tuples(st.integers(0, 200), st.integers(1, 9))),
    st.integers(0, 50),
)
def test_highlighting_preserves_the_text(text, offsets_and_lengths, start):
    spans = [(offset, offset + length) for offset, length in offsets_and_lengths]
    html = render_highlights(text, spans[::2], spans[1::2], start, 100)
    page = LexborHTMLParser(f"<div>{html}</div>")
    assert page.css_first("div").text() == text[start : start + 100]


def test_hard_wrapped_prose_is_reflowed_but_a_list_is_not():
    prose = "This line of prose was wrapped at some fixed width, as in a mail,\nand it goes on."
    assert SOFT_BREAK in render_highlights(prose, [])
    bullet_list = prose.replace("\nand", "\n- and") + "\nShort\nlines"
    assert SOFT_BREAK not in render_highlights(bullet_list, [])


def test_code_is_not_reflowed():
    for line in ("total = compute_the_sum(of_all_these_values, and_of_some_others)", "a   b " * 10):
        assert SOFT_BREAK not in render_highlights(f"{line}\nprint(total)", [])


def test_documents_and_queries_are_escaped(client):
    query = f"zebrafish otter {XSS_PAYLOAD}"
    page = fetch_page(client, q=query, doc=SPECIAL_CHARACTER_ID, where=f"topic={XSS_PAYLOAD}")
    assert len(page.css("script")) == 1 and not page.css("[onerror]")
    expected_titles = [f"Zebrafish {XSS_PAYLOAD}"]
    assert get_texts(page, ".hit .title") == get_texts(page, "#reader h2") == expected_titles
    assert "otter" in get_texts(page, ".document-text mark")
    assert not fetch_page(client, doc="link").css("a[href^=javascript]")


def test_duplicates_collapse_into_one_hit_with_a_count(client):
    page = fetch_page(client, q="capybara", mode="words")
    assert get_texts(page, ".hit .hit-footer b") == ["3 alike"] and len(page.css(".hit")) == 1
    assert not page.css(".members")
    unfolded = fetch_page(client, get_href(page, ".unfold-link"))
    ids = [node.attributes["data-id"] for node in unfolded.css(".hit, .members a")]
    assert sorted(ids) == ["copy0", "copy1", "copy2"]
    assert not fetch_page(client, get_href(unfolded, ".unfold-link")).css(".members")


def test_example_queries_and_spelling_suggestions_have_hits(client):
    examples = fetch_page(client).css(".examples a")
    assert len(examples) > 2
    assert all(fetch_page(client, example.attributes["href"]).css(".hit") for example in examples)
    page = fetch_page(client, q="telescpoe", mode="words")
    assert "No documents found" in page.text()
    assert fetch_page(client, get_href(page, ".suggestion a")).css(".hit")


@pytest.mark.parametrize("query", ["comet tele", "telescpoe comet"])
def test_added_words_are_named_and_can_be_turned_off(client, query):
    page = fetch_page(client, q=query)
    assert "telescope" in get_texts(page, "#added-words b")
    assert "telescope" in get_texts(page, ".hit mark")
    assert get_texts(page, "#query") == [query]
    pane = fetch_page(client, get_href(page, ".hit .title"))
    assert "telescope" in get_texts(pane, ".passage mark")
    exact = fetch_page(client, get_href(page, "#added-words a"))
    assert set(get_texts(exact, ".hit mark")) == {"comet"} and not exact.css("#added-words")
    exact_pane = fetch_page(client, get_href(exact, ".hit .title"))
    assert set(get_texts(exact_pane, ".passage mark")) == {"comet"}
    assert fetch_page(client, get_href(exact, "#as-typed a")).css("#added-words")
    assert not fetch_page(client, q=query, mode="words").css("#added-words, #as-typed")


def test_invalid_parameter_is_reported_with_a_link_that_removes_it(client):
    assert client.get("/?q=otter&where=height=3").status_code == 400
    assert client.get("/?doc=nobody").status_code == 404
    page = fetch_page(client, q="otter", where="height=3")
    assert "There is no field 'height'" in get_texts(page, ".error")[0]
    assert fetch_page(client, get_href(page, ".error a")).css(".hit")


def test_links_to_earlier_text_cover_the_document_once(client, collection):
    page = fetch_page(client, doc="long", q="narwhal")
    assert get_texts(page, ".passage[aria-current] mark") == ["narwhal"]
    assert not page.css("#later-text")
    texts = get_texts(page, ".passage")
    while page.css("#earlier-text"):
        page = fetch_page(client, get_href(page, "#earlier-text"))
        texts = get_texts(page, ".passage") + texts
    assert " ".join(texts) == collection.get("long").text


def test_passage_number_beyond_the_end_opens_the_best_passage(client):
    page = fetch_page(client, doc="long", q="narwhal", passage=9999, start=9999)
    assert get_texts(page, ".passage[aria-current] mark") == ["narwhal"]
    assert len(fetch_page(client, doc="long", start=0, stop=9999).css(".passage")) == 24


def test_range_filter_replaces_the_previous_range(client):
    response = client.get("/filter?where=year>=2016&where=topic=space&field=year&from=2023&to=")
    page = fetch_page(client, response.location.removeprefix("./"))
    assert get_texts(page, "#selection .chips span") == ["topic=space", "year>=2023"]
