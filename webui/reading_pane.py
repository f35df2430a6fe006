"""The state of the reading pane: its current passage, the loaded passages and the outline."""

from functools import cached_property

from websom.explore import DocumentView, PassageView

from .request_parameters import MAX_PASSAGE_NUMBER, RequestParameters

_WINDOW_PASSAGES = 24  # in one response
_PASSAGES_BEFORE_CURRENT = 8
_EXCERPT_CHARACTERS = 160
_EXCERPT_CHARACTERS_BEFORE_MATCH = 24


class ReadingPane:
    """The templates' view of the open document.

    Args:
        view: The document.
        parameters: `passage` selects the current passage, by default the best one. `start` and
            `stop` select the window of passages to display, by default around the current one.
            A number beyond the document's end, as in a link from before an update, is ignored.

    Attributes:
        view: The document.
        current_number: The passage at which the pane opens.
        is_highlighted: Whether a query or a link chose that passage among several.
        window: The numbers of the passages to display.

    Raises:
        InputError: `passage`, `start` or `stop` is not a non-negative integer.
    """

    def __init__(self, view: DocumentView, parameters: RequestParameters) -> None:
        self.view = view
        count = view.passage_count
        number, start, stop = (
            parameters.get_int(name, count, 0, MAX_PASSAGE_NUMBER)
            for name in ("passage", "start", "stop")
        )
        self.current_number = number if number < count else view.best_passage_number
        self.is_highlighted = count > 1 and (number < count or bool(view.best_passages))
        if start >= count:
            start = max(self.current_number - _PASSAGES_BEFORE_CURRENT, 0)
        self.window = range(start, min(max(stop, start + 1), start + _WINDOW_PASSAGES, count))

    @cached_property
    def current(self) -> PassageView:
        """The passage at which the pane opens."""
        return self.view.read_passage(self.current_number)

    @property
    def earlier_window(self) -> range:
        """The window that precedes `window`; empty at the document's start."""
        return range(max(self.window.start - _WINDOW_PASSAGES, 0), self.window.start)

    @property
    def later_window(self) -> range:
        """The window that follows `window`; empty at the document's end."""
        stop = self.window.stop
        return range(stop, min(stop + _WINDOW_PASSAGES, self.view.passage_count))

    @cached_property
    def outline(self) -> list[PassageView]:
        """`view.best_passages` and the current one in document order; empty if that is only one."""
        numbers = {self.current_number, *(passage.number for passage in self.view.best_passages)}
        return list(map(self.view.read_passage, sorted(numbers))) if len(numbers) > 1 else []

    @property
    def outline_index(self) -> int:
        """The index of the current passage in a non-empty `outline`."""
        return [passage.number for passage in self.outline].index(self.current_number)

    def read_window(self) -> list[tuple[PassageView, bool]]:
        """Return each passage of `window`, and whether it is the first one on its page."""
        start = self.window.start
        page = self.view.read_passage(start - 1).passage.page if start else None
        entries = []
        for view in map(self.view.read_passage, self.window):
            entries.append((view, view.passage.page != page))
            page = view.passage.page
        return entries

    @staticmethod
    def locate_excerpt(view: PassageView) -> tuple[int, int]:
        """Return the start and length of an excerpt at the first match after the heading."""
        body_start = view.heading_span[1] if view.heading_span else 0
        match_start = next((start for start, _ in view.matches if start >= body_start), body_start)
        start = match_start - _EXCERPT_CHARACTERS_BEFORE_MATCH
        if start <= body_start:
            return body_start, _EXCERPT_CHARACTERS
        space = view.passage.text.find(" ", start, match_start)
        return space + 1 if space >= 0 else match_start, _EXCERPT_CHARACTERS
