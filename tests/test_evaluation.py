"""Test collections, trec_eval metrics and run files."""

import json
import math
from statistics import fmean

import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st

from websom import Document, InputError
from websom.evaluation.collection import load_collection
from websom.evaluation.metrics import compute_metrics, write_trec_run

TREC_EVAL_NAMES = {"ndcg@10": "ndcg_cut_10", "map": "map", "recall@100": "recall_100"}
IDS = [f"{prefix}{number}" for prefix in ("", "D", "é") for number in range(50)]
SCORES = [-1.5, 0.0, 0.25, 1.0, 1.0 + 1e-12, 1.0 + 1e-6, 7.0]


def compute_reference_metrics(run, qrels):
    evaluator = pytrec_eval.RelevanceEvaluator(qrels, set(TREC_EVAL_NAMES.values()))
    results = evaluator.evaluate({query: dict(hits) for query, hits in run.items() if hits})
    return {
        name: fmean(results.get(query, {}).get(trec_eval_name, 0) for query in qrels)
        for name, trec_eval_name in TREC_EVAL_NAMES.items()
    }


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True), st.integers(0, 150), st.integers(1, 60))
def test_metrics_agree_with_pytrec_eval(random, hit_count, judged_count):
    qrels = {
        query: {id: random.choice([0, 0, 1, 2, 4]) for id in random.sample(IDS, judged_count)}
        for query in "abc"
    }
    run = {
        query: [(id, random.choice(SCORES)) for id in random.sample(IDS, hit_count)]
        for query in "bcd"
    }
    assert compute_metrics(run, qrels) == pytest.approx(compute_reference_metrics(run, qrels))


def test_a_query_without_hits_scores_zero_and_a_negative_grade_is_irrelevant():
    qrels = {"found": {"x": -1, "y": 1}, "missed": {"x": 1}}
    assert compute_metrics({"found": [("x", 2.0), ("y", 1.0)]}, qrels) == pytest.approx(
        {"ndcg@10": 0.5 / math.log2(3), "map": 0.25, "recall@100": 0.5}
    )


def test_a_duplicate_hit_and_empty_qrels_are_errors():
    with pytest.raises(InputError, match="twice"):
        compute_metrics({"q": [("x", 2.0), ("x", 1.0)]}, {"q": {"x": 1}})
    with pytest.raises(InputError, match="no judged"):
        compute_metrics({}, {})


def test_a_run_file_round_trips(tmp_path):
    run = {"q1": [("a", 0.1), ("é", 1 / 3)], "q2": [("b", 2e-9)]}
    write_trec_run(tmp_path / "run", run, "hybrid")
    lines = (tmp_path / "run").read_text(encoding="utf-8").splitlines()
    assert lines[0].split()[:4] == ["q1", "Q0", "é", "1"]
    assert pytrec_eval.parse_run(lines) == {query: dict(hits) for query, hits in run.items()}


def test_an_id_with_whitespace_and_an_unwritable_path_are_errors(tmp_path):
    with pytest.raises(InputError, match="'my file'"):
        write_trec_run(tmp_path / "run", {"q": [("my file", 1.0)]}, "tag")
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match="cannot write"):
        write_trec_run(tmp_path / "missing" / "run", {}, "tag")


@pytest.fixture
def beir_directory(tmp_path):
    corpus = [{"_id": "a", "title": "Otters", "text": "They\u2028swim", "year": 1}]
    corpus.append({"_id": 7, "title": None, "text": ""})
    queries = [{"_id": "1", "text": "otter"}, {"_id": "2", "text": "not judged"}]
    for name, rows in ("corpus", corpus), ("queries", queries):
        lines = "\n\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        (tmp_path / f"{name}.jsonl").write_text(lines, encoding="utf-8-sig")
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_bytes(
        b"query-id\tcorpus-id\tscore\r\n1\ta\t2\r\n1\t7\t0\r\n"
    )
    return tmp_path


def test_a_collection_has_judged_queries_and_reiterable_documents(beir_directory):
    collection = load_collection(beir_directory)
    assert (collection.queries, collection.qrels) == ({"1": "otter"}, {"1": {"a": 2, "7": 0}})
    expected = [Document("a", "They\u2028swim", "Otters"), Document("7", "")]
    assert list(collection.documents) == list(collection.documents) == expected


def test_qrels_without_a_header_keep_their_first_line(beir_directory):
    (beir_directory / "qrels/dev.tsv").write_text("2\ta\t1\n")
    assert load_collection(beir_directory, "dev").qrels == {"2": {"a": 1}}


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("qrels/test.tsv", b"1 0 a 1\n", "line 1: expected a query id"),
        ("qrels/test.tsv", b"1\ta\t1\n1\t7\thigh\n", "line 2"),
        ("qrels/test.tsv", b"query-id\tcorpus-id\tscore\n", "no judgments"),
        ("qrels/test.tsv", b"9\ta\t1\n", "query '9'"),
        ("corpus.jsonl", b'{"_id": "a", "text": ""}\n{', r"corpus\.jsonl, line 2: not valid JSON"),
        ("corpus.jsonl", b"[]", '"_id" and "text"'),
        ("queries.jsonl", b"\xff", "not UTF-8"),
    ],
)
def test_errors_name_the_malformed_file(beir_directory, file, content, message):
    (beir_directory / file).write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(load_collection(beir_directory).documents)


def test_errors_name_the_missing_file(beir_directory):
    with pytest.raises(InputError, match="its splits are test"):
        load_collection(beir_directory, "dev")
    with pytest.raises(InputError, match=r"no corpus\.jsonl"):
        load_collection(beir_directory / "qrels")
    with pytest.raises(InputError, match="not a directory"):
        load_collection(beir_directory / "elsewhere")
