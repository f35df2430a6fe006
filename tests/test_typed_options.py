import inspect
from dataclasses import fields

import pytest

from websom import Index
from websom.readers import ReadOptions

MAP_OPTIONS = {"language", "stopwords", "map_size", "word_map_size"}
READ_OPTIONS = {field.name for field in fields(ReadOptions)}
PUBLIC_METHODS = [m for name, m in inspect.getmembers(Index, inspect.isroutine) if name[0] != "_"]


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (Index.build, READ_OPTIONS | MAP_OPTIONS),
        (Index.update, READ_OPTIONS | MAP_OPTIONS),
        (Index.retrain, MAP_OPTIONS),
    ],
)
def test_each_option_is_an_explicit_parameter(method, options):
    parameters = inspect.signature(method).parameters
    assert options <= set(parameters)
    assert not method.__code__.co_flags & inspect.CO_VARKEYWORDS


@pytest.mark.parametrize("method", PUBLIC_METHODS, ids=lambda method: method.__name__)
def test_each_parameter_is_documented(method):
    parameters = set(inspect.signature(method).parameters) - {"self"}
    assert parameters <= set(
        inspect.getdoc(method).translate(str.maketrans("`,:*", "    ")).split()
    )
