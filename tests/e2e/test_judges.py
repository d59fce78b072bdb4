import json
import subprocess
import sys

from tests.e2e.cluster import config_map, echo_spec, eventually, manifest, metrics

WEATHER = '''
from mcp.server import MCPServer

server = MCPServer("weather")


@server.tool()
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    print("asked about", city, flush=True)
    return f"It is sunny in {city}."


server.run("streamable-http", host="0.0.0.0", port=8080)
'''


def test_a_team_calls_a_real_mcp_server_through_the_real_model(namespace, real_model):
    tools = [{"mcp": {"url": namespace.serve("weather", WEATHER) + "/mcp"}}]
    team = {"task": "{{ question }}", "agents": [{"name": "scout", "tools": tools, "maxTokens": 60, **real_model}]}
    spec = {
        "dataset": {"cases": [{"question": "What is the weather in Paris?"}]},
        "variants": [{"name": "team", "team": team}],
        "metrics": [{"name": "asked", "toolCalls": {"required": ["get_weather"]}}],
    }
    namespace.experiment("weather", spec)
    namespace.wait("weather", seconds=120)
    assert namespace.results("weather")["results"][0]["metrics"]["asked"]["mean"] == 1
    assert "asked about Paris" in namespace.kubectl("logs", "weather")
    command = [sys.executable, "-m", "bakeoff", "cases", "weather", "-n", namespace.name, "--output", "json"]
    assert "It is sunny in Paris." in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_a_judge_below_min_kappa_holds_its_experiment(namespace, servers, serve_stub, echo):
    url = serve_stub("agreeable", "--reply", json.dumps({"reason": "It is fine.", "verdict": "yes"}))
    rows = [{"input": f"q{n}", "output": f"a{n}", "question": "good", "label": ["yes", "no"][n % 2]} for n in range(8)]
    calibration = {"labels": {"path": "labels.jsonl"}, "files": [{"configMap": "labels"}], "minKappa": 0.6}
    judge = {
        "model": "openai/stub",
        "baseUrl": url,
        "questions": [{"name": "good", "ask": "Is it good?"}],
        "calibration": calibration,
    }
    namespace.apply(
        config_map("labels", {"labels.jsonl": "\n".join(map(json.dumps, rows))}),
        manifest("Judge", "lenient", spec=judge),
        manifest("Experiment", "held", spec=echo_spec(echo, metrics=[{"name": "good", "judge": {"name": "lenient"}}])),
    )
    namespace.wait("lenient", "Stalled", "BelowMinKappa", kind="judge")
    message = namespace.wait("held", "Stalled", "BelowMinKappa")["message"]
    assert "lenient" in message
    assert "minKappa 0.6" in message
    [question] = namespace.get("judge", "lenient")["status"]["questions"]
    assert (question["labels"], question["accuracy"]["mean"], question["kappa"]["mean"]) == (8, 0.5, 0)
    assert f'bakeoff_judge_ready{{judge="lenient",namespace="{namespace.name}"}} 0.0' in metrics()
    eventually(lambda: not namespace.all("jobs"))

    # A lower bar needs no new calibration.
    namespace.patch("judge", "lenient", {"spec": {"calibration": {"minKappa": 0}}})
    namespace.wait("held")
    assert servers.calls("agreeable") == 8 + 4

    namespace.patch("judge", "lenient", {"spec": {"instructions": "Be strict."}})
    assert namespace.finished_run("held", 2)["spent"]["reused"] == 4


def test_a_judges_budget_holds_over_its_pods_and_raising_it_goes_on(namespace, servers, serve_stub):
    url = serve_stub("thrifty", "--reply", json.dumps({"reason": "It is fine.", "verdict": "yes"}), "--delay", "2")
    rows = [{"input": f"q{n}", "output": f"a{n}", "label": ["yes", "no"][n % 2]} for n in range(60)]
    judge = {
        "model": "openai/stub",
        "baseUrl": url,
        "questions": [{"name": "good", "ask": "Is it good?"}],
        "calibration": {"labels": {"cases": rows}, "budget": {"calls": 40}},
    }
    namespace.apply(manifest("Judge", "capped", spec=judge))
    eventually(lambda: servers.calls("thrifty") >= 16, seconds=120)
    namespace.kubectl("delete", "pods", "--all", "--grace-period=0", "--force")
    message = namespace.wait("capped", "Stalled", "BudgetExhausted", kind="judge", seconds=180)["message"]
    assert "`calibration.budget` (calls 40)" in message
    assert 32 <= servers.calls("thrifty") <= 40

    namespace.patch("judge", "capped", {"spec": {"calibration": {"budget": {"calls": 100}}}})
    namespace.wait("capped", reason="Calibrated", kind="judge", seconds=120)
    assert namespace.get("judge", "capped")["status"]["questions"][0]["labels"] == 60
    assert servers.calls("thrifty") <= 60 + 8  # Only the calls that were in flight at the kill are made twice.
