"""Access to a zip container of XML parts, the basis of DOCX, PPTX, OpenDocument and EPUB."""

import posixpath
import zipfile
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from typing import IO, Any
from urllib.parse import unquote

from lxml import etree

from websom.readers import limits
from websom.readers.context import BudgetExceededError, ReadContext, UnreadableError, check_size
from websom.readers.records import Problem
from websom.readers.tabular.dates import parse_property_date

OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # the container of legacy and of encrypted Office files

_MAX_PART_BYTES = 2 * limits.MAX_TEXT_BYTES
_XML_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True)


class Package:
    """A zip container whose part names are case-insensitive.

    Args:
        context: Supplies the decompression budget.
        stream: The seekable content.

    Attributes:
        problems: A Problem for each secondary part that could not be parsed.

    Raises:
        UnreadableError: The content is an OLE file.
    """

    def __init__(self, context: ReadContext, stream: IO[bytes]) -> None:
        if stream.read(len(OLE_MAGIC)) == OLE_MAGIC:
            raise UnreadableError("encrypted, or a legacy Office format with a modern suffix")
        self._context = context
        self.problems: list[Problem] = []
        self._zip_file = zipfile.ZipFile(stream)
        self._info_by_name = {
            info.filename.replace("\\", "/").lower(): info for info in self._zip_file.filelist
        }

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._info_by_name

    def read_part(self, name: str) -> bytes:
        """Return the content of a part. Raises UnreadableError if it is missing or too large."""
        if name not in self:
            raise UnreadableError(f"damaged: its part {name} is missing")
        info = self._info_by_name[name.lower()]
        self._context.budget.consume_bytes(info.file_size)
        check_size(info.file_size, _MAX_PART_BYTES)
        with self._zip_file.open(info) as part:
            return part.read(info.file_size)  # never more than the declared size

    def read_part_tail(self, name: str) -> bytes:
        """Return at least the last megabyte of an existing part of any size, in constant memory."""
        return b"".join(deque(self._iter_blocks(name), maxlen=2))

    def contains_bytes(self, name: str, substrings: Collection[bytes]) -> bool:
        """Return whether an existing part has one of the short `substrings`, in constant memory."""
        window = b""
        for block in self._iter_blocks(name):
            window = window[-max(map(len, substrings)) :] + block
            if any(substring in window for substring in substrings):
                return True
        return False

    def read_embedded_file(self, name: str) -> tuple[str, bytes | str]:
        """Return `name` and the content of that part or, if it is unavailable, the cause."""
        if name not in self:
            return name, "missing embedded files"
        if self._info_by_name[name.lower()].file_size > _MAX_PART_BYTES:
            return name, f"embedded files of over {_MAX_PART_BYTES // limits.MB} MB"
        return name, self.read_part(name)

    def parse_optional_part(self, name: str) -> Any:
        """Return the root of a secondary part. If it is unreadable, add to `problems` instead.

        Returns:
            The root element, or an empty element if the part is missing or unreadable.
        """
        try:
            if name in self:
                return self.parse_part(name)
        except BudgetExceededError:
            raise
        except etree.XMLSyntaxError, zipfile.BadZipFile, zlib.error, UnreadableError:
            defect = "is binary" if name.endswith(".bin") else "is damaged or too large"  # in XLSB
            cause = f"its part {name} {defect}"
            self.problems.append(self._context.make_problem(cause, failed=False))
        return etree.Element("empty")

    def parse_part(self, name: str) -> Any:
        """Return the root element of an XML part. Entities are not resolved."""
        return etree.fromstring(self.read_part(name).lstrip(), _XML_PARSER)

    def read_properties(self, name: str) -> tuple[str, dict[str, str]]:
        """Return the title and the metadata (author, date) from an optional Dublin Core part."""
        root = self.parse_optional_part(name)

        def find_first_text(*tags: str) -> str:
            texts = ((root.findtext(f".//{{*}}{tag}") or "").strip() for tag in tags)
            return next(filter(None, texts), "")

        author = find_first_text("initial-creator", "creator")
        date = parse_property_date(find_first_text("date", "modified", "created", "creation-date"))
        return find_first_text("title"), {"author": author, "date": date}

    def _iter_blocks(self, name: str) -> Iterator[bytes]:
        with self._zip_file.open(self._info_by_name[name.lower()]) as part:
            while block := part.read(limits.MB):
                yield block


def resolve_part_name(base_part: str, reference: str) -> str:
    """Return the name of the part that the URI `reference` in `base_part` points to."""
    target = unquote(reference.partition("#")[0])
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(base_part), target)).lstrip("/")
