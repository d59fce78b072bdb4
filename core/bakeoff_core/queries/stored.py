"""One stored run. Each part is read when it is first needed."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
import sqlalchemy as sa

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries.protocol import Evidence, Filter, Line, Row
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.notes import predicted_class
from bakeoff_core.records.stored import RunRecord, RunSummary, TrialRecord
from bakeoff_core.spec import ExperimentSpec, Scorecard, Variant
from bakeoff_core.spec.metrics import RESERVED, UNBOUNDED, direction
from bakeoff_core.spec.reasons import ACTIVE_PHASES, Phase, Reason
from bakeoff_core.spec.resolve import models_of, resolve
from bakeoff_core.spec.scorecard import own_measures
from bakeoff_core.store import cases, runs, schema, trials
from bakeoff_core.store.results import Measures

INTERRUPTED = "What finished is kept, and the same command goes on from there."

_AT_A_TIME = 100
_IN_BULK = 10_000
_results = schema.results
# A Trial that shows an earlier run has an empty result for each case that that run never had. Nobody reads those.
_is_real = sa.func.coalesce(sa.cast(_results.c.measures, sa.Text), "") != "{}"
_at = sa.select(_results.c.slot, _results.c.output, _results.c.missing, _results.c.measures, _results.c.reasons).where(
    _results.c.trial_id == sa.bindparam("trial"), _results.c.slot.in_(sa.bindparam("slots", expanding=True)), _is_real
)


class StoredRun:
    def __init__(self, db: sa.Connection, summary: RunSummary) -> None:
        self.db, self.summary, self.name = db, summary, reference_to(summary)

    @cached_property
    def record(self) -> RunRecord:
        if (record := runs.get(self.db, self.summary.id)) is None:
            raise InvalidInput(f"{self.name} has just been pruned.")
        return record

    @cached_property
    def spec(self) -> ExperimentSpec:
        return ExperimentSpec.model_validate(self.record.definition.spec)

    @cached_property
    def card(self) -> Scorecard:
        saved, run = runs.scorecard(self.db, self.summary.id), self.summary
        if self.may_lag and not (saved and saved.phase == run.phase == Phase.SUSPENDED):
            return self.recounted()
        if saved and saved.phase == run.phase:
            return saved
        # It has saved none yet, or was opened again since: what it last said no longer stands.
        state = {"phase": run.phase, "reason": run.phase, "message": "", "verdict": None, "gate": None}
        return (saved or Scorecard(experiment=run.name, run=run.number)).model_copy(update=state)

    @property
    def may_lag(self) -> bool:
        """Whether it has results that its saved scorecard lacks. A local run saves one only now and then."""
        run = self.summary
        return not run.namespace and run.phase in (*ACTIVE_PHASES, Phase.SUSPENDED)

    def recounted(self) -> Scorecard:
        # Imported late, since only a run that did not end needs the planner.
        from bakeoff_core.coordinator.ledger import current_scorecard

        record = runs.get(self.db, self.summary.id) or self.record
        card = current_scorecard(self.db, record, time.time())
        if self.summary.phase != Phase.SUSPENDED:
            return card
        return card.model_copy(update={"phase": Phase.SUSPENDED, "reason": Reason.INTERRUPTED, "message": INTERRUPTED})

    @cached_property
    def trials(self) -> list[TrialRecord]:
        return trials.of_run(self.db, self.summary.id)

    @cached_property
    def metrics(self) -> list[str]:
        """Its own, with the fields that a `fields` check reports."""
        declared = (metric["name"] for metric in self.record.definition.spec.get("metrics", ()))
        unscored = {*RESERVED, *self.own_measures}
        reported = (name for result in self.card.results for name in result.metrics if name not in unscored)
        return list(dict.fromkeys([*reported, *declared]))

    @cached_property
    def own_measures(self) -> list[str]:
        return own_measures(self.card.results)

    def is_measure(self, name: str) -> bool:
        return name in UNBOUNDED or name in self.own_measures

    def direction(self, metric: str) -> int:
        return direction(metric, self.is_measure(metric))

    @property
    def expected(self) -> str | None:
        column: str | None = self.record.definition.spec["dataset"].get("expected")
        return column

    @property
    def favourite(self) -> TrialRecord | None:
        """The gate's candidate, or else the best."""
        return self.trial((self.card.gate and self.card.gate.candidate) or self.card.best)

    def trial(self, name: str | None) -> TrialRecord | None:
        return next((trial for trial in self.trials if name in _names(trial)), None)

    def variant(self, trial: TrialRecord) -> Variant | None:
        """None for a Trial whose parameters were invalid."""
        try:
            return resolve(self.spec, trial.variant, trial.params)
        except InvalidInput:
            return None

    def models(self, trial: TrialRecord) -> list[str]:
        if (variant := self.variant(trial)) is None:
            return []
        return [*(model.model for model in models_of(self.spec, variant)), *variant.facts.model_hints]

    def is_anchor(self, trial: TrialRecord) -> bool:
        return self.spec.variant(trial.variant).facts.role == "anchor"

    def matching(self, wanted: Filter) -> list[TrialRecord]:
        found = [trial for trial in self.trials if wanted.variant in (None, trial.variant, *_names(trial))]
        if wanted.model is not None:
            found = [t for t in found if any(wanted.model.casefold() in name.casefold() for name in self.models(t))]
        return found

    def chosen(self, wanted: Filter) -> list[TrialRecord]:
        """As `matching`, but a filter that matches nothing is a mistake."""
        if (found := self.matching(wanted)) or not wanted:
            return found
        named = self.matching(Filter(wanted.variant))
        if wanted.variant is not None and not named:
            hint = suggest(wanted.variant[:200], (name for each in self.trials for name in (each.variant, each.name)))
            raise InvalidInput(f"{self.name} has no variant or Trial {wanted.variant[:200]!r}. {hint}")
        model = (wanted.model or "")[:200]
        hint = suggest(model, (name for trial in named for name in self.models(trial)))
        raise InvalidInput(f"No such Trial of {self.name} uses the model {model!r}. {hint}")

    def best_of(self, wanted: Filter) -> TrialRecord:
        return min(self.chosen(wanted), key=self.place)

    def place(self, trial: TrialRecord) -> int:
        """In the scorecard's ranking."""
        return self._places.get(trial.name, len(self._places))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {result.name: place for place, result in enumerate(self.card.results)}

    def require_metric(self, metric: str) -> None:
        if metric not in (known := [*self.metrics, *RESERVED, *self.own_measures]):
            raise InvalidInput(f"{self.name} has no metric {metric[:80]!r}. {suggest(metric[:80], known)}")

    @cached_property
    def case_ids(self) -> list[str]:
        """By position."""
        table = schema.cases
        found = dict(zip(*self._in_bulk(table.c.position, table.c.id, table.c.run_id == self.summary.id), strict=True))
        return list(map(found.__getitem__, range(len(found))))

    def measures(self, trial: TrialRecord) -> tuple[list[int], list[Measures]]:
        """The slots that are scored, and their numbers."""
        return self._in_bulk(_results.c.slot, _results.c.measures, (_results.c.trial_id == trial.id) & _is_real)

    def noted(self, trial: TrialRecord, metric: str) -> dict[str, list[int]]:
        """The slots that have each note on this metric."""
        found = defaultdict(list)
        slots, notes = self._in_bulk(_results.c.slot, _results.c.notes, _results.c.trial_id == trial.id)
        for slot, each in zip(slots, notes, strict=True):
            if each and metric in each:
                found[each[metric]].append(slot)
        return found

    def positions_by(self, column: str) -> dict[str, list[int]]:
        """For each value of a column that slices the run. It is empty for any other."""
        found = defaultdict(list)
        for position, _, strata in cases.strata(self.db, self.summary.id):
            if column in strata:
                found[strata[column]].append(position)
        return found

    def cases(self, offset: int = 0) -> Iterator[Case]:
        while found := cases.at(self.db, self.summary.id, range(offset, offset + _AT_A_TIME)):
            yield from (found[position] for position in sorted(found))
            offset += _AT_A_TIME

    def timed_in(self, trial: TrialRecord) -> tuple[list[int], list[int]]:
        """The slots whose times were taken in a known run, and that run's number. It is 0 for those of a log."""
        variant = self.variant(trial)
        unmarked: Any = sa.case((_results.c.reused, None), else_=self.summary.number)  # As in format 0001.
        if variant and variant.facts.is_recorded:
            unmarked = None if variant.facts.role == "earlierRun" else 0
        made_in = sa.func.coalesce(_results.c.made_in, unmarked)
        return self._in_bulk(_results.c.slot, made_in, _results.c.trial_id == trial.id)

    def _in_bulk(
        self, place: sa.Column[Any], column: sa.ColumnElement[Any], owned: sa.ColumnElement[bool]
    ) -> tuple[list[int], list[Any]]:
        """The places where a JSON column is filled, and its values. Many rows come as one text, and decode as one."""
        joined = sa.select(*(sa.func.aggregate_strings(sa.cast(each, sa.Text), ",") for each in (place, column)))
        found: tuple[list[int], list[Any]] = [], []
        for start in range(0, (self.db.scalar(sa.select(sa.func.max(place)).where(owned)) or 0) + 1, _IN_BULK):
            some = joined.where(owned, column.is_not(None), place.between(start, start + _IN_BULK - 1))
            for values, text in zip(found, self.db.execute(some).one(), strict=True):
                values += msgspec.json.decode(f"[{text or ''}]")
        return found

    def slots(self, trial: TrialRecord, after: int, limit: int) -> Sequence[int]:
        query = sa.select(_results.c.slot).where(_results.c.trial_id == trial.id, _results.c.slot > after, _is_real)
        return self.db.scalars(query.order_by(_results.c.slot).limit(limit)).all()

    def lines(self, trials: Sequence[TrialRecord], slots: Sequence[int]) -> Iterator[Line | None]:
        """For each slot, its case with each Trial's result, or None if the case is gone."""
        repeats = self.summary.repeats
        for start in range(0, len(slots), _AT_A_TIME):
            some = list(slots[start : start + _AT_A_TIME])
            bodies = cases.at(self.db, self.summary.id, {slot // repeats for slot in some})
            stored = [self._evidence(trial, some) for trial in trials]
            for slot in some:
                case = bodies.get(slot // repeats)
                yield Line(case, slot, [each.get(slot) for each in stored]) if case else None

    def rows(self, trial: TrialRecord, slots: Sequence[int]) -> Iterator[Row]:
        """Those of these slots that have a result, in the order given."""
        for line in self.lines([trial], slots):
            if line and (result := line.results[0]):
                repeat = line.slot % self.summary.repeats
                yield Row(trial.name, trial.variant, line.case, line.slot, repeat, *msgspec.structs.astuple(result))

    def with_predictions(self, trial: TrialRecord, slots: Sequence[int]) -> Iterator[Row]:
        """As `rows`, for up to some ten thousand slots, with the class that each output named."""
        notes: dict[int, Any] = {}
        if self.record.snapshot and self.record.snapshot.classes:
            noted = sa.select(_results.c.slot, _results.c.notes).where(_results.c.trial_id == trial.id)
            notes = dict(self.db.execute(noted.where(_results.c.slot.in_(slots))).all())
        for row in self.rows(trial, slots):
            for metric, truth in row.case.classes.items():
                note = (notes.get(row.slot) or {}).get(metric, "")
                if name := predicted_class(truth, row.measures.get(metric), note):
                    row.predicted[metric] = name
            yield row

    def _evidence(self, trial: TrialRecord, slots: list[int]) -> dict[int, Evidence]:
        found = self.db.execute(_at, {"trial": trial.id, "slots": slots}).all()
        return {slot: Evidence(output, lost, measures or {}, why or {}) for slot, output, lost, measures, why in found}


def _names(trial: TrialRecord) -> tuple[str, str]:
    """Its own, and the short one that tables use."""
    return trial.name, f"{trial.variant}#{trial.number}"
