"""Title inference for files that declare no usable title."""

import re

_MAX_TITLE_CHARS = 200
_MAX_FIRST_LINE_CHARS = 80
_HEAD_CHARS = 4000
_MAX_UNDERLINE_OFFSET = 1000
# Default values that editors and print drivers write into the title property.
_PLACEHOLDER_TITLE = re.compile(
    r"[(<\[]?(unknown|anonymous|none|null|unspecified|no title|(document |paper )?title"
    r"|(word |scanned |new )?(do[ck]ument|image)o?|scan|(powerpoint[ -])?pr[eéä]sentation|slide"
    r"|folie|(book|sheet|layout) ?\d"
    r"|(untitled|unnamed)( (document|spreadsheet|presentation|form|drawing))?"
    r"|unbenannt|ohne titel|sans titre|sin título|senza titolo|sem título|без названия|無題)"
    r"[ \d_-]*[)>\]]?|.*\(use style:.*|(insert|type|enter|click to add) (your |the )?title( here)?"
    r"|microsoft (word|powerpoint|excel) - .*|about:blank|(\S+|[a-z]:\\.*)"
    r"\.(docx?|pptx?|xlsx?|pdf|dvi|tex|indd|qx[dp]|od[tpsg]|rtf|e?ps|cdr|pub|tiff?|jpe?g|png)",
    re.IGNORECASE,
)
_HEADING_UNDERLINE = re.compile(r"\n *([=\-~*#^])\1{2,} *$", re.MULTILINE)
_STANDALONE_LINE = re.compile(r"\s*(\w.{1,98}[^\s.,:;])[ \t]*\n[ \t]*\n")
_LINE_WITH_WORDS = re.compile(r"^[^\w\n]*(\w.*[^\W\d]{3}.*)", re.MULTILINE)
_SUFFIXES = re.compile(r"(\.(rst|md|tar))?\.[a-z][a-z0-9]{0,7}(\.(gz|bz2|xz))?$", re.IGNORECASE)
# A word of at least three letters that no scanner or camera generated, or a CJK character.
_DESCRIPTIVE_STEM = re.compile(
    r"(?<![^\W\d_])(?!scan|img|doc\d|file\d)[^\W\d_]{3}|[^\x00-\u2e7f]", re.IGNORECASE
)


def choose_title(declared_title: str, text: str, file_name: str) -> str:
    """Return the first usable of: `declared_title`, a heading, the file name, the first line."""
    declared_title = " ".join(declared_title.split())
    if declared_title and not _PLACEHOLDER_TITLE.fullmatch(declared_title):
        return truncate_title(declared_title)
    head = text[:_HEAD_CHARS]
    if heading := _STANDALONE_LINE.match(head):
        return truncate_title(heading[1])
    for underline in _HEADING_UNDERLINE.finditer(head, 0, _MAX_UNDERLINE_OFFSET):
        underlined = head[: underline.start()].rpartition("\n")[2].strip()
        if underlined[:1].isalnum():
            return truncate_title(underlined)
    base_name = file_name.rpartition("/")[2]
    stem = _SUFFIXES.sub("", base_name).replace("_", " ").strip() or base_name
    if not _DESCRIPTIVE_STEM.search(stem) and (first_line := _LINE_WITH_WORDS.search(head)):
        return truncate_title(first_line[1], _MAX_FIRST_LINE_CHARS)
    return stem


def truncate_title(title: str, max_chars: int = _MAX_TITLE_CHARS) -> str:
    """Return `title` on one line, cut at a word boundary if it exceeds `max_chars`."""
    title = " ".join(title.split())
    return title if len(title) <= max_chars else title[:max_chars].rsplit(" ", 1)[0] + "…"
