"""The fraction of each collection that is boilerplate, and the throughput of its detection."""

import timeit

import data

from websom.analysis.boilerplate import find_boilerplate
from websom.core.arrays import StringArray


def measure_detection(paths):
    """Return the table cells for the texts in `paths`: MB, boilerplate fraction and MB/s."""
    texts = StringArray.from_strings(row["text"] for path in paths for row in data.read_rows(path))
    spans = find_boilerplate(*texts)
    seconds = min(timeit.repeat(lambda: find_boilerplate(*texts), number=1, repeat=5))
    megabytes = len(texts.utf8) / 1e6
    fraction = (spans[:, 1] - spans[:, 0]).sum() / len(texts.utf8)
    return f"{megabytes:.0f}", f"{fraction:.2%}", f"{megabytes / seconds:.0f}"


def main():
    directory = data.create_parser(__doc__).parse_args().data
    collections = {name: [directory / f"{name}.jsonl.xz"] for name in data.LABELED_COLLECTIONS}
    collections["the six English collections"] = [
        directory / name / "corpus.jsonl" for name in data.ENGLISH_COLLECTIONS
    ]
    rows = [[name, *measure_detection(paths)] for name, paths in collections.items()]
    data.print_table(["Collection", "MB", "Boilerplate", "MB/s"], rows)


if __name__ == "__main__":
    main()
