"""The gate: from a finished run to Passed, Failed or Inconclusive."""

from bakeoff_core.planner import rules
from bakeoff_core.planner.contest import Contest
from bakeoff_core.planner.plan import Plan
from bakeoff_core.planner.state import TOLERATED, RunState, TrialState
from bakeoff_core.resources.gate import Rule
from bakeoff_core.resources.scorecard import GateResult, RuleResult, Verdict


def decide(run: RunState, step: Plan) -> tuple[Verdict | None, GateResult | None]:
    """It looks once, when the work has ended: looking as cases arrive would triple the false passes."""
    gate, layout, candidate = run.spec.gate, run.layout, step.candidate
    if gate is None or step.phase in ("Pending", "Running"):
        return None, None
    if obstacle := _obstacle(run, step):
        return "Inconclusive", GateResult(rules=[rules.undecided(rule, obstacle) for rule in gate.rules])
    assert layout
    assert candidate
    cases = layout.holdout or layout.search
    # Every try counts, even one that an edit has since left out of the space. With a holdout, only a turn there is one.
    tries = Contest(run).eligible([trial for trial in run.trials if trial.role == "contestant"])
    comparisons = len({candidate, *(t for t in tries if not layout.holdout or t.tally.cases > cases.start)})
    alpha = 0.5 if gate.confidence == 0.5 else (1 - gate.confidence) / comparisons
    results = [_judge(rule, run, candidate, cases, alpha) for rule in gate.rules]
    verdicts = {result.verdict for result in results}
    verdict: Verdict = "Failed" if "Failed" in verdicts else "Inconclusive" if "Inconclusive" in verdicts else "Passed"
    return verdict, GateResult(candidate=candidate.name, comparisons=comparisons, rules=results)


def _obstacle(run: RunState, step: Plan) -> str | None:
    layout = run.layout
    if step.phase != "Succeeded" or layout is None:
        return "The run did not finish."
    if layout.size < layout.planned:
        return f"Only {layout.size:,} of the planned {layout.planned:,} cases came within `waitAtMost`."
    for trial in run.trials:
        if trial.absent and trial.variant.recorded and not trial.variant.recorded.if_none:
            return f"{trial.name} has no earlier run to show. For a first run, set `ifNone: skip`."
    if step.candidate is None or not step.candidate.finished(range(layout.size)):
        return "No candidate finished."
    return None


def _judge(rule: Rule, run: RunState, candidate: TrialState, cases: range, alpha: float) -> RuleResult:
    baseline = run.baseline
    # A pairwise question is won wherever the baseline fails, so even an absolute rule on it leans on the baseline.
    pairwise = rule.metric in run.pairwise
    if not ((rule.relative or pairwise) and baseline and baseline.absent):
        if pairwise and (flaw := rules.flaw_of(baseline, candidate, cases)):
            return rules.undecided(rule, flaw)
        return rules.judge(rule, candidate, baseline, cases, alpha)
    tally = candidate.tally
    if tally.errors + tally.missing > TOLERATED * tally.done:
        return rules.undecided(rule, f"There is no earlier run to compare with, and {candidate.name} often failed.")
    message = "Skipped, as `ifNone` asks: there is no earlier run to compare with."
    return RuleResult(rule=rules.describe(rule), verdict="Passed", message=message)
