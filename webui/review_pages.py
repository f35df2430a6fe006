"""The list of reviews, the page of one review, and their forms.

The page works without JavaScript. `static/review.js` adds the keys and the map, and replaces the
page's parts instead of reloading it.
"""

from functools import cached_property
from itertools import islice

from flask import Blueprint, redirect, render_template, request
from werkzeug import Response
from werkzeug.exceptions import ServiceUnavailable

from websom import InputError, UnknownIdError
from websom.explore import DocumentView, PassageView, Selection

from .api import JsonObject, create_json_response
from .app_state import get_app_state
from .editing import editing
from .learning_pages import LearningPage
from .page_state import Change, format_condition, format_query
from .request_parameters import QUERY_PARAMETERS, TAG_FIELD
from .review_api import parse_decision
from .reviews import DECISIONS, MAX_NAME_LENGTH, POOL, Review, list_reviews

review_pages = Blueprint("review_pages", __name__)

_MAX_SHOWN_PASSAGES = 8
_RECENT_DECISION_COUNT = 8
_MAX_CHANGE_ID = 10**11 - 1
_STOP_LABELS = {"continue": "Keep going", "likely": "Probably done", "confident": "You can stop"}


class ReviewListPage(LearningPage):
    """The existing reviews, and the form that starts one from the selection."""

    max_name_length = MAX_NAME_LENGTH

    @cached_property
    def reviews(self) -> list[JsonObject]:
        """As `list_reviews`."""
        return list_reviews(self)

    @property
    def filtered_selection(self) -> Selection:
        """The selection without its query."""
        return self.atlas.select(self.search_filter)

    @property
    def default_name(self) -> str:
        """A name that no review has, from the query if there is one."""
        names = {review["name"].casefold() for review in self.reviews}
        stem = " ".join(self.query.split())[:40].strip() or "review"
        candidates = (stem, *(f"{stem} {number}" for number in range(2, len(names) + 2)))
        return next(name for name in candidates if name.casefold() not in names)


class ReviewPage(LearningPage):
    """One review, with the document to decide on.

    Attributes:
        review: The review that `name` names.
        decisions: Its decisions by id, oldest first.
        progress: Its counts, `curve` and `stop`, as in `/api/review`.
        view: The document `shown_id`, or else the next one; None if all are decided.
        passages: The passages of `view` that are shown.
    """

    view: DocumentView | None = None

    def __init__(self, shown_id: str = "") -> None:
        self._shown_id = shown_id
        super().__init__()

    def run_job(self) -> None:
        """Rank the undecided documents, and open the first."""
        self.review = Review(self)
        self.review.prepare_ranking()
        self.decisions = self.review.read_decisions()
        hits, self.progress = self.review.compute_state(self.decisions, 1)
        query = self.text_query or ()
        passage_number = 0
        if id := self._shown_id or self.get_string("doc"):
            self.view = self.atlas.get_document_view(id, *query)
        elif hits:
            try:
                self.view = self.atlas.get_document_view(hits[0].id, *query)
            except UnknownIdError:
                message = "the index changed during this request"
                raise ServiceUnavailable(message, retry_after=1) from None
            passage_number = hits[0].passage_number
        self.passages = _read_passages(self.view, passage_number) if self.view else []

    @property
    def recent_decisions(self) -> list[tuple[str, str, str]]:
        """The (id, title, decision) of the latest decisions, newest first."""
        recent = islice(reversed(self.decisions.items()), _RECENT_DECISION_COUNT)
        return [(id, self.atlas.read_display_title(id), decision) for id, decision in recent]

    @property
    def stop_label(self) -> str:
        """The advice on stopping, in a few words."""
        return _STOP_LABELS[self.progress["stop"]["level"]]

    @property
    def find_key(self) -> int:
        """A value that changes with the set of relevant documents, which the map then reloads."""
        return hash(tuple(id for id, value in self.decisions.items() if value == "relevant"))

    @property
    def pool_condition(self) -> str:
        """The `where` condition for the review's documents, or "" if it covers all."""
        return self.format_tag_condition(POOL) if self.review.has_pool else ""

    @property
    def curve_path(self) -> str:
        """The SVG path of the step curve, in units of documents read and finds."""
        return "M0 0" + "".join(f"H{read}V{finds}" for read, finds in self.progress["curve"][1:])

    def format_tag_condition(self, suffix: str) -> str:
        """Return the `where` condition for the review's tag `suffix`."""
        return format_condition(TAG_FIELD, self.review.get_tag(suffix))

    def build_decisions_export_link(self, export_format: str, *decisions: str) -> str:
        """Return the link that downloads the documents with `decisions`, by default any."""
        conditions = list(map(self.format_tag_condition, decisions or DECISIONS))
        return "export" + format_query({"where": conditions, "format": export_format})

    def build_review_link(self, **changes: Change) -> str:
        """Return the query string of this review, with `changes`."""
        return _format_review_query(self, **changes)


