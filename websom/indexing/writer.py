"""`IndexWriter`: each way in which an index changes from one commit to the next."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from websom.codec.manifest import FORMAT_VERSION, IndexSettings, Manifest, VersionedManifest
from websom.concurrency.executor import ThreadExecutor
from websom.concurrency.thread_pool import single_threaded_blas
from websom.errors import InputError, StoreError
from websom.indexing.context import WriteContext
from websom.indexing.dask_executor import DaskExecutor
from websom.indexing.ingest import IngestStage
from websom.indexing.inputs import partition_sources
from websom.indexing.migration import commit_migration
from websom.indexing.options import MapOptions
from websom.indexing.pipeline import RetrainMode, run_pipeline
from websom.indexing.regions import build_regions
from websom.indexing.report import ProgressCallback, ProgressTracker, Report
from websom.indexing.stale_labels import find_deleted_words, has_orphaned_keyword
from websom.maps.encoders import Encoder
from websom.readers import Problem, ReadItem, ReadOptions
from websom.store.directory import IndexDirectory
from websom.store.pending_commit import PendingCommit
from websom.store.snapshot import Snapshot
from websom.sync.id_changes import find_id_changes
from websom.sync.policy import SyncPolicy
from websom.sync.sources import find_source, locate_sources
from websom.sync.state_updates import delete_source, release_superseded
from websom.sync.synchronizer import SyncResult, synchronize_sources
from websom.sync.tombstones import delete_with_tombstones

_MAX_LISTED_SOURCES = 10


class IndexWriter:
    """Applies one change to an index, atomically.

    Each public method takes the write lock, commits, and returns a `Report`. It raises StoreError
    if another writer holds the lock, or if the index cannot be read or written. After any error
    the previous commit stands.

    Args:
        directory: The index directory.
        encoder: Embeds new documents, if the index uses an encoder.
        client: A Dask client to run the stages on. By default they run on this machine.
        progress: Called as `progress(stage, done, total)`.

    Raises:
        InputError: `client` is not a running Dask client.
    """

    def __init__(
        self,
        directory: IndexDirectory,
        encoder: Encoder | None,
        client: Any = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self._directory, self._encoder = directory, encoder
        executor = ThreadExecutor() if client is None else DaskExecutor(client, directory)
        self._context = WriteContext(executor, ProgressTracker(progress))
        self._stored_manifest: Manifest | None = None  # the commit that is being changed

    def build(
        self,
        sources: Any,
        overwrite: bool,
        policy: SyncPolicy,
        read_options: Mapping[str, Any],
        map_options: MapOptions,
    ) -> Report:
        """Create an index. The arguments other than `overwrite` are those of `update`.

        Raises:
            InputError: As for `update`, or `sources` contains no document.
            StoreError: The directory holds an index and `overwrite` is false, or holds other files.
        """
        directory = self._directory
        with self._acquire_lock():
            if directory.get_commit_token() is not None and not overwrite:
                raise StoreError(
                    f"there is already an index at {directory.path}; "
                    "open it, or pass overwrite=True"
                )
            try:
                previous = directory.read_manifest()  # its counters are never reused
            except StoreError:
                previous = Manifest()
            self._recover_id_changes(previous)
            settings = IndexSettings()
            if encoder := self._encoder:
                settings = IndexSettings(
                    encoder=encoder.name, encoder_probe=encoder.compute_probe()
                )
            manifest = Manifest(
                settings, map_version=previous.map_version, generation=previous.generation
            )
            empty = PendingCommit(directory, manifest)
            return self._update_sources(empty, sources, policy, read_options, map_options)

    def update(
        self,
        sources: Any,
        policy: SyncPolicy,
        read_options: Mapping[str, Any],
        map_options: MapOptions,
    ) -> Report:
        """Synchronize sources. Retrain the maps if they are stale, or if a setting has changed.

        Args:
            sources: Paths and documents, or None for all registered sources.
            policy: How to treat missing documents and id conflicts between sources.
            read_options: The `ReadOptions` keywords that the caller gave.
            map_options: Overrides of the index's settings.

        Raises:
            InputError: A source, a document or an option is invalid, an id conflict cannot be
                resolved, or a source would lose too many documents.
        """
        with self._open_latest() as base:
            return self._update_sources(base, sources, policy, read_options, map_options)

    def add(self, documents: Any) -> Report:
        """Add or replace `documents`, without retraining.

        Raises:
            InputError: A document is invalid, or `documents` contains a path.
        """
        with self._open_latest() as base:
            paths, items = partition_sources(documents, ReadOptions())
            if paths:
                raise InputError(
                    'add takes Documents or dicts such as {"text": ...}; update reads files'
                )
            result = self._synchronize_sources(base, [], {}, items, SyncPolicy(replace=True))
            return self._commit_synchronized(result, "never")

    def remove(self, ids: Sequence[str]) -> Report:
        """Delete the documents with `ids`. The id of a split text stands for its passages.

        Raises:
            UnknownIdError: An id is unknown. Nothing is deleted.
        """
        with self._open_latest() as base:
            doc_ids = np.unique(base.expand_ids(ids))
            return self._commit_deletions(base, delete_with_tombstones(base, doc_ids))

    def remove_source(self, path: str | os.PathLike[str]) -> Report:
        """Unregister the source at `path`, and delete its documents.

        Raises:
            InputError: `path` is not a source of the index.
        """
        with self._open_latest() as base:
            sources = locate_sources(base)
            if (source := find_source(sources, path)) is None:
                raise InputError(f"{path} is not a source of this index; {_list_paths(sources)}")
            return self._commit_deletions(base, delete_source(base, source.id))

    def retrain(self, map_options: MapOptions) -> Report:
        """Train both maps on the stored documents, with the settings that `map_options` overrides.

        Raises:
            InputError: The index is empty.
        """
        with self._open_latest() as base:
            if not base.doc_count:
                raise InputError("the index has no documents to train on")
            self._context.executor.check_access([])
            pending = base.replace_manifest(settings=map_options.apply_to(base))
            return self._commit(pending, retrain="always")

    def compact(self) -> Report:
        """Merge small segments, and purge deleted documents from every file."""
        with self._open_latest() as base:
            report = self._commit(base, compact=True)
            Snapshot.open_latest(self._directory).annotations.purge()
            return report

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        try:
            # BLAS rounds differently at different thread counts.
            with self._directory.acquire_write_lock(), single_threaded_blas():
                yield
        finally:
            self._context.dispatcher.shutdown()

    @contextmanager
    def _open_latest(self) -> Iterator[PendingCommit]:
        """Take the write lock, and provide the latest commit."""
        directory = self._directory
        directory.read_manifest()  # raises before the lock can recreate a deleted directory
        with self._acquire_lock():
            commit_migration(directory)
            self._stored_manifest = Snapshot.open_latest(directory).manifest
            self._recover_id_changes(self._stored_manifest)
            yield PendingCommit(directory, self._stored_manifest)

    def _update_sources(
        self,
        base: PendingCommit,
        sources: Any,
        policy: SyncPolicy,
        read_options: Mapping[str, Any],
        map_options: MapOptions,
    ) -> Report:
        options = ReadOptions(**read_options)
        paths, items = partition_sources(() if sources is None else sources, options)
        if sources is None:
            paths = list(locate_sources(base))
        result = self._synchronize_sources(base, paths, read_options, items, policy)
        if (released := release_superseded(base, result.commit)) is not None:
            # A second pass restores the superseded documents, and deletes nothing.
            restore_policy = SyncPolicy(keep=True, replace=True)
            restored = self._synchronize_sources(released, paths, read_options, (), restore_policy)
            result = result._replace(
                commit=restored.commit,
                added_count=result.added_count + restored.added_count,
                notes=list(dict.fromkeys(result.notes + restored.notes)),
            )

        pending = result.commit
        if pending.maps is None and not pending.doc_count:
            raise InputError(_describe_empty_input(paths, result.problems))
        settings = map_options.apply_to(pending)
        has_valid_maps = pending.maps is not None and settings == pending.manifest.settings
        result = result._replace(commit=pending.replace_manifest(settings=settings))
        return self._commit_synchronized(result, "if_stale" if has_valid_maps else "always")

    def _synchronize_sources(
        self,
        base: PendingCommit,
        paths: Sequence[Path],
        read_options: Mapping[str, Any],
        items: Iterable[ReadItem],
        policy: SyncPolicy,
    ) -> SyncResult:
        ingest = IngestStage(self._directory, self._context, self._encoder, items)
        return synchronize_sources(
            base, paths, read_options, policy, ingest, self._context.executor
        )

    def _commit_synchronized(self, result: SyncResult, retrain: RetrainMode) -> Report:
        change_count = result.added_count + result.changed_count + result.removed_count
        report = self._commit(result.commit, change_count, retrain, may_change_ids=change_count > 0)
        return replace(
            report,
            added=result.added_count,
            changed=result.changed_count,
            removed=result.removed_count,
            repeats=result.duplicate_count,
            problems=result.problems,
            notes=result.notes,
            warnings=result.warnings + report.warnings,
        )

    def _commit_deletions(self, base: PendingCommit, pending: PendingCommit) -> Report:
        removed_count = base.doc_count - pending.doc_count
        return replace(self._commit(pending, removed_count), removed=removed_count)

    def _commit(
        self,
        pending: PendingCommit,
        change_count: int = 0,
        retrain: RetrainMode = "never",
        compact: bool = False,
        may_change_ids: bool = False,
    ) -> Report:
        """Run the pipeline, and commit its manifest unless nothing has changed."""
        result = run_pipeline(pending, self._context, change_count, retrain, compact)
        manifest = self._refresh_labels(pending, result.manifest)
        report = Report(wordless=result.zero_vector_count, trained=result.trained)
        if manifest == self._stored_manifest:
            self._directory.collect_garbage(manifest.get_file_names())
            return report
        manifest = manifest.increment_generation()
        annotations = self._directory.annotations
        if id_changes := self._find_id_changes(pending) if may_change_ids else {}:
            try:
                annotations.prepare_id_changes(manifest.generation, id_changes)
            except StoreError as error:
                report.warnings.append(f"renamed documents lost their tags: {error}")
        self._directory.commit(manifest)
        if id_changes:
            with suppress(StoreError):  # the next reader or writer of tags retries
                annotations.complete_id_changes(manifest.generation)
        return report

    def _find_id_changes(self, pending: PendingCommit) -> dict[str, list[str]]:
        """Return the ids that `pending` has in place of committed ones, if any may have a tag."""
        directory = self._directory
        if directory.annotations.path.exists():
            with suppress(StoreError, OSError):  # `overwrite` also replaces an unreadable index
                return find_id_changes(PendingCommit(directory, directory.read_manifest()), pending)
        return {}

    def _recover_id_changes(self, committed: Manifest) -> None:
        """Complete or discard the id changes of a writer that was killed around its commit."""
        with suppress(StoreError):  # damaged annotations do not stop an update
            self._directory.annotations.complete_id_changes(
                committed.generation, discard_others=True
            )

    def _refresh_labels(self, pending: PendingCommit, manifest: Manifest) -> Manifest:
        """Relabel `manifest`, the completed `pending`, if it shows words of deleted documents."""
        stored = self._stored_manifest
        if stored is None or not manifest.staleness.changes_since_labeling:
            return manifest
        if not (deleted_words := find_deleted_words(stored, pending)):
            return manifest
        snapshot = Snapshot(self._directory, VersionedManifest(manifest, FORMAT_VERSION), None)
        if not has_orphaned_keyword(snapshot, deleted_words):
            return manifest
        regions = build_regions(PendingCommit(self._directory, manifest), snapshot.document_map)
        return msgspec.structs.replace(
            manifest,
            regions_file=self._directory.write(regions),
            staleness=msgspec.structs.replace(manifest.staleness, changes_since_labeling=0),
        )


def _list_paths(paths: Iterable[Path]) -> str:
    names = list(map(str, paths))
    if len(names) > _MAX_LISTED_SOURCES:
        names[_MAX_LISTED_SOURCES:] = ["..."]
    return f"its sources are {', '.join(names)}" if names else "it has none"


def _describe_empty_input(paths: Sequence[Path], problems: Sequence[Problem]) -> str:
    """Return the error message for a build without documents, with the most relevant problem."""
    message = "found no documents to index" + (f" in {paths[0]}" if len(paths) == 1 else "")
    if problems:
        first = next((problem for problem in problems if problem.failed), problems[0])
        suffix = f", and {len(problems) - 1:,} more" if len(problems) > 1 else ""
        message += f" ({first.file}: {first.cause}{suffix})"
    return message
