"""What keeps an Experiment or a Judge from going on, and when that becomes a stall."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.wire import Refused
from bakeoff_core.store import StoreError
from bakeoff_operator.settings import Patience

# For a wait that has a deadline elsewhere.
ENDLESS = math.inf
# No event tells that the store is back.
STORE_RETRY_SECONDS = 5.0


@dataclass(frozen=True)
class Trouble:
    reason: str
    message: str
    patience: float = 0.0  # Seconds for which it is only a wait.

    @property
    def of_store(self) -> bool:
        return self.reason.startswith("Store")


class Held(Exception):
    """The pass can go no further."""

    def __init__(self, reason: str, message: str, patience: float = 0.0) -> None:
        super().__init__(message)
        self.trouble = Trouble(reason, message, patience)


@contextmanager
def held_by_errors(patience: Patience) -> Iterator[None]:
    """Turns the errors that a person has to act on into Held."""
    try:
        yield
    except InvalidInput as error:
        raise Held("InvalidSpec", str(error)) from None
    except StoreError as error:
        raise Held(error.reason, str(error), patience.missing) from None
    except Refused as error:
        raise Held("EvidenceLost", f"{error} Measure afresh with `bakeoff rerun`.") from None


def worst(troubles: Iterable[Trouble | None]) -> Trouble | None:
    return min(filter(None, troubles), key=lambda trouble: trouble.patience, default=None)


class Fuse:
    """Times one object's trouble."""

    def __init__(self) -> None:
        self._lit: tuple[object, float] | None = None

    def left(self, trouble: Trouble | None, generation: int, stalled_for: str | None, now: float) -> float:
        """Seconds until it is a stall. `stalled_for` is the reason in status, so that a restart lifts no stall."""
        if trouble is None or trouble.patience == ENDLESS:
            self._lit = None
            return math.inf
        if self._lit is None or self._lit[0] != (trouble.reason, generation):
            self._lit = ((trouble.reason, generation), now)
        return 0 if stalled_for == trouble.reason else max(self._lit[1] + trouble.patience - now, 0)