@review_pages.get("/review")
def render_review() -> tuple[str, int]:
    """Render the review `name`, or without a name the list of reviews."""
    if "name" not in request.args:
        return ReviewListPage().render("review_list.html")
    return ReviewPage().render("review.html")


@review_pages.route("/part/review", methods=["GET", "POST"])
def render_review_parts() -> Response:
    """Return the HTML of the review's parts by element id, as `parts`."""
    return _create_parts_response(ReviewPage())


@editing.post("/review-start")
def submit_start_form() -> Response | tuple[str, int]:
    """Start a review of the filtered documents, or with `scope=results` of the query's results."""
    page = ReviewListPage()
    if page.error:
        raise page.error
    try:
        is_confined = page.get_choice("scope", ("filter", "results")) == "results"
        pool = page.selection if is_confined else page.filtered_selection
        Review(page).start(pool, page.get_string("examples"))
    except InputError as error:
        page.job_error = str(error)
        return page.render("review_list.html")
    return redirect("review" + _format_review_query(page), 303)


@editing.post("/review-delete")
def submit_delete_form() -> Response:
    """Delete the review `name`, or with `change` restore a deleted one. Show the list."""
    page = LearningPage()
    if change_id := page.get_int("change", 0, 1, _MAX_CHANGE_ID):
        get_app_state().index.undo_tag_change(change_id)
        return redirect("review", 303)
    return redirect("review" + format_query({"deleted": Review(page).delete().id}), 303)


@editing.post("/review-edit")
@editing.post("/part/review-edit")
def submit_decision_form() -> Response:
    """Record `decision` on `id`, `withdraw` the decision on a document, or `undo` a change.

    Returns:
        A redirect to the review, or for /part/ its `parts` and the `change` that can be undone.
    """
    page = LearningPage()
    if page.error:
        raise page.error
    review = Review(page)
    change_id = None
    review.get_target_recall()  # validates it before the write
    review.prepare_ranking()
    if shown_id := page.get_string("withdraw"):
        review.withdraw_decision(shown_id)
    elif undone_id := page.get_int("undo", 0, 1, _MAX_CHANGE_ID):
        shown_id = page.get_string("id")
        get_app_state().index.undo_tag_change(undone_id)
    else:
        change_id = review.record_decision(page.get_required_string("id"), parse_decision(page)).id
    if not request.path.startswith("/part/"):
        return redirect("review" + _format_review_query(page, doc=shown_id), 303)
    return _create_parts_response(ReviewPage(shown_id), change=change_id)


def _create_parts_response(page: ReviewPage, change: int | None = None) -> Response:
    if page.error or page.job_error:
        raise page.error or InputError(page.job_error)
    parts = {
        f"review-{name}": render_template(f"review_{name}.html", page=page)
        for name in ("document", "progress")
    }
    return create_json_response({"parts": parts, "change": change})


def _format_review_query(page: LearningPage, **changes: Change) -> str:
    names = "name", "target_recall", *QUERY_PARAMETERS
    return format_query({name: page.get_string(name).strip() for name in names} | changes)


def _read_passages(view: DocumentView, best_number: int) -> list[PassageView]:
    """Return all passages of a short document, or else those from just before the best."""
    start = max(min(best_number - 1, view.passage_count - _MAX_SHOWN_PASSAGES), 0)
    stop = min(start + _MAX_SHOWN_PASSAGES, view.passage_count)
    return list(map(view.read_passage, range(start, stop)))
