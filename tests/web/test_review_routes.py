"""Reviews over HTTP: the JSON routes, and the page without JavaScript."""

import csv
import io

import pytest
from selectolax.lexbor import LexborHTMLParser
from websom.webui import create_app

from websom import Document

from .conftest import SPECIAL_CHARACTER_ID, XSS_PAYLOAD
from .test_api import get_json
from .test_editing import post_json
from .test_markup import fetch_page, get_href, get_texts


def submit_form(client, route, **fields):
    response = client.post(f"/{route}", data=fields, follow_redirects=True)
    assert response.status_code == 200, response.text
    return LexborHTMLParser(response.text)


def get_shown_id(page):
    return page.css_first("article").attributes["data-id"]


def test_a_review_finds_a_topic_first_and_then_advises_stopping(dated_client, dated_index):
    post_json(dated_client, "review/start", name="songs", where="size<900")
    seed = {"name": "songs", "q": "guitar melody", "k": 1, "target_recall": 0.8}
    outcomes = []
    while (state := get_json(dated_client, "review", **seed))["stop"]["level"] != "confident":
        (hit,) = state["hits"]
        assert hit["metadata"]["size"] < 900
        outcomes.append(hit["metadata"]["topic"] == "music")
        decision = "relevant" if outcomes[-1] else "irrelevant"
        post_json(dated_client, "review/decide", name="songs", id=hit["id"], decision=decision)
    assert outcomes[:15] == [True] * 15
    assert state["document_count"] == 90
    assert state["undecided_count"] > 15
    assert state["curve"][-1] == [len(outcomes), 15]
    expected_tags = {"pool": 90, "relevant": 15, "irrelevant": len(outcomes) - 15}
    assert dated_index.get_tags() == {f"songs/{key}": n for key, n in expected_tags.items()}
    finds = get_json(dated_client, "review/finds", name="songs")["finds"]
    assert len(finds) == 15
    document = get_json(dated_client, "document", id=finds[0]["id"])
    assert [finds[0]["x"], finds[0]["y"]] == document["position"]


def test_a_document_has_one_decision_in_each_review(dated_client, dated_index):
    id = "d0x0001"
    post_json(dated_client, "review/decide", name="a/b", id=id, decision="relevant")
    post_json(dated_client, "review/decide", name="other", id=id, decision="skipped")
    change = post_json(dated_client, "review/decide", name="A/B", id=id, decision="irrelevant")
    assert dated_index.get_document_tags(id) == ["A/B/irrelevant", "other/skipped"]
    post_json(dated_client, "tags/undo", change=change["id"])
    counts = {"documents": 600, "relevant": 0, "irrelevant": 0, "skipped": 0}
    assert get_json(dated_client, "reviews")["reviews"] == [
        counts | {"name": "a/b", "relevant": 1},
        counts | {"name": "other", "skipped": 1},
    ]
    hits = get_json(dated_client, "review", name="other", k=1000)["hits"]
    assert len(hits) == 599
    post_json(dated_client, "review/withdraw", name="a/b", id=id)
    assert post_json(dated_client, "review/delete", name="other")["removed"] == 1
    assert dated_index.get_tags() == {}


def test_a_review_follows_commits(dated_client, dated_index):
    post_json(dated_client, "review/decide", name="r", id="d0x0001", decision="relevant")
    post_json(dated_client, "review/decide", name="r", id="d0x0002", decision="irrelevant")
    original = dated_index.atlas().get_document("d0x0001")
    dated_index.remove(["d0x0002"])
    dated_index.add([Document("new", original.text, original.title)])
    page = submit_form(dated_client, "review-edit?name=r", id="d0x0003", decision="skipped")
    assert get_shown_id(page) == "new"
    assert get_texts(page, "#counts dd") == ["1", "0", "1", "598"]


@pytest.mark.parametrize(
    ("route", "fields", "status", "message"),
    [
        ("review", {}, 400, "name is missing"),
        ("review", {"name": " "}, 400, "name must have 1 to 100"),
        ("review", {"name": "a\nb"}, 400, "control character"),
        ("review", {"name": "a", "target_recall": "nan"}, 400, "target_recall"),
        ("review/decide", {"name": "a", "id": "d0x0001", "decision": ""}, 400, "decision"),
        ("review/decide", {"name": "a", "id": "d0x0001", "decision": "no"}, 400, "decision"),
        ("review/decide", {"name": "a", "id": "absent", "decision": "relevant"}, 404, "absent"),
        ("review/start", {"name": "TAKEN"}, 400, "exists already"),
        ("review/start", {"name": "a", "where": "size<0"}, 400, "no documents"),
        ("review/start", {"name": "a", "where": "size<99", "tag": "absent"}, 400, "absent"),
    ],
)
def test_invalid_input_names_its_cause(dated_client, dated_index, route, fields, status, message):
    dated_index.add_tag("taken/skipped", "d0x0001")
    response = dated_client.post(f"/api/{route}", data=fields)
    assert (response.status_code, message in response.json["error"]) == (status, True)
    assert dated_index.get_tags() == {"taken/skipped": 1}


