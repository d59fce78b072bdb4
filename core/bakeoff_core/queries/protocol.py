"""What a reader may ask, and what it hears back. Every answer is paged or bounded.

A `run` is a reference: "" for the latest, or a name, a name's prefix, a tag, NAME@NUMBER, NAME@TAG or *@TAG.
"""

import re
from typing import Annotated, Any, ClassVar, Literal, Protocol, TypeVar, Union

from msgspec import Meta, Struct, field

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case, HumanLabel, Output
from bakeoff_core.records.stored import Definition, RunSummary
from bakeoff_core.records.wire import Answerable

MOST_ROWS = 1000
MOST_LINEUP_RESULTS = 100_000
MOST_LINEUP_TRIALS = 10
MOST_SLOTS = 5000
EMPTY_IMAGE = "data:image/png;base64,="

R = TypeVar("R")
Limit = Annotated[int, Meta(ge=1, le=MOST_ROWS)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Names = Annotated[list[str], Meta(max_length=MOST_LINEUP_TRIALS)]


class NoRuns(InvalidInput):
    """Nothing has been run yet."""


class NoSuchRun(InvalidInput):
    """No run ever had that name, number or tag."""


class RunPruned(InvalidInput):
    """The run existed, and has been removed."""


ERRORS = {kind.__name__: kind for kind in (NoRuns, NoSuchRun, RunPruned)}  # Those that keep their type from a cluster.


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
    low: float | None = None  # The interval of `mean`.
    high: float | None = None
    description: str = ""
    reason: str = ""  # These four are the scorecard's.
    message: str = ""
    done: int = 0
    planned: int = 0
    scored: int = 0  # The cases that `mean` rests on.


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


class Obstacle(Struct):
    """What an Experiment's status says keeps it from going on, such as a missing Secret. Only a cluster has these."""

    reason: str
    message: str
    stalled: bool  # Otherwise it still waits for this to pass.


class ExperimentBrief(Struct):
    name: str
    runs: int = 0
    latest: Listed | None = None  # None if an obstacle has kept it from its first run.
    decided: RunSummary | None = None  # The last run that has a verdict.
    obstacle: Obstacle | None = None
    means: list[float] = []  # The best Trial's, in up to 20 finished runs that rank as the latest does. Oldest first.


class ListExperiments(Query[list[ExperimentBrief]]):
    """The one that ran last comes first."""

    offset: Count = 0
    limit: Limit = 200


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
    budget: dict[str, Any] = {}  # usd, calls, tokens and time, or None. `run.status.seconds` counts against the last.
    obstacle: Obstacle | None = None
    expired: int = 0  # As in a CasePage.


class Show(Query[Shown]):
    """Of a run that is under way, it gives the figures of this moment. Asking again costs only the new results."""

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
    questions: dict[str, str] = {}  # What each metric that has a Judge asks it.
    pairwise: list[str] = []  # Those of them that compare with the baseline.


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


class ChooseLineup(Query[Lineup]):
    """What is most worth seeing side by side: the worst slots, and those on which Trials differ most, by turns."""

    run: str
    metric: str
    trials: Filter = Filter()


class LineResult(Struct, array_like=True):
    """One result, as in a Row."""

    output: Output | None
    missing: str | None
    measures: dict[str, float | None]
    reasons: dict[str, str]


class Line(Struct, array_like=True):
    """One case at one repeat, with each Trial's result."""

    case: Case
    slot: int
    results: list[LineResult | None]


class ReadLines(Query[list[Line | None]]):
    """A line for each of the first slots, or None where the case is gone. Ask again for the rest."""

    run: str
    trials: Names
    slots: Annotated[list[Count], Meta(max_length=MOST_SLOTS)]
    largest_image: Count  # In characters. A case's image that is larger comes as EMPTY_IMAGE.


Only = Literal["all", "failing", "passing", "errors", "fixed", "broke", "differing"]


class Between(Struct):
    """The results whose value of a metric or measure is within these bounds, or on one."""

    metric: str
    low: float | None = None
    high: float | None = None


class CasePage(Struct):
    run: RunSummary
    trials: list[str]  # Whose results each line has, in order.
    focus: str | None
    against: str | None
    metric: str
    total: int  # The lines that match, on all pages.
    counts: dict[str, int]  # What `total` would be with each value of `only` that applies.
    lines: list[Line]  # Nothing in them is cut. Large ones make a page shorter, so go on from `offset + len(lines)`.
    slices: dict[str, dict[str, int]]  # For each column of `dataset.slices`: the cases of its 50 commonest values.
    expired: int = 0  # The text of every slot below this has been deleted, as `dataset.traffic.keep` asks.
    rule: str = ""  # The query's rule, in words.


class Browse(Query[CasePage]):
    """A page of a run's cases, with Trials side by side. A line must pass every filter, on the result of `focus`.

    There is a line for each repeat. A case that was fixed or broke has just one, for its repeat that moved most, so
    that their number is the scorecard's.
    """

    run: str = ""
    focus: str | None = None  # Default: the gate's candidate, or the best Trial that is not the baseline.
    against: str | None = None  # What "fixed" and "broke" compare with. Default: the baseline.
    trials: Names = field(default_factory=list)  # Default: those two, then the best, to 4.
    metric: str | None = None  # Default: the one that ranks, unless that is a measure; then `score`.
    only: Only = "all"
    between: Annotated[list[Between], Meta(max_length=20)] = field(default_factory=list)
    slices: dict[str, str] = field(default_factory=dict)  # Values by column.
    class_: str | None = None  # Cases that have this class or were given it. With `predicted`, those that have it.
    predicted: str | None = None  # A class, or the scorecard's UNCLASSED.
    rule: str | None = None  # Its number from 1, or a part of its words.
    counted: bool = False  # Only the cases that the figures of `focus` rest on: its split, or up to an early verdict.
    words: Annotated[str, Meta(max_length=1000)] = ""  # As `search_terms` reads them. Each must be in the line's text.
    order: Literal["worst", "best", "differing", "dataset"] = "worst"  # The worst of a measure is its highest.
    offset: Count = 0
    limit: Limit = 25
    largest_image: Count = 2**18  # As in ReadLines.


def search_terms(words: str) -> list[str]:
    """Each word, or "phrase in quotes", in lower case."""
    terms = (phrase or word for phrase, word in re.findall(r'"([^"]+)"(?!\S)|(\S+)', words.lower()))
    return list(dict.fromkeys(terms))


class Matches(Struct):
    total: int  # In the whole run.
    slots: list[int]  # Those of the given ones that match, in order.
    trials: list[str]  # As in a CasePage.


class MatchSlots(Query[list[Matches]]):
    """What each query would find among some slots, for a page that holds only those. Their paging is not used."""

    run: str
    queries: Annotated[list[Browse], Meta(max_length=MOST_ROWS)]
    slots: Annotated[list[Count], Meta(max_length=MOST_LINEUP_RESULTS)]


class WholeCase(Struct):
    run: RunSummary
    trials: list[str]
    others: list[str]  # The run's other Trials, best first.
    lines: list[Line]  # One for each repeat, from `repeat` on. Large ones make the list shorter.
    expected: str | None
    expired: bool = False


class ReadCase(Query[WholeCase]):
    """One case with nothing cut: its images, and each output's trajectory, calls and reasons."""

    run: str
    case: str  # Its id.
    trials: Names = field(default_factory=list)  # Default: as in Browse, but up to 10.
    repeat: Count = 0
    slot: Count | None = None  # Where it was seen, if that is known. It saves looking through every id.


class Dispute(Struct):
    row: Row  # With the Judge's value in `measures`, and its reason in `reasons`. `baseline` is set if it is pairwise.
    label: float  # The person's, on the same scale.


class Disputes(Struct):
    compared: int  # Labels of outputs that this run has, and that the Judge scored.
    total: int  # Those on which the two differ.
    disputes: list[Dispute]  # The widest gaps first.


class ReadDisputes(Query[Disputes]):
    """Where a Judge and people disagree: by the labels that the run was calibrated with, and by these newer ones."""

    run: str
    metric: str
    labels: list[HumanLabel] = field(default_factory=list)
    offset: Count = 0
    limit: Limit = 25


class ReadDefinition(Query[Definition]):
    """A run's spec and its Judges' specs, with no calibrations and no runner settings."""

    run: str


class Change(Struct):
    part: str  # prompt, settings, code, data, metrics or judge
    path: str
    before: Any
    after: Any


class TrialFigure(Struct, rename="camel"):
    """One Trial in one run."""

    name: str
    variant: str
    role: str
    phase: str
    cases: int
    mean: float | None  # Of the history's metric. What is None was not measured.
    low: float | None
    high: float | None
    cost: float | None  # Means for a case.
    latency: float | None
    changes: list[Change]  # Since the last run that had it, or else since its variant's best Trial then.
    is_new: bool  # The run before had no Trial of its variant.


class PastRun(Struct):
    run: RunSummary
    best: str | None
    baseline: str | None
    usd: float | None
    changes: list[Change]  # To the data, metrics and Judges since the run before. Figures across them are not alike.
    trials: list[TrialFigure]  # Best first, and at most 20. Of a search, only the best Trial of each variant.
    candidate: str | None = None  # The Trial that its gate judged.


class RunHistory(Struct):
    name: str
    metric: str
    metrics: list[str]  # All that these runs have.
    runs: list[PastRun]  # Newest first.
    more: bool


class ReadHistory(Query[RunHistory]):
    name: str  # An Experiment's, or its start.
    trials: Filter = Filter()
    metric: str | None = None  # Default: the one that ranks the latest run.
    offset: Count = 0
    limit: Limit = 30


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
    on_holdout: bool = False  # Whether the cases of their search are left out.
    direction: int | None = 1  # Of `metric`. None if nobody said which way is better: then `broke` counts the rises.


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
