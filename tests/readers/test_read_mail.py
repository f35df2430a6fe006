"""Mail messages, attachments, Maildir and mbox."""

import gzip

import pytest
from read_results import read_directory, read_file
from sample_files import make_mail, make_mbox, make_pdf, make_zip

COMMON_HEADERS = b"From: desk@example.org\nSubject: Fees\n"


def test_headers_become_title_and_metadata(tmp_path):
    document = read_file(tmp_path, "a.eml", make_mail("Gebühr 会议", "Für alle.")).single_document
    assert (document.title, document.text) == ("Gebühr 会议", "Für alle.")
    assert document.metadata == {
        "source": "a.eml",
        "type": "mail",
        "date": "2024-03-05T09:30:00+01:00",
        "from": "Front Desk <desk@example.org>",
    }


@pytest.mark.parametrize(
    "mime_part",
    [
        b"Content-Type: text/plain; charset=iso-8859-1\n"
        b"Content-Transfer-Encoding: quoted-printable\n\nDie Ge=\nb=FChr",
        b"Content-Transfer-Encoding: base64\n\nRGllIEdlYsO8aHI=",
        b"Content-Type: text/plain; charset=utf-8\n\nDie Geb\xfchr",
        b"Content-Type: text/plain; charset=no-such\n\nDie Geb\xc3\xbchr",
        b"Content-Type: text/plain; format=flowed; delsp=yes\n\nDie Ge \nb\xc3\xbchr",
        b"Content-Type: text/html\n\n<style>a {}</style><div>Die Geb&uuml;hr</div>",
    ],
)
def test_body_is_decoded(tmp_path, mime_part):
    assert (
        read_file(tmp_path, "a.eml", COMMON_HEADERS + mime_part).single_document.text
        == "Die Gebühr"
    )


def test_one_alternative_is_read_and_html_replaces_a_placeholder(tmp_path):
    body = "The otters are back in the river this spring."
    equivalent = make_mail("A", body, f"<p>{body}</p>")
    placeholder = make_mail("A", "See HTML.", f"<p>{body}</p><blockquote>Are they?</blockquote>")
    result = read_directory(tmp_path, {"1.eml": equivalent, "2.eml": placeholder})
    assert result.texts == [body, f"{body}\n\n> Are they?"]


def test_attachments_are_read_or_reported_as_skipped(tmp_path):
    files = {"Gebühr.pdf": make_pdf(["otters"]), "logo.png": b"\x89PNG", "id_rsa": b"secret"}
    result = read_file(tmp_path, "a.eml", make_mail("Fees", "Attached.", attachments=files))
    assert result.ids == ["a.eml", "a.eml/Gebühr.pdf"]
    assert result.texts == ["Attached.", "otters"]
    assert [problem.cause.partition(":")[0] for problem in result.problems] == [
        "logo.png",
        "id_rsa",
    ]


def test_encrypted_body_is_reported(tmp_path):
    content = (
        COMMON_HEADERS + b"Content-Type: application/pkcs7-mime\n\nMIAGCSqGSIb3DQEHA6CAMIACAQAx"
    )
    result = read_file(tmp_path, "a.eml", content)
    assert (result.single_document.title, result.single_document.text) == ("Fees", "")
    assert "encrypted" in result.causes["a.eml"]


def test_maildir_and_usenet_files_need_no_suffix(tmp_path):
    files = {f"{part}/17.M1.host": make_mail(part, "Text.") for part in ("cur", "new", "tmp")}
    files |= {f".Sent/{name}": content for name, content in files.items()}
    files["news/1234"] = COMMON_HEADERS + b"Newsgroups: sci.space\n\nText."
    result = read_directory(tmp_path, files)
    assert [document.title for document in result.documents] == ["cur", "new"] * 2 + ["Fees"]
    assert result.get_column("type")[-1] == "post"


def make_messages(count):
    return [make_mail(f"Mail {n}", f"Text {n}.\n\nFrom here on, it rains.") for n in range(count)]


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("a.mbox", bytes),
        ("Inbox", bytes),
        ("a.mbox", lambda data: data.replace(b"\n", b"\r\n")),
        ("a.mbox", lambda data: data.replace(b"\nFrom here", b"\n>From here")),
        ("a.mbox.gz", gzip.compress),
        ("a.zip", lambda data: make_zip({"Inbox": data})),
    ],
)
def test_mbox_is_split_only_at_message_separators(tmp_path, name, transform):
    result = read_file(tmp_path, name, transform(make_mbox(make_messages(3))))
    assert result.texts == [f"Text {n}.\n\nFrom here on, it rains." for n in range(3)]


def test_message_id_is_stable_under_deletions_and_flag_changes(tmp_path):
    original_ids = read_file(tmp_path, "a.mbox", make_mbox(make_messages(3))).ids
    edited_mbox = make_mbox(b"Status: RO\n" + mail for mail in make_messages(3)[1:])
    assert len(set(original_ids)) == 3
    assert read_file(tmp_path, "a.mbox", edited_mbox).ids == original_ids[1:]


@pytest.mark.parametrize("split_bytes", [10, 97, 1000])
def test_mbox_byte_ranges_yield_the_same_documents(tmp_path, split_bytes):
    content = make_mbox(make_messages(30))
    unsplit = read_file(tmp_path, "a.mbox", content)
    assert len(unsplit.documents) == 30
    assert read_file(tmp_path, "a.mbox", content, split_bytes=split_bytes) == unsplit
