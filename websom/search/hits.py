"""The results of a search, whose stored fields are loaded lazily."""

from operator import attrgetter
from typing import Any, Self

from websom.codec.stored_fields import StoredFields
from websom.search.collapse import Group
from websom.search.highlight import Snippet, Span, create_snippet
from websom.search.passages import Passage, StoredPassage, count_passages, read_passage
from websom.search.prepared_query import PreparedQuery
lazy from websom.search import hit_list

_NO_GROUP = Group(1, [])
_FIELDS = (
    *("id", "score", "title", "snippet", "matches", "position", "metadata", "page", "count"),
    *("passage", "passage_number", "anchor"),
)
_get_field_values = attrgetter(*_FIELDS)


class Hit:
    """A document that a search returned. Its text is read only when an attribute needs it.

    Attributes:
        score: Higher is better. Scores are comparable within one query only.
    """

    # Class-level defaults, since most hits never load these.
    _members: list[Hit] | None = None
    _fields: StoredFields | None = None
    _passage: StoredPassage | None = None
    _snippet: Snippet | None = None

    def __init__(
        self,
        query: PreparedQuery,
        doc_id: int,
        score: float,
        group: Group = _NO_GROUP,
        passage_number: int | None = None,
    ) -> None:
        self._query = query
        self.doc_id = doc_id
        self.score = score
        self.group = group
        self._number = passage_number

    @property
    def count(self) -> int:
        """The number of documents that it represents; above 1 only with `group=True`."""
        return self.group.size

    @property
    def id(self) -> str:
        """The document's id."""
        segment, doc = self._query.snapshot.locate(self.doc_id)
        return segment.get_id(doc)

    @property
    def title(self) -> str:
        """The document's title, or ""."""
        segment, doc = self._query.snapshot.locate(self.doc_id)
        return segment.titles.get(doc)

    @property
    def snippet(self) -> str:
        """The best-matching excerpt of the passage, as plain text on one line."""
        return self._load_snippet().text

    @property
    def matches(self) -> list[Span]:
        """The (start, stop) of each matching word in `snippet`."""
        return self._load_snippet().matches

    @property
    def position(self) -> tuple[float, float]:
        """The (x, y) on the document map, where adjacent cells are 1 apart."""
        segment, doc = self._query.snapshot.locate(self.doc_id)
        return segment.get_position(doc)

    @property
    def metadata(self) -> dict[str, Any]:
        """The document's metadata."""
        return self._load_fields().metadata

    @property
    def passage(self) -> Passage:
        """The best-matching passage, from which the snippet comes."""
        return self._load_passage().to_passage(self._load_fields())

    @property
    def passage_number(self) -> int:
        """The index of `passage` among the document's passages."""
        if self._number is None:
            self._number = self._query.rank_passages(self.doc_id, 1)[0].number
        return self._number

    @property
    def page(self) -> int | None:
        """The page number of the passage, or None in a format without pages."""
        return self._load_passage().get_page(self._load_fields())

    @property
    def anchor(self) -> str:
        """The URL fragment of the passage's section in an HTML file, or ""."""
        return self._load_passage().heading.anchor

    @property
    def expansions(self) -> list[dict[str, Any]]:
        """The words that were searched for beside the typed ones: `typed`, `used` and `weight`."""
        return [expansion._asdict() for expansion in self._query.analyzed.expansions]

    @property
    def members(self) -> list[Hit]:
        """The other hits of its group, best first and at most 100; empty without `group=True`."""
        if self._members is None:
            self._members = [
                Hit(self._query, doc_id, self.score - score_gap)
                for doc_id, score_gap in self.group.members
            ]
        return self._members

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, as `websom search --json` and the HTTP API give them."""
        values = dict(zip(_FIELDS, _get_field_values(self), strict=True))
        values["passage"] = values["passage"]._asdict()
        values["members"] = [member.id for member in self.members]
        return values

    def __repr__(self) -> str:
        return f"Hit(id={self.id!r}, score={self.score:.4g}, title={self.title!r})"

    def _repr_html_(self) -> str:
        return hit_list.render_hits([self])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hit) and (self.id, self.score) == (other.id, other.score)

    def __hash__(self) -> int:
        return hash((self.id, self.score))

    def __reduce__(self) -> tuple[Any, ...]:
        names = *_FIELDS, "expansions", "members"
        return _DetachedHit.from_values, ({name: getattr(self, name) for name in names},)

    def _load_fields(self) -> StoredFields:
        if self._fields is None:
            segment, doc = self._query.snapshot.locate(self.doc_id)
            self._fields = segment.read_stored_fields(doc)
        return self._fields

    def _load_passage(self) -> StoredPassage:
        if self._passage is None:
            segment, doc = self._query.snapshot.locate(self.doc_id)
            self._passage = read_passage(segment, doc, self.passage_number)
        return self._passage

    def _load_snippet(self) -> Snippet:
        if self._snippet is None:
            segment, doc = self._query.snapshot.locate(self.doc_id)
            is_last = self.passage_number == count_passages(segment, doc) - 1
            term_ids = self._query.get_term_ids(segment)
            weights = self._query.weighted.passage_weights
            self._snippet = create_snippet(
                segment, self._load_passage(), is_last, term_ids, weights
            )
        return self._snippet


class _DetachedHit(Hit):
    """A pickled or copied hit, which holds its values and no snapshot."""

    id = title = snippet = matches = position = metadata = page = None  # type: ignore[assignment]
    passage = passage_number = anchor = expansions = members = count = None  # type: ignore[assignment]

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        hit = cls.__new__(cls)
        for name, value in values.items():
            setattr(hit, name, value)
        return hit
