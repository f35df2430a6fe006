"""Unicode folding of words: letter case, accents, ligatures and invisible characters."""

import re
import unicodedata

# Accents, Hebrew and Arabic points, and invisible characters. й and ї keep their diacritics,
# because they are distinct letters.
_IGNORED_MARKS = re.compile(
    r"(?:[\u0300-\u0305\u0307\u0309-\u036f\u0591-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\u093c"
    r"\u00ad\u200c\u200d\u2060\ufe00-\ufe0f]|\u0306(?<!и\u0306)|\u0308(?<!\u0456\u0308))+"
)
_INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200c\u200d\u2060\ufe00-\ufe0f]")
_NON_LATIN_MARKS = re.compile(rf"(?<![a-z\u0300-\u036f]){_IGNORED_MARKS.pattern}")
# Characters that have no Unicode decomposition.
_ASCII_FOLDINGS = {"ı": "i", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "’": "'", "ʼ": "'"}
# Replacements in decomposed text, before case folding.
_LETTER_VARIANTS = {"I\u0307": "i", "i\u0307": "i", "’": "'", "ʼ": "'", "ʻ": "'", "œ": "oe"}
_LANGUAGE_LETTER_VARIANTS = {"turkish": {"I": "ı"}, "romanian": {"\u0327": "\u0326"}}
# Superscript digits after or before at least three other characters: not m² or ¹⁴C.
_FOOTNOTE_MARK = re.compile(
    r"[¹²³⁰⁴-⁹](?:(?<=[^\s¹²³⁰⁴-⁹]{3}.)[¹²³⁰⁴-⁹]*$|(?<!..)[¹²³⁰⁴-⁹]*+(?=[^\W\d]{3}))", re.MULTILINE
)


def fold_case_and_accents(text: str) -> str:
    """Return `text` with case, accents, ligatures and Unicode normalization form folded."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    for character, replacement in _ASCII_FOLDINGS.items():
        text = text.replace(character, replacement)
    return unicodedata.normalize("NFC", _IGNORED_MARKS.sub("", text))


def fold_non_ascii_case(lines: str, language: str) -> str:
    """Fold case, footnote marks and all marks but Latin accents, which stemmers need.

    Args:
        lines: One word on each line.
        language: The name of the language, which selects the letter variants to unify.
    """
    lines = _FOOTNOTE_MARK.sub("", _INVISIBLE_CHARACTERS.sub("", lines))
    lines = unicodedata.normalize("NFKD", lines)
    letter_variants = _LETTER_VARIANTS | _LANGUAGE_LETTER_VARIANTS.get(language, {})
    for variant, replacement in letter_variants.items():
        lines = lines.replace(variant, replacement)
    lines = unicodedata.normalize("NFKD", lines.casefold())
    return unicodedata.normalize("NFC", _NON_LATIN_MARKS.sub("", lines))
