"""The demo collection, NLTK corpora and BEIR downloads."""

import io
import pkgutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from websom.corpora import beir, beir_folder, demo_documents, get_demo_version, nltk_documents
from websom.corpora.docstrings import convert_docstring
from websom.corpora.public_names import iter_public_definitions

from websom import InputError
from websom.evaluation.collection import load_collection


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.fixture(scope="module")
def docstrings():
    documents = list(demo_documents())
    by_id = {document.id: document for document in documents}
    assert len(by_id) == len(documents)
    return by_id


def test_the_demo_holds_the_three_libraries_under_public_names(docstrings):
    assert 3500 < len(docstrings) < 6500
    assert {"subprocess.run", "numpy.linalg.svd", "numpy.zeros", "scipy.stats.norm"} < set(
        docstrings
    )
    minimize = docstrings["scipy.optimize.minimize"]
    assert minimize.title == minimize.id
    assert minimize.metadata == {"library": "SciPy", "module": "scipy.optimize", "kind": "function"}
    assert not [name for name in docstrings if "._" in name or ".tests." in name]
    assert not [name for name, document in docstrings.items() if sys.prefix in repr(document)]


def test_demo_titles_can_be_imported(docstrings):
    for name, document in docstrings.items():
        if document.metadata["module"] in ("numpy", "scipy.optimize", "scipy.special", "os.path"):
            assert pkgutil.resolve_name(name) is not None


def test_the_demo_version_depends_on_the_library_versions(monkeypatch):
    original_version = get_demo_version()
    assert original_version == get_demo_version()
    monkeypatch.setattr("importlib.metadata.version", lambda package: "99.0")
    assert get_demo_version() != original_version


def test_importing_the_package_loads_no_heavy_dependencies():
    code = "import sys, websom.corpora; print({'nltk', 'numpy', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_imports_are_resolved_without_executing_code(tmp_path):
    write_files(
        tmp_path,
        {
            "zoo/__init__.py": "'Zoo.'\nraise SystemExit\nfrom ._otter import *\nimport os",
            "zoo/_otter.py": (
                "from zoo import circular\n__all__ = ['swim', 'Otter']\n"
                "def swim(): 'Swim.'\ndef helper(): 'Hidden.'\n"
                "class _Base:\n def eat(self): 'Eat.'\n"
                "class Otter(_Base):\n 'An otter.'\n def _nap(self): 'Hidden.'"
            ),
            "zoo/keeper.py": "from zoo._otter import helper, swim\ndef feed(): 'Feed.'",
            "zoo/tests/__init__.py": "def check(): 'Hidden.'",
        },
    )
    definitions = iter_public_definitions(tmp_path, ["zoo"])
    assert sorted((d.name, d.kind) for d in definitions if d.docstring) == [
        ("zoo", "module"),
        ("zoo.Otter", "class"),
        ("zoo.Otter.eat", "method"),
        ("zoo.keeper.feed", "function"),
        ("zoo.swim", "function"),
    ]


def test_a_docstring_is_converted_to_plain_text():
    docstring = (
        "Count the **otters** in a ``river`` with :func:`~zoo.count`, which is\nquick [1]_.\n\n"
        ".. versionadded:: 2.0\n\nParameters\n----------\nriver : str\n    Its name.\n\n"
        "References\n----------\n.. [1] A field guide.\n\nExamples\n--------\n>>> count()\n3\n"
    )
    assert convert_docstring(docstring) == (
        "Count the otters in a river with zoo.count, which is quick.\n\n"
        "Parameters\n\nriver : str\n  Its name."
    )


