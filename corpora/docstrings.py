"""Conversion of reStructuredText docstrings to plain text."""

import re
import textwrap
from itertools import batched

_HEADING = re.compile(r"^ *(\S[^\n]*)\n *(?:-{3,}|={3,}|~{3,}) *$", re.MULTILINE)
# Code, citations and cross-references say little about the documented object.
_EXCLUDED_SECTIONS = {"example", "examples", "references", "see also", "methods"}
_EXCLUDED_DIRECTIVE = re.compile(
    r"^( *)\.\. +(?:\[|_|(?:math|version\w+|plot|toctree|currentmodule|module|index|image)::)"
    r".*(?:\n(?:\1 +.*| *$))*",
    re.MULTILINE,
)
_REPLACEMENTS = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in [
        (r"^ *>>>.*(?:\n *\S.*)*", ""),  # a doctest and its output
        (r"^ *(?:\.\. +[\w-]+:: *|:[\w-]+:(?: \S+)? *$)", ""),  # a directive, or its option
        (r"%\(\w+\)s|\$\{?[A-Za-z_]{3,}\}?|^ *\{\w+\} *$", ""),  # a template placeholder
        (r" ?\[[\w-]+\]_", ""),  # a citation reference
        (r"(?::[\w-]+)+:(?=`)", ""),  # a role
        (r"`([^`<]+?)\s+<[^`>]+>`_*", r"\1"),  # a link's target
        (r"`+~?([^`]+)`+_{0,2}", r"\1"),  # backticks
        (r"(?<![\w*])(\*\*?)(\w[^*\n]*?)(?<=\S)\1(?![\w*])", r"\2"),  # emphasis
        (r"\\([A-Za-z]{2,})", r"\1"),  # a LaTeX command's backslash
        (r"::$", ":"),  # a literal block marker
        (r"^ *(?:For e|E)xamples?:\s*\Z", ""),  # the introduction of a removed doctest
        (r"^[-=+~| ]{4,}$| +$", ""),  # table borders and trailing spaces
    ]
]
_LIST_ITEM_START = re.compile(r"[-*] |\d+[.)] |[\w, *]+ : | *\S+ +--? ")
_MAX_UNWRAPPED_LENGTH = 45  # a line break after a longer line is assumed to be hard wrapping


def convert_docstring(docstring: str) -> str:
    """Return `docstring` with unwrapped paragraphs, and no markup, examples or references."""
    introduction, *headings_and_bodies = _HEADING.split(docstring)
    sections = [introduction] + [
        f"{heading}\n\n{textwrap.dedent(body)}"
        for heading, body in batched(headings_and_bodies, 2, strict=True)
        if heading.strip(" :").lower() not in _EXCLUDED_SECTIONS
    ]
    text = _EXCLUDED_DIRECTIVE.sub("", "\n\n".join(sections))
    for pattern, replacement in _REPLACEMENTS:
        text = pattern.sub(replacement, text)
    paragraphs = re.split(r"\n{2,}", text)
    return "\n\n".join(_unwrap_lines(paragraph) for paragraph in paragraphs if paragraph.strip())


def _unwrap_lines(paragraph: str) -> str:
    """Append a line to a long previous line of equal indentation, unless it starts a list item."""
    lines: list[str] = []
    previous_indent, previous_length = 0, 0
    for line in textwrap.dedent(paragraph).strip("\n").split("\n"):
        text = " ".join(line.split())
        indent = len(line) - len(line.lstrip())
        is_continuation = indent == previous_indent and previous_length > _MAX_UNWRAPPED_LENGTH
        if is_continuation and not _LIST_ITEM_START.match(text):
            ends_in_hyphen = re.search(r"\w-$", lines[-1][-2:])
            lines[-1] += text if ends_in_hyphen else f" {text}"
        else:
            lines.append(f"  {text}" if indent and lines else text)
        previous_indent = indent
        previous_length = len(line)
    return "\n".join(lines)
