"""Topics, selections, facets, map scenes and exports."""

import csv
import gc
import io
import json
import weakref
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import TOPICS, make_documents
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from PIL import Image

from websom import Document, Index, InputError
from websom.cli import main
from websom.explore import Viewport, export_documents, save_map
from websom.explore.export.html_page import render_html_page
from websom.explore.render import document_scene
from websom.explore.render.viewport import ViewportGrid, smooth_cell_values
from websom.search import SearchFilter
from websom.search.areas import is_in_polygon
from websom.som.grid import ROW_HEIGHT, Grid

grids = st.builds(Grid, st.integers(1, 70), st.integers(1, 70))


@pytest.fixture(scope="module")
def updated_index(tmp_path_factory):
    """An index with several topic levels, two segments and deleted documents."""
    index = Index.build(make_documents(1500), tmp_path_factory.mktemp("updated"))
    index.add(make_documents(40, seed=1))
    index.remove(index.ids()[::50])
    return index


@pytest.fixture(scope="module")
def metadata_atlas(tmp_path_factory):
    """An atlas with a unique, a date, a constant, a multi-valued and a numeric field."""

    def make_metadata(position):
        metadata = {
            "url": f"page/{position}",
            "day": f"2024-{position % 12 + 1:02}-{position % 28 + 1:02}",
            "constant": 1,
            "tags": ["all", f"tag{position % 3}"][position % 2 :],
        }
        return metadata | {"size": position / 2} if position else metadata

    documents = [
        Document(document.id, document.text, "", make_metadata(position))
        for position, document in enumerate(make_documents(90))
    ]
    return Index.build(documents, tmp_path_factory.mktemp("metadata")).atlas()


@given(grids, st.floats(0.05, 20))
def test_full_viewport_assigns_each_cell_to_one_nearby_hexagon(grid, scale):
    window = ViewportGrid(grid, Viewport(scale=scale))
    assert sorted(window.cells) == list(range(grid.cell_count))
    hexagons = window.find_hexagons(np.arange(grid.cell_count))
    assert (hexagons[window.center_cells] == np.arange(window.grid.cell_count)).all()
    offset = np.array([1, ROW_HEIGHT]) * (window.step - 1) / 2
    centers = window.grid.get_positions(hexagons) * window.step + offset
    assert np.abs(centers - grid.get_positions()).max() <= window.step


@given(grids, st.floats(0.5, 20), st.floats(-20, 90), st.floats(-20, 90), st.floats(0.1, 40))
def test_partial_viewport_covers_its_box_and_matches_the_full_one(grid, scale, left, top, size):
    window = ViewportGrid(grid, Viewport((left, top, left + size, top + size), scale))
    positions = grid.get_positions() - (left, top)
    cells_in_box = np.flatnonzero(((positions >= 0) & (positions <= size)).all(axis=1))
    assert set(cells_in_box) <= set(window.cells)
    values = np.arange(grid.cell_count) ** 2
    full_window = ViewportGrid(grid, Viewport(scale=scale))
    full_sums = full_window.sum_by_hexagon(values).reshape(full_window.grid)
    rows, cols = window.grid
    expected = full_sums[window.first_row :, window.first_col :][:rows, :cols]
    assert (window.sum_by_hexagon(values) == expected.ravel()).all()


@pytest.mark.parametrize("scale", [0.8, 3, 40])
def test_hexagon_count_is_bounded_on_a_map_of_a_million_cells(scale):
    screen = Viewport((0, 0, 1000 / scale, 800 / scale), scale)
    assert ViewportGrid(Grid(880, 1137), screen).grid.cell_count < 20_000
    assert ViewportGrid(Grid(880, 1137), Viewport(scale=scale)).grid.cell_count < 62_000


def test_smoothing_averages_the_six_neighbors():
    grid, values = Grid(6, 7), np.random.default_rng(0).random(42)
    interior_mask = (grid.get_neighbors() >= 0).all(axis=1)
    expected = (values + values[grid.get_neighbors()].mean(axis=1)) / 2
    assert np.allclose(smooth_cell_values(grid, values)[interior_mask], expected[interior_mask])


@given(st.integers(0, 999), st.integers(3, 30), st.integers(1, 2))
def test_polygon_matches_matplotlib_even_when_wound_twice(seed, vertex_count, winding_count):
    rng = np.random.default_rng(seed)
    angles = (np.arange(vertex_count) + rng.random(vertex_count) / 3) * 2 * np.pi / vertex_count
    radii = rng.uniform(1, 5, (vertex_count, 1))
    vertices = np.column_stack([np.cos(angles), np.sin(angles)]) * radii
    points = rng.uniform(-5, 5, (300, 2)).astype(np.float32)
    inside_mask = is_in_polygon(points, np.tile(vertices, (winding_count, 1)))
    assert (inside_mask == Polygon(vertices).contains_points(points)).all()


