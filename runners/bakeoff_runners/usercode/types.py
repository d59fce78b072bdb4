"""What users' functions are given, and what they may return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bakeoff_core.records.evidence import Usage
from bakeoff_llm.faults import Unavailable

_MEASURES = {"trajectory": "trajectory", "usage": "cost"}


class NotKnown(Unavailable):
    """A check read a part of its Sample that the variant did not report."""


@dataclass(frozen=True)
class Sample:
    """What a `python` check is given."""

    case: dict[str, Any]  # Every column, hidden ones too.
    expected: Any = None
    output: Any = None
    trajectory: list[dict[str, Any]] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    unknown: frozenset[str] = frozenset()  # With "trajectory" or "cost" here, reading that leaves the score missing.

    def __getattribute__(self, name: str) -> Any:
        if name in _MEASURES and _MEASURES[name] in self.unknown:
            raise NotKnown(f"the variant did not report its {name}")
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return f"Sample(case={self.case!r}, expected={self.expected!r}, output={self.output!r})"


@dataclass(frozen=True)
class Score:
    """A check's value in 0..1, with its reason."""

    value: float
    reason: str = ""


@dataclass(frozen=True)
class Result:
    """A `python` variant's output, with what it took.

    `usage` is what was spent other than through `bakeoff.chat`: a mapping of any of calls, input_tokens, output_tokens
    and usd, or an SDK's or a framework's own. `trajectory` is a list of messages, in chat-completions form or a
    framework's. What is left out is unknown: `usage={"usd": 0}` and `trajectory=[]` say that there was none.
    `measures` are numbers of your own, such as {"steps": 4}, which are reported and gated like latency.
    """

    output: Any
    usage: Any = None
    trajectory: Any = None
    measures: Mapping[str, float | None] | None = None
