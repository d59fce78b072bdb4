"""Commands that take manifests."""

from pathlib import Path
from typing import Annotated

import typer

from bakeoff.cli.options import AllCases, Files, Format, Output, Overrides, Tags, Variants
from bakeoff.cli.output import stdout_kept_clean

app = typer.Typer()


@app.command()
def run(
    files: Files,
    overrides: Overrides = None,
    variants: Variants = None,
    tags: Tags = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Measure afresh, reusing nothing.")] = False,
    all_cases: AllCases = False,
    output: Output = Format.TEXT,
    save_to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where results.md goes. Default: .bakeoff/results/NAME.")
    ] = None,
) -> None:
    """Run Experiments here, with no cluster.

    After Ctrl-C, the same command goes on from where it stopped.

    \b
    Examples:
      bakeoff run experiment.yaml
      bakeoff run experiment.yaml --set dataset.limit=50 --variant strict
      bakeoff run experiment.yaml judge.yaml --tag v1.4 --output json
    """
    from bakeoff.cli import running
    from bakeoff.local import loading

    with loading.load(
        files, overrides or (), variants or (), tags=tags or (), fresh=fresh, all_cases=all_cases
    ) as work:
        raise typer.Exit(running.run_all(work, output, save_to))


@app.command()
def validate(files: Files, overrides: Overrides = None, variants: Variants = None) -> None:
    """Check manifests and their data, with no model call.

    \b
    Example:
      bakeoff validate experiment.yaml judge.yaml
    """
    from bakeoff.local import loading
    from bakeoff_core.spec.resolve import declared_points
    from bakeoff_core.wording import count

    with loading.load(files, overrides or (), variants or ()) as work:
        for name, judge in work.judges.items():
            labels = f", {count(judge.check(), 'label')}" if judge.spec.calibration else ""
            typer.echo(f"Judge {name} is valid: {count(len(judge.spec.questions), 'question')}{labels}.")
        for source in work.experiments:
            spec = source.local_run.experiment.spec
            with stdout_kept_clean():
                size = source.check()
            parts = [
                "live traffic" if spec.dataset.traffic else count(size, "case"),
                count(sum(1 for _ in declared_points(spec)), "Trial") + (" and a search" if spec.search else ""),
                count(len(spec.metrics), "metric"),
            ]
            typer.echo(f"Experiment {source.name} is valid: {', '.join(parts)}.")
