"""End-to-end tests of the served page and the HTML export in Chromium."""

import json
import time
from itertools import combinations
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest
from helpers import make_documents, wait_until
from playwright.sync_api import expect
from websom.webui import create_app
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.wrappers import Response

from websom import Document
from websom.explore import save_map
from websom.search import SearchFilter
from websom.som.grid import Grid

from .conftest import BROWSER_TIMEOUT_MS, XSS_PAYLOAD, run_server

PHONE_OPTIONS = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=BROWSER_TIMEOUT_MS)


def evaluate_on_map(page, expression):
    """Evaluate a JavaScript expression in which `map` is the visible MapView."""
    module = "import(new URL('static/app.js', location))"
    return page.evaluate(f"{module}.then(({{mapController: {{visibleMap: map}}}}) => {expression})")


def wait_on_map(page, expression):
    """Return the first truthy value of an expression on `map`."""
    return wait_until(lambda: evaluate_on_map(page, expression))


def wait_for_scene(page):
    """Wait until the scene has loaded, draw it, and return `page`."""
    wait_on_map(page, "map.scene && !map.loader.isLoading && (map.drawFrame(), true)")
    return page


def project_to_page(page, point_expression):
    """Return the page coordinates of a JavaScript expression for a point on the map."""
    origin = page.locator(".map:visible").bounding_box()
    pixel = evaluate_on_map(page, f"map.camera.createProjection()({point_expression})")
    return origin["x"] + pixel["x"], origin["y"] + pixel["y"]


def get_url_state(page):
    return dict(parse_qsl(page.evaluate("location.search")[1:]))


def count_colors(canvas):
    return canvas.evaluate(
        """canvas => new Set(new Uint32Array(
            canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer
        )).size"""
    )


def test_zooming_in_shows_clickable_titles_and_no_text_overlaps(open_page, server_url):
    page = wait_for_scene(open_page(server_url))
    assert count_colors(page.locator("canvas").first) > 100
    topic_labels = "map.placedTexts.filter(text => text.target.topic !== undefined)"
    assert len(evaluate_on_map(page, topic_labels)) >= 6
    page.mouse.move(*project_to_page(page, "map.scene.labels[0]"))
    for _ in range(4):
        boxes = evaluate_on_map(wait_for_scene(page), "map.placedTexts.map(text => text.box)")
        for a, b in combinations(boxes, 2):
            assert a[0] > b[2] or a[2] < b[0] or a[1] > b[3] or a[3] < b[1]
        page.mouse.wheel(0, -240)
    first_title = "map.placedTexts.find(text => text.target.id)"
    left, top, right, bottom = wait_on_map(page, f"{first_title}?.box")
    wait_until(lambda: "at" in get_url_state(page))
    assert left < right and top < bottom
    page.mouse.click(*project_to_page(wait_for_scene(page), f"{first_title}.target"))
    expect(page.locator("#reader h2")).to_be_visible()


@pytest.mark.parametrize("grid", [Grid(4, 4), Grid(5, 9)])
def test_javascript_grid_matches_python_grid(open_page, server_url, grid):
    cells = open_page(server_url).evaluate(
        """async ([rows, cols]) => {
            const {findHexagon, getHexagonCenter, getNeighbor} =
                await import("/static/geometry.js");
            return Array.from({length: rows * cols}, (_, cell) => {
                const [row, col] = [Math.floor(cell / cols), cell % cols];
                const {x, y} = getHexagonCenter(row, col);
                const neighbors = [0, 1, 2, 3, 4, 5].map((side) => getNeighbor(row, col, side));
                const [foundRow, foundCol] = findHexagon({x: x + 0.3, y: y - 0.3});
                return {
                    center: [x, y],
                    containingCell: foundRow * cols + foundCol,
                    neighbors: neighbors.map(([r, c]) =>
                        r < 0 || c < 0 || r >= rows || c >= cols ? -1 : r * cols + c),
                    distances: neighbors.map(([r, c]) => getHexagonCenter(r, c)).map(
                        (other) => Math.hypot(other.x - x, other.y - y)),
                };
            });
        }""",
        [grid.rows, grid.cols],
    )
    assert np.allclose([cell["center"] for cell in cells], grid.get_positions())
    assert np.allclose([cell["distances"] for cell in cells], 1)
    assert [cell["neighbors"] for cell in cells] == grid.get_neighbors().tolist()
    assert [cell["containingCell"] for cell in cells] == list(range(grid.cell_count))


