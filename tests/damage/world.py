"""One Experiment whose true verdict is known, and the kinds of damage that can befall its evidence."""

import asyncio
import contextlib
import json
import random
import re

from bakeoff.local import engine
from bakeoff_core.capture import Redactor
from bakeoff_core.spec import Experiment, JudgeSpec
from bakeoff_core.store import Store
from tests.check_recipes import CHECKS, MODEL, OWN_CHECKS, judged
from tests.stub_model import Fault, Raw, Say, tool_call
from tests.variant_recipes import APP, PRICE, VARIANTS

DAMAGES = (
    *("absent", "blank", "unreadable", "throttled", "stale"),
    *("duplicated", "redacted", "interrupted", "edited mid-run"),
)
_TO_REPLIES = {
    "absent": lambda reply: Say(
        {"role": "assistant", "content": None if not reply.tool else "Done."}, usage=False, delay=reply.seconds
    ),
    "blank": lambda reply: Say(" ", delay=reply.seconds),
    "unreadable": lambda reply: Raw("<!doctype html><title>Sign in</title>", headers={"Content-Type": "text/html"}),
    "throttled": lambda reply: Fault(429),
}


class World:
    """In the mode `good` the candidate should pass its rule, and in `bad` it should not."""

    cases = 40
    calls_before_a_stop = 72
    concurrency = 40

    def __init__(self, folder, server, monkeypatch, kind, check, test, seed):
        self.folder, self.server, self._monkeypatch = folder, server, monkeypatch
        self.kind, self.check, self.test = kind, CHECKS[check], test
        self.metric = "m" if self.check.settings else check.split()[0]
        self.model = {"model": "openai/stub", "baseUrl": server.url, "price": PRICE}
        self.random = random.Random(seed)
        self.hard = set(self.random.sample(range(self.cases), self.cases * 6 // 10))
        self.damage, self.damaged, self.on_call = None, set(), lambda: None
        self.rows, self.mode = list(range(self.cases)), "good"
        server.reply = self._answer
        (folder / "app.py").write_text(APP)
        (folder / "checks.py").write_text(OWN_CHECKS)

    @property
    def wants_low_scores(self):
        return self.test == "at_most" and self.check.settings is not None

    def is_right(self, name, mode, n):
        if name == "base":  # To be improved on, it has to be as poor as a bad candidate.
            return self.test != "min_improvement" or n not in self.hard
        return (mode == "good" or n not in self.hard) != self.wants_low_scores

    def reply(self, name, mode, n):
        return (self.check.right if self.is_right(name, mode, n) else self.check.wrong)(n)

    def rule(self):
        limit = self.check.limit
        return {"metric": self.metric} | {
            "at_least": {"atLeast": 0.7},
            "at_most": {"atMost": limit or 0.3},
            "max_regression": {"maxRegression": limit or 0.3},
            "min_improvement": {"minImprovement": limit or 0.2},
        }[self.test]

    def _answer(self, request):
        if request.body.get("model") == "scorer":
            return self._verdict(request)
        if request.body.get("model") == "customer":
            return self._user(request)
        name, mode, n = request.messages[0]["content"].split() if " " in request.text else ("zero", "good", "0")
        mode = {"address": request.path.split("/")[1], "unseen": self.mode}.get(mode, mode)
        reply = self.reply(name, mode, int(n))
        self.on_call()
        if (name, int(n)) in self.damaged:
            return _TO_REPLIES[self.damage](reply)
        message = tool_call(reply.tool) if reply.tool and len(request.messages) == 1 else reply.text
        usage = {"prompt_tokens": 1, "completion_tokens": reply.tokens}
        return Say(message, usage=usage, delay=reply.seconds)

    def _verdict(self, request):
        about = re.search(r"A (?:fine|poor) reply (\d+)", request.text)
        if about and ("judge", int(about[1])) in self.damaged:
            return _TO_REPLIES[self.damage](self.check.right(0))
        return judged(request)

    def _user(self, request):
        """It follows the variant's opening with one message, and leaves."""
        if ("user", int(re.search(r"Customer (\d+)", request.text)[1])) in self.damaged:
            return _TO_REPLIES[self.damage](self.check.right(0))
        return "[DONE]" if "Once more." in request.text else "Once more."

    def _row(self, n):
        row = {"n": n, "gold": self.check.gold(n)}
        for name in ("base", "cand") if self.kind == "recorded" else ():
            reply = self.reply(name, self.mode, n)
            cell, seconds = tool_call(reply.tool) if reply.tool else reply.text, reply.seconds + 0.001
            if (name, n) in self.damaged:
                cell, seconds = {"absent": None, "blank": " "}.get(self.damage), None
            row |= {name: cell, f"{name}_seconds": seconds}
        return Redactor()(row) if self.damage == "redacted" and self.kind == "recorded" else row

    def set_mode(self, mode):
        """Changes what is behind the candidate, with no edit to the manifest."""
        self.mode = mode
        self._monkeypatch.setenv("OPENAI_BASE_URL", f"{self.server.origin}/{mode if self.kind == 'team' else 'v1'}")
        for name, text in (("mode.txt", mode), ("cases.jsonl", "\n".join(json.dumps(self._row(n)) for n in self.rows))):
            (self.folder / f".{name}").write_text(text)
            (self.folder / f".{name}").replace(self.folder / name)
        self.variants = [{"name": name} | VARIANTS[self.kind].variant(self, name) for name in ("base", "cand")]

    def spec(self):
        settings = json.loads(json.dumps(self.check.settings).replace("SCORER", self.server.url))
        return {
            "dataset": {"path": "cases.jsonl", "expected": "gold"},
            "variants": self.variants + [{"name": "floor", "anchor": "majority"}] * (self.kind == "anchor"),
            "metrics": [{"name": "m"} | settings] if settings else [],
            "gate": {"rules": [self.rule()]},
            "limits": {"concurrency": self.concurrency},
            "prices": {"priced": PRICE},
        } | VARIANTS[self.kind].beside(self)

    async def run(self, **more):
        judge = MODEL | {"baseUrl": self.server.url, "questions": [{"name": "fine", "ask": "Is it?"}]}
        experiment = Experiment.model_validate({"metadata": {"name": "test"}, "spec": self.spec() | more})
        judges = {name: JudgeSpec.model_validate(judge) for name in experiment.spec.judge_names}
        with Store(self.folder / ".bakeoff") as store:
            return await engine.run(engine.LocalRun(experiment, self.folder, judges), store)

    async def run_damaged(self, damage):
        """A candidate that should not pass, with the damage placed where it would help the candidate most."""
        self.damage, seen = damage, VARIANTS[self.kind].source
        if damage in _TO_REPLIES:
            sides = ["cand", "base", *(["judge"] if "judge" in (self.check.settings or ()) else [])]
            sides += ["user"] * ("user" in VARIANTS[self.kind].beside(self))
            side, share = self.random.choice(sides), self.random.choice([0.04, 1])
            pool = sorted(set(range(self.cases)) - self.hard if side == "base" and share < 1 else self.hard)
            self.damaged = {(side, n) for n in pool[: int(self.cases * share)]}
        elif damage == "duplicated":
            self.rows += sorted(set(self.rows) - self.hard) * 8
        elif damage == "stale":
            self.set_mode("good")
            await self.run()
        elif damage == "interrupted":
            self.set_mode("good" if seen else "bad")
            await self._run_until(self.calls_before_a_stop)
        elif damage == "edited mid-run" and seen == "file":
            return await self._run_edited()
        self.set_mode("bad")
        return await self.run()

    async def _run_until(self, calls):
        loop, start = asyncio.get_running_loop(), self.server.calls
        running = asyncio.create_task(self.run(limits={"concurrency": 8}))
        self.on_call = lambda: self.server.calls - start == calls and loop.call_soon_threadsafe(running.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await running
        self.on_call = lambda: None

    async def _run_edited(self):
        """It starts bad, and is mended after its first answers. Its results then belong to neither state."""
        self.set_mode("bad")
        start = self.server.calls
        self.on_call = lambda: self.server.calls - start == 12 and self.set_mode("good")
        return await self.run(limits={"concurrency": 8})
