"""A runner's whole life: join a run, load the dataset if asked to, and work."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.wire import Assignment, Fail, Hello, Link
from bakeoff_core.spec import ExperimentSpec, JudgeSpec
from bakeoff_core.spec.reasons import Reason
from bakeoff_llm import ModelClient
from bakeoff_llm.faults import Fatal, OutOfBudget
from bakeoff_runners.checks import Scorer
from bakeoff_runners.context import Context
from bakeoff_runners.usercode.supervisor import UserCode
from bakeoff_runners.worker import sources
from bakeoff_runners.worker.evaluation import Evaluator
from bakeoff_runners.worker.lease import Worker
from bakeoff_runners.worker.preparation import prepare, upload


async def join(link: Link, folder: Path) -> Assignment | None:
    """Waits until the dataset is loaded, by this runner or another. None if the run has stopped."""
    while not (assignment := await link.send(Hello())).done:
        if assignment.snapshot:
            return assignment
        if not assignment.load:
            await asyncio.sleep(0.1)
            continue
        spec, judges = _definition(assignment)
        try:
            await upload(link, *await asyncio.to_thread(prepare, spec, judges, folder))
        except InvalidInput as error:
            await link.send(Fail(Reason.INVALID_SPEC, str(error)))
    return None


async def work(link: Link, folder: Path, *, idle_seconds: float | None = None) -> None:
    """Evaluates tasks in this process until there are no more."""
    if (assignment := await join(link, folder)) is None:
        return
    spec, _ = _definition(assignment)
    worker = Worker(link, await asyncio.to_thread(sources.outdated, spec, folder, assignment.reads))
    try:
        async with open_context(assignment, folder, worker) as context, AsyncExitStack() as stack:
            scores = assignment.pool.role in ("evaluate", "score")
            scorer = await stack.enter_async_context(Scorer(context)) if scores else None
            evaluator = Evaluator(context, scorer, stack, assignment)
            if assignment.pool.role == "optimize":
                from bakeoff_runners.optimizers.running import optimize

                await worker.report()  # An allowance is unlimited until its first grant.
                await _together(worker.run(evaluator, idle_seconds=None), optimize(link, context))
            else:
                await worker.run(evaluator, idle_seconds)
    except Fatal as fault:
        await link.send(Fail(fault.reason, fault.message))
    except InvalidInput as error:
        await link.send(Fail(Reason.INVALID_SPEC, str(error)))


async def _together(lease: Coroutine[Any, Any, None], job: Coroutine[Any, Any, None]) -> None:
    """The lease pays for the job and posts what it caches. Whichever ends first ends the other; the job goes first."""
    tasks = [asyncio.create_task(job), asyncio.create_task(lease)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
            await asyncio.wait([task])
    for task in tasks:
        if not task.cancelled():
            with suppress(OutOfBudget):
                task.result()


@asynccontextmanager
async def open_context(assignment: Assignment, folder: Path, worker: Worker) -> AsyncIterator[Context]:
    assert assignment.snapshot
    spec, judges = _definition(assignment)
    async with ModelClient(worker.allowance, spec.cluster_models) as models, UserCode(folder, models) as code:
        yield Context(
            spec=spec,
            snapshot=assignment.snapshot,
            folder=folder,
            models=models,
            code=code,
            call_cache=worker.call_cache,
            run=assignment.run,
            judges=judges,
            calibrations=assignment.calibrations,
            scoring_reads=worker.scoring_reads,
        )


def _definition(assignment: Assignment) -> tuple[ExperimentSpec, dict[str, JudgeSpec]]:
    judges = {name: JudgeSpec.model_validate(judge) for name, judge in assignment.judges.items()}
    return ExperimentSpec.model_validate(assignment.spec), judges
