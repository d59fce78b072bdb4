"""Opens a variant as a runner does."""

from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from bakeoff_core.records.evidence import Case, Snapshot
from bakeoff_core.records.wire import TrialBrief
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.resolve import resolve
from bakeoff_llm import ModelClient
from bakeoff_llm.allowance import Allowance
from bakeoff_runners.context import Context
from bakeoff_runners.usercode.supervisor import UserCode
from bakeoff_runners.variants import open_variant


def spec_of(variant, stub=None, dataset=None, **more):
    dataset = dataset or {}
    model = {"defaults": {"chat": {"model": "openai/stub", "baseUrl": stub.url}}} if stub else {}
    source = {} if "traffic" in dataset else {"path": "cases.csv"}
    return ExperimentSpec.model_validate(
        {"dataset": source | dataset, "variants": [{"name": "v", **variant}], **model, **more}
    )


def case(hidden=None, name="c", **inputs):
    return Case(name, name, inputs, hidden or {})


@asynccontextmanager
async def opened(variant, stub=None, *, dataset=None, folder=Path(), examples=(), allowance=None):
    spec = spec_of(variant, stub, dataset)
    async with (
        ModelClient(allowance or Allowance()) as models,
        UserCode(folder, models) as code,
        AsyncExitStack() as stack,
    ):
        context = Context(spec, Snapshot("d", 1, majority="commonest"), folder, models, None, code)
        yield await open_variant(TrialBrief("v", resolve(spec, "v").written(), examples=list(examples)), context, stack)


async def produce(variant, stub, one, **options):
    async with opened(variant, stub, **options) as producer:
        return await producer(one, 0)
