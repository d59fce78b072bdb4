"""Cases with their results side by side, as `lines.html` draws them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Line, LineResult
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.stored import Definition
from bakeoff_core.spec import ExperimentSpec, JudgeSpec, Scorecard
from bakeoff_core.spec.judge import questions_asked
from bakeoff_core.spec.metrics import RESERVED, SCORE
from bakeoff_views.page import texts, timeline
from bakeoff_views.page.texts import DrawnText
from bakeoff_views.page.timeline import Timeline
from bakeoff_views.report import trials
from bakeoff_views.report.blocks import Tone
from bakeoff_views.report.cases import scores_of, used

_WORST_FIRST: tuple[Tone, ...] = ("bad", "unsure", "good")
_SECOND_ORDER = re.compile(r"\n(?=Shown as B,)")  # A pairwise Judge gives a reason for each order.


class Mark(NamedTuple):
    """One metric or measure of one result."""

    name: str
    figure: str
    tone: Tone = "plain"
    reasons: Sequence[str] = ()
    question: str = ""


class Side(NamedTuple):
    """One Trial's result for a case."""

    trial: str
    title: str
    is_baseline: bool
    state: str = "absent"  # Or error, missing, truncated, expired, or nothing.
    tone: Tone = "plain"
    text: DrawnText | None = None
    main: Mark | None = None
    marks: Sequence[Mark] = ()
    thinking: str = ""
    timeline: Timeline | None = None
    used: str = ""


class ShownCase(NamedTuple):
    id: str
    slot: int
    repeat: int | None
    fields: list[tuple[str, str, DrawnText]]  # Each with what it is: an input, "expected", "withheld" or "before".
    sides: list[Side]
    expired: bool


