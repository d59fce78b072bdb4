import asyncio
import socket
import threading
from contextlib import contextmanager
from typing import Annotated

import pytest
from pydantic import BaseModel

from bakeoff_llm import retry
from bakeoff_llm.faults import Fatal, Unavailable
from bakeoff_runners import tools
from tests.runners.producing import case, opened, produce
from tests.stub_model import Fault, Raw, StubModel, tool_call


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0,))
    with StubModel() as server:
        yield server


def team(*agents, **fields):
    members = [{"name": each, "system": each} if isinstance(each, str) else each for each in agents]
    return {"team": {"task": "{{ q }}", "agents": members, **fields}}


@contextmanager
def weather_server(port=0, booked=None):
    import uvicorn
    from mcp.server import MCPServer
    from mcp.shared.exceptions import MCPError
    from mcp_types import CallToolResult

    class Count(BaseModel):
        people: int

    server = MCPServer("weather", log_level="ERROR")

    @server.tool()
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        return f"It is sunny in {city}."

    @server.tool()
    def book(city: str) -> str:
        """Fails, after it has acted."""
        booked.append(city)
        raise MCPError(int(city), "the diary is locked")

    @server.tool()
    def count(city: str) -> Annotated[CallToolResult, Count]:
        """Breaks its own output schema."""
        booked.append(city)
        return CallToolResult(content=[], structured_content={"people": 1})

    next(tool for tool in server._tool_manager.list_tools() if tool.name == "count").output_schema["required"] = ["x"]

    web = uvicorn.Server(
        uvicorn.Config(server.streamable_http_app(), log_level="critical", timeout_graceful_shutdown=0)
    )
    with socket.create_server(("127.0.0.1", port)) as listening:
        thread = threading.Thread(target=web.run, args=([listening],), daemon=True)
        thread.start()
        yield listening.getsockname()[1]
        web.should_exit = True
        thread.join()


async def test_sequence_builds_on_earlier_answers(stub):
    stub.script = ["facts", "essay"]
    output = await produce(team("scout", "writer"), stub, case(q="task"))
    assert (output.value, stub.requests[1].prompt) == ("essay", "task\n\nscout wrote:\nfacts")
    assert [each.get("agent") for each in output.trajectory] == [None, "scout", "scout", "writer", "writer"]


async def test_supervisor_delegates_within_the_teams_steps(stub):
    stub.script = [tool_call("ask_scout", request="look"), "found", "done"]
    output = await produce(team("boss", "scout", mode="supervisor"), stub, case(q="task"))
    assert (output.value, stub.requests[2].prompt, output.usage.calls) == ("done", "found", 3)
    stub.reply = tool_call("ask_scout", request="again")
    endless = await produce(team("boss", "scout", mode="supervisor", maxSteps=4), stub, case(q="task"))
    assert (endless.error.split(":")[0], endless.usage.calls) == ("StepLimit", 4)
    assert endless.trajectory[-1]["agent"] == "scout"


async def test_vote_takes_the_commonest_answer(stub):
    stub.reply = lambda request: {"a": "No", "b": "Yes.", "c": "yes"}[request.messages[0]["content"]]
    assert (await produce(team("a", "b", "c", mode="vote"), stub, case(q="?"))).value == "Yes."


