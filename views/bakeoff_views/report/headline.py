"""Who won, how surely, and the gate's verdict, in a few sentences."""

from enum import Enum, auto

from bakeoff_core import wording
from bakeoff_core.spec.gate import alpha_divisor
from bakeoff_core.spec.metrics import LOWER_IS_BETTER, UNBOUNDED, direction
from bakeoff_core.spec.reasons import GateVerdict, Phase
from bakeoff_core.spec.scorecard import Estimate, GateResult, MetricResult, Scorecard, TrialResult
from bakeoff_views.report.blocks import Tone

# With fewer cases than this, a tie says more about the dataset than about the variants.
_FEW_CASES = 30
VERDICT_TONES: dict[str, Tone] = {
    GateVerdict.PASSED: "good",
    GateVerdict.FAILED: "bad",
    GateVerdict.INCONCLUSIVE: "unsure",
}


class Win(Enum):
    """How far `card.best` has won. The headline, its tone and the page's tag all follow from this."""

    NONE = auto()
    BREAKS_A_RULE = auto()
    BEHIND = auto()  # A Trial that may not be chosen did better.
    TIED = auto()
    CLEAR = auto()


def win_of(card: Scorecard) -> Win:
    best = card.result(card.best)
    if card.phase != Phase.SUCCEEDED or best is None or card.ranked_by not in best.metrics:
        return Win.NONE
    # A finished Trial has a message only if it breaks a rule.
    if best.message or (card.verdict == GateVerdict.FAILED and card.gate and card.gate.candidate == best.name):
        return Win.BREAKS_A_RULE
    if any(_ahead(card, rival, best) for rival in _rivals(card)):
        return Win.BEHIND
    return Win.TIED if card.tied or card.tied_with_floor else Win.CLEAR


def _rivals(card: Scorecard) -> list[TrialResult]:
    return [result for result in card.results if result.name != card.best and result.role != "anchor"]


def headline(card: Scorecard) -> str:
    return " ".join(filter(None, lead_and_rest(card)))


def lead_and_rest(card: Scorecard) -> tuple[str, str]:
    lead, *rest = filter(None, _sentences(card))
    return lead, " ".join(rest)


def _sentences(card: Scorecard) -> list[str]:
    if card.phase != Phase.SUCCEEDED:
        return _unfinished(card)
    best, metric = card.result(card.best), card.ranked_by
    if metric is None:
        return ["The run finished.", "No metric ranks the Trials, so there is no winner."]
    if best is None or metric not in best.metrics:
        if card.results and all(result.errors >= result.cases > 0 for result in card.results):
            return ["There is no winner: every output was an error."]
        return [f"There is no winner: no contestant finished with a result for {metric}."]
    found = best.metrics[metric]
    interval = wording.bounds(metric, found)
    if found.low is not None and found.high is not None:
        interval = f"95% interval {interval}"
    standing = f"{metric} {wording.figure(metric, found.mean)} ({interval}) on {_evidence(card, best, found)}"
    over_cases = ""
    if found.case_mean is not None and wording.figure(metric, found.case_mean) != wording.figure(metric, found.mean):
        over_cases = f"Each group counts once; over single cases it is {wording.figure(metric, found.case_mean)}."
    rivals = _rivals(card)
    if not rivals:
        return [f"{best.name} has {standing}.", over_cases, "There is no other contestant to compare it with."]
    sentences = [f"{_claim(card, best, rivals)}: {standing}.", over_cases, _against_baseline(card, best, metric)]
    if any(rival.vs_best is not None for rival in rivals):
        sentences.append("Trials that lack different results are ranked on those that both have.")
    if not best.message and (ahead := [rival.name for rival in rivals if _ahead(card, rival, best)]):
        sentences.append(
            f"{wording.some(ahead)} did better, but an earlier run or a Trial that breaks a rule cannot win."
        )
    if card.tied_with_floor:
        sentences.append("It is not clearly better than the floor that an anchor sets.")
    if level := tied(card):
        sentences.append(f"The data cannot tell it from {wording.some(level)}.")
        if (found.groups or found.cases) < _FEW_CASES and card.dataset.unit != "repeat":
            sentences.append("That is too few cases to show any but a large difference; add more.")
    if best.split == "search":
        sentences.append("It has not been confirmed on the holdout.")
    elif card.search and best.split is None:
        sentences.append("There was no holdout, so its score is likely to flatter it.")
    if card.chosen_from > 2:
        sentences.append(f"Its interval allows for its being the best of {card.chosen_from:,}.")
    return sentences


