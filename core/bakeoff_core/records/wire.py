"""The runner API: what a runner says to the coordinator, and what it hears back.

The same messages travel in process, over HTTP and through a Ray driver. Each is safe to send twice.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Generic, Literal, NamedTuple, Protocol, Self, TypeVar, get_args
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from bakeoff_core.records.evidence import Calibration, Case, Output, Result, Snapshot, Usage

# A lease lapses this long after its runner was last heard from.
LEASE_SECONDS = 30.0
# A share of a ClusterModel's limits ends this long after the report that asked for it.
SHARE_SECONDS = 5.0
LATENCY_BOUNDS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0, 120.0)
MOST_TARGETS = 20
MOST_RECALLED = 100
MOST_PROCESSES = 8  # Of one runner, for python Trials. Each Trial has its own.

CallOutcome = Literal["ok", "throttled", "timeout", "unavailable", "rejected", "cancelled"]
Role = Literal["evaluate", "produce", "score", "optimize"]
R = TypeVar("R")


class Pool(NamedTuple):
    """The runners that do one kind of work: one Job, in a cluster.

    `evaluate` produces and scores, for one variant or (locally) for any. A variant with its own image has a `produce`
    pool, and the one `score` pool scores for it. `optimize` runs a prompt optimizer.
    """

    role: Role
    variant: str | None = None

    def stored_key(self, key: str) -> str:
        """Of a cached answer. A variant's own image has keys apart, so it can neither read nor forge a verdict."""
        return f"{self.variant}/{key}" if self.role == "produce" else key


class Caller(NamedTuple):
    """Who sent a message. The transport establishes this; a message never says it."""

    run: int  # The run's id in the store.
    pool: Pool
    owner: str  # The pod's UID, or the local process.


class Refused(Exception):
    """The caller may not send this, or its run is over. Sending it again does not help."""


class Amount(Struct, frozen=True, array_like=True):
    """A quantity of what a budget caps."""

    usd: float = 0.0
    calls: float = 0.0
    tokens: float = 0.0

    @classmethod
    def of(cls, usage: Usage) -> Self:
        return cls(usage.usd, usage.calls, usage.tokens)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.usd + other.usd, self.calls + other.calls, self.tokens + other.tokens)

    def __sub__(self, other: "Amount") -> "Amount":
        return self + other * -1

    def __mul__(self, factor: float) -> "Amount":
        return Amount(self.usd * factor, self.calls * factor, self.tokens * factor)

    def within(self, other: "Amount", dimensions: Iterable[str]) -> bool:
        # A billionth of a cent absorbs the rounding of sums.
        return all(getattr(self, name) <= getattr(other, name) + 1e-11 for name in dimensions)

    def capped_by(self, other: "Amount") -> "Amount":
        return Amount(min(self.usd, other.usd), min(self.calls, other.calls), min(self.tokens, other.tokens))

    def at_least(self, other: "Amount") -> "Amount":
        return Amount(max(self.usd, other.usd), max(self.calls, other.calls), max(self.tokens, other.tokens))


class Answerable(Struct, Generic[R], tag=True, omit_defaults=True):
    """A message whose answer has the type R."""

    @property
    def answer(self) -> Any:
        return get_args(vars(type(self))["__orig_bases__"][0])[0]


class Request(Answerable[R]):
    """A message from a runner."""


class Link(Protocol):
    """A runner's way to the coordinator."""

    async def send(self, request: Request[R], /) -> R: ...


class Assignment(Struct):
    """What a runner needs to know about its run."""

    namespace: str
    experiment: str
    run: int
    pool: Pool
    spec: dict[str, Any]  # An ExperimentSpec. Inline cases are left out, except for the runner that loads.
    judges: dict[str, dict[str, Any]] = {}  # JudgeSpecs by name.
    calibrations: dict[str, Calibration] = {}
    snapshot: Snapshot | None = None  # Until there is one, the runner loads if told to, or else asks again.
    load: bool = False
    done: bool = False  # The run has stopped, so there is nothing to wait for.
    reads: dict[str, dict[str, str]] = {}  # What this run and earlier ones have read, each set under its digest.


class Hello(Request[Assignment]):
    """A runner's first message."""


class AddCases(Request[None]):
    """Part of the dataset. Nobody sees it before FinishLoad."""

    start: int
    cases: list[Case]


class FinishLoad(Request[None]):
    snapshot: Snapshot


class Fail(Request[None]):
    """Something that no retry mends: a wrong key, an unknown column."""

    reason: str
    message: str
    trial: int | None = None  # None if it concerns the whole run.


class Task(Struct, omit_defaults=True):
    """Produce and score one (Trial, case, repeat)."""

    trial: int
    slot: int
    case: Case
    output: Output | None = None  # Only score this.
    reused: bool = False
    baseline: Output | None = None  # For pairwise questions.


class TrialBrief(Struct):
    """What to run for a Trial."""

    name: str
    variant: dict[str, Any]  # Resolved.
    is_baseline: bool = False
    examples: list[Case] = []  # The cases that `chat.examples` names.


class Funds(Struct):
    """A runner's side of its allowance. All but `need` are totals since it started."""

    spent: Usage = field(default_factory=Usage)
    committed: Amount = Amount()  # Spent, and the worst case of calls in flight.
    keeps: Amount = Amount()  # The ceiling that it goes on using until it hears back.
    wanted: Amount = Amount()  # The ceiling that it would like.
    need: Amount | None = None  # The worst case of the next call, if that has to wait.


_BUCKETS = len(LATENCY_BOUNDS) + 1


