"""Query analysis. A query is natural language: it has no operators."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from websom.analysis.analyzer import CONTENT_TERM, STOP_TERM, Analyzer, WordVariants
from websom.analysis.tokenizer import is_compound, split_tokens
from websom.core.arrays import FloatArray, HashArray, IntArray
from websom.errors import InputError

MAX_QUERY_CHARACTERS = 100_000

# The weights of the terms that are added to the typed words, which have weight 1.
_IDENTIFIER_WEIGHT = 1.0  # max_count, W-2, 2.4.10, an address, vitamin A
_COMPOUND_WEIGHT = 0.6  # e-mail, Node.js, I/O
_HYPHENATED_WEIGHT = 0.3  # boundary-layer, whose parts mean the same
_CLOSED_PAIR_WEIGHT = 0.3
_PART_WEIGHT = 0.3
_EXACT_FORM_WEIGHT = 0.6  # less in a query of more than _MAX_NAME_WORDS words
_UNACCENTED_WEIGHT = 0.3
_LOWERCASE_ACRONYM_WEIGHT = 0.3  # "who" for WHO, whose exact form has weight 1
_MAX_NAME_WORDS = 3  # in a longer query, an initial capital or title case does not mark a name
# The English stop words that close with a preceding verb, as in "log in" and "login".
_PARTICLES = frozenset({"in", "on", "up", "out", "off", "over", "down"})
_IDENTIFIER = re.compile(r"^\.|[0-9_@ ]")
_HYPHENATED_WORDS = re.compile(r"\w{3,}(?:-\w{3,})+")
_ANALYZER_CACHE_SIZE = 8
_TOKEN_CACHE_SIZE = 1 << 15

_HASH_DTYPE, _WEIGHT_DTYPE, _INDEX_DTYPE = map(np.dtype, (np.uint64, np.float32, np.int64))

_AddedTerm = tuple[str, int, float]  # surface form, term hash, weight


class Expansion(NamedTuple):
    """A word of the collection that is searched for along with a typed one."""

    typed: str
    used: str
    weight: float


class AnalyzedQuery(NamedTuple):
    """A query's distinct terms: those of the typed words in order, then the added ones."""

    text: str
    words: list[str]  # the first surface form of each term
    term_hashes: HashArray
    term_freqs: FloatArray  # the query weights
    term_sequence: IntArray  # each typed word's index in the arrays above
    expansions: tuple[Expansion, ...] = ()

    @property
    def typed_term_count(self) -> int:
        """The number of leading terms that belong to typed words."""
        return int(self.term_sequence.max(initial=-1)) + 1


class _Token(NamedTuple):
    """What a surface form adds to any query."""

    word: str
    term_hash: int
    is_content: bool
    is_stop_word: bool
    is_compound: bool
    is_acronym: bool  # a stop word in capitals, such as IT or WHO
    spelling: _AddedTerm | None  # the term of a compound, an acronym or an unaccented form
    variants: WordVariants


@lru_cache(_ANALYZER_CACHE_SIZE)
def _get_token_cache(analyzer: Analyzer) -> Callable[[str], _Token]:
    return lru_cache(_TOKEN_CACHE_SIZE)(partial(_create_token, analyzer))


def _create_token(analyzer: Analyzer, word: str) -> _Token:
    term_hash, term_class = analyzer.analyze_word(word)
    variants = analyzer.find_variants(word)
    is_content = term_class == CONTENT_TERM
    is_acronym = not is_content and len(word) > 1 and word.isupper()
    spelling = None
    if is_acronym:
        spelling = (word, variants.exact, 1.0) if variants.exact else None
    elif is_content and is_compound(word):
        # "vitamin A" is a name, but "can I" is not.
        if " " not in word or analyzer.analyze_word(word[:-2])[1] == CONTENT_TERM:
            spelling = word, term_hash, _get_compound_weight(word)
    elif is_content and variants.unaccented:
        spelling = word, variants.unaccented, _UNACCENTED_WEIGHT
    is_stop_word = term_class == STOP_TERM
    return _Token(
        word, term_hash, is_content, is_stop_word, is_compound(word), is_acronym, spelling, variants
    )


