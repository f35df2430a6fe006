"""Passages through the public API: offsets, sections, ranking and models."""

import random
from itertools import accumulate, pairwise

import numpy as np
import pytest
from helpers import make_documents

from websom import Document, Index
from websom.analysis.passages import find_passage_starts
from websom.document import Heading

MODES = ["hybrid", "map", "words"]
LEXICAL_MODES = ["hybrid", "words"]
ANSWER = "The narwhal tusk is a tooth that senses the salinity of seawater."
SECTION_TITLES = [
    *("Planning the network", "Installing packages", "Rotating certificates", "Tuning the cache"),
    *("Restoring backups", "Reading logs", "Managing quotas", "Upgrading clusters"),
]
WORDS = [
    *("otter", "the", "e-mail", "snake_case.name", "1,000", "naïve", "cafe\u0301", "Straße"),
    *("İstanbul", "Москва", "العربية", "東京都の天気", "한국어", "ภาษาไทย", "😀", "𝒳𝒴", "é" * 70),
]
SEPARATORS = [*" " * 12, "", "  ", "\t", "\u00a0", "\u3000", ". ", "。", "\n", "\r\n", "\r\n\r\n"]


def create_paragraphs(count, seed):
    """Return paragraphs of about 100 words, each on one topic."""
    topics = random.Random(seed).choices(["rivers", "space", "baking", "money"], k=count)
    return [
        " ".join(" ".join(d.text for d in make_documents(5, seed + n, [topic])).split()[:99]) + "."
        for n, topic in enumerate(topics)
    ]


def join_sections(id, sections):
    """Return a document of (title, body) sections, with one page for each."""
    texts = [f"{title}\n\n{body}\n\n" for title, body in sections]
    offsets = tuple(accumulate(map(len, texts[:-1]), initial=0))
    headings = tuple(Heading(o, title) for o, (title, _) in zip(offsets, sections, strict=True))
    return Document(id, "".join(texts), headings=headings, pages=offsets)


def create_random_document(rng, id):
    """Return mixed scripts and line endings. Headings and pages start at arbitrary words."""
    words = [rng.choice(WORDS) + rng.choice(SEPARATORS) for _ in range(rng.choice([20, 300, 900]))]
    words.insert(0, rng.choice(["", " ", "\r\n\r\n"]) + "otter ")
    offsets = list(accumulate(map(len, words[:-1]), initial=0))
    titles = {
        offset: word.strip()
        for offset, (previous, word) in zip(offsets, pairwise([" ", *words]), strict=True)
        if previous[-1].isspace()
    }
    offsets = sorted(titles)
    headings = [Heading(o, titles[o]) for o in sorted(rng.sample(offsets, rng.choice([0, 3])))]
    pages = sorted({0, *rng.sample(offsets, 4)}) if rng.random() < 0.5 else []
    return Document(
        id, "".join(words), "Mixed", headings=tuple(headings), pages=tuple(pages), first_page=7
    )


@pytest.fixture(scope="module")
def manual():
    """300 paragraphs. One holds the answer, and three others mention the narwhal."""
    paragraphs = create_paragraphs(300, seed=1)
    paragraphs[250] = f"{paragraphs[250][:250].rpartition(' ')[0]}. {ANSWER} {paragraphs[0][:200]}"
    for number, tf in (20, 1), (90, 3), (160, 2):
        paragraphs[number] += " A narwhal." * tf
    return Document("manual", "\n\n".join(paragraphs), "Field manual", {"topic": "manual"})


@pytest.fixture(scope="module")
def manual_index(manual, tmp_path_factory):
    """Over 100 short documents each hold one word of the answer."""
    words = ["tusk", "tooth", "salinity", "seawater"]
    documents = [
        Document(d.id, f"{d.text} The {words[number % 4]}.", d.title, d.metadata)
        for number, d in enumerate(make_documents(240))
    ]
    note = Document("note", "  A narwhal swam by the bank.\r\n", metadata={"topic": "note"})
    return Index.build([*documents, manual, note], tmp_path_factory.mktemp("manual"))


