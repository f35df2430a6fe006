"""Corrupt, encrypted and malicious files, and the isolation of parser processes."""

import bz2
import gzip
import json
import os
import pickle
import random
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from read_results import ReadResult, read_directory, read_file, read_path, write_files
from sample_files import (
    make_docx,
    make_epub,
    make_jsonl,
    make_mail,
    make_mbox,
    make_odt,
    make_parquet,
    make_pdf,
    make_pptx,
    make_tar,
    make_workbook,
    make_zip,
)

from websom.readers import (
    Problem,
    ProblemReason,
    ReadOptions,
    limits,
    list_files,
    plan_splits,
    read_splits,
)

OLE_CONTENT = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
ROWS = [{"id": "a", "text": "otters live in the river"}]
VALID_FILES = {
    "pdf": make_pdf(["otters"]),
    "docx": make_docx(["otters"]),
    "pptx": make_pptx(["otters"]),
    "odt": make_odt("<text:p>otters</text:p>"),
    "epub": make_epub(["otters"]),
    "xlsx": make_workbook({"A": [["id", "text"], ["a", "otters"]]}),
    "parquet": make_parquet(ROWS),
    "zip": make_zip({"a.txt": "otters"}),
    "tgz": make_tar({"a.txt": "otters"}),
    "jsonl.gz": gzip.compress(make_jsonl(ROWS).encode()),
    "json": json.dumps(ROWS).encode(),
}
# It deliberately has no __main__ guard.
SCRIPT = """
import json
from pathlib import Path
from websom.readers import Problem, ReadOptions, limits, list_files, plan_splits, read_splits
{}
files, _ = list_files(Path("files"), ReadOptions())
splits = [split for file in files for split in plan_splits(file, ReadOptions(), False, 1 << 30)]
items = list(read_splits(splits))
ids = [item.id for item in items if hasattr(item, "id")]
print(json.dumps([ids, [item for item in items if type(item) is Problem]]))
"""


def run_script(directory, files, setup=""):
    write_files(directory / "files", files)
    write_files(directory, {"script.py": SCRIPT.format(setup)})
    command = [sys.executable, "script.py"]
    process = subprocess.run(command, cwd=directory, capture_output=True, timeout=300, check=True)
    ids, problems = json.loads(process.stdout)
    return ids, {name: cause for name, cause, _ in problems}


