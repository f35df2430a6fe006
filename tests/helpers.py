"""Synthetic documents, polling, and forked processes."""

import multiprocessing
import random
import time

from websom import Document

TOPICS = {
    "rivers": "otter beaver river stream bank fish trout willow reed heron pond swim dam burrow",
    "space": "rocket orbit launch planet moon satellite astronaut telescope comet crater gas probe",
    "baking": "flour dough oven yeast bread butter sugar knead crust loaf pastry bake recipe whisk",
    "money": "budget invoice tax salary expense loan interest account profit audit payment ledger",
    "music": "violin melody chord piano rhythm concert orchestra tempo singer drum harmony guitar",
    "health": "doctor physician patient clinic nurse fever medicine surgery vaccine therapy ward",
}
_SHARED_WORDS = "report morning people small large question example group week place"
_STOP_PHRASES = ["the", "of the", "and", "with a", "in", "for the"]


def make_documents(count, seed=0, topics=tuple(TOPICS)):
    """Documents that each draw on one topic's words. The metadata names the topic."""
    rng = random.Random(seed)
    documents = []
    for position in range(count):
        topic = topics[position % len(topics)]
        topic_words = rng.sample(TOPICS[topic].split(), 8)
        words = topic_words * 3 + _SHARED_WORDS.split()
        sentences = [
            " ".join(
                f"{rng.choice(_STOP_PHRASES)} {rng.choice(words)}" for _ in range(rng.randint(4, 7))
            )
            for _ in range(rng.randint(2, 5))
        ]
        documents.append(
            Document(
                f"d{seed}x{position:04}",
                " ".join(f"{sentence.capitalize()}." for sentence in sentences),
                f"{topic_words[0].title()} and {topic_words[1]}",
                {"topic": topic, "year": 2015 + position % 10},
            )
        )
    return documents


def wait_until(predicate, timeout=60):
    """Poll `predicate`, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"{predicate} was still false after {timeout} s"
        time.sleep(0.005)
    return value


def start_process(function):
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    return process


def wait_for_exit_code(process):
    process.join(60)
    return process.exitcode
