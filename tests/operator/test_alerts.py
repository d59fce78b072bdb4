"""promtool runs the chart's rules. Each case has series that must fire, beside series that must not."""

import json
import subprocess

import yaml

from tests.prometheus import FILES, program

RULES = FILES / "alerts.yaml"
ON, OFF = "1x90", "0x90"


def series(name, values, **labels):
    labels = ",".join(f'{label}="{value}"' for label, value in ({"namespace": "team"} | labels).items())
    return {"series": f"bakeoff_{name}{{{labels}}}", "values": values}


def rising(step):
    return f"0+{step}x90"


def spending(experiment, spent, budget=10, running=ON):
    return [
        series("experiment_spent", f"{spent}x90", experiment=experiment, unit="usd"),
        series("experiment_budget", f"{budget}x90", experiment=experiment, unit="usd"),
        series("experiment_phase", running, experiment=experiment, phase="Running"),
    ]


def calling(target, **outcomes):
    return [
        series("model_calls_total", rising(n), experiment="a", target=target, outcome=o) for o, n in outcomes.items()
    ]


def serving(source, failures):
    return [
        series("gateway_requests_total", rising(100), source=source),
        series("gateway_upstream_failures_total", rising(failures), source=source),
    ]


# By alert: the series, a minute at which it is still quiet, one at which it fires, and its labels and summary then.
CASES = {
    "BakeoffOperatorDown": (
        [series("operator_queue_depth", "0x10 stale")],
        (14, 17),
        {"severity": "critical", "namespace": None},
        "The operator cannot be scraped. Runners give up on it after ten minutes.",
    ),
    "BakeoffOperatorOutOfTouch": (
        [series("operator_last_resync_timestamp_seconds", "0+60x10 600x20")],
        (12, 15),
        {},
        "The operator in team cannot list Experiments. See its log.",
    ),
    "BakeoffOperatorErrors": (
        [
            series("operator_pass_errors_total", rising(1)),
            series("operator_pass_errors_total", "0 1x90", namespace="b"),
        ],
        (10, 20),
        {},
        "Passes of the operator in team keep failing. See its log.",
    ),
    "BakeoffOperatorBacklog": (
        [series("operator_queue_depth", "80x90"), series("operator_queue_depth", "200x5 3x90", namespace="b")],
        (10, 20),
        {},
        "The operator in team is falling behind.",
    ),
    "BakeoffExperimentStopped": (
        [
            series("experiment_phase", ON, experiment="a", phase="Stalled"),
            series("experiment_phase", OFF, experiment="b", phase="Stalled"),
            series("experiment_phase", ON, experiment="b", phase="Suspended"),
        ],
        (5, 11),
        {"experiment": "a", "phase": "Stalled"},
        "team/a is Stalled. Its conditions say why.",
    ),
    "BakeoffGateNotPassed": (
        [
            series("experiment_verdict", "0x5 1x90", experiment="a", verdict="Inconclusive"),
            series("experiment_verdict", ON, experiment="b", verdict="Passed"),
        ],
        (5, 6),
        {"experiment": "a", "verdict": "Inconclusive"},
        "The gate of team/a is Inconclusive.",
    ),
    "BakeoffBudgetNearlySpent": (
        [*spending("a", "1x5 9.5"), *spending("b", 5), *spending("ended", 10, running=OFF), *spending("free", 1, 0)],
        (5, 6),
        {"severity": "info", "experiment": "a", "unit": "usd"},
        "team/a has used 95% of its usd.",
    ),
    "BakeoffQuotaNearlySpent": (
        [
            series("quota_used", "100x5 475x90", quota="cap", unit="usd"),
            series("quota_cap", "500x90", quota="cap", unit="usd"),
            series("quota_used", "5x90", quota="closed", unit="usd"),
            series("quota_cap", OFF, quota="closed", unit="usd"),
        ],
        (5, 6),
        {"quota": "cap", "unit": "usd"},
        "team has used 95% of the usd in its SpendQuota cap.",
    ),
    "BakeoffQuotaExhausted": (
        [series("quota_exhausted", "0x5 1x90", quota="cap"), series("quota_exhausted", OFF, quota="wide")],
        (5, 6),
        {"quota": "cap"},
        "Work in team waits until the SpendQuota cap is raised or resets.",
    ),
    "BakeoffModelFailing": (
        [*calling("m", ok=60, throttled=30, timeout=30), *calling("fine", ok=60, timeout=6, cancelled=60)],
        (5, 15),
        {"experiment": "a", "target": "m"},
        "50% of the calls from team/a to m fail.",
    ),
    "BakeoffJudgeNotReady": (
        [series("judge_ready", OFF, judge="j"), series("judge_ready", "0x30 1x60", judge="calibrated")],
        (50, 61),
        {"judge": "j"},
        "The Judge team/j is not ready, and holds its Experiments.",
    ),
    "BakeoffGatewayUpstreamFailing": (
        [*serving("shop", 20), *serving("fine", 1)],
        (3, 10),
        {"severity": "critical", "source": "shop"},
        "Production requests through team/shop get no whole reply.",
    ),
    "BakeoffGatewayLosingCaptures": (
        [series("gateway_drops_total", rising(1), source="shop", reason=why) for why in ("queue_full", "unwanted")],
        (10, 20),
        {"source": "shop", "reason": "queue_full"},
        "team/shop keeps losing captures: queue_full.",
    ),
}


def test_every_alert_has_a_case():
    groups = yaml.safe_load(RULES.read_text())["groups"]
    assert {rule["alert"] for group in groups for rule in group["rules"]} == CASES.keys()


def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    tests = []
    for alert, (given, (quiet, firing), labels, summary) in CASES.items():
        labels = {
            name: value for name, value in ({"severity": "warning", "namespace": "team"} | labels).items() if value
        }
        fired = [{"exp_labels": labels, "exp_annotations": {"summary": summary}}]
        checks = [
            {"alertname": alert, "eval_time": f"{minute}m", "exp_alerts": expected}
            for minute, expected in ((quiet, []), (firing, fired))
        ]
        tests.append({"interval": "1m", "input_series": given, "alert_rule_test": checks})
    (tmp_path / "tests.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    done = subprocess.run(
        [program("promtool"), "test", "rules", tmp_path / "tests.json"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