def test_topics_partition_the_live_documents_on_each_level(updated_index):
    for level in (0, 1):
        topics = updated_index.topics(level)
        assert sorted(id for topic in topics for id in topic.members) == updated_index.ids()
        expected_sizes = sorted((len(topic.members) for topic in topics), reverse=True)
        assert [topic.size for topic in topics] == expected_sizes
    atlas = updated_index.atlas()
    for topic in atlas.topics():
        assert sorted(id for child in topic.children for id in child.members) == topic.members
        selection = atlas.select(SearchFilter.from_arguments(area=f"topic:{topic.id}"))
        hits = atlas.searcher.search(selection.build_centroid_request(topic.size + 5))
        assert sorted(hit.id for hit in hits) == topic.members


def test_labels_lie_in_their_topics_and_adjacent_topics_differ_in_color(updated_index):
    atlas = updated_index.atlas()
    sheet, grid = atlas.render_document_map()["sheet"], Grid(*atlas.shapes["documents"])
    topic_ids, colors = np.array(sheet["tops"]), np.array(sheet["colours"])
    for topic in atlas.topics():
        nearest_cell = np.hypot(*(grid.get_positions() - topic.position).T).argmin()
        assert topic_ids[nearest_cell] == topic.id
    cells, sides = np.nonzero(grid.get_neighbors() >= 0)
    neighbors = grid.get_neighbors()[cells, sides]
    is_topic_border = topic_ids[cells] != topic_ids[neighbors]
    assert ((colors[cells] != colors[neighbors]) == is_topic_border).all()


def test_zooming_in_shows_finer_labels_and_then_documents(updated_index):
    atlas = updated_index.atlas()
    zoomed_out = atlas.render_document_map(Viewport(scale=8))
    zoomed_in = atlas.render_document_map(Viewport((2, 2, 6, 5), 200))
    assert "points" not in zoomed_out and sum(zoomed_out["sheet"]["counts"]) == len(updated_index)
    assert {atlas.get_topic(label["topic"]).level for label in zoomed_out["labels"]} == {0}
    assert {atlas.get_topic(label["topic"]).level for label in zoomed_in["labels"]} == {1}
    points, ids = zoomed_in["points"], np.array(updated_index.ids())
    visible_ids = ids[(np.abs(updated_index.positions(ids) - (4, 3.5)) <= (2, 1.5)).all(axis=1)]
    assert visible_ids.size and sorted(points["ids"]) == visible_ids.tolist()
    expected_positions = updated_index.positions(points["ids"]).T
    assert np.allclose(expected_positions, [points["x"], points["y"]], atol=1e-3)
    assert points["titles"] == [updated_index.get(id).title for id in points["ids"]]


def test_sampled_points_have_one_color_each(index, monkeypatch):
    monkeypatch.setattr(document_scene, "MAX_TITLED_POINTS", 7)
    points = index.atlas().render_document_map(Viewport(scale=2000), near_query="otter")["points"]
    assert len(points["colours"]) == len(points["x"]) == 7


def test_similarity_shading_peaks_at_the_query_topic(index):
    atlas = index.atlas()
    cell = np.argmax(atlas.render_document_map(near_query="violin concert")["sheet"]["shades"])
    cell_counts = atlas.select(SearchFilter.from_arguments("topic=music")).cell_counts
    assert cell_counts[[cell, *filter(None, atlas.get_neighbor_cells(cell))]].any()


def test_selection_keywords_come_from_its_topic(index):
    keywords = index.atlas().select(SearchFilter.from_arguments("topic=space")).extract_keywords()
    assert keywords and set(keywords[:4]) <= set(TOPICS["space"].split())


@pytest.mark.parametrize(
    "where", [["topic=space", "year>=2020"], {"topic": "space", "year": {"gte": 2020}}]
)
def test_each_facet_ignores_only_its_own_conditions(updated_index, where):
    topic, year = updated_index.atlas().compute_facets(SearchFilter.from_arguments(where))
    rows = [updated_index.get(id).metadata for id in updated_index.ids()]
    assert dict(topic.values) == Counter(row["topic"] for row in rows if row["year"] >= 2020)
    assert dict(year.values) == Counter(str(row["year"]) for row in rows if row["topic"] == "space")


def test_default_facets_exclude_unique_and_constant_fields(metadata_atlas):
    day, size, tags = metadata_atlas.compute_facets()
    assert (day.value_type, day.value_range) == ("date", ("2024-01-01", "2024-12-28"))
    assert (size.value_type, size.value_range) == ("number", ("0.5", "44.5"))
    assert dict(tags.values) == {"all": 45, "tag0": 30, "tag1": 30, "tag2": 30}


