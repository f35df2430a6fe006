"""`SourceWatcher`, and the options `--watch` and `serve SOURCE`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest
from click.testing import CliRunner
from filelock import FileLock
from helpers import make_documents, wait_until
from websom.webui import Server

from websom import Index
from websom.cli import main
from websom.cli.watching import run_in_background
from websom.codec.file_names import LOCK_FILE
from websom.integrations import watcher


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    for name, value in {
        "_TICK_MILLISECONDS": 30,
        "_STEP_MILLISECONDS": 10,
        "_QUIET_SECONDS": 0.1,
        "_MIN_RETRY_SECONDS": 0.05,
        "_MAX_POLLING_CPU_SHARE": 1,
        "_FALLBACK_INTERVAL_SECONDS": 0.3,
    }.items():
        monkeypatch.setattr(watcher, name, value)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "notes").mkdir()
    for number, document in enumerate(make_documents(40)):
        (tmp_path / f"notes/{number}.txt").write_text(document.text)
    return tmp_path / "notes"


@contextmanager
def watch_index(index):
    """Yield the reports and the warnings, once the first update has ended."""
    reports, warnings, update = [], [], index.update
    index.update = lambda **options: reports.append(update(**options)) or reports[-1]
    with run_in_background(watcher.SourceWatcher(index, lambda *_: None, warnings.append)):
        wait_until(lambda: reports)
        yield reports, warnings


def test_burst_is_one_commit_and_skipped_paths_trigger_none(source, monkeypatch):
    index = Index.build(source, source / "index")
    with watch_index(index) as (reports, warnings):
        monkeypatch.setattr(watcher, "_QUIET_SECONDS", 0.3)
        (source / "a/b").mkdir(parents=True)
        for number in range(5):
            (source / f"a/b/{number}.txt").write_text(f"The narwhal number {number}.")
        (source / "0.txt").unlink()
        (source / "1.txt").write_text("A walrus.")
        wait_until(lambda: len(reports) > 1)
        (source / ".git").mkdir()
        for name in ".git/HEAD", "server.log", ".0.txt.swp":
            (source / name).write_text("skipped")
        time.sleep(0.7)  # for an update that must not happen
    assert [(r.added, r.changed, r.removed) for r in reports] == [(0, 0, 0), (5, 1, 1)]
    assert not warnings and index.search("walrus")[0].id == "1.txt"


def test_slow_mass_removal_is_refused_and_new_files_are_still_added(
    source, build_index, monkeypatch
):
    index = build_index(source)
    with watch_index(index) as (reports, warnings):
        monkeypatch.setattr(watcher, "_QUIET_SECONDS", 3600)  # the burst goes on
        monkeypatch.setattr(watcher, "_MAX_DELAY_SECONDS", 0.3)
        for number in range(30):
            (source / f"{number}.txt").unlink()
            time.sleep(0.02)  # the pace of the removal
        wait_until(lambda: warnings)
        monkeypatch.setattr(watcher, "_QUIET_SECONDS", 0.1)
        (source / "new.txt").write_text("A narwhal.")
        wait_until(lambda: "new.txt" in index)
    assert "--prune" in warnings[0] and not any(report.removed for report in reports)


def test_update_is_retried_after_another_writer(source, build_index):
    index = build_index(source)
    with watch_index(index) as (_, warnings):
        with FileLock(index.path / LOCK_FILE):
            (source / "new.txt").write_text("A narwhal.")
            wait_until(lambda: warnings)
        wait_until(lambda: "new.txt" in index)
    assert len(warnings) == 1 and "another writer" in warnings[0]


def test_file_source_is_followed_through_replacements_and_errors(tmp_path, build_index):
    path, draft = tmp_path / "rows.jsonl", tmp_path / "draft"
    path.write_text('{"id": "a", "text": "An otter swims."}\n')
    index = build_index(path)
    with watch_index(index) as (_, warnings):
        draft.write_text('{"id": "a", "text": "An otter swims."}\n{"id": \n{}\n')
        draft.replace(path)
        wait_until(lambda: warnings)
        draft.write_text('{"id": "b", "text": "A narwhal dives."}\n')
        draft.replace(path)
        wait_until(lambda: index.ids() == ["b"])


def test_recreated_directory_and_new_source_are_watched(source, tmp_path, build_index):
    index, backup = build_index(source), shutil.copytree(source, tmp_path / "backup")
    (other := tmp_path / "other").mkdir()
    (other / "walrus.txt").write_text("A walrus.")
    with watch_index(index) as (reports, _):
        shutil.rmtree(source)
        wait_until(lambda: reports[-1].warnings)
        assert len(index) == 40
        Index.open(index.path).update(other)
        shutil.copytree(backup, source)
        for number, directory in enumerate([source, other] * 2):
            (directory / f"new{number}.txt").write_text(f"The narwhal number {number}.")
            wait_until(lambda number=number: len(index) == 42 + number)


@pytest.mark.skipif(sys.platform != "linux", reason="requires file names of any bytes")
def test_undecodable_name_and_unreadable_file_do_not_end_the_watch(source, build_index):
    index = build_index(source)
    with watch_index(index) as (_, warnings):
        (source / "caf\udce9.txt").write_text("A coffee.")
        (source / "broken.docx").write_bytes(b"PK\x03\x04 truncated")
        wait_until(lambda: len(index) == 41 and warnings)
        (source / "new.txt").write_text("A narwhal.")
        wait_until(lambda: "new.txt" in index)
    assert len(warnings) == 1 and "could not read broken.docx" in warnings[0]


def test_polling_replaces_unavailable_events(source, build_index, monkeypatch):
    def fail_to_watch(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watcher, "watch", fail_to_watch)
    index = build_index(source)
    with watch_index(index) as (_, warnings):
        (source / "new.txt").write_text("A narwhal.")
        wait_until(lambda: "new.txt" in index)
    assert len(warnings) == 1 and "watch limit" in warnings[0]


@pytest.mark.skipif(os.name != "posix", reason="requires SIGINT")
def test_serve_indexes_and_watches_the_working_directory(source):
    command = [sys.executable, "-m", "websom", "serve", ".", "--watch", "--no-open", "--port", "0"]
    with (
        (source / "log.txt").open("w") as log,
        subprocess.Popen(
            [*command, "--index", ".websom"],
            cwd=source,
            stdout=subprocess.PIPE,
            stderr=log,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        ) as process,
    ):
        try:
            url = process.stdout.readline().decode().strip().replace("?", "api/search?q=narwhal&")
            (source / "new.txt").write_text("A narwhal.")
            open_url = build_opener(ProxyHandler({})).open
            assert wait_until(lambda: json.load(open_url(url))["hits"])[0]["id"] == "new.txt"
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0 and "Traceback" not in (source / "log.txt").read_text()


def test_serve_opens_the_page_for_a_source(source, tmp_path, monkeypatch):
    is_opened = threading.Event()
    monkeypatch.setattr("webbrowser.open", lambda _: is_opened.set())
    monkeypatch.setattr(Server, "run", lambda server: (is_opened.wait(30), server.close()))
    arguments = ["serve", str(source), "--port", "0", "--index", str(tmp_path / "index")]
    assert "Serving 40 documents" in CliRunner().invoke(main, arguments).stderr
    assert is_opened.is_set()


def test_prune_confirms_only_the_first_update(source, tmp_path, monkeypatch):
    def remove_files(index, **options):
        for number in range(30):
            (source / f"{number}.txt").unlink(missing_ok=True)
        if options["keep"]:  # which follows the refusal
            raise KeyboardInterrupt
        return update(index, **options)

    update = Index.update
    monkeypatch.setattr(Index, "update", remove_files)
    arguments = ["index", str(source), "--watch", "--prune", "--index", str(tmp_path / "index")]
    result = CliRunner().invoke(main, arguments)
    assert (
        "would remove 30 of the 40" in result.stderr and len(Index.open(tmp_path / "index")) == 40
    )


def test_watch_requires_a_file_or_a_directory(index):
    result = CliRunner().invoke(main, ["serve", "--watch", "--index", str(index.path)])
    assert result.exit_code == 2 and "--watch requires" in result.stderr
