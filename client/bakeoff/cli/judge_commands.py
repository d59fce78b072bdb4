"""Commands that check a Judge against people."""

from pathlib import Path
from typing import Annotated

import typer

from bakeoff.cli.errors import ExitStatus
from bakeoff.cli.options import Files, Format, Namespace, Output, Variant, reader_for
from bakeoff.cli.output import say, show, stdout_kept_clean
from bakeoff_core.errors import InvalidInput, suggest

app = typer.Typer()

Judge = Annotated[str | None, typer.Option(metavar="NAME", help="Only this Judge.")]


@app.command()
def label(
    context: typer.Context,
    files: Files,
    judge: Judge = None,
    question: Annotated[str | None, typer.Option(metavar="NAME", help="The question, if there are several.")] = None,
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Default: the Experiment's latest.")] = None,
    variant: Variant = None,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="Stop when this many are labelled.")] = 50,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A .xlsx or .csv file, to write the sample there for someone to fill in. Or the .jsonl file for the "
            "labels. Default: the Judge's calibration.labels.",
        ),
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Save the labels in a sheet that --to wrote.")
    ] = None,
    namespace: Namespace = None,
) -> None:
    """Label a random sample of one Trial's outputs.

    The Judge's own answer is hidden. Each answer is saved at once, and the same command goes on from there.

    \b
    Examples:
      bakeoff label experiment.yaml judge.yaml --question polite --count 100
      bakeoff label experiment.yaml judge.yaml --to review.xlsx
      bakeoff label experiment.yaml judge.yaml --from review.xlsx
    """
    from bakeoff.cli.interview import advise, interview
    from bakeoff.labelling import sheets
    from bakeoff.labelling.session import Session
    from bakeoff.labelling.topics import choose_topic
    from bakeoff_core import wording
    from bakeoff_core.spec.manifests import load_bundle

    topic = choose_topic(load_bundle(files), judge, question, run)
    with reader_for(context, namespace) as reader:
        if sheet:
            found = sheets.read(reader, topic, sheet, run, to)
            others = {"Changed": found.replaced, "Saved before": found.same, "Left blank": found.blank}
            rest = "".join(f" {what}: {number:,}." for what, number in others.items() if number)
            say(f"Added {wording.count(found.added, 'label')} to {found.sessions[0].path}.{rest}")
            advise(found.sessions[0])
        elif to and to.suffix.lower() in sheets.SUFFIXES:
            written = sheets.write(Session(reader, topic, run, variant, None), to, count)
            say(f"Wrote {wording.count(written, 'output')} to {to}. Share it as you would the dataset.")
            say(f"When the column `your label` is filled in, run this again with --from {to} in place of --to.")
        else:
            interview(Session(reader, topic, run, variant, to), count)


@app.command()
def calibrate(
    files: Files,
    judge: Judge = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Measure again, though nothing has changed.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Measure Judges against people's labels, and tune them.

    It exits 1 if a Judge is below its minKappa.

    \b
    Example:
      bakeoff calibrate judge.yaml
    """
    from bakeoff.cli import running
    from bakeoff.local import loading
    from bakeoff.readers import local_store_location
    from bakeoff_core import loops
    from bakeoff_core.calibration import shortfall
    from bakeoff_core.store import Store
    from bakeoff_views.report import agreement

    with loading.load(files) as work:
        if judge is not None and judge not in work.judges:
            raise InvalidInput(f"--judge: there is no Judge {judge!r}. {suggest(judge, work.judges)}")
        chosen = [each for name, each in work.judges.items() if judge in (None, name) and each.spec.calibration]
        if not chosen:
            raise InvalidInput(
                "No Judge here has labels. Write some with `bakeoff label`, then add "
                "`calibration: {labels: {path: labels.jsonl}}` to the Judge's spec."
            )
        for each in chosen:
            each.check()
        with Store(local_store_location()) as store, stdout_kept_clean():
            measured = {
                each.name: (None if fresh else each.stored_calibration(store))
                or loops.run(running.calibrate(each, store, fresh))
                for each in chosen
            }
    faults = {each.name: shortfall(each.spec, measured[each.name]) for each in chosen}
    documents = [
        {"judge": name, "ready": not why, "message": why or "", "questions": measured[name].questions}
        for name, why in faults.items()
    ]
    blocks = (block for name, why in faults.items() for block in agreement.blocks(name, measured[name], why))
    show(blocks, output, as_json=documents)
    raise typer.Exit(ExitStatus.NOT_PASSED if any(faults.values()) else ExitStatus.OK)
