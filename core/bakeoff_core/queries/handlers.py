"""The answer to each query."""

import itertools
import time
from collections.abc import Collection, Iterator
from typing import Any, TypeVar, cast

import msgspec
import sqlalchemy as sa

from bakeoff_core import wording
from bakeoff_core.batches import batch
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Listed, Listing, Outline, Proposals, Query, Row, Rows, Shown, Winner
from bakeoff_core.queries.references import Catalogue
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.queries.worst import worst
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.stored import RunSummary, TrialRecord
from bakeoff_core.spec import Variant
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import inline_name
from bakeoff_core.spec.reasons import ACTIVE_PHASES, Phase, Reason
from bakeoff_core.store import Store, StoreError, cases, retention, schema

R = TypeVar("R")

_MOST_EXAMPLES = 16


def answer(store: Store, namespace: str, query: Query[R], protect: Collection[tuple[str, str]] | None = None) -> R:
    """Raises InvalidInput for a run, Trial or metric that is not there. `protect` is as in `retention.prune`."""
    if isinstance(query, protocol.Prune):
        return cast(R, _prune(store, namespace, query, protect))
    with store.read() as db:
        catalogue = Catalogue(db, namespace)
        for run in catalogue.runs:
            if not namespace and run.phase in ACTIVE_PHASES and not _is_driven(store, run):
                run.phase = Phase.SUSPENDED
        return cast(R, _read(db, catalogue, query))


def _is_driven(store: Store, run: RunSummary) -> bool:
    """Whether a process is at work on a local run. One that was killed had no chance to say that it stopped."""
    try:
        with store.claim(run.namespace, run.name):
            return False
    except StoreError as error:
        return error.reason == Reason.ALREADY_RUNNING
    except OSError:  # As in a store that cannot be written.
        return False


def _read(db: sa.Connection, catalogue: Catalogue, query: Any) -> object:
    if isinstance(query, protocol.ListRuns):
        return _list(db, catalogue, query)
    if isinstance(query, protocol.Compare):
        from bakeoff_core.queries.comparing import compare

        return compare(db, catalogue, query)
    run = StoredRun(db, catalogue.find(query.run))
    match query:
        case protocol.ChooseLineup():
            from bakeoff_core.queries.side_by_side import lineup  # It needs NumPy, as comparing does.

            return lineup(run, query)
        case protocol.ReadLines():
            return batch(_lines(run, query), len(query.slots))
        case protocol.Show(_, wanted):
            names = [trial.name for trial in run.chosen(wanted)] if wanted else None
            return Shown(run.summary, run.card.model_dump_json(), names, _proposals(run) if run.card.search else None)
        case protocol.Best(_, wanted):
            return _winner(run, wanted)
        case protocol.Describe():
            return _outline(run)
        case protocol.Worst():
            return worst(run, catalogue, query)
        case protocol.ReadSample():
            return _sample(run, query)
        case protocol.ReadResults():
            return batch(_results(run, query), query.limit)
        case protocol.ReadCases():
            return batch(run.cases(query.offset), query.limit)
    raise InvalidInput("That is no query.")


def _outline(run: StoredRun) -> Outline:
    snapshot, definition = run.record.snapshot, run.record.definition
    calibrations = definition.calibrations
    judges = {name: calibrations[name].questions if name in calibrations else [] for name in definition.judges}
    judges |= {inline_name(each): [] for each in run.spec.metrics if each.judge and not each.judge.name}
    columns = snapshot.columns if snapshot else []
    classified = list(snapshot.classes) if snapshot else []
    return Outline(
        run.summary, columns, run.metrics, run.expected, run.card.baseline, judges, classified, run.own_measures
    )


def _proposals(run: StoredRun) -> Proposals:
    reasons = {trial.name: trial.reason for trial in run.trials if trial.reason}
    examples = _worked_examples(run, run.card.best_variant)
    return Proposals(reasons, batch(examples, _MOST_EXAMPLES), len(examples))


def _worked_examples(run: StoredRun, variant: Json | None) -> list[Case]:
    ids = Variant.model_validate(variant).facts.example_ids if variant else ()
    named = cases.named(run.db, run.summary.id, ids) if ids else {}
    return [named[each][1] for each in ids if each in named]


def _winner(run: StoredRun, wanted: protocol.Filter) -> Winner:
    card, snapshot = run.card, run.record.snapshot
    variant = card.best_variant if card.phase == Phase.SUCCEEDED else None
    if wanted:
        trial = run.best_of(wanted)
        if (resolved := run.variant(trial)) is None:
            raise InvalidInput(f"The settings of {trial.name} are not valid. `bakeoff show {run.name}` says why.")
        variant = resolved.written()
    if not (variant and snapshot):
        raise InvalidInput(f"{run.name} has no winner. `bakeoff show {run.name}` says why.")
    examples = [(each, each.columns.get(run.expected or "")) for each in _worked_examples(run, variant)]
    prompt = next(map(snapshot.prompts.get, Variant.model_validate(variant).facts.prompt_files), None)
    return Winner(variant, examples, prompt, bool(run.spec.dataset.images))


