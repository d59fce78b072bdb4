"""`bakeoff label`: shows each output, and takes a person's answer."""

from collections.abc import Iterator, Sequence

from bakeoff.cli.output import say, show
from bakeoff.labelling import Session
from bakeoff_core import kubeyaml, wording
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Row
from bakeoff_core.records.evidence import Output
from bakeoff_core.spec.judge import Question
from bakeoff_llm.faults import VariantError
from bakeoff_runners.judges.labels import parse_label
from bakeoff_runners.judges.prompts import Answer
from bakeoff_runners.templates import Template
from bakeoff_views.report import cases
from bakeoff_views.report.blocks import Block, Fields, Heading, Paragraph, printable

_COMMANDS = {"s": "skip", "skip": "skip", "q": "quit", "quit": "quit"}


def interview(session: Session, count: int) -> None:
    question, count = session.topic.question, min(count, session.size)
    say(f"Labelling {question.name} for {session.trial} in {session.run}. Answers go to {session.path}.")
    try:
        for row in session.unlabelled():
            if session.labelled >= count:
                break
            # People favour a position too, so which answer comes first is drawn for each case.
            swapped = question.pairwise and int(digest(row.case.id, "side"), 16) % 2 == 1
            print()
            show(_exhibit(session, row, count, swapped=swapped))
            command, label = _ask(question)
            if command == "quit":
                break
            if label is not None:
                session.record(row, {"output": "other", "other": "output"}.get(label, label) if swapped else label)
    finally:
        say(f"\n{wording.count(session.labelled, 'output')} of {session.trial} labelled, in {session.path}.")
    if session.labelled:
        declared = session.topic.declared_file
        if session.topic.is_inline:
            _suggest_resource(session)
        elif declared is None or declared.resolve() != session.path.resolve():
            say(f"To use them, give the Judge `calibration: {{labels: {{path: {session.path.name}}}}}`.")
        say("`bakeoff calibrate` then measures the Judge, and the next run corrects its scores.")


def _suggest_resource(session: Session) -> None:
    """Only a Judge that is a resource can be calibrated. It reuses the verdicts of the one in the metric."""
    judge, labels = session.topic.judge, {"labels": {"path": session.path.name}}
    head = {"apiVersion": judge.api_version, "kind": judge.kind, "metadata": {"name": judge.name}}
    say(f"To use them, give the metric `judge: {{name: {judge.name}}}`, and add this to the manifest:")
    print(f"---\n{kubeyaml.dump(head | {'spec': judge.spec.written() | {'calibration': labels}})}")


def _exhibit(session: Session, row: Row, count: int, *, swapped: bool) -> Iterator[Block]:
    """What the Judge is shown."""
    question, sees = session.topic.question, session.topic.judge.spec.sees
    fields = [(name, cases.shown(value, full=True)) for name, value in row.case.inputs.items() if "input" in sees]
    expected = row.case.columns.get(session.expected or "")
    if "expected" in sees and question.sees_expected and expected is not None:
        fields.append(("expected", cases.shown(expected, full=True)))
    judged = session.judged(row)
    if judged and judged.context is not None and not ("input" in sees and question.context in row.case.inputs):
        fields.append(("context", cases.shown(judged.context, full=True)))
    outputs = [row.baseline, row.output] if swapped else [row.output, row.baseline]
    for title, output in zip(("A", "B") if question.pairwise else ("output",), outputs, strict=False):
        assert output
        fields += _answer_fields(title, output, sees)
    try:
        ask = Template(question.wording).render(row.case.columns)
    except VariantError as error:
        raise InvalidInput(f"The question {question.name!r} does not fit the cases of {session.run}: {error}") from None
    yield Heading(f"{session.labelled + 1} of {count}")
    yield Fields(fields)
    yield Paragraph(ask, "unsure")


def _answer_fields(title: str, output: Output, sees: Sequence[str]) -> Iterator[tuple[str, str]]:
    if output.conversation:
        turns = [said | {"content": wording.as_text(said["content"])} for said in output.conversation]
        yield title, cases.trajectory(turns, full=True)
    else:
        yield title, cases.shown(output.value, full=True)
    if "trajectory" in sees and output.trajectory:
        yield "trajectory", cases.trajectory(output.trajectory, full=True)
    if "usage" in sees:
        yield "usage", wording.as_text(Answer.of(output, None).usage)


def _ask(question: Question) -> tuple[str | None, str | None]:
    """A command, or else a label."""
    while True:
        try:
            typed = input(printable(f"{_choices(question)}, s(kip), q(uit): ")).strip()
        except EOFError:
            return "quit", None
        try:
            return None, parse_label(question, typed)
        except InvalidInput:
            if command := _COMMANDS.get(typed.lower()):
                return command, None


def _choices(question: Question) -> str:
    if question.counts_claims:
        return "y (all), n (none, or no claim), a share such as 2/3"
    if not question.levels:
        return "a, b, t(ie)" if question.pairwise else "y(es), n(o)"
    if any(level.strip().isdigit() for level in question.levels):
        return ", ".join(question.levels)
    return ", ".join(f"{place} {level}" for place, level in enumerate(question.levels, 1))
