"""The search and embedding methods of `Index`."""

from collections.abc import Iterable
from typing import Any

from websom.api.base import IndexBase
from websom.core.arrays import FloatArray
from websom.search.conditions import Where
from websom.search.explain import Explanation, WordNeighbor
from websom.search.hit_list import HitList
from websom.search.map_binding import MapDependentMethod
from websom.search.request import (
    NearVector,
    Reranker,
    SearchFilter,
    SearchMode,
    SearchRequest,
    SimilarTo,
)
from websom.validation import OneOrMoreStrings, validate_strings


class SearchMethods(IndexBase):
    """Queries on the latest commit."""

    def search(
        self,
        text: str,
        k: int = 10,
        mode: SearchMode = "hybrid",
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        group: bool = False,
        rerank: Reranker = False,
        fuzzy: bool = True,
    ) -> HitList:
        """Find the documents that best match a description.

        Args:
            text: The query, in natural language. It has no operators.
            k: The maximum number of hits.
            mode: "hybrid" ranks by BM25 and the maps, "map" by the maps, "words" by BM25.
            where: Metadata conditions, such as `{"year": {"gte": 2020}}` or `"year>=2020"`.
            require, exclude: Words or phrases that a hit must hold, and must not hold.
            group: Collapse the copies of a text, and the passages of a file, into one hit.
            rerank: Reorder the top 30 by their passages with a cross-encoder: True for the default
                one, a model's name or directory, or an object with `predict(pairs)`.
            fuzzy: Tolerate typos and an unfinished last word. `words` mode never does.

        Returns:
            The hits, best first.

        Raises:
            InputError: An argument is invalid, a field is unknown, or a model cannot be loaded.
        """
        search_filter = SearchFilter.from_arguments(where, require, exclude)
        request = SearchRequest(text, k, mode, search_filter, group, rerank, fuzzy)
        return self.get_searcher().search(request)

    def search_passages(
        self,
        text: str,
        k: int = 10,
        mode: SearchMode = "hybrid",
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        group: bool = False,
        rerank: Reranker = False,
        fuzzy: bool = True,
    ) -> HitList:
        """Find the passages that best match a description.

        Args:
            text, k, mode, where, require, exclude, group, rerank, fuzzy: As for `search`. The
                filters and `group` apply to whole documents.

        Returns:
            One hit for each passage, best first; several of one document if they are the best.

        Raises:
            InputError: As for `search`.
        """
        search_filter = SearchFilter.from_arguments(where, require, exclude)
        request = SearchRequest(text, k, mode, search_filter, group, rerank, fuzzy, passages=True)
        return self.get_searcher().search(request)

    def search_many(
        self,
        texts: Iterable[str],
        k: int = 10,
        mode: SearchMode = "hybrid",
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        group: bool = False,
        rerank: Reranker = False,
        fuzzy: bool = True,
    ) -> list[HitList]:
        """Run `search` for each text, on all cores.

        Args:
            texts: The queries.
            k, mode, where, require, exclude, group, rerank, fuzzy: As for `search`.

        Returns:
            The hits of each query, in the order of `texts`.

        Raises:
            InputError: As for `search`.
        """
        search_filter = SearchFilter.from_arguments(where, require, exclude)
        request = SearchRequest("", k, mode, search_filter, group, rerank, fuzzy)
        return self.get_searcher().search_many(request, validate_strings("texts", texts))

    def similar(
        self,
        id: str,
        k: int = 10,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        group: bool = False,
    ) -> HitList:
        """Find the nearest documents to one of the index, by cosine.

        Args:
            id: The document, which is not among the hits.
            k, where, require, exclude, group: As for `search`.

        Returns:
            The hits, best first.

        Raises:
            InputError: As for `search`.
            UnknownIdError: No document has this `id`.
        """
        search_filter = SearchFilter.from_arguments(where, require, exclude)
        request = SearchRequest(SimilarTo(id), k, filter=search_filter, group=group)
        return self.get_searcher().search(request)

    def search_vector(
        self,
        vector: Any,
        k: int = 10,
        where: Where | None = None,
        *,
        require: OneOrMoreStrings | None = None,
        exclude: OneOrMoreStrings | None = None,
        candidates: int | None = None,
    ) -> HitList:
        """Find the nearest documents to a vector, by cosine.

        Args:
            vector: A row of `embed`, or a vector in the space of the ready-made ones.
            k, where, require, exclude: As for `search`.
            candidates: About how many documents to score; 6,000 by default. Fewer lower recall.

        Returns:
            The hits, best first.

        Raises:
            InputError: `vector` has the wrong length or is not finite, or as for `search`.
        """
        search_filter = SearchFilter.from_arguments(where, require, exclude)
        request = SearchRequest(
            NearVector(vector), k, filter=search_filter, max_candidates=candidates
        )
        return self.get_searcher().search(request)

    def explain(self, text: str, id: str) -> Explanation:
        """Return why the document `id` matches the query `text`.

        Raises:
            InputError: `text` is not a string, or is too long.
            UnknownIdError: No document has this `id`.
        """
        return self.get_searcher().explain(text, id)

    def suggest(self, text: str) -> str | None:
        """Return the query `text` with its unknown words corrected, or None if none can be.

        Raises:
            InputError: `text` is not a string, or is too long.
        """
        return self.get_searcher().suggest(text)

    def words(self, word: str, k: int = 10) -> list[WordNeighbor]:
        """Return the `k` nearest words to `word` on the word map, as (word, similarity).

        Raises:
            InputError: `word` is not on the word map, or `k` is not a positive integer.
        """
        return self.get_searcher().find_similar_words(word, k)

    @MapDependentMethod
    def fingerprint(self, text: str) -> FloatArray:
        """Return the histogram of `text` over the word map's cells. It sums to 1, or is all zero.

        Raises:
            InputError: `text` is not a string.
        """
        searcher = self.get_searcher()
        content = searcher.snapshot.analyze_texts(validate_strings("text", [text]))
        return searcher.vectorizer.compute_fingerprint(content)

    @MapDependentMethod
    def embed(self, texts: OneOrMoreStrings) -> FloatArray:
        """Return a unit vector for each of `texts`, as (n, d); zeros if no word is known.

        `texts` can be a data frame of one column. A vector does not depend on the other texts.

        Raises:
            InputError: A text is not a string, or the encoder cannot be loaded.
            StoreError: This method was unpickled, and `map_version` has changed since.
        """
        return self.get_searcher().embed_texts(validate_strings("texts", texts))
