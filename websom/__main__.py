"""The `websom` process. It takes over Ctrl-C before it imports anything slow."""

import os
import sys
lazy import signal
lazy import threading
lazy from contextlib import suppress
lazy from typing import NoReturn

lazy from websom import cli
lazy from websom.core.interrupts import raise_if_interrupted, track_interrupts

_SIGINT_EXIT_STATUS = 130
_REDELIVERY_DELAY_SECONDS = 0.05


def main() -> None:
    """Run the command line, and exit with status 130 if it is interrupted."""
    try:
        sys.unraisablehook = _handle_unraisable
        with track_interrupts(stops_all_threads=True):
            try:
                cli.main()
            except SystemExit as request:
                if request.code:  # a server exits with status 0 on Ctrl-C
                    raise_if_interrupted()
                if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
                    signal.signal(signal.SIGINT, _exit_interrupted)  # for interpreter shutdown
                raise
    except KeyboardInterrupt:
        _exit_interrupted()


def _handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Raise a KeyboardInterrupt again after a finalizer or a callback has discarded it."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        threading.Timer(_REDELIVERY_DELAY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(unraisable)


def _exit_interrupted(*_: object) -> NoReturn:
    """Exit without interpreter shutdown, which would wait for threads and finalize partial imports.

    The command has cleaned up, and worker processes exit when their pipes close.
    """
    try:
        with suppress(Exception):
            sys.stdout.flush()
        print("\nInterrupted.", file=sys.stderr, flush=True)
    finally:
        os._exit(_SIGINT_EXIT_STATUS)


if __name__ == "__main__":
    main()
