"""The corpora, queries and indexes of the speed benchmarks, each created on first use."""

import random
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec
import peers
import speed_corpora

lazy from websom import Document, Index

ROW_COLLECTIONS = ["20newsgroups", "arxiv", "synthetic"]
DEBIAN_COLLECTIONS = ["manuals", "dictionaries"]
COLLECTIONS = ROW_COLLECTIONS + DEBIAN_COLLECTIONS
TITLES = {
    "20newsgroups": "20 Newsgroups",
    "arxiv": "arXiv",
    "synthetic": "500,000 synthetic",
    "manuals": "Manuals",
    "dictionaries": "Dictionaries",
}
_SAMPLE_SIZE = 3000
_SENTENCE_PATTERN = re.compile(r"(?<=[.!?] )[A-Z][a-z]*(?:,? [A-Za-z]+){5,24}\.(?= |$)")


def shorten_title(title, rng):
    """Return a short query: the first 2 to 6 words of `title`."""
    return " ".join(title.split()[: rng.randint(2, 6)])


def create_once(path, create):
    """Return `path`, after `create(temporary_path)` and an atomic rename if it does not exist."""
    if not path.exists():
        temporary_path = path.with_name(f"{path.name}.partial")
        shutil.rmtree(temporary_path, ignore_errors=True)
        create(temporary_path)
        temporary_path.rename(path)
    return path


@dataclass
class Workspace:
    """The directories of one run.

    Attributes:
        data_directory: Holds the compressed collections.
        work_directory: Caches corpora, queries and the peers' indexes between runs.
        index_directory: Holds WEBSOM's indexes.
        collections: The names of the collections to measure.
    """

    data_directory: Path
    work_directory: Path
    index_directory: Path
    collections: list[str]

    def select_collections(self, names=ROW_COLLECTIONS):
        """Return those of `names` that this run measures."""
        return [name for name in names if name in self.collections]

    def get_default_collection(self):
        """Return the collection for the benchmarks that use only one."""
        return "arxiv" if "arxiv" in self.collections else self.collections[0]

    def prepare_source(self, name):
        """Return the path of the JSON Lines file of collection `name`."""
        return create_once(
            self.work_directory / f"{name}.jsonl",
            lambda path: speed_corpora.write_corpus(name, self.data_directory, path),
        )

    def get_index_path(self, name):
        return self.index_directory / f"{name}.index"

    def open_index(self, name):
        path = self.get_index_path(name)
        if Index.exists(path):
            return Index.open(path)
        source = self.prepare_source(name)
        if name == "manuals":
            source = speed_corpora.load_manual_pages(source)
        return Index.build(source, path)

    def iter_peer_documents(self, name):
        """Yield what a peer indexes: the passages of a Debian collection, or else documents."""
        source = self.prepare_source(name)
        if name == "manuals":
            return speed_corpora.iter_passages(speed_corpora.load_manual_pages(source))
        rows = speed_corpora.iter_documents(source)
        if name == "dictionaries":
            return speed_corpora.iter_passages(Document(**row) for row in rows)
        return rows

    def open_peer(self, peer_class, name):
        """Return the index of collection `name` by a class of `peers`."""

        def build_peer(path):
            path.mkdir()
            options = {"single_segment": True} if peer_class is peers.Tantivy else {}
            peer_class(self.iter_peer_documents(name), path, **options)

        path = self.work_directory / f"{name}.{peer_class.__name__.lower()}"
        return peer_class(None, create_once(path, build_peer))

    def load_sample(self, name):
        """Return 3,000 random documents or passages of collection `name`, and its `text_bytes`."""

        def write_sample(path):
            documents = list(self.iter_peer_documents(name))
            sample = {"documents": random.Random(1).sample(documents, _SAMPLE_SIZE)}
            sample["text_bytes"] = sum(len(peers.get_full_text(d).encode()) for d in documents)
            path.write_bytes(msgspec.json.encode(sample))

        path = create_once(self.work_directory / f"{name}.sample.json", write_sample)
        return msgspec.json.decode(path.read_bytes())

    def sample_arxiv_queries(self):
        """Return queries by type: the first words of arXiv titles, and entire abstracts."""
        documents, rng = self.load_sample("arxiv")["documents"][:300], random.Random(1)
        return {
            "short": [shorten_title(document["title"], rng) for document in documents],
            "paragraph": [document["text"] for document in documents[:50]],
        }

    def sample_short_queries(self, name):
        """Return distinct short queries from the titles of collection `name` itself."""
        documents, rng = self.load_sample(name)["documents"], random.Random(1)
        queries = (shorten_title(document["title"], rng) for document in documents)
        return list(dict.fromkeys(filter(None, queries)))

    def sample_sentences(self, name, count=200):
        """Return sentences of 6 to 25 words, each from another passage of collection `name`."""
        texts = (" ".join(row["text"].split()) for row in self.load_sample(name)["documents"])
        return [match[0] for text in texts if (match := _SENTENCE_PATTERN.search(text))][:count]

    def fill_cache(self):
        """Create everything that `work_directory` caches."""
        for name in self.collections:
            self.load_sample(name)
            for peer_class in peers.Tantivy, peers.Pisa, peers.Bm25s:
                self.open_peer(peer_class, name)
