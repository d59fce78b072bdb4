"""`bakeoff label`: shows each output, and takes a person's answer."""

from bakeoff.cli.output import say, show
from bakeoff.labelling.session import Session
from bakeoff_core import wording
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.judge import Question
from bakeoff_runners.judges.labels import parse_label
from bakeoff_views.report.blocks import Fields, Heading, Paragraph, printable

_COMMANDS = {"s": "skip", "skip": "skip", "q": "quit", "quit": "quit"}


def interview(session: Session, count: int) -> None:
    question, count = session.topic.question, min(count, session.size)
    session.record([])  # A file that cannot be written is found out before anyone answers.
    say(f"Labelling {question.name} for {session.trial} in {session.run}. Answers go to {session.path}.")
    try:
        for row in session.unlabelled():
            if session.labelled >= count:
                break
            item = session.shown(row)
            print()
            show(
                [
                    Heading(f"{session.labelled + 1} of {count}"),
                    Fields(list(item.texts())),
                    Paragraph(item.ask, "unsure"),
                ]
            )
            command, label = _ask(question)
            if command == "quit":
                break
            if label is not None:
                session.record([(row, session.unswapped(row, label))])
    finally:
        say(f"\n{wording.count(session.labelled, 'output')} of {session.trial} labelled, in {session.path}.")
    if session.labelled:
        advise(session)


def advise(session: Session) -> None:
    """A manifest in the advice goes to standard output, where it can be redirected."""
    before, resource, after = session.advice().partition(session.resource)
    say(before.strip())
    if resource:
        print(resource)
        say(after.strip())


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
