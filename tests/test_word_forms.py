"""Spellings of one word, compounds, parts and exact forms, from the tokenizer to the ranking."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from websom import Document
from websom.analysis.analyzer import CONTENT_TERM, STOP_TERM, Analyzer, AnalyzerConfig
from websom.analysis.content import extract_content
from websom.analysis.stopwords import get_default_stop_words
from websom.analysis.token_stream import FieldRanges, restore_text, tokenize_fields, tokenize_texts
from websom.analysis.tokenizer import is_compound, split_tokens, split_words
from websom.codec.postings import build_postings, count_terms
from websom.core.arrays import StringArray
from websom.search.query import analyze_query


def create_analyzer(language="english"):
    return Analyzer(AnalyzerConfig(language, tuple(get_default_stop_words(language))))


ENGLISH = create_analyzer()
FRAGMENTS = [*"aA0 .,-_/:@'²é会\u2011\u00a0\n", "the", "IT", "000", "getName", "Runs", "x" * 50]
connected_text = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)


def get_indexed_terms(word, analyzer=ENGLISH):
    """Return the hashes of the terms whose postings hold a document with the text `word`."""
    dictionary = analyzer.build_term_dictionary(tokenize_texts([word]).words)
    return set(dictionary.term_hashes.tolist())


def get_query_weights(text, add_variants=True):
    query = analyze_query(text, ENGLISH, add_variants)
    return dict(zip(query.term_hashes.tolist(), query.term_freqs.tolist(), strict=True))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("an e-mail, Node.js. U.S.A.", ["e-mail", "Node.js", "U.S.A"]),
        ("$1,250.00 on 2024-03-05 at 10:30", ["1,250.00", "2024-03-05", "10:30"]),
        ("(.NET) vitamin A, an X-ray", [".NET", "vitamin A", "X-ray"]),
        ("I/O in usr/lib, by ann@example.org", ["I/O", "ann@example.org"]),
        ("one,two -- three- four... five:six", []),
        ("1,2,3,4,5,6,7,8,9", []),
        ("a" * 40 + "-" + "b" * 40, []),
    ],
)
def test_tokenizer_emits_compounds(text, expected):
    assert list(filter(is_compound, split_tokens(text))) == expected


@pytest.mark.parametrize(
    ("language", "spellings"),
    [
        ("english", "email e-mail E\u2011Mails"),
        ("english", "USA U.S.A"),
        ("english", "1250 1,250 1,250.00 1250.00 1.250,00 1'250 1\u202f250"),
        ("english", "125000 1,25,000"),
        ("english", "O'Brien O’Brien OBrien O'Brien's"),
        ("english", "aspirin aspirin¹² ³aspirin"),
        ("english", "m² m2"),
        ("english", "H₂O h2o"),
        ("english", "résumés resume"),
        ("english", "organisations organized organising"),
        ("english", "watercolours watercolor"),
        ("english", "centred center centres"),
        ("english", "anaemia anemia"),
        ("english", "catalogued catalog catalogues"),
        ("english", "programme programmed program"),
        ("english", "precise precision"),
        ("english", "supervised supervision"),
        ("german", "1250 1.250 1.250,00"),
        ("german", "Müller Mueller Muller"),
        ("french", "réservé réservées réserver"),
        ("portuguese", "informação informações INFORMAÇÕES"),
        ("polish", "książka książką książkę"),
        ("turkish", "IŞIK ışık"),
        ("turkish", "İzmir izmir İzmir'de"),
    ],
)
def test_spellings_share_one_term(language, spellings):
    analyzer = create_analyzer(language)
    assert len({analyzer.analyze_word(word) for word in spellings.split(" ")}) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2.4.10", "24.1.0"),
        ("1.250", "1250"),
        ("3-5", "3.5"),
        ("bar N", "barn"),
        ("U.S", "us"),
        ("four", "for"),
        ("timbre", "timber"),
        ("m²", "m³"),
    ],
)
def test_different_words_have_different_terms(first, second):
    assert ENGLISH.analyze_word(first)[0] != ENGLISH.analyze_word(second)[0]


@pytest.mark.parametrize(
    ("language", "stop_word", "content_word"),
    [
        ("french", "mais", "maïs"),
        ("turkish", "şu", "su"),
        ("english", "the", "thé"),
        ("german", "fuer", "Feuer"),
    ],
)
def test_stop_words_are_compared_with_their_accents(language, stop_word, content_word):
    analyzer = create_analyzer(language)
    assert analyzer.analyze_word(stop_word)[1] == STOP_TERM
    assert analyzer.analyze_word(content_word)[1] == CONTENT_TERM


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("readHTTPHeaders", "http"),
        ("readHTTPHeaders", "header"),
        ("PO000731", "731"),
        ("self.max_row_count", "max_row_count"),
        ("tool-v3.1.12.tar.gz", "3.1.12"),
        ("2031-07-09T08:15", "2031-07-09"),
        ("E-Mail-Adresse", "email"),
        ("ann.lee@example.org", "example.org"),
        ("7,300.25", "7300"),
    ],
)
def test_word_is_indexed_under_its_parts(text, part):
    assert ENGLISH.analyze_word(part)[0] in get_indexed_terms(text)


def test_digest_is_not_split():
    assert len(get_indexed_terms("9f86d081884c7d659a2feaa0c55ad015")) == 1


@pytest.mark.parametrize(
    ("query", "expected", "other"),
    [
        ("Fielding", "Fielding", "fields"),
        ("WHO report", "WHO report", "who reports"),
        ("US budget", "U.S. budget", "budget for us"),
        ("Theresa May", "Theresa May", "Theresa may"),
        ("hepatitis A", "hepatitis A", "a hepatitis"),
        ("hepatitis a", "hepatitis A", "a hepatitis"),
        ("data base", "database", "otter"),
        ("log in", "login log", "log"),
        ("getRowCount", "row count", "otter"),
    ],
)
def test_hybrid_query_has_more_weight_on_expected_text(query, expected, other):
    weights = get_query_weights(query)
    expected_weight, other_weight = (
        sum(weights.get(term, 0) for term in get_indexed_terms(text)) for text in (expected, other)
    )
    assert expected_weight > other_weight


def test_added_terms_follow_typed_words():
    query = analyze_query("the e-mail of Fielding", ENGLISH, add_variants=True)
    assert query.words[: query.typed_term_count] == ["e", "mail", "Fielding"]
    assert query.term_sequence.tolist() == [0, 1, 2]
    assert "e-mail" in query.words[query.typed_term_count :]
    assert list(get_query_weights("the data base", add_variants=False).values()) == [1, 1]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(connected_text, min_size=1, max_size=3))
def test_index_agrees_with_analysis_of_single_words(texts):
    empty = StringArray.from_strings([""] * len(texts))
    stream, separators = tokenize_fields(empty, StringArray.from_strings(texts), empty)
    dictionary = ENGLISH.build_term_dictionary(stream.words)
    postings = build_postings(stream, dictionary, stream.field_ranges)
    expected_freqs = Counter()
    for doc, text in enumerate(texts):
        assert restore_text(stream, doc, separators.to_bytes()[doc]).decode() == text
        classes = [ENGLISH.analyze_word(word)[1] for word in split_words(text)]
        assert postings.lengths[doc] == classes.count(CONTENT_TERM)
        for token in split_tokens(text):
            unaccented, exact, parts = ENGLISH.find_variants(token)
            terms = {ENGLISH.analyze_word(token)[0], unaccented, exact, *dict(parts).values()}
            expected_freqs.update(terms - {None})
    is_content = dictionary.term_classes == CONTENT_TERM
    for term_id in np.flatnonzero(is_content):
        term_hash = int(dictionary.term_hashes[term_id])
        assert postings.total_term_freqs[term_id] == expected_freqs[term_hash]
    assert set(expected_freqs) <= set(dictionary.term_hashes.tolist())
    content = extract_content(stream, dictionary, np.arange(len(texts)))
    assert not dictionary.compound_mask[content.word_ids].any()


def test_rows_may_overlap_in_any_order():
    stream = tokenize_texts(["otter the river fish"])
    dictionary = ENGLISH.build_term_dictionary(stream.words)
    # Row 0 has the title "fish" and the text "otter the river". Row 1 has the text "river fish".
    ranges = FieldRanges(np.array([3, 0, 0, 0, 2, 0]), np.array([4, 3, 0, 0, 4, 0]))
    doc_freqs, total_term_freqs, lengths = count_terms(stream, dictionary, ranges)
    assert doc_freqs[dictionary.word_term_ids].tolist() == [1, 1, 2, 2]
    assert total_term_freqs.sum() == 6
    assert lengths.tolist() == [3, 2]
    assert build_postings(stream, dictionary, ranges).doc_freqs.tolist() == doc_freqs.tolist()
    content = extract_content(stream, dictionary, np.array([1, 0]), ranges=ranges)
    words = stream.words.select(content.word_ids).to_list()
    assert words == ["river", "fish", "fish", "otter", "river"]


def test_exact_whole_ranks_first_among_many_permutations(build_index):
    versions = ["1.3.12", "3.12.1", "12.1.3", "12.3.1"]
    documents = [Document(str(n), f"Release {versions[n % 4]} is out") for n in range(200)]
    documents.append(Document("expected", "The crash of the client was fixed in release 3.1.12"))
    index = build_index(documents)
    for mode in ("words", "hybrid"):
        assert index.search("3.1.12", mode=mode)[0].id == "expected"


def test_required_phrase_matches_each_spelling(build_index):
    texts = ["un e-mail très détaillé", "un email tres detaille", "un mail très long"]
    index = build_index([Document(str(n), text) for n, text in enumerate(texts)], language="fr")
    for phrase, expected in {
        "email": "01",
        "e-mail": "01",
        "très détaillé": "01",
        "tres detaille": "01",
        "détaillé": "01",
        "detaille": "01",
        "e-mail très": "0",
        "mail très": "02",
    }.items():
        hits = index.search("mail email", mode="words", require=phrase)
        assert sorted(hit.id for hit in hits) == list(expected), phrase


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["a", "B", "of", "Otter", "x" * 32, "y" * 70, " ", " "])))
def test_plain_words_are_tokenized_as_in_a_document(parts):
    text = "".join(parts)
    assert split_tokens(text) == split_tokens(text + "!")
