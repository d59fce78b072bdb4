"""The same app in Inspect. With the argument `bridge`, its calls go through the agent bridge."""

import sys

import inspect_ai
from inspect_ai.agent import agent, agent_bridge
from inspect_ai.dataset import Sample
from seen_app import CASES, CONCURRENCY, answer


@agent
def app():
    async def execute(state):
        case = {"n": state.messages[0].text}
        if "bridge" not in sys.argv:
            await answer(case)
            return state
        async with agent_bridge(state) as bridge:
            await answer(case, model="inspect")
            return bridge.state

    return execute


[log] = inspect_ai.eval(
    inspect_ai.Task(dataset=[Sample(input=str(n)) for n in range(CASES)], solver=app()),
    model="openai/gpt-4o-mini",
    model_args={"responses_api": False},
    max_connections=CONCURRENCY,
    display="none",
)
assert log.status == "success", log.error
assert bool(log.stats.model_usage) == ("bridge" in sys.argv)
