"""Resolve source paths, register them for the manifest, and list their files."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import msgspec

from websom.codec.manifest import NO_SOURCE_ID, SourceInfo
from websom.errors import InputError
from websom.readers import Problem, ReadOptions, SourceFile, list_files
from websom.readers.tabular.row_ids import FloatIdOptions
from websom.store.pending_commit import PendingCommit
from websom.store.source_paths import (
    compute_directory_fingerprint,
    find_relocated_source,
    locate_source,
)


class SourceProblem(NamedTuple):
    """A reader's problem, with the source in which it occurred."""

    source_id: int
    problem: Problem


class ListedFile(NamedTuple):
    """A file of a source, with the options to read it with."""

    source_id: int
    file: SourceFile
    options: ReadOptions
    is_explicit: bool  # the file itself is the source


class SourceListing(NamedTuple):
    """The present files of the sources that are being synchronized."""

    sources: tuple[SourceInfo, ...]  # for the next manifest: includes those that were not listed
    paths: dict[int, Path]  # of the listed sources, by source id
    files: list[ListedFile]
    problems: list[SourceProblem]
    warnings: list[str]


def resolve_source_path(path: str | os.PathLike[str]) -> Path:
    """Return the canonical form of `path`.

    A symbolic link to a file keeps its own name, because document ids derive from that name.

    Raises:
        InputError: `path` is empty or contains a NUL character.
    """
    if not os.fspath(path) or "\0" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is not a path")
    # Path's own methods raise on "~$lock.docx", on a name that is too long, and on a link loop.
    expanded = Path(os.path.expanduser(path))  # noqa: PTH111
    if os.path.isdir(expanded):  # noqa: PTH112
        return Path(os.path.realpath(expanded))
    return Path(os.path.realpath(expanded.parent), expanded.name)


def validate_unicode(options: Mapping[str, Any]) -> None:
    """Raise InputError for lone surrogates, which argv can hold but the manifest cannot."""
    for name, value in options.items():
        try:
            msgspec.json.encode(value)
        except UnicodeEncodeError as error:
            raise InputError(f"{name} must be valid Unicode text, got {error.object!r}") from None


def locate_sources(commit: PendingCommit) -> dict[Path, SourceInfo]:
    """Return the registered sources by their present canonical paths, the oldest first."""
    sources = commit.manifest.sources
    paths = [locate_source(source, commit.directory.path) for source in sources]
    used_paths = set(paths)
    for index, path in enumerate(paths):
        # A path may have become a symbolic link. One to another source keeps its own name.
        if (canonical_path := resolve_source_path(path)) not in used_paths:
            paths[index] = canonical_path
            used_paths.add(canonical_path)
    return dict(zip(paths, sources, strict=True))


def find_source(
    sources: Mapping[Path, SourceInfo], path: str | os.PathLike[str]
) -> SourceInfo | None:
    """Return the one of `sources` that has the recorded or the present `path`, or None.

    Raises:
        InputError: As for `resolve_source_path`.
    """
    canonical_path = resolve_source_path(path)
    expanded = Path(os.path.expanduser(path))  # noqa: PTH111
    literal_path = Path(os.path.realpath(expanded.parent), expanded.name)
    by_path = {Path(os.fsdecode(source.path)): source for source in sources.values()} | {**sources}
    by_nfc_path = {normalize("NFC", str(path)): source for path, source in by_path.items()}
    return (
        by_path.get(literal_path)
        or by_path.get(canonical_path)
        or by_nfc_path.get(normalize("NFC", str(canonical_path)))
    )


