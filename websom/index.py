"""The Python API."""

from pathlib import Path
from typing import Any, Self

from websom.api.base import PathLike
from websom.api.classifying import ClassifierMethods
from websom.api.exploring import MapMethods
from websom.api.exporting import ExportMethods
from websom.api.frames import FrameMethods
from websom.api.screening import ScreeningMethods
from websom.api.searching import SearchMethods
from websom.api.tagging import TagMethods
from websom.api.writing import WriteMethods
from websom.document import Document
from websom.errors import InputError, UnknownIdError
from websom.maps.encoders import TextEncoder
from websom.store.directory import IndexDirectory
from websom.store.integrity import verify_index
from websom.store.statistics import describe_index
lazy from websom.explore import render_notebook_frame


class Index(
    WriteMethods,
    SearchMethods,
    MapMethods,
    FrameMethods,
    TagMethods,
    ExportMethods,
    ClassifierMethods,
    ScreeningMethods,
):
    """A searchable collection in a directory. Get one from `build`, `from_texts` or `open`.

    It is thread-safe, and sees each commit at once, whichever process made it. Every method raises
    StoreError if the index is closed, missing or damaged, and a write also if it is locked.

    Attributes:
        report: The outcome of the last write through this object.
    """

    @classmethod
    def open(cls, path: PathLike, *, encoder: PathLike | TextEncoder | None = None) -> Self:
        """Open an existing index. Its files are memory-mapped, not loaded.

        Args:
            path: The index directory.
            encoder: The Python object, or the moved model, that built the index.

        Returns:
            The open index.

        Raises:
            InputError: `encoder` is given, but the index holds no encoder vectors.
            StoreError: The index is missing, damaged or of a newer format.
        """
        index = cls(path, encoder)
        if not index._get_snapshot().encoder_dimensions and encoder is not None:
            raise InputError("this index was built without an encoder; build it again with one")
        return index

    @staticmethod
    def exists(path: PathLike) -> bool:
        """Return whether the directory `path` holds a committed index."""
        return IndexDirectory(Path(path).expanduser()).get_commit_token() is not None

    def get(self, id: str) -> Document:
        """Return the document with this `id`.

        Raises:
            InputError: `id` is not a string.
            UnknownIdError: No document has this `id`.
        """
        snapshot = self._get_snapshot()
        return snapshot.read_document(snapshot.get_doc_id(id))

    def ids(self) -> list[str]:
        """Return all ids, sorted."""
        snapshot = self._get_snapshot()
        return sorted(snapshot.get_ids(snapshot.live_docs.nonzero()[0]))

    def check(self) -> int:
        """Verify every checksum, and return the number of bytes read.

        Raises:
            StoreError: A file is missing or damaged.
        """
        self._raise_if_closed()
        return verify_index(self._directory)

    def info(self) -> dict[str, Any]:
        """Return the statistics that `websom info --json` prints."""
        return describe_index(self._get_snapshot())

    def __len__(self) -> int:
        return self._get_snapshot().doc_count

    def __contains__(self, id: object) -> bool:
        try:
            return isinstance(id, str) and self._get_snapshot().get_doc_id(id) >= 0
        except UnknownIdError:
            return False

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return render_notebook_frame(self.atlas())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self._encoder and self._encoder.spec)
