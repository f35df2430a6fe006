"""Language names, and language detection from the frequencies of stop words."""

import heapq
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache

import Stemmer

from websom.analysis.stopwords import get_default_stop_words
from websom.analysis.tokenizer import is_compound
from websom.errors import InputError

# Each language's scripts, as they appear in Unicode character names, then its ISO 639 codes. The
# first language of a script is its default, for text without stop words.
LANGUAGES = {
    "english": "LATIN en eng",
    "russian": "CYRILLIC ru rus",
    "ukrainian": "CYRILLIC uk ukr",
    "basque": "LATIN eu eus baq",
    "catalan": "LATIN ca cat",
    "czech": "LATIN cs ces cze",
    "danish": "LATIN da dan",
    "dutch": "LATIN nl nld dut",
    "esperanto": "LATIN eo epo",
    "estonian": "LATIN et est",
    "finnish": "LATIN fi fin",
    "french": "LATIN fr fra fre",
    "german": "LATIN de deu ger",
    "hungarian": "LATIN hu hun",
    "indonesian": "LATIN id ind",
    "irish": "LATIN ga gle",
    "italian": "LATIN it ita",
    "lithuanian": "LATIN lt lit",
    "norwegian": "LATIN no nb nn nor nob nno",
    "polish": "LATIN pl pol",
    "portuguese": "LATIN pt por",
    "romanian": "LATIN ro ron rum",
    "serbian": "LATIN CYRILLIC sr srp",
    "sesotho": "LATIN st sot",
    "spanish": "LATIN es spa",
    "swedish": "LATIN sv swe",
    "turkish": "LATIN tr tur",
    "arabic": "ARABIC ar ara",
    "persian": "ARABIC fa fas per",
    "hindi": "DEVANAGARI hi hin",
    "nepali": "DEVANAGARI ne nep",
    "hebrew": "HEBREW he heb",
    "yiddish": "HEBREW yi yid",
    "chinese": "CJK zh zho chi",
    "japanese": "CJK ja jpn",
    "armenian": "ARMENIAN hy hye arm",
    "greek": "GREEK el ell gre",
    "korean": "HANGUL ko kor",
    "tamil": "TAMIL ta tam",
    "thai": "THAI th tha",
}
# The languages that write 1,250.5. The others write 1.250,5.
DECIMAL_POINT_LANGUAGES = frozenset(
    {"none", "english", "irish", "arabic", "persian", "hebrew", "yiddish", "sesotho"}
    | {"hindi", "nepali", "tamil", "chinese", "japanese", "korean", "thai"}
)
# The approximate word length in the scripts that are tokenized into unigrams and bigrams.
_CHARACTERS_PER_WORD = {"CJK": 1.5, "THAI": 4, "LAO": 4, "KHMER": 4, "MYANMAR": 4}
_MAX_DETECTION_WORDS = 5000
# The minimum fraction of a script's tokens that must be stop words of a language to detect it.
_MIN_STOP_WORD_RATIO = 0.004
# Thresholds on the stop words of a secondary language: distinct words, tokens, and their fraction.
_MIN_FOREIGN_WORDS, _MIN_FOREIGN_TOKENS, _MIN_FOREIGN_RATIO = 8, 12, 0.004
# A prior for the script's default language, so that "de facto" or "El Niño" do not outscore it.
_DEFAULT_LANGUAGE_BOOST = 1.5


def resolve_language(name: str) -> str:
    """Resolve a language name or code.

    Args:
        name: An English name, an ISO 639 code (`de`, `deu`, `de-AT`) or "none", in any case.

    Returns:
        A key of LANGUAGES, or "none".

    Raises:
        InputError: `name` is not a supported language.
    """
    normalized = str(name).strip().lower().replace("_", "-").partition("-")[0]
    if normalized == "none":
        return normalized
    for language, scripts_and_codes in LANGUAGES.items():
        if normalized in (language, *scripts_and_codes.split()):
            return language
    supported = ", ".join(sorted(LANGUAGES))
    raise InputError(f"unknown language {name!r}: expected one of {supported}, or none")


def get_stemmer_name(language: str) -> str | None:
    """Return the PyStemmer algorithm for `language`, or None if it has no stemmer."""
    return language if language in Stemmer.algorithms() else None


def detect_language(word_freqs: Mapping[str, int]) -> str:
    """Detect the primary language: first the dominant script, then the language within it.

    Args:
        word_freqs: The number of occurrences of each surface form in the collection.

    Returns:
        A key of LANGUAGES: "english" if there are no usable words. "none" if no supported language
        uses the dominant script.
    """
    freqs_by_script = _group_by_script(word_freqs)
    if not freqs_by_script:
        return "english"
    script = max(
        sorted(freqs_by_script), key=lambda name: _estimate_word_count(name, freqs_by_script[name])
    )
    matches = _match_languages(script, freqs_by_script[script])
    return next(iter(matches or _get_script_languages(script)), "none")


