"""Groups of copies in a whole collection."""

import json
import textwrap

import pytest
from click.testing import CliRunner
from test_near_copies import COPIES, DISTINCT, generate_text

from websom import Document, Index
from websom.cli import main


@pytest.fixture(scope="module")
def copy_index(tmp_path_factory):
    documents = [Document(f"short-{i}", "Thanks!", metadata={"part": i}) for i in range(3)]
    for case, create_pair in (COPIES | DISTINCT).items():
        texts = create_pair(f"{case} {generate_text(case, 400)}")
        documents += [Document(f"{case}-{i}", text) for i, text in enumerate(texts)]
    index = Index.build(documents[::2], tmp_path_factory.mktemp("copies"))
    index.add(documents[1::2])
    return index


def test_groups_are_those_that_search_collapses(copy_index):
    largest, *pairs = copy_index.find_duplicates()
    assert largest == ["short-0", "short-1", "short-2"]
    assert sorted(map(sorted, pairs)) == [[f"{case}-0", f"{case}-1"] for case in sorted(COPIES)]
    assert ["appended-1", "appended-0"] in pairs  # the longest text is first


def test_filters_select_the_documents_to_compare(copy_index):
    assert copy_index.find_duplicates("part>0") == [["short-1", "short-2"]]
    assert copy_index.find_duplicates(require="appended", exclude="recycled") == []
    assert copy_index.find_duplicates("part>5") == []


def test_many_near_copies_form_one_group_without_removed_documents(build_index):
    text = generate_text(0, 300)
    documents = [Document(f"e{i:03}", textwrap.fill(text, 30 + i) + "." * i) for i in range(100)]
    index = build_index([*documents, Document("other", generate_text(1, 300))])
    index.remove(["e007"])
    (group,) = index.find_duplicates()
    assert sorted(group) == [f"e{i:03}" for i in range(100) if i != 7]


def test_a_copy_is_found_among_many_letters_of_one_template(build_index):
    template = generate_text(0, 450) + " Your number is {}. " + generate_text(1, 30)
    documents = [Document(f"d{i}", template.format(1000 + i)) for i in range(150)]
    documents.append(Document("rewrapped", textwrap.fill(documents[77].text, 40)))
    assert list(map(sorted, build_index(documents).find_duplicates())) == [["d77", "rewrapped"]]


def test_a_chain_of_edits_does_not_join_distinct_texts(build_index):
    words = generate_text(0, 700).split()
    documents = [Document(f"d{i}", " ".join(words[15 * i :][:300])) for i in range(20)]
    groups = build_index(documents).find_duplicates()
    assert len(groups) > 3 and max(map(len, groups)) <= 3


def test_the_duplicates_command(copy_index):
    def run_command(*arguments):
        return CliRunner().invoke(main, ["duplicates", *arguments, "--index", copy_index.path])

    result = run_command("-k", "1")
    assert result.stdout == " 1. Thanks!  short-0 · 3 documents\n    short-1\n    short-2\n"
    assert result.stderr == "7 duplicates in 6 groups\n"
    values = json.loads(run_command("--json", "--where", "part<2").stdout)
    assert values == {"groups": [["short-0", "short-1"]], "group_count": 1}
    assert "k must be an integer" in run_command("-k", "0").stderr
