"""The one place where an error becomes a message and an exit status."""

import os
import sys
import traceback
from enum import IntEnum
from typing import Any

import typer
from typer.core import TyperGroup

from bakeoff_core.errors import InvalidInput


class ExitStatus(IntEnum):
    OK = 0
    NOT_PASSED = 1
    INVALID = 2
    UNFINISHED = 3


class ExplainingGroup(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (typer.Exit, typer.TyperException):
            raise
        except (Exception, KeyboardInterrupt) as error:
            raise typer.Exit(report(error)) from None


def reason_for(error: BaseException) -> tuple[str, str] | None:
    """The reason and the message of an error that is no fault of bakeoff's."""
    from bakeoff_core.spec.reasons import Reason

    if isinstance(error, KeyboardInterrupt | EOFError | typer.Abort):
        return Reason.INTERRUPTED, "Interrupted."
    if isinstance(error, InvalidInput):
        return Reason.INVALID_SPEC, str(error)
    if isinstance(error, OSError):
        return Reason.SYSTEM_ERROR, f"{error.filename}: {error.strerror}." if error.filename else str(error)

    from bakeoff_core.store import StoreError
    from bakeoff_llm.faults import Fatal, Unavailable

    if isinstance(error, StoreError | Fatal):
        return error.reason, str(error)
    return ("Unavailable", str(error)) if isinstance(error, Unavailable) else None


def report(error: BaseException) -> ExitStatus:
    """Says what went wrong, on standard error."""
    from bakeoff_core.spec.reasons import Reason
    from bakeoff_views.report.blocks import printable

    if isinstance(error, BrokenPipeError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit would fail again.
    elif known := reason_for(error):
        reason, message = known
        typer.echo(printable(message if reason == Reason.INTERRUPTED else f"Error: {message}"), err=True)
    else:
        # Python's own status for a crash is 1, which a pipeline would read as a verdict.
        typer.echo(printable("".join(traceback.format_exception(error))) + "This is a fault in bakeoff.", err=True)
    return ExitStatus.INVALID if isinstance(error, InvalidInput) else ExitStatus.UNFINISHED
