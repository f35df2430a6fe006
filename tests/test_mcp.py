"""`websom mcp`, through the client of the MCP SDK."""

import asyncio
import json
import sys

import pytest
from click.testing import CliRunner
from helpers import make_documents
from mcp import Client, StdioServerParameters
from reportlab.pdfgen.canvas import Canvas

from websom import Document, Index
from websom.cli import main
from websom.integrations.mcp_server import MAX_RESULT_CHARACTERS, create_mcp_server

SECTIONS = {"Setup": "Mount the bracket.", "Fuses": "Replace the blown fuse.", "Care": "Wipe it."}


@pytest.fixture(scope="module")
def manuals(tmp_path_factory):
    source = tmp_path_factory.mktemp("manuals")
    padding = "Keep this leaflet for later reference. " * 12
    sections = (f"## {heading}\n\n{text} {padding}" for heading, text in SECTIONS.items())
    (source / "lamp.md").write_text("\n\n".join(sections))
    canvas = Canvas(str(source / "pump.pdf"))
    for text in "The pump moves water uphill.", "Grease the impeller every spring.":
        canvas.drawString(72, 720, text)
        canvas.showPage()
    canvas.save()
    with Index.build([source, *make_documents(60)], tmp_path_factory.mktemp("index")) as index:
        yield index


def call_tool(index, name, **arguments):
    async def call():
        async with Client(create_mcp_server(index)) as client:
            return await client.call_tool(name, arguments)

    return asyncio.run(call())


def test_session_over_standard_streams(manuals):
    async def run_session():
        arguments = ["-m", "websom", "mcp", "--index", str(manuals.path)]
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                assert json.loads(result.content[0].text) == result.structured_content
                return result.structured_content

            tools = (await client.list_tools()).tools
            assert {tool.name: tool.annotations.read_only_hint for tool in tools} == dict.fromkeys(
                ["search_documents", "get_passage", "list_topics"], True
            )
            hit = (await call("search_documents", query="greasing the impeller"))["passages"][0]
            assert (hit["file"], hit["page"]) == ("pump.pdf", 2)

            hit = (await call("search_documents", query="blown fuse"))["passages"][0]
            assert (hit["file"], hit["heading"], hit["page"]) == ("lamp.md", "Fuses", None)
            context = await call("get_passage", id=hit["id"], passage_number=hit["passage_number"])
            assert [passage["heading"] for passage in context["passages"]] == list(SECTIONS)
            assert context["passages"][1]["text"] == hit["text"]

            assert (await call("list_topics"))["document_count"] == len(manuals)
            manuals.add({"id": "new", "text": "A narwhal."})
            assert (await call("search_documents", query="narwhal"))["passages"][0]["id"] == "new"

    asyncio.run(run_session())


def test_filters_apply(index):
    topic = index.topics()[0]
    for where in {"_topic": topic.id, "year": {"gte": 2020}}, [f"_topic={topic.id}", "year>=2020"]:
        filters = {"where": where, "require": ["report"], "exclude": ["morning"]}
        result = call_tool(index, "search_documents", query="report", **filters).structured_content
        expected = index.search_passages("report", 5, **filters)
        assert expected and [hit["id"] for hit in result["passages"]] == [h.id for h in expected]
    result = call_tool(index, "list_topics", where={"_topic": topic.id}).structured_content
    assert [(entry["id"], entry["label"]) for entry in result["topics"]] == [
        (topic.id, topic.label)
    ]
    assert result["document_count"] == topic.size and result["fields"] == ["topic", "year"]


def test_answers_are_bounded(build_index):
    text = f"{'-' * 5000} narwhal {'=' * 2000}.\n\n" * 12
    metadata = {f"field{number}": "x" * 1000 for number in range(300)}
    index = build_index([Document(str(n), text, "title " * 9000, metadata) for n in range(20)])
    search = call_tool(index, "search_documents", query="narwhal", k=20).structured_content
    assert all("narwhal" in hit["text"] and hit["is_truncated"] for hit in search["passages"])
    assert search["passages"] and len(search["passages"]) + search["omitted_count"] == 20
    context = call_tool(index, "get_passage", id="0", before=5, after=5).structured_content
    assert context["passages"][0]["passage_number"] == 0
    for result in search, context, call_tool(index, "list_topics").structured_content:
        assert len(json.dumps(result, ensure_ascii=False)) < MAX_RESULT_CHARACTERS + 100


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("search_documents", {"query": "otter", "where": {"yaer": 1}}, "the fields are topic"),
        ("search_documents", {"query": "otter", "k": 1000}, "less than or equal to 20"),
        ("get_passage", {"id": "x" * 50_000}, "no document has the id"),
        ("get_passage", {"id": "d0x0000", "passage_number": 9}, "from 0 to 0, got 9"),
        ("list_topics", {"level": 99}, "level must be"),
    ],
)
def test_errors_name_their_cause(index, name, arguments, message):
    result = call_tool(index, name, **arguments)
    assert result.is_error and message in result.content[0].text[:1100]
    assert len(result.content[0].text) < 1100


def test_missing_sdk_gives_an_install_command(index, monkeypatch):
    monkeypatch.delitem(sys.modules, "websom.integrations.mcp_server")
    monkeypatch.setitem(sys.modules, "mcp.server", None)
    result = CliRunner().invoke(main, ["mcp", "--index", str(index.path)])
    assert result.exit_code == 1 and "pip install" in result.stderr and not result.stdout
