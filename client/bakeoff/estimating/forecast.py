"""Adds up what each Trial, Judge and search of a run would use."""

import asyncio
import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, replace

import sqlalchemy as sa

from bakeoff.estimating import scoring
from bakeoff.estimating.figures import (
    Forecast,
    ForecastLine,
    LikelyStop,
    OptimizerForecast,
    affordable,
    caps,
    wall_time,
)
from bakeoff.estimating.history import StoredRuns
from bakeoff.estimating.inventory import models_called
from bakeoff.estimating.reach import reach
from bakeoff.estimating.scoring import PaidMetric, paid_metrics
from bakeoff.estimating.stopping import likely_stop
from bakeoff.local.engine import LocalRun
from bakeoff.local.experiments import ExperimentSource
from bakeoff_core.analysis.case_order import shuffled
from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.layout import Layout
from bakeoff_core.analysis.looks import Level, Looks
from bakeoff_core.analysis.space import Space
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.analysis.tally import Tally
from bakeoff_core.coordinator import looks
from bakeoff_core.coordinator.creation import draft
from bakeoff_core.errors import InvalidInput
from bakeoff_core.planner import racing
from bakeoff_core.planner.early_stop import may_stop_early
from bakeoff_core.planner.plan import NewTrial
from bakeoff_core.planner.planning import MOST_GRID_TRIALS
from bakeoff_core.prices import tariff_of
from bakeoff_core.records.evidence import Case, Output, Snapshot
from bakeoff_core.records.stored import RunRecord, TrialRecord
from bakeoff_core.spec import ExperimentSpec, Variant
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.resolve import declared_points, resolve
from bakeoff_core.store import Store
from bakeoff_core.wording import count, some
from bakeoff_llm.faults import Unavailable
from bakeoff_runners.checks import checks_of
from bakeoff_runners.checks.selection import Selection
from bakeoff_runners.datasets import read_table
from bakeoff_runners.forecasting import UNPRICED, RequestSizer, Span, Use, any_of, text_of_size, total
from bakeoff_runners.judges.labels import read_labels
from bakeoff_runners.variants import RUNNERS
from bakeoff_runners.variants.conversations.forecast import of_conversation
from bakeoff_runners.variants.sizing import CaseSizer

_SAMPLE, _SMALLEST_SAMPLE, _SAMPLED_IN_ALL = 200, 4, 10_000  # Cases whose requests are written out and sized.
_MOST_CORNERS = 128
_TOKENS_AN_OPTIMIZER_ADDS = 500
_STORED_TEXT = text_of_size(0, 500, math.inf)  # An output that no model of ours writes.


def estimate(source: ExperimentSource, store: Store | None) -> Forecast:
    """Raises InvalidInput for whatever `run` would refuse."""
    local_run = source.local_run
    calibrations, lines = {}, []
    for judge in source.judges:
        if judge.check() and (stored := store and judge.stored_calibration(store)):
            calibrations[judge.name] = stored
        elif judge.spec.calibration:
            labels = read_labels(judge.spec, read_table(judge.spec.calibration.labels, judge.folder))
            use = scoring.calibration(judge.spec, labels)
            lines.append(ForecastLine(f"calibrating {judge.name}", "calibration", use))
    with source.entered(), store.read() if store else nullcontext() as db:
        snapshot, cases = local_run.prepare()
        setup = replace(local_run, calibrations=calibrations).setup(snapshot)
        history = StoredRuns(db, setup, snapshot)
        cases, run = _laid_out(db, history.run, local_run, cases, history.resumed)
        forecast = _Forecast(local_run, snapshot, cases, history, run)
        return asyncio.run(forecast.estimate(lines))