def test_nltk_documents_have_titles_and_categories(tmp_path, monkeypatch):
    write_files(
        tmp_path / "corpora",
        {
            "reuters/cats.txt": "test/1 grain wheat\n",
            "reuters/test/1": "MILL &lt;ML> BUYS WHEAT\n  The mill bought wheat.\n",
            "brown/cats.txt": "ca01 news\n",
            "brown/ca01": "\n\tOtters/nns swam/vbd ,/, then/rb ate/vbd ./.\n\n\tIt/pps woke/vbd",
            "inaugural/1901-Mayor.txt": "Dear citizens, hello.",
        },
    )
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    rows = []
    for name in "Reuters", "brown", "inaugural":
        rows += [[d.id, d.title, d.text, d.metadata] for d in nltk_documents(name)]
        pkgutil.resolve_name(f"nltk.corpus:{name.lower()}")._unload()
    reuters, brown, speech = rows
    assert reuters[:2] == ["test/1", "MILL <ML> BUYS WHEAT"]
    assert reuters[3] == {"categories": ["grain", "wheat"]}
    assert brown[1:3] == [
        "Otters swam, then ate. It woke",
        "Otters swam, then ate.\n\nIt woke",
    ]
    assert speech[1:] == ["1901 Mayor", "Dear citizens, hello.", {}]


def test_a_missing_nltk_corpus_names_the_download_command(monkeypatch):
    monkeypatch.setattr("nltk.data.path", [])
    with pytest.raises(InputError, match=r"python -m nltk\.downloader reuters"):
        nltk_documents("reuters")
    with pytest.raises(InputError, match="no corpus 'otters'"):
        nltk_documents("otters")


SCIFACT = {
    "scifact/corpus.jsonl": '{"_id": "a", "text": "otters"}' + " " * 5000,
    "scifact/queries.jsonl": '{"_id": "1", "text": "otter"}',
    "scifact/qrels/test.tsv": "query-id\tcorpus-id\tscore\n1\ta\t1\n",
}


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


@pytest.fixture
def responses(tmp_path, monkeypatch):
    """A local server's response bodies by URL path. The cache is under `tmp_path`."""
    bodies = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in bodies else 404)
            self.end_headers()
            self.wfile.write(bodies.get(self.path, b""))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("WEBSOM_BEIR_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            "websom.corpora.beir.user_cache_path", lambda *_, **__: tmp_path / "cache"
        )
        monkeypatch.chdir(tmp_path)
        yield bodies
        server.shutdown()


def test_a_collection_is_downloaded_once_and_only_beir_files_are_extracted(responses, tmp_path):
    responses["/scifact.zip"] = make_zip(SCIFACT | {"../stray": "", "scifact/../../stray": ""})
    directory = beir_folder("SciFact")
    assert load_collection(directory).queries == {"1": "otter"}
    files = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {directory.parent / name for name in SCIFACT}
    responses.clear()
    assert beir_folder("scifact") == directory


@pytest.mark.parametrize(
    ("body", "limit", "message"),
    [
        (None, 10**6, "404"),
        (make_zip(SCIFACT)[:-30], 10**6, "not a zip file"),
        (make_zip({"other": ""}), 10**6, r"no scifact/corpus\.jsonl"),
        (make_zip(SCIFACT), 100, "exceeds the limit"),
        (make_zip(SCIFACT), 2000, "exceeds the limit"),
    ],
    ids=["absent", "truncated", "wrong layout", "large download", "large when extracted"],
)
def test_a_failed_download_leaves_no_files(responses, tmp_path, monkeypatch, body, limit, message):
    monkeypatch.setattr(beir, "MAX_ARCHIVE_BYTES", limit)
    if body:
        responses["/scifact.zip"] = body
    with pytest.raises(InputError, match=message):
        beir_folder("scifact")
    assert not list((tmp_path / "cache" / "beir").iterdir())


def test_a_directory_takes_precedence_and_an_unknown_name_lists_the_collections(
    responses, tmp_path
):
    (tmp_path / "scifact").mkdir()
    assert beir_folder("scifact").samefile(tmp_path / "scifact")
    with pytest.raises(InputError, match=r"neither a directory nor .*nfcorpus"):
        beir_folder("../otters")
