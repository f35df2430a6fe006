"""The JSON API: parity with the CLI, parameter validation and error responses."""

import csv
import io
import json

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from websom.webui import create_app

from websom import Document
from websom.cli import main

from .conftest import SPECIAL_CHARACTER_ID

ROUTES = (
    "search similar document passages area export topics facets words fingerprint map word-map info"
)


def get_json(client, route, **parameters):
    response = client.get(f"/api/{route}", query_string=parameters)
    assert response.status_code == 200, response.text
    return response.json


def run_json_command(index, *arguments):
    result = CliRunner().invoke(main, [*arguments, "--json", "--index", str(index.path)])
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("parameters", "options"),
    [
        ({}, []),
        ({"k": 3, "mode": "words"}, ["-k", "3", "--mode", "words"]),
        ({"mode": "map", "explain": "true"}, ["--mode", "map", "--explain"]),
        ({"group": 1}, ["--group"]),
        ({"fuzzy": "false"}, ["--no-fuzzy"]),
        ({"passages": "true"}, ["--passages"]),
        (
            {"where": ["year>=2020", "topic=rivers"], "require": "trout", "exclude": "the dam"},
            [
                *("--where", "year>=2020", "--where", "topic=rivers"),
                *("--require", "trout", "--exclude", "the dam"),
            ],
        ),
    ],
)
def test_search_matches_the_cli(client, collection, parameters, options):
    query = "capybara in a rivr with an otter"
    response = get_json(client, "search", q=query, **parameters)
    assert response["hits"] and "river" in response["suggestion"]
    assert response == run_json_command(collection, "search", query, *options)


def test_similar_words_and_topics_match_the_cli(client, collection):
    similar = get_json(client, "similar", id=SPECIAL_CHARACTER_ID)
    assert similar == run_json_command(collection, "similar", SPECIAL_CHARACTER_ID)
    assert get_json(client, "words", word="otter") == run_json_command(collection, "words", "otter")
    response = get_json(client, "topics", members=1)
    assert response == run_json_command(collection, "topics")
    expected_members = [topic.members for topic in collection.topics()]
    assert [topic["members"] for topic in response["topics"]] == expected_members


def test_long_query_can_be_posted(client):
    query = "otter river " * 700
    assert client.post("/api/search", data={"q": query}).json == get_json(client, "search", q=query)


def test_document_match_offsets_count_code_points(client, collection):
    document = get_json(client, "document", id=SPECIAL_CHARACTER_ID, q="otters")
    text = document["text"]
    assert text == collection.get(SPECIAL_CHARACTER_ID).text
    assert [text[start:stop] for start, stop in document["matches"]["text"]] == ["otter"]
    assert document["explanation"]["matched"] == ["otters"]


def test_passages_surround_the_passage_of_a_hit(client, collection):
    hit, text = get_json(client, "search", q="narwal")["hits"][0], collection.get("long").text
    response = get_json(client, "passages", id="long", q="narwal", before=3)
    number, passages = hit["passage_number"], response["passages"]
    assert number == response["passage_number"] == response["passage_count"] - 1
    assert response["best"][0] == {"number": number, "score": 1}
    assert [passage["number"] for passage in passages] == list(range(number - 3, number + 1))
    assert all(passage["text"] == text[passage["start"] : passage["end"]] for passage in passages)
    assert hit["passage"].items() <= passages[-1].items()
    ((start, stop),) = passages[-1]["matches"]
    assert passages[-1]["text"][start:stop] == "narwhal"
    first_passages = get_json(client, "passages", id="long", passage=0)["passages"]
    assert [passage["number"] for passage in first_passages] == [0, 1, 2]


def test_maps_use_the_words_of_the_ranking(client):
    def get_views(query, **parameters):
        cells = get_json(client, "fingerprint", q=query, **parameters)["cells"]
        shades = get_json(client, "map", near=query, **parameters)["sheet"]["shades"]
        return {cell["word"] for cell in cells}, shades

    assert get_views("violin telescpoe") == get_views("violin telescope")
    assert get_views("violin telescpoe", fuzzy="false") == get_views("violin")


def test_facets_have_the_documented_keys(client):
    (facet,) = get_json(client, "facets", field="year", k=1, where="topic=space")["facets"]
    assert facet == {
        "field": "year",
        "kind": "number",
        "values": [{"value": facet["values"][0]["value"], "documents": 20}],
        "distinct": 5,
        "range": None,
    }


