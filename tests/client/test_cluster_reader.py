"""Reading a cluster that comes and goes, through a stand-in for kubectl."""

import os
import sys
from pathlib import Path

import pytest

from bakeoff.cluster import reader as module
from bakeoff.cluster.kubectl import Unreachable
from bakeoff.readers import open_reader
from bakeoff_core.queries.protocol import ListExperiments, RunPruned, Show

# It notes each start. The file `state` says how the cluster is.
KUBECTL = """
import http.server, json, pathlib, sys

state = pathlib.Path("state")
verb = "read" if any("--raw" in each for each in sys.argv) else "proxy" if "proxy" in sys.argv else "ticket"
print(verb, file=open("started", "a"), flush=True)

class Proxy(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        self.send_response({"up": 200, "down": 500, "forgot": 403, "no operator": 503}[state.read_text()])
        self.end_headers()
        if state.read_text() == "forgot":
            state.write_text("up")
        answer = {"error": "Gone.", "kind": "RunPruned"} if asked["type"] == "Show" else {"answer": []}
        self.wfile.write(json.dumps(answer).encode())

if verb == "proxy":
    server = http.server.HTTPServer(("127.0.0.1", 0), Proxy)
    print(f"Starting to serve on 127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
if state.read_text() == "down":
    sys.exit("The connection to the server was refused")
if verb == "read" and state.read_text() == "no operator":
    state.write_text("up")
    sys.exit("Error from server (ServiceUnavailable): no endpoints available")
print(json.dumps({"answer": [], "metadata": {"namespace": "team"}}))
"""


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    Path("kubectl").write_text(f"#!{sys.executable} -S\n{KUBECTL}")
    Path("kubectl").chmod(0o700)
    Path("state").write_text("up")
    return Path("state")


def test_a_session_starts_kubectl_only_at_first_and_after_a_loss(state):
    with open_reader("team", lasting=True) as reader:
        assert [reader.ask(ListExperiments()) for _ in range(5)] == [[]] * 5
        with pytest.raises(RunPruned):
            reader.ask(Show())
        assert Path("started").read_text().split() == ["ticket", "proxy"]
        for fault in ("no operator", "down"):
            state.write_text(fault)
            with pytest.raises(Unreachable):
                reader.ask(ListExperiments())
            state.write_text("up")
            assert reader.ask(ListExperiments()) == []
        state.write_text("forgot")  # As when its ticket was deleted.
        assert reader.ask(ListExperiments()) == []


def test_a_command_waits_for_a_standby_to_take_over(state, monkeypatch):
    with open_reader("team") as reader:
        state.write_text("no operator")
        assert reader.ask(ListExperiments()) == []
        monkeypatch.setattr(module, "_TAKEOVER_SECONDS", 0)
        state.write_text("no operator")
        with pytest.raises(Unreachable, match="BAKEOFF_OPERATOR_NAMESPACE"):
            reader.ask(ListExperiments())
