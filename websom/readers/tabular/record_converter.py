"""Conversion of self-describing records, whose keys may vary: JSON, Parquet, dicts, data frames."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, override

from websom.core.encoding import strip_ansi_codes
from websom.document import Document
from websom.readers.context import ReadContext
from websom.readers.options import ReadOptions
from websom.readers.records import Note, ReadItem, create_document
from websom.readers.tabular.column_names import is_metadata_only_name
from websom.readers.tabular.columns import ColumnMapping, Row, infer_column_mapping
from websom.readers.tabular.rows import NumberedRow, RowConverter, flatten_row
from websom.readers.tabular.text import extract_all_text, extract_text, is_free_text

_STANDARD_KEYS = ("_id", "id", "title", "text")
_STANDARD_MAPPING = ColumnMapping(id="id", title="title", text=("text",), has_free_text=True)


class RecordConverter(RowConverter):
    """A RowConverter that recognizes the standard schema: a record with a "text" key.

    Unless a column option is given, such a record is converted by its own keys, whatever the other
    records are like. It is not flattened, and each key other than "_id", "id", "title" and "text"
    stays metadata, even one that also supplies the id, the title or more text.

    Args:
        context: The file that is being read.
        row_unit: As for `RowConverter`.
        standard_keys_only: Infer no roles and no types for the other keys of a standard record,
            and keep ANSI codes in its text. This suits dicts that a program has built.
        **converter_options: The keyword arguments of `RowConverter`.
    """

    def __init__(
        self,
        context: ReadContext,
        row_unit: str,
        *,
        standard_keys_only: bool = False,
        **converter_options: Any,
    ) -> None:
        super().__init__(context, row_unit, **converter_options)
        self._standard_keys_only = standard_keys_only
        options = context.options
        has_column_options = bool(options.text or options.drop) or not (
            options.id is None and options.title is None
        )
        # The mapping for records with a "text" key, or None if column options override it.
        self._standard_mapping = None if has_column_options else _STANDARD_MAPPING

    @override
    def fit(self, sample: list[Row], column_names: Sequence[str] = ()) -> list[Note]:
        standard_records = [row for row in sample if "text" in row]
        if self._standard_mapping is None or not standard_records:
            return super().fit(sample, column_names)
        names = tuple(dict.fromkeys(chain.from_iterable(standard_records)))
        candidates = [
            name for name in names if name in _STANDARD_KEYS or not self._standard_keys_only
        ]
        mapping = infer_column_mapping(
            candidates, standard_records, ReadOptions(text=("text",)), require_dropped=False
        )
        extra_text = [
            name
            for name in candidates
            if name not in ("text", mapping.title) and _is_long_text_column(name, standard_records)
        ]
        self._standard_mapping = mapping._replace(names=names, text=("text", *extra_text))
        type_sample = [] if self._standard_keys_only else standard_records
        return self._fit_with_mapping(self._standard_mapping, type_sample)

    @override
    def convert_rows(self, rows: Iterable[NumberedRow]) -> Iterator[ReadItem]:
        mapping = self._standard_mapping
        if (
            mapping is not None
            and mapping.id in ("_id", "id", None)
            and mapping.title in ("title", None)
            and len(mapping.text) == 1
            and self._id_assigner.keeps_ids_unchanged
            and not self._cell_parsers
        ):
            return self._convert_rows_fast(rows, mapping.id or "id")
        return super().convert_rows(rows)

    def _convert_rows_fast(self, rows: Iterable[Any], id_key: str) -> Iterator[ReadItem]:
        """Inline `_build_document` for records whose id, text and title need no conversion.

        This is the hot loop of a large build. Any other record falls back to `convert_row`.
        """
        file, file_metadata = self.context.file, self._file_metadata
        for row_number, row in rows:
            try:
                document_id, text = row[id_key], row["text"]
            except KeyError, TypeError:  # TypeError: `row` is an error message
                document_id = text = None
            if type(document_id) is int:
                document_id = str(document_id)
            if (
                type(text) is str
                and type(document_id) is str
                and document_id
                and type(title := row.get("title", "")) is str
                and (id_key == "_id" or "_id" not in row)
                and "\x1b" not in text
                and "\x1b" not in title
            ):
                del row[id_key], row["text"]
                if "title" in row:
                    del row["title"]
                if "metadata" in row:
                    _merge_metadata_object(row)
                metadata = file_metadata | row if file_metadata else row
                yield create_document(document_id, text, title, metadata, file)
            elif item := self.convert_row(row_number, row):
                yield item
        yield from self._summarize_omitted_rows()

    @override
    def _build_document(self, row: Row) -> Document:
        mapping = self._standard_mapping
        if mapping is None or "text" not in row:
            return self._build_nonstandard_document(flatten_row(row))
        id_key = "_id" if "_id" in row else "id" if "id" in row else mapping.id or "id"
        title_key = "title" if "title" in row else mapping.title or "title"
        document_id = self._id_assigner.assign_id(row, id_key)
        title = extract_all_text(row.get(title_key))
        text = extract_all_text(row.pop("text"))
        if len(mapping.text) > 1:
            extra_texts = (extract_text(row.get(key)) for key in mapping.text[1:])
            text = "\n\n".join(filter(None, [text, *extra_texts]))
        if not self._standard_keys_only:
            text, title = strip_ansi_codes(text), strip_ansi_codes(title)
        for key in (id_key, title_key):
            if key.lower() in _STANDARD_KEYS:
                row.pop(key, None)
        _merge_metadata_object(row)
        return self._finalize_document(document_id, text, title, row)

    def _build_nonstandard_document(self, row: Row) -> Document:
        mapping = self.mapping
        content_columns = mapping.text or [mapping.title]
        if not self.context.options.text and not row.keys() & content_columns:
            # The record does not match the sample's schema, so it gets a mapping of its own.
            row_mapping = infer_column_mapping(row, [row], ReadOptions(), require_dropped=False)
            title = mapping.title if mapping.title in row else row_mapping.title
            text = row_mapping.text if row_mapping.has_free_text else ()
            mapping = mapping._replace(
                id=mapping.id if mapping.names else row_mapping.id,
                title=title,
                text=tuple(name for name in text if name != title),
            )
        return self._apply_mapping(row, mapping)


def _merge_metadata_object(row: Row) -> None:
    """Move the members of a "metadata" object into `row`. A conflicting key gets a prefix."""
    if type(row.get("metadata")) is dict:
        for name, value in row.pop("metadata").items():
            row[f"metadata.{name}" if row.get(name, value) != value else name] = value


def _is_long_text_column(name: str, sample: list[Row]) -> bool:
    """Return whether most of the column's first strings are free text of at least 12 words."""
    if is_metadata_only_name(name):
        return False
    values = [value for row in sample[:40] if isinstance(value := row.get(name), str)]
    return 2 * sum(is_free_text(value, min_words=12) for value in values) > len(values)
