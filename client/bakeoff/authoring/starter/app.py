"""The code under test: it sends a support ticket to a team. Put your own in its place."""

import re
from typing import Any

import bakeoff

KEYWORDS = {
    "billing": ["charge", "invoice", "refund", "pay", "price", "card"],
    "shipping": ["deliver", "parcel", "track", "ship", "arrive", "courier"],
    "account": ["password", "log", "email", "sign", "profile", "lock"],
}


def route(case: dict[str, Any], config: dict[str, Any]) -> bakeoff.Result:
    """`case` is a row of cases.csv, without its right answer. `config` comes from the variant.

    To ask a model instead, with its cost counted:

        return bakeoff.chat(model="ollama/llama3.2", prompt=f"billing, shipping or account? {case['ticket']}").text
    """
    words = re.findall(r"\w+", case["ticket"].lower())
    matches = str.startswith if config["prefixes"] else str.__eq__
    team = max(KEYWORDS, key=lambda team: sum(matches(word, keyword) for word in words for keyword in KEYWORDS[team]))
    return bakeoff.Result(team, usage={"usd": 0})  # Without `usage`, the cost is unknown.
