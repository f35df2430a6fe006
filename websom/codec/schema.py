"""The current format's schema: each stored name, and the Python attribute that holds its value.

In every table the key is the stored name and the value is the attribute. Renaming an attribute
changes only a value here. Changing a key changes the format: increment `FORMAT_VERSION`, describe
the previous version in `legacy`, and update docs/format.md.
"""

from typing import Any, NamedTuple

from websom.codec.segment import (
    DeletedDocs,
    Maps,
    SegmentAssignment,
    SegmentDocuments,
    SegmentTerms,
)
from websom.codec.source_state import SOURCE_STATE_ARRAYS, SourceState
from websom.codec.word_dictionary import WORD_DICTIONARY_ARRAYS
from websom.maps.regions import Regions

FORMAT_VERSION = 2


class FileSchema(NamedTuple):
    """One type of array file."""

    suffix: str
    arrays: dict[str, str]  # array name -> dotted attribute path in the record, in file order


class NestedKeys(NamedTuple):
    """The target of a manifest key whose value is an object or a list of objects."""

    name: str
    keys: dict[str, str]


KeyMap = dict[str, str | NestedKeys]


def _map_strings(name: str, attribute: str) -> dict[str, str]:
    """Return the two arrays of a `StringArray`."""
    return {f"{name}.utf8": f"{attribute}.utf8", f"{name}.offsets": f"{attribute}.offsets"}


def _map_vectors(name: str, attribute: str) -> dict[str, str]:
    """Return the two arrays of a `QuantizedVectors`."""
    return {f"{name}.codes": f"{attribute}.codes", f"{name}.scales": f"{attribute}.scales"}


def _nest_arrays(name: str, attribute: str, arrays: dict[str, str]) -> dict[str, str]:
    """Return the arrays of a nested record."""
    return {f"{name}.{key}": f"{attribute}.{value}" for key, value in arrays.items()}


_POSTINGS_ARRAYS = {
    "sparse_offsets": "sparse_offsets",
    "sparse": "sparse_postings",
    "dense": "dense_postings",
    "block_impacts": "block_impacts",
    "dense_indices": "dense_indices",
    "doc_freqs": "doc_freqs",
    "total_term_freqs": "total_term_freqs",
    "lengths": "lengths",
}
_ASSIGNMENT_ARRAYS = {
    "cell_starts": "cell_starts",
    "cell_counts": "cell_counts",
    "slot_doc_ids": "slot_doc_ids",
    **_map_vectors("vectors", "vectors"),
    "doc_slots": "doc_slots",
    "cells": "cells",
    "positions": "positions",
}

