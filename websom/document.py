"""The unit of indexing and retrieval."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple


class PositionalId(str):
    """An id that only numbers a text. Unlike other ids, it is not searchable."""

    __slots__ = ()


class Heading(NamedTuple):
    """The start of a section of a document.

    Attributes:
        offset: Where the section starts in the document's text, in characters.
        title: The heading, on one line. The text at `offset` usually starts with it.
        level: 1 for the broadest sections.
        anchor: The URL fragment of the section in an HTML file, without `#`.
    """

    offset: int
    title: str
    level: int = 1
    anchor: str = ""


@dataclass(frozen=True, slots=True)
class Document:
    """One searchable text.

    Attributes:
        id: Unique in its index, and never changed.
        text, title: The fields that the maps and the ranking read.
        metadata: Anything that JSON can hold, and dates. It can be filtered on.
        file: The path of the file that it was read from, relative to its source.
        pages: For a paged format, the offset in `text` at which each page starts.
        first_page: The number of the page at which `text` starts.
        headings: The sections of `text`, by ascending offset.
        parent: For a document cut by `split`, the id of the whole text.
        vector: A ready-made embedding, used instead of an encoder's.
    """

    id: str
    text: str
    title: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    file: str = ""
    pages: tuple[int, ...] = ()
    first_page: int = 1
    headings: tuple[Heading, ...] = ()
    parent: str = ""
    vector: Sequence[float] | None = field(default=None, compare=False, repr=False)
