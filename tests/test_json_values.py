"""Flattening of nested metadata."""

from websom.core.json_values import iter_leaves


def test_iter_leaves_yields_dotted_names_and_list_elements_without_nulls():
    metadata = {"a": {"b": [1, None, [2], {"c": False}]}, "d": None, "e": [], "f": ""}
    assert list(iter_leaves(metadata)) == [("a.b", 1), ("a.b", 2), ("a.b.c", False), ("f", "")]
