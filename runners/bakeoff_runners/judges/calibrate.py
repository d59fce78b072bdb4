"""Measures a Judge against people's labels, and tunes it."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.reuse import redirected_here
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import JudgeSpec, Question
from bakeoff_core.spec.scorecard import Estimate
from bakeoff_core.spec.status import QuestionAgreement, Tuning
from bakeoff_core.stats import Interval, agreement, bounded_interval
from bakeoff_core.stats.judges import weighted_kappa
from bakeoff_llm import ModelClient
from bakeoff_llm.faults import Outage, Unavailable
from bakeoff_runners.answer_cache import AnswerCache, all_of
from bakeoff_runners.context import CallCache
from bakeoff_runners.datasets import read_table
from bakeoff_runners.judges.client import JudgeClient, JudgeVerdict
from bakeoff_runners.judges.labels import Labelled, read_labels
from bakeoff_runners.judges.prompts import material, worked_example
from bakeoff_runners.judges.verdicts import scale, worth
from bakeoff_runners.usercode.supervisor import UserCode

CONCURRENCY = 8
MAX_MISSING = 0.05
MIN_LABELS_TO_TUNE = 20
MAX_EXAMPLES = 6
MAX_EXAMPLE_CHARACTERS = 4000


class _Judged(NamedTuple):
    """A Judge's verdicts, by the label's place in the list. A missing verdict has none."""

    rows: Sequence[Labelled]
    asked: Sequence[int]
    verdicts: dict[int, JudgeVerdict]

    def kappa(self, places: Sequence[int]) -> float:
        labels = [self.rows[place].label for place in places]
        return agreement(labels, [self.verdicts[place].outcome for place in places]).kappa.mean


async def calibrate(
    judge: JudgeSpec, folder: Path, models: ModelClient, call_cache: CallCache, code: UserCode, key: str = ""
) -> Calibration:
    """Raises InvalidInput for bad labels before any call, and Unavailable if too many verdicts are missing.

    A Judge that can change unseen recalls only the verdicts that it gave under this `key`.
    """
    if judge.calibration is None:
        raise InvalidInput("spec.calibration: set `labels` to the file of people's labels, as {path: labels.jsonl}.")
    labelled = read_labels(judge, read_table(judge.calibration.labels, folder))
    result = Calibration()
    async with JudgeClient(judge, models, AnswerCache(call_cache, key, redirected_here()), code) as client:
        for question in judge.questions:
            if rows := [row for row in labelled if row.question is question]:
                judged = await _ask_about(client, rows, range(len(rows)), [])
                tuning, used = None, list[int]()
                if judge.calibration.tune:
                    tuning, judged, used = await _tune(client, judged)
                if used:
                    result.examples[question.name] = _examples(judge, rows, used)
                result.questions.append(_agreement(question, judged, tuning).filled())
                result.labels += [row.sampled for place, row in enumerate(rows) if row.sampled and place not in used]
        result.usage = client.meter.usage
    return result


async def _ask_about(
    client: JudgeClient, rows: Sequence[Labelled], asked: Sequence[int], examples: list[Json]
) -> _Judged:
    verdicts: dict[int, JudgeVerdict] = {}
    causes: list[Unavailable] = []
    queue = list(reversed(asked))

    async def work() -> None:
        try:
            while queue:
                place = queue.pop()
                row = rows[place]
                try:
                    verdicts[place] = await client.ask(row.question, row.ask, row.exhibit, examples)
                except Unavailable as cause:
                    causes.append(cause)
                    if len(causes) > MAX_MISSING * len(asked):
                        raise (Outage if isinstance(cause, Outage) else Unavailable)(
                            f"The Judge gave no verdict on over {MAX_MISSING:.0%} of the {len(asked)} labels for "
                            f"{row.question.name!r}, so its agreement is unknown. {causes[0]}"
                        ) from None
        finally:
            queue.clear()  # One worker's failure stops the others' spending.

    await all_of(work() for _ in range(CONCURRENCY))
    return _Judged(rows, asked, verdicts)


async def _tune(client: JudgeClient, plain: _Judged) -> tuple[Tuning, _Judged, list[int]]:
    """The outcome, the verdicts to report, and the rows kept as examples."""
    rows = plain.rows
    teaching, testing = _halves(rows)
    if len(rows) < MIN_LABELS_TO_TUNE or not testing:
        return Tuning(outcome="TooFewLabels"), plain, []
    chosen = _most_instructive(client.judge, plain, teaching)
    if not chosen:
        return Tuning(outcome="NoExamples"), plain, []
    try:
        tuned = await _ask_about(client, rows, testing, _examples(client.judge, rows, chosen))
    except Outage:  # It says nothing about the examples.
        raise
    except Unavailable:  # Most often, the examples made the prompt too long.
        return Tuning(outcome="NoVerdicts", examples=len(chosen)), plain, []
    both = [place for place in testing if place in plain.verdicts and place in tuned.verdicts]
    before, after = (plain.kappa(both), tuned.kappa(both)) if both else (0.0, 0.0)
    kept = after > before
    tuning = Tuning(
        outcome="Kept" if kept else "NoBetter", examples=len(chosen), kappa_before=before, kappa_after=after
    )
    return (tuning, tuned, chosen) if kept else (tuning, plain, [])


def _halves(rows: Sequence[Labelled]) -> tuple[list[int], list[int]]:
    """Rows with one input stay together, or an example would give away a test's answer."""
    groups: dict[str, list[int]] = {}
    for place, row in enumerate(rows):
        groups.setdefault(digest(row.exhibit.input or row.exhibit.answer.output), []).append(place)
    halves: tuple[list[int], list[int]] = ([], [])
    for key in sorted(groups):
        min(halves, key=len).extend(groups[key])
    return halves


