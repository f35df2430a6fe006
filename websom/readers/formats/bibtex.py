"""Reader for BibTeX and BibLaTeX, with conversion of LaTeX markup to Unicode."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import IO, Any

from bibtexparser.entrypoint import parse_string
from bibtexparser.model import Entry
from pylatexenc.latex2text import LatexNodes2Text

from websom.readers.context import ReadContext
from websom.readers.formats.bibliography import read_references
from websom.readers.formats.export_note import NOTE_COLUMN
from websom.readers.records import ReadItem
from websom.readers.tabular.columns import Row
from websom.readers.tabular.rows import NumberedRow

VERBATIM_FIELDS = ("url", "doi", "file", "eprint", "pdf", NOTE_COLUMN)
LITERAL_COMMANDS = {
    "textbackslash": "\\",
    "textbraceleft": "{",
    "textbraceright": "}",
    "textasciitilde": "~",
    "textasciicircum": "^",
}

_LITERAL_COMMAND = re.compile(rf"\\({'|'.join(LITERAL_COMMANDS)})(?:\{{\}}|\b ?)")
# During conversion, a literal is a private-use character, so that it is not taken for markup.
_PLACEHOLDERS = {name: chr(0x10FF00 + ord(text)) for name, text in LITERAL_COMMANDS.items()}
_LITERALS = str.maketrans({_PLACEHOLDERS[name]: text for name, text in LITERAL_COMMANDS.items()})
# Inline math, or a command with its arguments. pylatexenc is too slow to run on whole fields.
_LATEX_FRAGMENT = re.compile(
    r"\$[^$\s][^$]{0,200}(?<![\s\\])\$(?!\d)"
    r"|\\(?:[`'^\"~=.] ?(?:\\?[A-Za-z])?|[cvuHkr] [A-Za-z]|[A-Za-z]+ ?|[^A-Za-z])"
    r"(?:\{(?:[^{}]|\{[^{}]*\})*+\})*"
)
_NAME_SEPARATOR = re.compile(r"\s+and\s+(?![^{]*\})")  # "and" outside braces
_latex_converter = LatexNodes2Text()
# Parse errors are reported as Problems, so bibtexparser must not print them too.
logging.getLogger("bibtexparser").addHandler(logging.NullHandler())


def read_bibtex(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Read a BibTeX file.

    Args:
        context: The file that is being read.
        stream: Its content.

    Yields:
        A Document for each entry, Notes, and a Problem for each malformed entry.

    Raises:
        DecodingError: The content is binary.
        InputError: The file was given explicitly, and lacks a column that an option names.
        UnreadableError: The file has no entries, or lacks such a column.
    """
    text, notes = context.read_text(stream)
    yield from notes
    yield from read_references(context, _parse_entries(text))


def _parse_entries(text: str) -> Iterator[NumberedRow]:
    library = parse_string(text)
    failed_block_ids = {id(block) for block in library.failed_blocks}
    for block in library.blocks:
        line_number = (block.start_line or 0) + 1
        # An entry with a duplicate key or field fails, but its block still contains the entry.
        entry: Any = getattr(block, "ignore_error_block", None) or block
        if isinstance(entry, Entry):
            yield line_number, _convert_entry(entry, has_value_delimiters=entry is not block)
        elif id(block) in failed_block_ids and entry is block:
            yield line_number, "not a valid BibTeX entry; a brace or a comma may be missing"


def _convert_entry(entry: Entry, has_value_delimiters: bool) -> Row:
    """Convert an entry to a row. The values of a failed entry retain their braces or quotes."""
    fields = [(field.key.lower(), " ".join(str(field.value).split())) for field in entry.fields]
    if has_value_delimiters:
        fields = [(name, v[1:-1] if v[:1] + v[-1:] in ('""', "{}") else v) for name, v in fields]
    return convert_fields(entry.entry_type.lower(), entry.key, fields)


def convert_fields(entry_type: str, key: str, fields: Iterable[tuple[str, str]]) -> Row:
    """Return the row of an entry with these (lowercase name, one line of LaTeX) fields."""
    row: Row = {"citekey": key, "type": entry_type}
    for name, value in fields:
        if not value:
            continue
        if name in ("author", "editor"):
            row[name] = [_convert_latex(person) for person in _NAME_SEPARATOR.split(value)]
        elif name == "keywords":
            keywords = map(str.strip, re.split("[,;]", _convert_latex(value)))
            row[name] = [keyword for keyword in keywords if keyword]
        else:
            # These two names would take precedence over "citekey" as the id column.
            column = f"bibtex {name}" if name in ("id", "key") else name
            row[column] = value if name in VERBATIM_FIELDS else _convert_latex(value)
    return row


def _convert_latex(value: str) -> str:
    value = value.replace("---", "—").replace("--", "–")
    if "\\" in value or "$" in value:
        value = _LITERAL_COMMAND.sub(lambda match: _PLACEHOLDERS[match[1]], value)
        value = _LATEX_FRAGMENT.sub(lambda match: _convert_fragment(match[0]), value)
    return value.replace("{", "").replace("}", "").replace("~", " ").translate(_LITERALS)


@lru_cache(4096)
def _convert_fragment(latex: str) -> str:
    escaped = re.sub(r"(?<!\\)([%&])", r"\\\1", latex)  # an unescaped % would start a comment
    text: str = _latex_converter.latex_to_text(escaped)
    if text.strip() or not latex[1:2].isalpha():
        return text
    # pylatexenc drops an unknown command. Keep its argument, or a capitalized name like \BibTeX.
    command, _, argument = latex[1:].partition("{")
    return argument or (command if command[0].isupper() else "")
