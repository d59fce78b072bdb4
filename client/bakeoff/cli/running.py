"""`bakeoff run`: drives the local engine, and says how it went however it ends."""

import asyncio
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bakeoff.cli import collector, errors, lazy_imports
from bakeoff.cli.output import exit_status, say, show_documents, show_scorecard, stdout_kept_clean
from bakeoff.cli.progress import ProgressDisplay
from bakeoff.local import engine
from bakeoff.local.experiments import ExperimentSource
from bakeoff.local.judges import JudgeSource, Payer
from bakeoff.local.loading import Work
from bakeoff.readers import LocalReader, local_store_location, results_folder
from bakeoff_core import loops, wording
from bakeoff_core.coordinator import LiveRun
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import protocol
from bakeoff_core.queries.near_misses import find_near_miss
from bakeoff_core.queries.references import Catalogue
from bakeoff_core.queries.stored import INTERRUPTED, StoredRun
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.spec import Scorecard, Variant
from bakeoff_core.spec.reasons import GateVerdict, Phase, Reason
from bakeoff_core.spec.scorecard import RunPhase
from bakeoff_core.store import Store, StoreError
from bakeoff_llm.faults import TIMEOUT
from bakeoff_views.report.cases import fault_of, near_miss
from bakeoff_views.report.files import result_files

_POLL_SECONDS = 0.2
_SUM_SECONDS = 2.0
_QUEUEING = "\nA small server queues requests, and the wait counts. Try `--set limits.concurrency=2`."


class _Outcome(NamedTuple):
    card: Scorecard
    example: str | None = None  # One of its errors, and one of its near misses, in words.
    winner: str | None = None  # best.yaml with its worked examples written out, if it has any.


def run_all(work: Work, output_format: str, save_to: Path | None) -> int:
    """Gives the worst exit status."""
    if not work.experiments:
        raise InvalidInput("These files hold no Experiment. To measure a Judge, use `bakeoff calibrate`.")
    if save_to and save_to.is_file():
        raise InvalidInput(f"--save-to takes a folder, and {save_to} is a file.")
    lazy_imports.defer_unused_numpy()
    several = len(work.experiments) > 1
    for source in work.experiments:
        for note in source.notes:
            say(note)
        # The engine checks an Experiment too, but by then another, or a calibration, would have been paid for.
        if several or any(judge.spec.calibration for judge in source.judges):
            with stdout_kept_clean():
                source.check()
    cards: list[Scorecard] = []
    try:
        for source in work.experiments:
            with stdout_kept_clean():
                card, example, winner = _Attempt(source).finish()
            cards.append(card)
            try:
                _tell(card, example, output_format)
            finally:  # Even if standard output has been closed, as by `head`.
                if card.run or save_to or card.phase == Phase.STALLED:  # Or an earlier pass would be left there.
                    _save(card, winner, save_to / card.experiment if save_to and several else save_to)
            if card.reason == Reason.INTERRUPTED:
                break
    finally:
        if output_format == "json" and cards:
            show_documents([card.model_dump(mode="json") for card in cards], len(work.experiments))
    return max(map(exit_status, cards))


def _tell(card: Scorecard, example: str | None, output_format: str) -> None:
    if output_format != "json":
        show_scorecard(card, output_format)
    elif not card.ready:
        why = f"the gate is {card.verdict}." if card.phase == Phase.SUCCEEDED else card.message
        say(f"{card.experiment}: {why}")
    if example:
        say(f"\n{example}")


async def calibrate(judge: JudgeSource, store: Store, fresh: bool = False, payer: Payer | None = None) -> Calibration:
    with ProgressDisplay(f"Calibrating {judge.name}"):
        measured = await judge.calibrate(store, fresh, payer)
    calls, cost = wording.count(measured.usage.calls, "call"), wording.dollars(measured.usage.cost)
    say(f"Calibrated the Judge {judge.name}: {calls}, cost {cost}.")
    return measured


