"""The source state: what an incremental update needs to know about the source files.

A file key is a hash of a source id and a file name. A document hash covers all of a document's
content. Each record here is a table, with one array for each column.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from websom.core.arrays import Array, BoolArray, HashArray, IntArray, StringArray, combine_hashes

SkippedRow = tuple[int, str, str, bool]  # source_id, file, cause, failed

# Stored name -> attribute. Changing a key changes the format.
SOURCE_STATE_ARRAYS = {
    "file_states.source_ids": "file_states.source_ids",
    "file_states.file_keys": "file_states.file_keys",
    "file_states.state_hashes": "file_states.state_hashes",
    "file_states.sizes": "file_states.sizes",
    "file_states.content_hashes": "file_states.content_hashes",
    "tombstones.source_ids": "tombstones.source_ids",
    "tombstones.file_keys": "tombstones.file_keys",
    "tombstones.document_hashes": "tombstones.document_hashes",
    "tombstones.id_hashes": "tombstones.id_hashes",
    "tombstones.root_id_hashes": "tombstones.root_id_hashes",
    "tombstones.local_id_hashes": "tombstones.local_id_hashes",
    "tombstones.base_name_hashes": "tombstones.base_name_hashes",
    "tombstones.text_hashes": "tombstones.text_hashes",
    "tombstones.title_hashes": "tombstones.title_hashes",
    "tombstones.content_hashes": "tombstones.content_hashes",
    "tombstones.content_lengths": "tombstones.content_lengths",
    "tombstones.content_sums": "tombstones.content_sums",
    "tombstones.file_sizes": "tombstones.file_sizes",
    "tombstones.file_hashes": "tombstones.file_hashes",
    "superseded.source_ids": "superseded.source_ids",
    "superseded.file_keys": "superseded.file_keys",
    "superseded.document_hashes": "superseded.document_hashes",
    "superseded.id_hashes": "superseded.id_hashes",
    "skipped_files.source_ids": "skipped_files.source_ids",
    "skipped_files.files.utf8": "skipped_files.files.utf8",
    "skipped_files.files.offsets": "skipped_files.files.offsets",
    "skipped_files.causes.utf8": "skipped_files.causes.utf8",
    "skipped_files.causes.offsets": "skipped_files.causes.offsets",
    "skipped_files.failed": "skipped_files.failed",
}


def fill_format_1_tombstones(arrays: dict[str, Array]) -> None:
    """Add the tombstone columns that format 1 lacks to `arrays`, with 0 for "unknown"."""
    for name in SOURCE_STATE_ARRAYS:
        if name.startswith("tombstones."):
            arrays.setdefault(name, np.zeros_like(arrays["tombstones.id_hashes"]))


class FileStates(NamedTuple):
    """Source files, each as it was when it was read."""

    source_ids: IntArray
    file_keys: HashArray
    state_hashes: HashArray  # of the file key, size, mtime, reader options and reader version
    sizes: IntArray
    content_hashes: HashArray  # for a file that can be appended to, otherwise 0


class DocumentVersions(NamedTuple):
    """Specific versions of documents, and the files that they came from."""

    source_ids: IntArray
    file_keys: HashArray
    document_hashes: HashArray
    id_hashes: HashArray

    def compute_version_keys(self) -> HashArray:
        """Return a key for each row that recurs while its file holds the document unchanged."""
        return combine_hashes(self.file_keys, self.document_hashes)


class Tombstones(NamedTuple):
    """Documents that the user removed. In the columns after `id_hashes`, 0 means unknown.

    They are unknown in format 1 and for a superseded document, until the document is read again.
    `sync.tombstones` defines the content, and computes the hashes.
    """

    source_ids: IntArray
    file_keys: HashArray  # 0 once the document has left its file
    document_hashes: HashArray  # 0 if the content is no longer exactly one document
    id_hashes: HashArray
    root_id_hashes: HashArray  # of the parent's id for a passage, otherwise `id_hashes`
    local_id_hashes: HashArray  # of the root id without the file's name
    base_name_hashes: HashArray  # of the file's name without its directory
    text_hashes: HashArray  # as in a segment, to select candidates without reading them
    title_hashes: HashArray
    content_hashes: HashArray
    content_lengths: HashArray  # in bytes
    content_sums: HashArray  # of the bytes: a rolling checksum, to find a passage in its text
    file_sizes: HashArray
    file_hashes: HashArray  # of the first `file_sizes` bytes

    @property
    def versions(self) -> DocumentVersions:
        """The columns that identify the exact versions."""
        return DocumentVersions(
            self.source_ids, self.file_keys, self.document_hashes, self.id_hashes
        )


class SkippedFiles(NamedTuple):
    """Files that were skipped or could not be read, with the causes."""

    source_ids: IntArray
    files: StringArray
    causes: StringArray
    failed: BoolArray  # true for a read error, false for a deliberate skip

    @classmethod
    def from_rows(cls, rows: Sequence[SkippedRow]) -> SkippedFiles:
        """Build the table from `(source_id, file, cause, failed)` rows."""
        source_ids, files, causes, failed = zip(*rows, strict=True) if rows else ((), (), (), ())
        return cls(
            np.array(source_ids, np.int32),
            StringArray.from_strings(files),
            StringArray.from_strings(causes),
            np.array(failed, np.bool_),
        )

    def to_rows(self) -> list[SkippedRow]:
        """Return the table as `(source_id, file, cause, failed)` rows."""
        columns = self.source_ids.tolist(), self.files.to_list(), self.causes.to_list()
        return list(zip(*columns, self.failed.tolist(), strict=True))

    def compute_file_keys(self) -> HashArray:
        """Return the file key of each row."""
        return combine_hashes(self.source_ids, self.files.compute_hashes())

    def select(self, mask: BoolArray) -> SkippedFiles:
        """Return the rows where `mask` is true."""
        return SkippedFiles.from_rows(
            [row for row, is_selected in zip(self.to_rows(), mask, strict=True) if is_selected]
        )


class SourceState(NamedTuple):
    """The state of all sources of an index.

    Attributes:
        file_states: The files that are fully indexed, sorted by `state_hashes`.
        tombstones: Documents that the user removed. They are not indexed again until their own
            content changes.
        superseded: Documents that lost an id conflict. Updates index them once their id is free.
        skipped_files: The files that were not indexed, in whole or in part.
    """

    file_states: FileStates
    tombstones: Tombstones
    superseded: DocumentVersions
    skipped_files: SkippedFiles

    @classmethod
    def create_empty(cls) -> SourceState:
        """Return the state of an index that has read no file."""
        source_ids, sizes = np.empty(0, np.int32), np.empty(0, np.int64)
        hashes = np.empty(0, np.uint64)
        return cls(
            file_states=FileStates(source_ids, hashes, hashes, sizes, hashes),
            tombstones=Tombstones(source_ids, *[hashes] * (len(Tombstones._fields) - 1)),
            superseded=DocumentVersions(source_ids, hashes, hashes, hashes),
            skipped_files=SkippedFiles.from_rows([]),
        )
