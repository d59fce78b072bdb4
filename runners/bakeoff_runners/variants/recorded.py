"""The `recorded` variant, from a column."""

from contextlib import suppress

from bakeoff_core.evidence import Case, Output, Usage
from bakeoff_core.resources.dataset import Dataset
from bakeoff_core.resources.variants import Recorded
from bakeoff_runners.faults import Unavailable
from bakeoff_runners.usercode.values import usage_of
from bakeoff_runners.variants.turn import output_of


class RecordedVariant:
    def __init__(self, recorded: Recorded, dataset: Dataset) -> None:
        self._column, self._is_traffic = recorded.column, dataset.traffic is not None

    async def __call__(self, case: Case, repeat: int) -> Output:
        if self._column is None:
            raise Unavailable("NotRecorded: the earlier run has no output for this case")
        columns = case.columns
        # A captured shadow's columns are response.ID, latency.ID and so on, and production's have no suffix.
        suffix = self._column.removeprefix("response") if self._column.startswith("response.") else ""
        if self._is_traffic and (error := columns.get(f"error{suffix}")) and self._column.startswith("response"):
            return Output(error=str(error))
        if (value := columns.get(self._column)) is None:
            raise Unavailable(f"NotRecorded: this case has nothing in {self._column!r}")
        output = Output(value, usage=Usage(unpriced=1))  # It was not free when it was made.
        if isinstance(value, dict) and value.get("role") == "assistant":
            output.value, output.trajectory = output_of(value), [value] if value.get("tool_calls") else []
        if self._is_traffic:
            if isinstance(latency := columns.get(f"latency{suffix}"), int | float):
                output.latency = float(latency)
            with suppress(ValueError):
                output.usage = usage_of(columns.get(f"usage{suffix}"))
        return output
