"""The names under which documents are listed."""

from websom.readers.titles import truncate_title
from websom.search.passages import read_passage
from websom.store.snapshot import Snapshot

_MAX_TITLE_LENGTH = 120
_MAX_FIRST_WORDS_LENGTH = 80


def shorten_title(title: str) -> str:
    """Return `title`, cut to the length that a map can show."""
    return title if len(title) <= _MAX_TITLE_LENGTH else f"{title[:_MAX_TITLE_LENGTH]}…"


def read_first_words(snapshot: Snapshot, doc_id: int) -> str:
    """Return the start of a document's text on one line, to stand in for a missing title."""
    utf8 = read_passage(*snapshot.locate(doc_id), 0).utf8
    text = utf8[: 8 * _MAX_FIRST_WORDS_LENGTH].decode(errors="ignore")
    return truncate_title(text, _MAX_FIRST_WORDS_LENGTH)
