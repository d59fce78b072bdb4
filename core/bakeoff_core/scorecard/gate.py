"""The gate: from a finished run to Passed, Failed or Inconclusive."""

from dataclasses import replace

from bakeoff_core.analysis import rules
from bakeoff_core.analysis.correction import HumanScores
from bakeoff_core.analysis.evidence import GateEvidence
from bakeoff_core.analysis.looks import Looks
from bakeoff_core.analysis.state import RunState
from bakeoff_core.planner.plan import Plan
from bakeoff_core.records.traffic import skips_in_words
from bakeoff_core.spec.reasons import ACTIVE_PHASES, GateVerdict, Phase
from bakeoff_core.spec.scorecard import GateResult, StoppedEarly, Verdict

_WORST_FIRST: tuple[Verdict, ...] = (GateVerdict.FAILED, GateVerdict.INCONCLUSIVE, GateVerdict.PASSED)


def decide(run: RunState, step: Plan, human: HumanScores) -> tuple[Verdict | None, GateResult | None]:
    """Only when the work has ended, at an early look or at the last."""
    gate, candidate = run.spec.gate, step.candidate
    if gate is None or step.phase in ACTIVE_PHASES:
        return None, None
    if obstacle := _obstacle(run, step):
        return GateVerdict.INCONCLUSIVE, GateResult(rules=[rules.undecided(rule, obstacle) for rule in gate.rules])
    assert candidate
    if early := step.early:
        return early.verdict, GateResult(
            candidate=candidate.name,
            comparisons=early.comparisons,
            attempt=early.attempt,
            rules=early.rules,
            early=_stopped_early(run, early.cases),
        )
    level = Looks(run).level(candidate)
    evidence = GateEvidence(run, candidate, level.cases, human)
    alpha, next_alpha = (each.alpha(gate.confidence) for each in (level, replace(level, attempt=level.attempt + 1)))
    results = [evidence.evaluate(rule, alpha, next_alpha) for rule in gate.rules]
    verdicts = {result.verdict for result in results}
    verdict = next(each for each in _WORST_FIRST if each in verdicts)
    return verdict, GateResult(
        candidate=candidate.name, comparisons=level.comparisons, attempt=level.attempt, rules=results
    )


def _stopped_early(run: RunState, cases: int) -> StoppedEarly:
    assert run.layout
    tallies = [trial.tally for trial in run.trials if not trial.halted]
    outputs = len(tallies) * run.layout.size * run.layout.repeats
    saved = outputs - sum(tally.done for tally in tallies)
    return StoppedEarly(cases=cases, of=run.layout.size, saved=saved, saved_share=saved / outputs)


def _obstacle(run: RunState, step: Plan) -> str | None:
    layout = run.layout
    if step.phase != Phase.SUCCEEDED or layout is None:
        return "The run did not finish."
    if layout.size < layout.planned:
        skipped = skips_in_words(run.record.status.skipped)
        return f"Only {layout.size:,} of the planned {layout.planned:,} cases came within `waitAtMost`.{skipped}"
    for trial in run.trials:
        if trial.absent and trial.variant.recorded and not trial.variant.recorded.if_none:
            return f"{trial.name} has no earlier run to show. For a first run, set `ifNone: skip`."
    if step.candidate is None or not (step.early or step.candidate.finished(range(layout.size))):
        return "No candidate finished."
    if not Looks(run).cases_for(step.candidate):
        return f"Searches have used every case, and an optimizer wrote {step.candidate.name} from them. Add new cases."
    return None
