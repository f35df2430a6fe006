"""Find the newly ingested documents that the user has removed before.

Ingestion skips a tombstoned document that is identical in every field. This module recognizes it
after a change that is not its own. A new text matches a tombstone if

1. it has the same id, and the same content or a file with the same bytes, or
2. the tombstone's document has left its file, and two of these three are the same: the content,
   the bytes of the file, and the id without the file's name.

A tombstone that matches is updated to the new text. One whose id has new content is dropped.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from websom.codec.manifest import NO_SOURCE_ID
from websom.codec.source_state import DocumentVersions, Tombstones
from websom.core.arrays import (
    BoolArray,
    HashArray,
    IntArray,
    combine_hashes,
    is_in_sorted,
    select_rows,
)
from websom.readers import SourceFile
from websom.readers.maildir import iter_disk_names
from websom.store.index_reader import IndexReader, hash_ids
from websom.store.pending_commit import PendingCommit
from websom.sync.change_detection import FileChanges, hash_file_prefix
from websom.sync.ingested_texts import (
    IngestedDocument,
    IngestedText,
    get_root_id_hashes,
    read_ingested_texts,
)
from websom.sync.sources import ListedFile, SourceListing
from websom.sync.state_updates import get_document_versions
from websom.sync.tombstone_gaps import PassageGaps
from websom.sync.tombstone_renames import RenameMatcher, TextMatch
from websom.sync.tombstones import (
    UNKNOWN,
    Tombstone,
    convert_to_rows,
    convert_to_table,
    get_file_sizes,
    get_root_id,
    hash_string,
)


class _IdMatches(NamedTuple):
    kept: list[Tombstone]  # their files still hold them
    unmatched: list[tuple[Tombstone, bool]]  # each with whether its id has new content
    matches: list[tuple[Tombstone, TextMatch]]


class TombstoneFilter:
    """Applies and updates the tombstones during one synchronization.

    Args:
        base: The index before the synchronization.
        listing: The present files.
        changes: Their comparison with `base`.
    """

    def __init__(self, base: PendingCommit, listing: SourceListing, changes: FileChanges) -> None:
        self._base, self._listing, self._changes = base, listing, changes
        self._tombstones = base.source_state.tombstones
        self._matched_keys: HashArray = np.empty(0, np.uint64)  # version keys
        self._stable_file_keys: set[int] = set()
        self._file_hashes: dict[tuple[int, int], int] = {}
        self._gaps: dict[IngestedText, PassageGaps] = {}

    def get_skippable_versions(self) -> DocumentVersions:
        """Return what ingestion may skip. The others are read, to learn their content."""
        has_content = self._tombstones.content_hashes != UNKNOWN
        return select_rows(self._tombstones.versions, has_content)

    def get_present_source_ids(self, seen_keys: HashArray) -> IntArray:
        """Return the source of each removed document that its file still holds."""
        return self._tombstones.source_ids[~self._get_missing_mask(seen_keys)]

    def find_removed(self, pending: PendingCommit, seen_keys: HashArray) -> IntArray:
        """Return the new documents of `pending` that match a tombstone, and update the tombstones.

        Args:
            pending: The index followed by the new segments.
            seen_keys: The sorted version keys that were read again unchanged.
        """
        if not (len(self._tombstones.id_hashes) and self._changes.changed_files):
            return np.empty(0, np.int64)
        is_missing = self._get_missing_mask(seen_keys)
        missing = convert_to_rows(select_rows(self._tombstones, is_missing))
        old_names = self._find_maildir_names(missing)
        files_by_bytes = self._find_equal_files(missing)
        file_keys = {key for keys in files_by_bytes.values() for key in keys}
        file_keys |= {key for key, _ in old_names.values()}
        file_keys |= {tombstone.file_key for tombstone in missing if not tombstone.has_content}
        texts = self._read_candidates(pending, is_missing, file_keys)
        if not texts:
            return np.empty(0, np.int64)

        if not all(tombstone.has_content for tombstone in missing):
            self._stable_file_keys = _find_stable_files(self._base, pending)
        kept, unmatched, matches = self._match_by_id(texts, is_missing, old_names)
        if unmatched:
            matched_texts = {text for _, (text, _) in matches}
            texts = [text for text in texts if text not in matched_texts]
            renames = RenameMatcher(self._base, self._changes, seen_keys, texts)
            for tombstone, has_new_content in unmatched:
                equal_files = files_by_bytes.get(_get_bytes_key(tombstone), [])
                if match := renames.find_match(tombstone, equal_files):
                    matches.append((tombstone, match))
                elif not has_new_content:
                    kept.append(tombstone)
        updated = [text.update_tombstone(tombstone, parts) for tombstone, (text, parts) in matches]
        new_keys = convert_to_table(updated).versions.compute_version_keys()
        self._matched_keys = np.sort(np.append(self._matched_keys, new_keys))
        distinct = {
            (row.file_key, row.id_hash, row.content_hash or row.document_hash): row
            for row in kept + updated
        }
        self._tombstones = convert_to_table(distinct.values())
        doc_ids = {part.doc_id for _, (_, parts) in matches for part in parts}
        return np.array(sorted(doc_ids), np.int64)

    def build_tombstones(self, seen_keys: HashArray, is_unverified: BoolArray) -> Tombstones:
        """Return the tombstones for the next commit.

        Args:
            seen_keys: The sorted version keys that were read again unchanged.
            is_unverified: For each row of `versions`, whether its file could not be read.
        """
        table, changes = self._tombstones, self._changes
        is_missing = self._get_missing_mask(seen_keys)
        is_reread = is_in_sorted(table.file_keys, changes.reread_file_keys)
        is_listed = is_in_sorted(table.file_keys, changes.listed_file_keys)
        must_hash = is_listed & ~is_missing & (is_reread | (table.file_hashes == UNKNOWN))
        sizes, hashes = table.file_sizes.copy(), table.file_hashes.copy()
        for index in np.flatnonzero(must_hash).tolist():
            file_key = int(table.file_keys[index])
            sizes[index] = size = self._files[file_key].file.size
            hashes[index] = self._hash_file(file_key, size)
        # A document that has left its file stays removed, wherever it appears again.
        file_keys = np.where(is_missing & ~is_unverified, np.uint64(UNKNOWN), table.file_keys)
        return table._replace(file_keys=file_keys, file_sizes=sizes, file_hashes=hashes)

    @property
    def versions(self) -> DocumentVersions:
        """The document versions of the present tombstones."""
        return self._tombstones.versions

    @cached_property
    def _files(self) -> dict[int, ListedFile]:
        file_keys = self._changes.file_states.file_keys.tolist()
        return dict(zip(file_keys, self._listing.files, strict=True))

    @cached_property
    def _changed_files(self) -> dict[int, ListedFile]:
        return {key: self._files[key] for key in self._changes.changed_file_keys.tolist()}

    @cached_property
    def _previous_file_sizes(self) -> dict[int, int]:
        return dict(get_file_sizes(self._base))

    @cached_property
    def _live_parent_hashes(self) -> HashArray:
        hashes = self._base.get_parent_hashes()
        return np.where(self._base.live_docs, hashes, np.uint64(0))

    @cached_property
    def _tombstone_counts(self) -> Counter[int]:
        return Counter(self._base.source_state.tombstones.file_keys.tolist())

    @cached_property
    def _resplit_source_ids(self) -> set[int]:
        before = {source.id: source.options.get("split") for source in self._base.manifest.sources}
        sources = self._listing.sources
        return {
            source.id for source in sources if source.options.get("split") != before.get(source.id)
        }

    def _get_missing_mask(self, seen_keys: HashArray) -> BoolArray:
        is_matched = is_in_sorted(self.versions.compute_version_keys(), self._matched_keys)
        return self._changes.get_missing_mask(self.versions, seen_keys) & ~is_matched

    def _hash_file(self, file_key: int, size: int) -> int:
        """Hash the first `size` bytes of a file, unless it has changed since it was listed."""
        if (file_key, size) not in self._file_hashes:
            file = self._files[file_key].file
            file_hash = hash_file_prefix(file.path, size, whole_lines=size < file.size)
            self._file_hashes[file_key, size] = file_hash if _is_as_listed(file) else UNKNOWN
        return self._file_hashes[file_key, size]

    def _find_equal_files(self, missing: list[Tombstone]) -> dict[tuple[int, int, int], list[int]]:
        """Return the changed files with the bytes of a tombstone's file, by `_get_bytes_key`."""
        sizes = {(row.source_id, row.file_size) for row in missing if row.file_hash != UNKNOWN}
        expected = set(map(_get_bytes_key, missing))
        files = defaultdict(list)
        for file_key, (source_id, file, _, _) in self._changed_files.items():
            if (source_id, file.size) in sizes:
                files[source_id, file.size, self._hash_file(file_key, file.size)].append(file_key)
        for row in missing:  # a file of rows or messages that has only grown
            listed = self._changed_files.get(row.file_key)
            if (
                listed
                and row.file_size < listed.file.size
                and self._has_same_bytes(row, row.file_key)
            ):
                file_keys = files[_get_bytes_key(row)]
                file_keys += [] if row.file_key in file_keys else [row.file_key]
        return {key: file_keys for key, file_keys in files.items() if key in expected and key[2]}

    def _find_maildir_names(self, missing: list[Tombstone]) -> dict[int, tuple[int, str]]:
        """Map the format-1 file keys of Maildir messages to their present keys and old names."""
        old_keys = {row.file_key for row in missing} - {*self._files, UNKNOWN}
        found: dict[int, tuple[int, str]] = {}
        for file_key, listed in self._changed_files.items() if old_keys else ():
            if names := list(iter_disk_names(listed.file)):
                keys = combine_hashes(np.array([listed.source_id]), hash_ids(names)).tolist()
                pairs = zip(keys, names, strict=True)
                found |= {key: (file_key, name) for key, name in pairs if key in old_keys}
        return found

    def _read_candidates(
        self, pending: PendingCommit, is_missing: BoolArray, file_keys: set[int]
    ) -> list[IngestedText]:
        """Read the new texts that share an id or a text hash with a tombstone, or are in a file."""
        table = self._tombstones
        new = IndexReader(pending.get_segments_after(self._base))
        doc_ids = np.arange(self._base.max_doc, pending.max_doc)
        versions = get_document_versions(pending, doc_ids)
        root_hashes = new.concatenate_column(get_root_id_hashes)
        text_hashes = new.get_text_hashes()
        is_candidate = (
            np.isin(root_hashes, np.append(table.root_id_hashes, table.id_hashes))
            | np.isin(versions.id_hashes, table.id_hashes)
            | np.isin(text_hashes, table.text_hashes[is_missing])
            | np.isin(versions.file_keys, np.array(list(file_keys), np.uint64))
        )
        is_candidate = np.isin(root_hashes, root_hashes[is_candidate])
        is_candidate &= versions.source_ids != NO_SOURCE_ID
        return read_ingested_texts(pending, doc_ids[is_candidate])

    def _has_same_bytes(self, tombstone: Tombstone, file_key: int) -> bool:
        """Return whether the file starts with the bytes of the tombstone's file."""
        if tombstone.file_hash == UNKNOWN or tombstone.file_size > self._files[file_key].file.size:
            return False
        return self._hash_file(file_key, tombstone.file_size) == tombstone.file_hash

    def _match_by_id(
        self,
        texts: list[IngestedText],
        is_missing: BoolArray,
        old_names: dict[int, tuple[int, str]],
    ) -> _IdMatches:
        """Compare each tombstone with the texts that have its id."""
        texts_by_id, texts_by_file = defaultdict(list), defaultdict(list)
        for text in texts:
            texts_by_file[text.file_key].append(text)
            for id_hash in {text.root_id_hash, *(part.id_hash for part in text.parts)}:
                texts_by_id[id_hash].append(text)
        result = _IdMatches(kept=[], unmatched=[], matches=[])
        rows = convert_to_rows(self._tombstones)
        for tombstone, is_absent in zip(rows, is_missing.tolist(), strict=True):
            same_id = texts_by_id.get(tombstone.root_id_hash or tombstone.id_hash, [])
            if not (same_id or tombstone.has_content):  # a passage of a file that is not split now
                same_id = [text for text in texts_by_file[tombstone.file_key] if text.is_whole_file]
            found = [
                (text, parts)
                for text in same_id
                if (parts := self._match_same_id(tombstone, is_absent, text))
            ]
            if tombstone.file_key in old_names and not found:
                file_key, old_name = old_names[tombstone.file_key]
                found = list(_match_old_name(tombstone, old_name, texts_by_file[file_key]))
            result.matches.extend((tombstone, match) for match in found)
            if not is_absent:
                result.kept.append(tombstone)
            elif not found:
                has_new_content = any(text.source_id == tombstone.source_id for text in same_id)
                result.unmatched.append((tombstone, has_new_content))
        return result

    def _match_same_id(
        self, tombstone: Tombstone, is_missing: bool, text: IngestedText
    ) -> list[IngestedDocument]:
        """Return the parts of `text`, which has the tombstone's root id, that must stay out."""
        is_passage = tombstone.id_hash != text.root_id_hash
        if not is_missing and is_passage and text.file_key == tombstone.file_key:
            return []  # the removed passage was skipped, so these are others
        if parts := text.find_content(tombstone) or [
            part for part in text.parts if part.document_hash == tombstone.document_hash
        ]:
            return parts
        if not is_missing or text.source_id != tombstone.source_id:
            return []
        size = self._files[text.file_key].file.size
        is_unchanged = self._has_same_bytes(tombstone, text.file_key)
        is_unchanged &= size == tombstone.file_size or not text.is_whole_file
        if not (is_unchanged or tombstone.has_content):
            is_unchanged = self._may_be_unchanged(tombstone, text)
        if is_passage and text.first.parent and (is_unchanged or not tombstone.has_content):
            gaps = self._get_gaps(text)
            if gaps.is_aligned:
                max_count = None if is_unchanged else self._tombstone_counts[tombstone.file_key]
                return gaps.find_parts(tombstone.id_hash, max_count)
            if not gaps.has_live_passages:
                return text.parts if is_unchanged else []
        if not is_unchanged:
            return []
        if text.source_id in self._resplit_source_ids:
            return text.parts
        return [part for part in text.parts if part.id_hash == tombstone.id_hash] or text.parts

    def _get_gaps(self, text: IngestedText) -> PassageGaps:
        if text not in self._gaps:
            doc_ids = np.flatnonzero(self._live_parent_hashes == text.root_id_hash).tolist()
            locations = map(self._base.locate, doc_ids)
            passages = [
                segment.read_document(doc)
                for segment, doc in locations
                if segment.source_ids[doc] == text.source_id
            ]
            self._gaps[text] = PassageGaps(text, passages)
        return self._gaps[text]

    def _may_be_unchanged(self, tombstone: Tombstone, text: IngestedText) -> bool:
        """Decide for a tombstone without content. Without evidence of an edit, it holds."""
        if tombstone.file_key not in (text.file_key, UNKNOWN):
            return False
        size = self._files[text.file_key].file.size
        previous_size = self._previous_file_sizes.get(text.file_key, size)
        if tombstone.file_hash == UNKNOWN and size == previous_size:
            return True
        if text.is_whole_file:
            return False
        # If most other rows differ too, the cause is a column's type, an option or the reader.
        return text.file_key not in self._stable_file_keys


