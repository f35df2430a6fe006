"""Readers for zip and tar archives. Members are never extracted to disk under their own names."""

import re
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple, Self, cast

lazy import chardet

from websom.readers import limits
from websom.readers.context import (
    ReadContext,
    UnreadableError,
    escape_unprintable,
    format_timestamp,
)
from websom.readers.dispatch import StreamOpener, read_member
from websom.readers.format_detection import FORMATS, detect_format_by_name, format_unsupported_cause
from websom.readers.maildir import format_deleted_count, has_trash_flag
from websom.readers.path_filter import (
    PATTERN_SKIP_REASONS,
    PathFilter,
    SkipReason,
    reserve_unique_name,
)
from websom.readers.records import ProblemReason, ReadItem
from websom.readers.tabular.dates import parse_property_date

_ZIP_ENCRYPTED_FLAG, _ZIP_UTF8_FLAG = 0x1, 0x800
# Without that flag, Windows writes names in the OEM code page of its locale.
_OEM_ENCODINGS = ("cp437", "cp866", "cp932", "gb18030", "big5hkscs", "cp949")
_UNICODE_PATH = re.compile(rb"up..\x01", re.DOTALL)  # the extra field 0x7075, which zipfile applies
_MIN_NAME_CONFIDENCE = 0.01
_BACKSLASH_TRAIL_BYTE = re.compile(rb"[\x81-\xfc]\\")
# The member that identifies each zip-based document format.
_FORMAT_BY_MEMBER = {
    "word/document.xml": "docx",
    "ppt/presentation.xml": "pptx",
    "xl/workbook.xml": "workbook",
    "META-INF/container.xml": "epub",
    "content.xml": "odt",
}


class _Member(NamedTuple):
    path: str
    size: int
    date: str
    is_regular_file: bool
    open_stream: StreamOpener


def read_zip(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield the items of each member of a .zip file, or of a zip-based document."""
    with zipfile.ZipFile(stream) as archive:
        if detect_format_by_name(context.name) == "zip":
            context.budget.check(sum(info.file_size for info in archive.filelist))
            yield from _read_members(context, _iter_zip_members(archive))
            return
        # Many formats are zip containers. Without the suffix .zip, only documents are read.
        format = next(
            (name for member, name in _FORMAT_BY_MEMBER.items() if member in archive.NameToInfo), ""
        )
    if not format:
        if cause := format_unsupported_cause(context.name):
            raise UnreadableError(cause)
        raise UnreadableError(
            "a zip file of an unknown format; rename it to .zip to read it", failed=False
        )
    context.format = format
    stream.seek(0)
    yield from FORMATS[format].load_reader()(context, stream)


def _decode_member_names(infos: list[zipfile.ZipInfo]) -> list[str]:
    """Return the path of each member. All names in a legacy encoding are detected together."""
    paths = [info.filename for info in infos]
    legacy_names = {}
    for index, info in enumerate(infos):
        has_unicode_name = info.flag_bits & _ZIP_UTF8_FLAG or _UNICODE_PATH.search(info.extra)
        if not (has_unicode_name or info.filename.isascii()):
            raw_name = info.orig_filename.encode("cp437")
            try:
                paths[index] = raw_name.decode()  # macOS and Linux do not set the flag
            except UnicodeDecodeError:
                legacy_names[index] = raw_name
    if legacy_names:
        sample = b" ".join(legacy_names.values())
        guess = chardet.detect(sample, include_encodings=_OEM_ENCODINGS, compat_names=False)
        encoding = guess["encoding"] if guess["confidence"] >= _MIN_NAME_CONFIDENCE else None
        encoding = encoding or ("cp932" if _BACKSLASH_TRAIL_BYTE.search(sample) else "cp437")
        for index, raw_name in legacy_names.items():
            with suppress(UnicodeDecodeError):
                paths[index] = raw_name.decode(encoding)
    return paths


def _iter_zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for info, path in zip(archive.filelist, _decode_member_names(archive.filelist), strict=True):
        if not path.endswith(("/", "\\")):
            yield _Member(
                path=path.replace("\\", "/"),
                size=info.file_size,
                date=parse_property_date("{:04}-{:02}-{:02}".format(*info.date_time)),
                is_regular_file=not stat.S_ISLNK(info.external_attr >> 16),
                open_stream=partial(_open_zip_member, archive, info),
            )


def _open_zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise UnreadableError("encrypted")
    try:
        return archive.open(info)
    except NotImplementedError:
        raise UnreadableError("unsupported compression method; extract it first") from None


class _StrictTarInfo(tarfile.TarInfo):
    """Raises on a corrupt header, which tarfile would silently treat as the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise UnreadableError(f"damaged: {error} at byte {archive.offset:,}") from None


def read_tar(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield the items of each member of a tar archive, in one sequential pass."""
    with tarfile.open(
        fileobj=stream, mode="r|", encoding="utf-8", bufsize=1 << 16, tarinfo=_StrictTarInfo
    ) as archive:
        yield from _read_members(context, _iter_tar_members(context, archive))
    stream.read(limits.MB)  # gzip verifies its checksum only after the trailing padding


def _iter_tar_members(context: ReadContext, archive: tarfile.TarFile) -> Iterator[_Member]:
    while info := archive.next():
        # tarfile would keep every header in memory.
        archive.members.clear()  # type: ignore[attr-defined]
        context.budget.check(info.size)
        if not info.isdir():
            open_stream = cast(StreamOpener, partial(archive.extractfile, info))
            date = format_timestamp(info.mtime)
            yield _Member(info.name, info.size, date, info.isfile(), open_stream)


def _read_members(context: ReadContext, members: Iterator[_Member]) -> Iterator[ReadItem]:
    # In a directory, `include` has already selected this archive with all its members.
    include = context.options.include if context.is_explicit else ()
    path_filter = PathFilter(include, context.options.exclude, bool(context.options.ocr))
    used_names: set[str] = set()
    directory_skip_reasons: dict[str, SkipReason | None] = {}
    pattern_skip_count = deleted_count = 0

    def make_skip_problem(name: str, cause: str) -> ReadItem:
        return context.derive_member_context(name).make_problem(cause, failed=False)

    for member in members:
        context.budget.count_member()
        context.on_begin(context.name, member.size)
        path = escape_unprintable(member.path)
        components = [part for part in path.split("/") if part not in ("", ".", "..")]
        name = reserve_unique_name("/".join(components) or "unnamed", used_names)

        reason = None
        for depth in range(1, len(components)):
            directory = "/".join(components[:depth])
            if directory not in directory_skip_reasons:
                is_maildir = components[depth] in ("cur", "new")
                reason = path_filter.check_directory(directory, is_maildir=is_maildir)
                directory_skip_reasons[directory] = reason
                if reason:
                    yield make_skip_problem(directory, reason)
            if reason := directory_skip_reasons[directory]:
                break
        if reason:
            continue

        reason = path_filter.check_file(name)
        if reason in PATTERN_SKIP_REASONS:
            pattern_skip_count += 1
        elif reason or not member.is_regular_file:
            yield make_skip_problem(name, reason or "a link or a device")
        elif has_trash_flag(path):
            deleted_count += 1
        else:
            yield from read_member(context, name, member.size, member.date, member.open_stream)
    if pattern_skip_count:
        cause = f"{pattern_skip_count:,} left out by --include or --exclude"
        yield context.make_problem(cause, failed=False)
    if deleted_count:
        cause = format_deleted_count(deleted_count)
        yield context.make_problem(cause, False, ProblemReason.DELETED)
    if not used_names:
        yield context.make_problem("empty", failed=False)
