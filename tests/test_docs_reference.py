"""The links of the manual resolve, and its reference pages match the code."""

import re
from collections import Counter

import click
import pytest
from docs_pages import PAGES, ROOT, read_page, read_prose

import websom
from websom.cli import main

CLI_PAGE = ROOT / "docs/cli.md"


def list_anchors(page):
    """Return the URL fragments that GitHub gives the headings of `page`."""
    counts, anchors = Counter(), set()
    for heading in re.findall(r"^#+ (.+)$", read_prose(page), re.MULTILINE):
        slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        anchors.add(f"{slug}-{counts[slug]}" if counts[slug] else slug)
        counts[slug] += 1
    return anchors


def list_relative_links(page):
    """Return the (path, anchor) of each link of `page` that has no URL scheme."""
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def read_command_reference(name):
    """Return the sections of cli.md whose headings name the command `name`."""
    sections = re.split(r"^## ", read_page(CLI_PAGE), flags=re.MULTILINE)
    return "".join(s for s in sections if name in re.split(r"[, ]+", s.partition("\n")[0]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken_links = [
        f"{path.name}#{anchor}"
        for path, anchor in list_relative_links(page)
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ]
    assert broken_links == []


def test_readme_links_every_page():
    readme, *other_pages = PAGES
    assert set(other_pages) <= {path for path, _ in list_relative_links(readme)}


@pytest.mark.parametrize("name", main.commands)
def test_cli_page_names_the_command_and_its_options(name):
    assert re.search(rf"^\| `websom {name}[ `]", read_page(CLI_PAGE), re.MULTILINE)
    expected = {
        option
        for parameter in main.commands[name].params
        if isinstance(parameter, click.Option) and not parameter.hidden
        for option in [*parameter.opts, *parameter.secondary_opts]
    }
    shared_rows = [
        row
        for row in read_command_reference("Shared").splitlines()
        if re.search(rf"`{name}`|All commands", row.rpartition(" | ")[2])
    ]
    reference = "".join([read_command_reference(name), *shared_rows])
    assert expected - set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", reference)) == set()


def test_cli_page_names_no_unknown_option():
    known_options = {"--help", "--version"} | {
        option
        for command in main.commands.values()
        for parameter in command.params
        for option in [*parameter.opts, *parameter.secondary_opts]
    }
    assert set(re.findall(r"--[a-z][\w-]*", read_page(CLI_PAGE))) <= known_options


def test_api_page_names_every_public_name_and_method():
    methods = [name for name in dir(websom.Index) if not name.startswith("_")]
    code_spans = " ".join(re.findall(r"`([^`]+)`", read_prose(ROOT / "docs/api.md")))
    assert {*websom.__all__, *methods} - set(re.findall(r"\w+", code_spans)) == set()


def test_architecture_page_names_every_package_and_only_existing_files():
    text = read_page(ROOT / "docs/architecture.md")
    packages = [path.parent.name for path in ROOT.glob("websom/*/__init__.py")]
    assert [name for name in packages if f"`{name}/`" not in text] == []
    files = [
        path.as_posix()
        for directory in ("websom", "webui", "tests")
        for path in (ROOT / directory).rglob("*.py")
    ]
    names = re.findall(r"`([\w/]+\.py)`", text)
    assert [name for name in names if not any(f.endswith(f"/{name}") for f in files)] == []
