"""It speaks Responses."""

import asyncio

from agents import Agent, OpenAIResponsesModel, Runner, function_tool
from openai_clients import own_client
from shop import look_up

agent = Agent(name="desk", model="gpt-5.4", tools=[function_tool(look_up)])


async def streamed(agent, question):
    run = Runner.run_streamed(agent, question)
    async for _ in run.stream_events():
        pass
    return run.final_output


def answer(case):
    own = agent.clone(model=OpenAIResponsesModel("gpt-5.4", own_client()))
    if case["stream"]:
        return asyncio.run(streamed(own, case["question"]))
    return Runner.run_sync(own, case["question"]).final_output


async def answer_async(case):
    if case["stream"]:
        return await streamed(agent, case["question"])
    return (await Runner.run(agent, case["question"])).final_output