def _laid_out(
    db: sa.Connection | None, record: RunRecord, local_run: LocalRun, cases: list[Case], is_resumed: bool
) -> tuple[list[Case], RunState]:
    """The cases in the order that the run would give them, and that run before it has any Trial."""
    spec, experiment = local_run.experiment.spec, record.experiment_id
    examples = looks.worked_examples(spec)
    tuned = {case.key for case in cases if case.id in examples}
    if db:
        tuned |= looks.tuned_on(db, experiment, spec)
    order, first = looks.tuned_first([case.key for case in cases], [case.group for case in cases], tuned)
    cases = [cases[position] for position in order]
    run = RunState(record, spec, dict(local_run.judges), _layout(spec, cases, first), now=time.time())
    if not is_resumed:
        record.status.order = run.case_order
    if record.status.order:
        order = shuffled([case.key for case in cases], [case.group for case in cases], record.status.order)
        cases = [cases[position] for position in order]
        run.layout = _layout(spec, cases, first)
    if db:
        run.history = looks.history(db, experiment, [case.key for case in cases])
    return cases, run


def _layout(spec: ExperimentSpec, cases: list[Case], tuned: int) -> Layout:
    return Layout(spec, len(cases), ((at, case.group, case.strata) for at, case in enumerate(cases)), tuned)


@dataclass
class _Rate:
    """What one new output uses, and what each paid metric uses on it."""

    output: Span
    metrics: dict[PaidMetric, Span]
    user: Span  # The simulated user's side of it.

    @property
    def whole(self) -> Span:
        return self.output + self.user + total(self.metrics.values())


