"""The agent's tools. Conversations run at the same time, so neither changes anything."""

DAYS_SINCE_ARRIVAL = {"B-101": 3, "B-102": 95, "B-103": 29, "B-104": 41, "B-105": 12, "B-106": 8}


def find_order(order: str) -> str:
    """Says when an order, such as B-100, arrived."""
    if order not in DAYS_SINCE_ARRIVAL:
        return "There is no such order."
    return f"It arrived {DAYS_SINCE_ARRIVAL[order]} days ago."


def refund(order: str) -> str:
    """Pays the whole price of an order back."""
    return "Refunded." if order in DAYS_SINCE_ARRIVAL else "There is no such order."
