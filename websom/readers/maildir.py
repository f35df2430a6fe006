"""Maildir file names, which hold a message's state as well as its identity.

A client moves a message from `new/` to `cur/`, and appends flags to its name. The *stable name*
has neither: `Mail/cur/170.M1.host:2,S` is listed as `Mail/170.M1.host`.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations
from pathlib import Path

from websom.core.formatting import format_count
from websom.readers.records import Problem, ProblemReason, SourceFile

DELETED_CAUSE = "marked as deleted by the mail client"

_MESSAGE_DIRECTORIES = ("cur", "new")
_STANDARD_FLAGS = "DFPRST"
_FLAGS = re.compile(r"[:;!]2,([A-Z]*)[a-z]*\Z")  # Windows clients cannot use the colon
_DELIVERY_NAME = re.compile(r"\d{9,}[._][^.]*\d[^.]*\..+")  # time, delivery id and host


def format_deleted_count(count: int) -> str:
    """Return the cause for a mailbox or an archive in which `count` messages are left out."""
    return f"{format_count(count, 'message')} {DELETED_CAUSE}"


def has_trash_flag(path: str) -> bool:
    """Return whether the flags in the file name `path` mark a message as deleted."""
    return bool((flags := _FLAGS.search(path)) and "T" in flags[1])


def get_stable_name(path: str, *, in_maildir: bool = False) -> str:
    """Remove the flags and `cur/` or `new/` from the path of a message.

    Args:
        path: A relative POSIX path.
        in_maildir: The file is known to be a message. Otherwise its name must show that.

    Returns:
        The stable name, or `path` itself if it is not a Maildir message.
    """
    directory, _, base_name = path.rpartition("/")
    unique_name = _FLAGS.sub("", base_name) or base_name
    mailbox, slash, state = directory.rpartition("/")
    is_message = in_maildir or unique_name != base_name or _DELIVERY_NAME.fullmatch(base_name)
    if is_message and state in _MESSAGE_DIRECTORIES:
        return f"{mailbox}{slash}{unique_name}"
    return path.removesuffix(base_name) + unique_name


def normalize_listing(
    files: Sequence[SourceFile], problems: Sequence[Problem]
) -> tuple[list[SourceFile], list[Problem]]:
    """Give the messages among `files` their stable names, and skip the deleted ones.

    Args:
        files: The files of a directory, under their names on disk.
        problems: The paths that were skipped already.

    Returns:
        The files to read and all problems, both sorted by name.
    """

    @cache
    def is_maildir(path: Path) -> bool:
        return all(os.access(path / child, os.F_OK) for child in (*_MESSAGE_DIRECTORIES, "tmp"))

    files_by_name = {file.name: file for file in files}
    all_problems = list(problems)
    for file in sorted(files):
        if not ("cur/" in file.name or "new/" in file.name or "2," in file.name):
            continue
        name = get_stable_name(file.name, in_maildir=is_maildir(Path(file.path).parent.parent))
        if has_trash_flag(file.name):
            del files_by_name[file.name]
            all_problems.append(Problem(name, DELETED_CAUSE, False, ProblemReason.DELETED))
        elif name not in files_by_name:  # otherwise the name on disk keeps both files apart
            files_by_name[name] = files_by_name.pop(file.name)._replace(name=name)
    return [files_by_name[name] for name in sorted(files_by_name)], sorted(all_problems)


def find_message_file(path: Path) -> Path:
    """Return the present path of the message whose stable path is `path`, or else `path`."""
    if not os.path.lexists(path):
        for directory in (*(path.parent / child for child in _MESSAGE_DIRECTORIES), path.parent):
            with suppress(OSError):
                for file in directory.iterdir():
                    if _FLAGS.sub("", file.name) == path.name and not has_trash_flag(file.name):
                        return file
    return path


def iter_disk_names(file: SourceFile) -> Iterator[str]:
    """Yield the names that a listed message has or may have had on disk; none for other files.

    Format-1 indexes know a message by such a name, and a tombstone stores only its hash.
    """
    mailbox, slash, unique_name = file.name.rpartition("/")
    path = Path(file.path)
    directory_name = path.parent.name
    prefix = mailbox + slash
    if directory_name in _MESSAGE_DIRECTORIES and mailbox.rpartition("/")[2] != directory_name:
        prefixes = [f"{prefix}{child}/" for child in _MESSAGE_DIRECTORIES]
    else:
        prefixes = []
    if not path.name.startswith(unique_name) or (path.name == unique_name and not prefixes):
        return
    separator = path.name[len(unique_name) :][:1] or ":"
    base_names = [path.name, unique_name]
    for count in range(len(_STANDARD_FLAGS) + 1):
        for flags in combinations(_STANDARD_FLAGS, count):
            base_names.append(f"{unique_name}{separator}2,{''.join(flags)}")
    for directory in (*prefixes, prefix):  # the last, if the source is `cur` itself
        yield from (name for base in base_names if (name := directory + base) != file.name)
