"""Runs the other configs once the caller has its answer, within a bound."""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from typing import Any

from bakeoff.decorator import threads
from bakeoff.decorator.branches import Arm, Branch
from bakeoff.decorator.configs import IMMUTABLE

Arguments = dict[str, Any]
Report = Callable[[list[Branch[Any]]], None]

_log = logging.getLogger("bakeoff")


def own_copy(arguments: Arguments, shared: Collection[str]) -> Arguments:
    copies, seen = {}, dict[int, Any]()
    for name, value in arguments.items():
        try:
            copies[name] = value if type(value) in IMMUTABLE or name in shared else deepcopy(value, seen)
        except Exception:
            kind = type(value).__name__
            raise TypeError(f"`{name}`, a {kind}, cannot be copied for another branch. List it in `shared`.") from None
    return copies


def together(arms: Sequence[Arm], arguments: Arguments, shared: Collection[str]) -> list[Branch[Any]]:
    """The first runs on this thread with the arguments themselves, and each other on its own with a copy."""
    copies = [own_copy(arguments, shared) for _ in arms[1:]]
    others = [threads.start(arm.run, copy) for arm, copy in zip(arms[1:], copies, strict=True)]
    first = arms[0].run(arguments)
    if isinstance(first.exception, KeyboardInterrupt):
        raise first.exception
    return [first, *(future.result() for future in others)]


async def atogether(
    arms: Sequence[Arm], arguments: Arguments, shared: Collection[str], timeout: float | None = None
) -> list[Branch[Any]]:
    async def timed(arm: Arm, own: Arguments) -> Branch[Any]:
        async with asyncio.timeout(timeout) as deadline:
            branch = await arm.arun(own)
        if deadline.expired() and isinstance(branch.exception, asyncio.CancelledError):
            branch.exception = TimeoutError(f"{arm.id} took over {timeout} s")
        return branch

    copies = [arguments, *(own_copy(arguments, shared) for _ in arms[1:])]
    return await asyncio.gather(*map(timed, arms, copies))


class Shadows:
    """Nothing here waits for a shadow or raises, so the caller can use it with no guard."""

    def __init__(self, name: str, arms: Sequence[Arm], shared: Collection[str], bound: int, timeout: float) -> None:
        self._name, self._arms, self._shared, self._bound, self._timeout = name, arms, shared, bound, timeout
        self.reset()

    def reset(self) -> None:
        self.counts: Counter[str] = Counter()
        self._held = 0
        self._changed = threading.Condition()
        self._running: set[Any] = set()  # A loop holds its tasks only weakly.

    def reserve(self, arguments: Arguments) -> Arguments | None:
        """Room for one call's shadows, and their arguments. `start` or `release` must follow."""
        with self._changed:
            room = self._held < self._bound
            self._held += room
        if not room:
            self._count("unshadowed.busy", f"{self._bound} calls are being shadowed, which is `max_shadowed`.")
            return None
        try:
            return own_copy(arguments, self._shared)
        except TypeError as error:
            self.release("unshadowed.uncopyable", str(error))
            return None

    def start(self, arguments: Arguments, report: Report, where: str) -> None:
        """`where` is threads, this loop or own loop. `report` is given their branches, on a thread."""

        def gathered() -> Any:
            return atogether(self._arms, arguments, self._shared, self._timeout)

        async def on_this_loop() -> None:
            await asyncio.wrap_future(threads.start(report, await gathered()))

        work: Any
        try:
            if where == "this loop":
                work = asyncio.get_running_loop().create_task(on_this_loop())
            elif where == "own loop":
                work = threads.start(lambda: report(asyncio.run(gathered())))
            else:
                work = threads.start(lambda: report(together(self._arms, arguments, self._shared)))
        except RuntimeError as error:  # No thread is left, or the loop is not asyncio's.
            self.release("unshadowed.unstarted", str(error))
            return
        self._running.add(work)
        work.add_done_callback(self._ended)

    def _ended(self, work: Any) -> None:
        self._running.discard(work)
        if work.cancelled():
            self.release("unshadowed.cancelled")
        elif (error := work.exception()) is not None:
            self.release("unreported", f"Reporting its shadows raised {type(error).__name__}.")
        else:
            self.release("shadowed")

    def release(self, outcome: str, warning: str | None = None) -> None:
        self._count(outcome, warning)
        with self._changed:
            self._held -= 1
            self._changed.notify_all()

    def _count(self, outcome: str, warning: str | None) -> None:
        with self._changed:
            self.counts[outcome] += 1
            first = self.counts[outcome] == 1
        if first and warning:
            _log.warning("%s: %s Callers are not affected; stats() counts it as %s.", self._name, warning, outcome)

    def wait(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._held, timeout)
