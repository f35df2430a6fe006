"""The command that adds an optional library to this installation, whichever tool made it."""

import re
import shlex
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
lazy from importlib import metadata
lazy from subprocess import list2cmdline


def format_install_command(package: str) -> str:
    """Return a shell command that installs the distribution `package` for this interpreter.

    A bare `pip install` would reach another environment after `uv tool install` or `pipx install`.
    """
    environment = Path(sys.prefix)
    requirement = _find_requirement(package)
    if (environment / "pipx_metadata.json").exists():
        arguments = ["pipx", "inject", environment.name]
    elif find_spec("pip") is None:  # uv creates environments without pip
        arguments = ["uv", "pip", "install", "--python", sys.executable]
    else:
        arguments = [sys.executable, "-m", "pip", "install"]
    command = list2cmdline(arguments) if sys.platform == "win32" else shlex.join(arguments)
    return f'{command} "{requirement}"'  # every shell accepts double quotes around ">="


def _find_requirement(package: str) -> str:
    """Return `package` with the lower bound of its extra, so that an older copy is upgraded."""
    with suppress(metadata.PackageNotFoundError):
        for requirement in metadata.requires("websom") or ():
            if match := re.match(rf"{re.escape(package)}>=[\w.]+", requirement):
                return match[0]
    return package
