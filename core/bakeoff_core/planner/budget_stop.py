"""Says why a budget that looks unspent has stopped a run."""

from bakeoff_core import wording
from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import Amount
from bakeoff_core.spec.experiment import Budget


def no_room(budget: Budget, charged: Usage, needed: Amount | None) -> str:
    caps = ", ".join(f"{name}: {cap:g}" for name, cap in budget.filled().items() if cap is not None)
    shortfall, need = "", needed or Amount()
    if budget.usd is not None and need.usd > (left := max(budget.usd - charged.usd, 0)):
        shortfall = f" The next may cost up to {wording.dollars(need.usd)}, and {wording.dollars(left)} is left."
    elif budget.tokens is not None and need.tokens > (left := max(budget.tokens - charged.tokens, 0)):
        shortfall = f" The next may use up to {need.tokens:,.0f} tokens, and {left:,.0f} are left."
    return f"The budget ({caps}) has no room for another call.{shortfall} Raise it to go on."