def test_area_restricts_listing_search_and_export(client, collection):
    topic = collection.topics()[0]
    area = f"topic:{topic.id}"
    hits = get_json(client, "area", area=area, k=1000)["hits"]
    assert sorted(hit["id"] for hit in hits) == topic.members
    hits = get_json(client, "search", q="morning people", area=area, k=1000)["hits"]
    assert hits and {hit["id"] for hit in hits} <= set(topic.members)
    lines = client.get(f"/api/export?area={area}&format=jsonl").text.splitlines()
    assert sorted(json.loads(line)["id"] for line in lines) == topic.members
    rows = csv.DictReader(io.StringIO(client.get(f"/api/export?area={area}").text[1:]))
    assert sorted(row["id"] for row in rows) == topic.members


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("search", 400, "q is missing"),
        ("search?q=a&k=0", 400, "k must be an integer from 1 to 1,000"),
        ("search?q=a&k=1001", 400, "from 1 to 1,000"),
        ("search?q=a&k=²", 400, "must be an integer"),
        ("search?q=a&k=1&k=2", 400, "k must be given at most once"),
        ("search?q=a&mode=best", 400, "hybrid, map or words"),
        ("search?q=a&mod=words", 400, "unknown parameter 'mod'"),
        ("search?q=a&group=maybe", 400, "true or false"),
        ("search?q=a&where=colour=red", 400, "the fields are topic, url, year"),
        ("search?q=a&where=year>soon", 400, "a number"),
        ("search?q=a&require=!!", 400, "words"),
        ("search?q=" + "a" * 10_001, 400, "at most 10,000 characters"),
        ("search?q=a" + "&require=a" * 51, 400, "at most 50 times"),
        ("search?q=a&fuzzy=maybe", 400, "fuzzy must be true or false"),
        ("passages?id=link&passage=1", 400, "passage must be an integer from 0 to 0"),
        ("passages?id=long&after=51", 400, "after must be an integer from 0 to 50"),
        ("passages?id=nobody", 404, "no document has the id"),
        ("area?area=cell:99999", 400, "cell must be"),
        ("area?area=lasso:1,2,3", 400, "vertices"),
        ("area?area=north", 400, "area must be"),
        ("facets?field=year&where=year>soon", 400, "a number"),
        ("map?box=1,2,3", 400, "4 comma-separated numbers"),
        ("map?box=0,0,nan,1", 400, "box must be"),
        ("map?scale=0", 400, "scale must be"),
        ("map?colour=height", 400, "field 'height'"),
        ("topics?level=50", 400, "level must be"),
        ("export?format=xml", 400, "csv, jsonl, ris or bib"),
        ("fingerprint", 400, "one of the parameters q and id"),
        ("similar?id=nobody", 404, "no document has the id 'nobody'"),
        ("nothing", 404, "not found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_request_returns_status_and_message(client, path, status, message):
    response = client.get(f"/api/{path}")
    assert response.status_code == status
    assert message in response.json["error"]


def test_large_body_json_body_and_write_methods_are_rejected(client):
    response = client.post("/api/search", data={"q": "a" * 300_000})
    assert response.status_code == 413 and "at most 262,144 bytes" in response.json["error"]
    assert "as a form" in client.post("/api/search", json={"q": "otter"}).json["error"]
    for method in ("PUT", "DELETE"):
        response = client.open("/api/search", method=method)
        assert response.status_code == 405 and "GET" in response.headers["Allow"]


@given(
    st.sampled_from(
        ["/", "/part/results", "/part/reader", "/part/passages", "/part/filters", "/filter"]
    )
    | st.sampled_from([f"/api/{route}" for route in ROUTES.split()]),
    st.dictionaries(
        st.sampled_from(
            [
                "q",
                "k",
                "id",
                "doc",
                "like",
                "area",
                "where",
                "require",
                "box",
                "start",
                "stop",
                "passage",
                "fuzzy",
                "unfold",
            ]
        ),
        st.text() | st.sampled_from(["long", "cell:1", "topic:0", "year>1", "7", "-9,-9,-8,-8"]),
        max_size=3,
    ),
)
def test_arbitrary_parameters_cause_no_server_error(client, path, parameters):
    assert client.get(path, query_string=parameters).status_code in (200, 303, 400, 404)


def test_each_commit_is_visible_immediately_including_an_empty_index(build_index):
    index = build_index([Document("a", "An otter in the river.", metadata={"year": 2020})])
    client = create_app(index.path, public=True).test_client()
    assert not get_json(client, "search", q="narwhal")["hits"]
    index.add(Document("b", "A narwhal at sea."))
    assert [hit["id"] for hit in get_json(client, "search", q="narwhal")["hits"]] == ["b"]
    assert sum(get_json(client, "map")["sheet"]["counts"]) == 2
    for commit_change in (lambda: index.remove(["a", "b"]), index.compact):
        commit_change()
        assert "holds no documents" in client.get("/?tab=topics&q=otter").text
        assert client.get("/?tab=filters&q=otter").status_code == 200
        assert sum(get_json(client, "map", near="otter")["sheet"]["counts"]) == 0
        assert get_json(client, "area")["size"] == 0
        assert not get_json(client, "word-map")["labels"]


def test_corrupt_index_returns_503_without_its_path(build_index):
    index = build_index([Document("a", "An otter.")])
    client = create_app(index, public=True).test_client()
    (index.path / "manifest.json").write_text("{")
    for path in ("/", "/api/search?q=otter"):
        response = client.get(path)
        assert response.status_code == 503 and str(index.path) not in response.text
