"""The checks of what an output took: tool calls, time and money."""

from collections.abc import Collection
from pathlib import Path

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case, Output, Score
from bakeoff_core.spec import metrics
from bakeoff_runners.checks.base import PASS, PlainCheck, fail
from bakeoff_runners.checks.outputs import UnknownTrajectory, tools_called
from bakeoff_runners.checks.selection import Subject, cell
from bakeoff_runners.checks.tool_calls import ToolCall, differences, expected_calls
from bakeoff_runners.templates import check_column


class ToolCallsCheck(PlainCheck[metrics.ToolCalls], kind="tool_calls"):
    def prepare(self) -> None:
        self.answer_columns = [self.settings.expected] if self.settings.expected else []

    def validate(self, columns: Collection[str], folder: Path) -> None:
        settings = self.settings
        if settings.expected:
            check_column(settings.expected, f"{self.where}.expected", columns)
        elif settings.order or settings.ignore:
            raise InvalidInput(f"{self.where}: `order` and `ignore` go with `expected`, a column of the right calls.")
        elif not settings.required and not settings.forbidden and settings.at_most is None:
            raise InvalidInput(
                f"{self.where}: set `expected`, `required`, `forbidden` or `atMost`; without one it cannot fail."
            )

    def validate_case(self, case: Case) -> None:
        if self.settings.expected:
            self._expected(case, self.settings.expected)

    def finds_nothing(self, case: Case, output: Output) -> bool:
        column = self.settings.expected
        try:
            return bool(self.settings.required or (column and self._expected(case, column))) and not tools_called(
                output
            )
        except (ValueError, UnknownTrajectory):  # Its score will be missing, and say why.
            return False

    def _expected(self, case: Case, column: str) -> list[ToolCall]:
        try:
            return self._compared(expected_calls(cell(case, column)))
        except ValueError as error:
            raise ValueError(f"the column {column!r} {error}") from None

    def _compared(self, calls: list[ToolCall]) -> list[ToolCall]:
        return [call for call in calls if call.name not in self.settings.ignore]

    def score(self, subject: Subject) -> Score:
        made, at_most = tools_called(subject.output), self.settings.at_most
        called = [call.name for call in made]
        faults = [f"never called {name}" for name in self.settings.required if name not in called]
        faults += [f"called {name}" for name in self.settings.forbidden if name in called]
        if at_most is not None and len(called) > at_most:
            faults.append(f"made {len(called)} tool calls, over {at_most}")
        if self.settings.expected:
            expected = self._expected(subject.case, self.settings.expected)
            faults += differences(self._compared(made), expected, in_order=self.settings.order)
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
