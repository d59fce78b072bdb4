"""Runs several configs at once. The first has the arguments themselves, and each other a copy."""

import asyncio
from collections.abc import Collection, Sequence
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


async def atogether(arms: Sequence[Arm], arguments: Arguments, shared: Collection[str]) -> list[Branch[Any]]:
    """The first runs in this task. Cancelling it cancels them all."""
    tasks = [asyncio.create_task(arm.arun(copy)) for arm, copy in _others(arms, arguments, shared)]
    try:
        branches = [_uncancelled(await arms[0].arun(arguments))]
        return branches + [_uncancelled(await task) for task in tasks]
    except asyncio.CancelledError:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


def _uncancelled(branch: Branch[Any]) -> Branch[Any]:
    if isinstance(branch.exception, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
        raise branch.exception
    return branch