class _Brief(msgspec.Struct, rename="camel"):
    """The little of a scorecard that a list shows. The rest is skipped unread."""

    best: str | None = None
    ranked_by: str | None = None
    dataset: dict[str, Any] = {}
    spent: dict[str, Any] = {}
    results: list[msgspec.Raw] = []


def _list(db: sa.Connection, catalogue: Catalogue, query: protocol.ListRuns) -> Listing:
    matching = (
        run
        for run in catalogue.runs
        if run.name.startswith(query.prefix)
        and (query.tag is None or query.tag in run.tags)
        and (not query.trials or StoredRun(db, run).matching(query.trials))
    )
    found = list(itertools.islice(matching, query.offset, query.offset + query.limit + 1))
    return Listing(
        [_listed(StoredRun(db, run), query.trials) for run in found[: query.limit]], more=len(found) > query.limit
    )


def _listed(stored: StoredRun, wanted: protocol.Filter) -> Listed:
    run, saved = stored.summary, sa.select(schema.documents.c.scorecard).filter_by(run_id=stored.summary.id)
    text = stored.card.model_dump_json() if stored.may_lag else stored.db.scalar(saved)
    card = msgspec.json.decode(text or "{}", type=_Brief)
    name = stored.best_of(wanted).name if wanted else card.best
    results = map(msgspec.json.decode, card.results if name else ())
    metrics: Json = next((result["metrics"] for result in results if result["name"] == name), {})
    mean = metrics.get(card.ranked_by or "", {}).get("mean")
    return Listed(run, name, card.ranked_by, mean, card.dataset.get("cases", 0), card.spent.get("usd", 0))


def _sample(run: StoredRun, query: protocol.ReadSample) -> Rows:
    run.require_metric(query.metric)
    baseline = run.trial(run.card.baseline) if query.pairwise else None
    chosen = [trial for trial in run.chosen(query.trials) if trial is not baseline]
    if not chosen:
        raise InvalidInput(f"{run.name} has no such Trial to label. A pairwise question needs one but the baseline.")
    trial = min(chosen, key=lambda each: (each is not run.favourite, run.place(each)))
    slots = _answered(run, trial, query.metric)
    if query.pairwise:
        slots &= _answered(run, baseline, "errors") if baseline else set()
    order = sorted(slots, key=lambda slot: digest(run.case_ids[slot // run.summary.repeats], "sample"))

    def rows() -> Iterator[Row]:
        for row in run.rows(trial, order[query.offset :]):
            row.baseline = next(run.rows(baseline, [row.slot])).output if baseline else None
            row.measures, row.reasons = {}, {}  # Whoever labels it must not see what the judge said.
            yield row

    return Rows(run.summary, [trial.name], len(order), batch(rows(), query.limit))


def _answered(run: StoredRun, trial: TrialRecord, metric: str) -> set[int]:
    """The slots of repeat 0 that have an output, and to which the metric applies."""
    return {
        slot
        for slot, measures in zip(*run.measures(trial), strict=True)
        if slot % run.summary.repeats == 0 and measures["errors"] == 0 and metric in measures
    }


def _results(run: StoredRun, query: protocol.ReadResults) -> Iterator[Row]:
    name, slot = query.after or (None, -1)
    last = run.trial(name)
    for trial in run.chosen(query.trials):
        if last is None or trial.number >= last.number:
            yield from run.with_predictions(trial, run.slots(trial, slot if trial is last else -1, query.limit))


def _lines(run: StoredRun, query: protocol.ReadLines) -> Iterator[protocol.Line | None]:
    trials = [trial for name in query.trials if (trial := run.trial(name))]
    if len(trials) < len(query.trials):
        raise InvalidInput(f"{run.name} does not have all of those Trials.")

    def within_limit(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(within_limit, value))
        return protocol.EMPTY_IMAGE if wording.is_image(value) and len(value) > query.largest_image else value

    for line in run.lines(trials, query.slots):
        for columns in (line.case.inputs, line.case.hidden) if line else ():
            columns.update({name: within_limit(value) for name, value in columns.items()})
        yield line


def _prune(
    store: Store, namespace: str, query: protocol.Prune, protect: Collection[tuple[str, str]] | None
) -> list[RunSummary]:
    with store.read() as db:
        names = {run.name for run in Catalogue(db, namespace).runs}
    if query.name is not None and query.name not in names:
        raise InvalidInput(f"There is no Experiment {query.name[:80]!r}. {suggest(query.name[:80], names)}")
    options = msgspec.structs.asdict(query)
    return retention.prune(store, namespace=namespace, now=time.time(), protect=protect, **options)
