"""What variants, metrics and optimizers are given to work with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from bakeoff_core.records.evidence import Calibration, Snapshot
from bakeoff_core.spec import ExperimentSpec, JudgeSpec, Variant
from bakeoff_llm import ModelClient
from bakeoff_runners.usercode.supervisor import UserCode


class CallCache(Protocol):
    """Paid answers, kept in the store for this Experiment: verdicts, embeddings, proposals."""

    async def recall(self, key: str) -> Any:
        """The JSON value stored under a digest of all that it depends on, or None."""

    def keep(self, key: str, value: Any) -> None: ...


@dataclass(frozen=True)
class Context:
    spec: ExperimentSpec
    snapshot: Snapshot
    folder: Path
    models: ModelClient
    call_cache: CallCache
    code: UserCode
    run: int = 0  # Put this in the key of an entry that depends on something that can change unseen.
    judges: Mapping[str, JudgeSpec] = field(default_factory=dict)
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    scoring_reads: dict[str, str] = field(default_factory=dict)  # The project's files that checks' code has read.
    variant: Variant | None = None  # The resolved one that is being opened.
