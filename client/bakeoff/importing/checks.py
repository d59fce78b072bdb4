"""The check that an imported Experiment names where each case has a pattern of its own."""

from bakeoff_runners.metrics.patterns import search
from bakeoff_runners.usercode.types import Sample, Score


def matches(sample: Sample, negate: bool = False) -> Score:
    """Whether the output matches the regular expression in `expected`."""
    found = search(sample.expected, str(sample.output)) is not None
    return Score(1) if found != negate else Score(0, f"{'matches' if found else 'no match for'} {sample.expected!r}")
