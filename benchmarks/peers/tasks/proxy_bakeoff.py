"""`bakeoff gateway`, on a store in which a run asks for a tenth of the traffic. No runner works on it meanwhile."""

import os
import sys

from bakeoff_core.coordinator import Coordinator, Setup
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.store import Store

spec = {
    "dataset": {"traffic": {"source": "load", "sample": 0.1, "cases": 1_000_000}},
    "variants": [{"name": "production", "recorded": {"column": "response"}}],
    "metrics": [{"name": "repeats", "contains": {"text": "marker"}}],
}
with Store(".bakeoff") as store:
    Coordinator(store).open(Setup("", "shadow", ExperimentSpec.model_validate(spec)), reopen_finished=False).refresh()
upstream, port = sys.argv[1:] or ("8900", "8910")
command = ["gateway", "load", "--upstream", f"http://127.0.0.1:{upstream}/v1", "--port", port]
os.execv(sys.executable, [sys.executable, "-m", "bakeoff", *command])
