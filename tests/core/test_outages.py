"""In a cluster, a run waits out an outage."""

from bakeoff_core.coordinator import outages
from bakeoff_core.records.evidence import Output, Result, Score
from tests.simulation import Runner, Simulation, spec_of


class Flaky(Runner):
    """`is_down(row)` says whether the server turns this case away."""

    def __init__(self, live, is_down, judge=False):
        super().__init__(live, lambda *_: 1)
        self.is_down, self.judge, self.tries = is_down, judge, 0

    def _result(self, task):
        if not self.is_down(task.case.inputs["row"]):
            return super()._result(task)
        self.tries += 1
        if self.judge:
            return Result(
                task.trial, task.slot, task.output or Output(1.0), None, {"quality": Score(None, "503", "Outage")}
            )
        return Result(task.trial, task.slot, missing="HTTP 503: try later", outage=True)


def drive(sim, runner, seconds):
    end = sim.clock.now + seconds
    while sim.clock.now < end and not (grant := runner.report()).done:
        runner.evaluate()
        sim.clock.now += 0.01 if grant.tasks else 5
    return sim.live.refresh().scorecard


def test_it_pauses_says_why_and_goes_on(store):
    sim = Simulation(store)
    start = sim.clock.now
    runner = Flaky(sim.open(spec_of("a"), 100), lambda _: len(runner.produced) >= 30 and sim.clock.now < start + 300)
    waiting = drive(sim, runner, 200)
    assert (waiting.phase, waiting.reason, waiting.progress.done) == ("Running", "ProviderUnavailable", 30)
    assert "HTTP 503" in waiting.message
    card = drive(sim, runner, 200)
    assert (card.phase, card.result("a").missing, len(runner.produced)) == ("Succeeded", 0, 100)
    assert runner.tries < 20 * 16


def test_a_judges_outage_costs_no_output(store):
    sim = Simulation(store)
    start = sim.clock.now
    runner = Flaky(sim.open(spec_of("a"), 16), lambda _: sim.clock.now < start + 30, judge=True)
    card = drive(sim, runner, 200)
    assert (card.phase, card.result("a").missing, runner.produced) == ("Succeeded", 0, [])


def test_a_case_that_fails_while_others_work_is_missing(store):
    sim = Simulation(store)
    card = drive(sim, Flaky(sim.open(spec_of("a"), 100), lambda row: row in (3, 99)), 120)
    assert (card.phase, card.result("a").missing) == ("Succeeded", 2)


def test_it_gives_up_in_the_end(store):
    sim = Simulation(store)
    card = drive(sim, Flaky(sim.open(spec_of("a"), 100), lambda _: True), outages.PATIENCE + 200)
    assert (card.phase, card.reason) == ("Failed", "TrialFailed")


def test_a_laptop_does_not_wait(store):
    sim = Simulation(store, namespace="")
    assert drive(sim, Flaky(sim.open(spec_of("a"), 100), lambda _: True), 1).phase == "Failed"
