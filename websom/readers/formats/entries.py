"""Conversion of the entries of one file, such as notes or calendar events, to Documents."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from websom.readers.attachments import Attachment, read_attachments
from websom.readers.context import ReadContext, UnreadableError, escape_unprintable
from websom.readers.headings import StructuredText
from websom.readers.path_filter import reserve_unique_name
from websom.readers.records import ReadItem
from websom.readers.titles import truncate_title


class Entry(NamedTuple):
    """One document among those of a file. Its id is the file's name, "#" and `key`."""

    key: str
    title: str
    body: StructuredText
    metadata: dict[str, Any]
    attachments: Sequence[Attachment] = ()


def read_entries(context: ReadContext, entries: Iterable[Entry | str]) -> Iterator[ReadItem]:
    """Convert entries.

    Args:
        context: The file that contains the entries.
        entries: Each entry or, for a malformed one, an error message.

    Yields:
        A Document for each entry, the items of its attachments, and Problems.

    Raises:
        UnreadableError: The file has no entries.
    """
    used_keys: set[str] = set()
    blank_count = 0
    for entry in entries:
        context.on_begin(context.name, context.size)  # the timeout applies to each entry
        if isinstance(entry, str):
            yield context.make_problem(entry)
            continue
        key = reserve_unique_name(escape_unprintable(entry.key), used_keys)
        entry_context = context.derive_context(f"{context.name}#{key}")
        entry_context.date = entry.metadata.get("date") or context.date
        text, headings = entry.body
        if title := truncate_title(entry.title.strip() or text.strip().partition("\n")[0]):
            names = [name for name, _ in entry.attachments]
            metadata = entry.metadata | {"source": context.name, "attachments": names}
            document = entry_context.make_document(text, title, metadata, headings=headings)
            yield replace(document, title=title)  # "Presentation" is no placeholder for an event
        else:
            blank_count += 1
        yield from read_attachments(entry_context, entry.attachments)
    if blank_count:
        yield context.make_problem(f"entries without text: {blank_count:,}", failed=False)
    if not used_keys:
        raise UnreadableError("no entries", failed=False)
