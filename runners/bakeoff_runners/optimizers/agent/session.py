"""One agent's search: open its tool, run it, and take its choice."""

import asyncio
import json
import os
import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import Conclude, Link
from bakeoff_core.spec.reasons import Reason
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import read_key
from bakeoff_runners.context import Context
from bakeoff_runners.optimizers.agent import launcher, sandbox
from bakeoff_runners.optimizers.agent.launcher import CommandExit
from bakeoff_runners.optimizers.agent.tool_handler import CALLS_A_TRIAL, ToolHandler, task
from bakeoff_runners.optimizers.api import SearchApi
from bakeoff_runners.optimizers.proposer import ProposerClient, store

if TYPE_CHECKING:
    from bakeoff_runners.optimizers.agent.server import ToolEndpoint


async def confine(context: Context) -> list[str]:
    """The command line that runs the agent in a sandbox here. Empty if it is built in, or has its own container."""
    proposer = context.spec.search and context.spec.search.proposer
    if not (proposer and proposer.command) or launcher.INVITATION in os.environ:
        return []
    return await asyncio.to_thread(sandbox.confined, proposer.command, context.folder, context.spec.dataset.path)


async def search(api: SearchApi, link: Link, context: Context, confined: list[str]) -> Conclude:
    await asyncio.to_thread(import_module, "mcp.server")  # Cases are being timed on this loop.
    from bakeoff_runners.optimizers.agent import builtin, server

    def key(number: int) -> str:
        return digest("agent's call", context.run, number)

    proposer = api.search.proposer
    assert proposer
    handler = ToolHandler(api, lambda number, call: store(link, context, key(number), call))
    await handler.restore(lambda number: context.call_cache.recall(key(number)))
    # The built-in agent replays its stored replies, so it needs no history, and must be asked the same as before.
    brief = task(api) + (handler.history if proposer.command else "")
    if proposer.command:
        context.models.allowance.charge(Usage(unpriced=1))  # What it spends on its own model is unknown.
    async with server.serving(handler, brief) as endpoint:
        steps = CALLS_A_TRIAL * api.search.trials + 2
        agent = asyncio.create_task(
            _command(endpoint, brief, proposer.api_key_env, confined)
            if proposer.command
            else builtin.run(endpoint.url, endpoint.token, brief, ProposerClient(link, context), steps)
        )
        either: list[asyncio.Future[Any]] = [agent, handler.over]
        try:
            while not (agent.done() or handler.over.done()):
                await asyncio.wait(either, timeout=0.25, return_when=asyncio.FIRST_COMPLETED)
                if proposer.command and handler.silence > proposer.patience:
                    raise Fatal(
                        Reason.AGENT_FAILED, f"The agent made no call for {proposer.patience:g} s (its `patience`)."
                    )
        finally:
            agent.cancel()
            await asyncio.wait([agent])
    if handler.over.done():
        return Conclude(api.leader, handler.over.result(), handler.calls)
    return _conclusion(api, handler, agent.result())


async def _command(endpoint: "ToolEndpoint", brief: str, key_variable: str | None, confined: list[str]) -> CommandExit:
    variables = {"BAKEOFF_MCP_URL": endpoint.url, "BAKEOFF_MCP_TOKEN": endpoint.token, "BAKEOFF_TASK": brief}
    if key_variable:
        variables[key_variable] = read_key(key_variable, "the agent")
    if invitation := os.environ.get(launcher.INVITATION):
        draft = Path(f"{invitation}.draft")
        draft.write_text(json.dumps(variables))
        draft.rename(invitation)
        return await endpoint.ended
    return await launcher.run(confined, sandbox.VARIABLES | variables)


def _conclusion(api: SearchApi, handler: ToolHandler, ending: CommandExit) -> Conclude:
    if ending.code:
        raise Fatal(Reason.AGENT_FAILED, f"The agent's command exited with {ending.code}. See its standard error.")
    if not handler.calls:
        raise Fatal(
            Reason.AGENT_FAILED, "The agent ended without calling its tool. A model must be able to call tools."
        )
    named = re.findall(r"\bcall-\d{1,9}\b", ending.output)
    if named and (trial := handler.trial_of(named[-1])):
        return Conclude(trial, f"The agent chose {named[-1]}.", handler.calls)
    why = f"The agent's choice was refused: {named[-1]} is no evaluated call." if named else "The agent named no call."
    return Conclude(api.leader, f"{why} The best candidate that was evaluated stands.", handler.calls)
