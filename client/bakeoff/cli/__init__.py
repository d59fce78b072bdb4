"""The command line. Command modules import nothing heavy at the top, so that --help is quick."""

import os
import signal
import sys
from importlib import import_module

import typer

from bakeoff.cli import collector
from bakeoff.cli.errors import ExplainingGroup
from bakeoff.cli.options import KUBECTL

app = typer.Typer(
    cls=ExplainingGroup,
    help="Find out which prompt, model or configuration should ship, and how sure that is.",
    epilog="Exit status: 0 finished and passed, 1 gate failed or inconclusive, 2 invalid input, 3 could not finish.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# In the order of --help.
for _group in ("authoring", "checking", "run", "result", "history", "ui", "store", "judge", "cluster", "gateway"):
    app.add_typer(import_module(f"bakeoff.cli.{_group}_commands").app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"bakeoff {version('bakeoff')}")
        raise typer.Exit


@app.callback()
def _options(
    _: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    pass


def main() -> None:
    _start("bakeoff", None)


def kubectl_main() -> None:
    """As `kubectl bakeoff`, which reads the cluster's store."""
    _start("kubectl-bakeoff", KUBECTL)


def _start(name: str, caller: str | None) -> None:
    # SIGTERM takes the path of Ctrl-C, which asyncio turns into an orderly cancellation.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Or importing NumPy sets a thread spinning on every core.
    # Typer builds every command that it has before it runs one, so it keeps only the group of the one that is named.
    if named := [group for group in app.registered_groups if _has_command(group.typer_instance, sys.argv[1:2])]:
        app.registered_groups = named
    with collector.held_back():
        app(prog_name=name, obj=caller)


def _has_command(group: typer.Typer | None, names: list[str]) -> bool:
    commands = group.registered_commands if group else []
    return any((each.name or getattr(each.callback, "__name__", None)) in names for each in commands)
