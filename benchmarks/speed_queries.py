"""Time text searches against the peers on one thread, and `search_many` on all cores."""

from functools import partial

import data
import peers
from measuring import call_for_each, time_batches
from speed_workspace import DEBIAN_COLLECTIONS, TITLES

_MODES = "words", "hybrid", "map"
_MODE_HEADERS = [f"`{mode}`" for mode in _MODES]
_PEER_HEADERS = "bm25s", "tantivy", "PISA"
_ROUND_COUNT = 5
_PISA_FINALIST_COUNT = 2


def search_ids(index, mode, query):
    return [hit.id for hit in index.search(query, 10, mode)]


def search_passage_ids(index, query):
    return [(hit.id, hit.passage_number) for hit in index.search_passages(query, 10)]


def open_peers(workspace, name):
    return [workspace.open_peer(peer, name) for peer in (peers.Bm25s, peers.Tantivy, peers.Pisa)]


def time_against_peers(opened_peers, searches, queries):
    """Return the microseconds per query of the peers and of `searches`, and PISA's algorithm.

    PISA's two fastest algorithms on a quarter of `queries` are timed, and the faster one counts.
    """
    bm25s, tantivy, pisa = opened_peers
    trial_timings = time_batches(pisa.searches.values(), queries[::4], round_count=2)
    finalists = sorted(zip(trial_timings, pisa.searches, strict=True))[:_PISA_FINALIST_COUNT]
    algorithms = [algorithm for _, algorithm in finalists]
    functions = [pisa.searches[algorithm] for algorithm in algorithms]
    for search in bm25s.search_ids, tantivy.search_addresses, *searches:
        functions.append(partial(call_for_each, search))
    timings = time_batches(functions, queries, _ROUND_COUNT)
    pisa_timing, algorithm = min(zip(timings, algorithms, strict=False))
    bm25s_timing, tantivy_timing, *websom_timings = timings[len(algorithms) :]
    return [bm25s_timing, tantivy_timing, pisa_timing], websom_timings, algorithm


def format_timings(peer_timings, websom_timings):
    """Return the table cells. Those of WEBSOM have the speed ratio to the fastest peer."""
    cells = [f"{timing:,.0f}" for timing in peer_timings]
    for timing in websom_timings:
        ratio = min(peer_timings) / timing
        cells.append(f"{timing:,.0f} ({data.format_ratio(ratio, is_loss=ratio < 1)})")
    return cells


def benchmark_top_10(workspace):
    rows, queries_by_type = [], workspace.sample_arxiv_queries()
    for name in workspace.select_collections():
        index, opened_peers = workspace.open_index(name), open_peers(workspace, name)
        searches = [partial(search_ids, index, mode) for mode in _MODES]
        for query_type, queries in queries_by_type.items():
            *timings, algorithm = time_against_peers(opened_peers, searches, queries)
            rows.append([f"{TITLES[name]}, {query_type}", *format_timings(*timings), algorithm])
    data.print_table(["Top 10, µs", *_PEER_HEADERS, *_MODE_HEADERS, "PISA's algorithm"], rows)


def benchmark_sentences(workspace):
    """Search the Debian collections for sentences. The peers index WEBSOM's passages."""
    rows = []
    for name in workspace.select_collections(DEBIAN_COLLECTIONS):
        index = workspace.open_index(name)
        searches = [partial(search_ids, index, mode) for mode in _MODES[:2]]
        searches.append(partial(search_passage_ids, index))
        peer_timings, timings, _ = time_against_peers(
            open_peers(workspace, name), searches, workspace.sample_sentences(name)
        )
        over_tantivy = ", ".join(f"{timing / peer_timings[1]:.2f}" for timing in timings)
        rows.append([TITLES[name], *format_timings(peer_timings, timings), over_tantivy])
    header = ["A sentence, µs", *_PEER_HEADERS, *_MODE_HEADERS[:2], "`search_passages`"]
    data.print_table([*header, "Their times over tantivy's"], rows)


def measure_batch_speedup(index, mode, queries):
    """Return how many times faster `search_many` is than a loop over `search`."""
    functions = [
        lambda batch: [index.search(query, 10, mode) for query in batch],
        partial(index.search_many, mode=mode),
    ]
    loop_timing, batch_timing = time_batches(functions, queries * 3, _ROUND_COUNT)
    return loop_timing / batch_timing


def benchmark_search_many(workspace):
    rows, queries_by_type = [], workspace.sample_arxiv_queries()
    for name in workspace.select_collections():
        index = workspace.open_index(name)
        for query_type, queries in queries_by_type.items():
            speedups = (measure_batch_speedup(index, mode, queries) for mode in _MODES)
            cells = [data.format_ratio(speedup, is_loss=speedup < 1) for speedup in speedups]
            rows.append([f"{TITLES[name]}, {query_type}", *cells])
    data.print_table(["Speedup of `search_many`", *_MODE_HEADERS], rows)
