"""Load tests on loopback: many clients during updates, and searches beside a disruptive client.

Needs Linux's /proc.
"""

import http.client
import re
import shutil
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain, count, cycle, permutations
from pathlib import Path

import data
from server import (
    Client,
    create_parser,
    create_ui_requests,
    open_or_build_index,
    sample_documents,
    serve_index,
    start_server,
)

from websom import Document, Index

UI_REQUEST_INTERVAL = 50  # one request in this many is from the web UI; the others are searches
DOCS_PER_COMMIT = 20
DISRUPTIVE_REQUEST_COUNT = 32
DISRUPTIVE_CONNECTION_COUNT = 600
STOP_WORDS = ["the", "of", "and", "a", "in", "to"]


def get_anonymous_memory_mb(pid):
    """Return the RSS of process `pid`, excluding mapped files, which the kernel can evict."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def run_load_test(index, client_count, request_count):
    documents, queries, _ = sample_documents(index, 1000)
    ui_requests = list(chain(*create_ui_requests(index, documents[:15], queries[:15]).values()))
    latencies, errors, memory_by_decile, commit_count = [], [], defaultdict(list), 0

    def run_client(url, client_index):
        client = Client(url)
        for request_index in range(client_index, request_count, client_count):
            if request_index % UI_REQUEST_INTERVAL == 0:
                ui_index = request_index // UI_REQUEST_INTERVAL
                path, parameters = ui_requests[ui_index % len(ui_requests)]
            else:
                path, parameters = "api/search", {"q": queries[request_index % len(queries)]}
            try:
                latencies.append(client.time_request(path, **parameters)[0])
            except Exception as error:
                errors.append(error)

    with start_server(serve_index, index.path) as (url, pid):
        start = time.perf_counter()
        with ThreadPoolExecutor(client_count) as pool:
            futures = [pool.submit(run_client, url, n) for n in range(client_count)]
            while wait(futures, timeout=2).not_done:
                decile = len(latencies) * 10 // request_count
                memory_by_decile[decile].append(get_anonymous_memory_mb(pid))
                batch_start = commit_count * DOCS_PER_COMMIT % len(documents)
                index.add(
                    Document(f"new {original.id}", original.text, original.title, original.metadata)
                    for original in documents[batch_start : batch_start + DOCS_PER_COMMIT]
                )
                commit_count += 1
        seconds = time.perf_counter() - start

    latencies.sort()
    median_ms, p99_ms = latencies[len(latencies) // 2], latencies[len(latencies) * 99 // 100]
    print(f"{len(latencies):,} responses and {len(errors)} errors in {seconds:.0f} s")
    print(f"{commit_count} commits; median {median_ms:.0f} ms, p99 {p99_ms:.0f} ms")
    peaks = (f"{max(samples):.0f}" for samples in memory_by_decile.values())
    print("Peak MB in each tenth of the run:", *peaks)
    if errors:
        raise errors[0]


def create_expensive_requests(index):
    """Return, by name, a function from a sequence number to an uncached (path, parameters)."""
    documents, _, paragraphs = sample_documents(index, 200)
    query = " ".join(paragraphs)[:10_000]
    # Most documents hold all of these words and none holds the phrase, so each is scanned whole.
    phrases = [" ".join(words) for words in permutations(STOP_WORDS)]

    def create_filter(number):
        return {"exclude": [phrases[(number + offset) % len(phrases)] for offset in range(50)]}

    def create_page_request(number):
        page = {"q": query, "k": 1000, "doc": documents[0].id, "area": "cell:0", "tab": "filters"}
        return "", page | create_filter(number) | {"require": phrases[-50:]}

    return {
        "explain, k=1000, 10,000 characters": lambda _: (
            "api/search",
            {"q": query, "k": 1000, "explain": "true"},
        ),
        "50 phrases of stop words": lambda n: ("api/search", {"q": "a"} | create_filter(n)),
        "a cell's page, 100 such phrases": create_page_request,
        "topic members": lambda _: ("api/topics", {"members": "true"}),
        "whole export": lambda _: ("api/export", {}),
    }


def pause_downloads(url, stack):
    for _ in range(DISRUPTIVE_REQUEST_COUNT):
        client = Client(url)
        stack.enter_context(closing(client.connection))
        client.send_request("api/export")
        client.connection.getresponse()


def open_connections(url, stack, request_prefix=b""):
    for _ in range(DISRUPTIVE_CONNECTION_COUNT):
        connection = stack.enter_context(closing(Client(url).connection))
        connection.send(request_prefix)


def repeat_requests(url, stack, create_request):
    """Keep requests pending from several threads, until `stack` is closed."""
    is_stopped, numbers = threading.Event(), count(1)
    stack.callback(is_stopped.set)

    def run_client():
        client = Client(url)
        with suppress(OSError, http.client.HTTPException):  # the server is terminated at the end
            while not is_stopped.is_set():
                path, parameters = create_request(next(numbers))
                client.send_request(path, **parameters)
                response = client.connection.getresponse()
                while response.read(2**16):
                    pass
                is_stopped.wait(int(response.headers.get("Retry-After", 0)))

    for _ in range(DISRUPTIVE_REQUEST_COUNT):
        threading.Thread(target=run_client, daemon=True).start()


def run_stall_test(index, seconds):
    """Time searches for `seconds` beside each disruption, which comes from the same address."""
    queries, rows = cycle(sample_documents(index, 1000)[1]), []
    expensive_requests = create_expensive_requests(index)
    requests, connections = DISRUPTIVE_REQUEST_COUNT, DISRUPTIVE_CONNECTION_COUNT
    upload = b"POST /api/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nq="
    disruptions = {
        "nothing": (lambda *_: None, None),
        f"{requests} paused downloads": (pause_downloads, None),
        f"{connections} idle connections": (open_connections, None),
        f"{connections} unfinished uploads": (lambda *args: open_connections(*args, upload), None),
    }
    for name, create in expensive_requests.items():
        disruptions[f"{requests} x {name}"] = (
            partial(repeat_requests, create_request=create),
            create,
        )
    for name, (disrupt, create_request) in disruptions.items():
        with start_server(serve_index, index.path) as (url, pid), ExitStack() as stack:
            seconds_alone = ""
            if create_request:
                path, parameters = create_request(0)
                seconds_alone = f"{Client(url).time_request(path, **parameters)[0] / 1000:.2f}"
            disrupt(url, stack)
            client, latencies, deadline = Client(url), [], time.monotonic() + seconds
            while time.monotonic() < deadline:
                latencies.append(client.time_request("api/search", q=next(queries))[0])
            figures = statistics.median(latencies), max(latencies), get_anonymous_memory_mb(pid)
            rows.append([name, seconds_alone, *(f"{figure:.0f}" for figure in figures)])
    data.print_table(["Beside", "One alone, s", "Median search, ms", "Slowest, ms", "MB"], rows)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=5, help="for each disruption")
    parser.add_argument("--only", choices=["stalls", "clients"])
    arguments = parser.parse_args()
    with (
        open_or_build_index(arguments.data) as original,
        tempfile.TemporaryDirectory() as temporary,
    ):
        index = Index.open(shutil.copytree(original.path, Path(temporary, "index")))
        if arguments.only != "clients":
            run_stall_test(index, arguments.seconds)
        if arguments.only != "stalls":
            run_load_test(index, arguments.clients, arguments.requests)


if __name__ == "__main__":
    main()
