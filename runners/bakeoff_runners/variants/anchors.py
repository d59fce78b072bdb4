"""The floors and the ceiling that scores are read against."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import msgspec

from bakeoff_core.records.evidence import Case
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.resolve import possible_variants, zero_shot_model
from bakeoff_core.spec.variants import Anchor, Chat, ModelSettings
from bakeoff_llm import Meter, check_model
from bakeoff_runners.context import Context
from bakeoff_runners.forecasting import Span
from bakeoff_runners.variants.base import KindRunner
from bakeoff_runners.variants.chat import ChatVariant
from bakeoff_runners.variants.sizing import CaseSizer
from bakeoff_runners.variants.turn import Answerer
from bakeoff_runners.variants.validation import VariantChecker


class AnchorRunner(KindRunner[Anchor]):
    splits_thinking = True

    def check(self, anchor: Anchor, checker: VariantChecker, where: str) -> None:
        if anchor.asks_model:
            check_model(_model(checker.spec), checker.spec.budget, where)

    def open(self, anchor: Anchor, context: Context, stack: AsyncExitStack, examples: Sequence[Case]) -> Answerer:
        async def majority(case: Case, meter: Meter, trajectory: list[Json]) -> Any:
            return context.snapshot.majority

        async def oracle(case: Case, meter: Meter, trajectory: list[Json]) -> Any:
            return case.columns.get(context.spec.dataset.expected or "")

        if anchor.asks_model:
            return _zero_shot(context)
        return majority if anchor.name == "majority" else oracle

    async def forecast(self, anchor: Anchor, sizer: CaseSizer, examples: Sequence[Case]) -> Span:
        if not anchor.asks_model:
            return Span()
        context = sizer.context
        return await sizer.of_model_calls([_model(context.spec)], partial(sizer.listen, _zero_shot(context)))


def _model(spec: ExperimentSpec) -> ModelSettings:
    model = zero_shot_model(spec)
    assert model  # Or the variant would not have resolved.
    return model


def _zero_shot(context: Context) -> Answerer:
    """The model is given the inputs that the contestants are shown, and no instructions."""
    dataset, settings = context.spec.dataset, _model(context.spec).written()
    if dataset.traffic:
        return ChatVariant(Chat.model_validate(settings | {"replay": True}), context)
    unshown = {dataset.id, dataset.group, dataset.turns, *context.snapshot.withheld}
    histories = (each.facts.history_column for each in possible_variants(context.spec))
    if history := next(filter(None, histories), None):
        settings |= {"history": history}
    chats: dict[tuple[str, ...], ChatVariant] = {}

    async def answer(case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        columns = tuple(name for name in case.inputs if name not in unshown)
        if columns not in chats:
            names = [msgspec.json.encode(name).decode() for name in columns]
            label = "{{ %s }}: " if len(names) > 1 else ""
            prompt = "\n".join(f"{label and label % name}{{{{ case[{name}] }}}}" for name in names)
            chats[columns] = ChatVariant(Chat.model_validate(settings | {"prompt": prompt or None}), context)
        return await chats[columns](case, meter, trajectory)

    return answer
