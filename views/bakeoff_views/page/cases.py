"""Cases with their results side by side, as `lines.html` draws them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Evidence, Line
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.stored import Definition
from bakeoff_core.spec import ExperimentSpec, JudgeSpec, Scorecard
from bakeoff_core.spec.judge import questions_asked
from bakeoff_core.spec.metrics import RESERVED, SCORE
from bakeoff_views.page import texts, timeline
from bakeoff_views.page.texts import Text
from bakeoff_views.page.timeline import Timeline
from bakeoff_views.report import trials
from bakeoff_views.report.blocks import Tone
from bakeoff_views.report.cases import scores_of, used


class Mark(NamedTuple):
    """One metric or measure of one result."""

    name: str
    figure: str
    tone: Tone
    reasons: Sequence[str] = ()
    question: str = ""


class Side(NamedTuple):
    """One Trial's result for a case."""

    trial: str
    title: str
    is_baseline: bool
    state: str = "absent"  # Or error, missing, truncated, expired, or nothing.
    tone: Tone = "plain"
    text: Text | None = None
    main: Mark | None = None
    marks: Sequence[Mark] = ()
    thinking: str = ""
    timeline: Timeline | None = None
    used: str = ""


class ShownCase(NamedTuple):
    id: str
    repeat: int | None
    fields: list[tuple[str, str, Text]]  # Each with what it is: an input, "expected" or "withheld".
    sides: list[Side]
    expired: bool


class CaseWriter:
    """Knows what a run's columns, metrics and Trials are."""

    def __init__(self, card: Scorecard, definition: Definition) -> None:
        spec = ExperimentSpec.model_validate(definition.spec)
        self._repeats, self._baseline = spec.repeats, card.baseline
        self.titles = {result.name: trials.short_name(result) for result in card.results}
        self._expected = {spec.dataset.expected, *(metric.expected for metric in spec.metrics)}
        recorded = (variant.recorded for variant in spec.variants if variant.recorded)
        outputs = {column for each in recorded for column in each.columns.values()}
        self._shown_elsewhere = {*outputs, spec.dataset.id} - self._expected
        judges = {name: JudgeSpec.model_validate(each) for name, each in definition.judges.items()}
        self._questions = {name: asked.question for name, asked in questions_asked(spec.metrics, judges).items()}
        rules = [rule for rule in (spec.gate.rules if spec.gate else ()) if not rule.columns]
        self._limits = {rule.metric: rule.at_most for rule in rules if rule.at_most is not None}

    def write(self, line: Line, names: Sequence[str], metric: str, *, expired: bool = False) -> ShownCase:
        sides = [self._side(name, result, metric, expired) for name, result in zip(names, line.results, strict=True)]
        answers = texts.compared(
            [None if side.state in ("error", "missing") else side.text for side in sides] or [None]
        )
        sides = [side._replace(text=answer or side.text) for side, answer in zip(sides, answers, strict=False)]
        repeat = line.slot % self._repeats if self._repeats > 1 else None
        return ShownCase(line.case.id, repeat, list(self._fields(line.case)), sides, expired)

    def _fields(self, case: Case) -> Iterator[tuple[str, str, Text]]:
        for name, value in case.columns.items():
            if name not in self._shown_elsewhere:
                role = "expected" if name in self._expected else "withheld" if name in case.hidden else ""
                yield from ((name, role, texts.formatted(each)) for each in apart(value))

    def _side(self, name: str, result: Evidence | None, metric: str, expired: bool) -> Side:
        side = Side(name, self.titles.get(name, name), name == self._baseline)
        if result is None:
            return side
        output, measures, scores = result.output, result.measures, scores_of(result.measures, result.output)
        has_failed = output is not None and output.error is not None
        marks = [
            self._score(each, value, "" if has_failed else result.reasons.get(each, ""))
            for each, value in scores.items()
        ]
        marks += [
            self._over(each, measures[each] or 0)
            for each in self._limits
            if each not in scores and (measures.get(each) or 0) > self._limits[each]
        ]
        if output and result.missing:
            marks.append(Mark("scores", "missing", "unsure", [result.missing]))
        # It is green only if nothing falls short: a metric of weight 0, or a measure, can fail a gate too.
        tones = {each.tone for each in marks}
        tone = next((each for each in _WORST_FIRST if each in tones), "plain")
        main = self._main(metric, measures.get(metric), marks)
        marks = [
            each
            for each in marks
            if each.reasons or each.question or len(marks) > 1 or not main or each.figure != main.figure
        ]
        side = side._replace(tone=tone, main=main, marks=marks)
        if output is None:
            state = "expired" if expired else "missing"
            return side._replace(state=state, text=None if expired else texts.formatted(result.missing))
        return side._replace(
            state="error" if has_failed else "truncated" if output.truncated else "",
            text=texts.formatted(output.error if has_failed else output.value),
            thinking=output.thinking,
            timeline=timeline.of(output),
            used=used(measures, output, [each for each in output.unknown if each in RESERVED]),
        )

    def _score(self, name: str, value: float | None, reason: str = "") -> Mark:
        question = self._questions.get(name)
        is_pairwise = question is not None and question.pairwise
        # A pairwise Judge gives a reason for each order.
        reasons = reason.replace("\nShown as B,", "\0Shown as B,", is_pairwise).split("\0", is_pairwise)
        asked = question.wording if question else ""
        if value is None:
            return Mark(name, "missing", "unsure", reasons if reason else (), asked)
        tone: Tone = "good" if value >= 1 else "bad" if value <= 0 else "unsure"
        return Mark(
            name, f"{value:.3g}", "plain" if is_pairwise and value == 0.5 else tone, reasons if reason else (), asked
        )

    def _over(self, name: str, value: float) -> Mark:
        limit = wording.figure(name, self._limits[name])
        return Mark(name, wording.figure(name, value), "bad", [f"over the gate's limit of {limit}"])

    def _main(self, metric: str, value: float | None, marks: list[Mark]) -> Mark | None:
        if own := next((each for each in marks if each.name == metric), None):
            return own
        if value is None:
            return None
        if metric != SCORE:
            return Mark(metric, wording.figure(metric, value), "plain")
        score = self._score(metric, value)
        return (
            score._replace(tone="plain")
            if score.tone == "good" and any(each.tone == "bad" for each in marks)
            else score
        )


_WORST_FIRST: tuple[Tone, ...] = ("bad", "unsure", "good")


def apart(value: Any) -> list[Any]:
    """A list of images is shown as its images, and any other value as one text."""
    return value if isinstance(value, list) and any(map(wording.is_image, value)) else [value]
