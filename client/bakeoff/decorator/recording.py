"""Calls as captured cases: the arguments are the columns, and the result is `response`."""

import os
import threading
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from bakeoff.decorator.branches import Branch
from bakeoff_core.capture import LocalSink, Recorder, Redactor, captured, conversation_of, operator_from_environment
from bakeoff_core.capture.protocol import DEFAULT_KEEP, LARGEST_CASE
from bakeoff_core.digests import digest
from bakeoff_core.evidence import Case
from bakeoff_runners.usercode.types import Result
from bakeoff_runners.usercode.values import plain

_TAKEN = ("response", "usage", "latency", "error", "branch", "configs", "conversation")
_MOST_READ = 1_000_000


def column_of(parameter: str) -> str:
    return f"{parameter}_" if parameter in _TAKEN else parameter


@dataclass
class Record:
    """One call. Each value is encoded as it is noted, before anyone can change it."""

    conversation: str
    inputs: dict[str, Any] = field(default_factory=dict)
    outcomes: dict[str, Any] = field(default_factory=dict)
    size: int = 0

    def snapshot(self, value: Any) -> Any:
        """UNSET for what is not JSON data."""
        if type(value) is str:
            self.size += len(value)
            return value
        try:
            encoded = None if isinstance(value, bytes | bytearray) else msgspec.json.encode(plain(value))
        except Exception:
            encoded = None
        if encoded is None:
            return msgspec.UNSET
        self.size += len(encoded)
        return msgspec.Raw(encoded)

    def note(self, branch: Branch[Any], *, primary: bool) -> None:
        suffix, output = "" if primary else f".{branch.id}", branch.output
        if primary:
            self.outcomes |= {"branch": branch.id, "usage": None}
        if isinstance(output, Result):
            self.outcomes[f"usage{suffix}"], output = self._or_null(output.usage), output.output
        self.outcomes[f"response{suffix}"] = self._or_null(output)
        self.outcomes[f"latency{suffix}"] = branch.duration
        self.outcomes[f"error{suffix}"] = None if branch.exception is None else type(branch.exception).__name__

    def _or_null(self, value: Any) -> Any:
        return None if (kept := self.snapshot(value)) is msgspec.UNSET else kept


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

    def begin(self, arguments: Mapping[str, Any]) -> Record | None:
        """None if this call is not wanted."""
        recorder = self._recorder or self._start()
        mark = arguments[self.group] if self.group else None
        conversation = conversation_of() if mark is None else conversation_of(str(mark))
        if not recorder.wants(conversation):
            return None
        record = Record(conversation, outcomes={"configs": self.configs})
        for name, value in arguments.items():
            if name not in self._shared and (kept := record.snapshot(value)) is not msgspec.UNSET:
                record.inputs[column_of(name)] = kept
        return record

    def finish(self, record: Record, others: Sequence[Branch[Any]] = ()) -> None:
        for branch in others:
            record.note(branch, primary=False)
        recorder = self._recorder or self._start()
        if record.size > LARGEST_CASE:
            recorder.drop("too_large")
        else:
            recorder.offer(lambda: captured(record.conversation, record.inputs, record.outcomes), record.size)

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
        return self._earlier + (_counts(recorder) if (recorder := self._recorder) else Counter())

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
