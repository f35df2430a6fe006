"""The writer's working state: a manifest whose files are written, but which is not committed."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from websom.codec.manifest import Manifest, SegmentFiles
from websom.codec.segment import DeletedDocs, Maps
from websom.codec.source_state import SourceState
from websom.core.arrays import IntArray
from websom.maps.regions import Regions
from websom.store.directory import IndexDirectory
from websom.store.index_reader import IndexReader
from websom.store.segment_reader import SegmentReader
from websom.store.snapshot import read_source_state


class PendingCommit(IndexReader):
    """An immutable index state between two commits. Each change returns a new instance.

    Unlike a `Snapshot`, it may be incomplete: `maps` and `regions` may be None, and a segment may
    lack its terms or its map assignment until the pipeline has run.

    Args:
        directory: Holds the files that `manifest` names. The caller holds its write lock.
        manifest: The state.
    """

    def __init__(self, directory: IndexDirectory, manifest: Manifest) -> None:
        super().__init__([SegmentReader(directory, files) for files in manifest.segments])
        self.directory, self.manifest = directory, manifest

    @cached_property
    def maps(self) -> Maps | None:
        """The word map and the document map, or None before the first training."""
        name = self.manifest.maps_file
        return None if name is None else self.directory.read(name, Maps)

    @cached_property
    def regions(self) -> Regions | None:
        """The regions of the document map, or None between training and labeling."""
        name = self.manifest.regions_file
        return None if name is None else self.directory.read(name, Regions)

    @cached_property
    def source_state(self) -> SourceState:
        """What earlier synchronizations recorded about the sources."""
        return read_source_state(self.directory, self.manifest)

    @property
    def encoder_dimensions(self) -> int:
        """The dimensions of the encoder vectors. Before training, the first segment sets them."""
        if self.maps is None:
            return self.segments[0].encoder_vectors.dimensions
        return self.maps.document_map.dimensions - len(self.maps.word_map.mean_embedding)

    def get_segments_after(self, base: PendingCommit) -> list[SegmentReader]:
        """Return the segments that were appended since the earlier state `base`."""
        return self.segments[len(base.segments) :]

    def replace_manifest(self, **fields: Any) -> PendingCommit:
        """Return a state whose manifest has the given `Manifest` fields replaced."""
        return PendingCommit(self.directory, msgspec.structs.replace(self.manifest, **fields))

    def replace_source_state(self, source_state: SourceState) -> PendingCommit:
        """Write `source_state`, and return a state that refers to it."""
        return self.replace_manifest(source_state_file=self.directory.write(source_state))

    def append_segments(self, segments: Iterable[SegmentFiles]) -> PendingCommit:
        """Return a state with `segments` added at the end, which keeps all doc ids valid."""
        return self.replace_manifest(segments=(*self.manifest.segments, *segments))

    def drop_segments(self, dropped: Collection[SegmentReader]) -> PendingCommit:
        """Return a state without `dropped`, which are among this state's `segments`."""
        kept = (segment.files for segment in self.segments if segment not in dropped)
        return self.replace_manifest(segments=tuple(kept))

    def update_segments(self, updates: Mapping[SegmentReader, SegmentFiles]) -> PendingCommit:
        """Return a state in which each segment in `updates` has the files given for it."""
        files = (updates.get(segment, segment.files) for segment in self.segments)
        return self.replace_manifest(segments=tuple(files))

    def delete_docs(self, doc_ids: IntArray) -> PendingCommit:
        """Write new deletion files, and return a state in which `doc_ids` are not live."""
        updates = {}
        for segment, segment_doc_ids in self.group_by_segment(doc_ids):
            is_deleted = ~segment.live_docs
            is_deleted[segment_doc_ids] = True
            name = self.directory.write(DeletedDocs(np.packbits(is_deleted)))
            updates[segment] = segment.replace_files(deletions=name)
        return self.update_segments(updates)
