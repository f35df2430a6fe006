"""Shell completion."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

from websom.cli import main


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("bash"), reason="needs bash 4.4")
def test_bash_completes_an_option():
    script = """eval "$(websom completion bash)"
        COMP_WORDS=(websom serve --wa) COMP_CWORD=2
        _websom_completion websom && echo "${COMPREPLY[@]}" """
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=environment) == b"--watch\n"


@pytest.mark.parametrize("shell", ["zsh", "fish", "powershell"])
def test_script_selects_its_shell(shell):
    assert f"{shell}_complete" in CliRunner().invoke(main, ["completion", shell]).stdout


@pytest.mark.parametrize("arguments", [["index"], ["serve"], ["index", "a"], ["mcp", "--index"]])
def test_paths_are_completed_by_the_shell(arguments):
    completions = ShellComplete(main, {}, "websom", "").get_completions(arguments, "no")
    assert [completion.type for completion in completions] == ["file"]
