"""The agent's MCP server: one tool, on loopback, for whoever holds the token."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from bakeoff_runners.optimizers.agent.launcher import ENDED, TAIL_BYTES, CommandExit
from bakeoff_runners.optimizers.agent.tool_handler import Refusal, ToolHandler, ToolRequest

_LONGEST_REASON = 2000


@dataclass(frozen=True)
class ToolEndpoint:
    url: str
    token: str
    ended: asyncio.Future[CommandExit]  # What the launcher of an agent in another container reports.


class _Embedded(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # They are the runner's.


def _tool_server(handler: ToolHandler, task: str) -> MCPServer:
    root = logging.getLogger()
    root.addHandler(placeholder := logging.NullHandler())  # Or the SDK sets up this process's logging.
    server = MCPServer("bakeoff", instructions=task)
    root.removeHandler(placeholder)

    @server.tool()
    async def evaluate(
        texts: dict[str, str] | None = None, reason: str = "", cases: int | None = None, parent: str | None = None
    ) -> dict[str, Any]:
        """Scores a candidate from 0 to 1, and gives this call's id and the feedback on its worst cases.

        `texts` maps the name of each text that you change to its whole new text. `reason` says why it should do better.
        `cases` limits it to the first so many cases. `parent` is the id of the call whose texts you worked from.
        """
        try:
            # A client that gives up waiting must not leave a call half recorded.
            return await asyncio.shield(
                handler.serve(ToolRequest(texts or {}, reason[:_LONGEST_REASON], cases, parent))
            )
        except Refusal as refusal:
            raise ToolError(str(refusal)) from None

    return server


@asynccontextmanager
async def serving(handler: ToolHandler, task: str) -> AsyncIterator[ToolEndpoint]:
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    endpoint = ToolEndpoint(url, secrets.token_urlsafe(32), asyncio.get_running_loop().create_future())
    tools = _tool_server(handler, task).streamable_http_app(json_response=True, stateless_http=True)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        answer: Any = tools
        if scope["type"] == "http":
            request = Request(scope, receive)
            given = request.headers.get("authorization", "").encode()
            if not secrets.compare_digest(given, f"Bearer {endpoint.token}".encode()):
                answer = PlainTextResponse("That is not this run's token.", 401, {"WWW-Authenticate": "Bearer"})
            elif request.method != "POST":  # A stream would have nothing to carry, and would hold up the end.
                answer = Response(status_code=405, headers={"Allow": "POST"})
            elif request.url.path == f"/mcp{ENDED}":
                answer = await _note_ending(request, endpoint)
        await answer(scope, receive, send)

    config = uvicorn.Config(app, ws="none", log_config=None, log_level="critical", timeout_graceful_shutdown=1)
    server = _Embedded(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield endpoint
    finally:
        server.should_exit = True
        await running
        listener.close()


async def _note_ending(request: Request, endpoint: ToolEndpoint) -> Response:
    tail = b""
    async for chunk in request.stream():
        tail = (tail + chunk)[-TAIL_BYTES:]
    try:
        ending = CommandExit(int(request.query_params["code"]), tail.decode(errors="replace"))
    except (KeyError, ValueError):
        return Response(status_code=400)
    if not endpoint.ended.done():
        endpoint.ended.set_result(ending)
    return Response(status_code=204)
