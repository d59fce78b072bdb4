"""The built-in agent: the proposer's model, as an MCP client like any other."""

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from bakeoff_core.spec.base import Json
from bakeoff_runners.mcp_session import first_cause
from bakeoff_runners.optimizers.agent.launcher import CommandExit
from bakeoff_runners.optimizers.proposer import Propose
from bakeoff_runners.tools import read_call


async def run(url: str, token: str, task: str, propose: Propose, most_steps: int) -> CommandExit:
    headers = {"Authorization": f"Bearer {token}"}
    try:
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            return CommandExit(0, await _converse(client, task, propose, most_steps))
    except BaseExceptionGroup as group:
        raise first_cause(group) from None


async def _converse(client: Client, task: str, propose: Propose, most_steps: int) -> str:
    (tool,) = (await client.list_tools()).tools
    offer = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    messages: list[Json] = [{"role": "user", "content": task}]
    for _ in range(most_steps):
        messages.append(said := await propose(messages, [{"type": "function", "function": offer}]))
        if not said.get("tool_calls"):
            return said.get("content") or ""
        for call in said["tool_calls"]:
            name, arguments = read_call(call)
            answer = "Error: the arguments must be a JSON object."
            if isinstance(arguments, dict):
                parts = (await client.call_tool(name, arguments)).content
                answer = "\n".join(getattr(part, "text", "") for part in parts)
            messages.append({"role": "tool", "tool_call_id": call.get("id"), "content": answer})
    return ""