class _Attempt:
    def __init__(self, source: ExperimentSource) -> None:
        self.source = source
        self.store: Store | None = None
        self.live: LiveRun | None = None

    def finish(self) -> _Outcome:
        """Only invalid input is raised."""
        with ExitStack() as stack:
            try:
                store = self.store = stack.enter_context(Store(local_store_location()))
                card = loops.run(self._watched(store))
                return _Outcome(card, _examples(store, card), _winner(store, card))
            except InvalidInput:
                raise
            except KeyboardInterrupt:
                return _Outcome(self._cut_short(Phase.SUSPENDED, Reason.INTERRUPTED, INTERRUPTED))
            except Exception as error:
                if (known := errors.reason_for(error)) is None:
                    errors.report(error)
                return _Outcome(self._cut_short(Phase.FAILED, *(known or (Reason.INTERNAL_ERROR, repr(error)))))

    async def _watched(self, store: Store) -> Scorecard:
        watchers = []

        def started(live: LiveRun) -> None:
            self.live = live
            collector.resume()
            watchers.append(asyncio.create_task(_watch(live, self.source.name)))

        try:
            return await self.source.run(store, started, calibrate)
        finally:
            for watcher in watchers:
                watcher.cancel()
            await asyncio.gather(*watchers, return_exceptions=True)

    def _cut_short(self, phase: RunPhase, reason: str, message: str) -> Scorecard:
        card = Scorecard(experiment=self.source.name)
        try:
            if self.store and self.live:
                card = _so_far(self.store, self.live)
            elif self.store:
                card = self.source.unstarted(self.store, phase, reason, message)
        except Exception as error:
            say(f"The partial results cannot be read: {error}")
        verdict = GateVerdict.INCONCLUSIVE if self.source.local_run.experiment.spec.gate else None
        state = {"phase": phase, "reason": reason, "message": message, "verdict": verdict, "gate": None}
        return card.model_copy(update=state)


def _so_far(store: Store, live: LiveRun) -> Scorecard:
    try:
        return live.refresh(alive=()).scorecard
    except StoreError:  # It may still be readable, as on a full disk.
        with store.read() as db:
            return StoredRun(db, live.record).recounted()


async def _watch(live: LiveRun, name: str) -> None:
    next_sum = time.monotonic() + _SUM_SECONDS
    with ProgressDisplay(name) as display:
        while display.visible:
            display.update(await asyncio.to_thread(live.progress))
            if (start := time.monotonic()) >= next_sum:
                display.show((await asyncio.to_thread(live.refresh)).scorecard)
                # The sums hold the run's lock, so they get at most a twentieth of its time.
                next_sum = start + max(_SUM_SECONDS, 20 * (time.monotonic() - start))
            await asyncio.sleep(_POLL_SECONDS)


def _examples(store: Store, card: Scorecard) -> str:
    """They quote cases, so they are printed and not saved."""
    examples = [_example_error(store, card)]
    if card.phase == Phase.SUCCEEDED:
        with store.read() as db:
            run = Catalogue(db, engine.LOCAL_NAMESPACE).find(f"{card.experiment}@{card.run}")
            if found := find_near_miss(StoredRun(db, run)):
                examples.append(near_miss(*found))
    return "\n\n".join(filter(None, examples))


def _example_error(store: Store, card: Scorecard) -> str | None:
    faulty = next((result for result in card.results if result.errors or result.missing), None)
    if faulty is None:
        return None
    run = f"{card.experiment}@{card.run}"
    for row in LocalReader(store).ask(protocol.Worst(run, protocol.Filter(faulty.name), only="errors", limit=1)).rows:
        fault = wording.clipped(fault_of(row) or "", 600)
        fault += _QUEUEING if f" {TIMEOUT}: " in f" {fault}" else ""
        return f"For example, {row.trial} on case {row.case.id}: {fault}\nSee them all: bakeoff cases {run} --errors"
    return None


def _winner(store: Store, card: Scorecard) -> str | None:
    best = card.best_variant
    if card.phase != Phase.SUCCEEDED or not (best and Variant.model_validate(best).facts.example_ids):
        return None
    from bakeoff import winners

    return winners.as_yaml(LocalReader(store).ask(protocol.Best(f"{card.experiment}@{card.run}")))


def _save(card: Scorecard, winner: str | None, folder: Path | None) -> None:
    folder = folder or results_folder(card.experiment)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "best.yaml").unlink(missing_ok=True)  # An earlier run's winner is not this one's.
    for name, text in (result_files(card) | ({"best.yaml": winner} if winner else {})).items():
        (folder / name).write_text(text, encoding="utf-8")
    say(f"\nSaved as {folder / 'results.md'}")
