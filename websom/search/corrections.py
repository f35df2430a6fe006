"""A noisy-channel model of a mistyped or unfinished word.

A reading is a candidate for the intended word. Its posterior is proportional to its mass (document
frequency times the probability of the typing error) times the likelihood ratio of the other query
words. It competes with the hypothesis that the word is meant as typed, such as a brand or a name.
"""

import math
from collections.abc import Sequence

from websom.codec.word_dictionary import MIN_WORD_LENGTH
from websom.search.kernels.fuzzy import PREFIX_MATCH, WHOLE_MATCH
from websom.search.lexicon import Lexicon, Reading, Term, TypedWord, fold_word

_MIN_ONE_EDIT_LENGTH, _MIN_TWO_EDIT_LENGTH, _MIN_FUZZY_PREFIX_LENGTH = 3, 6, 6
_SUFFICIENT_MASS = 0.003  # with this much from one edit, two edits are not tried
_MISSING_SPACE_PROBABILITY, _EXTRA_SPACE_PROBABILITY = math.exp(-6), math.exp(-6.5)
_MIN_SPLIT_MASS_RATIO = 0.2  # of the most that a split could have, to the other readings' mass
_UNSEEN_BIGRAM_RATIO = 0.01  # of the co-occurrences that independent words would have
_UNFINISHED_PROBABILITY, _UNFINISHED_KNOWN_PROBABILITY = math.exp(-4), math.exp(-5.5)

# ln of the mass of a correct word that the collection lacks, which falls with the word's length.
_NOVEL_LOG_MASS, _NOVEL_LOG_MASS_PER_LETTER, _MIN_NOVEL_LOG_MASS = 1.0, -1.3, -13.0
_ACRONYM_FACTOR = 30.0
_UNSEEN_INFLECTION_MASS = 0.02  # of a form that the collection lacks, of a term that it holds
_UNSEEN_INFLECTION_RATIO = 0.3  # of that form's mass to the mass of its stem
_DOCUMENT_TYPO_RATIO = 0.3  # the rate of typos in documents, relative to that in queries
_MIN_CORRECT_DOC_RATIO = 0.02

_MIN_POSTERIOR = 0.1
# For a query of one word. The maximum lets a look-up of a rare word find its documents first.
_MIN_ONE_WORD_POSTERIOR, _MAX_ONE_WORD_POSTERIOR = 0.002, 0.45
_MAX_READINGS = 6
_NEGLIGIBLE_MASS_RATIO = 0.002  # a reading this far below the best is not weighed against context
_MIN_ATTESTED_MASS_RATIO = 0.02
_CONTEXT_SMOOTHING = 2.0  # documents
_INDEPENDENCE_PRIOR = 0.3  # the probability that a context word is unrelated to the word


def find_corrections(
    lexicon: Lexicon, word: TypedWord, may_be_typo: bool, may_be_prefix: bool
) -> list[Reading]:
    """Find what a rare or unknown word may be a mistyping of.

    Args:
        lexicon: The collection's vocabulary.
        word: The query word, which is alphabetic.
        may_be_typo: Whether to look for corrections.
        may_be_prefix: Whether to look for completions.

    Returns:
        The readings, without regard to the other query words. One can have the term of `typed`.
    """
    typed, folded, is_attested = word
    readings: dict[int, Reading] = {}

    def add_matches(
        pattern: str, match_type: int, max_edits: int, probability: float = 1.0
    ) -> float:
        for mass, term in lexicon.find_matches(pattern, match_type, max_edits):
            if not is_attested or term.doc_freq > typed.doc_freq:
                previous = readings.get(term.hash, Reading((term,), 0.0))
                terms = previous.terms if previous.mass > mass * probability else (term,)
                readings[term.hash] = Reading(terms, previous.mass + mass * probability)
        return sum(reading.mass for reading in readings.values())

    total_mass = 0.0
    if may_be_prefix:
        probability = _UNFINISHED_KNOWN_PROBABILITY if is_attested else _UNFINISHED_PROBABILITY
        total_mass = add_matches(folded, PREFIX_MATCH, 0, probability)
    if not may_be_typo:
        return list(readings.values())
    if len(folded) >= _MIN_ONE_EDIT_LENGTH:
        total_mass = add_matches(folded, WHOLE_MATCH, 1)
    if not typed.doc_freq and total_mass < _SUFFICIENT_MASS:
        if len(folded) >= _MIN_TWO_EDIT_LENGTH:
            add_matches(folded, WHOLE_MATCH, 2)
        if not readings and (stem := lexicon.strip_inflection(typed)) not in ("", folded):
            add_matches(stem, WHOLE_MATCH, 1, _UNSEEN_INFLECTION_RATIO)
        if may_be_prefix and not readings and len(folded) >= _MIN_FUZZY_PREFIX_LENGTH:
            add_matches(folded, PREFIX_MATCH, 1, _UNFINISHED_PROBABILITY)
    splits = [] if typed.doc_freq else _find_missing_spaces(lexicon, folded, total_mass)
    return [*readings.values(), *splits]


