"""What starts a new run, and what continues the current one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from bakeoff_core.analysis.space import Space
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Calibration, Usage
from bakeoff_core.records.stored import Definition, RunRecord
from bakeoff_core.reuse import compares_latency
from bakeoff_core.spec import ExperimentSpec, JudgeSpec
from bakeoff_core.spec.credentials import without_signatures
from bakeoff_core.spec.judge import questions_asked
from bakeoff_core.spec.resolve import possible_variants, runner_of

# Triggers that measure afresh, reusing nothing. Any other trigger starts a run that pays only for what it lacks.
FRESH_TRIGGERS = ("rerun", "schedule")

_CONTINUES: dict[str, Any] = {
    **dict.fromkeys(("description", "gate", "budget", "limits", "suspend", "schedule", "runner"), True),
    "search": {"space", "trials", "parallel"},
    "variants": {"__all__": {"runner"}},
    "dataset": {"traffic": {"wait_at_most", "keep"}},
}


class Setup(Struct, frozen=True):
    """An Experiment, with all that it depends on."""

    namespace: str  # "" on a laptop.
    name: str
    spec: ExperimentSpec
    judges: Mapping[str, JudgeSpec] = field(default_factory=dict)
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    sources: Any = None  # Any JSON value that changes with the files it reads.
    triggers: Mapping[str, str] = field(default_factory=dict)  # A new value for any of these starts a new run.
    tags: Sequence[str] = ()
    loosened: bool = False  # An override loosened the gate or cut the cases.
    passed_before: bool = False  # The Experiment's status shows that a run once passed.
    calibration_spend: Usage | None = None  # What calibrating its Judges for this run has just cost.
    calibration_seconds: float = 0.0
    # Where the project's files are at hand: which of some sets of reads are no longer so, by their digests.
    outdated: Callable[[Mapping[str, Mapping[str, str]]], list[str]] | None = None

    def pulled(self, before: Mapping[str, str]) -> list[str]:
        """The triggers that have a new value."""
        return [name for name, value in self.triggers.items() if before.get(name) != value]

    def epoch_after(self, last: RunRecord | None) -> int | None:
        """The epoch whose outputs the next run may reuse. None if it measures afresh."""
        if last is None or any(name in FRESH_TRIGGERS for name in self.pulled(last.triggers)):
            return None
        return last.epoch

    def epoch_began(self, last: RunRecord | None, now: float) -> float:
        return last.status.epoch_began if last and self.epoch_after(last) else now

    @property
    def definition(self) -> Definition:
        judges = {name: without_signatures(judge.written()) for name, judge in self.judges.items()}
        return Definition(without_signatures(self.spec.written()), judges, dict(self.calibrations))

    @property
    def fingerprint(self) -> str:
        return digest(
            self.spec.filled(exclude=_CONTINUES),
            [runner_of(self.spec, variant.name).behaviour() for variant in self.spec.variants],
            self.spec.runner.behaviour(),
            {name: judge.filled(exclude={"calibration"}) for name, judge in self.judges.items()},
            {name: found.examples for name, found in self.calibrations.items() if found.examples},
            self.sources,
            *self.spec.slice_columns[len(self.spec.dataset.slices) :],  # Those that only a rule names.
        )


def check_spec(spec: ExperimentSpec, judges: Mapping[str, JudgeSpec]) -> None:
    """Raises InvalidInput for what is wrong even before the dataset is seen."""
    for _ in possible_variants(spec):
        pass
    if spec.search:
        Space(spec)
    if compares_latency(spec) and spec.variant(spec.baseline_name).earlier_run:
        raise InvalidInput(
            "spec.gate.rules: latency cannot be compared with an earlier run's, as providers' speeds change. "
            "Use `atMost`, or make the baseline a variant that runs beside the candidate."
        )
    questions_asked(spec.metrics, judges)
