import inspect

from bakeoff.local import engine
from bakeoff_core.spec import Experiment
from benchmarks import optimizers as routing
from tests.e2e.cluster import eventually, manifest
from tests.e2e.conftest import STUB
from tests.runners import test_optimizers as shouting
from tests.runners.test_optimizers_agent import AGENT
from tests.stub_model import StubModel

OPTIMIZER = "-lbakeoff.dev/role=optimize"


def serve(namespace, name, reply, delay=0):
    """A stand-in model that answers with this function."""
    script = [
        STUB.partition('if __name__ == "__main__":')[0],
        f"import re\nSTART = {routing.START!r}",
        inspect.getsource(reply),
        f"with StubModel({reply.__name__}, delay={delay}, host='0.0.0.0', port=8080):\n    threading.Event().wait()",
    ]
    return namespace.serve(name, "\n".join(script)) + "/v1"


async def test_gepa_is_killed_halfway_and_ends_as_it_does_locally(namespace, store, tmp_path):
    def spec(model, proposer):
        written = routing.experiment(30, 0, model, proposer).spec.written()
        return written | {"search": written["search"] | {"holdout": 0.3}}

    with StubModel(routing.student) as model, StubModel(routing.teacher) as proposer:
        whole = Experiment.model_validate(manifest("Experiment", "route", spec=spec(model.url, proposer.url)))
        local = await engine.run(engine.LocalRun(whole, tmp_path), store)
    urls = serve(namespace, "model", routing.student, 0.5), serve(namespace, "proposer", routing.teacher)
    namespace.experiment("route", spec(*urls))
    eventually(lambda: namespace.calls("proposer") >= 2, 120)
    (killed,) = namespace.all("pods", OPTIMIZER)
    namespace.kubectl("delete", "pod", killed["metadata"]["name"], "--grace-period=0", "--force")
    assert namespace.calls("proposer") < proposer.calls
    namespace.wait("route", seconds=180)
    results = namespace.results("route")
    assert (results["best"], results["bestVariant"]["chat"]["prompt"]) == (
        local.best,
        local.best_variant["chat"]["prompt"],
    )
    assert namespace.calls("model") == model.calls
    assert namespace.calls("proposer") - proposer.calls in (0, 1)  # One may have been in flight.
    assert [volume["name"] for volume in killed["spec"]["volumes"]] == ["identity", "tmp"]
    assert len(namespace.all("trials")) == local.search.trials


def test_an_agent_runs_in_a_container_with_no_token(namespace):
    command = ["python", "-c", AGENT, "best", "/bakeoff/identity", "/bakeoff/files", "/var/run/secrets/kubernetes.io"]
    search = {"trials": 3, "proposer": {"command": command}}
    runner = {"env": [{"name": "SOME_KEY", "value": "secret"}]}
    namespace.apply(
        shouting.experiment(serve(namespace, "model", shouting.student), "", "agent", search, runner=runner)
    )
    namespace.wait("tune", seconds=180)
    results = namespace.results("tune")
    assert results["bestVariant"]["chat"]["prompt"] == shouting.PLANTED
    assert [bool(call["refused"]) for call in results["search"]["ledger"]] == [False, True, False, True]
