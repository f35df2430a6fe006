"""Keeps secrets out of an index: redacts private keys, and recognizes lists of passwords."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from websom.document import Document
from websom.readers.context import UnreadableError
from websom.readers.records import ReadItem
from websom.readers.tabular.column_names import normalize_column_name

_PRIVATE_KEY = re.compile(
    # PEM, OpenSSH, OpenPGP and SSH2. A title may have lost the leading dashes.
    r"(?:-{4,5} ?)?BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-{4,5}+"
    r"(?:(?:(?!----).){32,}+-{4,5} ?END [A-Z0-9 ]{11,40}-{4,5}"
    # A truncated key: header lines and base64, possibly quoted or with escaped line ends.
    r"|(?:(?:[\s>]|\\[rn]|[\w-]{1,20}: [^\n\\]{0,200}+)*+[A-Za-z0-9+/=]{16,}+)++)"
    r"|Private-Lines: \d++(?:(?:[\s>]|\\[rn])*+(?!Private-)[A-Za-z0-9+/=]++)++",  # PuTTY
    re.DOTALL,
)
_REDACTED_KEY = "[private key left out]"

# These match normalized names.
_PASSWORD_NAME = re.compile(
    r"(login|user|account|encrypted)?(password|passwd|pwd|passphrase)\d?|passwort|kennwort"
    r"|motdepasse|contraseña|senha|wachtwoord|hasło|lösenord|пароль|密码|パスワード"
)
_ACCOUNT_NAME = re.compile(
    r"(login|item|encrypted)?(user(name|id)?|email(address)?)|login(name|id)?|account(name)?"
    r"|benutzer(name)?|identifiant|usuario|логин|用户名"
)
_SITE_NAME = re.compile(r"(login|password|website)?ur[il]s?|(web)?site|webaddress|hostname|domain")
# The keys of exports, or of their parts, that need not contain a password.
_EXPORT_SIGNATURES = (
    {"encrypted", "items", "folders"},  # Bitwarden
    {"encrypted", "items", "collections"},
    {"encrypted", "enckeyvalidationdonotedit"},
    {"encrypted", "vaults"},  # Proton Pass
    {"accountholder", "ccnumber", "code"},  # Dashlane's payment cards
    {"type", "number", "issuedate", "expirationdate", "placeofissue"},  # and identity documents
    {"secretname", "secretdata"},  # Zoho Vault
)
# What a column about passwords holds in an audit or a feature comparison.
_STATUS_VALUE = re.compile(
    r"y(es)?|no?|true|false|n/?a|none|null|ok|set|unset|required|optional|enabled|disabled|expired"
    r"|changed|reset|weak|medium|strong|unknown|default|string|\[?redacted\]?|\d{1,3}|[\W_x]*"
    r"|password|\d{4}-\d\d-\d\d.*",
    re.IGNORECASE,
)
# A value of several words is a passphrase, unless it has a word of an instruction.
_INSTRUCTION_WORD = re.compile(
    r"\b(passwords?|characters|chars|required|must|see|ask|the|your|in|by|via|of|to|with|only)\b",
    re.IGNORECASE,
)
_MAX_PASSPHRASE_WORDS = 8
_MIXED_TOKEN = re.compile(r"(?=\S*[a-z])(?=\S*[A-Z])(?=\S*[^A-Za-z])\S{6,100}")
_TEXT_CELL_SEPARATOR = re.compile(r"[,;\t]")
_MAX_RECORD_DEPTH = 12
_MIN_CREDENTIAL_RATIO = 0.1  # of the records; a vault also holds notes and cards


class PasswordListError(UnreadableError):
    """A file or a table is a list of passwords."""

    def __init__(self, prefix: str = "") -> None:
        cause = "a password manager's export, or another list of passwords"
        super().__init__(prefix + cause, failed=False)


def redact_items(items: Iterable[ReadItem]) -> Iterator[ReadItem]:
    """Yield `items`, without the private keys in any Document's text, title or metadata."""
    for item in items:
        if type(item) is Document and _has_key_marker(
            (item.text, item.title, *item.metadata.values())
        ):
            yield replace(
                item,
                # Padded to the same length, so that page and heading offsets stay valid.
                text=_PRIVATE_KEY.sub(lambda key: _REDACTED_KEY.ljust(len(key[0])), item.text),
                title=_redact_value(item.title),
                metadata=_redact_value(item.metadata),
                headings=tuple(h._replace(title=_redact_value(h.title)) for h in item.headings),
            )
        else:
            yield item


def _has_key_marker(values: Iterable[Any]) -> bool:
    for value in values:
        if type(value) is str:
            # A search for one character is much faster, and most texts lack it.
            if ("Y" in value and "PRIVATE KEY" in value) or (
                "P" in value and "Private-Lines" in value
            ):
                return True
        elif type(value) is list:
            if _has_key_marker(value):
                return True
        elif type(value) is dict and _has_key_marker(value.values()):
            return True
    return False


