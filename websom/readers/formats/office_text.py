"""Text normalization that the readers of office documents share."""

import re

from websom.readers.headings import StructuredText, resolve_heading_markers

# Like heading markers, these delimiters are noncharacters.
SUPERSCRIPT_START, SUPERSCRIPT_END = "\ufdd2", "\ufdd3"

_SUPERSCRIPT = re.compile("\ufdd2([^\ufdd2\ufdd3]*)\ufdd3(?=(\\w?))")
# Superscripts that are part of their word: 1st, XIXe, Mme, km2 and Ca2+.
_ATTACHED_SUPERSCRIPT = re.compile(
    r"(?:(?:\d|\b[IVX]+|\b[A-Zn])\ufdd2[^\W\dA-Z_]{1,4}"
    r"|\b(?:[kdcmµμn]m|ft|[^\W\d_])\ufdd2[23]|\b[A-Z][a-z]?\ufdd2\d?[-+\u2212])\s*\Z"
)
_MAX_BASE_CHARS = 8
_BLANK_LINES = re.compile(r"\n\s*\n")
_WORD = re.compile(r"[^\W\d_]+")


def resolve_markers(marked_text: str) -> StructuredText:
    """Collapse the blank lines of `marked_text`, and resolve its superscripts and headings.

    A superscript becomes a separate word, so that a citation mark does not alter the word before.
    """
    text = marked_text.replace(SUPERSCRIPT_END + SUPERSCRIPT_START, "")
    text = _SUPERSCRIPT.sub(_separate_superscript, text)
    text = text.replace(SUPERSCRIPT_START, "").replace(SUPERSCRIPT_END, "")
    return resolve_heading_markers(_BLANK_LINES.sub("\n\n", text).strip())


def has_header_content(text: str, *, has_page_number: bool) -> bool:
    """Return whether the `text` of a header or footer has more words than "Page 1 of 2"."""
    return len(_WORD.findall(text)) > (2 if has_page_number else 0)


def _separate_superscript(match: re.Match[str]) -> str:
    superscript, next_character = match.groups()
    base = match.string[max(match.start() - _MAX_BASE_CHARS, 0) : match.start()]
    if _ATTACHED_SUPERSCRIPT.search(base + SUPERSCRIPT_START + superscript):
        return superscript
    prefix = " " if base[-1:].isalnum() and superscript[:1].isalnum() else ""
    return prefix + superscript + (" " if next_character and superscript[-1:].strip() else "")
