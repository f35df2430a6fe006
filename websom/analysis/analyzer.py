"""Map words to terms: normalization, stop word classification or stemming, then accent folding."""

import re
import threading
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import compress, count, repeat
from operator import ne, not_
from typing import NamedTuple

import msgspec
import numpy as np
import Stemmer
from xxhash import xxh3_64_intdigest

from websom.analysis.british_spelling import americanize_words
from websom.analysis.compounds import close_compounds, find_nested_compounds, split_word_parts
from websom.analysis.folding import fold_case_and_accents, fold_non_ascii_case
from websom.analysis.languages import DECIMAL_POINT_LANGUAGES, get_stemmer_name
from websom.analysis.tokenizer import find_compounds
from websom.analysis.vocabulary import MAX_WORD_BYTES
from websom.analysis.word_terms import WordTerms, get_word_terms
from websom.core.arrays import (
    BoolArray,
    ByteArray,
    HashArray,
    IntArray,
    StringArray,
    compute_offsets,
    expand_row_indices,
    hash_bytes,
    make_readonly,
    sort_unique,
)

# Increment the first component with any change to how a word maps to a term.
ANALYZER_VERSION = f"2 {Stemmer.version()}"

# Term classes. A foreign stop term is a stop word of a secondary language of the collection: it
# is searchable, but excluded from the maps.
CONTENT_TERM, FOREIGN_STOP_TERM, STOP_TERM = 0, 1, 2

_UMLAUT_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_ELISION = re.compile(r"^(?:[cdjlmnst]|\w*qu|\w*ll|un)'(?=\w\w)")
# The prefixes keep the stop words "can" and "will" distinct from the stems of "cans" and
# "willing", and the exact form of "Manning" from any stem.
_STOP_PREFIX, _EXACT_PREFIX = " ", "="
_WORD_CACHE_SIZE = 1 << 16


def _find_non_ascii(words: list[str]) -> list[int]:
    if all(map(str.isascii, words)):
        return []
    return list(compress(count(), map(not_, map(str.isascii, words))))


def _select_words(words: list[str], indices: Iterable[int]) -> list[str]:
    return list(map(words.__getitem__, indices))


def _replace_words(words: list[str], indices: list[int], replacements: Iterable[str]) -> list[str]:
    words = words.copy()
    for index, replacement in zip(indices, replacements, strict=True):
        words[index] = replacement
    return words


def _transform_words(
    words: list[str], indices: list[int], transform: Callable[[str], str]
) -> list[str]:
    """Apply `transform` to the words at `indices`, in one call with one word per line."""
    if not indices:
        return words
    lines = transform("\n".join(_select_words(words, indices)))
    return _replace_words(words, indices, lines.split("\n"))


def _truncate_word(word: str) -> str:
    return word.encode()[:MAX_WORD_BYTES].decode(errors="ignore")


def _hash_term(term: str) -> int:
    return xxh3_64_intdigest(term.encode())


class AnalyzerConfig(msgspec.Struct, frozen=True):
    """All settings that determine a word's term. The manifest records them.

    Attributes:
        language: A name from `resolve_language`, which selects the stemmer.
        stop_words: The words that map to STOP_TERM terms.
        foreign_stop_words: The words that map to FOREIGN_STOP_TERM terms.
        version: The ANALYZER_VERSION that produced the stored terms.
    """

    language: str
    stop_words: tuple[str, ...]
    foreign_stop_words: tuple[str, ...] = ()
    version: str = ""


class TermDictionary(NamedTuple):
    """The terms of a vocabulary. A term id is an index into `term_hashes`."""

    term_hashes: HashArray  # sorted
    term_classes: ByteArray  # by term id
    # By term id: its most frequent word, preferably not a compound. For a term that is only
    # derived, a word from which it is derived.
    surface_word_ids: IntArray
    word_term_ids: IntArray  # by word id
    derived_offsets: IntArray  # into `derived_term_ids`, by word id
    derived_term_ids: IntArray  # the further terms under which each word is indexed
    compound_mask: BoolArray  # by word id: whether its token overlays the preceding tokens


