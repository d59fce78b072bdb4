"""When a Judge's calibration still stands, whether it is good enough, and what it may spend."""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field

from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Calibration, Usage
from bakeoff_core.records.wire import Grant, Report
from bakeoff_core.spec.experiment import Budget
from bakeoff_core.spec.judge import JudgeSpec
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.status import QuestionAgreement


class Spend(Struct):
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0

    def __add__(self, other: "Spend") -> "Spend":
        usage = Usage()
        usage.add(self.usage)
        usage.add(other.usage)
        return Spend(usage, self.seconds + other.seconds)


class Checkpoint(Struct):
    """How far one process has got with a calibration. It is safe to send twice."""

    attempt: Annotated[str, Meta(max_length=64)]
    spend: Spend  # In all, with the worst case of the calls that it is about to make.
    verdicts: dict[str, Any] = {}  # Those since its last checkpoint.
    report: Report | None = None  # What it asks of quotas and ClusterModels.


class Room(Struct, frozen=True):
    """The answer to a Checkpoint: the most that the attempt may spend in all. None is no cap."""

    key: str  # The calibration's. Verdicts of a Judge that can change unseen are trusted under this key alone.
    usd: float | None = None
    calls: int | None = None
    tokens: int | None = None
    seconds: float | None = None
    grant: Grant | None = None  # The answer to its report.

    def within(self, budget: Budget, gone: Spend) -> "Room":
        """No more than is left of this budget, either."""

        def least(own: Any, cap: float | None, used: float) -> Any:
            left = None if cap is None else max(cap - used, 0)
            return min((each for each in (own, left) if each is not None), default=None)

        return Room(
            self.key,
            least(self.usd, budget.usd, gone.usage.usd),
            least(self.calls, budget.calls, gone.usage.calls),
            least(self.tokens, budget.tokens, gone.usage.tokens),
            least(self.seconds, budget.time, gone.seconds),
        )


def out_of_budget(budgets: dict[str, Budget]) -> str:
    """Why a calibration stopped. `budgets` are those that it had to keep to, by their fields."""
    caps = {name: [f"{cap} {most:g}" for cap, most in each if most is not None] for name, each in budgets.items()}
    named = " or ".join(f"`{name}` ({', '.join(each)})" for name, each in caps.items() if each)
    return f"{named} has no room for another call. Raise it to go on; the verdicts so far are kept."


def calibration_key(judge: JudgeSpec, sources: Any) -> str:
    """A digest of what a calibration depends on. `sources` is any JSON value that changes with its files."""
    spec: dict[str, Any] = judge.filled() | {"price": None}
    if judge.calibration:
        spec["calibration"] |= {"minKappa": None, "runner": judge.calibration.runner.behaviour()}
        spec["calibration"].pop("budget", None)
    return digest(spec, sources)


class Readiness(NamedTuple):
    ready: bool
    reason: str
    message: str


def readiness(judge: JudgeSpec, calibration: Calibration | None) -> Readiness:
    """Whether Experiments may use the Judge, given its current calibration. It holds in a cluster and locally."""
    if judge.calibration is None:
        return Readiness(True, Reason.UNCALIBRATED, "It has no labels to be measured against.")
    if calibration is None:
        return Readiness(False, Reason.CALIBRATING, "It is being measured against its labels.")
    if why := shortfall(judge, calibration):
        return Readiness(False, Reason.BELOW_MIN_KAPPA, why)
    return Readiness(True, Reason.CALIBRATED, "It was measured against its labels.")


def agreements(calibration: Calibration | None) -> list[QuestionAgreement]:
    return [QuestionAgreement.model_validate(each) for each in calibration.questions] if calibration else []


def shortfall(judge: JudgeSpec, calibration: Calibration) -> str | None:
    """Why the Judge does not meet its minKappa, if it does not."""
    least = judge.calibration.min_kappa if judge.calibration else None
    if least is None:
        return None
    measured = {each.name: each for each in agreements(calibration)}
    faults = [_fault(question.name, measured.get(question.name), least) for question in judge.questions]
    return " ".join(filter(None, faults)) or None


def _fault(name: str, measured: QuestionAgreement | None, least: float) -> str | None:
    if measured is None:
        return f"The question {name!r} has no labels, so it cannot meet minKappa {least:g}. Label some outputs."
    if measured.kappa.mean >= least - 1e-12:
        return None
    fix = "Reword it, or try another model."
    if len(measured.confusion) == 1:
        fix = f"All its labels are {next(iter(measured.confusion))!r}; add some of another kind."
    return (
        f"The question {name!r} has kappa {measured.kappa.mean:.3f} on {measured.labels} labels, "
        f"below minKappa {least:g}. {fix}"
    )
