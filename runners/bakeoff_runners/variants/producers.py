"""Opens a variant of any kind, and records its usage, latency and faults in one way."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from bakeoff_core.records.evidence import Case, Output, Usage
from bakeoff_core.records.wire import TrialBrief
from bakeoff_core.spec import Variant
from bakeoff_core.spec.base import Json
from bakeoff_llm import Meter
from bakeoff_llm.faults import VariantError
from bakeoff_llm.thinking import joined
from bakeoff_runners.checks.outputs import set_thinking_aside
from bakeoff_runners.context import Context
from bakeoff_runners.variants.anchors import open_anchor
from bakeoff_runners.variants.chat import ChatVariant
from bakeoff_runners.variants.http import HttpVariant
from bakeoff_runners.variants.python import PythonVariant
from bakeoff_runners.variants.recorded import RecordedVariant
from bakeoff_runners.variants.team import TeamVariant
from bakeoff_runners.variants.turn import Answerer

Producer = Callable[[Case, int], Awaitable[Output]]


async def open_variant(brief: TrialBrief, context: Context, stack: AsyncExitStack) -> Producer:
    """Calls nothing. Trials that are opened on one stack share their connections to tools."""
    variant = Variant.model_validate(brief.variant)
    answerer: Answerer
    if variant.recorded:
        return RecordedVariant(variant.recorded, context.spec.dataset)
    if variant.chat:
        answerer = ChatVariant(variant.chat, context, brief.examples)
    elif variant.team:
        answerer = TeamVariant(variant.team, context, stack)
    elif variant.python:
        answerer = PythonVariant(variant.python, context)
    elif variant.http:
        answerer = HttpVariant(variant.http, context.models)
    else:
        answerer = open_anchor(variant, context)

    told: dict[str, str] = {}  # The files that this Trial is already known to read.

    async def produce(case: Case, repeat: int) -> Output:
        meter, value, error = Meter(), None, None
        trajectory: list[Json] = []
        try:
            value = await answerer(case, meter, trajectory)
        except VariantError as fault:
            error = str(fault)
        latency = None if "latency" in meter.unknown else meter.latency
        output = Output(
            value, error, meter.usage, latency, trajectory, meter.truncated, meter.unknown, sorted(meter.models)
        )
        if meter.thinking:
            output.thinking = joined(meter.thinking)
        if variant.python or variant.http:  # A model's own replies come already split.
            set_thinking_aside(output)
        if meter.by_model and list(map(_counts, meter.by_model.values())) != [_counts(meter.usage)]:
            output.by_model = meter.by_model
        if not meter.reads.items() <= told.items():
            output.reads = dict(meter.reads.items() - told.items())
            told.update(output.reads)
        return output

    return produce


def _counts(usage: Usage) -> tuple[int, int, float]:
    return usage.tokens, usage.unpriced, usage.usd
