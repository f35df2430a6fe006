"""Every part of the page and every JSON route counts the same selection."""

import csv
import io
import json
from collections import Counter

import pytest
from websom.webui import create_app

from websom import Document
from websom.search import SearchFilter, SearchRequest

from .test_api import get_json, run_json_command
from .test_markup import fetch_page, get_href, get_texts

LASSO = "lasso:0,0,9,0,9,6,0,6"


def get_result_count(page):
    return int(page.css_first("#result-count").attributes["data-count"])


def sum_counts(page, selector):
    return sum(int(text.replace(",", "")) for text in get_texts(page, selector))


def read_exported_ids(client, link):
    return [json.loads(line)["id"] for line in client.get(f"/{link}").text.splitlines()]


@pytest.mark.parametrize(
    "selection",
    [
        {},
        {"q": "otter violin"},
        {"q": "encor telescpoe", "mode": "map", "where": ["date>=2024-03", "date<=2024-08"]},
        {"q": "morning", "mode": "words", "area": LASSO, "exclude": "otter"},
        {"where": ["source^=space/"], "require": "comet"},
        {"area": "hexagon:4,1,1"},
    ],
    ids=lambda selection: "-".join(selection),
)
def test_count_facets_topics_legend_map_timeline_and_export_agree(
    dated_client, dated_index, selection
):
    searcher = dated_index.get_searcher()
    arguments = {name: value for name, value in selection.items() if name not in ("q", "mode")}
    search_filter = SearchFilter.from_arguments(**arguments)
    mask = searcher.resolve_filter(search_filter).mask
    if "q" in selection:
        request = SearchRequest(selection["q"], 1, selection.get("mode", "hybrid"), search_filter)
        mask = searcher.match_documents(request)
    ids = searcher.snapshot.get_ids(mask.nonzero()[0])
    labels = Counter(label for id in ids for label in dated_index.get(id).metadata["labels"])
    assert ids

    page = fetch_page(dated_client, **selection, tab="topics")
    assert get_result_count(page) == sum_counts(page, "#topics .topic .count") == len(ids)
    assert sum(int(bar.attributes["data-count"]) for bar in page.css("#timeline g")) == len(ids)
    link = get_href(page, "#export-selection a:nth-child(2)")
    assert sorted(read_exported_ids(dated_client, link)) == sorted(ids)
    last_topic = page.css("#topics .topic")[-1]
    topic_page = fetch_page(dated_client, get_href(last_topic, "[data-topic]"))
    assert get_result_count(topic_page) == sum_counts(last_topic, ".count")

    page = fetch_page(dated_client, **selection, tab="filters")
    assert sum_counts(page, "ul[data-field=topic] .count") == len(ids)
    assert sum_counts(page, ".directories .count") == len(ids)
    value = page.css("ul[data-field=labels] a")[-1]
    ticked = fetch_page(dated_client, value.attributes["href"].replace("&tab=filters", "&k=1000"))
    assert get_result_count(ticked) == sum_counts(value, ".count") and ticked.css(".hit")

    scene = get_json(dated_client, "map", colour="labels", scale=2, **selection)
    (facet,) = get_json(dated_client, "facets", field="labels", **selection)["facets"]
    assert sum(scene["sheet"]["counts"]) == len(ids)
    assert {entry["name"]: entry["size"] for entry in scene["legend"]} == labels
    assert {entry["value"]: entry["documents"] for entry in facet["values"]} == labels
    topics = get_json(dated_client, "topics", members=1, **selection)["topics"]
    assert sorted(id for topic in topics for id in topic["members"]) == sorted(ids)
    assert sum(get_json(dated_client, "trends", **selection)["counts"]) == len(ids)


def test_each_merged_hexagon_lists_the_documents_that_it_counts(dated_client, dated_index):
    scene = get_json(dated_client, "map", colour="labels", scale=2.6)
    sheet, names = scene["sheet"], {entry["colour"]: entry["name"] for entry in scene["legend"]}
    assert sheet["step"] == 3
    for position, count in enumerate(sheet["counts"]):
        area = "hexagon:{},{},{}".format(sheet["step"], *divmod(position, sheet["cols"]))
        hits = get_json(dated_client, "area", area=area, k=1000)["hits"]
        labels = Counter(label for hit in hits for label in hit["metadata"]["labels"])
        assert len(hits) == count
        assert labels[names.get(sheet["colours"][position])] == sheet["value_counts"][position]
        lit_names = {name for bit, name in names.items() if sheet["values"][position] >> bit & 1}
        assert lit_names == set(labels)


