"""Reconciles a Judge: calibrates it with a Job, and says whether it may be used."""

import asyncio
import math
import time
from dataclasses import dataclass, field

from bakeoff_core.calibration import Checkpoint, Room, calibration_key, shortfall
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.manifests import parse
from bakeoff_core.spec.status import QuestionAgreement
from bakeoff_core.store import calibrations
from bakeoff_operator import conditions, sources, triggers
from bakeoff_operator.announcing import announce
from bakeoff_operator.context import Context
from bakeoff_operator.crew import Crew, manifest
from bakeoff_operator.kube import Key, is_deleted
from bakeoff_operator.pods import CALIBRATE, Duty, Order
from bakeoff_operator.staffing import Opening, Staffing
from bakeoff_operator.trouble import ENDLESS, STORE_RETRY_SECONDS, Fuse, Held, Trouble, held_by_errors

_CALIBRATING = Trouble("Calibrating", "It is being measured against its labels.", ENDLESS)


@dataclass(frozen=True)
class JudgeState:
    """A Judge as it is now. Experiments go by this and not by its status, which may lag behind an edit."""

    spec: JudgeSpec
    sources: sources.Sources
    key: str = ""
    calibration: Calibration | None = None
    rerun: str = ""

    @property
    def trouble(self) -> Trouble | None:
        if self.calibration is None:
            return _CALIBRATING if self.spec.calibration else None
        lack = shortfall(self.spec, self.calibration)
        return Trouble("BelowMinKappa", lack) if lack else None


async def standing(context: Context, body: Json, uses: set[Key]) -> JudgeState:
    """Raises Held."""
    judge, patience = Key.of(body), context.settings.stall_after
    with held_by_errors(patience):
        spec = parse(JudgeSpec, body.get("spec", {}), "spec")
        if spec.calibration is None:
            return JudgeState(spec, sources.Sources(body, {}))
        await context.tenants.admit(judge.namespace)
        needed = sources.named(spec.calibration.files, [spec.calibration.runner])
        found = await sources.read(context.kube, body, needed, uses, patience.missing)
        rerun = triggers.requested(body).get("rerun")
        key = calibration_key(spec, (found.digests, rerun))

        def stored() -> Calibration | None:
            with context.evidence.store().read() as db:
                return calibrations.get(db, judge.namespace, judge.name, key)

        return JudgeState(spec, found, key, await asyncio.to_thread(stored), rerun or "")


def judge_status(body: Json, found: JudgeState | None, trouble: Trouble | None, stalled: bool, now: float) -> Json:
    calibration = found.calibration if found else None
    if trouble:
        claims = conditions.summary(trouble.reason, trouble.message, stalled=stalled)
    elif calibration:
        claims = conditions.summary("Calibrated", "It was measured against its labels.", ready=True)
    else:
        claims = conditions.summary("Uncalibrated", "It has no labels to be measured against.", ready=True)
    return {
        "observedGeneration": body["metadata"]["generation"],
        "conditions": conditions.conditions(body, claims, now),
        "questions": [each.model_dump(mode="json", exclude_none=True) for each in agreements(calibration)],
    }


def agreements(calibration: Calibration | None) -> list[QuestionAgreement]:
    return [QuestionAgreement.model_validate(each) for each in calibration.questions] if calibration else []


@dataclass
class LastJudgePass:
    """What the last pass found."""

    standing: JudgeState | None = None
    ready: bool = False
    fuse: Fuse = field(default_factory=Fuse)


class Judges:
    def __init__(self, context: Context) -> None:
        self.known: dict[Key, LastJudgePass] = {}
        self._context = context

    async def reconcile(self, key: Key) -> None:
        context = self._context
        with context.dependencies.of(key) as uses:
            body = await context.kube.get(key)
            if body is None or is_deleted(body):
                self.known.pop(key, None)
                return
            known = self.known.setdefault(key, LastJudgePass())
            crew = await Crew.observe(context.kube, context.settings, body)
            try:
                found = known.standing = await standing(context, body, uses)
                plan = await self._staff(crew, found)
                trouble = plan.trouble or found.trouble
            except Held as held:
                known.standing, trouble = None, held.trouble
                plan = Staffing(look_again=STORE_RETRY_SECONDS) if trouble.of_store else await crew.dismiss()
        now = time.time()
        left = known.fuse.left(trouble, body["metadata"]["generation"], conditions.stall_reason(body), now)
        known.ready = trouble is None
        status = judge_status(body, known.standing, trouble, left == 0, now)
        await announce(context.kube, body, status, troubled=trouble not in (None, _CALIBRATING))
        if (wait := min(left or math.inf, plan.look_again)) < math.inf:
            context.queue.wake(key, wait)

    async def _staff(self, crew: Crew, found: JudgeState) -> Staffing:
        wanted = found.spec.calibration
        if wanted is None or found.calibration:
            return await crew.dismiss()
        # Another budget gets another Job at once, as a retry does.
        retry = digest(triggers.requested(crew.owner).get("retry", ""), wanted.caps.filled())
        duty = Duty(CALIBRATE, key=found.key, retry=retry)
        with held_by_errors(self._context.settings.stall_after):
            job = manifest(Order(duty, wanted.runner, wanted.files, found.sources), self._context.settings)
        return await crew.fill([Opening(job)], found.sources)

    def verdicts(self, judge: Key, found: JudgeState) -> Json:
        with self._context.evidence.store().read() as db:
            return calibrations.verdicts(db, judge.namespace, judge.name, found.rerun)

    def checkpoint(self, judge: Key, found: JudgeState, sent: Checkpoint) -> Room:
        """The spend is in the store, so the budget holds over all the pods of one calibration."""
        assert found.spec.calibration
        with self._context.evidence.store().write() as db:
            gone = calibrations.checkpoint(db, judge.namespace, judge.name, found.key, sent, found.rerun)
        return Room(found.key).within(found.spec.calibration.caps, gone)

    async def save(self, judge: Key, key: str, calibration: Calibration) -> None:
        """Raises InvalidInput for a calibration that status could not show."""
        try:
            agreements(calibration)
        except ValueError:
            raise InvalidInput("That is no calibration.") from None

        found = self.known.get(judge, LastJudgePass()).standing
        # The verdicts of a Job that an edit has overtaken may be from before a rerun, so none will ask for them.
        rerun = found.rerun if found and found.key == key else "overtaken"

        def write() -> None:
            with self._context.evidence.store().write() as db:
                calibrations.save(db, judge.namespace, judge.name, key, calibration, rerun)

        await asyncio.to_thread(write)
        self._context.queue.wake(judge)
        self._context.wake_users(judge)
