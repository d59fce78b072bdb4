"""A `command` variant in an image of its own, with its files packed by `bakeoff apply`."""

import json
import subprocess

from tests.e2e.cluster import RUNNER_IMAGE, echo_spec, manifest

AGENT = """
import json, os, sys, urllib.request

case = json.load(sys.stdin)
assert list(case) == ["word"], "It was given a hidden column."
body = json.dumps({"model": "stub", "messages": [{"role": "user", "content": case["word"]}]}).encode()
reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
print(reply["choices"][0]["message"]["content"])
"""


def test_its_calls_are_seen_and_a_second_run_pays_only_for_a_new_case(namespace, servers, serve_stub, tmp_path):
    runner = {"image": RUNNER_IMAGE, "env": [{"name": "OPENAI_BASE_URL", "value": serve_stub("commanded")}]}
    variant = {"name": "app", "version": "1", "command": {"run": ["sh", "start.sh"]}, "runner": runner}
    prices = {"stub": {"inputPerMillion": 1, "outputPerMillion": 1}}
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "agent.py").write_text(AGENT)
    (tmp_path / "start.sh").write_text("exec python src/agent.py\n")

    def run(number, cases):
        spec = echo_spec("http://unused", cases, variants=[variant], prices=prices)
        (tmp_path / "e.yaml").write_text(json.dumps(manifest("Experiment", "command", spec=spec)))
        subprocess.run(["bakeoff", "apply", "e.yaml", "-n", namespace.name], cwd=tmp_path, check=True)
        card = namespace.finished_run("command", number)
        metrics = card["results"][0]["metrics"]
        assert (metrics["accuracy"]["mean"], metrics["cost"]["cases"]) == (1, cases)
        return card["spent"]["calls"], servers.calls("commanded")

    assert run(1, cases=4) == (4, 4)
    assert run(2, cases=5) == (1, 5)
