"""What the variants' prompts take from a dataset."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.resolve import possible_variants
from bakeoff_core.spec.variants import Facts
from bakeoff_llm.faults import VariantError
from bakeoff_runners.datasets.names import tells_answer
from bakeoff_runners.prompt_files import read_prompt_file
from bakeoff_runners.templates import Template


class Prompted:
    def __init__(self, spec: ExperimentSpec, folder: Path) -> None:
        self._dataset = spec.dataset
        variants: list[Facts] = []
        with suppress(InvalidInput):  # Here and below, the check of each variant says where the fault is.
            variants += (variant.facts for variant in possible_variants(spec))
        self._templates: list[Template] = []
        sources = {source for variant in variants for source in _sources(variant, folder)}
        for source in sorted(filter(None, {*sources, spec.user.instructions if spec.user else None})):
            with suppress(InvalidInput):
                self._templates.append(Template(source))
        self.columns = {name for template in self._templates for name in template.columns}
        self.histories = {variant.history_column for variant in variants if variant.history_column}
        self._reads_others = any(variant.reads_other_columns for variant in variants)

    def withheld(self, inputs: Collection[str]) -> list[str]:
        """What the zeroShot anchor must not print. A column that no prompt shows may hold a second answer."""
        dataset = self._dataset
        unshown = set(inputs) - self.columns - {dataset.id, dataset.group, dataset.turns, *dataset.images}
        all_are_known = not self._reads_others and bool(self.columns or self.histories or dataset.turns)
        return sorted(name for name in unshown if all_are_known or name in self.histories or tells_answer(name))

    def printed_as_null(self, cases: Sequence[Case]) -> Iterator[tuple[int, str]]:
        """Each case, by its position, and the column that it lacks but a prompt prints."""
        for template in self._templates:
            for name in sorted(template.columns - set(self._dataset.images)):
                field = re.compile(rf"""\{{\{{-?\s*(case\[["']|case\.)?{re.escape(name)}(["']\])?\s*-?\}}\}}""")
                for at, case in enumerate(cases) if field.search(template.source) else ():
                    if case.inputs.get(name, "") is None and _prints_null(template, case, name):
                        yield at, name


def _prints_null(template: Template, case: Case, name: str) -> bool:
    """It does not if the field is inside an `if`."""
    try:
        return template.render(case.inputs).count("null") > template.render(case.inputs | {name: ""}).count("null")
    except VariantError:
        return False


def _sources(variant: Facts, folder: Path) -> Iterator[str | None]:
    yield from variant.templates
    for name in variant.prompt_files:
        with suppress(InvalidInput):  # It may be in the variant's own image.
            yield read_prompt_file(name, folder)
