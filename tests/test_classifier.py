"""Training, evaluating, explaining, saving and applying classifiers."""

import json
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import TOPICS, make_documents
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from websom import Classifier, Document, Index, InputError
from websom.learn.linear import Inputs, LinearSolver

TOPIC_NAMES = sorted(TOPICS)
TEXTS = ["the otters swim in the river", "a rocket in orbit", "bake the bread in the oven"]
LABELLED_COUNT, DOC_COUNT = 600, 900


def create_document(position, document, rng):
    """Add a field for each kind of target, which the last documents lack."""
    has_alpha, has_omega = rng.random(2) < 0.5
    urgency, amount = int(rng.integers(4)), float(rng.uniform(0, 100))
    topic, channel = document.metadata["topic"], str(rng.choice(["mail", "phone"]))
    targets = {
        "topic": topic,
        "code": TOPIC_NAMES.index(topic),
        "is_space": topic == "space",
        "keywords": [topic, *["alpha"] * int(has_alpha)],
        "xor": "one" if has_alpha != has_omega else "both or none",
        "price": 1000 + 100 * (topic == "money") + 40 * bool(urgency) + float(rng.normal(0, 5)),
        "total": 3 * amount + 50 * (topic == "music"),
        "route": "large" if amount > 70 else channel,
        "noisy": topic if rng.random() < 0.7 else str(rng.choice(TOPIC_NAMES)),
        "coin": str(rng.choice(["heads", "tails"])),
    }
    metadata = {"amount": amount, "channel": channel, "expected": targets}
    extra = ["alpha"] * int(has_alpha) + ["omega"] * int(has_omega) + ["urgent"] * bool(urgency)
    text = ". ".join([document.text, *extra])
    return replace(
        document, text=text, metadata=metadata | (targets if position < LABELLED_COUNT else {})
    )


@pytest.fixture(scope="module")
def tickets():
    rng = np.random.default_rng(0)
    return [create_document(*entry, rng) for entry in enumerate(make_documents(DOC_COUNT))]


@pytest.fixture(scope="module")
def ticket_index(tickets, tmp_path_factory):
    return Index.build(tickets, tmp_path_factory.mktemp("tickets"))


@pytest.fixture(scope="module")
def classifier(ticket_index):
    return ticket_index.train_classifier("topic")


def predict_unlabelled(index, tickets, classifier):
    """Return the predicted values, their probabilities and the true values."""
    predictions, unlabelled = index.predict_field(classifier), tickets[LABELLED_COUNT:]
    assert sorted(predictions) == [document.id for document in unlabelled]
    values, probabilities = zip(*(predictions[d.id] for d in unlabelled), strict=True)
    expected = [document.metadata["expected"][classifier.field] for document in unlabelled]
    return list(values), list(probabilities), expected


def build_labelled(build_index, labels):
    documents = make_documents(len(labels))
    pairs = zip(documents, labels, strict=True)
    return build_index([replace(document, metadata={"y": label}) for document, label in pairs])


def test_one_label(ticket_index, tickets, classifier):
    values, probabilities, expected = predict_unlabelled(ticket_index, tickets, classifier)
    assert values == expected
    assert min(probabilities) > 0.9
    assert classifier.classes_.tolist() == TOPIC_NAMES
    assert classifier.predict(TEXTS).tolist() == ["rivers", "space", "baking"]
    np.testing.assert_allclose(classifier.predict_proba(TEXTS).sum(axis=1), 1)
    assert classifier.predict_proba(["", "qqq zzz"]).max() < 0.4
    assert classifier.predict([]).shape == (0,)


def test_a_linear_problem_gets_no_hidden_units_and_is_pruned(classifier):
    metrics = json.loads(json.dumps(classifier.metrics, allow_nan=False))
    assert (metrics["hidden_units"], metrics["accuracy"], metrics["confusions"]) == (0, 1, [])
    assert metrics["pruned_weights"] > 0
    assert [entry["documents"] for entry in metrics["classes"]] == [100] * 6