def analyze_query(text: str, analyzer: Analyzer, add_variants: bool = False) -> AnalyzedQuery:
    """Tokenize and stem `text`. Stop words are dropped, unless there is no other word.

    Args:
        text: The query.
        analyzer: The analyzer of the index.
        add_variants: Whether to add the terms that only `hybrid` and `map` mode use: the parts and
            exact forms of words, and the closed forms of adjacent words.

    Returns:
        The terms of the typed words, then those of their other spellings.

    Raises:
        InputError: `text` is not a string, or is longer than MAX_QUERY_CHARACTERS.
    """
    if not isinstance(text, str):
        raise InputError(f"the query must be a string, got {type(text).__name__}")
    if len(text) > MAX_QUERY_CHARACTERS:
        raise InputError(
            f"the query must have at most {MAX_QUERY_CHARACTERS:,} characters, got {len(text):,}"
        )
    tokens = list(map(_get_token_cache(analyzer), split_tokens(text)))
    if text.isupper():  # then capitals mark no acronym
        tokens = [
            t._replace(is_acronym=False, spelling=None) if t.is_acronym else t for t in tokens
        ]
    typed = [token for token in tokens if not token.is_compound]
    content = [token for token in typed if not token.is_stop_word or token.is_acronym]
    term_indices: dict[int, int] = {}
    words: list[str] = []
    term_freqs: list[float] = []
    term_sequence = []
    for token in content or typed:
        weight = _LOWERCASE_ACRONYM_WEIGHT if token.is_acronym and token.is_stop_word else 1.0
        term_index = term_indices.setdefault(token.term_hash, len(words))
        if term_index == len(words):
            words.append(token.word)
            term_freqs.append(weight)
        else:
            term_freqs[term_index] += weight
        term_sequence.append(term_index)
    added = [token.spelling for token in tokens if token.spelling]
    if add_variants:
        added += _iter_word_variants(tokens, typed)
        added += _iter_closed_pairs(typed, analyzer)
    for word, term_hash, weight in added:
        if term_hash not in term_indices:
            term_indices[term_hash] = len(words)
            words.append(word)
            term_freqs.append(weight)
    return AnalyzedQuery(
        text,
        words,
        np.array([*term_indices], _HASH_DTYPE),
        np.array(term_freqs, _WEIGHT_DTYPE),
        np.array(term_sequence, _INDEX_DTYPE),
    )


def _get_compound_weight(compound: str) -> float:
    if _IDENTIFIER.search(compound):
        return _IDENTIFIER_WEIGHT
    return _HYPHENATED_WEIGHT if _HYPHENATED_WORDS.fullmatch(compound) else _COMPOUND_WEIGHT


def _iter_word_variants(tokens: list[_Token], typed: list[_Token]) -> Iterator[_AddedTerm]:
    """Yield the parts of words, and the exact forms of those that are capitalized as names."""
    capitalized = [token for token in typed if token.word[0].isupper()]
    if len(typed) > _MAX_NAME_WORDS:
        is_title_case = 2 * len(capitalized) > len(typed)
        capitalized = [] if is_title_case else [t for t in capitalized if t is not typed[0]]
    for token in capitalized:
        # "Will Smith" is a name, but "The otter" is not.
        is_name = token.is_content or len(capitalized) == len(typed)
        if is_name and (exact := token.variants.exact):
            yield token.word, exact, _EXACT_FORM_WEIGHT * min(_MAX_NAME_WORDS / len(typed), 1)
    for token in tokens:
        for part, term_hash in token.variants.parts:
            yield part, term_hash, _PART_WEIGHT


def _iter_closed_pairs(typed: list[_Token], analyzer: Analyzer) -> Iterator[_AddedTerm]:
    """Yield the compounds that adjacent words may form: "healthcare", or "vitamin A"."""
    pairs = []
    for first, second in pairwise(typed):
        left = first.word
        right = second.word
        # Uncased scripts write no compounds open, and the unspaced ones have bigrams.
        if not first.is_content or left.lower() == left.upper():
            continue
        if len(right) == 1 and right.isascii() and right.isalpha():
            pairs.append((left, " ", right))
        elif second.is_content or right in _PARTICLES:
            pairs.append((left, "", right))
    terms = analyzer.analyze_words(list(map("".join, pairs))) if pairs else ()
    for (left, _, right), (term_hash, term_class) in zip(pairs, terms, strict=True):
        if term_class == CONTENT_TERM:
            yield f"{left} {right}", term_hash, _CLOSED_PAIR_WEIGHT