def detect_foreign_stop_words(word_freqs: Mapping[str, int], language: str) -> list[str]:
    """Detect the secondary languages of a collection, and return their stop words.

    Args:
        word_freqs: The number of occurrences of each surface form in the collection.
        language: The primary language.

    Returns:
        The built-in stop words of the secondary languages, except those of `language`. Empty if
        `language` is "none".
    """
    if language == "none":
        return []
    freqs_by_script = _group_by_script(word_freqs)
    token_count = sum(freqs.total() for freqs in freqs_by_script.values())
    min_tokens = max(_MIN_FOREIGN_TOKENS, _MIN_FOREIGN_RATIO * token_count)
    foreign_words: list[str] = []
    for script in sorted(freqs_by_script):
        for candidate, matched in _match_languages(script, freqs_by_script[script]).items():
            is_frequent = len(matched) >= _MIN_FOREIGN_WORDS and matched.total() >= min_tokens
            if candidate != language and is_frequent:
                foreign_words += get_default_stop_words(candidate)
    primary_words = set(get_default_stop_words(language))
    return [word for word in dict.fromkeys(foreign_words) if word not in primary_words]


def _group_by_script(word_freqs: Mapping[str, int]) -> dict[str, Counter[str]]:
    """Count the most frequent words by script, in lowercase.

    Numbers, acronyms and single letters are skipped, since they suggest code, names or formulas.
    Unspaced scripts contribute only their unigrams.
    """
    freqs_by_script: dict[str, Counter[str]] = defaultdict(Counter)
    simple_words = (item for item in word_freqs.items() if not is_compound(item[0]))
    top_words = heapq.nsmallest(
        _MAX_DETECTION_WORDS, simple_words, lambda item: (-item[1], item[0])
    )
    is_mostly_uppercase = 2 * sum(word.isupper() for word, _ in top_words) > len(top_words)
    for word, freq in top_words:
        if not word[:1].isalpha() or freq <= 0 or (word.isupper() and not is_mostly_uppercase):
            continue
        script = _get_script(word)
        if (len(word) == 1) == (script in _CHARACTERS_PER_WORD):
            normalized = unicodedata.normalize("NFKC", word).lower().replace("’", "'")
            freqs_by_script[script][normalized] += freq
    return freqs_by_script


def _get_script(word: str) -> str:
    character_name = unicodedata.name(unicodedata.normalize("NFKC", word[0])[0], "")
    script = character_name.replace("-", " ").partition(" ")[0]
    return "CJK" if script in ("HIRAGANA", "KATAKANA") else script


def _estimate_word_count(script: str, freqs: Counter[str]) -> float:
    """Estimate the number of natural-language words in `script`.

    Latin text may be code or names, so it is discounted unless it contains stop words.
    """
    if script != "LATIN":
        return freqs.total() / _CHARACTERS_PER_WORD.get(script, 1)
    stop_word_count = sum(matched.total() for matched in _match_languages(script, freqs).values())
    return min(freqs.total(), max(freqs.total() / 5, 3 * stop_word_count))


def _match_languages(script: str, freqs: Counter[str]) -> dict[str, Counter[str]]:
    """Return the detected languages, best first, each with the frequencies of its stop words.

    Selection is greedy and assigns each word to one language only, so a closely related language
    is detected only by the words that it does not share.
    """
    languages = _get_script_languages(script)
    candidates = {
        language: Counter(
            {word: freqs[word] for word in _get_indicator_words(language, script) & set(freqs)}
        )
        for language in languages
    }

    def score_candidate(language: str) -> float:
        boost = _DEFAULT_LANGUAGE_BOOST if language == languages[0] else 0
        return _sum_capped_freqs(candidates[language]) + boost

    matches: dict[str, Counter[str]] = {}
    while candidates:
        best = max(candidates, key=score_candidate)
        matched = candidates.pop(best)
        # True matches grow with the vocabulary size, while chance matches stay few.
        expected_words = min(len(_get_indicator_words(best, script)) / 3, len(freqs) / 25)
        if matches:
            expected_words *= 0.6
        min_words = max(expected_words, 1 if best == languages[0] else 2)
        if len(matched) >= min_words and matched.total() >= _MIN_STOP_WORD_RATIO * freqs.total():
            matches[best] = matched
            candidates = {
                language: unassigned
                for language, candidate_freqs in candidates.items()
                if (unassigned := candidate_freqs - matched)
            }
    return matches


def _sum_capped_freqs(freqs: Counter[str]) -> int:
    """Sum the frequencies, each capped at the fifth highest.

    Natural language uses many stop words, whereas code or a name repeats a few.
    """
    cap = sorted(freqs.values())[-5] if len(freqs) >= 5 else 1
    return sum(min(freq, cap) for freq in freqs.values())


def _get_script_languages(script: str) -> list[str]:
    return [language for language, entry in LANGUAGES.items() if script in entry.split()]


@cache
def _get_indicator_words(language: str, script: str) -> frozenset[str]:
    """Return the stop words of `language` in `script` that `_group_by_script` would count."""
    return frozenset(_group_by_script(dict.fromkeys(get_default_stop_words(language), 1))[script])