def test_keyboard_search_reading_and_history(open_page, server_url):
    page = wait_for_scene(open_page(server_url))
    page.keyboard.press("/")
    page.keyboard.type("otter trout")
    wait_until(lambda: get_url_state(page).get("q") == "otter trout")
    expect(page.locator(".hit mark", has_text="trout").first).to_be_visible()
    expect(page.locator(".hit")).to_have_count(20)
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#matched")).to_contain_text("otter")
    page.keyboard.press("ArrowDown")
    second_hit = page.locator(".hit").nth(1)
    expect(second_hit).to_have_attribute("aria-current", "true")
    assert get_url_state(page)["doc"] == second_hit.get_attribute("data-id")
    page.keyboard.press("Escape")
    expect(page.locator("#reader")).to_be_hidden()
    page.go_back()
    expect(page.locator("#reader article")).to_have_attribute("data-id", get_url_state(page)["doc"])
    for _ in range(3):
        page.go_back()
    expect(page.locator("#query")).to_have_value("")
    expect(page.locator("#examples")).to_be_visible()


def test_hits_and_markers_highlight_each_other(open_page, server_url):
    page = wait_for_scene(open_page(server_url + "?q=rocket orbit"))
    radii = evaluate_on_map(page, "map.markers.map(marker => marker.radius)")
    assert len(radii) == 20 and radii == sorted(radii, reverse=True) and radii[0] > radii[-1]
    overlay = page.locator("canvas").nth(1)
    assert count_colors(overlay) == 1
    page.locator(".hit").nth(2).hover()
    assert count_colors(overlay) > 1
    page.mouse.move(*project_to_page(page, "map.placedMarkers[4]"))
    expect(page.locator(".hit").nth(4)).to_have_class("hit highlighted")
    page.click("#shade")
    wait_on_map(page, "map.scene.palette.length === 1")
    page.click("#more-hits")
    wait_on_map(page, "map.markers.length === 40")
    page.locator(".similar-link").first.click()
    expect(page.locator(".card")).to_contain_text("More like")
    assert get_url_state(page).keys() == {"q", "like", "shade"}


def test_long_query_and_search_modes(open_page, server_url):
    page = open_page(server_url)
    page.fill("#query", "physician " + "qqzz " * 600)
    expect(page.locator(".hit")).to_have_count(20)
    page.fill("#query", "narwhal")
    expect(page.locator(".hit .title").first).to_have_text("Long")
    page.fill("#query", "quokka")
    page.get_by_role("radio", name="Map", exact=True).check()
    wait_until(lambda: get_url_state(page) == {"q": "quokka", "mode": "map"})
    page.fill("#query", "qqzz")
    expect(page.locator("#results")).to_contain_text("The maps know none of these words")


def test_selected_cell_links_to_its_neighbors(open_page, server_url, collection):
    page = wait_for_scene(open_page(server_url))
    page.locator(".map:visible").focus()
    for key in ("+", "+", "ArrowRight"):
        page.keyboard.press(key)
    page.mouse.click(*project_to_page(wait_for_scene(page), "{x: 6.4, y: 3.464 - 0.2}"))
    wait_until(lambda: get_url_state(page).keys() & {"area", "doc"})
    page.goto(server_url + "?area=cell:30")
    page.locator(".neighbor-cells a").first.click()
    expect(page.locator("#area h2")).to_have_text("Cell 31")
    doc_count = collection.atlas().select(SearchFilter.from_arguments(area="cell:31")).doc_count
    expect(page.locator("#result-count b")).to_have_text(str(doc_count))


