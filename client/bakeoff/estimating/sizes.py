"""What one request, and one case of a variant, is likely to use."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import cast

from msgspec.structs import replace

from bakeoff.estimating.figures import UNBOUNDED, Span, Use, any_of, mean, total
from bakeoff.estimating.history import Measured
from bakeoff_core.prices import tariff_of
from bakeoff_core.records.evidence import Case, Snapshot
from bakeoff_core.spec import ExperimentSpec, Variant
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.resolve import models_of
from bakeoff_core.spec.variants import ModelSettings, Team
from bakeoff_llm import Meter, Reply
from bakeoff_llm.client import most_input_tokens as most_input_tokens
from bakeoff_llm.faults import Unavailable, VariantError
from bakeoff_llm.protocol import text_of
from bakeoff_runners.context import Context
from bakeoff_runners.templates import Template
from bakeoff_runners.text.values import as_text
from bakeoff_runners.variants.anchors import open_anchor
from bakeoff_runners.variants.chat import ChatVariant
from bakeoff_runners.variants.turn import message

Range = tuple[float, float]

# Each is a low and a high assumption, which holds until a run has measured better.
_TOKENS_A_BYTE = (1 / 5, 1 / 3)
_TOKENS_A_MESSAGE = (4, 30)  # A chat template may add a system message of its own.
_TOKENS_AN_IMAGE = (85, 1600)
TOKENS_A_TOOL_RESULT = 1000
_TOKENS_AN_OPTIMIZER_ADDS = 500
_LONGEST_LIKELY_REPLY = 500
_SECONDS_TO_START = (0.2, 1.0)
_SECONDS_A_TOKEN = (1 / 150, 1 / 30)
_AS_MEASURED, _AFTER_AN_EDIT = (0.9, 1.1), (0.5, 2.0)


def tokens_in(text: str) -> Range:
    size = len(text.encode(errors="replace"))
    return size * _TOKENS_A_BYTE[0], size * _TOKENS_A_BYTE[1]


class RequestSizer:
    """Sizes the requests to one model."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self._tariff = settings, tariff_of(settings)

    def reply(self, likely: Range) -> Range:
        most = self.settings.max_tokens or math.inf
        return min(likely[0], most), min(likely[1], most)

    def call(self, messages: Sequence[Json], reply: Range, unseen: Span | None = None, **request: object) -> Span:
        """`unseen` is text that the request will also hold, as the output tokens of whatever writes it."""
        contents = [each.get("content") for each in messages]
        images = sum(part.get("type") == "image_url" for each in contents if isinstance(each, list) for part in each)
        request = {name: value for name, value in request.items() if value}
        text = tokens_in("".join(map(text_of, contents)) + (as_text(request) if request else ""))
        unseen, ends = unseen or Span(), []
        for end, (written, more) in enumerate(zip(self.reply(reply), (unseen.low, unseen.high), strict=True)):
            read = text[end] + len(messages) * _TOKENS_A_MESSAGE[end] + images * _TOKENS_AN_IMAGE[end]
            ends.append(self._use(read + more.output_tokens, written, end))
        most_read = most_input_tokens({"messages": messages, **request}) + unseen.worst.output_tokens
        return Span(ends[0], ends[1], self._use(most_read, self.settings.max_tokens or math.inf, 1, worst=True))

    def reading(self, tokens: float) -> Use:
        """So much more input, in a request that is made anyway."""
        return replace(self._use(tokens, 0, 1), calls=0, seconds=0)

    def _use(self, read: float, written: float, end: int, *, worst: bool = False) -> Use:
        if self._tariff is None:
            usd = math.nan
        elif math.isfinite(read + written):
            usd = (self._tariff.worst if worst else self._tariff.cost)(round(read), round(written))
        else:
            usd = math.inf if self._tariff.cost(1, 1) else 0
        return Use(1, read, written, usd, _SECONDS_TO_START[end] + written * _SECONDS_A_TOKEN[end])


def text_of_size(low: float, high: float, worst: float) -> Span:
    return Span(*(Use(output_tokens=tokens) for tokens in (low, high, worst)))


class _Listener:
    """Takes the place of the model client, and notes what a chat variant would have sent."""

    def __init__(self) -> None:
        self.requests: list[tuple[list[Json], Json]] = []

    async def chat(self, _: ModelSettings, messages: Sequence[Json], *, meter: Meter, **options: Json) -> Reply:
        request = {"tools": options.get("tools"), "response_format": options.get("response_schema")}
        self.requests.append((list(messages), request))
        return Reply("{}", {"role": "assistant", "content": ""}, [], "stop")


