"""What earlier runs showed of an Experiment's evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

# `all` is for a run with no search.
Split = Literal["all", "search", "holdout"]


class Seen(Struct, omit_defaults=True):
    """One Trial in one look. It goes by what produced its outputs, as a name is easily changed."""

    key: str
    reads: dict[str, str] = {}
    models: list[str] = []
    among: int = 1  # How many Trials it could have been chosen from.
    eligible: bool = False  # The gate could have passed it.
    baseline: bool = False
    written: bool = False  # A prompt optimizer wrote it from these cases.
    results: dict[str, str] = {}  # A digest of each metric's values, if it finished.

    def same_as(self, other: "Seen") -> bool:
        """Which files are read and which models answer can vary with the cases, so only a conflict is a change."""
        edited = any(other.reads.get(name, content) != content for name, content in self.reads.items())
        other_models = self.models and other.models and set(self.models).isdisjoint(other.models)
        return self.key == other.key and not edited and not other_models


class Look(Struct, omit_defaults=True):
    """What one run showed of some cases."""

    run: int
    split: Split
    size: int
    scoring: str  # A digest of its metrics and Judges.
    trials: list[Seen]
    cases: str | None = None  # The name of its stored set of cases, where a later run may need them.
    attempt: int = 0  # Which try of its candidate this was; 0 if the gate decided nothing.
    passed: bool = False


@dataclass
class History:
    looks: list[Look] = field(default_factory=list)  # Oldest first. This run's own may be among them.
    case_keys: list[str] = field(default_factory=list)  # This run's, by position.
    # For each stored set of cases: whether it holds the case at each of this run's positions.
    shared: dict[str, NDArray[np.bool_]] = field(default_factory=dict)

    def at(self, cases: range) -> Iterator[Look]:
        """The looks that saw any of these cases."""
        return (look for look in self.looks if look.cases and self.shared[look.cases][cases.start : cases.stop].any())

    def of(self, trial: Seen) -> Iterator[tuple[Look, Seen]]:
        return ((look, seen) for look in self.looks for seen in look.trials if seen.same_as(trial))
