"""Rules that describe a selection or a class, and the commands `rules` and `classify`."""

import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from websom import Document, Index, InputError
from websom.cli import main
from websom.search import SearchFilter

NEUTRAL_WORDS = "card bank account please help today money app phone week friend shop".split()  # noqa: SIM905
PHRASES = ["exchange rate", "rate", "exchange", "fees", "refunded", "E-mail", "Zürich", "東京都"]


def create_document(position, rng):
    phrases = [phrase for phrase in PHRASES if rng.random() < 0.3]
    parts = [*phrases, *rng.choice(NEUTRAL_WORDS, 6).tolist()]
    metadata = {
        "year": int(rng.integers(2010, 2025)),
        "sent": f"2024-{rng.integers(1, 13):02}-15T10:00:00",
        "plan": str(rng.choice(["free", 'pro "plus"', "team"])),
        "flags": [flag for flag in "abc" if rng.random() < 0.5],
        "random": int(rng.random() < 0.1),
    }
    if rng.random() < 0.8:
        metadata["amount"] = round(float(rng.uniform(0, 100)), 2)
    text = ", ".join(rng.permutation(parts))
    is_exchange = "exchange rate" in text.replace(",", "") and "fees" not in phrases
    metadata["y"] = "first" if is_exchange else "second" if "refunded" in phrases else "other"
    if position % 5 == 0:
        metadata["team"] = metadata["y"]
    return Document(f"t{position}", text, "", metadata)


@pytest.fixture(scope="module")
def rule_index(tmp_path_factory):
    rng = np.random.default_rng(0)
    documents = [create_document(position, rng) for position in range(800)]
    index = Index.build(documents[:600], tmp_path_factory.mktemp("rules"), language="english")
    index.add(documents[600:])
    index.remove([f"t{position}" for position in range(1, 800, 25)])
    return index


def select_ids(index, **arguments):
    searcher = index.get_searcher()
    mask = searcher.resolve_filter(SearchFilter.from_arguments(**arguments)).mask
    return set(searcher.snapshot.get_ids(np.flatnonzero(mask)))


def run_command(index, *arguments, input=None):
    return CliRunner().invoke(main, [*arguments, "--index", str(index.path)], input=input)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_planted_rule_is_found(rule_index, criterion):
    rules = rule_index.extract_rules({"y": "first"}, criterion=criterion)
    assert list(map(str, rules)) == ['"exchange rate" and not "fees"']
    assert (rules.f1, rules.fidelity, rules.warnings) == (1, None, [])
    assert rules[0].lift == pytest.approx(len(rule_index) / rules[0].support)


def test_a_disjunction_with_metadata_is_found(rule_index):
    ids = select_ids(rule_index, where=["year>=2021", "plan=free"])
    ids |= select_ids(rule_index, where="sent<=2024-03", require="zurich")
    rules = rule_index.extract_rules({"_id": sorted(ids)})
    assert sorted(map(str, rules)) == [
        '"Zürich" and sent <= 2024-03-15',
        'plan = "free" and year >= 2021',
    ]
    assert len(rule_index.extract_rules({"_id": sorted(ids)}, max_rules=1)) == 1
    assert not any(rule.where for rule in rule_index.extract_rules({"_id": sorted(ids)}, fields=[]))


@pytest.mark.parametrize("seed", range(12))
def test_each_rule_counts_exactly_the_documents_of_its_filter(rule_index, seed):
    rng, selected = np.random.default_rng(seed), set()
    conditions = [
        "amount>60",
        "amount<30",
        "flags=a",
        "flags=b",
        "flags!=c",
        "plan!=free",
        "year<2016",
        "sent>2024-06",
    ]
    for _ in range(2):
        require, exclude = rng.choice(PHRASES, 2, replace=False).tolist()
        first, second = rng.choice(conditions, 2).tolist()
        matched = select_ids(rule_index, where=first, require=require, exclude=exclude)
        selected |= matched & select_ids(rule_index, where=second)
    selected ^= set(rng.choice(rule_index.ids(), 8).tolist())
    rules, union = rule_index.extract_rules({"_id": sorted(selected)}), set()
    for rule in rules:
        ids = select_ids(rule_index, **json.loads(json.dumps(rule.filter)))
        assert ids == select_ids(rule_index, **rule.filter | {"where": rule.conditions})
        assert (rule.support, rule.true_positives) == (len(ids), len(ids & selected))
        assert rule.precision == len(ids & selected) / len(ids)
        assert rule.recall == len(ids & selected) / len(selected)
        union |= ids
    assert rules.f1 == 2 * len(union & selected) / (len(union) + len(selected)) > 0.6


def test_a_random_selection_has_no_rules(rule_index):
    rules = rule_index.extract_rules("random=1")
    assert (rules, rules.f1) == ([], 0)


