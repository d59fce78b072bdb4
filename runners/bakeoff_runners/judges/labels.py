"""People's labels: the rows that hold them, and the ways that people spell them."""

import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from bakeoff_core.digests import digest, whole_floats_as_ints
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries.protocol import Row
from bakeoff_core.records.evidence import HumanLabel
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import JudgeSpec, Question
from bakeoff_runners.judges.context import ContextSource
from bakeoff_runners.judges.prompts import Answer, Exhibit
from bakeoff_runners.judges.verdicts import scale, worth
from bakeoff_runners.templates import Template
from bakeoff_runners.text.texts import folded
from bakeoff_runners.text.values import as_text, is_blank, parse_cell, quoted

_SPELLINGS = {
    "yes": ("y", "true", "t", "1", "pass"),
    "no": ("n", "false", "f", "0", "fail"),
    "output": ("a", "1", "first", "left"),
    "other": ("b", "2", "second", "right", "baseline"),
    "tie": ("t", "=", "equal", "same", "draw"),
}
_SHARE = re.compile(r"\d{1,4}/[1-9]\d{0,3}|0?\.\d{1,20}")


class Labelled(NamedTuple):
    question: Question
    ask: str
    exhibit: Exhibit
    label: str  # One of the question's `scale`.
    sampled: HumanLabel | None  # Set for a row that `bakeoff label` drew at random.


def parse_label(question: Question, typed: Any) -> str:
    """The outcome that a person meant. A level may be given by its place, from 1, unless levels are numbers.

    Of claims, the share that is supported may be given too.
    """
    outcomes = scale(question)
    known = {folded(outcome): outcome for outcome in outcomes}
    if not question.levels:
        known |= {spelling: outcome for outcome in outcomes for spelling in _SPELLINGS[outcome]}
    elif not any(level.strip().isdigit() for level in outcomes):
        known |= {str(place): level for place, level in enumerate(outcomes, 1)}
    text = folded(as_text(whole_floats_as_ints(typed)))
    if outcome := known.get(text) or known.get(text.removesuffix(".0")):
        return outcome
    if question.counts_claims and _SHARE.fullmatch(share := as_text(typed).strip()) and Fraction(share) <= 1:
        return share
    allowed = ", ".join(outcomes) + (", or a share such as 2/3" if question.counts_claims else "")
    raise InvalidInput(f"{quoted(typed)} is not a label for {question.name!r}. Write one of: {allowed}.")


def label_row(
    judge: JudgeSpec, question: Question, label: Any, drawn: Row, expected: Any, judged: Exhibit | None = None
) -> Json:
    """A row for the labels file, about a randomly drawn output. `judged` is what the metric shows its Judge."""
    case = drawn.case
    row = {"question": question.name, "label": parse_label(question, label), "trial": drawn.trial, "case": case.id}
    sides = {"output": drawn.output, "other": drawn.baseline} if question.pairwise else {"output": drawn.output}
    shown: Json = {"input": case.inputs} | ({} if is_blank(expected) else {"expected": expected})
    for side, given in sides.items():
        if given is None:
            raise InvalidInput(f"The question {question.name!r} is pairwise, so it needs the baseline's output too.")
        answer = Answer.of(given, given.whole)
        shown[side] = answer.output
        for part in ("trajectory", "usage"):
            if part in judge.sees:
                shown[_field(side, part)] = getattr(answer, part)
    if judged and judged.context is not None:
        shown["context"] = judged.context
    if judged and judged.answer.output != shown["output"]:
        shown["judgedPart"] = judged.answer.output
    if asked := {name: case.hidden[name] for name in Template(question.wording).columns if name in case.hidden}:
        shown["columns"] = asked
    return row | shown


def _field(side: str, part: str) -> str:
    return part if side == "output" else side + part.capitalize()


def read_labels(judge: JudgeSpec, rows: Iterable[Mapping[str, Any]]) -> list[Labelled]:
    """Where `bakeoff label` asked about one output twice, the later answer stands."""
    questions = {question.name: (question, Template(question.wording)) for question in judge.questions}
    found: dict[Any, Labelled] = {}
    for number, row in enumerate(rows, 1):
        try:
            each = _read_row(judge, questions, row)
        except Exception as error:
            raise InvalidInput(f"spec.calibration.labels, row {number}: {error}") from None
        drawn = each.sampled
        found[(drawn.question, drawn.trial, drawn.case, drawn.output) if drawn else number] = each
    if not found:
        raise InvalidInput("spec.calibration.labels: there are no rows. Write some with `bakeoff label`.")
    return list(found.values())


def _read_row(judge: JudgeSpec, questions: dict[str, tuple[Question, Template]], given: Mapping[str, Any]) -> Labelled:
    row = {name.strip().casefold(): value for name, value in given.items()}
    name = as_text(row.get("question")).strip() or (next(iter(questions)) if len(questions) == 1 else "")
    if name not in questions:
        problem = f"the Judge has no question {quoted(name)}" if name else "`question` must name one of the Judge's"
        raise InvalidInput(f"{problem}. {suggest(name[:100], questions)}")
    question, template = questions[name]
    sides = ("output", "other") if question.pairwise else ("output",)
    for needed in ("label", *sides, *(["input"] if "input" in judge.sees else [])):
        if needed not in row:
            raise InvalidInput(f"it has no `{needed}`. Its fields are: {', '.join(given)}.")
    label = parse_label(question, row["label"])
    value = worth(question, label) if label in scale(question) else float(Fraction(label))
    if question.counts_claims:
        label = "yes" if value == 1 else "no"
    answers = [
        Answer(row[side], *(_structured(row.get(_field(side, part).casefold())) for part in ("trajectory", "usage")))
        for side in sides
    ]
    inputs = _structured(row.get("input"))
    columns = dict(given)
    for more in (inputs, _structured(row.get("columns"))):
        columns |= more if isinstance(more, dict) else {}
    if absent := sorted(set(template.columns) - set(columns)):
        raise InvalidInput(f"the question's `ask` names {absent[0]!r}. Add that field to the row.")
    if question.preset == "correct" and is_blank(row.get("expected")):
        raise InvalidInput("the preset `correct` needs `expected`. Add that field to the row.")
    context, part = _context_and_answer(question, row, columns)
    expected = row.get("expected") if question.sees_expected else None
    answer = answers[0]._replace(output=row.get("judgedpart", part))
    exhibit = Exhibit(inputs, expected, answer, answers[1] if question.pairwise else None, context)
    sampled = None
    if not is_blank(row.get("trial")) and not is_blank(row.get("case")):
        trial, case = as_text(row["trial"]), as_text(row["case"])
        sampled = HumanLabel(name, trial, case, digest(row["output"]), value)
    return Labelled(question, template.render(columns), exhibit, label, sampled)


def _context_and_answer(question: Question, row: Json, columns: Json) -> tuple[Any, Any]:
    if not question.context:
        return None, row["output"]
    source = ContextSource(question.context)
    given = {source.name: row["context"]} if "context" in row else columns
    if (context := source.find(given, row["output"])) is None:
        raise InvalidInput(f"it has no `context`, and {source.name!r} is no field of it or of its `output`. Add one.")
    return context, row["output"] if source.name in columns else source.answer_in(row["output"])


def _structured(cell: Any) -> Any:
    try:
        return parse_cell(cell) if isinstance(cell, str) and cell.startswith(("[", "{")) else cell
    except ValueError:
        return cell
