"""The detail view of one document: its passages, highlights, topics and explanation."""

from functools import cached_property
from typing import Any, NamedTuple

from websom.explore.topics import Topic, TopicTree
from websom.search.explain import Explanation, explain_match
from websom.search.highlight import Highlights, Span, highlight_passage
from websom.search.passages import Passage, count_passages
from websom.search.prepared_query import PreparedQuery, ScoredPassage
from websom.search.request import SearchMode
from websom.search.searcher import Searcher
from websom.validation import validate_int

_MAX_OUTLINE_PASSAGES = 20
_MIN_OUTLINE_SCORE = 0.5  # relative to the best passage


class PassageView(NamedTuple):
    """A passage with its highlights. All spans are offsets in `passage.text`.

    Attributes:
        number: Its index among the document's passages.
        passage: Its text, offsets, heading and page.
        anchor: The URL fragment of its section in an HTML file, or "".
        heading_span: The heading's own words, if the section starts in this passage.
        matches: The query's terms.
        related_matches: The words that the word map relates to the query.
    """

    number: int
    passage: Passage
    anchor: str
    heading_span: Span | None
    matches: list[Span]
    related_matches: list[Span]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, as the HTTP API gives it."""
        values = {"number": self.number, "anchor": self.anchor, "matches": self.matches}
        return self.passage._asdict() | values


class DocumentView:
    """A document and its relation to a query. Get one from `Atlas.get_document_view`.

    Only `read_text` and `highlight_document` read the whole text.

    Attributes:
        id, title, file, metadata: As in `Document`.
        content_hash: Changes when the document does.
        passage_count: The number of its passages, at least 1.
        position: Its (x, y) on the document map.
        cell: Its best-matching unit.
        topics: The topics that contain it, the broadest first.
    """

    def __init__(
        self,
        searcher: Searcher,
        tree: TopicTree,
        id: str,
        query: str,
        mode: SearchMode,
        fuzzy: bool,
    ) -> None:
        self._searcher = searcher
        self._doc_id = searcher.snapshot.get_doc_id(id)
        self._query_text, self._mode, self._fuzzy = query, mode, fuzzy
        self._segment, self._doc = segment, doc = searcher.snapshot.locate(self._doc_id)
        self._fields = segment.read_stored_fields(doc)
        self.id = id
        self.title = segment.titles.get(doc)
        self.file = segment.get_file(doc)
        self.metadata = self._fields.metadata
        self.content_hash = int(segment.document_hashes[doc])
        self.passage_count = count_passages(segment, doc)
        self.position = segment.get_position(doc)
        self.cell = int(searcher.snapshot.cells[self._doc_id])
        self.topics: list[Topic] = tree.get_cell_topics(self.cell)

    @cached_property
    def best_passages(self) -> list[ScoredPassage]:
        """Up to 20 passages that match the query well, best first. Empty for a blank query."""
        if not self._query_text.strip():
            return []
        ranked = self._query.rank_passages(self._doc_id, _MAX_OUTLINE_PASSAGES)
        return [passage for passage in ranked if passage.score >= _MIN_OUTLINE_SCORE]

    @property
    def best_passage_number(self) -> int:
        """The passage that a hit for the query shows, or 0 for a blank query."""
        return self.best_passages[0].number if self.best_passages else 0

    @cached_property
    def explanation(self) -> Explanation | None:
        """Why the document matches the query, or None if the query is blank."""
        if not self._query_text.strip():
            return None
        query = self._query
        if self._mode == "words":  # which has no embedding
            query = self._searcher.prepare_query(self._query_text, fuzzy=False)
        return explain_match(query, self._doc_id, self.best_passage_number)

    def highlight_title(self) -> tuple[list[Span], list[Span]]:
        """Return the spans in `title` of the query's terms, and those of the related words."""
        queries = self._query, self._related_query
        matches, related_matches = (query.highlight_title(self._doc_id) for query in queries)
        return matches, related_matches

    def highlight_document(self) -> Highlights:
        """Return the spans of the query's terms in the title and in the whole text."""
        return self._query.highlight_document(self._doc_id)

    def read_text(self) -> str:
        """Return the whole text."""
        return self._segment.read_text(self._doc).decode()

    def read_passage(self, number: int) -> PassageView:
        """Read and highlight one passage.

        Args:
            number: The passage's index, from 0.

        Returns:
            The passage with its highlights.

        Raises:
            InputError: `number` is not below `passage_count`.
        """
        number = validate_int("passage", number, 0, self.passage_count - 1)
        stored, matches = self._query.highlight_passage(self._doc_id, number)
        related_term_ids = self._related_query.get_term_ids(self._segment)
        related_matches = highlight_passage(self._segment, stored, related_term_ids)
        passage = stored.to_passage(self._fields)
        heading = stored.heading
        heading_span = None
        if heading.title and heading.offset >= stored.start:
            start = passage.text.find(heading.title, max(heading.offset - passage.start, 0))
            heading_span = (start, start + len(heading.title)) if start >= 0 else None

        def shift_spans(spans: list[Span]) -> list[Span]:
            return [(start - passage.start, stop - passage.start) for start, stop in spans]

        return PassageView(
            number,
            passage,
            heading.anchor,
            heading_span,
            shift_spans(matches),
            shift_spans(related_matches),
        )

    @cached_property
    def _query(self) -> PreparedQuery:
        mode = self._mode if self._query_text.strip() else "words"  # needs no encoder
        return self._searcher.prepare_query(self._query_text, mode, self._fuzzy)

    @cached_property
    def _related_query(self) -> PreparedQuery:
        related = self.explanation.related if self.explanation else []
        return self._searcher.prepare_query(" ".join(entry.word for entry in related), "words")