def test_topic_link_highlights_and_selects_its_region(open_page, server_url, collection):
    page = wait_for_scene(open_page(server_url))
    page.locator(".disclosure").first.hover()
    topic = collection.topics()[0]
    topic_link = page.locator(f"#topics [data-topic='{topic.id}']")
    topic_link.hover()
    assert count_colors(page.locator("canvas").nth(1)) > 1
    topic_link.click()
    expect(page.locator("#area h2")).to_have_text(topic.label)
    wait_on_map(page, "map.camera.explicitPose && map.scene.sheet.chosen?.includes(1)")
    page.click("#lasso")
    box = page.locator(".map:visible").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    for x, y in (
        (box["width"] - 2, 2),
        (box["width"] - 2, box["height"] / 2),
        (2, box["height"] / 2),
    ):
        page.mouse.move(box["x"] + x, box["y"] + y)
    page.mouse.up()
    expect(page.locator(".chips")).to_contain_text(f"topic {topic.label}")
    assert 0 < int(page.locator("#result-count b").text_content()) < topic.size


def test_lasso_area_is_exported_and_searched(open_page, server_url, collection):
    page = wait_for_scene(open_page(server_url))
    page.click("#lasso")
    vertices = (1, 1), (7, 1), (7, 6), (1, 6)
    pixels = [project_to_page(page, f"{{x: {x}, y: {y}}}") for x, y in vertices]
    page.mouse.move(*pixels[0])
    page.mouse.down()
    for pixel in pixels[1:]:
        page.mouse.move(*pixel)
    page.mouse.up()
    expect(page.locator("#area h2")).to_have_text("Drawn area")
    expect(page.locator("#result-count b")).to_be_visible()
    page.click("#export-menu summary")
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON Lines").first.click()
    lines = Path(download.value.path()).read_text().splitlines()
    exported_ids = {json.loads(line)["id"] for line in lines}
    ids = np.array(collection.ids())
    center, half_size = (4, 3.5), (3, 2.5)
    signed_distances = (np.abs(collection.positions(ids) - center) - half_size).max(axis=1)
    inner_ids, outer_ids = set(ids[signed_distances < -0.05]), set(ids[signed_distances < 0.05])
    assert set() < inner_ids <= exported_ids <= outer_ids
    page.fill("#query", "morning")
    expect(page.locator(".hits[data-ranked]")).to_be_visible()
    hit_ids = page.locator(".hit").evaluate_all("hits => hits.map(hit => hit.dataset.id)")
    assert set(hit_ids) <= exported_ids


def test_facets_required_phrase_and_color_field(open_page, server_url):
    page = open_page(server_url)
    page.get_by_role("link", name="Filters").click()
    page.get_by_role("checkbox", name="space").click()
    expect(page.locator("#result-count b")).to_have_text("100")
    page.get_by_role("checkbox", name="music").click()
    expect(page.locator("#result-count b")).to_have_text("200")
    page.get_by_placeholder("Must contain").fill("comet")
    page.keyboard.press("Enter")
    expect(page.locator("#selection .chips li")).to_have_count(3)
    page.select_option("#colors", index=1)
    expect(page.locator("#legend span")).to_have_text(["space"])
    page.get_by_role("link", name="Results").click()
    expect(page.locator(".hit .hit-footer", has_text="space")).to_have_count(20)


def test_word_map_shows_fingerprints_and_adds_query_words(open_page, server_url):
    page = wait_for_scene(open_page(server_url + "?view=words&q=otter"))
    wait_until(lambda: evaluate_on_map(page, "map.markers.map(marker => marker.word)") == ["otter"])
    first_word = "map.placedTexts.find(text => text.target.rank === 2).target"
    label = evaluate_on_map(wait_for_scene(page), first_word)
    page.mouse.click(*project_to_page(page, json.dumps(label)))
    expect(page.locator("#query")).to_have_value(f"otter {label['word']}")
    page.locator(".hit").first.click()
    wait_on_map(page, "map.markers.some(marker => marker.isAccented)")


def test_markup_in_documents_and_queries_is_not_executed(open_page, server_url):
    page = open_page(server_url + "?colour=topic")
    page.fill("#query", f"zebrafish {XSS_PAYLOAD}")
    page.locator(".hit .title", has_text=XSS_PAYLOAD).click()
    expect(page.locator("#reader .document-text")).to_contain_text(XSS_PAYLOAD)
    expect(page.locator("#legend")).to_contain_text(XSS_PAYLOAD)
    page.mouse.move(*project_to_page(wait_for_scene(page), "map.placedMarkers[0]"))
    expect(page.locator(".tooltip").first).to_contain_text(XSS_PAYLOAD)
    assert page.evaluate("window.broken") is None


