"""Selection of the paths to read in a directory or archive: user patterns and default rules."""

import fnmatch
import re
from collections.abc import Iterable
from enum import StrEnum
from unicodedata import normalize

from websom.readers.format_detection import IMAGE_SUFFIXES, get_suffix, strip_compression_suffix
from websom.readers.maildir import get_stable_name

_TOOL_DIRECTORIES = {
    *("node_modules", "bower_components", "site-packages", "dist-packages", "__pycache__"),
    *("CVS", "_darcs", "__MACOSX", "$RECYCLE.BIN", "System Volume Information"),
}
_SECRET_FILE_NAME = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519)(_\w+)?|ssh_host_\w+_key|secring\.\w+|credentials"
    r"|.*\.(pem|ppk|p8|p12|pfx|jks|keystore|ovpn|env)"
    r"|.*\.(kdbx?|1pux|1pif|psafe3|enpassbackup)|securenotes\.csv",  # of password managers
    re.IGNORECASE,
)
_SYSTEM_FILE_NAME = re.compile(r"~\$.*|.*~|#.*#|thumbs\.db|desktop\.ini", re.IGNORECASE)
_BINARY_SUFFIXES = """heic ico icns svg svgz eps ps psd ai raw
    cr2 nef mp3 wav flac ogg m4a aac mp4 mov avi mkv webm wmv ttf otf woff woff2 eot exe dll so
    dylib a o lib class jar pyc whl deb rpm dmg iso img msi bin npy npz pkl pt h5 db sqlite sqlite3
    lnk msf"""
_CODE_SUFFIXES = """c h cc cpp cxx hpp cs java kt scala go rs swift m py pyi pyx rb pl pm php
    lua r jl js mjs cjs jsx ts tsx vue css scss less map sh bash zsh bat cmd ps1 sql mk cmake am in
    m4 el patch diff xsl xsd dtd plist yaml yml toml ini cfg conf properties lock log sty cls
    bst aux dot inv crt cer csr pub sig url desktop bak tmp swp"""
_NEVER_MATCHES = "(?!)"


class SkipReason(StrEnum):
    """Why a path is skipped. The value is the cause that the user sees."""

    EXCLUDED = "left out by --exclude"
    NOT_INCLUDED = "not matched by --include"
    HIDDEN = "hidden"
    TOOL_DIRECTORY = "a directory of dependencies or of a tool"
    SECRET = "named like a private key or a store of secrets"
    SYSTEM_FILE = "a backup, lock or system file"
    BINARY = "not a document format"
    IMAGE = "an image; --ocr reads its text"
    CODE = "code, settings or a log; --include reads it as text"


# Paths that the user's own patterns skip are only counted, not listed.
PATTERN_SKIP_REASONS = (SkipReason.EXCLUDED, SkipReason.NOT_INCLUDED)
_SKIP_REASON_BY_SUFFIX = {
    **dict.fromkeys(_BINARY_SUFFIXES.split(), SkipReason.BINARY),
    **dict.fromkeys(IMAGE_SUFFIXES.split(), SkipReason.IMAGE),
    **dict.fromkeys(_CODE_SUFFIXES.split(), SkipReason.CODE),
}


def _fold_case(text: str) -> str:
    return normalize("NFC", text).casefold()


