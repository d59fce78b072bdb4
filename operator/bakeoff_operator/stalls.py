"""What blocks an Experiment or a Judge, and when that becomes a stall."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.wire import Refused
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.teams import UnknownClusterModel
from bakeoff_core.store import StoreError
from bakeoff_operator.settings import GracePeriods

# The grace period of a wait that has its deadline elsewhere.
NEVER_STALLS = math.inf
# No watch event tells that the store is back.
STORE_RETRY_SECONDS = 5.0

_STORE_OUTAGES = (Reason.STORE_UNAVAILABLE, Reason.STORE_FULL, Reason.STORE_READ_ONLY, Reason.STORE_TOO_NEW)


@dataclass(frozen=True)
class Blocker:
    reason: str
    message: str
    grace: float = 0.0  # The seconds that it may last before it is a stall.

    @property
    def is_store_outage(self) -> bool:
        return self.reason in _STORE_OUTAGES


class Blocked(Exception):
    """Raised while observing, when the rest cannot be read."""

    def __init__(self, reason: str, message: str, grace: float = 0.0) -> None:
        super().__init__(message)
        self.blocker = Blocker(reason, message, grace)


@contextmanager
def blocked_by_errors(grace: GracePeriods) -> Iterator[None]:
    """Turns the errors that a person has to act on into Blocked."""
    try:
        yield
    except UnknownClusterModel as error:
        raise Blocked(Reason.CLUSTER_MODEL_MISSING, str(error), grace.missing) from None
    except InvalidInput as error:
        raise Blocked(Reason.INVALID_SPEC, str(error)) from None
    except StoreError as error:
        raise Blocked(error.reason, str(error), grace.missing) from None
    except Refused as error:
        raise Blocked(Reason.EVIDENCE_LOST, f"{error} Measure afresh with `bakeoff rerun`.") from None


def worst(blockers: Iterable[Blocker | None]) -> Blocker | None:
    """The one that stalls first."""
    return min(filter(None, blockers), key=lambda blocker: blocker.grace, default=None)


@dataclass(frozen=True)
class StallTimer:
    """Times one reason, for one generation of an object. Each pass hands it to the next."""

    cause: tuple[str, int] | None = None
    since: float = 0.0
    left: float = math.inf  # Seconds until the stall.

    @property
    def stalled(self) -> bool:
        return self.left == 0

    def advanced(self, blocker: Blocker | None, generation: int, stalled_for: str | None, now: float) -> "StallTimer":
        """`stalled_for` is the reason of the stall in status, which must outlast a restart of the operator."""
        if blocker is None or blocker.grace == NEVER_STALLS:
            return StallTimer()
        cause = (blocker.reason, generation)
        since = self.since if cause == self.cause else now
        left = 0 if stalled_for == blocker.reason else max(since + blocker.grace - now, 0)
        return StallTimer(cause, since, left)
