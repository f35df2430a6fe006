"""Match tombstones to new texts that have other ids, as after a file was renamed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from websom.core.arrays import HashArray
from websom.store.pending_commit import PendingCommit
from websom.sync.change_detection import FileChanges
from websom.sync.ingested_texts import IngestedDocument, IngestedText, get_root_id_hashes
from websom.sync.state_updates import get_document_versions
from websom.sync.tombstones import Tombstone, hash_base_name, hash_local_id, hash_string

TextMatch = tuple[IngestedText, list[IngestedDocument]]  # a text, and the parts that stay out


class RenameMatcher:
    """Pairs each removed text that has left its file with at most one text that has a new id.

    Args:
        base: The index before the synchronization.
        changes: The changed files.
        seen_keys: The sorted version keys that were read again unchanged.
        texts: The candidates.
    """

    def __init__(
        self,
        base: PendingCommit,
        changes: FileChanges,
        seen_keys: HashArray,
        texts: Sequence[IngestedText],
    ) -> None:
        live_doc_ids = np.flatnonzero(base.live_docs)
        live_roots = base.concatenate_column(get_root_id_hashes)[live_doc_ids]
        roots = np.array([text.root_id_hash for text in texts], np.uint64)
        self._root_by_text: dict[IngestedText, int] = {}
        self._by_text_hash = defaultdict[tuple[int, int], list[IngestedText]](list)
        self._by_file_and_id = defaultdict[tuple[int, int], list[IngestedText]](list)
        self._by_file_and_text = defaultdict[tuple[int, int], list[IngestedText]](list)
        # For each text hash, the new documents that are not a live document under a new name.
        self._unmatched_counts = Counter[int]()
        for text, is_known in zip(texts, np.isin(roots, live_roots).tolist(), strict=True):
            if not is_known:
                self._register_text(text)
        text_hashes = base.get_text_hashes()[live_doc_ids]
        is_equal = np.isin(text_hashes, np.array(list(self._unmatched_counts), np.uint64))
        is_equal &= ~np.isin(live_roots, roots)
        versions = get_document_versions(base, live_doc_ids[is_equal])
        has_moved = changes.get_missing_mask(versions, seen_keys)
        self._unmatched_counts.subtract(text_hashes[is_equal][has_moved].tolist())

    def find_match(self, tombstone: Tombstone, equal_file_keys: Sequence[int]) -> TextMatch | None:
        """Return the text that `tombstone` has become, if any.

        Args:
            tombstone: A document that is missing from its file, and whose id no new text has.
            equal_file_keys: The changed files that have the bytes of the tombstone's file.
        """
        matches = (
            (text, parts)
            for text, parts in self._iter_matches(tombstone, equal_file_keys)
            if parts
            and text.source_id == tombstone.source_id
            and self._root_by_text.get(text, tombstone.root_id_hash) == tombstone.root_id_hash
            and self._unmatched_counts[parts[0].text_hash] > 0
        )
        best = None
        for match in matches:  # of identical files, prefer the one that has kept its name
            best = best or match
            if hash_base_name(match[0].first) == tombstone.base_name_hash:
                best = match
                break
        if best:
            self._root_by_text[best[0]] = tombstone.root_id_hash
            self._unmatched_counts.subtract(part.text_hash for part in best[1])
        return best

    def _register_text(self, text: IngestedText) -> None:
        local_id_hash = hash_local_id(text.first)
        self._by_file_and_id[text.file_key, local_id_hash].append(text)
        for part in text.parts:
            self._by_text_hash[part.text_hash, local_id_hash].append(text)
            self._by_file_and_text[text.file_key, part.text_hash].append(text)
            self._unmatched_counts[part.text_hash] += 1

    def _iter_matches(self, tombstone: Tombstone, file_keys: Iterable[int]) -> Iterator[TextMatch]:
        for text in self._by_text_hash.get((tombstone.text_hash, tombstone.local_id_hash), ()):
            yield text, text.find_content(tombstone)
        for file_key in file_keys:
            for text in self._by_file_and_text.get((file_key, tombstone.text_hash), ()):
                yield text, text.find_content(tombstone)
            local_id_hash = tombstone.local_id_hash or hash_string("")  # if unknown, a whole file
            texts = self._by_file_and_id.get((file_key, local_id_hash), [])
            if len(texts) == 1:
                yield texts[0], texts[0].find_content(tombstone) or texts[0].parts
