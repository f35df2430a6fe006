"""A list of topics that shows as a table in a notebook."""

from typing import TYPE_CHECKING, Any

from websom.core.notebook import escape_text, render_table

if TYPE_CHECKING:
    from websom.explore.topics import Topic


class TopicList(list["Topic"]):
    """Topics, the largest first. It is a list, and a slice of it is a `TopicList`."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        selected = super().__getitem__(key)
        return TopicList(selected) if isinstance(key, slice) else selected

    def _repr_html_(self) -> str:
        return render_table(self, ("id", "label", "documents", "keywords"), _render_cells)


def _render_cells(topic: Topic) -> list[str]:
    swatch = f'<span style="color: {topic.color}">■</span>'
    label = f"{swatch} <b>{escape_text(topic.label)}</b>"
    return [str(topic.id), label, f"{topic.size:,}", escape_text(", ".join(topic.keywords))]
