"""Commands that run Experiments in a cluster, through kubectl."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bakeoff.cli.errors import ExitStatus
from bakeoff.cli.options import Files, Format, Output, Overrides, Tags, seconds_in
from bakeoff.cli.output import exit_status, say, show_documents, show_scorecard, stdout_kept_clean
from bakeoff_core.errors import InvalidInput

if TYPE_CHECKING:
    from bakeoff.cluster.kubectl import Kubectl
    from bakeoff_core.spec import Scorecard
    from bakeoff_core.spec.base import Json

app = typer.Typer()


def _seconds(text: str) -> float:
    return seconds_in(f"{text}s" if text.isdecimal() else text, "--timeout")


_TIMEOUT = "6h"
Name = Annotated[str, typer.Argument(metavar="NAME", help="The Experiment.")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's.")]
Include = Annotated[list[str] | None, typer.Option(metavar="PATTERN", help="Pack these files too. May be repeated.")]
Exclude = Annotated[list[str] | None, typer.Option(metavar="PATTERN", help="Do not pack these. May be repeated.")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow it to the verdict, as `bakeoff wait` does.")]
Timeout = Annotated[str, typer.Option(metavar="TIME", help="How long to wait.")]


@app.command()
def render(
    files: Files, overrides: Overrides = None, tags: Tags = None, include: Include = None, exclude: Exclude = None
) -> None:
    """Print manifests with their local files packed into ConfigMaps.

    \b
    Example:
      bakeoff render experiment.yaml | kubectl apply --server-side -f -
    """
    from bakeoff_core import kubeyaml

    typer.echo(kubeyaml.dump_all(_rendered(files, overrides, tags, include, exclude)).encode(), nl=False)


@app.command()
def apply(
    files: Files,
    namespace: Namespace = None,
    overrides: Overrides = None,
    tags: Tags = None,
    include: Include = None,
    exclude: Exclude = None,
    then_wait: Wait = False,
    timeout: Timeout = _TIMEOUT,
    output: Output = Format.TEXT,
) -> None:
    """Submit manifests and their local files to a cluster.

    \b
    Example:
      bakeoff apply experiment.yaml judge.yaml -n evals --tag v1.4 --wait
    """
    from bakeoff.cluster import submitting
    from bakeoff.cluster.kubectl import Kubectl
    from bakeoff_core.spec.base import API_VERSION

    seconds = _seconds(timeout)
    _require_wait(then_wait, timeout, output)
    objects = _rendered(files, overrides, tags, include, exclude)
    if then_wait and not any(each["kind"] == "Experiment" for each in objects):
        raise InvalidInput("--wait: these files hold no Experiment to wait for.")
    experiments = []
    for each in submitting.apply(Kubectl(namespace), objects):
        if each["apiVersion"] == API_VERSION:
            name, home = each["metadata"]["name"], each["metadata"]["namespace"]
            say(f"Applied the {each['kind']} {name} in {home}.")
            if each["kind"] == "Experiment":
                experiments.append((Kubectl(home), name))
    if then_wait:
        _follow(experiments, seconds, output)
    for kubectl, name in experiments:
        say(f"Follow it with: bakeoff wait {name} -n {kubectl.namespace}")


@app.command()
def wait(name: Name, namespace: Namespace = None, timeout: Timeout = _TIMEOUT, output: Output = Format.TEXT) -> None:
    """Follow an Experiment in a cluster to its verdict.

    \b
    Example:
      bakeoff wait sentiment -n evals --timeout 30m --output md > results.md
    """
    from bakeoff.cluster.kubectl import Kubectl

    _follow([(Kubectl(namespace), name)], _seconds(timeout), output)


@app.command()
def rerun(
    name: Name,
    namespace: Namespace = None,
    keep: Annotated[bool, typer.Option("--keep", help="Reuse what still stands, and pay only for the rest.")] = False,
    then_wait: Wait = False,
    timeout: Timeout = _TIMEOUT,
    output: Output = Format.TEXT,
) -> None:
    """Measure an Experiment in a cluster afresh.

    \b
    Examples:
      bakeoff rerun sentiment -n evals --wait
      bakeoff rerun sentiment -n evals --keep
    """
    from bakeoff.cluster import submitting
    from bakeoff.cluster.kubectl import Kubectl

    kubectl, seconds = Kubectl(namespace), _seconds(timeout)
    _require_wait(then_wait, timeout, output)
    submitting.ask_for_run(kubectl, submitting.find(kubectl, name), keep=keep)
    say(f"Asked for a new run of {name}.")
    if then_wait:
        _follow([(kubectl, name)], seconds, output)


def _require_wait(then_wait: bool, timeout: str, output: Format) -> None:
    if not then_wait and (timeout, output) != (_TIMEOUT, Format.TEXT):
        raise InvalidInput("--timeout and --output go with --wait. Add it, or leave them out.")


def _rendered(
    files: Sequence[Path],
    overrides: list[str] | None,
    tags: list[str] | None,
    include: list[str] | None,
    exclude: list[str] | None,
) -> "list[Json]":
    from bakeoff.cluster import packing, rendering

    with stdout_kept_clean():
        rendered = rendering.render(files, overrides or (), tags or (), packing.Choice(include or (), exclude or ()))
    for note in rendered.notes:
        say(note)
    return rendered.objects


def _follow(experiments: "Sequence[tuple[Kubectl, str]]", seconds: float, output: Format) -> None:
    """Exits with the worst status."""
    from bakeoff_core.spec.reasons import Reason

    start, cards = time.monotonic(), []
    for kubectl, name in experiments:
        card = _watched(kubectl, name, max(seconds - round(time.monotonic() - start), 0))
        cards.append(card)
        if output != Format.JSON:
            show_scorecard(card, output)
        elif not card.ready:
            say(f"{name}: {card.message or f'the gate is {card.verdict}.'}")
    if output == Format.JSON:
        show_documents([card.model_dump(mode="json") for card in cards], len(experiments))
    statuses = [ExitStatus.INVALID if card.reason == Reason.INVALID_SPEC else exit_status(card) for card in cards]
    raise typer.Exit(max(statuses))


def _watched(kubectl: "Kubectl", name: str, seconds: float) -> "Scorecard":
    from bakeoff.cli.progress import ProgressDisplay
    from bakeoff.cluster import waiting

    told: set[str] = set()

    def watch(card: "Scorecard") -> None:
        display.update(card.progress, card.message)
        # A log gets one line for each thing that is waited for.
        if not (display.visible or card.reason in told):
            told.add(card.reason)
            say(f"{name}: {card.message or card.reason}")

    with ProgressDisplay(name) as display:
        return waiting.wait(kubectl, name, seconds, watch)
