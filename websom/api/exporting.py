"""The method of `Index` that exports documents."""

import os
from pathlib import Path

from websom.api.base import IndexBase, PathLike
from websom.errors import InputError
from websom.search.conditions import Where
from websom.search.request import SearchFilter, SearchMode
from websom.validation import OneOrMoreStrings, validate_strings
lazy from websom.explore.export.output_file import write_output_file
lazy from websom.explore.export.tables import EXPORT_FORMATS, Export, export_documents
lazy from websom.explore.selection import TextQuery

_FORMAT_BY_SUFFIX = {"ndjson": "jsonl", "bibtex": "bib"}


class ExportMethods(IndexBase):
    """Exports of the latest commit."""

    def export(
        self,
        path: PathLike | None,
        text: str | None = None,
        k: int | None = None,
        mode: SearchMode = "hybrid",
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        fuzzy: bool = True,
        format: str | None = None,
    ) -> Export:
        """Write documents to a file, with their topics, positions, tags and predictions.

        Args:
            path: The file to create or replace. With None, iterate over the result instead.
            text: A query, all of whose results are exported in rank order. By default, all
                documents that pass the filter are.
            k: The maximum number of documents. By default, all.
            mode, where, require, exclude, fuzzy: As for `search`.
            format: "csv", "jsonl", "ris" or "bib". By default, the suffix of `path`.

        Returns:
            The export, with its `doc_count` and `get_warnings()`.

        Raises:
            InputError: An argument is invalid, or `path` is an indexed file or cannot be written.
        """
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"path must be a file path or None, got {path!r:.80}")
        output_path = None if path is None else Path(path).expanduser()
        if format is None:
            suffix = output_path.suffix.lower().removeprefix(".") if output_path else ""
            if (format := _FORMAT_BY_SUFFIX.get(suffix, suffix)) not in EXPORT_FORMATS:
                raise InputError(
                    "path must end in .csv, .jsonl, .ris or .bib, unless the format is given"
                )
        query = (
            None if text is None else TextQuery(validate_strings("text", [text])[0], mode, fuzzy)
        )
        selection = self.atlas().select(SearchFilter.from_arguments(where, require, exclude), query)
        export = export_documents(selection, format, k)
        if output_path:
            write_output_file(selection.snapshot, output_path, export)
        return export
