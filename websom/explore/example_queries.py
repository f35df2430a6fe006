"""Example queries for the start page, drawn from the collection."""

from collections.abc import Iterable, Iterator
from itertools import islice

import regex

from websom.explore.selection import Selection
from websom.explore.topics import Topic

_MAX_EXAMPLE_QUERIES = 5
_MAX_EXAMPLE_LENGTH = 56
_CANDIDATES_PER_TOPIC = 60
# 4 to 9 alphabetic words, optionally ending in a question mark.
_EXAMPLE_PATTERN = regex.compile(r"(?:\p{L}[\p{L}\p{M}'’-]*,? ){3,8}\p{L}[\p{L}\p{M}]*\??")


def select_example_queries(topics: Iterable[tuple[Topic, Selection]]) -> list[str]:
    """Return up to 5 queries, each from another of `topics`, which come with their documents."""
    return list(dict.fromkeys(islice(_iter_example_queries(topics), _MAX_EXAMPLE_QUERIES)))


def _iter_example_queries(topics: Iterable[tuple[Topic, Selection]]) -> Iterator[str]:
    """Yield a typical title for each topic that has one, then the other topics' keywords."""
    keyword_queries = []
    for topic, selection in topics:
        keywords = set(" ".join(topic.keywords).casefold().split())
        request = selection.build_centroid_request(_CANDIDATES_PER_TOPIC)
        titles = (hit.title for hit in selection.searcher.search(request))
        if title := next((title for title in titles if _is_example(title, keywords)), None):
            yield title
        elif topic.keywords:
            keyword_queries.append(", ".join(topic.keywords[:4]))
    yield from keyword_queries


def _is_example(title: str, keywords: set[str]) -> bool:
    """Return whether `title` is a short natural-language phrase with one of the `keywords`."""
    if len(title) > _MAX_EXAMPLE_LENGTH or title.isupper() or not _EXAMPLE_PATTERN.fullmatch(title):
        return False
    return not keywords.isdisjoint(title.casefold().split())
