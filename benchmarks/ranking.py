"""Ranking quality against the peers, with ablations, known-item searches and other languages."""

import itertools
import random
import sqlite3
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import data
import numpy as np
import peers
import regex
import Stemmer

from websom import Document, Index
from websom.analysis.stopwords import get_default_stop_words
from websom.evaluation.metrics import compute_metrics
from websom.evaluation.runs import RUN_DEPTH
from websom.maps import training, word_vectors
from websom.search import Searcher, SearchRequest
from websom.search.kernels.scoring_inputs import RankingConfig

MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"
MODES = "hybrid", "map", "words"
OTHER_COLLECTIONS = ["qmsum", "cosqa", "wands"]
# The fields of RankingConfig that each ablation sets to 0.
ABLATIONS = {
    "the word map": [
        "fingerprint_weight",
        "feedback_weight",
        "soft_match_weight",
        "hubness_penalty",
        "hybrid_candidate_limit",
    ],
    "the document map": ["hubness_penalty", "hybrid_candidate_limit"],
    "feedback": ["feedback_weight"],
    "the soft match": ["soft_match_weight"],
    "the lexical features": [
        "bigram_weight",
        "coverage_weight",
        "title_coverage_weight",
        "early_match_weight",
    ],
    "the best passage's share": ["passage_share"],
}
PARAMETER_GRID = {
    "b": (0.5, 0.6, 0.75),
    "burstiness_exponent": (0.0, 0.4),
    "fingerprint_weight": (0.1, 0.4),
    "feedback_weight": (0.5, 1.0),
    "feedback_temperature": (0.1, 0.2),
}


class CachedEncoder:
    """The sentence encoder MODEL_NAME, with its vectors cached in an SQLite file."""

    def __init__(self, path):
        self.database = sqlite3.connect(path, check_same_thread=False)
        self.database.execute("create table if not exists vectors (text primary key, vector)")
        self.model = None

    def encode(self, texts):
        if uncached := [text for text in set(texts) if self._load_vector(text) is None]:
            from sentence_transformers import SentenceTransformer

            self.model = self.model or SentenceTransformer(MODEL_NAME)
            rows = zip(uncached, map(np.ndarray.tobytes, self.model.encode(uncached)), strict=True)
            with self.database:
                self.database.executemany("insert into vectors values (?, ?)", rows)
        return np.array([self._load_vector(text) for text in texts])

    def _load_vector(self, text):
        row = self.database.execute("select vector from vectors where text = ?", [text]).fetchone()
        return np.frombuffer(row[0], np.float32) if row else None


def format_row_id(row):
    """Return an id that matches no query, since ids are searchable."""
    return f"row{row:07}"


def open_row_index(rows, path, **options):
    """Open the index at `path`, or build it from `rows` with ids from `format_row_id`."""
    if Index.exists(path):
        return Index.open(path, **options)
    documents = (
        Document(format_row_id(number), row["text"], row.get("title", ""))
        for number, row in enumerate(rows)
    )
    return Index.build(documents, path, **options)


class BenchmarkCollection:
    """A judged collection. A run maps each query id to its ranked (document id, score) pairs."""

    def __init__(self, directory, index_directory):
        self.directory, self.index_directory = directory, index_directory
        self.documents, self.queries, self.qrels = data.load_judged_collection(directory)
        self.ids = [document["id"] for document in self.documents]
        self.texts = [peers.get_full_text(document) for document in self.documents]

    def open_index(self, suffix="", **options):
        """Open the index named after the collection plus `suffix`, or build it with `options`."""
        path = self.index_directory / (self.directory.name + suffix)
        return open_row_index(self.documents, path, **options)

    def open_index_without_triplets(self):
        with (
            mock.patch.object(training, "CANDIDATE_MARGIN", 0),
            mock.patch.object(word_vectors, "TRIPLET_WEIGHT", 0),
        ):
            return self.open_index("-no-triplets")

    def run_queries(self, index, mode="hybrid", k=RUN_DEPTH, **ranking_options):
        """Return WEBSOM's run. `ranking_options` override the fields of RankingConfig."""
        default = index.get_searcher()
        searcher = Searcher(default.snapshot, default.encoder, RankingConfig(**ranking_options))
        results = searcher.search_many(SearchRequest("", k, mode), list(self.queries.values()))
        return {
            query_id: [(self.ids[int(hit.id.removeprefix("row"))], hit.score) for hit in hits]
            for query_id, hits in zip(self.queries, results, strict=True)
        }

    def convert_scores(self, score_matrix):
        """Return the run for a (query, document) matrix of scores."""
        return {
            query_id: [
                (self.ids[row], scores[row])
                for row in np.argsort(-scores)[:RUN_DEPTH]
                if scores[row] > 0
            ]
            for query_id, scores in zip(self.queries, score_matrix, strict=True)
        }

    def compute_ndcg(self, run):
        return compute_metrics(run, self.qrels)["ndcg@10"]

    def run_bm25s(self):
        bm25s = peers.Bm25s(self.documents, backend="numpy")
        return self.convert_scores(map(bm25s.compute_scores, self.queries.values()))

    def find_vocabulary_mismatches(self):
        """Return the relevant (query id, document id) pairs that share no stem."""
        doc_stems = dict(zip(self.ids, map(set, peers.stem_texts(self.texts)), strict=True))
        query_stems = peers.stem_texts(self.queries.values())
        return [
            (query_id, id)
            for query_id, stems in zip(self.queries, query_stems, strict=True)
            for id, relevance in self.qrels[query_id].items()
            if relevance > 0 and id in doc_stems and doc_stems[id].isdisjoint(stems)
        ]


