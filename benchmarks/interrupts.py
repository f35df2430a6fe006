"""Send Ctrl-C to `websom index` and `websom compact` at random moments, and count the outcomes.

    python benchmarks/interrupts.py [--count 300]

A third each is aimed at the imports of `index`, at its first kernels after "Reading...", and at
`compact`. It needs POSIX signals, and exits with status 1 if any run fails.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from websom import Index

# The installed script, preceded by a line that marks the end of the interpreter's own startup.
_SCRIPT = """
import sys
from websom.__main__ import main
print("Started", file=sys.stderr)
main()
"""
_TIMEOUT_SECONDS = 120


class Target(NamedTuple):
    """A command, and the lines of its stderr between which it is interrupted."""

    arguments: list[str]
    first_line: str
    last_line: str


def write_rows(path, ids):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghiklmnoprstu", k=6)) for _ in range(500)]
    rows = ({"id": f"d{id}", "text": " ".join(rng.choices(words, k=40))} for id in ids)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def start_command(target, directory):
    """Start `target` on a new copy of the index, and return the process after its first line."""
    shutil.rmtree(directory / "index", ignore_errors=True)
    shutil.copytree(directory / "original", directory / "index")
    process = subprocess.Popen(
        [sys.executable, "-c", _SCRIPT, *target.arguments, "--index", directory / "index"],
        bufsize=0,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A background job ignores SIGINT, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for_line(process, target.first_line)
    return process


def wait_for_line(process, prefix):
    if not any(line.decode().startswith(prefix) for line in process.stderr):
        raise RuntimeError(f"{process.args} did not print {prefix!r}")


def measure_duration(target, directory):
    with start_command(target, directory) as process:
        start = time.perf_counter()
        wait_for_line(process, target.last_line)
        duration = time.perf_counter() - start
        process.communicate()
    return duration


def interrupt_command(target, directory, delay_seconds):
    """Return the outcome of one interrupt, or None if the command had already exited."""
    manifest_path = directory / "index" / "manifest.json"
    with start_command(target, directory) as process:
        time.sleep(delay_seconds)
        if process.poll() is not None:
            return None
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        manifest_at_interrupt = manifest_path.read_bytes()
        try:
            messages = process.communicate(timeout=_TIMEOUT_SECONDS)[1].decode()
        except subprocess.TimeoutExpired:
            process.kill()
            return "FAILED: timeout"
    with Index.open(directory / "index") as index:
        index.check()
    if manifest_path.read_bytes() != manifest_at_interrupt:
        return "FAILED: commit after the interrupt"
    # A shell also reports 130 for death by SIGINT, which ends the interpreter's last milliseconds.
    if process.returncode not in (130, -signal.SIGINT) or "Traceback" in messages:
        print(messages, file=sys.stderr)
        return f"FAILED: status {process.returncode}" + ", traceback" * ("Traceback" in messages)
    is_unchanged = manifest_at_interrupt == (directory / "original/manifest.json").read_bytes()
    return "status 130, " + ("no commit" if is_unchanged else "committed before the interrupt")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=300, help="the number of interrupts")
    interrupt_count = parser.parse_args().count
    rng, outcomes = random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with Index.build(
            write_rows(directory / "a.jsonl", range(300)), directory / "original"
        ) as index:
            index.remove([f"d{id}" for id in range(20)])
        build = ["index", str(write_rows(directory / "b.jsonl", range(300, 600))), "--overwrite"]
        targets = {
            "index, importing": Target(build, "Started", "Reading"),
            "index, reading": Target(build, "Reading", "Training the word map"),
            "compact": Target(["compact"], "Started", "Compacted"),
        }
        for offset, (label, target) in enumerate(targets.items()):
            # The first run may compile kernels.
            duration = min(measure_duration(target, directory) for _ in range(2))
            for _ in range(offset, interrupt_count, len(targets)):
                outcome = None
                while outcome is None:
                    outcome = interrupt_command(target, directory, rng.uniform(0, duration))
                outcomes[f"{label} ({duration:.2f} s)", outcome] += 1
    for (label, outcome), count in outcomes.items():
        print(f"{count:4}  {label:26}{outcome}")
    sys.exit(any(outcome.startswith("FAILED") for _, outcome in outcomes))


if __name__ == "__main__":
    main()
