"""Other correct spellings of a word: with or without accents, in open parts, or in a compound."""

import itertools
import math
import re
import unicodedata

from websom.analysis.folding import fold_case_and_accents
from websom.search.kernels.fuzzy import INFIX_MATCH
from websom.search.lexicon import Lexicon, Reading, Term, TypedWord, fold_word

# The accented letters of each language's inflectional and derivational suffixes.
_SUFFIX_ACCENTS = {
    "catalan": "àéèíïóòúç",
    "czech": "áéěíýůčřšžť",
    "finnish": "äö",
    "french": "éèâî",
    "greek": "άέήίόύώ",
    "hungarian": "áéíóöőúüű",
    "italian": "àéìò",
    "lithuanian": "ąęėįųūčš",
    "polish": "ąćęłńóś",
    "portuguese": "áâãçéêíóõ",
    "romanian": "ăâșț",
    "spanish": "áéíó",
    "turkish": "çğışöü",
}
_MAX_SUFFIX_LENGTH, _MAX_SUFFIX_ACCENTS = 5, 2
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_UMLAUT_DIGRAPH = re.compile(r"(?<=[aou])e|(?<=a)a")
_MAX_DIGRAPHS = 3

# The languages that write compounds closed, and the linking elements between their parts.
_LINKING_ELEMENTS = {
    "danish": ("", "s", "e"),
    "dutch": ("", "s", "e", "en"),
    "estonian": ("",),
    "finnish": ("", "n"),
    "german": ("", "s", "es", "n", "en"),
    "hungarian": ("",),
    "norwegian": ("", "s", "e"),
    "swedish": ("", "s"),
}
_MIN_PART_LENGTH, _MIN_COMPOUND_PART_LENGTH = 3, 4
_MIN_UNVERIFIED_PART_LENGTH = 6  # a shorter word occurs inside others by chance
_MAX_COMPOUNDS = 32
_COMPOUND_WEIGHT, _PART_WEIGHT = 0.5, 0.5
_MIN_PART_DOC_RATIO = 0.5  # of a part's documents to the closed word's
_MIN_PART_COLLECTION_RATIO = 2e-4
_MIN_OPEN_RATIO = 0.1  # of the documents with either the open or the closed spelling
_OPEN_PROBABILITY, _COMPOUND_PROBABILITY = math.exp(-4), math.exp(-6)


def find_spellings(lexicon: Lexicon, word: TypedWord) -> list[Reading]:
    """Find the other spellings of a query word that live documents hold.

    Args:
        lexicon: The collection's vocabulary.
        word: The query word.

    Returns:
        A reading with its weight for each spelling.
    """
    typed, folded = word.term, word.folded
    if not folded:
        return []
    variants = _find_umlaut_variants(lexicon, typed, folded)
    if lexicon.language != "english":  # whose suffixes have no accents
        variants += _find_accent_variants(lexicon, typed, folded)
    readings = [
        Reading((term,), term.doc_freq, lexicon.compute_idf_ratio(term, typed))
        for term in {term.hash: term for term in variants if term.hash != typed.hash}.values()
        if not term.is_stop_word
    ]
    if len(folded) >= 2 * _MIN_PART_LENGTH:
        readings += _find_open_parts(lexicon, typed, folded)
    if lexicon.language in _LINKING_ELEMENTS and len(folded) >= _MIN_COMPOUND_PART_LENGTH:
        readings += _find_compounds(lexicon, typed, folded)
    return readings


def _find_accent_variants(lexicon: Lexicon, typed: Term, folded: str) -> list[Term]:
    """Stemming precedes accent folding, so a word without its accents can have another term."""
    is_unaccented = typed.word.casefold() == folded
    if typed.doc_freq and not is_unaccented:
        return []
    variants = [term for _, term in lexicon.find_matches(folded)]
    if variants or not is_unaccented:
        return variants
    # No document has this inflection, so restore the accents that the stemmer needs.
    accents = [
        (index, letter)
        for letter in _SUFFIX_ACCENTS.get(lexicon.language, "")
        for index in range(max(len(folded) - _MAX_SUFFIX_LENGTH, 2), len(folded))
        if folded[index] == fold_case_and_accents(letter)
    ]
    for accent_count in range(1, min(_MAX_SUFFIX_ACCENTS, len(accents)) + 1):
        words = [
            "".join(replacements.get(index, letter) for index, letter in enumerate(folded))
            for replacements in map(dict, itertools.combinations(accents, accent_count))
        ]
        for word, (term_hash, _) in zip(words, lexicon.analyzer.analyze_words(words), strict=True):
            if term_hash != typed.hash and lexicon.count_docs(term_hash):
                return [lexicon.look_up_word(word).term]
    return []