def normalize_by_max(score_matrix):
    return score_matrix / score_matrix.max(axis=1, keepdims=True).clip(1e-9)


def iter_runs(collection, encoder):
    """Yield (name, run) for each system."""
    queries, texts = list(collection.queries.values()), collection.texts
    run_queries, convert_scores = collection.run_queries, collection.convert_scores
    with collection.open_index() as index:
        for mode in MODES:
            yield f"WEBSOM {mode}", run_queries(index, mode)
    yield "bm25s", collection.run_bm25s()
    tantivy = peers.Tantivy(collection.documents)
    tantivy_run = {
        query_id: tantivy.rank_documents(query, RUN_DEPTH)
        for query_id, query in collection.queries.items()
    }
    yield "tantivy", tantivy_run
    yield "LSI", convert_scores(peers.compute_lsi_scores(texts, queries))
    yield "WEBSOM of 1997", convert_scores(peers.compute_websom_1997_scores(texts, queries))
    if encoder:
        bm25s = peers.Bm25s(collection.documents, backend="numpy")
        bm25_scores = np.array([bm25s.compute_scores(query) for query in queries])
        cosines = encoder.encode(queries) @ encoder.encode([text[:20_000] for text in texts]).T
        fused_scores = normalize_by_max(cosines) + normalize_by_max(bm25_scores)
        yield "MiniLM", convert_scores(cosines)
        yield "MiniLM + bm25s", convert_scores(fused_scores)
        with collection.open_index("-minilm", encoder=encoder) as index:
            yield "WEBSOM hybrid + MiniLM", run_queries(index)


def compare_systems(collections, encoder):
    """Print nDCG@10 by collection, the mean metrics, and recall@100 under vocabulary mismatch."""
    metrics, mismatch_retrieved = defaultdict(list), defaultdict(list)
    for collection in collections.values():
        mismatches = collection.find_vocabulary_mismatches()
        for name, run in iter_runs(collection, encoder):
            metrics[name].append(list(compute_metrics(run, collection.qrels).values()))
            top_100 = {query_id: dict(hits[:100]) for query_id, hits in run.items()}
            mismatch_retrieved[name] += [id in top_100[query_id] for query_id, id in mismatches]
    data.print_table(
        ["Ranking", *collections, "nDCG@10", "MAP", "R@100", "No shared word"],
        [
            [name, *np.array(rows)[:, 0], *np.mean(rows, axis=0), np.mean(mismatch_retrieved[name])]
            for name, rows in metrics.items()
        ],
    )
    mismatch_count = len(mismatch_retrieved["bm25s"])
    print(f"{mismatch_count:,} relevant documents share no word with their query.\n")


def compute_top_metrics(collection, run):
    """Return nDCG@10 and recall@100."""
    metrics = compute_metrics(run, collection.qrels)
    return [metrics["ndcg@10"], metrics["recall@100"]]


def compare_on_other_collections(collections):
    rows = defaultdict(list)
    for collection in collections.values():
        with collection.open_index() as index:
            runs = {mode: collection.run_queries(index, mode, 100) for mode in MODES}
        for name, run in (runs | {"bm25s": collection.run_bm25s()}).items():
            rows[name] += compute_top_metrics(collection, run)
    header = [f"{name} {metric}" for name in collections for metric in ("nDCG@10", "R@100")]
    data.print_table(["Ranking", *header], [[name, *row] for name, row in rows.items()])


