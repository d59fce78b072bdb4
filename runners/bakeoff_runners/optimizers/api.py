"""What every optimizer calls: it gives a candidate and some cases, and gets scores and feedback."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from bakeoff_core.analysis.measures import measure
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Case, Result
from bakeoff_core.records.wire import Evaluate, Feedback, Link
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.search import EXAMPLES
from bakeoff_llm.faults import Fatal
from bakeoff_runners.optimizers.f1 import averaging_to_f1
from bakeoff_runners.optimizers.texts import Texts
from bakeoff_runners.templates import as_text

# The cases are in a seeded order, so the first of them are a fair sample.
MOST_CASES = 1000  # To learn from.
MOST_COMPARED = 200  # To compare candidates on.
_LONGEST_CELL = 2000
_FAILURES_IN_A_ROW = 3


class SearchOver(Exception):
    """The search is over, for this reason."""


@dataclass(frozen=True)
class Candidate:
    texts: Mapping[str, str]
    examples: Sequence[str] = ()  # Case ids. With none, the variant keeps its own.

    @property
    def key(self) -> str:
        return digest(self.texts, self.examples)


@dataclass(frozen=True)
class Evaluation:
    """A case that a fault left with no score has None, and so has every case of a candidate that was not run."""

    trial: str | None
    scores: list[float | None]
    results: list[Result] = field(default_factory=list)  # For each case, its worst repeat.
    problem: str | None = None  # Why it was rejected, or failed.

    @property
    def mean(self) -> float | None:
        known = [score for score in self.scores if score is not None]
        return fmean(known) if known else None


def pauses() -> Iterator[float]:
    """Seconds between polls. They grow, so that quick work is seen at once and slow work is polled rarely."""
    pause = 0.005
    while True:
        yield pause
        pause = min(pause * 1.1, 0.5)


class SearchApi:
    def __init__(self, link: Link, spec: ExperimentSpec, cases: Sequence[Case], texts: Texts) -> None:
        assert spec.search
        self.spec, self.search, self.cases, self.texts = spec, spec.search, cases, texts
        self.compared = range(min(len(cases), MOST_COMPARED))
        self.rejections: dict[str, str] = {}
        self.trials: dict[str, str] = {}  # The name of each candidate's Trial, by its key.
        self._link = link
        self._means: dict[str, float] = {}  # Of the Trials that have met all the compared cases.
        self._failed: set[str] = set()
        self._failures_in_a_row = 0

    @property
    def start(self) -> Candidate:
        return Candidate(self.texts.start)

    @property
    def leader(self) -> str | None:
        """The Trial with the best mean. In a tie the earlier one leads, so the start beats its equals."""
        return max(self._means, key=self._means.__getitem__, default=None)

    async def begin(self) -> None:
        """Evaluates the start. A DSPy program's instructions are read from what it did, as its code is not here."""
        first = await self.evaluate(self.start, self.compared)
        if first.trial is None or first.mean is None:
            raise SearchOver(f"The variant as written has no score to improve on. {first.problem or ''}".strip())
        if self.texts.program:
            steps = (step for result in first.results if result.output for step in result.output.trajectory)
            found = {
                step["agent"]: step["content"] for step in steps if step.get("role") == "system" and "agent" in step
            }
            if not found:
                errors = (result.output.error for result in first.results if result.output and result.output.error)
                fix = "Wrap the program in bakeoff.DspyProgram, or write the starting texts."
                if error := next(errors, None):  # Only its kind, since the rest may quote a case.
                    fix = f"It fails with {error.partition(':')[0]}, so mend that first: see `bakeoff cases --errors`."
                where = f"spec.search.space.{self.texts.program[0]}"
                raise Fatal(
                    Reason.INVALID_SPEC, f"{where}: it is empty, and the variant finished no DSPy predictor. {fix}"
                )
            self.texts.add(*self.texts.program, found)
            self.trials = {self.start.key: first.trial}

    def stop_if_perfect(self) -> None:
        if max(self._means.values(), default=0) >= 1:
            raise SearchOver(f"{self.leader} scored full marks on the {len(self.compared):,} cases compared.")

    def stop_if_full(self) -> None:
        if len(set(self.trials.values())) >= self.search.trials:
            raise self._full()

    async def evaluate(
        self, candidate: Candidate, positions: Sequence[int], parent: str | None = None, reason: str = ""
    ) -> Evaluation:
        """Raises SearchOver when the candidate is new and the search has no room for it."""
        unscored: list[float | None] = [None] * len(positions)
        if objection := self.texts.objection(candidate.texts):
            self.rejections[candidate.key] = objection
            return Evaluation(None, unscored, problem=objection)
        params = self.texts.params(candidate.texts)
        if candidate.examples:
            params[EXAMPLES] = list(candidate.examples)
        feedback = await self._ask(Evaluate(params, list(positions), parent, reason))
        if (trial := feedback.trial) is None:
            raise self._full()
        self.trials[candidate.key] = trial
        if feedback.results is None:
            self._note_failure(trial, feedback.failure)
            return Evaluation(trial, unscored, problem=f"Its Trial failed. {feedback.failure}")
        if params:
            self._failures_in_a_row = 0
        repeats = self.spec.repeats
        starts = range(0, len(feedback.results), repeats)
        by_case = [self._case_score(feedback.results[start : start + repeats]) for start in starts]
        scores = [score for score, _ in by_case]
        if self.spec.objectives[0] in self.spec.classifications:
            scores = averaging_to_f1(self.spec, scores, [self.cases[at] for at in positions], feedback.results)
        evaluation = Evaluation(trial, scores, [worst for _, worst in by_case])
        if sorted(positions) == list(self.compared) and evaluation.mean is not None:
            self._means[trial] = evaluation.mean
        return evaluation

    def shown(self, position: int) -> Json:
        """A case, as a proposer reads it."""
        case, expected = self.cases[position], self.spec.dataset.expected
        shown: Json = {"inputs": {column: _clipped(cell) for column, cell in case.inputs.items()}}
        return shown | {"expected": _clipped(case.columns.get(expected))} if expected else shown

    def outcome(self, position: int, result: Result) -> Json:
        """What happened on a case, with the checks' and judges' reasons."""
        outcome, output = self.shown(position), result.output
        if output is None:
            return outcome | {"feedback": "This case could not be run, through no fault of the text."}
        if steps := [step for step in output.trajectory if step.get("role") != "system"]:
            outcome["steps"] = _clipped(steps)
        notes = [f"It failed: {output.error}"] if output.error else []
        if output.truncated:
            notes.append("The reply was cut short at its token limit.")
        for name, score in sorted((result.scores or {}).items()):
            if score.value is not None:
                notes.append(f"{name} scored {score.value:.2g} of 1. {score.reason}".strip())
        return outcome | {"output": _clipped(output.value), "feedback": _clipped("\n".join(notes))}

    async def _ask(self, request: Evaluate) -> Feedback:
        """This waits only as long as the run goes on: when it stalls or ends, the runner cancels the optimizer."""
        waits = pauses()
        while True:
            feedback = await self._link.send(request)
            if feedback.trial is None or feedback.results is not None or feedback.failure:
                return feedback
            await asyncio.sleep(next(waits))

    def _case_score(self, repeats: Sequence[Result]) -> tuple[float | None, Result]:
        values = [(measure(result, self.spec.weights) or {}).get(self.spec.objectives[0]) for result in repeats]
        known = [value for value in values if value is not None]
        return (fmean(known), repeats[values.index(min(known))]) if known else (None, repeats[0])

    def _note_failure(self, trial: str, failure: str | None) -> None:
        self._means.pop(trial, None)
        self._failures_in_a_row += trial not in self._failed
        self._failed.add(trial)
        # An outage must not end as "nothing beat the starting prompt".
        if self._failures_in_a_row >= min(_FAILURES_IN_A_ROW, self.search.trials - 1):
            raise Fatal(Reason.TRIAL_FAILED, f"The search cannot evaluate its candidates. {trial}: {failure}")

    def _full(self) -> SearchOver:
        return SearchOver(f"It reached its {self.search.trials:,} `trials`.")


def _clipped(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL // 2]} [...] {text[-_LONGEST_CELL // 2 :]}"
