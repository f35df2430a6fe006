"""The pages that classify a selection, describe it by rules, and list its outliers and copies."""

from bisect import bisect_left
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from flask import Blueprint, redirect, render_template
from werkzeug import Response

from websom import InputError, UnknownIdError
from websom.explore import Facet, format_value
from websom.search import SearchFilter

from .api import JsonObject
from .app_state import get_app_state
from .editing import editing
from .learning_jobs import (
    CLASSIFIER_PARAMETERS,
    MAX_OUTLIERS,
    MAX_SELECTED_DOCS,
    TASKS,
    LearningJobs,
)
from .page_context import PageContext
from .page_state import Change, PageState, format_condition, format_query
from .request_parameters import RESULT_SET_PARAMETERS, SELECTION_PARAMETERS, TAG_FIELD

learning_pages = Blueprint("learning_pages", __name__)

_DEFAULT_THRESHOLD = 0.8
_ROWS_PER_PAGE = 20
_EXCERPT_LENGTH = 300
_MAX_LINKED_LABELS = 20
_STORED_CLASS_COUNT = 12


class DocumentSummary(NamedTuple):
    """A document in a list: its `title`, which may be empty, and the start of its text."""

    id: str
    title: str
    excerpt: str


class LearningPage(PageContext):
    """A page that works on the selection in its URL.

    Attributes:
        job_error: Why the page's job failed, although the selection is valid.
        offset: The index of the first listed row.
    """

    rows_per_page = _ROWS_PER_PAGE
    result_set_parameters = RESULT_SET_PARAMETERS

    def __init__(self) -> None:
        super().__init__()
        self.jobs = LearningJobs(self)
        self.job_error = ""
        self.offset = 0
        if not self.error:
            try:
                self.offset = self.get_int("offset", 0, 0, MAX_SELECTED_DOCS)
                self.run_job()
            except (InputError, UnknownIdError) as error:
                self.job_error = str(error)

    def run_job(self) -> None:
        """Compute the attributes that the template shows, or raise `InputError`."""

    def render(self, template: str) -> tuple[str, int]:
        """Return the HTML of `template`, and the HTTP status."""
        return render_template(template, page=self), 400 if self.error or self.job_error else 200

    def build_selection_link(self, *names: str, **changes: Change) -> str:
        """Return the query string of the selection, the parameters `names` and `changes`."""
        kept: dict[str, Change] = {n: self.values.get(n) for n in (*RESULT_SET_PARAMETERS, *names)}
        return format_query(kept | changes)

    def build_main_link(self, **parameters: Change) -> str:
        """Return the link to the search page with only `parameters`."""
        return "./" + format_query(parameters)

    def summarize_document(self, id: str) -> DocumentSummary:
        """Describe the document `id`. One that a later commit added has only its id."""
        with suppress(UnknownIdError):
            view = self.atlas.get_document_view(id)
            text = " ".join(view.read_passage(0).passage.text.split())
            excerpt = text[:_EXCERPT_LENGTH] + "…" * (len(text) > _EXCERPT_LENGTH)
            return DocumentSummary(id, view.title, excerpt)
        return DocumentSummary(id, "", "")

    def select_page_rows[Row](self, rows: list[Row]) -> list[Row]:
        """Return the part of `rows` that this page lists."""
        return rows[self.offset : self.offset + _ROWS_PER_PAGE]


class ClassifierPage(LearningPage):
    """The classifier of `field`, with its predictions.

    Attributes:
        metrics: Its held-out quality, or None if no field is chosen.
        threshold: A prediction with a lower probability is unsure.
        trial: The prediction for the parameter `text` or `id`, if there is one.
        prediction_count, unsure_count: Of the selected documents that lack the field.
        predictions: The listed ones with their deciding words, the least sure first.
    """

    classifier_parameters, tasks = CLASSIFIER_PARAMETERS, TASKS
    metrics: JsonObject | None = None
    trial: JsonObject | None = None
    threshold = _DEFAULT_THRESHOLD
    prediction_count: int | None = None
    unsure_count = 0

    def run_job(self) -> None:
        """Train the classifier, if the URL names a field."""
        self.predictions: list[JsonObject] = []
        self.threshold = self.jobs.get_threshold(_DEFAULT_THRESHOLD)
        if not self.get_string("field"):
            return
        self.metrics = self.jobs.classifier.metrics
        if self.get_string("text").strip():
            self.trial = self.jobs.predict_texts()[-1]
        elif id := self.get_string("id"):
            self.trial = self.jobs.explain_prediction(id)
        rows = self.jobs.list_predictions()
        self.prediction_count = len(rows)
        self.unsure_count = bisect_left(rows, self.threshold, key=lambda row: row[2] or 0)
        self.predictions = [self.jobs.explain_prediction(r[0]) for r in self.select_page_rows(rows)]

    @property
    def field(self) -> str:
        """The field to predict, or ""."""
        return self.values.get("field", [""])[-1]

    @property
    def learnable_fields(self) -> list[str]:
        """The fields that the form offers to predict."""
        return [TAG_FIELD] * (TAG_FIELD in self.atlas.annotation_fields) + self.listed_fields

    @cached_property
    def stored_facet(self) -> Facet | None:
        """The commonest stored predictions of `field` in the whole index, if there are any."""
        if (name := f"_predicted.{self.field}") not in self.atlas.annotation_fields:
            return None
        return self.atlas.compute_facets(fields=[name], k=_STORED_CLASS_COUNT)[0]

    @property
    def differing_stored_values(self) -> list[str]:
        """The stored prediction for the document of `trial`, if it has other labels."""
        if not self.trial or self.get_string("text").strip() or self.trial["probability"] is None:
            return []
        predicted = self.trial["predicted"]
        labels = set(map(format_value, predicted if isinstance(predicted, list) else [predicted]))
        stored = {f: values for f, values, _ in list_stored_predictions(self, self.trial["id"])}
        return [] if set(stored.get(self.field, [])) == labels else stored.get(self.field, [])

    @property
    def unsure_condition(self) -> str:
        """The `where` condition for the stored predictions below `threshold`."""
        return format_condition(f"_probability.{self.field}", str(self.threshold), "<")

    def count_documents(self, condition: str) -> int:
        """Return the number of documents of the index that meet the `where` `condition`."""
        return self.atlas.select(SearchFilter.from_arguments(condition)).doc_count

    def build_classifier_link(self, **changes: Change) -> str:
        """Return the query string of this classifier and threshold, with `changes`."""
        return self.build_selection_link(*CLASSIFIER_PARAMETERS, "threshold", **changes)


