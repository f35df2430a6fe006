"""The tag tables of the annotation file: the assignments, and a log of the recent changes.

The log serves undo, and lets a reader update its cache without loading every assignment. It only
grows at its end, since an undo is logged as another change. Each function takes a transaction.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import batched, compress, repeat
from typing import NamedTuple
lazy import sqlite3

import msgspec

from websom.codec.annotation_file import create_nonce
from websom.core.field_values import fold_text
from websom.errors import InputError

MAX_LOGGED_CHANGES = 1000
MAX_LOGGED_IDS = 3_000_000  # the latest change is kept whatever its size

_IDS_PER_QUERY = 900  # old SQLite versions allow 999 parameters

LogPosition = tuple[int, int]  # the number and the nonce of a change
LOG_START: LogPosition = 0, 0

# Takes ids, and returns the ids that replace each changed one: none to delete it.
IdMapper = Callable[[list[str]], Mapping[str, Sequence[str]]]


class TagEdit(NamedTuple):
    """One tag, added to documents or removed from them.

    Attributes:
        name: The tag. Names that differ only in case are one tag.
        is_addition: Whether the tag is added.
        ids: The documents, without repeats.
        sequences: Each assignment's position in the order of all; None to append them.
    """

    name: str
    is_addition: bool
    ids: Sequence[str]
    sequences: Sequence[int] | None = None


class TagChange(NamedTuple):
    """The outcome of one atomic change of tags.

    Attributes:
        id: The argument that undoes it; None if nothing changed.
        added: The number of (document, tag) pairs that are new.
        removed: The number of pairs that were removed.
    """

    id: int | None
    added: int
    removed: int


def apply_edits(
    database: sqlite3.Connection, edits: Iterable[TagEdit], is_undoable: bool = True
) -> TagChange:
    """Apply `edits` in order, and log those parts that had an effect as one change."""
    applied = [done for edit in edits if (done := _apply_edit(database, edit)).ids]
    _delete_empty_tags(database)
    if not applied:
        return TagChange(None, 0, 0)
    id_count = sum(len(edit.ids) for edit in applied)
    change_id = database.execute(
        "INSERT INTO changes VALUES (NULL, ?, ?, ?)", [create_nonce(), id_count, is_undoable]
    ).lastrowid
    for name, is_addition, ids, sequences in applied:
        row = change_id, name, is_addition, msgspec.json.encode(ids), msgspec.json.encode(sequences)
        database.execute("INSERT INTO edits VALUES (?, ?, ?, ?, ?)", row)
    _truncate_log(database)
    added_count = sum(len(edit.ids) for edit in applied if edit.is_addition)
    return TagChange(change_id, added_count, id_count - added_count)


def undo_change(database: sqlite3.Connection, change_id: int | None) -> TagChange:
    """Revert the change `change_id`, or else the latest one that is not undone.

    Raises:
        InputError: There is no such change in the log, or it is undone already.
    """
    (found_id,) = database.execute(
        "SELECT max(change) FROM changes WHERE is_undoable AND change = coalesce(?, change)",
        [change_id],
    ).fetchone()
    if found_id is None:
        raise InputError(
            "there is no tag change to undo"
            if change_id is None
            else f"tag change {change_id} is unknown, too old or undone already"
        )
    database.execute("UPDATE changes SET is_undoable = 0 WHERE change = ?", [found_id])
    edits = reversed(_read_edits(database, found_id, found_id))
    inverse = [edit._replace(is_addition=not edit.is_addition) for edit in edits]
    return apply_edits(database, inverse, is_undoable=False)._replace(id=found_id)


def read_log_position(database: sqlite3.Connection) -> LogPosition:
    """Return the position of the latest change."""
    row = database.execute("SELECT change, nonce FROM changes ORDER BY change DESC").fetchone()
    return (row[0], row[1]) if row else LOG_START


def read_edits_since(database: sqlite3.Connection, position: LogPosition) -> list[TagEdit] | None:
    """Return the edits after `position`, or None if the log does not hold that position."""
    query = "SELECT 1 FROM changes WHERE change = ? AND nonce = ?"
    if not database.execute(query, position).fetchone():
        return None
    return _read_edits(database, position[0] + 1, read_log_position(database)[0])


def read_tag_names(database: sqlite3.Connection) -> list[str]:
    """Return the name of each tag that has an assignment, sorted without regard to case."""
    return [name for (name,) in database.execute("SELECT name FROM tags ORDER BY folded")]


def read_tagged_ids(database: sqlite3.Connection, name: str) -> list[str]:
    """Return the ids that have the tag `name`, in no particular order."""
    # One row that holds them all is several times faster to fetch than a row for each.
    query = "SELECT json_group_array(id) FROM assignments JOIN tags USING (tag) WHERE folded = ?"
    (ids,) = database.execute(query, [fold_text(name)]).fetchone()
    return msgspec.json.decode(ids, type=list[str])


def read_assignments(
    database: sqlite3.Connection, names: Iterable[str] | None = None
) -> list[tuple[str, str]]:
    """Return the (id, tag name) pairs of the tags `names`, or of all tags, oldest first."""
    rows: list[tuple[int, str, str]] = []
    for folded in set(map(fold_text, read_tag_names(database) if names is None else names)):
        query = "SELECT sequence, id, name FROM assignments JOIN tags USING (tag) WHERE folded = ?"
        rows += database.execute(query, [folded])
    return [(id, name) for _, id, name in sorted(rows)]


def rewrite_ids(database: sqlite3.Connection, map_ids: IdMapper) -> None:
    """Rename or delete ids in the assignments and in the log."""
    changes_before = database.total_changes
    for tag, name in database.execute("SELECT tag, name FROM tags").fetchall():
        new_ids = map_ids(read_tagged_ids(database, name))
        sequences = _select_sequences(database, tag, new_ids)
        _delete_assignments(database, tag, sequences)
        rows = ((tag, id, sequence) for old, sequence in sequences.items() for id in new_ids[old])
        database.executemany("INSERT OR IGNORE INTO assignments VALUES (?, ?, ?)", rows)
    for (row_id,) in database.execute("SELECT rowid FROM edits").fetchall():
        query = "SELECT ids, sequences FROM edits WHERE rowid = ?"
        ids, old_sequences = map(msgspec.json.decode, database.execute(query, [row_id]).fetchone())
        if new_ids := map_ids(ids):
            pairs = zip(ids, old_sequences, strict=True)
            kept = {id: sequence for old, sequence in pairs for id in new_ids.get(old, [old])}
            columns = map(msgspec.json.encode, (list(kept), list(kept.values())))
            query = "UPDATE edits SET ids = ?, sequences = ? WHERE rowid = ?"
            database.execute(query, [*columns, row_id])
    if database.total_changes > changes_before:
        _delete_empty_tags(database)
        database.execute("DELETE FROM edits WHERE ids = ?", [b"[]"])
        database.execute("DELETE FROM changes WHERE change NOT IN (SELECT change FROM edits)")
        database.execute("UPDATE changes SET nonce = ?", [create_nonce()])  # readers must reload


def _apply_edit(database: sqlite3.Connection, edit: TagEdit) -> TagEdit:
    """Return the part of `edit` that had an effect, with its sequences and the stored name."""
    folded = fold_text(edit.name)
    query = "SELECT tag, name FROM tags WHERE folded = ?"
    if row := database.execute(query, [folded]).fetchone():
        tag, name = row
        existing = _select_sequences(database, tag, edit.ids)
    elif edit.is_addition and edit.ids:
        name = edit.name
        existing = {}
        tag = database.execute("INSERT INTO tags VALUES (NULL, ?, ?)", [name, folded]).lastrowid
    else:
        return edit._replace(ids=[])
    if not edit.is_addition:
        _delete_assignments(database, tag, existing)
        return TagEdit(name, False, list(existing), list(existing.values()))
    is_new = [id not in existing for id in edit.ids]
    ids = list(compress(edit.ids, is_new))
    if edit.sequences is not None:
        sequences = list(compress(edit.sequences, is_new))
    else:
        (first,) = database.execute("SELECT next_sequence FROM state").fetchone()
        sequences = list(range(first, first + len(ids)))
        if ids:
            database.execute("UPDATE state SET next_sequence = ?", [first + len(ids)])
    rows = zip(repeat(tag), ids, sequences, strict=False)
    database.executemany("INSERT INTO assignments VALUES (?, ?, ?)", rows)
    return TagEdit(name, True, ids, sequences)


def _select_sequences(database: sqlite3.Connection, tag: int, ids: Iterable[str]) -> dict[str, int]:
    sequences: dict[str, int] = {}
    for batch in batched(ids, _IDS_PER_QUERY, strict=False):
        query = f"SELECT id, sequence FROM assignments WHERE {_format_id_test(len(batch))}"
        sequences.update(database.execute(query, (tag, *batch)))
    return sequences


def _delete_assignments(database: sqlite3.Connection, tag: int, ids: Iterable[str]) -> None:
    for batch in batched(ids, _IDS_PER_QUERY, strict=False):
        query = f"DELETE FROM assignments WHERE {_format_id_test(len(batch))}"
        database.execute(query, (tag, *batch))


def _format_id_test(id_count: int) -> str:
    return f"tag = ? AND id IN ({','.join('?' * id_count)})"


def _delete_empty_tags(database: sqlite3.Connection) -> None:
    database.execute(
        "DELETE FROM tags WHERE NOT EXISTS (SELECT 1 FROM assignments WHERE tag = tags.tag)"
    )


def _read_edits(database: sqlite3.Connection, first_id: int, last_id: int) -> list[TagEdit]:
    rows = database.execute(
        "SELECT name, is_addition, ids, sequences FROM edits WHERE change BETWEEN ? AND ? "
        "ORDER BY change, rowid",
        [first_id, last_id],
    )
    return [
        TagEdit(name, bool(is_addition), msgspec.json.decode(ids), msgspec.json.decode(sequences))
        for name, is_addition, ids, sequences in rows
    ]


def _truncate_log(database: sqlite3.Connection) -> None:
    (last_expired,) = database.execute(
        """SELECT max(change) FROM (
            SELECT change, count(*) OVER newer AS change_count, sum(id_count) OVER newer AS total
            FROM changes WINDOW newer AS (ORDER BY change DESC))
        WHERE change_count > ? OR (change_count > 1 AND total > ?)""",
        [MAX_LOGGED_CHANGES, MAX_LOGGED_IDS],
    ).fetchone()
    database.execute("DELETE FROM edits WHERE change <= ?", [last_expired])
    database.execute("DELETE FROM changes WHERE change <= ?", [last_expired])
