"""Download and cache the public BEIR test collections."""

import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath
lazy from http.client import HTTPException
lazy from urllib.request import urlopen

lazy from platformdirs import user_cache_path

from websom import InputError

BASE_URL = "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets"
COLLECTION_NAMES = (
    "arguana",
    "climate-fever",
    "dbpedia-entity",
    "fever",
    "fiqa",
    "hotpotqa",
    "msmarco",
    "nfcorpus",
    "nq",
    "quora",
    "scidocs",
    "scifact",
    "trec-covid",
    "webis-touche2020",
)
MAX_ARCHIVE_BYTES = 32 * 2**30  # applies to the download and, separately, to its extracted size

_SOCKET_TIMEOUT_SECONDS = 60
_REQUIRED_FILES = "corpus.jsonl", "queries.jsonl"
_OPTIONAL_FILES = "qrels/test.tsv", "qrels/dev.tsv", "qrels/train.tsv"


def beir_folder(name_or_directory: str | os.PathLike[str], base_url: str | None = None) -> Path:
    """Return the directory of a BEIR collection, downloading it to the user's cache if necessary.

    Args:
        name_or_directory: An existing directory, or else a collection name such as "scifact".
        base_url: The URL under which NAME.zip is found. Defaults to `$WEBSOM_BEIR_URL`, then to
            the BEIR authors' server.

    Returns:
        The given directory, or the collection's directory in the cache.

    Raises:
        InputError: If the name is unknown, or the download fails or is not a BEIR archive.
    """
    if Path(name_or_directory).is_dir():
        return Path(name_or_directory)
    name = os.fspath(name_or_directory).lower()
    if name not in COLLECTION_NAMES:
        raise InputError(
            f"{os.fspath(name_or_directory)!r} is neither a directory nor a BEIR collection"
            f" ({', '.join(COLLECTION_NAMES)})"
        )
    directory = user_cache_path("websom", appauthor=False) / "beir" / name
    if not directory.is_dir():
        base_url = base_url or os.environ.get("WEBSOM_BEIR_URL") or BASE_URL
        _fetch_collection(f"{base_url.rstrip('/')}/{name}.zip", directory)
    return directory


def _fetch_collection(url: str, directory: Path) -> None:
    """Download and extract `url`, and create `directory` atomically by renaming."""
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory.parent) as staging:
            archive_path, extracted_path = Path(staging, "archive.zip"), Path(staging, "extracted")
            _download_archive(url, archive_path)
            _extract_archive(archive_path, directory.name, extracted_path)
            extracted_path.rename(directory)
    except (OSError, ValueError, HTTPException, zipfile.BadZipFile, zlib.error) as error:
        if not directory.is_dir():  # otherwise a concurrent process has fetched it
            raise InputError(f"cannot fetch {url}: {error}") from error


def _download_archive(url: str, archive_path: Path) -> None:
    print(f"Downloading {url}", file=sys.stderr)
    with urlopen(url, timeout=_SOCKET_TIMEOUT_SECONDS) as response, archive_path.open("wb") as file:
        while block := response.read(2**20):
            file.write(block)
            _validate_size(file.tell())


def _extract_archive(archive_path: Path, collection_name: str, output_directory: Path) -> None:
    """Extract only the BEIR layout's files, under fixed names, which rules out path traversal."""
    with zipfile.ZipFile(archive_path) as archive:
        all_entries = {PurePosixPath(entry.filename): entry for entry in archive.infolist()}
        entries = {
            name: entry
            for name in (*_REQUIRED_FILES, *_OPTIONAL_FILES)
            if (entry := all_entries.get(PurePosixPath(collection_name, name)))
        }
        for name in _REQUIRED_FILES:
            if name not in entries:
                raise InputError(f"the archive has no {collection_name}/{name}")
        # The declared sizes can be trusted, because zipfile never reads past them.
        _validate_size(sum(entry.file_size for entry in entries.values()))
        (output_directory / "qrels").mkdir(parents=True)
        for name, entry in entries.items():
            with archive.open(entry) as source, (output_directory / name).open("wb") as target:
                shutil.copyfileobj(source, target)


def _validate_size(byte_count: int) -> None:
    if byte_count > MAX_ARCHIVE_BYTES:
        raise InputError(f"the archive exceeds the limit of {MAX_ARCHIVE_BYTES:,} bytes")
