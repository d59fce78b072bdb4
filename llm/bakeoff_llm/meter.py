"""What one case used, and how long it was held up."""

from time import perf_counter

from bakeoff_core.records.evidence import ModelCall, Usage


class Meter:
    """Give one to every call that is made for a case."""

    def __init__(self, repeat: int = 0) -> None:
        self.repeat = repeat  # Which of its case's repeats it is for.
        self.usage = Usage()
        self.calls: list[ModelCall] = []  # Those that an app made through its own SDK.
        self.own_calls: list[ModelCall] = []  # Those that our own client made.
        self.by_model: dict[str, Usage] = {}  # Of the replies that had token counts, by the model's name in the spec.
        self.truncated = False  # Whether a reply stopped at its token limit.
        self.models: set[str] = set()  # The ids that the replies gave.
        # By a model's name: the id that it last gave, and for a stored reply the run that got it.
        self.answered_as: dict[str, tuple[str, int | None]] = {}
        self.thinking: list[str] = []  # Of each reply that had any.
        self.reads: dict[str, str] = {}  # The project's files that its code has read, as in a Provenance.
        self.measures: dict[str, float] = {}  # Named figures of the case, such as firstToken.
        self.unknown: dict[str, str] = {}  # As in an Output.
        self.notes: dict[str, str] = {}  # As in an Output.
        self._started = self._held_since = perf_counter()
        self._waited = 0.0
        self._held = 0

    @property
    def waited(self) -> float:
        """Seconds lost to limits, failed attempts and backoff. Calls that wait together count once."""
        return self._waited + (perf_counter() - self._held_since if self._held else 0.0)

    @property
    def latency(self) -> float:
        """Seconds since it was made, less `waited`."""
        until = self._held_since if self._held else perf_counter()
        return max(until - self._started - self._waited, 0.0)

    def rewind(self, latency: float) -> None:
        """Counts all the time since it showed this latency as a wait."""
        self._waited += self.latency - latency

    def waiting(self) -> "_Wait":
        """The time spent in this block is a wait."""
        return _Wait(self)

    def hold(self, since: float) -> None:
        """A wait began at this `perf_counter` time. It lasts until `release`."""
        if not self._held:
            self._held_since = max(since, self._held_since)
        self._held += 1

    def release(self) -> None:
        self._held -= 1
        if not self._held:
            now = perf_counter()
            self._waited += now - self._held_since
            self._held_since = now


class _Wait:
    """Every call enters one, and a class is quicker than `contextmanager`."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter

    def __enter__(self) -> None:
        self._meter.hold(perf_counter())

    def __exit__(self, *_: object) -> None:
        self._meter.release()