def test_hidden_units_are_added_for_exclusive_or(ticket_index, tickets):
    classifier = ticket_index.train_classifier("xor")
    values, _, expected = predict_unlabelled(ticket_index, tickets, classifier)
    assert classifier.metrics["hidden_units"] > 0
    assert np.mean(np.equal(values, expected)) > 0.95
    both = next(d for d in tickets[LABELLED_COUNT:] if "alpha. omega" in d.text)
    assert classifier.explain(both, k=1)[0][0].word in ("alpha", "omega")


def test_random_labels_are_not_overfitted(ticket_index, tickets):
    classifier = ticket_index.train_classifier("coin")
    assert classifier.metrics["hidden_units"] == 0
    assert classifier.metrics["accuracy"] < 0.58
    assert np.mean(predict_unlabelled(ticket_index, tickets, classifier)[1]) < 0.58


def test_probabilities_and_metrics_hold_on_new_documents(ticket_index, tickets):
    classifier = ticket_index.train_classifier("noisy")
    values, probabilities, expected = predict_unlabelled(ticket_index, tickets, classifier)
    accuracy, metrics = np.mean(np.equal(values, expected)), classifier.metrics
    assert np.mean(probabilities) == pytest.approx(accuracy, abs=0.06)
    assert metrics["accuracy"] == pytest.approx(accuracy, abs=0.07)
    hit_count = sum(entry["recall"] * entry["held_out"] for entry in metrics["classes"])
    assert hit_count / metrics["held_out"] == pytest.approx(metrics["accuracy"])
    counts = [confusion["documents"] for confusion in metrics["confusions"]]
    assert counts == sorted(counts, reverse=True) != []


def test_copies_are_held_out_together(build_index):
    rng = np.random.default_rng(0)
    documents = [
        replace(document, id=f"{document.id}-{copy}", metadata={"y": label})
        for document, label in zip(
            make_documents(120), rng.choice(["a", "b"], 120).tolist(), strict=True
        )
        for copy in range(4)
    ]
    assert build_index(documents).train_classifier("y").metrics["accuracy"] < 0.7


def test_several_labels(ticket_index, tickets):
    classifier = ticket_index.train_classifier("keywords")
    values, _, expected = predict_unlabelled(ticket_index, tickets, classifier)
    assert classifier.task == "multi"
    assert np.mean([a == sorted(b) for a, b in zip(values, expected, strict=True)]) > 0.95
    assert classifier.predict(tickets[-3:]).tolist() == values[-3:]


def test_regression(ticket_index, tickets):
    classifier = ticket_index.train_classifier("price")
    values, probabilities, expected = predict_unlabelled(ticket_index, tickets, classifier)
    error = np.abs(np.subtract(values, expected)).mean()
    assert error < 8
    assert classifier.metrics["mean_absolute_error"] == pytest.approx(error, rel=0.3)
    assert classifier.metrics["r2"] > 0.9
    assert set(probabilities) == {None}
    with pytest.raises(InputError, match="regression"):
        classifier.predict_proba(TEXTS)


@pytest.mark.parametrize(
    ("field", "expected"), [("code", [4, 5, 0]), ("is_space", [False, True, False])]
)
def test_labels_keep_their_type(ticket_index, field, expected):
    predicted = ticket_index.train_classifier(field).predict(TEXTS).tolist()
    assert json.dumps(predicted) == json.dumps(expected)


def test_metadata_inputs(ticket_index, tickets):
    classifier = ticket_index.train_classifier("route", inputs=["amount", "channel"])
    values, _, expected = predict_unlabelled(ticket_index, tickets, classifier)
    assert np.mean(np.equal(values, expected)) > 0.93
    frame = pd.DataFrame(
        {"text": TEXTS, "amount": [99, 5, None], "channel": ["mail", "PHONE", "mail"]}
    )
    assert classifier.predict(frame).tolist() == ["large", "phone", "mail"]
    assert [words[0].word for words in classifier.explain(frame)][:2] == ["[amount]", "[channel]"]
    assert ticket_index.train_classifier("total", inputs="amount").metrics["r2"] > 0.98


def test_removing_the_deciding_words_lowers_the_probability_most(classifier):
    text = "the people in the morning report saw Otters and a beaver for the week"
    (words,) = classifier.explain(text, k=2)
    assert {entry.word for entry in words} == {"Otters", "beaver"}
    without = " ".join(word for word in text.split() if word not in ("Otters", "beaver"))
    before, after = classifier.predict_proba([text, without])[:, TOPIC_NAMES.index("rivers")]
    assert before > 0.8 > 0.4 > after
    assert classifier.explain([""]) == [[]]