def test_phone_pinch_zoom_and_reading_pane_without_overflow(open_page, server_url):
    page = wait_for_scene(open_page(server_url + "?q=violin&map=on", **PHONE_OPTIONS))
    initial_scale = evaluate_on_map(page, "map.camera.pose.scale")
    session = page.context.new_cdp_session(page)
    events = ("touchStart", 30), ("touchMove", 45), ("touchMove", 60), ("touchEnd", 0)
    for event_type, offset in events:
        touch_points = [{"x": 180 + offset * sign, "y": 280} for sign in (-1, 1) if offset]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
    expected_scale = pytest.approx(2 * initial_scale)
    wait_until(lambda: evaluate_on_map(page, "map.camera.pose.scale") == expected_scale)
    assert page.evaluate("document.body.scrollWidth") == 360
    page.locator(".hit .title").first.tap()
    expect(page.locator("#reader")).to_be_focused()
    assert page.locator("#reader").bounding_box()["width"] == 360


def test_tap_after_a_fast_swipe_is_delivered(open_page, server_url):
    page = wait_for_scene(open_page(server_url + "?q=violin&map=on", **PHONE_OPTIONS))
    session, start_time = page.context.new_cdp_session(page), time.time()
    for step, event_type in enumerate(["touchStart", *["touchMove"] * 4, "touchEnd"]):
        touch_points = [] if event_type == "touchEnd" else [{"x": 60 + 50 * step, "y": 280}]
        timestamp = start_time + step / 100
        event = {"type": event_type, "touchPoints": touch_points, "timestamp": timestamp}
        session.send("Input.dispatchTouchEvent", event)
    page.locator(".hit .title").first.tap()
    expect(page.locator("#reader")).to_be_visible()


