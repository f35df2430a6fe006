"""The persistent access token of an index, in a file that only the server's account can read."""

import hashlib
import logging
import os
import re
import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from websom import InputError

TOKEN_PATTERN = re.compile(r"[\w.~-]{16,200}", re.ASCII)

_TOKEN_FILE = "token"
_logger = logging.getLogger(__name__)


class Token(NamedTuple):
    """An access token.

    Attributes:
        secret: The value that a client presents.
        location: Where its owner finds it. Unauthenticated clients see this text.
    """

    secret: str
    location: str


def load_or_create_token(index_path: Path) -> Token:
    """Return this account's token for an index. Concurrent first calls return the same token.

    The file is in the index directory if this account owns that directory and can keep a private
    file there, and otherwise in the account's state directory.

    Args:
        index_path: The index directory.

    Returns:
        The token.

    Raises:
        InputError: Neither directory can hold a private file.
    """
    index_key = hashlib.sha256(os.fsencode(index_path.resolve())).hexdigest()[:16]
    state_path = user_state_path("websom", appauthor=False) / "tokens" / index_key
    locations = {state_path: f"the file {_abbreviate_home(state_path)} of the server's account"}
    if _is_owned(index_path.stat()):
        locations[index_path / _TOKEN_FILE] = f"the file '{_TOKEN_FILE}' in the index directory"
    # The state directory is read first, so that a token there outlives a change of permissions.
    for path, location in locations.items():
        if secret := _read_token(path):
            return Token(secret, location)
    for path, location in reversed(locations.items()):
        with suppress(OSError):  # read-only, or another process has just created the file
            _create_token_file(path)
        if secret := _read_token(path):
            return Token(secret, location)
        if os.path.lexists(path):
            _logger.warning("%s is not used: other accounts can access it, or it is invalid", path)
    raise InputError(
        f"cannot keep a private access token in {index_path} or as {state_path}; "
        "set $WEBSOM_TOKEN to a secret of your own"
    )


def _read_token(path: Path) -> str | None:
    """Return the token in `path`, or None if it is missing, malformed or not private."""
    flags = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    try:
        with os.fdopen(os.open(path, flags), "rb") as file:
            status = os.fstat(file.fileno())
            is_shared = os.name == "posix" and status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
            if is_shared or not (stat.S_ISREG(status.st_mode) and _is_owned(status)):
                return None
            secret = file.read(1024).decode(errors="replace").strip()
    except OSError:
        return None
    return secret if TOKEN_PATTERN.fullmatch(secret) else None


def _create_token_file(path: Path) -> None:
    """Publish a complete file of mode 0600. Unlike a rename, a hard link never replaces one."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{_TOKEN_FILE}-") as file:
        file.write(f"{secrets.token_hex(24)}\n".encode())
        file.flush()
        os.fsync(file.fileno())
        path.hardlink_to(file.name)


def _is_owned(status: os.stat_result) -> bool:
    """On Windows there is no uid, and a file inherits its directory's access control list."""
    return os.name != "posix" or status.st_uid == os.geteuid()


def _abbreviate_home(path: Path) -> Path:
    """Replace the home directory, which contains the account's name, with "~"."""
    try:
        return "~" / path.relative_to(Path.home())
    except ValueError, RuntimeError:
        return path