def test_an_indexed_document_is_predicted_like_a_new_one(ticket_index, tickets, classifier):
    indexed = ticket_index.explain_prediction(classifier, tickets[-1].id)
    (new,) = classifier.iter_predictions(tickets[-1], words=5)
    assert new[:2] == indexed[:2]
    assert new.probability == pytest.approx(indexed.probability, abs=1e-6)
    assert [entry.word for entry in new.words] == [entry.word for entry in indexed.words]


def test_a_saved_classifier_outlives_the_maps(tickets, build_index, tmp_path):
    index, path = build_index(tickets[LABELLED_COUNT - 60 :]), tmp_path / "model"
    classifier = index.train_classifier("noisy", inputs="channel")
    before = index.predict_field(classifier)
    classifier.save(path)
    index.add(make_documents(100, seed=5))
    index.retrain(language="none", word_map_size=(9, 9))
    loaded = Classifier.load(path)
    after = index.predict_field(loaded)
    assert [after[id].value for id in before] == [entry.value for entry in before.values()]
    np.testing.assert_allclose(
        [after[id][1] for id in before], [p for _, p in before.values()], 1e-4
    )
    for copy in loaded, pickle.loads(pickle.dumps(classifier)):
        np.testing.assert_array_equal(copy.predict_proba(TEXTS), classifier.predict_proba(TEXTS))
        assert copy.metrics == classifier.metrics
    with np.load(path, allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "iuf" for name in arrays)
    content = path.read_bytes()
    assert b"otter" not in content
    for damaged in b"", content[:1000], content[:9000] + b"x" * 99 + content[9099:]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="not a saved classifier"):
            Classifier.load(path)


def test_the_model_does_not_depend_on_the_thread_count(ticket_index, monkeypatch):
    results = []
    for thread_count in "1", "3":
        monkeypatch.setenv("WEBSOM_THREADS", thread_count)
        results.append(pickle.dumps(ticket_index.train_classifier("xor", where="amount<40")))
    assert results[0] == results[1]


class TranslatingEncoder:
    def encode(self, texts):
        pairs = ("rocket", "rakete"), ("violin", "geige")
        return [[0.1, *(sum(map(t.lower().count, pair)) for pair in pairs)] for t in texts]


def test_an_encoder_is_an_input(build_index, tmp_path):
    documents = make_documents(40, topics=("space", "music"))
    words = {"space": " rocket", "music": " violin"}
    documents = [replace(d, text=d.text + words[d.metadata["topic"]]) for d in documents]
    classifier = build_index(documents, encoder=TranslatingEncoder()).train_classifier("topic")
    classifier.save(tmp_path / "model")
    loaded = Classifier.load(tmp_path / "model", encoder=TranslatingEncoder())
    assert loaded.predict(["Rakete", "Geige"]).tolist() == ["space", "music"]
    with pytest.raises(InputError, match="encoder"):
        Classifier.load(tmp_path / "model").predict("Geige")
    with pytest.raises(InputError, match="needs an index with the encoder"):
        build_index(documents).predict_field(loaded)


def test_tags_as_labels_and_stored_predictions(build_index):
    documents = make_documents(60, topics=("space", "music"))
    index, ids = build_index(documents), [document.id for document in documents]
    index.change_tags(add={"sky": ids[0:10:2], "sound": ids[1:10:2], "read": ids[:3]})
    assert index.train_classifier("_tag").task == "multi"
    classifier = index.train_classifier("_tag", labels=["sky", "sound"])
    assert index.store_predictions(classifier) == 50
    hits = index.search("report people week", k=99, where={"_predicted._tag": "sky"})
    assert hits
    assert {hit.id for hit in hits} <= set(ids[10::2])
    assert index.get_tags() == {"read": 3, "sky": 5, "sound": 5}