class WordVariants(NamedTuple):
    """The hashes of the further terms under which a word is indexed."""

    unaccented: int | None  # the term of the word without accents, if that is another stem
    exact: int | None  # of a capitalized word that is a stop word or differs from its stem
    parts: tuple[tuple[str, int], ...]  # each part or nested compound, with its term hash


class _AnalyzedWords(NamedTuple):
    """Three parallel lists by word, and the indices of some words."""

    normalized: list[str]  # lowercase and closed, with Latin accents
    terms: list[str]
    classes: list[int]
    compound_indices: list[int]
    non_ascii_indices: list[int]  # of `normalized`


class Analyzer:
    """Maps words to terms. Thread-safe.

    Args:
        config: The language and the stop words.
    """

    def __init__(self, config: AnalyzerConfig) -> None:
        self._config = config
        self._language = language = config.language
        self._stemmer_name = get_stemmer_name(language)
        self._thread_state = threading.local()  # a Stemmer is not thread-safe
        classes = dict.fromkeys(self._fold_case(config.foreign_stop_words), FOREIGN_STOP_TERM)
        classes |= dict.fromkeys(self._fold_case(config.stop_words), STOP_TERM)
        if language == "german":
            classes |= {word.translate(_UMLAUT_DIGRAPHS): classes[word] for word in classes}
        # Stop words that differ only in accents share a term, so they must share its class.
        folded_classes = {
            fold_case_and_accents(word): classes[word]
            for word in sorted(classes, key=classes.__getitem__)
        }
        self._stop_word_classes = {
            word: folded_classes[fold_case_and_accents(word)] for word in classes
        }
        # Shadow the methods with a cache per instance.
        self.analyze_word = lru_cache(_WORD_CACHE_SIZE)(self.analyze_word)  # type: ignore[method-assign]
        self.find_variants = lru_cache(_WORD_CACHE_SIZE)(self.find_variants)  # type: ignore[method-assign]

    def build_term_dictionary(self, words: StringArray) -> TermDictionary:
        """Analyze a vocabulary.

        Args:
            words: Surface forms by word id, in descending order of frequency.

        Returns:
            The distinct terms of `words`, including the derived ones, in read-only arrays.
        """
        terms = get_word_terms(words, self._list_terms, self._config)
        word_count = words.size
        # An entry is a pair of a word and a term.
        entry_offsets = compute_offsets(terms.term_counts)
        word_ids = expand_row_indices(entry_offsets)
        own_entries = entry_offsets[:-1]
        term_hashes, term_ids = np.unique(terms.term_hashes, return_inverse=True)
        word_term_ids = term_ids[own_entries]

        term_classes = np.empty(len(term_hashes), np.uint8)
        term_classes[term_ids] = terms.term_classes
        ranks = word_ids + np.int64(2 * word_count)
        ranks[own_entries] = np.arange(word_count) + word_count * terms.compound_mask
        best_ranks = np.full(len(term_hashes), 3 * word_count)
        np.minimum.at(best_ranks, term_ids, ranks)
        is_derived = term_ids != word_term_ids[word_ids]
        pairs = sort_unique(word_ids[is_derived].astype(np.int64) << 32 | term_ids[is_derived])
        derived_offsets = compute_offsets(np.bincount(pairs >> 32, minlength=word_count))
        return TermDictionary(
            term_hashes=make_readonly(term_hashes),
            term_classes=make_readonly(term_classes),
            surface_word_ids=make_readonly((best_ranks % max(word_count, 1)).astype(np.int32)),
            word_term_ids=make_readonly(word_term_ids.astype(np.int32)),
            derived_offsets=make_readonly(derived_offsets.astype(np.int32)),
            derived_term_ids=make_readonly((pairs & 0xFFFFFFFF).astype(np.int32)),
            compound_mask=make_readonly(terms.compound_mask),
        )

    def analyze_word(self, word: str) -> tuple[int, int]:
        """Analyze one word or compound. Results are cached.

        Args:
            word: A surface form. It is truncated to MAX_WORD_BYTES, as at indexing time.

        Returns:
            The term hash and the term class.
        """
        return self.analyze_words([word])[0]

    def analyze_words(self, words: list[str]) -> list[tuple[int, int]]:
        """Return what `analyze_word` returns for each of `words`, without its cache."""
        _, terms, classes, *_ = self._analyze_words([_truncate_word(word) for word in words])
        return list(zip(map(_hash_term, terms), classes, strict=True))

    def find_variants(self, word: str) -> WordVariants:
        """Return the content terms that are derived from the surface form `word`. Cached."""
        if word.isascii() and word.isalpha() and word.islower():
            return WordVariants(None, None, ())
        forms = [_truncate_word(word)]
        analyzed = self._analyze_words(forms)
        parts = self._find_parts(forms, analyzed.compound_indices)[1]
        unaccented = self._find_unaccented(analyzed)[1]
        exact_terms = self._find_exact_terms(forms, analyzed)[1]
        _, terms, classes, *_ = self._analyze_words(parts + unaccented)
        hashes = {
            form: _hash_term(term)
            for form, term, term_class in zip(parts + unaccented, terms, classes, strict=True)
            if term_class == CONTENT_TERM and term != analyzed.terms[0]
        }
        return WordVariants(
            unaccented=hashes.get(unaccented[0]) if unaccented else None,
            exact=_hash_term(exact_terms[0]) if exact_terms else None,
            parts=tuple((part, hashes[part]) for part in dict.fromkeys(parts) if part in hashes),
        )

    def fold_words(self, words: list[str]) -> list[str]:
        """Return for each of `words` a form that all its spellings share, without stemming."""
        folded = self._fold_case([_truncate_word(word) for word in words])
        return self._unify_spellings(
            _transform_words(folded, _find_non_ascii(folded), fold_case_and_accents)
        )

    def find_spelling_terms(self, word: str) -> list[int]:
        """Return term hashes, such that each spelling of `word` has at least one of them."""
        folded = fold_case_and_accents(self._analyze_words([_truncate_word(word)]).normalized[0])
        hashes = [term_hash for term_hash, _ in self.analyze_words([word, folded])]
        return [*hashes, _hash_term(_STOP_PREFIX + folded)]

    def _list_terms(self, words: list[str]) -> WordTerms:
        analyzed = self._analyze_words(words)
        part_ids, parts = self._find_parts(words, analyzed.compound_indices)
        unaccented_ids, unaccented = self._find_unaccented(analyzed)
        derived = self._analyze_words(parts + unaccented)
        exact_ids, exact_terms = self._find_exact_terms(words, analyzed)

        derived_ids = np.array(part_ids + unaccented_ids + exact_ids, np.int64)
        word_ids = np.append(np.arange(len(words)), derived_ids)
        class_bytes = bytes(analyzed.classes + derived.classes + [CONTENT_TERM] * len(exact_ids))
        classes = np.frombuffer(class_bytes, np.uint8)
        hashes = hash_bytes(map(str.encode, analyzed.terms + derived.terms + exact_terms))
        part_entries = len(words) + np.arange(len(parts))
        stop_parts = part_entries[classes[part_entries] != CONTENT_TERM]
        entries = np.delete(np.arange(len(word_ids)), stop_parts)
        entries = entries[np.argsort(word_ids[entries], kind="stable")]
        compound_mask = np.zeros(len(words), np.bool_)
        compound_mask[analyzed.compound_indices] = True
        term_counts = np.bincount(word_ids[entries]).astype(np.uint8)
        return WordTerms(term_counts, compound_mask, hashes[entries], classes[entries])

    def _fold_case(self, words: Iterable[str]) -> list[str]:
        """Lowercase the ASCII `words`, and apply `fold_non_ascii_case` to the others."""
        if self._language == "turkish":
            words = [word.replace("I", "ı") if word.isascii() else word for word in words]
        lowercase = [word.lower() if word.isascii() else word for word in words]
        fold_case = partial(fold_non_ascii_case, language=self._language)
        return _transform_words(lowercase, _find_non_ascii(lowercase), fold_case)

    def _normalize_words(self, words: list[str], compound_indices: list[int]) -> list[str]:
        """Close compounds, fold case, and strip possessive suffixes and elided articles."""
        if compound_indices:
            has_decimal_comma = self._language not in DECIMAL_POINT_LANGUAGES
            closed = close_compounds(_select_words(words, compound_indices), has_decimal_comma)
            words = _replace_words(words, compound_indices, closed)
        return [
            self._strip_clitics(word) if "'" in word else word for word in self._fold_case(words)
        ]

    def _strip_clitics(self, word: str) -> str:
        if self._language == "turkish" and word.index("'") > 1:  # the case suffix of a name
            return word.partition("'")[0]
        return _ELISION.sub("", word.removesuffix("'s"))

    def _unify_spellings(self, words: list[str]) -> list[str]:
        """Remove apostrophes, and in English rewrite British spellings."""
        words = [word.replace("'", "") if "'" in word else word for word in words]
        return americanize_words(words) if self._language == "english" else words

    def _analyze_words(self, words: list[str]) -> _AnalyzedWords:
        compound_indices = find_compounds(words)
        terms = normalized = self._normalize_words(words, compound_indices)
        non_ascii_indices = _find_non_ascii(normalized)
        if self._language == "english":  # its stemmer takes accented vowels for consonants
            terms = _transform_words(terms, non_ascii_indices, fold_case_and_accents)
        terms = self._unify_spellings(terms)
        if self._stemmer_name:
            if not hasattr(self._thread_state, "stemmer"):
                self._thread_state.stemmer = Stemmer.Stemmer(self._stemmer_name, maxCacheSize=0)
            terms = self._thread_state.stemmer.stemWords(terms)
        terms = _transform_words(terms, _find_non_ascii(terms), fold_case_and_accents)
        classes = list(map(self._stop_word_classes.get, normalized, repeat(CONTENT_TERM)))
        for index in compress(count(), classes):
            folded = fold_case_and_accents(normalized[index])
            if "." in words[index]:  # U.S. is the acronym US, not the pronoun
                terms[index], classes[index] = _EXACT_PREFIX + folded.upper(), CONTENT_TERM
            else:
                terms[index] = _STOP_PREFIX + folded
        return _AnalyzedWords(normalized, terms, classes, compound_indices, non_ascii_indices)

    def _find_parts(
        self, words: list[str], compound_indices: list[int]
    ) -> tuple[list[int], list[str]]:
        """Return the parts and nested compounds of `words`, after the index of each one's word."""
        positions, parts = find_nested_compounds(_select_words(words, compound_indices))
        indices = list(map(compound_indices.__getitem__, positions))
        is_simple = bytearray(b"\1") * len(words)
        for index in compound_indices:
            is_simple[index] = False
        ascii_indices: list[int] = []
        other_indices: list[int] = []
        for index, word in compress(enumerate(words), is_simple):
            if word.isalpha():
                if word.islower() or word.istitle() or word.isupper() or word == word.lower():
                    continue
            elif word.isdigit() and word[0] != "0":
                continue
            (ascii_indices if word.isascii() else other_indices).append(index)
        for group in filter(None, (ascii_indices, other_indices)):
            positions, group_parts = split_word_parts(_select_words(words, group))
            indices += map(group.__getitem__, positions)
            parts += group_parts
        return indices, parts

    def _find_unaccented(self, analyzed: _AnalyzedWords) -> tuple[list[int], list[str]]:
        """Return the indices of the content words that have accents, and their folded forms."""
        indices = [i for i in analyzed.non_ascii_indices if analyzed.classes[i] == CONTENT_TERM]
        words = _select_words(analyzed.normalized, indices)
        folded = list(map(fold_case_and_accents, words))
        is_accented = list(map(ne, words, folded, strict=True))
        return list(compress(indices, is_accented)), list(compress(folded, is_accented))

    def _find_exact_terms(
        self, words: list[str], analyzed: _AnalyzedWords
    ) -> tuple[list[int], list[str]]:
        """Return the indices of the words whose term may hide a name, and their exact terms."""
        folded = _transform_words(
            analyzed.normalized, analyzed.non_ascii_indices, fold_case_and_accents
        )
        is_stemmed = bytearray(map(ne, folded, analyzed.terms, strict=True))
        for index in analyzed.compound_indices:
            is_stemmed[index] = False
        indices, terms = [], []
        for index, word in compress(enumerate(words), is_stemmed):
            if len(word) > 1 and word[0].isupper():
                is_acronym = analyzed.classes[index] != CONTENT_TERM and word.isupper()
                indices.append(index)
                terms.append(
                    _EXACT_PREFIX + (folded[index].upper() if is_acronym else folded[index])
                )
        return indices, terms
