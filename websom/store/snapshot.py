"""A point-in-time view of an index: one commit, with all of its files memory-mapped."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from websom.analysis.analyzer import Analyzer
from websom.analysis.content import ContentTokens
from websom.codec.errors import make_corruption_error
from websom.codec.manifest import Manifest, VersionedManifest
from websom.codec.segment import Maps
from websom.codec.source_state import SourceState
from websom.maps.regions import Regions
from websom.store.annotations import Annotations
from websom.store.directory import CommitToken, IndexDirectory
from websom.store.index_reader import IndexReader, analyze_texts
from websom.store.segment_reader import SegmentReader


class Snapshot(IndexReader):
    """One complete commit, which later commits do not affect. Use `open_latest` to get one.

    Args:
        directory: The index directory. Its cache is reduced to the files of this commit.
        stored: The commit's manifest, as stored in `directory`.
        commit_token: The token of the commit.
        migrated_copy: The directory and the manifest to read instead, if `stored` is outdated.

    Attributes:
        directory: The index directory.
        manifest: The manifest of the files that are open.
        stored: The manifest in `directory`, with its format version.
        commit_token: Equal to `directory.get_commit_token()` until the next commit.
        word_map, document_map: The two self-organizing maps.
        regions: The partition of the document map into labeled topics.
        source_state: What incremental updates know about the source files.
    """

    def __init__(
        self,
        directory: IndexDirectory,
        stored: VersionedManifest,
        commit_token: CommitToken | None,
        migrated_copy: tuple[IndexDirectory, Manifest] | None = None,
    ) -> None:
        data_directory, manifest = migrated_copy or (directory, stored.manifest)
        assert manifest.maps_file and manifest.regions_file, "the manifest is not a commit"
        super().__init__([SegmentReader(data_directory, files) for files in manifest.segments])
        self.directory, self.manifest = directory, manifest
        self.stored, self.commit_token = stored, commit_token
        for segment in self.segments:
            segment.open_files()
        maps = data_directory.read(manifest.maps_file, Maps)
        self.word_map, self.document_map = maps.word_map, maps.document_map
        self.regions = data_directory.read(manifest.regions_file, Regions)
        self.source_state = read_source_state(data_directory, manifest)
        directory.release_unused(manifest.get_file_names())

    @classmethod
    def open_latest(cls, directory: IndexDirectory) -> Snapshot:
        """Open the latest commit of a `directory` that needs no migration.

        Raises:
            StoreError: If the index is missing, unreadable, corrupt or of another format version.
        """
        return load_latest_commit(directory, partial(cls, directory))

    @cached_property
    def analyzer(self) -> Analyzer:
        """The analyzer for this index's language and stop words."""
        return Analyzer(self.manifest.analyzer)

    @cached_property
    def annotations(self) -> Annotations:
        """The current tags and predictions of these documents. They are no part of the commit."""
        return Annotations(self.directory.annotations, self.segments, self.manifest.generation)

    @property
    def encoder_dimensions(self) -> int:
        """The number of vector dimensions that come from an encoder or precomputed vectors."""
        return self.document_map.dimensions - self.word_map.dimensions

    def analyze_texts(self, texts: list[str]) -> ContentTokens:
        """Return the content tokens of each of `texts`."""
        return analyze_texts(self.analyzer, texts)

    def _get_vector_dimensions(self) -> int:
        return self.document_map.dimensions  # also known if there are no segments


def load_latest_commit[Result](
    directory: IndexDirectory, load: Callable[[VersionedManifest, CommitToken | None], Result]
) -> Result:
    """Call `load` on the latest commit, retrying if a concurrent commit deletes one of its files.

    Args:
        directory: The index directory.
        load: Reads files of the commit, given its manifest and its token.

    Returns:
        The result of `load`.

    Raises:
        StoreError: If the index is missing, unreadable, corrupt or too new.
    """
    while True:
        commit_token = directory.get_commit_token()
        try:
            return load(directory.read_versioned_manifest(), commit_token)
        except FileNotFoundError as error:
            if directory.get_commit_token() == commit_token:
                raise make_corruption_error(Path(error.filename), "is missing") from None
        except OSError as error:
            raise directory.wrap_os_error(error, "read") from error


def read_source_state(directory: IndexDirectory, manifest: Manifest) -> SourceState:
    """Return the source state of `manifest`, which is empty if it names no file."""
    if manifest.source_state_file is None:
        return SourceState.create_empty()
    return directory.read(manifest.source_state_file, SourceState)
