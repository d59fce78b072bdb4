"""The `team` variant."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from importlib.util import find_spec
from weakref import WeakKeyDictionary

from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import Agent, Team
from bakeoff_llm import Meter, check_model
from bakeoff_runners.answer_cache import all_of
from bakeoff_runners.context import Context
from bakeoff_runners.forecasting import TOKENS_A_TOOL_RESULT, Span, any_of, text_of_size, total
from bakeoff_runners.mcp_session import NEEDS_MCP
from bakeoff_runners.templates import Template, as_text
from bakeoff_runners.text.texts import folded
from bakeoff_runners.tools import Offer, Steps, Toolbox, converse, one_text
from bakeoff_runners.variants.base import KindRunner
from bakeoff_runners.variants.sizing import CaseSizer
from bakeoff_runners.variants.turn import Answerer, Turn, message, without_images
from bakeoff_runners.variants.validation import VariantChecker

_toolboxes: WeakKeyDictionary[AsyncExitStack, dict[str, Toolbox]] = WeakKeyDictionary()


def _toolbox(agent: Agent, context: Context, stack: AsyncExitStack) -> Toolbox:
    shared, key = _toolboxes.setdefault(stack, {}), digest([tool.filled() for tool in agent.tools])
    if key not in shared:
        shared[key] = Toolbox(agent.tools, context.code)
        stack.push_async_exit(shared[key].__aexit__)
    return shared[key]


class TeamRunner(KindRunner[Team]):
    splits_thinking = True

    def check(self, team: Team, checker: VariantChecker, where: str) -> None:
        if checker.spec.dataset.turns:
            raise InvalidInput(
                f"{where}: a team answers one task, so it cannot follow `dataset.turns`. "
                "Remove `turns` and name that column in `task`, or use a chat or python variant."
            )
        checker.template(team.task, f"{where}.task")
        if team.mode != "supervisor" and team.max_steps < len(team.agents):
            raise InvalidInput(f"{where}.maxSteps: {len(team.agents)} agents need at least as many steps. Raise it.")
        for agent in team.agents:
            here = f"{where}.agents.{agent.name}"
            check_model(agent, checker.spec.budget, here)
            checker.template(agent.system, f"{here}.system", images=False)
            if "tools" in agent.extra:
                raise InvalidInput(f"{here}.extra: an agent can run only the tools in its `tools`. List them there.")
            for tool in agent.tools:
                if tool.python:
                    checker.function(tool.python, f"{here}.tools")
                elif tool.mcp and not checker.has_own_image and find_spec("mcp") is None:
                    raise InvalidInput(f"{here}.tools: {NEEDS_MCP}")

    def open(self, team: Team, context: Context, stack: AsyncExitStack, examples: Sequence[Case]) -> Answerer:
        return TeamVariant(team, context, stack)

    async def forecast(self, team: Team, sizer: CaseSizer, examples: Sequence[Case]) -> Span:
        agents = [agent.model_copy(update={"tools": []}) for agent in team.agents]  # So that none is opened.
        without_tools = team.model_copy(update={"agents": agents, "max_steps": len(agents)})
        shortest = TeamVariant(without_tools, sizer.context, AsyncExitStack())
        if team.mode != "supervisor" and not team.facts().tools:
            return await sizer.of_model_calls(agents, partial(sizer.listen, shortest))
        each_alone = TeamVariant(without_tools.model_copy(update={"mode": "vote"}), sizer.context, AsyncExitStack())
        # Each step reads all that came before it, and nothing bounds what a tool returns.
        earlier = text_of_size(0, (sizer.reply[1] + TOKENS_A_TOOL_RESULT) * (team.max_steps - 1) / 2, math.inf)

        async def steps(case: Case) -> list[Span]:
            fewest = total(await sizer.listen(shortest, case))
            most = any_of(await sizer.listen(each_alone, case, earlier)).times(0, team.max_steps)
            return [Span(fewest.low, most.high, most.worst)]

        return await sizer.of_model_calls(agents, steps)


class TeamVariant:
    def __init__(self, team: Team, context: Context, stack: AsyncExitStack) -> None:
        self.team, self.models, self.images = team, context.models, context.spec.dataset.images
        self.task = Template(team.task)
        self.systems = {agent.name: Template(agent.system) for agent in team.agents if agent.system}
        self.toolboxes = {agent.name: _toolbox(agent, context, stack) for agent in team.agents}

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> str:
        work = _Work(self, case, meter, trajectory)
        return await {"sequence": work.sequence, "supervisor": work.supervise, "vote": work.vote}[self.team.mode]()


class _Work:
    """A team's work on one case."""

    def __init__(self, variant: TeamVariant, case: Case, meter: Meter, trajectory: list[Json]) -> None:
        self._variant, self._meter, self._trajectory = variant, meter, trajectory
        self._agents, self._steps = variant.team.agents, Steps(variant.team.max_steps)
        self._task = message("user", variant.task, case.inputs, variant.images)
        self._earlier: list[Json] = []
        self._earlier_steps: list[Json] = []
        if isinstance(case, Turn):
            *self._earlier, self._task = [self._task, *case.later] if variant.team.task else case.later
            self._earlier_steps = case.trajectory[1:-1]
        self._systems = {name: system.render(case.inputs) for name, system in variant.systems.items()}
        trajectory.append(without_images(self._task))

    async def sequence(self) -> str:
        so_far = ""
        for agent in self._agents:
            answer = await self._ask(agent, self._trajectory, so_far)
            so_far += f"\n\n{agent.name} wrote:\n{answer}"
        return answer

    async def supervise(self) -> str:
        lead, *members = self._agents
        offers = [
            Offer(
                f"ask_{member.name}",
                f"Give part of the task to {member.name}. {self._systems.get(member.name, '')}"[:1024].strip(),
                one_text("request"),
                partial(self._delegate, lead, member),
            )
            for member in members
        ]
        return await self._ask(lead, self._trajectory, also=offers)

    async def vote(self) -> str:
        # Each voter's messages stay together, and in the agents' order, whoever is quickest.
        logs: list[list[Json]] = [[] for _ in self._agents]
        try:
            answers = await all_of(self._ask(agent, log) for agent, log in zip(self._agents, logs, strict=True))
        finally:
            self._trajectory += (each for log in logs for each in log)
        votes = Counter(folded(answer) for answer in answers if answer.strip())  # A reply with no text abstains.
        return max(answers, key=lambda answer: votes[folded(answer)])

    async def _delegate(self, lead: Agent, member: Agent, arguments: Json, _: Meter) -> str:
        request = as_text(arguments.get("request", arguments))
        return await self._ask(member, self._trajectory, f"\n\n{lead.name} asks you:\n{request}")

    def _remembered(self, agent: Agent) -> list[Json]:
        """The conversation so far. The agent whose answers the user gets also remembers its own tool calls."""
        speaker = {"sequence": self._agents[-1], "supervisor": self._agents[0]}.get(self._variant.team.mode)
        if agent is not speaker:
            return self._earlier
        own = (said for said in self._earlier_steps if said["role"] == "user" or said.get("agent") == agent.name)
        steps = [{field: said[field] for field in said if field != "agent"} for said in own if said["role"] != "system"]
        return self._earlier[:1] + steps

    async def _ask(self, agent: Agent, log: list[Json], note: str = "", also: Sequence[Offer] = ()) -> str:
        """The agent is given the task, with `note` after it."""
        content = self._task["content"]
        if note:
            content = content + (note if isinstance(content, str) else [{"type": "text", "text": note}])
        system = [{"role": "system", "content": self._systems[agent.name]}] if agent.name in self._systems else []
        log += (each | {"agent": agent.name} for each in system)
        reply = await converse(
            self._variant.models,
            agent,
            [*system, *self._remembered(agent), {"role": "user", "content": content}],
            self._variant.toolboxes[agent.name],
            meter=self._meter,
            max_steps=self._steps,
            also=also,
            record=lambda said: log.append(said | {"agent": agent.name}),
        )
        return reply.text
