"""Word look-up and term statistics over all segments of a snapshot."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from websom.analysis.analyzer import STOP_TERM
from websom.analysis.folding import fold_case_and_accents
from websom.codec.word_dictionary import MAX_WORD_LENGTH, encode_symbols, is_ngram
from websom.core.arrays import ByteArray, HashArray
from websom.core.kernel_records import pack_records
from websom.search.kernels import fuzzy, term_statistics
from websom.search.kernels.lexicon_view import LexiconView
from websom.store.snapshot import Snapshot

_MAX_INFLECTION_LENGTH, _MIN_STEM_LENGTH = 3, 4
_ALPHABETIC_WORD = re.compile(rf"[a-z\x80-\U0010ffff]{{1,{MAX_WORD_LENGTH}}}")


class Term(NamedTuple):
    """A term, with one of its surface forms."""

    word: str
    hash: int
    doc_freq: int  # 0 if no live document holds it
    is_stop_word: bool


class TypedWord(NamedTuple):
    """A word as it was typed."""

    term: Term
    folded: str  # "" for an n-gram, or a word with digits or punctuation
    is_attested: bool  # whether documents hold this form of the term; true if `folded` is ""


class Reading(NamedTuple):
    """The terms that a typed word may stand for."""

    terms: tuple[Term, ...]  # two for a word that is split
    mass: float  # their document frequency, times the probability that they are typed this way
    weight: float = 1.0  # the query weight of each term, relative to the typed word's
    fragments: tuple[str, ...] = ()  # the two typed words, if this reading joins them


class Lexicon:
    """The vocabulary of a snapshot that has at least one segment. It is thread-safe.

    Attributes:
        analyzer, language, max_doc: Those of the snapshot.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.analyzer, self.language = snapshot.analyzer, snapshot.manifest.analyzer.language
        self.max_doc = snapshot.max_doc
        self._words = [segment.token_stream.words for segment in snapshot.segments]
        self._views = pack_records(list(map(LexiconView.from_reader, snapshot.segments)))

    def look_up_word(self, word: str) -> TypedWord:
        """Return the term of the surface form `word`, with its statistics."""
        term_hash, term_class = self.analyzer.analyze_word(word)
        folded = fold_word(word)
        doc_freq, is_attested = fuzzy.look_up_word(
            self._views, _encode_to_array(folded), np.uint64(term_hash)
        )
        term = Term(word, term_hash, doc_freq, term_class == STOP_TERM)
        return TypedWord(term, folded, is_attested or not folded)

    def count_docs(self, term_hash: int) -> int:
        """Return the `Term.doc_freq` of `term_hash`."""
        return term_statistics.count_term_docs(self._views, np.uint64(term_hash))

    def find_matches(
        self, folded: str, match_type: int = fuzzy.WHOLE_MATCH, max_edits: int = 0, limit: int = 8
    ) -> list[tuple[float, Term]]:
        """Find the words of live documents that match a word.

        Args:
            folded: A non-empty result of `fold_word`.
            match_type, max_edits, limit: As for `fuzzy.find_matches`.

        Returns:
            (mass, term) pairs by descending mass: the number of documents with the word, times
            the probability of the edits.
        """
        hashes, rows = fuzzy.find_matches(
            self._views, _encode_to_array(folded), match_type, max_edits, limit
        )
        matches = []
        for term_hash, row in zip(hashes.tolist(), rows.tolist(), strict=True):
            if mass := row[fuzzy.MASS]:
                word = self._words[int(row[fuzzy.SEGMENT_INDEX])].get(int(row[fuzzy.WORD_ID]))
                is_stop_word = row[fuzzy.TERM_CLASS] == STOP_TERM
                matches.append(
                    (mass, Term(word, term_hash, int(row[fuzzy.DOC_FREQ]), is_stop_word))
                )
        if not folded.isascii():  # the symbols of different alphabets collide
            blocks = {ord(character) >> 7 for character in folded} | {0}
            matches = [
                match
                for match in matches
                if ord(max(fold_case_and_accents(match[1].word))) >> 7 in blocks
            ]
        return sorted(matches, reverse=True)

    def strip_inflection(self, term: Term) -> str:
        """Return the shortest prefix of `term.word` that has the same term, folded."""
        min_length = max(len(term.word) - _MAX_INFLECTION_LENGTH, _MIN_STEM_LENGTH)
        prefixes = (term.word[:length] for length in range(min_length, len(term.word)))
        stems = (word for word in prefixes if self.analyzer.analyze_word(word)[0] == term.hash)
        return fold_word(next(stems, term.word))

    def find_splits(
        self, folded: str, min_length: int, min_doc_freq: float, link: str = ""
    ) -> list[tuple[Term, Term]]:
        """Split a word into two words of live documents.

        Args:
            folded: A non-empty result of `fold_word`.
            min_length: The minimum length of a part.
            min_doc_freq: The document frequency that each part must exceed.
            link: The letters between the parts.

        Returns:
            The two terms of each split.
        """
        bits = fuzzy.find_word_boundaries(
            self._views,
            _encode_to_array(folded),
            len(link),
            min_length,
            min_doc_freq / self.max_doc,
        )
        splits = []
        for i in range(bits.bit_length()):
            if bits >> i & 1 and folded.startswith(link, i):
                first = self.find_matches(folded[:i])
                second = self.find_matches(folded[i + len(link) :])
                if first and second:
                    splits.append((first[0][1], second[0][1]))
        return splits

    def estimate_bigram_doc_freq(self, first: Term, second: Term) -> float:
        """Estimate in how many live documents `second` directly follows `first`."""
        return term_statistics.estimate_bigram_doc_freq(self._views, _get_hashes([first, second]))

    def estimate_cooccurrences(
        self, terms: Sequence[Term], context: Sequence[Term]
    ) -> list[list[float]]:
        """Estimate for each of `terms` how many documents it shares with each of `context`."""
        counts: list[list[float]] = term_statistics.estimate_cooccurrences(
            self._views, _get_hashes(terms), _get_hashes(context)
        ).tolist()
        return counts

    def compute_idf_ratio(self, term: Term, reference: Term) -> float:
        """Return the factor, at most 1, that lowers the idf of `term` to that of `reference`."""
        term_idf, reference_idf = (
            math.log((self.max_doc + 1) / (entry.doc_freq + 0.5)) for entry in (term, reference)
        )
        return min(reference_idf / term_idf, 1.0)


def fold_word(word: str) -> str:
    """Return `word` folded, or "" for an n-gram or a word with digits or punctuation."""
    if word.isascii():
        return word.lower() if word.isalpha() and len(word) <= MAX_WORD_LENGTH else ""
    folded = fold_case_and_accents(word)
    return folded if _ALPHABETIC_WORD.fullmatch(folded) and not is_ngram(word) else ""


def _encode_to_array(folded: str) -> ByteArray:
    return np.frombuffer(encode_symbols(folded), np.uint8)


def _get_hashes(terms: Sequence[Term]) -> HashArray:
    return np.array([term.hash for term in terms], np.uint64)
