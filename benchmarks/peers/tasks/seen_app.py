"""An app on the openai SDK that makes CALLS calls for a case. As a script, it answers the cases with no harness."""

import asyncio
import gc
import os

from openai import AsyncOpenAI

CASES, CALLS, CONCURRENCY = int(os.environ["CASES"]), int(os.environ["CALLS"]), 64
client = AsyncOpenAI()
gc.freeze()  # Or a harness that has imported more would spend longer collecting.


async def answer(case, *, model="gpt-4o-mini"):
    for step in range(CALLS):
        messages = [{"role": "user", "content": f"Step {step} of case {case['n']}: where is my parcel?"}]
        reply = await client.chat.completions.create(model=model, messages=messages)
    return reply.choices[0].message.content


async def main():
    todo = iter(range(CASES))

    async def worker():
        for n in todo:
            await answer({"n": n})

    await asyncio.gather(*(worker() for _ in range(CONCURRENCY)))


if __name__ == "__main__":
    asyncio.run(main())
