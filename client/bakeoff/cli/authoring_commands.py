"""Commands that help to write an Experiment."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from bakeoff.cli.options import Format, Output
from bakeoff.cli.output import say, show, show_json
from bakeoff_core.errors import InvalidInput

app = typer.Typer()

_PRINTED = Path("-")

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A CSV, TSV, JSON, JSONL, YAML, Parquet or xlsx file, or one in gzip.")
]
Expected = Annotated[str | None, typer.Option(metavar="COLUMN", help="The right answers. Default: a guess.")]
Columns = Annotated[str | None, typer.Option(metavar="A,B", help="The columns' names, for a file with no header.")]
Rows = Annotated[str | None, typer.Option(metavar="PATH", help="Where JSON has its rows, as data.paragraphs.qas.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet, in a workbook that has several.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="For text that is not UTF-8, as windows-1252.")]
Model = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="As openai/gpt-5.4-mini or ollama/llama3.2. Default: BAKEOFF_MODEL."),
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="Your own server, as http://localhost:8000/v1.")]
To = Annotated[Path, typer.Option(metavar="FILE", help="Where the manifest goes; - prints it.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to put them.")] = Path(),
    force: Force = False,
) -> None:
    """Write a Python app, a dataset and a manifest that run at once.

    \b
    Example:
      bakeoff init demo && bakeoff run demo/experiment.yaml
    """
    from importlib.resources import files

    from bakeoff.authoring import writing

    starter = files("bakeoff.authoring") / "starter"
    names = ("app.py", "cases.csv", "experiment.yaml")
    contents = {folder / name: (starter / name).read_text("utf-8") for name in names}
    manifest = folder / "experiment.yaml"
    contents[manifest] = writing.SCHEMA_LINE + contents[manifest]
    if not force:
        writing.require_absent(contents, "Name a new folder, as in `bakeoff init demo`")
    writing.save(contents, force=force)
    _announce(contents, manifest)


@app.command()
def profile(
    data: Data,
    expected: Expected = None,
    columns: Columns = None,
    rows: Rows = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    output: Output = Format.TEXT,
) -> None:
    """Describe a dataset's columns, labels and faulty rows.

    \b
    Example:
      bakeoff profile tickets.csv
    """
    from bakeoff.authoring import profiling, reading

    source = reading.source_of(data, columns, rows=rows, sheet=sheet, encoding=encoding)
    _, table, notes, malformed = reading.read(source, lambda column: column == expected, lenient=True)
    for note in notes:
        say(f"- {note}")
    found = profiling.profile(table, expected, malformed=malformed)
    show(profiling.blocks(found), output, as_json=found)


@app.command()
def plan(
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="Its text or its file. {column} is filled in.")],
    data: Data,
    model: Model = None,
    base_url: BaseUrl = None,
    expected: Expected = None,
    columns: Columns = None,
    rows: Rows = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    checks: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own checks, to choose from.")] = None,
    no_llm: Annotated[bool, typer.Option("--no-llm", help="Use rules alone, and call no model.")] = False,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Default: the data file's.")] = None,
    to: To = Path("experiment.yaml"),
    force: Force = False,
) -> None:
    """Draft an Experiment from a prompt and a dataset.

    Where the data calls for a Judge, or there are checks to choose from, the model is asked once. It is sent the
    prompt and three rows.

    \b
    Examples:
      bakeoff plan "Positive or negative? {review}" reviews.csv --model ollama/llama3.2
      bakeoff plan prompt.txt tickets.xlsx --expected team --no-llm
    """
    from bakeoff.authoring import models, planning, reading
    from bakeoff.environment import dotenv_applied

    _require_room(to, force)
    with dotenv_applied(to.parent):
        settings = models.chosen_model(model, base_url)
        source = reading.source_of(data, columns, rows=rows, sheet=sheet, encoding=encoding)
        request = planning.PlanRequest(prompt, source, to.parent, settings, expected, checks, name, not no_llm)
        manifest, notes = planning.Drafter(request).draft()
    _deliver(manifest, notes, to, force)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A promptfoo config or test CSV, or an ExperimentSet.")],
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="For a test CSV: a prompt, or its file.")] = None,
    run_code: Annotated[bool, typer.Option("--run-code", help="Call Python functions that generate tests.")] = False,
    model: Model = None,
    base_url: BaseUrl = None,
    to: To = _PRINTED,
    force: Force = False,
) -> None:
    """Convert a promptfoo or pySunshower file.

    Whatever cannot be converted is named, on standard error and at the top of the manifest. --model is for a file that
    names none, and for grading rubrics.

    \b
    Examples:
      bakeoff import promptfooconfig.yaml > experiment.yaml
      bakeoff import tests.csv --prompt "Translate into {{language}}: {{body}}" --to experiment.yaml
    """
    from bakeoff.authoring import models
    from bakeoff.environment import dotenv_applied
    from bakeoff.importing.converting import convert

    _require_room(to, force)
    with dotenv_applied(to.parent):
        manifest, notes = convert(file, prompt, models.chosen_model(model, base_url), to.parent, run_code)
    _deliver(manifest, notes, to, force)


@app.command()
def schema() -> None:
    """Print the JSON Schema of manifests, for editors.

    `init` and `plan` save it beside the manifest, and name it on the first line, where YAML editors look.

    \b
    Example:
      bakeoff schema > bakeoff.schema.json
    """
    from bakeoff_core.crds import json_schema

    show_json(json_schema())


def _require_room(to: Path, force: bool) -> None:
    from bakeoff.authoring import writing

    if to == _PRINTED and force:
        raise InvalidInput("--force replaces a file, but the manifest is printed. Name a file with --to.")
    if to != _PRINTED and not force:
        writing.require_absent([to], "Name another file with --to")


def _deliver(manifest: str, notes: Iterable[str], to: Path, force: bool) -> None:
    from bakeoff.authoring import writing

    for note in notes:
        say(f"- {note}")
    if to == _PRINTED:
        typer.echo(manifest.encode(), nl=False)
    else:
        writing.save({to: writing.SCHEMA_LINE + manifest}, force=force)
        _announce([to], to)


def _announce(written: Iterable[Path], manifest: Path) -> None:
    path = shlex.quote(str(manifest))
    say(f"Wrote {', '.join(map(str, written))}. Next:")
    say(f"  bakeoff estimate {path}\n  bakeoff run {path}\nThen edit it, run again, and see `bakeoff diff`.")
