"""Classifiers, trends and exports on metadata as people write it."""

import csv
from dataclasses import replace

import pytest
from click.testing import CliRunner
from helpers import make_documents

from websom import Document, InputError
from websom.cli import main
from websom.codec.file_names import ANNOTATIONS_FILE

DOCUMENTS = make_documents(60, topics=("space", "music"))


def get_metadata(position, topic):
    spellings = topic, topic, topic, f" {topic.upper()} ", "N/A", "-", ""
    return {
        "team": spellings[position % 7],
        "labels": (f"{topic}; urgent", f"Urgent|{topic}", topic, None, topic)[position % 5],
        "author": "Lee; A." if topic == "space" else "Moss; B.",
        "hours": "?" if position % 4 == 0 else f"{len(topic) + position / 100:.2f}",
        "version": "3.1" if topic == "space" else "3.10",
        "sign": "+" if topic == "space" else "-",
        "closed": "unknown" if position % 3 == 0 else f"2024-0{position % 2 + 1}-15",
    }


@pytest.fixture
def untidy_index(build_index):
    return build_index(
        [replace(d, metadata=get_metadata(i, d.metadata["topic"])) for i, d in enumerate(DOCUMENTS)]
    )


def test_placeholders_are_missing_values(untidy_index):
    classifier = untidy_index.train_classifier("team")
    assert classifier.classes_.tolist() == ["music", "space"]
    assert "'N/A' counts as a missing value; documents with it: 8" in classifier.metrics["warnings"]
    expected = {d.id: d.metadata["topic"] for i, d in enumerate(DOCUMENTS) if i % 7 > 3}
    assert {id: p.value for id, p in untidy_index.predict_field(classifier).items()} == expected
    untidy_index.store_predictions(classifier)
    stored = untidy_index.export(None, where="_probability.team>0", format="csv")
    assert stored.doc_count == len(expected)
    assert untidy_index.train_classifier("sign").classes_.tolist() == ["+", "-"]


def test_lists_in_text_are_several_labels(untidy_index):
    classifier = untidy_index.train_classifier("labels")
    assert classifier.task == "multi"
    assert sorted(map(str.lower, classifier.classes_)) == ["music", "space", "urgent"]
    selected = untidy_index.train_classifier("labels", labels=["space", "music"])
    assert (selected.task, selected.metrics["documents"]) == ("single", 48)
    assert len(untidy_index.train_classifier("labels", task="single").classes_) == 6
    assert untidy_index.train_classifier("author").classes_.tolist() == ["Lee; A.", "Moss; B."]
    with pytest.raises(InputError, match="at least one value"):
        untidy_index.train_classifier("labels", labels=[])


def test_compact_keeps_a_predicted_label_that_occurs_only_in_lists(build_index):
    index = build_index(
        [
            replace(d, metadata={"labels": f"{d.metadata['topic']}; open"} if i > 5 else {})
            for i, d in enumerate(DOCUMENTS)
        ]
    )
    index.store_predictions("labels")
    index.compact()
    assert index.export(None, where="_predicted.labels=space", format="csv").doc_count == 3


def test_numerals_in_text_are_measurements_or_codes(untidy_index):
    hours = untidy_index.train_classifier("hours")
    assert (hours.task, hours.metrics["documents"]) == ("regression", 45)
    assert untidy_index.train_classifier("version").classes_.tolist() == ["3.1", "3.10"]


def test_trends_count_a_minority_of_other_values_as_undated(untidy_index):
    trends = untidy_index.get_trends()
    assert (trends.field, trends.value_type) == ("closed", "date")
    assert (trends.counts, trends.undated_count) == ([20, 20], 20)


def test_removed_document_leaves_no_field_name_or_spelling(build_index):
    removed = Document("a", "A rocket.", metadata={"topic": "SPACE", "diagnosis": "flu"})
    index = build_index([removed, *DOCUMENTS])
    index.remove("a")
    assert "diagnosis" not in next(csv.reader(index.export(None, format="csv")))
    assert index.train_classifier("topic").classes_.tolist() == ["music", "space"]


