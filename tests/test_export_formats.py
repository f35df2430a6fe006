"""Exports of unusual metadata: control characters, sparse fields and clashing names."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest

from websom import Document
from websom.explore import export_documents, save_map


def export_csv(index):
    text = "".join(export_documents(index.atlas().select(), "csv"))
    return text, list(csv.DictReader(io.StringIO(text[1:])))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_svg_is_well_formed_with_control_characters(build_index, tmp_path):
    values = ["bell\x07x", "escape\x1bx", "feed\x0cx", "end\uffffx", "null\x00x"]
    index = build_index([Document(str(n), "An otter.", "", {"f": v}) for n, v in enumerate(values)])
    title = "a" + "".join(map(chr, range(32))) + "\udc80"
    save_map(index.atlas(), tmp_path / "map.svg", title=title, colour="f")
    texts = set(ElementTree.parse(tmp_path / "map.svg").getroot().itertext())
    assert {"bell x", "escape x", "feed x", "end x", "null x"} <= texts


def test_csv_is_linear_and_lossless_if_each_row_has_its_own_key(build_index):
    documents = [
        Document(str(n), "An otter.", "Otter", {f"key{n}": n, "metadata": "m", "year": 2020})
        for n in range(1000)
    ]
    text, rows = export_csv(build_index(documents))
    assert len(text) < 100 * len(documents) == 100 * len(rows)
    for row in rows:
        assert (row["year"], row["metadata"]) == ("2020", "m")
        assert json.loads(row["metadata.metadata"]) == {f"key{row['id']}": int(row["id"])}


def test_wide_dense_table_keeps_every_column(build_index):
    metadata = {f"key{n}": n for n in range(300)}
    _, rows = export_csv(build_index([Document(id, "An otter.", "", metadata) for id in "ab"]))
    assert list(rows[0])[:303] == ["id", "title", "text", *sorted(metadata)]


def test_renamed_field_does_not_replace_another(build_index):
    index = build_index([Document("a", "An otter.", "", {"id": "b", "metadata.id": "c"})])
    record = json.loads("".join(export_documents(index.atlas().select(), "jsonl")))
    for row in (record, export_csv(index)[1][0]):
        assert (row["id"], row["metadata.metadata.id"], row["metadata.id"]) == ("a", "b", "c")
