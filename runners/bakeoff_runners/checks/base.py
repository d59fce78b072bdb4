"""What every kind of check is. Its settings are in bakeoff_core.spec.metrics."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Calibration, Case, Output, Score, Snapshot
from bakeoff_core.spec import ExperimentSpec, JudgeSpec
from bakeoff_core.spec.base import yaml_name
from bakeoff_core.spec.metrics import CheckSettings, Evidence, Metric
from bakeoff_llm.faults import VariantError
from bakeoff_runners.checks.selection import ExpectedForm, Selection, Subject

Settings = TypeVar("Settings", bound=CheckSettings)
Judges = Mapping[str, JudgeSpec]
Calibrations = Mapping[str, Calibration]

KINDS: dict[str, type["Check[Any]"]] = {}
PASS = Score(1.0)


class Check(Generic[Settings]):
    """One metric's check. A subclass registers itself with `kind=`, which names its field of Metric."""

    expects: ExpectedForm | None = None  # None if it needs no right answer.
    answer_columns: Collection[str] = ()  # Other columns than `expected` with right answers, hidden from variants.

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind:
            KINDS[kind] = cls

    def __init__(self, metric: Metric, spec: ExperimentSpec, judges: Judges, calibrations: Calibrations) -> None:
        self.metric, self.spec, self.judges, self.calibrations = metric, spec, judges, calibrations
        self.settings: Settings = getattr(metric, metric.kind)
        self.where = f"spec.metrics.{metric.name}.{yaml_name(metric.kind)}"
        self.prepare()

    def prepare(self) -> None:
        """Works out what every case needs. It runs before `validate`, and also where there are no Judges."""

    def meet(self, snapshot: Snapshot) -> None:
        """Takes what it needs to know of the whole dataset, before it scores."""

    @property
    def reads(self) -> Collection[Evidence]:
        return self.settings.reads

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.metric, self.spec.dataset.expected, self.expects, self.answer_columns)

    def validate(self, columns: Collection[str], folder: Path) -> None:
        """Raises InvalidInput for bad settings, before any call."""

    def validate_case(self, case: Case) -> None:
        """Raises ValueError if no output could be scored on this case."""

    def validate_cases(self, cases: Sequence[Case]) -> None:
        """Raises InvalidInput for what only all the applicable cases together can show."""

    def finds_nothing(self, case: Case, output: Output) -> bool:
        """For a check of something else than the text: whether a blank output lacks that too, and so is an error."""
        return False

    def failed(self, case: Case, zero: Score) -> dict[str, Score]:
        """The scores of an output that gave nothing to check, by name."""
        return {self.metric.name: zero}


class PlainCheck(Check[Settings]):
    """A check that calls nothing. It defines `score`, or `scores` if it gives several."""

    def score(self, subject: Subject) -> Score:
        raise NotImplementedError

    def scores(self, subjects: list[Subject], note: str) -> dict[str, Score]:
        """By name. Several subjects, one for each acceptable answer, always come with a note."""
        score = best([self.score(each) for each in subjects], note) if note else self.score(subjects[0])
        return {self.metric.name: score}


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Turns an error into InvalidInput about this field."""
    try:
        yield
    except (ValueError, VariantError) as error:
        raise InvalidInput(f"{where}: {str(error).rstrip('.')}.") from None
    except RecursionError:
        raise InvalidInput(f"{where}: it is nested too deeply.") from None


def fail(reason: str) -> Score:
    return Score(0.0, reason)


def graded(value: float, at_least: float | None, what: str) -> Score:
    """The value itself, or with a threshold a pass or a fail."""
    if value >= (1.0 if at_least is None else at_least) - 1e-9:
        return PASS
    return Score(value, f"{what} is {value:.2f}") if at_least is None else fail(f"{what} {value:.3f} < {at_least:g}")


def as_score(given: Any, reason: str = "") -> Score:
    """A bool or a number in 0..1. Anything else, NaN included, is missing."""
    if isinstance(given, int | float) and 0 <= given <= 1:
        return Score(float(given), reason)
    return Score(None, f"A score is true, false or a number from 0 to 1, not {repr(given)[:80]}.")


def best(scores: list[Score], note: str) -> Score:
    """Of one output's scores against each acceptable answer. A check's own note comes first, as the gate reads some."""
    if len(scores) == 1 and not note:
        return scores[0]
    top = max(scores, key=lambda score: (score.value or 0, bool(score.note)))
    if top.value != 1:  # An answer that could not be compared might have been the closest.
        top = next((score for score in scores if score.value is None), top)
    others = f" (any of {len(scores)} answers would do)" if top.reason and len(scores) > 1 else ""
    return Score(top.value, top.reason + others, top.note or note)
