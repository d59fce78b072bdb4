"""Which results `bakeoff cases` shows, and in what order."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from bakeoff_core import wording
from bakeoff_core.batches import batch
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries import changes
from bakeoff_core.queries.protocol import Rows, Worst
from bakeoff_core.queries.references import Catalogue
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records.evidence import CLASS_OF
from bakeoff_core.records.notes import TAKEN_FOR
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.reuse import ANY_FILE
from bakeoff_core.spec.gate import Rule, matching
from bakeoff_core.spec.metrics import LOWER_IS_BETTER, RESERVED, SCORE, direction
from bakeoff_core.spec.scorecard import RuleResult
from bakeoff_core.store.results import Measures


def worst(run: StoredRun, catalogue: Catalogue, query: Worst) -> Rows:
    rule, result = _rule(run, query.rule) if query.rule is not None else (None, None)
    if rule:
        query = _narrowed(query, rule)
    if query.metric:
        run.require_metric(query.metric)
    if query.only == "failing" and query.metric and run.is_measure(query.metric):
        raise InvalidInput(f"No result fails on {query.metric}. Leave out --failing: the highest come first.")
    metric = query.metric or run.card.ranked_by or SCORE
    chosen, why = _trials(run, catalogue, query)
    slots = _Slots(run, query, rule, result)
    sign = run.direction(metric) if rule is None or rule.relative else 1 if rule.at_most is None else -1
    found = []
    for place, trial in enumerate(chosen):
        for slot, measures in slots.of(trial):
            error, missing, value = bool(measures["errors"]), None in measures.values(), measures.get(metric)
            fails = query.only == "failing" and _fails(run, measures, query.metric)
            if query.only == "all" or error or missing or fails:
                gain = math.inf if value is None else sign * value
                found.append((not error, not (error or missing), gain, slot, place))
    first = heapq.nsmallest(query.offset + query.limit, found)[query.offset :]
    rows = (row for *_, slot, place in first for row in run.rows(chosen[place], [slot]))
    why = f"These count against the rule: {result.rule}." if result else why
    return Rows(run.summary, [trial.name for trial in chosen], len(found), batch(rows, query.limit), why)


def _fails(run: StoredRun, measures: Measures, metric: str | None) -> bool:
    names = [metric] if metric else [name for name in measures if name not in RESERVED]
    return any(run.direction(name) > 0 and (measures.get(name, 1) or 0) < 1 for name in names)


def _rule(run: StoredRun, wanted: str) -> tuple[Rule, RuleResult]:
    """By its number, from 1, or by a part of its words."""
    if not (run.spec.gate and run.card.gate):
        raise InvalidInput(f"{run.name} has no gate, or no verdict yet, so it has no rule to show.")
    rules = dict(enumerate(zip(run.spec.gate.rules, run.card.gate.rules, strict=True), 1))
    if wanted.isdecimal():
        found = [each for number, each in rules.items() if str(number) == wanted]
    else:
        found = [each for each in rules.values() if wanted.casefold() in each[1].rule.casefold()]
    if len(found) != 1:
        listed = "".join(f"\n  {number}. {result.rule}" for number, (_, result) in rules.items())
        raise InvalidInput(f"--rule {wanted[:80]!r} must name one rule of {run.name}. Give its number:{listed}")
    return found[0]


def _narrowed(query: Worst, rule: Rule) -> Worst:
    if query.metric or query.class_ is not None:
        raise InvalidInput("A rule has its own metric and class. Leave out --metric and --class, or --rule.")
    slices = {column: str(value) for column, value in rule.slice.items()} | query.slices
    return replace(query, metric=rule.metric, slices=slices, class_=None if rule.class_ is None else str(rule.class_))


def _trials(run: StoredRun, catalogue: Catalogue, query: Worst) -> tuple[list[TrialRecord], str]:
    """With why they were chosen, if a reader would not expect them."""
    favourite = run.favourite
    if query.trials or query.case or query.only == "errors" or favourite is None:
        return run.chosen(query.trials), ""
    edited = [] if query.rule is not None or run.spec.search else _edited(run, catalogue)
    if not edited or favourite in edited:
        return [favourite], ""
    trial = min(edited, key=run.place)
    return [trial], f"{trial.name} changed since the last run. For {favourite.name}, add --variant."


def _edited(run: StoredRun, catalogue: Catalogue) -> list[TrialRecord]:
    """The contestants that are new since the run before, or whose settings, prompts or files differ."""
    summary = run.summary
    last = next((each for each in catalogue.runs if each.name == summary.name and each.number < summary.number), None)
    if last is None:
        return []
    before = StoredRun(run.db, last)

    def differs(trial: TrialRecord) -> bool:
        if (old := before.trial(trial.name)) is None:
            return True
        reads = old.provenance.reads
        is_reread = any(reads.get(name, now) != now for name, now in trial.provenance.reads.items() if name != ANY_FILE)
        return is_reread or changes.of_trial(before, old) != changes.of_trial(run, trial)

    contestants = (trial for trial in run.trials if run.spec.variant(trial.variant).facts.role == "contestant")
    return list(filter(differs, contestants))


class _Slots:
    """The results that a query's case, slices, class, metric and rule leave."""

    def __init__(self, run: StoredRun, query: Worst, rule: Rule | None, result: RuleResult | None) -> None:
        self.run, self.query, self.rule = run, query, rule
        allowed = [self._slice(column, [value]) for column, value in query.slices.items()]
        if query.case is not None:
            allowed.append(self._case(query.case))
        if rule and rule.each_slice is not None and result and result.slices:
            allowed.append(self._slice(rule.each_slice, result.slices))
        self.positions = set.intersection(*allowed) if allowed else None
        baseline = run.trial(run.card.baseline) if rule and rule.relative else None
        self.baseline = dict(zip(*run.measures(baseline), strict=True)) if baseline else {}

    def of(self, trial: TrialRecord) -> list[tuple[int, Measures]]:
        repeats, of_class = self.run.summary.repeats, self._of_class(trial)
        return [
            (slot, measures)
            for slot, measures in zip(*self.run.measures(trial), strict=True)
            if (self.positions is None or slot // repeats in self.positions)
            and (of_class is None or slot in of_class)
            and self._counts(slot, measures)
        ]

    def _counts(self, slot: int, measures: Measures) -> bool:
        metric, rule = self.query.metric, self.rule
        if metric is None or measures["errors"] is None:
            return True
        if metric not in measures:  # It does not apply, or is a cost or a time that an error left unknown.
            return (metric in RESERVED or self.run.is_measure(metric)) and bool(measures["errors"])
        value = measures[metric]
        if rule is None or value is None or measures["errors"] or self.run.is_measure(metric):
            return True
        if rule.max_regression is not None and (theirs := self.baseline.get(slot, {}).get(metric)) is not None:
            return direction(metric) * (value - theirs) < 0
        return value > 0 if rule.at_most is not None or metric in LOWER_IS_BETTER else value < 1

    def _case(self, start: str) -> set[int]:
        ids = self.run.case_ids
        found = {ids.index(start)} if start in ids else {at for at, each in enumerate(ids) if each.startswith(start)}
        if not found:
            raise InvalidInput(f"{self.run.name} has no case whose id starts with {start[:80]!r}.")
        return found

    def _slice(self, column: str, wanted: Collection[str]) -> set[int]:
        run, snapshot = self.run, self.run.record.snapshot
        columns = snapshot.columns if snapshot else []
        if column not in columns:
            raise InvalidInput(f"{run.name} has no column {column[:80]!r}. {suggest(column[:80], columns)}")
        positions = run.positions_by(column)
        if not positions:  # No slice was declared, so every case is read.
            positions = defaultdict(list)
            for position, case in enumerate(run.cases()):
                cell = case.columns.get(column)
                positions["" if cell is None else wording.as_text(cell).strip()].append(position)
        return {position for each in wanted for position in positions[self._known(each, positions, column)]}

    def _of_class(self, trial: TrialRecord) -> set[int] | None:
        """The slots whose case has the class, or was taken for it. Recall is only of the first kind."""
        run, wanted, rule = self.run, self.query.class_, self.rule
        if wanted is None:
            return None
        metric = self.query.metric or next(iter(run.spec.classifications), "")
        if not (positions := run.positions_by(CLASS_OF + metric)):
            raise InvalidInput(f"--class needs a `classification` metric, and {metric or run.name} has no classes.")
        name, repeats, statistic = self._known(wanted, positions, "class"), run.summary.repeats, rule and rule.statistic
        own = {position * repeats + repeat for position in positions[name] for repeat in range(repeats)}
        taken = set(run.noted(trial, metric).get(TAKEN_FOR + name, ()))
        return own if statistic == "recall" else taken if statistic == "precision" else own | taken

    def _known(self, wanted: str, names: Collection[str], what: str) -> str:
        if (name := matching(wanted, names)) is None:
            hint = suggest(wanted[:80], (each[:80] for each in names))
            raise InvalidInput(f"No case of {self.run.name} has the {what} {wanted[:80]!r}. {hint}")
        return name
