"""The input and output records of the readers."""

from enum import Enum, auto
from typing import Any, NamedTuple, Self

from websom.document import Document
from websom.readers.options import ReadOptions


class SourceFile(NamedTuple):
    """A file to read.

    Attributes:
        path: The absolute path.
        name: The POSIX path relative to the source.
        size: The size in bytes.
        mtime_ns: The modification time in nanoseconds.
    """

    path: str
    name: str
    size: int
    mtime_ns: int


class InputSplit(NamedTuple):
    """A unit of work: a file, or a byte range of one that can be parsed independently.

    Attributes:
        file: The file to read.
        options: The read options of its source.
        is_explicit: The user gave this file itself as the source, not its directory.
        text_bytes: The estimated size of the extracted text.
        format: The format name, or "" if it must be detected from the content.
        start: The first byte of the range.
        stop: The end of the range, or None for the whole file.
    """

    file: SourceFile
    options: ReadOptions
    is_explicit: bool
    text_bytes: int
    format: str = ""
    start: int = 0
    stop: int | None = None


class ProblemReason(Enum):
    """The classes of problem that code must distinguish. `Problem.cause` is only for display."""

    NOT_TEXT = auto()  # the file itself, not one of its members, is binary in an unknown format
    DELETED = auto()  # mail that its client marks as deleted: the file, or messages in it
    OTHER = auto()


class _ProblemTuple(NamedTuple):
    file: str
    cause: str
    failed: bool


class Problem(_ProblemTuple):
    """Content that was not read. It unpacks and compares as `(file, cause, failed)`.

    Attributes:
        file: The path of the file, relative to its source.
        cause: A one-line description.
        failed: True if reading failed, False if the content was skipped on purpose.
        reason: The machine-readable class of the problem. It is not an element of the tuple.
    """

    reason = ProblemReason.OTHER

    def __new__(
        cls, file: str, cause: str, failed: bool = True, reason: ProblemReason = ProblemReason.OTHER
    ) -> Self:
        problem = super().__new__(cls, file, cause, failed)
        problem.reason = reason
        return problem


class Note(NamedTuple):
    """An inference that a reader made about `file`, such as which column is the title."""

    file: str
    text: str


ReadItem = Document | Problem | Note


class _MutableDocument:
    __slots__ = Document.__slots__


def create_document(id: str, text: str, title: str, metadata: Any, file: str) -> Document:
    """Create a Document, five times as fast as the constructor of the frozen dataclass."""
    document: Any = _MutableDocument()
    document.id, document.text, document.title = id, text, title
    document.metadata, document.file, document.pages = metadata, file, ()
    document.first_page, document.headings, document.parent, document.vector = 1, (), "", None
    document.__class__ = Document
    return document  # type: ignore[no-any-return]
