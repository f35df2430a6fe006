"""Closed forms of compound tokens (e-mail, 1,250.00), and the parts of words (parseInvoiceTotal).

A compound is a token that the tokenizer emits after its parts. Only a compound has a connector.
"""

import re
from itertools import compress, count, pairwise
from operator import itemgetter, not_

import numpy as np
import regex

from websom.analysis.tokenizer import is_compound

_CANONICAL_CONNECTORS = str.maketrans("\u2010\u2011\u00a0\u2009\u202f", "--   ")
_CONNECTOR = re.compile(r"([-_.,:/@ ])")
_REMOVABLE_CONNECTOR = re.compile(r"[-_.,:/@ ](?:(?<![0-9].)|(?![0-9]))")
_GROUPED_NUMBER = re.compile(
    r"([1-9][0-9]{0,2}(?:,[0-9]{2})*([,. ])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?"
)
_DECIMAL_NUMBER = re.compile(r"([0-9]+)[.,]([0-9]+)")
# A number with thousands separators, or digits joined by one connector: a version, date or time.
_NUMERIC_SEQUENCE = re.compile(
    r"[0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]+)?|[0-9]+([-.:/])[0-9]+(?:\1[0-9]+)*"
)
# A compound that has no nested one: two parts within which there is no numeric sequence, or words
# of more than `_MAX_AFFIX_CHARACTERS` letters that are joined by hyphens.
_SIMPLE_COMPOUND = re.compile(
    r"[^-_.,:/@ ]*+[-_.,:/@ ][^-_.,:/@ 0-9][^-_.,:/@ ]*+|[0-9]++.[0-9]++"
    r"|[A-Za-z]{3,}+(?:-[A-Za-z]{3,}+)++"
)
_NAME_SEPARATOR = re.compile(r"[.:/@]")
# Matches each part of words that are joined by newlines, and each newline.
_WORD_PART_TEMPLATE = r"[0-9]+|\n|[^{0}0-9\n]+|[{0}]+(?=[{0}][{1}][{1}])|[{0}]+[^{0}0-9\n]*"
_WORD_PART = regex.compile(_WORD_PART_TEMPLATE.format(r"\p{Lu}", r"\p{Ll}"))
_ASCII_WORD_PART = re.compile(_WORD_PART_TEMPLATE.format("A-Z", "a-z"))  # faster
# A compound that is closed by removing connectors alone: words, or a decimal number in final form.
_REGULAR_COMPOUND = re.compile(r"[A-Za-z][!-~]++|[0-9]++\.[0-9]{4,}+")
# A longer word, or one with more parts, is likely a digest or encoded data.
_MAX_SPLIT_CHARACTERS, _MAX_WORD_PARTS = 48, 7
_MAX_AFFIX_CHARACTERS = 2  # the "e" of e-mail, the "js" of Node.js


def close_compounds(compounds: list[str], has_decimal_comma: bool) -> list[str]:
    """Return the spelling of each compound without connectors. Connectors between digits stay.

    Args:
        compounds: Surface forms for which `is_compound` is true.
        has_decimal_comma: Whether 1.250 is an integer and 1,250 a fraction, as in German.

    Returns:
        For example "email", "dotNET", "2.4.10", or "1250" for "1,250.00". "vitamin A" becomes
        "A vitamin": the space keeps "bar N" distinct from "barn", and the noun can be stemmed.
    """
    closed = _REMOVABLE_CONNECTOR.sub("", "\n".join(compounds)).split("\n") if compounds else []
    for index in compress(count(), map(not_, map(_REGULAR_COMPOUND.fullmatch, compounds))):
        closed[index] = _close_compound(compounds[index], has_decimal_comma)
    return closed


def _close_compound(compound: str, has_decimal_comma: bool) -> str:
    if not compound.isascii():
        compound = compound.translate(_CANONICAL_CONNECTORS)
    if compound[0] == ".":
        return "dot" + compound[1:]
    if compound[-2] == " " and compound[-1].isalpha():
        return f"{compound[-1]} {compound[:-2]}"
    if compound[0].isdigit() and (number := _normalize_number(compound, has_decimal_comma)):
        return number
    return _REMOVABLE_CONNECTOR.sub("", compound)


