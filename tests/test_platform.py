"""Permissions, forks, suspension and containers, and simulated failures of macOS and Windows."""

import errno
import logging
import multiprocessing
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import click
import psutil
import pytest
from click.testing import CliRunner
from helpers import make_documents, wait_until

from websom import Document, Index, StoreError
from websom.cli import main
from websom.codec import array_file, verification
from websom.concurrency.thread_pool import get_thread_count
from websom.core import platform
from websom.readers import ReadOptions, list_files

posix_only = pytest.mark.skipif(os.name != "posix", reason="requires POSIX")


@pytest.fixture(autouse=True)
def restore_logger(monkeypatch):
    """The command line disables this logger."""
    monkeypatch.setattr(logging.getLogger("websom.index"), "disabled", False)


@pytest.fixture
def source(tmp_path):
    for name in "otter.txt", "private1.txt", "private2.txt", "data/violin.txt":
        (path := tmp_path / "docs" / name).parent.mkdir(exist_ok=True)
        path.write_text(f"A short note about the {path.stem}.")
    return tmp_path / "docs"


@pytest.fixture
def small_index(build_index):
    return build_index(make_documents(20))


def simulate_platform(monkeypatch, name):
    monkeypatch.setattr(platform, "sys", SimpleNamespace(platform=name, maxsize=sys.maxsize))


def simulate_attributes(monkeypatch, attributes_by_name):
    """Add the given attributes to the `stat` results of directory entries."""
    scan_directory = os.scandir

    class Entry:
        def __init__(self, entry):
            self.entry = entry

        def __getattr__(self, name):
            return getattr(self.entry, name)

        def stat(self, **options):
            status = self.entry.stat(**options)
            fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
            return SimpleNamespace(**fields | attributes_by_name.get(self.name, {}))

    @contextmanager
    def scan_with_attributes(path):
        with scan_directory(path) as entries:
            yield map(Entry, entries)

    simulated_os = SimpleNamespace(**vars(os) | {"scandir": scan_with_attributes})
    monkeypatch.setattr("websom.readers.file_walker.os", simulated_os)


@pytest.mark.parametrize("attributes", [{"st_file_attributes": 2}, {"st_flags": 0x8000}])
def test_the_hidden_attribute_hides_unless_included_by_name(source, monkeypatch, attributes):
    simulate_attributes(monkeypatch, {"data": attributes, "private1.txt": attributes})
    files, problems = list_files(source, ReadOptions())
    assert [file.name for file in files] == ["otter.txt", "private2.txt"]
    assert problems == [("data", "hidden", False), ("private1.txt", "hidden", False)]
    files, _ = list_files(source, ReadOptions(include=["Data/*.txt", "priv*"]))
    assert [file.name for file in files] == ["data/violin.txt", "private2.txt"]


@pytest.mark.parametrize("attributes", [{"st_file_attributes": 0x400000}, {"st_flags": 0x40000000}])
def test_a_cloud_only_file_is_not_read_and_keeps_its_documents(
    source, build_index, monkeypatch, attributes
):
    index = build_index(source)
    (source / "new.txt").write_text("A wombat.")
    simulate_attributes(monkeypatch, {"otter.txt": attributes, "new.txt": attributes})
    problems = index.update().problems
    assert [problem.file for problem in problems if "cloud" in problem.cause] == [
        "new.txt",
        "otter.txt",
    ]
    assert ("otter.txt" in index, "new.txt" in index) == (True, False)


