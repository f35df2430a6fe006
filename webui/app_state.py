"""The state that all requests to one Flask app share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from flask import current_app

from websom import Index

from .access_control import AccessControl
from .scheduler import Scheduler

EXTENSION_NAME = "websom"


@dataclass(frozen=True)
class AppState:
    """The served index and the settings given to `create_app`."""

    index: Index
    access_control: AccessControl
    scheduler: Scheduler
    title: str | None
    examples: Sequence[str]


def get_app_state() -> AppState:
    """Return the state of the app that handles the current request."""
    return cast(AppState, current_app.extensions[EXTENSION_NAME])
