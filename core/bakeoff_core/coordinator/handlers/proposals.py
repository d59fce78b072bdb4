"""Answers prompt optimizers, which ask for some parameters on some cases, and get scores and feedback."""

import sqlalchemy as sa

from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.tally import FINAL
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.digests import digest
from bakeoff_core.planner.plan import NewTrial
from bakeoff_core.records.evidence import Case, Result
from bakeoff_core.records.stored import Conclusion
from bakeoff_core.records.wire import Caller, Conclude, Evaluate, Feedback, Refused, SearchCases
from bakeoff_core.spec.search import EXAMPLES, PROMPT_FILE, Search
from bakeoff_core.store import cases, results

MOST_CASES = 5000
MOST_CALLS_KEPT = 500


def _search(ledger: Ledger, caller: Caller) -> tuple[Search, range]:
    run = ledger.run
    if caller.pool.role != "optimize" or run.spec.search is None or run.spec.search.sampled or run.layout is None:
        raise Refused("Only a prompt optimizer may ask this, once the dataset is loaded.")
    return run.spec.search, run.layout.search


def search_cases(db: sa.Connection, ledger: Ledger, caller: Caller, request: SearchCases) -> list[Case]:
    _, allowed = _search(ledger, caller)
    positions = allowed[max(request.start, 0) :][: max(min(request.count, MOST_CASES), 0)]
    found = cases.at(db, ledger.run.record.id, positions)
    return [found[position] for position in positions]


def evaluate(db: sa.Connection, ledger: Ledger, caller: Caller, request: Evaluate) -> Feedback:
    run = ledger.run
    search, allowed = _search(ledger, caller)
    assert run.spec.searched
    examples = request.params.get(EXAMPLES) or []
    shown = [position for position, _ in cases.named(db, run.record.id, examples).values()] if examples else []
    if len(request.positions) > MOST_CASES or not all(position in allowed for position in (*request.positions, *shown)):
        raise Refused(f"An optimizer may use only the search's cases, and {MOST_CASES:,} at a time.")
    setting = {path for path, value in request.params.items() if (path, value) != (PROMPT_FILE, None)}
    if outside := setting - {*search.space, EXAMPLES}:
        raise Refused(f"{min(outside)} is not in the search's space.")
    new = NewTrial(run.spec.searched, request.params, "search", request.parent, request.reason[:2000])
    if not ledger.has(new) and len(Contest(run).searched) >= search.trials:
        return Feedback(None)
    trial = ledger.add_trial(db, new)
    if trial.halted:
        return Feedback(trial.name, failure=trial.record.failure or "It was stopped.")
    repeats = run.spec.repeats
    slots = [position * repeats + repeat for position in request.positions for repeat in range(repeats)]
    if waiting := {slot for slot in slots if trial.tally.state[slot] != FINAL}:
        trial.asked |= waiting
        return Feedback(trial.name)
    found: dict[int, Result] = {}
    for start in range(0, len(slots), MOST_CASES):
        found |= results.at(db, trial.record.id, slots[start : start + MOST_CASES])
    return Feedback(trial.name, [found[slot] for slot in slots])


def conclude(db: sa.Connection, ledger: Ledger, caller: Caller, request: Conclude) -> None:
    run = ledger.run
    search, _ = _search(ledger, caller)
    if request.choice not in (None, *(trial.name for trial in Contest(run).searched if trial.tally.done)):
        raise Refused("An optimizer may choose only a Trial that it evaluated.")
    for trial in run.trials:
        trial.asked.clear()
    run.record.status.conclusion = Conclusion(
        digest(search.filled()), request.choice, request.why[:1000], request.ledger[-MOST_CALLS_KEPT:]
    )
    ledger.save_status(db)
