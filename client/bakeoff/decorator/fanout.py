"""Runs several configs at once. The first has the arguments themselves, and each other a copy."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

from bakeoff.decorator.branches import Arm, Branch
from bakeoff.decorator.copies import Arguments, own_copy
from bakeoff.decorator.threads import Fork


def _others(arms: Sequence[Arm], arguments: Arguments, shared: Collection[str]) -> list[tuple[Arm, Arguments]]:
    return [(arm, own_copy(arguments, shared)) for arm in arms[1:]]


def together(arms: Sequence[Arm], arguments: Arguments, shared: Collection[str]) -> list[Branch[Any]]:
    """The first runs on this thread."""
    forks = [Fork(arm.run, copy) for arm, copy in _others(arms, arguments, shared)]
    branches = [_uninterrupted(arms[0].run(arguments))]
    return branches + [_uninterrupted(fork.join()) for fork in forks]


def _uninterrupted(branch: Branch[Any]) -> Branch[Any]:
    if isinstance(branch.exception, KeyboardInterrupt):
        raise branch.exception
    return branch


async def atogether(
    arms: Sequence[Arm],
    arguments: Arguments,
    shared: Collection[str],
    run: Callable[[Arm, Arguments], Awaitable[Branch[Any]]] = Arm.arun,
) -> list[Branch[Any]]:
    """Each has a task of its own, so that none can swallow the caller's cancellation."""
    others = _others(arms, arguments, shared)
    return await asyncio.gather(run(arms[0], arguments), *(run(arm, copy) for arm, copy in others))