def iter_ablation_runs(collection):
    """Yield (name, run of the top 100) for the defaults and for each ablation."""
    with collection.open_index() as index:
        yield "hybrid", collection.run_queries(index, k=100)
        for name, fields in ABLATIONS.items():
            options = dict.fromkeys(fields, 0)
            yield f"without {name}", collection.run_queries(index, k=100, **options)
        with collection.open_index_without_triplets() as ablated_index:
            yield "without triplet context", collection.run_queries(ablated_index, k=100)
            yield "map", collection.run_queries(index, "map", 100)
            yield "map without triplet context", collection.run_queries(ablated_index, "map", 100)


def evaluate_ablations(collections, other_collections):
    """Print the mean metrics of `collections`, and nDCG@10 of each of `other_collections`."""
    metrics = defaultdict(list)
    for collection in (collections | other_collections).values():
        for name, run in iter_ablation_runs(collection):
            metrics[name].append(compute_top_metrics(collection, run))
    count = len(collections)
    rows = [
        [name, *np.mean(values[:count], axis=0), *(ndcg for ndcg, _ in values[count:])]
        for name, values in metrics.items()
    ]
    data.print_table(["Ranking", "The six", "The six, R@100", *other_collections], rows)


def evaluate_passages(collection):
    """Print how often the relevant document's passage has its midpoint in a relevant span."""
    queries = data.read_rows(collection.directory / "queries.jsonl")
    results = defaultdict(list)
    with collection.open_index() as index:
        for query in queries:
            spans = query["metadata"].get("spans")
            if not spans or query["_id"] not in collection.qrels:
                continue
            row = collection.ids.index(next(iter(collection.qrels[query["_id"]])))
            text_length = len(collection.documents[row]["text"])
            results["a random offset"].append(sum(b - a for a, b in spans) / text_length)
            for mode in MODES:
                hits = index.search(query["text"], len(index), mode)
                passages = [hit.passage for hit in hits if hit.id == format_row_id(row)]
                results[mode].append(
                    any(a <= (p.start + p.end) / 2 < b for p in passages for a, b in spans)
                )
    rows = [[name, len(values), np.mean(values)] for name, values in results.items()]
    data.print_table(["Passage chosen by", "Queries", "In a relevant span"], rows)


def cross_validate_parameters(collections):
    """Evaluate each collection with the grid point that is best on all the others."""
    grid_points = [
        dict(zip(PARAMETER_GRID, values, strict=True))
        for values in itertools.product(*PARAMETER_GRID.values())
    ]
    ndcg_rows = []
    for collection in collections.values():
        with collection.open_index() as index:
            runs = (collection.run_queries(index, k=10, **options) for options in grid_points)
            ndcg_rows.append([collection.compute_ndcg(run) for run in runs])
    ndcg = np.array(ndcg_rows)
    best_points = (ndcg.sum(axis=0) - ndcg).argmax(axis=1)
    held_out_ndcg = ndcg[np.arange(len(collections)), best_points]
    rows = [
        [name, str(grid_points[point]), score]
        for name, point, score in zip(collections, best_points, held_out_ndcg, strict=True)
    ]
    rows.append(["mean", "", held_out_ndcg.mean()])
    data.print_table(["Held out", "Selected on the others", "nDCG@10"], rows)


def iter_known_item_queries(collection):
    """Yield (query type, query, expected row): a unique title, or a word with a doc_freq of 1."""
    doc_stems = peers.stem_texts(collection.texts)
    doc_freqs = Counter(stem for stems in doc_stems for stem in set(stems))
    title_counts = Counter(document["title"] for document in collection.documents)
    for row in random.Random(0).sample(range(len(doc_stems)), 500):
        if (title := collection.documents[row]["title"]) and title_counts[title] == 1:
            yield "own title", title, row
        words = regex.findall(r"\b[a-z]{5,}\b", collection.texts[row])
        for word, stems in zip(words, peers.stem_texts(words), strict=True):
            if stems and doc_freqs[stems[0]] == 1:
                yield "rare word", word, row
                break


