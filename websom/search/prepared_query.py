"""A query that is analyzed and weighted once, and then applied to single documents."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from websom.analysis.vocabulary import TEXT_FIELD, TITLE_FIELD
from websom.core.arrays import FloatArray, IntArray
from websom.search.doc_set import DocSet
from websom.search.highlight import Highlights, Span, highlight_field, highlight_passage
from websom.search.kernels.scoring_inputs import WeightedQuery
from websom.search.passages import StoredPassage, read_passage
from websom.search.query import AnalyzedQuery
from websom.search.ranker import Ranker, TopDocs
from websom.search.request import SearchMode
from websom.store.segment_reader import SegmentReader


class ScoredPassage(NamedTuple):
    number: int  # within its document, from 0
    score: float  # relative to the document's best passage


class PreparedQuery:
    """Get one from `Searcher.prepare_query`. The hits of one search share it.

    Args:
        ranker: The ranker of the snapshot to search.
        mode: The ranking function.
        analyzed: The query's terms.
        encoded: Shape (1, e): the encoder's vector of the query, if the index has an encoder.
    """

    def __init__(
        self,
        ranker: Ranker,
        mode: SearchMode,
        analyzed: AnalyzedQuery,
        encoded: FloatArray | None = None,
    ) -> None:
        self.snapshot = ranker.snapshot
        self.ranker = ranker
        self.mode = mode
        self.analyzed, self._encoded = analyzed, encoded

    @cached_property
    def weighted(self) -> WeightedQuery:
        """The term weights and the embedding. `words` mode ranks without them."""
        return self.ranker.weight_query(self.analyzed, self.mode, self._encoded)

    @property
    def has_only_known_words(self) -> bool:
        """Whether live documents hold each word of the query."""
        return all(self.weighted.weights[self.analyzed.term_sequence].tolist())

    def rank_documents(self, doc_set: DocSet, k: int) -> TopDocs:
        """Return the top `k` of `doc_set`."""
        if self.mode == "words":
            return self.ranker.search_words(self.analyzed, doc_set, k)
        search = self.ranker.search_map if self.mode == "map" else self.ranker.search_hybrid
        return search(self.weighted, doc_set, k)

    def rank_passages(self, doc_id: int, k: int) -> list[ScoredPassage]:
        """Return up to `k` of the document's passages that match, best first; at least one."""
        segment, doc = self.snapshot.locate(doc_id)
        passage_ids = segment.get_passage_ids(doc)
        if passage_ids:
            segment_index = self.snapshot.segments.index(segment)
            best_ids, scores = self.ranker.rank_passages(
                self.weighted, self.mode, segment_index, passage_ids, k
            )
            if len(scores) and scores[0] > 0:
                numbers, relative = best_ids - passage_ids.start, scores / scores[0]
                return list(map(ScoredPassage, numbers.tolist(), relative.tolist(), strict=True))
        return [ScoredPassage(0, 1.0)]

    def get_term_ids(self, segment: SegmentReader) -> IntArray:
        """Return the term id of each query term in `segment`, or -1."""
        return np.asarray(self.weighted.term_ids[self.snapshot.segments.index(segment)])

    def highlight_document(self, doc_id: int) -> Highlights:
        """Return the offsets of the query's terms in the document's title and whole text."""
        segment, doc = self.snapshot.locate(doc_id)
        text_spans = highlight_field(segment, doc, TEXT_FIELD, self.get_term_ids(segment))
        return Highlights(self.highlight_title(doc_id), text_spans)

    def highlight_title(self, doc_id: int) -> list[Span]:
        """Return the offsets of the query's terms in the document's title."""
        segment, doc = self.snapshot.locate(doc_id)
        return highlight_field(segment, doc, TITLE_FIELD, self.get_term_ids(segment))

    def highlight_passage(self, doc_id: int, number: int) -> tuple[StoredPassage, list[Span]]:
        """Return one passage, and the offsets of the query's terms in it within the document."""
        segment, doc = self.snapshot.locate(doc_id)
        passage = read_passage(segment, doc, number)
        return passage, highlight_passage(segment, passage, self.get_term_ids(segment))
