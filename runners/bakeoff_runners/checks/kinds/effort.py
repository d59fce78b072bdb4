"""The checks of what an output took: tool calls, time and money."""

from collections.abc import Collection
from pathlib import Path

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Score
from bakeoff_core.spec import metrics
from bakeoff_runners.checks.base import PASS, PlainCheck, fail
from bakeoff_runners.checks.outputs import tools_called
from bakeoff_runners.checks.selection import Subject


class ToolCallsCheck(PlainCheck[metrics.ToolCalls], kind="tool_calls"):
    def validate(self, columns: Collection[str], folder: Path) -> None:
        if not self.settings.required and not self.settings.forbidden and self.settings.at_most is None:
            raise InvalidInput(f"{self.where}: set `required`, `forbidden` or `atMost`; without one it cannot fail.")

    def score(self, subject: Subject) -> Score:
        called, at_most = tools_called(subject.output), self.settings.at_most
        faults = [f"never called {name}" for name in self.settings.required if name not in called]
        faults += [f"called {name}" for name in self.settings.forbidden if name in called]
        if at_most is not None and len(called) > at_most:
            faults.append(f"made {len(called)} tool calls, over {at_most}")
        return fail("; ".join(faults)) if faults else PASS


class LatencyCheck(PlainCheck[metrics.Latency], kind="latency"):
    def score(self, subject: Subject) -> Score:
        if subject.output.latency is None:
            return Score(None, "The latency was not measured.")
        return _within(self.settings, subject.output.latency, "took {:.3g} s")


class CostCheck(PlainCheck[metrics.Cost], kind="cost"):
    def score(self, subject: Subject) -> Score:
        if "cost" in subject.output.unknown:
            return Score(None, "The cost is unknown: return `bakeoff.Result(output, usage=...)` to report it.")
        if subject.output.usage.cost is None:
            return Score(None, "The cost is unknown: set the model's `price`.")
        return _within(self.settings, subject.output.usage.cost, "cost ${:.3g}")


def _within(limit: metrics.Ceiling, used: float, wording: str) -> Score:
    if limit.zero_at is not None:
        return Score(max(1 - used / limit.zero_at, 0.0), wording.format(used) if used >= limit.zero_at else "")
    assert limit.at_most is not None
    return PASS if used <= limit.at_most + 1e-12 else fail(f"{wording.format(used)}, over {limit.at_most:g}")
