"""/original serves only the file that was indexed, and only to its owner."""

import os

import pytest
from websom.webui import create_app

from websom import Index

TOKEN = "a-secret-of-enough-length"
OTTER_TEXT = "An otter in the river."
OTTER_URL = "/original?id=inner/otter.txt"


def create_client(index, **settings):
    client = create_app(index, token=TOKEN, **settings).test_client()
    client.get(f"/?token={TOKEN}")
    return client


def write_decoy(path, original):
    """Write other content with the size and modification time of `original`."""
    status = original.stat()
    path.parent.mkdir(exist_ok=True)
    path.write_text("s" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def source_directory(tmp_path):
    directory = tmp_path / "notes"
    (directory / "inner").mkdir(parents=True)
    (directory / "inner" / "otter.txt").write_text(OTTER_TEXT)
    (directory / "page.html").write_text("<p>A heron.</p><script>alert(1)</script>")
    (directory / "rows.csv").write_text("id,text,pay\nrow,A beaver at the dam,100\n")
    return directory


@pytest.fixture
def file_index(source_directory, tmp_path):
    return Index.build(source_directory, tmp_path / "index")


@pytest.fixture(params=["with dir_fd", "without dir_fd, as on Windows"])
def simulated_platform(request, monkeypatch):
    if request.param.startswith("without"):
        monkeypatch.setattr(os, "supports_dir_fd", set())


@pytest.mark.usefixtures("simulated_platform")
def test_source_file_is_served_and_html_only_in_a_sandbox(file_index):
    client = create_client(file_index)
    assert client.get(OTTER_URL).text == OTTER_TEXT
    assert client.get(OTTER_URL, headers={"Range": "bytes=3-7"}).text == "otter"
    assert client.get(OTTER_URL, headers={"Range": "bytes=99-"}).status_code == 416
    assert "Open the file" in client.get("/?doc=inner/otter.txt").text
    response = client.get("/original?id=page.html")
    (policy,) = response.headers.getlist("Content-Security-Policy")
    assert response.mimetype == "text/html" and policy.startswith("sandbox; default-src 'none';")


@pytest.mark.parametrize(
    ("name", "content", "content_type"),
    [
        ("a.html", "<p>Café</p>".encode(), "text/html; charset=utf-8"),
        ("a.html", b'<meta charset="koi8-r"><p>Otter</p>', "text/html"),
        ("a.html", "<p>Café crème</p>".encode("latin-1"), "text/html"),
        ("a.html", "<p>Otter</p>".encode("utf-16"), "application/octet-stream"),
        ("a.rtf", rb"{\rtf1 An otter.}", "application/octet-stream"),
    ],
)
def test_content_type_follows_the_file(tmp_path, name, content, content_type):
    (tmp_path / name).write_bytes(content)
    client = create_client(Index.build(tmp_path / name, tmp_path / "index"))
    response = client.get(f"/original?id={name}")
    assert (response.content_type, response.data) == (content_type, content)


def test_frames_are_removed_from_html_across_chunk_boundaries(tmp_path):
    html = "<p>An otter.</p>" + "<IFRAME src=a></iframe> <link/>" * 70_000  # an odd stride
    (tmp_path / "a.html").write_text(html)
    client = create_client(Index.build(tmp_path / "a.html", tmp_path / "index"))
    expected = html.replace("<IFRAME", "<meta").replace("<link", "<meta")
    assert client.get("/original?id=a.html").text == expected


def test_tables_and_added_documents_are_not_served(file_index, tmp_path):
    (tmp_path / "private.txt").write_text("Not indexed.")
    file_index.add({"id": "../private.txt", "text": "An added document."})
    client = create_client(file_index)
    for id in ("../private.txt", "rows.csv%23row", "rows.csv"):
        assert client.get(f"/original?id={id}").status_code == 404


def test_changed_file_is_served_only_after_an_update(source_directory, file_index):
    client = create_client(file_index)
    (source_directory / "inner" / "otter.txt").write_text("A secret that is not indexed.")
    assert client.get(OTTER_URL).status_code == 404
    assert "Open the file" not in client.get("/?doc=inner/otter.txt").text
    file_index.update()
    assert client.get(OTTER_URL).text == "A secret that is not indexed."


@pytest.mark.usefixtures("simulated_platform")
@pytest.mark.parametrize("replaced", ["notes/inner/otter.txt", "notes/inner", "notes"])
def test_link_is_refused_even_with_equal_size_and_time(file_index, tmp_path, replaced):
    link, target = tmp_path / replaced, tmp_path / ".hidden"
    original = tmp_path / "notes" / "inner" / "otter.txt"
    decoy = target / original.relative_to(link)
    decoy.parent.mkdir(parents=True, exist_ok=True)
    write_decoy(decoy, original)
    link.rename(tmp_path / "moved")
    link.symlink_to(target)
    assert create_client(file_index).get(OTTER_URL).status_code == 404


@pytest.mark.parametrize("is_link", [False, True])
def test_single_file_source_is_served_until_a_link_replaces_it(tmp_path, is_link):
    source = tmp_path / "otter.txt"
    if is_link:
        source.symlink_to(tmp_path / "content")
    source.write_text(OTTER_TEXT)
    client = create_client(Index.build(source, tmp_path / "index"))
    assert client.get("/original?id=otter.txt").text == OTTER_TEXT
    write_decoy(tmp_path / ".env", source)
    source.unlink()
    source.symlink_to(tmp_path / ".env")
    assert client.get("/original?id=otter.txt").status_code == 404


def test_fifo_does_not_block(source_directory, file_index):
    (source_directory / "inner" / "otter.txt").unlink()
    os.mkfifo(source_directory / "inner" / "otter.txt")
    assert create_client(file_index).get(OTTER_URL).status_code == 404


def test_replacement_after_the_check_has_no_effect(source_directory, file_index):
    with file_index.atlas().open_source_file("inner/otter.txt").file as file:
        (source_directory / "page.html").replace(source_directory / "inner" / "otter.txt")
        assert file.read().decode() == OTTER_TEXT


def test_source_files_need_a_token_and_a_direct_local_client(file_index):
    client = create_client(file_index)
    assert client.get(OTTER_URL, headers={"X-Forwarded-For": "192.0.2.7"}).status_code == 403
    assert client.get(OTTER_URL, environ_base={"REMOTE_ADDR": "192.0.2.7"}).status_code == 403
    public_client = create_app(file_index, public=True).test_client()
    for client in (public_client, create_client(file_index, allow_hosts=["example.org"])):
        assert client.get(OTTER_URL).status_code == 403
        assert "Open the file" not in client.get("/?doc=inner/otter.txt").text


def test_responses_contain_no_absolute_path(file_index, tmp_path):
    client = create_client(file_index)
    for path in (
        "/?q=otter&doc=rows.csv%23row&tab=filters",
        "/api/info",
        "/api/export",
        "/api/document?id=rows.csv%23row",
    ):
        response = client.get(path)
        assert response.status_code == 200 and str(tmp_path) not in response.text
