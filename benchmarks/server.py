"""Time HTTP searches against a no-op route, the web UI's requests, and exports."""

import argparse
import http.client
import multiprocessing
import random
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import data
lazy from flask import Flask
lazy from waitress.server import create_server
lazy from websom.webui import Server

lazy from websom import Index
lazy from websom.explore import save_map

QUERY_COUNT = 1000


def create_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of the collections, or of an index")
    return parser


@contextmanager
def open_or_build_index(directory):
    """Yield the index in `directory`, or else a temporary one of the arXiv abstracts there."""
    if Index.exists(directory):
        yield Index.open(directory)
        return
    with tempfile.TemporaryDirectory() as temporary:
        yield Index.build(directory / "arxiv.jsonl.xz", temporary)


def serve_index(url_queue, index_path):
    server = Server(Index.open(index_path), port=0)
    url_queue.put(server.url)
    server.run()


def serve_noop_route(url_queue):
    app = Flask(__name__)
    app.add_url_rule("/api/search", "noop", lambda: "")
    server = create_server(app, host="127.0.0.1", port=0)
    url_queue.put(f"http://127.0.0.1:{server.effective_port}/")
    server.run()


@contextmanager
def start_server(serve, *arguments):
    """Run `serve(url_queue, *arguments)` in a subprocess, and yield its URL and process id."""
    context = multiprocessing.get_context("spawn")
    url_queue = context.Queue()
    process = context.Process(target=serve, args=(url_queue, *arguments), daemon=True)
    process.start()
    try:
        yield url_queue.get(timeout=300), process.pid
    finally:
        process.terminate()


class Client:
    """An HTTP client with one keep-alive connection."""

    def __init__(self, url):
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc)
        tokens = parse_qs(urlsplit(url).query).get("token")
        self.headers = {"Authorization": f"Bearer {tokens[0]}"} if tokens else {}

    def send_request(self, path, **parameters):
        """Send a GET request without reading the response."""
        target = f"/{path}?{urlencode(parameters, doseq=True)}"
        self.connection.request("GET", target, headers=self.headers)

    def time_request(self, path, **parameters):
        """Send a GET request, and return its latency in milliseconds and the response body."""
        start = time.perf_counter()
        self.send_request(path, **parameters)
        response = self.connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise RuntimeError(f"GET /{path} returned {response.status}: {body[:200]}")
        return (time.perf_counter() - start) * 1000, body


def sample_documents(index, count):
    """Return `count` random documents, a short query from each, and a paragraph from each."""
    rng = random.Random(0)
    documents = [index.get(id) for id in rng.choices(index.ids(), k=count)]
    short_queries = [
        " ".join((document.title or document.text).split()[: rng.randint(2, 6)])
        for document in documents
    ]
    paragraphs = [" ".join(document.text.split()[:100]) for document in documents]
    return documents, short_queries, paragraphs


def create_ui_requests(index, documents, queries):
    """Return sample requests, as (path, parameters), for each action in the web UI."""
    atlas, rng = index.atlas(), random.Random(0)
    rows, cols = atlas.shapes["documents"]
    positions = index.positions([document.id for document in documents]).tolist()
    count = len(documents)
    full_view = {"scale": 1000 / cols}
    lassos = [f"lasso:{x},{y},{x + cols / 4},{y},{x},{y + rows / 4}" for x, y in positions]
    cells = [f"cell:{rng.randrange(rows * cols)}" for _ in positions]
    requests = {
        "first page": [("", {})] * count,
        "results": [("part/results", {"q": query}) for query in queries],
        "reading pane": [
            ("part/reader", {"q": query, "doc": document.id})
            for document, query in zip(documents, queries, strict=True)
        ],
        "whole map": [("api/map", full_view)] * count,
        "map by similarity": [("api/map", full_view | {"near": query}) for query in queries],
        "map with titles": [
            ("api/map", {"box": f"{x - 2},{y - 1.5},{x + 2},{y + 1.5}", "scale": 400})
            for x, y in positions
        ],
        "word map": [("api/word-map", {"scale": 1000 / atlas.shapes["words"][1]})] * count,
        "cell": [("part/results", {"area": cell}) for cell in cells],
        "lasso": [("part/results", {"area": lasso}) for lasso in lassos],
        "topics": [("api/topics", {"level": 1})] * count,
        "facets": [("part/filters", {"area": f"topic:{topic.id}"}) for topic in index.topics()],
    }
    for field in atlas.field_names[:1]:
        requests["map by a field"] = [("api/map", full_view | {"colour": field})] * count
    return requests


def benchmark_searches(index, client):
    _, short_queries, paragraphs = sample_documents(index, QUERY_COUNT)
    cases = [("Short", short_queries, mode) for mode in ("hybrid", "map", "words")]
    cases.append(("Paragraph", paragraphs, "hybrid"))
    rows = []
    with start_server(serve_noop_route) as (url, _):
        noop_client = Client(url)
        for query_type, queries, mode in cases:
            latencies = {client: [], noop_client: []}
            # Batches alternate between the servers, so that machine noise affects both equally.
            for start in range(0, len(queries), 100):
                for target, target_latencies in latencies.items():
                    for query in queries[start : start + 100]:
                        latency, _ = target.time_request("api/search", q=query, mode=mode)
                        target_latencies.append(latency)
            search_ms, noop_ms = map(statistics.median, latencies.values())
            cells = (f"{value:.2f}" for value in (search_ms, noop_ms, search_ms / noop_ms))
            rows.append([f"{query_type}, `{mode}`", *cells])
    data.print_table(["Over HTTP, median ms", "Search", "No-op route", "Ratio"], rows)


def benchmark_workspace_searches(workspace):
    index = workspace.open_index(workspace.get_default_collection())
    with start_server(serve_index, index.path) as (url, _):
        benchmark_searches(index, Client(url))


def benchmark_views(index, client):
    documents, queries, _ = sample_documents(index, 15)
    rows = []
    for name, requests in create_ui_requests(index, documents, queries).items():
        responses = [client.time_request(path, **parameters) for path, parameters in requests]
        latencies, bodies = zip(*responses, strict=True)
        max_kb = max(map(len, bodies)) // 1000
        rows.append([name, f"{statistics.median(latencies):.1f}", f"{max(latencies):.0f}", max_kb])
    data.print_table(["Request", "Median, ms", "Slowest, ms", "Largest, KB"], rows)


def benchmark_exports(index, client):
    topic, rows = index.topics()[0], []
    for format in ("csv", "jsonl"):
        latency, body = client.time_request("api/export", format=format, area=f"topic:{topic.id}")
        rows.append([f"{topic.size:,} documents as {format}", latency / 1000, len(body) / 1e6])
    with tempfile.TemporaryDirectory() as directory:
        for path in (Path(directory, f"map.{format}") for format in ("png", "svg", "html")):
            start = time.perf_counter()
            save_map(Index.open(index.path).atlas(), path)
            rows.append([path.name, time.perf_counter() - start, path.stat().st_size / 1e6])
    data.print_table(["Export", "s", "MB"], rows)


BENCHMARKS = {
    "searches": benchmark_searches,
    "views": benchmark_views,
    "exports": benchmark_exports,
}


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=BENCHMARKS)
    arguments = parser.parse_args()
    with (
        open_or_build_index(arguments.data) as index,
        start_server(serve_index, index.path) as (url, _),
    ):
        print(f"{len(index):,} documents\n")
        for name in arguments.only:
            BENCHMARKS[name](index, Client(url))


if __name__ == "__main__":
    main()
