"""Sends a request straight to a model's endpoint."""

import os
from time import perf_counter
from typing import Any

import msgspec

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis.base import Api, ChatApi
from bakeoff_llm.events import DONE, timed_events
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import read_headers, scrub
from bakeoff_llm.protocol import ModelResponse, Reply
from bakeoff_llm.provider_errors import error_in, failure, late_failure, unreadable
from bakeoff_llm.routes import Route
from bakeoff_llm.web import JSON_HEADERS, Response, Web

_PAYER = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Direct:
    def __init__(self, settings: ModelSettings, api: Api[Any, Any], route: Route, web: Web) -> None:
        self._name, self._api, self._model, self._web = settings.model, api, route.model, web
        self._streamed = api if settings.stream and isinstance(api, ChatApi) else None
        try:
            self._url = route.url(api.path)
        except ValueError as error:
            raise Fatal(
                Reason.BAD_ENDPOINT, scrub(f"{route.base} is not an address for {self._name}: {error}")
            ) from None
        self._headers = JSON_HEADERS | api.headers(route.key())
        if route.key_variable == "OPENAI_API_KEY" and not settings.base_url:
            self._headers |= read_headers({name: each for name, each in _PAYER.items() if os.environ.get(each)})

    async def prepare(self) -> None:
        """Slow work that is no part of any request."""
        import aiohttp  # noqa: F401

    async def send(self, body: Json) -> ModelResponse[Any]:
        """One attempt."""
        fields = {"model": self._model, **body}
        fields |= fields.pop("extra_body", None) or {}  # As OpenAI's SDK and LiteLLM read it.
        headers = self._headers | (fields.pop("extra_headers", None) or {})
        if self._streamed:
            fields |= self._streamed.streaming
        started = perf_counter()
        response = await self._web.request("POST", self._url, headers, msgspec.json.encode(fields))
        if response.status != 200:
            raise failure(self._name, response.status, response.headers, response.text)
        try:
            read = (
                self._read_stream(self._streamed, response, started)
                if self._streamed
                else self._api.read(response.body)
            )
        except (ValueError, RecursionError) as error:
            # A router that has already sent its 200 reports the provider's status in the body.
            if isinstance(status := error_in(response.body).get("code"), int) and status >= 400:
                raise failure(self._name, status, response.headers, response.text) from None
            raise unreadable(self._name, f"{error}: {scrub(response.text, 200)}") from None
        if read.error and read.broken_off:
            raise late_failure(self._name, read.error)
        return read

    def _read_stream(self, api: ChatApi, response: Response, started: float) -> ModelResponse[Reply]:
        if response.body.lstrip().startswith(b"{"):  # The server does not stream, so all of the answer came at once.
            read = api.read(response.body)
            read.first_token = response.pieces[-1][0] - started
            return read
        if (streamed := api.read_stream(response.body)) is None:
            raise unreadable(self._name, "its stream stopped before the reply did")
        if streamed.value.text or streamed.value.tool_calls:
            streamed.first_token = _first_token(api, streamed, response, started)
        return streamed


def _first_token(api: ChatApi, read: ModelResponse[Reply], response: Response, started: float) -> float:
    """Thinking does not count, even where it comes as text: some APIs never show it, and all must be compared alike."""
    written = read.raw_message.get("content")
    before = len(written.rstrip()) - len(read.value.text.strip()) if isinstance(written, str) else 0
    for arrived, (_, data) in timed_events(response.pieces):
        before -= 0 if data.startswith(DONE) else len(api.answer_in(data))
        if before < 0:
            return arrived - started
    return response.pieces[-1][0] - started  # Only its last event held the answer.
