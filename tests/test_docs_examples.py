"""Run the examples of each page of the manual, in order, on the files of `docs_collection`.

The README and the guides start without an index. A reference page starts with one in `./.websom`,
which its Python examples know as `index`.
"""

import json
import logging
import re
import shlex
import shutil
import socket
import subprocess
import threading

import pytest
from click.testing import CliRunner
from docs_collection import make_reference_rows, write_sample_files
from docs_pages import PAGES, ROOT, read_code_blocks, read_page
from websom.webui.http_server import HttpServer

import websom
from websom import Index
from websom.cli import main

STANDALONE_PAGES = {
    "README.md",
    "search-files.md",
    "review-literature.md",
    "triage-tickets.md",
    "retrieve-passages.md",
}
MAX_MARKED_BLOCKS = 8
DOCUMENTED_ADDRESS = "127.0.0.1:8000"
COMMANDS_WITH_RESULTS = {"search", "similar", "topics", "trends", "rules", "outliers", "duplicates"}
BLOCKS = [(page, block) for page in PAGES for block in read_code_blocks(page)]


def is_benchmark(block):
    return block.language == "sh" and "python benchmarks/" in block.code


def is_example(block):
    return block.language in {"sh", "python"} and not block.covered_by and not is_benchmark(block)


def split_commands(code):
    """Return the command lines of a shell block, with their continuation lines joined."""
    return re.sub(r"(?:\\|(?<=\|))\n", " ", code).splitlines()


def parse_arguments(command):
    """Split `command`, which may use quotes. `~/` is taken as the working directory."""
    lexer = shlex.shlex(command, punctuation_chars=True)
    operators = [token for token in lexer if set(token) <= set("();<>|&")]
    assert not operators, f"unquoted {operators} in {command!r}"
    return [word.removeprefix("~/") for word in shlex.split(command, comments=True)]


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    write_sample_files(directory)
    map_size = 16, 16  # enough cells for two topic levels
    with Index.build(make_reference_rows(), directory / ".websom", map_size=map_size) as index:
        index.add_tag("shortlist", where={"label": "ecology"})
    return directory


@pytest.fixture
def server_addresses(monkeypatch):
    """The addresses of the servers that the examples start.

    Whatever its options, a server binds a free loopback port, and runs in the background.
    """
    addresses, threads = [], {}
    create_server, run_server = socket.create_server, HttpServer.run

    def create_loopback_server(*_, **__):
        listener = create_server(("127.0.0.1", 0))
        addresses.append("{}:{}".format(*listener.getsockname()))
        return listener

    def run_in_background(server):
        threads[server] = threading.Thread(target=run_server, args=[server], daemon=True)
        threads[server].start()

    monkeypatch.setattr(socket, "create_server", create_loopback_server)
    monkeypatch.setattr(HttpServer, "run", run_in_background)
    monkeypatch.setattr("webbrowser.open", lambda url: True)
    yield addresses
    for server, thread in threads.items():
        server.trigger.pull_trigger(server.close)
        thread.join()


def run_command(command, server_addresses):
    """Run a `websom` command in this process, or a `curl` pipeline against the first server."""
    if "curl " in command:
        if not shutil.which("curl"):
            pytest.skip("requires curl")
        assert DOCUMENTED_ADDRESS in command
        command = command.replace(DOCUMENTED_ADDRESS, server_addresses[0])
        command = command.replace("curl ", "curl --fail --noproxy '*' ")
        assert json.loads(subprocess.check_output(command, shell=True, timeout=60))
        return
    program, *arguments = parse_arguments(command)
    assert program == "websom", f"cannot run {command!r}"
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    if arguments[0] in COMMANDS_WITH_RESULTS:
        assert result.stdout.strip(), f"{command} has no results\n{result.output}"


@pytest.mark.parametrize(
    "page",
    sorted({page for page, block in BLOCKS if is_example(block)}),
    ids=lambda page: page.name,
)
def test_examples_run(page, template_directory, server_addresses, tmp_path, monkeypatch):
    is_standalone = page.name in STANDALONE_PAGES
    ignore = shutil.ignore_patterns(".websom") if is_standalone else None
    monkeypatch.chdir(shutil.copytree(template_directory, tmp_path / "home", ignore=ignore))
    for name in "WEBSOM_INDEX", "WEBSOM_TOKEN":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(logging.getLogger("websom.index"), "disabled", False)
    variables = {"__name__": __name__}
    if not is_standalone:
        variables |= {"websom": websom, "Index": Index, "index": Index.open(".websom")}
    for block in filter(is_example, read_code_blocks(page)):
        if block.language == "python":
            code = "\n" * (block.line_number - 1) + block.code  # a traceback then quotes the page
            exec(compile(code, page, "exec"), variables)
        else:
            for command in split_commands(block.code):
                run_command(command, server_addresses)


def test_every_block_states_its_language():
    assert {block.language for _, block in BLOCKS} == {"sh", "python", "json", "text"}
    for page in PAGES:
        assert read_page(page).count("```") == 2 * len(read_code_blocks(page)), page.name


def test_marked_blocks_are_few_well_formed_and_covered():
    marked_blocks = [block for _, block in BLOCKS if block.covered_by]
    assert 0 < len(marked_blocks) <= MAX_MARKED_BLOCKS
    for block in marked_blocks:
        assert (ROOT / block.covered_by).is_file()
        if block.language == "python":
            compile(block.code, "example", "exec")
            continue
        for command in split_commands(block.code):
            if command.startswith("websom "):
                _, name, *arguments = parse_arguments(command)
                main.commands[name].make_context(name, arguments, **main.context_settings)


def test_mcp_configuration_names_a_valid_command():
    blocks = [json.loads(block.code) for _, block in BLOCKS if block.language == "json"]
    servers = [block["mcpServers"]["websom"] for block in blocks if "mcpServers" in block]
    assert servers
    for name, *arguments in (server["args"] for server in servers):
        context = main.commands[name].make_context(name, arguments, **main.context_settings)
        assert context.params["index_path"].is_absolute()


def test_benchmark_commands_name_existing_scripts_and_options():
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("benchmarks/*.py"))
    for page in PAGES:
        for script, arguments in re.findall(
            r"python (benchmarks/\S+\.py)([^`\n]*)", read_page(page)
        ):
            assert (ROOT / script).is_file(), page.name
            for option in re.findall(r"--[\w-]+", arguments):
                assert f'"{option}"' in sources, f"{page.name}: {script} {option}"
