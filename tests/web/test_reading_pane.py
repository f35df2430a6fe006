"""The reading pane on long documents, and the links into their source files."""

import socket

import pytest
from playwright.sync_api import expect
from readers.sample_files import make_pdf
from websom.webui import create_app

from websom import Document, Index
from websom.store.segment_reader import SegmentReader

from .conftest import run_server
from .test_page import PHONE_OPTIONS, get_url_state
from .test_source_files import TOKEN, create_client

SECTION_COUNT = 450
NARWHAL_SENTENCES = {
    40: "A narwhal has a tusk.",
    200: "The narwhal tusk is a tooth, and each narwhal tusk is a spiral.",
    400: "A narwhal lost a tusk.",
}
CURRENT = ".passage[aria-current]"


def make_section(number):
    padding = f"The river runs past mill {number} and under the bridge. " * 4
    return (
        f'<h2 id="s{number}">Part {number}</h2><p>{padding}{NARWHAL_SENTENCES.get(number, "")}</p>'
    )


@pytest.fixture(scope="module")
def manual_index(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    sections = "".join(map(make_section, range(SECTION_COUNT)))
    (directory / "manual.html").write_text(f"<title>Manual</title>{sections}")
    (directory / "note.txt").write_text("An otter in the river.")
    with Index.build(directory, tmp_path_factory.mktemp("index")) as index:
        create_client(index).get("/?q=narwal&doc=manual.html")  # compiles outside a browser timeout
        yield index


@pytest.fixture(scope="module")
def search_url(manual_index):
    with run_server(create_app(manual_index, token=TOKEN)) as url:
        yield f"{url}?token={TOKEN}&q=narwhal tusk"


def expect_section(page, number):
    """Assert that section `number` is highlighted, and that the toolbar does not cover it."""
    expect(page.locator(CURRENT)).to_contain_text(NARWHAL_SENTENCES[number])
    expect(page.locator(CURRENT)).to_be_in_viewport(ratio=1)
    expect(page.locator("#location")).to_have_text(f"Part {number}")
    expect(page.locator("#next-passage")).to_be_in_viewport()
    toolbar = page.locator(".reader-toolbar").bounding_box()
    assert page.locator(CURRENT).bounding_box()["y"] >= toolbar["y"] + toolbar["height"]


@pytest.mark.parametrize(
    "options", [{}, PHONE_OPTIONS, {"java_script_enabled": False}], ids=["desktop", "phone", "html"]
)
def test_pane_opens_at_the_passage_and_steps_between_passages(open_page, search_url, options):
    page = open_page(search_url, **options)
    expect(page.locator(".hit-location").first).to_have_text("Part 200")
    page.locator(".hit .title").first.click()
    expect_section(page, 200)
    for link, number in (("#next-passage", 400), ("#next-passage", 40), ("#previous-passage", 400)):
        page.click(link)
        expect_section(page, number)
    page.click("#outline summary")
    expect(page.locator(".outline b")).to_have_text(["Part 40", "Best Part 200", "Part 400"])
    page.locator(".outline a").first.click()
    expect_section(page, 40)
    assert page.locator("#open-file").get_attribute("href").endswith("#s40")


def test_keyboard_steps_keep_the_focus_and_share_one_history_entry(open_page, search_url):
    page = open_page(search_url)
    page.locator(".hit .title").first.click()
    for number in (400, 40):
        page.locator("#next-passage").press("Enter")
        expect_section(page, number)
        expect(page.locator("#next-passage")).to_be_focused()
    page.click("#document-details summary")
    expect(page.locator("#matched")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#matched")).to_be_hidden()
    page.go_back()
    expect(page.locator("#reader")).to_be_hidden()
    assert "doc" not in get_url_state(page)


def test_text_loads_in_both_directions_without_moving(open_page, search_url):
    page = open_page(search_url + "&doc=manual.html")
    expect_section(page, 200)
    for index in (0, 0, -1, -1):
        passage_id, top, count = page.evaluate(
            """index => {
                const passages = [...document.querySelectorAll(".passage")];
                const passage = passages.at(index);
                passage.scrollIntoView({block: "center"});
                return [passage.id, passage.getBoundingClientRect().top, passages.length];
            }""",
            index,
        )
        expect(page.locator(".passage")).not_to_have_count(count)
        assert page.locator(f"#{passage_id}").bounding_box()["y"] == pytest.approx(top, abs=1)
    numbers = page.locator(".passage").evaluate_all("all => all.map(one => +one.dataset.number)")
    assert numbers == list(range(numbers[0], numbers[-1] + 1)) and len(numbers) < SECTION_COUNT
    section = page.locator("#location").text_content().removeprefix("Part ")
    assert int(section) > 230
    assert page.locator("#open-file").get_attribute("href").endswith(f"#s{section}")


def test_pane_reloads_if_the_document_changes_during_scrolling(open_page, build_index):
    index = build_index([Document("a", "The river is long. " * 6000)])
    with run_server(create_app(index, public=True)) as url:
        page = open_page(url + "?doc=a")
        index.add(Document("a", "The lake is deep. " * 6000))
        page.locator("#later-text").dispatch_event("click")
        expect(page.locator(".passage").first).to_contain_text("lake")
        expect(page.locator(".passage", has_text="river")).to_have_count(0)


def test_collapsed_hit_unfolds_and_its_members_open(open_page, server_url):
    page = open_page(server_url + "?q=capybara")
    page.locator(".unfold-link").first.click()
    member = page.locator(".members a").last
    member.click()
    expect(member).to_have_attribute("aria-current", "true")
    page.click("#close-reader")
    expect(page.locator("#reader")).to_be_hidden()
    expect(page.locator(".members a")).to_have_count(2)
    page.locator(".unfold-link").first.click()
    expect(page.locator(".members")).to_have_count(0)


def test_word_map_follows_search_as_typed(open_page, server_url):
    page = open_page(server_url + "?q=violin telescpoe&view=words")
    with page.expect_request(lambda request: "api/fingerprint" in request.url) as fingerprint:
        page.get_by_role("link", name="Search as typed").click()
    expect(page.locator("#as-typed")).to_be_visible()
    assert "fuzzy=false" in fingerprint.value.url
    page.fill("#query", "comet telescpoe")
    expect(page.locator("#added-words")).to_contain_text("telescope")


def test_html_file_opens_at_the_anchor(open_page, search_url):
    page = open_page(search_url + "&doc=manual.html")
    with page.context.expect_page() as opened:
        page.click("#open-file")
    expect(opened.value.locator("#s200")).to_be_in_viewport()


def test_html_file_runs_no_script_and_opens_no_connection(browser, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        target = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        (tmp_path / "page.html").write_text(
            f'<title>Heron</title><meta http-equiv="refresh" content="0;url={target}">'
            f'<link rel="preconnect" href="{target}"><link rel="stylesheet" href="{target}">'
            f'<p style="color: red">A heron.</p><img src="{target}">'
            f'<iframe src="{target}"></iframe>'
            '<script>document.title = "changed"</script>'
        )
        app = create_app(Index.build(tmp_path / "page.html", tmp_path / "index"), token=TOKEN)
        with run_server(app) as url, browser.new_context() as context:
            page = context.new_page()
            page.goto(f"{url}original?id=page.html&token={TOKEN}", wait_until="networkidle")
            expect(page.locator("p")).to_have_css("color", "rgb(255, 0, 0)")
            assert page.title() == "Heron" and page.evaluate("origin") == "null"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("split", [None, 20])
def test_pdf_hit_names_and_links_its_page(tmp_path, split):
    pages = [f"The river runs past mill {number} and under the bridge." for number in range(4)]
    pages[2] = "The narwhal has a long tusk, which is a tooth that grows in a spiral."
    (tmp_path / "book.pdf").write_bytes(make_pdf(pages))
    index = Index.build(tmp_path / "book.pdf", tmp_path / "index", split=split)
    hit = index.search("narwhal")[0]
    parameters = {"q": "narwhal", "doc": hit.id}
    html = create_client(index).get("/", query_string=parameters).text
    assert '#page=3"' in html and ">page 3</span>" in html


def test_no_view_of_a_hit_reads_the_whole_text(manual_index, monkeypatch):
    read_text, extract_content = SegmentReader.read_text, SegmentReader.extract_content
    sizes = []

    def record_text_size(*arguments):
        sizes.append(len(text := read_text(*arguments)))
        return text

    def record_token_count(*arguments):
        sizes.append(len((content := extract_content(*arguments)).word_ids))
        return content

    monkeypatch.setattr(SegmentReader, "read_text", record_text_size)
    monkeypatch.setattr(SegmentReader, "extract_content", record_token_count)
    client = create_client(manual_index)
    for path in (
        "/?q=narwhal&doc=manual.html",
        "/?like=manual.html",
        "/?like=note.txt",
        "/original?id=manual.html",
        "/api/passages?id=manual.html&q=narwhal",
        "/api/fingerprint?id=manual.html",
    ):
        assert client.get(path).status_code == 200
    assert 0 < max(sizes) < 1000
    assert client.get("/api/fingerprint?id=manual.html").json["cells"]
