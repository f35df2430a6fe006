"""The persistent access token of an index."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from websom.webui import create_app
from websom.webui.token_file import load_or_create_token

from websom import Document, Index, InputError

FOREIGN_TOKEN = "a-secret-of-another-account"


def get_status(app, token):
    return app.test_client().get("/api/info", query_string={"token": token}).status_code


def make_read_only(monkeypatch, directory):
    """Simulate a read-only file system, which root cannot bypass either."""
    open_file = os.open

    def open_unless_creating(path, flags, *arguments, **options):
        if flags & os.O_CREAT and Path(path).is_relative_to(directory):
            raise OSError(errno.EROFS, "Read-only file system")
        return open_file(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", open_unless_creating)


@pytest.fixture
def index_path(tmp_path):
    (tmp_path / "index").mkdir()
    return tmp_path / "index"


def test_token_is_private_and_outlives_updates_and_overwrite(index_path):
    index = Index.build([Document("a", "An otter.")], index_path)
    index_path.chmod(0o750)
    refusal = create_app(index).test_client().get("/api/info")
    token = (index_path / "token").read_text().strip()
    assert refusal.status_code == 401 and "'token' in the index directory" in refusal.text
    assert token not in refusal.text and str(index_path) not in refusal.text
    index.add(Document("b", "A heron."))
    index.compact()
    Index.build([Document("c", "A beaver.")], index_path, overwrite=True)
    assert get_status(create_app(index_path), token) == 200
    assert (index_path / "token").stat().st_mode & 0o777 == 0o600


def test_environment_token_replaces_the_file(collection, monkeypatch):
    file_token = load_or_create_token(collection.path).secret
    monkeypatch.setenv("WEBSOM_TOKEN", FOREIGN_TOKEN)
    app = create_app(collection)
    assert (get_status(app, FOREIGN_TOKEN), get_status(app, file_token)) == (200, 401)


@pytest.mark.parametrize("is_read_only", [False, True])
def test_concurrent_workers_get_one_token(index_path, monkeypatch, is_read_only):
    if is_read_only:
        make_read_only(monkeypatch, index_path)
    barrier = threading.Barrier(8)

    def start_worker(_):
        barrier.wait()
        return load_or_create_token(index_path)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(start_worker, range(8)))) == 1
    assert [path.name for path in index_path.iterdir()] == ([] if is_read_only else ["token"])


def test_read_only_indexes_have_distinct_tokens_in_the_state_directory(
    tmp_path, index_path, monkeypatch, state_directory
):
    (index_path / "other").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    with monkeypatch.context() as context:
        make_read_only(context, index_path)
        token = load_or_create_token(index_path)
        (path,) = (state_directory / "tokens").iterdir()
        assert load_or_create_token(index_path / "other").secret != token.secret
    assert path.read_text().strip() == token.secret and path.stat().st_mode & 0o777 == 0o600
    assert f"~/{path.relative_to(tmp_path)}" in token.location
    assert load_or_create_token(index_path) == token  # now writable


def test_token_file_that_is_not_private_is_ignored(index_path, caplog):
    exposed = load_or_create_token(index_path)
    (index_path / "token").chmod(0o640)
    replacement = load_or_create_token(index_path)
    assert replacement.secret != exposed.secret and "other accounts" in caplog.text
    (index_path / "token").chmod(0o600)
    assert load_or_create_token(index_path) == replacement


def test_linked_token_file_is_ignored(index_path, tmp_path):
    (tmp_path / "known").write_text(FOREIGN_TOKEN)
    (tmp_path / "known").chmod(0o600)
    (index_path / "token").symlink_to(tmp_path / "known")
    assert load_or_create_token(index_path).secret != FOREIGN_TOKEN


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="chown needs root")
def test_index_of_another_account_is_not_written(index_path):
    os.chown(index_path, 12345, -1)
    token = load_or_create_token(index_path)
    assert not any(index_path.iterdir()) and load_or_create_token(index_path) == token


def test_error_names_the_remedy_if_nothing_is_writable(index_path, tmp_path, monkeypatch):
    make_read_only(monkeypatch, tmp_path)
    with pytest.raises(InputError, match="WEBSOM_TOKEN"):
        load_or_create_token(index_path)
