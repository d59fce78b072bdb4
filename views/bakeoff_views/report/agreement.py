"""How far a Judge agrees with people."""

from collections.abc import Iterator
from typing import Any

from bakeoff_core import wording
from bakeoff_core.calibration import agreements
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.spec.status import QuestionAgreement, Tuning
from bakeoff_views.report.blocks import Block, Fields, Heading, Paragraph, Table

_FIGURES = {
    "accuracy": "accuracy",
    "kappa": "kappa",
    "position_bias": "position bias",
    "consistency": "same in both orders",
    "kappa_original": "kappa, output first",
    "kappa_swapped": "kappa, other first",
}


def blocks(judge: str, calibration: Calibration, shortfall: str | None) -> Iterator[Block]:
    yield Heading(f"Judge {judge}", level=1)
    if shortfall:
        yield Paragraph(f"Not ready. {shortfall}", "bad")
    elif poor := [each.name for each in agreements(calibration) if each.is_poor]:
        said = f"It can run, but on {wording.some(poor)} it agrees with people little more than chance would."
        yield Paragraph(f"{said} Reword the question, or try another model.", "unsure")
    else:
        yield Paragraph("Ready to use.", "good")
    yield from questions(calibration.questions)


def questions(measured: list[dict[str, Any]], level: int = 2) -> Iterator[Block]:
    for question in map(QuestionAgreement.model_validate, measured):
        missing = f", and {question.missing:,} with no verdict" if question.missing else ""
        yield Heading(f"{question.name}: {wording.count(question.labels, 'label')}{missing}", level)
        found = ((title, getattr(question, field)) for field, title in _FIGURES.items())
        figures = [(title, wording.estimate(title, estimate)) for title, estimate in found if estimate]
        if question.weighted_kappa is not None:
            figures.append(("weighted kappa", f"{question.weighted_kappa:.3f}"))
        yield Fields(figures)
        confusion = question.confusion
        verdicts = list(dict.fromkeys([*confusion, *(verdict for row in confusion.values() for verdict in row)]))
        rows = [[label, *(f"{row.get(verdict, 0):,}" for verdict in verdicts)] for label, row in confusion.items()]
        yield Table(["People said", *(f"judge: {verdict}" for verdict in verdicts)], rows)
        if question.tuning:
            yield Paragraph(_tuning(question.tuning))


def _tuning(tuning: Tuning) -> str:
    examples = wording.count(tuning.examples, "worked example")
    before, after = tuning.kappa_before or 0, tuning.kappa_after or 0
    effect = f"kappa on the other half of the labels went from {before:.2f} to {after:.2f}"
    return {
        "Kept": f"Tuning kept {examples}: {effect}. The figures above are of that half.",
        "NoBetter": f"Tuning tried {examples} and dropped them: {effect}.",
        "NoExamples": "Tuning found no mistake that it could teach from.",
        "NoVerdicts": f"Tuning tried {examples}, but the judge then gave too few verdicts.",
        "TooFewLabels": "There are too few labels to tune on.",
    }[tuning.outcome]
