"""Classifiers, rules, outliers and duplicates over HTTP, with their limits and caches."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from helpers import make_documents
from websom.webui.scheduler import MAX_PENDING_EXPENSIVE_REQUESTS

from websom import Document, Index

from .conftest import XSS_PAYLOAD
from .test_api import get_json
from .test_editing import post_json
from .test_markup import fetch_page, get_href, get_texts
from .test_review_routes import submit_form

TIMEOUT_SECONDS = 30


@pytest.fixture
def unlabelled_topics(dated_index):
    """Add documents without metadata. Return the true topic of each but one, which is vague."""
    documents = make_documents(24, seed=1)
    dated_index.add([Document(d.id, d.text, d.title) for d in documents] + [Document("vague", "?")])
    return {document.id: document.metadata["topic"] for document in documents}


def get_result_count(client, link):
    page = fetch_page(client, link.removeprefix("./"))
    return int(page.css_first("#result-count").attributes["data-count"])


def test_routes_equal_the_python_api(dated_client, dated_index):
    where = ["size>100", "size>200"]
    classifier = dated_index.train_classifier("topic", where)
    options = {"field": "topic", "where": where}
    assert get_json(dated_client, "classifier", **options) == classifier.metrics
    texts = ["guitar and piano", "", "guitar and piano"]
    expected = [entry.to_dict() for entry in classifier.iter_predictions(texts, 6)]
    assert post_json(dated_client, "predict", text=texts, **options)["predictions"] == expected
    assert expected[0]["predicted"] == "music"
    assert get_json(dated_client, "predict", id="d0x0001", **options)["predictions"] == [
        dated_index.explain_prediction(classifier, "d0x0001", 6).to_dict()
    ]
    assert get_json(dated_client, "outliers", k=3, where=where)["outliers"] == [
        outlier.to_dict() for outlier in dated_index.find_outliers(3, where)
    ]
    assert post_json(dated_client, "outliers/score", text=texts)["scores"] == [
        score.to_dict() for score in dated_index.score_outliers(texts)
    ]
    rules = get_json(dated_client, "rules", **options, **{"class": "music"})
    assert rules == dated_index.extract_rules(where, classifier=classifier, label="music").to_dict()


def test_predictions_are_listed_stored_and_removed(dated_client, dated_index, unlabelled_topics):
    listed = get_json(dated_client, "predictions", field="topic", k=100)["predictions"]
    assert {entry["id"]: entry["predicted"] for entry in listed[1:]} == unlabelled_topics
    threshold = listed[1]["probability"]
    unsure = get_json(dated_client, "predictions", field="topic", threshold=threshold)
    assert [entry["id"] for entry in unsure["predictions"]] == ["vague"]
    assert dated_index.atlas().annotation_fields == []

    assert post_json(dated_client, "predictions/store", field="topic") == {"documents": 25}
    page = fetch_page(dated_client, "classify", field="topic", threshold=threshold)
    assert get_texts(page, "#prediction-count b") == ["1"]
    assert get_result_count(dated_client, get_href(page, "#unsure-link")) == 1
    counts = [int(text) for text in get_texts(page, "#stored .chip .count")]
    links = [node.attributes["href"] for node in page.css("#stored .chip")]
    assert [get_result_count(dated_client, link) for link in links] == counts
    assert sum(counts) == 25

    id, topic = next(iter(unlabelled_topics.items()))
    reader = fetch_page(dated_client, doc=id)
    assert get_texts(reader, ".predicted bdi") == [topic]
    explanation = fetch_page(dated_client, get_href(reader, ".predicted a").partition("#")[0])
    assert get_texts(explanation, "#trial-result .prediction b") == [topic]
    assert get_texts(explanation, "#trial-result mark")
    assert not fetch_page(dated_client, doc="d0x0001").css(".predicted")
    post_json(dated_client, "predictions/remove", field="topic")
    assert dated_index.atlas().annotation_fields == []


@pytest.mark.usefixtures("unlabelled_topics")
@pytest.mark.parametrize(
    ("field", "figure"), [("size", "Mean error"), ("labels", "All labels right")]
)
def test_the_page_shows_regression_and_several_labels(dated_client, field, figure):
    post_json(dated_client, "predictions/store", field=field)
    page = submit_form(dated_client, f"classify?field={field}", text="guitar")
    assert get_texts(page, "#quality dt")[0] == figure
    assert len(page.css("#prediction-list li")) == 20
    assert page.css("#trial-result b")
    assert (
        len(
            fetch_page(dated_client, "classify" + get_href(page, ".pager a").partition("#")[0]).css(
                "ol li"
            )
        )
        == 5
    )
    assert len(fetch_page(dated_client, doc="vague").css(".predicted")) == 1


def test_a_classifier_is_cached_until_its_labels_change(dated_client, dated_index, monkeypatch):
    fields, train_classifier = [], Index.train_classifier

    def record_training(index, field, *arguments, **options):
        fields.append(field)
        return train_classifier(index, field, *arguments, **options)

    def count_training_documents():
        requests = {"field": "topic"}, {"field": "_tag", "label": ["a", "b"]}
        return [
            get_json(dated_client, "classifier", **options)["documents"] for options in requests
        ]

    monkeypatch.setattr(Index, "train_classifier", record_training)
    dated_index.change_tags({"a": ["d0x0000", "d0x0006"], "b": ["d0x0001", "d0x0007"]})
    assert count_training_documents() == count_training_documents() == [600, 4]
    dated_index.add_tag("a", "d0x0012")
    assert count_training_documents() == [600, 5]
    assert fields == ["topic", "_tag", "_tag"]
    dated_index.remove(["d0x0012"])
    assert count_training_documents() == [599, 4]


@pytest.mark.parametrize(
    "selection",
    [
        {"where": "topic=music"},
        {"where": ["size>2000", "size>3000"], "q": "guitar", "mode": "words"},
        {"area": "topic:0"},
        {"where": "labels=odd"},
    ],
)
def test_a_rule_opens_with_exactly_its_count(dated_client, selection):
    search_page = fetch_page(dated_client, **selection)
    link = get_href(search_page, "#learn-menu [href^=rules]")
    rule_set = get_json(dated_client, "rules", **selection)
    assert rule_set["documents"] == get_result_count(dated_client, link.removeprefix("rules"))
    links = [node.attributes["href"] for node in fetch_page(dated_client, link).css("#rules a")]
    assert links
    supports = [rule["support"] for rule in rule_set["rules"]]
    assert [get_result_count(dated_client, link) for link in links] == supports


def test_duplicates_are_listed_and_tagged(dated_client, dated_index):
    text = dated_index.atlas().get_document("d0x0001").text
    dated_index.add([Document(f"copy{number}", text) for number in range(2)])
    (group,) = dated_index.find_duplicates()
    expected = {"group_count": 1, "documents": 3, "groups": [group]}
    assert get_json(dated_client, "duplicates") == expected
    assert get_json(dated_client, "duplicates", offset=1) == expected | {"groups": []}
    assert get_json(dated_client, "duplicates", where="size>10")["groups"] == []
    assert len(fetch_page(dated_client, "duplicates").css("#rows .document-link")) == 3
    link = dated_client.post("/duplicates-edit", data={"tag": "copy"}).location
    assert get_result_count(dated_client, link) == 2
    assert [id for id, _ in dated_index.get_tag_assignments("copy")] == group[1:]


@pytest.mark.parametrize("name", ["classify?field=topic", "outliers", "duplicates", "review?q=x"])
def test_user_text_stays_text(client, name):
    response = client.get(f"/{name}{'&' if '?' in name else '?'}exclude=zzz{XSS_PAYLOAD}")
    assert response.status_code == 200
    assert "<img src=x" not in response.text


@pytest.mark.parametrize(
    ("route", "fields", "message"),
    [
        ("classifier", {}, "exactly one field"),
        ("classifier", {"field": "absent"}, "no field 'absent'"),
        ("classifier", {"field": "topic", "where": "topic=music"}, "only one class"),
        ("classifier", {"field": "topic", "task": "x"}, "task must be"),
        ("predict", {"field": "topic"}, "text and id"),
        ("predict", {"field": "topic", "text": ["a"] * 101}, "at most 100 times"),
        ("predictions", {"field": "topic", "threshold": "2"}, "threshold must be"),
        ("predictions", {"field": "year", "task": "regression", "threshold": "0.5"}, "regression"),
        ("rules", {}, "every document"),
        ("rules", {"field": "topic"}, "field and class"),
        ("outliers", {"k": "201"}, "from 1 to 200"),
        ("outliers/score", {"text": "a" * 10_001}, "10,000 characters"),
        ("duplicates", {"size": "1"}, "unknown parameter"),
    ],
)
def test_invalid_input_names_its_cause(client, route, fields, message):
    response = client.post(f"/api/{route}", data=fields)
    assert response.status_code == 400
    assert message in response.json["error"]


@pytest.mark.parametrize("name", ["classify", "rules", "outliers", "duplicates", "review"])
@pytest.mark.parametrize("query", ["where=absent=1", "offset=x", "area=x&name=r"])
def test_a_page_shows_an_invalid_parameter(client, name, query):
    assert client.get(f"/{name}?{query}").status_code == 400
    assert get_texts(fetch_page(client, f"{name}?{query}"), ".job-error")


def test_a_selection_above_the_limit_is_refused(dated_client, monkeypatch):
    monkeypatch.setattr("websom.webui.learning_jobs.MAX_SELECTED_DOCS", 100)
    for route in "outliers", "duplicates", "predictions?field=topic", "outliers/score?text=a":
        assert "is 100 selected documents, got 600" in dated_client.get(f"/api/{route}").text
    assert get_json(dated_client, "outliers", where="topic=music")["outliers"]


def test_slow_jobs_leave_the_ordinary_slots_free(dated_client, monkeypatch):
    get_json(dated_client, "duplicates")
    can_finish = threading.Event()

    def find_slowly(*_, **__):
        assert can_finish.wait(TIMEOUT_SECONDS)
        return []

    def get_status(route):
        return dated_client.application.test_client().get(f"/api/{route}").status_code

    monkeypatch.setattr(Index, "find_outliers", find_slowly)
    request_count = MAX_PENDING_EXPENSIVE_REQUESTS + 1
    with ThreadPoolExecutor(request_count) as pool:
        futures = [pool.submit(get_status, "outliers") for _ in range(request_count)]
        try:
            assert next(as_completed(futures, TIMEOUT_SECONDS)).result() == 429
            assert get_status("search?q=guitar") == get_status("duplicates") == 200
        finally:
            can_finish.set()
    assert sum(future.result() == 200 for future in futures) == request_count - 1


def test_explanation_has_the_options_of_the_stored_prediction(
    dated_client, dated_index, unlabelled_topics
):
    id = next(id for id, topic in unlabelled_topics.items() if topic == "rivers")
    dated_index.store_predictions(dated_index.train_classifier("topic", labels=["space", "music"]))
    reader = fetch_page(dated_client, doc=id)
    page = fetch_page(dated_client, get_href(reader, ".predicted a").partition("#")[0])
    assert get_texts(page, "#trial-result .prediction b") == get_texts(reader, ".predicted bdi")
    assert not page.css("#stored-differs")
    page = fetch_page(dated_client, "classify", field="topic", id=id)
    assert get_texts(page, "#stored-differs bdi") == get_texts(reader, ".predicted bdi")