async def test_a_python_tools_faults_are_told_to_the_model(stub, tmp_path):
    (tmp_path / "kit.py").write_text('def half(timeout: int):\n    """Halves."""\n    return {"half": timeout / 2}')
    stub.script = [tool_call("halve"), tool_call("half", timeout="x"), tool_call("half", timeout=3)]
    output = await produce(team({"name": "a", "tools": [{"python": "kit:half"}]}), stub, case(q="?"), folder=tmp_path)
    offered = stub.requests[0].body["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == ("Halves.", ["timeout"])
    assert "Did you mean 'half'" in stub.requests[1].prompt
    assert stub.requests[2].prompt.startswith("Error: TypeError")
    assert output.value == '{"half": 1.5}'


async def test_serper(stub, monkeypatch):
    monkeypatch.setenv("SERPER_API_KEY", "planted-serper")
    monkeypatch.setattr(tools, "SERPER_URL", f"{stub.origin}/search")
    searcher, search = team({"name": "a", "tools": [{"builtin": "serper"}]}), tool_call("web_search", query="cats")
    stub.script = [search, Raw({"organic": []})]
    assert (await produce(searcher, stub, case(q="?"))).value == '{"organic": []}'
    assert (stub.requests[1].body, stub.requests[1].headers["X-API-KEY"]) == ({"q": "cats"}, "planted-serper")
    stub.script = [search, Fault(403)]
    with pytest.raises(Fatal, match="SERPER_API_KEY"):
        await produce(searcher, stub, case(q="?"))


async def test_an_mcp_server_that_goes_away_is_missing_until_it_returns(stub):
    stub.reply = lambda request: request.prompt if request.messages[1:] else tool_call("get_weather", city="Paris")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    async with opened(team({"name": "a", "tools": [{"mcp": {"url": f"http://127.0.0.1:{port}/mcp"}}]}), stub) as run:
        for _ in range(2):
            with pytest.raises(Unavailable, match="MCP server"):
                await run(case(q="?"), 0)
            with weather_server(port):
                outputs = await asyncio.gather(*(run(case(q="?"), 0) for _ in range(3)))
            assert [output.value for output in outputs] == ["It is sunny in Paris."] * 3


@pytest.mark.parametrize(
    ("tool", "city", "told"),
    [
        ("book", "-32603", "diary is locked"),
        ("book", "-32000", "diary is locked"),
        ("count", "Rome", "Invalid structured"),
    ],
)
async def test_an_mcp_tool_that_fails_runs_once_and_the_model_is_told(stub, tool, city, told):
    stub.script, booked = [tool_call(tool, city=city)], []
    with weather_server(booked=booked) as port:
        agent = {"name": "a", "tools": [{"mcp": {"url": f"http://127.0.0.1:{port}/mcp"}}]}
        output = await produce(team(agent), stub, case(q="?"))
    assert booked == [city]
    assert output.value.startswith("Error: ")
    assert told in output.value


async def test_a_gateways_503_before_an_mcp_tool_is_tried_again(stub):
    def serve(request):
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "serverInfo": {"name": "s", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "seen"}]},
        }
        method, sent = request.body.get("method"), {"jsonrpc": "2.0", "id": request.body.get("id")}
        if method == "tools/call" and faults:
            return faults.pop()
        if "id" not in request.body:
            return Raw("", 202 if method else 405)
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        return Raw(sent | ({"result": results[method]} if method in results else unknown))

    stub.script, faults = [tool_call("look")], [Raw("no healthy upstream", 503)]
    with StubModel(serve) as server:
        output = await produce(team({"name": "a", "tools": [{"mcp": {"url": server.url}}]}), stub, case(q="?"))
    assert (output.value, faults) == ("seen", [])


async def test_thinking_is_neither_passed_on_nor_a_vote(stub):
    said = {"a": "<think>no", "b": "<think>no", "c": "<think>no</think>yes"}
    stub.reply = lambda request: said[request.messages[0]["content"]]
    assert (await produce(team("a", "b", "c", mode="vote"), stub, case(q="?"))).value == "yes"
    await produce(team("c", "a"), stub, case(q="?"))
    assert stub.requests[-1].prompt == "?\n\nc wrote:\nyes"


async def test_an_mcp_server_that_refuses_the_key_stops_the_work(stub):
    stub.reply = Fault(401)
    with pytest.raises(Fatal, match="headersFromEnv"):
        await produce(team({"name": "a", "tools": [{"mcp": {"url": f"{stub.origin}/mcp"}}]}), stub, case(q="?"))
