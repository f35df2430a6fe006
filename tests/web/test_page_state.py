"""In a browser: every part follows the URL and the index, through edits, commits and failures."""

import re

from helpers import make_documents, wait_until
from playwright.sync_api import expect

from websom import Document
from websom.explore import save_map

from .test_page import (
    PHONE_OPTIONS,
    evaluate_on_map,
    get_url_state,
    project_to_page,
    wait_for_scene,
    wait_on_map,
)

MAP_COUNT = "map.scene?.sheet.counts.reduce((sum, count) => sum + count)"


def expect_count(page, count):
    """Wait until the summary and the map both show `count` documents."""
    expect(page.locator("#result-count")).to_have_attribute("data-count", str(count))
    wait_on_map(page, f"{MAP_COUNT} === {count}")


def poll_version(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_timeline_and_range_boxes_edit_one_range(open_page, dated_url, dated_index):
    def expect_range(lower, upper):
        topics = dated_index.topics(where={"date": {"gte": lower, "lte": upper}})
        expect_count(page, sum(topic.size for topic in topics))
        expect(page.locator("#timeline-caption")).to_contain_text(f"{lower} – {upper}")
        expect(page.get_by_label("Least date")).to_have_value(lower)
        expect(page.get_by_label("Greatest date")).to_have_value(upper)

    page = open_page(dated_url + "?tab=filters")
    bars, box = page.locator("#timeline g"), page.locator("#timeline svg").bounding_box()
    bar_width = box["width"] / bars.count()
    bounds = bars.nth(2).get_attribute("data-first"), bars.nth(8).get_attribute("data-last")
    page.mouse.move(box["x"] + 8.5 * bar_width, box["y"] + 9)
    page.mouse.down()
    page.mouse.move(box["x"] + 2.5 * bar_width, box["y"] - 30)
    page.mouse.up()
    expect_range(*bounds)
    page.get_by_label("Greatest date").fill("1 July 2024")
    page.keyboard.press("Enter")
    expect_range(bounds[0], "1 July 2024")
    page.get_by_label("Least size").fill("many")
    page.keyboard.press("Enter")
    expect(page.locator("form[data-field=size] .form-error")).to_contain_text("many")
    page.get_by_label("Least size").fill("1,000")
    page.keyboard.press("Enter")
    expect(page.locator(".chips li")).to_have_count(3)
    page.get_by_role("link", name="Clear").click()
    expect_count(page, 500)
    page.get_by_role("checkbox", name="space").press("Space")
    expect_count(page, 83)
    expect(page.get_by_role("checkbox", name="space")).to_be_focused()


def test_keys_and_buttons_tag_undo_and_rename(open_page, dated_url, dated_index):
    page = open_page(f"{dated_url}?area=topic:{dated_index.topics()[0].id}")
    size = dated_index.topics()[0].size
    page.locator(".hit .title").first.click()
    expect(page.locator("#reader article")).to_be_visible()
    for key, count in (("t", 1), ("p", 20), ("a", size), ("u", 20), ("t", 19)):
        page.keyboard.press(key)
        wait_until(lambda count=count: dated_index.get_tags() == {"keep": count})
    expect(page.locator(".hit .tag")).to_have_count(19)
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(page.locator("#reader .tag")).to_have_text("keep")
    page.click("#tag-menu summary")
    page.fill("#tag-name", "later")
    page.keyboard.press("Enter")
    page.get_by_label("Tag as later").nth(1).click()
    expect(page.locator(".hit").nth(1).locator(".tag")).to_have_text(["keep", "later"])
    page.select_option("#colors", "_tag")
    expect(page.locator("#legend small")).to_have_text(["20", "1", str(size - 20)])

    page.click("#rename summary")
    page.locator("#rename input").fill("My topic")
    page.keyboard.press("Enter")
    expect(page.locator("#area h2")).to_have_text("My topic")
    expect(page.locator("#reader .breadcrumbs")).to_contain_text("My topic")
    wait_on_map(page, "map.scene.labels.some(label => label.text === 'My topic')")


def test_tagging_and_undo_work_without_javascript(open_page, dated_url, dated_index):
    page = open_page(dated_url + "?q=otter", java_script_enabled=False)
    page.click("#tag-menu summary")
    page.click("#tag-hits")
    expect(page.locator(".hit .tag")).to_have_count(20)
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(page.locator(".hit .tag")).to_have_count(0)
    assert get_url_state(page)["q"] == "otter" and not dated_index.get_tags()


def test_every_part_follows_a_commit_and_a_retraining(open_page, dated_url, dated_index):
    page = open_page(dated_url + "?tab=filters&doc=d0x0001")
    page.get_by_placeholder("Must contain").fill("half typed")
    dated_index.add(
        [
            Document("d0x0001", "A narwhal in orbit.", "Narwhal", {"topic": "whales"}),
            Document("new", "A narwhal at sea.", metadata={"crew": "blue"}),
        ]
    )
    poll_version(page)
    expect_count(page, 601)
    expect(page.locator("#reader h2")).to_have_text("Narwhal")
    expect(page.get_by_role("checkbox", name="whales")).to_be_visible()
    expect(page.locator("#colors [value=crew]")).to_have_count(1)
    expect(page.get_by_placeholder("Must contain")).to_have_value("half typed")

    page.goto(dated_url + "?area=cell:3&q=otter&doc=new")
    dated_index.remove("new")
    dated_index.add(make_documents(100, seed=1))
    dated_index.retrain()
    poll_version(page)
    expect(page.locator("#notice")).to_contain_text("retrained")
    expect(page.locator("#reader")).to_contain_text("not in the index")
    expect(page.locator(".hit")).to_have_count(20)
    assert "area" not in get_url_state(page)


def test_legend_lights_a_scattered_value_and_a_click_keeps_it(open_page, dated_url):
    page = wait_for_scene(open_page(dated_url + "?colour=labels"))
    rare = page.locator("#legend button", has_text="rare")
    expect(rare.locator("small")).to_have_text("12")
    rare.click()
    page.mouse.move(5, 5)
    page.reload()
    expect(rare).to_have_attribute("aria-pressed", "true")
    cell = evaluate_on_map(
        wait_for_scene(page),
        "map.scene.sheet.values.findIndex(bits => bits & 1 << map.isolatedColor)",
    )
    pixel = page.evaluate(
        """async cell => {
            const map = (await import("/static/app.js")).mapController.documentMap;
            const {getHexagonCenter} = await import("/static/geometry.js");
            const {cols} = map.scene.sheet;
            const center = getHexagonCenter(Math.floor(cell / cols), cell % cols);
            const {x, y} = map.camera.createProjection()({x: center.x, y: center.y + 0.47});
            return [...map.canvas.getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)];
        }""",
        cell,
    )
    assert max(pixel) - min(pixel) > 25  # not gray
    rare.click()
    wait_on_map(page, "map.isolatedColor === null")


def test_leaving_a_topic_or_reloading_does_not_fly_into_it(open_page, server_url):
    page = wait_for_scene(open_page(server_url))
    for leave in (
        lambda: page.click("#home"),
        lambda: page.get_by_label("Leave this area").click(),
        lambda: page.keyboard.press("Escape"),
    ):
        page.locator("#topics [data-topic]").last.click()
        wait_on_map(page, "map.camera.explicitPose")
        page.click("#zoom-overview")
        leave()
        expect_count(page, 606)
        assert evaluate_on_map(page, "map.camera.explicitPose") is None
    page.locator("#topics [data-topic]").last.click()
    wait_on_map(page, "map.camera.explicitPose")
    page.click("#zoom-overview")
    wait_until(lambda: get_url_state(page).get("at") == "all")
    page.reload()
    assert evaluate_on_map(wait_for_scene(page), "map.camera.explicitPose") is None


def test_open_document_and_earlier_query_stay(open_page, server_url):
    page = open_page(server_url + "?q=river&where=year>2016&doc=long")
    page.locator(".hit .title").first.focus()
    page.keyboard.press("PageDown")
    assert page.evaluate("[reader.scrollTop > 0, results.scrollTop]") == [True, 0]
    scroll_top = page.evaluate("reader.scrollTop")
    page.click("#more-hits")
    expect(page.locator(".hit")).to_have_count(40)
    page.click(".chips a")
    expect(page.locator(".hit")).to_have_count(20)
    expect(page.locator("[aria-busy]")).to_have_count(0)
    assert get_url_state(page)["doc"] == "long" and page.evaluate("reader.scrollTop") == scroll_top
    page.locator(".similar-link").first.click()
    page.get_by_label("Stop looking for similar documents").click()
    expect(page.locator(".hit mark").first).to_be_visible()
    assert get_url_state(page)["q"] == "river" and "doc" not in get_url_state(page)
    for query in ("violin concert", ""):
        page.fill("#query", query)
        wait_until(lambda query=query: get_url_state(page).get("q", "") == query)
    page.go_back()
    expect(page.locator("#query")).to_have_value("violin concert")


def test_failed_requests_keep_the_results_and_are_retried(open_page, server_url):
    page = wait_for_scene(open_page(server_url + "?q=otter&doc=renamed&like=renamed"))
    expect_count(page, page.locator("#result-count b").text_content())
    expect(page.locator("#reader")).to_contain_text("renamed was removed or renamed")
    page.route(re.compile("/(part|api)/"), lambda route: route.abort())
    page.fill("#query", "quokka")
    expect(page.locator("#notice")).to_contain_text("The server is not responding.")
    expect(page.locator(".hit")).to_have_count(20)
    page.unroute_all()
    poll_version(page)
    expect(page.locator(".hit .title").first).to_have_text("Quokka")
    expect(page.locator("#notice")).to_be_hidden()
    expect(page.locator("[aria-busy]")).to_have_count(0)
    expect_count(page, page.locator("#result-count b").text_content())


def test_phone_folds_the_map_and_fits_every_control(open_page, dated_url):
    page = open_page(dated_url + "?q=otter", **PHONE_OPTIONS)
    for width, height in ((390, 720), (320, 568), (720, 340)):
        page.set_viewport_size({"width": width, "height": height})
        assert page.locator("#results").bounding_box()["height"] > 0.62 * height
    page.set_viewport_size({"width": 320, "height": 568})
    page.tap("#toggle-map")
    for selector in ("#colors", "#zoom-in", "#lasso", "[value=words][name=mode]", "#timeline svg"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    assert page.locator("#colors").bounding_box()["width"] > 50


def test_merged_hexagon_lists_what_its_tooltip_counts(open_page, dated_url):
    page = wait_for_scene(open_page(dated_url + "?colour=topic&at=5,4,90"))
    coarse_scene = "fetch('api/map?colour=topic&scale=4').then(response => response.json())"
    evaluate_on_map(page, f"map.loader.setProvider(() => {coarse_scene})")
    wait_on_map(page, "map.scene.sheet.step === 2")
    wait_for_scene(page)
    target = wait_on_map(
        page,
        "[3, 4, 5, 6, 7].map(x => ({x, y: 4})).find(point => "
        "{ const {x, y} = map.camera.createProjection()(point); return map.placedTexts.every("
        "({box}) => x < box[0] || x > box[2] || y < box[1] || y > box[3]); })",
    )
    page.mouse.move(*project_to_page(page, str(target)))
    tooltip = page.locator(".tooltip span").first.text_content()
    count, value_count, value = re.fullmatch(
        r"(\d+) documents · (\d+) with (\w+)", tooltip
    ).groups()
    page.mouse.click(*project_to_page(page, str(target)))
    expect_count(page, count)
    expect(page.locator("#legend button", has_text=value).locator("small")).to_have_text(
        value_count
    )


def test_exported_map_goes_to_a_found_title(open_page, collection, tmp_path):
    save_map(collection.atlas(), tmp_path / "map.html")
    page = open_page((tmp_path / "map.html").as_uri())
    page.get_by_label("Find in titles").fill("quokka")
    page.get_by_role("button", name="Quokka").click()
    expect(page.locator(".map[data-drawn=detail]")).to_be_visible()
    page.locator(".map").hover()
    expect(page.locator(".tooltip b")).to_have_text("Quokka")
