"""Locate a removed passage whose content is unknown, by the gap that it left in its text.

A passage's id is only its number, which denotes another text once the splitter or the reader has
changed. The passages that were not removed still delimit it.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from websom.document import Document
from websom.sync.ingested_texts import IngestedDocument, IngestedText
from websom.sync.tombstones import hash_string, normalize_content

_ANCHOR_BYTES = 40  # the end of an adjacent passage that has changed elsewhere


class PassageGaps:
    """Aligns the live passages of a split text with its new version.

    Args:
        text: The new version, which is split too.
        live_passages: The committed passages of the same text.
    """

    def __init__(self, text: IngestedText, live_passages: list[Document]) -> None:
        self._old = {_get_passage_number(p): normalize_content(p.text) for p in live_passages}
        self._parts = {_get_passage_number(part.document): part for part in text.parts}
        id_prefix = text.first.id.rstrip("0123456789")
        self._numbers_by_id_hash = {
            hash_string(f"{id_prefix}{number}"): number
            for number in range(1, max(self._old, default=0) + 1)
        }
        # An unchanged passage was not ingested again, so the old one stands in for it.
        new = self._old | {number: part.content for number, part in self._parts.items()}
        self._new_numbers = sorted(new)
        contents = [new[number] for number in self._new_numbers]
        self._content = b"".join(contents)
        self._offsets = list(accumulate(map(len, contents), initial=0))
        self._spans: dict[int, tuple[int, int]] = {}  # of the old passages that were found
        stop = 0
        for number, content in sorted(self._old.items()):
            if (start := self._content.find(content, stop)) >= 0:
                stop = start + len(content)
                self._spans[number] = start, stop
        self._found_numbers = list(self._spans)

    @property
    def has_live_passages(self) -> bool:
        """Whether any passage of the text was not removed."""
        return bool(self._old)

    @property
    def is_aligned(self) -> bool:
        """Whether any live passage occurs in the new version."""
        return bool(self._spans)

    def find_parts(self, id_hash: int, max_passage_count: int | None) -> list[IngestedDocument]:
        """Return the new passages that overlap the gap of a removed one.

        Args:
            id_hash: The hash of the removed passage's id.
            max_passage_count: For an edited file, the length in passages to which a gap at the
                start or end of the text is cut, since the rest is new. Otherwise None.
        """
        number = self._numbers_by_id_hash.get(id_hash, len(self._numbers_by_id_hash) + 1)
        found = self._found_numbers
        index = bisect_left(self._found_numbers, number)
        start = self._spans[found[index - 1]][1] if index else 0
        stop = self._spans[found[index]][0] if index < len(found) else len(self._content)
        suffix = self._old.get(number - 1, b"")[-_ANCHOR_BYTES:]
        if (
            number - 1 not in self._spans
            and (offset := self._content.find(suffix, start, stop)) >= 0
        ):
            start = offset + len(suffix)
        prefix = self._old.get(number + 1, b"")[:_ANCHOR_BYTES]
        if (
            number + 1 not in self._spans
            and (offset := self._content.rfind(prefix, start, stop)) >= 0
        ):
            stop = offset
        if max_passage_count is not None:
            max_bytes = max_passage_count * max(map(len, self._old.values()))
            if start == 0:
                start = max(start, stop - max_bytes)
            elif stop == len(self._content):
                stop = min(stop, start + max_bytes)
        first = bisect_right(self._offsets, start) - 1
        end = bisect_left(self._offsets, stop)
        numbers = self._new_numbers[first:end] if start < stop else []
        return [self._parts[number] for number in numbers if number in self._parts]


def _get_passage_number(passage: Document) -> int:
    return int(passage.id.rpartition("#p")[2])
