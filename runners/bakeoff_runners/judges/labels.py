"""People's labels: the rows that hold them, and the ways that people spell them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bakeoff_core.digests import digest, whole_floats_as_ints
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries.protocol import Row
from bakeoff_core.records.evidence import HumanLabel
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import JudgeSpec, Question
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


class Labelled(NamedTuple):
    question: Question
    ask: str
    exhibit: Exhibit
    label: str  # One of the question's `scale`.
    sampled: HumanLabel | None  # Set for a row that `bakeoff label` drew at random.


def parse_label(question: Question, typed: Any) -> str:
    """The outcome that a person meant. A level may be given by its place, from 1, unless levels are numbers."""
    outcomes = scale(question)
    known = {folded(outcome): outcome for outcome in outcomes}
    if not question.levels:
        known |= {spelling: outcome for outcome in outcomes for spelling in _SPELLINGS[outcome]}
    elif not any(level.strip().isdigit() for level in outcomes):
        known |= {str(place): level for place, level in enumerate(outcomes, 1)}
    text = folded(as_text(whole_floats_as_ints(typed)))
    if outcome := known.get(text) or known.get(text.removesuffix(".0")):
        return outcome
    raise InvalidInput(f"{quoted(typed)} is not a label for {question.name!r}. Write one of: {', '.join(outcomes)}.")


def label_row(judge: JudgeSpec, question: Question, label: Any, drawn: Row, expected: Any) -> Json:
    """A row for the labels file, about a randomly drawn output."""
    case = drawn.case
    row = {"question": question.name, "label": parse_label(question, label), "trial": drawn.trial, "case": case.id}
    sides = {"output": drawn.output, "other": drawn.baseline} if question.pairwise else {"output": drawn.output}
    shown: Json = {"input": case.inputs} | ({} if is_blank(expected) else {"expected": expected})
    for side, given in sides.items():
        if given is None:
            raise InvalidInput(f"The question {question.name!r} is pairwise, so it needs the baseline's output too.")
        answer = Answer.of(given, given.value)
        shown[side] = answer.output
        for part in ("trajectory", "usage"):
            if part in judge.sees:
                shown[_field(side, part)] = getattr(answer, part)
    if asked := {name: case.hidden[name] for name in Template(question.ask).columns if name in case.hidden}:
        shown["columns"] = asked
    return row | shown


def _field(side: str, part: str) -> str:
    return part if side == "output" else side + part.capitalize()


def read_labels(judge: JudgeSpec, rows: Iterable[Mapping[str, Any]]) -> list[Labelled]:
    """Where `bakeoff label` asked about one output twice, the later answer stands."""
    questions = {question.name: (question, Template(question.ask)) for question in judge.questions}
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
    exhibit = Exhibit(inputs, row.get("expected"), answers[0], answers[1] if question.pairwise else None)
    sampled = None
    if not is_blank(row.get("trial")) and not is_blank(row.get("case")):
        trial, case = as_text(row["trial"]), as_text(row["case"])
        sampled = HumanLabel(name, trial, case, digest(row["output"]), worth(question, label))
    return Labelled(question, template.render(columns), exhibit, label, sampled)


def _structured(cell: Any) -> Any:
    try:
        return parse_cell(cell) if isinstance(cell, str) and cell.startswith(("[", "{")) else cell
    except ValueError:
        return cell
