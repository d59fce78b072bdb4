"""What the Python tasks share. Each runs in a folder that holds cases.jsonl."""

import json
import os
from pathlib import Path

BASE_URL = os.environ["STUB_URL"]
MODEL = "gpt-4o-mini"
TEMPLATE = "Repeat the last word of this text: {text}"
CONCURRENCY = 64


def cases():
    with Path("cases.jsonl").open() as lines:
        return [json.loads(line) for line in lines]


def messages(text):
    return [{"role": "user", "content": TEMPLATE.format(text=text)}]


async def score_all(ask):
    """The floors' whole harness: `ask(messages)` for every case, then the score."""
    import asyncio

    todo = iter(cases())

    async def worker():
        return sum([await ask(messages(case["text"])) == case["expected"] for case in todo])

    print("correct:", sum(await asyncio.gather(*(worker() for _ in range(CONCURRENCY)))))
