"""Password lists are skipped, and private keys are redacted, in every format."""

import json

import pytest
from read_results import read_directory, read_file
from sample_files import make_csv, make_mail, make_workbook, make_zip

PASSWORD = "Invented7Horse!"
NOTE = "the spare key is under the second flower pot"
KEY_LINE = "TWFkZVVwS2V5" * 5
KEY = f"-----BEGIN EC PRIVATE KEY-----\n{KEY_LINE}\n{KEY_LINE}\n-----END EC PRIVATE KEY-----"
LOGIN = {"username": "ann", "password": PASSWORD}
HEADERS = [
    "name,url,username,password,note",
    "url,username,password,httpRealm,formActionOrigin,guid",
    "Title,URL,Username,Password,Notes,OTPAuth",
    "url,username,password,totp,extra,name,grouping,fav",
    "folder,favorite,type,name,notes,fields,login_uri,login_username,login_password",
    "Account,Login Name,Password,Web Site,Comments",
    "Name,Url,MatchUrl,Login,Pwd,Note,Folder",
    "Titel,Passwort,Notizen",
]
JSON_EXPORTS = [
    {"encrypted": False, "folders": [{"name": NOTE}], "items": [{"notes": NOTE}]},
    [{"name": "Bank", "notes": NOTE, "login": LOGIN}],
    {"vaults": {"a": {"items": [{"data": {"note": NOTE, "content": LOGIN}}]}}},
    {"accounts": [{"items": [{"loginFields": [{"designation": "password", "value": PASSWORD}]}]}]},
    {"items": [{"note": NOTE, "fields": [{"type": "password", "value": PASSWORD}]}]},
    {"AUTHENTIFIANT": [LOGIN], "SECURENOTE": [{"content": NOTE}, {"content": NOTE + " too"}]},
]


def make_export_rows(header):
    names = header.split(",")
    is_password = [name.lower().endswith(("password", "pwd", "passwort")) for name in names]
    return [names, *([PASSWORD if flag else cell for flag in is_password] for cell in (NOTE, "x"))]


def assert_skipped(result, count):
    assert result.documents == []
    assert [("password" in p.cause, p.failed) for p in result.problems] == [(True, False)] * count
    assert PASSWORD not in result.notes


@pytest.mark.parametrize("header", HEADERS)
def test_exported_table_is_skipped(tmp_path, header):
    rows = make_export_rows(header)
    files = {
        "a.csv": make_csv(rows),
        "b.xlsx": make_workbook({"Sheet": rows}),
        "c.zip": make_zip({"export.tsv": make_csv(rows, delimiter="\t")}),
    }
    assert_skipped(read_directory(tmp_path, files), len(files))


@pytest.mark.parametrize("export", JSON_EXPORTS)
def test_exported_json_is_skipped(tmp_path, export):
    assert_skipped(read_file(tmp_path, "a.json", json.dumps(export)), 1)


def test_exports_without_a_header_or_a_table_suffix_are_skipped(tmp_path):
    files = {
        "keeper.csv": make_csv([["", "Bank", "ann", PASSWORD, "https://example.org", NOTE]] * 2),
        "export.txt": make_csv(make_export_rows(HEADERS[0])),
        "logins.jsonl": json.dumps(LOGIN | {"note": NOTE}),
    }
    assert_skipped(read_directory(tmp_path, files), len(files))


@pytest.mark.parametrize(
    "rows",
    [
        [["Subject", "Description"], ["Password", NOTE], ["VPN", NOTE]],
        [["name", "description"], ["password", NOTE], ["api_key", NOTE], ["db_host", NOTE]],
        [["Site", "Username", "Password", "Notes"], ["a.org", "yes", "Required", NOTE]],
        [["Site", "Login", "Password", "Notes"], ["a.org", "ann", "Ask the help desk", NOTE]],
        [["URL", "User", "Password changed", "Notes"], ["a.org", "ann", "2024-01-02", NOTE]],
    ],
)
def test_table_about_passwords_is_read(tmp_path, rows):
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    result = read_directory(tmp_path, {"a.csv": make_csv(rows), "b.json": json.dumps(records)})
    assert (len(result.documents), result.problems) == (2 * len(records), [])


@pytest.mark.parametrize(
    "key",
    [
        KEY,
        KEY.partition("\n-----END")[0],
        KEY.replace("\n", "\n> "),
        KEY.replace("\n", "\\n"),
        f"Private-Lines: 2\n{KEY_LINE}\n{KEY_LINE}\nPrivate-MAC: 00",
    ],
    ids=["whole", "truncated", "quoted", "escaped", "putty"],
)
def test_private_key_is_redacted_in_every_field(tmp_path, key):
    text = f"{NOTE} {key}\n(end)"
    rows = [["id", "title", "text", "attachment"], ["1", key, text, key]]
    record = {"id": "2", "title": key, "text": text, "config": {"keys": [key]}}
    files = {
        "a.csv": make_csv(rows),
        "b.jsonl": json.dumps(record),
        "c.zip": make_zip({"d.xlsx": make_workbook({"Sheet": rows})}),
        "e.eml": make_mail("Keys", text, attachments={"f.txt": text.encode()}),
    }
    result = read_directory(tmp_path, files)
    assert len(result.documents) == 5
    assert KEY_LINE[:12] not in repr(result.documents)
    assert all(NOTE in text and "(end)" in text for text in result.texts)