def _normalize_number(compound: str, has_decimal_comma: bool) -> str | None:
    """Remove thousands separators and zero cents. Return None if `compound` is not a number."""
    match = _GROUPED_NUMBER.fullmatch(compound)
    decimal_sign = "," if has_decimal_comma else "."
    if match and (match[3] or match[2] != decimal_sign or compound.count(",") > 1):
        integer = _CONNECTOR.sub("", match[1])
        fraction = match[3]
    elif match := _DECIMAL_NUMBER.fullmatch(compound):
        integer, fraction = match.groups()
    else:
        return None
    return integer if fraction in (None, "00") else f"{integer}.{fraction}"


def find_nested_compounds(compounds: list[str]) -> tuple[list[int], list[str]]:
    """Find the shorter compounds within `compounds` that a user may search for.

    Args:
        compounds: Surface forms for which `is_compound` is true.

    Returns:
        The index of each result's compound, and the results, which may repeat. For example
        "max_count" for "self.max_count", "2.4.10" for "linux-2.4.10.tar", "E-Mail" for
        "E-Mail-Adresse", and both sides of an address.
    """
    indices: list[int] = []
    nested: list[str] = []
    for index in compress(count(), map(not_, map(_SIMPLE_COMPOUND.fullmatch, compounds))):
        if found := _split_compound(compounds[index]):
            indices += [index] * len(found)
            nested += found
    return indices, nested


def _split_compound(compound: str) -> list[str]:
    items = _CONNECTOR.split(compound)  # parts at even indices, connectors between them
    nested = [match[0] for match in _NUMERIC_SEQUENCE.finditer(compound)]
    if len(items) > 3:
        if "," in compound:
            nested.append(compound.rpartition(".")[0])  # an amount without its cents
        if "@" in compound:
            nested += compound.split("@")
        nested += (name for name in _NAME_SEPARATOR.split(compound) if not name[:1].isdigit())
        nested += (
            left + connector + right
            for (left, right), connector in zip(pairwise(items[::2]), items[1::2], strict=True)
            if connector != "_"
            and min(len(left), len(right)) <= _MAX_AFFIX_CHARACTERS
            and left.isalpha()
        )
    return [word for word in nested if word != compound and is_compound(word)]


def split_word_parts(words: list[str]) -> tuple[list[int], list[str]]:
    """Split words at changes of case, and between letters and digits.

    Args:
        words: One or more surface forms that are not compounds.

    Returns:
        The index of each part's word, and the parts of two or more characters. Those include each
        number without its leading zeros, but neither a whole word nor the parts of encoded data.
    """
    lines = "\n".join(words)
    matches = (_ASCII_WORD_PART if lines.isascii() else _WORD_PART).findall(lines)
    initials = np.frombuffer("".join(map(itemgetter(0), matches)).encode("utf-32-le"), "<u4")
    match_indices = np.flatnonzero(initials != ord("\n"))
    word_indices = match_indices - np.arange(len(match_indices))  # the number of newlines before
    word_lengths = np.fromiter(map(len, words), np.int64, len(words))
    is_split = np.bincount(word_indices, minlength=len(words)) <= _MAX_WORD_PARTS
    is_split &= word_lengths <= _MAX_SPLIT_CHARACTERS

    is_padded = initials[match_indices] == ord("0")
    unpadded = [matches[index].lstrip("0") for index in match_indices[is_padded].tolist()]
    match_indices = np.append(match_indices, len(matches) + np.arange(len(unpadded)))
    word_indices = np.append(word_indices, word_indices[is_padded])
    matches += unpadded
    lengths = np.fromiter(map(len, matches), np.int64, len(matches))[match_indices]
    is_kept = is_split[word_indices] & (lengths > 1) & (lengths < word_lengths[word_indices])
    parts = list(map(matches.__getitem__, match_indices[is_kept].tolist()))
    return word_indices[is_kept].tolist(), parts