def test_missing_text_is_predicted_as_an_empty_one(untidy_index):
    classifier = untidy_index.train_classifier("team")
    probabilities = classifier.predict_proba(["", None, float("nan")]).tolist()
    assert probabilities == [probabilities[0]] * 3


def test_saving_a_classifier_replaces_no_other_data(untidy_index, tmp_path):
    classifier, table = untidy_index.train_classifier("team"), tmp_path / "tickets.csv"
    table.write_text("text\nA rocket.\n")
    with pytest.raises(InputError, match="is not a saved classifier"):
        classifier.save(table)
    assert table.read_text() == "text\nA rocket.\n"
    for _ in range(2):
        classifier.save(tmp_path / "model")


def test_predicted_row_does_not_become_a_formula(untidy_index, tmp_path):
    (tmp_path / "new.jsonl").write_text('{"text": "=SUM(A1) rocket"}')
    arguments = ["classify", "team", str(tmp_path / "new.jsonl"), "--index", str(untidy_index.path)]
    assert "\t'=SUM(A1)" in CliRunner().invoke(main, arguments).stdout


@pytest.mark.parametrize(
    ("label", "expected"), [("=1+1", "'=1+1"), ('"=1"', '\'"=1"'), ("@a", "'@a"), (-1, "-1")]
)
def test_predicted_id_and_label_do_not_become_formulas(build_index, label, expected):
    labels = {"space": label, "music": "music" if isinstance(label, str) else 1}
    documents = [replace(d, metadata={"team": labels[d.metadata["topic"]]}) for d in DOCUMENTS]
    index = build_index([*documents, Document("=A1", "A rocket will orbit the moon.")])
    output = CliRunner().invoke(main, ["classify", "team", "--index", str(index.path)]).stdout
    assert output.splitlines()[-1].split("\t")[:2] == ["'=A1", expected]


def test_rules_leave_out_a_field_that_repeats_the_label(build_index):
    def add_fields(position, document):
        topic = document.metadata["topic"]
        return replace(document, metadata={"topic": topic, "path": f"{topic}.{position % 4}"})

    index = build_index(list(map(add_fields, range(60), DOCUMENTS, strict=True)))
    rules = index.extract_rules({"topic": "space"})
    assert rules
    assert not any(rule.where for rule in rules)


def test_rule_has_no_condition_that_excludes_one_document(build_index):
    documents = [
        Document(
            str(i),
            "Two copies." if i % 50 == 0 else "One original.",
            metadata={"queue": "a" if i < 50 else "b", "late": 0 < i < 50},
        )
        for i in range(150)
    ]
    rules = build_index(documents).extract_rules({"late": True})
    assert list(map(str, rules)) == ['queue = "a"']


def count_predicted(index, condition):
    return index.export(None, where=f"_predicted.{condition}", format="csv").doc_count


def test_only_a_learned_tag_suppresses_a_prediction(untidy_index):
    ids = untidy_index.ids()
    untidy_index.change_tags({"sky": ids[0:10:2], "sound": ids[1:10:2], "pool": ids})
    classifier = untidy_index.train_classifier("_tag", labels=["sky", "sound"])
    assert untidy_index.store_predictions(classifier) == 50
    assert count_predicted(untidy_index, "_tag^=") == 50
    untidy_index.add_tag("sky", ids[11])
    assert count_predicted(untidy_index, "_tag^=") == 49


def test_class_of_removed_documents_is_no_longer_predicted(build_index):
    index = build_index([d if i < 20 else replace(d, metadata={}) for i, d in enumerate(DOCUMENTS)])
    index.store_predictions(index.train_classifier("topic", labels=["space", "music"]))
    index.remove([document.id for document in DOCUMENTS[0:20:2]])
    assert [count_predicted(index, f"topic={topic}") for topic in ("space", "music")] == [0, 20]
    index.compact()
    assert b"space" not in (index.path / ANNOTATIONS_FILE).read_bytes()


def test_compact_keeps_the_predictions_of_another_index_classifier(untidy_index, build_index):
    index = build_index([replace(document, metadata={}) for document in DOCUMENTS])
    index.store_predictions(untidy_index.train_classifier("team"))
    index.compact()
    assert count_predicted(index, "team=space") == 30