def _redact_value(value: Any) -> Any:
    if isinstance(value, str):
        return _PRIVATE_KEY.sub(_REDACTED_KEY, value)
    if isinstance(value, dict):
        return {name: _redact_value(member) for name, member in value.items()}
    return list(map(_redact_value, value)) if isinstance(value, list) else value


def is_password_table(rows: Sequence[Sequence[str]], header_index: int | None) -> bool:
    """Return whether a grid lists passwords.

    Args:
        rows: Its first rows.
        header_index: The index of the row that was detected as the header, if any. Any other row
            counts as a header only if it names a password, an account and a site.
    """
    return _is_keeper_export(rows) or any(
        _is_password_header(cells, rows[index + 1 :])
        for index, cells in enumerate(rows)
        if index == header_index or _has_login_columns(_normalize_names(cells))
    )


def is_password_text(head: bytes) -> bool:
    """Return whether a text file that starts with `head` has the header of an export."""
    header, _, rest = head[:4096].replace(b"\0", b"").decode(errors="ignore").partition("\n")
    names = _normalize_names(_TEXT_CELL_SEPARATOR.split(header))
    return _has_login_columns(names) and len(_TEXT_CELL_SEPARATOR.findall(rest)) >= len(names) - 1


def has_export_signature(names: Iterable[str]) -> bool:
    """Return whether these keys or column names are those of a known password manager."""
    normalized_names = set(_normalize_names(names))
    return any(signature <= normalized_names for signature in _EXPORT_SIGNATURES)


def are_password_records(records: Sequence[Any]) -> bool:
    """Return whether a substantial share of `records`, which are JSON values, holds a login."""
    credential_count = sum(_contains_credential(record, _MAX_RECORD_DEPTH) for record in records)
    return credential_count > 0 and credential_count >= _MIN_CREDENTIAL_RATIO * len(records)


def _normalize_names(names: Iterable[str]) -> list[str]:
    return [normalize_column_name(name) if len(name) < 40 else "" for name in names]


def _has_login_columns(names: Sequence[str]) -> bool:
    patterns = _PASSWORD_NAME, _ACCOUNT_NAME, _SITE_NAME
    return all(any(map(pattern.fullmatch, names)) for pattern in patterns)


def _is_password(value: Any) -> bool:
    if not isinstance(value, str) or _STATUS_VALUE.fullmatch(value):
        return False
    word_count = len(value.split())
    return word_count == 1 or (
        word_count <= _MAX_PASSPHRASE_WORDS and not _INSTRUCTION_WORD.search(value)
    )


def _is_password_header(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    names = _normalize_names(header)
    has_login_columns = _has_login_columns(names)
    for index, name in enumerate(names):
        if not _PASSWORD_NAME.fullmatch(name):
            continue
        cells = [row[index] for row in rows if index < len(row) and row[index]]
        if has_login_columns:  # an export may start with notes, which have no password
            if not cells or any(map(_is_password, cells)):
                return True
        elif 2 * sum(_is_password(cell) and " " not in cell for cell in cells) > len(cells):
            return True
    return has_export_signature(header)


def _is_keeper_export(rows: Sequence[Sequence[str]]) -> bool:
    """Keeper writes no header. Its columns are directory, title, login, password, URL and notes."""
    login_count = sum(
        len(row) > 5
        and not row[0].isdigit()
        and " " not in row[2]
        and bool(_MIXED_TOKEN.fullmatch(row[3]))
        and row[4].startswith(("http://", "https://"))
        and row[3] not in row[4]
        for row in rows
    )
    has_header = bool(rows) and any(map(_SITE_NAME.fullmatch, _normalize_names(rows[0])))
    return 2 * login_count > len(rows) and not has_header


def _contains_credential(value: Any, max_depth: int) -> bool:
    children: Iterable[Any]
    if isinstance(value, list):
        children = value if value and isinstance(value[0], dict | list) else ()
    elif isinstance(value, dict):
        if _is_credential(value):
            return True
        children = value.values()
    else:
        return False
    return max_depth > 0 and any(
        _contains_credential(child, max_depth - 1)
        for child in children
        if isinstance(child, dict | list)
    )


def _is_credential(record: Mapping[str, Any]) -> bool:
    if "password" in (record.get("designation"), record.get("type")):  # 1Password and Enpass
        return _is_password(record.get("value"))
    names = _normalize_names(record)
    return any(
        _PASSWORD_NAME.fullmatch(name) and _is_password(value)
        for name, value in zip(names, record.values(), strict=True)
    ) and any(_ACCOUNT_NAME.fullmatch(name) or _SITE_NAME.fullmatch(name) for name in names)
