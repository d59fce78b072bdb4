"""Whether the classes and slices that a gate's rules name are in the dataset."""

from collections.abc import Collection, Mapping, Sequence

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.gate import Rule, matching

MOST_SLICES = 200


def check_rules(spec: ExperimentSpec, classes: Mapping[str, list[str]], cases: Sequence[Case]) -> None:
    """Raises InvalidInput."""
    among = f" among the {len(cases):,} that `dataset.limit` keeps" if spec.dataset.limit == len(cases) else ""
    for number, rule in enumerate(spec.gate.rules if spec.gate else ()):
        try:
            _check(rule, classes.get(rule.metric, ()), cases, among)
        except InvalidInput as error:
            raise InvalidInput(f"spec.gate.rules.{number}.{error}") from None


def _check(rule: Rule, classes: Collection[str], cases: Sequence[Case], among: str) -> None:
    inside = cases
    for column, wanted in rule.slice.items():
        values = sorted({case.slices[column] for case in cases})
        if (value := matching(wanted, values)) is None:
            raise InvalidInput(f"slice: no case{among} has the {column} {wanted!r}. {suggest(str(wanted), values)}")
        if not (inside := [case for case in inside if case.slices[column] == value]):
            raise InvalidInput(f"slice: no case{among} has all of these values at once. Write a rule for each.")
    if rule.each_slice is not None and (count := len({case.slices[rule.each_slice] for case in inside})) > MOST_SLICES:
        raise InvalidInput(
            f"eachSlice: {rule.each_slice!r} has {count:,} values, and a rule takes at most {MOST_SLICES}. "
            "Slice by a coarser column."
        )
    if rule.class_ is not None:
        if (name := matching(rule.class_, classes)) is None:
            raise InvalidInput(
                f"class: no case{among} has the class {rule.class_!r}. {suggest(str(rule.class_), classes)}"
            )
        if not any(case.classes.get(rule.metric) == name for case in inside):
            raise InvalidInput(f"class: no case of that slice has the class {name!r}. Remove `slice`, or add cases.")
