"""Fail if nDCG@10 on the small collections differs from the table in docs/ranking.md."""

import sys
from pathlib import Path

from websom.evaluation.collection import load_collection
from websom.evaluation.metrics import compute_metrics
from websom.evaluation.runs import run_queries

COLLECTIONS = ["CISI", "Cranfield", "CACM", "NFCorpus"]
# Training rounds differently on other CPUs. Ignoring the word map costs `hybrid` 0.026 on average.
TOLERANCES = {"hybrid": 0.008, "map": 0.02, "words": 0.001}


def read_documented_figures(page):
    """Return {row label: {column: cell}} of the first table that has a column for CISI."""
    lines = page.read_text(encoding="utf-8").replace("*", "").splitlines()
    start = next(i for i, line in enumerate(lines) if "| CISI |" in line)
    header, *rows = (
        line.strip("| ").split(" | ") for line in lines[start : lines.index("", start)]
    )
    return {row[0]: dict(zip(header, row, strict=False)) for row in rows}


def main(data_directory):
    figures = read_documented_figures(Path(__file__).parents[1] / "docs" / "ranking.md")
    failures = []
    for name in COLLECTIONS:
        collection = load_collection(data_directory / name.lower(), "test")
        for mode, run in run_queries(collection, list(TOLERANCES)).items():
            actual = compute_metrics(run, collection.qrels)["ndcg@10"]
            expected = float(figures[f"WEBSOM `{mode}`"][name])
            print(f"{name}, {mode}: nDCG@10 {actual:.4f}, documented {expected:.3f}")
            if abs(actual - expected) > TOLERANCES[mode]:
                failures.append(f"{name} in {mode} mode")
    if failures:
        sys.exit(f"nDCG@10 differs from docs/ranking.md for {', '.join(failures)}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
