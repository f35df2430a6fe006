"""The command that serves an assistant: `mcp`."""

import signal
from pathlib import Path

import click

from websom.cli.options import index_option
lazy from websom import Index
lazy from websom.core.extras import format_install_command


@click.command("mcp")
@index_option
def serve_mcp(index_path: Path) -> None:
    """Let an assistant search the index, through the Model Context Protocol.

    The assistant's client starts this command, and talks to it on standard input and output.
    The tools are read-only: search_documents, get_passage and list_topics.
    """
    try:
        from websom.integrations.mcp_server import create_mcp_server
    except ImportError as error:
        if (error.name or "").startswith("websom"):
            raise
        command = format_install_command("mcp")
        raise click.ClickException(f"websom mcp requires the MCP SDK: {command}") from None
    server = create_mcp_server(Index.open(index_path))
    # A KeyboardInterrupt would wait for the SDK's thread, which is blocked on standard input.
    if callable(signal.getsignal(signal.SIGINT)):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    server.run()


COMMANDS = (serve_mcp,)
