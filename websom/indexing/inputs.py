"""Separate the `sources` argument of a write into paths and documents that are given directly."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, cast

from websom.document import Document
from websom.errors import InputError
from websom.indexing.shards import MAX_SHARD_BYTES
from websom.readers import (
    ReadItem,
    ReadOptions,
    is_data_frame,
    plan_splits,
    read_objects,
    read_splits,
    read_stream,
)
from websom.sync.sources import SourceLister, resolve_source_path


def partition_sources(
    sources: Any, read_options: ReadOptions
) -> tuple[list[Path], Iterator[ReadItem]]:
    """Separate paths from other input.

    Args:
        sources: A path, a Document, a dict, a data frame, a binary stream, or an iterable of those.
        read_options: How to read the input that is not a path.

    Returns:
        The distinct canonical paths, and a lazy iterator over the items of all other input.

    Raises:
        InputError: `sources` has an unsupported type, or contains a text stream or an invalid path.
    """
    if isinstance(sources, str | os.PathLike | Document | Mapping) or _is_frame_or_stream(sources):
        sources = [sources]
    if isinstance(sources, bytes) or not isinstance(sources, Iterable):
        raise InputError(f"expected a path or some documents, got {type(sources).__name__}")
    iterator = iter(sources)
    head = list(islice(iterator, 1))
    entries = chain(head, iterator)
    if not isinstance(sources, list | tuple) and head and isinstance(head[0], Document | Mapping):
        return [], read_objects(entries, read_options)  # a generator is not held in memory
    paths, item_iterators, objects = [], [], []
    for entry in entries:
        if isinstance(entry, Document | dict):
            objects.append(entry)
        elif isinstance(entry, str | os.PathLike):
            paths.append(resolve_source_path(entry))
        elif isinstance(entry, io.TextIOBase):
            raise InputError("open the stream in binary mode, or pass its path")
        elif is_data_frame(entry):
            item_iterators.append(read_objects(entry, read_options))
        elif isinstance(entry, io.IOBase):
            item_iterators.append(read_stream(cast(IO[bytes], entry), read_options))
        else:
            objects.append(entry)
    return list(dict.fromkeys(paths)), chain(*item_iterators, read_objects(objects, read_options))


def read_sources(sources: Any, read_options: ReadOptions, index_path: Path) -> Iterator[ReadItem]:
    """Read everything that a build would read, and write nothing.

    Args:
        sources: As for `partition_sources`.
        read_options: How to read them.
        index_path: The index directory, which is excluded from the sources.

    Yields:
        Documents, problems and notes.

    Raises:
        InputError: A source is invalid or does not exist.
    """
    paths, items = partition_sources(sources, read_options)
    yield from items
    lister = SourceLister(dict.fromkeys(paths, asdict(read_options)), index_path)
    for path in paths:
        files, problems = lister.list_own_files(path)
        is_explicit = not path.is_dir()
        yield from problems
        splits = (plan_splits(file, read_options, is_explicit, MAX_SHARD_BYTES) for file in files)
        yield from read_splits(list(chain.from_iterable(splits)))


def _is_frame_or_stream(value: Any) -> bool:
    """Return whether `value` is iterable, but not over its documents."""
    return is_data_frame(value) or isinstance(value, io.IOBase)
