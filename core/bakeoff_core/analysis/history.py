"""What earlier runs showed of an Experiment's evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bakeoff_core.records.looks import Look, Seen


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