FILE_SCHEMAS: dict[type[tuple[Any, ...]], FileSchema] = {
    SegmentDocuments: FileSchema(
        "documents",
        {
            **_map_strings("ids", "ids"),
            "sorted_id_hashes": "sorted_id_hashes",
            "sorted_id_doc_ids": "sorted_id_doc_ids",
            **_map_strings("titles", "titles"),
            "blocks.dictionary": "blocks.dictionary",
            "blocks.data": "blocks.data",
            "blocks.offsets": "blocks.offsets",
            "document_hashes": "document_hashes",
            "text_hashes": "text_hashes",
            "parent_hashes": "parent_hashes",
            **_map_strings("files", "files"),
            "file_indices": "file_indices",
            "source_ids": "source_ids",
            **_map_strings("doc_values.field_names", "doc_values.field_names"),
            "doc_values.field_offsets": "doc_values.field_offsets",
            **_map_strings("doc_values.values", "doc_values.values"),
            "doc_values.value_hashes": "doc_values.value_hashes",
            "doc_values.value_types": "doc_values.value_types",
            "doc_values.numbers": "doc_values.numbers",
            "doc_values.doc_offsets": "doc_values.doc_offsets",
            "doc_values.doc_ids": "doc_values.doc_ids",
            **_map_strings("tokens.words", "token_stream.words"),
            "tokens.word_freqs": "token_stream.word_freqs",
            "tokens.codes": "token_stream.codes",
            "tokens.offsets": "token_stream.offsets",
            "sections.doc_offsets": "sections.doc_offsets",
            "sections.text_offsets": "sections.text_offsets",
            **_map_strings("sections.titles", "sections.titles"),
            "sections.levels": "sections.levels",
            **_map_strings("sections.anchors", "sections.anchors"),
            "passages.doc_offsets": "passages.doc_offsets",
            "passages.doc_ids": "passages.doc_ids",
            "passages.text_offsets": "passages.text_offsets",
            "passages.sections": "passages.sections",
            "passages.navigation": "passages.navigation",
            "passages.code_starts": "passages.token_ranges.starts",
            "passages.code_stops": "passages.token_ranges.stops",
            **_map_vectors("passages.encoder_vectors", "passages.encoder_vectors"),
            "navigation": "navigation",
            **_map_vectors("encoder_vectors", "encoder_vectors"),
            "text_bytes": "text_bytes",
        },
    ),
    SegmentTerms: FileSchema(
        "terms",
        {
            "dictionary.term_hashes": "dictionary.term_hashes",
            "dictionary.term_classes": "dictionary.term_classes",
            "dictionary.surface_word_ids": "dictionary.surface_word_ids",
            "dictionary.word_term_ids": "dictionary.word_term_ids",
            "dictionary.derived_offsets": "dictionary.derived_offsets",
            "dictionary.derived_term_ids": "dictionary.derived_term_ids",
            "dictionary.compound_mask": "dictionary.compound_mask",
            **_nest_arrays("words", "words", WORD_DICTIONARY_ARRAYS),
            **_nest_arrays("passage_postings", "passage_postings", _POSTINGS_ARRAYS),
        },
    ),
    SegmentAssignment: FileSchema(
        "assignment",
        {
            **_nest_arrays("documents", "documents", _ASSIGNMENT_ARRAYS),
            **_nest_arrays("passages", "passages", _ASSIGNMENT_ARRAYS),
            **_nest_arrays("postings", "postings", _POSTINGS_ARRAYS),
        },
    ),
    DeletedDocs: FileSchema("deletions", {"deleted_docs": "bits"}),
    Maps: FileSchema(
        "maps",
        {
            "word_map.shape": "word_map.shape",
            "word_map.term_hashes": "word_map.term_hashes",
            "word_map.term_weights": "word_map.term_weights",
            "word_map.candidate_cells": "word_map.candidate_cells",
            "word_map.candidate_similarities": "word_map.candidate_similarities",
            **_map_vectors("word_map.codebook", "word_map.codebook"),
            "word_map.mean_embedding": "word_map.mean_embedding",
            "document_map.shape": "document_map.shape",
            **_map_vectors("document_map.codebook", "document_map.codebook"),
            **_map_vectors("document_map.tile_centroids", "document_map.tile_centroids"),
            "document_map.tile_cells": "document_map.tile_cells",
        },
    ),
    Regions: FileSchema(
        "regions",
        {
            "cell_regions": "cell_regions",
            "level_offsets": "level_offsets",
            **_map_strings("labels", "labels"),
            **_map_strings("keywords", "keywords"),
            "topics.ids": "topics.ids",
            "topics.keys": "topics.keys",
            "topics.next_id": "topics.next_id",
        },
    ),
    SourceState: FileSchema("sources", SOURCE_STATE_ARRAYS),
}

MANIFEST_KEYS: KeyMap = {
    "settings": NestedKeys(
        "settings",
        {
            "language": "language",
            "stop_words": "stop_words",
            "map_size": "map_size",
            "word_map_size": "word_map_size",
            "encoder": "encoder",
            "encoder_probe": "encoder_probe",
        },
    ),
    "analyzer": NestedKeys(
        "analyzer",
        {
            "language": "language",
            "stop_words": "stop_words",
            "foreign_stop_words": "foreign_stop_words",
            "version": "version",
        },
    ),
    "segments": NestedKeys(
        "segments",
        {
            "documents": "documents",
            "terms": "terms",
            "assignment": "assignment",
            "deletions": "deletions",
        },
    ),
    "sources": NestedKeys(
        "sources",
        {
            "id": "id",
            "path": "path",
            "relative_path": "relative_path",
            "fingerprint": "fingerprint",
            "options": "options",
            "prefixed_files": "prefixed_files",
            "keeps_float_ids": "keeps_float_ids",
        },
    ),
    "source_state_file": "source_state_file",
    "maps_file": "maps_file",
    "regions_file": "regions_file",
    "map_version": "map_version",
    "generation": "generation",
    "staleness": NestedKeys(
        "staleness",
        {
            "trained_doc_count": "trained_doc_count",
            "change_count": "change_count",
            "oov_doc_count": "oov_doc_count",
            "changes_since_labeling": "changes_since_labeling",
        },
    ),
}
