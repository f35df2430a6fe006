"""The context that each format's reader receives, and the errors that it raises."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import accumulate
from typing import IO, Any

from websom.core.encoding import decode_text, detect_encoding
from websom.document import Document, Heading
from websom.errors import InputError, WebsomError
from websom.readers import limits
from websom.readers.headings import BLOCK_SEPARATOR
from websom.readers.options import ReadOptions
from websom.readers.records import Note, Problem, ProblemReason, create_document
from websom.readers.titles import choose_title

# Receives the name and the size in bytes of a file or member that is about to be parsed.
BeginCallback = Callable[[str, int], None]

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\ud800-\udfff]")


class UnreadableError(WebsomError):
    """The rest of a file is not read. The arguments become the attributes of its Problem."""

    def __init__(
        self, cause: str, failed: bool = True, reason: ProblemReason = ProblemReason.OTHER
    ) -> None:
        super().__init__(cause)
        self.failed = failed
        self.reason = reason


class BudgetExceededError(UnreadableError):
    """The outermost file has exceeded its decompression budget, which aborts all its members."""


def escape_unprintable(text: str) -> str:
    """Return one line of valid Unicode, with control characters and undecodable bytes escaped."""
    return text if text.isprintable() else _UNPRINTABLE.sub(_escape_character, text)


def _escape_character(match: re.Match[str]) -> str:
    code = ord(match[0])
    is_byte = code < 0x100 or code >> 8 == 0xDC  # surrogateescape maps a byte to U+DCxx
    return f"\\x{code & 0xFF:02x}" if is_byte else f"\\u{code:04x}"


def format_timestamp(seconds: float) -> str:
    """Return the ISO 8601 UTC date of a Unix timestamp, or "" if it is out of range."""
    try:
        return datetime.fromtimestamp(seconds, UTC).date().isoformat()
    except OverflowError, OSError, ValueError:
        return ""


def check_size(size: int, max_size: int) -> None:
    """Raise UnreadableError if `size` exceeds `max_size`. Both are in bytes."""
    if size > max_size:
        raise UnreadableError(
            f"too large: the limit for this format is {max_size // limits.MB:,} MB"
        )


def join_pages(pages: Sequence[str]) -> tuple[str, tuple[int, ...]]:
    """Return the concatenated text of `pages`, and the start offset of each page in it."""
    lengths = (len(page) + len(BLOCK_SEPARATOR) for page in pages[:-1])
    return BLOCK_SEPARATOR.join(pages), tuple(accumulate(lengths, initial=0))


class DecompressionBudget:
    """Guards against decompression bombs: bounds the bytes and members that one file yields."""

    def __init__(self, compressed_size: int) -> None:
        self._total_bytes = self._remaining_bytes = max(
            limits.MIN_DECOMPRESSION_BUDGET, limits.MAX_COMPRESSION_RATIO * compressed_size
        )
        self._member_count = 0

    def check(self, size: int) -> None:
        """Raise BudgetExceededError if fewer than `size` bytes remain."""
        if size > self._remaining_bytes:
            raise BudgetExceededError(
                f"decompresses to over {self._total_bytes // limits.MB:,} MB, more than "
                f"{limits.MAX_COMPRESSION_RATIO} times its size; if you trust it, extract it first"
            )

    def consume_bytes(self, size: int) -> None:
        """Subtract `size` bytes, or raise BudgetExceededError."""
        self.check(size)
        self._remaining_bytes -= size

    def count_member(self) -> None:
        """Count one archive member, or raise BudgetExceededError."""
        self._member_count += 1
        if self._member_count > limits.MAX_MEMBER_COUNT:
            raise BudgetExceededError(
                f"contains over {limits.MAX_MEMBER_COUNT:,} files; extract it first"
            )


@dataclass(slots=True)
class ReadContext:
    """The state of reading one file, archive member or mail attachment.

    Attributes:
        file: The name of the file on disk; "" for standard input and Python objects.
        name: `file`, followed by the path of the member. Document ids derive from it.
        options: The read options of the source.
        is_explicit: The user gave this file itself as the source, so malformed JSON is fatal.
        format: The format name, or "" until it is detected.
        size: The size in bytes.
        date: The ISO 8601 modification date, or "".
        budget: The decompression budget, shared by a file and all its members.
        start: The first byte to read, as in `InputSplit`.
        stop: The end of the byte range, or None for the whole file.
        depth: The number of enclosing archives and mail messages.
        on_begin: Called before each member is parsed, so that a crash or a timeout can be
            attributed to that member. It may raise UnreadableError to skip the member.
    """

    file: str
    name: str
    options: ReadOptions
    is_explicit: bool
    format: str = ""
    size: int = 0
    date: str = ""
    budget: DecompressionBudget = field(default_factory=lambda: DecompressionBudget(0))
    start: int = 0
    stop: int | None = None
    depth: int = 0
    on_begin: BeginCallback = lambda name, size: None

    def derive_context(self, name: str) -> ReadContext:
        """Return the context of one document in this file, such as a message of a mailbox."""
        return ReadContext(
            self.file,
            name,
            self.options,
            is_explicit=False,
            format=self.format,
            size=self.size,
            budget=self.budget,
            depth=self.depth,
            on_begin=self.on_begin,
        )

    def derive_member_context(self, member_name: str) -> ReadContext:
        """Return the context of an archive member or an attachment."""
        member = self.derive_context(f"{self.name}/{member_name}")
        member.depth += 1
        return member

    def read_text(self, stream: IO[bytes], declared: str | None = None) -> tuple[str, list[Note]]:
        """Read and decode all of `stream`, whose content declares the charset `declared`, if any.

        Returns:
            The normalized text, and the notes from `make_encoding_notes`.

        Raises:
            DecodingError: The content is binary, or its encoding cannot be detected.
        """
        content = stream.read()
        encoding = detect_encoding(content, self.options.encoding, declared)
        return decode_text(content, encoding), self.make_encoding_notes(encoding)

    def make_encoding_notes(self, encoding: str) -> list[Note]:
        """Return a note if `encoding` is a legacy encoding. Unicode is unambiguous."""
        if self.options.encoding or encoding.startswith(("ascii", "utf")):
            return []
        return [self.make_note(f"read as {encoding}; --encoding overrides that")]

    def make_document(
        self,
        text: str,
        title: str = "",
        metadata: Mapping[str, Any] | None = None,
        pages: tuple[int, ...] = (),
        headings: tuple[Heading, ...] = (),
    ) -> Document:
        """Create the Document for a whole file.

        Args:
            text: The extracted text.
            title: The title that the file declares, if any.
            metadata: The file's own fields. They override `source`, `type` and `date`.
            pages: The start offset of each page in `text`.
            headings: The headings of `text`, by ascending offset.

        Returns:
            A Document whose id is `name`.

        Raises:
            UnreadableError: Both `text` and `title` are blank.
        """
        if (not text or text.isspace()) and not title.strip():
            raise UnreadableError("no text", failed=False)
        fields: dict[str, Any] = {"source": self.name, "type": self.format}
        for name, value in (("date", self.date), *(metadata or {}).items()):
            if value not in ("", None, []):
                fields[name] = value
        title = choose_title(title, text, self.name)
        document = create_document(self.name, text, title, fields, self.file)
        return replace(document, pages=pages, headings=headings) if pages or headings else document

    def make_note(self, text: str) -> Note:
        """Create a Note on this file. For a member, `text` is prefixed with its path."""
        return Note(self.file or self.name, self._prefix_member_path(text))

    def make_problem(
        self, cause: str, failed: bool = True, reason: ProblemReason = ProblemReason.OTHER
    ) -> Problem:
        """Create a Problem on this file. For a member, `cause` is prefixed with its path."""
        if self.depth:
            reason = ProblemReason.OTHER  # a reason describes the outermost file
        return Problem(self.file or self.name, self._prefix_member_path(cause), failed, reason)

    def report_malformed(self, location: str, cause: str) -> Problem:
        """Report malformed content in a collection of records.

        Args:
            location: The position in the file, such as "line 7", or "".
            cause: What is wrong there.

        Returns:
            A Problem, if the file was found in a directory or an archive.

        Raises:
            InputError: The user gave this file itself as the source.
        """
        if self.is_explicit:
            full_location = ", ".join(filter(None, (self.name, location)))
            raise InputError(escape_unprintable(f"{full_location}: {cause}"))
        return self.make_problem(f"{location}: {cause}" if location else cause)

    def _prefix_member_path(self, text: str) -> str:
        member_path = self.name[len(self.file) + 1 :] if self.depth else ""
        return escape_unprintable(f"{member_path}: {text}" if member_path else text)
