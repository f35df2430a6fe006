"""The state of an open index: its directory, and the searcher of its latest commit."""

import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Self
lazy import shutil

from websom.concurrency.locks import create_lock, create_reentrant_lock
from websom.errors import StoreError
from websom.indexing.migration import open_snapshot
from websom.maps.encoders import Encoder, TextEncoder
from websom.search.searcher import Searcher
from websom.store.directory import IndexDirectory
from websom.store.encoder_reference import read_encoder_references
from websom.store.snapshot import Snapshot
lazy from websom.explore import Atlas
lazy from websom.indexing.report import Report

PathLike = str | os.PathLike[str]


class IndexBase:
    """Follows the commits of one index directory."""

    def __init__(self, path: PathLike, encoder: PathLike | TextEncoder | None = None) -> None:
        self._directory = IndexDirectory(Path(path).expanduser().resolve())
        self._encoder = None if encoder is None else Encoder.from_spec(encoder)
        self._searcher: Searcher | None = None
        self._atlas: Atlas | None = None
        self._is_closed = False
        self._delete_directory: Callable[[], None] | None = None  # of a temporary index
        self._reopen_lock = create_lock()
        self._write_lock = create_reentrant_lock()
        self.report: Report | None = None

    @property
    def path(self) -> Path:
        """The index directory."""
        return self._directory.path

    @property
    def map_version(self) -> int:
        """Vectors and positions stay valid for as long as this number is unchanged."""
        return self._get_snapshot().manifest.map_version

    @property
    def needs_retrain(self) -> bool:
        """Whether the collection has outgrown its maps, or drifted from them."""
        return self._get_snapshot().manifest.staleness.needs_retrain

    def get_searcher(self) -> Searcher:
        """Return the searcher of the latest commit, reopening the index if there is a new one."""
        searcher = self._searcher
        if searcher and searcher.snapshot.commit_token == self._directory.get_commit_token():
            return searcher
        with self._reopen_lock:
            self._raise_if_closed()
            if self._searcher is None or self._searcher is searcher:
                snapshot = open_snapshot(self._directory, in_place=searcher is None)
                self._searcher = Searcher(snapshot, self._select_encoder(snapshot))
        return self.get_searcher()

    def atlas(self) -> Atlas:
        """Return the views behind the page and the exports, for the latest commit."""
        searcher = self.get_searcher()
        atlas = self._atlas
        if atlas is None or atlas.searcher is not searcher:
            atlas = self._atlas = Atlas(searcher)
        return atlas

    def close(self) -> None:
        """Release the files, and delete a temporary index. Returned hits stay readable."""
        with self._reopen_lock:
            self._is_closed, self._searcher, self._atlas = True, None, None
            self._directory.release_unused(set())
        if self._delete_directory:
            self._delete_directory()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _make_temporary(self) -> None:
        """Delete the directory when this object is closed or collected, or at exit."""
        self._delete_directory = weakref.finalize(self, _delete_if_owner, self.path, os.getpid())

    def _raise_if_closed(self) -> None:
        if self._is_closed:
            raise StoreError("the index is closed")

    def _get_snapshot(self) -> Snapshot:
        return self.get_searcher().snapshot

    def _select_encoder(self, snapshot: Snapshot) -> Encoder | None:
        """Return the encoder for `snapshot`. It is verified once for each `map_version`."""
        manifest = snapshot.manifest
        previous = self._searcher
        if previous is not None:
            old = previous.snapshot.manifest
            if (old.map_version, old.settings) == (manifest.map_version, manifest.settings):
                return previous.encoder
        name = manifest.settings.encoder
        encoder = self._encoder or (Encoder(name) if name else None)
        if encoder is None or not snapshot.encoder_dimensions:
            return None
        return encoder.with_references(read_encoder_references(snapshot))


def _delete_if_owner(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked child inherits the finalizer
        shutil.rmtree(path, ignore_errors=True)
