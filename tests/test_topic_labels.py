"""Labels are whole phrases, cover their region, and say nothing twice."""

import random
from dataclasses import replace

import numpy as np
import pytest
from helpers import TOPICS, make_documents

from websom import Document
from websom.maps.clustering import Graph, cluster_hierarchically, refine_clusters
from websom.maps.keywords import is_repetition
from websom.maps.phrases import Phrase

ENGLISH_TEMPLATES = (
    "We study {} in the {}.",
    "A survey of {}, with an efficient {}.",
    "The {} is of use for the efficient {}.",
)


def build_subjects(build_index, templates, subjects, **options):
    """Index 60 documents for each (phrase, its related words)."""
    rng = random.Random(0)
    documents = [
        Document(
            f"{phrase} {number}",
            " ".join(template.format(phrase, rng.choice(words.split())) for template in templates),
        )
        for phrase, words in subjects.items()
        for number in range(60)
    ]
    return build_index(documents, **options)


@pytest.mark.parametrize(
    ("language", "templates", "subjects"),
    [
        (
            "english",
            ENGLISH_TEMPLATES,
            {
                "retrieval-augmented generation": "index corpus query passage reader",
                "virtual try-on": "garment sleeve fabric mirror shirt",
                "large language models": "prompt token decoder chat vocabulary",
                "Bank of England": "pound inflation gilt governor bond",
            },
        ),
        (
            "french",
            ("Voici le {} et la {}.", "Sur le {}, une {}.", "Un {} pour la {}."),
            {
                "système de fichiers": "partition racine journalisation capacité écriture",
                "courrier électronique": "boîte adresse signature réponse pièce",
            },
        ),
        (
            "chinese",
            ("{}的{}。", "{}，{}。", "{}和{}。"),
            {"电子邮件": "地址 附件 签名 回复 信箱", "虚拟机": "内存 磁盘 快照 宿主 镜像"},
        ),
    ],
)
def test_labels_are_whole_phrases_of_live_documents(build_index, language, templates, subjects):
    index = build_subjects(build_index, templates, subjects, language=language)
    topics = index.topics()
    labels = [set(topic.label.split(", ")) for topic in topics]
    assert set(subjects) <= set().union(*labels)
    whole_phrases = {*subjects, *" ".join(subjects.values()).split()}
    for topic, phrases in zip(topics, labels, strict=True):
        assert all(any(whole in phrase for whole in whole_phrases) for phrase in phrases)
        for phrase in phrases & set(subjects):
            assert any(id.startswith(phrase) for id in topic.members)

    removed = next(iter(subjects))
    index.add(Document("last", f"{removed}."))
    index.remove([f"{removed} {number}" for number in range(60)])
    index.remove("last")
    assert removed not in "\n".join(index.get_searcher().snapshot.regions.keywords.to_list())


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("AI", "artificial intelligence", True),
        ("LLMs", "large language models", True),
        ("MLLMs", "LLM", True),
        ("retrieval-augmented generation", "RAG", True),
        ("CoT", "chain of thought", True),
        ("Israel", "Israeli", True),
        ("sale", "forsale", True),
        ("top", "top-up", True),
        ("сеть", "сети", True),
        ("transfer", "transaction", False),
        ("car", "card", False),
        ("ATM", "cash withdrawal", False),
    ],
)
def test_repetition(first, second, expected):
    a, b = Phrase(0, first, [0]), Phrase(1, second, [1])
    assert is_repetition(a, b) == is_repetition(b, a) == expected


def test_labels_cover_their_documents_and_differ(index):
    topics = index.topics()
    assert len({frozenset(topic.label.split(", ")) for topic in topics}) == len(topics)
    for topic in topics:
        phrases = topic.label.split(", ")
        uncovered = index.topics(where={"_topic": topic.id}, exclude=phrases)
        assert sum(rest.size for rest in uncovered) <= 0.35 * topic.size
        assert topic.keywords[: len(phrases)] == phrases


def test_a_heading_in_capitals_is_no_keyword(build_index):
    documents = [
        replace(d, text=f"{d.text} MAIN OUTCOME MEASURES: {d.title} (NASA).")
        if d.metadata["topic"] == "space"
        else d
        for d in make_documents(300)
    ]
    keywords = " ".join(" ".join(topic.keywords) for topic in build_index(documents).topics())
    assert "NASA" in keywords and not {"MAIN", "OUTCOME", "MEASURES"} & set(keywords.split())


def test_a_subtopic_names_its_context(build_index):
    rng = random.Random(0)
    states = "pending", "declined", "reverted", "duplicate", "cancelled", "missing", "delayed"
    nouns = " ".join(TOPICS.values()).split()[:16]
    documents = [
        Document(str(number), f"The {noun}: {rng.choice(states)}. My {noun}, {number}.")
        for number, noun in enumerate(nouns * 100)
    ]
    subtopics = build_index(documents, map_size=(20, 20)).topics(1)
    assert sum(not set(t.label.split(", ")).isdisjoint(nouns) for t in subtopics) >= 0.9 * len(
        subtopics
    )


@pytest.mark.parametrize("seed", range(5))
def test_refined_clusters_of_a_path_are_intervals(seed):
    sums = np.random.default_rng(seed).normal(size=(40, 3)).astype(np.float32)
    graph = Graph(sums, np.column_stack([np.arange(39), np.arange(1, 40)]))
    (merged,) = cluster_hierarchically(graph, [4])
    for labels in merged, refine_clusters(graph, merged, 4):
        assert len(set(labels)) == 4 and np.count_nonzero(np.diff(labels)) == 3
