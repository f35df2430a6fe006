"""The kernel cache, and isolation from other Numba code."""

import subprocess
import sys

import pytest

KERNELS = """
from shapes import FACTOR, Pair
from websom.core.jit import compile_kernel

@compile_kernel
def scale_first(pair):
    return FACTOR * pair.first

print(scale_first(Pair(2, 3)), sum(scale_first.stats.cache_hits.values()))
"""
SHAPES = "from collections import namedtuple\nFACTOR = {}\nPair = {} = namedtuple({!r}, {!r})"


@pytest.fixture
def run_kernel(tmp_path):
    """Return the kernel's result and cache hits, after rewriting the module that it imports."""
    (tmp_path / "kernels.py").write_text(KERNELS)

    def run_version(factor=10, name="Pair", fields="first second"):
        (tmp_path / "shapes.py").write_text(SHAPES.format(factor, name, name, fields))
        command = [sys.executable, "-B", "-c", "import kernels"]
        return tuple(map(int, subprocess.check_output(command, cwd=tmp_path).split()))

    return run_version


def test_a_changed_constant_or_tuple_is_recompiled(run_kernel):
    assert run_kernel() == (20, 0)
    assert run_kernel() == (20, 1)
    assert run_kernel(factor=100) == (200, 0)
    assert run_kernel(fields="second first") == (30, 0)


def test_a_cache_that_names_a_missing_class_is_replaced(run_kernel):
    assert run_kernel(name="Older") == (20, 0)
    assert run_kernel(name="Newer") == (20, 0)
    assert run_kernel(name="Newer") == (20, 1)


def test_other_numba_code_is_unaffected_and_a_missing_cache_is_reported():
    script = """
import sys, numba
from websom.core.jit import compile_kernel
exec("def add_one(x): return x + 1", namespace := {})
print(numba.njit(namespace["add_one"])(1), file=sys.stderr)
print(compile_kernel(lambda x: x + 2)(1), file=sys.stderr)  # no file, so no cache directory
"""
    lines = subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT)
    foreign_result, notice, own_result = lines.decode().splitlines()
    assert (foreign_result, own_result) == ("2", "3")
    assert "NUMBA_CACHE_DIR" in notice and "once" not in notice
