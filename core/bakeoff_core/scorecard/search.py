"""How a search went: what it changed, what mattered, and the trade-offs that it found."""

import msgspec
import numpy as np

from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.planner import sampling
from bakeoff_core.planner.plan import Plan
from bakeoff_core.spec.metrics import direction
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.resolve import searched_prompt_file, value_as_written
from bakeoff_core.spec.scorecard import SearchResult
from bakeoff_core.stats.pareto import pareto_front


def search_result(contest: Contest, step: Plan, best: TrialState | None) -> SearchResult | None:
    run = contest.run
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
    if contest.space and step.phase != Phase.RUNNING:
        importances = sampling.importances(run.spec, contest.space, sampling.observations(contest, step.estimates))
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
    front = [index for equal in pareto_front(gains) for index in equal]
    return [trials[index].name for index in sorted(front, key=lambda index: (-gains[index, 0], index))]
