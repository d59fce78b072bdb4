"""Drives the real coordinator with scripted runners, with no model and no event loop."""

import itertools

from bakeoff_core.coordinator import Coordinator, Setup
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Case, Output, Result, Score, Snapshot, Usage
from bakeoff_core.records.wire import AddCases, Caller, FinishLoad, Hello, Pool, Report
from bakeoff_core.spec import ExperimentSpec, JudgeSpec

ERROR, MISSING = "error", "missing"
ANY_VARIANT = Pool("evaluate")
PAIRWISE = {
    "judge": JudgeSpec(model="openai/judge", questions=[{"name": "quality", "ask": "Which?", "pairwise": True}])
}


def spec_of(*variants, **fields):
    """A variant is a name, or a whole variant. Its one metric is `quality`."""
    named = [{"name": v, "version": v, "python": {"function": "app:f"}} if isinstance(v, str) else v for v in variants]
    base = {"dataset": {"path": "cases.csv"}, "metrics": [{"name": "quality", "value": {}}], "variants": named}
    return ExperimentSpec.model_validate(base | fields)


class Clock:
    now = 1_000_000.0

    def __call__(self):
        return self.now


class Runner:
    """`answer(variant, row, repeat)` gives a score, ERROR, MISSING, or a score and an Output."""

    _numbers = itertools.count()

    def __init__(self, live, answer, pool=ANY_VARIANT, by_position=False):
        """An answer is given the case's row, or with `by_position` its place in the run's own order."""
        self.live, self.answer, self.by_position = live, answer, by_position
        self.name = f"runner-{next(self._numbers)}"
        self.caller = Caller(live.id, pool, self.name)
        self.sequence = 0
        self.tasks, self.results, self.briefs, self.produced = [], [], {}, []

    def send(self, request):
        return self.live.handle(self.caller, request)

    def report(self, **fields):
        self.sequence += 1
        holding = [(task.trial, task.slot) for task in self.tasks]
        results, self.results = self.results, []
        grant = self.send(Report(self.name, self.sequence, results, holding=holding, **fields))
        self.briefs |= grant.trials
        self.tasks = [task for task in self.tasks + grant.tasks if task.trial not in grant.cancel]
        return grant

    def evaluate(self, count=None):
        count = len(self.tasks) if count is None else count
        self.results += map(self._result, self.tasks[:count])
        del self.tasks[:count]

    def _result(self, task):
        variant, repeats = self.briefs[task.trial].variant, self.live.record.repeats
        if task.output is None:
            self.produced.append((self.briefs[task.trial].name, task.slot))
            row = task.slot // repeats if self.by_position else task.case.inputs["row"]
            value = self.answer(variant, row, task.slot % repeats)
            if value == MISSING:
                return Result(task.trial, task.slot, missing="The server was down.")
            output = Output(error="ValueError: no", latency=0.001) if value == ERROR else value
            output = (
                output if isinstance(output, Output) else Output(float(value), latency=1.0, usage=Usage(1, 5, 5, 0.01))
            )
        else:
            output = task.output
        scores = None if self.caller.pool.role == "produce" else {"quality": Score(output.value or 0.0)}
        return Result(task.trial, task.slot, output, None, scores, task.reused)

    def work(self):
        while self.report().tasks or self.tasks:
            self.evaluate()
        self.report(leaving=True)
        return self


class Simulation:
    def __init__(self, store, namespace="team", name="test"):
        self.clock = Clock()
        self.store, self.namespace, self.name = store, namespace, name
        self.restart()

    def restart(self):
        self.coordinator = Coordinator(self.store, self.clock)

    def open(self, spec, rows, group=lambda row: None, **setup):
        """`rows` is a count, or the rows' numbers in their order."""
        rows = list(range(rows) if isinstance(rows, int) else rows)
        setup = Setup(self.namespace, self.name, spec, sources=digest(rows), **setup)
        live = self.live = self.coordinator.open(setup, reopen_finished=True)
        loader = Runner(live, None)
        if loader.send(Hello()).load:
            cases = [Case(str(row), f"key{row}", {"row": row}, {"label": "secret"}, group(row)) for row in rows]
            loader.send(AddCases(0, cases))
            loader.send(FinishLoad(Snapshot(digest(rows), len(rows), ["row", "label"])))
        return live

    def run(self, spec, rows, answer, by_position=False, **setup):
        live = self.open(spec, rows, **setup)
        self.produced = Runner(live, answer, by_position=by_position).work().produced
        return live.refresh().scorecard


def by_name(**columns):
    """An answer that looks each variant's scores up by its name."""
    return lambda variant, row, _: columns[variant["name"]][row]
