"""An agent that answers with its own count of what the model's server reported."""

from openai import OpenAI
from shop import CHAT_TOOLS, look_up

client = OpenAI()
SETTINGS = {"model": "smollm2", "tools": CHAT_TOOLS, "max_tokens": 40, "temperature": 0}


def ask(messages, stream):
    if not stream:
        return client.chat.completions.create(messages=messages, **SETTINGS)
    with client.chat.completions.stream(
        messages=messages, stream_options={"include_usage": True}, **SETTINGS
    ) as events:
        return events.until_done().current_completion_snapshot


def answer(case):
    # A model this small seldom calls a tool, so the agent also looks an order up for it.
    messages = [{"role": "user", "content": case["question"]}]
    first = ask(messages, case["stream"])
    messages += [
        {"role": "assistant", "content": first.choices[0].message.content or ""},
        {"role": "user", "content": f"The records say: {look_up('10')}. Tell me that in a few words."},
    ]
    usages = [first.usage, ask(messages, case["stream"]).usage]
    return {
        "read": sum(each.prompt_tokens for each in usages),
        "written": sum(each.completion_tokens for each in usages),
    }
