"""Language names, language detection and stop word lists."""

import re
import subprocess
import sys
import unicodedata
from collections import Counter

import pytest
import regex
import Stemmer
from hypothesis import given, settings
from hypothesis import strategies as st

from websom import InputError
from websom.analysis.languages import (
    LANGUAGES,
    detect_foreign_stop_words,
    detect_language,
    get_stemmer_name,
    resolve_language,
)
from websom.analysis.stopwords import get_default_stop_words, load_stop_words

SAMPLES = {
    "english": "The otter lives in the river and it is not afraid of people who are on a walk.",
    "german": "Der Otter lebt in dem Fluss und er hat keine Angst vor uns, weil es nicht laut ist.",
    "french": "La loutre vit dans la rivière et elle ne craint pas les gens qui sont sur le pont.",
    "spanish": "La nutria vive en el río y no tiene miedo de los niños que están con sus padres.",
    "portuguese": "A lontra vive no rio e não tem medo das pessoas que estão com os seus filhos.",
    "italian": "La lontra vive nel fiume e non ha paura delle persone che sono sul ponte.",
    "dutch": "De otter leeft in het water en hij is niet bang voor een mens op de brug.",
    "swedish": "Uttern bor i floden och den är inte rädd för att simma till en bro.",
    "polish": "Wydra mieszka w rzece i nie boi się ludzi, bo jest bardzo szybka.",
    "finnish": "Saukko asuu joessa ja se ei pelkää ihmisiä, koska se on nopea.",
    "turkish": "Su samuru bir nehirde yaşar ve çok hızlı olduğu için korkmaz.",
    "russian": "Выдра живёт в реке, и она не боится людей, потому что они далеко.",
    "ukrainian": "Видра живе в річці, і вона не боїться людей, тому що вони далеко від її нори.",
    "greek": "Η βίδρα ζει στο ποτάμι και δεν φοβάται τους ανθρώπους.",
    "arabic": "يعيش ثعلب الماء في النهر وهو لا يخاف من الناس",
    "persian": "سمور در رودخانه است و از مردم نمی ترسد",
    "hindi": "ऊदबिलाव नदी में रहता है और वह लोगों से नहीं डरता।",
    "chinese": "水獭住在河里，它们是不怕人的。",
    "japanese": "カワウソは川に住んでいて、人を怖がりません。",
    "korean": "수달은 강에서 삽니다",
    "thai": "นากอาศัยอยู่ในแม่น้ำ",
}
SOURCE_CODE = "for i in range(n): de = la[i] * x + y; de += dx; el = os.path(de) " * 30
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"


def count_words(text):
    bigrams = regex.findall(UNSPACED * 2, text, overlapped=True)
    return Counter(regex.findall(rf"{UNSPACED}|\w+", text) + bigrams)


@pytest.mark.parametrize("language", SAMPLES)
def test_detects_one_sentence_in_any_case_and_normalization_form(language):
    text = SAMPLES[language]
    for form in text, text.upper(), text.title(), unicodedata.normalize("NFD", text):
        assert detect_language(count_words(form)) == language
    assert detect_foreign_stop_words(count_words(text * 50), language) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "english"),
        ("12 34", "english"),
        ("otter river fish", "english"),
        ("De facto standards", "english"),
        ("El Niño and La Niña", "english"),
        ("α β γ decay", "english"),
        ("DES and MIT licence terms", "english"),
        (SOURCE_CODE + SAMPLES["english"] * 3, "english"),
        ("выдра река", "russian"),
        ("会议", "chinese"),
        ("წავი მდინარეში", "none"),
        ("print value index buffer " * 5 + SAMPLES["russian"], "russian"),
    ],
)
def test_detection_with_sparse_or_misleading_input(text, expected):
    assert detect_language(count_words(text)) == expected


@pytest.mark.parametrize(("primary", "secondary"), [("english", "german"), ("hindi", "french")])
def test_mixed_collection_has_primary_language_and_foreign_stop_words(primary, secondary):
    word_freqs = count_words(f"{SAMPLES[primary]} " * 20 + f"{SAMPLES[secondary]} " * 5)
    assert detect_language(word_freqs) == primary
    expected = set(get_default_stop_words(secondary)) - set(get_default_stop_words(primary))
    assert set(detect_foreign_stop_words(word_freqs, primary)) == expected


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.text(max_size=5) | st.sampled_from(["de", "la", "en"]), st.integers(0, 9))
)
def test_detection_returns_supported_language_independent_of_word_order(word_freqs):
    language = detect_language(word_freqs)
    assert language == resolve_language(language)
    assert language == detect_language(dict(reversed(word_freqs.items())))


def test_resolves_language_names_and_codes():
    for name in "German", "DE", "deu", "de_AT", " ger ":
        assert resolve_language(name) == "german"
    assert resolve_language("None") == "none"
    for unknown in "elvish", "latin", "":
        with pytest.raises(InputError, match="english, esperanto"):
            resolve_language(unknown)


def test_each_stemmer_has_normalized_stop_words_that_identify_its_language():
    stemmed = set(Stemmer.algorithms()) & set(LANGUAGES) - {"sesotho"}
    assert len(stemmed) >= 34
    for language in stemmed:
        words = get_default_stop_words(language)
        assert get_stemmer_name(resolve_language(language)) == language
        assert len(words) == len(set(words)) > 50
        assert all(word == unicodedata.normalize("NFC", word.lower()) for word in words)
        assert detect_language(Counter(words)) == language
    assert get_stemmer_name("chinese") is get_stemmer_name("none") is None


def test_default_stop_words_exclude_content_words():
    words = set(load_stop_words(None, "english"))
    assert {"the", "don't", "which"} < words
    assert not words & {"computer", "fire", "research", "system", "one", "first", "c"}
    assert load_stop_words("none", "english") == load_stop_words(None, "none") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_stop_word_file_supports_encodings_delimiters_and_comments(tmp_path, encoding):
    text = '# Wörter für die Suche\r\nfür\r\n\r\n"über", größer; c#  | häufig\r\nfür'
    (tmp_path / "none").write_bytes(text.encode(encoding))
    assert load_stop_words(tmp_path / "none", "german") == ["für", "über", "größer", "c#"]


def test_empty_stop_word_file_is_accepted_and_binary_file_is_rejected(tmp_path):
    (tmp_path / "list").write_bytes(b"")
    assert load_stop_words(str(tmp_path / "list"), "english") == []
    (tmp_path / "list").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(InputError, match="not a text file"):
        load_stop_words(tmp_path / "list", "english")


def test_missing_stop_word_list_raises_actionable_error(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=re.escape(str(tmp_path / "absent"))):
        load_stop_words(tmp_path / "absent", "english")
    monkeypatch.setattr("nltk.data.path", [])
    with pytest.raises(InputError, match=r"nltk\.downloader stopwords"):
        load_stop_words("nltk", "english")


def test_nltk_lists_load_from_nltk_data_directory(tmp_path, monkeypatch):
    from nltk.corpus import stopwords

    (tmp_path / "corpora/stopwords").mkdir(parents=True)
    (tmp_path / "corpora/stopwords/german").write_text("und\noder\n")
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    assert load_stop_words("nltk", "german") == ["und", "oder"]
    with pytest.raises(InputError, match="no stop words for language 'thai'; available: german"):
        load_stop_words("nltk", "thai")
    stopwords._unload()


def test_default_stop_words_do_not_import_nltk():
    code = (
        "import sys; from websom.analysis.stopwords import load_stop_words;"
        "load_stop_words(None, 'german'); assert 'nltk' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