def tied(card: Scorecard) -> list[str]:
    """`card.tied` holds all that the best is not clearly above, and so also those that are above it."""
    best, names = card.result(card.best), set(card.tied)
    return [each.name for each in card.results if best and each.name in names and not _ahead(card, each, best)]


def tone(card: Scorecard) -> Tone:
    if card.phase in (Phase.FAILED, Phase.STALLED):
        return "bad"
    return "good" if win_of(card) is Win.CLEAR else "unsure"


def _evidence(card: Scorecard, best: TrialResult, found: MetricResult) -> str:
    if card.dataset.unit == "repeat":
        return "this task only"
    cases = wording.count(best.cases, "holdout case" if best.split == "holdout" else "case")
    measured = f"{found.cases:,} of {cases}" if found.cases < best.cases else cases
    return f"{measured} in {wording.count(found.groups, 'group')}" if found.groups else measured


def _claim(card: Scorecard, best: TrialResult, rivals: list[TrialResult]) -> str:
    name = f"{best.name}, the baseline," if best.name == card.baseline else best.name
    win = win_of(card)
    if win is Win.BREAKS_A_RULE:
        return f"{name} comes first but breaks a rule of the gate"
    if win is Win.BEHIND:
        return f"{name} is the best that may be chosen"
    if win is Win.TIED:
        return f"No clear winner. {name} comes first"
    if best.split == "holdout" and not any(rival.split == "holdout" for rival in rivals):
        return f"{name} stays"
    # Only Trials that finished the same cases were tested against it.
    tested = all(rival.phase == Phase.SUCCEEDED and rival.split == best.split for rival in rivals)
    return f"{name} wins clearly" if tested else f"{name} wins"


def _ahead(card: Scorecard, rival: TrialResult, best: TrialResult) -> bool:
    """An earlier run, or a Trial that breaks a rule, can score better and still not win."""
    metric = card.ranked_by or ""
    if rival.phase != Phase.SUCCEEDED or rival.split != best.split or metric not in rival.metrics.keys() & best.metrics:
        return False
    if metric in UNBOUNDED and rival.metrics[metric].cases * 2 <= rival.cases:  # Mostly unknown.
        return False
    gap = rival.metrics[metric].mean - best.metrics[metric].mean if rival.vs_best is None else rival.vs_best
    return direction(metric) * gap > 1e-12


def _against_baseline(card: Scorecard, best: TrialResult, metric: str) -> str:
    if (gap := best.metrics[metric].vs_baseline) is None:
        return ""
    amount = margin = wording.difference(metric, gap)
    if metric in LOWER_IS_BETTER:
        low, high = (None if end is None else -end for end in (gap.high, gap.low))
        margin = wording.estimate(metric, Estimate(mean=-gap.delta, stderr=gap.stderr, low=low, high=high))
    return {
        1: f"It beats the baseline, {card.baseline}, by {margin}.",
        0: f"Its difference from the baseline, {amount}, could be chance.",
        -1: f"It is clearly worse than the baseline, {card.baseline}: {amount}.",
    }[wording.clear_gain(metric, gap)]


def _unfinished(card: Scorecard) -> list[str]:
    state = {
        Phase.PENDING: "has not started",
        Phase.RUNNING: "has not finished",
        Phase.SUSPENDED: "is suspended",
        Phase.STALLED: "stalled",
        Phase.FAILED: "failed",
    }[card.phase]
    cause = "" if card.reason == card.phase else f" ({card.reason})"
    message = wording.clipped(card.message, 2000).strip()
    if message and not message.endswith((".", "?")):
        message += "."
    sentences = [f"The run {state}{cause}.", message]
    if outputs := card.spent.evaluated + card.spent.reused:
        sentences.append(f"The results are partial, from {wording.count(outputs, 'output')}.")
    return sentences


def gate_sentences(verdict: str, gate: GateResult) -> tuple[str, str]:
    """The verdict, and what widened its bounds, if anything did."""
    subject = f" for {gate.candidate}" if gate.candidate else ""
    widened = []
    if gate.comparisons > 1:
        widened.append(
            f"It was chosen from {gate.comparisons:,} that were compared on these cases, so the bounds are wider."
        )
    if gate.attempt > 1:
        widened.append(
            f"This is try {gate.attempt:,} of a candidate that did not pass before, so it gets "
            f"1/{alpha_divisor(gate.attempt)} of the usual chance of a false pass. "
            "If it has changed, give it a new `version`."
        )
    early = f" {gate.early.sentence}" if gate.early else ""
    return f"Gate: {verdict}{subject}.{early}", " ".join(widened)
