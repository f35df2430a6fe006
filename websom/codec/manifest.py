"""The manifest: the JSON file that lists an index's files. Replacing it commits a change."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from websom.analysis.analyzer import AnalyzerConfig
from websom.codec.errors import make_corruption_error, make_version_error
from websom.codec.legacy import FORMAT_1_MANIFEST_KEYS, upgrade_format_1_values
from websom.codec.schema import FORMAT_VERSION as FORMAT_VERSION
from websom.codec.schema import MANIFEST_KEYS, KeyMap, NestedKeys

NO_SOURCE_ID = 0  # the source id of documents that were added from Python or standard input

# The maps need retraining above these fractions of the documents that they were trained on.
_MAX_CHANGE_RATIO = 0.25
_MAX_OOV_RATIO = 0.05

_GENERATION_MODULUS = 256  # the file size is congruent to the generation modulo this


class IndexSettings(msgspec.Struct, frozen=True):
    """The user's explicit settings. None means that the value is derived from the collection."""

    language: str | None = None
    stop_words: tuple[str, ...] | None = None
    map_size: tuple[int, int] | None = None
    word_map_size: tuple[int, int] | None = None
    encoder: str | None = None
    encoder_probe: tuple[float, ...] | None = None  # the encoder's vector of a fixed text


class SegmentFiles(msgspec.Struct, frozen=True):
    """The names of a segment's array files. In a commit, only `deletions` can be None."""

    documents: str
    terms: str | None = None
    assignment: str | None = None
    deletions: str | None = None


class SourceInfo(msgspec.Struct, frozen=True):
    """A file or directory that updates read. Paths are bytes because they need not be Unicode."""

    id: int
    path: bytes
    relative_path: bytes  # from the index directory, in case both are moved together
    fingerprint: tuple[int, ...]  # identifies the source at `relative_path`
    options: dict[str, Any]  # `ReadOptions` keywords
    prefixed_files: tuple[str, ...] = ()  # files whose row ids are prefixed with the file name
    keeps_float_ids: bool = True  # "1001.0" is not read as "1001"; format 1 has no such field


class Staleness(msgspec.Struct, frozen=True):
    """Counters of how far the collection has diverged from the maps and the region labels."""

    trained_doc_count: int = 0
    change_count: int = 0  # documents added, changed or removed since training
    oov_doc_count: int = 0  # added documents whose words are mostly missing from the word map
    changes_since_labeling: int = 0

    @property
    def needs_retrain(self) -> bool:
        """Whether the collection has changed enough, or its vocabulary has drifted."""
        return (
            self.oov_doc_count > _MAX_OOV_RATIO * self.trained_doc_count
            or self.change_count > _MAX_CHANGE_RATIO * self.trained_doc_count
        )


class Manifest(msgspec.Struct, frozen=True):
    """The state of an index. In a commit, `maps_file` and `regions_file` are never None."""

    settings: IndexSettings = IndexSettings()
    analyzer: AnalyzerConfig = AnalyzerConfig("none", ())
    segments: tuple[SegmentFiles, ...] = ()
    sources: tuple[SourceInfo, ...] = ()
    source_state_file: str | None = None
    maps_file: str | None = None
    regions_file: str | None = None
    map_version: int = 0
    staleness: Staleness = Staleness()
    generation: int = 0  # the number of commits in this directory, not counting those of format 1

    def increment_generation(self) -> Manifest:
        """Return this manifest with the generation of the next commit."""
        return msgspec.structs.replace(self, generation=self.generation + 1)

    def get_file_names(self) -> set[str]:
        """Return the names of all array files that this manifest references."""
        names = [self.source_state_file, self.maps_file, self.regions_file]
        for segment_files in self.segments:
            names += msgspec.structs.astuple(segment_files)
        return {name for name in names if name is not None}


class VersionedManifest(NamedTuple):
    """A decoded manifest, and the format version in which it was stored."""

    manifest: Manifest
    format_version: int


class _Envelope(msgspec.Struct):
    """The top-level JSON object. A future version may change every key except "format"."""

    format_version: int = msgspec.field(name="format")
    checksum: Any = msgspec.field(name="checksum", default=None)
    body: msgspec.Raw = msgspec.field(name="index", default=msgspec.Raw(b"null"))


class _StrictEnvelope(_Envelope, forbid_unknown_fields=True):
    """The top-level JSON object of a supported version."""


def encode_manifest(manifest: Manifest) -> bytes:
    """Return the content of the manifest file for `manifest`, in the current format version."""
    fields = msgspec.to_builtins(manifest)
    body = msgspec.json.encode(_rename_keys(fields, _invert_key_map(MANIFEST_KEYS)))
    envelope = _Envelope(FORMAT_VERSION, xxh3_64_hexdigest(body), msgspec.Raw(body))
    content = msgspec.json.encode(envelope)
    # Readers detect a commit by `stat`. Inodes are reused and an mtime can be coarse, so padding
    # makes the size differ too.
    return content[:-1] + b" " * ((manifest.generation - len(content)) % _GENERATION_MODULUS) + b"}"


def decode_manifest(content: bytes, path: Path) -> VersionedManifest:
    """Decode a manifest file of any supported format version.

    Args:
        content: The file's content.
        path: The file's path, for error messages.

    Returns:
        The manifest and its format version.

    Raises:
        StoreError: If the content is corrupt, has a newer format version, or has an unknown or
            missing key.
    """
    try:
        envelope = msgspec.json.decode(content, type=_Envelope)
    except msgspec.DecodeError, UnicodeDecodeError:
        raise make_corruption_error(path, "is truncated or is not a manifest") from None
    version = envelope.format_version
    if version > FORMAT_VERSION:
        raise make_version_error(path, version, FORMAT_VERSION)
    if version < 1 or xxh3_64_hexdigest(bytes(envelope.body)) != envelope.checksum:
        raise make_corruption_error(path, "does not match its checksum")
    try:
        msgspec.json.decode(content, type=_StrictEnvelope)
        body = msgspec.json.decode(envelope.body, type=dict[str, Any])
        if version == 1:
            upgrade_format_1_values(body)
        key_map = FORMAT_1_MANIFEST_KEYS if version == 1 else MANIFEST_KEYS
        manifest = msgspec.convert(_rename_keys(body, key_map), Manifest)
    except (AttributeError, KeyError, TypeError, ValueError, msgspec.DecodeError) as error:
        cause = f"does not match the schema of format version {version} ({error})"
        raise make_corruption_error(path, cause) from None
    return VersionedManifest(manifest, version)


def _rename_keys(value: Any, key_map: Mapping[str, str | NestedKeys]) -> Any:
    """Rename the keys of an object, or of each object in a list. The keys must match exactly."""
    if isinstance(value, list | tuple):
        return [_rename_keys(element, key_map) for element in value]
    if unknown_keys := value.keys() - key_map.keys():
        raise ValueError(f"unknown key {min(unknown_keys)!r}")
    if missing_keys := key_map.keys() - value.keys():
        raise ValueError(f"missing key {min(missing_keys)!r}")
    renamed = {}
    for key, target in key_map.items():
        if isinstance(target, NestedKeys):
            renamed[target.name] = _rename_keys(value[key], target.keys)
        else:
            renamed[target] = value[key]
    return renamed


def _invert_key_map(key_map: KeyMap) -> KeyMap:
    inverse: KeyMap = {}
    for key, target in key_map.items():
        if isinstance(target, NestedKeys):
            inverse[target.name] = NestedKeys(key, {new: old for old, new in target.keys.items()})
        else:
            inverse[target] = key
    return inverse