def _most_instructive(judge: JudgeSpec, plain: _Judged, places: list[int]) -> list[int]:
    """The judge's mistakes first, with the labels taken in turn so that no label is favoured."""
    rows = plain.rows

    def fits(place: int) -> bool:
        shown = material(judge, rows[place].exhibit)
        return place in plain.verdicts and not shown.images and len(shown.text) <= MAX_EXAMPLE_CHARACTERS

    def mistake(place: int) -> float:
        return abs(plain.verdicts[place].value - worth(rows[place].question, rows[place].label))

    ranked = sorted(filter(fits, places), key=mistake, reverse=True)
    if not ranked or not mistake(ranked[0]):
        return []
    by_label: dict[str, list[int]] = {}
    for place in ranked:
        by_label.setdefault(rows[place].label, []).append(place)
    in_turn = itertools.chain(*itertools.zip_longest(*by_label.values()))
    return [place for place in in_turn if place is not None][:MAX_EXAMPLES]


def _examples(judge: JudgeSpec, rows: Sequence[Labelled], places: list[int]) -> list[Json]:
    chosen = enumerate(rows[place] for place in places)
    return [worked_example(judge, row.question, row.ask, row.exhibit, row.label, turn) for turn, row in chosen]


def _agreement(question: Question, judged: _Judged, tuning: Tuning | None) -> QuestionAgreement:
    places = sorted(judged.verdicts)
    labels, verdicts = [judged.rows[place].label for place in places], [judged.verdicts[place] for place in places]
    overall = agreement(labels, [verdict.outcome for verdict in verdicts])
    by_position: Json = {}
    if question.pairwise:
        original, swapped = zip(*(verdict.by_order for verdict in verdicts), strict=True)
        # 1 where the answer shown first won both times, -1 where the second did.
        leanings = [worth(question, a) - worth(question, b) for a, b in zip(original, swapped, strict=True)]
        by_position = {
            "position_bias": _estimate(bounded_interval(leanings, lowest=-1)),
            "consistency": _estimate(bounded_interval([not leaning for leaning in leanings])),
            "kappa_original": _estimate(agreement(labels, original).kappa),
            "kappa_swapped": _estimate(agreement(labels, swapped).kappa),
        }
    by_level: Json = {}
    if len(levels := scale(question)) > 2 and not question.pairwise:
        said, given = [levels.index(each) for each in labels], [levels.index(each.outcome) for each in verdicts]
        by_level = {"weighted_kappa": weighted_kappa(said, given), "level_bias": (sum(given) - sum(said)) / len(said)}
    return QuestionAgreement(
        name=question.name,
        labels=len(places),
        missing=len(judged.asked) - len(places),
        accuracy=_estimate(overall.accuracy),
        kappa=_estimate(overall.kappa),
        confusion={label: overall.confusion[label] for label in scale(question) if label in overall.confusion},
        tuning=tuning,
        **by_position,
        **by_level,
    )


def _estimate(interval: Interval) -> Estimate:
    return Estimate(**interval._asdict())
