"""Admits an agent's calls, evaluates them, and records them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from bakeoff_core.digests import digest
from bakeoff_core.records.wire import AgentCall
from bakeoff_core.spec.base import Json
from bakeoff_runners.optimizers.api import Candidate, SearchApi, SearchOver
from bakeoff_runners.templates import as_text

CALLS_A_TRIAL = 3  # A candidate may meet a few cases first, and some are rejected.
_CALLS_PAST_CAPACITY = 10
_CASES_SHOWN = 5


class ToolRequest(msgspec.Struct):
    texts: dict[str, str] = {}
    reason: str = ""
    cases: int | None = None
    parent: str | None = None


class Refusal(Exception):
    """What the agent is told in place of a score."""


def task(api: SearchApi) -> str:
    return (
        "Improve the texts below, so that the system which uses them scores higher on cases like those you will see.\n"
        "Call the tool `evaluate` with no texts to see how they do now, and then with rewrites. "
        "Write rules that hold in general: the winner is measured on cases that you never see.\n"
        f"You may try {api.search.trials - 1} new candidates, in {CALLS_A_TRIAL * api.search.trials} calls. "
        f"There are {len(api.compared)} cases.\n{api.texts.rules}\n"
        "When you have finished, end with a line that holds only the id of the call you choose, such as call-2.\n\n"
        f"The texts:\n{as_text(api.texts.start, indent=2)}"
    )


class ToolHandler:
    """`keep` stores the call with this number before it is served, so that `restore` can serve it again."""

    def __init__(self, api: SearchApi, keep: Callable[[int, Json], Awaitable[None]]) -> None:
        self.calls: list[AgentCall] = []
        # Set to the reason when the agent must be stopped, or to the exception when the run must.
        self.over: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._api, self._keep = api, keep
        self._capacity = CALLS_A_TRIAL * api.search.trials
        self._answers: dict[str, Json | Refusal] = {}
        self._received = 0
        self._turn = asyncio.Lock()
        self._served_at = time.monotonic()

    @property
    def silence(self) -> float:
        return 0.0 if self._turn.locked() else time.monotonic() - self._served_at

    @property
    def history(self) -> str:
        """For an agent that starts again."""
        made = [answer for answer in self._answers.values() if isinstance(answer, dict)]
        brief = [{key: answer[key] for key in ("id", "changed", "cases", "score")} for answer in made]
        return f"\n\nCalls made before a restart, which count and may be chosen:\n{as_text(brief)}" if made else ""

    def trial_of(self, call_id: str | None) -> str | None:
        return next((call.trial for call in self.calls if call.id == call_id and call.score is not None), None)

    async def restore(self, recall: Callable[[int], Awaitable[Any]]) -> None:
        while (kept := await recall(len(self.calls))) is not None:
            await self._record(msgspec.convert(kept, ToolRequest))

    async def serve(self, call: ToolRequest) -> Json:
        """Raises Refusal. A call that is made again gets the same answer, under the same id."""
        async with self._turn:
            try:
                self._received += 1
                if digest(call) not in self._answers:
                    await self._keep(len(self.calls), msgspec.to_builtins(call))
                    await self._record(call)
                if self._received >= self._capacity + _CALLS_PAST_CAPACITY and not self.over.done():
                    self.over.set_result(f"The agent was stopped, as it went on past its {self._capacity:,} calls.")
            except Exception as fault:  # The MCP server would only pass it to the agent.
                if not self.over.done():
                    self.over.set_exception(fault)
                raise Refusal("The run has stopped.") from None
            finally:
                self._served_at = time.monotonic()
        if isinstance(answer := self._answers[digest(call)], Refusal):
            raise answer
        return answer

    async def _record(self, call: ToolRequest) -> None:
        entry = AgentCall(f"call-{len(self.calls) + 1}")
        try:
            self._answers[digest(call)] = await self._evaluate(call, entry)
        except Refusal as refusal:
            entry.refused = str(refusal)
            self._answers[digest(call)] = Refusal(f"{entry.id} was refused. {refusal}")
        self.calls.append(entry)

    async def _evaluate(self, call: ToolRequest, entry: AgentCall) -> Json:
        api = self._api
        if len(self.calls) >= self._capacity:
            raise Refusal(f"No capacity is left: all {self._capacity:,} calls are used. Name your choice.")
        if call.cases is not None and call.cases < 1:
            raise Refusal("`cases` must be at least 1.")
        parent = self.trial_of(call.parent) if call.parent else api.trials[api.start.key]
        if parent is None:
            raise Refusal("`parent` is not the id of a call that was evaluated.")
        positions = api.compared[: call.cases]
        try:
            found = await api.evaluate(Candidate(api.texts.start | call.texts), positions, parent, call.reason)
        except SearchOver:
            raise Refusal(
                f"No capacity is left: all {api.search.trials:,} Trials are used. Name your choice."
            ) from None
        entry.trial = found.trial
        if found.mean is None:
            raise Refusal("Its Trial gave no score." if found.trial else found.problem)
        entry.cases, entry.score = len(positions), round(found.mean, 4)
        worst = sorted((score, at) for at, score in enumerate(found.scores) if score is not None and score < 1)
        return {
            "id": entry.id,
            "changed": call.texts,
            "cases": entry.cases,
            "score": entry.score,
            "worst": [api.outcome(at, found.results[at]) for _, at in worst[:_CASES_SHOWN]],
        }
