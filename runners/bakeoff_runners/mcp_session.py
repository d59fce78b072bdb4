"""One connection to an MCP server, made again if it drops."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any, TypeVar

from pydantic import ValidationError

from bakeoff_core.records.evidence import Usage
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.variants import McpServer
from bakeoff_llm import Meter
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import read_headers, scrub
from bakeoff_llm.retry import Transient, send_with_retries
from bakeoff_llm.variables import filled_url
from bakeoff_runners.templates import as_text

NEEDS_MCP = "MCP tools need the `mcp` extra. In bakeoff's checkout, run `pip install '.[mcp]'`."
_INVALID_PARAMS = -32602

T = TypeVar("T")


def first_cause(error: BaseException) -> BaseException:
    """The SDK's task groups wrap what is raised inside them."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _is_an_answer(status: int, content_type: str) -> bool:
    """Some servers send a tool's error under a 500."""
    return status == 202 or (status in (200, 500) and ("json" in content_type or "event-stream" in content_type))


class McpSession:
    def __init__(self, server: McpServer, allowance: Allowance) -> None:
        self._url, self._headers = filled_url(server.url), read_headers(server.headers_from_env)
        self._allowance = allowance
        self._name = f"The MCP server at {scrub(server.url.partition('?')[0])}"
        self._holder: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Any]
        self._dropped = asyncio.Event()
        self._holders: set[asyncio.Task[None]] = set()
        self._status = 0  # Of the last POST: the SDK's errors leave it out.
        self._failed_posts = 0  # For these the SDK makes up errors, with the codes that a tool's own errors have.

    async def tools(self) -> list[tuple[str, str, Json]]:
        """Each tool's name, description and parameters."""
        try:
            await asyncio.to_thread(import_module, "mcp")
        except ImportError:
            raise Fatal(Reason.MISSING_DEPENDENCY, NEEDS_MCP) from None

        async def listing(client: Any) -> list[tuple[str, str, Json]]:
            pages = [await client.list_tools()]
            while pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
            return [(tool.name, tool.description or "", tool.input_schema) for page in pages for tool in page.tools]

        return await self._with_retries(listing, Meter())

    async def call(self, name: str, arguments: Json, meter: Meter) -> str:
        """What a tool got wrong is told to the model. It may have acted, so it is not run again."""
        from mcp.shared.exceptions import MCPError

        async def calling(client: Any) -> str:
            failed_before, dropped = self._failed_posts, self._dropped
            try:
                result = await client.call_tool(name, arguments)
            except Exception as error:
                # MCPError's subclasses are the connection's faults. The others are for a result that is not valid.
                is_the_tools = type(error) in (MCPError, RuntimeError, ValidationError)
                connected = self._failed_posts == failed_before and not dropped.is_set()
                if (is_the_tools and connected) or getattr(error, "code", None) == _INVALID_PARAMS:
                    return f"Error: {scrub(str(error))}"
                raise
            parts = [getattr(getattr(part, "resource", part), "text", f"[{part.type}]") for part in result.content]
            text = "\n".join(parts) or as_text(result.structured_content or "")
            return f"Error: {scrub(text)}" if result.is_error else text

        return await self._with_retries(calling, meter)

    async def close(self) -> None:
        self._dropped.set()
        if self._holders:
            _, stuck = await asyncio.wait(self._holders, timeout=2)
            for holder in stuck:
                holder.cancel()

    async def _with_retries(self, request: Callable[[Any], Awaitable[T]], meter: Meter) -> T:
        async def send() -> tuple[T, Usage]:
            if self._holder is None or self._holder.done() or self._dropped.is_set():
                self._client, self._dropped = asyncio.get_running_loop().create_future(), asyncio.Event()
                self._holder = asyncio.create_task(self._hold(self._client, self._dropped))
                self._holders.add(self._holder)
                self._holder.add_done_callback(self._holders.discard)
            dropped = self._dropped
            try:
                if isinstance(client := await asyncio.shield(self._client), Exception):
                    raise client
                return await request(client), Usage(calls=1)
            except Exception as error:
                dropped.set()
                raise self._classify(first_cause(error)) from None

        return await send_with_retries(send, self._name, self._allowance, meter)

    async def _hold(self, ready: asyncio.Future[Any], dropped: asyncio.Event) -> None:
        """The SDK's client must be entered and left by one task, and cancels that task when its connection fails."""
        import httpx2
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code
                self._failed_posts += not _is_an_answer(response.status_code, response.headers.get("content-type", ""))

        try:
            async with (
                httpx2.AsyncClient(
                    headers=self._headers,
                    timeout=httpx2.Timeout(self._allowance.case_timeout),
                    limits=httpx2.Limits(max_connections=None),
                    event_hooks={"response": [note]},
                ) as http,
                Client(streamable_http_client(self._url, http_client=http, keep_open_on_network_error=True)) as client,
            ):
                ready.set_result(client)
                await dropped.wait()
        except Exception as error:
            if not ready.done():
                ready.set_result(error)

    def _classify(self, error: BaseException) -> Exception:
        if self._status in (401, 403):
            return Fatal(Reason.AUTHENTICATION_FAILED, f"{self._name} answered {self._status}. Check `headersFromEnv`.")
        return Transient("ToolUnavailable", f"{self._name}: {str(error) or type(error).__name__}")