def test_a_word_is_not_chosen_for_being_in_the_label(build_index):
    documents = [
        Document(
            str(i),
            f"{'rocket' if i < 16 else 'bread'} {'space' * (i % 20 == 0)}",
            "",
            {"y": "space" if i < 20 else "food"},
        )
        for i in range(60)
    ]
    assert [rule.text for rule in build_index(documents).extract_rules("y=space")] == ['"rocket"']


def test_rules_for_a_class_report_fidelity(rule_index):
    classifier = rule_index.train_classifier("team")
    rules = rule_index.extract_rules(classifier=classifier, label="first")
    ids = rule_index.ids()
    labels = classifier.predict(map(rule_index.get, ids))
    predicted = {id for id, label in zip(ids, labels, strict=True) if label == "first"}
    union = set().union(*(select_ids(rule_index, **rule.filter) for rule in rules))
    assert rules.fidelity == 2 * len(union & predicted) / (len(union) + len(predicted)) > 0.8
    assert not any(rule.where for rule in rules)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "every document"),
        ({"where": "y=none"}, "no document"),
        ({"where": "size=1"}, "no field 'size'"),
        ({"where": "y=first", "max_rules": 0}, "max_rules"),
        ({"where": "y=first", "criterion": "chi"}, "gini or entropy"),
        ({"where": "y=first", "fields": "size"}, "no field 'size'"),
        ({"label": "first"}, "together"),
        ({"classifier": "team", "label": "third"}, "not a class"),
    ],
)
def test_invalid_input_names_its_cause(rule_index, arguments, message):
    with pytest.raises(InputError, match=message):
        rule_index.extract_rules(**arguments)


def test_the_printed_options_of_a_rule_are_a_filter(rule_index):
    title, counts, options = run_command(
        rule_index, "rules", "--where", "y=first"
    ).stdout.splitlines()
    assert title == ' 1. "exchange rate" and not "fees"'
    result = run_command(rule_index, "search", "rate", "-k", "999", "--json", *shlex.split(options))
    assert len(json.loads(result.stdout)["hits"]) == int(counts.split()[0])
    response = json.loads(
        run_command(rule_index, "rules", "--class", "team=first", "--json").stdout
    )
    assert response["fidelity"] > 0.8
    assert run_command(rule_index, "rules").exit_code == 2


def test_the_classify_command(rule_index, tmp_path):
    model, rows = str(tmp_path / "team.npz"), tmp_path / "new.csv"
    result = run_command(rule_index, "classify", "team", "--save", model, "--threshold", "0.9")
    header, *lines = result.stdout.splitlines()
    assert header == "id\tpredicted team\tprobability\tstatus"
    assert len(lines) == len(rule_index) - 160
    assert "held-out documents: accuracy" in result.stderr

    rows.write_text("id,text\na,my payment was refunded today\nb,exchange rate today please\n")
    arguments = ["classify", "team", str(rows), "--model", model, "--explain", "--json"]
    result = CliRunner().invoke(main, [*arguments, "--index", str(tmp_path / "absent")])
    first, second = json.loads(result.stdout)["predictions"]
    assert (first["id"], first["predicted"], second["predicted"]) == ("a", "second", "first")
    assert first["words"][0]["word"] == "refunded"

    assert (
        json.loads(run_command(rule_index, "classify", "y", "--json").stdout)["predictions"] == []
    )
    assert (
        "predicts 'team', not 'y'"
        in run_command(rule_index, "classify", "y", "--model", model).stderr
    )
    run_command(rule_index, "classify", "team", "--model", model, "--store")
    assert len(select_ids(rule_index, where="_probability.team>0")) == len(lines)
    run_command(rule_index, "classify", "team", "--clear")
    assert (
        "no predictions" in run_command(rule_index, "rules", "--where", "_predicted.team=a").stderr
    )


def test_a_positive_condition_is_preferred_and_can_be_written_as_text(build_index):
    values = ["<5", "=x"]
    index = build_index(
        [Document(str(i), "otter", "", {"y": i % 2, "size": values[i % 2]}) for i in range(40)]
    )
    for y, value in enumerate(values):
        (rule,) = index.extract_rules({"y": y})
        assert rule.where == {"size": {"in": [value]}}
        assert select_ids(index, where=rule.conditions) == select_ids(index, where={"y": y})


def test_matches_in_the_label_are_reported(build_index):
    texts = ["space rocket"] * 12 + ["rocket"] * 8 + ["bread rocket"] * 8 + ["rocket"] * 32
    documents = [
        Document(str(i), text, "", {"y": "space" if i < 20 else "food"})
        for i, text in enumerate(texts)
    ]
    rules = build_index(documents).extract_rules("y=space")
    assert (rules[0].text, rules.f1) == ('"space"', 1)
    assert "F1 is about 0.75" in rules.warnings[0]
