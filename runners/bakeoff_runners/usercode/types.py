"""What users' functions are given, and what they may return."""

from dataclasses import dataclass, field
from typing import Any

from bakeoff_core.evidence import Usage


@dataclass(frozen=True)
class Sample:
    """What a `python` check is given."""

    case: dict[str, Any]  # Every column, hidden ones too.
    expected: Any = None
    output: Any = None
    trajectory: list[dict[str, Any]] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class Score:
    """A check's value in 0..1, with its reason."""

    value: float
    reason: str = ""


@dataclass(frozen=True)
class Result:
    """A `python` variant's output, with what it took.

    `usage` is what was spent other than through `bakeoff.chat`: a mapping of any of calls, input_tokens, output_tokens
    and usd, or the `usage` of an OpenAI or Anthropic reply. `trajectory` is a list of chat-completions messages.
    """

    output: Any
    usage: Any = None
    trajectory: list[dict[str, Any]] | None = None
