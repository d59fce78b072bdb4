"""Loads the dataset and checks the whole Experiment against it, before any call is made."""

from collections.abc import Collection, Mapping
from pathlib import Path

from bakeoff_core.batches import batch
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case, Snapshot
from bakeoff_core.records.wire import AddCases, FinishLoad, Link
from bakeoff_core.reuse import redirected_here
from bakeoff_core.spec import ExperimentSpec, JudgeSpec, Variant
from bakeoff_core.spec.dataset import TRAFFIC_COLUMNS, TRAFFIC_OUTCOMES
from bakeoff_core.spec.resolve import possible_variants
from bakeoff_runners.checks import check_metrics, hidden_columns
from bakeoff_runners.checks.kinds.classes import classify_cases
from bakeoff_runners.checks.rules import check_rules
from bakeoff_runners.datasets import load_cases
from bakeoff_runners.variants import check_images_are_used, check_variant, function_digests
from bakeoff_runners.variants.conversations.user import check_user

_BYTES_A_MESSAGE = 2**20


class _OpenColumns(list[str]):
    """It lists a gateway's columns and admits any other, as a decorated function's are its own arguments."""

    def __init__(self, but: Collection[str] = ()) -> None:
        super().__init__(column for column in TRAFFIC_COLUMNS if column not in but)
        self._but = but

    def __contains__(self, column: object) -> bool:
        return str(column).isidentifier() and column not in self._but


def prepare(spec: ExperimentSpec, judges: Mapping[str, JudgeSpec], folder: Path) -> tuple[Snapshot, list[Case]]:
    """Raises InvalidInput."""
    hidden = hidden_columns(spec)
    cases: list[Case] = []
    columns: Collection[str]
    visible: Collection[str]
    if traffic := spec.dataset.traffic:
        # Its columns are the ones to hide. The first captures show whether those, and a template's, exist.
        snapshot = Snapshot(f"traffic:{traffic.source}", 0, sorted(hidden))
        hidden |= set(TRAFFIC_OUTCOMES)
        columns, visible = _OpenColumns(), _OpenColumns(but=hidden)
    else:
        snapshot, cases = load_cases(spec, hidden, folder)
        hidden = (hidden | {spec.dataset.expected or ""}) & set(snapshot.columns)
        columns, visible = snapshot.columns, [column for column in snapshot.columns if column not in hidden]
    check_metrics(spec, judges, cases, columns, folder)
    snapshot.classes = classify_cases(spec, cases)
    check_rules(spec, snapshot.classes, cases)
    if spec.user:
        check_user(spec, visible, hidden, cases)
    variants = list(possible_variants(spec))
    named: set[str] = set()
    for variant in variants:
        named |= check_variant(variant, spec, visible, hidden, folder, snapshot)
        _check_examples(variant, spec, cases)
    check_images_are_used(spec, named)
    if spec.search and not spec.search.sampled:
        from bakeoff_runners.optimizers.validation import check_search

        check_search(spec, visible, hidden, folder)
    snapshot.files |= function_digests(variants, folder)
    snapshot.redirected = redirected_here()
    return snapshot, cases


def _check_examples(variant: Variant, spec: ExperimentSpec, cases: list[Case]) -> None:
    if examples := variant.facts.example_ids:
        where = f"spec.variants.{variant.name}.{variant.kind}.examples"
        if not spec.dataset.expected:
            raise InvalidInput(f"{where}: worked examples need `dataset.expected`, the column of their answers.")
        if unknown := set(examples) - {case.id for case in cases}:
            raise InvalidInput(f"{where}: the dataset has no case with the id {min(unknown)!r}.")


async def upload(link: Link, snapshot: Snapshot, cases: list[Case]) -> None:
    start, rest = 0, iter(cases)
    while some := batch(rest, room=_BYTES_A_MESSAGE):
        await link.send(AddCases(start, some))
        start += len(some)
    await link.send(FinishLoad(snapshot))
