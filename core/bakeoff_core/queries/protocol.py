"""What a reader may ask, and what it hears back. Every answer is paged or bounded.

A `run` is a reference: "" for the latest, or a name, a name's prefix, a tag, NAME@NUMBER, NAME@TAG or *@TAG.
"""

from typing import Annotated, Any, ClassVar, Literal, Protocol, TypeVar, Union

from msgspec import Meta, Struct, field

from bakeoff_core.records.evidence import Case, Output
from bakeoff_core.records.stored import RunSummary
from bakeoff_core.records.wire import Answerable

MOST_ROWS = 1000
MOST_LINEUP_RESULTS = 100_000
MOST_LINEUP_TRIALS = 10
MOST_SLOTS = 5000
EMPTY_IMAGE = "data:image/png;base64,="

R = TypeVar("R")
Limit = Annotated[int, Meta(ge=1, le=MOST_ROWS)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]


class Query(Answerable[R]):
    """A question about stored runs."""

    writes: ClassVar[bool] = False  # Whether it takes more than the right to read.


class Reader(Protocol):
    """Answers queries, from the local store or a cluster's."""

    def ask(self, query: Query[R], /) -> R: ...


class Filter(Struct, frozen=True, omit_defaults=True):
    """Which Trials."""

    variant: str | None = None  # A variant's name, or a Trial's.
    model: str | None = None  # A part of a model's name.

    def __bool__(self) -> bool:
        return self.variant is not None or self.model is not None


class Listed(Struct):
    run: RunSummary
    best: str | None = None  # Among the Trials that the filter chooses.
    metric: str | None = None
    mean: float | None = None
    cases: int = 0
    usd: float | None = 0


class Listing(Struct):
    runs: list[Listed]
    more: bool


class ListRuns(Query[Listing]):
    """Newest first."""

    prefix: str = ""
    tag: str | None = None
    trials: Filter = Filter()
    offset: Count = 0
    limit: Limit = 20


class Proposals(Struct):
    """What a prompt optimizer said and chose. It may quote cases, so no scorecard holds it."""

    reasons: dict[str, str] = {}  # By Trial.
    cases: list[Case] = []  # The winner's first worked examples.
    all_examples: int = 0


class Shown(Struct):
    run: RunSummary
    scorecard: str  # As JSON.
    trials: list[str] | None  # Those that match, given a filter.
    proposals: Proposals | None = None


class Show(Query[Shown]):
    run: str = ""
    trials: Filter = Filter()


class Winner(Struct):
    variant: dict[str, Any]
    examples: list[tuple[Case, Any]]  # Those that `chat.examples` names, each with its answer.
    prompt: str | None  # The text of its `promptFile`, if the run kept that.
    has_images: bool


class Best(Query[Winner]):
    """The winner, or the best of the Trials that a filter chooses."""

    run: str = ""
    trials: Filter = Filter()


class Outline(Struct):
    run: RunSummary
    columns: list[str]
    metrics: list[str]  # Without the reserved ones.
    expected: str | None
    baseline: str | None
    judges: dict[str, list[dict[str, Any]]] = {}  # For each, a QuestionAgreement for each question that has labels.
    classifications: list[str] = []  # The metrics that have classes.
    measures: list[str] = []  # Those that variants reported themselves.


class Describe(Query[Outline]):
    """The shape of a run's rows."""

    run: str = ""


class Row(Struct, omit_defaults=True):
    """One (Trial, case, repeat), with its case."""

    trial: str
    variant: str
    case: Case
    slot: int
    repeat: int
    output: Output | None
    missing: str | None
    measures: dict[str, float | None]
    reasons: dict[str, str]
    baseline: Output | None = None  # Only for ReadSample.
    predicted: dict[str, str] = {}  # Only for ReadResults: the class that it named, by metric.


class Rows(Struct):
    run: RunSummary
    trials: list[str]
    total: int  # That match, on all pages.
    rows: list[Row]
    why: str = ""  # Why these are shown, where the query left that open.


class Worst(Query[Rows]):
    """Errors, then missing results, then the worst values.

    With nothing chosen, of a Trial that changed since the run before, or else of the gate's candidate or the best.
    """

    run: str = ""
    trials: Filter = Filter()
    metric: str | None = None
    only: Literal["all", "failing", "errors"] = "all"
    case: str | None = None  # The start of an id.
    offset: Count = 0
    limit: Limit = 10
    slices: dict[str, str] = field(default_factory=dict)  # Values by column.
    class_: str | None = None
    rule: str | None = None  # Its number, or a part of its words.


