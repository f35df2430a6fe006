"""Compare `search_vector` with faiss at equal recall, on one thread."""

import time
from functools import partial

import data
import numpy as np
from measuring import time_per_item
from speed_queries import search_ids

lazy from websom.search import Searcher, SearchRequest
lazy from websom.search.kernels.scoring_inputs import RankingConfig

_TARGET_RECALL = 0.95


def compute_recall(results, expected_results):
    return np.mean(
        [
            len({*result} & {*expected}) / len(expected)
            for result, expected in zip(results, expected_results, strict=True)
            if len(expected)
        ]
    )


def tune_search(configure_search, settings, query_vectors, exact_top_10):
    """Return the first of `settings` that reaches the target recall, its recall and its latency.

    `configure_search(setting)` returns a function from a query vector to doc ids.
    """
    for setting in settings:
        search = configure_search(setting)
        recall = compute_recall(map(search, query_vectors), exact_top_10)
        if recall >= _TARGET_RECALL:
            break
    return setting, recall, f"{time_per_item(search, query_vectors):.0f}"


def configure_websom(index, candidates):
    return lambda vector: [hit.doc_id for hit in index.search_vector(vector, candidates=candidates)]


def configure_faiss(faiss_index, setting):
    if hasattr(faiss_index, "hnsw"):
        faiss_index.hnsw.efSearch = setting
    else:
        faiss_index.nprobe = setting
    return lambda vector: faiss_index.search(vector[None], 10)[1][0]


def measure_map_recall(index, queries):
    """Return the recall of the top 10 in `map` mode, relative to an exhaustive scan."""
    default_results = [search_ids(index, "map", query) for query in queries]
    config = RankingConfig(map_candidate_limit=len(index))
    searcher = Searcher(index.get_searcher().snapshot, None, config)
    exact_results = [
        [hit.id for hit in searcher.search(SearchRequest(query, mode="map"))] for query in queries
    ]
    return compute_recall(default_results, exact_results)


def benchmark_vector_search(workspace):
    """Compare with faiss, each at the cheapest setting that reaches the target recall@10."""
    import faiss

    faiss.omp_set_num_threads(1)
    index = workspace.open_index("arxiv")
    doc_vectors = index.get_searcher().snapshot.get_vectors(np.arange(len(index)))
    documents = workspace.load_sample("arxiv")["documents"][-300:]
    query_vectors = index.embed([" ".join(row["text"].split()[:60]) for row in documents])
    exact_top_10 = np.argsort(-query_vectors @ doc_vectors.T)[:, :10]
    tune = partial(tune_search, query_vectors=query_vectors, exact_top_10=exact_top_10)

    configure = partial(configure_websom, index)
    rows = [
        ["WEBSOM, default", *tune(configure, [RankingConfig().map_candidate_limit]), ""],
        ["WEBSOM, tuned", *tune(configure, range(200, 20_000, 100)), ""],
    ]
    for spec in ("IVF1024,Flat", "IVF1024,SQ8", "HNSW32"):
        faiss_index = faiss.index_factory(doc_vectors.shape[1], spec, faiss.METRIC_INNER_PRODUCT)
        start = time.perf_counter()
        faiss_index.train(doc_vectors)
        faiss_index.add(doc_vectors)
        build_seconds = time.perf_counter() - start
        cells = tune(partial(configure_faiss, faiss_index), range(2, 400, 2))
        rows.append([f"faiss {spec}", *cells, f"{build_seconds:.1f} s"])
    data.print_table(["search_vector on arXiv", "Setting", "Recall", "µs", "Build"], rows)

    recall = measure_map_recall(index, workspace.sample_arxiv_queries()["short"])
    print(f"Recall@10 of map mode against an exhaustive scan, for short queries: {recall:.1%}\n")
