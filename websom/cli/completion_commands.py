"""The command that sets up shell completion: `completion`."""

import click
lazy from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish", "powershell"]))
@click.pass_context
def print_completion_script(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and paths in a shell.

    \b
    bash, in ~/.bashrc:       eval "$(websom completion bash)"
    zsh, in ~/.zshrc:         eval "$(websom completion zsh)"
    fish, in config.fish:     websom completion fish | source
    PowerShell, in $PROFILE:  websom completion powershell | Out-String | Invoke-Expression
    """
    completion_class = get_completion_class(shell)
    assert completion_class is not None
    completion = completion_class(context.find_root().command, {}, "websom", "_WEBSOM_COMPLETE")
    click.echo(completion.source())


COMMANDS = (print_completion_script,)
