"""Holds what user code spends through its own SDK to the budget."""

from collections.abc import Collection

from bakeoff_core.records.evidence import Usage
from bakeoff_llm.faults import Fatal

_ADVICE = "Return `bakeoff.Result(output, usage={'input_tokens': ..., 'output_tokens': ..., 'usd': ...})`"


def check_countable(function: str, reported: Usage | None, capped: Collection[str]) -> None:
    """Raises Fatal if a cap could not hold. None stands for spend that was not reported."""
    if reported is None and (caps := [name for name in ("usd", "tokens") if name in capped]):
        raise Fatal(
            "UnknownSpend",
            f"{function} uses the network or another program and reports no usage that can be read, so "
            f"`budget.{caps[0]}` cannot hold. {_ADVICE}, with `usage={{'usd': 0}}` if it is free, or remove that cap.",
        )
    if reported and reported.unpriced and "usd" in capped:
        raise Fatal(
            "UnknownPrice",
            f"{function} reports usage with no price, so `budget.usd` cannot hold. {_ADVICE}, or call the model "
            "through `bakeoff.chat`, or cap `budget.tokens` instead.",
        )
