"""The summary of an index that `Index.info` and `websom info` report."""

from contextlib import suppress
from typing import Any

import numpy as np

from websom.store.snapshot import Snapshot
from websom.store.source_paths import locate_source


def describe_index(snapshot: Snapshot) -> dict[str, Any]:
    """Return the statistics, settings, sources and skipped files of `snapshot` in JSON types."""
    manifest = snapshot.manifest
    return {
        "documents": snapshot.doc_count,
        "removed": snapshot.max_doc - snapshot.doc_count,
        "language": manifest.analyzer.language,
        "stop_words": len(manifest.analyzer.stop_words),
        "encoder": manifest.settings.encoder,
        "dimensions": snapshot.document_map.dimensions,
        "map_size": list(snapshot.document_map.grid),
        "word_map_size": list(snapshot.word_map.grid),
        "map_words": len(snapshot.word_map.term_hashes),
        "map_version": manifest.map_version,
        "needs_retrain": manifest.staleness.needs_retrain,
        "fields": snapshot.field_names,
        "segments": len(snapshot.segments),
        "bytes": _compute_total_bytes(snapshot),
        "format": snapshot.stored.format_version,
        "generation": manifest.generation,
        "sources": _describe_sources(snapshot),
        "skipped": [
            {"file": file, "cause": cause, "failed": failed}
            for _, file, cause, failed in snapshot.source_state.skipped_files.to_rows()
        ],
    }


def _compute_total_bytes(snapshot: Snapshot) -> int:
    total_bytes = 0
    for name in snapshot.stored.manifest.get_file_names():
        with suppress(FileNotFoundError):  # deleted by a later commit
            total_bytes += (snapshot.directory.path / name).stat().st_size
    return total_bytes


def _describe_sources(snapshot: Snapshot) -> list[dict[str, Any]]:
    sources = snapshot.manifest.sources
    doc_source_ids = snapshot.concatenate_column(lambda segment: segment.source_ids, np.int32)
    max_source_id = max((source.id for source in sources), default=0)
    doc_counts = np.bincount(doc_source_ids[snapshot.live_docs], minlength=max_source_id + 1)
    return [
        {
            "path": str(locate_source(source, snapshot.directory.path)),
            "documents": int(doc_counts[source.id]),
            "options": source.options,
        }
        for source in sources
    ]
