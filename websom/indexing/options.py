"""The options that configure analysis and map training."""

import os
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from websom.analysis.languages import resolve_language
from websom.analysis.stopwords import load_stop_words
from websom.codec.manifest import IndexSettings
from websom.errors import InputError
from websom.indexing.training import choose_language
from websom.store.pending_commit import PendingCommit
from websom.sync.sources import validate_unicode
from websom.validation import validate_int, validate_strings

_MAX_CELL_COUNT = 2**21


class MapOptions:
    """Validated overrides of an index's settings. None keeps the stored setting.

    Args:
        language: The name or code of the language to stem in.
        stopwords: "nltk", the path of a word list, or the stop words themselves.
        map_size: The (rows, columns) of the document map.
        word_map_size: The (rows, columns) of the word map.

    Raises:
        InputError: A value is invalid, or the stop word list cannot be read.
    """

    def __init__(
        self,
        language: str | None = None,
        stopwords: str | os.PathLike[str] | Iterable[str] | None = None,
        map_size: tuple[int, int] | None = None,
        word_map_size: tuple[int, int] | None = None,
    ) -> None:
        self._overrides: dict[str, Any] = {}
        if language is not None:
            self._overrides["language"] = resolve_language(language)
        for name, size in ("map_size", map_size), ("word_map_size", word_map_size):
            if size is not None:
                self._overrides[name] = _validate_map_size(name, size)
        self._uses_nltk = isinstance(stopwords, str) and stopwords.lower() == "nltk"
        if isinstance(stopwords, str | os.PathLike):
            # For "nltk" this only checks that the lists are installed. `apply_to` picks the list.
            self._overrides["stop_words"] = tuple(load_stop_words(stopwords, "english"))
        elif stopwords is not None:
            self._overrides["stop_words"] = tuple(sorted(validate_strings("stopwords", stopwords)))
        validate_unicode(self._overrides)

    def apply_to(self, commit: PendingCommit) -> IndexSettings:
        """Return the settings of `commit` with these overrides."""
        settings = replace(commit.manifest.settings, **self._overrides)
        if not self._uses_nltk:
            return settings
        language = choose_language(commit, settings)
        return replace(settings, stop_words=tuple(load_stop_words("nltk", language)))


def _validate_map_size(name: str, size: Any) -> tuple[int, int]:
    if not isinstance(size, tuple | list) or len(size) != 2:
        raise InputError(f"{name} must be (rows, columns), got {size!r}")
    rows, columns = (validate_int(f"each side of {name}", side) for side in size)
    if rows * columns > _MAX_CELL_COUNT:
        raise InputError(f"{name} must have at most {_MAX_CELL_COUNT:,} cells, got {size!r}")
    return rows, columns
