"""An app's request to a model, and the changes that are made to it."""

import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.paths import merged
from bakeoff_core.spec.variants import Rewrite
from bakeoff_runners.seen.apis import MODEL_IN_PATH, SeenApi, api_at
from bakeoff_runners.usercode.exchanges import Send

# Tools that the provider runs. It bills them apart, and its reply does not list them as calls.
_HOSTED_TOOL = re.compile(
    r"(?i)web_?(search|fetch)|file_?search|code_?(interpreter|execution)|image_generation|mcp$|google_?(search|maps)"
    r"|url_?context|retrieval"
)
_BILLED_APART = ("web_search_options", "mcp_servers", "audio")
_decode = msgspec.json.Decoder(Json).decode


class SeenRequest:
    def __init__(self, api: SeenApi, url: str, body: bytes, fields: Json, model: str) -> None:
        self.api, self.url, self.body, self.fields, self.model = api, url, body, fields, model
        self.asked_for = model  # By the app.
        self.streams = fields.get("stream") is True or url.endswith(":streamGenerateContent")
        self.is_limited_by_us = False
        self._is_rewritten = False

    @classmethod
    def read(cls, url: str, body: bytes) -> "SeenRequest | None":
        """None unless it is surely a call to a model, whose reply will say what it used."""
        if (api := api_at(url)) is None:
            return None
        try:
            fields = _decode(body)
        except (ValueError, RecursionError):
            return None
        model = named[0] if (named := MODEL_IN_PATH.search(url)) else fields.get("model")
        said = fields.get(api.conversation)
        is_list = isinstance(said, list) and all(isinstance(each, dict) for each in said)
        has_input = is_list or not api.conversation or (api.conversation != "messages" and isinstance(said, str | dict))
        if api.provider == "openai" and not api.conversation:  # Of embeddings.
            has_input = "input" in fields
        if not isinstance(model, str) or fields.get("background") or not (has_input or any(map(fields.get, api.state))):
            return None
        return cls(api, url, body, fields, model)

    @property
    def is_embedding(self) -> bool:
        return self.api.read_stream is None

    @property
    def leans_on_state(self) -> bool:
        items = self.fields.get(self.api.conversation)
        refers = b"item_reference" in self.body and isinstance(items, list)
        return refers or any(map(self.fields.get, self.api.state))

    @property
    def billed_apart(self) -> str | None:
        """What it asks for that no count of tokens shows."""
        tools = self.fields.get("tools")
        kinds = [name for name in _BILLED_APART if self.fields.get(name) is not None]
        for tool in tools if isinstance(tools, list) else ():
            if isinstance(tool, dict):  # Gemini names a tool by its one field.
                kinds += filter(_HOSTED_TOOL.match, [str(tool["type"])] if "type" in tool else tool)
        return kinds[0] if kinds else None

    @property
    def hides_usage(self) -> bool:
        """Whether its stream would have no usage, as the app wrote it."""
        return self.streams and self.api.hides_stream_usage and not self._get("stream_options.include_usage")

    @property
    def most_output_tokens(self) -> int | None:
        if self.is_embedding:
            return 0
        limits = [limit for limit in map(self._get, self.api.limits) if isinstance(limit, int) and limit > 0]
        copies = self._get(self.api.copies)
        return max(limits) * (copies if isinstance(copies, int) and copies > 1 else 1) if limits else None

    def rewrite(self, rewrite: Rewrite) -> bool:
        """Whether it applies. Embeddings are left alone unless `only` names their model."""
        if self.model != rewrite.only and (rewrite.only or self.is_embedding):
            return False
        self.model = rewrite.model or self.model
        fields = merged(self.fields, rewrite.extra)
        self.fields = {name: value for name, value in fields.items() if rewrite.extra.get(name, name) is not None}
        if MODEL_IN_PATH.search(self.url):
            self.url = MODEL_IN_PATH.sub(lambda _: self.model, self.url)
        else:
            self.fields["model"] = self.model
        self.body, self._is_rewritten = msgspec.json.encode(self.fields), True
        return True

    def limit(self, tokens: int) -> None:
        path = self.api.limits[0]
        # OpenAI's reasoning models reject the older name of the limit, and other servers may ignore the newer one.
        if "max_tokens" in self.api.limits and not re.search(r"(^|/)(o\d|gpt-[5-9])", self.model):
            path = path if self.url.startswith("https://api.openai.com/") else "max_tokens"
        if "generation_config" in self.fields:
            path = self.api.limits[-1]
        self.fields, self.is_limited_by_us = _with(self.fields, path, tokens), True

    def to_send(self, *, asks_for_usage: bool) -> Send:
        """`body` is left as it is, as that is what a stored reply is found by."""
        body = self.body if self._is_rewritten else None
        if asks_for_usage or self.is_limited_by_us:
            fields = _with(self.fields, "stream_options.include_usage", True) if asks_for_usage else self.fields
            body = msgspec.json.encode(fields)
        path = urlsplit(self.url).path if self._is_rewritten and MODEL_IN_PATH.search(self.url) else None
        return Send(self.streams, body, path, asks_for_usage)

    def _get(self, path: str) -> Any:
        value: Any = self.fields
        for step in path.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        return value


def _with(fields: Json, path: str, value: Any) -> Json:
    for step in reversed(path.split(".")):
        value = {step: value}
    return merged(fields, value)
