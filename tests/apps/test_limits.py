"""An app's own calls are retried, and held to the budget."""

import pytest

import bakeoff
from tests.apps.tickets import assert_counted_as_billed, python, rows_of

LIMITS = {"concurrency": 64, "maxTokens": 100}


def scores(results):
    return {row.case.id: (row.measures["right"], row.measures["looked"]) for row in rows_of(results)}


# The first SDK retries twice by itself, and the second never.
@pytest.mark.parametrize("function", ["on_openai:answer", "on_google:answer_async"])
def test_throttling_changes_no_score(serve, run, function):
    serve()
    undisturbed = run(python(function), name="undisturbed", cases=24)
    provider = serve(throttle=0.4)
    throttled = run(python(function), name="throttled", cases=24)
    assert scores(throttled) == scores(undisturbed)
    assert_counted_as_billed(rows_of(throttled), provider)
    assert provider.throttled.total() > provider.total.calls / 3


@pytest.mark.parametrize(("cap", "most"), [("calls", 50), ("tokens", 6000), ("usd", 0.02)])
def test_the_providers_count_stays_within_a_budget(serve, run, cap, most):
    provider = serve(throttle=0.4)
    with pytest.raises(bakeoff.Unfinished, match="Budget") as stopped:
        run(python("on_openai:answer_async"), budget={cap: most}, limits=LIMITS)
    total = provider.total
    billed = {"calls": total.calls, "tokens": total.tokens, "usd": total.usd}
    assert most / 3 < billed[cap] <= most
    assert all(row.measures["right"] == 1 for row in rows_of(stopped.value.results))


def test_a_limit_is_written_only_into_requests_that_have_none(serve, run):
    provider = serve()
    variants = [python(f"on_{name}:answer", name=name) for name in ("openai", "anthropic", "google")]
    run(*variants, cases=1, budget={"usd": 1}, limits=LIMITS)
    sent = {turn.model: request.body for turn, request in zip(provider.turns, provider.requests, strict=True)}
    assert sent["gpt-5.4"]["max_completion_tokens"] == 100
    assert sent["gemini-2.5-flash"]["generationConfig"]["maxOutputTokens"] == 100
    assert sent["claude-haiku-4-5"]["max_tokens"] == 200
    assert sent["text-embedding-3-small"].keys() == {"model", "input", "encoding_format"}