def test_windows_expands_sources_but_not_patterns(source, monkeypatch):
    index_path = source.parent / "index"
    monkeypatch.chdir(source)
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    simulate_platform(monkeypatch, "win32")
    (source / "data" / "private3.txt").write_text("A secret.")
    arguments = ["index", "d*", "ott*.txt", "--exclude", "private*", "--index", str(index_path)]
    monkeypatch.setattr(sys, "argv", ["websom", *arguments])
    main(prog_name="websom", standalone_mode=False)
    assert Index.open(index_path).ids() == ["otter.txt", "violin.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_compact_purges_or_reports_files_that_are_mapped(small_index, monkeypatch):
    delete_file = os.unlink

    def delete_unless_mapped(path, **options):
        if str(path) in Path("/proc/self/maps").read_text():
            raise PermissionError(errno.EACCES, "The file is in use", path)
        delete_file(path, **options)

    monkeypatch.setattr(os, "unlink", delete_unless_mapped)
    small_index.remove("d0x0000")
    assert not small_index.compact().warnings
    assert len(list(small_index.path.glob("*.documents"))) == 1

    small_index.remove("d0x0001")  # this object is now the other program
    result = CliRunner().invoke(main, ["compact", "--index", str(small_index.path)])
    assert (result.exit_code, "removed text may still be on the disk" in result.stderr) == (1, True)
    assert not small_index.compact().warnings
    assert len(list(small_index.path.glob("*.documents"))) == 1


@pytest.mark.parametrize("method", ["replace", "read_bytes"])
def test_a_manifest_that_is_in_use_is_retried(small_index, monkeypatch, method):
    owner = os if method == "replace" else Path
    operation, failures = getattr(owner, method), [PermissionError(errno.EACCES, "In use")] * 3

    def fail_while_in_use(*paths):
        if Path(paths[-1]).name == "manifest.json" and failures:
            raise failures.pop()
        return operation(*paths)

    monkeypatch.setattr(owner, method, fail_while_in_use)
    small_index.add(Document("x", "wombat"))
    assert ("x" in small_index, failures) == (True, [])


def test_retries_end_with_the_permission_error():
    def deny_access():
        raise PermissionError("denied")

    with pytest.raises(PermissionError, match="denied"):
        platform.retry_while_in_use(deny_access, 0.02)


@posix_only
@pytest.mark.parametrize("is_supported", [True, False])
def test_macos_flushes_the_drive_before_and_after_a_commit(small_index, monkeypatch, is_supported):
    flushes = []

    def control_file(descriptor, command):
        flushes.append((command, len(small_index)))
        if not is_supported:
            raise OSError(errno.ENOTSUP, "Not supported")

    simulate_platform(monkeypatch, "darwin")
    monkeypatch.setattr(platform, "fcntl", SimpleNamespace(F_FULLFSYNC=51, fcntl=control_file))
    small_index.add(Document("x", "wombat"))
    assert flushes == [(51, 20), (51, 21)]


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "400000 100000"}, 1),
        (
            "3:cpu,cpuacct:/docker/1",
            {"cpu/cpu.cfs_quota_us": "30", "cpu/cpu.cfs_period_us": "10"},
            3,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "10"}, None),
    ],
)
def test_a_cpu_quota_limits_the_thread_count(tmp_path, monkeypatch, cgroup, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": cgroup, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    quota = platform.read_cpu_quota(tmp_path)
    monkeypatch.delenv("WEBSOM_THREADS", raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(platform, "read_cpu_quota", lambda: quota)
    assert get_thread_count() == (expected or 64)


@posix_only
@pytest.mark.parametrize("mode", [0o700, 0o750, 0o775])
def test_new_files_follow_the_directory_and_others_keep_their_mode(small_index, mode):
    path = small_index.path
    (path / "token").touch(0o600)
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 4321, 4322)
    old_files = set(path.iterdir())
    small_index.add(Document("x", "wombat"))
    Index.build(make_documents(10, seed=1), path, overwrite=True)
    for file in {path / "manifest.json", *set(path.iterdir()) - old_files}:
        status = file.stat()
        assert stat.S_IMODE(status.st_mode) == mode & 0o666
        assert (status.st_uid, status.st_gid) == (path.stat().st_uid, path.stat().st_gid)
    assert [stat.S_IMODE(file.stat().st_mode) for file in (path, path / "token")] == [mode, 0o600]


@pytest.mark.parametrize(("mtime_ns", "is_hashed_once"), [(10**18, False), (10**18 + 100, True)])
def test_a_copy_opens_without_repeated_hashing_or_any_write(
    index, tmp_path, monkeypatch, mtime_ns, is_hashed_once
):
    path, hashed_paths = shutil.copytree(index.path, tmp_path / "copy"), []
    for file in path.iterdir():
        os.utime(file, ns=(mtime_ns, mtime_ns))
    monkeypatch.setattr(verification, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setattr(array_file, "ALWAYS_VERIFY_MAX_BYTES", 0)
    with monkeypatch.context() as patch:
        patch.setattr(array_file, "verify_checksum", hashed_paths.append)
        for expected in is_hashed_once, False:
            hashed_paths.clear()
            Index.open(path).close()
            assert bool(hashed_paths) == expected
    assert {file.stat().st_mtime_ns for file in path.iterdir()} == {mtime_ns}
    (file,) = path.glob("*.documents")
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    with pytest.raises(StoreError, match="checksum"):
        Index.open(path)


@posix_only
def test_a_source_that_became_a_link_keeps_its_identity(source, build_index):
    index = build_index(source)
    source.symlink_to(source.rename(source.with_name("big")))
    report = index.update(source)
    assert (report.added, report.removed, len(index.info()["sources"])) == (0, 0, 1)
    target = source.resolve().rename(source.with_name("bigger"))
    source.with_name("big").symlink_to(target)
    assert index.remove_source(source).removed == 4


@posix_only
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_child_forked_during_a_write_gets_an_error_and_can_write_later(small_index):
    is_writing, may_finish = threading.Event(), threading.Event()
    parent_end, child_end = multiprocessing.Pipe()

    def iter_documents():
        is_writing.set()
        may_finish.wait()
        yield Document("parent", "wombat")

    def write_in_child():
        with pytest.raises(StoreError, match="another writer"):
            small_index.add(Document("child", "wombat"))
        child_end.send("rejected")
        child_end.recv()
        small_index.add(Document("child", "wombat"))

    child = multiprocessing.get_context("fork").Process(target=write_in_child, daemon=True)
    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(small_index.add, iter_documents())
        try:
            assert is_writing.wait(60)
            child.start()
            assert parent_end.poll(60)
        finally:
            may_finish.set()
    parent_end.send(write.result().added)
    child.join(60)
    assert (child.exitcode, "parent" in small_index, "child" in small_index) == (0, True, True)


SLOW_LIBRARY = """
import os, time
def remove_pict_groups(text):
    return text
def rtf_to_text(text, errors):
    if not os.path.exists("started"):
        open("started", "w").close()
        time.sleep(60)
    return "A wombat."
"""
READ_SCRIPT = """
from websom.indexing.inputs import read_sources
from websom.readers import ReadOptions, limits
limits.BASE_PARSER_TIMEOUT_SECONDS = 1.5
print([getattr(item, "id", item) for item in read_sources(["a.rtf"], ReadOptions(), None)])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_timeout_that_spans_a_suspension_is_retried(tmp_path):
    (tmp_path / "striprtf").mkdir()
    (tmp_path / "striprtf/__init__.py").touch()
    (tmp_path / "striprtf/striprtf.py").write_text(SLOW_LIBRARY)
    (tmp_path / "a.rtf").write_text(r"{\rtf1 text}")
    (tmp_path / "read.py").write_text(READ_SCRIPT)
    with subprocess.Popen(
        [sys.executable, "read.py"], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        wait_until((tmp_path / "started").exists)
        (parser,) = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: parser.status() == psutil.STATUS_ZOMBIE)  # its watchdog has fired
        finally:
            process.send_signal(signal.SIGCONT)
        assert process.communicate()[0] == b"['a.rtf']\n"


def test_a_dry_run_applies_the_recorded_options(source, build_index):
    index = build_index(source, exclude="private*")
    arguments = ["index", str(source), "--dry-run", "--index", str(index.path)]
    for options, expected in ([], 2), (["--exclude", "otter*"], 3), (["--overwrite"], 4):
        result = CliRunner().invoke(main, [*arguments, *options])
        assert f"Would index {expected} documents" in result.stderr
