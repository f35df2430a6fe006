"""The JSON routes for classifiers, rules, outliers and duplicates."""

from collections.abc import Callable
from functools import wraps

from flask import Blueprint
from werkzeug import Response

from websom import InputError

from .api import JsonObject, create_json_response
from .app_state import get_app_state
from .editing import editing
from .learning_jobs import (
    CLASSIFIER_PARAMETERS,
    MAX_OUTLIERS,
    MAX_SELECTED_DOCS,
    MAX_TEXTS,
    REPEATABLE_PARAMETERS,
    LearningJobs,
)
from .request_parameters import RESULT_SET_PARAMETERS, RequestParameters

learning_api = Blueprint("learning_api", __name__, url_prefix="/api")

_DEFAULT_K = 10

type _Handler = Callable[[RequestParameters, LearningJobs], JsonObject]


def _register_route(path: str, *names: str) -> Callable[[_Handler], _Handler]:
    """Register a handler for GET and POST. It takes the parameters `names` and a selection."""

    def register_handler(handler: _Handler) -> _Handler:
        @learning_api.route(path, methods=["GET", "POST"])
        @wraps(handler)
        def handle_request() -> Response:
            parameters = RequestParameters((*names, *RESULT_SET_PARAMETERS), REPEATABLE_PARAMETERS)
            return create_json_response(handler(parameters, LearningJobs(parameters)))

        return handler

    return register_handler


@_register_route("/classifier", *CLASSIFIER_PARAMETERS)
def evaluate_classifier(parameters: RequestParameters, jobs: LearningJobs) -> JsonObject:
    """Return the held-out metrics of the classifier of `field`."""
    return jobs.classifier.metrics


@_register_route("/predict", "text", "id", *CLASSIFIER_PARAMETERS)
def predict_values(parameters: RequestParameters, jobs: LearningJobs) -> JsonObject:
    """Return the prediction for each new `text`, or for each indexed `id`."""
    if ("text" in parameters.values) == ("id" in parameters.values):
        raise InputError("exactly one of the parameters text and id is required")
    if "text" in parameters.values:
        return {"predictions": jobs.predict_texts()}
    ids = parameters.get_strings("id", MAX_TEXTS)
    return {"predictions": list(map(jobs.explain_prediction, ids))}


@_register_route("/predictions", "threshold", "k", "offset", *CLASSIFIER_PARAMETERS)
def list_predictions(parameters: RequestParameters, jobs: LearningJobs) -> JsonObject:
    """Return predictions for the selected documents that lack `field`, the least sure first."""
    threshold = jobs.get_threshold(0)
    window = _parse_window(parameters)
    rows = jobs.list_predictions()
    if parameters.get_string("threshold"):
        if jobs.classifier.task == "regression":
            raise InputError("threshold needs classes; a regression has no probabilities")
        rows = [row for row in rows if (row[2] or 0) < threshold]
    keys = "id", "predicted", "probability"
    predictions = [dict(zip(keys, row, strict=True)) for row in rows[window]]
    return {"documents": len(rows), "predictions": predictions}


@_register_route("/rules", "max_rules", "criterion", "class", *CLASSIFIER_PARAMETERS)
def extract_rules(parameters: RequestParameters, jobs: LearningJobs) -> JsonObject:
    """Return rules that describe the selection, or the predictions of one `class`."""
    return jobs.extract_rules()


@_register_route("/outliers", "k")
def find_outliers(parameters: RequestParameters, jobs: LearningJobs) -> JsonObject:
    """Return the selected documents that are least like the others."""
    return {"outliers": jobs.find_outliers(parameters.get_int("k", _DEFAULT_K, 1, MAX_OUTLIERS))}


@_register_route("/outliers/score", "text")
def score_outliers(parameters: RequestParameters, jobs: LearningJobs) -> JsonObject:
    """Return how unusual each new `text` would be in the selection."""
    return {"scores": jobs.score_texts()}


@_register_route("/duplicates", "k", "offset")
def find_duplicates(parameters: RequestParameters, jobs: LearningJobs) -> JsonObject:
    """Return the selection's groups of near copies, the largest first."""
    window = _parse_window(parameters)
    groups = jobs.find_duplicates()
    totals = {"group_count": len(groups), "documents": sum(map(len, groups))}
    return totals | {"groups": groups[window]}


@editing.post("/api/predictions/store")
def store_predictions() -> Response:
    """Store the predictions for the selected documents that lack `field`."""
    names = *CLASSIFIER_PARAMETERS, *RESULT_SET_PARAMETERS
    jobs = LearningJobs(RequestParameters(names, REPEATABLE_PARAMETERS))
    return create_json_response({"documents": jobs.store_predictions()})


@editing.post("/api/predictions/remove")
def remove_predictions() -> Response:
    """Delete the stored predictions of each `field`."""
    parameters = RequestParameters(["field"])
    parameters.get_required_string("field")
    for field in parameters.get_strings("field"):
        get_app_state().index.remove_predictions(field)
    return create_json_response({})


def _parse_window(parameters: RequestParameters) -> slice:
    offset = parameters.get_int("offset", 0, 0, MAX_SELECTED_DOCS)
    return slice(offset, offset + parameters.get_int("k", _DEFAULT_K))
