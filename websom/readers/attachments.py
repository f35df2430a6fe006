"""Reads the files that a document contains: mail and PDF attachments, and embedded files."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial

from websom.readers.context import ReadContext, escape_unprintable
from websom.readers.dispatch import read_member
from websom.readers.path_filter import PathFilter, reserve_unique_name
from websom.readers.records import ReadItem

# A declared file name, and the content or, if that is unavailable, the cause.
type Attachment = tuple[str, bytes | str]


@cache
def _create_filter(ocr: bool) -> PathFilter:
    return PathFilter(ocr=ocr)


def reserve_attachment_name(declared_name: str, used_names: set[str]) -> str:
    """Return the printable base name of `declared_name`, made unique among `used_names`."""
    base_name = re.split(r"[/\\]", declared_name)[-1]
    return reserve_unique_name(escape_unprintable(base_name) or "attachment", used_names)


def read_attachments(
    context: ReadContext, attachments: Iterable[Attachment], date: str = ""
) -> Iterator[ReadItem]:
    """Read each attachment with the reader of its format.

    Args:
        context: The containing document.
        attachments: The attached files. A generator keeps only one of them in memory.
        date: The ISO 8601 date of attachments that declare none. The default is `context.date`.

    Yields:
        The items of each attachment, with the id `<context.name>/<name>`, and a Problem for each
        one that is left out.

    Raises:
        BudgetExceededError: The outermost file has exceeded its decompression budget.
    """
    path_filter = _create_filter(bool(context.options.ocr))
    used_names: set[str] = set()
    for declared_name, content in attachments:
        context.budget.count_member()
        name = reserve_attachment_name(declared_name, used_names)
        content = path_filter.check_file(name) or content
        if isinstance(content, str):
            yield context.derive_member_context(name).make_problem(content, failed=False)
        else:
            yield from read_member(context, name, len(content), date, partial(io.BytesIO, content))
