"""Commands that check before anything is spent."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from bakeoff.cli.errors import ExitStatus
from bakeoff.cli.options import KUBECTL, AllCases, Files, Format, Output, Overrides, Variants
from bakeoff.cli.output import show, show_documents, stdout_kept_clean
from bakeoff_core.errors import InvalidInput

app = typer.Typer()


@app.command()
def estimate(
    files: Files,
    overrides: Overrides = None,
    variants: Variants = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="As if nothing could be reused.")] = False,
    all_cases: AllCases = False,
    output: Output = Format.TEXT,
) -> None:
    """Say what a run would spend and can decide, with no model call.

    \b
    Examples:
      bakeoff estimate experiment.yaml
      bakeoff estimate experiment.yaml --set dataset.limit=200 --output json
    """
    from bakeoff import estimating
    from bakeoff.estimating import report
    from bakeoff.local import loading
    from bakeoff.readers import LocalReader, NoStore, open_reader

    loaded = loading.load(files, overrides or (), variants or (), fresh=fresh, all_cases=all_cases)
    with loaded as work, ExitStack() as stack:
        if not work.experiments:
            raise InvalidInput("These files hold no Experiment.")
        reader = None
        with suppress(NoStore):
            reader = stack.enter_context(open_reader())
        store = reader.store if isinstance(reader, LocalReader) else None
        with stdout_kept_clean():
            found = [estimating.estimate(source, store) for source in work.experiments]
    if output == Format.JSON:
        show_documents(list(map(report.as_json, found)), len(found))
    else:
        show((block for each in found for block in report.blocks(each)), output)


@app.command()
def doctor(
    context: typer.Context,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE...]", help="Default: experiment.yaml, if it is here.")
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Ask no server.")] = False,
    cluster: Annotated[bool, typer.Option("--cluster", help="Check kubectl's current cluster too.")] = False,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Check the cluster, in this namespace.")
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Check models, keys, prices, data, the store and the cluster.

    Each fault comes with its fix, and makes the exit status 2. Nothing is spent.

    \b
    Examples:
      bakeoff doctor experiment.yaml
      bakeoff doctor --offline
    """
    from bakeoff.doctor import examine
    from bakeoff_core.wording import count
    from bakeoff_views.report.blocks import Paragraph, Table

    if offline and (cluster or namespace is not None):
        raise InvalidInput("--offline asks no server, so it cannot check a cluster. Leave out one of the two.")
    files = files or list(Path().glob("experiment.yaml"))
    cluster = cluster or namespace is not None or context.obj == KUBECTL
    with stdout_kept_clean():
        findings = examine(files, offline=offline, cluster=cluster, namespace=namespace)
    faults = sum(each.state == "fault" for each in findings)
    table = Table(["", "what", "finding"], [[each.state, each.subject, each.message] for each in findings], (1, 2))
    summary = Paragraph(f"{count(faults, 'fault')}.", "bad") if faults else Paragraph("No fault.", "good")
    show([table, summary], output, as_json=findings)
    raise typer.Exit(ExitStatus.INVALID if faults else ExitStatus.OK)


@app.command()
def metrics(
    name: Annotated[str | None, typer.Argument(metavar="[CHECK]", help="Only this check.")] = None,
    output: Output = Format.TEXT,
) -> None:
    """List every check, with its settings.

    \b
    Examples:
      bakeoff metrics
      bakeoff metrics contains
    """
    from bakeoff.authoring import catalogue

    show(catalogue.blocks(name), output, as_json=catalogue.checks(name))
