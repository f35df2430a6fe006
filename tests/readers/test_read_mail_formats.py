"""Outlook and Apple Mail files, mail charsets, and the names of zip members."""

import base64
import io
import plistlib
import zipfile
from email.header import Header

import compressed_rtf
import pytest
from aspose.email_foss.msg import MapiMessage
from read_results import read_directory, read_file

HEADERS = b"From: ada@example.org\nSubject: Leak\n"
MULTIPART = HEADERS + b"Content-Type: multipart/%b; boundary=b\n\n--b\n%b\n--b\n%b\n--b--\n"
INTEGER, BINARY = 0x03, 0x102


def make_emlx(message, flags=1):
    return b"%-10d\n%b%b" % (len(message), message, plistlib.dumps({"flags": flags}))


@pytest.mark.parametrize("name", ["a.msg", "a.dat"])
def test_msg_has_addresses_attachments_and_forwarded_messages(tmp_path, name):
    message = MapiMessage.create("Übergabe", "The stopcock drips.")
    message.set_property(0x0C1A, 0x1F, "Doe, Ada")
    message.set_property(0x0C1F, 0x1F, "/O=EX/CN=U1")
    message.set_property(0x5D01, 0x1F, "ada@example.org")
    message.add_recipient("bo@example.org", display_name="Bo")
    message.add_recipient("cy@example.org", display_name="Cy", recipient_type=2)
    message.add_attachment("Größe.txt", b"The valve is new.")
    message.add_attachment("plan.xyz", b"\0\0\0\0\1")
    message.add_embedded_message_attachment(MapiMessage.create("Earlier", "Call the plumber."))
    result = read_directory(tmp_path, {name: message.to_bytes()})
    mail, attachment = result.documents
    assert mail.title == "Übergabe"
    assert mail.text == "The stopcock drips.\n\nSubject: Earlier\n\nCall the plumber."
    assert [mail.metadata[header] for header in ("from", "to", "cc")] == [
        '"Doe, Ada" <ada@example.org>',
        "Bo <bo@example.org>",
        "Cy <cy@example.org>",
    ]
    assert (attachment.id, attachment.text) == (f"{name}/Größe.txt", "The valve is new.")
    assert result.causes[name].startswith("plan.xyz: not text")


@pytest.mark.parametrize(
    ("property_id", "content"),
    [
        (0x1013, "<p>Договор аренды</p>".encode("koi8-r")),
        (
            0x1009,
            compressed_rtf.compress(
                rb"{\rtf1\ansi\ansicpg1251 \'c4\'ee\'e3\'ee\'e2\'ee\'f0 \'e0\'f0\'e5\'ed\'e4\'fb}"
            ),
        ),
    ],
    ids=["html", "rtf"],
)
def test_msg_without_a_plain_body(tmp_path, property_id, content):
    message = MapiMessage.create("Lease")
    message.set_property(0x3FDE, INTEGER, 20866)
    message.set_property(property_id, BINARY, content)
    assert read_file(tmp_path, "a.msg", message.to_bytes()).texts == ["Договор аренды"]


def test_text_with_the_suffix_msg_is_read(tmp_path):
    files = {"a.msg": HEADERS + b"\nIt drips.", "b.msg": "Plain words."}
    assert read_directory(tmp_path, files).get_column("type") == ["mail", "text"]


def test_emlx_is_read_without_its_framing_unless_deleted(tmp_path):
    message = HEADERS + b"\nIt drips.\n"
    files = {
        "1.emlx": make_emlx(message),
        "2.emlx": make_emlx(message, flags=3),
        "3.emlx": make_emlx(message).replace(b"\n", b"\r\n"),
        "4": make_emlx(message),
    }
    result = read_directory(tmp_path, files)
    assert result.texts == ["It drips."] * 3
    assert result.causes == {"2.emlx": "marked as deleted by the mail client"}


def test_attachment_outside_a_partial_emlx_is_listed(tmp_path):
    stub = b"Content-Type: application/pdf; name=a.pdf\nX-Apple-Content-Length: 90\n\n"
    content = make_emlx(MULTIPART % (b"mixed", b"\nSee it.", stub))
    result = read_file(tmp_path, "1.partial.emlx", content)
    assert result.single_document.metadata["attachments"] == ["a.pdf"]
    assert "a.pdf: Apple Mail stores it separately" in result.causes["1.partial.emlx"]


@pytest.mark.parametrize(
    ("transfer_encoding", "payload"),
    [
        (b"base64", base64.encodebytes(b"Subject: Inner\n\nThe stopcock drips.")),
        (b"quoted-printable", b"Subject: In=\nner\n\nThe stop=\ncock drips."),
    ],
)
def test_transfer_encoded_forwarded_message(tmp_path, transfer_encoding, payload):
    part = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: %b\n\n%b"
    content = MULTIPART % (b"mixed", b"\nSee below.", part % (transfer_encoding, payload))
    text = read_file(tmp_path, "a.eml", content).single_document.text
    assert text == "See below.\n\nSubject: Inner\n\nThe stopcock drips."


def test_long_plain_placeholder_yields_to_html(tmp_path):
    plain = b"\nRead this in a browser. " + b"You may unsubscribe. " * 12 + b"http://a/" * 300
    markup = b"Content-Type: text/html\n\n<p>" + b"Your boiler comes on Monday. " * 30
    content = MULTIPART % (b"alternative", plain, markup)
    assert read_file(tmp_path, "a.eml", content).texts[0].startswith("Your boiler")


@pytest.mark.parametrize(
    ("charset", "body", "expected"),
    [
        (b"utf-8", "Договор ".encode() + b"\xff" + " аренды".encode(), "Договор \ufffd аренды"),
        (b"iso-2022-jp", b"\x1b$B-!2q5D|b\x1b(I1\x1b(B", "①会議髙ｱ"),
        (b"GB2312", "朱镕基".encode("gbk"), "朱镕基"),
        (b"ks_c_5601-1987", "똠방".encode("cp949"), "똠방"),
    ],
)
def test_declared_charset_decodes_body_and_subject(tmp_path, charset, body, expected):
    subject = b"=?%b?B?%b?=" % (charset, base64.b64encode(body))
    content = b"Subject: %b\nContent-Type: text/plain; charset=%b\n\n%b" % (subject, charset, body)
    document = read_file(tmp_path, "a.eml", content).single_document
    assert (document.title, document.text) == (expected, expected)


def test_subject_of_several_encoded_words(tmp_path):
    subject = "Grüße aus Köln " * 8 + "am Rhein"
    content = f"Subject: Re: {Header(subject, 'utf-8').encode()} (2)\n\nText"
    assert read_file(tmp_path, "a.eml", content).single_document.title == f"Re: {subject} (2)"


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("表.txt", "cp932"),
        ("ソフト/予定表.txt", "cp932"),
        ("会议记录.txt", "gbk"),
        ("Договор.txt", "cp866"),
        ("café.txt", "cp437"),
        ("café.txt", "utf-8"),
    ],
)
def test_zip_member_name_without_the_utf8_flag(tmp_path, name, encoding):
    raw_name = name.encode(encoding)
    placeholder = "Q" * len(raw_name)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(placeholder, "Some words.")
    content = buffer.getvalue().replace(placeholder.encode(), raw_name)
    assert read_file(tmp_path, "a.zip", content).ids == [f"a.zip/{name}"]
