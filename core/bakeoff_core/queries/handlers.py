"""The answer to each query."""

import itertools
import threading
import time
from collections.abc import Collection, Iterator
from typing import Any, TypeVar, cast

import msgspec
import sqlalchemy as sa

from bakeoff_core.batches import batch
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries import protocol
from bakeoff_core.queries.history import history
from bakeoff_core.queries.protocol import (
    ExperimentBrief,
    Listed,
    Listing,
    Outline,
    Proposals,
    Query,
    Row,
    Shown,
    Winner,
)
from bakeoff_core.queries.references import Catalogue
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.stored import Definition, RunSummary
from bakeoff_core.spec import Variant
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import inline_name
from bakeoff_core.spec.reasons import ACTIVE_PHASES, Phase, Reason
from bakeoff_core.store import Store, StoreError, cases, retention, schema

R = TypeVar("R")

_MOST_EXAMPLES = 16
_MOST_MEANS = 20
_trying_claims = threading.Lock()  # Or one reader would take another for a driver.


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
        with _trying_claims, store.claim(run.namespace, run.name):
            return False
    except StoreError as error:
        return error.reason == Reason.ALREADY_RUNNING
    except OSError:  # As in a store that cannot be written.
        return False


def _read(db: sa.Connection, catalogue: Catalogue, query: Any) -> object:
    match query:
        case protocol.ListRuns():
            return _list(db, catalogue, query)
        case protocol.ListExperiments():
            return _experiments(db, catalogue, query)
        case protocol.ReadHistory():
            return history(db, catalogue, query)
        case protocol.Compare():
            from bakeoff_core.queries.comparing import compare

            return compare(db, catalogue, query)
    run = StoredRun(db, catalogue.find(query.run))
    match query:
        case protocol.ReadLines():
            return batch(run.lines(list(map(run.named, query.trials)), query.slots, query.largest_image))
        case protocol.Show(_, wanted):
            names = [trial.name for trial in run.chosen(wanted)] if wanted else None
            proposals, budget = _proposals(run) if run.card.search else None, run.spec.budget.filled()
            return Shown(run.summary, run.card.model_dump_json(), names, proposals, budget, expired=run.expired)
        case protocol.Best(_, wanted):
            return _winner(run, wanted)
        case protocol.Describe():
            return _outline(run)
        case protocol.ReadDefinition():
            return _definition(run)
        case protocol.ReadResults():
            return batch(_results(run, query), query.limit)
        case protocol.ReadCases():
            return batch(run.cases(query.offset), query.limit)
    return _read_numbers(run, catalogue, query)


def _read_numbers(run: StoredRun, catalogue: Catalogue, query: Any) -> object:
    from bakeoff_core.queries import browsing, labels, side_by_side, worst  # These need NumPy, as comparing does.

    match query:
        case protocol.Browse():
            return browsing.browse(run, query)
        case protocol.MatchSlots():
            return browsing.match(run, query)
        case protocol.ReadCase():
            return browsing.whole_case(run, query)
        case protocol.ChooseLineup():
            return side_by_side.lineup(run, query)
        case protocol.Worst():
            return worst.worst(run, catalogue, query)
        case protocol.ReadSample():
            return labels.sample(run, query)
        case protocol.ReadDisputes():
            return labels.disputes(run, query)
    raise InvalidInput("That is no query.")


def _definition(run: StoredRun) -> Definition:
    """A runner's variables may hold a key, and inline cases may be many."""

    def bare(part: Json) -> Json:
        return {name: value for name, value in part.items() if name != "runner"}

    stored = run.record.definition
    spec: Json = bare(stored.spec) | {"variants": list(map(bare, stored.spec["variants"]))}
    if inline := spec["dataset"].get("cases"):
        spec["dataset"] = spec["dataset"] | {"cases": inline[:1]}
    judges = {
        name: judge | {"calibration": judge.get("calibration") and bare(judge["calibration"])}
        for name, judge in stored.judges.items()
    }
    return Definition(spec, judges)


def _outline(run: StoredRun) -> Outline:
    snapshot, definition = run.record.snapshot, run.record.definition
    calibrations = definition.calibrations
    judges = {name: calibrations[name].questions if name in calibrations else [] for name in definition.judges}
    judges |= {inline_name(each): [] for each in run.spec.metrics if each.judge and not each.judge.name}
    columns = snapshot.columns if snapshot else []
    classified = list(snapshot.classes) if snapshot else []
    asked = {metric: each.question for metric, each in run.asked.items()}
    return Outline(
        *(run.summary, columns, run.metrics, run.expected, run.card.baseline, judges, classified, run.own_measures),
        questions={metric: question.wording for metric, question in asked.items()},
        pairwise=[metric for metric, question in asked.items() if question.pairwise],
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
    progress: dict[str, int] = {}
    description: str = ""
    phase: str = ""
    reason: str = ""
    message: str = ""


def _experiments(db: sa.Connection, catalogue: Catalogue, query: protocol.ListExperiments) -> list[ExperimentBrief]:
    by_name: dict[str, list[RunSummary]] = {}
    for run in catalogue.runs:
        by_name.setdefault(run.name, []).append(run)
    briefs = []
    for name, own in itertools.islice(by_name.items(), query.offset, query.offset + query.limit):
        finished = [run for run in own if run.phase == Phase.SUCCEEDED][:_MOST_MEANS]
        latest, *past = (_listed(StoredRun(db, run), protocol.Filter()) for run in (own[0], *reversed(finished)))
        means = [each.mean for each in past if each.mean is not None and each.metric == latest.metric]
        decided = next((run for run in own if run.verdict), None)
        briefs.append(ExperimentBrief(name, len(own), latest, decided, means=means))
    return briefs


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
    found, state = metrics.get(card.ranked_by or "", {}), card if card.phase == run.phase else _Brief(reason=run.phase)
    return Listed(
        *(run, name, card.ranked_by, found.get("mean"), card.dataset.get("cases", 0), card.spent.get("usd", 0)),
        *(found.get("low"), found.get("high"), card.description, state.reason, state.message),
        *(card.progress.get("done", 0), card.progress.get("planned", 0), found.get("cases", 0)),
    )


def _results(run: StoredRun, query: protocol.ReadResults) -> Iterator[Row]:
    name, slot = query.after or (None, -1)
    last = run.trial(name)
    for trial in run.chosen(query.trials):
        if last is None or trial.number >= last.number:
            yield from run.with_predictions(trial, run.slots(trial, slot if trial is last else -1, query.limit))


def _prune(
    store: Store, namespace: str, query: protocol.Prune, protect: Collection[tuple[str, str]] | None
) -> list[RunSummary]:
    with store.read() as db:
        names = {run.name for run in Catalogue(db, namespace).runs}
    if query.name is not None and query.name not in names:
        raise InvalidInput(f"There is no Experiment {query.name[:80]!r}. {suggest(query.name[:80], names)}")
    options = msgspec.structs.asdict(query)
    return retention.prune(store, namespace=namespace, now=time.time(), protect=protect, **options)