def _transliterate_umlauts(word: str) -> str:
    return fold_word(unicodedata.normalize("NFC", word.lower()).translate(_UMLAUTS))


def _find_umlaut_variants(lexicon: Lexicon, typed: Term, folded: str) -> list[Term]:
    """Find Müller for Mueller, and the reverse. Case folding already equates ß and ss."""
    transliterated = folded if typed.word.isascii() else _transliterate_umlauts(typed.word)
    positions = [match.start() for match in _UMLAUT_DIGRAPH.finditer(transliterated)]
    if not positions:
        return []
    spellings = (
        "".join(letter for index, letter in enumerate(transliterated) if index not in dropped)
        for count in range(_MAX_DIGRAPHS + 1)
        for dropped in itertools.combinations(positions[:_MAX_DIGRAPHS], count)
    )
    return [
        term
        for spelling in spellings
        if spelling != folded
        for _, term in lexicon.find_matches(spelling)
        if _transliterate_umlauts(term.word) == transliterated
    ]


def _find_open_parts(lexicon: Lexicon, typed: Term, folded: str) -> list[Reading]:
    """Find the best split into two words that documents write in sequence.

    In a compounding language, the parts of an unknown word need not be adjacent.
    """
    linking_elements = () if typed.doc_freq else _LINKING_ELEMENTS.get(lexicon.language, ())
    min_part_doc_freq = _MIN_PART_DOC_RATIO * typed.doc_freq
    if not linking_elements:  # the many rare acronyms of a large collection split any word
        min_part_doc_freq = max(min_part_doc_freq, _MIN_PART_COLLECTION_RATIO * lexicon.max_doc)
    splits = (
        parts
        for link in linking_elements or ("",)
        for parts in lexicon.find_splits(folded, _MIN_PART_LENGTH, min_part_doc_freq, link)
    )
    readings = []
    for parts in splits:
        first, second = parts
        if first.is_stop_word or second.is_stop_word:
            continue
        doc_freq = lexicon.estimate_bigram_doc_freq(first, second)
        if doc_freq > _MIN_OPEN_RATIO * (doc_freq + typed.doc_freq):
            open_ratio = doc_freq / (doc_freq + typed.doc_freq)
            weight = _PART_WEIGHT * open_ratio if typed.doc_freq else 1.0
            readings.append(Reading(parts, doc_freq * _OPEN_PROBABILITY, weight))
        elif linking_elements:
            mass = min(first.doc_freq, second.doc_freq) * _COMPOUND_PROBABILITY
            readings.append(Reading(parts, mass, _PART_WEIGHT))
    return sorted(readings, key=lambda reading: reading.mass)[-1:]


def _find_compounds(lexicon: Lexicon, typed: Term, folded: str) -> list[Reading]:
    """Find the most frequent compounds that hold the word, with any inflection."""
    part = lexicon.strip_inflection(typed) or folded
    return [
        Reading(
            (term,),
            mass * _COMPOUND_PROBABILITY,
            _COMPOUND_WEIGHT * lexicon.compute_idf_ratio(term, typed),
        )
        for mass, term in lexicon.find_matches(part, INFIX_MATCH, limit=_MAX_COMPOUNDS)
        if term.hash != typed.hash
        and (len(part) >= _MIN_UNVERIFIED_PART_LENGTH or _has_part(lexicon, term, typed, part))
    ]


def _has_part(lexicon: Lexicon, compound: Term, typed: Term, part: str) -> bool:
    """Whether `compound` is a form of `typed`, which starts with `part`, and another known word."""
    before, _, after = fold_case_and_accents(compound.word).partition(part)
    links = _LINKING_ELEMENTS[lexicon.language]
    if before:
        if lexicon.analyzer.analyze_word(part + after)[0] != typed.hash:
            return False
        others = [before.removesuffix(link) for link in links]
    else:
        others = [after.removeprefix(link) for link in links]
    terms = (
        lexicon.look_up_word(word).term for word in set(others) if len(word) >= _MIN_PART_LENGTH
    )
    return any(term.doc_freq and not term.is_stop_word for term in terms)
