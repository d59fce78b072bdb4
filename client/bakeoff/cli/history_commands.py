"""The command that follows an Experiment over its runs."""

from typing import Annotated

import typer

from bakeoff.cli.options import Format, Model, Namespace, Output, Variant, reader_for
from bakeoff.cli.output import say, show
from bakeoff.cli.result_commands import Limit, Offset

app = typer.Typer()


@app.command()
def history(
    context: typer.Context,
    name: Annotated[
        str, typer.Argument(metavar="NAME", show_default=False, help="An Experiment. Default: the one that ran last.")
    ] = "",
    variant: Variant = None,
    model: Model = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the one that ranks Trials.")] = None,
    limit: Limit = 20,
    offset: Offset = 0,
    output: Output = Format.TEXT,
    namespace: Namespace = None,
) -> None:
    """Show each Trial's figure over the runs, with what changed.

    \b
    Examples:
      bakeoff history sentiment
      bakeoff history sentiment --variant strict --metric latency
    """
    from bakeoff_core.queries.protocol import Filter, ReadHistory
    from bakeoff_views.report.history import as_json, blocks

    with reader_for(context, namespace) as reader:
        found = reader.ask(ReadHistory(name, Filter(variant, model), metric, offset, limit))
    show(blocks(found), output, as_json=as_json(found))
    if found.more:
        say(f"There are earlier runs: add --offset {offset + limit}.")
