"""Detect region keywords that only deleted documents held."""

import numpy as np

from websom.analysis.tokenizer import split_tokens
from websom.codec.manifest import Manifest
from websom.maps.phrases import drop_elision
from websom.search.phrases import has_live_match
from websom.store.pending_commit import PendingCommit
from websom.store.snapshot import Snapshot


def find_deleted_words(before: Manifest, after: PendingCommit) -> set[str]:
    """Return the case-folded phrase tokens of the documents that a write has deleted.

    Args:
        before: The previous commit.
        after: The same segments with their new deletions, followed by any new segments.
    """
    base = PendingCommit(after.directory, before)
    doc_ids = np.flatnonzero(base.live_docs & ~after.live_docs[: base.max_doc])
    words = base.extract_phrase_tokens(doc_ids).words.to_list() if len(doc_ids) else []
    return {form.casefold() for word in words for form in (word, drop_elision(word))}


def has_orphaned_keyword(snapshot: Snapshot, deleted_words: set[str]) -> bool:
    """Return whether a region has a keyword of `deleted_words` that no live document holds."""
    keywords = set("\n".join(snapshot.regions.keywords.to_list()).splitlines()) - {""}
    return any(
        all(_is_deleted(word, deleted_words) for word in keyword.casefold().split())
        and not has_live_match(snapshot, keyword)
        for keyword in keywords
    )


def _is_deleted(word: str, deleted_words: set[str]) -> bool:
    """In a script without spaces, a keyword is made of several tokens."""
    if word in deleted_words or word.isascii():
        return word in deleted_words
    return not deleted_words.isdisjoint(split_tokens(word))