def test_theme_follows_the_system_and_an_override_persists(open_page, server_url):
    page = open_page(server_url, color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", "rgb(25, 28, 33)")
    page.click("#theme")
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_every_control_has_an_accessible_name(open_page, server_url):
    page = open_page(server_url + "?q=otter&doc=long&tab=filters&where=year>2016")
    roles = {"button", "link", "textbox", "combobox", "radio", "checkbox", "application"}
    lines = [line.strip("-: ") for line in page.locator("body").aria_snapshot().splitlines()]
    assert len(lines) > 50 and not set(lines) & roles


def test_search_works_without_javascript(open_page, server_url):
    page = open_page(server_url, java_script_enabled=False)
    page.get_by_role("searchbox").fill("quokka")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Quokka").click()
    expect(page.locator("#reader .document-text mark")).to_have_text("quokka")


def test_page_works_below_a_url_prefix_with_a_token(open_page, collection):
    token = "a-secret-of-enough-length"
    mounts = {"/team/docs": create_app(collection, token=token)}
    with run_server(DispatcherMiddleware(Response(status=404), mounts)) as url:
        page = wait_for_scene(open_page(f"{url}team/docs/?token={token}"))
        page.fill("#query", "quokka")
        page.locator(".hit .title").first.click()
        expect(page.locator("#reader h2")).to_have_text("Quokka")
        assert page.url == f"{url}team/docs/?q=quokka&doc=link"


@pytest.mark.parametrize("doc_count", [1, 3])
def test_tiny_collection_has_both_maps(open_page, build_index, doc_count):
    texts = ["An otter in the river.", "A comet in orbit.", "the of"][:doc_count]
    index = build_index([Document(str(position), text) for position, text in enumerate(texts)])
    with run_server(create_app(index, public=True)) as url:
        page = wait_for_scene(open_page(url))
        assert evaluate_on_map(page, "map.scene.points.ids.length") == doc_count
        page.get_by_label("Word map").check()
        assert count_colors(wait_for_scene(page).locator(".map:visible canvas").first) > 1


def test_html_export_and_notebook_frame_need_no_server(open_page, collection, tmp_path):
    save_map(collection.atlas(), tmp_path / "map.html", title=XSS_PAYLOAD, with_text=True)
    page = open_page((tmp_path / "map.html").as_uri())
    expect(page.locator(".map[data-drawn=overview]")).to_be_visible()
    assert count_colors(page.locator("canvas").first) > 100
    page.get_by_label("Zoom in").click()
    expect(page.locator(".map[data-drawn=detail]")).to_be_visible()
    page.get_by_label("Find in titles").fill("zebrafish")
    page.locator("summary").click()
    expect(page.locator("details div")).to_contain_text(XSS_PAYLOAD)
    assert page.title() == XSS_PAYLOAD and page.evaluate("window.broken") is None

    (tmp_path / "notebook.html").write_text(collection._repr_html_(), "utf-8-sig")
    frame = open_page((tmp_path / "notebook.html").as_uri()).frame_locator("iframe")
    expect(frame.locator(".map[data-drawn]")).to_be_visible()


def test_major_labels_stay_inside_the_map_and_avoid_markers(open_page, server_url):
    page = wait_for_scene(open_page(server_url + "?q=rocket orbit"))
    wait_on_map(page, "map.markers.length")
    wait_for_scene(page)
    placed_labels = evaluate_on_map(page, "map.placedTexts.filter(text => text.target.rank === 0)")
    scene_labels = evaluate_on_map(page, "map.scene.labels.filter(label => label.rank === 0)")
    assert len(placed_labels) >= 0.8 * len(scene_labels)
    left, top, right, bottom = evaluate_on_map(page, "map.camera.mapBounds")
    markers = evaluate_on_map(page, "map.placedMarkers.map(map.camera.createProjection())")
    for label in placed_labels:
        x0, y0, x1, y1 = label["box"]
        assert not any(x0 <= marker["x"] <= x1 and y0 <= marker["y"] <= y1 for marker in markers)
        for x, y in ((x0, y0), (x1, y1)):
            corner = evaluate_on_map(page, f"map.camera.unprojectPixel({{x: {x}, y: {y}}})")
            assert left <= corner["x"] <= right and top <= corner["y"] <= bottom


def test_cached_background_during_a_pan_matches_a_full_redraw(open_page, server_url):
    page = wait_for_scene(open_page(server_url + "?at=6,4,120"))
    capture = "(map.drawFrame(), [...map.canvas.getContext('2d').getImageData(0, 0, 90, 90).data])"
    wait_on_map(page, "!map.isMoving")
    initial = evaluate_on_map(page, capture)
    cached = evaluate_on_map(page, f"(map.camera.panBy(40, 30), {capture})")
    wait_on_map(page, "!map.isMoving")
    redrawn = np.array(evaluate_on_map(wait_for_scene(page), capture))
    assert np.abs(redrawn - cached).mean() < np.abs(redrawn - initial).mean() / 10


def test_reading_pane_preserves_the_scale_and_zoom_to_hits_shows_titles(open_page, server_url):
    page = wait_for_scene(open_page(server_url + "?q=rocket orbit"))
    initial_scale = evaluate_on_map(page, "map.camera.pose.scale")
    page.locator(".hit .title").first.click()
    wait_on_map(page, f"map.camera.explicitPose?.scale >= {0.95 * initial_scale}")
    page.keyboard.press("Escape")
    wait_on_map(page, "map.camera.explicitPose === null")
    page.click("#zoom-to-hits")
    wait_on_map(page, "map.placedTexts.some(text => text.target.hitRank)")


def test_topic_tree_node_expands_and_collapses(open_page, build_index):
    index = build_index(make_documents(1500))
    topic = next(topic for topic in index.topics() if topic.children)
    with run_server(create_app(index, public=True)) as url:
        page = open_page(url)
        button = page.locator(f"#topics [data-parent-topic='{topic.id}']")
        subtopics = page.locator("#topics .topic-tree ul [data-topic]")
        button.click()
        expect(subtopics).to_have_text([child.label for child in topic.children])
        button.click()
        expect(subtopics).to_have_count(0)
