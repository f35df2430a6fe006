"""The routes of the JSON API, which docs/server.md specifies."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import msgspec
from flask import Blueprint, Response, request

from websom import InputError
from websom.explore import EXPORT_FORMATS, Export, Interval, Viewport, export_documents
from websom.search import SimilarTo

from .app_state import get_app_state
from .request_parameters import RESULT_SET_PARAMETERS, SELECTION_PARAMETERS, RequestParameters

api = Blueprint("api", __name__, url_prefix="/api")

_DEFAULT_K = 10
_DEFAULT_FACET_VALUES = 30
_DEFAULT_CONTEXT_PASSAGES = 2
_MAX_CONTEXT_PASSAGES = 50
_MAX_DOCS_FOR_MEMBERS = 250_000
_MAX_TOPIC_LEVEL = 99
_MAX_EXPORTED_DOCS = 2**31
_INTERVALS: tuple[Interval, ...] = ("month", "day", "week", "quarter", "year", "auto")

type JsonObject = dict[str, Any]
type Handler = Callable[[RequestParameters], JsonObject | Response]


def create_json_response(value: Any, status: int = 200) -> Response:
    """Return a response with this HTTP `status` and `value` as its JSON body."""
    return Response(msgspec.json.encode(value), status, content_type="application/json")


def create_export_response(export: Export) -> Response:
    """Return a response that streams `export` as an attachment, with its warnings as headers."""
    headers = [("Content-Disposition", f"attachment; filename=documents.{export.format}")]
    headers += [("Websom-Warning", warning) for warning in export.get_warnings()]
    chunks = get_app_state().scheduler.limit_stream(iter(export), request.remote_addr)
    return Response(chunks, headers=headers, mimetype=export.media_type)


def register_route(path: str, *parameter_names: str) -> Callable[[Handler], Handler]:
    """Register a handler for GET, and for POST, which serves queries too long for a URL."""

    def register_handler(handler: Handler) -> Handler:
        @api.route(path, methods=["GET", "POST"])
        @wraps(handler)
        def handle_request() -> Response:
            result = handler(RequestParameters(parameter_names))
            return result if isinstance(result, Response) else create_json_response(result)

        return handler

    return register_handler


@register_route(
    "/search", "q", "k", "mode", "fuzzy", "passages", "group", "explain", *SELECTION_PARAMETERS
)
def search_documents(parameters: RequestParameters) -> JsonObject:
    """Return the hits for the query `q`, the words that were added, and a spelling suggestion."""
    search_request = parameters.build_search_request(
        parameters.get_required_string("q"),
        parameters.get_int("k", _DEFAULT_K),
        parameters.get_bool("group"),
        parameters.get_bool("passages"),
    )
    return parameters.atlas.searcher.build_response(
        search_request, explain=parameters.get_bool("explain")
    )


@register_route("/similar", "id", "tag", "k", "group", *SELECTION_PARAMETERS)
def find_similar_documents(parameters: RequestParameters) -> JsonObject:
    """Return the nearest neighbors of the document `id`, or of all documents that have `tag`."""
    k = parameters.get_int("k", _DEFAULT_K)
    if "tag" in parameters.values:
        if parameters.values.keys() & {"id", "group"}:
            raise InputError("tag cannot be combined with id or group")
        hits = parameters.rank_by_tag(parameters.get_string("tag"), k)
        return {"hits": [hit.to_dict() for hit in hits]}
    query = SimilarTo(parameters.get_required_string("id"))
    search_request = parameters.build_search_request(query, k, parameters.get_bool("group"))
    return parameters.atlas.searcher.build_response(search_request)


@register_route("/document", "id", "q", "mode", "fuzzy")
def get_document(parameters: RequestParameters) -> JsonObject:
    """Return the document `id`, with highlights and an explanation for the query `q`."""
    id = parameters.get_required_string("id")
    query = parameters.get_string("q")
    view = parameters.get_document_view(id, query)
    return {
        "id": view.id,
        "title": view.title,
        "text": view.read_text(),
        "metadata": view.metadata,
        "file": view.file,
        "position": view.position,
        "cell": view.cell,
        "topics": [topic.id for topic in view.topics],
        "tags": parameters.atlas.get_document_tags(id),
        "matches": view.highlight_document()._asdict(),
        "explanation": view.explanation,
    }


@register_route("/passages", "id", "passage", "before", "after", "q", "mode", "fuzzy")
def list_passages(parameters: RequestParameters) -> JsonObject:
    """Return the passages around number `passage` of the document `id`, or around its best."""
    id = parameters.get_required_string("id")
    query = parameters.get_string("q")
    before, after = (
        parameters.get_int(name, _DEFAULT_CONTEXT_PASSAGES, 0, _MAX_CONTEXT_PASSAGES)
        for name in ("before", "after")
    )
    view = parameters.get_document_view(id, query)
    number = parameters.get_int("passage", view.best_passage_number, 0, view.passage_count - 1)
    numbers = range(max(number - before, 0), min(number + after + 1, view.passage_count))
    return {
        "id": view.id,
        "title": view.title,
        "passage_count": view.passage_count,
        "passage_number": number,
        "passages": [view.read_passage(other).to_dict() for other in numbers],
        "best": [passage._asdict() for passage in view.best_passages],
    }


@register_route("/area", "k", "group", *SELECTION_PARAMETERS)
def describe_area(parameters: RequestParameters) -> JsonObject:
    """Return the selection's size, keywords and most typical documents."""
    selection = parameters.selection
    search_request = selection.build_centroid_request(
        parameters.get_int("k", _DEFAULT_K), parameters.get_bool("group")
    )
    summary = {"size": selection.doc_count, "keywords": selection.extract_keywords()}
    return summary | parameters.atlas.searcher.build_response(search_request)


