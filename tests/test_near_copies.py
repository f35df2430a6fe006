"""Near copies collapse into one hit, and documents that differ in what matters do not."""

import pickle
import random
import textwrap
from itertools import pairwise, product

import pytest
from click.testing import CliRunner

from websom import Document, Index
from websom.cli import main

VOCABULARY = ["".join(letters) for letters in product("bdgkmprt", "aiou", "lnvz", "aou", "kmpt")]


def generate_text(seed, word_count):
    return " ".join(random.Random(str(seed)).choices(VOCABULARY, k=word_count))


def replace_words(text, step):
    words = text.split()
    words[step // 2 :: step] = ["edited"] * len(words[step // 2 :: step])
    return " ".join(words)


def quote_text(text, prefix):
    return textwrap.indent(textwrap.fill(text), prefix)


def vary_middle(first, second, word_count=400):
    def create_pair(text):
        words = text.split()[:word_count]
        head, tail = " ".join(words[: word_count // 2]), " ".join(words[word_count // 2 :])
        return f"{head} {first} {tail}", f"{head} {second} {tail}"

    return create_pair


COPIES = {
    "rewrapped": lambda text: (text, textwrap.fill(text, 40)),
    "edited": lambda text: (text, replace_words(text, 130)),
    "appended": lambda text: (text, f"{text}. Printed on recycled paper."),
    "paginated": vary_middle("", "\n\nPage 2 of 3\n\n"),
    "hyphenated": vary_middle("information", "infor-\nmation"),
}
DISTINCT = {
    "name": vary_middle("Dear Ann Lee,", "Dear Robert J. Smith,"),
    "amount": vary_middle("pay 120 euros", "pay 210 euros"),
    "release": vary_middle("version 1.2 only", "version 2.1 only"),
    "decision": vary_middle("is approved", "is rejected", 110),
    "negation": vary_middle("is ready", "is not ready", 60),
    "operator": vary_middle("a < b", "a > b", 10),
    "rewritten": lambda text: (text, replace_words(text, 15)),
    "excerpt": lambda text: (text, text[: len(text) // 2]),
    "navigation": vary_middle(generate_text(1, 15), generate_text(2, 15)),
    "reply": lambda text: (text, f"Agreed.\n\n{quote_text(text, '> ')}"),
    "usenet": lambda text: (text, f"{quote_text(text, '|> ')}\n\nMe too."),
    "outlook": lambda text: (text, f"Agreed.\n\n-----Original Message-----\n{text}"),
}
TITLES = {"colour": ("Red chair", "Blue chair"), "quantity": ("Chair", "Chair, set of 2")}


@pytest.fixture(scope="module")
def pair_index(tmp_path_factory):
    documents = []
    for case, create_pair in (COPIES | DISTINCT).items():
        texts = create_pair(f"{case} {generate_text(case, 400)}")
        documents += [Document(f"{case}-{i}", text) for i, text in enumerate(texts)]
    for case, titles in TITLES.items():
        text = f"{case} {generate_text(case, 150)}"
        documents += [Document(f"{case}-{i}", text + "." * i, titles[i]) for i in range(2)]
    index = Index.build(documents[::2], tmp_path_factory.mktemp("pairs"))
    index.add(documents[1::2])  # another segment, with other word ids
    return index


@pytest.mark.parametrize("case", [*COPIES, *DISTINCT, *TITLES])
def test_only_near_copies_collapse(pair_index, case):
    hits = pair_index.search(case, 50, "words", group=True)
    counts = [hit.count for hit in hits if hit.id.startswith(case)]
    assert counts == ([2] if case in COPIES else [1, 1])


def test_members_are_hits_that_survive_pickling(pair_index):
    best, other = pair_index.search("appended", 2, "words")
    (hit,) = pair_index.search("appended", 1, "words", group=True)
    assert (hit, best.members, best.to_dict()["members"]) == (best, [], [])
    for copy in hit, pickle.loads(pickle.dumps(hit)):
        (member,) = copy.members
        assert (member.id, member.snippet, member.members) == (other.id, other.snippet, [])
        assert member.score == pytest.approx(other.score)
        assert copy.to_dict()["members"] == [other.id]


def test_a_filter_applies_to_members(pair_index):
    (hit,) = pair_index.search("appended", 1, "words", exclude="recycled", group=True)
    assert (hit.id, hit.count, hit.members) == ("appended-0", 1, [])


@pytest.mark.parametrize("id", ["edited-0", "edited-1"])
def test_similar_omits_near_copies(pair_index, id):
    assert pair_index.similar(id, 1)[0].id.startswith("edited")
    hits = pair_index.similar(id, 5, group=True)
    assert len(hits) == 5 and not any(hit.id.startswith("edited") for hit in hits)


def test_passages_keep_their_members(pair_index):
    (hit,) = pair_index.search_passages("appended", 1, group=True)
    assert {hit.id, hit.members[0].id} == {"appended-0", "appended-1"}


def test_html_and_source_collapse_on_the_command_line(tmp_path):
    text, source = generate_text("page", 300), tmp_path / "source"
    source.mkdir()
    (source / "page.html").write_text(
        f"<title>Narwhal tusks - Zoo manual</title><h1>4. Narwhal tusks</h1><p>{text}</p>"
    )
    (source / "page.rst.txt").write_text(
        f".. SPDX-License-Identifier: GPL-2.0\n\nNarwhal tusks\n=============\n\n{text}"
    )
    with Index.build(source, tmp_path / "index") as index:
        (hit,) = index.search("narwhal", group=True)
    result = CliRunner().invoke(main, ["search", "narwhal", "--index", str(tmp_path / "index")])
    assert f"also: {hit.members[0].id}\n" in result.stdout


@pytest.mark.parametrize("case", ["name", "amount", "release"])
def test_form_letters_in_two_formats_stay_apart(build_index, case):
    first, second = DISTINCT[case](f"narwhal {generate_text(case, 400)}")
    index = build_index([Document("a", first, file="a.pdf"), Document("b", second, file="b.docx")])
    assert [hit.count for hit in index.search("narwhal", mode="words", group=True)] == [1, 1]


def test_long_texts_are_compared_beyond_their_start(build_index):
    head, tail, other_tail = (generate_text(seed, 70_000) for seed in range(3))
    texts = {"a": f"{head} {tail}", "b": f"Draft. {head} {tail}", "c": f"{head} {other_tail}"}
    index = build_index([Document(id, f"narwhal {text}") for id, text in texts.items()])
    hits = index.search("narwhal", mode="words", group=True)
    groups = sorted(sorted(member.id for member in [hit, *hit.members]) for hit in hits)
    assert groups == [["a", "b"], ["c"]]


@pytest.fixture(scope="module")
def many_copies_index(tmp_path_factory):
    text = f"narwhal narwhal narwhal {generate_text('near', 200)}"
    documents = (
        [Document(f"copy{i}", "narwhal narwhal narwhal tusk") for i in range(3000)]
        + [Document(f"near{i}", f"{text} {VOCABULARY[i]}") for i in range(150)]
        + [Document(f"other{i}", f"narwhal {generate_text(i, 60 + i)}") for i in range(150)]
    )
    return Index.build(documents, tmp_path_factory.mktemp("copies"))


@pytest.mark.parametrize("mode", ["hybrid", "map", "words"])
def test_thousands_of_copies_leave_a_stable_list(many_copies_index, mode):
    longest = many_copies_index.search("narwhal", 1000, mode, group=True)
    counts = sorted(hit.count for hit in longest)
    assert counts == [1] * 150 + [150, 3000]
    assert all(first.score >= second.score for first, second in pairwise(longest))
    for k in (1, 2, 10, 40, 60, 101, 151):
        assert many_copies_index.search("narwhal", k, mode, group=True) == longest[:k]
    for hit in longest:
        assert len(hit.members) == min(hit.count - 1, 100) and hit not in hit.members
        assert all(first.score >= second.score for first, second in pairwise([hit, *hit.members]))
