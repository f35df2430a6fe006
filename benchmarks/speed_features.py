"""Time the features other than plain search, process startup, and the first JIT compilation."""

import operator
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import data
from measuring import time_interleaved, time_per_item
from speed_corpora import iter_documents
from speed_workspace import TITLES

lazy from websom import Index

_FIRST_USE_SCRIPT = """
import sys, time
start = time.perf_counter()
import websom
texts = [{"text": f"otter river {n} bank{n % 7} fish"} for n in range(50)]
index = websom.Index.build(texts, sys.argv[1])
build_end = time.perf_counter()
index.search("otter fish")[0].snippet
print(build_end - start, time.perf_counter() - build_end)
"""


def time_features(index, document):
    """Return the milliseconds of each feature, with `document` as its input."""
    query = document["title"]
    calls = {
        "`Index.open`": lambda: Index.open(index.path),
        "`search`, with snippets": lambda: [hit.to_dict() for hit in index.search(query)],
        "`search(group=True)`": lambda: index.search(query, group=True),
        "`similar`": lambda: index.similar(document["id"]),
        "`explain`": lambda: index.explain(query, document["id"]),
        "`words`": lambda: index.words("image"),
        "`topics`": index.topics,
        "`embed`, 100 texts": lambda: index.embed([document["text"]] * 100),
    }
    return {name: time_per_item(operator.call, [call]) / 1000 for name, call in calls.items()}


def benchmark_features(workspace):
    columns = {}
    for name in workspace.select_collections():
        document = next(iter_documents(workspace.prepare_source(name)))
        columns[TITLES[name]] = time_features(workspace.open_index(name), document)
    features = next(iter(columns.values()), {})
    rows = [[name, *(f"{column[name]:.2f}" for column in columns.values())] for name in features]
    data.print_table(["A call, ms", *columns], rows)


def run_python(arguments, **options):
    """Run the interpreter, and return its standard output."""
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def time_compilation():
    """Return the seconds of a tiny build and of its first search, with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as temporary:
        command = ["-c", _FIRST_USE_SCRIPT, str(Path(temporary, "index"))]
        output = run_python(command, env=os.environ | {"NUMBA_CACHE_DIR": temporary})
    return map(float, output.split())


def benchmark_startup(workspace):
    path = str(workspace.open_index(workspace.get_default_collection()).path)
    commands = {
        "`import numba, scipy.sparse`": ["-c", "import numba, scipy.sparse"],
        "`websom search`": ["-m", "websom", "search", "neural radiance fields", "--index", path],
        "`websom --help`": ["-m", "websom", "--help"],
    }
    timings = time_interleaved([lambda _, c=c: run_python(c) for c in commands.values()], [None])
    rows = [[name, f"{timing / 1e6:.2f}"] for name, timing in zip(commands, timings, strict=True)]
    build_seconds, search_seconds = time_compilation()
    rows += [
        ["The first build after installing", f"{build_seconds:.1f}"],
        ["The first search after it, with a snippet", f"{search_seconds:.1f}"],
        ["Both", f"{build_seconds + search_seconds:.1f}"],
    ]
    data.print_table(["A new process", "Seconds"], rows)
