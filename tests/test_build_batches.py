"""The batched and cached steps of a build give the results of their simple counterparts."""

import gzip
import json
import random
import threading
from dataclasses import replace

import numpy as np
import pytest

from websom import Document, Index, InputError
from websom.analysis.analyzer import Analyzer, AnalyzerConfig
from websom.analysis.passages import MAX_PASSAGE_CHARACTERS, find_passage_starts
from websom.analysis.token_stream import tokenize_texts
from websom.analysis.word_terms import clear_word_terms
from websom.concurrency.thread_pool import iter_parallel_map
from websom.indexing import ingest, shards
from websom.store.document_validation import normalize_document, normalize_documents

FRAGMENTS = ["run", "ning", "the", "The", "ML", "007", "12", "000", "colour", "'s", *"sXéÜ--.,_@"]


def generate_vocabulary(seed):
    rng = random.Random(seed)
    words = ("".join(rng.choices(FRAGMENTS, k=rng.randint(1, 5))) for _ in range(20_000))
    return tokenize_texts([" ".join(words)]).words


def test_a_cached_vocabulary_has_the_terms_of_each_word():
    clear_word_terms()
    Analyzer(AnalyzerConfig("german", ())).build_term_dictionary(generate_vocabulary(0))
    analyzer = Analyzer(AnalyzerConfig("english", ("the",)))
    analyzer.build_term_dictionary(generate_vocabulary(1))
    words = generate_vocabulary(2)
    dictionary = analyzer.build_term_dictionary(words)
    clear_word_terms()
    assert words.size > 5000
    derived = np.split(dictionary.derived_term_ids, dictionary.derived_offsets[1:-1])
    for word_id, word in enumerate(words.to_list()):
        term_id = dictionary.word_term_ids[word_id]
        term = dictionary.term_hashes[term_id], dictionary.term_classes[term_id]
        assert term == analyzer.analyze_word(word), word
        variants = analyzer.find_variants(word)
        expected = {variants.exact, variants.unaccented, *dict(variants.parts).values()}
        actual = set(dictionary.term_hashes[derived[word_id]].tolist())
        assert actual >= expected - {None, term[0]}, word


@pytest.mark.parametrize(
    "changes",
    [
        {"metadata": {"tags": ["a", {"b": [1, 2.5, None, True]}]}},
        {"metadata": {"tags": ["a", float("nan")]}},
        {"metadata": {"tags": [{1: "a"}]}},
        {"metadata": {"tags": [("a", "\ud800")]}},
        {"metadata": None},
        {"text": np.str_("text")},
        {"pages": [0, 99]},
        {"first_page": np.int64(1)},
    ],
)
def test_a_batch_is_normalized_like_each_document(changes):
    documents = [Document(str(index), "text", metadata={"n": index}) for index in range(600)]
    documents[550] = replace(documents[550], **changes)
    assert ascii(normalize_documents(documents)) == ascii([*map(normalize_document, documents)])


def test_a_batch_rejects_invalid_ids_and_cyclic_metadata():
    cycle = []
    cycle += [cycle, cycle]
    for changes in {"id": ""}, {"id": "\ud800"}, {"metadata": {"cycle": cycle}}:
        with pytest.raises(InputError):
            normalize_documents([Document("a", "text"), replace(Document("b", "text"), **changes)])


def test_a_run_without_spaces_is_cut_into_passages():
    text = "a,b;" * 50_000
    starts = find_passage_starts(Document("a", text), len(text))
    assert np.diff([*starts, len(text)]).max() <= MAX_PASSAGE_CHARACTERS


def test_a_list_number_stays_with_its_item():
    text = "".join(f"{number}. " + "word " * 22 + "end\n" for number in range(1, 60))
    starts = find_passage_starts(Document("a", text), len(text))
    assert len(starts) > 5
    assert all(text[start].isdigit() for start in starts)


def test_a_lazy_map_runs_tasks_while_it_reads_and_bounds_its_lookahead(monkeypatch):
    monkeypatch.setenv("WEBSOM_THREADS", "2")
    has_started, read_items = threading.Event(), []

    def iter_items():
        for item in range(10):
            read_items.append(item)
            yield item
            assert has_started.wait(10)

    def double_item(item):
        has_started.set()
        return 2 * item

    for index, result in enumerate(iter_parallel_map(double_item, iter_items(), max_pending=3)):
        assert result == 2 * index
        assert len(read_items) <= index + 3
    assert len(read_items) == 10


def test_a_compressed_file_has_the_same_segments_at_any_thread_count(tmp_path, monkeypatch):
    for module in shards, ingest:
        monkeypatch.setattr(module, "MIN_SHARD_BYTES", 2**12)
    rng = random.Random(0)
    words = [f"word{letter}{other}" for letter in "abcdefghij" for other in "klmnopqrst"]
    rows = [{"id": str(i), "text": " ".join(rng.choices(words, k=80))} for i in range(1500)]
    source = tmp_path / "rows.jsonl.gz"
    source.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    file_names = []
    for thread_count in "1", "3":
        monkeypatch.setenv("WEBSOM_THREADS", thread_count)
        index = Index.build(source, tmp_path / thread_count)
        assert [index.get(row["id"]).text for row in rows] == [row["text"] for row in rows]
        file_names.append({path.name for path in (tmp_path / thread_count).glob("*.documents")})
    assert file_names[0] == file_names[1]
    assert len(file_names[0]) > 1
