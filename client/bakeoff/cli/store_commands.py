"""Commands that copy results out of a store, or remove them."""

from pathlib import Path
from typing import Annotated

import typer

from bakeoff.cli.options import Model, Namespace, Run, Tag, Variant, reader_for, seconds_in, tagged
from bakeoff.cli.output import say
from bakeoff_core.errors import InvalidInput

app = typer.Typer()


@app.command()
def export(
    context: typer.Context,
    run: Run = "",
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv, .jsonl or .parquet file. Default: standard output.")
    ] = None,
    file_format: Annotated[
        str | None, typer.Option("--format", metavar="csv|jsonl|parquet", help="Default: as --to ends, or jsonl.")
    ] = None,
    dataset: Annotated[bool, typer.Option("--dataset", help="The cases or captured traffic, without results.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    tag: Tag = None,
    variant: Variant = None,
    model: Model = None,
    namespace: Namespace = None,
) -> None:
    """Write results or cases as CSV, JSONL or Parquet.

    \b
    Examples:
      bakeoff export sentiment --to results.csv
      bakeoff export checkout-shadow -n shop --dataset --to traffic.jsonl
    """
    from bakeoff import exporting
    from bakeoff_core.queries.protocol import Filter
    from bakeoff_core.wording import count

    if dataset and Filter(variant, model):
        raise InvalidInput("--dataset writes the cases, which all Trials share. Leave out --variant and --model.")
    if force and not to:
        raise InvalidInput("--force replaces the file that --to names. Add --to, or leave out --force.")
    chosen = exporting.format_of(to, file_format)
    if to and to.exists() and not force:
        raise InvalidInput(f"{to} exists. Name another file, or replace it with --force.")
    with reader_for(context, namespace) as reader:
        run = tagged(run, tag)
        sheet = exporting.dataset(reader, run) if dataset else exporting.results(reader, run, Filter(variant, model))
        exporting.write(sheet, chosen, to)
    if to:
        say(f"Wrote {count(sheet.written, 'row')} to {to}.")
    if sheet.guarded:
        say(f"An apostrophe now starts {count(sheet.guarded, 'cell')} that a spreadsheet would run. JSONL is exact.")


@app.command()
def prune(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="One Experiment. Default: all.")] = None,
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Runs that ended before, as 30d.")] = None,
    keep: Annotated[int | None, typer.Option(min=0, max=10**9, metavar="N", help="Spare each one's newest N.")] = None,
    everything: Annotated[
        bool, typer.Option("--everything", help="Also tagged runs, and the latest and last passed.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before --everything.")] = False,
    namespace: Namespace = None,
) -> None:
    """Remove old runs and their evidence.

    Unfinished and tagged runs stay, as do each Experiment's latest, last finished and last passed run (in a
    cluster, while it exists).

    \b
    Examples:
      bakeoff prune --older-than 30d --dry-run
      bakeoff prune sentiment --keep 5
    """
    from msgspec.structs import replace

    from bakeoff_core.queries.protocol import Prune
    from bakeoff_core.queries.references import reference_to
    from bakeoff_core.wording import count, some

    if older_than is None and keep is None and not everything:
        raise InvalidInput("Say what to remove: --older-than 30d, --keep 5 or --everything.")
    seconds = None if older_than is None else seconds_in(older_than, "--older-than")
    query = Prune(name, seconds, keep, everything, dry_run)
    with reader_for(context, namespace) as reader:
        if everything and not (dry_run or yes) and (doomed := reader.ask(replace(query, dry_run=True))):
            typer.confirm(f"Remove {count(len(doomed), 'run')} for good?", abort=True, err=True)
        removed = reader.ask(query)
    names = f": {some([reference_to(run) for run in removed], 20)}" if removed else ""
    typer.echo(f"{'Would remove' if dry_run else 'Removed'} {count(len(removed), 'run')}{names}.")


@app.command("copy-store")
def copy_store(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A store's folder, or a postgresql:// URL.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="A new folder, or the URL of an empty database.")],
) -> None:
    """Copy a whole store between SQLite and PostgreSQL.

    It copies the store as it is at one moment, so stop whatever writes to it first. PGPASSWORD keeps a password off
    the command line.

    \b
    Examples:
      bakeoff copy-store .bakeoff postgresql://bakeoff@db.example.com/evidence
      bakeoff copy-store postgresql://bakeoff@db.example.com/evidence backup
    """
    from bakeoff_core.queries import copying

    typer.echo(copying.summary(copying.copy(source, target)))
