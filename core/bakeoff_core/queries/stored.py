"""One stored run. Each part is read when it is first needed."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
import sqlalchemy as sa

from bakeoff_core import wording
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries.protocol import EMPTY_IMAGE, Filter, Line, LineResult, Row, RunPruned
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.notes import predicted_class
from bakeoff_core.records.stored import RunRecord, RunSummary, TrialRecord
from bakeoff_core.spec import ExperimentSpec, JudgeSpec, Scorecard, Variant
from bakeoff_core.spec.judge import JudgeQuestion, questions_asked
from bakeoff_core.spec.metrics import LOWER_IS_BETTER, RESERVED, SCORE, UNBOUNDED, direction
from bakeoff_core.spec.reasons import ACTIVE_PHASES, Phase, Reason
from bakeoff_core.spec.resolve import models_of, resolve
from bakeoff_core.spec.scorecard import own_measures
from bakeoff_core.store import cases, results, runs, schema, trials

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
            raise self.pruned()
        return record

    def pruned(self) -> RunPruned:
        return RunPruned(f"{self.name} has just been pruned.")

    @cached_property
    def spec(self) -> ExperimentSpec:
        return ExperimentSpec.model_validate(self.record.definition.spec)

    @cached_property
    def card(self) -> Scorecard:
        saved, run = runs.scorecard(self.db, self.summary.id), self.summary
        if self.may_lag and not (saved and saved.phase == run.phase == Phase.SUSPENDED):
            card = self.recounted()
            if card.phase in ACTIVE_PHASES:  # With no terminal to draw on, it stores no phase until it ends.
                run.phase = card.phase
            return card
        if saved and saved.phase == run.phase == Phase.RUNNING:
            # Only the operator knows what its run waits for.
            said = {"phase": saved.phase, "reason": saved.reason, "message": saved.message}
            return self.recounted().model_copy(update=said | {"verdict": None, "gate": None})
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
        from bakeoff_core.queries.following import follower_of

        record = runs.get(self.db, self.summary.id) or self.record
        card = follower_of(self.db, record).scorecard(self.db, record)
        if self.summary.phase != Phase.SUSPENDED:
            return card
        return card.model_copy(update={"phase": Phase.SUSPENDED, "reason": Reason.INTERRUPTED, "message": INTERRUPTED})

    @cached_property
    def trials(self) -> list[TrialRecord]:
        return trials.of_run(self.db, self.summary.id) if self.record.snapshot else []

    @cached_property
    def size(self) -> int:
        last = sa.select(sa.func.max(schema.cases.c.position)).filter_by(run_id=self.summary.id)
        return 0 if (position := self.db.scalar(last)) is None else int(position) + 1

    @cached_property
    def has_arrays(self) -> bool:
        return results.has_arrays(self.db, self.summary.id, self.summary.ended_at)

    @cached_property
    def expired(self) -> int:
        """The text of every slot below this has been deleted."""
        erased = sa.select(schema.subscriptions.c.erased).filter_by(run_id=self.summary.id)
        return (self.db.scalar(erased) or 0) * self.summary.repeats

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

    @cached_property
    def asked(self) -> dict[str, JudgeQuestion]:
        """By each metric that has a Judge."""
        judges = {name: JudgeSpec.model_validate(judge) for name, judge in self.record.definition.judges.items()}
        return questions_asked(self.spec.metrics, judges)

    def is_measure(self, name: str) -> bool:
        return name in UNBOUNDED or name in self.own_measures

    def stated_direction(self, metric: str) -> int | None:
        return self.spec.stated_direction(metric) if metric in self.own_measures else direction(metric)

    def direction(self, metric: str) -> int:
        return self.spec.direction(metric) if metric in self.own_measures else direction(metric)

    @property
    def expected(self) -> str | None:
        column: str | None = self.record.definition.spec["dataset"].get("expected")
        return column

    @property
    def favourite(self) -> TrialRecord | None:
        """The gate's candidate, or else the best."""
        return self.trial((self.card.gate and self.card.gate.candidate) or self.card.best)

    @property
    def challenger(self) -> TrialRecord | None:
        """The Trial that a reader is deciding about: the gate's candidate, or the best that is not the baseline."""
        card = self.card
        rivals = (each.name for each in card.results if each.role == "contestant" and each.name != card.baseline)
        return self.trial((card.gate and card.gate.candidate) or next(rivals, card.best))

    @property
    def quality(self) -> str:
        """What says how good an output is, also where Trials are ranked by cost or time."""
        return SCORE if self.card.ranked_by is None or self.card.ranked_by in LOWER_IS_BETTER else self.card.ranked_by

    def side_by_side(self, *first: TrialRecord | None) -> list[TrialRecord]:
        """These, and then the others that have results, by rank."""
        has_results = {each.name for each in self.card.results if each.cases or each.missing}
        others = sorted((trial for trial in self.trials if trial.name in has_results), key=self.place)
        return list({trial.id: trial for trial in (*first, *others) if trial}.values())

    def named(self, name: str) -> TrialRecord:
        """The Trial of that name, or the best of that variant."""
        return self.trial(name) or self.best_of(Filter(name))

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
        table, found = schema.cases, dict[int, str]()
        joined = sa.select(
            *(sa.func.aggregate_strings(sa.cast(each, sa.Text), ",") for each in table.c["position", "id"])
        )
        for start in range(0, self.size, _IN_BULK):  # Many rows come as one text, and decode as one.
            some = joined.where(
                table.c.run_id == self.summary.id, table.c.position.between(start, start + _IN_BULK - 1)
            )
            found.update(
                zip(*(msgspec.json.decode(f"[{text or ''}]") for text in self.db.execute(some).one()), strict=True)
            )
        return [found[position] for position in range(self.size)] if len(found) >= self.size else []

    def cases(self, offset: int = 0) -> Iterator[Case]:
        while found := cases.at(self.db, self.summary.id, range(offset, offset + _AT_A_TIME)):
            yield from (found[position] for position in sorted(found))
            offset += _AT_A_TIME

    def fresh_slots(self, trial: TrialRecord) -> Sequence[int]:
        """Those whose outputs were not reused."""
        return self.db.scalars(sa.select(_results.c.slot).filter_by(trial_id=trial.id, reused=False)).all()

    def slots(self, trial: TrialRecord, after: int, limit: int) -> Sequence[int]:
        query = sa.select(_results.c.slot).where(_results.c.trial_id == trial.id, _results.c.slot > after, _is_real)
        return self.db.scalars(query.order_by(_results.c.slot).limit(limit)).all()

    def lines(
        self, trials: Sequence[TrialRecord], slots: Sequence[int], largest_image: int | None = None
    ) -> Iterator[Line | None]:
        """For each slot, its case with each Trial's result, or None if the case is gone."""
        repeats = self.summary.repeats
        for start in range(0, len(slots), _AT_A_TIME):
            some = list(slots[start : start + _AT_A_TIME])
            bodies = cases.at(self.db, self.summary.id, {slot // repeats for slot in some})
            for body in bodies.values() if largest_image is not None else ():
                for columns in (body.inputs, body.hidden):
                    columns.update({name: _within(largest_image or 0, value) for name, value in columns.items()})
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

    def _evidence(self, trial: TrialRecord, slots: list[int]) -> dict[int, LineResult]:
        found = self.db.execute(_at, {"trial": trial.id, "slots": slots}).all()
        return {
            slot: LineResult(output, lost, measures or {}, why or {}) for slot, output, lost, measures, why in found
        }


def _within(largest_image: int, value: Any) -> Any:
    if isinstance(value, list):
        return [_within(largest_image, each) for each in value]
    return EMPTY_IMAGE if wording.is_image(value) and len(value) > largest_image else value


def _names(trial: TrialRecord) -> tuple[str, str]:
    """Its own, and the short one that tables use."""
    return trial.name, f"{trial.variant}#{trial.number}"