class CaseWriter:
    """Knows what a run's columns, metrics and Trials are."""

    def __init__(self, card: Scorecard, definition: Definition) -> None:
        spec = ExperimentSpec.model_validate(definition.spec)
        self.titles = {result.name: trials.short_name(result) for result in card.results}
        self._repeats, self._baseline = spec.repeats, card.baseline
        self._classifications = set(spec.classifications)
        self._expected = {spec.dataset.expected, *(metric.expected for metric in spec.metrics)}
        outputs = {column for each in spec.variants if each.recorded for column in each.recorded.columns.values()}
        self._shown_elsewhere = {*outputs, spec.dataset.id} - self._expected
        judges = {name: JudgeSpec.model_validate(each) for name, each in definition.judges.items()}
        self._questions = {name: asked.question for name, asked in questions_asked(spec.metrics, judges).items()}
        self._rules = [rule for rule in (spec.gate.rules if spec.gate else ()) if not rule.relative]
        sequences = {each.name for each in spec.variants if each.team and each.team.mode == "sequence"}
        self._in_turn = {result.name for result in card.results if result.variant in sequences}

    def write(
        self, line: Line, names: Sequence[str], metric: str, *, expired: bool = False, earlier: Case | None = None
    ) -> ShownCase:
        """`metric` is what the reader looks at. `earlier` is the same case in another run."""
        results = zip(names, line.results, strict=True)
        sides = [self._side(name, result, line.case, metric, expired) for name, result in results]
        answers = texts.compared([None if side.state in ("error", "missing") else side.text for side in sides])
        sides = [side._replace(text=answer or side.text) for side, answer in zip(sides, answers, strict=True)]
        repeat = line.slot % self._repeats if self._repeats > 1 else None
        fields = list(self._fields(line.case, earlier or line.case))
        return ShownCase(line.case.id, line.slot, repeat, fields, sides, expired)

    def _fields(self, case: Case, earlier: Case) -> Iterator[tuple[str, str, DrawnText]]:
        for name, value in case.columns.items():
            if name not in self._shown_elsewhere:
                role = "expected" if name in self._expected else "withheld" if name in case.hidden else ""
                yield from ((name, role, texts.formatted(each)) for each in apart(value))
                if (was := earlier.columns.get(name, value)) != value:
                    yield from ((name, "before", texts.formatted(each)) for each in apart(was))

    def _side(self, name: str, result: LineResult | None, case: Case, metric: str, expired: bool) -> Side:
        side = Side(name, self.titles.get(name, name), name == self._baseline)
        if result is None:
            return side
        output, marks = result.output, list(self._marks(result, case, side.is_baseline))
        # It is green only if nothing falls short: a metric of weight 0, or a measure, can fail a gate too.
        tones: set[Tone] = {each.tone for each in marks} | ({"bad"} if output and output.error is not None else set())
        tone: Tone = next((each for each in _WORST_FIRST if each in tones), "plain")
        main = next((each for each in marks if each.name == metric), None)
        if main is None and (value := result.measures.get(metric)) is not None:
            tone = tone if metric == SCORE or tone != "good" else "plain"  # A measure has no full marks.
            main = self._score(metric, value) if metric == SCORE else Mark(metric, wording.figure(metric, value))
            main = main._replace(tone="plain") if main.tone == "good" and tone != "good" else main
        is_bare = len(marks) == 1 and not (marks[0].reasons or marks[0].question)
        if main and is_bare and (marks[0].figure, marks[0].tone) == (main.figure, main.tone):
            marks = []
        side = side._replace(tone=tone, main=main, marks=marks)
        if output is None:
            text = None if expired else texts.formatted(result.missing)
            return side._replace(state="expired" if expired else "missing", text=text)
        return side._replace(
            state="error" if output.error is not None else "truncated" if output.truncated else "",
            text=texts.formatted(output.value if output.error is None else output.error),
            thinking=output.thinking,
            timeline=timeline.of(output, in_turn=name in self._in_turn),
            used=used(result.measures, output, [each for each in output.unknown if each in RESERVED]),
        )

    def _marks(self, result: LineResult, case: Case, is_baseline: bool) -> Iterator[Mark]:
        output, scores = result.output, scores_of(result.measures, result.output)
        rules = [r for r in self._rules if all(case.slices.get(k) == str(v) for k, v in r.slice.items())]
        for name, value in scores.items():
            question = self._questions.get(name)
            if not (is_baseline and question and question.pairwise):
                reason = "" if output and output.error is not None else result.reasons.get(name, "")
                yield self._score(name, value, reason)
        for rule in rules:
            if (
                rule.metric not in (*scores, SCORE, "errors")
                and (value := result.measures.get(rule.metric)) is not None
            ):
                limit = float(rule.limit)
                if value > limit if rule.at_least is None else value < limit:
                    side = "over" if value > limit else "under"
                    reason = f"{side} the gate's limit of {wording.figure(rule.metric, limit)}"
                    yield Mark(rule.metric, wording.figure(rule.metric, value), "bad", [reason])
        if output and result.missing:
            yield Mark("scores", "missing", "unsure", [result.missing])

    def _score(self, name: str, value: float | None, reason: str = "") -> Mark:
        question = self._questions.get(name)
        is_pairwise = question is not None and question.pairwise
        reasons = list(filter(None, _SECOND_ORDER.split(reason, maxsplit=1) if is_pairwise else [reason]))
        asked = question.wording if question else ""
        if value is None:
            return Mark(name, "missing", "unsure", reasons, asked)
        is_unwanted = any(rule.metric == name and rule.at_most is not None for rule in self._rules)
        gain = 1 - value if is_unwanted else value
        tone: Tone = "good" if gain >= 1 else "bad" if gain <= 0 else "unsure"
        figure = ("right" if value else "wrong") if name in self._classifications else f"{value:.3g}"
        return Mark(name, figure, "plain" if is_pairwise and value == 0.5 else tone, reasons, asked)


def apart(value: Any) -> list[Any]:
    """A list of images is shown as its images, and any other value as one text."""
    return value if isinstance(value, list) and any(map(wording.is_image, value)) else [value]
