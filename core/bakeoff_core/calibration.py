"""When a Judge's calibration still stands, and whether it is good enough."""

from typing import Any

from bakeoff_core.digests import digest
from bakeoff_core.evidence import Calibration
from bakeoff_core.resources.judge import JudgeSpec
from bakeoff_core.resources.status import QuestionAgreement


def calibration_key(judge: JudgeSpec, sources: Any) -> str:
    """A digest of what a calibration depends on. `sources` is any JSON value that changes with its files."""
    spec: dict[str, Any] = judge.filled() | {"price": None}
    if judge.calibration:
        spec["calibration"] |= {"minKappa": None, "runner": judge.calibration.runner.behaviour()}
    return digest(spec, sources)


def shortfall(judge: JudgeSpec, calibration: Calibration) -> str | None:
    """Why the Judge does not meet its minKappa, if it does not."""
    least = judge.calibration.min_kappa if judge.calibration else None
    if least is None:
        return None
    measured = {each.name: each for each in map(QuestionAgreement.model_validate, calibration.questions)}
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
