"""How to be right and wrong under each kind of check, and how to answer as each kind of variant.

A new kind joins the test of damage by an entry here, and the test fails until it has one.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

PRICE = {"inputPerMillion": 0, "outputPerMillion": 1000}
SLOW = 0.3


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


def _dear(n):
    return Reply("dear", tokens=500)


def _slow(n):
    return Reply("slow", seconds=SLOW)


MODEL = {"model": "openai/scorer", "baseUrl": "SCORER", "version": "1"}
CHECKS = {
    "exact": Check({"exact": {}}),
    "allowed": _texts({"allowed": {"values": ["yes"]}}, "yes", "yes", "perhaps"),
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


@dataclass(frozen=True)
class Kind:
    """`variant(world, name)` gives its settings. It asks the world's server "NAME MODE NUMBER"."""

    variant: Callable
    shows: set = field(default_factory=set)
    # Where its mode comes from, if bakeoff can see that change: "file" or "address".
    source: str | None = None


def _chat(world, name):
    (world.folder / f"{name}.txt").write_text(f"{name} {world.mode} {{{{ n }}}}")
    return {"version": "1", "chat": world.model | {"promptFile": f"{name}.txt"}}


def _team(world, name):
    agent = {"name": "solo", "model": "openai/stub", "price": PRICE}
    return {"version": "1", "team": {"task": f"{name} address {{{{ n }}}}", "agents": [agent]}}


def _python(function):
    def variant(world, name):
        config = {"name": name, "url": world.server.url}
        return {"version": "1", "python": {"function": f"app:{function}", "config": config}}

    return variant


def _http(world, name):
    body = {"messages": [{"role": "user", "content": f"{name} unseen {{{{ n }}}}"}]}
    return {"http": {"url": f"{world.server.url}/chat", "body": body, "output": "choices[0].message.content"}}


def _recorded(world, name):
    return {"recorded": {"column": name, "latencyColumn": f"{name}_seconds"}}


EVERYTHING = {"trajectory", "cost", "latency"}
VARIANTS = {
    "chat": Kind(_chat, EVERYTHING, "file"),
    "team": Kind(_team, EVERYTHING, "address"),
    "python": Kind(_python("through_bakeoff"), EVERYTHING, "file"),
    "python with its own client": Kind(_python("on_its_own"), EVERYTHING, "file"),
    "http": Kind(_http, {"latency"}),
    "recorded": Kind(_recorded, {"trajectory", "latency"}),
    # An anchor never wins and is never judged, so it runs beside two others.
    "anchor": Kind(_chat, EVERYTHING, "file"),
}

APP = f"""
import json, urllib.request
import bakeoff

def prompt(case, config):
    return f"{{config['name']}} {{open('mode.txt').read()}} {{case['n']}}"

def through_bakeoff(case, config):
    price = {json.dumps(PRICE)}
    reply = bakeoff.chat(model="openai/stub", base_url=config["url"], price=price, prompt=prompt(case, config))
    return reply.text or ("Done." if reply.tool_calls else None)

def on_its_own(case, config):
    body = json.dumps({{"messages": [{{"role": "user", "content": prompt(case, config)}}]}}).encode()
    try:
        reply = json.load(urllib.request.urlopen(config["url"] + "/chat", body))
    except urllib.error.HTTPError as error:
        raise bakeoff.Unavailable(str(error))
    message = reply["choices"][0]["message"]
    if not (usage := reply.get("usage")):
        return message["content"] or "Done."
    usage["usd"] = usage["completion_tokens"] / 1000
    return bakeoff.Result(message["content"] or message.get("tool_calls") and "Done.", usage, [message])
"""
OWN_CHECKS = "def same(sample):\n    assert sample.output == sample.expected\n    return True\n"
