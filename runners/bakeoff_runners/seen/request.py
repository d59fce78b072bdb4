"""An app's request to a model, and the changes that are made to it."""

import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from bakeoff_core.prices import PRICE_TERMS
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.paths import merged
from bakeoff_core.spec.variants import Rewrite
from bakeoff_runners.seen.apis import MODEL_IN_PATH, SeenApi, api_at
from bakeoff_runners.usercode.exchanges import Send

# Tools whose calls a reply lists as it does a function's. Any other may be one that the provider runs and bills apart.
_PLAIN_TOOL = (
    r"(function|custom|namespace|function_?[dD]eclarations|computer_?[uU]se|tool_search.*"
    r"|(bash|text_editor|memory|computer|browser)(_toolset)?_\d+)$"
)
_RUN_BY_THE_APP = ("computer", "computer_use_preview", "local_shell", "apply_patch")  # Responses has an item for each.
_BILLED_APART = ("web_search_options", "mcp_servers", "audio", "fallbacks")
_ASK_FOR_MORE = (*_BILLED_APART, "tools", "generationConfig", "generation_config")
_decode = msgspec.json.Decoder(Json).decode


class SeenRequest:
    def __init__(self, api: SeenApi, url: str, body: bytes, fields: Json, model: str) -> None:
        self.api, self.url, self.body, self.fields, self.model = api, url, body, fields, model
        self.asked_for = model  # By the app.
        self.streams = fields.get("stream") is True or url.endswith(":streamGenerateContent")
        self.is_limited_by_us = False
        self.is_rewritten = False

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
        return bool(self.api.state) and (any(map(self.fields.get, self.api.state)) or bool(self.state_ids))

    @property
    def state_ids(self) -> list[str]:
        """Of what it names at the provider, which is billed as input too."""
        named, items = [self.fields.get(name) for name in self.api.state], self.fields.get(self.api.conversation)
        if isinstance(items, list):
            named += [each for each in items if _is_reference(each)]
        ids = (each.get("id") or each.get("previous_message_id") if isinstance(each, dict) else each for each in named)
        return [str(each) for each in ids if each]

    @property
    def billed_apart(self) -> str | None:
        """What it asks for that no count of tokens shows."""
        if self.fields.keys().isdisjoint(_ASK_FOR_MORE):
            return None
        kinds = [name for name in _BILLED_APART if self.fields.get(name) not in (None, [])]
        kinds += [kind for kind in self.other_tools if kind not in _RUN_BY_THE_APP]
        if self.api.modalities:
            kinds += re.findall("IMAGE|AUDIO", str(list(map(self._get, self.api.modalities))).upper())
        return kinds[0] if kinds else None

    @property
    def other_tools(self) -> list[str]:
        """The kinds of tool that it offers, and whose calls are not read from a reply."""
        if not isinstance(tools := self.fields.get("tools"), list):
            return []
        kinds = []
        for tool in tools:
            if not isinstance(tool, dict):
                continue
            if self.api.provider == "gemini":  # It names a tool by its field.
                kinds += [name for name, settings in tool.items() if settings is not None]
            elif tool.get("type") == "shell" and "container" not in str(_at(tool, "environment.type")):
                kinds.append("local_shell")
            else:
                kinds.append(str(tool.get("type") or "custom"))
        return [kind for kind in kinds if not re.match(_PLAIN_TOOL, kind)]

    @property
    def price_terms(self) -> dict[str, str]:
        terms = {name: self.fields.get(name) for name in PRICE_TERMS}
        terms["service_tier"] = terms["service_tier"] or self.fields.get("serviceTier")
        return {name: str(value) for name, value in terms.items() if value}

    @property
    def hides_usage(self) -> bool:
        """Whether its stream would have no usage, as the app wrote it."""
        return self.streams and self.api.hides_stream_usage and not self._get("stream_options.include_usage")

    @property
    def most_output_tokens(self) -> int | None:
        if self.is_embedding:
            return 0
        limits, copies = self._counts(self.api.limits), self._counts(self.api.copies)
        return max(limits) * max(copies, default=1) if limits else None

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
        self.body, self.is_rewritten = msgspec.json.encode(self.fields), True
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
        body = self.body if self.is_rewritten else None
        if asks_for_usage or self.is_limited_by_us:
            fields = _with(self.fields, "stream_options.include_usage", True) if asks_for_usage else self.fields
            body = msgspec.json.encode(fields)
        path = urlsplit(self.url).path if self.is_rewritten and MODEL_IN_PATH.search(self.url) else None
        return Send(self.streams, body, path, asks_for_usage)

    def _get(self, path: str) -> Any:
        return _at(self.fields, path)

    def _counts(self, paths: tuple[str, ...]) -> list[int]:
        return [int(each) for each in map(self._get, paths) if isinstance(each, int | float) and 1 <= each < 2**31]


def _is_reference(item: Any) -> bool:
    return isinstance(item, dict) and "role" not in item and item.get("type") in (None, "item_reference")


def _at(value: Any, path: str) -> Any:
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _with(fields: Json, path: str, value: Any) -> Json:
    for step in reversed(path.split(".")):
        value = {step: value}
    return merged(fields, value)
