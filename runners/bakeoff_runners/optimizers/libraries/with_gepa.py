"""GEPA: reflects on the feedback for a few cases, and breeds from the candidates that lead on any case."""

import re
from typing import Any

import gepa

from bakeoff_runners.optimizers.libraries.messages import Brief, Pipe, Try

# Rejected and repeated proposals make no Trial, and a round whose cases all pass makes no proposal.
_PROPOSALS_A_TRIAL = 3
_ROUNDS_A_TRIAL = 100


class _Adapter:
    """gepa's adapter, reflection model and logger."""

    propose_new_texts = None

    def __init__(self, pipe: Pipe) -> None:
        self.proposals = 0
        self._pipe = pipe
        self._parent: dict[str, str] | None = None
        self._reason = ""
        self._setting: list[dict[str, str]] = []

    def evaluate(self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        scores = self._pipe.evaluate(Try(candidate, batch, parent=self._parent, reason=self._reason))
        return gepa.EvaluationBatch(scores.outcomes, scores.values, scores.outcomes if capture_traces else None)

    def make_reflective_dataset(self, candidate: dict[str, str], batch: Any, names: list[str]) -> dict[str, Any]:
        self._parent = candidate
        self._reason = f"Rewrote {', '.join(names)} after the feedback on {len(batch.scores)} cases."
        if others := [f"{name}:\n{text}" for name, text in candidate.items() if name not in names]:
            said = f"You are rewriting {', '.join(names)}. The system's other texts stay as they are:"
            self._setting = [{"role": "system", "content": "\n\n".join([said, *others])}]
        return dict.fromkeys(names, batch.trajectories)

    def reflect(self, prompt: str) -> str:
        self.proposals += 1
        reply = self._pipe.ask([*self._setting, {"role": "user", "content": prompt}])
        remarks, fenced = re.subn(r"```.*```", " ", reply, flags=re.DOTALL)
        if fenced:
            self._reason = " ".join([self._reason, *remarks.split()])
        return reply

    def log(self, message: str) -> None:
        pass


def search(brief: Brief, pipe: Pipe) -> str:
    adapter = _Adapter(pipe)

    def spent(state: Any) -> bool:
        return bool(adapter.proposals >= _PROPOSALS_A_TRIAL * brief.trials or state.i >= _ROUNDS_A_TRIAL * brief.trials)

    gepa.optimize(
        brief.start,
        trainset=list(range(len(brief.cases))),
        valset=list(range(brief.compared)),
        adapter=adapter,
        reflection_lm=adapter.reflect,
        stop_callbacks=spent,
        logger=adapter,
        track_best_outputs=False,
        seed=brief.seed,
    )
    return f"It stopped after {adapter.proposals:,} proposals, too few of which were new and valid."
