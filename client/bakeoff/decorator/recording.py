"""Calls as captured cases: the arguments are the columns, and the result is `response`."""

import os
import threading
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import NoneType
from typing import Any

from msgspec import UNSET, Raw

from bakeoff.decorator.branches import Branch
from bakeoff.decorator.copies import Arguments
from bakeoff_core.capture import LocalSink, Recorder, Redactor, captured, conversation_of, operator_from_environment
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.traffic import DEFAULT_KEEP, LARGEST_CASE, BranchColumns
from bakeoff_runners.usercode.types import Result
from bakeoff_runners.usercode.values import encoded, plain

_TAKEN = (*BranchColumns(), "branch", "configs", "conversation")
_MOST_READ = 1_000_000


def column_of(parameter: str) -> str:
    return f"{parameter}_" if parameter in _TAKEN else parameter


class CallRecord:
    """One call. Values are encoded at once, before anyone can change them. `case` does the rest, off this thread."""

    def __init__(self, conversation: str, configs: str, arguments: Arguments, shared: Collection[str]) -> None:
        self.size = 0
        self._conversation, self._configs = conversation, configs
        self._inputs = {name: self._snapshot(value) for name, value in arguments.items() if name not in shared}
        self._branches: list[tuple[str, float, type, Any, Any]] = []

    def note(self, branch: Branch[Any]) -> None:
        """The branch that answered the caller must be noted first."""
        output, usage = branch.output, UNSET
        if isinstance(output, Result):
            output, usage = output.output, self._snapshot(output.usage)
        self._branches.append((branch.id, branch.duration, type(branch.exception), self._snapshot(output), usage))

    def _snapshot(self, value: Any) -> Any:
        """UNSET for what is not JSON data."""
        if type(value) is str:
            self.size += len(value)
            return value
        if isinstance(value, (bytes, bytearray)):
            return UNSET
        try:
            text = encoded(value)
        except Exception:
            return UNSET
        self.size += len(text)
        return Raw(text)

    def case(self) -> Case:
        outcomes: dict[str, Any] = {"configs": self._configs, "branch": self._branches[0][0], "usage": None}
        for place, (id_, latency, raised, response, usage) in enumerate(self._branches):
            columns = BranchColumns.of_shadow(id_) if place else BranchColumns()
            outcomes[columns.response] = None if response is UNSET else response
            outcomes[columns.latency] = latency
            outcomes[columns.error] = None if raised is NoneType else raised.__name__
            if usage is not UNSET:
                outcomes[columns.usage] = usage
        inputs = {column_of(name): value for name, value in self._inputs.items() if value is not UNSET}
        return captured(self._conversation, inputs, outcomes)


class Recording:
    """It starts at the first call of each process, so a server may import the function and then fork."""

    def __init__(
        self, source: str, configs: Mapping[str, Any], shared: Collection[str], group: str | None, redact: Redactor
    ) -> None:
        self._source, self._shared, self.group, self._redact = source, shared, group, redact
        self.configs = digest(_fingerprint(configs))  # Tells calls made before an edit from those made after.
        self.reset()

    def reset(self) -> None:
        self._recorder: Recorder | None = None
        self._lock = threading.Lock()
        self._earlier: Counter[str] = Counter()

    def begin(self, arguments: Arguments) -> CallRecord | None:
        """None if this call is not wanted."""
        recorder = self._recorder or self._start()
        mark = arguments[self.group] if self.group else None
        conversation = conversation_of() if mark is None else conversation_of(str(mark))
        return CallRecord(conversation, self.configs, arguments, self._shared) if recorder.wants(conversation) else None

    def finish(self, record: CallRecord, others: Sequence[Branch[Any]] = ()) -> None:
        for branch in others:
            record.note(branch)
        recorder = self._recorder or self._start()
        if record.size > LARGEST_CASE:
            recorder.drop("too_large")
        else:
            recorder.offer(record.case, record.size)

    def _start(self) -> Recorder:
        with self._lock:
            if self._recorder is None:
                sink = operator_from_environment(self._source) or LocalSink(_store(), self._source, always=True)
                self._recorder = Recorder(sink, self._redact)
            return self._recorder

    def flush(self, timeout: float) -> None:
        with self._lock:
            recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.close(timeout)
            self._earlier += _counts(recorder)

    def counts(self) -> Counter[str]:
        recorder = self._recorder
        return self._earlier + (_counts(recorder) if recorder else Counter())

    def stored(self) -> list[Case]:
        """What the local store holds, oldest first."""
        from bakeoff_core.store import Store, captures

        everything = captures.Subscription(0, "", self._source, 1.0, DEFAULT_KEEP, 0.0, 0.0, _MOST_READ)
        with Store(_store()) as store, store.read() as db:
            return [case for *_, case in captures.waiting(db, everything, time.time(), _MOST_READ, 2**30)]


def _store() -> str | Path:
    return os.environ.get("BAKEOFF_STORE") or Path(".bakeoff").absolute()


def _counts(recorder: Recorder) -> Counter[str]:
    lost = {f"unrecorded.{reason}": count for reason, count in (dict(recorder.skips) | dict(recorder.drops)).items()}
    return Counter(lost | {"recorded": recorder.captured})


def _fingerprint(value: Any) -> Any:
    """JSON data that is the same in every process."""
    if isinstance(value, Mapping):
        return {str(key): _fingerprint(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_fingerprint, value))
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    try:
        return plain(value)
    except Exception:
        return getattr(value, "__qualname__", type(value).__qualname__)
