"""Measures the CPU that one case of a chat variant costs in each model API.

usage: python -m benchmarks.apis [--cases N] [--rounds N]

A case's cost is the CPU of `bakeoff run` on N cases, less that on one case, over N - 1. So it includes the template,
the check and the store, and leaves out start-up and the stub model. A streamed reply has its text in two events.
"""

import argparse
import contextlib
import os
import tempfile
from statistics import median

from benchmarks.checkouts import cpu, write
from benchmarks.interfaces import BAKEOFF
from tests.llm.wire import APIS, says
from tests.stub_model import StubModel


def run(count, chat):
    write(count, {"chat": chat}, {"exact": {}}, None)
    return cpu(BAKEOFF)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--cases", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    with (
        StubModel(says("positive"), record=False) as stub,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
    ):
        print("| api | stream | CPU a case, ms | load |\n|---|---|---|---|")
        for api, stream in ((api, stream) for stream in (False, True) for api in APIS):
            chat = {"model": "openai/stub", "baseUrl": stub.url, "api": api, "stream": stream, "prompt": "{{ review }}"}
            seconds = median(run(given.cases, chat) - run(1, chat) for _ in range(given.rounds))
            print(
                f"| {api} | {stream} | {seconds / (given.cases - 1) * 1000:.2f} | {os.getloadavg()[0]:.1f} |",
                flush=True,
            )
