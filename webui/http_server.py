"""A waitress server that slow or idle connections cannot exhaust.

Waitress alone blocks one of a fixed number of threads for as long as a download is paused, lets an
upload take forever, and stops accepting connections at its limit.
"""

import logging
import os
import socket
from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

from flask import Flask
from waitress.server import TcpWSGIServer

from .request_parameters import MAX_BODY_BYTES

_MAX_CONNECTIONS = 500  # below the 512 sockets that select() can watch on Windows
_DESCRIPTORS_PER_CONNECTION = 3  # its socket, a file being sent, and a share for the index
_TIMEOUT_SECONDS = 60
_OUTPUT_BUFFER_BYTES = 2**18


class HttpServer(TcpWSGIServer):
    """Serves a WSGI app with a thread for each pending request. The app limits concurrency.

    Args:
        app: The app.
        listener: A listening socket.
        prefix: The URL path under which the app is mounted.
        timeout: The seconds after which an idle connection, an incomplete request or a response
            that the client does not read is closed.
        max_connections: The number of connections above which each new one evicts another.
    """

    def __init__(
        self,
        app: Flask,
        listener: socket.socket,
        prefix: str = "",
        timeout: int = _TIMEOUT_SECONDS,
        max_connections: int = _MAX_CONNECTIONS,
    ) -> None:
        if hasattr(os, "sysconf") and (descriptor_limit := os.sysconf("SC_OPEN_MAX")) > 0:
            max_connections = min(max_connections, descriptor_limit // _DESCRIPTORS_PER_CONNECTION)
        self._timeout, self._max_connections = timeout, max_connections
        self._request_start_times: WeakKeyDictionary[Any, float] = WeakKeyDictionary()
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # queuing is normal under load
        settings: dict[str, Any] = {
            "_sock": listener,
            "bind_socket": False,
            "sockinfo": (listener.family, listener.type, listener.proto, listener.getsockname()),
            "threads": 1,
            "connection_limit": 2 * _MAX_CONNECTIONS,  # never reached, because of eviction
            "cleanup_interval": 1,
            "outbuf_high_watermark": _OUTPUT_BUFFER_BYTES,
            "asyncore_use_poll": True,
            "max_request_body_size": MAX_BODY_BYTES * 4,
            "url_prefix": prefix,
            "ident": "websom",
            "clear_untrusted_proxy_headers": False,  # AccessControl detects them, and trusts none
        }
        super().__init__(app, **settings)

    def add_task(self, task: Any) -> None:
        """Queue a request, and start another thread if none is idle."""
        dispatcher: Any = self.task_dispatcher
        with dispatcher.lock:
            thread_count = len(dispatcher.threads)
            is_saturated = dispatcher.active_count + len(dispatcher.queue) >= thread_count
        # The thread of an evicted connection runs on, so threads can outnumber connections.
        if is_saturated and self.accepting and thread_count < 2 * self._max_connections:
            dispatcher.set_thread_count(thread_count + 1)
        super().add_task(task)

    def handle_accept(self) -> None:
        """Accept a connection. Above the limit, evict one of the client that has the most."""
        channels = self._get_channels()
        super().handle_accept()
        if len(self._get_channels()) <= self._max_connections:
            return
        connection_counts = Counter(channel.addr[0] for channel in channels)

        def get_eviction_key(channel: Any) -> tuple[int, bool, float]:
            is_computing = bool(channel.requests) and not channel.total_outbufs_len
            return -connection_counts[channel.addr[0]], is_computing, channel.last_activity

        min(channels, key=get_eviction_key).handle_close()

    def maintenance(self, now: float) -> None:
        """Close the connections that have timed out. Waitress calls this once a second."""
        cutoff = now - self._timeout
        for channel in self._get_channels():
            if channel.total_outbufs_len:
                is_expired = channel.last_activity < cutoff
            elif channel.requests:
                is_expired = False  # the client waits for the server
            elif (incomplete_request := channel.request) is not None:
                is_expired = self._request_start_times.setdefault(incomplete_request, now) < cutoff
            else:
                is_expired = channel.last_activity < cutoff
            if is_expired:
                channel.handle_close()  # also wakes a thread that is blocked on its output

    def close(self) -> None:
        """Close all connections, stop the threads and close the listening socket."""
        self.accepting = False
        for channel in self._get_channels():
            channel.handle_close()
        self.task_dispatcher.shutdown()
        super().close()

    def _get_channels(self) -> list[Any]:
        channels: Any = self.active_channels  # a dict, which the type stubs get wrong
        return list(channels.values())
