"""Divide the input into shards. They depend on the files alone, never on the worker count."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from websom.indexing.report import ProgressTracker
from websom.readers import InputSplit, ReadItem, read_splits
from websom.sync.change_detection import ChangedFile

MIN_SHARD_BYTES = 2**21
MAX_SHARD_BYTES = 2**26
TARGET_SHARD_COUNT = 4  # unless that violates one of the two bounds
DOCUMENT_OVERHEAD_BYTES = 256  # added to each text's size, which also bounds a shard's doc count


class Shard(NamedTuple):
    """The input of one ingest task."""

    source_ids: list[int]  # of each split
    splits: list[InputSplit]

    @property
    def text_bytes(self) -> int:
        """The estimated amount of text."""
        return sum(split.text_bytes for split in self.splits)

    def read_items(self, progress: ProgressTracker) -> Iterator[tuple[int, ReadItem]]:
        """Yield each item with its source id. `progress` counts the pages of OCR."""
        # An item names only its file. Splits are read together, so that parsers can run in
        # parallel, until one file name would stand for two sources.
        groups: list[tuple[dict[str, int], list[InputSplit]]] = [({}, [])]
        for source_id, split in zip(self.source_ids, self.splits, strict=True):
            source_by_file, splits = groups[-1]
            if source_by_file.setdefault(split.file.name, source_id) == source_id:
                splits.append(split)
            else:
                groups.append(({split.file.name: source_id}, [split]))
        for source_by_file, splits in groups:
            for item in read_splits(splits, progress.advance_ocr):
                yield source_by_file[item.file], item


def compute_shard_bytes(total_bytes: int) -> int:
    """Return the size of the equal shards into which `total_bytes` of text are divided."""
    max_count = max(total_bytes // MIN_SHARD_BYTES, 1)
    min_count = -(-total_bytes // MAX_SHARD_BYTES)
    shard_count = min(max_count, max(TARGET_SHARD_COUNT, min_count))
    return max(-(-total_bytes // shard_count), MIN_SHARD_BYTES)


def plan_shards(files: Sequence[ChangedFile]) -> list[Shard]:
    """Divide `files` into input splits, and group consecutive splits into shards."""
    split_bytes = compute_shard_bytes(sum(file.unread_bytes for file in files))
    splits = [
        (file.listed.source_id, split) for file in files for split in file.plan_splits(split_bytes)
    ]
    shard_bytes = compute_shard_bytes(sum(split.text_bytes for _, split in splits))
    shards: dict[int, Shard] = {}
    offset = 0
    for source_id, split in splits:
        midpoint = offset + split.text_bytes // 2
        shard = shards.setdefault(midpoint // shard_bytes, Shard([], []))
        shard.source_ids.append(source_id)
        shard.splits.append(split)
        offset += split.text_bytes
    return list(shards.values())
