"""The `websom` command: the click group and its error handling.

The command modules import the engine lazily, so that `--help` does not load NumPy or Numba.
"""

import atexit
import gc
import io
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from websom.cli import (
    classify_commands,
    completion_commands,
    explore_commands,
    index_commands,
    mcp_commands,
    report_commands,
    screen_commands,
    search_commands,
    tag_commands,
    topic_commands,
)
from websom.cli.output import sanitize_text
from websom.core.interrupts import raise_if_interrupted
from websom.errors import WebsomError

_SERVER_COMMANDS = "demo", "serve"  # Ctrl-C is their normal end


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Convert expected exceptions to a one-line message and an exit status, with no traceback."""
    try:
        try:
            yield
        except Exception:
            raise_if_interrupted()  # the error is a consequence of Ctrl-C
            raise
    except click.exceptions.NoArgsIsHelpError, BrokenPipeError:
        raise  # click prints the help, or exits silently
    except click.UsageError as error:
        # Without its context, click omits the usage lines.
        raise click.UsageError(sanitize_text(error.format_message())) from None
    except (WebsomError, OSError) as error:
        raise click.ClickException(sanitize_text(str(error))) from None
    except MemoryError:
        raise click.ClickException("out of memory") from None
    except KeyboardInterrupt:
        # click would print "Aborted!" and exit with status 1.
        raise click.exceptions.Exit(128 + signal.SIGINT) from None


def _skip_final_garbage_collection() -> None:
    """Save the 0.1 s that the interpreter spends collecting Numba's objects at exit."""
    if "torch" not in sys.modules:  # PyTorch reports leaks if its objects are not collected
        gc.freeze()


class _CommandGroup(click.Group):
    """A group that lists its commands in registration order and prints one-line errors."""

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, click would replace `--exclude "private*"` with the names that it matches.
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _translate_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _translate_errors():
            result = super().invoke(ctx)
            if ctx.invoked_subcommand not in _SERVER_COMMANDS:
                raise_if_interrupted()
            return result


@click.group(
    cls=_CommandGroup,
    commands=[
        *index_commands.COMMANDS,
        *search_commands.COMMANDS,
        *report_commands.COMMANDS,
        *explore_commands.COMMANDS,
        *topic_commands.COMMANDS,
        *tag_commands.COMMANDS,
        *classify_commands.COMMANDS,
        *screen_commands.COMMANDS,
        *mcp_commands.COMMANDS,
        *completion_commands.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="websom")
def main() -> None:
    """Search documents with free-text queries, and explore them on a self-organizing map.

    Try `websom demo`, or `websom serve DIRECTORY` for your own files.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The encoding of stdout may not cover every character of a document.
        sys.stdout.reconfigure(errors="replace")
    atexit.register(_skip_final_garbage_collection)
    # The commands print the full report, which would duplicate this logger's warnings.
    logging.getLogger("websom.index").disabled = True
