"""The JSON routes of reviews."""

from werkzeug import Response

from websom import InputError

from .api import JsonObject, create_json_response, register_route
from .editing import editing
from .request_parameters import QUERY_PARAMETERS, RESULT_SET_PARAMETERS, RequestParameters
from .reviews import DECISIONS, Decision, Review, list_reviews

_STATE_PARAMETERS = ("name", "k", "target_recall", *QUERY_PARAMETERS)
_DEFAULT_K = 10


@register_route("/reviews")
def list_all_reviews(parameters: RequestParameters) -> JsonObject:
    """Return each review's name and counts."""
    return {"reviews": list_reviews(parameters)}


@register_route("/review", *_STATE_PARAMETERS)
def get_review_state(parameters: RequestParameters) -> JsonObject:
    """Return the next documents of the review `name`, its progress and the advice on stopping."""
    review = Review(parameters)
    hits, progress = review.compute_state(
        review.read_decisions(), parameters.get_int("k", _DEFAULT_K)
    )
    return {"hits": [hit.to_dict() for hit in hits]} | progress


@register_route("/review/finds", "name")
def list_review_finds(parameters: RequestParameters) -> JsonObject:
    """Return the map positions of the review's relevant documents, the latest first."""
    return {"finds": Review(parameters).list_finds()}


@editing.post("/api/review/start")
def start_review() -> Response:
    """Create the review `name` of the selection, in which the documents with `tag` are relevant."""
    parameters = RequestParameters(("name", "tag", *RESULT_SET_PARAMETERS))
    change = Review(parameters).start(parameters.selection, parameters.get_string("tag"))
    return create_json_response(change._asdict())


@editing.post("/api/review/decide")
def record_decision() -> Response:
    """Record `decision` on the document `id`."""
    parameters = RequestParameters(("name", "id", "decision"))
    id = parameters.get_required_string("id")
    change = Review(parameters).record_decision(id, parse_decision(parameters))
    return create_json_response(change._asdict())


@editing.post("/api/review/withdraw")
def withdraw_decision() -> Response:
    """Make the document `id` undecided."""
    parameters = RequestParameters(("name", "id"))
    change = Review(parameters).withdraw_decision(parameters.get_required_string("id"))
    return create_json_response(change._asdict())


@editing.post("/api/review/delete")
def delete_review() -> Response:
    """Remove all tags of the review, as one change."""
    return create_json_response(Review(RequestParameters(["name"])).delete()._asdict())


def parse_decision(parameters: RequestParameters) -> Decision:
    """Return the `decision` parameter, which has no default, or raise `InputError`."""
    if not parameters.get_required_string("decision"):
        raise InputError("the required parameter decision is empty")
    return parameters.get_choice("decision", DECISIONS)
