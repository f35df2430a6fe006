"""Stop word lists: the built-in ones in this directory, NLTK's, and user files."""

import os
import re
from importlib.resources import files
from pathlib import Path

lazy from nltk.corpus import stopwords as nltk_stopwords

from websom.core.encoding import DecodingError, decode_text
from websom.errors import InputError

_MAX_FILE_BYTES = 2**24


def get_default_stop_words(language: str) -> list[str]:
    """Return the built-in stop words: articles, pronouns, auxiliaries, prepositions and so on.

    Args:
        language: A name from `resolve_language`.

    Returns:
        The words in lowercase but otherwise unfolded. Empty if `language` has no list.
    """
    resource = files(__name__) / f"{language}.txt"
    return resource.read_text(encoding="utf-8").split() if resource.is_file() else []


def load_stop_words(choice: str | os.PathLike[str] | None, language: str) -> list[str]:
    """Load the stop words that the `stopwords` option selects.

    Args:
        choice: None for the built-in list, the string "none" or "nltk", or the path of a file.
        language: A name from `resolve_language`, for the built-in and NLTK lists.

    Returns:
        The stop words, unfolded.

    Raises:
        InputError: NLTK's list is unavailable, or the file is unreadable, too large or binary.
    """
    if choice is None:
        return get_default_stop_words(language)
    keyword = choice.lower() if isinstance(choice, str) else None
    if keyword == "none":
        return []
    return _load_nltk_list(language) if keyword == "nltk" else _read_stop_word_file(Path(choice))


def _load_nltk_list(language: str) -> list[str]:
    try:
        available = nltk_stopwords.fileids()
    except LookupError as error:
        raise InputError(
            "stopwords='nltk' requires NLTK's stop word data: "
            "run python -m nltk.downloader stopwords"
        ) from error
    if language not in available:
        raise InputError(
            f"NLTK has no stop words for language {language!r}; available: {', '.join(available)}"
        )
    return list(nltk_stopwords.words(language))


def _read_stop_word_file(path: Path) -> list[str]:
    """Read words separated by whitespace, commas or semicolons. `#` and `|` start a comment."""
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"cannot read the stopwords file {path}: {error.strerror}. "
            "stopwords must be a file path, 'nltk' or 'none'"
        ) from error
    if len(content) > _MAX_FILE_BYTES:
        raise InputError(f"the stopwords file {path} exceeds {_MAX_FILE_BYTES:,} bytes")
    try:
        text = decode_text(content)
    except DecodingError as error:
        raise InputError(f"the stopwords file {path} is not a text file") from error
    text = re.sub(r"(?<!\S)[#|].*", "", text)
    words = (word.strip("\"'[]") for word in re.split(r"[\s,;，、]+", text))
    return list(dict.fromkeys(filter(None, words)))
