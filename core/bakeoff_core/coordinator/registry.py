"""Finds or starts the run that an Experiment calls for."""

import threading
import time
from collections.abc import Callable
from weakref import WeakValueDictionary

from bakeoff_core.coordinator import resuming
from bakeoff_core.coordinator.live import LiveRun
from bakeoff_core.coordinator.setup import Setup, check_spec
from bakeoff_core.coordinator.teams import Teams
from bakeoff_core.digests import digest
from bakeoff_core.records.stored import RunStatus
from bakeoff_core.store import Store, runs


class Coordinator:
    """Only one may drive an Experiment at a time. Its calls block, so make them off the event loop."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self.store = store
        self.teams = Teams(store, clock)
        self._clock = clock
        self._lock = threading.Lock()
        self._by_id: WeakValueDictionary[int, LiveRun] = WeakValueDictionary()
        self._latest: dict[tuple[str, str], LiveRun] = {}  # These stay in memory between calls.

    def run(self, run_id: int) -> LiveRun | None:
        with self._lock:
            if (live := self._by_id.get(run_id)) is None:
                with self.store.read() as db:
                    record = runs.get(db, run_id)
                if record:
                    live = self._by_id[run_id] = LiveRun(self.store, record, self._clock, self.teams)
            return live

    def latest(self, namespace: str, name: str) -> LiveRun | None:
        """The store is asked each time, since the run may have been pruned."""
        with self.store.read() as db:
            newest = runs.find(db, namespace, name, limit=1)
        if newest and (live := self.run(newest[0].id)):
            self._latest[namespace, name] = live
            return live
        self._latest.pop((namespace, name), None)
        return None

    def open(self, setup: Setup, *, reopen_finished: bool) -> LiveRun:
        """The last run if the setup continues it, or else a new one. Raises InvalidInput, and then changes nothing.

        A cluster reopens a finished run, so that a new gate judges the same evidence. A laptop starts another.
        """
        last = self.latest(setup.namespace, setup.name)
        if last is None or digest(setup.definition) != digest(last.record.definition):
            check_spec(setup.spec, setup.judges)
        with self.store.read() as db:
            course = resuming.course(db, last.record if last else None, setup, reopen_finished=reopen_finished)
        if last is None or course == "start":
            live = self._start(setup, last)
        else:
            live = last
            live.revise(setup.definition, setup.tags, loosened=setup.loosened)
            if course == "resume":
                live.go_on(setup.triggers)
        if setup.calibration_spend:
            live.charge(setup.calibration_spend, setup.calibration_seconds)
        return live

    def _start(self, setup: Setup, last: LiveRun | None) -> LiveRun:
        if last:
            last.supersede()
        before = last.record.triggers if last else {}
        passed = last is not None and (last.record.status.passed_before or runs.can_be_last_passed(last.record))
        with self.store.read() as db:
            order_from = resuming.order_from(db, last.record if last else None, setup)
        with self.store.write() as db:
            run_id = runs.start(
                db,
                setup.namespace,
                setup.name,
                setup.definition,
                epoch=setup.epoch_after(last.record if last else None),
                fingerprint=setup.fingerprint,
                triggers={**before, **setup.triggers},
                tags=list(setup.tags),
                repeats=setup.spec.repeats,
                created_at=self._clock(),
                status=RunStatus(
                    loosened=setup.loosened,
                    passed_before=passed or setup.passed_before,
                    epoch_began=setup.epoch_began(last.record if last else None, self._clock()),
                    order_from=order_from,
                ),
            )
        live = self.run(run_id)
        assert live
        self._latest[setup.namespace, setup.name] = live
        return live

    def close(self, namespace: str, name: str) -> None:
        """For a deleted Experiment: its unfinished run ends, and its evidence stays."""
        if last := self.latest(namespace, name):
            last.supersede()
            del self._latest[namespace, name]
