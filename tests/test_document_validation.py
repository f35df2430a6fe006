"""A document is either rejected before anything is written, or stored so that it reads back."""

from enum import Enum, IntEnum, StrEnum

import numpy as np
import pytest

from websom import Document, Index, InputError
from websom.document import Heading

TEXT = "The otter swims in the river."


class Status(StrEnum):
    OPEN = "open"


class LegacyStatus(str, Enum):  # noqa: UP042 - its str() is the member's name
    OPEN = "open"


class PlainStatus(Enum):
    OPEN = "open"


class Priority(IntEnum):
    HIGH = 3


@pytest.fixture(scope="module")
def writable_index(tmp_path_factory):
    return Index.build(Document("first", "Knead the dough."), tmp_path_factory.mktemp("index"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"id": ""}, "id must be a non-empty string"),
        ({"id": 7}, "id must be a non-empty string"),
        ({"id": np.int64(7)}, "id must be a non-empty string"),
        ({"id": PlainStatus.OPEN}, "id must be a non-empty string"),
        ({"id": "a\ud800"}, "valid Unicode"),
        ({"text": None}, "text of 'a' must be a string, got NoneType"),
        ({"text": b"otter"}, "text of 'a' must be a string, got bytes"),
        ({"title": np.float64("nan")}, "title of 'a' must be a string, got float64"),
        ({"file": None}, "file of 'a' must be a string"),
        ({"parent": 1}, "parent of 'a' must be a string"),
        ({"pages": None}, "pages of 'a' must be a sequence"),
        ({"pages": "01"}, "offset in the pages of 'a' must be an integer"),
        ({"pages": (0, 1.5)}, "offset in the pages of 'a' must be an integer"),
        ({"pages": (-1,)}, "offset in the pages of 'a' must be an integer"),
        ({"pages": (9, 0)}, "pages of 'a' must be in ascending order"),
        ({"first_page": "3"}, "first_page of 'a' must be an integer"),
        ({"first_page": True}, "first_page of 'a' must be an integer"),
        ({"first_page": 2**70}, "first_page of 'a' must be an integer"),
        ({"headings": None}, "headings of 'a' must be a sequence"),
        ({"headings": ["Otters"]}, "headings of 'a' must be a sequence"),
        ({"headings": [(9, "B"), (0, "A")]}, "headings of 'a' must be in ascending order"),
        ({"headings": [(0, None)]}, "title in the headings of 'a' must be a string"),
        ({"headings": [(0, "A", 256)]}, "level in the headings of 'a' must be an integer"),
        ({"metadata": [("a", 1)]}, "metadata of 'a': expected a dict, got list"),
        ({"metadata": {"count": 10**4300}}, "metadata of 'a': .*digits"),
        ({"metadata": {"counts": [-(10**4299)]}}, "metadata of 'a': .*digits"),
    ],
)
def test_an_invalid_field_is_rejected_before_the_write(writable_index, fields, message):
    file_names = sorted(writable_index.path.iterdir())
    with pytest.raises(InputError, match=message):
        writable_index.add(
            [Document("valid", TEXT), Document(**{"id": "a", "text": TEXT} | fields)]
        )
    assert sorted(writable_index.path.iterdir()) == file_names
    assert "valid" not in writable_index


@pytest.mark.parametrize("as_dict", [False, True])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.str_("open"), "open"),
        (np.int8(-3), -3),
        (np.uint64(2**64 - 1), 2**64 - 1),
        (np.float32(0.5), 0.5),
        (np.float64(0.1), 0.1),
        (np.longdouble(0.25), 0.25),
        (np.bool_(True), True),
        (np.datetime64("2024-03-01"), "2024-03-01"),
        (Status.OPEN, "open"),
        (LegacyStatus.OPEN, "open"),
        (Priority.HIGH, 3),
        (2**53 + 1, 2**53 + 1),
        (-(2**64), -(2**64)),
        pytest.param(10**400, 10**400, id="beyond-float64"),
        pytest.param(10**4300 - 1, 10**4300 - 1, id="largest"),
        pytest.param(1 - 10**4299, 1 - 10**4299, id="smallest"),
    ],
)
def test_a_metadata_value_reads_back_and_filters(writable_index, value, expected, as_dict):
    fields = {"id": "value", "text": TEXT}
    if as_dict:
        writable_index.add(fields | {"field": value})
    else:
        writable_index.add(Document(**fields, metadata={"field": value}))
    stored = writable_index.get("value").metadata["field"]
    assert (type(stored), stored) == (type(expected), expected)
    for filter_value in (expected, value):
        hits = writable_index.search("otter", where={"field": filter_value})
        assert [hit.id for hit in hits] == ["value"]


def test_a_value_of_an_unknown_type_is_stored_as_its_string(writable_index):
    writable_index.add(Document("enum", TEXT, metadata={"field": PlainStatus.OPEN}))
    assert writable_index.get("enum").metadata == {"field": "PlainStatus.OPEN"}


@pytest.mark.parametrize("value", [np.str_("open"), Status.OPEN, LegacyStatus.OPEN])
def test_a_string_subclass_is_stored_as_its_value(writable_index, value):
    writable_index.add(Document(value, value, value, {value: [value]}, file=value, parent=value))
    expected = Document("open", "open", "open", {"open": ["open"]}, file="open", parent="open")
    assert writable_index.get(value) == expected
    writable_index.add({"id": value, "title": value, "text": TEXT})
    assert writable_index.get("open") == Document("open", TEXT, "open")


def test_numpy_offsets_and_plain_tuples_are_converted(writable_index):
    headings = [(np.int32(0), np.str_("Otters")), (2**70, "End", np.uint8(2), "end")]
    writable_index.add(
        Document(
            "b", TEXT, "", None, pages=np.array([0, 9]), first_page=np.int8(3), headings=headings
        )
    )
    expected_headings = Heading(0, "Otters"), Heading(len(TEXT), "End", 2, "end")
    expected = Document("b", TEXT, pages=(0, 9), first_page=3, headings=expected_headings)
    assert writable_index.get("b") == expected
