"""What one case of a variant is likely to use, found by running it against a stand-in for the model client."""

import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import NamedTuple, cast

from msgspec.structs import replace

from bakeoff_core.records.evidence import Case, Output, Snapshot
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm import Meter, Reply
from bakeoff_llm.faults import Unavailable, VariantError
from bakeoff_llm.protocol import text_of
from bakeoff_runners.context import Context
from bakeoff_runners.forecasting import Range, RequestSizer, Span, Use, mean, text_of_size, tokens_in, total
from bakeoff_runners.text.values import as_text
from bakeoff_runners.variants.turn import Answerer

_LONGEST_LIKELY_REPLY = 500
_AS_MEASURED, _AFTER_AN_EDIT = (0.9, 1.1), (0.5, 2.0)
_FIRST_MARK = 0xF0000  # Unicode's private use area.


class Measured(NamedTuple):
    outputs: list[Output]
    unchanged: bool  # Whether they came from the same settings, and not only from the same name.


class _Listener:
    """Stands in for the model client. Each reply is one unique character, which later requests can be seen to hold."""

    spans = None

    def __init__(self) -> None:
        self.requests: list[tuple[ModelSettings, list[Json], Json]] = []

    async def chat(self, settings: ModelSettings, messages: Sequence[Json], *, meter: Meter, **options: Json) -> Reply:
        mark = chr(_FIRST_MARK + len(self.requests))
        more = {"tools": options.get("tools"), "response_format": options.get("response_schema")}
        self.requests.append((settings, list(messages), more))
        return Reply(mark, {"role": "assistant", "content": mark}, [], "stop")


class CaseSizer:
    """For one variant. `measured` holds outputs of its last run. What is opened on `context` calls nothing."""

    def __init__(
        self, spec: ExperimentSpec, snapshot: Snapshot, folder: Path, sample: Sequence[Case], measured: Measured | None
    ) -> None:
        self.sample, self._measured, self._listener = sample, measured, _Listener()
        code = SimpleNamespace(models=self._listener)
        parts = SimpleNamespace(spec=spec, snapshot=snapshot, folder=folder, models=self._listener, code=code)
        self.context = cast(Context, parts)
        self.reply = self._likely_reply(spec.dataset.expected or "")

    @property
    def may_reuse_calls(self) -> bool:
        """Whether its last run made seen calls, whose replies may be stored."""
        return bool(self._measured and any(output.calls for output in self._measured.outputs))

    def unmeasured(self) -> "CaseSizer":
        """For a part of a case, of which the last run says nothing."""
        part = copy(self)
        part._measured = None
        return part

    def _likely_reply(self, expected: str) -> Range:
        usages = [output.usage for output in self._measured.outputs] if self._measured else []
        if written := [usage.output_tokens / usage.calls for usage in usages if usage.output_tokens and usage.calls]:
            return fmean(written) * _AFTER_AN_EDIT[0], fmean(written) * _AFTER_AN_EDIT[1]
        answers = [tokens_in(as_text(case.hidden.get(expected)))[0] for case in self.sample]
        shortest = max(fmean(answers or [0]), 1)
        return shortest, max(2 * shortest, _LONGEST_LIKELY_REPLY)

    async def listen(self, answer: Answerer, case: Case, unseen: Span | None = None) -> list[Span]:
        """Each request that it makes for this case. `unseen` is text that each will also hold."""
        self._listener.requests.clear()
        with suppress(VariantError, Unavailable):  # Only the requests before the fault are paid for.
            await answer(case, Meter(), [])
        spans: list[Span] = []
        for settings, messages, more in self._listener.requests:
            text = "".join(text_of(each.get("content")) for each in messages) if spans else ""
            replies = total(span for at, span in enumerate(spans) if chr(_FIRST_MARK + at) in text)
            spans.append(RequestSizer(settings).call(messages, self.reply, replies + (unseen or Span()), **more))
        return spans

    async def of_model_calls(
        self, models: Sequence[ModelSettings], calls: Callable[[Case], Awaitable[list[Span]]]
    ) -> Span:
        """The mean over the sample, corrected by what the last run measured."""
        if not self.sample:  # Live traffic: the requests are yet to come.
            unseen = text_of_size(0, math.inf, math.inf)
            return total(RequestSizer(model).call([], self.reply, unseen) for model in models)
        return self.corrected(mean([total(await calls(case)) for case in self.sample]))

    def corrected(self, assumed: Span) -> Span:
        seen = self.as_measured(assumed)
        if self._measured and self._measured.unchanged:
            return seen
        # An edit changes the requests, but the server is as quick or as slow as it was.
        low, high = replace(assumed.low, seconds=seen.low.seconds), replace(assumed.high, seconds=seen.high.seconds)
        return Span(low, high, assumed.worst)

    def as_measured(self, assumed: Span) -> Span:
        """What the last run used, or with no such run what is assumed."""
        if self._measured is None:
            return assumed
        middle = sum(map(_use_of, self._measured.outputs), Use()) * (1 / len(self._measured.outputs))
        low, high = (middle * share for share in (_AS_MEASURED if self._measured.unchanged else _AFTER_AN_EDIT))
        if assumed.low.calls == assumed.worst.calls:
            low, high = (replace(each, calls=assumed.low.calls) for each in (low, high))
        return Span(low, high, assumed.worst)


def _use_of(output: Output) -> Use:
    used = output.usage
    usd = math.nan if used.unpriced else used.usd
    return Use(used.calls, used.input_tokens, used.output_tokens, usd, output.latency or 0)
