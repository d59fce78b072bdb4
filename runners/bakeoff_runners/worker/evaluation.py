"""Evaluates one task: produces the output, unless it is given, and scores it."""

import asyncio
from contextlib import AsyncExitStack

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Result
from bakeoff_core.records.wire import Assignment, Fail, Task, TrialBrief
from bakeoff_core.redact_messages import unquoted
from bakeoff_core.reuse import addresses_here, addresses_of
from bakeoff_core.spec import Variant
from bakeoff_core.spec.resolve import models_of
from bakeoff_llm.faults import Fatal, Outage, OutOfBudget, Unavailable
from bakeoff_runners.checks import Scorer
from bakeoff_runners.context import Context
from bakeoff_runners.spans import traced_cases
from bakeoff_runners.variants import check_variant, open_variant
from bakeoff_runners.variants.base import Producer


class Evaluator:
    """With no scorer it only produces, as a variant's own image does."""

    def __init__(self, context: Context, scorer: Scorer | None, stack: AsyncExitStack, assignment: Assignment) -> None:
        self._context = context
        self._scorer = scorer
        self._stack = stack
        self._producers: dict[int, Producer] = {}
        self._untold_addresses: dict[int, dict[str, str]] = {}  # By Trial. They travel with its first output.
        self._opening = asyncio.Lock()
        self.evaluate = traced_cases(context.models.spans, self._evaluate, assignment, context.spec.repeats)

    async def _evaluate(self, task: Task, trial: TrialBrief, result: Result) -> Fail | None:
        """Fills in `result` as it goes, so that an output is kept even if its scoring is cut short."""
        repeat = task.slot % self._context.spec.repeats
        try:
            if (output := task.output) is None:
                producer = self._producers.get(task.trial) or await self._open(task, trial)
                output = await producer(task.case, repeat)
                output.reads |= self._untold_addresses.pop(task.trial, {})
            result.output = output
            if self._scorer:
                result.scores = await self._scorer.score(
                    trial.variant["name"],
                    task.case,
                    output,
                    repeat=repeat,
                    baseline=task.baseline,
                    is_baseline=trial.is_baseline,
                )
        except Unavailable as fault:
            result.missing, result.outage = str(fault), isinstance(fault, Outage)
        except OutOfBudget:
            pass
        except InvalidInput as fault:
            return Fail("InvalidSpec", str(fault), task.trial)
        except Fatal as fault:
            # Once there is an output, the fault is a metric's, and every Trial would meet it.
            return Fail(fault.reason, unquoted(fault.message, task.case.columns), None if result.output else task.trial)
        return None

    async def _open(self, task: Task, trial: TrialBrief) -> Producer:
        async with self._opening:
            if task.trial not in self._producers:
                context, visible = self._context, task.case.inputs.keys()
                # A proposal or a hand-made Trial was not there to be checked when the dataset was loaded.
                hidden = set(context.snapshot.columns) - visible
                variant, addresses = Variant.model_validate(trial.variant), addresses_here()
                if not variant.facts.runs_user_code:
                    addresses = addresses_of(
                        filter(None, [*models_of(context.spec, variant), context.spec.user]), addresses
                    )
                self._untold_addresses[task.trial] = addresses
                check_variant(variant, context.spec, visible, hidden, context.folder, context.snapshot)
                self._producers[task.trial] = await open_variant(trial, context, self._stack)
            return self._producers[task.trial]
