"""Ctrl-C inside kernels, during their compilation, and in code that discards exceptions."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from helpers import make_documents

from websom import Index
from websom.core.interrupts import defer_interrupts, raise_if_interrupted, track_interrupts

KERNEL = """
import random, signal, sys
from typing import NamedTuple
import numpy as np
from websom.core.jit import compile_kernel
from websom.core.kernel_records import pack_records

signal.signal(signal.SIGINT, signal.default_int_handler)

class Result(NamedTuple):
    values: np.ndarray
    count: int

@compile_kernel
def make_results(counts):
    return Result(np.ones(counts[0].count), len(counts)), np.zeros(2)

counts = pack_records([Result(np.ones(1), 3), Result(np.ones(1), 4)])
"""


@pytest.fixture(autouse=True)
def default_handler():
    """A test run in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.fixture(scope="module")
def run_script(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kernel")
    (directory / "kernel.py").write_text(KERNEL)

    def run_in_subprocess(script):
        command = [sys.executable, "-c", script]
        return subprocess.run(command, cwd=directory, capture_output=True, text=True)

    return run_in_subprocess


def send_interrupt():
    signal.raise_signal(signal.SIGINT)


def test_interrupts_during_compilation_and_loading_are_raised(run_script):
    script = """
from kernel import *
def interrupt_in_function(frame, event, _):
    if event == "call" and frame.f_code.co_name == function_name:
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)
for function_name in {}:
    sys.setprofile(interrupt_in_function)
    try:
        make_results(counts)
    except KeyboardInterrupt:
        print("interrupted with", len(make_results.signatures))
print(make_results(counts)[0].count)
"""
    # LLVM calls the second function through ctypes, when it compiles and when it loads.
    result = run_script(script.format(["run_pass", "_raw_object_cache_getbuffer"]))
    assert result.stdout == "interrupted with 0\ninterrupted with 0\n2\n", result.stderr
    result = run_script(script.format(["_raw_object_cache_getbuffer"]))
    assert (result.stdout, result.stderr) == ("interrupted with 1\n2\n", "")


@pytest.mark.skipif(os.name != "posix", reason="requires an interval timer")
def test_a_kernel_call_neither_crashes_on_a_signal_nor_discards_it(run_script):
    result = run_script("""
from kernel import *
make_results(counts)
python_calls = []
sys.setprofile(lambda frame, event, _: event == "call" and python_calls.append(frame.f_code))
result = make_results(counts)
sys.setprofile(None)
assert not python_calls, python_calls
assert type(result[0]) is Result and result[0].values.tolist() == [1, 1, 1]

signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)
for _ in range(500):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-4))
        for _ in range(10**6):
            make_results(counts)
        sys.exit("the interrupt was lost")
    except KeyboardInterrupt:
        pass
""")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("module", ["click", "numba"])
@pytest.mark.parametrize("reaction", ["raise", "raise ImportError", "pass"])
def test_an_interrupt_during_imports_gives_status_130(run_script, index, module, reaction):
    result = run_script(f"""
import signal, sys
from websom.__main__ import main
signal.signal(signal.SIGINT, signal.default_int_handler)
class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                {reaction}
sys.meta_path.insert(0, InterruptingFinder())
sys.argv[1:] = "info", "--index", {str(index.path)!r}
main()
""")
    assert (result.returncode, result.stderr) == (130, "\nInterrupted.\n")


@pytest.mark.parametrize("location", ["progress", "commit"])
def test_a_discarded_interrupt_still_prevents_the_commit(build_index, monkeypatch, location):
    index = build_index(make_documents(20))
    index.remove("d0x0000")
    names, set_times = {path.name for path in index.path.iterdir()}, os.utime

    def discard_interrupt(*_):
        with suppress(KeyboardInterrupt):
            send_interrupt()

    def interrupt_before_rename(path, **options):
        if str(path).endswith(".tmp"):
            discard_interrupt()
        set_times(path, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        if location != "progress":
            patch.setattr(os, "utime", interrupt_before_rename)
        index.compact(progress=discard_interrupt if location == "progress" else None)
    assert ({path.name for path in index.path.iterdir()}, index.info()["removed"]) == (names, 1)
    index.compact()
    assert index.info()["removed"] == 0


def test_a_deferred_interrupt_is_raised_when_the_outermost_block_ends():
    steps = []
    with pytest.raises(KeyboardInterrupt), defer_interrupts():
        with defer_interrupts():
            send_interrupt()
        steps.append("continued")
    assert steps == ["continued"]
    raise_if_interrupted()  # no state outlives the block


def test_an_interrupt_does_not_stop_other_threads_of_an_application():
    results = []
    with pytest.raises(KeyboardInterrupt), track_interrupts():
        with suppress(KeyboardInterrupt):
            send_interrupt()
        thread = threading.Thread(target=lambda: results.append(raise_if_interrupted() or 1))
        thread.start()
        thread.join()
        raise ImportError
    assert results == [1]


def test_an_application_handler_decides_what_an_interrupt_does(tmp_path):
    signals = []
    signal.signal(signal.SIGINT, lambda number, _: signals.append(number))

    def iter_documents():
        send_interrupt()
        yield from make_documents(20)

    try:
        assert len(Index.build(iter_documents(), tmp_path)) == 20
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    assert signals == [signal.SIGINT]
