"""Finds the headings of Markdown and reStructuredText.

The patterns start with a newline, which is much faster to scan for than `^`. They are matched
against the text with a newline prepended, so a match starts at the offset of its line in the text.
"""

import re
from collections.abc import Iterator

from websom.document import Heading
from websom.readers.headings import create_heading

_MARKDOWN_BLOCK = re.compile(
    r"""\n(?:
        [ ]{0,3}(?P<hashes>\#{1,6})[ \t]+(?P<atx>.*)
      | [ ]{0,3}(?P<underline>={2,}|-{2,})[ \t]*$
      # A code fence, also in a list item, and a comment. If unclosed, they extend to the end.
      | [ \t]*+(?:(?:[-*+]|\d+[.)])[ ]+)?(?P<fence>`{3,}+(?!.*`)|~{3,}+)
        (?s:.*?)(?:\n[ \t]*+(?P=fence)[`~]*+[ \t]*$|\Z)
      | [ ]{0,3}<!--(?s:.*?)(?:-->|\Z)
    )""",
    re.MULTILINE | re.VERBOSE,
)
# Indented code, a list item, a quote, a table row, an ATX heading, a fence or an HTML tag.
_NON_PARAGRAPH_LINE = re.compile(r" {4}|\t| *(?:[-*+] |\d+[.)] |[>|#<]|```|~~~)")
_MARKDOWN_INLINE_MARKUP = re.compile(
    r"!\[[^\]]*\]|\]\([^)]*\)|(?<=\])\([^)]*\)|<[^>]*>|\{#.*\}|[*`\[]|\s#+\s*$"
)
_RST_ADORNMENT = re.compile(r"\n([!-/:-@\[-`{-~])\1++(?=[ \t]*$)", re.MULTILINE)
_RST_INLINE_MARKUP = re.compile(r":[\w:-]{1,30}:(?=`)| <[^<>]*>(?=`)|`_*(?!\w)|`|\*\*")
# Docutils accepts an underline that is shorter than its title from this length on.
_MIN_SHORT_UNDERLINE_CHARS = 4
_MAX_LINE_CHARS = 1000
_ALPHANUMERIC = re.compile(r"[^\W_]")


def find_markdown_headings(text: str) -> Iterator[Heading]:
    """Yield the ATX and setext headings outside code blocks, without inline markup."""
    for match in _MARKDOWN_BLOCK.finditer("\n" + text):
        if match["hashes"]:
            offset = match.start()
            title = match["atx"]
            level = len(match["hashes"])
        elif match["underline"]:
            offset, title = _get_previous_line(text, match.start())
            level = 1 if match["underline"][0] == "=" else 2
            # Dashes below several lines are usually meant as a rule, or they end front matter.
            line_above = _get_previous_line(text, offset)[1].strip()
            is_rule = level == 2 and line_above and not line_above.startswith(("#", "=", "```"))
            if is_rule or _NON_PARAGRAPH_LINE.match(title):
                continue
        else:
            continue
        title = _MARKDOWN_INLINE_MARKUP.sub("", title[:_MAX_LINE_CHARS])
        if _ALPHANUMERIC.search(title):
            yield create_heading(offset, title, level)


def find_rst_headings(text: str) -> Iterator[Heading]:
    """Yield the section titles. Adornment styles get their levels in order of first use."""
    level_by_style: dict[tuple[str, bool], int] = {}
    previous_end = 0
    for match in _RST_ADORNMENT.finditer("\n" + text):
        underline = match[0][1:]
        offset, title = _get_previous_line(text, match.start())
        if not _ALPHANUMERIC.search(title):
            continue
        offset_above, line_above = _get_previous_line(text, offset)
        follows_heading = offset_above < previous_end
        has_overline = line_above.rstrip() == underline and not follows_heading
        starts_block = follows_heading or not line_above.strip() or line_above.startswith("..")
        if not has_overline and (title[0].isspace() or not starts_block):
            continue
        if len(underline) < min(len(title.strip()), _MIN_SHORT_UNDERLINE_CHARS):
            continue
        level = level_by_style.setdefault((match[1], has_overline), len(level_by_style) + 1)
        previous_end = match.end() - 1
        title = _RST_INLINE_MARKUP.sub("", title[:_MAX_LINE_CHARS])
        yield create_heading(offset_above if has_overline else offset, title, level)


def _get_previous_line(text: str, line_start: int) -> tuple[int, str]:
    """Return the offset and the content of the line before `line_start`, or (0, "")."""
    end = max(line_start - 1, 0)
    start = text.rfind("\n", 0, end) + 1
    return start, text[start:end]
