"""The user's options for reading a source, and their validation."""

import codecs
from dataclasses import dataclass, fields

from websom.errors import InputError
from websom.validation import validate_int


@dataclass(frozen=True)
class ReadOptions:
    """The read options that an index stores for each source.

    Attributes:
        include: Glob patterns. If given, only matching files of a directory or archive are read.
        exclude: Glob patterns of files to skip. They take precedence over `include`.
        text: The columns that form the text. Empty means that they are inferred.
        title: The title column. None infers it, and "" means that there is none.
        id: The id column. None infers it, and "" means that there is none.
        drop: The columns to omit.
        split: Split longer texts into passages of at most this many words.
        encoding: The encoding of text files and tables. None detects it.
        day_first: Whether 01/02/2024 is in February, for columns where the order is ambiguous.
        ocr: The tesseract languages to read scans in, such as "deu+eng". None disables OCR.

    Raises:
        InputError: An option has the wrong type, `encoding` is unknown, or a used column is
            dropped.
    """

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    title: str | None = None
    id: str | None = None
    drop: tuple[str, ...] = ()
    split: int | None = None
    encoding: str | None = None
    day_first: bool | None = None
    ocr: str | None = None

    def __post_init__(self) -> None:
        for name in ("include", "exclude", "text", "drop"):
            object.__setattr__(self, name, _validate_string_list(name, getattr(self, name)))
        for name in ("title", "id", "encoding", "ocr"):
            if not isinstance(value := getattr(self, name), str | None):
                raise InputError(f"{name} must be a string, got {value!r}")
        if self.split is not None:
            object.__setattr__(self, "split", validate_int("split", self.split))
        if not isinstance(self.day_first, bool | None):
            raise InputError(f"day_first must be True or False, got {self.day_first!r}")
        if self.encoding is not None:
            _validate_encoding(self.encoding)
        if conflicts := set(self.drop) & {*self.text, self.title, self.id}:
            raise InputError(f"the column {min(conflicts)!r} cannot be both used and dropped")

    def __repr__(self) -> str:
        """Omit `ocr` unless it is set: stored content hashes of large files include this text."""
        names = (field.name for field in fields(self) if field.name != "ocr" or self.ocr)
        return f"ReadOptions({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def _validate_string_list(name: str, value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    values = (value,) if isinstance(value, str) else value
    if isinstance(values, list | tuple) and all(isinstance(item, str) and item for item in values):
        return tuple(values)
    raise InputError(f"{name} must be a list of non-empty strings, got {value!r}")


def _validate_encoding(encoding: str) -> None:
    try:
        "a".encode(codecs.lookup(encoding).name)  # rejects bytes-to-bytes codecs such as base64
    except LookupError, ValueError:
        raise InputError(f"encoding must name a text encoding, got {encoding!r}") from None
