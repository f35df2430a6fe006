"""The annotations of an index: tags, topic names and stored predictions.

They are keyed by external ids and lie outside the commits, so they outlive every rewrite of the
index and need no index lock.
"""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import compress, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple
lazy import sqlite3

import msgspec
import numpy as np

from websom.codec import tag_tables
from websom.codec.annotation_file import AnnotationFile, create_nonce, read_revision
from websom.codec.tag_tables import IdMapper, TagChange, TagEdit
from websom.core.arrays import Array, HashArray, is_in_sorted
from websom.errors import InputError

MAX_NAME_CHARACTERS = 200
PREDICTION_DTYPE = np.dtype(
    [("id_hash", "<u8"), ("text_hash", "<u8"), ("class_index", "<i4"), ("probability", "<f4")]
)

_EXPORT_VERSION = 1

TopicNames = dict[str, dict[str, Any]]  # JSON objects, whose schema `explore.topic_names` defines


class TrainingOptions(msgspec.Struct, frozen=True):
    """The arguments of `train_classifier`. For tags, `labels` has all that were learned."""

    task: str = "auto"
    inputs: list[str] = []
    labels: list[str] = []


class PredictionHeader(msgspec.Struct, frozen=True):
    """What the predictions of one field have in common.

    Attributes:
        classes: The predicted values.
        foreign_classes: Those that no document had when they were stored, as with a classifier of
            another index. Any other class is valid only while a live document has it.
        options: How the classifier was trained.
    """

    classes: list[str]
    foreign_classes: list[str]
    options: TrainingOptions


class StoredPredictions(NamedTuple):
    """The predicted values of one field: `records` of `PREDICTION_DTYPE` index the classes."""

    header: PredictionHeader
    records: Array


