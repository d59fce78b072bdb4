# ruff: noqa: F401, F811 - Fixtures are imported.


from tests.client.authoring import here, manifest, stub, write
from tests.client.commandline import printed_json
from tests.client.test_estimate import YES, calls
from tests.client.test_seen_calls import CLIENTS


def test_the_low_end_allows_for_stored_replies_and_the_verdicts_on_them(stub, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
    stub.reply = lambda request: YES if "response_format" in request.body else "Soon."
    judge = {"model": "m", "baseUrl": stub.url, "version": "1", "questions": [{"name": "good", "ask": "Is it good?"}]}
    spec = {
        "dataset": {"cases": [{"q": "One"}, {"q": "Two"}]},
        "variants": [{"name": "v", "version": "1", "python": {"function": "app:answer"}}],
        "metrics": [{"name": "good", "judge": {"name": "j"}}],
    }
    file, source = manifest(spec, j=judge), f"{CLIENTS}\ndef answer(case):\n    return quietly(case['q'])\n"
    write("app.py", source)
    assert printed_json("run", file)["spent"]["calls"] == 4
    write("app.py", f"{source}# An edit.\n")
    low, high = calls(printed_json("estimate", file)["total"])
    assert low == printed_json("run", file)["spent"]["calls"] == 0
    assert high >= 4
