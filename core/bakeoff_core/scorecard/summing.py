"""The result so far: a run and its plan, as a scorecard."""

import math

import msgspec
import numpy as np

from bakeoff_core.analysis import estimates
from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.correction import FEWEST_LABELS, Correction, HumanScores
from bakeoff_core.analysis.layout import known
from bakeoff_core.analysis.looks import Looks
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.planner import sampling
from bakeoff_core.planner.plan import Plan
from bakeoff_core.scorecard import caveats, gate
from bakeoff_core.scorecard.anchors import Anchors
from bakeoff_core.scorecard.findings import findings
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import RESERVED, SCORE, direction
from bakeoff_core.spec.resolve import resolve, searched_prompt_file, value_as_written
from bakeoff_core.spec.scorecard import (
    DatasetSummary,
    Difference,
    MetricResult,
    Progress,
    Scorecard,
    SearchResult,
    Spent,
    TrialPhase,
    TrialResult,
)


def scorecard(run: RunState, step: Plan, human: HumanScores) -> Scorecard:
    verdict, evidence = gate.decide(run, step, human)
    done, reused = (sum(getattr(trial.tally, count) for trial in run.trials) for count in ("done", "reused"))
    lost = sum(trial.tally.lost for trial in run.trials)
    card = Scorecard(
        experiment=run.record.name,
        run=run.record.number,
        phase=step.phase,
        reason=step.reason,
        message=step.message,
        description=run.spec.description,
        verdict=verdict,
        gate=evidence,
        ranked_by=run.objective,
        spent=Spent(
            usd=None if run.spent.cost is None else round(run.spent.usd, 10),
            calls=run.spent.calls,
            tokens=run.spent.tokens,
            evaluated=done - reused - lost,
            reused=reused,
        ),
    )
    return card.model_copy(update=_Table(run, step, human).fields()) if run.layout else card


