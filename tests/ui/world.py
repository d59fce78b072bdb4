"""Experiments with every kind of text and result that a page has to show. Their model is a scripted stand-in."""

import base64
import io
import json
import shutil
from pathlib import Path

from PIL import Image

from tests.client.commandline import bakeoff, resource, save
from tests.stub_model import Fault, StubModel, tool_call

HOSTILE = "</script><script>window.ran=1</script><img src=x onerror='window.ran=1'><!-- =1+1 \x1b[31m"
AS_TEXT = HOSTILE.replace("\x1b", "\\x1b")
TAG = "<b>b</b>"
PERSIAN = "سفارش شما ارسال می\u200cشود. کد \u2066AB-12\u2069 را نگه دارید."
LONG = "The parcel left our depot on time. " * 146 + "It ends here."
TOOL_RESULT = "In stock. " * 170 + "End of the list."
MARKDOWN = (
    "## Your refund\n\nWe **sent it** today:\n\n- to your card\n- in full\n\n| Item | Sum |\n|---|--:|\n| Bell | 9 |"
    "\n\n```python\nrefund(order=12)\n```\n\n![pixel](http://127.0.0.1:9/p.png) [here](javascript:alert(1)) <i>raw</i>"
)
PROMPT = "\n".join(f"Rule {n}: name the fruit in capitals." for n in range(1, 21))
SPECIAL = {
    0: (PERSIAN, PERSIAN.replace("نگه دارید", "یادداشت کنید")),
    1: (LONG, LONG.replace("It ends", "It stops")),
    2: (MARKDOWN.replace("today", "yesterday"), MARKDOWN),
    3: (json.dumps({"sum": 1.5, "items": ["bell"], "note": "درود"}), '{"sum":1.10,"items":["bell"],"note":"ok"}'),
    4: ("def total(items):\n    return sum(items)", "def total(items):\n    return sum(items) + 1"),
    5: ("No.", HOSTILE),
}
SHOP = f"def stock(item: str) -> str:\n    '''What is in stock.'''\n    return {TOOL_RESULT!r}\n"
PRICE = {"inputPerMillion": 1, "outputPerMillion": 4}


def reply(request):
    model = request.body["model"]
    if model == "judge":
        verdict = "tie" if "clearer" in request.text else "no" if "No." in request.text else "yes"
        return json.dumps({"reason": "It reads well." if verdict != "no" else HOSTILE, "verdict": verdict})
    if model == "agent":
        has_asked = request.messages[-1]["role"] == "tool"
        return "We have it." if has_asked or not request.body.get("tools") else tool_call("stock", item="bell")
    number = int(request.prompt.split()[-1])
    if request.messages[0]["role"] != "system":
        return "APPLE" if number < 3 else HOSTILE
    return "APPLE" if number < 11 else Fault(400, HOSTILE, "context_length_exceeded")


def support(stub, shipped=36):
    """Of 40 cases, `new` ships more, is slow on the last 6, and apologises, which has no weight, on 10."""
    cases = []
    for n in range(40):
        old = f"Your order {n} has {'shipped' if 8 <= n < 28 else 'not moved'} and should come on Monday."
        new = f"{'Sorry. ' * (10 <= n < 20)}Your order {n} has {'shipped' if 10 <= n < shipped else 'not moved'}"
        old, new = SPECIAL.get(n, (old, f"{new} and should come on Friday."))
        question = "سفارش من کجاست؟" if n == 0 else f"Where is my order {n}?"
        row = {"id": f"c{n}", "question": question, "language": "fa" if n % 4 == 0 else "en", "gold": "shipped"}
        cases.append(row | {"old": old, "new": new, "old_time": 1, "new_time": 9 if n >= 34 else 0.5})
    questions = [
        {"name": "polite", "ask": "Is the answer polite?"},
        {"name": "clearer", "ask": "Which answer is clearer?", "pairwise": True},
    ]
    rules = [{"metric": "unapologetic", "atLeast": 0.95}, {"metric": "latency", "statistic": "p95", "atMost": 2}]
    spec = {
        "description": "Does the new assistant tell customers that their order has shipped?",
        "dataset": {"cases": cases, "id": "id", "expected": "gold", "slices": ["language"]},
        "variants": [{"name": v, "recorded": {"column": v, "latencyColumn": f"{v}_time"}} for v in ("old", "new")],
        "metrics": [
            {"name": "correct", "contains": {}},
            {"name": "unapologetic", "regex": {"pattern": "^(?!Sorry)"}, "weight": 0},
            *({"name": q["name"], "judge": {"name": "examiner"}, "weight": 0} for q in questions),
        ],
        "gate": {"confidence": 0.5, "rules": rules},
    }
    judge = {"model": "openai/judge", "baseUrl": stub.url, "price": PRICE, "questions": questions}
    return resource("Experiment", "support", spec), resource("Judge", "examiner", judge)


def fruit(stub):
    """A search. It gets 3 of the 12 cases right as written, and all but the last with a system prompt."""
    picture = io.BytesIO()
    Image.new("RGB", (7, 5), "red").save(picture, "PNG")
    photo = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    cases = [{"id": f"c{n}", "n": n, "gold": "APPLE", "kind": TAG if n % 2 else "", "photo": photo} for n in range(12)]
    chat = {
        "model": "openai/stub",
        "prompt": "{{ photo }} {{ n }}",
        "baseUrl": stub.url,
        "price": PRICE,
        "maxTokens": 20,
    }
    spec = {
        "description": HOSTILE,
        "dataset": {"cases": cases, "id": "id", "expected": "gold", "slices": ["kind"], "images": ["photo"]},
        "variants": [{"name": "v", "chat": chat}],
        "metrics": [{"name": "good", "exact": {}}],
        "search": {"algorithm": "grid", "space": {"chat.system": {"values": [PROMPT]}}, "holdout": 0},
        "race": {"enabled": False},
        "budget": {"usd": 0.5},
        "gate": {"rules": [{"metric": "good", "atLeast": 0.2}]},
    }
    return resource("Experiment", "fruit", spec)


def shop(stub):
    clerk = {"name": "clerk", "tools": [{"python": "shop:stock"}]}
    agents = [clerk, clerk | {"name": "buyer"}, clerk | {"name": "checker"}, {"name": "writer"}]
    spec = {
        "dataset": {"cases": [{"id": "bell", "question": "Do you have a bell?"}], "id": "id"},
        "defaults": {"chat": {"model": "openai/agent", "baseUrl": stub.url, "price": PRICE}},
        "variants": [
            {"name": "alone", "team": {"task": "{{ question }}", "agents": [clerk]}},
            {"name": "together", "team": {"task": "{{ question }}", "agents": agents}},
        ],
        "metrics": [{"name": "found", "regex": {"pattern": "have"}}],
    }
    return resource("Experiment", "shop", spec)


def fill():
    """Runs them all in the current folder. The first run of `support` is pruned."""
    Path("shop.py").write_text(SHOP)
    with StubModel(reply) as stub:
        for shipped in (20, 30, 36):
            save(*support(stub, shipped), path="support.yaml")
            bakeoff("run", "support.yaml", status=1)
        bakeoff("prune", "support", "--keep", "2")
        save(fruit(stub), shop(stub))
        bakeoff("run", "e.yaml")
    shutil.copytree(Path(__file__).parents[2] / "examples/fraud", "fraud")
    bakeoff("run", "fraud/experiment.yaml", status=1)
