"""Query expansion: interpret each query word, and add the terms of its readings to the query."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from websom.codec.word_dictionary import MAX_WORD_LENGTH
from websom.search.corrections import (
    compute_posteriors,
    find_corrections,
    find_joined_word,
    select_hypotheses,
)
from websom.search.lexicon import Lexicon, Reading, Term, TypedWord
from websom.search.query import AnalyzedQuery, Expansion
from websom.search.spellings import find_spellings

_CACHE_SIZE = 1 << 14  # words
# These bound the cost of a query of any length. The rarest words come first.
_MAX_RESPELLED_WORDS, _MAX_CORRECTED_WORDS = 64, 32
# A word in at most this many documents, or this fraction of them, may be a typo or a prefix.
_MAX_TYPO_DOC_FREQ, _MAX_TYPO_DOC_RATIO, _MAX_PREFIX_DOC_RATIO = 2, 2e-4, 5e-3
_MIN_WEIGHT = 0.02
_MAX_FRAGMENT_LENGTH = 5
_WORD_BEFORE, _WORD_AFTER = re.compile(r"\b(\w+) $"), re.compile(r" (\w+)")
_CONTEXT_RADIUS, _MAX_CONTEXT_TERMS = 8, 4  # tokens on either side; terms


class _Candidates(NamedTuple):
    """What a word may stand for, whatever the rest of the query."""

    word: TypedWord
    spellings: list[Reading]
    corrections: list[Reading]
    may_be_fragment: bool  # of a word with an extra space


class Interpretation(NamedTuple):
    """The readings of one query term."""

    term_index: int
    typed: Term
    spellings: list[Reading]
    corrections: list[Reading]  # by descending weight, which is the posterior

    @property
    def error_probability(self) -> float:
        """The posterior probability that the word is not meant as typed."""
        return sum(reading.weight for reading in self.corrections)

    def weight_added_terms(self) -> list[tuple[Term, float]]:
        """Return each distinct term of the readings, with its total weight up to 1."""
        weights: dict[int, tuple[Term, float]] = {}
        for readings, scale in (self.spellings, 1 - self.error_probability), (self.corrections, 1):
            for reading in readings:
                for term in _get_content_terms(reading):
                    first_term, weight = weights.get(term.hash, (term, 0.0))
                    weights[term.hash] = first_term, min(weight + scale * reading.weight, 1.0)
        return [(term, weight) for term, weight in weights.values() if weight >= _MIN_WEIGHT]

    def get_best_reading(self) -> Reading | None:
        """Return the reading that replaces the typed word, or None if that is the likeliest."""
        typed_probability = 1 - self.error_probability
        if self.corrections and self.corrections[0].weight > typed_probability:
            return self.corrections[0]
        if self.typed.doc_freq or not self.spellings:
            return None
        return max(self.spellings, key=lambda reading: reading.mass)


class QueryExpander:
    """Interprets and expands queries. It caches by word, and is thread-safe.

    Args:
        lexicon: The collection's vocabulary.
    """

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        # No reference to self, so that an old snapshot is unmapped without waiting for the GC.
        self._look_up_word = look_up_word = lru_cache(_CACHE_SIZE)(lexicon.look_up_word)
        self._find_candidates = lru_cache(_CACHE_SIZE)(
            partial(_find_candidates, lexicon, look_up_word)
        )
        self._find_joined_word = lru_cache(_CACHE_SIZE)(partial(find_joined_word, lexicon))

    def interpret_query(self, query: AnalyzedQuery, fuzzy: bool) -> list[Interpretation]:
        """Find the readings of the terms in `query.term_sequence`.

        Args:
            query: The query as typed.
            fuzzy: Whether to guess at typos and an unfinished last word, besides other spellings.

        Returns:
            An interpretation for each term that has another reading.
        """
        words = query.words
        sequence = query.term_sequence.tolist()
        last_index = sequence[-1] if sequence and query.text.endswith(words[sequence[-1]]) else -1
        term_indices = list(dict.fromkeys(sequence))
        if len(term_indices) > _MAX_CORRECTED_WORDS:
            term_hashes = query.term_hashes.tolist()
            term_indices.sort(key=lambda index: self._lexicon.count_docs(term_hashes[index]))
        interpretations = []
        for rank, index in enumerate(term_indices[:_MAX_RESPELLED_WORDS]):
            is_fuzzy = fuzzy and rank < _MAX_CORRECTED_WORDS
            if candidates := self._find_candidates(
                words[index], is_fuzzy, is_fuzzy and index == last_index
            ):
                corrections = self._weigh_corrections(query, sequence, index, candidates)
                if corrections or candidates.spellings:
                    interpretations.append(
                        Interpretation(
                            index, candidates.word.term, candidates.spellings, corrections
                        )
                    )
        return interpretations

    def expand_query(self, query: AnalyzedQuery, fuzzy: bool) -> AnalyzedQuery:
        """Return `query` with the readings from `interpret_query(query, fuzzy)` added."""
        if not (interpretations := self.interpret_query(query, fuzzy)):
            return query
        lexicon = self._lexicon
        words = list(query.words)
        term_freqs = query.term_freqs.tolist()
        term_indices = {term_hash: i for i, term_hash in enumerate(query.term_hashes.tolist())}
        typed_indices = set(query.term_sequence.tolist())
        expansions = list(query.expansions)
        replacements = {}
        for interpretation in interpretations:
            typed_index, typed = interpretation.term_index, interpretation.typed
            typed_freq = float(query.term_freqs[typed_index])
            for term, weight in interpretation.weight_added_terms():
                index = term_indices.setdefault(term.hash, len(words))
                if index == len(words):
                    words.append(term.word)
                    term_freqs.append(0.0)
                if index in typed_indices:
                    term_freqs[index] += weight * typed_freq
                else:
                    term_freqs[index] = max(term_freqs[index], weight * typed_freq)
                expansions.append(Expansion(typed.word, term.word, weight))
            # As a typo, a rare term is worth no more than the word that it stands for.
            for reading in interpretation.corrections if typed.doc_freq else ():
                idf_ratio = lexicon.compute_idf_ratio(typed, reading.terms[0])
                term_freqs[typed_index] -= typed_freq * reading.weight * (1 - idf_ratio)
            if best_reading := interpretation.get_best_reading():
                terms = _get_content_terms(best_reading)
                replacements[typed_index] = [
                    term_indices[term.hash] for term in terms if term.hash in term_indices
                ]
                for index in typed_indices - {typed_index} if best_reading.fragments else ():
                    if words[index] in best_reading.fragments:
                        replacements[index] = []
        sequence = [
            new for old in query.term_sequence.tolist() for new in replacements.get(old, (old,))
        ]
        return query._replace(
            words=words,
            term_hashes=np.array(list(term_indices), np.uint64),
            term_freqs=np.array(term_freqs, np.float32),
            term_sequence=np.array(sequence, np.int64) if sequence else query.term_sequence,
            expansions=tuple(expansions),
        )

    def _weigh_corrections(
        self, query: AnalyzedQuery, sequence: list[int], term_index: int, candidates: _Candidates
    ) -> list[Reading]:
        """Return the likely corrections of a term, given the other words of the query."""
        word, spellings, readings, may_be_fragment = candidates
        text = query.text
        typed = word.term.word
        if any(
            typed in query.words[index]
            and typed != query.words[index]
            and self._lexicon.count_docs(int(query.term_hashes[index]))
            for index in range(max(sequence) + 1, len(query.words))
        ):
            readings = []  # it is part of a known compound, as "fi" is of "wi-fi"
        if may_be_fragment:
            for fragments in _find_word_pairs(text, typed):
                readings = readings + self._find_joined_word(fragments)
        if not readings:
            return []
        is_acronym = typed[1:] != typed[1:].lower() and not text.isupper()
        hypotheses = select_hypotheses(
            word, readings, sum(entry.mass for entry in spellings), is_acronym
        )
        if len(hypotheses) == 1:
            return []
        position = sequence.index(term_index)
        window = range(
            max(position - _CONTEXT_RADIUS, 0), min(position + _CONTEXT_RADIUS + 1, len(sequence))
        )
        indices = dict.fromkeys(
            sequence[i] for i in sorted(window, key=lambda i: abs(i - position))
        )
        terms = (self._look_up_word(query.words[i]).term for i in indices if i != term_index)
        context = list(islice((term for term in terms if term.doc_freq), _MAX_CONTEXT_TERMS))
        return compute_posteriors(self._lexicon, hypotheses, context)


def _find_word_pairs(text: str, word: str) -> list[tuple[str, str]]:
    """Pair the first `word` in `text` with each neighbor across a space, stop words included."""
    start = text.find(word)
    while start > 0 and text[start - 1].isalpha():
        start = text.find(word, start + 1)
    pairs = []
    if start > 0 and (match := _WORD_BEFORE.search(text[max(start - MAX_WORD_LENGTH, 0) : start])):
        pairs.append((match[1], word))
    if start >= 0 and (match := _WORD_AFTER.match(text, start + len(word))):
        pairs.append((word, match[1]))
    return pairs


def _get_content_terms(reading: Reading) -> list[Term]:
    return [term for term in reading.terms if not term.is_stop_word]


def _find_candidates(
    lexicon: Lexicon,
    look_up_word: Callable[[str], TypedWord],
    text: str,
    fuzzy: bool,
    is_last: bool,
) -> _Candidates | None:
    """Return the candidates for the word `text`, or None if it can only be meant as typed."""
    word = look_up_word(text)
    if not word.folded or word.term.is_stop_word:
        return None
    spellings = find_spellings(lexicon, word)
    doc_freq = word.term.doc_freq
    max_typo_doc_freq = max(_MAX_TYPO_DOC_FREQ, _MAX_TYPO_DOC_RATIO * lexicon.max_doc)
    may_be_typo = fuzzy and (not word.is_attested or doc_freq <= max_typo_doc_freq)
    may_be_prefix = is_last and (may_be_typo or doc_freq <= _MAX_PREFIX_DOC_RATIO * lexicon.max_doc)
    corrections = find_corrections(lexicon, word, may_be_typo, may_be_prefix)
    if word.is_attested and corrections:
        corrections = select_hypotheses(word, corrections, 0, False)[1:]
    # A long word that is close to a known one is unlikely to be a fragment of another.
    may_be_fragment = may_be_typo and (len(text) <= _MAX_FRAGMENT_LENGTH or not corrections)
    if spellings or corrections or may_be_fragment:
        return _Candidates(word, spellings, corrections, may_be_fragment)
    return None
