"""Time a decision on the review page, from the request to the next document's HTML.

The peer is the model step alone in scikit-learn: refit a LinearSVC on cached TF-IDF vectors, and
score all documents. The reviewer is simulated by the documents' labels.
"""

import re
import tempfile
import time
from itertools import islice

import data
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC
from websom.webui import create_app

from websom import Document, Index

RELEVANT_LABEL, QUERY = "cs.RO", "robot manipulation"


def measure_call(function, *arguments, **options):
    """Return the result, and the (wall, CPU) milliseconds."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    times = time.perf_counter() - wall_start, time.process_time() - cpu_start
    return result, 1000 * np.array(times)


def rank_with_peer(matrix, decisions):
    model = LinearSVC(class_weight="balanced", C=0.11)
    model.fit(matrix[list(decisions)], list(decisions.values()))
    return model.decision_function(matrix).argmax()


def main():
    parser = data.create_parser(__doc__)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--decisions", type=int, default=300)
    arguments = parser.parse_args()
    rows = list(islice(data.read_rows(arguments.data / "arxiv.jsonl.xz"), arguments.documents))
    row_indices = {row["_id"]: index for index, row in enumerate(rows)}
    matrix = TfidfVectorizer(sublinear_tf=True).fit_transform(
        f"{row['title']} {row['text']}" for row in rows
    )
    documents = [Document(row["_id"], row["text"], row["title"]) for row in rows]
    with tempfile.TemporaryDirectory() as directory, Index.build(documents, directory) as index:
        client = create_app(index, public=True, allow_edit=True).test_client()
        review = {"name": "benchmark", "q": QUERY}
        response, open_times = measure_call(client.get, "/part/review", query_string=review)
        decisions, page_times, peer_times = {}, [], []
        for _ in range(arguments.decisions):
            id = re.search(r'data-id="(.*?)"', response.json["parts"]["review-document"])[1]
            is_relevant = RELEVANT_LABEL in rows[row_indices[id]]["labels"]
            decisions[row_indices[id]] = is_relevant
            form = review | {"id": id, "decision": "relevant" if is_relevant else "irrelevant"}
            response, times = measure_call(client.post, "/part/review-edit", data=form)
            page_times.append(times)
            if len(set(decisions.values())) == 2:
                peer_times.append(measure_call(rank_with_peer, matrix, decisions)[1])
    print(f"{len(rows):,} documents, {sum(decisions.values())} finds in {len(decisions)} decisions")
    table = [
        [name, *(f"{ms:.0f}" for ms in np.percentile(times, (50, 95, 100), axis=0).T.ravel())]
        for name, times in (
            ("Opening the review", [open_times]),
            ("A decision, with its write and HTML", page_times),
            ("scikit-learn's model step", peer_times or [[np.nan, np.nan]]),
        )
    ]
    data.print_table(["Milliseconds", "Median", "95%", "Max", "CPU median", "95%", "Max"], table)


if __name__ == "__main__":
    main()