class RulesPage(LearningPage):
    """The `rule_set` of the selection or of a class; None if there is nothing to describe."""

    rule_set: JsonObject | None = None

    def run_job(self) -> None:
        """Extract the rules."""
        if self.selection.is_filtered or self.get_string("class"):
            self.rule_set = self.jobs.extract_rules()

    def build_rule_link(self, rule: JsonObject) -> str:
        """Return the link to exactly the documents that `rule` counts."""
        phrases = {name: rule[name] for name in ("require", "exclude")}
        return self.build_main_link(where=rule["conditions"], **phrases)


class OutliersPage(LearningPage):
    """The selection's `outliers`, and as `trial` the score of the parameter `text`."""

    trial: JsonObject | None = None

    def run_job(self) -> None:
        """Find the outliers."""
        self.outliers = self.jobs.find_outliers(MAX_OUTLIERS)
        if self.get_string("text").strip():
            self.trial = self.jobs.score_texts()[-1]


class DuplicatesPage(LearningPage):
    """The selection's `groups` of near copies."""

    def run_job(self) -> None:
        """Find the groups."""
        self.groups = self.jobs.find_duplicates()


_PAGE_CLASSES = {
    "classify": ClassifierPage,
    "rules": RulesPage,
    "outliers": OutliersPage,
    "duplicates": DuplicatesPage,
}


@learning_pages.route(f"/<any({', '.join(_PAGE_CLASSES)}):name>", methods=["GET", "POST"])
def render_learning_page(name: str) -> tuple[str, int]:
    """Render the page `name`. A POST only carries a text that is too long for a URL."""
    return _PAGE_CLASSES[name]().render(f"{name}.html")


@learning_pages.app_template_global()
def format_selection_query(page: PageState) -> str:
    """Return the query string of the selection of `page`, without a suspended query."""
    names = RESULT_SET_PARAMETERS if page.text_query else SELECTION_PARAMETERS
    return format_query({name: page.values.get(name) for name in names})


@learning_pages.app_template_global()
def list_stored_predictions(page: PageState, id: str) -> list[tuple[str, list[str], float | None]]:
    """Return the (field, values, probability) of each stored prediction for the document `id`."""
    names = [name for name in page.atlas.annotation_fields if name != TAG_FIELD]
    if not names:
        return []
    facets = page.atlas.compute_facets(SearchFilter.from_arguments({"_id": id}), names)
    values = {facet.field: [value for value, count in facet.values if count] for facet in facets}
    return [
        (field, predicted, next(map(float, values.get(f"_probability.{field}", ())), None))
        for name, predicted in values.items()
        if predicted and (field := name.removeprefix("_predicted.")) != name
    ]


@learning_pages.app_template_global()
def build_explanation_link(page: PageState, field: str, id: str) -> str:
    """Return the link that classifies `id` with the options of the stored predictions."""
    predictions = page.atlas.searcher.snapshot.annotations.get_predictions().get(field)
    parameters: dict[str, Change] = {"field": field, "id": id}
    if predictions is not None:
        options = predictions.options
        labels = options.labels if len(options.labels) <= _MAX_LINKED_LABELS else []
        parameters |= {"task": options.task, "input": options.inputs, "label": labels}
    return f"classify{format_query(parameters)}#trial"


@learning_pages.app_template_filter()
def format_percent(ratio: Any) -> str:
    """Return `ratio` as a whole percentage, which is 100% only for 1. None gives a dash."""
    if ratio is None:
        return "\N{EN DASH}"
    return "99%" if 0.99 < ratio < 1 else f"{ratio:.0%}"


@editing.post("/classify-edit")
def submit_prediction_form() -> Response:
    """Store or remove the predictions of `field`, as `action` says, and return to the page."""
    page = _create_valid_page()
    if page.get_choice("action", ("store", "remove")) == "store":
        page.jobs.store_predictions()
    else:
        get_app_state().index.remove_predictions(page.get_required_string("field"))
    link = page.build_selection_link(*CLASSIFIER_PARAMETERS, "threshold")
    return redirect(f"classify{link}#predictions", 303)


@editing.post("/duplicates-edit")
def submit_duplicates_form() -> Response:
    """Give `tag` to each duplicate but the first of its group, and show the tagged documents."""
    page = _create_valid_page()
    tag = page.get_required_string("tag").strip()
    ids = [id for group in page.jobs.find_duplicates() for id in group[1:]]
    change = get_app_state().index.add_tag(tag, ids)
    link = page.build_main_link(where=format_condition(TAG_FIELD, tag), changed=change.id)
    return redirect(link, 303)


def _create_valid_page() -> LearningPage:
    page = LearningPage()
    if page.error:
        raise page.error
    return page