class _GlobSet:
    """Case-insensitive glob patterns. One that matches a directory matches all its descendants.

    A pattern with a slash is matched against the path from the root, any other against each
    path component.

    Attributes:
        components: The slash-separated components of all patterns.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self.components: set[str] = set()
        component_regexes: list[str] = []
        path_regexes: list[str] = []
        for pattern in patterns:
            pattern = re.sub(r"^\./", "/", _fold_case(pattern).replace("\\", "/")).rstrip("/")
            self.components.update(pattern.split("/"))
            for variant in {pattern, pattern.replace("**/", ""), pattern.replace("**/", "*/")}:
                glob = variant.lstrip("/")
                regexes = path_regexes if "/" in variant else component_regexes
                # The pattern also matches literally, for a name such as "report [final].txt".
                regexes += [fnmatch.translate(glob), re.escape(glob) + r"\Z"]
        self._component_regex = re.compile("|".join(component_regexes) or _NEVER_MATCHES)
        self._path_regex = re.compile("|".join(path_regexes) or _NEVER_MATCHES)

    def __bool__(self) -> bool:
        return bool(self.components)

    def matches_path(self, path: str) -> bool:
        components = _fold_case(path).split("/")
        return any(
            self._component_regex.match(component)
            or self._path_regex.match("/".join(components[: depth + 1]))
            for depth, component in enumerate(components)
        )

    def matches_suffix(self, suffix: str) -> bool:
        """Return whether a pattern names this file type explicitly, not by a bare wildcard."""
        globs = (get_suffix(f"x{strip_compression_suffix(part)}") for part in self.components)
        return any(glob.strip("*") and fnmatch.fnmatchcase(suffix, glob) for glob in globs)

    def matches_hidden_name(self, base_name: str) -> bool:
        """As in a shell, only a pattern that starts with a dot matches a hidden name."""
        return any(
            component.startswith(".") and fnmatch.fnmatchcase(_fold_case(base_name), component)
            for component in self.components
        )


class PathFilter:
    """Decides which POSIX paths, relative to the source, are skipped.

    Args:
        include: Glob patterns, as in `ReadOptions`.
        exclude: Glob patterns, as in `ReadOptions`.
        ocr: Images are read.
    """

    def __init__(
        self, include: Iterable[str] = (), exclude: Iterable[str] = (), ocr: bool = False
    ) -> None:
        self._ocr = ocr
        self._include, self._exclude = _GlobSet(include), _GlobSet(exclude)

    def check_directory(
        self, path: str, *, is_maildir: bool = False, has_tool_marker: bool = False
    ) -> SkipReason | None:
        """Return the reason to skip a directory, or None to descend into it.

        Args:
            path: The path of the directory.
            is_maildir: It is a Maildir, which is read even if its name is hidden.
            has_tool_marker: Its entries show it to be an environment, a cache or a repository.
        """
        base_name = path.rpartition("/")[2]
        if self._exclude and self._exclude.matches_path(path):
            return SkipReason.EXCLUDED
        if _fold_case(base_name) in self._include.components:
            return None
        if not is_maildir and self._is_hidden(base_name):
            return SkipReason.HIDDEN
        if (
            has_tool_marker
            or base_name in _TOOL_DIRECTORIES
            or base_name.endswith((".egg-info", ".dist-info"))
        ):
            return SkipReason.TOOL_DIRECTORY
        return None

    def check_file(self, path: str) -> SkipReason | None:
        """Return the reason to skip the file at `path`, or None to read it."""
        base_name = path.rpartition("/")[2]
        if self._exclude and self._exclude.matches_path(path):
            return SkipReason.EXCLUDED
        if self._include and not self._include.matches_path(path):
            return SkipReason.NOT_INCLUDED
        uncompressed_name = strip_compression_suffix(base_name)
        if _SECRET_FILE_NAME.fullmatch(uncompressed_name):
            return SkipReason.SECRET
        if self._is_hidden(base_name):
            return SkipReason.HIDDEN
        if _SYSTEM_FILE_NAME.fullmatch(base_name):
            return SkipReason.SYSTEM_FILE
        suffix = get_suffix(uncompressed_name)
        reason = _SKIP_REASON_BY_SUFFIX.get(suffix)
        if reason is SkipReason.CODE and get_stable_name(path) != path:
            return None  # a Maildir name ends in a host name, such as example.pl
        if reason is SkipReason.IMAGE:
            return None if self._ocr else reason
        return reason if reason and not self._include.matches_suffix(suffix) else None

    def _is_hidden(self, base_name: str) -> bool:
        return base_name.startswith(".") and not self._include.matches_hidden_name(base_name)


def check_detected_format(path: str, format: str, include: Iterable[str]) -> SkipReason | None:
    """Return the reason to skip a file whose suffix alone does not decide, or None to read it.

    Args:
        path: The path of the file. The suffixes .key and .xml are ambiguous.
        format: The format that was detected from its content.
        include: Glob patterns, as in `ReadOptions`.
    """
    match get_suffix(strip_compression_suffix(path)):
        case "key" if format != "zip":  # a Keynote file is a zip container
            return SkipReason.SECRET
        case "xml" if format not in ("reference_xml", "evernote"):
            return None if _GlobSet(include).matches_suffix("xml") else SkipReason.CODE
    return None


def reserve_unique_name(path: str, used_paths: set[str]) -> str:
    """Add `path` to `used_paths` and return it. A duplicate gets a number before its suffix."""
    directory, slash, base_name = path.rpartition("/")
    stem, dot, suffix = base_name.partition(".")
    while path in used_paths:
        # Numbering by the size of the set avoids a linear search among many equal names.
        path = f"{directory}{slash}{stem}~{len(used_paths) + 1}{dot}{suffix}"
        stem += "~"
    used_paths.add(path)
    return path
