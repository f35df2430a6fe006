"""The Markdown pages of the manual, and their fenced code blocks."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]

_CODE_BLOCK = re.compile(
    r"^(?:<!-- Not run as an example; see (?P<covered_by>\S+) -->\n)?"
    r"```(?P<language>\w*)\n(?P<code>.*?)^```$",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class CodeBlock:
    """A fenced code block.

    Attributes:
        line_number: The line of the page on which `code` starts.
        covered_by: For a block that is marked as not run, the file that checks its subject.
    """

    language: str
    code: str
    line_number: int
    covered_by: str | None


def read_page(page):
    return page.read_text(encoding="utf-8")


def read_prose(page):
    """Return the text of `page` without its code blocks."""
    return _CODE_BLOCK.sub("", read_page(page))


def read_code_blocks(page):
    text = read_page(page)
    return [
        CodeBlock(line_number=text.count("\n", 0, match.start("code")) + 1, **match.groupdict())
        for match in _CODE_BLOCK.finditer(text)
    ]