class _ExportedTag(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    ids: list[str]


class _Export(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal["websom-annotations"]
    version: Literal[1]
    tags: list[_ExportedTag] = []  # in the order of assignment, so a name can repeat
    topic_names: dict[str, dict[str, Any]] = {}


def validate_name(parameter: str, name: object) -> str:
    """Return the name of a tag or topic, in Unicode NFC and without outer whitespace.

    Raises:
        InputError: `name` is not one line of 1 to 200 characters.
    """
    if not isinstance(name, str):
        raise InputError(f"{parameter} must be a string, got {type(name).__name__}")
    name = unicodedata.normalize("NFC", name.strip())
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        raise InputError(
            f"{parameter} must have 1 to {MAX_NAME_CHARACTERS} characters, got {len(name):,}"
        )
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in name):
        raise InputError(f"{parameter} must not contain a control character, got {name!r}")
    return name


class AnnotationStore(AnnotationFile):
    """The annotations of one index directory. Each method is one transaction."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._cached_topic_names: tuple[int, TopicNames] = 0, {}  # with their revision

    def change_tags(self, edits: Iterable[TagEdit]) -> TagChange:
        """Apply `edits` in order, as one change."""
        with self.write() as database:
            return tag_tables.apply_edits(database, edits)

    def delete_tag(self, name: str) -> TagChange:
        """Remove the tag `name` from all ids, also from those that are not in the index."""
        with self.write() as database:
            ids = tag_tables.read_tagged_ids(database, name)
            return tag_tables.apply_edits(database, [TagEdit(name, False, ids)])

    def undo_tag_change(self, change_id: int | None) -> TagChange:
        """Revert a change, by default the latest. Raise InputError if it is not in the log."""
        with self.write() as database:
            return tag_tables.undo_change(database, change_id)

    def read_assignments(self, names: Iterable[str] | None = None) -> list[tuple[str, str]]:
        """Return the (id, tag name) pairs of the tags `names`, or of all tags, oldest first."""
        with self.read() as database:
            return tag_tables.read_assignments(database, names)

    def set_topic_names(self, records: Mapping[str, Mapping[str, Any] | None]) -> None:
        """Atomically store each named topic's JSON object by key. None deletes a key."""
        with self.write() as database:
            for key, record in records.items():
                database.execute("DELETE FROM topic_names WHERE key = ?", [key])
                if record is not None:
                    row = key, msgspec.json.encode(record)
                    database.execute("INSERT INTO topic_names VALUES (?, ?)", row)

    def get_topic_names(self) -> TopicNames:
        """Return the records by key, oldest first: the same object for as long as none changes."""
        revision, names = self._cached_topic_names
        if revision != self.get_revision():
            with self.read() as database:
                revision = read_revision(database)
                stored = _read_topic_names(database)
            names = names if list(stored.items()) == list(names.items()) else stored
            self._cached_topic_names = revision, names
        return names

    def set_predictions(self, field: str, predictions: StoredPredictions | None) -> None:
        """Replace the predictions of `field`, or delete them if `predictions` is None."""
        with self.write() as database:
            _write_predictions(database, field, predictions)

    def export_json(self) -> dict[str, Any]:
        """Return the tags and topic names as JSON types. Predictions can be rebuilt."""
        with self.read() as database:
            runs = groupby(tag_tables.read_assignments(database), itemgetter(1))
            tags = [_ExportedTag(name, [id for id, _ in pairs]) for name, pairs in runs]
            names = _read_topic_names(database)
        return dict(msgspec.to_builtins(_Export("websom-annotations", 1, tags, names)))

    def import_json(self, exported: Mapping[str, Any]) -> TagChange:
        """Add the tags and topic names of an `export_json` result, atomically.

        Returns:
            The change of tags.

        Raises:
            InputError: `exported` does not have the schema of an export.
        """
        try:
            # The round trip through UTF-8 rejects lone surrogates.
            parsed = msgspec.json.decode(msgspec.json.encode(exported), type=_Export)
        except (msgspec.ValidationError, TypeError, ValueError) as error:
            raise InputError(
                f"expected version {_EXPORT_VERSION} of a WEBSOM tag export: {error}"
            ) from None
        edits = [
            TagEdit(
                validate_name("a tag", tag.name), True, list(dict.fromkeys(filter(None, tag.ids)))
            )
            for tag in parsed.tags
        ]
        with self.write() as database:
            rows = ((key, msgspec.json.encode(value)) for key, value in parsed.topic_names.items())
            database.executemany("INSERT OR IGNORE INTO topic_names VALUES (?, ?)", rows)
            return tag_tables.apply_edits(database, edits)

    def rewrite_ids(self, map_ids: IdMapper) -> None:
        """Rename or delete ids in the tags and their log."""
        with self.write() as database:
            tag_tables.rewrite_ids(database, map_ids)

    def prepare_id_changes(self, generation: int, new_ids: Mapping[str, list[str]]) -> None:
        """Record, before the commit `generation`, the `new_ids` that it gives to each old id."""
        with self.write() as database:
            database.execute(
                "CREATE TABLE id_changes (generation INTEGER NOT NULL, new_ids BLOB NOT NULL)"
            )
            row = generation, msgspec.json.encode(new_ids)
            database.execute("INSERT INTO id_changes VALUES (?, ?)", row)

    def complete_id_changes(self, generation: int, discard_others: bool = False) -> None:
        """Apply, once, the id changes that were prepared for the commit `generation`.

        Args:
            generation: That of a commit which has been made.
            discard_others: Delete those of a commit that failed. It needs the index's write lock.
        """

        def is_due(database: sqlite3.Connection) -> bool:
            prepared = _read_prepared_generation(database)
            return prepared == generation or (discard_others and prepared is not None)

        if not self.path.exists():
            return
        with self.read() as database:
            if not is_due(database):
                return
        with self.write() as database:
            if not is_due(database):  # another process was faster
                return
            query = "SELECT new_ids FROM id_changes WHERE generation = ?"
            if row := database.execute(query, [generation]).fetchone():
                new_ids = msgspec.json.decode(row[0])
                tag_tables.rewrite_ids(
                    database, lambda ids: {id: new_ids[id] for id in ids if id in new_ids}
                )
            database.execute("DROP TABLE id_changes")

    def filter_topic_samples(self, sorted_text_hashes: HashArray) -> None:
        """Reduce the `sample` of each topic name to these hashes, and its `size` in proportion."""
        with self.write() as database:
            for key, record in _read_topic_names(database).items():
                with suppress(KeyError, TypeError, ValueError, OverflowError):  # an edited import
                    hashes = np.array([int(text, 16) for text in record["sample"]], np.uint64)
                    is_kept = is_in_sorted(hashes, sorted_text_hashes)
                    if not is_kept.all():
                        record["sample"] = list(compress(record["sample"], is_kept))
                        record["size"] = round(record["size"] * float(is_kept.mean()))
                        query = "UPDATE topic_names SET record = ? WHERE key = ?"
                        database.execute(query, [msgspec.json.encode(record), key])

    def rewrite_predictions(
        self, convert: Callable[[str, StoredPredictions], StoredPredictions]
    ) -> None:
        """Replace the predictions of each field with `convert(field, predictions)`."""
        with self.write() as database:
            for field in read_prediction_nonces(database):
                _write_predictions(
                    database, field, convert(field, read_predictions(database, field))
                )


def read_prediction_nonces(database: sqlite3.Connection) -> dict[str, int]:
    """Return, for each predicted field, a number that changes with its predictions."""
    return dict(database.execute("SELECT field, nonce FROM predictions ORDER BY field"))


def read_predictions(database: sqlite3.Connection, field: str) -> StoredPredictions:
    """Return the predictions of `field`, which must be among `read_prediction_nonces`."""
    query = "SELECT header, records FROM predictions WHERE field = ?"
    header, records = database.execute(query, [field]).fetchone()
    return StoredPredictions(
        msgspec.json.decode(header, type=PredictionHeader), np.frombuffer(records, PREDICTION_DTYPE)
    )


def _write_predictions(
    database: sqlite3.Connection, field: str, predictions: StoredPredictions | None
) -> None:
    database.execute("DELETE FROM predictions WHERE field = ?", [field])
    if predictions is not None and len(predictions.records):
        header = msgspec.json.encode(predictions.header)
        records = predictions.records.tobytes()
        row = field, create_nonce(), header, records
        database.execute("INSERT INTO predictions VALUES (?, ?, ?, ?)", row)


def _read_prepared_generation(database: sqlite3.Connection) -> int | None:
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'id_changes'").fetchone():
        return None
    return int(database.execute("SELECT generation FROM id_changes").fetchone()[0])


def _read_topic_names(database: sqlite3.Connection) -> TopicNames:
    rows = database.execute("SELECT key, record FROM topic_names ORDER BY rowid")
    return {key: msgspec.json.decode(record) for key, record in rows}
