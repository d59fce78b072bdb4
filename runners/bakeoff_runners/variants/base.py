"""What each kind of variant must be able to do where the files and the network are."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from typing import Generic, TypeVar

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Output, Usage
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import is_time
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.variants import VariantKind
from bakeoff_llm import Meter
from bakeoff_llm.faults import Fatal, VariantError
from bakeoff_llm.keys import without_app_keys
from bakeoff_llm.thinking import joined
from bakeoff_runners.checks.outputs import set_thinking_aside
from bakeoff_runners.context import Context
from bakeoff_runners.forecasting import UNBOUNDED, Span, Use
from bakeoff_runners.variants.sizing import CaseSizer
from bakeoff_runners.variants.turn import Answerer, Turn
from bakeoff_runners.variants.validation import VariantChecker

MOST_MEASURES = 20
Producer = Callable[[Case, int], Awaitable[Output]]
S = TypeVar("S", bound=VariantKind)


class KindRunner(Generic[S]):
    """Checks, runs and forecasts one kind. Only `open` has no default. `examples` are the variant's worked examples."""

    splits_thinking = False  # Its outputs hold no model's thinking.

    def check(self, settings: S, checker: VariantChecker, where: str, /) -> None:
        """Raises InvalidInput, naming the field under `where`, for settings that could not run."""
        for function in settings.facts().functions:
            checker.function(function, f"{where}.function")

    def open(self, settings: S, context: Context, stack: AsyncExitStack, examples: Sequence[Case], /) -> Answerer:
        """Calls nothing. Trials that are opened on one stack share their connections to tools."""
        raise NotImplementedError

    async def forecast(self, settings: S, sizer: CaseSizer, examples: Sequence[Case], /) -> Span:
        """What one case uses. By default that has no bound until a run has measured it."""
        return Span() if settings.facts().is_free else sizer.as_measured(Span(Use(), UNBOUNDED, UNBOUNDED))

    def producer(self, settings: S, context: Context, stack: AsyncExitStack, examples: Sequence[Case], /) -> Producer:
        """Opens it, and records its usage, latency and faults."""
        answerer = self.open(settings, context, stack, examples)
        told: dict[str, str] = {}  # The files that this Trial is already known to read.
        named: set[str] = set()  # Its measures so far.
        has_version = context.variant is not None and context.variant.version is not None

        async def produce(case: Case, repeat: int) -> Output:
            meter, value, error = Meter(repeat), None, None
            trajectory: list[Json] = []
            try:
                value = await answerer(case, meter, trajectory)
            except VariantError as fault:
                error = str(fault)
            value, error, trajectory, thinking = without_app_keys([value, error, trajectory, meter.thinking])
            latency = None if "latency" in meter.unknown else meter.latency
            output = Output(
                value, error, meter.usage, latency, trajectory, meter.truncated, meter.unknown, sorted(meter.models)
            )
            output.notes = meter.notes
            if has_version:  # Its outputs are reused whichever model answers now.
                for name, (model, run) in meter.answered_as.items():
                    output.notes[notes.ANSWERED_AS + name] = f"{run or context.run} {model}"
            if meter.calls or len(meter.own_calls) > 1:  # Its usage says all about a single call of our own.
                output.calls = meter.own_calls + meter.calls
            if meter.measures:
                if not named.issuperset(meter.measures):
                    _check_measures(named.union(meter.measures), context.spec)
                    named.update(meter.measures)
                # What makes its latency unknown spoils its other times too.
                spoiled = set(filter(is_time, meter.measures)) if latency is None else ()
                output.measures = {name: value for name, value in meter.measures.items() if name not in spoiled}
            if thinking:
                output.thinking = joined(thinking)
            if not self.splits_thinking:
                set_thinking_aside(output)
            is_split = meter.by_model and list(map(_counts, meter.by_model.values())) != [_counts(meter.usage)]
            if is_split or isinstance(case, Turn):  # Another turn may call another model.
                output.by_model = meter.by_model
            if not meter.reads.items() <= told.items():
                output.reads = dict(meter.reads.items() - told.items())
                told.update(output.reads)
            return output

        return produce


def _check_measures(names: set[str], spec: ExperimentSpec) -> None:
    """A name goes into the scorecard, which holds no case text, so one that is not plain is not quoted."""
    if not all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,62}", name) for name in names):
        problem = "A measure's name must be a letter, then up to 62 letters, digits, _ or -, such as searchSeconds."
    elif taken := [name for name in sorted(names) if not spec.is_own_measure(name)]:
        problem = f"The measure {taken[0]!r} has the name of a metric, or of one that is always measured. Rename it."
    elif len(names) > MOST_MEASURES:
        problem = f"A variant may report {MOST_MEASURES} measures at most. Use the same names for every case."
    else:
        return
    raise Fatal(Reason.INVALID_SPEC, problem)


def _counts(usage: Usage) -> tuple[int, int, float]:
    return usage.tokens, usage.unpriced, usage.usd