class ReadSample(Query[Rows], tag="Sample"):
    """One Trial's outputs at repeat 0 that a metric applies to, in a random order that is the same each time."""

    run: str
    metric: str
    trials: Filter = Filter()
    pairwise: bool = False
    offset: Count = 0
    limit: Limit = 100


class ReadResults(Query[list[Row]], tag="Results"):
    """Every result, in order. Ask again from past the last row, until none comes."""

    run: str
    trials: Filter = Filter()
    after: tuple[str, Count] | None = None  # A Trial's name, and a slot.
    limit: Limit = MOST_ROWS


class ReadCases(Query[list[Case]], tag="Dataset"):
    """A run's cases, in order."""

    run: str
    offset: Count = 0
    limit: Limit = MOST_ROWS


class Lineup(Struct):
    trials: list[str]  # The baseline first, then the gate's candidate or the best, then the others by rank.
    all_trials: int
    slots: list[int]
    all_slots: int
    # If the first Trial is the baseline, then for each other one: a slot for each case that it "fixed" or "broke".
    changes: list[dict[str, list[int]]] = []


class ChooseLineup(Query[Lineup]):
    """What is most worth seeing side by side: the worst slots, and those on which Trials differ most, by turns."""

    run: str
    metric: str
    trials: Filter = Filter()


class Evidence(Struct, array_like=True):
    """One result, as in a Row."""

    output: Output | None
    missing: str | None
    measures: dict[str, float | None]
    reasons: dict[str, str]


class Line(Struct, array_like=True):
    """One case at one repeat, with each Trial's result."""

    case: Case
    slot: int
    results: list[Evidence | None]


class ReadLines(Query[list[Line | None]]):
    """A line for each of the first slots, or None where the case is gone. Ask again for the rest."""

    run: str
    trials: Annotated[list[str], Meta(max_length=MOST_LINEUP_TRIALS)]
    slots: Annotated[list[Count], Meta(max_length=MOST_SLOTS)]
    largest_image: Count  # In characters. A case's image that is larger comes as EMPTY_IMAGE.


class Change(Struct):
    part: str  # prompt, settings, code, data, metrics or judge
    path: str
    before: Any
    after: Any


class MetricChange(Struct):
    name: str
    before: float  # Means on the cases that both have.
    after: float
    difference: dict[str, Any]  # A scorecard's Difference.


class ClassChange(Struct):
    metric: str
    name: str
    before: float  # Its F1, on the cases that both have.
    after: float


class CaseChange(Struct):
    before: Row
    after: Row


class Pair(Struct):
    """Two Trials, on the cases that both have."""

    before: str
    after: str
    metric: str  # What says whether a case was fixed or broke.
    cases: int = 0
    fixed: int = 0
    broke: int = 0
    lost: int = 0  # Cases that had a result, and now are missing.
    gone: int = 0  # Cases that had a result, and that the dataset no longer has, or the metric no longer applies to.
    times_apart: tuple[float, float] | None = None  # Mean latencies that were not measured together.
    measures: list[str] = []  # Which of `metrics` the variants reported themselves.
    changes: list[Change] = []
    same: list[str] = []
    metrics: list[MetricChange] = []
    classes: list[ClassChange] = []  # Those that moved furthest.
    fixed_cases: list[CaseChange] = []
    broken_cases: list[CaseChange] = []


class Comparison(Struct):
    before: RunSummary
    after: RunSummary
    expected: str | None
    changes: list[Change]  # To what all Trials share.
    same: list[str]
    added: list[str]
    removed: list[str]
    pairs: list[Pair]  # The first few, with those that got worse first.
    compared: int  # How many pairs have cases in common.
    regressed: int  # How many pairs have a case that broke or was lost.
    thinned: int = 0  # How many pairs have over a fifth of their earlier cases gone.
    stopped_early: list[str] = []  # The runs whose gates left cases out, if few are then on both sides.


class Compare(Query[Comparison]):
    """Each side is a run, RUN/TRIAL, or a Trial of the latest run. With a side left out, it is the latest run."""

    before: str = ""
    after: str = ""
    trials: Filter = Filter()
    metric: str | None = None
    limit: Annotated[int, Meta(ge=0, le=MOST_ROWS)] = 3  # Of fixed cases, and of broken ones, in each pair.


class Prune(Query[list[RunSummary]]):
    """Removes old runs, and gives them."""

    writes: ClassVar[bool] = True

    name: str | None = None
    older_than: Annotated[float, Meta(ge=0)] | None = None
    keep: Count | None = None
    everything: bool = False
    dry_run: bool = False


AnyQuery: Any = Union[*Query.__subclasses__()]
