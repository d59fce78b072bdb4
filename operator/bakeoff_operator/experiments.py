"""Reconciles an Experiment: observes, lets core plan, applies, and then writes results and status if they changed."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from bakeoff_core.coordinator import View
from bakeoff_core.coordinator.dispatch import all_pools
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.resolve import runner_of
from bakeoff_core.store import Store, runs
from bakeoff_operator import conditions, results, trials, triggers
from bakeoff_operator.activity import PROGRESS_SECONDS, Activity
from bakeoff_operator.announcing import announce
from bakeoff_operator.context import Context
from bakeoff_operator.crew import Crew, manifest
from bakeoff_operator.kube import ApiError, Key, annotations, is_deleted
from bakeoff_operator.opening import Opened, open_run
from bakeoff_operator.pods import Duty, Order
from bakeoff_operator.readings import Readings
from bakeoff_operator.rollouts import ROLLOUT_POLL_SECONDS, Rollouts
from bakeoff_operator.settings import Settings
from bakeoff_operator.staffing import Opening
from bakeoff_operator.trouble import ENDLESS, STORE_RETRY_SECONDS, Fuse, Held, Trouble, held_by_errors, worst

_log = logging.getLogger(__name__)


@dataclass
class LastPass:
    """What the last pass found. A restart may lose all of it."""

    card: Scorecard | None = None
    budget: Json = field(default_factory=dict)
    seconds: float = 0.0  # Of `budget.time`.
    activity: Activity = field(default_factory=Activity)
    fuse: Fuse = field(default_factory=Fuse)
    shown_at: float = 0.0


@dataclass(frozen=True)
class Outcome:
    card: Scorecard
    finished: str | None
    trouble: Trouble | None = None
    look_again: float = math.inf
    follows_verdict: bool = False
    first_passed: str | None = None


def openings(opened: Opened, view: View, settings: Settings) -> list[Opening]:
    spec, card, record = opened.spec, view.scorecard, opened.live.record
    if card.ended:
        return []
    found = []
    for pool in dict.fromkeys([*all_pools(spec), *view.pools]):
        duty = Duty(pool.role, pool.variant, record.id, record.fingerprint)
        order = Order(duty, runner_of(spec, pool.variant), spec.files, opened.sources)
        if spec.search and pool.role == "optimize":  # It gets no files, as they hold the holdout.
            order = replace(order, files=(), agent=spec.search.proposer.command if spec.search.proposer else None)
        done = sum(result.cases for result in card.results if pool.variant in (None, result.variant))
        found.append(Opening(manifest(order, settings), pool in view.pools, done))
    return found


def _passes(store: Store, current: RunRecord) -> Iterator[float]:
    """When each run began that `lastPassed` could mean, oldest first."""
    with store.read() as db:
        found = runs.find(db, current.namespace, current.name)
    yield from (run.created_at for run in reversed(found) if runs.can_be_last_passed(run))


class Experiments:
    def __init__(self, context: Context) -> None:
        self.known: dict[Key, LastPass] = {}
        self.trials = trials.Trials(context.kube)
        self._context = context

    async def reconcile(self, key: Key) -> None:
        context, began = self._context, time.time()
        with context.dependencies.of(key) as uses:
            body = await context.kube.get(key)
            if body is None or is_deleted(body):
                self.known.pop(key, None)
                self.trials.show(key, None)
                await asyncio.to_thread(lambda: context.evidence.coordinator().close(key.namespace, key.name))
                return
            known = self.known.setdefault(key, LastPass())
            crew, published = await asyncio.gather(
                Crew.observe(context.kube, context.settings, body), context.kube.get(results.key_of(key))
            )
            finished = annotations(published).get(results.FINISHED) if published else None
            readings, rollouts = Readings(context.kube, body), Rollouts(context, key)
            try:
                with held_by_errors(context.settings.stall_after):
                    await context.tenants.admit(key.namespace)
                    await rollouts.discard_overtaken()
                    opened = await open_run(replace(context, kube=readings), body, finished, uses)
                    outcome = await self._drive(body, known, opened, crew, rollouts, began)
            except ApiError:
                raise
            except Exception as error:
                trouble = await self._hold(crew, error)
                again = STORE_RETRY_SECONDS if trouble.of_store else math.inf
                card, first_passed = results.last_card(body, published), conditions.remembered_pass(body)
                outcome = Outcome(card, finished, trouble, again, first_passed=first_passed)
        await self._publish(body, known, published, outcome, readings.digests)

    async def _drive(
        self, body: Json, known: LastPass, opened: Opened, crew: Crew, rollouts: Rollouts, began: float
    ) -> Outcome:
        key, live, activity, settings = Key.of(body), opened.live, known.activity, self._context.settings
        present = self.trials.of(key)
        listed = {pod["metadata"]["uid"] for pod in crew.alive}
        gone = {pod["metadata"]["uid"] for pod in crew.pods} - listed

        def plan() -> tuple[trials.Showing, list[Opening], float]:
            started = time.thread_time()
            entrants = trials.entrants(body, live.record.number, present)
            joined = dict(zip(entrants, live.adopt(list(entrants.values())), strict=True))
            # A pod that has spoken since the pods were listed is alive too.
            view = live.refresh(listed | {uid for uid, when in activity.heard.copy().items() if when >= began} - gone)
            return trials.Showing(body, view, joined), openings(opened, view, settings), time.thread_time() - started

        showing, wanted, cost = await asyncio.to_thread(plan)
        card = showing.view.scorecard
        passes = _passes(self._context.evidence.store(), live.record)
        first_passed = await asyncio.to_thread(conditions.first_passed, body, live.record, passes)
        rollout = None if card.ended else await rollouts.awaited(live, opened.spec)
        staffing = await crew.fill([] if rollout else wanted, opened.sources)
        self.trials.show(key, showing)
        activity.vacant, activity.planned = staffing.vacant, card.progress.planned
        activity.pace = max(PROGRESS_SECONDS, 10 * cost, len(card.results) / 100)
        known.budget, known.seconds = opened.spec.budget.filled(), live.record.status.seconds
        troubles = [rollout, staffing.trouble, activity.store_fault, *activity.silent(crew.alive)]
        tick = opened.spec.schedule and triggers.until_next_tick(opened.spec.schedule, time.time())
        return Outcome(
            card,
            opened.measures if card.phase in ("Succeeded", "Failed") else None,
            None if card.ended else worst(troubles),
            min(staffing.look_again, tick or math.inf, ROLLOUT_POLL_SECONDS if rollout else math.inf),
            opened.follows_verdict,
            first_passed,
        )

    async def _hold(self, crew: Crew, error: Exception) -> Trouble:
        """Whatever went wrong, an older verdict must not go on standing."""
        if not isinstance(error, Held):
            _log.error("%s: the pass failed", Key.of(crew.owner), exc_info=error)
            self._context.queue.errors += 1
            message = f"The operator met a {type(error).__name__}. Its log has more."
            return Trouble("OperatorError", message, self._context.settings.stall_after.missing)
        # Runners outwait a store that is down, and keep the results that they hold.
        if not error.trouble.of_store:
            await crew.dismiss()
        return error.trouble

    async def _publish(
        self, body: Json, known: LastPass, published: Json | None, outcome: Outcome, digests: dict[str, str]
    ) -> None:
        context, key, now = self._context, Key.of(body), time.time()
        generation, before = body["metadata"]["generation"], body.get("status", {})
        trouble, waits = outcome.trouble, [outcome.look_again]

        def judged(trouble: Trouble | None) -> Scorecard:
            left = known.fuse.left(trouble, generation, conditions.stall_reason(body), now)
            waits.append(left or math.inf)
            return conditions.overlaid(outcome.card, trouble, left == 0) if trouble else outcome.card

        basis = {"judged": digests} | ({"firstPassed": outcome.first_passed} if outcome.first_passed else {})
        card = judged(trouble := results.taken(body, published) or trouble)
        stands = outcome.follows_verdict and not card.ended
        status = conditions.experiment_status(body, card, now) | basis
        if stands:
            status = before | basis | {"progress": f"{conditions.progress_text(card)} of run {card.run}"}
        early = known.shown_at + known.activity.pace - now
        if early > 0 and (stands or not card.ended) and conditions.gist(status) == conditions.gist(before):
            waits.append(early if status != before else math.inf)
        else:
            if not stands:
                data = await asyncio.to_thread(results.files, card)
                if refusal := await results.publish(context.kube, body, published, data, outcome.finished):
                    card = judged(trouble := refusal)
                    status = conditions.experiment_status(body, card, now) | basis
            known.shown_at = now if status != before else known.shown_at
            troubled = card.reason == "ProviderUnavailable" or bool(trouble and trouble.patience != ENDLESS)
            await announce(context.kube, body, status, troubled=troubled)
        known.card = results.last_card(body, published) if stands else card
        if min(waits) < math.inf:
            context.queue.wake(key, min(waits))
