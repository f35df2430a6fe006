"""Reviews and classification in Chromium."""

from helpers import wait_until
from playwright.sync_api import expect

from websom import Document

PHONE = {"viewport": {"width": 320, "height": 568}, "has_touch": True, "is_mobile": True}
GET_MARKER_IDS = "async () => (await import('./static/review.js')).map.markers.map((m) => m.id)"


def get_shown_id(page):
    return page.get_attribute("article", "data-id")


def press_key(page, key):
    """Press `key`, wait for another document, and return the id of the previous one."""
    id = get_shown_id(page)
    page.keyboard.press(key)
    expect(page.locator("article")).not_to_have_attribute("data-id", id)
    return id


def test_keys_decide_and_undo(open_page, dated_url, dated_index):
    page = open_page(f"{dated_url}?q=guitar")
    page.click("#learn-menu summary")
    page.click("text=Review one by one")
    page.click("text=Start the review")
    page.wait_for_url("**/review?name=*")
    relevant_id, irrelevant_id, skipped_id = (press_key(page, key) for key in "ris")
    assignments = [
        (relevant_id, "guitar/relevant"),
        (irrelevant_id, "guitar/irrelevant"),
        (skipped_id, "guitar/skipped"),
    ]
    assert dated_index.get_tag_assignments() == assignments
    expect(page.locator("#counts dd")).to_have_text(["1", "1", "1", "597"])
    wait_until(lambda: page.evaluate(GET_MARKER_IDS) == [get_shown_id(page), relevant_id])

    # Undoing a changed decision restores the earlier one, at its position in the order.
    page.click("#recent li:last-child a")
    expect(page.locator("article")).to_contain_text("You marked this relevant")
    press_key(page, "i")
    assert dated_index.get_document_tags(relevant_id) == ["guitar/irrelevant"]
    press_key(page, "u")
    assert dated_index.get_tag_assignments() == assignments

    page.reload()
    press_key(page, "u")
    assert get_shown_id(page) == skipped_id
    assert dated_index.get_tag_assignments() == assignments[:2]


def test_no_key_decides_on_a_document_that_was_not_shown(open_page, dated_url, dated_index):
    page = open_page(f"{dated_url}review?name=r")
    id, held_requests = get_shown_id(page), []
    page.route("**/part/review-edit", lambda route: held_requests.append(route))
    with page.expect_request("**/part/review-edit"):
        page.keyboard.down("r")
    page.keyboard.press("i")
    (request,) = held_requests
    request.abort()
    expect(page.locator("#notice")).to_have_text("The server is not responding.")
    assert get_shown_id(page) == id
    page.unroute("**/part/review-edit")
    page.keyboard.down("r")  # a repeat, since the key is still down
    assert press_key(page, "s") == id
    assert dated_index.get_tags() == {"r/skipped": 1}


def test_buttons_complete_a_review_on_a_phone(open_page, dated_url, dated_index):
    dated_index.add_tag("r/pool", ["d0x0001", "d0x0002"])
    page = open_page(f"{dated_url}review?name=r", **PHONE)
    for button, summary in ("#relevant", "1 relevant in 1"), ("#irrelevant", "1 relevant in 2"):
        expect(page.locator("#undo")).to_be_in_viewport(ratio=1)
        page.tap(button)
        expect(page.locator(".review-summary")).to_contain_text(summary)
    expect(page.locator("article")).to_contain_text("Every document is decided")
    expect(page.locator(".review-summary")).to_contain_text("You can stop")
    for link in (
        "classify?field=topic",
        "rules?where=topic=music",
        "outliers",
        "review",
        "?q=guitar",
    ):
        page.goto(dated_url + link)
        assert page.evaluate("document.documentElement.scrollWidth") == 320, link


def test_stored_predictions_color_the_map(open_page, dated_url, dated_index):
    dated_index.add([Document("new", "A guitar and a piano play the melody.")])
    page = open_page(f"{dated_url}classify")
    page.select_option("[name=field]", "topic")
    page.click("text=Train")
    expect(page.locator("#classes tbody tr")).to_have_count(6)
    page.wait_for_load_state()  # the script that submits the form may still be loading
    page.select_option("[name=threshold]", "0.5")
    page.wait_for_url("**threshold=0.5*")
    page.click("text=Store the predictions")
    page.click("#color-link")
    expect(page.locator("#colors option:checked")).to_have_text("predicted topic")
    expect(page.locator("#legend")).to_contain_text("music")
    page.go_back()
    page.click("text=Remove them")
    expect(page.locator("#stored")).to_have_count(0)
    assert dated_index.atlas().annotation_fields == []
