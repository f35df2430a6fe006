"""The web page and the JSON API, as a Flask app."""

from .access_control import is_loopback
from .app import create_app
from .server import Server

__all__ = ["Server", "create_app", "is_loopback"]
