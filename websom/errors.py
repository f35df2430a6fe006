"""The errors that a user can cause and correct."""


class WebsomError(Exception):
    """An error in the input or in an index. The message names the cause in one line."""


class InputError(WebsomError, ValueError):
    """An invalid argument or source."""


class StoreError(WebsomError):
    """An index directory that cannot be opened or written."""


class UnknownIdError(WebsomError, KeyError):
    """No document has the given id."""

    def __str__(self) -> str:
        return f"no document has the id {self.args[0]!r}"