@pytest.mark.parametrize("seed", range(3))
def test_passages_are_disjoint_slices_that_cover_the_text(build_index, seed):
    rng = random.Random(seed)
    documents = [create_random_document(rng, f"d{number}") for number in range(12)]
    index = build_index(documents)
    # The title is the context of each passage, so the query matches all of them.
    hits = index.search_passages("mixed", 10_000, "words")
    for document in documents:
        text = index.get(document.id).text
        own_hits = sorted((h for h in hits if h.id == document.id), key=lambda h: h.passage_number)
        passages = [hit.passage for hit in own_hits]
        assert text == document.text
        assert all(p.text == text[p.start : p.end] == p.text.strip() != "" for p in passages)
        assert all(first.end <= second.start for first, second in pairwise(passages))
        assert "".join("".join(p.text for p in passages).split()) == "".join(text.split())
        for passage in passages:
            assert not any(passage.start < offset < passage.end for offset in document.pages)
            page_count = sum(offset <= passage.start for offset in document.pages)
            assert passage.page == (6 + page_count if document.pages else None)
            titles = [h.title for h in document.headings if h.offset < passage.end]
            assert passage.heading == ["", *titles][-1]
    texts = {document.id: document.text for document in documents}
    for mode in MODES:
        for query in "otter", "Москва", "東京", "café":
            for hit in index.search(query, 12, mode):
                assert hit.passage.text == texts[hit.id][hit.passage.start : hit.passage.end]
                assert "".join(hit.snippet.split()).strip("…") in "".join(hit.passage.text.split())


def test_a_short_document_is_its_own_passage(manual_index):
    (hit,) = manual_index.search("narwhal", where={"topic": "note"})
    assert hit.passage == ("A narwhal swam by the bank.", 2, 29, "", None)
    assert (hit.passage_number, hit.page, hit.anchor) == (0, None, "")


def test_a_passage_has_the_heading_and_anchor_of_its_section(tmp_path, build_index):
    padding = create_paragraphs(6, seed=2)
    html = (
        f"<title>Whales</title><h1 id='toothed'>Toothed whales</h1><p>{padding[0]}</p>"
        f"<h2 id='anatomy'>Anatomy</h2><p>{padding[1]}</p><p>{padding[2]}</p><p>{ANSWER}</p>"
        f"<h2 id='diet'>Diet</h2><p>{padding[3]}</p>"
    )
    (tmp_path / "whales.html").write_text(html)
    (hit,) = build_index(tmp_path).search("narwhal")
    assert (hit.passage.heading, hit.anchor, hit.page) == ("Anatomy", "anatomy", None)
    assert ANSWER in hit.passage.text
    assert "Diet" not in hit.passage.text


def test_the_parent_heading_decides_between_equal_sections(tmp_path, build_index):
    (body,) = create_paragraphs(1, seed=3)
    sections = [f"## {name}\n\n{body}\n\n### Setup\n\n{body}\n\n" for name in ("Linux", "Solaris")]
    (tmp_path / "guide.md").write_text("# Guide\n\n" + "".join(sections))
    index = build_index(tmp_path)
    second_chapter = index.get("guide.md").text.index("Solaris")
    for mode in LEXICAL_MODES:
        linux, solaris = (index.search(f"{n} setup", 1, mode)[0] for n in ("linux", "solaris"))
        assert linux.passage.heading == solaris.passage.heading == "Setup"
        assert linux.passage.end < second_chapter < solaris.passage.start


@pytest.mark.parametrize("mode", LEXICAL_MODES)
def test_a_deep_paragraph_is_the_passage_and_the_snippet(manual, manual_index, mode):
    (hit,) = manual_index.search("narwhal tusk salinity", 1, mode, {"topic": "manual"})
    assert ANSWER in hit.passage.text
    assert hit.passage.start > 0.8 * len(manual.text)
    assert len(hit.passage.text.split()) < 160
    assert [hit.snippet[start:stop] for start, stop in hit.matches] == [
        "narwhal",
        "tusk",
        "salinity",
    ]


def test_a_deep_paragraph_retrieves_its_document(manual_index):
    """By its own BM25 score, the manual is not among the 100 candidates."""
    query = "tusk tooth salinity seawater"
    assert "manual" not in [hit.id for hit in manual_index.search(query, 100, "words")]
    (hit,) = manual_index.search(query, 1)
    assert hit.id == "manual"
    assert ANSWER in hit.passage.text


