"""`bakeoff.chat`: user code's way through the model client."""

import asyncio
import atexit
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cache, lru_cache
from typing import Any

import msgspec
from pydantic import ValidationError

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm import Meter, ModelClient, Reply
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import scrub
from bakeoff_runners.usercode.hosting.host import background_loop, current_call
from bakeoff_runners.usercode.messages import Ask
from bakeoff_runners.usercode.values import plain

_starting = threading.Lock()


def chat(
    *,
    model: str,
    prompt: str | None = None,
    messages: Sequence[Json] | None = None,
    system: str | None = None,
    tools: Sequence[Json] | None = None,
    response_schema: Json | None = None,
    **settings: Any,
) -> Reply:
    """Asks a model. Inside a run, the call is metered for its case and counts against the budget.

    `settings` are a chat variant's: base_url, api_key_env, api, temperature, max_tokens, extra and price.
    """
    return _send(model, prompt, messages, system, tools, response_schema, settings).result()


async def achat(
    *,
    model: str,
    prompt: str | None = None,
    messages: Sequence[Json] | None = None,
    system: str | None = None,
    tools: Sequence[Json] | None = None,
    response_schema: Json | None = None,
    **settings: Any,
) -> Reply:
    """`chat`, for async code."""
    return await asyncio.wrap_future(_send(model, prompt, messages, system, tools, response_schema, settings))


def _send(
    model: str,
    prompt: str | None,
    messages: Sequence[Json] | None,
    system: str | None,
    tools: Sequence[Json] | None,
    response_schema: Json | None,
    settings: Json,
) -> Future[Reply]:
    if (prompt is None) == (messages is None):
        raise TypeError("bakeoff.chat takes exactly one of prompt= and messages=")
    said = [{"role": "user", "content": prompt}] if messages is None else messages
    said = [*([{"role": "system", "content": system}] if system else []), *said]
    written = msgspec.json.encode(plain({"model": model, **settings}))
    ask = Ask(0, None, written, *plain([said, tools, response_schema]))
    host, call = current_call()
    if host:
        return host.ask(call, ask)
    with _starting:
        client = _own_client()
    return asyncio.run_coroutine_threadsafe(answer(client, ask, Meter()), background_loop("bakeoff-chat"))


async def answer(client: ModelClient, ask: Ask, meter: Meter) -> Reply:
    settings = _settings(ask.settings)
    return await client.chat(settings, ask.messages, meter=meter, tools=ask.tools, response_schema=ask.response_schema)


@lru_cache(maxsize=1024)
def _settings(written: bytes) -> ModelSettings:
    try:
        return ModelSettings.model_validate_json(written)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise Fatal(Reason.INVALID_MODEL, scrub(f"bakeoff.chat: {faults}. Other parameters go in extra=.")) from None


@cache
def _own_client() -> ModelClient:
    """For calls outside a run, which have no budget."""
    client = ModelClient(Allowance())
    atexit.register(
        lambda: asyncio.run_coroutine_threadsafe(client.web.close(), background_loop("bakeoff-chat")).result(5)
    )
    return client