class _Table:
    def __init__(self, run: RunState, step: Plan, human: HumanScores) -> None:
        assert run.layout
        self.run, self.step, self.human, self.layout = run, step, human, run.layout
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
        return {
            "best": best and best.name,
            "best_variant": best and resolve(run.spec, best.record.variant, best.record.params).written(),
            "chosen_from": self._chosen_from(),
            "baseline": self.baseline and self.baseline.name,
            "tied": [trial.name for trial in ordered if best and self._tied(trial, best)],
            "dataset": DatasetSummary(
                cases=layout.size,
                digest=run.record.snapshot.digest,
                unit="repeat" if layout.size == 1 else "group" if layout.grouped else "case",
                holdout=len(layout.holdout),
            ),
            "progress": progress(run, self.step),
            "search": self._search(best),
            "findings": [
                *findings(run, self.step, best, [*anchors.doubts_about_the_ceiling(), *about_floor]),
                *caveats.about_the_holdout(run, self.earlier_turns),
                *caveats.about_times(run),
                *caveats.about_copies(run),
            ],
            "tied_with_floor": bool(about_floor),
            "results": [self._result(trial) for trial in ordered],
        }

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
        return (
            len(self.rivals) if cases == self.layout.search else len(self.rivals & self.confirmed) + self.earlier_turns
        )

    def _difference(self, trial: TrialState, other: TrialState, metric: str, cases: range, k: int) -> Difference | None:
        return estimates.difference(trial, other, metric, cases, k, timed=metric in self.run.timed)

    def _tied(self, trial: TrialState, best: TrialState) -> bool:
        cases, objective = self._cases(best), self.run.objective
        if trial is best or objective is None or trial.role == "anchor" or not trial.finished(cases):
            return False
        if math.isnan(self.contest.value(trial, objective, cases)):
            return True  # What is unknown is not shown to be worse.
        k = self._comparisons(cases)
        version = (best.name, best.tally.done, objective, cases, k)
        gap = trial.tally.cached("gap", lambda: self._difference(best, trial, objective, cases, k), version)
        bound = None if gap is None else gap.low if direction(objective) > 0 else gap.high
        return bound is None or direction(objective) * bound <= 0

    def _phase(self, trial: TrialState) -> tuple[TrialPhase, str | None]:
        record, contest = trial.record, self.contest
        if record.failure:
            return "Failed", record.failure
        if contest.retired(trial):
            return "Pruned", "The space no longer holds it."
        if self.step.phase == "Failed" and self.step.halted and (trial.busy or not trial.finished(self.layout.search)):
            return "Pruned", "The run ended first."
        if trial.busy or self.run.collecting:
            working = trial.tally.done and not self.step.halted
            return "Running" if working else "Paused" if trial.tally.done else "Pending", None
        if trial.finished(self.layout.search) or not self.layout.size:
            return "Succeeded", (rule := contest.broken_rule(trial)) and f"It breaks the gate's rule: {rule}."
        if record.stop:
            return "Pruned", "It was stopped."
        if not self.step.decided:
            return "Running" if trial.asked else "Paused" if trial.tally.done else "Pending", None
        if rule := contest.broken_rule(trial):
            return "Pruned", f"It breaks the gate's rule: {rule}."
        return "Pruned", "It could not lead." if trial in self.step.estimates else "The optimizer did not choose it."

    def _result(self, trial: TrialState) -> TrialResult:
        record, tally, layout, cases = trial.record, trial.tally, self.layout, self._cases(trial)
        phase, message = self._phase(trial)
        search_score = self.step.estimates.get(trial, trial.mean(SCORE, layout.search))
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
            search_score=search_score
            if (self.run.spec.search or self.run.racing) and not math.isnan(search_score)
            else None,
            vs_best=self.contest.shared_gap(trial, self.best, cases) if self.best else None,
            parent=record.parent,
            cases=len(known(layout.by_case(errors))),
            errors=int(np.nansum(errors)),
            missing=tally.missing,
            truncated=tally.truncated,
            metrics=self._metrics(trial, cases),
            slices=tally.cached("slices", lambda: estimates.slice_results(trial, cases), cases)
            if layout.slices
            else [],
        )

    def _metrics(self, trial: TrialState, cases: range) -> dict[str, MetricResult]:
        order = [SCORE, *(metric.name for metric in self.run.spec.metrics), *RESERVED[1:]]
        names = sorted(trial.tally.metrics, key=lambda name: (order.index(name.split(".")[0]), name))
        baseline, k = self.baseline, self._comparisons(cases)
        if self.step.phase == "Running" and self.run.spec.search and cases == self.layout.search:
            k = max(k, self.run.spec.search.trials)  # Or each new Trial would have all the others summed again.

        def one(name: str) -> MetricResult | None:
            found = trial.tally.cached(("metric", name), lambda: estimates.metric_result(trial, name, cases), cases)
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
                name: estimates.as_chosen(found, trial, name, cases, among) if name in decisive else found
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

    def _search(self, best: TrialState | None) -> SearchResult | None:
        run, contest, step = self.run, self.contest, self.step
        search, searched = run.spec.search, run.spec.searched
        if search is None or searched is None:
            return None
        changed = best.record.params if best and best.record.variant == searched else {}
        original = {
            path: contest.space.as_written(path) if contest.space else value_as_written(run.spec, searched, path)
            for path in changed
        }
        if "chat.prompt" in original and run.record.snapshot and (file := searched_prompt_file(run.spec)):
            original["chat.prompt"] = run.record.snapshot.prompts.get(file)
        importances = {}
        if contest.space and step.phase != "Running":
            importances = sampling.importances(run.spec, contest.space, contest.observations(step.estimates))
        return SearchResult(
            variant=searched,
            algorithm=search.algorithm,
            trials=len(contest.searched),
            stopped=step.search_stopped,
            front=_front(contest, search.pareto) if len(search.pareto) > 1 else [],
            importances=importances,
            original=original,
            ledger=msgspec.to_builtins(run.conclusion.ledger) if run.conclusion else [],
        )


def _front(contest: Contest, objectives: list[str]) -> list[str]:
    trials = [t for t in contest.contestants if t.finished(contest.cases) and not contest.broken_rule(t)]
    gains = np.array([[direction(name) * contest.value(t, name, contest.cases) for name in objectives] for t in trials])
    gains = np.nan_to_num(gains, nan=-np.inf).reshape(len(trials), len(objectives))
    beaten = [((gains >= own).all(axis=1) & (gains > own).any(axis=1)).any() for own in gains]
    return [trials[index].name for index in np.argsort(-gains[:, 0], kind="stable") if not beaten[index]]


def progress(run: RunState, step: Plan) -> Progress:
    if run.layout is None:
        return Progress()
    layout = run.layout

    def planned(trial: TrialState) -> int:
        target = 0 if trial.halted else layout.planned if run.collecting else trial.record.target
        return max(target * layout.repeats, trial.tally.done)

    pruned = [trial for trial in step.estimates if step.decided and not trial.finished(layout.search)]
    return Progress(
        done=sum(trial.tally.done for trial in run.trials),
        planned=sum(map(planned, run.trials)),
        saved=sum(layout.search_size * layout.repeats - trial.tally.done for trial in pruned),
    )
