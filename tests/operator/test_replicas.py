from bakeoff_core.records.wire import Caller
from bakeoff_runners.worker.lease import Worker
from tests.simulation import ANY_VARIANT, Runner, Simulation, spec_of


async def test_an_idle_replica_stays_while_another_holds_the_work(store):
    live = Simulation(store).open(spec_of("a"), 1)
    other, reports = Runner(live, lambda *_: 1), []
    assert other.report().tasks

    class Link:
        async def send(self, report):
            reports.append(report)
            if len(reports) == 3:
                other.work()
            return live.handle(Caller(live.id, ANY_VARIANT, "idle"), report)

    await Worker(Link()).run(None, idle_seconds=0)
    assert [report.leaving for report in reports] == [False, False, False, True]
