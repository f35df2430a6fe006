"""Bound methods that, once pickled, refuse to run on other maps than those they were used with."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, Concatenate, NamedTuple, Protocol

from xxhash import xxh3_64_intdigest

from websom.errors import StoreError
from websom.search.searcher import Searcher


class _SearcherProvider(Protocol):
    def get_searcher(self) -> Searcher: ...


class _MapIdentity(NamedTuple):
    version: int
    checksum: int  # a new index at the same path starts its versions again


class MapDependentMethod[**P, R]:
    """Decorates a method of `Index` whose result is valid for one `map_version` only.

    A model that was fitted to `index.embed` is often pickled together with that method. The
    unpickled method raises StoreError once the maps have changed. The method of a live `Index`
    always uses the latest commit.

    Args:
        function: The undecorated method.
    """

    def __init__(self, function: Callable[Concatenate[Any, P], R]) -> None:
        self._function = function

    def __get__(self, index: _SearcherProvider | None, owner: type | None = None) -> Callable[P, R]:
        function: Any = self._function
        return function if index is None else _BoundMethod(index, function)


class _BoundMethod:
    def __init__(
        self,
        index: _SearcherProvider,
        function: Callable[..., Any],
        required_maps: _MapIdentity | None = None,
    ) -> None:
        self._index, self._function = index, function
        self._required_maps = self._last_used_maps = required_maps
        update_wrapper(self, function.__get__(index), updated=())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._function(self._index, *args, **kwargs)
        maps = _identify_maps(self._index)  # after the call, which a commit may have preceded
        if self._required_maps not in (None, maps):
            assert self._required_maps is not None
            raise StoreError(
                f"this {self._function.__name__} was pickled at map_version "
                f"{self._required_maps.version}, but {self._index!r} has other maps now "
                f"(map_version {maps.version}); fit again whatever uses its results"
            )
        self._last_used_maps = maps
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        maps = self._last_used_maps or _identify_maps(self._index)
        return _BoundMethod, (self._index, self._function, maps)

    def __deepcopy__(self, memo: dict[int, Any]) -> _BoundMethod:
        """Copy without requiring the present maps: scikit-learn clones an estimator to refit it."""
        return _BoundMethod(self._index, self._function, self._required_maps)


def _identify_maps(index: _SearcherProvider) -> _MapIdentity:
    snapshot = index.get_searcher().snapshot
    checksum = xxh3_64_intdigest(snapshot.word_map.mean_embedding.tobytes())
    return _MapIdentity(snapshot.manifest.map_version, checksum)