class Sizer:
    def __init__(self, spec: ExperimentSpec, snapshot: Snapshot, cases: Sequence[Case], folder: Path) -> None:
        self._spec, self._cases, self._listener = spec, cases, _Listener()
        self._context = cast(
            Context, SimpleNamespace(spec=spec, snapshot=snapshot, folder=folder, models=self._listener)
        )

    @cached_property
    def _by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self._cases}

    async def case(self, variant: Variant, sample: Sequence[Case], measured: Measured | None) -> Span:
        """The mean over these cases."""
        models = models_of(self._spec, variant)
        if variant.recorded or (variant.anchor and not models):
            return Span()
        if variant.http:  # No budget sees what the service spends.
            worst = Use(1, seconds=math.inf)
            seen = _as_measured(measured, Span(worst=worst)) if measured else Span(high=worst)
            return Span(Use(1, seconds=seen.low.seconds), Use(1, seconds=seen.high.seconds), worst)
        if not models:
            assumed = Span(Use(), UNBOUNDED, UNBOUNDED)
            return _as_measured(measured, assumed) if measured else assumed
        reply = self._reply(sample, measured)
        if not sample:  # Live traffic: the requests are yet to come.
            unseen = text_of_size(0, math.inf, math.inf)
            return total(RequestSizer(model).call([], reply, unseen) for model in models)
        if variant.team:
            assumed = mean(self._team(variant.team, case, reply) for case in sample)
        else:
            assumed = await self._chat(variant, RequestSizer(models[0]), sample, reply)
        if measured is None:
            return assumed
        seen = _as_measured(measured, assumed)
        if measured.unchanged:
            return seen
        # An edit changes the requests, but the server is as quick or as slow as it was.
        low, high = replace(assumed.low, seconds=seen.low.seconds), replace(assumed.high, seconds=seen.high.seconds)
        return Span(low, high, assumed.worst)

    def grown(self, variant: Variant, start: Span) -> Span:
        """A case of a prompt optimizer's candidate, whose text or worked examples make each request longer."""
        if not variant.models:
            return start
        added = RequestSizer(variant.models[0]).reading(_TOKENS_AN_OPTIMIZER_ADDS) * start.high.calls
        endless = RequestSizer(variant.models[0]).reading(math.inf)
        return start + Span(Use(), added, endless)

    def _reply(self, sample: Sequence[Case], measured: Measured | None) -> Range:
        usages = [output.usage for output in measured.outputs] if measured else []
        if written := [usage.output_tokens / usage.calls for usage in usages if usage.output_tokens]:
            return fmean(written) * _AFTER_AN_EDIT[0], fmean(written) * _AFTER_AN_EDIT[1]
        answers = [tokens_in(as_text(case.hidden.get(self._spec.dataset.expected or "")))[0] for case in sample]
        shortest = max(fmean(answers or [0]), 1)
        return shortest, max(2 * shortest, _LONGEST_LIKELY_REPLY)

    async def _chat(self, variant: Variant, caller: RequestSizer, sample: Sequence[Case], reply: Range) -> Span:
        chat, context = variant.chat, self._context
        examples = [self._by_id[id_] for id_ in chat.examples] if chat else []
        answer = ChatVariant(chat, context, examples) if chat else open_anchor(variant, context)
        said = text_of_size(*caller.reply(reply), caller.settings.max_tokens or math.inf)
        spans: list[Span] = []
        for case in sample:
            self._listener.requests.clear()
            try:
                await answer(case, Meter(), [])
            except (VariantError, Unavailable):
                continue  # It fails before its call.
            requests = enumerate(self._listener.requests)
            spans += (caller.call(sent, reply, said.times(turn, turn), **more) for turn, (sent, more) in requests)
        return total(spans).times(1 / len(sample), 1 / len(sample))

    def _team(self, team: Team, case: Case, reply: Range) -> Span:
        try:
            task = message("user", Template(team.task), case.inputs, self._spec.dataset.images)
            systems = [Template(agent.system or "").render(case.inputs) for agent in team.agents]
        except VariantError:
            return Span()
        asks = [
            (RequestSizer(agent), [{"content": text}, task]) for agent, text in zip(team.agents, systems, strict=True)
        ]
        plain: list[Span] = []
        for caller, messages in asks:
            plain.append(caller.call(messages, reply, total(plain) if team.mode == "sequence" else None))
        if team.mode != "supervisor" and not any(agent.tools for agent in team.agents):
            return total(plain)
        # Each step reads all that came before it, and nothing bounds what a tool returns.
        earlier = text_of_size(0, (reply[1] + TOKENS_A_TOOL_RESULT) * (team.max_steps - 1) / 2, math.inf)
        longest = any_of(caller.call(messages, reply, earlier) for caller, messages in asks).times(0, team.max_steps)
        return replace(longest, low=(plain[0] if team.mode == "supervisor" else total(plain)).low)


def _as_measured(measured: Measured, assumed: Span) -> Span:
    uses = [
        Use(used.calls, used.input_tokens, used.output_tokens, math.nan if used.unpriced else used.usd, seconds or 0)
        for used, seconds in ((output.usage, output.latency) for output in measured.outputs)
    ]
    middle = sum(uses, Use()) * (1 / len(uses))
    low, high = (middle * share for share in (_AS_MEASURED if measured.unchanged else _AFTER_AN_EDIT))
    if assumed.low.calls == assumed.worst.calls:
        low, high = (replace(each, calls=assumed.low.calls) for each in (low, high))
    return Span(low, high, assumed.worst)
