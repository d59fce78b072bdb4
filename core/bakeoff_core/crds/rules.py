"""The models' validators again, in CEL, so that a mistake is refused at admission.

What CEL cannot afford or express (regular expressions, cron, a search's space) the operator reports as Stalled.
"""

from collections.abc import Iterable

from bakeoff_core.spec.base import yaml_name
from bakeoff_core.spec.gate import TESTS
from bakeoff_core.spec.metrics import CHECKS, RESERVED, SCORE, UNBOUNDED
from bakeoff_core.spec.variants import KINDS

Rule = tuple[str, str]


def _one_of(fields: Iterable[str], subject: str = "self") -> Rule:
    """`dyn(self)` reaches the fields with no one type, which CEL's type checker does not see."""
    names = [yaml_name(field) for field in fields]
    present = ", ".join(f"has({subject}.{name})" for name in names)
    return f"[{present}].exists_one(x, x)", f"set exactly one of {', '.join(names)}"


def _unique(field: str) -> Rule:
    return (
        f"!has(self.{field}) || self.{field}.all(a, self.{field}.exists_one(b, a.name == b.name))",
        f"two {field} have the same name; give each its own",
    )


def _names_a_variant(path: str, parent: str | None = None) -> Rule:
    absent = " || ".join(f"!has(self.{each})" for each in (parent, path) if each)
    return f"{absent} || self.variants.exists(v, v.name == self.{path})", f"{path} must be the name of a variant"


_HAS_ROWS = ("!has(self.cases) || size(self.cases) > 0", "`cases` is empty; add at least one row")
_HAS_CONTEXT = ("!has(self.preset) || self.preset != 'faithful' || has(self.context)", "`faithful` needs `context`")
_NO_PERCENTILE = f"percentiles are for {', '.join(UNBOUNDED)} and other measures; leave `statistic` out"

# By the name of the model.
RULES: dict[str, list[Rule]] = {
    "ExperimentSpec": [
        _unique("variants"),
        _unique("metrics"),
        _names_a_variant("baseline"),
        _names_a_variant("search.variant", "search"),
        (
            "!has(self.gate) || !has(self.gate.rules) || !has(self.metrics) || self.gate.rules.all(r, "
            "!has(r.statistic) || !r.statistic.matches('^p[0-9]') || !self.metrics.exists(m, m.name == r.metric))",
            _NO_PERCENTILE,
        ),
    ],
    "TableSource": [_one_of(("cases", "path", "url")), _HAS_ROWS],
    "Dataset": [_one_of(("cases", "path", "url", "traffic")), _HAS_ROWS],
    "FileSource": [
        _one_of(("config_map", "claim")),
        ("!has(self.claim) || has(self.at) && self.at != ''", "a claim needs `at`, the folder to mount it in"),
        (
            "!has(self.at) || !self.at.matches('^/|(^|/)[.][.](/|$)')",
            "`at` must be a relative path inside the working directory",
        ),
    ],
    "Variant": [_one_of(KINDS)],
    "Team": [_unique("agents")],
    "Tool": [_one_of(("builtin", "mcp", "python"))],
    "Recorded": [_one_of(("column", "run"))],
    "Metric": [
        _one_of(CHECKS),
        (f"!(self.name in {list(RESERVED)})", f"{', '.join(RESERVED)} are always measured; choose another name"),
    ],
    "Latency": [_one_of(("at_most", "zero_at"))],
    "Cost": [_one_of(("at_most", "zero_at"))],
    "Rule": [
        _one_of(TESTS, "dyn(self)"),
        (
            f"!has(self.statistic) || !self.statistic.matches('^p[0-9]') || !(self.metric in {[SCORE, 'errors']})",
            _NO_PERCENTILE,
        ),
    ],
    "Dimension": [
        _one_of(("values", "min", "text"), "dyn(self)"),
        ("has(self.min) == has(self.max)", "a range needs both `min` and `max`"),
        ("!has(self.min) || !has(self.max) || self.min <= self.max", "min is above max; swap them"),
        (
            "!has(self.min) || !has(self.log) || !self.log || self.min > 0.0 && !has(self.step)",
            "`log` needs a `min` above 0, and no `step`",
        ),
    ],
    "SpendQuotaSpec": [
        ("has(self.usd) || has(self.calls) || has(self.tokens)", "set at least one of usd, calls, tokens")
    ],
    "ClusterModelSpec": [("!self.model.startsWith('cluster/')", "name the model itself, and not another ClusterModel")],
    "JudgeSpec": [_unique("questions")],
    "JudgeCheck": [_one_of(("name", "ask", "preset")), _one_of(("name", "model")), _HAS_CONTEXT],
    "Question": [
        _one_of(("ask", "preset")),
        _HAS_CONTEXT,
        (
            "!has(self.levels) || !has(self.pairwise) || !self.pairwise",
            "a question has `levels` or is `pairwise`, not both",
        ),
    ],
}
