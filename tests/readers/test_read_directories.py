"""Directory traversal, path filters and archives."""

import os
import sys

import pytest
from read_results import read_directory, read_file, read_path, write_files
from sample_files import make_docx, make_pdf, make_tar, make_zip

from websom import InputError
from websom.readers import ReadOptions, list_files

PRIVATE_KEY = "-----BEGIN {0} KEY-----\n{1}\n-----END {0} KEY-----\n".format(
    "RSA PRIVATE", "c2VjcmV0" * 9
)
FILE_TREE = dict.fromkeys(
    ["a.txt", "b.MD", "old/c.txt", "old/deep/d.md", ".notes/e.txt", "f.py"], "text"
)
linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="requires Linux file names and links"
)


def test_default_skips_are_reported(tmp_path):
    skipped = {
        ".profile": "hidden",
        "id_ed25519": "private key",
        "server.pem": "private key",
        "~$draft.docx": "lock",
        "photo.JPG": "an image",
        "run.py": "code",
    }
    directories = {".git/HEAD": "hidden", "node_modules/a.md": "dependencies"}
    directories |= {"env/pyvenv.cfg": "dependencies", "other/websom-index": "WEBSOM index"}
    files = dict.fromkeys([*skipped, *directories, "kept.txt"], "text") | {
        "deploy": PRIVATE_KEY,
        "none.txt": "",
    }
    result = read_directory(tmp_path, files)
    expected = skipped | {name.partition("/")[0]: cause for name, cause in directories.items()}
    expected |= {"deploy": "private key", "none.txt": "empty"}
    assert result.single_document.id == "kept.txt"
    assert result.causes.keys() == expected.keys()
    assert [name for name in expected if expected[name] not in result.causes[name]] == []


def test_embedded_private_key_is_redacted(tmp_path):
    text = read_file(tmp_path, "a.md", f"Before\n{PRIVATE_KEY}after").single_document.text
    assert text.split() == ["Before", "[private", "key", "left", "out]", "after"]


def test_index_directory_is_not_listed(tmp_path):
    write_files(tmp_path, {"a.txt": "text", "index/b.txt": "text"})
    files, _ = list_files(tmp_path, ReadOptions(), tmp_path / "index")
    assert [file.name for file in files] == ["a.txt"]


@pytest.mark.parametrize("in_archive", [False, True])
@pytest.mark.parametrize(
    ("options", "expected_names"),
    [
        ({"include": "*.md"}, ["b.MD", "old/deep/d.md"]),
        ({"include": "old"}, ["old/c.txt", "old/deep/d.md"]),
        ({"include": "old/**/*.txt"}, ["old/c.txt"]),
        ({"include": ["*.py", ".notes"]}, [".notes/e.txt", "f.py"]),
        ({"exclude": ["deep/", "./a.*"]}, ["b.MD", "old/c.txt"]),
        ({"include": "*.txt", "exclude": "old"}, ["a.txt"]),
    ],
)
def test_include_and_exclude_patterns_select_files(tmp_path, options, expected_names, in_archive):
    if in_archive:
        ids = read_file(tmp_path, "t.zip", make_zip(FILE_TREE), **options).ids
    else:
        ids = read_directory(tmp_path, FILE_TREE, **options).ids
    assert sorted(id.removeprefix("t.zip/") for id in ids) == expected_names


@linux_only
def test_links_and_pipes_are_reported_and_not_followed(tmp_path):
    directory = write_files(tmp_path, {"secret.txt": "secret", "in/a.txt": "text"}) / "in"
    links = {"out.txt": "../secret.txt", "up": "..", "loop": ".", "b.txt": "a.txt", "broken": "x"}
    for name, target in links.items():
        (directory / name).symlink_to(target)
    os.mkfifo(directory / "pipe.txt")
    result = read_path(directory)
    assert result.single_document.id == "a.txt"
    assert result.causes.keys() == {*links, "pipe.txt"}
    assert result.causes["out.txt"] == "a link to a path outside the source directory"


@linux_only
def test_unusual_file_names_yield_unique_printable_ids(tmp_path):
    names = ["-rf.txt", "a b #1 [x] 100%.txt", "会议.txt", "x" * 240, "dot.", "a\\b.txt", "v1.2"]
    escaped = {"two\nlines": "two\\x0alines", "\x1b[2J": "\\x1b[2J", "caf\udce9": "caf\\xe9"}
    result = read_directory(tmp_path, dict.fromkeys([*names, *escaped, "caf\\xe9"], "some text"))
    assert len(set(result.ids)) == len(names) + len(escaped) + 1
    assert set(result.ids) > {*names, *escaped.values()}
    assert all((document.id + document.title).isprintable() for document in result.documents)


def test_missing_source_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        read_path(tmp_path / "nowhere")


@pytest.mark.parametrize(
    "options",
    [{"split": 0}, {"encoding": "base64"}, {"text": [1]}, {"id": "a", "drop": "a"}, {"title": 1}],
)
def test_invalid_read_option_raises_input_error(options):
    with pytest.raises(InputError):
        ReadOptions(**options)


@pytest.mark.parametrize(
    ("name", "make_archive"),
    [
        ("t.zip", make_zip),
        ("t.tgz", make_tar),
        ("t.tar", lambda members: make_tar(members, "w")),
        ("t.tar.xz", lambda members: make_tar(members, "w:xz")),
    ],
)
def test_archive_members_are_read_in_any_format(tmp_path, name, make_archive):
    members = {
        "./Gebühr.txt": "one",
        "../../up.pdf": make_pdf(["two"]),
        "/rows.csv": "id,text\n1,three\n",
        "in.zip": make_zip({"a.docx": make_docx(["four"])}),
        "__MACOSX/._a.txt": "junk",
    }
    result = read_file(tmp_path, name, make_archive(members), text="text")
    member_ids = ["Gebühr.txt", "up.pdf", "rows.csv#1", "in.zip/a.docx"]
    assert result.ids == [f"{name}/{member}" for member in member_ids]
    assert result.texts == ["one", "two", "three", "four"]
    assert {document.file for document in result.documents} == {name}
    assert list(tmp_path.iterdir()) == [tmp_path / name]