def _find_missing_spaces(lexicon: Lexicon, folded: str, competing_mass: float) -> list[Reading]:
    readings = []
    min_doc_freq = _MIN_SPLIT_MASS_RATIO * competing_mass / _MISSING_SPACE_PROBABILITY
    for first, second in lexicon.find_splits(folded, MIN_WORD_LENGTH, min_doc_freq):
        doc_freq = lexicon.estimate_bigram_doc_freq(first, second)
        doc_freq += _UNSEEN_BIGRAM_RATIO * first.doc_freq * second.doc_freq / lexicon.max_doc
        readings.append(Reading((first, second), doc_freq * _MISSING_SPACE_PROBABILITY))
    return readings


def find_joined_word(lexicon: Lexicon, fragments: tuple[str, ...]) -> list[Reading]:
    """Return the reading of two adjacent query words as one word, if documents hold it."""
    folded = fold_word("".join(fragments))
    return [
        Reading((term,), mass * _EXTRA_SPACE_PROBABILITY, fragments=fragments)
        for mass, term in (lexicon.find_matches(folded, limit=1) if folded else ())
    ]


def select_hypotheses(
    word: TypedWord, readings: Sequence[Reading], spelling_mass: float, is_acronym: bool
) -> list[Reading]:
    """Give the word as typed its mass, and drop the readings that no context could make likely.

    Args:
        word: The query word.
        readings: Its corrections and completions.
        spelling_mass: The mass of its other correct spellings.
        is_acronym: Whether its capitals suggest an acronym or an identifier.

    Returns:
        The word as typed, then the remaining readings by descending mass.
    """
    typed = word.term
    spelling_mass += sum(
        reading.mass for reading in readings if reading.terms[0].hash == typed.hash
    )
    readings = [reading for reading in readings if reading.terms[0].hash != typed.hash]
    readings = sorted(readings, key=lambda reading: -reading.mass)[:_MAX_READINGS]
    log_mass = _NOVEL_LOG_MASS + _NOVEL_LOG_MASS_PER_LETTER * len(word.folded)
    mass = math.exp(max(log_mass, _MIN_NOVEL_LOG_MASS)) * (_ACRONYM_FACTOR if is_acronym else 1)
    if word.is_attested:
        # Its documents count as far as they are not themselves typos of the readings.
        typo_mass = _DOCUMENT_TYPO_RATIO * sum(reading.mass for reading in readings)
        typo_likelihood = typo_mass * min(typo_mass, 1) ** (typed.doc_freq - 1) / typed.doc_freq**3
        mass = typed.doc_freq * max(mass / (mass + typo_likelihood), _MIN_CORRECT_DOC_RATIO)
    elif typed.doc_freq:
        mass += _UNSEEN_INFLECTION_MASS
    mass += spelling_mass
    min_mass = _NEGLIGIBLE_MASS_RATIO * max(mass, readings[0].mass if readings else 0)
    if word.is_attested:  # most such words are correct, and must cost a query nothing
        min_mass = max(min_mass, _MIN_ATTESTED_MASS_RATIO * mass)
    return [Reading((typed,), mass), *(reading for reading in readings if reading.mass > min_mass)]


def compute_posteriors(
    lexicon: Lexicon, hypotheses: Sequence[Reading], context: Sequence[Term]
) -> list[Reading]:
    """Weigh the readings of a word against each other, and against the word as typed.

    Args:
        lexicon: The collection's vocabulary.
        hypotheses: A result of `select_hypotheses` with at least one reading.
        context: The other query words that documents hold, the nearest first.

    Returns:
        The likely readings in descending order, each with its posterior as its weight.
    """
    (typed,) = hypotheses[0].terms
    masses = [hypothesis.mass for hypothesis in hypotheses]
    if context and (len(masses) > 2 or masses[0] > _NEGLIGIBLE_MASS_RATIO * masses[1]):
        terms = [min(entry.terms, key=lambda term: term.doc_freq) for entry in hypotheses]
        ratios = _compute_context_ratios(lexicon, terms, context)
        masses = [mass * ratio for mass, ratio in zip(masses, ratios, strict=True)]
    total_mass, error_mass = sum(masses), sum(masses[1:])
    if not context and typed.doc_freq:
        total_mass = max(total_mass, error_mass / _MAX_ONE_WORD_POSTERIOR)
    elif not context and error_mass > _MIN_ONE_WORD_POSTERIOR * total_mass:
        total_mass = error_mass  # the word as typed finds nothing, so only the readings compete
    posteriors = [
        Reading(reading.terms, reading.mass, mass / total_mass, reading.fragments)
        for reading, mass in zip(hypotheses[1:], masses[1:], strict=True)
        if mass >= _MIN_POSTERIOR * total_mass
    ]
    return sorted(posteriors, key=lambda reading: -reading.weight)


def _compute_context_ratios(
    lexicon: Lexicon, terms: Sequence[Term], context: Sequence[Term]
) -> list[float]:
    """Return P(context | term) / P(context) for each of `terms`, from co-occurrence."""
    ratios = []
    for term, counts in zip(terms, lexicon.estimate_cooccurrences(terms, context), strict=True):
        ratio = 1.0
        for other, count in zip(context, counts, strict=True):
            lift = count * lexicon.max_doc / other.doc_freq + _CONTEXT_SMOOTHING
            lift /= term.doc_freq + _CONTEXT_SMOOTHING
            ratio *= _INDEPENDENCE_PRIOR + (1 - _INDEPENDENCE_PRIOR) * lift
        ratios.append(ratio)
    return ratios
