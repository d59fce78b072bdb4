"""What commands print. Results go to standard output, and everything else to standard error."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import typer

from bakeoff.cli.errors import ExitStatus

if TYPE_CHECKING:  # --help imports this module, so it imports what is heavy only on use.
    from bakeoff_core.queries.protocol import Proposals
    from bakeoff_core.spec import Scorecard
    from bakeoff_views.report.blocks import Block


def exit_status(card: "Scorecard") -> int:
    from bakeoff_core.spec.reasons import Phase

    if card.phase != Phase.SUCCEEDED:
        return ExitStatus.UNFINISHED
    return ExitStatus.OK if card.ready else ExitStatus.NOT_PASSED


def show(blocks: "Iterable[Block]", output_format: str = "text", *, as_json: Any = None) -> None:
    """The format is text or md, or json for a result that has that form too."""
    if output_format == "json":
        show_json(as_json)
    elif output_format == "md":
        from bakeoff_views.report import markdown

        typer.echo(markdown.draw(blocks), nl=False)
    else:
        from bakeoff_views.report import terminal

        terminal.draw(blocks)


def show_scorecard(
    card: "Scorecard", output_format: str, only: Sequence[str] | None = None, proposals: "Proposals | None" = None
) -> None:
    """`only` names the Trials to show."""
    from bakeoff_views.report import scorecard

    if output_format != "json":
        show(scorecard.blocks(card, only, proposals), output_format)
        return
    results = [result for result in card.results if only is None or result.name in only]
    show_json(card.model_copy(update={"results": results}).model_dump(mode="json"))


def show_json(value: Any) -> None:
    import msgspec

    # In ASCII, so that no text in it can steer a terminal.
    typer.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def show_documents(documents: Sequence[Any], experiments: int) -> None:
    """One Experiment's JSON stands alone, and those of several are a list."""
    show_json(documents if experiments > 1 else documents[0])


def say(message: str) -> None:
    from bakeoff_views.report.blocks import printable

    typer.echo(printable(message), err=True)


@contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """Meanwhile, whatever libraries, users' code and their child processes print goes to standard error."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
