"""What the store keeps about a run, a Trial and a lease."""

from typing import Any, Literal

from msgspec import Struct, field

from bakeoff_core.records.evidence import Calibration, Snapshot, Usage
from bakeoff_core.records.wire import AgentCall, Amount, Pool

Origin = Literal["declared", "search", "manual"]
WRITTEN = "written"  # In place of a digest, for a file that the code writes too, such as a cache or a log.


class Definition(Struct):
    """The Experiment and its Judges, as a run saw them."""

    spec: dict[str, Any]
    judges: dict[str, dict[str, Any]] = {}
    calibrations: dict[str, Calibration] = {}


class Conclusion(Struct):
    """How a prompt optimizer ended."""

    search: str  # A digest of the search that it ran, so that an edit starts it again.
    choice: str | None
    why: str
    ledger: list[AgentCall] = []


class RunStatus(Struct, omit_defaults=True):
    """What has happened to a run, beyond its results."""

    failure: tuple[str, str] | None = None  # A reason and a message.
    superseded: bool = False
    exhausted: str | None = None  # A digest of the budget that ran out.
    quota_stall: tuple[str, str] | None = None  # Why a SpendQuota holds it back: a reason and a message.
    quota_need: Amount | None = None  # The worst case of the call that had no room.
    needed: Amount | None = None  # The room that the next call then needed.
    seconds: float = 0.0  # With a runner at work.
    conclusion: Conclusion | None = None
    loosened: bool = False  # An override loosened its gate or cut its cases, so it is never `lastPassed`.
    passed_before: bool = False  # An earlier run of its Experiment passed, whether or not the store still has it.
    revisions: dict[str, str] = {}  # In a cluster: which release answered at each Service that its variants call.
    tuned: int = 0  # How many of its first cases an earlier search, or a worked example, keeps out of the holdout.
    epoch_began: float = 0.0  # When the first run of its epoch was made.
    order: str | None = None  # What its cases were shuffled by, if its gate may stop early.
    order_from: tuple[int, float] | None = None  # The number and time of the earlier run whose order it keeps.
    look: int = 0  # How many cases the look has that such a gate has reached.
    continued: int = 0  # How many of its results were there when it last went on after a stop.
    scoring_reads: dict[str, str] = {}  # As in a Provenance, for the code of its checks.
    skipped: dict[str, int] = {}  # Live requests that were not captured while it asked, by reason.
    earlier_requests: int = 0  # How many of its cases were captured before it began.


class RunSummary(Struct):
    """A run, without its large parts."""

    id: int
    experiment_id: int
    namespace: str
    name: str
    number: int
    tags: list[str]
    created_at: float
    ended_at: float | None
    phase: str
    verdict: str | None
    repeats: int
    status: RunStatus


class RunRecord(RunSummary):
    fingerprint: str
    triggers: dict[str, str]
    epoch: int  # The number of the last run that measured afresh. Nothing older is reused.
    definition: Definition
    snapshot: Snapshot | None


class Provenance(Struct, omit_defaults=True):
    """What a Trial's outputs really came from, beyond what its variant says."""

    reads: dict[str, str] = {}  # A digest of each file of the project that its code read, and of each address.
    models: dict[str, float] = {}  # The id of each model that answered it, and when one last did.
    prices: str = ""  # A digest of the prices that its variant set.
    oldest_reused: float | None = None  # When the oldest output that it reused was made.
    untraced: bool = False  # From format 0001, which stored a cost or a trajectory that it had not seen as none.


class TrialRecord(Struct, kw_only=True):
    id: int = 0
    number: int
    name: str
    variant: str
    params: dict[str, Any]
    origin: Origin
    point: str  # A digest of the resolved variant. No run has the same point twice.
    key: str | None = None  # Trials with the same key share outputs. None if it shares with none.
    source: int | None = None  # For `recorded.run`: the earlier Trial whose outputs it shows.
    target: int = 0  # How many cases, from the first on, it is to finish.
    stop: bool = False
    failure: str | None = None
    parent: str | None = None
    reason: str = ""  # Why a prompt optimizer proposed it.
    provenance: Provenance = field(default_factory=Provenance)


class Lease(Struct):
    """What one runner process holds and has spent. A run's spend is the sum over its leases."""

    worker: str
    owner: str
    pool: Pool
    sequence: int = 0
    tasks: set[tuple[int, int]] = set()
    spent: Usage = field(default_factory=Usage)
    ceiling: Amount = Amount()
    concurrency: int = 0
    rate_share: float = 0.0
    has_work: bool = False  # It has work, or would have with a share of the limits.
    live: bool = True

    @property
    def charged(self) -> Amount:
        """The most that it can have spent. If it lapsed, nobody will ever say that it was less."""
        return self.ceiling.at_least(Amount.of(self.spent))