def test_stored_predictions_filter_and_never_replace_a_value(tickets, build_index):
    index, unlabelled = build_index(tickets[LABELLED_COUNT - 200 :]), tickets[LABELLED_COUNT:]

    def select_ids(where):
        return {hit.id for hit in index.similar(unlabelled[0].id, 999, where)} - {unlabelled[0].id}

    for field, where, is_selected in (
        ("topic", {"_predicted.topic": "music"}, lambda value: value == "music"),
        ("keywords", {"_predicted.keywords": "alpha"}, lambda value: "alpha" in value),
        ("price", {"_predicted.price": {"gt": 1070}}, lambda value: value > 1070),
    ):
        classifier = index.train_classifier(field)
        assert index.store_predictions(classifier) == len(unlabelled)
        expected = {id for id, p in index.predict_field(classifier).items() if is_selected(p.value)}
        assert select_ids(where) == expected - {unlabelled[0].id} != set()
        assert index.get(unlabelled[0].id) == unlabelled[0]
    index.remove_predictions("topic")
    with pytest.raises(InputError, match="no predictions"):
        select_ids("_predicted.topic=music")


def test_prediction_streams_in_bounded_memory(classifier, monkeypatch):
    monkeypatch.setenv("WEBSOM_THREADS", "1")
    peaks = []
    for count in 4500, 18_000:
        tracemalloc.start()
        predictions = classifier.iter_predictions(f"rocket {i}" for i in range(count))
        assert sum(entry.value == "space" for entry in predictions) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "b"] * 3, {"field": "team"}, "no field 'team'"),
        (["a"] * 6, {}, "only one class, 'a'"),
        (["a"] * 5 + ["b"], {}, "only one document: 'b'"),
        (["", " ", None] * 2, {}, "no selected document has a value"),
        (["a", "b"] * 3, {"task": "regression"}, "at least 5 documents with a number"),
        ([["a", "b"], "a", "b"] * 2, {"task": "single"}, "has several"),
        (["2024-01-01", "2024-02-01"] * 3, {}, "holds dates"),
        ([0.5] * 6, {}, "only one value, 0.5"),
        (["a", "b"] * 3, {"inputs": ["y"]}, "cannot be both"),
        (["a", "b"] * 3, {"inputs": ["size"]}, "no field 'size'"),
        (["a", "b"] * 3, {"labels": ["a", "c"]}, "no selected document has the value 'c'"),
        (["a", "b"] * 3, {"task": "rank"}, "task must be"),
    ],
)
def test_invalid_training_input_names_its_cause(build_index, labels, options, message):
    with pytest.raises(InputError, match=message):
        build_labelled(build_index, labels).train_classifier(**{"field": "y"} | options)


def test_a_class_of_one_document_is_learned_with_a_warning(build_index):
    index = build_labelled(build_index, ["a", "b", "rare", "", None, None, "a", "b"])
    classifier = index.train_classifier("y")
    assert classifier.classes_.tolist() == ["a", "b", "rare"]
    assert "only one document" in classifier.metrics["warnings"][0]
    assert classifier.metrics["classes"][2]["recall"] is None
    assert len(index.predict_field(classifier)) == 3


@pytest.mark.parametrize("rows", [None, [1], [{"a": "x", "b": "y"}], [Document("1", None)]])
def test_invalid_rows_are_refused(classifier, rows):
    with pytest.raises(InputError, match="row"):
        classifier.predict(rows)


@pytest.mark.parametrize("is_regression", [False, True])
def test_the_solver_finds_the_optimum_of_scikit_learn(is_regression):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((300, 40), density=0.1, format="csr", dtype=np.float32, rng=rng)
    dense = rng.normal(0, 0.3, (300, 5)).astype(np.float32)
    joined = np.hstack([matrix.toarray(), dense])
    targets = joined @ rng.normal(size=45) + rng.normal(-1, 0.3, 300)
    targets = targets if is_regression else np.sign(targets)
    solver = LinearSolver(Inputs(matrix, dense), targets[None], is_regression)
    for rows in np.arange(200), np.arange(300):
        solver.fit(rows, np.ones((1, 2), np.float32), tolerance=1e-4)
    peer = Ridge(0.5, fit_intercept=False) if is_regression else LinearSVC(fit_intercept=False)
    weights = np.append(solver.sparse_weights, solver.dense_weights)
    np.testing.assert_allclose(weights, peer.fit(joined, targets).coef_.ravel(), atol=5e-3)
