"""COPRO and MIPROv2. They compile a stand-in program that has one predictor for each text of the search."""

import math
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback
from dspy.utils.exceptions import AdapterParseError

from bakeoff_runners.optimizers.dspy_models import language_model
from bakeoff_runners.optimizers.libraries.messages import Brief, Pipe, Try
from bakeoff_runners.optimizers.libraries.sizes import MINIBATCH, MOST_EXAMPLES, copro_shape, mipro_candidates

_NOTHING = "(no text)"  # DSPy would put instructions of its own in place of an empty text.


class _Forgiving(dspy.ChatAdapter):  # type: ignore[misc]
    """A reply that cannot be read costs one proposal, and not the search."""

    def parse(self, signature: Any, completion: str) -> dict[str, Any]:
        try:
            fields = super().parse(signature, completion)
        except AdapterParseError:
            fields = {}
        return {name: fields.get(name) or _NOTHING for name in signature.output_fields}


class _Bridge(BaseCallback):  # type: ignore[misc]
    """DSPy runs a program on one example at a time. This asks for each batch at once, as it begins."""

    def __init__(self, brief: Brief, pipe: Pipe) -> None:
        self.brief, self._pipe = brief, pipe
        self._batch: dict[int, Any] | None = None

    def __deepcopy__(self, _: Any) -> "_Bridge":
        return self

    def on_evaluate_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        predictors, start = inputs["program"].steps, self.brief.start
        texts = {name: _text_of(each, start[name]) for name, each in zip(start, predictors, strict=True)}
        # The variant has one list of examples, so only the first predictor's count.
        demos = predictors[0].demos if self.brief.takes_examples else []
        examples = list(dict.fromkeys(demo.number for demo in demos))
        changes = [f"new text for {name}" for name in start if texts[name] != start[name]]
        if examples:
            changes.append(f"{len(examples)} worked examples")
        positions = [example.number for example in inputs.get("devset") or instance.devset]
        self._batch = self._run(Try(texts, positions, examples, reason=f"Proposed {' and '.join(changes)}."))

    def on_evaluate_end(self, call_id: str, outputs: Any, exception: Any = None) -> None:
        self._batch = None

    def outcome(self, number: int) -> Any:
        """Outside an evaluation, MIPROv2 is looking for examples. Its teacher is the variant as written."""
        return (self._batch or self._run(Try(self.brief.start, [number])))[number]

    def _run(self, request: Try) -> dict[int, Any]:
        scores = self._pipe.evaluate(request)
        return {
            position: dspy.Prediction(answer=outcome.get("output", ""), score=value)
            for position, value, outcome in zip(request.positions, scores.values, scores.outcomes, strict=True)
        }


class _StandIn(dspy.Module):  # type: ignore[misc]
    def __init__(self, bridge: _Bridge) -> None:
        self.bridge = bridge
        self.steps = [dspy.Predict(_signature(text)) for text in bridge.brief.start.values()]

    def forward(self, number: int, inputs: Any) -> Any:
        outcome = self.bridge.outcome(number)
        for step in self.steps if dspy.settings.trace is not None else ():
            dspy.settings.trace.append((step, {"number": number, "inputs": inputs}, {"answer": outcome.answer}))
        return outcome


def _signature(text: str) -> Any:
    return dspy.Signature("inputs -> answer", text.strip() or _NOTHING)


def _text_of(predictor: Any, start: str) -> str:
    """DSPy tidies the space and quotes around a text, which makes it no new candidate."""
    text: str = predictor.signature.instructions
    tidied = _signature(start).instructions
    if text in (tidied, _signature(tidied.strip('"')).instructions):
        return start
    return "" if text == _NOTHING else text


def _score(example: Any, prediction: Any, trace: Any = None) -> float:
    return float(prediction.score)


def search(brief: Brief, pipe: Pipe) -> str:
    bridge, proposer = _Bridge(brief, pipe), language_model(pipe.ask)
    examples = [
        dspy.Example(number=number, inputs=case["inputs"], answer=case.get("expected")).with_inputs("number", "inputs")
        for number, case in enumerate(brief.cases)
    ]
    adapter = _Forgiving(use_json_adapter_fallback=False)
    # With max_errors=1, a fault of ours ends the search, where DSPy would score it 0.
    with dspy.context(lm=proposer, adapter=adapter, callbacks=[bridge], num_threads=1, max_errors=1, trace=None):
        return (_copro if brief.algorithm == "copro" else _mipro)(brief, _StandIn(bridge), examples, proposer)


def _copro(brief: Brief, program: _StandIn, examples: list[Any], proposer: Any) -> str:
    breadth, depth = copro_shape(brief.trials, len(brief.start))
    optimizer = dspy.COPRO(prompt_model=proposer, metric=_score, breadth=breadth, depth=depth)
    optimizer.compile(program, trainset=examples[: brief.compared])
    return f"COPRO finished its {depth} rounds of {breadth} candidates."


def _mipro(brief: Brief, program: _StandIn, examples: list[Any], proposer: Any) -> str:
    shots, steps = MOST_EXAMPLES if brief.takes_examples else 0, brief.trials - 1
    optimizer = dspy.MIPROv2(
        _score,
        prompt_model=proposer,
        task_model=proposer,
        max_bootstrapped_demos=shots,
        max_labeled_demos=shots,
        auto=None,
        num_candidates=mipro_candidates(brief.trials),
        seed=brief.seed,
        metric_threshold=0.5,
    )
    try:
        optimizer.compile(
            program,
            trainset=examples[-math.ceil(len(examples) / 3) :],
            valset=examples[: brief.compared],
            num_trials=steps,
            minibatch=brief.compared > 2 * MINIBATCH,
            minibatch_size=MINIBATCH,
            program_aware_proposer=False,  # It would describe the stand-in.
        )
    except ValueError as error:
        if "No valid program found" not in str(error):
            raise
        return "MIPROv2 had evaluated in full every combination that it drew."
    return f"MIPROv2 finished its {steps:,} steps."
