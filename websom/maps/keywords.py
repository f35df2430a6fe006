"""Keywords: phrases that distinguish a set of documents, without redundant ones."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import product, starmap
from typing import NamedTuple

import numpy as np
import regex

from websom.analysis.content import ContentTokens
from websom.core.arrays import IntArray, select_top_k
from websom.maps.phrases import Phrase, PhraseTable

DOC_FREQ_DISCOUNT = 0.7  # absolute discounting: one occurrence is weak evidence
_MAX_KEYWORDS = 8
_MAX_CANDIDATES = 24
_MIN_ROOT_LENGTH, _MIN_PREFIX_LENGTH = 4, 5
_MIN_PREFIX_RATIO = 0.7  # of the shorter word
_WORD_SEPARATOR = regex.compile(r"[-_/ ‐‑]")
# English words that are frequent in some genres, but name no subject; and LaTeX commands.
_VAGUE_WORDS = frozenset(
    """
    ago aim analysis application approach article author available background born case challenge
    come conclusion day different example existing experiment extensive fact finding first
    framework get go good happen help idea issue know last like long look looking lot make mean
    method need new number objective one paper part people performance person please point
    possible problem proposed purpose question range reason recent result say see seem set setting
    show significant soon state-of-the-art studies study take task tell thank thing think time
    today tomorrow tried try trying use used using want way week wide work write year yesterday
    emph frac mathbb mathbf mathcal mathrm textbf textit
    """.split()  # noqa: SIM905
)
_VAGUE_FORMS = _VAGUE_WORDS | {f"{word}s" for word in _VAGUE_WORDS}


class _Spelling(NamedTuple):
    """A phrase's case-folded forms, without a plural s."""

    words: tuple[str, ...]
    initials: tuple[str, ...]  # with and without its short words
    acronyms: tuple[str, ...]


def extract_keywords(
    tokens: ContentTokens, doc_freqs: IntArray, sample_fraction: float = 1.0
) -> list[str]:
    """Find the words that distinguish a set of documents from the whole collection.

    The score is Lagus and Kaski's f^2 / (f + o), with f and o the doc freqs inside and outside.

    Args:
        tokens: The phrase tokens of the documents, or of a sample of them.
        doc_freqs: The collection-wide document frequency of each of `tokens.term_hashes`.
        sample_fraction: The fraction of the set that `tokens` contains.

    Returns:
        Up to eight words, best first.
    """
    table = PhraseTable(tokens, max_length=1)
    global_doc_freqs = doc_freqs[table.get_first_term_ids()] * sample_fraction
    scores = table.qualities * (table.doc_freqs - DOC_FREQ_DISCOUNT) ** 2 / (global_doc_freqs + 1)
    top = select_top_k(np.asarray(scores), _MAX_CANDIDATES)
    phrases = table.read_phrases(table.posting_offsets[top], table.doc_freqs[top])
    return select_keywords(phrases)


def select_keywords(phrases: Iterable[Phrase]) -> list[str]:
    """Return the first eight of `phrases` that share no term with an earlier one."""
    keywords: list[str] = []
    used_term_ids: set[int] = set()
    for _, text, term_ids in phrases:
        if used_term_ids.isdisjoint(term_ids) and len(keywords) < _MAX_KEYWORDS:
            keywords.append(text)
            used_term_ids.update(term_ids)
    return keywords


def is_vague(phrase: Phrase) -> bool:
    """Return whether none of the phrase's words names a subject, as in "recent work"."""
    return _VAGUE_FORMS.issuperset(phrase.text.lower().split())


def is_repetition(first: Phrase, second: Phrase) -> bool:
    """Return whether two phrases share a word or its root, or one abbreviates the other."""
    if not set(first.term_ids).isdisjoint(second.term_ids):
        return True
    a, b = _analyze_spelling(first.text), _analyze_spelling(second.text)
    for abbreviated, spelled_out in (a, b), (b, a):
        for acronym in abbreviated.acronyms:
            if any(
                x in acronym or acronym in x for x in spelled_out.initials + spelled_out.acronyms
            ):
                return True
    return any(starmap(_have_common_root, product(a.words, b.words)))


@lru_cache(4096)
def _analyze_spelling(text: str) -> _Spelling:
    parts = [part.removesuffix("s") or part for part in _WORD_SEPARATOR.split(text) if part]
    acronyms = [part for part in parts if len(part) > 1 and (part[0] + part[-1]).isupper()]
    long_parts = [part for part in parts if len(part) >= _MIN_ROOT_LENGTH]
    initials = {
        "".join(part[0] for part in group) for group in (parts, long_parts) if len(group) > 1
    }
    return _Spelling(*(tuple(map(str.casefold, forms)) for forms in (parts, initials, acronyms)))


def _have_common_root(first: str, second: str) -> bool:
    """Match "Israel" with "Israeli", "pitcher" with "pitching", and "sale" with "forsale"."""
    shorter, longer = (first, second) if len(first) <= len(second) else (second, first)
    if len(shorter) < _MIN_ROOT_LENGTH:
        return shorter == longer
    if not shorter.isascii() and shorter[:-1] == longer[:-1]:  # one inflected ending
        return True
    length = max(_MIN_PREFIX_LENGTH, round(_MIN_PREFIX_RATIO * len(shorter)))
    return shorter in longer or shorter[:length] == longer[:length]
