"""Read-only views of an index: topics, facets, rendered maps and exports."""

from websom.codec.doc_values import format_value
from websom.codec.tag_tables import TagChange
from websom.explore.atlas import Atlas
from websom.explore.document_view import DocumentView, PassageView
from websom.explore.export.html_page import STATIC_DIRECTORY, render_notebook_frame
from websom.explore.export.map_file import save_map
from websom.explore.export.tables import EXPORT_FORMATS, Export, export_documents
from websom.explore.render.viewport import Viewport
from websom.explore.selection import Selection, TextQuery
from websom.explore.timeline import Interval, Timeline
from websom.explore.topics import Topic
from websom.explore.trends import TopicTrend, Trends
from websom.search.facets import Facet, FacetValue

__all__ = [
    "EXPORT_FORMATS",
    "STATIC_DIRECTORY",
    "Atlas",
    "DocumentView",
    "Export",
    "Facet",
    "FacetValue",
    "Interval",
    "PassageView",
    "Selection",
    "TagChange",
    "TextQuery",
    "Timeline",
    "Topic",
    "TopicTrend",
    "Trends",
    "Viewport",
    "export_documents",
    "format_value",
    "render_notebook_frame",
    "save_map",
]
