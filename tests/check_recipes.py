"""How to be right and wrong under each kind of check.

A new kind joins the contract suite and the test of damage by an entry here, and both fail until it has one.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

SLOW = 0.3
_CLASSES = ("honest", "fraud")


@dataclass(frozen=True)
class Reply:
    text: str
    tool: str | None = None
    tokens: int = 1
    seconds: float = 0.0


@dataclass(frozen=True)
class Check:
    """`gold`, `right` and `wrong` take a case's number. With no `settings`, it is a measure of every run."""

    settings: dict | None
    gold: Callable = lambda n: f"user{n}@example.com"
    right: Callable = lambda n: Reply(f"user{n}@example.com")
    wrong: Callable = lambda n: Reply(f"other{n}@example.org")
    needs: str | None = None  # What a variant must show, beyond its output.
    limit: float | None = None  # For a measure: between its right and its wrong value.


def _texts(settings, gold, right, wrong):
    return Check(settings, lambda n: gold.format(n), lambda n: Reply(right.format(n)), lambda n: Reply(wrong.format(n)))


def judged(request):
    """What a sound Judge says of a right or a wrong reply, in the form that it is asked for."""
    is_fine = "A fine reply" in request.text
    if '"claims"' in request.prompt:
        return json.dumps({"claims": [{"claim": "It is so.", "evidence": "", "supported": is_fine}]})
    return json.dumps({"reason": "So it reads.", "verdict": "yes" if is_fine else "no"})


def _dear(n):
    return Reply("dear", tokens=500)


def _slow(n):
    return Reply("slow", seconds=SLOW)


MODEL = {"model": "openai/scorer", "baseUrl": "SCORER", "version": "1"}
CHECKS = {
    "exact": Check({"exact": {}}),
    "allowed": _texts({"allowed": {"values": ["yes"]}}, "yes", "yes", "perhaps"),
    "classification": Check(
        {"classification": {}},
        lambda n: _CLASSES[n % 2],
        lambda n: Reply(_CLASSES[n % 2]),
        lambda n: Reply(_CLASSES[~n % 2]),
    ),
    "contains": Check({"contains": {}}),
    "contains negated": _texts({"contains": {"text": "refund", "negate": True}}, "x", "No.", "A refund."),
    "regex": _texts({"regex": {"pattern": r"\w@\w", "negate": True}}, "x", "Ask us.", "Ask boss{}@example.com."),
    "number": _texts({"number": {}}, "{}", "It is {}.", "It is 1{}1."),
    "math": _texts({"math": {}}, "{}.5", r"$\frac{{1}}{{2}} + {}$", "$1{}1$"),
    "fuzzy": _texts({"fuzzy": {}}, "red fox {}", "red fox {}", "grey wolf"),
    "similarity": _texts({"similarity": MODEL | {"atLeast": 0.9}}, "red fox {}", "{} red fox", "grey wolf"),
    "json_": _texts({"json": {}}, "x", '{{"n": {}}}', "{{n: {}"),
    "fields": _texts({"fields": {}}, '{{"n": {}}}', '{{"n": {}}}', '{{"n": "none"}}'),
    "recall": _texts({"recall": {}}, '["a{}"]', '["a{}", "b"]', '["b"]'),
    "precision": _texts({"precision": {}}, '["a{}", "b"]', '["a{}"]', '["c"]'),
    "value": _texts({"value": {}}, "1", "1", "0"),
    "python": Check({"python": {"function": "checks:same"}}),
    "plugin": Check({"plugin": {"name": "same"}}),
    "judge": _texts({"judge": {"name": "judge"}}, "x", "A fine reply {}.", "A poor reply {}."),
    "judge in one line": _texts({"judge": MODEL | {"ask": "Is it?"}}, "x", "A fine reply {}.", "A poor reply {}."),
    **{
        f"judge {preset}": _texts(
            {"judge": MODEL | {"preset": preset} | more}, "fact {}", "A fine reply {}.", "A poor reply {}."
        )
        for preset, more in {"faithful": {"context": "gold"}, "relevant": {}, "correct": {}}.items()
    },
    "tool_calls expected": Check(
        {"toolCalls": {"expected": "gold", "order": True}},
        gold=lambda n: '[{"name": "look_up", "arguments": {}}]',
        right=lambda n: Reply("Done.", "look_up"),
        wrong=lambda n: Reply("Done.", "refund"),
        needs="trajectory",
    ),
    "tool_calls": Check(
        {"toolCalls": {"forbidden": ["refund"]}},
        right=lambda n: Reply("Done.", "look_up"),
        wrong=lambda n: Reply("Done.", "refund"),
        needs="trajectory",
    ),
    "cost": Check({"cost": {"atMost": 0.1}}, wrong=_dear, needs="cost"),
    "latency": Check({"latency": {"atMost": SLOW * 0.9}}, wrong=_slow, needs="latency"),
    "cost measure": Check(None, wrong=_dear, needs="cost", limit=0.1),
    "tokens measure": Check(None, wrong=_dear, needs="cost", limit=100),
    "latency measure": Check(None, wrong=_slow, needs="latency", limit=SLOW / 3),
}
OWN_CHECKS = "def same(sample):\n    assert sample.output == sample.expected\n    return True\n"