def test_directory_links_descend_and_ascend(dated_client):
    page = fetch_page(dated_client, tab="filters")
    for expected_count in (100, 50):
        assert sum_counts(page.css_first(".directories li"), ".count") == expected_count
        page = fetch_page(dated_client, get_href(page, ".directories a"))
        assert get_result_count(page) == expected_count
    assert get_texts(page, ".directories [dir]") == ["deep"]
    assert get_result_count(fetch_page(dated_client, get_href(page, ".directory-path a"))) == 600
    assert get_json(dated_client, "directories", parent="SPACE")["directories"] == [
        {"value": "space/part0/", "documents": 50},
        {"value": "space/part1/", "documents": 50},
    ]


def test_growth_order_puts_the_new_topic_first(dated_client, dated_index):
    page = fetch_page(dated_client, sort="growth")
    first = page.css_first("#topics .topic")
    hits = fetch_page(dated_client, get_href(first, "[data-topic]")).css(".hit")
    topics = Counter(dated_index.get(hit.attributes["data-id"]).metadata["topic"] for hit in hits)
    assert first.css(".trend.growing") and topics.most_common(1)[0][0] == "music"
    assert get_json(dated_client, "trends") == run_json_command(
        dated_index, "trends", "--interval", "month"
    )


def test_short_range_shows_finer_periods(dated_client):
    page = fetch_page(dated_client, where=["date>=2024-03-04", "date<=2024-03-17"])
    bars = [bar.attributes for bar in page.css("#timeline g")]
    assert all(bar["data-first"] == bar["data-last"] for bar in bars) and len(bars) > 7
    assert sum(int(bar["data-count"]) for bar in bars) == get_result_count(page)


def test_listed_hits_are_exported_in_their_order(dated_client):
    page = fetch_page(dated_client, like="d0x0001", k=7)
    listed_ids = [hit.attributes["data-id"] for hit in page.css(".hit")]
    _, jsonl, ris, bibtex = (link.attributes["href"] for link in page.css("#export-hits a"))
    assert read_exported_ids(dated_client, jsonl) == listed_ids and len(listed_ids) == 7
    assert dated_client.get(f"/{ris}").text.count("ER  -") == 7
    assert dated_client.get(f"/{bibtex}").text.count("@") == 7


def test_csv_with_an_oversized_cell_is_announced_first(client):
    def get_csv_link(query):
        return get_href(fetch_page(client, q=query, mode="words"), "#export-selection a")

    assert client.get(f"/{get_csv_link('quokka')}").mimetype == "text/csv"
    warning = fetch_page(client, get_csv_link("narwhal"))
    assert "1 cell has over 32,767 characters" in warning.text()
    response = client.get(f"/{get_href(warning, 'main a')}")
    assert "32,767" in response.headers["Websom-Warning"]
    assert [row[0] for row in csv.reader(io.StringIO(response.text[:200]))][1] == "long"


def test_rejected_filter_is_shown_beside_its_field_without_javascript(dated_client):
    response = dated_client.get("/filter?q=otter&field=date&from=soon&to=2024-05")
    page = fetch_page(dated_client, response.request.full_path[1:])
    form = page.css_first("form[data-field=date]")
    assert response.status_code == 400 and "soon" in form.css_first(".form-error").text()
    assert form.css_first("[name=to]").attributes["value"] == "2024-05"
    assert len(page.css(".facet-values")) > 1


def test_rows_with_one_text_unfold_with_their_metadata(build_index):
    rows = [Document(team, "My card is lost.", metadata={"team": f"{team} team"}) for team in "abc"]
    client = create_app(build_index(rows), public=True).test_client()
    page = fetch_page(client, get_href(fetch_page(client, q="card"), ".unfold-link"))
    assert get_texts(page, ".members b") == ["b · b team", "c · c team"]


def test_untitled_documents_long_paths_and_required_phrases(build_index):
    path = "a very long directory name/and another one below it/notes/otter report.txt"
    padding = "The river runs past the mill and under the bridge. " * 12
    index = build_index(
        [
            Document("1", f"{padding}The heron guards its nest.", metadata={"source": path}),
            Document("2", "A trout lives in the river by the mill."),
        ]
    )
    client = create_app(index, public=True).test_client()
    for query in ("", "mill"):
        page = fetch_page(client, q=query, require="heron guards", doc="1")
        assert {"heron", "guards"} <= set(get_texts(page, ".hit mark"))
        assert {"heron", "guards"} <= set(get_texts(page, ".passage mark"))
    assert get_texts(page, ".hit-footer span span") == ["…/notes/otter report.txt"]
    assert get_texts(page, ".similar-documents a") == ["A trout lives in the river by the mill."]
    assert "A trout lives" in " ".join(get_json(client, "map", scale=2000)["points"]["titles"])
