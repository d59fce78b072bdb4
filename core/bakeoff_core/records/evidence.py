"""The records that runners make and the store keeps. There are millions, so they are msgspec structs."""

from typing import Any

from msgspec import Struct, field

CLASS_OF = "\tclass of "  # Before a metric's name, where a case's true class is stored among its slices.


class Case(Struct, omit_defaults=True):
    """One row of a dataset."""

    id: str
    key: str  # A digest of the inputs, with equal rows numbered. An output is reused for the same key.
    inputs: dict[str, Any]  # All that a variant may see. An image is a data URI.
    hidden: dict[str, Any] = {}  # `expected`, and the columns that a metric or `recorded` names.
    group: str | None = None
    slices: dict[str, str] = {}
    classes: dict[str, str] = {}  # Its true class, under each `classification` metric that applies to it.

    @property
    def strata(self) -> dict[str, str]:
        return self.slices | {CLASS_OF + metric: name for metric, name in self.classes.items()}

    @property
    def columns(self) -> dict[str, Any]:
        return self.inputs | self.hidden


class Snapshot(Struct):
    """What loading found. Its cases are in one seeded order, with each group's rows together."""

    digest: str
    size: int
    columns: list[str] = []
    files: dict[str, str] = {}  # A digest for each of `Variant.reads` that could be found.
    redirected: list[str] = []  # Providers that the environment points at another endpoint, as OPENAI_BASE_URL does.
    case_bytes: int = 0  # Their mean size as JSON, if that is known.
    majority: Any = None  # The commonest `expected`.
    prompts: dict[str, str] = {}  # The text of each `promptFile`, as neither `diff` nor an optimizer has the files.
    withheld: list[str] = []  # Inputs that the zeroShot anchor does not print, as they may give the answer away.
    classes: dict[str, list[str]] = {}  # Those of each `classification` metric.


class Usage(Struct, omit_defaults=True):
    """What some calls used."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    unpriced: int = 0  # Calls whose price or token count is unknown, and so are not in `usd`.
    # The part of the above that was only reserved, for calls whose usage never came. A budget must allow for it.
    reserved: "Usage | None" = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.usd

    def add(self, other: "Usage") -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.usd += other.usd
        self.unpriced += other.unpriced
        if other.reserved:
            earlier, self.reserved = self.reserved, Usage()
            self.reserved.add(earlier or Usage())
            self.reserved.add(other.reserved)

    @classmethod
    def only_reserved(cls, calls: int, tokens: int, usd: float) -> "Usage":
        return cls(calls, 0, tokens, usd, reserved=cls(calls, 0, tokens, usd))

    def __neg__(self) -> "Usage":
        return Usage(-self.calls, -self.input_tokens, -self.output_tokens, -self.usd, -self.unpriced)


class ModelCall(Struct, omit_defaults=True):
    """One answered call to a model."""

    model: str
    usage: Usage
    seconds: float | None = None  # None if its reply was reused.
    reused: bool = False
    asked_for: str = ""  # The model that the app named, if `rewrite` changed it.
    tools: list[str] = []  # The names of those that its reply called.


class Output(Struct, omit_defaults=True):
    """What a variant gave for one case."""

    value: Any = None
    error: str | None = None  # The variant's own fault. It scores 0, and is never reused.
    usage: Usage = field(default_factory=Usage)
    latency: float | None = None  # Seconds, without waits for limits and retries. None if it was never measured.
    trajectory: list[dict[str, Any]] = []  # Chat-completions messages, each with an optional "agent".
    truncated: bool = False
    # Why its "trajectory", "latency", "tokens" or "cost" is not known, each as one of the constants in `notes`.
    unknown: dict[str, str] = {}
    models: list[str] = []  # The ids that the replies gave for the models that answered.
    made_in: int | None = None  # The number of the run that produced it. Format 0001 did not keep this.
    made_at: float | None = None
    by_model: dict[str, Usage] = {}  # The part of `usage` that each model counted, unless one model counted it all.
    reads: dict[str, str] = {}  # News for its Trial's Provenance. It is not stored with the output.
    thinking: str = ""  # What its models thought before they answered. It is shown, and never scored.
    calls: list[ModelCall] = []  # Those of our own client, then seen ones, each in the order of their replies.
    measures: dict[str, float] = {}  # The variant's own, such as firstToken.
    conversation: list[dict[str, Any]] = []  # With a simulated user: its messages and the replies, ending with `value`.
    notes: dict[str, str] = {}  # On its calls to models, such as ASKED.

    @property
    def replies(self) -> list[Any]:
        return [said["content"] for said in self.conversation if said["role"] == "assistant"] or [self.value]

    @property
    def whole(self) -> Any:
        """All that it said. Two conversations may differ, and still end in the same words."""
        return self.conversation or self.value


class Score(Struct, array_like=True, omit_defaults=True):
    """One metric of one output: 0..1, or None where a fault left it missing, with the cause as the reason."""

    value: float | None
    reason: str = ""
    note: str = ""  # One of the constants in `notes`, for findings to count. It holds no case text.


class Result(Struct, omit_defaults=True):
    """One (Trial, case, repeat)."""

    trial: int
    slot: int  # The case's position, times `repeats`, plus the repeat.
    output: Output | None = None
    missing: str | None = None  # Why there is no output, or no score at all.
    scores: dict[str, Score] | None = None  # None until it is scored. A metric that does not apply is left out.
    reused: bool = False
    outage: bool = False  # What it lacks was lost to a server that could not be reached or turned everyone away.

    @property
    def final(self) -> bool:
        return self.scores is not None or self.missing is not None

    @property
    def notes(self) -> dict[str, str]:
        """By metric or measure."""
        of_scores = {name: score.note for name, score in (self.scores or {}).items() if score.note}
        return self.output.unknown | self.output.notes | of_scores if self.output else of_scores


class HumanLabel(Struct):
    """A person's answer about one output of a random sample, as `bakeoff label` draws it."""

    question: str
    trial: str
    case: str
    output: str  # digest(value), so that a label counts only for the text that was read.
    value: float


class Calibration(Struct):
    """What calibrating a Judge gave."""

    questions: list[dict[str, Any]] = []  # Each a QuestionAgreement.
    examples: dict[str, list[dict[str, Any]]] = {}  # By question: the worked examples that tuning kept.
    labels: list[HumanLabel] = []
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0  # How long it took.
    verdicts: dict[str, Any] = {}  # By a digest of what was asked. They are stored apart, for the next calibration.
