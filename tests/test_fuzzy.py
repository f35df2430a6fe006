"""Typos, unfinished words and other spellings, and the word dictionary that finds them."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from websom import Document, Index
from websom.search import SearchRequest
from websom.search.kernels.fuzzy import PREFIX_MATCH, WHOLE_MATCH
from websom.search.lexicon import Lexicon
from websom.search.query import analyze_query
from websom.search.suggest import Suggester

TEXTS = {
    "kettle": "The Marvolini kettle comes with a guarantee of two years.",
    "grant": "Reimbursement for the photosynthesis seminar was approved.",
    "clinic": "The health care budget of the clinic has grown.",
    "miller": "Frau Müller met Herr Schroeder at the bridge.",
    "nest": "The sparrow is nesting under the roof.",
    "next": "The next train leaves at noon.",
    "photo": "A photo of the lighthouse.",
    "typo": "A parcel that we did not recieve.",
    "moscow": "Библиотека открыта.",
    **{f"horse{i}": f"A horse needs a saddle and a stable, number {i}." for i in range(6)},
    **{f"house{i}": f"A house needs a chimney and a mortgage, number {i}." for i in range(6)},
    **{f"mail{i}": f"Customers receive an invoice, number {i}." for i in range(40)},
}


def make_documents(texts):
    return [Document(id, text) for id, text in texts.items()]


def search_ids(index, text, fuzzy=True, mode="hybrid"):
    return [
        hit.id for hit in index.get_searcher().search(SearchRequest(text, 10, mode, fuzzy=fuzzy))
    ]


def expand_text(index, text, fuzzy=True):
    snapshot = index.get_searcher().snapshot
    return Suggester(snapshot).expand_query(analyze_query(text, snapshot.analyzer), fuzzy)


def get_reading(index, text):
    query = expand_text(index, text)
    return " ".join(query.words[term_index] for term_index in query.term_sequence)


@pytest.fixture(scope="module")
def small_index(tmp_path_factory):
    with Index.build(make_documents(TEXTS), tmp_path_factory.mktemp("fuzzy")) as index:
        yield index


@pytest.mark.parametrize(
    ("text", "expected_id"),
    [
        ("Marvollini", "kettle"),
        ("garantee", "kettle"),
        ("guarnatee", "kettle"),
        ("fotosynthesis", "grant"),
        ("reimbersment", "grant"),
        ("reimb", "grant"),
        ("photosinth", "grant"),
        ("kettlecomes", "kettle"),
        ("sem inar", "grant"),
        ("библеотека", "moscow"),
    ],
)
def test_guesses_need_fuzzy_and_a_mode_other_than_words(small_index, text, expected_id):
    assert search_ids(small_index, text)[0] == expected_id
    assert search_ids(small_index, text, mode="words") == []
    if text not in ("kettlecomes", "sem inar"):  # closed and open forms are spellings
        assert search_ids(small_index, text, fuzzy=False) == []


@pytest.mark.parametrize(
    ("text", "expected_id"),
    [("healthcare", "clinic"), ("Mueller", "miller"), ("Schröder", "miller"), ("Muller", "miller")],
)
def test_other_spellings_do_not_need_fuzzy(small_index, text, expected_id):
    assert search_ids(small_index, text, fuzzy=False)[0] == expected_id


def test_the_typed_terms_are_kept_and_the_added_ones_are_reported(small_index):
    query = expand_text(small_index, "ketle guarantee")
    assert query.words == ["ketle", "guarantee", "kettle"]
    assert query.term_sequence.tolist() == [2, 1]
    ((typed, used, weight),) = query.expansions
    assert (typed, used) == ("ketle", "kettle")
    assert 0.5 < weight == pytest.approx(query.term_freqs[2])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hoase saddle stable", "horse saddle stable"),
        ("hoase chimney mortgage", "house chimney mortgage"),
        ("annd saddle", "saddle"),
        ("light house photo", "lighthouse photo"),
        ("customers recieve invoice", "customers receive invoice"),
    ],
)
def test_the_likeliest_reading_follows_the_context(small_index, text, expected):
    assert get_reading(small_index, text) == expected


@pytest.mark.parametrize(
    "text", ["horse saddle", "photo lighthouse", "zorblax kettle", "reimb kettle", "reimb."]
)
def test_correct_words_and_unknown_names_are_not_expanded(small_index, text):
    assert expand_text(small_index, text).expansions == ()


def test_a_typo_that_a_document_holds_is_weighted_down_but_still_found(small_index):
    query = expand_text(small_index, "recieve invoice")
    assert query.term_freqs[0] < 0.5 < query.term_freqs[query.words.index("receive")]
    ids = search_ids(small_index, "recieve")
    assert ids[0] == "typo" and any(id.startswith("mail") for id in ids)


def test_a_prefix_that_is_a_rare_word_is_completed_in_context(build_index):
    texts = {f"d{i}": "Chlorophyll drives photosynthesis." for i in range(30)}
    texts |= {f"e{i}": "Trains leave at noon." for i in range(90)}
    index = build_index(make_documents(texts | {"album": "A photo album."}))
    assert "photosynthesis" in expand_text(index, "chlorophyll photo").words
    assert expand_text(index, "album photo").expansions == ()


def test_correction_and_completion_of_a_text(small_index):
    snapshot = small_index.get_searcher().snapshot

    def correct_text(text, unknown_words):
        query = analyze_query(text, snapshot.analyzer)
        return Suggester(snapshot).correct_text(query, unknown_words)

    assert correct_text("a ketle, (garantee)", ["ketle", "garantee"]) == "a kettle, (guarantee)"
    assert correct_text("the sem inar?", ["sem", "inar"]) == "the seminar?"
    assert correct_text("zorblax", ["zorblax"]) is None


def test_words_of_deleted_documents_are_never_used(build_index):
    texts = TEXTS | {"secret": "Zanzibar lighthouses, Zanzibar lighthouses."}
    index = build_index(make_documents(texts))
    assert get_reading(index, "zanzibr") == "Zanzibar"
    index.remove(["secret"])
    for text in "zanzibr", "zanz", "zanzi bar":
        assert expand_text(index, text).expansions == ()
    assert get_reading(index, "lihgthouses") == "lighthouse"


def test_german_compounds_and_their_parts_find_each_other(build_index):
    texts = {
        "gas": "Die Gasrechnungen sind da.",
        "plain": "Die Rechnung ist da.",
        "insurance": "Die Hausratversicherung ist teuer.",
        "estimate": "Die Berechnung ist eine Legende.",
        "parts": "Der Vertrag über die Arbeit.",
    }
    index = build_index(make_documents(texts), language="german")
    assert search_ids(index, "Rechnung", fuzzy=False)[:2] == ["plain", "gas"]
    for text, expected in [
        ("Rechnungen", ["Gasrechnungen"]),
        ("Hausrat", ["Hausratversicherung"]),
        ("Arbeitsvertrag", ["Arbeit", "Vertrag"]),
        ("Ende", []),
    ]:
        assert [entry.used for entry in expand_text(index, text, False).expansions] == expected


def test_an_unaccented_word_finds_another_inflection(build_index):
    texts = {"target": "As publicações chegaram.", "other": "O gato dorme."}
    index = build_index(make_documents(texts), language="portuguese")
    for text in "publicacao", "publicacoes":
        assert search_ids(index, text, fuzzy=False)[0] == "target"


def test_a_long_query_is_expanded_by_a_bounded_number_of_words(small_index):
    letters = "bcdfghjkmnpqvwxz"
    typos = {"guarantee"[:i] + letter + "guarantee"[i:] for i in range(9) for letter in letters}
    query = expand_text(small_index, " ".join([*sorted(typos), "x" * 500]))
    assert 0 < len(query.expansions) <= 64


def compute_edit_distance(first, second):
    """The optimal string alignment distance, as the reference for the kernel."""
    rows = [list(range(len(second) + 1))]
    for i, a in enumerate(first, 1):
        row = [i]
        for j, b in enumerate(second, 1):
            row.append(min(row[-1] + 1, rows[-1][j] + 1, rows[-1][j - 1] + (a != b)))
            if i > 1 and j > 1 and (a, b) == (second[j - 2], first[i - 2]):
                row[j] = min(row[j], rows[-2][j - 2] + 1)
        rows.append(row)
    return rows[-1][-1]


@pytest.mark.parametrize("alphabet", ["abcde", "абвгд"])
def test_look_up_equals_a_linear_scan_over_all_segments(build_index, alphabet):
    rng = random.Random(0)
    words = ["".join(rng.choices(alphabet, k=rng.randint(3, 7))) for _ in range(400)]
    index = build_index([Document("1", " ".join(words[:300]).upper())], language="none")
    index.add([Document("2", " ".join(words[250:]))])
    lexicon = Lexicon(index.get_searcher().snapshot)

    def find_words(typed, match_type, max_edits):
        matches = lexicon.find_matches(typed, match_type, max_edits, limit=len(words))
        return {term.word.lower() for _, term in matches}

    for _ in range(25):
        typed = "".join(rng.choices(alphabet, k=rng.randint(3, 7)))
        distances = {word: compute_edit_distance(typed, word) for word in words}
        for max_edits in range(3):
            assert find_words(typed, WHOLE_MATCH, max_edits) == {
                word
                for word, distance in distances.items()
                if distance <= max_edits and (word[0] == typed[0] or word[-1] == typed[-1])
            }
        expected = {word for word in words if word.startswith(typed[:2])}
        assert find_words(typed[:2], PREFIX_MATCH, 0) == expected


@given(st.text(st.sampled_from("horseu äßİ\u0301бя漢ก1-'.") | st.characters(), max_size=60))
def test_any_text_keeps_its_typed_terms(small_index, text):
    typed = analyze_query(text, small_index.get_searcher().snapshot.analyzer)
    query = expand_text(small_index, text)
    assert query.words[: len(typed.words)] == typed.words
    assert len(query.words) == len(set(query.term_hashes.tolist())) == len(query.term_freqs)
    assert (query.term_freqs > 0).all() and (query.term_sequence < len(query.words)).all()


def test_a_collection_without_alphabetic_words_has_no_candidates(build_index):
    index = build_index([Document("1", "42 1999"), Document("2", "7 漢字")])
    assert expand_text(index, "kettle").expansions == ()


def test_a_part_of_a_known_compound_is_not_completed(build_index):
    index = build_index(make_documents({"router": "The wifi is slow.", "lake": "A fish, a fish."}))
    assert search_ids(index, "wi-fi")[0] == "router"
    snapshot = index.get_searcher().snapshot
    query = analyze_query("wi fi", snapshot.analyzer, add_variants=True)
    assert "fish" not in Suggester(snapshot).expand_query(query, True).words


def test_the_word_map_lists_no_word_of_deleted_documents(build_index):
    texts = {f"river{n}": f"The otter swims in the river {n}." for n in range(40)}
    texts |= {f"secret{n}": f"The otter visits the lighthouse {n}." for n in range(6)}
    index = build_index(make_documents(texts))
    assert "lighthouse" in dict(index.words("otter", 50))
    index.remove([f"secret{n}" for n in range(6)])
    assert "lighthouse" not in dict(index.words("otter", 50))