@register_route("/export", "format", "k", *RESULT_SET_PARAMETERS)
def export_selection(parameters: RequestParameters) -> Response:
    """Stream the selected documents, or the first `k`, as an attachment."""
    format = parameters.get_choice("format", EXPORT_FORMATS)
    k = parameters.get_int("k", 0, 1, _MAX_EXPORTED_DOCS) or None
    return create_export_response(export_documents(parameters.selection, format, k))


@register_route("/trends", "date_field", "interval", "level", *RESULT_SET_PARAMETERS)
def compute_trends(parameters: RequestParameters) -> JsonObject:
    """Return the selection's counts by period and topic, with the growing topics first."""
    atlas = parameters.atlas
    if not (field := parameters.get_string("date_field") or next(iter(atlas.date_fields), "")):
        raise InputError("trends need a field of ISO 8601 dates or years; there is none")
    interval = parameters.get_choice("interval", _INTERVALS)
    level = parameters.get_int("level", 0, 0, _MAX_TOPIC_LEVEL)
    return atlas.compute_trends(parameters.selection, field, interval, level).to_dict()


@register_route("/topics", "level", "members", *RESULT_SET_PARAMETERS)
def list_topics(parameters: RequestParameters) -> JsonObject:
    """Return the topics of one level with their sizes in the selection, and optionally its ids."""
    atlas = parameters.atlas
    tree = atlas.topic_tree.restrict_to_mask(parameters.selection.doc_mask)
    topics = tree.get_level_topics(parameters.get_int("level", 0, 0, _MAX_TOPIC_LEVEL))
    include_members = parameters.get_bool("members")
    if include_members and atlas.doc_count > _MAX_DOCS_FOR_MEMBERS:
        raise InputError(
            f"members=true requires an index of at most {_MAX_DOCS_FOR_MEMBERS:,} documents, "
            f"got {atlas.doc_count:,}; export one topic instead"
        )
    return {"topics": [topic.to_dict(include_members) for topic in topics]}


@register_route("/facets", "field", "k", *RESULT_SET_PARAMETERS)
def list_facets(parameters: RequestParameters) -> JsonObject:
    """Return the selection's value counts for each `field`, or for the default fields."""
    facets = parameters.atlas.compute_facets(
        parameters.search_filter,
        parameters.get_strings("field"),
        parameters.get_int("k", _DEFAULT_FACET_VALUES),
        parameters.text_query,
    )
    return {"facets": [facet.to_dict() for facet in facets]}


@register_route("/directories", "parent", *RESULT_SET_PARAMETERS)
def list_directories(parameters: RequestParameters) -> JsonObject:
    """Return the selection's count in each subdirectory of `parent`."""
    parent = parameters.get_string("parent").rstrip("/")
    values = parameters.atlas.count_directories(parameters.selection, parent and f"{parent}/")
    return {"directories": [{"value": path, "documents": count} for path, count in values]}


@register_route("/tags", *RESULT_SET_PARAMETERS)
def list_tags(parameters: RequestParameters) -> JsonObject:
    """Return the number of selected documents that have each tag."""
    return {"tags": parameters.selection.count_tags()}


@register_route("/annotations")
def export_annotations(parameters: RequestParameters) -> JsonObject:
    """Return all tags and topic names, as `Index.export_annotations`."""
    return get_app_state().index.export_annotations()


@register_route("/words", "word", "k")
def find_similar_words(parameters: RequestParameters) -> JsonObject:
    """Return the neighbors of `word` on the word map."""
    word = parameters.get_required_string("word")
    k = parameters.get_int("k", _DEFAULT_K)
    neighbors = parameters.atlas.searcher.find_similar_words(word, k)
    return {"words": [neighbor._asdict() for neighbor in neighbors]}


@register_route("/fingerprint", "q", "id", "fuzzy")
def get_fingerprint(parameters: RequestParameters) -> JsonObject:
    """Return the fingerprint of the query `q` or of the document `id`."""
    if ("q" in parameters.values) == ("id" in parameters.values):
        raise InputError("exactly one of the parameters q and id is required")
    if "q" in parameters.values:
        cells = parameters.atlas.compute_query_fingerprint(
            parameters.get_string("q"), parameters.fuzzy
        )
    else:
        cells = parameters.atlas.compute_document_fingerprint(parameters.get_string("id"))
    return {"cells": [cell._asdict() for cell in cells]}


@register_route("/map", "box", "scale", "colour", "near", "like", *RESULT_SET_PARAMETERS)
def render_document_map(parameters: RequestParameters) -> JsonObject:
    """Return the scene for one viewport of the document map."""
    return parameters.atlas.render_document_map(
        _parse_viewport(parameters),
        parameters.search_filter,
        query=parameters.text_query,
        color_field=parameters.get_string("colour"),
        near_query=parameters.get_string("near"),
        near_id=parameters.get_string("like"),
        fuzzy=parameters.fuzzy,
    )


@register_route("/word-map", "box", "scale")
def render_word_map(parameters: RequestParameters) -> JsonObject:
    """Return the scene for one viewport of the word map."""
    return parameters.atlas.render_word_map(_parse_viewport(parameters))


@register_route("/info")
def describe_index(parameters: RequestParameters) -> JsonObject:
    """Return the document count, the field names and the shapes of both maps."""
    atlas = parameters.atlas
    return {"documents": atlas.doc_count, "fields": atlas.field_names, "shapes": atlas.shapes}


def _parse_viewport(parameters: RequestParameters) -> Viewport:
    box, scale = Viewport()
    if "box" in parameters.values:
        left, top, right, bottom = parameters.get_floats("box", 4)
        box = left, top, right, bottom
    if "scale" in parameters.values:
        (scale,) = parameters.get_floats("scale", 1)
    return Viewport(box, scale)
