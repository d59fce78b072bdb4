"""A gate that stops early, with a Job for each variant."""

from tests.e2e.cluster import echo_spec, eventually


def test_a_broken_candidate_is_decided_early_and_its_runners_leave(namespace, echo):
    prompts = {"right": "{{ word }}", "wrong": "not {{ word }}"}
    variants = [{"name": name, "version": "1", "chat": {"prompt": prompt}} for name, prompt in prompts.items()]
    gate = {"rules": [{"metric": "accuracy", "maxRegression": 0.02}]}
    namespace.experiment("gate", echo_spec(echo, cases=1000, variants=variants, gate=gate))
    assert "Decided after 16 of 1,000 cases" in namespace.wait("gate", "Stalled", "GateFailed")["message"]
    first = namespace.finished_run("gate", 1)
    assert (first["verdict"], first["gate"]["early"]["cases"]) == ("Failed", 16)
    assert 2 * 16 <= first["spent"]["calls"] <= 2 * 16 + 16  # Runners go ahead by at most `limits.concurrency`.
    eventually(lambda: not namespace.all("pods", "--field-selector=status.phase=Running"))

    namespace.kubectl("annotate", "experiment", "gate", "bakeoff.dev/retry=1")
    again = namespace.finished_run("gate", 2)
    assert (again["gate"]["rules"], again["gate"]["attempt"]) == (first["gate"]["rules"], 1)
    assert again["spent"]["calls"] == 0
