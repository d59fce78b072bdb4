"""Commands that show results, from the local store or a cluster's."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from bakeoff.cli.errors import ExitStatus
from bakeoff.cli.options import Format, Full, Model, Namespace, Output, Run, Tag, Variant, reader_for, tagged
from bakeoff.cli.output import say, show, show_json, show_scorecard
from bakeoff_core.errors import InvalidInput

app = typer.Typer()

Limit = Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Show at most this many.")]
ShowFormat = Literal["text", "md", "json", "html", "yaml"]
Offset = Annotated[int, typer.Option(min=0, max=10**9, metavar="N", help="Skip this many first.")]
Metric = Annotated[str | None, typer.Option(metavar="NAME", help="Judge cases by this metric. Default: score.")]


@app.command("list")
def list_runs(
    context: typer.Context,
    prefix: Annotated[str, typer.Argument(metavar="NAME", show_default=False, help="A name, or its start.")] = "",
    tag: Tag = None,
    variant: Variant = None,
    model: Model = None,
    limit: Limit = 20,
    offset: Offset = 0,
    output: Output = Format.TEXT,
    namespace: Namespace = None,
) -> None:
    """List runs, newest first.

    \b
    Examples:
      bakeoff list
      bakeoff list sentiment --model gpt-5.4 --tag v1.4
    """
    from bakeoff.readers import NoStore
    from bakeoff_core.queries.protocol import Filter, Listing, ListRuns
    from bakeoff_views.report import runs

    try:
        with reader_for(context, namespace) as reader:
            listing = reader.ask(ListRuns(prefix, tag, Filter(variant, model), offset, limit))
        nothing = "No runs match."
    except NoStore as absence:
        listing, nothing = Listing([], more=False), str(absence)
    if output == Format.JSON:
        show_json([runs.as_json(each) for each in listing.runs])
    elif listing.runs:
        show([runs.table(listing.runs)], output)
    if not listing.runs:
        say(nothing)
    if listing.more:
        say(f"There are more: add --offset {offset + limit}.")


@app.command("show")
def show_run(
    context: typer.Context,
    run: Run = "",
    tag: Tag = None,
    variant: Variant = None,
    model: Model = None,
    output: Annotated[
        ShowFormat | None, typer.Option("--output", "-o", help="How to print it. Default: text, or html with --to.")
    ] = None,
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the HTML page in this file.")] = None,
    namespace: Namespace = None,
) -> None:
    """Show a run's scorecard, its winner, or a page of charts.

    \b
    Examples:
      bakeoff show
      bakeoff show sentiment@3 --output md
      bakeoff show --output html --to report.html
      bakeoff show --output yaml > best.yaml
    """
    from bakeoff.readers import results_folder
    from bakeoff_core.queries.protocol import Best, Filter, Show
    from bakeoff_core.spec import Scorecard

    if to and output != "html" and (output or to.suffix.lower() not in (".html", ".htm")):
        raise InvalidInput("--to saves the HTML page, as in --to report.html. For another format, redirect with >.")
    query = Show(tagged(run, tag), Filter(variant, model))
    with reader_for(context, namespace) as reader:
        if output == "yaml":
            from bakeoff import winners

            typer.echo(winners.as_yaml(reader.ask(Best(query.run, query.trials))), nl=False)
            return
        shown = reader.ask(query)
        if not to and output != "html":
            card = Scorecard.model_validate_json(shown.scorecard)
            show_scorecard(card, output or "text", shown.trials, shown.proposals)
            return

        from bakeoff import winners
        from bakeoff_views import page

        html = page.render(reader, shown, query.trials, winners.as_yaml)
    if to or sys.stdout.isatty():
        to = to or results_folder(shown.run.name) / f"run-{shown.run.number}.html"
        page.save(html, to)
        say(f"Wrote {to}. It holds cases and outputs, so share it as you would the dataset.")
    else:
        typer.echo(html.encode(), nl=False)


@app.command()
def cases(
    context: typer.Context,
    run: Run = "",
    tag: Tag = None,
    variant: Variant = None,
    model: Model = None,
    metric: Metric = None,
    failing: Annotated[bool, typer.Option("--failing", help="Only results that fall short on a metric.")] = False,
    errors: Annotated[bool, typer.Option("--errors", help="Only errors and missing results, of every Trial.")] = False,
    case: Annotated[str | None, typer.Option(metavar="ID", help="Only this case, of every Trial.")] = None,
    slices: Annotated[
        list[str] | None,
        typer.Option("--slice", metavar="COLUMN=VALUE", help="Only such cases. Repeatable."),
    ] = None,
    class_: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Only cases that have this class, or were given it.")
    ] = None,
    rule: Annotated[
        str | None, typer.Option(metavar="N", help="Only what counts against a gate rule: its number, or words of it.")
    ] = None,
    full: Full = False,
    limit: Limit = 10,
    offset: Offset = 0,
    output: Output = Format.TEXT,
    namespace: Namespace = None,
) -> None:
    """Show outputs, worst first, with errors and reasons.

    Unless others are chosen, they are those of the variant that you changed since the run before, or else of the
    gate's candidate or the best Trial.

    \b
    Examples:
      bakeoff cases
      bakeoff cases sentiment --variant strict --failing
      bakeoff cases --case 3f2a --full
      bakeoff cases --slice language=de --metric accuracy
      bakeoff cases --rule 2
    """
    from bakeoff_core.queries.protocol import Filter, Worst
    from bakeoff_views.report.cases import worst_first

    if errors and failing:
        raise InvalidInput("Choose one of --errors and --failing. The second shows errors too.")
    query = Worst(tagged(run, tag), Filter(variant, model), metric, case=case, offset=offset, limit=limit)
    query.class_, query.rule = class_, rule
    for column, equals, value in (each.partition("=") for each in slices or ()):
        if not equals or column in query.slices:
            raise InvalidInput("Write --slice as COLUMN=VALUE, such as language=de, and once for each column.")
        query.slices[column] = value
    query.only = "errors" if errors else "failing" if failing else "all"
    with reader_for(context, namespace) as reader:
        found = reader.ask(query)
    document = {"experiment": found.run.name, "run": found.run.number, "total": found.total, "rows": found.rows}
    show(worst_first(found, offset, full=full), output, as_json=document)


@app.command()
def diff(
    context: typer.Context,
    before: Annotated[str, typer.Argument(metavar="A", show_default=False, help="A run, TRIAL or RUN/TRIAL.")] = "",
    after: Annotated[str, typer.Argument(metavar="B", show_default=False, help="Likewise. Default: the latest.")] = "",
    variant: Variant = None,
    model: Model = None,
    metric: Metric = None,
    fail_on_regression: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression",
            help="Exit 1 if any case got worse, or many are gone. Run gates with --all-cases to compare them so.",
        ),
    ] = False,
    full: Full = False,
    limit: Annotated[int, typer.Option(min=0, max=1000, metavar="N", help="Fixed and broken cases to show.")] = 3,
    output: Output = Format.TEXT,
    namespace: Namespace = None,
) -> None:
    """Show what changed, what got fixed and what broke.

    It compares two runs, by default the last two, or two Trials.

    \b
    Examples:
      bakeoff diff
      bakeoff diff v1.4 sentiment@7 --fail-on-regression
      bakeoff diff current strict
    """
    from bakeoff_core.queries.protocol import Compare, Filter
    from bakeoff_core.spec.reasons import Phase
    from bakeoff_views.report import comparison

    with reader_for(context, namespace) as reader:
        found = reader.ask(Compare(before, after, Filter(variant, model), metric, limit))
    show(comparison.blocks(found, full=full), output, as_json=found)
    if not fail_on_regression:
        return
    if found.after.phase != Phase.SUCCEEDED or found.before.phase != Phase.SUCCEEDED:
        say("A run did not finish, so a regression cannot be ruled out.")
        raise typer.Exit(ExitStatus.UNFINISHED)
    if any(pair.direction is None for pair in found.pairs):
        say(f"Nothing says which way {metric} improves. Give a gate rule on it `better: higher` or `better: lower`.")
    elif found.regressed:
        say("Some cases got worse.")
    elif not found.compared:
        say("No case can be compared, so nothing is shown to hold.")
    elif found.stopped_early:
        say("The runs reached different cases, so a regression cannot be ruled out. Run both with --all-cases.")
    elif found.thinned:
        say("Over a fifth of the earlier cases are gone, so they may have broken. `dataset.id` follows edited ones.")
    else:
        return
    raise typer.Exit(ExitStatus.NOT_PASSED)
