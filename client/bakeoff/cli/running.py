"""`bakeoff run`: drives the local engine, and says how it went however it ends."""

import asyncio
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bakeoff import engine
from bakeoff.cli import collector, errors
from bakeoff.cli.output import exit_status, say, show_documents, show_scorecard, stdout_kept_clean
from bakeoff.cli.progress import ProgressDisplay
from bakeoff.jobs import ExperimentSource, JudgeSource, Work
from bakeoff.readers import local_store_location
from bakeoff_core import loops
from bakeoff_core.coordinator import LiveRun
from bakeoff_core.errors import InvalidInput
from bakeoff_core.evidence import Calibration
from bakeoff_core.reading import queries
from bakeoff_core.reading.answers import answer
from bakeoff_core.report import wording
from bakeoff_core.report.cases import fault_of
from bakeoff_core.report.files import result_files
from bakeoff_core.resources import Scorecard
from bakeoff_core.store import Store

_POLL_SECONDS = 0.2
_SUM_SECONDS = 2.0
_INTERRUPTED = "What finished is kept, and the same command goes on from there."
_QUEUEING = "\nA small server queues requests, and the wait counts. Try `--set limits.concurrency=2`."


class _Outcome(NamedTuple):
    card: Scorecard
    example: str | None = None  # One of its errors, in words.
    winner: str | None = None  # best.yaml with its worked examples written out, if it has any.


def run_all(work: Work, output_format: str, save_to: Path | None) -> int:
    """Gives the worst exit status."""
    if not work.experiments:
        raise InvalidInput("These files hold no Experiment. To measure a Judge, use `bakeoff calibrate`.")
    if save_to and save_to.is_file():
        raise InvalidInput(f"--save-to takes a folder, and {save_to} is a file.")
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
                if card.run or save_to:
                    _save(card, winner, save_to / card.experiment if save_to and several else save_to)
            if card.reason == "Interrupted":
                break
    finally:
        if output_format == "json" and cards:
            show_documents([card.model_dump(mode="json") for card in cards], len(work.experiments))
    return max(map(exit_status, cards))


def _tell(card: Scorecard, example: str | None, output_format: str) -> None:
    if output_format != "json":
        show_scorecard(card, output_format)
    elif not card.ready:
        say(f"{card.experiment}: {f'the gate is {card.verdict}.' if card.phase == 'Succeeded' else card.message}")
    if example:
        say(f"\n{example}")


async def calibrate(judge: JudgeSource, store: Store, fresh: bool = False) -> Calibration:
    with ProgressDisplay(f"Calibrating {judge.name}"):
        measured = await judge.calibrate(store, fresh)
    calls, cost = wording.count(measured.usage.calls, "call"), wording.dollars(measured.usage.cost)
    say(f"Calibrated the Judge {judge.name}: {calls}, cost {cost}.")
    return measured


class _Attempt:
    def __init__(self, source: ExperimentSource) -> None:
        self.source = source
        self.live: LiveRun | None = None

    def finish(self) -> _Outcome:
        """Only invalid input is raised."""
        with ExitStack() as stack:
            try:
                store = stack.enter_context(Store(local_store_location()))
                card = loops.run(self._watched(store))
                return _Outcome(card, _example_error(store, card), _winner(store, card))
            except InvalidInput:
                raise
            except KeyboardInterrupt:
                return _Outcome(self._cut_short("Suspended", "Interrupted", _INTERRUPTED))
            except Exception as error:
                if (known := errors.reason_for(error)) is None:
                    errors.report(error)
                return _Outcome(self._cut_short("Failed", *(known or ("InternalError", repr(error)))))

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

    def _cut_short(self, phase: str, reason: str, message: str) -> Scorecard:
        card = Scorecard(experiment=self.source.name)
        try:
            card = self.live.refresh(alive=()).scorecard if self.live else card
        except Exception as error:
            say(f"The partial results cannot be read: {error}")
        verdict = "Inconclusive" if self.source.job.experiment.spec.gate else None
        state = {"phase": phase, "reason": reason, "message": message, "verdict": verdict, "gate": None}
        return card.model_copy(update=state)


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


def _example_error(store: Store, card: Scorecard) -> str | None:
    faulty = next((result for result in card.results if result.errors or result.missing), None)
    if faulty is None:
        return None
    run = f"{card.experiment}@{card.run}"
    found = answer(
        store, engine.LOCAL_NAMESPACE, queries.Worst(run, queries.Filter(faulty.name), only="errors", limit=1)
    )
    for row in found.rows:
        fault = wording.clipped(fault_of(row) or "", 600)
        fault += _QUEUEING if "gave no answer in" in fault else ""
        return f"For example, {row.trial} on case {row.case.id}: {fault}\nSee them all: bakeoff cases {run} --errors"
    return None


def _winner(store: Store, card: Scorecard) -> str | None:
    if card.phase != "Succeeded" or not (card.best_variant or {}).get("chat", {}).get("examples"):
        return None
    from bakeoff import winners

    return winners.as_yaml(answer(store, engine.LOCAL_NAMESPACE, queries.Best(f"{card.experiment}@{card.run}")))


def _save(card: Scorecard, winner: str | None, folder: Path | None) -> None:
    if folder is None:
        location = str(local_store_location())
        folder = Path(".bakeoff" if "://" in location else location) / "results" / card.experiment
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "best.yaml").unlink(missing_ok=True)  # An earlier run's winner is not this one's.
    for name, text in (result_files(card) | ({"best.yaml": winner} if winner else {})).items():
        (folder / name).write_text(text, encoding="utf-8")
    say(f"\nSaved as {folder / 'results.md'}")
