import shlex
import sys
from pathlib import Path

import pytest

from websom.core import extras

ROOT = Path(__file__).parents[1]


def test_no_hint_installs_this_project_by_name():
    """The name on the package index belongs to someone else."""
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    paths += [
        path for name in ("websom", "webui", "corpora") for path in ROOT.glob(f"{name}/**/*.py")
    ]
    assert [path.name for path in paths if "websom[" in path.read_text(encoding="utf-8")] == []


@pytest.mark.parametrize(
    ("marker", "has_pip", "expected"),
    [
        ("pipx_metadata.json", True, "pipx inject websom-2"),
        ("uv-receipt.toml", False, "uv pip install --python PYTHON"),
        ("pyvenv.cfg", True, "PYTHON -m pip install"),
    ],
)
def test_install_command_targets_this_environment(tmp_path, monkeypatch, marker, has_pip, expected):
    (environment := tmp_path / "websom-2").mkdir()
    (environment / marker).touch()
    monkeypatch.setattr(sys, "prefix", str(environment))
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    monkeypatch.setattr(extras, "find_spec", lambda _: has_pip or None)
    *arguments, requirement = shlex.split(extras.format_install_command("pyarrow"))
    assert arguments == [sys.executable if word == "PYTHON" else word for word in expected.split()]
    assert requirement.startswith("pyarrow>=")
