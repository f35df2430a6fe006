"""The `websom` command: output, exit statuses and error messages."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import pytrec_eval
from click.testing import CliRunner
from reportlab.pdfgen.canvas import Canvas

from websom import Index
from websom.cli import main
from websom.cli.options import SEARCH_MODE_CHOICE
from websom.search import SEARCH_MODES

WEBSOM_COMMAND = [sys.executable, "-m", "websom"]
posix_only = pytest.mark.skipif(
    os.name != "posix", reason="requires POSIX signals, pipes or file names"
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WEBSOM_INDEX", raising=False)
    monkeypatch.setattr(logging.getLogger("websom.index"), "disabled", False)
    write_file("notes/otter.txt", "The otter swims in the river and eats fish.")
    write_file("notes/rocket.md", "# Rockets\n\nA rocket carries the satellite over the river.")


@pytest.fixture
def default_index(index, monkeypatch):
    """The shared test index, selected through $WEBSOM_INDEX."""
    monkeypatch.setenv("WEBSOM_INDEX", str(index.path))
    return index


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def write_jsonl(path, rows):
    write_file(path, "".join(json.dumps(row) + "\n" for row in rows))


def run_cli(line, *extra_args, exit_status=0, **options):
    """Run `line`, split at spaces, with `extra_args`. Assert the exit status."""
    result = CliRunner().invoke(
        main, [*line.split(), *extra_args], catch_exceptions=False, **options
    )
    assert result.exit_code == exit_status, result.output
    return result


def run_cli_json(line, *extra_args):
    return json.loads(run_cli(line, *extra_args, "--json").stdout)


def get_hit_ids(line, *extra_args):
    return [hit["id"] for hit in run_cli_json(line, *extra_args)["hits"]]


def test_search_prints_title_score_and_highlighted_snippet():
    result = run_cli("index notes")
    assert result.stdout == "" and "2 documents in .websom (2 added)" in result.stderr
    title, snippet = run_cli("search otters -k 1").stdout.strip("\n").splitlines()
    assert re.fullmatch(r" 1\. otter  otter\.txt · score [\d.]+", title)
    assert snippet == "    The otter swims in the river and eats fish."
    assert "\x1b[1motter\x1b[0m swims" in run_cli("search otters", color=True).stdout
    assert run_cli("check").stdout.startswith("OK")


def test_write_commands_update_the_index():
    run_cli("index notes")
    assert "up to date" in run_cli("index").stderr
    write_file("notes/otter.txt", "A heron stands in the pond.")
    write_file("more/bread.txt", "Knead the dough.")
    assert "(1 changed)" in run_cli("index").stderr
    assert "3 documents in .websom (1 added)" in run_cli("index more").stderr
    assert "Removed 1 document;" in run_cli("remove rocket.md").stderr
    run_cli("remove --source more")
    assert run_cli_json("info")["documents"] == 1 and get_hit_ids("search heron") == ["otter.txt"]
    run_cli("compact")
    run_cli("retrain --map-size 3x4 --word-map-size 2x5 --language de")
    info = run_cli_json("info")
    assert (info["map_size"], info["word_map_size"]) == ([3, 4], [2, 5])
    assert (info["language"], info["removed"]) == ("german", 0)
    run_cli("index more --overwrite")
    assert Index.open(".websom").ids() == ["bread.txt"]


def test_unread_files_are_listed_by_index_and_info():
    write_file("notes/broken.pdf", "%PDF-1.4 and no more")
    write_file("notes/.secret", "otter")
    summary = run_cli("index notes").stderr
    assert "Could not read broken.pdf" in summary and "Skipped .secret: hidden" in summary
    info_output = run_cli("info").stdout
    assert re.search(r"Not read +broken\.pdf", info_output)
    assert re.search(r"Skipped +\.secret", info_output)


@posix_only
def test_truncated_summary_keeps_the_most_frequent_causes():
    for number in range(12):
        write_file(f"notes/{number}.txt", f"Note {number}")
        Path(f"notes/a{number}").symlink_to(f"{number}.txt")
        write_file(f"notes/z{number}.py", "pass")
    summary = run_cli("index notes").stderr
    assert "and 9 more: code" in summary and "Skipped 3 more; `websom info`" in summary


def test_column_options_apply_and_dry_run_writes_nothing():
    write_file(
        "t.csv", "Ref,Head,Body,Day,Pin\n7,Otters,They swim,01/02/2024,x\n8,Moon,It orbits,,y\n"
    )
    line = "index t.csv --id Ref --title Head --text Body --drop Pin --day-first"
    preview = run_cli(line, "--dry-run")
    assert "title: Otters" in preview.stdout and "Would index 2 documents" in preview.stderr
    assert not Path(".websom").exists()
    run_cli(line)
    (hit,) = run_cli_json("search swim --mode words")["hits"]
    assert (hit["id"], hit["title"], hit["metadata"]) == ("7", "Otters", {"Day": "2024-02-01"})


def test_index_reads_standard_input_and_applies_exclude_patterns():
    run_cli(
        "index - notes --exclude *.md", input='{"id": "trout", "text": "A fish of the river."}\n'
    )
    assert Index.open(".websom").ids() == ["otter.txt", "trout"]


@pytest.mark.parametrize("split", ["", "--split 100"])
def test_hit_in_a_long_pdf_reports_its_page(documents, split):
    canvas = Canvas("notes/book.pdf")
    paragraph = "The lighthouse keeper trimmed the wick before the storm."
    for page, document in enumerate(documents[:250], 1):
        for row, line in enumerate(document.text.split(". ") + [paragraph] * (page == 200)):
            canvas.drawString(20, 800 - 20 * row, line)
        canvas.showPage()
    canvas.save()
    run_cli(f"index notes {split}")
    assert re.match(r" 1\. .* book\.pdf.* page 200", run_cli("search", paragraph).stdout)
    assert len(get_hit_ids("search violin --mode words --group")) == 1
    assert (len(get_hit_ids("search violin --mode words")) > 1) == bool(split)


@pytest.mark.parametrize("mode", ["hybrid", "map", "words"])
def test_json_output_matches_the_python_api(default_index, mode):
    line = f"search otter river -k 4 --mode {mode} --where year>=2018 --require otter"
    hits = default_index.search(
        "otter river", 4, mode, ["year>=2018"], require="otter", exclude="heron"
    )
    assert len(hits) == 4
    expected = json.loads(json.dumps([hit.to_dict() for hit in hits]))
    assert run_cli_json(line, "--exclude", "heron")["hits"] == expected


def test_similar_words_and_explain_match_the_python_api(default_index):
    first_id = default_index.ids()[0]
    expected_ids = [hit.id for hit in default_index.similar(first_id, 3)]
    assert get_hit_ids("similar -k 3", first_id) == expected_ids
    assert default_index.similar(first_id)[0].id in run_cli("similar", first_id).stdout
    neighbors = [word for word, _ in default_index.words("violin", 3)]
    assert run_cli("words violin -k 3").stdout.split()[1::2] == neighbors
    assert [entry["word"] for entry in run_cli_json("words violin -k 3")["words"]] == neighbors
    assert "matched: violin" in run_cli("search violin --explain").stdout
    top_hit = run_cli_json("search violin --explain")["hits"][0]
    assert top_hit["explanation"]["matched"] == ["violin"]


def test_search_without_hits_succeeds_with_a_suggestion(default_index):
    result = run_cli("search violni --mode words")
    assert result.stdout == "" and "Did you mean: violin" in result.stderr
    assert run_cli_json("search violni --mode words") == {
        "hits": [],
        "suggestion": "violin",
        "expansions": [],
    }
    assert "violin" in run_cli("search -- -violin (draft").stdout


@pytest.mark.parametrize(
    ("line", "exit_status", "cause"),
    [
        ("index", 2, "SOURCE is required"),
        ("index missing", 1, "missing does not exist"),
        ("index empty", 1, "found no documents"),
        ("index broken.jsonl", 1, "broken.jsonl, line 2"),
        ("index twice.jsonl", 1, "the id 'a' is repeated"),
        ("index notes/otter.txt --index notes", 1, "holds other files"),
        ("index notes --map-size big", 2, "ROWSxCOLUMNS"),
        ("index notes --split 0", 1, "split must be"),
        ("index notes --dry-run --language klingon", 1, "klingon"),
        ("index notes --encoder ./model", 1, "no such directory"),
        ("index nltk:missing", 1, "no corpus 'missing'"),
        ("search otter", 1, "there is no index"),
        ("search otter --index notes", 1, "is not a WEBSOM index"),
        ("search otter --mode fast", 2, "'fast'"),
        ("remove", 2, "ids to remove"),
        ("evaluate notes", 1, "no corpus.jsonl"),
        ("evaluate notes --run missing/run", 2, "no directory missing"),
        ("evaluate notes --run run --mode map --mode words", 2, "one mode"),
        ("serch", 2, "No such command"),
        ("--index notes search otter", 2, "No such option"),
    ],
)
def test_invalid_command_prints_one_line_and_writes_nothing(line, exit_status, cause):
    Path("empty").mkdir()
    write_file("broken.jsonl", '{"id": "a", "text": "otter"}\n{"id":\n')
    write_jsonl("twice.jsonl", [{"id": "a", "text": "otter"}, {"id": "a", "text": "rocket"}])
    paths_before = set(Path().rglob("*"))
    result = run_cli(line, exit_status=exit_status)
    (error,) = [line for line in result.stderr.splitlines() if not line.endswith("...")]
    assert error.startswith("Error: ") and cause in error
    assert result.stdout == "" and set(Path().rglob("*")) == paths_before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("similar nobody", "no document has the id 'nobody'"),
        ("remove nobody", "no document has the id 'nobody'"),
        ("index --prune --keep", "prune and keep"),
        ("words qqzz", "no document holds it"),
        ("search otter -k 0", "k must be"),
        ("search otter --where colour=red", "the fields are topic, year"),
        ("index --encoder some/model", "built with no encoder"),
    ],
)
def test_invalid_command_on_an_existing_index_names_its_cause(default_index, line, cause):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code and cause in result.stderr


@posix_only
def test_control_characters_are_sanitized_in_all_output():
    unsafe_text = "\x1b]0;x\x07\x9b2J\u202e\r"
    row = dict.fromkeys(("id", "title", unsafe_text), unsafe_text)
    write_jsonl("notes/r.jsonl", [row | {"text": f"otter {unsafe_text} river"}])
    write_file(f"notes/{unsafe_text}.png", "")
    command_lines = (
        "index notes --dry-run",
        "index notes",
        "search otter --explain",
        "info",
        "topics",
        "search otter --json",
        "words otter",
    )
    results = [
        *(run_cli(line, color=True) for line in command_lines),
        run_cli("similar", unsafe_text, color=True),
        run_cli("similar a", unsafe_text, exit_status=2, color=True),
        run_cli("index", unsafe_text, exit_status=1, color=True),
    ]
    for result in results:
        unstyled_output = re.sub(r"\x1b\[\d+m|\n", "", result.output)
        assert unstyled_output and unstyled_output.isprintable()
    assert unsafe_text in get_hit_ids("search otter")


def test_evaluate_agrees_with_trec_eval_on_its_run_file(documents):
    corpus = documents[:120]
    queries = {"rivers": "otter and the moon", "space": "launch a loaf"}
    qrels = {
        topic: {doc.id: 1 for doc in corpus if doc.metadata["topic"] == topic} for topic in queries
    }
    write_jsonl(
        "beir/corpus.jsonl",
        [{"_id": doc.id, "title": doc.title, "text": doc.text} for doc in corpus],
    )
    write_jsonl(
        "beir/queries.jsonl", [{"_id": topic, "text": text} for topic, text in queries.items()]
    )
    write_file(
        "beir/qrels/test.tsv",
        "".join(f"{topic}\t{id}\t1\n" for topic in qrels for id in qrels[topic]),
    )
    metrics = run_cli_json("evaluate beir --run run.txt")
    assert list(metrics) == ["hybrid", "map", "words"]
    trec_run = pytrec_eval.parse_run(Path("run.txt").read_text().splitlines())
    metric_names = {"ndcg_cut_10": "ndcg@10", "map": "map", "recall_100": "recall@100"}
    rows = pytrec_eval.RelevanceEvaluator(qrels, set(metric_names)).evaluate(trec_run).values()
    for trec_name, name in metric_names.items():
        expected = sum(row[trec_name] for row in rows) / 2
        assert 0 < metrics["hybrid"][name] == pytest.approx(expected)
    _, row = run_cli("evaluate beir --mode words").stdout.splitlines()
    assert row.split() == ["words", *(f"{value:.4f}" for value in metrics["words"].values())]
    assert not Path(".websom").exists()


def test_every_command_has_help():
    for name in main.commands:
        assert "Usage:" in run_cli(name, "-h").stdout


def test_mode_choices_match_the_search_modes():
    assert tuple(SEARCH_MODE_CHOICE.choices) == tuple(SEARCH_MODES)


def test_help_does_not_load_the_engine():
    script = "import sys, websom.cli; print({'numba', 'numpy', 'nltk', 'flask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_unencodable_characters_are_replaced():
    write_file("notes/otter.txt", "An otter is выдра.")
    run_cli("index notes")
    latin1_environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert b"An otter is ?????." in subprocess.check_output(
        [*WEBSOM_COMMAND, "search", "otter"], env=latin1_environment
    )


@posix_only
def test_closed_pipe_exits_without_a_message(default_index):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    process = subprocess.run([*WEBSOM_COMMAND, "info"], stdout=write_fd, stderr=subprocess.PIPE)
    os.close(write_fd)
    assert (process.returncode, process.stderr) == (1, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
def test_full_disk_is_reported_in_one_line(default_index):
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(
            [*WEBSOM_COMMAND, "info"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert process.returncode != 0
    assert process.stderr.count("\n") == 1 and "No space left" in process.stderr


@posix_only
def test_sigint_preserves_the_last_commit():
    run_cli("index notes")
    with subprocess.Popen(
        [*WEBSOM_COMMAND, "index", "-"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "Reading...\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate('{"text": "trout"}\n')[1].strip() == "Interrupted."
    assert process.returncode == 130 and run_cli_json("info")["documents"] == 2
