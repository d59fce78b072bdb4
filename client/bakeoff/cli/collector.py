"""Keeps Python's garbage collector from walking modules and rows that all stay alive."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def held_back() -> Iterator[None]:
    """Around a command. The threshold is above all that imports make, and nothing is freed as the process ends."""
    status = None

    @atexit.register  # It runs once threads have ended, and after the handlers that the command registers.
    def exit_at_once() -> None:
        if isinstance(status, int):
            with suppress(OSError, ValueError, AttributeError):  # A stream is closed, which Python's own exit reports.
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    gc.set_threshold(400_000)
    try:
        yield
    except SystemExit as end:
        status = end.code
        raise


def resume() -> None:
    """For a command that goes on working, and whose cycles may hold whole requests."""
    gc.freeze()
    gc.set_threshold(40_000)  # Above what one report's tasks and results come to, as those hold no cycles.
