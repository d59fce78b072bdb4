"""Keeps Python's garbage collector from walking modules and rows that all stay alive."""

import atexit
import gc


def hold_back() -> None:
    """For a command's start. The threshold is above all that imports make."""
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)  # Or Python would search them all for cycles again as it ends.


def resume() -> None:
    """For a command that goes on working, and whose cycles may hold whole requests."""
    gc.freeze()
    gc.set_threshold(40_000)  # Above what one report's tasks and results come to, as those hold no cycles.
