"""The names that users give to topics, and the topic that each name belongs to in one commit.

A name is stored under its topic's key, which a retraining carries over. It also holds a sample of
the topic's text hashes, by which it finds its topic in an index that was built anew.
"""

from functools import cached_property
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from websom.codec.annotations import TopicNames, validate_name
from websom.core.arrays import HashArray, IntArray, find_in_sorted, sort_unique
from websom.errors import InputError
from websom.store.snapshot import Snapshot

_SAMPLE_SIZE = 128
_HexHash = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{16}\Z")]


class TopicName(NamedTuple):
    """A name that a user gave to a topic.

    Attributes:
        name: The name.
        topic_id: The topic that has it, or None if that topic has dissolved.
    """

    name: str
    topic_id: int | None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object of `websom topic-names --json`."""
        return {"name": self.name, "topic": self.topic_id}


class _Record(msgspec.Struct):
    """A stored name. `size` counts the topic's distinct texts, and `sample` holds the lowest."""

    name: str
    level: int
    size: Annotated[int, msgspec.Meta(ge=0, le=2**53)]
    sample: list[_HexHash]


class _Resolution(NamedTuple):
    stored: TopicNames
    records: dict[str, _Record]
    candidates: dict[str, int]  # the region of each key that has one, the best claim first
    keys: dict[int, str]  # by region: the key whose name it shows


class TopicNameResolver:
    """The given names of one commit's regions. It follows the writes of all processes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._store = snapshot.directory.annotations
        self._resolution = _Resolution({}, {}, {}, {})

    def get_region_names(self) -> dict[int, str]:
        """Return the given names by region index."""
        resolution = self._resolve_names()
        return {region: resolution.records[key].name for region, key in resolution.keys.items()}

    def list_names(self) -> list[TopicName]:
        """Return all names, oldest first, with those whose topic has dissolved."""
        resolution = self._resolve_names()
        ids = self._snapshot.regions.topics.ids
        topic_ids = {key: int(ids[region]) for region, key in resolution.keys.items()}
        return [TopicName(r.name, topic_ids.get(key)) for key, r in resolution.records.items()]

    def set_name(self, region: int, level: int, doc_ids: IntArray, name: str | None) -> None:
        """Name the region with these documents, or remove its name if `name` is None."""
        resolution = self._resolve_names()
        changes: dict[str, dict[str, Any] | None]
        if name is None:
            changes = {key: None for key, found in resolution.candidates.items() if found == region}
        else:
            hashes = sort_unique(self._text_hashes[doc_ids])
            record = _Record(name, level, len(hashes), list(_format_hashes(hashes[:_SAMPLE_SIZE])))
            changes = {resolution.keys[region]: None} if region in resolution.keys else {}
            changes[self._region_keys[region]] = msgspec.to_builtins(record)
        self._store.set_topic_names(changes)

    def remove_name(self, name: str) -> None:
        """Delete `name` wherever it is stored, or raise `InputError` if it is not."""
        name = validate_name("name", name)
        records = self._resolve_names().records
        if not (keys := [key for key, record in records.items() if record.name == name]):
            raise InputError(f"no topic has or had the name {name!r}")
        self._store.set_topic_names(dict.fromkeys(keys))

    @cached_property
    def _region_keys(self) -> list[str]:
        return _format_hashes(self._snapshot.regions.topics.keys)

    @cached_property
    def _text_hashes(self) -> HashArray:
        return self._snapshot.get_text_hashes()

    @cached_property
    def _distinct_texts(self) -> tuple[HashArray, IntArray, IntArray]:
        """The sorted text hashes, the cell of each, and the number of them in each region."""
        live_docs, regions = self._snapshot.live_docs, self._snapshot.regions
        hashes, first_indices = np.unique(self._text_hashes[live_docs], return_index=True)
        cells = self._snapshot.cells[live_docs][first_indices]
        return hashes, cells, regions.count_documents(cells)

    def _resolve_names(self) -> _Resolution:
        if (stored := self._store.get_topic_names()) is not self._resolution.stored:
            records = {key: r for key, value in stored.items() if (r := _parse_record(value))}
            regions = {key: region for region, key in enumerate(self._region_keys)}
            matches = {
                key: (np.inf, regions[key]) if key in regions else self._match_sample(record)
                for key, record in records.items()
            }
            ranked = sorted(matches, key=lambda key: -matches[key][0])
            candidates = {key: matches[key][1] for key in ranked if matches[key][0]}
            keys = {region: key for key, region in reversed(candidates.items())}
            self._resolution = _Resolution(stored, records, candidates, keys)
        return self._resolution

    def _match_sample(self, record: _Record) -> tuple[float, int]:
        """Return the best region that shares most of its texts with the topic, and vice versa.

        Returns:
            A positive score and the region, or a score of 0 if there is no such region.
        """
        hashes, cells, sizes = self._distinct_texts
        regions = self._snapshot.regions
        indices = find_in_sorted(hashes, np.array([int(h, 16) for h in record.sample], np.uint64))
        hit_counts = regions.count_documents(cells[indices[indices >= 0]])
        overlaps = hit_counts * (record.size / max(len(indices), 1))
        is_mutual = (2 * hit_counts > np.count_nonzero(indices >= 0)) & (2 * overlaps > sizes)
        jaccard = overlaps / np.maximum(sizes + record.size - overlaps, 1)
        scores = is_mutual * (jaccard + (regions.get_levels() == record.level))
        return float(scores.max()), int(scores.argmax())


def _format_hashes(hashes: HashArray) -> list[str]:
    """Return hex strings, because JSON readers round 64-bit integers."""
    return [f"{value:016x}" for value in hashes.tolist()]


def _parse_record(value: object) -> _Record | None:
    """Return None for an invalid record, which only an edited export can bring in."""
    try:
        record = msgspec.convert(value, _Record)
        record.name = validate_name("name", record.name)
    except msgspec.ValidationError, InputError:
        return None
    return record