def test_every_write_passes_the_edit_guard(dated_client, dated_index):
    reader = create_app(dated_index, public=True).test_client()
    routes = [f"api/review/{action}" for action in ("start", "decide", "withdraw", "delete")]
    routes += ["review-start", "review-edit", "part/review-edit", "review-delete"]
    routes += ["api/predictions/store", "api/predictions/remove", "classify-edit"]
    for route in [*routes, "duplicates-edit"]:
        assert reader.post(f"/{route}").status_code == 403
        cross_site = {"Origin": "http://other.example"}
        assert dated_client.post(f"/{route}", headers=cross_site).status_code == 403
        assert dated_client.get(f"/{route}").status_code in (404, 405)
    for link in ("review", "review?name=r", "classify?field=topic", "duplicates"):
        assert not fetch_page(reader, link).css("form[action*=edit], form[action*=review-]")


def test_the_page_works_without_scripts(dated_client, dated_index):
    link = get_href(fetch_page(dated_client, q="guitar", where="size<3000"), "#learn-menu a")
    form = fetch_page(dated_client, link).css_first("#start")
    fields = {node.attributes["name"]: node.attributes["value"] for node in form.css("input")}
    page = submit_form(dated_client, "review-start", **fields | {"scope": "filter"})
    assert dated_index.get_tags() == {"guitar/pool": 300}
    first_id = get_shown_id(page)
    assert first_id == dated_index.search("guitar", where="size<3000")[0].id
    action = page.css_first("#decision-form").attributes["action"]
    page = submit_form(dated_client, action, id=first_id, decision="relevant")
    second_id = get_shown_id(page)
    page = submit_form(dated_client, action, id=second_id, decision="irrelevant")
    assert page.css_first("#curve").attributes["d"] == "M0 0H1V1H2V1"

    export_link = page.css("#review-menu .formats")[1].css_first("a").attributes["href"]
    export = dated_client.get(f"/{export_link}").text.removeprefix("\ufeff")
    assert {row["id"]: row["_tag"] for row in csv.DictReader(io.StringIO(export))} == {
        first_id: "guitar/pool; guitar/relevant",
        second_id: "guitar/irrelevant; guitar/pool",
    }
    page = submit_form(dated_client, action, withdraw=page.css_first("#undo").attributes["value"])
    assert get_shown_id(page) == second_id

    page = submit_form(dated_client, page.css_first("#delete-review").attributes["action"])
    assert dated_index.get_tags() == {}
    change = page.css_first("[name=change]").attributes["value"]
    page = submit_form(dated_client, "review-delete", change=change)
    assert get_texts(page, "#reviews tbody :is(th, td)") == ["guitar", "1", "1", "300"]


def test_a_review_can_start_from_results_and_tagged_examples(dated_client, dated_index):
    dated_index.add_tag("keep", "d0x0001")
    query = {"q": "guitar", "mode": "words"}
    submit_form(dated_client, "review-start", name="r", scope="results", examples="keep", **query)
    result_count = get_json(dated_client, "tags", **query)["tags"]["r/pool"]
    assert dated_index.get_tags() == {"keep": 1, "r/pool": result_count, "r/relevant": 1}
    assert 0 < result_count <= 100
    response = dated_client.post("/review-start", data={"name": "r"})
    assert (response.status_code, "exists already" in response.text) == (400, True)


def test_names_and_documents_stay_text(client):
    page = fetch_page(client, "review", name=XSS_PAYLOAD, doc=SPECIAL_CHARACTER_ID)
    assert get_texts(page, "h1") == [XSS_PAYLOAD]
    assert get_shown_id(page) == SPECIAL_CHARACTER_ID
    assert not page.css("[onerror], script:not([src])")


def test_a_long_document_is_cut_around_its_best_passage(client):
    page = fetch_page(client, "review", name="r", q="narwhal")
    assert get_texts(page, "article mark") == ["narwhal"]
    assert len(page.css(".passage")) == 8
