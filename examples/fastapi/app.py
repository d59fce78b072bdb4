"""Serves today's summaries, and tries a cheaper model on the same requests. Start it with `uvicorn app:app`."""

import asyncio
import os
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import FastAPI
from pydantic import BaseModel

import bakeoff

MODELS = os.environ.get("MODELS", "openai/gpt-5.4,openai/gpt-5.4-mini").split(",")  # The first answers users.


class Article(BaseModel):
    text: str


class LLMSettings(BaseModel):
    model: str
    max_tokens: int = 100


@asynccontextmanager
async def lifespan(_: FastAPI):
    yield
    await asyncio.to_thread(summarize.flush, 10)  # Lets the last shadows finish.


app = FastAPI(lifespan=lifespan)


@app.post("/summaries")  # FastAPI sees only `article`.
@bakeoff.experiment("summaries", strategy="shadow", configs=[{"llm": {"model": bakeoff.Each(MODELS)}}])
async def summarize(article: Article, llm: Annotated[LLMSettings, bakeoff.Config("llm")]) -> str:
    reply = await bakeoff.achat(**llm.model_dump(), system="Summarize this in one sentence.", prompt=article.text)
    return reply.text


def shorter(sample: bakeoff.Sample) -> bool:
    return 0 < len(sample.output) < len(sample.case["article"]["text"]) / 2


if __name__ == "__main__":  # `python app.py` scores what both models wrote, and calls neither again.
    print(summarize.compare(metrics=[shorter]))
