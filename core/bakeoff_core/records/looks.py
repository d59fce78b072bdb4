"""What one run showed of an Experiment's evidence."""

from typing import Literal

from msgspec import Struct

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
    missing: dict[str, list[int]] = {}  # Which of those values were missing, by their places.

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
    dataset: str = ""  # A digest of the keys of all the run's cases.
    judged: str | None = None  # If the gate stopped early: the stored set of the cases that `results` are of.
    attempt: int = 0  # Which try of its candidate this was; 0 if the gate decided nothing.
    passed: bool = False
