"""Removing old evidence."""

from collections import Counter
from collections.abc import Collection

from bakeoff_core.records.stored import RunSummary
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.store import runs, schema
from bakeoff_core.store.database import Store


def prune(
    store: Store,
    *,
    namespace: str | None,
    now: float,
    name: str | None = None,
    older_than: float | None = None,
    keep: int | None = None,
    protect: Collection[tuple[str, str]] | None = None,
    everything: bool = False,
    dry_run: bool = False,
) -> list[RunSummary]:
    """Removes the runs that ended over `older_than` seconds ago and are not among an Experiment's newest `keep`.

    Unless `everything` is set, it spares what a later run may still ask for: tagged runs, and the latest, the last
    finished and the last passed run of each Experiment in `protect` (None is all of them).
    """
    with store.read() as db:
        found = runs.find(db, namespace, name)
    newer: Counter[tuple[object, ...]] = Counter()
    removed = []
    for run in found:
        is_a = {"any": True, "finished": run.phase == Phase.SUCCEEDED, "passed": runs.can_be_last_passed(run)}
        kinds = [kind for kind, holds in is_a.items() if holds]
        protected = protect is None or (run.namespace, run.name) in protect
        needed = bool(run.tags) or (protected and any(not newer[run.experiment_id, kind] for kind in kinds))
        expired = run.ended_at is not None and now - run.ended_at >= (older_than or 0)
        if expired and newer[run.experiment_id, "any"] >= (keep or 0) and (everything or not needed):
            removed.append(run)
        newer.update((run.experiment_id, kind) for kind in kinds)
    if not dry_run and removed:
        for run in removed:  # One at a time, so that runners' reports can be written in between.
            with store.write() as db:
                db.execute(schema.runs.delete().where(schema.runs.c.id == run.id))
        store.shrink()
    return removed
