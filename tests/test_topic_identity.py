"""Topic ids and given names through updates, retraining, overwriting and a rebuild."""

import json
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner
from helpers import make_documents

from websom import Index
from websom.cli import main
from websom.errors import InputError

OLD_SUBJECTS, NEW_SUBJECTS = ("rivers", "space", "baking"), ("money", "music", "health")
DOCUMENTS = make_documents(600)


@pytest.fixture
def copied_index(index, tmp_path):
    return Index.open(shutil.copytree(index.path, tmp_path / "index"))


def get_subject(index, topic):
    subjects = [index.get(id).metadata["topic"] for id in topic.members]
    return max(sorted(set(subjects)), key=subjects.count)


def name_by_subject(index):
    for topic in index.topics():
        index.rename_topic(topic.id, f"{get_subject(index, topic)} {topic.id}")


def list_named_topics(index):
    """Return the topics with a given name, each of which must still be about its subject."""
    ids = [topic_id for _, topic_id in index.get_topic_names() if topic_id is not None]
    topics = list(map(index.atlas().get_topic, ids))
    assert [t.label.split()[0] for t in topics] == [get_subject(index, t) for t in topics]
    return topics


def test_filters_restrict_sizes_members_and_children(build_index):
    index = build_index(make_documents(1200))
    topics = index.topics(where="year>=2023", exclude="otter")
    expected = {
        d.id
        for d in make_documents(1200)
        if d.metadata["year"] >= 2023 and "otter" not in f"{d.title} {d.text}".lower()
    }
    assert {id for topic in topics for id in topic.members} == expected
    for topic in topics:
        assert topic.size == len(topic.members) == sum(child.size for child in topic.children)
    child = topics[0].children[0]
    assert [topic.id for topic in index.topics(where={"_topic": child.id})] == [child.parent]
    assert index.topics(where="year>2030") == []


def test_a_name_is_seen_by_other_readers_and_can_be_removed(copied_index):
    reader = Index.open(copied_index.path)
    topic = reader.topics()[0]
    renamed = copied_index.rename_topic(topic.id, " Wetlands ")
    assert (renamed.label, renamed.generated_label) == ("Wetlands", topic.label)
    assert reader.topics()[0] == renamed and renamed.is_renamed
    copied_index.rename_topic(topic.id, "Marshes")
    assert reader.get_topic_names() == [("Marshes", topic.id)]
    assert copied_index.rename_topic(topic.id, None) == topic
    assert reader.get_topic_names() == []


@pytest.mark.parametrize(
    ("topic_id", "label"), [(999, "a"), ("3", "a"), (-1, "a"), (0, "a\nb"), (0, 5), (0, "a" * 201)]
)
def test_an_invalid_rename_is_refused(copied_index, topic_id, label):
    with pytest.raises(InputError, match=r"topic must|label must"):
        copied_index.rename_topic(topic_id, label)


def test_ids_and_names_survive_an_update_and_a_retraining(copied_index):
    name_by_subject(copied_index)
    before = {topic.id: set(topic.members) for topic in copied_index.topics()}
    copied_index.add(make_documents(60, seed=1))
    copied_index.compact()
    assert len(list_named_topics(copied_index)) == len(before)
    copied_index.retrain()
    named = list_named_topics(copied_index)
    assert len(named) >= 0.6 * len(before)
    for topic in named:
        assert topic.label.endswith(f" {topic.id}")
        assert 2 * len(before[topic.id] & set(topic.members)) > len(before[topic.id])
    for topic in copied_index.topics():
        assert topic.members == copied_index.topics(where={"_topic": topic.id})[0].members
        assert topic.is_renamed == (topic.id in before)


def test_names_survive_overwriting_with_the_same_texts_under_other_ids(copied_index):
    name_by_subject(copied_index)
    documents = [replace(document, id=f"moved/{document.id}") for document in DOCUMENTS]
    rebuilt = Index.build(documents, copied_index.path, overwrite=True)
    assert len(list_named_topics(rebuilt)) == len(rebuilt.topics()) == 16


def test_exported_names_find_their_topics_in_a_new_index(copied_index, build_index):
    name_by_subject(copied_index)
    exported = json.loads(json.dumps(copied_index.export_annotations()))
    exported["topic_names"]["edited"] = {"name": ["not", "a", "record"]}
    rebuilt = build_index(DOCUMENTS[:-6])
    rebuilt.import_annotations(exported)
    named = list_named_topics(rebuilt)
    assert len(named) >= 4 and len(rebuilt.get_topic_names()) == 16
    rebuilt.rename_topic(named[0].id, "Another name")
    assert len(rebuilt.get_topic_names()) == 16


@pytest.mark.parametrize("is_manifest_lost", [False, True])
def test_names_do_not_move_to_other_subjects_with_the_same_ids(build_index, is_manifest_lost):
    index = build_index(make_documents(18, topics=OLD_SUBJECTS))
    name_by_subject(index)
    old_ids = {topic.id for topic in index.topics()}
    if is_manifest_lost:
        (index.path / "manifest.json").write_text("{")
    index = Index.build(make_documents(18, topics=NEW_SUBJECTS), index.path, overwrite=True)
    assert [name.topic_id for name in index.get_topic_names()] == [None] * len(old_ids)
    assert not any(topic.is_renamed for topic in index.topics())
    if not is_manifest_lost:
        assert old_ids.isdisjoint(topic.id for topic in index.topics())
        with pytest.raises(InputError, match="topic 0 was dissolved"):
            index.rename_topic(0, "Late")

    index = Index.build(make_documents(18, topics=OLD_SUBJECTS), index.path, overwrite=True)
    assert len(list_named_topics(index)) == len(old_ids)


def test_commands_rename_and_list(copied_index):
    def run_command(*arguments):
        return CliRunner().invoke(main, [*arguments, "--index", str(copied_index.path)])

    topic = copied_index.topics(where="topic=space")[0]
    assert run_command("rename-topic", str(topic.id), "Orbits").exit_code == 0
    line = run_command("topics", "--where", "topic=space").stdout.splitlines()[0]
    assert line.split()[:3] == [str(topic.size), "Orbits", f"#{topic.id}"]
    names = json.loads(run_command("topic-names", "--json").stdout)
    assert names == {"names": [{"name": "Orbits", "topic": topic.id}]}
    assert (
        "no topic has or had the name 'Moons'"
        in run_command("topic-names", "--remove", "Moons").stderr
    )
    assert run_command("topic-names", "--remove", "Orbits").stdout == ""
