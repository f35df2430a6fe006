"""Who may edit, and the routes and forms that write tags and topic names."""

import pytest
from websom.webui import create_app

from .test_api import get_json
from .test_markup import fetch_page, get_href, get_texts
from .test_source_files import TOKEN

WRITE_ROUTES = "api/tags/add api/tags/remove api/tags/undo api/topics/rename edit part/edit"
TAG_ONE = {"tag": "keep", "id": "d0x0001"}
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def post_json(client, route, **fields):
    response = client.post(f"/api/{route}", data=fields)
    assert response.status_code == 200, response.text
    return response.json


@pytest.mark.parametrize(
    ("options", "headers", "address", "status"),
    [
        ({"token": TOKEN}, BEARER, "127.0.0.1", 200),
        ({"token": TOKEN}, {}, "127.0.0.1", 401),
        ({"token": TOKEN}, BEARER, "192.0.2.7", 403),
        ({"token": TOKEN}, BEARER | {"X-Forwarded-For": "192.0.2.7"}, "127.0.0.1", 403),
        ({"token": TOKEN, "allow_hosts": ["docs.example.org"]}, BEARER, "127.0.0.1", 403),
        ({"public": True}, {}, "127.0.0.1", 403),
        ({"public": True, "allow_edit": True}, {}, "192.0.2.7", 200),
        ({"token": TOKEN, "allow_edit": True}, BEARER, "192.0.2.7", 200),
        ({"token": TOKEN, "allow_edit": True}, {}, "192.0.2.7", 401),
    ],
)
def test_editing_needs_the_token_on_loopback_or_allow_edit(
    dated_index, options, headers, address, status
):
    client = create_app(dated_index, **options).test_client()
    request = {"headers": headers, "environ_base": {"REMOTE_ADDR": address}}
    assert client.post("/api/tags/add", data=TAG_ONE, **request).status_code == status
    assert bool(dated_index.get_tags()) == (status == 200)
    assert ('id="tag-form"' in client.get("/part/selection", **request).text) == (status == 200)
    if status != 200:
        statuses = {
            client.post(f"/{route}", **request).status_code for route in WRITE_ROUTES.split()
        }
        assert statuses == {status}


def test_cross_site_writes_are_refused(dated_client, dated_index):
    for headers in (
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:81"},
        {"Origin": "null"},
    ):
        for route in WRITE_ROUTES.split():
            assert dated_client.post(f"/{route}", data=TAG_ONE, headers=headers).status_code == 403
    assert dated_client.get("/api/tags/add", query_string=TAG_ONE).status_code == 405
    assert not dated_index.get_tags()
    for headers in ({"Sec-Fetch-Site": "same-origin"}, {"Origin": "http://localhost"}):
        assert dated_client.post("/api/tags/add", data=TAG_ONE, headers=headers).status_code == 200


def test_tags_are_added_counted_filtered_colored_and_undone(dated_client, dated_index):
    version = dated_client.get("/api/info").headers["Websom-Version"]
    assert post_json(dated_client, "tags/add", tag="keep", id=["d0x0001", "d0x0002"])["added"] == 2
    assert dated_client.get("/api/info").headers["Websom-Version"] != version
    assert get_json(dated_client, "area", where="_tag=keep")["size"] == 2
    selection = {"q": "comet", "mode": "words", "where": "labels=odd"}
    count = len(dated_index.search("comet", 600, mode="words", where="labels=odd"))
    change = post_json(dated_client, "tags/add", tag="keep", **selection)
    assert change["added"] == count == get_json(dated_client, "tags", **selection)["tags"]["keep"]
    assert get_json(dated_client, "area", where="_tag=keep")["size"] == count + 2
    legend = get_json(dated_client, "map", colour="_tag")["legend"]
    assert [entry["size"] for entry in legend] == [count + 2, 598 - count]
    assert post_json(dated_client, "tags/undo", change=change["id"])["removed"] == count
    assert get_json(dated_client, "document", id="d0x0001")["tags"] == ["keep"]
    assert get_json(dated_client, "annotations") == dated_index.export_annotations()
    assert post_json(dated_client, "tags/remove", tag="keep", all="true")["removed"] == 2


@pytest.mark.parametrize(
    ("route", "fields", "status", "message"),
    [
        ("tags/add", {"tag": "keep"}, 400, "exactly one of id, a selection and all=true"),
        ("tags/add", TAG_ONE | {"where": "topic=space"}, 400, "exactly one of"),
        ("tags/add", {"id": "d0x0001"}, 400, "tag is missing"),
        ("tags/add", TAG_ONE | {"tag": "a\nb"}, 400, "control character"),
        ("tags/add", TAG_ONE | {"id": "nobody"}, 404, "nobody"),
        ("tags/undo", {"change": 77}, 400, "77"),
        ("topics/rename", {"topic": 9999, "label": "x"}, 400, "9999"),
        ("topics/rename", {"topic": "", "label": "x"}, 400, "topic is empty"),
    ],
)
def test_invalid_write_changes_nothing(dated_client, dated_index, route, fields, status, message):
    response = dated_client.post(f"/api/{route}", data=fields)
    assert response.status_code == status and message in response.json["error"]
    assert not dated_index.get_tags() and not dated_index.get_topic_names()


def test_renamed_topic_shows_on_the_map_and_can_be_restored(dated_client, dated_index):
    topic = dated_index.topics()[0]
    assert post_json(dated_client, "topics/rename", topic=topic.id, label="<b>x")["is_renamed"]
    assert "<b>x" in [label["text"] for label in get_json(dated_client, "map")["labels"]]
    assert "<b>x" in get_texts(fetch_page(dated_client), "[data-topic]")
    restored = post_json(dated_client, "topics/rename", topic=topic.id, label="")
    assert restored["label"] == topic.label


def test_more_like_these_ranks_from_all_of_a_tag(dated_client, dated_index):
    example_ids = ["d0x0001", "d0x0007", "d0x0013"]
    dated_index.add_tag("keep", example_ids)
    link = get_href(fetch_page(dated_client, where="_tag=keep"), "#more-like-these")
    page = fetch_page(dated_client, link)
    expected = [hit.id for hit in dated_index.rank_by_examples(example_ids, k=20)]
    assert [hit.attributes["data-id"] for hit in page.css(".hit")] == expected
    topic = dated_index.topics()[-1]
    hits = get_json(dated_client, "similar", tag="keep", area=f"topic:{topic.id}")["hits"]
    assert hits and {hit["id"] for hit in hits} <= set(topic.members)
    assert dated_client.get("/api/similar?tag=none").status_code == 400
