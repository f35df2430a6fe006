"""The entry points of typo tolerance: query expansion, and the correction of a text."""

from functools import cached_property

from websom.analysis.tokenizer import split_words
from websom.search.expansion import QueryExpander
from websom.search.lexicon import Lexicon
from websom.search.query import AnalyzedQuery
from websom.store.snapshot import Snapshot


class Suggester:
    """Suggests words that a live document holds. It is thread-safe, and builds no index.

    Args:
        snapshot: The commit whose words are suggested. It must have a segment.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def expand_query(self, query: AnalyzedQuery, fuzzy: bool) -> AnalyzedQuery:
        """Add the other readings of a query's words.

        Args:
            query: The query as typed.
            fuzzy: Whether to guess at typos and an unfinished last word. Other correct spellings
                are always added.

        Returns:
            `query` with further terms appended, the likeliest reading in `term_sequence`, and the
            added words in `expansions`. The typed terms keep their indices.
        """
        return self._expander.expand_query(query, fuzzy)

    def correct_text(self, query: AnalyzedQuery, unknown_words: list[str]) -> str | None:
        """Correct the words of a query that no document holds.

        Args:
            query: The query as typed.
            unknown_words: The words of `query` to correct.

        Returns:
            Its text with the likeliest reading of each, or None if none has one.
        """
        corrections = {}
        text = query.text
        for interpretation in self._expander.interpret_query(query, True) if unknown_words else []:
            reading = interpretation.get_best_reading()
            if reading and interpretation.typed.word in unknown_words:
                correction = " ".join(term.word for term in reading.terms)
                if reading.fragments:
                    text = text.replace(" ".join(reading.fragments), correction)
                else:
                    corrections[interpretation.typed.word] = correction
        if not corrections and text == query.text:
            return None
        parts: list[str] = []
        position = 0
        for word in split_words(text):
            if (start := text.find(word, position)) >= 0:
                parts += text[position:start], corrections.get(word, word)
                position = start + len(word)
        return "".join(parts) + text[position:]

    @cached_property
    def _expander(self) -> QueryExpander:
        return QueryExpander(Lexicon(self._snapshot))
