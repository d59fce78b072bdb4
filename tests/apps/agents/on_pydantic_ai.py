"""It speaks Responses."""

from openai_clients import own_client
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from shop import look_up

agent = Agent("openai:gpt-5.4", tools=[look_up])


def answer(case):
    own = Agent(OpenAIResponsesModel("gpt-5.4", provider=OpenAIProvider(openai_client=own_client())), tools=[look_up])
    if case["stream"]:
        return own.run_stream_sync(case["question"]).get_output()
    return own.run_sync(case["question"]).output


async def answer_async(case):
    if case["stream"]:
        async with agent.run_stream(case["question"]) as run:
            return await run.get_output()
    return (await agent.run(case["question"])).output