def test_truncated_files_are_reported_and_others_are_read(tmp_path):
    files = {f"truncated.{suffix}": data[: len(data) // 2] for suffix, data in VALID_FILES.items()}
    result = read_directory(tmp_path, files | {"good.txt": "text"})
    assert result.ids == ["good.txt"]
    assert {problem.file for problem in result.problems if problem.failed} == files.keys()


def test_each_corrupted_file_yields_a_document_or_a_problem(tmp_path):
    rng, files = random.Random(0), {}
    for suffix, data in VALID_FILES.items():
        for number in range(15):
            files[f"{number}.{suffix}"] = damaged = bytearray(data)
            for _ in range(1 + number):
                damaged[rng.randrange(len(data))] = rng.randrange(256)
    result = read_directory(tmp_path, files)
    assert {document.file for document in result.documents} | result.causes.keys() == files.keys()


def test_corrupt_tar_header_is_not_treated_as_the_end(tmp_path):
    content = make_tar({"a.txt": "one", "b.txt": "two"}, "w").replace(b"b.txt", b"B.txt")
    result = read_file(tmp_path, "a.tar", content)
    assert (result.texts, result.causes) == (
        ["one"],
        {"a.tar": "damaged: bad checksum at byte 1,024"},
    )


def make_encrypted_zip():
    data = bytearray(make_zip({"a.txt": "otters"}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    return data


EPUB_ENCRYPTION = {"META-INF/encryption.xml": '<a><CipherReference URI="b/part%200001.xhtml"/></a>'}
UNREADABLE_FILES = {
    "encrypted.pdf": (make_pdf(["otters"], password="secret"), "encrypted"),
    "scan.pdf": (make_pdf([None]), "scanned"),
    "encrypted.docx": (OLE_CONTENT, "encrypted"),
    "encrypted.odt": (make_zip({"META-INF/manifest.xml": "<encryption-data/>"}), "encrypted"),
    "encrypted.epub": (make_epub(["a"], extra_members=EPUB_ENCRYPTION), "encrypted"),
    "encrypted.zip": (make_encrypted_zip(), "a.txt: encrypted"),
    "old.doc": (OLE_CONTENT, "damaged"),
    "flat.fodt": ('<?xml version="1.0"?><document/>', "save it as ODT"),
    "page.pdf": ("<html>Not found</html>", "not a valid PDF"),
    "noise.dat": (random.Random(0).randbytes(5000), "not a known format"),
    "blank.txt": (" \n\n", "no text"),
}


@pytest.mark.parametrize("name", UNREADABLE_FILES)
def test_unreadable_file_reports_its_cause(tmp_path, name):
    content, expected_cause = UNREADABLE_FILES[name]
    result = read_file(tmp_path, name, content)
    assert not result.documents
    assert expected_cause in result.causes[name]


def test_file_deleted_after_listing_is_reported(tmp_path):
    (file,), _ = list_files(write_files(tmp_path, {"a.txt": "text"}), ReadOptions())
    (tmp_path / "a.txt").unlink()
    result = ReadResult.from_items(read_splits(plan_splits(file, ReadOptions(), False, 100)))
    assert result.causes["a.txt"].startswith("cannot be read")


def test_external_xml_entities_are_not_resolved(tmp_path):
    secret = write_files(tmp_path, {"secret.txt": "classified"}) / "secret.txt"
    part = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{secret.as_uri()}">]><d><p><t>open &e;</t></p></d>'
    assert read_file(tmp_path, "a.docx", make_zip({"word/document.xml": part})).texts == ["open"]


FAULTY_LIBRARY = """
import os, re
remove_pict_groups = str
def rtf_to_text(text, errors):
    if "crash" in text:
        os.abort()
    if "hang" in text:
        re.match("(a+)+b", "a" * 99)  # holds the GIL, as a stuck C library does
    print("noise")
    return text
"""


def test_parser_crash_or_timeout_affects_only_its_file(tmp_path):
    write_files(tmp_path, {"striprtf/__init__.py": "", "striprtf/striprtf.py": FAULTY_LIBRARY})
    members = {"1.rtf": "fine", "2.rtf": "crash", "3.rtf": "fine"}
    messages = [make_mail("A", "Text", attachments={"a.rtf": b"crash"}), make_mail("B", "Text")]
    files = members | {"4.rtf": "hang", "5.zip": make_zip(members), "6.mbox": make_mbox(messages)}
    ids, causes = run_script(tmp_path, files, "limits.BASE_PARSER_TIMEOUT_SECONDS = 3")
    assert ids[:4] == ["1.rtf", "3.rtf", "5.zip/1.rtf", "5.zip/3.rtf"]
    assert len(ids) == 6
    assert causes["2.rtf"].startswith("its parser crashed")
    assert causes["4.rtf"] == "its parser timed out"
    assert causes["5.zip"].startswith("2.rtf: its parser crashed")
    assert "a.rtf: its parser crashed" in causes["6.mbox"]


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux resource limits")
def test_decompression_bombs_are_rejected_within_resource_limits(tmp_path):
    block = b"a" * (8 * limits.MB)
    gzip_bomb = gzip.compress(block) * 500
    header = tarfile.TarInfo("a.txt")
    header.size = len(block) * 500
    forged_size_zip = bytearray(make_zip({"word/document.xml": block}))
    size_offset = forged_size_zip.index(b"PK\x01\x02") + 24
    forged_size_zip[size_offset : size_offset + 4] = (4_000_000_000).to_bytes(4, "little")
    nested = b"text"
    for name in ["a.txt"] + ["a.zip"] * 9:
        nested = make_zip({name: nested})
    wide = make_zip({"a.bin": block})
    files = {
        "a.txt.gz": gzip_bomb,
        "line.jsonl.gz": gzip_bomb,
        "blank.jsonl.gz": gzip.compress(b"\n" * len(block)) * 20,
        "a.csv.bz2": bz2.compress(block) * 500,
        "a.tgz": gzip.compress(header.tobuf()) + gzip_bomb,
        "twice.zip": make_zip({"a.txt.gz": gzip_bomb}),
        "wide.zip": make_zip(
            {f"{n}.zip": wide for n in range(3)} | {"b.zip": bytes(forged_size_zip)}
        ),
        **dict.fromkeys(("a.zip", "a.docx", "a.xlsx"), forged_size_zip),
        "deep.zip": nested,
    }
    write_files(tmp_path / "files", {"huge.txt": "text " * 999})
    os.truncate(tmp_path / "files/huge.txt", limits.MAX_TEXT_BYTES + 1)
    set_limits = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2); "
        "resource.setrlimit(resource.RLIMIT_CPU, (30, 30))"
    )
    ids, causes = run_script(tmp_path, files | {"good.txt": "text"}, set_limits)
    assert ids == ["good.txt"]
    assert causes.keys() == {*files, "huge.txt"}
    assert "inside more than 4 archives" in causes.pop("deep.zip")
    assert [cause for cause in causes.values() if " MB" not in cause] == []


def test_concurrent_reads_succeed_after_a_cancelled_read(tmp_path):
    write_files(tmp_path, {f"{n:03}.txt": f"text {n}" for n in range(200)})
    files, _ = list_files(tmp_path, ReadOptions())
    splits = [split for file in files for split in plan_splits(file, ReadOptions(), False, 100)]
    cancelled_read = read_splits(splits)
    next(cancelled_read)
    cancelled_read.close()
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(read_path, [tmp_path] * 4))
    assert [result.texts for result in results] == [[f"text {n}" for n in range(200)]] * 4


def test_importing_readers_loads_no_heavy_library():
    code = "import sys, websom.readers, websom.readers.parser_worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy_libraries = {"numpy", "numba", "chardet", "lxml", "selectolax", "pypdfium2", "yaml"}
    assert not heavy_libraries & set(loaded)


@pytest.mark.parametrize("content", [bytes(100), random.Random(0).randbytes(5000)], ids=range(2))
def test_only_a_binary_file_itself_has_the_reason_not_text(tmp_path, content):
    files = {"a.txt": content, "b.zip": make_zip({"a.txt": content}), "c.txt": ""}
    problems = read_directory(tmp_path, files).problems
    assert {problem.file: problem.reason for problem in problems} == {
        "a.txt": ProblemReason.NOT_TEXT,
        "b.zip": ProblemReason.OTHER,
        "c.txt": ProblemReason.OTHER,
    }


def test_problem_is_a_3_tuple_whose_reason_survives_pickling():
    problem = Problem("a.txt", "binary", False, ProblemReason.NOT_TEXT)
    copy = pickle.loads(pickle.dumps(problem))
    assert copy == ("a.txt", "binary", False)
    assert copy.reason is ProblemReason.NOT_TEXT


def test_missing_parser_package_is_named(tmp_path):
    write_files(tmp_path, {"striprtf/__init__.py": "raise ModuleNotFoundError(name='striprtf')"})
    _, causes = run_script(tmp_path, {"a.rtf": "text"})
    assert causes == {"a.rtf": "reading it needs the package striprtf"}
