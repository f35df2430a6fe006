"""Tokenization, folding, and reconstruction of text from the token stream."""

import unicodedata

import pytest
import regex
from hypothesis import example, given, settings
from hypothesis import strategies as st

from websom import Document
from websom.analysis.folding import fold_case_and_accents
from websom.analysis.tokenizer import split_words

MARK = r"[\p{M}\u00ad\u200c\u200d\u2060\u1160-\u11ff\uff9e\uff9f]"
APOSTROPHE = r"['\u2019\u02bc]"
SCRIPTS = "".join(
    rf"\p{{scx={name}}}"
    for name in ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
)
UNSPACED = rf"[[[[{SCRIPTS}]&&[\p{{Lo}}\p{{Nl}}\u3005\u30fc\uff70]]\p{{EPres}}]--{MARK}]"
LETTER = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}--{MARK}--{APOSTROPHE}]"
WORD = regex.compile(
    rf"(?V1){LETTER}(?:{LETTER}|{MARK}|{APOSTROPHE}{LETTER})*|(?P<unigram>{UNSPACED}{MARK}*)"
)

FRAGMENTS = [
    *"ab Z9 \n\t\0.,-_'’\u00ad\u200d\u0301\ufeffßİй会议のカー한กั🦦\U00020000\U0010ffff",
    *["किताब", "كِتاب", "\r\n", "  ", "otter"],
]
mixed_text = st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8")).map("".join)


def split_words_by_regex(text):
    text = regex.sub(r"[\U00033500-\U0010ffff]", " ", text)  # beyond the character class table
    words, previous = [], None
    for match in WORD.finditer(text):
        follows_unigram = previous and previous["unigram"] and previous.end() == match.start()
        if match["unigram"] and follows_unigram:
            words.append(previous[0] + match[0])
        words.append(match[0])
        previous = match
    return words


@settings(max_examples=500)
@given(mixed_text.map(lambda text: text.replace("+", "").replace("#", "")))
def test_tokenizer_matches_reference_regex(text):
    assert split_words(text) == split_words_by_regex(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C++, C# and C", ["C++", "C#", "and", "C"]),
        ("C++17 a+b a++b 1++ issue#3", ["C++", "17", "a", "b", "a", "b", "1", "issue", "3"]),
        ("don't 'quote' dogs'", ["don't", "quote", "dogs"]),
        ("snake_case x-ray 3.14", ["snake", "case", "x", "ray", "3", "14"]),
        ("एक किताब।", ["एक", "किताब"]),
        ("开会议 GPU卡", ["开", "开会", "会", "会议", "议", "GPU", "卡"]),
        ("a\ud800b", ["a", "b"]),
    ],
)
def test_split_words(text, expected):
    assert split_words(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("GEBÜHR", "gebuhr"),
        ("Straße", "strasse"),
        ("ﬁnance", "finance"),
        ("ＡＢＣ１", "abc1"),
        ("İSTANBUL", "istanbul"),
        ("Łódź", "lodz"),
        ("reim\u00adburse", "reimburse"),
        ("ΛΌΓΟΣ", "λογοσ"),
        ("ЙОД", "йод"),
        ("ЇЖАК", "їжак"),
        ("كِتَاب", "كتاب"),
        ("किताब", "किताब"),
        ("ｶﾞ", "ガ"),
    ],
)
def test_fold_case_and_accents(text, expected):
    assert fold_case_and_accents(text) == expected


@settings(max_examples=300)
@given(mixed_text, st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_folding_is_invariant_to_normalization_form(text, form):
    assert fold_case_and_accents(unicodedata.normalize(form, text)) == fold_case_and_accents(text)


def test_search_matches_all_surface_forms(build_index):
    forms = ["Gebühr", "GEBÜHR", "Gebu\u0308hr", "gebuhr", "Ge\u00adbühr's"]
    index = build_index([Document(str(n), form) for n, form in enumerate([*forms, "Geburt"])])
    for form in forms:
        assert sorted(hit.id for hit in index.search(form, mode="words")) == list("01234")


def test_search_matches_truncated_long_words(build_index):
    words = ["a" + "ж" * 5000, "b" * 96, "b" * 95]
    index = build_index([Document(str(n), word) for n, word in enumerate(words)], language="none")
    for n, word in enumerate(words):
        assert [hit.id for hit in index.search(word, mode="words")] == [str(n)]


long_words = st.builds(
    str.__mul__, st.sampled_from(["a", "aж", "𐐀", "会\u0301"]), st.integers(1, 200)
)
texts = st.lists(mixed_text | long_words | st.sampled_from(["C++", "c#"]), max_size=6).map("".join)


@settings(max_examples=15)
@given(st.lists(st.tuples(texts, texts), min_size=20, max_size=40))
@example([("", ""), ("\0", "\0"), (" a", " "), ("a" * 100_000, "t"), ("会议" * 30_000, "会议")])
@example([("会" + "\u0301" * n + "议" + "\u0301" * n + "论 a", "") for n in range(60)])
@example([(" ".join(f"w{n}" for n in range(70_000)), "")])
def test_stored_text_round_trips(build_index, text_title_pairs):
    documents = [Document(str(n), text, title) for n, (text, title) in enumerate(text_title_pairs)]
    index = build_index(documents)
    assert [index.get(document.id) for document in documents] == documents