def list_sources(
    commit: PendingCommit, paths: Sequence[Path], read_options: Mapping[str, Any]
) -> SourceListing:
    """List the files at `paths`, and register the paths that are not sources yet.

    Args:
        commit: The index before the synchronization.
        paths: Canonical paths of files and directories.
        read_options: `ReadOptions` keywords, which override those stored for each source.

    Returns:
        The listing. A registered source that is unreachable gives a warning and is not listed.

    Raises:
        InputError: An option is invalid, or a new path is unreachable or inside the index.
    """
    index_path = commit.directory.path
    registered = locate_sources(commit) if paths else {}
    options_by_path = {path: source.options for path, source in registered.items()}
    options_by_path |= {
        path: _normalize_options({**options_by_path.get(path, {}), **read_options})
        for path in paths
    }
    lister = SourceLister(options_by_path, index_path)
    roots = dict.fromkeys(path if path in registered else lister.find_owner(path) for path in paths)

    sources = {source.id: source for source in commit.manifest.sources}
    listing = SourceListing(sources=(), paths={}, files=[], problems=[], warnings=[])
    for unused_id, path in enumerate(roots, max(sources, default=NO_SOURCE_ID) + 1):
        if path.parent == index_path:
            raise InputError(f"{path} is in the index directory, so it cannot be a source")
        try:
            files, problems = lister.list_own_files(path)
        except InputError as error:
            if path not in registered:
                raise
            listing.warnings.append(f"{error}; its documents are kept until remove --source")
            continue
        if path in registered:
            listing.warnings.extend(_describe_relocation(registered[path], path, index_path))
        previous = registered.get(path) or SourceInfo(
            unused_id, b"", b"", (), {}, keeps_float_ids=False
        )
        relative_path = (
            os.path.relpath(path, index_path) if path.drive == index_path.drive else path
        )
        source = sources[previous.id] = msgspec.structs.replace(
            previous,
            path=os.fsencode(path),
            relative_path=os.fsencode(relative_path),
            fingerprint=compute_directory_fingerprint(path) or previous.fingerprint,
            options=options_by_path[path],
        )
        options_type = FloatIdOptions if source.keeps_float_ids else ReadOptions
        options = options_type(**source.options)
        is_explicit = not path.is_dir()
        listing.paths[source.id] = path
        listing.files.extend(ListedFile(source.id, file, options, is_explicit) for file in files)
        listing.problems.extend(SourceProblem(source.id, problem) for problem in problems)
    return listing._replace(sources=tuple(sources.values()))


def _describe_relocation(source: SourceInfo, path: Path, index_path: Path) -> list[str]:
    """Return a warning if `source` is now read from a new `path`, or has a copy by the index."""
    if path != (recorded_path := Path(os.fsdecode(source.path))):
        return [f"the source {recorded_path} has moved; it is now read from {path}"]
    if (copy := find_relocated_source(source, index_path)) and resolve_source_path(copy) != path:
        return [
            f"the index has moved, but its source is still {path}; to switch to {copy}, "
            "index that with --replace, and then remove --source the old one"
        ]
    return []


def _normalize_options(keywords: dict[str, Any]) -> dict[str, Any]:
    """Validate reader options, and return those that are set as the manifest will decode them."""
    options = ReadOptions(**keywords)
    values = {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}
    values = {name: value for name, value in values.items() if value not in (None, ())}
    validate_unicode(values)
    return msgspec.json.decode(msgspec.json.encode(values), type=dict[str, Any])


class SourceLister:
    """Lists sources that may overlap. A file in two sources belongs to the older one.

    Args:
        options_by_path: The `ReadOptions` keywords of every source, the oldest first.
        index_path: The index directory, which is never listed.
    """

    def __init__(self, options_by_path: Mapping[Path, dict[str, Any]], index_path: Path) -> None:
        self._options_by_path, self._index_path = options_by_path, index_path
        self._file_path_cache: dict[Path, set[str]] = {}
        self._older_overlaps: dict[Path, list[Path]] = defaultdict(list)
        paths = list(options_by_path)
        ranks = {path.parts: rank for rank, path in enumerate(paths)}
        for inner_rank, inner in enumerate(paths):
            for depth in range(1, len(inner.parts)):
                if (outer_rank := ranks.get(inner.parts[:depth])) is None:
                    continue
                outer = paths[outer_rank]
                if inner_rank < outer_rank:
                    self._older_overlaps[outer].append(inner)
                # A newer inner source with options of its own reads its files a second time.
                elif options_by_path[inner] in ({}, options_by_path[outer]):
                    self._older_overlaps[inner].append(outer)

    def find_owner(self, path: Path) -> Path:
        """Return an older source that already includes every file at `path`, or else `path`."""
        for older in self._older_overlaps[path]:
            if path.is_relative_to(older):
                file_paths = self._get_file_paths(path)
                if file_paths and file_paths <= self._get_file_paths(older):
                    return older
        return path

    def list_own_files(self, path: Path) -> tuple[list[SourceFile], list[Problem]]:
        """Return the result of `list_files` for `path`, without the files of older sources."""
        files, problems = self._list_files(path)
        excluded = set[str]().union(*map(self._get_file_paths, self._older_overlaps[path]))
        return [file for file in files if file.path not in excluded], problems

    def _list_files(self, path: Path) -> tuple[list[SourceFile], list[Problem]]:
        return list_files(path, ReadOptions(**self._options_by_path[path]), self._index_path)

    def _get_file_paths(self, path: Path) -> set[str]:
        if path not in self._file_path_cache:
            self._file_path_cache[path] = set()
            with suppress(InputError):  # reported when that source itself is listed
                self._file_path_cache[path] = {file.path for file in self._list_files(path)[0]}
        return self._file_path_cache[path]
