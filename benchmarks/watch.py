"""Measure `websom index --watch`: the time until a saved file is found, and the idle CPU time.

python benchmarks/watch.py [--files 10000]
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import psutil

from websom import Index

SAVE_COUNT, BURST_SIZE, IDLE_SECONDS = 7, 200, 20


def write_files(directory, count):
    """Write texts of 150 words with a Zipf distribution, 100 in each subdirectory."""
    rng = random.Random(count)
    words = ["".join(rng.choices("abcdefghiklmnoprstu", k=7)) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for number in range(count):
        path = directory / f"{number // 100}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(rng.choices(words, cum_weights=weights, k=150)))


def measure_wait(predicate):
    start_time = time.perf_counter()
    while not predicate():
        time.sleep(0.02)
    return time.perf_counter() - start_time


def measure_watcher(process, source, index):
    def measure_save(word):
        (source / f"{word}.txt").write_text(f"A note about {word}.")
        return measure_wait(lambda: index.search(word, mode="words"))

    measure_save("warmup")
    latencies = [measure_save(f"narwhal{number}") for number in range(SAVE_COUNT)]
    print(
        f"saved file found: median {statistics.median(latencies):.2f} s, max {max(latencies):.2f} s"
    )

    generation, expected_count = index.info()["generation"], len(index) + BURST_SIZE
    write_files(source / "burst", BURST_SIZE)
    seconds = measure_wait(lambda: len(index) == expected_count)
    print(f"{BURST_SIZE} files: {index.info()['generation'] - generation} commit, {seconds:.2f} s")

    time.sleep(2)
    cpu_seconds = sum(process.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    print(f"idle: {(sum(process.cpu_times()[:2]) - cpu_seconds) / IDLE_SECONDS:.2%} of one core")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory)
        write_files(source, parser.parse_args().files)
        index = Index.build(source, source / "index")
        command = [sys.executable, "-m", "websom", "index", "--watch", "--index", index.path]
        with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                measure_watcher(process, source, index)
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