class Calls(Struct):
    """Totals of the attempts to reach one model or service."""

    outcomes: dict[CallOutcome, int] = {}
    # Those that were answered: how many fell under each of LATENCY_BOUNDS and no lower one, and then the rest.
    latencies: Annotated[list[int], Meta(min_length=_BUCKETS, max_length=_BUCKETS)] = field(
        default_factory=lambda: [0] * _BUCKETS
    )
    seconds: float = 0.0


def calls_to(totals: dict[str, Calls], target: str) -> Calls:
    """Its entry. A target becomes a label in Prometheus, so all those past MOST_TARGETS share one."""
    target = target[:100]
    if target not in totals and len(totals) >= MOST_TARGETS:
        target = "other"
    return totals.get(target) or totals.setdefault(target, Calls())


class SharedModel(Struct, frozen=True):
    """A ClusterModel. Its price and limits hold for every call to its address, however that names the model."""

    name: str
    address: tuple[str, str]
    price: tuple[float, float] | None = None  # Dollars for a million tokens of input, and of output.
    concurrency: int = 0  # 0 is no limit.
    rate: float = 0.0  # Requests a second.


def address_of(model: str, base_url: str | None) -> tuple[str, str]:
    """The host, or "" for the provider's own, and the model's name without any prefix."""
    return urlsplit(base_url).netloc.rpartition("@")[2] if base_url else "", model.rpartition("/")[2]


class SharedModels(Struct):
    version: str = ""
    models: list[SharedModel] = []


class Share(Struct, frozen=True, array_like=True):
    """A part of a ClusterModel's limits."""

    concurrency: Annotated[int, Meta(ge=0)] = 0
    rate: Annotated[float, Meta(ge=0)] = 0.0


class Demand(Struct, array_like=True):
    wants: Share
    holds: Share


class Grant(Struct, omit_defaults=True):
    tasks: list[Task] = []
    trials: dict[int, TrialBrief] = {}  # For each Trial among the tasks.
    cancel: list[int] = []  # Trials whose tasks should be dropped.
    concurrency: int = 0  # This runner's share of the limits.
    requests_per_minute: float | None = None
    case_timeout: float = 120.0
    pause: float = 0.0  # Seconds for which to send no request, after any runner was throttled.
    capped: list[str] = []  # Which of usd, calls and tokens have a cap.
    ceiling: Amount | None = None  # The most that it may have spent in all. None with no cap.
    exhausted: bool = False  # No allowance will come: give up the calls that wait for one.
    busy: bool = False  # Some runner of this pool holds a task.
    done: bool = False  # No more work will come for this pool.
    quota_caps: list[str] = []  # Those of `capped` that a SpendQuota caps. With any, list prices win.
    models: SharedModels | None = None  # None if the runner has their version.
    shares: dict[str, Share] = {}  # By ClusterModel.


class Report(Request[Grant]):
    """Posts results, renews the lease, and asks for more work and allowance."""

    worker: str  # Unique to one runner process.
    sequence: int
    results: list[Result] = []
    memos: dict[str, Any] = {}
    holding: list[tuple[int, int]] = []  # The (trial, slot) of each task that it has and is not posting now.
    running: int = 0
    prefetch: int = 0  # How many tasks it would like to hold beyond its concurrency, so as never to wait for more.
    funds: Funds = field(default_factory=Funds)
    throttled: float = 0.0  # Seconds that a 429 asked for.
    calls: Annotated[dict[str, Calls], Meta(max_length=MOST_TARGETS + 1)] = {}  # By target, since it started.
    outdated: list[str] = []  # Those of its Assignment's `reads` that are no longer so where it runs.
    scoring_reads: dict[str, str] = {}  # The project's files that the code of checks has read.
    leaving: bool = False
    actors: int = 1  # How many actors its Ray driver runs, so that the first to ask leaves the others their part.
    lost: bool = False  # From the driver of an actor that died: its lease lapses now.
    spent_on: Annotated[dict[str, Amount], Meta(max_length=MOST_TARGETS)] = {}  # Parts of `funds.spent`, by target.
    models_version: str = ""
    demands: dict[str, Demand] = {}  # By ClusterModel, for those that it has lately called.


class Recall(Request[dict[str, Any]]):
    """Those of these memos that a runner of this Experiment posted: paid verdicts, embeddings or proposals."""

    keys: Annotated[list[str], Meta(max_length=MOST_RECALLED)]


class SearchCases(Request[list[Case]]):
    """For a prompt optimizer: the search's cases from a position on. It never reaches the holdout."""

    start: int
    count: int


class Feedback(Struct):
    trial: str | None  # None if the run has no room for another Trial.
    results: list[Result] | None = None  # In the order asked for; None until all are in, so ask again.
    failure: str | None = None


class Evaluate(Request[Feedback]):
    """For a prompt optimizer: evaluate these parameters on the cases at these positions. They become a Trial."""

    params: dict[str, Any]
    positions: list[int]
    parent: str | None = None
    reason: str = ""


class AgentCall(Struct, omit_defaults=True):
    """One line of an agent's ledger. It holds no case text."""

    id: str
    trial: str | None = None
    cases: int = 0
    score: float | None = None
    refused: str | None = None


class Conclude(Request[None]):
    """A prompt optimizer has finished. Its choice must be a Trial that it evaluated."""

    choice: str | None
    why: str
    ledger: list[AgentCall] = []


AnyRequest = Hello | AddCases | FinishLoad | Fail | Report | Recall | SearchCases | Evaluate | Conclude
