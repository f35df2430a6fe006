"""The array file: named NumPy arrays in one immutable, content-addressed, memory-mapped file.

Layout: 8 magic bytes, the header size as a little-endian uint64, a JSON header, and the arrays,
each aligned to 64 bytes. The file's stem is the XXH3-128 checksum of its content.
"""

import hashlib
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_128

from websom.codec.errors import make_corruption_error, make_version_error
from websom.codec.schema import FORMAT_VERSION
from websom.codec.verification import (
    needs_verification,
    record_verification,
    set_verification_marker,
)
from websom.core.arrays import Array, ByteArray
from websom.core.interrupts import raise_if_interrupted
from websom.core.platform import inherit_permissions, map_file, retry_while_in_use
from websom.errors import StoreError

ALWAYS_VERIFY_MAX_BYTES = 2**22  # a larger file is verified on open only if it was modified

_MAGIC = b"WEBSOM\r\n"
_HEADER_START = len(_MAGIC) + 8
_ALIGNMENT = 64
_REPLACE_TIMEOUT_SECONDS = 5.0


class ArrayFile(NamedTuple):
    """The content of an array file. The arrays are read-only views of its memory map."""

    format_version: int
    arrays: dict[str, Array]


class _ArrayLocation(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    offset: int  # in bytes, from the end of the header


class _VersionHeader(msgspec.Struct):
    """The only header key that every future version must keep."""

    format_version: int = msgspec.field(name="format")


class _Header(_VersionHeader, forbid_unknown_fields=True):
    data_size: int = msgspec.field(name="data_size")
    locations: dict[str, _ArrayLocation] = msgspec.field(name="arrays")


def write_array_file(directory: Path, suffix: str, arrays: Mapping[str, Array]) -> str:
    """Write an array file, unless an intact one with the same content exists.

    Args:
        directory: The directory to write to.
        suffix: The file name suffix, without the dot.
        arrays: The arrays by name, in file order.

    Returns:
        The file name.

    Raises:
        OSError: If the file cannot be written.
    """
    locations: dict[str, _ArrayLocation] = {}
    data_blocks: list[bytes | memoryview] = []
    data_size = 0
    for name, array in arrays.items():
        locations[name] = _ArrayLocation(array.dtype.str, array.shape, data_size)
        padding = bytes(-array.nbytes % _ALIGNMENT)
        data_blocks += np.ravel(array).view(np.uint8).data, padding
        data_size += array.nbytes + len(padding)
    header = msgspec.json.encode(_Header(FORMAT_VERSION, data_size, locations))
    header += b" " * (-(_HEADER_START + len(header)) % _ALIGNMENT)
    blocks = [_MAGIC, len(header).to_bytes(8, "little"), header, *data_blocks]

    checksum = xxh3_128()
    for block in blocks:
        checksum.update(block)
    path = directory / f"{checksum.hexdigest()}.{suffix}"
    try:
        verify_checksum(path)
    except FileNotFoundError, StoreError:
        write_atomically(path, blocks)
        set_verification_marker(path)
    return path.name


def read_array_file(path: Path) -> ArrayFile:
    """Memory-map an array file, and verify its checksum if it is small or was modified.

    Args:
        path: The file.

    Returns:
        Its format version and its arrays, under their stored names.

    Raises:
        StoreError: If the file is corrupt or has a newer format version.
        OSError: If it cannot be read.
    """
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if not status.st_size:
            raise make_corruption_error(path, "is empty")
        mapping = map_file(file.fileno())
    content = np.frombuffer(mapping, np.uint8)
    if len(content) <= ALWAYS_VERIFY_MAX_BYTES:
        verify_checksum(path)
    elif needs_verification(path, status):
        verify_checksum(path)
        record_verification(path, status)
    try:
        return _parse_content(content, path)
    except TypeError, ValueError, msgspec.DecodeError:
        raise make_corruption_error(path, "is truncated or has an invalid header") from None


def verify_checksum(path: Path) -> int:
    """Read a whole array file and compare its checksum with its name.

    Args:
        path: The file.

    Returns:
        The file size in bytes.

    Raises:
        StoreError: If the checksum does not match.
        OSError: If the file cannot be read.
    """
    with path.open("rb") as file:
        if hashlib.file_digest(file, xxh3_128).hexdigest() != path.stem:
            raise make_corruption_error(path, "does not match its checksum")
        return file.tell()


def write_atomically(
    path: Path,
    blocks: Iterable[bytes | memoryview],
    before_rename: Callable[[Path], None] = lambda _: None,
) -> None:
    """Write a temporary file with its directory's permissions, fsync it, and rename it to `path`.

    Args:
        path: The file to create or replace.
        blocks: Its content.
        before_rename: Called with the complete temporary file. If it raises, `path` is unchanged.

    Raises:
        OSError: If the file cannot be written.
        KeyboardInterrupt: If the write was interrupted earlier, even if that exception was lost.
    """
    descriptor, temporary_path = tempfile.mkstemp(".tmp", "websom-", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            inherit_permissions(descriptor, path.parent)
            file.writelines(blocks)
            file.flush()
            os.fsync(descriptor)
    except OSError as error:
        error.filename = str(path)  # lets callers attribute the error to the index, not a source
        raise
    before_rename(Path(temporary_path))

    def rename_unless_interrupted() -> None:
        raise_if_interrupted()
        os.replace(temporary_path, path)  # noqa: PTH105

    retry_while_in_use(rename_unless_interrupted, _REPLACE_TIMEOUT_SECONDS)


def _parse_content(content: ByteArray, path: Path) -> ArrayFile:
    header_size = int.from_bytes(content[len(_MAGIC) : _HEADER_START].tobytes(), "little")
    data_start = _HEADER_START + header_size
    header = _decode_header(content[_HEADER_START:data_start].data, path)
    if data_start + header.data_size != len(content):
        raise ValueError("data_size does not match the file size")
    arrays = {
        name: np.frombuffer(content, dtype, math.prod(shape), data_start + offset).reshape(shape)
        for name, (dtype, shape, offset) in header.locations.items()
    }
    return ArrayFile(header.format_version, arrays)


def _decode_header(header: memoryview, path: Path) -> _Header:
    if header[:1].tobytes() == b"[":  # format 1 has no version key: [data_size, arrays]
        return _Header(1, *msgspec.json.decode(header, type=tuple[int, dict[str, _ArrayLocation]]))
    version = msgspec.json.decode(header, type=_VersionHeader).format_version
    if version > FORMAT_VERSION:
        raise make_version_error(path, version, FORMAT_VERSION)
    return msgspec.json.decode(header, type=_Header)
