"""Named reviews, which are stored only as tags.

The review NAME keeps its decisions in NAME/relevant, NAME/irrelevant and NAME/skipped. It covers
the documents that have NAME/pool, or the whole index if none has.
"""

from functools import cached_property
from typing import Any, Literal, cast

from werkzeug.exceptions import ServiceUnavailable

from websom import Hit, InputError, UnknownIdError
from websom.explore import Selection, TagChange

from .api import JsonObject
from .app_state import get_app_state
from .learning_cache import CommitCache
from .learning_jobs import MAX_SELECTED_DOCS
from .request_parameters import MAX_HITS, TAG_FIELD, RequestParameters
from .scheduler import require_expensive_slot

type Decision = Literal["relevant", "irrelevant", "skipped"]

DECISIONS: tuple[Decision, ...] = ("relevant", "irrelevant", "skipped")
MAX_NAME_LENGTH = 100
POOL = "pool"

_DEFAULT_TARGET_RECALL = 0.95
_MAX_ORDINARY_DOCS = 30_000  # in a larger index, each ranking reads the stored tokens

_prepared_commits: CommitCache[None] = CommitCache(1)


class Review:
    """The review that the parameter `name` names. One without tags is empty, and is no error.

    Attributes:
        name: The review's name. Like a tag's, it ignores case.

    Raises:
        InputError: `name` is missing, blank or too long.
    """

    def __init__(self, parameters: RequestParameters) -> None:
        self._parameters = parameters
        self._index = get_app_state().index
        self.name = parameters.get_required_string("name").strip()
        if not 0 < len(self.name) <= MAX_NAME_LENGTH:
            raise InputError(
                f"name must have 1 to {MAX_NAME_LENGTH} characters, got {len(self.name):,}"
            )

    def get_tag(self, suffix: str) -> str:
        """Return the name of the tag for `suffix`, which is a decision or `POOL`."""
        return f"{self.name}/{suffix}"

    @cached_property
    def has_pool(self) -> bool:
        """Whether the review covers only the documents with its pool tag."""
        return self._parameters.select_tag(self.get_tag(POOL)).doc_count > 0

    def read_decisions(self) -> dict[str, Decision]:
        """Return the latest decision on each document by id, oldest first."""
        decisions: dict[str, Decision] = {}
        for id, tag in self._index.get_tag_assignments(list(map(self.get_tag, DECISIONS))):
            decisions.pop(id, None)
            decisions[id] = cast(Decision, tag.rpartition("/")[2].casefold())
        return decisions

    def prepare_ranking(self) -> None:
        """Build the commit's ranking features in an expensive slot. Call it before any write."""
        atlas = self._parameters.atlas
        if atlas.doc_count > _MAX_ORDINARY_DOCS:
            require_expensive_slot()

        def rank_once() -> None:
            if ids := [hit.id for hit in self._index.get_review_state({}, 1).hits]:
                self._index.get_review_state({ids[0]: True}, 1)

        _prepared_commits.get_or_compute(atlas, None, rank_once)

    def compute_state(self, decisions: dict[str, Decision], k: int) -> tuple[list[Hit], JsonObject]:
        """Return the next `k` documents, and the other keys of `ReviewState.to_dict`.

        Until one document is relevant, the hits of the parameter `q` come first.

        Raises:
            InputError: `target_recall` or the query is invalid.
            ServiceUnavailable: A commit removed one of `decisions` during this request.
        """
        parameters = self._parameters
        target_recall = self.get_target_recall()
        self.prepare_ranking()
        where = {TAG_FIELD: self.get_tag(POOL)} if self.has_pool else None
        try:
            state = self._index.get_review_state(decisions, k, where, target_recall=target_recall)
        except UnknownIdError:
            raise ServiceUnavailable(
                "the index changed during this request", retry_after=1
            ) from None
        hits = list(state.hits)
        if (query := parameters.text_query) and "relevant" not in decisions.values():
            results = self._index.search(
                query.text, k=len(decisions) + k, mode=query.mode, where=where, fuzzy=query.fuzzy
            )
            first_hits = {hit.id: hit for hit in results if hit.id not in decisions}
            hits = [*first_hits.values(), *(hit for hit in hits if hit.id not in first_hits)][:k]
        progress = state.to_dict()
        del progress["hits"]
        return hits, progress

    def get_target_recall(self) -> float:
        """Return the `target_recall` parameter, or raise `InputError`."""
        if not self._parameters.get_string("target_recall"):
            return _DEFAULT_TARGET_RECALL
        (target_recall,) = self._parameters.get_floats("target_recall", 1)
        if not 0 < target_recall <= 1:
            raise InputError(f"target_recall must be above 0 and at most 1, got {target_recall}")
        return target_recall

    def list_finds(self) -> list[dict[str, Any]]:
        """Return the `id`, `title`, `x` and `y` of the latest relevant documents, newest first."""
        atlas = self._parameters.atlas
        finds = []
        ids = [id for id, decision in self.read_decisions().items() if decision == "relevant"]
        for id in ids[: -MAX_HITS - 1 : -1]:
            x, y = atlas.get_document_view(id).position
            finds.append({"id": id, "title": atlas.read_display_title(id), "x": x, "y": y})
        return finds

    def start(self, pool: Selection, example_tag: str = "") -> TagChange:
        """Create the review, as one change of tags.

        Args:
            pool: The documents to review. They are tagged, unless they are the whole index.
            example_tag: If given, the documents that have this tag start as relevant.

        Raises:
            InputError: The review exists, `pool` is empty or too large, or no document has
                `example_tag`.
        """
        if self.has_pool or self.read_decisions():
            raise InputError(f"a review named {self.name!r} exists already")
        if not pool.doc_count:
            raise InputError("the selection has no documents to review")
        tags = {}
        if pool.doc_count < self._parameters.atlas.doc_count:
            tags[self.get_tag(POOL)] = pool
        if example_tag:
            tags[self.get_tag("relevant")] = examples = self._parameters.select_tag(example_tag)
            if not examples.doc_count:
                raise InputError(f"no document has the tag {example_tag[:200]!r}")
        if (doc_count := max((s.doc_count for s in tags.values()), default=0)) > MAX_SELECTED_DOCS:
            raise InputError(
                f"a review covers the whole index or at most {MAX_SELECTED_DOCS:,} documents, "
                f"got {doc_count:,}"
            )
        if doc_count > _MAX_ORDINARY_DOCS:
            require_expensive_slot()
        return self._index.change_tags({tag: tags[tag].get_ids() for tag in tags})

    def record_decision(self, id: str, decision: Decision) -> TagChange:
        """Record `decision` on the document `id`, in place of any earlier one."""
        others = {self.get_tag(other): [id] for other in DECISIONS if other != decision}
        return self._index.change_tags({self.get_tag(decision): [id]}, others)

    def withdraw_decision(self, id: str) -> TagChange:
        """Make the document `id` undecided."""
        return self._index.change_tags(remove={self.get_tag(name): [id] for name in DECISIONS})

    def delete(self) -> TagChange:
        """Remove all of the review's tags, as one change."""
        require_expensive_slot()
        tags = map(self.get_tag, (*DECISIONS, POOL))
        ids = {tag: self._parameters.select_tag(tag).get_ids() for tag in tags}
        return self._index.change_tags(remove=ids)


def list_reviews(parameters: RequestParameters) -> list[JsonObject]:
    """Return the `name` of each review, its `documents`, and the size of each decision's tag."""
    reviews: dict[str, JsonObject] = {}
    for tag, count in get_app_state().index.get_tags().items():
        name, _, suffix = tag.rpartition("/")
        is_name = name == name.strip() and 0 < len(name) <= MAX_NAME_LENGTH
        if is_name and (suffix := suffix.casefold()) in (*DECISIONS, POOL):
            empty = {"name": name, "documents": parameters.atlas.doc_count}
            review = reviews.setdefault(name.casefold(), empty | dict.fromkeys(DECISIONS, 0))
            review["documents" if suffix == POOL else suffix] = count
    return list(reviews.values())