class _Forecast:
    def __init__(
        self, local_run: LocalRun, snapshot: Snapshot, cases: list[Case], history: StoredRuns, run: RunState
    ) -> None:
        self.local_run, self.spec, self.cases, self.history = local_run, local_run.experiment.spec, cases, history
        assert run.layout
        self.run, self.layout = run, run.layout
        self.snapshot, self.by_id = snapshot, {case.id: case for case in cases}
        self.size = self.layout.planned
        self.search_size = self.layout.search_size if cases else self.size
        self.paid = paid_metrics(self.run, history)
        checks = checks_of(self.spec, {}, {})
        self.shares = {check.metric.name: self._share(check.selection) for check in checks if check.metric.when}
        self.scored: dict[PaidMetric, Span] = defaultdict(Span)
        self.verdicts: dict[str, tuple[PaidMetric, Span | None]] = {}  # Equal requests are paid for once.
        self.baseline_outputs: dict[int, Output] = {}
        self.contestants: list[_Rate] = []
        self.raced = False
        self.stop: LikelyStop | None = None
        self.stopped_before: int | None = None
        self.simulated = Span()
        self.notes: list[str] = []

    def _share(self, selection: Selection) -> float:
        return sum(map(selection.applies, self.cases)) / len(self.cases) if self.cases else 1

    async def estimate(self, calibrations: list[ForecastLine]) -> Forecast:
        spec = self.spec
        self.run.trials = trials = self._declared_trials()
        if spec.gate and may_stop_early(Contest(self.run)):
            self.stop = likely_stop(self.run, self._level(0).alpha(spec.gate.confidence))
            self.stopped_before = self.history.stops_again_after(self.run, self.cases)
        self.sample_size = min(max(_SAMPLED_IN_ALL // len(trials), _SMALLEST_SAMPLE), _SAMPLE)
        by_variant = {variant.name: ForecastLine(variant.name, "variant", Span()) for variant in spec.variants}
        for trial in trials:
            use, reused = await self._trial(trial)
            by_variant[trial.record.variant].use += use
            by_variant[trial.record.variant].reused += reused
        lines = list(by_variant.values())
        proposals, preview = 0, None
        if spec.search:
            proposals, preview = await self._search(lines)
        if self.layout.holdout:
            finalists = (2 if spec.gate else 1) * len(self.layout.holdout) * spec.repeats
            use = self._new(self.contestants, 0, finalists)
            lines.append(ForecastLine("the winner on the holdout", "holdout", use))
        if spec.user:
            lines.append(ForecastLine("the simulated user", "user", self.simulated))
        lines += self._metric_lines()
        capped = total(line.use for line in lines)
        unpriced = [each.name for each in spec.variants if "cost" in each.settings.unmeasured(spec.dataset)]
        if services := [by_variant[name] for name in unpriced if by_variant[name].use.high.calls]:
            names = some([line.name for line in services])
            self.notes.append(f"What the service behind {names} spends is unknown, and no budget caps it.")
            tuned = spec.searched in unpriced
            for line in (*services, *(line for line in lines if tuned and line.kind in ("search", "holdout"))):
                line.use += UNPRICED
        whole = total(line.use for line in (*lines, *calibrations))
        return Forecast(
            experiment=self.local_run.experiment.name,
            cases=self.size,
            trials=len(trials) + proposals,
            lines=[*lines, *calibrations],
            total=whole,
            seconds=(wall_time(spec, whole.low), wall_time(spec, whole.high)),
            budget=list(caps(spec, capped)),
            unpriced=sorted({each.model for each in models_called(spec, self.local_run.judges) if not tariff_of(each)}),
            reach=reach(spec, self.layout, self._level(proposals), self.shares),
            optimizer=preview,
            notes=[*dict.fromkeys(self.notes), *self._remarks(calibrations)],
            stop=None if self.stopped_before else self.stop,
        )

    def _declared_trials(self) -> list[TrialState]:
        """With no results, and the baseline first. As in a run, equal points are one Trial."""
        spec = self.spec
        points = list(declared_points(spec))
        points += ((each.variant, each.params) for each in self.local_run.trials if not each.stop)
        points.sort(key=lambda point: point[0] != spec.baseline_name)
        records: dict[str, TrialRecord] = {}
        for name, params in points:
            record = draft(self.run, NewTrial(name, params, "declared"))
            records.setdefault(record.point, self.history.continued(record))
        empty = Tally(self.layout)
        return [TrialState(record, spec.variant(record.variant), empty) for record in records.values()]

    def _level(self, proposals: int) -> Level:
        """Asks the gate's own code, of a run that has all of its Trials."""
        trials = list(self.run.trials)
        if searched := self.spec.searched:
            record = TrialRecord(number=0, name=f"{searched}[]", variant=searched, params={}, origin="search", point="")
            trials += (TrialState(record, self.spec.variant(searched), trials[0].tally) for _ in range(proposals))
        return Looks(replace(self.run, trials=trials)).expected_level()

    async def _rate(self, trial: TrialRecord, variant: Variant, sample: Sequence[Case], is_baseline: bool) -> _Rate:
        measured, facts = self.history.measured(trial), variant.facts
        if facts.is_own_code and not measured:
            self.notes.append("What your own code calls, and how long it takes, is unknown until it has run once.")
        sizer = CaseSizer(self.spec, self.snapshot, self.local_run.folder, sample, measured)
        examples = [self.by_id[id_] for id_ in facts.example_ids]
        if self.spec.user and not facts.is_recorded:
            output, user, text = await of_conversation(RUNNERS[variant.kind], variant, sizer, examples)
        else:
            output, user = await RUNNERS[variant.kind].forecast(variant.settings, sizer, examples), Span()
            text = output if facts.models or facts.borrows_model else _STORED_TEXT
        metrics = {}
        for paid in self.paid:
            if paid.metric.measures(variant.name) and not (paid.pairwise and is_baseline):
                share = self.shares.get(paid.metric.name, 1)
                fewest = 0 if facts.is_own_code and sizer.may_reuse_calls else share  # Its verdicts may be stored too.
                metrics[paid] = paid.of_new_output(sample, text).times(fewest, share)
        return _Rate(output, metrics, user)

    async def _trial(self, trial: TrialState) -> tuple[Span, int]:
        """What its new outputs use, and how many it reuses."""
        try:
            variant = resolve(self.spec, trial.record.variant, trial.record.params)
        except InvalidInput:  # It fails alone, and costs nothing.
            return Span(), 0
        repeats, is_baseline = self.spec.repeats, trial is self.run.baseline
        fewest = most = (self.size if is_baseline else self.search_size) * repeats
        competes = variant.facts.role == "contestant"
        named = self.spec.gate and self.spec.gate.candidate == trial.name
        if self.run.racing and competes and not (is_baseline or named):
            fewest, self.raced = self._first_rung * repeats, True
        if self.stopped_before:
            fewest = most = self.stopped_before * repeats
        elif self.stop:
            fewest = min(fewest, self.stop.soonest * repeats)
        stored = dict(self.history.outputs(self.run, trial, self.cases[: most // repeats]))
        # Outputs that cost nothing are made now, so that verdicts on them can be looked up.
        is_known = self.paid and self.cases and variant.facts.is_free and not variant.earlier_run and fewest == most
        known = await self._free_outputs(variant, most) if is_known else stored
        if is_baseline:
            self.baseline_outputs = known
        new = (self.cases[slot // repeats] for slot in range(most if self.cases else 0) if slot not in stored)
        sample = list(itertools.islice(new, self.sample_size)) or self.cases[: self.sample_size]
        rate = await self._rate(trial.record, variant, sample, is_baseline)
        if competes:
            self.contestants.append(rate)
        for paid, span in rate.metrics.items():
            self._score_stored(paid, span, known)
        if variant.earlier_run or is_known:
            return Span(), len(stored)
        fewest -= sum(slot < fewest for slot in stored)
        if self.history.needs_fresh_call(self.run, trial):
            fewest = min(fewest, 1)
            self.notes.append("Older outputs are reused if one new call shows that the same model still answers.")
        return self._new([rate], fewest, most - len(stored)), len(stored)

    async def _free_outputs(self, variant: Variant, slots: int) -> dict[int, Output]:
        context = CaseSizer(self.spec, self.snapshot, self.local_run.folder, (), None).context
        produce = RUNNERS[variant.kind].producer(variant.settings, context, AsyncExitStack(), ())
        outputs = {}
        for slot in range(slots):
            position, repeat = divmod(slot, self.spec.repeats)
            with suppress(Unavailable):
                outputs[slot] = await produce(self.cases[position], repeat)
        return {slot: output for slot, output in outputs.items() if output.error is None}

    def _score_stored(self, paid: PaidMetric, if_new: Span, stored: dict[int, Output]) -> None:
        for slot, output in stored.items():
            case, baseline = self.cases[slot // self.spec.repeats], self.baseline_outputs.get(slot)
            if paid.pairwise and baseline is None:
                self.scored[paid] += if_new
            elif paid.selection.applies(case):
                for key, use in paid.of_stored_output(case, output, baseline).items():
                    self.verdicts[key] = (paid, use)

    def _new(self, rates: Sequence[_Rate], fewest: float, most: float) -> Span:
        """So many new outputs, each at any of these rates. What scoring them uses is set aside."""
        for paid in self.paid:
            self.scored[paid] += any_of(rate.metrics.get(paid, Span()) for rate in rates).times(fewest, most)
        self.simulated += any_of(rate.user for rate in rates).times(fewest, most)
        return any_of(rate.output for rate in rates).times(fewest, most)

    @property
    def _first_rung(self) -> int:
        return self.layout.cases_in(racing.first_rung(self.layout.search_units))

    async def _search(self, lines: list[ForecastLine]) -> tuple[int, OptimizerForecast | None]:
        spec, search, name = self.spec, self.spec.search, self.spec.searched
        assert search
        assert name
        proposals, corners = search.trials - 1, [Json()]
        if search.sampled:
            space = Space(spec)
            if search.algorithm == "grid" and "trials" not in search.model_fields_set:
                proposals = MOST_GRID_TRIALS - 1
            if space.size is not None:
                proposals = min(proposals, space.size - (space.locate({}) is not None))
            corners = list(itertools.islice(_corners(space), _MOST_CORNERS))
        rates = []
        for params in corners:
            trial = draft(self.run, NewTrial(name, params, "search"))
            with suppress(InvalidInput):  # Such a proposal fails alone, and costs nothing.
                rates.append(await self._rate(trial, resolve(spec, name, params), self.cases[:32], False))
        self.contestants += rates
        if not search.sampled:
            return proposals, self._optimizer(rates[0], lines)
        self.raced = True
        fewest = proposals * (self._first_rung if self.run.racing else self.search_size)
        repeatable = (each.key or self.history.resumed for each in self.history.last_trials if each.origin == "search")
        if not self.local_run.fresh and any(repeatable):
            fewest = 0
            self.notes.append("A proposal that an earlier search also made is reused, so the search may cost little.")
        use = self._new(rates, fewest * spec.repeats, proposals * self.search_size * spec.repeats)
        lines.append(ForecastLine(f"{count(proposals, 'proposal')} for {name}", "search", use))
        return proposals, None

    def _optimizer(self, first: _Rate, lines: list[ForecastLine]) -> OptimizerForecast:
        from bakeoff_runners.optimizers.previews import preview

        spec, search = self.spec, self.spec.search
        assert search
        seen = preview(spec, self.cases, self.local_run.folder)
        grown = _Rate(_grown(resolve(spec, spec.searched or ""), first.output), first.metrics, first.user)
        self.contestants.append(grown)
        asking = Span()
        if search.proposer and seen.proposer_calls:
            read, written = seen.proposer_input_tokens, seen.proposer_output_tokens
            prompt = text_of_size(read, 3 * read, math.inf)
            asking = RequestSizer(search.proposer).call([], (written / 4, written), prompt)
            asking = asking.times(seen.proposer_calls, seen.proposer_calls)
        fixed = total([*(line.use for line in lines), *self.scored.values(), self.simulated])
        final = (self.size + (len(self.layout.holdout) if spec.gate else 0)) * spec.repeats
        fixed += grown.whole.times(final, final)
        each = grown.whole.times(seen.evaluations, seen.evaluations) + asking
        # It may stop at any time, and its choice then meets all of the search's cases.
        use = self._new([grown], 0, seen.proposals * seen.evaluations + self.search_size * spec.repeats)
        lines.append(ForecastLine(f"{count(seen.proposals, 'proposal')} for {spec.searched}", "search", use))
        if asking.high.calls:
            lines.append(ForecastLine("the proposer", "proposer", asking.times(min(seen.proposals, 1), seen.proposals)))
        fitting = affordable(spec, fixed, each, seen.proposals)
        return OptimizerForecast(seen.plan, seen.first_prompt, seen.proposals, fitting)

    def _metric_lines(self) -> Iterator[ForecastLine]:
        reused: Counter[PaidMetric] = Counter()
        for paid, use in self.verdicts.values():
            if use is None:
                reused[paid] += 1
            else:
                self.scored[paid] += use
        for paid in self.paid:
            yield ForecastLine(paid.label, paid.kind, self.scored[paid], reused[paid])

    def _remarks(self, calibrations: Sequence[ForecastLine]) -> Iterator[str]:
        if self.history.resumed:
            yield f"Run {self.history.run.number} is unfinished and would go on. This is what is left of it."
        if self.stopped_before:
            yield f"Nothing has changed, so the gate is decided after the same {self.stopped_before:,} cases."
        if self.run.racing and self.raced:
            yield "Racing stops clear losers early. The low end is if all lose at once, and the high end if none does."
        if any(span.high.calls for span in self.scored.values()):
            yield "Equal outputs for one case share a verdict, so scoring may take fewer calls."
        if calibrations:
            yield f"The budget does not cover {some([line.name for line in calibrations])}."
        if self.spec.dataset.traffic:
            yield "The size of live requests is unknown, and so is the wait for them."


def _grown(variant: Variant, start: Span) -> Span:
    """A case of a prompt optimizer's candidate, whose text or worked examples make each request longer."""
    if not variant.models:
        return start
    sizer = RequestSizer(variant.models[0])
    return start + Span(Use(), sizer.reading(_TOKENS_AN_OPTIMIZER_ADDS) * start.high.calls, sizer.reading(math.inf))


def _corners(space: Space) -> Iterator[Json]:
    """Each choice, with each end of each range: the cheapest and the dearest proposals are among these."""
    ends = [range(len(axis.choices)) if axis.choices else (axis.low, axis.high) for axis in space.axes.values()]
    if math.prod(map(len, ends)) <= _MOST_CORNERS:
        return map(space.params, itertools.product(*ends))
    turns = range(max(map(len, ends)))
    return (space.params([each[min(turn, len(each) - 1)] for each in ends]) for turn in turns)
