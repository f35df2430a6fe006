"""The text forms under which a metadata value is compared: case folding and address lists."""

import re
from unicodedata import normalize

_ADDRESS = r"""[^\s<>,;:"()@]{1,200}+@[^\s<>,;:"()@]{1,255}+"""
_ADDRESS_PATTERN = re.compile(rf"""(?<![^\s<>,;:"()@]){_ADDRESS}""")
# `email.utils.getaddresses` rejects a decoded header such as `Moss, Alice <alice@example.org>`.
_MAILBOX_PATTERN = re.compile(
    rf"""\s*+(?P<mailbox>(?P<bare>{_ADDRESS})(?:\ \((?P<comment>[^()]{{0,200}})\))?
    |(?P<name>(?:"[^"]{{0,200}}"|[^<>\n]){{0,200}}+)<(?P<enclosed>{_ADDRESS})>)
    \s*+(?:[,;]++\s*+|\Z)""",
    re.VERBOSE,
)
_LABEL_SEPARATOR = re.compile("[;|]")
_ADDRESS_FIELDS = ("from", "to", "cc", "bcc")


def fold_text(text: str) -> str:
    """Return a key that ignores letter case, Unicode normalization form and outer whitespace."""
    text = text.strip()
    return text.lower() if text.isascii() else normalize("NFC", normalize("NFD", text).casefold())


def split_labels(text: str) -> list[str]:
    """Return the elements of a list of labels such as "a; b" or "a|b"; at least one."""
    return [label for part in _LABEL_SEPARATOR.split(text) if (label := part.strip())] or [text]


def split_value(field_name: str, text: str) -> tuple[list[str], list[str]] | None:
    """Split a list of mail addresses or of newsgroups.

    Args:
        field_name: The name of the metadata field.
        text: One of its values.

    Returns:
        The elements, and the aliases that a filter also matches: the whole list, each bare address
        and each display name. None if `text` is not such a list.
    """
    if field_name == "newsgroups" and "," in text:
        return [group.strip() for group in text.split(",") if group.strip()], [text]
    if "@" not in text:
        return None
    mailboxes = []
    aliases = [text]
    position = 0
    while match := _MAILBOX_PATTERN.match(text, position):
        mailboxes.append(match["mailbox"])
        display_name = (match["name"] or match["comment"] or "").strip(' "')
        aliases += filter(None, (match["bare"] or match["enclosed"], display_name))
        position = match.end()
    is_list = position == len(text)
    if field_name.lower() in _ADDRESS_FIELDS:  # it may also hold groups, and names without a domain
        addresses = _ADDRESS_PATTERN.findall(text)
        return (mailboxes, aliases + addresses) if is_list else ([text], addresses)
    return (mailboxes, aliases) if is_list else None
