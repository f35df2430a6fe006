"""The HTML routes: the full page, its fragments and the filter form.

The page works without JavaScript. The scripts only reload fragments and draw the map.
"""

from flask import Blueprint, redirect, render_template
from werkzeug import Response

from websom import InputError
from websom.explore import EXPORT_FORMATS, export_documents

from .api import create_export_response, create_json_response
from .filter_form import build_filter_link
from .highlighting import format_metadata_value, render_highlights, summarize_metadata
from .page_context import PageContext
from .page_state import PageState, format_condition

pages = Blueprint("pages", __name__)
pages.add_app_template_global(render_highlights)
pages.add_app_template_global(format_condition)
pages.add_app_template_filter(format_metadata_value)
pages.add_app_template_filter(summarize_metadata)

# The fragments that have room for the message about an invalid parameter. The others are empty.
_ERROR_FRAGMENTS = ("results", "topics", "filters", "reader")
_FRAGMENTS = (*_ERROR_FRAGMENTS, "passages", "selection", "timeline", "colors")


@pages.get("/")
def render_page() -> tuple[str, int]:
    """Render the full page."""
    page = PageContext()
    return render_template("page.html", page=page), page.status_code


@pages.route(f"/part/<any({', '.join(_FRAGMENTS)}):name>", methods=["GET", "POST"])
def render_fragment(name: str) -> str:
    """Render the content of the panel `name`, or the error for an invalid parameter."""
    page = PageContext()
    if page.error:
        return render_template("request_error.html", page=page) if name in _ERROR_FRAGMENTS else ""
    return render_template(f"{name}.html", page=page)


@pages.get("/part/version")
def get_version() -> Response:
    """Return the collection's name. An open page polls this route for its version header."""
    return create_json_response(PageState().title)


@pages.get("/export")
def export_selection() -> Response | str:
    """Download the selection or the `listed` hits. A file with warnings needs `confirmed`."""
    page = PageContext()
    if page.error:
        raise page.error
    is_listed = page.get_bool("listed")
    selection = page.selection.restrict_to_hits(page.hits) if is_listed else page.selection
    export = export_documents(selection, page.get_choice("format", EXPORT_FORMATS))
    if not page.get_bool("confirmed") and (warnings := export.get_warnings()):
        return render_template("export_warning.html", page=page, warnings=warnings)
    return create_export_response(export)


@pages.get("/filter")
def add_filter() -> Response | tuple[str, int]:
    """Redirect a form of the filter panel to the filtered search, or show it with its error."""
    page = PageContext()
    try:
        return redirect(f"./{build_filter_link(page)}", 303)
    except InputError as error:
        page.form_error, page.values["tab"] = str(error), ["filters"]
        return render_template("page.html", page=page), page.status_code


@pages.route("/part/filter", methods=["GET", "POST"])
def get_filter_link() -> Response:
    """Return the link of `add_filter` as JSON."""
    return create_json_response(build_filter_link(PageState()))
