"""Time full builds from one JSON Lines file, each in a new process after a warm-up build."""

import tempfile
import warnings
from functools import partial
from itertools import islice
from pathlib import Path

import data
import peers
from measuring import get_peak_memory_mb, measure_subprocess_memory, run_in_subprocess, time_call
from speed_corpora import iter_documents
from speed_workspace import ROW_COLLECTIONS, TITLES

_WARM_UP_ROWS = 5000  # enough for UMAP to compile its approximate nearest neighbor search


def build_websom(source, output_directory):
    from websom import Index

    Index.build(source, output_directory, overwrite=True)


def build_bm25s(source, output_directory):
    peers.Bm25s(iter_documents(source), output_directory)


def build_tantivy(source, output_directory):
    output_directory.mkdir(exist_ok=True)
    peers.Tantivy(iter_documents(source), output_directory)


def build_umap(source, output_directory):
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from umap import UMAP

    warnings.simplefilter("ignore")
    tfidf = TfidfVectorizer(stop_words="english", min_df=2, sublinear_tf=True, dtype="float32")
    texts = map(peers.get_full_text, iter_documents(source))
    vectors = TruncatedSVD(128).fit_transform(tfidf.fit_transform(texts))
    UMAP(metric="cosine", compatibility_layout=False).fit(vectors)  # the faster layout


def run_warm_build(build, source, output_directory=None):
    """Return `build(source, output_directory)`, after a build of the first rows of `source`."""
    with tempfile.TemporaryDirectory() as temporary, source.open("rb") as lines:
        warm_up_source = Path(temporary, "warm-up.jsonl")
        warm_up_source.write_bytes(b"".join(islice(lines, _WARM_UP_ROWS)))
        build(warm_up_source, Path(temporary, "warm-up"))
        return build(source, output_directory or Path(temporary, "index"))


def _time_warm_build(build, source, output_directory):
    def time_build(*arguments):
        return time_call(partial(build, *arguments)), get_peak_memory_mb()

    return run_warm_build(time_build, source, output_directory)


def measure_build(build, source, output_directory=None):
    """Return the seconds, and the peak RSS in GB of all processes, including mapped files."""
    (seconds, main_process_mb), all_processes_mb = measure_subprocess_memory(
        partial(run_in_subprocess, _time_warm_build, build, source, output_directory)
    )
    return seconds, max(main_process_mb, all_processes_mb) / 1000


def compare_builds(workspace, names, peer_name, build_peer):
    """Print WEBSOM's builds beside a peer's. They replace the indexes in `workspace`."""
    rows = []
    for name in workspace.select_collections(names):
        source, index_path = workspace.prepare_source(name), workspace.get_index_path(name)
        seconds, memory_gb = measure_build(build_websom, source, index_path)
        peer_seconds, peer_memory_gb = measure_build(build_peer, source)
        index_bytes = sum(file.stat().st_size for file in index_path.rglob("*") if file.is_file())
        rows.append(
            [
                TITLES[name],
                f"{seconds:.1f} s, {memory_gb:.2f} GB",
                f"{peer_seconds:.1f} s, {peer_memory_gb:.2f} GB",
                data.format_ratio(peer_seconds / seconds, is_loss=peer_seconds < seconds),
                data.format_ratio(index_bytes / workspace.load_sample(name)["text_bytes"]),
            ]
        )
    data.print_table(["Build", "WEBSOM", peer_name, "Speed ratio", "Index / text"], rows)


def benchmark_builds(workspace):
    compare_builds(workspace, ROW_COLLECTIONS, "tantivy", build_tantivy)


def benchmark_bm25s_builds(workspace):
    compare_builds(workspace, ROW_COLLECTIONS, "bm25s", build_bm25s)


def benchmark_umap_builds(workspace):
    compare_builds(workspace, ["20newsgroups", "arxiv"], "UMAP", build_umap)
