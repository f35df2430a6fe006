"""The demo collection: the docstrings of the standard library, NumPy and SciPy as installed."""

import platform
import sys
import sysconfig
import zlib
from collections.abc import Iterator
from importlib import metadata, util
from pathlib import Path

from websom import Document, InputError

from .docstrings import convert_docstring
from .public_names import Definition, iter_newdoc_definitions, iter_public_definitions

DEMO_QUERIES = (
    "find the minimum of a function without derivatives",
    "test whether two samples come from the same distribution",
    "remove noise from a signal",
    "run another program and read its output",
    "fit a smooth curve through data points",
    "copy a folder with everything in it",
)
_LIBRARY_NAMES = {"numpy": "NumPy", "scipy": "SciPy"}
# For each package, the module with compiled functions and its script of `add_newdoc` calls.
_NEWDOC_SCRIPTS = {
    "numpy": ("numpy", "_core/_add_newdocs.py"),
    "scipy": ("scipy.special", "_add_newdocs.py"),
}
_MIN_WORD_COUNT = 20
# Applications, deprecated modules, and the Windows implementation of os.path.
_EXCLUDED_MODULES = {"distutils", "idlelib", "lib2to3", "ntpath", "pydoc_data", "turtledemo"}


def demo_documents() -> Iterator[Document]:
    """Read the demo collection from the libraries' source files, without importing them.

    Yields:
        One document for each public docstring of at least 20 words. Its id and title are the
        dotted name, and its metadata has the keys "library", "module" and "kind".

    Raises:
        InputError: If NumPy or SciPy is not installed.
    """
    seen_names = set()
    for library, definitions in _iter_libraries():
        for name, module, kind, docstring in definitions:
            if name in seen_names or len(docstring.split()) < _MIN_WORD_COUNT:
                continue
            text = convert_docstring(docstring)
            if len(text.split()) >= _MIN_WORD_COUNT:
                seen_names.add(name)
                metadata = {"library": library, "module": module, "kind": kind}
                yield Document(name, text, name, metadata)


def get_demo_version() -> str:
    """Return a cache key, valid as a file name, for the library versions and this package."""
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    versions = "-".join(f"{package}{metadata.version(package)}" for package in _LIBRARY_NAMES)
    return f"python{platform.python_version()}-{versions}-{zlib.crc32(code):08x}"


def _iter_libraries() -> Iterator[tuple[str, Iterator[Definition]]]:
    stdlib_modules = sorted(sys.stdlib_module_names - _EXCLUDED_MODULES)
    yield "Python", iter_public_definitions(Path(sysconfig.get_path("stdlib")), stdlib_modules)
    for package, library in _LIBRARY_NAMES.items():
        spec = util.find_spec(package)
        if spec is None or spec.origin is None:
            raise InputError(f"the demo reads the source of {library}, which is not installed")
        root = Path(spec.origin).parent.parent
        yield library, iter_public_definitions(root, [package])
        module, script = _NEWDOC_SCRIPTS[package]
        yield library, iter_newdoc_definitions(root.joinpath(*module.split(".")), module, script)
