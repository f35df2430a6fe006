"""The routes that write tags and topic names. Every route of `editing` passes the edit guard."""

from flask import Blueprint, abort, current_app, redirect, request
from werkzeug import Response

from websom import InputError, StoreError
from websom.explore import TagChange

from .api import create_json_response
from .app_state import get_app_state
from .page_state import PageState
from .request_parameters import MAX_HITS, RESULT_SET_PARAMETERS, RequestParameters

editing = Blueprint("editing", __name__)

_MAX_ID = 10**11 - 1  # of a change or a topic
_ACTIONS = ("toggle", "add", "remove", "undo", "rename")


@editing.before_request
def authorize_edit() -> None:
    """Abort with 403 if editing is off for this client, or the request is cross-site."""
    get_app_state().access_control.authorize_edit(request)


@editing.errorhandler(StoreError)
def report_write_error(error: StoreError) -> Response:
    """Respond with 503. The cause is only logged, because it contains a path."""
    current_app.logger.error("%s", error)
    message = "the change was not saved: the index cannot be written; see the server log"
    return create_json_response({"error": message}, 503)


@editing.post("/api/tags/<any(add, remove):action>")
def change_tag(action: str) -> Response:
    """Add or remove `tag` on each `id`, or on a selection, or with `all=true` on every document."""
    parameters = RequestParameters(("tag", "id", "all", *RESULT_SET_PARAMETERS), ["id"])
    parameters.get_required_string("tag")
    has_ids = "id" in parameters.values
    has_selection = parameters.selection.is_filtered
    if has_ids + has_selection + parameters.get_bool("all") != 1:
        raise InputError("exactly one of id, a selection and all=true is required")
    return create_json_response(_change_tag(parameters, action == "add", has_ids)._asdict())


@editing.post("/api/tags/undo")
def undo_tag_change() -> Response:
    """Undo the change with the id `change`, or by default the last one."""
    change_id = RequestParameters(["change"]).get_int("change", 0, 1, _MAX_ID) or None
    return create_json_response(get_app_state().index.undo_tag_change(change_id)._asdict())


@editing.post("/api/topics/rename")
def rename_topic() -> Response:
    """Give `topic` the name `label`. An empty one restores the generated label."""
    parameters = RequestParameters(("topic", "label"))
    topic_id = _get_required_id(parameters, "topic")
    label = parameters.get_required_string("label").strip()
    topic = get_app_state().index.rename_topic(topic_id, label or None)
    return create_json_response(topic.to_dict(members=False))


@editing.post("/edit")
@editing.post("/part/edit")
def submit_edit_form() -> Response:
    """Apply a form of the page, whose state is in the query string.

    The form has one of: `toggle` with a document's id; `add` or `remove` with "ids" for each `id`,
    or "selection"; `undo` with a change's id or "last"; `rename` with a topic's id, and `label`.

    Returns:
        A redirect to the page, or for /part/edit a `message` and the `change` that can be undone.
    """
    page = PageState()
    message, change_id = _apply_form(page)
    if request.path.startswith("/part/"):
        return create_json_response({"message": message, "change": change_id})
    return redirect(f"./{page.build_list_link(tag=page.current_tag, changed=change_id)}", 303)


def _apply_form(page: PageState) -> tuple[str, int | None]:
    index = get_app_state().index
    tag = page.current_tag
    match [action for action in _ACTIONS if action in request.form]:
        case ["undo"]:
            is_last = page.get_string("undo") == "last"
            change = index.undo_tag_change(None if is_last else _get_required_id(page, "undo"))
            return f"Undid the change of {_format_count(change)}.", None
        case ["rename"]:
            label = page.get_string("label").strip() or None
            topic = index.rename_topic(_get_required_id(page, "rename"), label)
            return f"The topic is now named {topic.label}.", None
        case ["toggle"]:
            # An addition that changes nothing shows that the document has the tag.
            ids = [page.get_string("toggle")]
            if not (change := index.add_tag(tag, ids)).added:
                change = index.remove_tag(tag, ids)
        case ["add" | "remove" as action]:
            has_ids = page.get_choice(action, ("ids", "selection")) == "ids"
            if page.error and not has_ids:
                raise page.error
            change = _change_tag(page, action == "add", has_ids)
        case _:
            abort(400, f"the form must have exactly one of {', '.join(_ACTIONS)}")
    if change.added:
        return f"Added “{tag}” to {_format_count(change)}.", change.id
    if change.removed:
        return f"Removed “{tag}” from {_format_count(change)}.", change.id
    return "Nothing changed.", None


def _change_tag(parameters: RequestParameters, is_addition: bool, has_ids: bool) -> TagChange:
    tag = parameters.get_string("tag")
    index = get_app_state().index
    if not has_ids:
        return parameters.selection.change_tag(tag, is_addition)
    ids = parameters.get_strings("id", MAX_HITS)
    return index.add_tag(tag, ids) if is_addition else index.remove_tag(tag, ids)


def _get_required_id(parameters: RequestParameters, name: str) -> int:
    if not parameters.get_required_string(name):
        raise InputError(f"the required parameter {name} is empty")
    return parameters.get_int(name, 0, 0, _MAX_ID)


def _format_count(change: TagChange) -> str:
    count = change.added + change.removed
    return f"{count:,} document{'' if count == 1 else 's'}"