def evaluate_known_items(collections):
    is_first = defaultdict(list)
    for collection in collections.values():
        bm25s = peers.Bm25s(collection.documents, backend="numpy")
        with collection.open_index() as index:
            for query_type, query, row in iter_known_item_queries(collection):
                results = {"bm25s": bm25s.compute_scores(query).argmax() == row}
                for mode in ("hybrid", "words"):
                    ids = [hit.id for hit in index.search(query, 2, mode)]
                    results[mode] = ids[:1] == [format_row_id(row)]
                # A second BM25 hit has the word in another spelling, which is the same term.
                has_one_spelling = query_type == "rare word" and len(ids) < 2
                for name in [query_type, *["rare word, one spelling"] * has_one_spelling]:
                    for system, result in results.items():
                        is_first[name, system].append(result)
    systems, rows = ("hybrid", "words", "bm25s"), []
    for query_type in ("own title", "rare word", "rare word, one spelling"):
        success_rates = [np.mean(is_first[query_type, system]) for system in systems]
        rows.append([query_type, len(is_first[query_type, "bm25s"]), *success_rates])
    data.print_table(["Ranked first", "Queries", *systems], rows)


def analyze_for_bm25s(text, language):
    """Return stems without stop words, or for Chinese, Han unigrams and bigrams and other words."""
    if language == "chinese":
        tokens = regex.findall(r"\p{Han}+|[^\W\p{Han}]+", text.lower())
        han_tokens = [token for token in tokens if regex.match(r"\p{Han}", token)]
        bigrams = [a + b for token in han_tokens for a, b in itertools.pairwise(token)]
        other_tokens = [token for token in tokens if token not in han_tokens]
        return [*"".join(han_tokens), *bigrams, *other_tokens]
    stop_words = set(get_default_stop_words(language))
    words = [word for word in regex.findall(r"\w+", text.lower()) if word not in stop_words]
    return Stemmer.Stemmer(language).stemWords(words)


def evaluate_languages(data_directory, index_directory):
    import bm25s

    rows = []
    for code, language in {"de": "german", "hi": "hindi", "zh": "chinese"}.items():
        collection = BenchmarkCollection(data_directory / f"xquad-{code}", index_directory)
        peer = bm25s.BM25()
        doc_terms = [analyze_for_bm25s(text, language) for text in collection.texts]
        peer.index(doc_terms, show_progress=False)
        bm25_scores = [
            peer.get_scores(analyze_for_bm25s(query, language) or [""])
            for query in collection.queries.values()
        ]
        with collection.open_index() as index:
            runs = [collection.run_queries(index, mode, 10) for mode in ("hybrid", "words")]
            detected_language = index.info()["language"]
        runs.append(collection.convert_scores(bm25_scores))
        rows.append([f"xquad-{code}", detected_language, *map(collection.compute_ndcg, runs)])
    data.print_table(["nDCG@10", "Detected", "hybrid", "words", "bm25s, given the language"], rows)


def run_benchmarks(arguments, index_directory):
    six, others = (
        {name: BenchmarkCollection(arguments.data / name, index_directory) for name in names}
        for names in (arguments.collections, OTHER_COLLECTIONS)
    )
    if "compare" in arguments.only:
        compare_systems(six, arguments.model_cache and CachedEncoder(arguments.model_cache))
    if "others" in arguments.only:
        compare_on_other_collections(others)
    if "passages" in arguments.only:
        evaluate_passages(others["qmsum"])
    if "known-items" in arguments.only:
        evaluate_known_items(six)
    if "languages" in arguments.only:
        evaluate_languages(arguments.data, index_directory)
    if "ablations" in arguments.only:
        evaluate_ablations(six, others)
    if "leave-one-out" in arguments.only:
        cross_validate_parameters(six)


def main():
    benchmarks = [
        *("compare", "others", "passages", "known-items"),
        *("languages", "ablations", "leave-one-out"),
    ]
    parser = data.create_parser(__doc__)
    parser.add_argument("--only", choices=benchmarks, nargs="+", default=benchmarks)
    parser.add_argument(
        "--collections", nargs="+", default=data.ENGLISH_COLLECTIONS, help="to use for the six"
    )
    parser.add_argument(
        "--model-cache", type=Path, help=f"also run {MODEL_NAME}, caching its vectors in this file"
    )
    parser.add_argument(
        "--index-directory", type=Path, help="keep the indexes here, and reuse existing ones"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_benchmarks(arguments, arguments.index_directory or Path(temporary_directory))


if __name__ == "__main__":
    main()
