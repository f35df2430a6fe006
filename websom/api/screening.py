"""The methods of `Index` that screen by examples, and find outliers and duplicates."""

import numpy as np

from websom.api.base import IndexBase
from websom.core.arrays import BoolArray
from websom.errors import InputError
from websom.search.conditions import Where
from websom.search.hit_list import HitList
from websom.search.request import SearchFilter
from websom.search.searcher import Searcher
from websom.validation import OneOrMoreStrings, validate_int, validate_strings
lazy from websom.learn import duplicates, outliers, review, screening
lazy from websom.learn.outliers import Outlier, OutlierScore
lazy from websom.learn.review import Decisions, ReviewState


class ScreeningMethods(IndexBase):
    """Rankings of the whole collection, without a query."""

    def rank_by_examples(
        self,
        positive_ids: OneOrMoreStrings,
        negative_ids: OneOrMoreStrings = (),
        k: int = 10,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> HitList:
        """Rank the documents by how much they resemble some examples, and differ from others.

        Args:
            positive_ids: One or more relevant documents. A split text stands for its passages.
            negative_ids: Irrelevant documents.
            k: The maximum number of hits. With `len(index)`, every other document is ranked.
            where, require, exclude: As for `search`. They select the hits, not the examples.

        Returns:
            The hits, best first, without the examples. A score can be negative.

        Raises:
            InputError: There is no positive, an id is in both lists, or as for `search`.
            UnknownIdError: No document has one of the ids.
        """
        k = validate_int("k", k)
        searcher, doc_mask = self._match_filter(where, require, exclude)
        snapshot = searcher.snapshot
        positives = np.unique(snapshot.expand_ids(validate_strings("positive_ids", positive_ids)))
        negatives = np.unique(snapshot.expand_ids(validate_strings("negative_ids", negative_ids)))
        if not len(positives):
            raise InputError("positive_ids must contain at least one id, got none")
        if conflicts := snapshot.get_ids(np.intersect1d(positives, negatives)[:1]):
            raise InputError(f"{conflicts[0]!r} is in both positive_ids and negative_ids")
        examples = screening.Examples(positives, negatives)
        return HitList(screening.rank_by_examples(searcher, examples, doc_mask, k))

    def get_review_state(
        self,
        decisions: Decisions,
        k: int = 10,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        target_recall: float = 0.95,
    ) -> ReviewState:
        """Compute what to read next in a review, its progress, and whether it can stop.

        Args:
            decisions: A dict or (id, decision) pairs, oldest first. A decision is "relevant" or
                True, "irrelevant" or False, or "skipped". The last one on a document counts.
            k: The maximum number of next documents.
            where, require, exclude: As for `search`. They select the documents of the review. A
                decision on another document trains the ranking, but is not counted.
            target_recall: The share of the relevant documents to find before stopping.

        Returns:
            The state. Its `to_dict()` is JSON.

        Raises:
            InputError: A decision or `target_recall` is invalid, or as for `search`.
            UnknownIdError: No document has one of the ids.
        """
        k = validate_int("k", k)
        searcher, doc_mask = self._match_filter(where, require, exclude)
        return review.compute_review_state(searcher, decisions, doc_mask, k, target_recall)

    def find_outliers(
        self,
        k: int = 10,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> list[Outlier]:
        """Find the documents that are least like any other.

        Args:
            k: The maximum number of outliers.
            where, require, exclude: As for `search`. The documents that they select are compared
                only with each other.

        Returns:
            The most unusual first, each with `id`, `title`, `score` and `words`. A document without
            content words scores 0. The list is empty if fewer than 2 documents are selected.

        Raises:
            InputError: As for `search`.
        """
        k = validate_int("k", k)
        searcher, doc_mask = self._match_filter(where, require, exclude)
        return outliers.find_outliers(searcher.snapshot, doc_mask, k)

    def score_outliers(
        self,
        texts: OneOrMoreStrings,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> list[OutlierScore]:
        """Score how unusual new texts would be in the collection, on the scale of `find_outliers`.

        Args:
            texts: The texts. A score does not depend on the other texts.
            where, require, exclude: As for `search`. They select the documents to compare with.

        Returns:
            The `score` and the unusual `words` of each text, in order.

        Raises:
            InputError: A text is not a string, fewer than 2 documents are selected, or as for
                `search`.
        """
        texts = validate_strings("texts", texts)
        searcher, doc_mask = self._match_filter(where, require, exclude)
        return outliers.score_outliers(searcher.snapshot, doc_mask, texts)

    def find_duplicates(
        self,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
    ) -> list[list[str]]:
        """Find the groups of copies and near copies, by the tests of `search(group=True)`.

        Args:
            where, require, exclude: As for `search`. They select the documents to compare.

        Returns:
            The ids of each group, the largest group first. A group starts with its longest text.

        Raises:
            InputError: As for `search`.
        """
        searcher, doc_mask = self._match_filter(where, require, exclude)
        return duplicates.find_duplicate_groups(searcher.snapshot, doc_mask)

    def _match_filter(
        self,
        where: Where | None,
        require: OneOrMoreStrings | None,
        exclude: OneOrMoreStrings | None,
    ) -> tuple[Searcher, BoolArray]:
        searcher = self.get_searcher()
        search_filter = SearchFilter.from_arguments(where, require, exclude)
        return searcher, searcher.resolve_filter(search_filter).mask
