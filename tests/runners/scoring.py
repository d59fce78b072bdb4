"""Builds Scorers and Judges for the tests of metrics and judges."""

import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

from bakeoff_core.records.evidence import Case, Output, Snapshot
from bakeoff_core.spec import ExperimentSpec, JudgeSpec
from bakeoff_llm import ModelClient
from bakeoff_llm.allowance import Allowance
from bakeoff_runners.checks import Scorer
from bakeoff_runners.context import Context
from bakeoff_runners.usercode.supervisor import UserCode


class MemoryCache(dict):
    async def recall(self, key):
        return self.get(key)

    def keep(self, key, value):
        self[key] = json.loads(json.dumps(value))


def experiment(*metrics, **more):
    variants = [{"name": name, "python": {"function": "app:answer"}} for name in ("old", "new")]
    named = [{"name": "m"} | metric for metric in metrics]
    dataset = {"path": "cases.csv", "expected": "answer"}
    return ExperimentSpec.model_validate({"dataset": dataset, "variants": variants, "metrics": named} | more)


def case(answer=None, inputs=None, **hidden):
    return Case("c1", "key", inputs or {"question": "Why?"}, {"answer": answer, **hidden})


@asynccontextmanager
async def services(folder=Path()):
    async with ModelClient(Allowance()) as models, UserCode(folder, models) as code:
        yield models, code


@asynccontextmanager
async def scoring(*metrics, folder=Path(), call_cache=None, **more):
    """Gives a function of an output, or its value, and a case."""
    async with services(folder) as (models, code):
        call_cache = MemoryCache() if call_cache is None else call_cache
        context = Context(experiment(*metrics), Snapshot("d", 1), folder, models, call_cache, code=code, **more)
        async with Scorer(context) as scorer:

            def score(output, row=None, *, variant="new", baseline=None):
                output = output if isinstance(output, Output) else Output(output)
                return scorer.score(
                    variant, row or case(), output, repeat=0, baseline=baseline, is_baseline=variant == "old"
                )

            yield score


def judge(stub, question=None, **more):
    questions = [{"name": "good", "ask": "Is it good?"} | (question or {})]
    return JudgeSpec.model_validate({"model": "openai/judge", "baseUrl": stub.url, "questions": questions} | more)


def verdict(answer, reason="Because."):
    return json.dumps({"reason": reason, "verdict": answer})


def frames(text):
    """What a judge is shown, by frame."""
    return {name: held for name, _, held in re.findall(r"<([\w-]+)-([0-9a-f]{16})>\n(.*?)\n</\1-\2>", text, re.DOTALL)}
