"""What a prompt optimizer would do and use, found with no model call."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from bakeoff_core.analysis.layout import Layout
from bakeoff_core.records.evidence import Case, Output, Result, Score
from bakeoff_core.records.wire import Evaluate, Feedback, Request
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_runners.optimizers import fewshot
from bakeoff_runners.optimizers.agent.tool_handler import task
from bakeoff_runners.optimizers.api import MOST_CASES, SearchApi, SearchOver
from bakeoff_runners.optimizers.libraries import driver
from bakeoff_runners.optimizers.libraries.sizes import MINIBATCH, copro_shape, mipro_candidates
from bakeoff_runners.optimizers.running import open_api, without_images
from bakeoff_runners.optimizers.texts import prompt_in_file

R = TypeVar("R")

_CHARACTERS_A_TOKEN = 4
_REPLY_TOKENS = 500  # With no `maxTokens`.
_GEPA_MINIBATCH = 3


@dataclass(frozen=True)
class Preview:
    """The figures are for one proposal, on average. The start and the winner also meet every case, holdout and all."""

    plan: str
    first_prompt: str | None  # With placeholders for the variant's outputs. None where there is no proposer.
    proposals: int  # The most that `trials` allows.
    evaluations: float  # Outputs of the variant, each with its scoring, if no candidate is dropped early.
    proposer_calls: float
    proposer_input_tokens: int  # In each of those calls, as are the next.
    proposer_output_tokens: int


class _DryRun:
    """The coordinator and the proposer, for a search that goes no further than its first question."""

    def __init__(self, spec: ExperimentSpec) -> None:
        self.prompt: str | None = None
        self._spec = spec

    async def send(self, request: Request[R], /) -> Any:
        assert isinstance(request, Evaluate)
        steps = [{"role": "system", "agent": "predictor", "content": "<the program's instructions>"}]
        scores = {metric.name: Score(0.5, "<its score and reason>") for metric in self._spec.metrics}
        result = Result(0, 0, Output("<the variant's output>", trajectory=steps), scores=scores)
        return Feedback("start", [result] * len(request.positions) * self._spec.repeats)

    async def __call__(self, messages: Sequence[Json], tools: Sequence[Json] | None = None) -> Json:
        self.prompt = "\n\n".join(each["content"] for each in messages)
        raise SearchOver

    async def run(self, api: SearchApi) -> None:
        with suppress(SearchOver):
            await api.begin()
            if api.search.algorithm == "agent":
                self.prompt = task(api)
            elif api.search.algorithm != "fewShot":
                async with driver.library(api.search.algorithm) as library:
                    await driver.search(library, api, self)


def preview(spec: ExperimentSpec, cases: Sequence[Case], folder: Path) -> Preview:
    """`cases` are all of the dataset's, as `prepare` gives them. No holdout case appears in the preview."""
    size = Layout(spec, len(cases), ((at, case.group, {}) for at, case in enumerate(cases))).search_size
    shown, dry_run = without_images(spec, cases[: min(size, MOST_CASES)]), _DryRun(spec)
    columns = {column for case in shown for column in case.columns}
    api = open_api(dry_run, spec, shown, columns, prompt_in_file(spec, folder))
    with ThreadPoolExecutor(1) as thread:  # The caller may have a loop running.
        thread.submit(asyncio.run, dry_run.run(api)).result()
    plan, evaluations, calls = _plan(api)
    proposer, proposals = api.search.proposer, api.search.trials - 1
    read = len(dry_run.prompt or "") // _CHARACTERS_A_TOKEN if calls else 0
    written = (proposer.max_tokens or _REPLY_TOKENS) if proposer and calls else 0
    if api.search.algorithm == "agent":
        read += written * proposals  # Its conversation grows by a proposal and its feedback at each step.
    return Preview(plan, dry_run.prompt, proposals, evaluations * spec.repeats, calls, read, written)


def _plan(api: SearchApi) -> tuple[str, float, float]:
    """In words, then the cases and the proposer's calls for one proposal."""
    search, compared, texts = api.search, len(api.compared), api.texts.start
    proposals, names = search.trials - 1, ", ".join(texts)
    if search.algorithm == "fewShot":
        rounds = list(fewshot.rounds(proposals, len(api.cases)))
        before = [0, *(cases for _, cases in rounds)]
        total = sum(sets * (cases - met) for (sets, cases), met in zip(rounds, before, strict=False))
        steps = ", then ".join(f"{sets} on {cases} cases" for sets, cases in rounds)
        return f"Compare sets of worked examples: {steps}.", total / proposals, 0
    if search.algorithm == "gepa":
        plan = (
            f"Rewrite {names} from the feedback on {_GEPA_MINIBATCH} cases, up to {proposals} times. "
            f"A rewrite that does better on those meets {compared} cases."
        )
        return plan, compared + (2 * _GEPA_MINIBATCH if len(api.cases) > compared else 0), 1
    if search.algorithm == "copro":
        breadth, depth = copro_shape(search.trials, len(texts))
        return f"Rewrite {names} in {depth} rounds of {breadth} candidates, each on {compared} cases.", compared, 1
    if search.algorithm == "miprov2":
        candidates = mipro_candidates(search.trials)
        plan = f"Summarise the data, write {candidates} texts for {names}, and try {proposals} combinations."
        calls = min(len(api.cases) // 30 + 2, 11) + candidates * len(texts)  # It summarises ten cases at a time.
        # After each five minibatches, the best so far meets all the cases.
        cases = MINIBATCH + (compared - MINIBATCH) * (proposals // 5 + 1) / proposals
        return plan, min(cases, compared) if compared > 2 * MINIBATCH else compared, calls / proposals
    plan = f"An agent tries up to {proposals} rewrites of {names}, each on up to {compared} cases."
    if search.proposer and search.proposer.command:
        return f"{plan} What its command spends is outside the budget.", compared, 0
    return plan, compared, 1 + 2 / proposals
