"""The floors and the ceiling that scores are read against."""

from typing import Any

import msgspec

from bakeoff_core.records.evidence import Case
from bakeoff_core.spec import Variant
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.resolve import models_of, possible_variants
from bakeoff_core.spec.variants import Chat
from bakeoff_llm import Meter
from bakeoff_runners.context import Context
from bakeoff_runners.variants.chat import ChatVariant
from bakeoff_runners.variants.turn import Answerer


def open_anchor(variant: Variant, context: Context) -> Answerer:
    async def majority(case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        return context.snapshot.majority

    async def oracle(case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        return case.columns.get(context.spec.dataset.expected or "")

    if variant.anchor == "zeroShot":
        return _zero_shot(variant, context)
    return majority if variant.anchor == "majority" else oracle


def _zero_shot(variant: Variant, context: Context) -> Answerer:
    """The model is given the inputs that the contestants are shown, and no instructions."""
    dataset, settings = context.spec.dataset, models_of(context.spec, variant)[0].written()
    if dataset.traffic:
        return ChatVariant(Chat.model_validate(settings | {"replay": True}), context)
    unshown = {dataset.id, dataset.group, dataset.turns, *context.snapshot.withheld}
    histories = (each.chat.history for each in possible_variants(context.spec) if each.chat)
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