@pytest.mark.parametrize(
    ("field", "entry_count"), [("url", 21), ("tags", 4), ("size", 8), ("day", 7), ("constant", 1)]
)
def test_any_field_can_color_the_map(metadata_atlas, field, entry_count):
    scene = metadata_atlas.render_document_map(color_field=field)
    assert len(scene["legend"]) == entry_count
    assert sum(entry["size"] for entry in scene["legend"]) == (135 if field == "tags" else 90)
    assert set(scene["sheet"]["colours"]) <= {-1, *(entry["colour"] for entry in scene["legend"])}


def test_word_map_labels_are_surface_forms(index):
    labels = index.atlas().render_word_map(Viewport(scale=400))["labels"]
    assert {"pastry", "salary", "satellite"} <= {label["text"] for label in labels}


def test_fingerprint_cells_match_the_index_fingerprint(index):
    atlas, query = index.atlas(), "otters swim by the rocket"
    histogram = index.fingerprint(query)
    shares = {bin.cell: bin.share for bin in atlas.compute_query_fingerprint(query)}
    assert shares == pytest.approx({cell: histogram[cell] for cell in np.flatnonzero(histogram)})
    assert not atlas.compute_query_fingerprint("qqzz")


def test_csv_escapes_formulas_and_json_lines_is_lossless(build_index):
    metadata = {"=field": " +1", "n": -3, "id": "other", "who": {"names": ["@a", "b"]}}
    document = Document("-1", '=HYPERLINK("x"), an "otter"\nagain', "\t=1", metadata)
    selection = build_index([document]).atlas().select()
    (row,) = csv.DictReader(io.StringIO("".join(export_documents(selection, "csv"))[1:]))
    assert {name: cell for name, cell in row.items() if not name.startswith("_")} == {
        "id": "'-1",
        "title": row["title"],
        "text": f"'{document.text}",
        "'=field": "' +1",
        "metadata.id": "other",
        "n": "-3",
        "who.names": "'@a; b",
    }
    assert row["title"].startswith("'")
    record = json.loads("".join(export_documents(selection, "jsonl")))
    assert (record["id"], record["text"], record["who"]) == ("-1", document.text, metadata["who"])


def test_atlas_keeps_its_commit_and_has_no_reference_cycle(build_index):
    index = build_index(make_documents(30))
    atlas = index.atlas()
    assert atlas is index.atlas()
    assert atlas.compute_facets(SearchFilter.from_arguments("topic=space"))
    assert atlas.example_queries and atlas.render_document_map(color_field="topic")
    index.add(make_documents(5, seed=1))
    assert (atlas.doc_count, index.atlas().doc_count) == (30, 35)
    gc.disable()
    try:
        reference = weakref.ref(atlas)
        del atlas
        assert reference() is None
    finally:
        gc.enable()


def test_images_contain_the_title_legend_and_labels(index, tmp_path):
    for name in ("map.png", "map.svg"):
        arguments = ["map", str(tmp_path / name), "--index", str(index.path), "--colour", "topic"]
        assert CliRunner().invoke(main, [*arguments, "--title", "$x^$ <b>"]).exit_code == 0
    assert len(Image.open(tmp_path / "map.png").getcolors(10**6)) > 100
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "map.svg").getroot().itertext()}
    assert {"$x^$ <b>", *TOPICS} <= texts
    assert set(index.topics()[0].label.split(", ")[0].split()) <= set(" ".join(texts).split())


def test_html_page_contains_text_only_on_request(index, documents, tmp_path):
    for with_text in (False, True):
        save_map(index.atlas(), tmp_path / "map.html", with_text=with_text)
        page = (tmp_path / "map.html").read_text("utf-8")
        assert documents[0].title in page and str(index.path) not in page
        assert documents[0].id not in page and (documents[0].text in page) == with_text
    assert "600 documents, 50 of them named" in render_html_page(index.atlas(), max_points=50)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("map.gif", {}, "must end in"),
        ("map.png", {"with_text": True}, "requires an .html path"),
        ("missing/map.html", {}, "cannot write"),
        ("map.html", {"colour": "height"}, "field 'height'"),
    ],
)
def test_save_map_rejects_invalid_arguments(index, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        save_map(index.atlas(), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_topics_command_prints_the_tree(updated_index):
    arguments = ["topics", "--level", "1", "--index", str(updated_index.path)]
    lines = CliRunner().invoke(main, arguments).stdout.splitlines()
    largest_topic = updated_index.topics()[0]
    assert len(lines) == len(updated_index.topics()) + len(updated_index.topics(1))
    assert largest_topic.label in lines[0] and largest_topic.children[0].label in lines[1]
