"""Runs a prompt optimizer: reads the search's cases, searches, and says what was chosen and why."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext

import msgspec

from bakeoff_core.records.evidence import Case
from bakeoff_core.records.wire import Conclude, Link, SearchCases
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.resolve import searched_prompt_file
from bakeoff_runners.checks import hidden_columns
from bakeoff_runners.context import Context
from bakeoff_runners.optimizers import fewshot
from bakeoff_runners.optimizers.agent import session
from bakeoff_runners.optimizers.api import MOST_CASES, SearchApi, SearchOver
from bakeoff_runners.optimizers.libraries import driver
from bakeoff_runners.optimizers.proposer import ProposerClient
from bakeoff_runners.optimizers.texts import Texts

_PAGE = 50


async def optimize(link: Link, context: Context) -> None:
    """Started again, it takes the same steps, and pays only for those whose answers were not stored."""
    confined = await session.confine(context)  # First, so that little is spent if there can be no sandbox.
    cases: list[Case] = []
    while len(cases) < MOST_CASES and (page := await link.send(SearchCases(len(cases), _PAGE))):
        cases += without_images(context.spec, page)
    prompt = context.snapshot.prompts.get(searched_prompt_file(context.spec) or "")
    api = open_api(link, context.spec, cases, context.snapshot.columns, prompt)
    try:
        conclusion = await _search(api, link, context, confined)
    except SearchOver as stop:
        conclusion = Conclude(api.leader, str(stop))
    if rejected := list(api.rejections.values()):
        conclusion.why += f" Rejected before any call: {len(rejected):,}. The last: {rejected[-1]}"
    await link.send(conclusion)


async def _search(api: SearchApi, link: Link, context: Context, confined: list[str]) -> Conclude:
    algorithm = api.search.algorithm
    # A library's process starts first, as its imports take as long as a quick evaluation.
    async with nullcontext() if algorithm in ("fewShot", "agent") else driver.library(algorithm) as library:
        await api.begin()
        api.stop_if_perfect()
        if library:
            return await driver.search(library, api, ProposerClient(link, context))
    if algorithm == "fewShot":
        return await fewshot.search(api)
    return await session.search(api, link, context, confined)


def open_api(
    link: Link, spec: ExperimentSpec, cases: Sequence[Case], columns: Collection[str], prompt: str | None
) -> SearchApi:
    hidden = (hidden_columns(spec) | {spec.dataset.expected or ""}) & set(columns)
    return SearchApi(link, spec, cases, Texts(spec, prompt, set(columns) - hidden, hidden))


def without_images(spec: ExperimentSpec, cases: Sequence[Case]) -> list[Case]:
    stand_ins = dict.fromkeys(spec.dataset.images, "[image]")
    return [msgspec.structs.replace(case, inputs=case.inputs | stand_ins) for case in cases]