@pytest.mark.parametrize("is_separate_file", [False, True])
@pytest.mark.parametrize("navigation_title", ["Contents", "Index"])
def test_navigation_ranks_below_the_section(build_index, navigation_title, is_separate_file):
    sections = list(zip(SECTION_TITLES, create_paragraphs(8, seed=4), strict=True))
    entries = [f"{title} . . . . {page}" for page, title in enumerate(SECTION_TITLES, 2)]
    if navigation_title == "Index":
        entries = sorted(
            f"{title.split()[-1]}, {title.lower()}, {page}"
            for page, title in enumerate(SECTION_TITLES, 2)
        )
    navigation = navigation_title, "\n".join(entries)
    if is_separate_file:
        books = [join_sections("navigation", [navigation]), join_sections("book", sections)]
    else:
        books = [join_sections("book", [navigation, *sections])]
    index = build_index([*books, *make_documents(60)])
    for page, title in enumerate(SECTION_TITLES, 1 if is_separate_file else 2):
        for search in index.search, index.search_passages:
            hit = search(title.lower())[0]
            assert (hit.id, hit.passage.heading, hit.page) == ("book", title, page)
    assert index.search_passages(navigation_title)[0].passage.heading == navigation_title


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("query", ["narwhal", "otter dam", "rocket budget tusk"])
def test_search_passages_is_sorted_and_limited(manual_index, query, mode):
    def search_entries(k):
        hits = manual_index.search_passages(query, k, mode)
        return [(hit.id, hit.passage_number, hit.score) for hit in hits]

    entries = search_entries(20)
    scores = [score for *_, score in entries]
    assert scores == sorted(scores, reverse=True)
    assert len({entry[:2] for entry in entries}) == len(entries) <= 20
    for k in 1, 3, 10:
        assert search_entries(k) == entries[:k]
    # The best passage of a document is the one that `search` gives, with the same score.
    best_entries = {id: (id, number, score) for id, number, score in reversed(entries)}
    hits = manual_index.search(query, len(best_entries) or 1, mode)
    assert {hit.id: (hit.id, hit.passage_number, hit.score) for hit in hits} == best_entries


def test_search_passages_lists_each_match_of_a_filtered_document(manual_index):
    hits = manual_index.search_passages("narwhal", 100, "words", {"topic": "manual"})
    assert [hit.passage.text.count("narwhal") for hit in hits] == [3, 2, 1, 1]
    assert all("narwhal" in hit.snippet for hit in hits)
    assert [h.id for h in manual_index.search_passages("narwhal", 9, "words", exclude="tusk")] == [
        "note"
    ]
    assert manual_index.search_passages("qqzzxx") == []


class RecordingReranker:
    """Prefers the texts that hold the answer."""

    def predict(self, pairs):
        self.pairs = [tuple(pair) for pair in pairs]
        return [float(ANSWER in text) for _, text in self.pairs]


def test_the_reranker_reads_the_title_and_the_passage(manual_index):
    reranker, query = RecordingReranker(), "narwhal"
    for search in manual_index.search, manual_index.search_passages:
        hits = search(query, 30, "words")
        reranked = search(query, 1, "words", rerank=reranker)
        assert reranker.pairs == [(query, f"{h.title}\n{h.passage.text}".strip()) for h in hits]
    assert ANSWER not in hits[0].passage.text
    assert ANSWER in reranked[0].passage.text


class SynonymEncoder:
    """Reads 1,000 characters, as a model has a maximum length. "Unicorn" means "narwhal"."""

    def __init__(self):
        self.texts = []

    def encode(self, texts):
        self.texts += [text[:1000] for text in texts]
        is_related = np.array(["narwhal tusk" in t[:1000] or "unicorn" in t[:1000] for t in texts])
        return np.column_stack([is_related, ~is_related]).astype(float)


def test_an_encoder_covers_every_passage(build_index, manual):
    index = build_index([manual, *make_documents(60)], encoder=(encoder := SynonymEncoder()))
    encoded_text = "\n".join(encoder.texts)
    assert all(paragraph.strip() in encoded_text for paragraph in manual.text.split("\n\n"))
    assert index.search("unicorn", mode="words") == []
    for mode in "hybrid", "map":
        for search in index.search, index.search_passages:
            (hit,) = search("unicorn", mode=mode)
            assert ANSWER in hit.passage.text


@pytest.mark.parametrize("lead_in", ["Then run the following command:", "valve_pressure"])
def test_a_lead_in_stays_with_the_paragraph_that_it_introduces(lead_in):
    paragraph = "The pump moves water through the pipe. " * 14
    text = f"{paragraph}\n\n{lead_in}\n\n{paragraph}\n\n" * 3
    starts = find_passage_starts(Document("manual", text), len(text))
    assert sum(text.startswith(lead_in, start) for start in starts) == 3
