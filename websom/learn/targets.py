"""The values that a classifier learns, read from a metadata field or from the tags."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import sparse

from websom.codec.doc_values import DATE_VALUE, format_value, parse_value, select_placeholder_hashes
from websom.core.arrays import Array, BoolArray, IntArray, combine_hashes
from websom.core.field_values import fold_text, split_labels
from websom.core.json_values import iter_leaves
from websom.errors import InputError
from websom.learn.features import limit_doc_count
from websom.search.facets import FieldOrdinals
from websom.search.fields import TAG_FIELD
from websom.store.snapshot import Snapshot

Task = Literal["single", "multi", "regression"]
Label = str | int | float | bool

MAX_CLASS_COUNT = 2000
MAX_MAGNITUDE = 1e150  # a larger number has no finite variance, and counts as missing
_MAX_ORDINAL_CLASS_COUNT = 12  # of integers, such as a rating
_MIN_DOCS_PER_CLASS_CODE = 4
_MIN_REGRESSION_DOC_COUNT = 5
_MAX_TRAINING_DOC_COUNT, _MAX_TRAINING_TOKEN_COUNT = 200_000, 50_000_000
_MAX_TARGET_COUNT = 2**25  # documents times classes
_MAX_LISTED_CLASSES = 5
_MIN_NUMERAL_SHARE = 0.9  # of the values of a text field that holds measurements


class Targets(NamedTuple):
    """The training documents.

    Attributes:
        task: One label for each document, any number of labels, or a number.
        classes: The sorted labels; none for regression.
        doc_ids: The documents, in ascending order.
        values: Shape (documents, outputs): 0 or 1 for each class, or the number.
        warnings: What the user should know about these documents.
    """

    task: Task
    classes: list[Label]
    doc_ids: IntArray
    values: Array
    warnings: list[str]


class FieldValues:
    """The values of one field, without blanks and placeholders such as "N/A".

    Raises:
        InputError: The index has no such field.
    """

    def __init__(self, snapshot: Snapshot, field: str) -> None:
        if not isinstance(field, str):
            raise InputError(f"field must be a string, got {field!r}")
        self._snapshot, self._field = snapshot, field
        self._column = column = FieldOrdinals(snapshot, field)
        self._is_placeholder = np.zeros(len(column.doc_freqs), np.bool_)
        if field != TAG_FIELD:
            placeholders = select_placeholder_hashes(column.value_hashes)
            self._is_placeholder = np.isin(column.value_hashes, placeholders)
        is_kept = ~self._is_placeholder[column.occurrence_ordinals]
        self._ordinals = column.occurrence_ordinals[is_kept]
        self._doc_ids = column.occurrence_doc_ids[is_kept]

    def get_doc_mask(self) -> BoolArray:
        """Return by doc id whether the document has a value."""
        return np.bincount(self._doc_ids, minlength=self._snapshot.max_doc) > 0

    def read_targets(
        self, doc_mask: BoolArray, task: str = "auto", labels: Sequence[Label] | None = None
    ) -> Targets:
        """Select the training documents and their targets.

        Args:
            doc_mask: By doc id, the live documents that may be used.
            task: A `Task`, or "auto" to infer it from the values.
            labels: The only values to learn, or None for all.

        Returns:
            The targets: of all such documents with a value, or of a sample if they are too many.

        Raises:
            InputError: `task` is invalid or does not suit the values, or they are too few or many.
        """
        if task not in ("auto", *get_args(Task)):
            raise InputError(f"task must be auto, single, multi or regression, got {task!r}")
        is_used = doc_mask[self._doc_ids]
        if not is_used.any():
            raise InputError(f"no selected document has a value for {self._field!r}")
        doc_ids, rows = np.unique(self._doc_ids[is_used], return_inverse=True)
        ordinals, first_entries, columns = np.unique(
            self._ordinals[is_used], return_index=True, return_inverse=True
        )
        is_date = self._column.value_types[ordinals] == DATE_VALUE
        numbers = np.where(is_date, np.nan, self._column.numbers[ordinals])
        if task == "auto" and len(rows) == len(doc_ids) and labels is None:
            if self._column.value_type == "date":
                raise InputError(f"{self._field!r} holds dates; expected labels or numbers")
            if _is_quantity(numbers, np.bincount(columns), self._column.value_type):
                task = "regression"
        if task == "regression":
            self._validate_single_values(task, doc_ids, np.bincount(rows))
            targets = self._build_regression_targets(doc_ids, numbers[columns[np.argsort(rows)]])
        else:
            example_doc_ids = doc_ids[rows[first_entries]].tolist()
            matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)))
            texts = list(map(self._column.get_value, ordinals.tolist()))
            examples = dict(zip(texts, example_doc_ids, strict=True))
            if task != "single" and self._field != TAG_FIELD:
                texts, matrix = _split_lists(texts, matrix, is_requested=task == "multi")
            targets = self._build_class_targets(task, doc_ids, matrix, texts, examples, labels)
        return targets._replace(warnings=targets.warnings + self._report_placeholders(doc_mask))

    def _build_class_targets(
        self,
        task: str,
        doc_ids: IntArray,
        matrix: sparse.csr_array,
        texts: list[str],
        example_doc_ids: dict[str, int],
        labels: Sequence[Label] | None,
    ) -> Targets:
        """Convert `matrix`, which has a row for each of `doc_ids` and a column for each text."""
        if labels is not None:
            columns = self._find_columns(texts, labels)
            matrix = matrix[:, columns]
            texts = [texts[column] for column in columns]
            rows = np.flatnonzero(np.diff(matrix.indptr))
            matrix, doc_ids = matrix[rows], doc_ids[rows]
        if task == "single":
            self._validate_single_values(task, doc_ids, np.diff(matrix.indptr))
        self._validate_class_sizes(texts, matrix.sum(axis=0))
        classes = [self._read_label(text, example_doc_ids.get(text)) for text in texts]
        order = sorted(range(len(classes)), key=lambda i: (isinstance(classes[i], str), classes[i]))
        matrix = matrix[:, order]
        classes = [classes[index] for index in order]
        kept, warnings = self._sample_rows(doc_ids, matrix)
        if singletons := [classes[i] for i in np.flatnonzero(matrix.sum(axis=0) == 1)]:
            warnings.append(
                "a class with only one document is learned poorly, and cannot be evaluated: "
                + _format_labels(singletons)
            )
        inferred: Task = "multi" if matrix.nnz > len(doc_ids) or task == "multi" else "single"
        return Targets(inferred, classes, doc_ids[kept], matrix[kept].toarray(), warnings)

    def _find_columns(self, texts: list[str], labels: Sequence[Label]) -> list[int]:
        if not labels:
            raise InputError("labels must contain at least one value, got none")
        columns = {fold_text(text): column for column, text in enumerate(texts)}
        for label in labels:
            if fold_text(format_value(label)) not in columns:
                raise InputError(f"no selected document has the value {label!r} in {self._field!r}")
        return sorted({columns[fold_text(format_value(label))] for label in labels})

    def _validate_single_values(self, task: str, doc_ids: IntArray, counts: IntArray) -> None:
        if counts.max() > 1:
            (id,) = self._snapshot.get_ids(doc_ids[[counts.argmax()]])
            raise InputError(f"task {task} needs one value of {self._field!r}; {id!r} has several")

    def _report_placeholders(self, doc_mask: BoolArray) -> list[str]:
        counts = self._column.count_documents(doc_mask) * self._is_placeholder
        return [
            f"{text!r} counts as a missing value; documents with it: {counts[ordinal]:,}"
            for ordinal in np.flatnonzero(counts).tolist()
            if (text := self._column.get_value(ordinal).strip())
        ]

    def _read_label(self, text: str, doc_id: int | None) -> Label:
        """Return a value with the JSON type that it has in the document `doc_id`, if given."""
        if doc_id is not None and (text in ("true", "false") or np.isfinite(parse_value(text)[1])):
            segment, segment_doc_id = self._snapshot.locate(doc_id)
            for name, value in iter_leaves(segment.read_stored_fields(segment_doc_id).metadata):
                if name == self._field and format_value(value) == text:
                    label: Label = value
                    return label
        return text.strip()

    def _validate_class_sizes(self, texts: list[str], sizes: Array) -> None:
        field = self._field
        if len(sizes) > MAX_CLASS_COUNT:
            raise InputError(
                f"{field!r} has {len(sizes):,} distinct values; the limit is {MAX_CLASS_COUNT:,}"
            )
        if len(sizes) < 2:
            raise InputError(f"{field!r} has only one class, {texts[0]!r}; at least two are needed")
        if np.count_nonzero(sizes > 1) < 2:
            values = [texts[index] for index in np.flatnonzero(sizes == 1)]
            raise InputError(
                f"{field!r} needs two classes with at least two documents each, "
                f"but these have only one document: {_format_labels(values)}"
            )

    def _build_regression_targets(self, doc_ids: IntArray, numbers: Array) -> Targets:
        is_number = np.abs(numbers) < MAX_MAGNITUDE
        skipped_count = len(doc_ids) - np.count_nonzero(is_number)
        doc_ids, numbers = doc_ids[is_number], numbers[is_number]
        if len(doc_ids) < _MIN_REGRESSION_DOC_COUNT:
            raise InputError(
                f"regression needs at least {_MIN_REGRESSION_DOC_COUNT} documents with a number "
                f"in {self._field!r}, got {len(doc_ids)}"
            )
        if numbers.min() == numbers.max():
            raise InputError(f"{self._field!r} has only one value, {numbers[0]:g}")
        kept, warnings = self._sample_rows(doc_ids, sparse.csr_array(np.ones((len(doc_ids), 1))))
        if skipped_count:
            warnings.append(f"values that are not numbers were skipped: {skipped_count:,}")
        return Targets("regression", [], doc_ids[kept], numbers[kept, None], warnings)

    def _sample_rows(
        self, doc_ids: IntArray, matrix: sparse.csr_array
    ) -> tuple[IntArray, list[str]]:
        """Return all rows, or a random sample with two documents of each class, and a warning."""
        limit = min(_MAX_TRAINING_DOC_COUNT, _MAX_TARGET_COUNT // matrix.shape[1])
        limit = limit_doc_count(self._snapshot, doc_ids, limit, _MAX_TRAINING_TOKEN_COUNT)
        limit = max(limit, 2 * matrix.shape[1], _MIN_REGRESSION_DOC_COUNT)
        if len(doc_ids) <= limit:
            return np.arange(len(doc_ids)), []
        keys = combine_hashes(doc_ids, np.zeros_like(doc_ids))
        by_class = matrix.tocsc()
        starts, stops = by_class.indptr[:-1], by_class.indptr[1:]
        keys[by_class.indices[np.append(starts, stops - 1)]] = 0
        warning = f"trained on a random sample of {limit:,} of the {len(doc_ids):,} documents"
        return np.sort(np.argsort(keys, kind="stable")[:limit]), [warning]


def _split_lists(
    texts: list[str], matrix: sparse.csr_array, is_requested: bool
) -> tuple[list[str], sparse.csr_array]:
    """Replace the columns of values such as "a; b" with a column for each element.

    Unless `is_requested`, the values count as lists only if two of them share an element.
    """
    spellings: dict[str, str] = {}
    entries = []
    for row, text in enumerate(texts):
        for folded, element in {fold_text(e): e for e in split_labels(text)}.items():
            entries.append((row, spellings.setdefault(folded, element)))
    counts = Counter(element for _, element in entries)
    if not is_requested and counts.total() == len(counts):
        return texts, matrix
    columns = {element: column for column, element in enumerate(counts)}
    indices = np.array([(row, columns[element]) for row, element in entries]).T
    matrix = matrix @ sparse.csr_array((np.ones(len(entries), np.float32), tuple(indices)))
    matrix.data[:] = 1
    return list(columns), matrix


def _is_quantity(numbers: Array, doc_counts: IntArray, value_type: str) -> bool:
    """Return whether the distinct `numbers` are measurements, not a few grades or class codes.

    Numerals that are stored as text are codes, such as "3.10", unless there are few documents
    for each.
    """
    doc_count = int(doc_counts.sum())
    is_number = np.isfinite(numbers)
    numbers = numbers[is_number]
    if value_type == "text" and (
        doc_counts[is_number].sum() < _MIN_NUMERAL_SHARE * doc_count
        or (
            len(numbers) <= _MAX_ORDINAL_CLASS_COUNT
            or doc_count >= _MIN_DOCS_PER_CLASS_CODE * len(numbers)
        )
    ):
        return False
    if not len(numbers) or (numbers % 1).any():
        return len(numbers) > 0
    if len(numbers) <= _MAX_ORDINAL_CLASS_COUNT:
        return len(numbers) > 2 and doc_count < 2 * len(numbers)
    is_range = numbers.min() in (0, 1) and np.ptp(numbers) == len(numbers) - 1
    return not is_range or doc_count < _MIN_DOCS_PER_CLASS_CODE * len(numbers)


def _format_labels(labels: Sequence[Label]) -> str:
    remaining = len(labels) - _MAX_LISTED_CLASSES
    listed = ", ".join(map(repr, labels[:_MAX_LISTED_CLASSES]))
    return f"{listed} and {remaining:,} more" if remaining > 0 else listed