def _find_stable_files(base: PendingCommit, pending: PendingCommit) -> set[int]:
    """Return the keys of the files most of whose committed documents have no new version."""
    file_keys = base.concatenate_column(lambda segment: segment.get_file_keys())[base.live_docs]
    old_roots = base.concatenate_column(get_root_id_hashes)[base.live_docs]
    new_roots = IndexReader(pending.get_segments_after(base)).concatenate_column(get_root_id_hashes)
    unique_keys, inverse, counts = np.unique(file_keys, return_inverse=True, return_counts=True)
    changed_counts = np.bincount(inverse[np.isin(old_roots, new_roots)], minlength=len(counts))
    return set(unique_keys[2 * changed_counts < counts].tolist())


def _is_as_listed(file: SourceFile) -> bool:
    try:
        status = Path(file.path).stat()
    except OSError:
        return False
    return (status.st_size, status.st_mtime_ns) == (file.size, file.mtime_ns)


def _get_bytes_key(tombstone: Tombstone) -> tuple[int, int, int]:
    return tombstone.source_id, tombstone.file_size, tombstone.file_hash


def _match_old_name(
    tombstone: Tombstone, old_name: str, texts: list[IngestedText]
) -> Iterator[TextMatch]:
    """Match the texts of a Maildir file, which never changes, by the ids under its `old_name`."""

    def had_id(id: str, text: IngestedText) -> bool:
        return hash_string(old_name + id.removeprefix(text.first.file)) == tombstone.id_hash

    for text in texts:
        if had_id(get_root_id(text.first), text):
            yield text, text.parts
        elif parts := [part for part in text.parts if had_id(part.document.id, text)]:
            yield text, parts
