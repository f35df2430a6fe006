"""Deleted mail stays out of an index, and Maildir flags change nothing in it."""

import zipfile

import pytest

from websom import Index

MESSAGE_COUNT, CHANGED_COUNT = 40, 15


def make_message(number, header=""):
    return f"{header}From: ann@example.org\nSubject: Boiler {number}\n\nRepair number {number}.\n"


def write_mbox(path, headers):
    separator = "From ann@example.org Tue Mar  5 09:30:00 2024\n"
    messages = (make_message(number, header) for number, header in enumerate(headers))
    path.write_text("".join(f"{separator}{message}\n" for message in messages))


def get_changes(report):
    return report.added, report.changed, report.removed


@pytest.fixture
def maildir(tmp_path):
    for name in ("cur", "new", "tmp"):
        (tmp_path / "mail" / name).mkdir(parents=True)
    for number in range(MESSAGE_COUNT):
        (tmp_path / "mail" / "new" / f"m{number:02}.host").write_text(make_message(number))
    return tmp_path / "mail"


def set_flags(maildir, flags):
    for path in sorted((maildir / "new").iterdir())[:CHANGED_COUNT]:
        path.rename(maildir / "cur" / f"{path.name};2,{flags}")


def test_marked_messages_are_left_out_and_counted(tmp_path, build_index):
    deleted = ["X-Mozilla-Status: 0009", "X-Mozilla-Status2: 00200000", "X-Status: AD"]
    deleted += ["Status: ROD", "X-Evolution: 0000001a-0012", "X-Gmail-Labels: Opened,Trash"]
    kept = ["X-Mozilla-Status: 8001", "X-Mozilla-Status2: 00000008", "X-Status: AF"]
    kept += ["Status: Delivered", "X-Evolution: 00000002-0010", "X-Gmail-Labels: Trash bins"]
    write_mbox(tmp_path / "Inbox", [f"{header}\n" for header in kept + deleted])
    (tmp_path / "a.eml").write_text(make_message(20, "X-Mozilla-Status: 0008\n"))
    index = build_index(tmp_path)
    titles = {hit.title for hit in index.search("boiler", k=100, mode="words")}
    assert titles == {f"Boiler {number}" for number in range(len(kept))}
    assert [problem.cause for problem in index.report.problems] == [
        "6 messages marked as deleted by the mail client",
        "marked as deleted by the mail client",
    ]


@pytest.mark.parametrize("deleted_count", [CHANGED_COUNT, MESSAGE_COUNT])
def test_update_removes_messages_marked_in_an_mbox(tmp_path, build_index, deleted_count):
    write_mbox(tmp_path / "Inbox", ["X-Mozilla-Status: 0001\n"] * MESSAGE_COUNT)
    index = build_index(tmp_path)
    flags = [9] * deleted_count + [3] * (MESSAGE_COUNT - deleted_count)
    write_mbox(tmp_path / "Inbox", [f"X-Mozilla-Status: {flag:04}\n" for flag in flags])
    assert get_changes(index.update()) == (0, 0, deleted_count)


def test_update_removes_messages_flagged_as_trashed(maildir, build_index):
    index = build_index(maildir)
    set_flags(maildir, "ST")
    assert get_changes(index.update()) == (0, 0, CHANGED_COUNT)
    assert "m00.host" not in index


def test_marking_messages_as_read_changes_nothing(maildir, build_index):
    index = build_index(maildir)
    index.remove(["m00.host"])
    document = index.get("m01.host")
    set_flags(maildir, "RS")
    assert get_changes(index.update()) == (0, 0, 0)
    assert "m00.host" not in index
    assert index.get("m01.host") == document


def test_trashed_message_in_an_archive_is_left_out(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number, name in enumerate(["cur/a:2,S", "cur/b:2,T", "new/1700000000.M1.a.pl"]):
            archive.writestr(name, make_message(number))
        archive.writestr("new/boiler.txt", "The boiler is new.")
    index = Index.build(tmp_path / "a.zip", tmp_path / "index")
    ids = {hit.id for hit in index.search("boiler", mode="words")}
    assert ids == {"a.zip/cur/a:2,S", "a.zip/new/1700000000.M1.a.pl", "a.zip/new/boiler.txt"}
