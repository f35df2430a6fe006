"""The layout of format version 1, as data. `format1` reads the array files by these tables."""

from typing import Any

from websom.codec.schema import KeyMap, NestedKeys
from websom.codec.segment import Maps
from websom.codec.source_state import SourceState
from websom.maps.regions import Regions

# By `SegmentFiles` field: stored name -> name in `format1`. Migration rebuilds all other arrays.
FORMAT_1_SEGMENT_ARRAYS = {
    "documents": {
        "ids.utf8": "ids.utf8",
        "ids.offsets": "ids.offsets",
        "titles.utf8": "titles.utf8",
        "titles.offsets": "titles.offsets",
        "files.utf8": "files.utf8",
        "files.offsets": "files.offsets",
        "file_numbers": "file_indices",
        "sources": "source_ids",
        "stamps": "document_hashes",
        "frames.dictionary": "block_dictionary",
        "frames.content": "block_data",
        "frames.offsets": "block_offsets",
        "tokens.words.utf8": "words.utf8",
        "tokens.words.offsets": "words.offsets",
        "tokens.counts": "word_freqs",
        "tokens.units": "token_codes",
        "tokens.offsets": "token_offsets",
        "vectors.codes": "encoder_codes",
        "vectors.scales": "encoder_scales",
    },
    "terms": {
        "lexicon.keys": "term_hashes",
        "lexicon.terms": "word_term_ids",
    },
    "assignment": {
        "vectors.codes": "embedding_codes",
        "vectors.scales": "embedding_scales",
        "slots": "doc_slots",
        "cells": "cells",
        "positions": "positions",
    },
    "deletions": {
        "bits": "deleted_docs",
    },
}

# By record type: stored name -> attribute path.
FORMAT_1_RECORD_ARRAYS: dict[type[tuple[Any, ...]], dict[str, str]] = {
    Maps: {
        "words.shape": "word_map.shape",
        "words.keys": "word_map.term_hashes",
        "words.weights": "word_map.term_weights",
        "words.candidates": "word_map.candidate_cells",
        "words.closeness": "word_map.candidate_similarities",
        "words.codebook.codes": "word_map.codebook.codes",
        "words.codebook.scales": "word_map.codebook.scales",
        "words.centre": "word_map.mean_embedding",
        "documents.shape": "document_map.shape",
        "documents.codebook.codes": "document_map.codebook.codes",
        "documents.codebook.scales": "document_map.codebook.scales",
        "documents.tiles.codes": "document_map.tile_centroids.codes",
        "documents.tiles.scales": "document_map.tile_centroids.scales",
        "documents.tile_cells": "document_map.tile_cells",
    },
    Regions: {
        "of_cells": "cell_regions",
        "firsts": "level_offsets",
        "labels.utf8": "labels.utf8",
        "labels.offsets": "labels.offsets",
        "keywords.utf8": "keywords.utf8",
        "keywords.offsets": "keywords.offsets",
    },
    SourceState: {
        "seen.sources": "file_states.source_ids",
        "seen.origins": "file_states.file_keys",
        "seen.signatures": "file_states.state_hashes",
        "seen.sizes": "file_states.sizes",
        "seen.digests": "file_states.content_hashes",
        "removed.sources": "tombstones.source_ids",
        "removed.origins": "tombstones.file_keys",
        "removed.stamps": "tombstones.document_hashes",
        "removed.ids": "tombstones.id_hashes",
        "shadowed.sources": "superseded.source_ids",
        "shadowed.origins": "superseded.file_keys",
        "shadowed.stamps": "superseded.document_hashes",
        "shadowed.ids": "superseded.id_hashes",
        "skipped.sources": "skipped_files.source_ids",
        "skipped.files.utf8": "skipped_files.files.utf8",
        "skipped.files.offsets": "skipped_files.files.offsets",
        "skipped.causes.utf8": "skipped_files.causes.utf8",
        "skipped.causes.offsets": "skipped_files.causes.offsets",
        "skipped.failed": "skipped_files.failed",
    },
}

# Stored key -> `Manifest` attribute. An attribute that is not listed takes its default.
FORMAT_1_MANIFEST_KEYS: KeyMap = {
    "settings": "settings",
    "language": NestedKeys(
        "analyzer",
        {
            "name": "language",
            "stop_words": "stop_words",
            "foreign_words": "foreign_stop_words",
            "edition": "version",
        },
    ),
    "segments": NestedKeys(
        "segments",
        {"text": "documents", "terms": "terms", "place": "assignment", "gone": "deletions"},
    ),
    "sources": NestedKeys(
        "sources",
        {
            "number": "id",
            "path": "path",
            "relative_path": "relative_path",
            "landmarks": "fingerprint",
            "options": "options",
            "qualified": "prefixed_files",
        },
    ),
    "ledger": "source_state_file",
    "maps": "maps_file",
    "regions": "regions_file",
    "map_version": "map_version",
    "age": NestedKeys(
        "staleness",
        {
            "trained_on": "trained_doc_count",
            "changes": "change_count",
            "strangers": "oov_doc_count",
            "unlabelled": "changes_since_labeling",
        },
    ),
}


def upgrade_format_1_values(body: dict[str, Any]) -> None:
    """Convert the values that differ in format 1, in place, before the keys are renamed."""
    body["language"].setdefault("edition", "")  # optional in format 1
    # Format 1 stores the name of an absent file as "" instead of null.
    body["ledger"] = body["ledger"] or None
    for segment in body["segments"]:
        segment["gone"] = segment["gone"] or None
