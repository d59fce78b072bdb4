"""The result so far: a run and its plan, as a scorecard."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bakeoff_core.analysis import aggregates, estimates
from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.correction import FEWEST_LABELS, Correction, HumanScores
from bakeoff_core.analysis.layout import known
from bakeoff_core.analysis.looks import Looks
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.planner.plan import Plan
from bakeoff_core.records.evidence import Usage
from bakeoff_core.scorecard import gate
from bakeoff_core.scorecard.findings.anchors import Anchors
from bakeoff_core.scorecard.findings.general import findings
from bakeoff_core.scorecard.progress import progress, trial_phase
from bakeoff_core.scorecard.search import search_result
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import RESERVED, SCORE, direction, is_time
from bakeoff_core.spec.reasons import GateVerdict, Phase
from bakeoff_core.spec.scorecard import DatasetSummary, Difference, MetricResult, Scorecard, Spent, TrialResult

# In classes, over all Trials and metrics, so that a search's scorecard still fits a ConfigMap.
_ROOM_FOR_CLASSES, _LEAST_ROOM = 3 * aggregates.MOST_CLASSES, 10


def scorecard(run: RunState, step: Plan, human: HumanScores) -> Scorecard:
    verdict, evidence = gate.decide(run, step, human)
    card = Scorecard(
        experiment=run.record.name,
        run=run.record.number,
        phase=step.phase,
        reason=step.reason,
        message=evidence.early.sentence if evidence and evidence.early else step.message,
        description=run.spec.description,
        verdict=verdict,
        gate=evidence,
        ranked_by=run.objective,
        spent=spent(run),
    )
    if not run.layout:
        return card
    fields = _Table(run, step, human).fields()
    if verdict == GateVerdict.PASSED and step.candidate:
        # It is the one to release, even where the baseline ties with it or scores a little higher.
        fields["best_variant"] = run.resolved(step.candidate).written()
    return card.model_copy(update=fields)


def spent(run: RunState) -> Spent:
    reused = sum(trial.tally.reused for trial in run.trials)
    obtained = sum(trial.tally.done - trial.tally.lost for trial in run.trials)
    charged, reserved = run.spent, run.spent.reserved or Usage()
    amounts = {"usd": round(reserved.usd, 10), "calls": reserved.calls, "tokens": reserved.tokens}
    return Spent(
        usd=None if charged.cost is None else round(max(charged.usd - reserved.usd, 0), 10),
        calls=charged.calls - reserved.calls,
        tokens=charged.tokens - reserved.tokens,
        reserved={name: amount for name, amount in amounts.items() if amount},
        evaluated=obtained - reused,
        reused=reused,
    )


class _Table:
    def __init__(self, run: RunState, step: Plan, human: HumanScores) -> None:
        assert run.layout
        self.size = run.layout.size
        # Past an early verdict's cases, the quick results came first. They are no random sample, and are left out.
        self.layout = run.layout.first(step.early.cases) if step.early else run.layout
        run = replace(run, layout=self.layout) if step.early else run
        self.run, self.step, self.human = run, step, human
        self.contest = Contest(run)
        self.baseline = None if run.baseline is None or run.baseline.absent else run.baseline
        self.shown = [trial for trial in run.trials if not trial.absent]
        self.confirmed = {trial for trial in self.shown if self.layout.holdout and trial.finished(self.layout.holdout)}
        self.rivals = {trial for trial in self.shown if trial.role == "contestant" and trial is not self.baseline}
        self.earlier_turns = Looks(run).earlier_turns() if self.confirmed else 0
        self.best = self._best()

    def fields(self) -> Json:
        run, layout = self.run, self.layout
        assert run.record.snapshot
        best = self.best
        ordered = sorted(self.shown, key=lambda trial: (trial is not best, self._order(trial)))
        anchors = Anchors(run)
        about_floor = list(anchors.doubts_about_the_floor())
        about_anchors = [*anchors.doubts_about_the_ceiling(), *about_floor]
        return {
            "best": best and best.name,
            "best_variant": best and run.resolved(best).written(),
            "chosen_from": self._chosen_from(),
            "baseline": self.baseline and self.baseline.name,
            "tied": [trial.name for trial in ordered if best and self._tied(trial, best)],
            "dataset": DatasetSummary(
                cases=self.size,
                digest=run.record.snapshot.digest,
                unit="repeat" if layout.size == 1 else "group" if layout.grouped else "case",
                holdout=len(layout.holdout),
            ),
            "progress": progress(run, self.step),
            "search": search_result(self.contest, self.step, best),
            "findings": list(findings(run, self.step, best, about_anchors, self.earlier_turns)),
            "tied_with_floor": bool(about_floor),
            "results": self._with_classes({trial: self._result(trial) for trial in ordered}),
        }

    def _with_classes(self, results: dict[TrialState, TrialResult]) -> list[TrialResult]:
        """Adds each class's figures while there is room, first to the Trials that a reader is deciding between."""
        room, first = _ROOM_FOR_CLASSES, (self.step.candidate, self.best, self.baseline)
        for trial in sorted(results, key=lambda trial: trial not in first) if self.layout.classes else ():
            metrics, cases = dict(results[trial].metrics), self._cases(trial)
            for name, found in metrics.items():
                if found.class_count and room > 0:
                    room -= max(min(found.class_count, aggregates.MOST_CLASSES), _LEAST_ROOM)
                    compute = partial(aggregates.class_details, trial, name, cases)
                    metrics[name] = found.model_copy(update=trial.tally.cached(("classes", name), compute, cases))
            results[trial] = results[trial].model_copy(update={"metrics": metrics})
        return list(results.values())

    def _cases(self, trial: TrialState) -> range:
        return self.layout.holdout if trial in self.confirmed else self.layout.search

    def _best(self) -> TrialState | None:
        contest, objective = self.contest, self.run.objective
        if self.step.winner in self.confirmed:
            finalists = [t for t in (self.step.winner, self.baseline) if t and t.role == "contestant"]
            best = contest.best_of(finalists, self.layout.holdout)
        else:
            best = contest.best_of(contest.contestants, self.layout.search)
        if best is None or objective is None or best.tally.errors == best.tally.done:
            return None
        return None if math.isnan(contest.value(best, objective, self._cases(best))) else best

    def _chosen_from(self) -> int:
        if self.best in self.confirmed:
            return sum(trial.role == "contestant" for trial in self.confirmed) + self.earlier_turns
        return sum(trial.role == "contestant" for trial in self.shown) if self.best else 1

    def _order(self, trial: TrialState) -> tuple[object, ...]:
        unfinished = not trial.finished(self.layout.search)
        failed = trial.record.failure is not None
        estimate = -self.step.estimates.get(trial, 0) if unfinished else 0
        rank = self.contest.rank(trial, self._cases(trial), self.best)
        return failed, unfinished, trial not in self.confirmed, estimate, rank

    def _comparisons(self, cases: range) -> int:
        if cases == self.layout.search:
            return len(self.rivals)
        return len(self.rivals & self.confirmed) + self.earlier_turns

    def _difference(self, trial: TrialState, other: TrialState, metric: str, cases: range, k: int) -> Difference | None:
        timed = metric in self.run.timed or (self.run.spec.is_own_measure(metric) and is_time(metric))
        return estimates.difference(trial, other, metric, cases, k, timed=timed, sign=self.run.spec.direction(metric))

    def _tied(self, trial: TrialState, best: TrialState) -> bool:
        cases, objective = self._cases(best), self.run.objective
        if trial is best or objective is None or trial.role == "anchor" or not trial.finished(cases):
            return False
        if math.isnan(self.contest.value(trial, objective, cases)):
            return True  # What is unknown is not shown to be worse.
        k = self._comparisons(cases)
        version = (best.name, best.tally.done, objective, cases, k)
        gap = trial.tally.cached("gap", lambda: self._difference(best, trial, objective, cases, k), version)
        if gap is None:
            return True
        bound = gap.low if direction(objective) > 0 else gap.high
        return bound is None or direction(objective) * bound <= 0

    def _result(self, trial: TrialState) -> TrialResult:
        record, tally, layout, cases = trial.record, trial.tally, self.layout, self._cases(trial)
        phase, message = trial_phase(self.contest, self.step, trial)
        search_score = self.step.estimates.get(trial, trial.mean(self.run.quality, layout.search))
        has_search_score = (self.run.spec.search or self.run.racing) and not math.isnan(search_score)
        errors = tally.by_slot("errors", cases, missing=0)
        return TrialResult(
            name=record.name,
            variant=record.variant,
            params=record.params,
            phase=phase,
            message=message,
            role=trial.role,
            number=record.number,
            split=("holdout" if trial in self.confirmed else "search") if layout.holdout else None,
            search_score=search_score if has_search_score else None,
            vs_best=self.contest.shared_gap(trial, self.best, cases) if self.best else None,
            parent=record.parent,
            cases=len(known(layout.by_case(errors))),
            errors=int(np.nansum(errors)),
            missing=tally.missing,
            truncated=tally.truncated,
            metrics=self._metrics(trial, cases),
            slices=tally.cached("slices", lambda: aggregates.slice_results(trial, cases), cases),
        )

    def _metrics(self, trial: TrialState, cases: range) -> dict[str, MetricResult]:
        order = [SCORE, *(metric.name for metric in self.run.spec.metrics), *RESERVED[1:], *sorted(trial.tally.metrics)]
        names = sorted(trial.tally.metrics, key=lambda name: (order.index(name.split(".")[0]), name))
        baseline, k = self.baseline, self._comparisons(cases)
        if self.step.phase == Phase.RUNNING and self.run.spec.search and cases == self.layout.search:
            k = max(k, self.run.spec.search.trials)  # Or each new Trial would have all the others summed again.

        def one(name: str) -> MetricResult | None:
            found = trial.tally.cached(("metric", name), lambda: aggregates.metric_result(trial, name, cases), cases)
            if found is None or baseline is None or trial is baseline:
                return found
            return found.model_copy(update={"vs_baseline": self._difference(trial, baseline, name, cases, k)})

        def compute() -> dict[str, MetricResult]:
            return {name: found for name in names if (found := one(name))}

        baseline_done = baseline and min(baseline.tally.done, cases.stop * self.layout.repeats)
        metrics = trial.tally.cached("metrics", compute, (cases, k, baseline_done))
        if trial is self.best and (among := self._chosen_from()) > 2:
            objective = self.run.objective
            decisive = {objective, *(self.run.spec.weights if objective == SCORE else ())}
            metrics = {
                name: aggregates.as_chosen(found, trial, name, cases, among) if name in decisive else found
                for name, found in metrics.items()
            }
        return {name: self._corrected(trial, name, found, cases) for name, found in metrics.items()}

    def _corrected(self, trial: TrialState, metric: str, found: MetricResult, cases: range) -> MetricResult:
        labels = self.human.get((trial.name, metric))
        if not (labels and labels.random) or not trial.finished(cases):
            return found
        correction = Correction(trial, metric, labels, cases)
        if correction.count < FEWEST_LABELS:
            return found
        return found.model_copy(update={"corrected": estimates.as_estimate(correction.interval())})
