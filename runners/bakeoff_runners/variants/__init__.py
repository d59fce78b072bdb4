"""Checks, runs and forecasts variants of any kind."""

from collections.abc import Collection, Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Snapshot
from bakeoff_core.records.wire import TrialBrief
from bakeoff_core.spec import ExperimentSpec, Variant
from bakeoff_runners.context import Context
from bakeoff_runners.usercode.sources import source_digest
from bakeoff_runners.variants.anchors import AnchorRunner
from bakeoff_runners.variants.base import KindRunner, Producer
from bakeoff_runners.variants.chat import ChatRunner
from bakeoff_runners.variants.command import CommandRunner
from bakeoff_runners.variants.conversations import dialogue
from bakeoff_runners.variants.http import HttpRunner
from bakeoff_runners.variants.python import PythonRunner
from bakeoff_runners.variants.recorded import RecordedRunner
from bakeoff_runners.variants.team import TeamRunner
from bakeoff_runners.variants.validation import VariantChecker

RUNNERS: dict[str, KindRunner[Any]] = {
    "chat": ChatRunner(),
    "team": TeamRunner(),
    "python": PythonRunner(),
    "command": CommandRunner(),
    "http": HttpRunner(),
    "recorded": RecordedRunner(),
    "anchor": AnchorRunner(),
}


async def open_variant(brief: TrialBrief, context: Context, stack: AsyncExitStack) -> Producer:
    variant = Variant.model_validate(brief.variant)
    produce = RUNNERS[variant.kind].producer(variant.settings, replace(context, variant=variant), stack, brief.examples)
    return dialogue.Dialogue(produce, variant, context) if _talks(variant, context.spec) else produce


def _talks(variant: Variant, spec: ExperimentSpec) -> bool:
    return spec.user is not None and not variant.facts.is_recorded


def check_variant(
    variant: Variant,
    spec: ExperimentSpec,
    visible: Collection[str],
    hidden: Collection[str],
    folder: Path,
    snapshot: Snapshot | None = None,
) -> set[str]:
    """Raises InvalidInput for a resolved variant that could not run. Returns the columns that its templates name."""
    checker = VariantChecker(spec, visible, hidden, folder, snapshot or Snapshot("", 0), variant.has_own_image)
    if _talks(variant, spec):
        dialogue.offer_conversation(variant, checker)
    RUNNERS[variant.kind].check(variant.settings, checker, f"spec.variants.{variant.name}.{variant.kind}")
    if _talks(variant, spec):
        dialogue.check_conversation_is_sent(variant, checker)
    return checker.named


def check_images_are_used(spec: ExperimentSpec, named: set[str]) -> None:
    """`named` are the columns that any variant's templates name. One variant may go without, as a control."""
    only_templates = all(each.facts.needs_columns_named for each in spec.variants)
    unused = set(spec.dataset.images) - named - {spec.dataset.expected}
    if unused and only_templates and not any("inputs" in metric.check.reads for metric in spec.metrics):
        raise InvalidInput(
            f"spec.dataset.images: no variant is sent {min(unused)!r}. Name it in a prompt, as {{{{ {min(unused)} }}}}."
        )


def function_digests(variants: Iterable[Variant], folder: Path) -> dict[str, str]:
    """A digest for each function that the variants name, and that can be found."""
    names = {name for variant in variants for name in variant.facts.functions}
    found = {name: source_digest(name, folder) for name in sorted(names)}
    return {name: value for name, value in found.items() if value}
