"""What can be seen to be wrong with a prompt optimizer's search before any call."""

from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import ExperimentSpec, Variant
from bakeoff_core.spec.metrics import LOWER_IS_BETTER
from bakeoff_core.spec.resolve import resolve
from bakeoff_llm import check_model
from bakeoff_runners.optimizers.texts import Texts, prompt_in_file

_LIBRARIES = {"gepa": "gepa", "copro": "dspy", "miprov2": "dspy", "agent": "mcp"}


def check_search(spec: ExperimentSpec, visible: Collection[str], hidden: Collection[str], folder: Path) -> None:
    """Raises InvalidInput."""
    search = spec.search
    assert search
    assert spec.searched
    algorithm, proposer = search.algorithm, search.proposer
    if spec.objectives[0] in LOWER_IS_BETTER or not spec.metrics:
        raise InvalidInput(
            f"spec.search.pareto: {algorithm} raises a score, so give it `metrics`, and list `score` or one of them "
            "first. To weigh cost or latency, add the check of that name."
        )
    if search.trials < 2:
        raise InvalidInput("spec.search.trials: the variant as written is one Trial, so allow at least 2.")
    if algorithm == "fewShot":
        if obstacle := obstacle_to_examples(spec, resolve(spec, spec.searched)):
            raise InvalidInput(f"spec.search.algorithm: fewShot {obstacle}.")
        if search.space or proposer:
            raise InvalidInput(
                "spec.search: fewShot only picks worked examples. Remove `space` and `proposer`, or use miprov2."
            )
        return
    if find_spec(_LIBRARIES[algorithm]) is None:
        raise InvalidInput(
            f"spec.search.algorithm: {algorithm} needs the `optimizers` extra. "
            "In bakeoff's checkout, run `pip install '.[optimizers]'`."
        )
    if not search.space:
        raise InvalidInput("spec.search.space: name a text to rewrite, such as `chat.prompt: {text: {}}`.")
    Texts(spec, prompt_in_file(spec, folder), visible, hidden)
    if proposer is None or not (proposer.model or proposer.command):
        raise InvalidInput(f"spec.search.proposer: {algorithm} needs a model to write with. Set `proposer.model`.")
    if not proposer.command:
        check_model(proposer, spec.budget, "spec.search.proposer")
    elif algorithm != "agent" or proposer.model:
        raise InvalidInput("spec.search.proposer.command: a command goes with `algorithm: agent`, and with no `model`.")
    elif spec.budget.usd is not None:
        raise InvalidInput(
            "spec.budget.usd: what the agent's command spends cannot be seen, so it cannot be held to this. Use "
            "`proposer.model`, or cap the Trials with `budget.calls` or `budget.tokens` and the agent at its provider."
        )


def obstacle_to_examples(spec: ExperimentSpec, variant: Variant) -> str | None:
    """Why a resolved variant cannot be given worked examples."""
    if (chat := variant.chat) is None:
        return f"needs a chat variant, and {variant.name} is a {variant.kind} variant"
    if not spec.dataset.expected:
        return "needs `dataset.expected`, the column of the examples' answers"
    if not (chat.prompt or chat.prompt_file or any(each.role == "user" for each in chat.messages or ())):
        return "needs a prompt to show its examples in"
    return None
