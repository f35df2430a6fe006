"""The methods of `Index` that commit."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import fields
from typing import Any, Self
lazy import shutil
lazy import tempfile

from msgspec import UNSET, UnsetType

from websom.api.base import IndexBase, PathLike
from websom.document import Document
from websom.errors import InputError
from websom.maps.encoders import TextEncoder
from websom.validation import OneOrMoreStrings, validate_strings
lazy from websom.core.notebook import show_notebook_progress
lazy from websom.indexing.options import MapOptions
lazy from websom.indexing.report import ProgressCallback, Report
lazy from websom.indexing.writer import IndexWriter
lazy from websom.readers import ReadOptions
lazy from websom.readers.ocr import select_models
lazy from websom.readers.texts import read_texts
lazy from websom.sync.policy import SyncPolicy

Row = Document | Mapping[str, Any]
Sources = PathLike | Iterable[PathLike | Row] | Any  # Any: data frames and binary streams
StopWords = PathLike | Iterable[str]
Names = str | list[str] | tuple[str, ...]

_logger = logging.getLogger("websom.index")  # a documented name
_SENTENCE = re.compile(r"\A[^/\\]*\Z|\S\s+\S+\s+\S")  # no directory, or three words
_MAX_QUOTED_CHARACTERS = 200


class WriteMethods(IndexBase):
    """Each write takes the lock of the directory, and makes one commit."""

    @classmethod
    def build(
        cls,
        sources: Sources,
        path: PathLike,
        *,
        overwrite: bool = False,
        replace: bool = False,
        encoder: PathLike | TextEncoder | None = None,
        include: Names | None = None,
        exclude: Names | None = None,
        text: Names | None = None,
        title: str | None = None,
        id: str | None = None,
        drop: Names | None = None,
        split: int | None = None,
        encoding: str | None = None,
        day_first: bool | None = None,
        ocr: bool | None = None,
        language: str | None = None,
        stopwords: StopWords | None = None,
        map_size: tuple[int, int] | None = None,
        word_map_size: tuple[int, int] | None = None,
        client: Any = None,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Create an index. An option that is None is detected from the input.

        Args:
            sources: A path, a data frame or a binary stream, or an iterable of those, Documents
                and dicts. A string is always a path: `from_texts` indexes strings.
            path: A new or empty directory for the index.
            overwrite: Discard an existing index at `path`.
            replace: Let a later document take an id from another source.
            encoder: A sentence-transformers name or directory, or an object with `encode(texts)`.
            include, exclude: Glob patterns for the files of a directory or an archive.
            text, title, id: The columns that hold those fields. `text` can be several.
            drop: Columns to leave out.
            split: Cut longer texts into documents of at most this many words.
            encoding: The encoding of text files and tables.
            day_first: Whether 01/02/2024 is in February, where its column is ambiguous.
            ocr: Read scanned pages and image files with tesseract, in `language` if it is given.
            language: A language name or ISO code, or "none".
            stopwords: A list of words, a file, "nltk" or "none".
            map_size, word_map_size: The (rows, columns) of the document map and of the word map.
            client: A Dask `Client` that does the work.
            progress: Called as `progress(stage, done, total)`, from any thread. By default, a
                notebook shows a bar.

        Returns:
            The open index. Its `report` lists the files that were not read.

        Raises:
            InputError: A source or an option is invalid, ids conflict, or there is no document.
            StoreError: `path` holds an index or other files, or cannot be written.
        """
        _reject_texts(sources)
        read_options, warnings = _select_read_options(locals(), language)
        map_options = MapOptions(language, stopwords, map_size, word_map_size)
        sources = () if sources is None else sources
        policy = SyncPolicy(replace=replace)
        index = cls(path, encoder)
        index._run_write(
            lambda writer: writer.build(sources, overwrite, policy, read_options, map_options),
            client,
            progress,
            is_build=True,
            must_purge=True,
            warnings=warnings,
        )
        return index

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str | None],
        ids: Iterable[str | int] | None = None,
        metadata: Iterable[Mapping[str, Any]] | Mapping[str, Iterable[Any]] | Any = None,
        *,
        path: PathLike | None = None,
        **options: Any,
    ) -> Self:
        """Create an index with one document for each text, including repeated ones.

        Args:
            texts: A list or a column of strings. None and NaN are empty texts.
            ids: A unique string or integer for each text, stored as a string. The default is "0",
                "1" and so on.
            metadata: A dict for each text, a dict of columns, or a data frame.
            path: A directory in which to keep the index. By default it is a temporary one, which is
                deleted when the index is closed or collected, or at exit.
            **options: The keyword arguments of `build`, such as `language` and `encoder`.

        Returns:
            The open index.

        Raises:
            InputError: An argument is invalid, the lengths differ, or an id occurs twice.
            StoreError: As for `build`.
        """
        documents = read_texts(texts, ids, metadata)
        if path is not None:
            return cls.build(documents, path, **options)
        temporary_path = tempfile.mkdtemp(prefix="websom-")
        try:
            index = cls.build(documents, temporary_path, **options)
        except BaseException:
            shutil.rmtree(temporary_path, ignore_errors=True)
            raise
        index._make_temporary()
        return index

    def add(self, documents: Row | Iterable[Row] | Any) -> Report:
        """Add documents without retraining the maps. One with a known id replaces the old one.

        Args:
            documents: A Document, a dict or a data frame, or an iterable of those.

        Returns:
            The report of the commit.

        Raises:
            InputError: A document is invalid, or two different ones have the same id.
        """
        return self._run_write(lambda writer: writer.add(documents))

    def remove(self, ids: OneOrMoreStrings) -> Report:
        """Remove the documents with these `ids`, and return the report of the commit.

        The id of a text that was split removes all its passages. Updates leave a removed document
        out until its own content changes.

        Raises:
            UnknownIdError: No document has one of the `ids`. Nothing is removed then.
        """
        id_list = validate_strings("ids", ids)
        return self._run_write(lambda writer: writer.remove(id_list))

    def remove_source(self, path: PathLike) -> Report:
        """Forget the source `path` with its documents, and return the report of the commit.

        Raises:
            InputError: `path` is not a source of this index.
        """
        return self._run_write(lambda writer: writer.remove_source(path))

    def update(
        self,
        sources: Sources = None,
        *,
        prune: bool = False,
        keep: bool = False,
        replace: bool = False,
        include: Names | UnsetType | None = UNSET,
        exclude: Names | UnsetType | None = UNSET,
        text: Names | UnsetType | None = UNSET,
        title: str | UnsetType | None = UNSET,
        id: str | UnsetType | None = UNSET,
        drop: Names | UnsetType | None = UNSET,
        split: int | UnsetType | None = UNSET,
        encoding: str | UnsetType | None = UNSET,
        day_first: bool | UnsetType | None = UNSET,
        ocr: bool | UnsetType | None = UNSET,
        language: str | None = None,
        stopwords: StopWords | None = None,
        map_size: tuple[int, int] | None = None,
        word_map_size: tuple[int, int] | None = None,
        client: Any = None,
        progress: ProgressCallback | None = None,
    ) -> Report:
        """Read what has changed in the sources, and retrain the maps if that is due.

        Args:
            sources: As for `build`. None means all remembered sources.
            prune: Confirm the removal of many documents that have left their source.
            keep: Remove no document that has left its source.
            include, exclude, text, title, id, drop, split, encoding, day_first, ocr: As for
                `build`. Each replaces the option remembered for these sources, and None resets it.
            language, stopwords, map_size, word_map_size: As for `retrain`.
            replace, client, progress: As for `build`.

        Returns:
            The report of the commit.

        Raises:
            InputError: A source or an option is invalid, ids conflict, or a large removal is not
                confirmed.
        """
        ocr_language = language or self._get_snapshot().manifest.settings.language
        read_options, warnings = _select_read_options(locals(), ocr_language)
        map_options = MapOptions(language, stopwords, map_size, word_map_size)
        policy = SyncPolicy(prune=prune, keep=keep, replace=replace)
        return self._run_write(
            lambda writer: writer.update(sources, policy, read_options, map_options),
            client,
            progress,
            warnings=warnings,
        )

    def retrain(
        self,
        *,
        language: str | None = None,
        stopwords: StopWords | None = None,
        map_size: tuple[int, int] | None = None,
        word_map_size: tuple[int, int] | None = None,
        client: Any = None,
        progress: ProgressCallback | None = None,
    ) -> Report:
        """Train both maps again, starting from the present layout. No source is read.

        Args:
            language, stopwords, map_size, word_map_size: As for `build`. None keeps the setting.
            client, progress: As for `build`.

        Returns:
            The report of the commit.

        Raises:
            InputError: An option is invalid, or the index is empty.
        """
        map_options = MapOptions(language, stopwords, map_size, word_map_size)
        return self._run_write(lambda writer: writer.retrain(map_options), client, progress)

    def compact(self, *, progress: ProgressCallback | None = None) -> Report:
        """Purge removed documents from the disk, the vocabulary and the labels.

        Args:
            progress: As for `build`.

        Returns:
            The report of the commit.
        """
        return self._run_write(lambda writer: writer.compact(), progress=progress, must_purge=True)

    def _run_write(
        self,
        write: Callable[[IndexWriter], Report],
        client: Any = None,
        progress: ProgressCallback | None = None,
        *,
        is_build: bool = False,
        must_purge: bool = False,
        warnings: Iterable[str] = (),
    ) -> Report:
        display = show_notebook_progress() if progress is None else nullcontext(progress)
        with self._write_lock, display as callback:
            encoder = self._encoder if is_build else self.get_searcher().encoder
            report = self.report = write(IndexWriter(self._directory, encoder, client, callback))
        self.get_searcher()  # which unmaps the files of the previous commit
        deletion_warnings = self._directory.retry_deletions()
        report.warnings += warnings
        if must_purge:
            report.warnings += deletion_warnings
        for alert in report.get_alerts():
            _logger.warning("%s", alert)
        return report


def _reject_texts(sources: Any) -> None:
    """Raise InputError if `sources` starts with a string that is a text, and not a path."""
    is_column = getattr(sources, "ndim", 0) == 1 or type(sources).__name__ == "Series"
    is_collection = is_column or isinstance(sources, list | tuple | set)
    first = next(iter(sources), None) if is_collection else sources
    if not isinstance(first, str) or os.path.lexists(os.path.expanduser(first)):  # noqa: PTH111
        return
    # A missing path fails either way, so this only selects the more helpful message.
    if _SENTENCE.search(first):
        raise InputError(
            f"the source {first[:_MAX_QUOTED_CHARACTERS]!r} does not exist: a string in sources is "
            "a path; to index the strings themselves, call Index.from_texts(texts)"
        )


def _select_read_options(
    arguments: Mapping[str, Any], language: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Return the ReadOptions keywords that are set in a call's `arguments`, and any warnings."""
    names = (field.name for field in fields(ReadOptions))
    options = {name: arguments[name] for name in names if arguments[name] is not UNSET}
    warnings: list[str] = []
    if "ocr" in options:
        options["ocr"], warnings = select_models(options["ocr"], language)
    return options, warnings
