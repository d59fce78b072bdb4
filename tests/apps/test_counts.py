"""Agents on the real SDKs run unchanged, and bakeoff counts what the provider bills."""

import os
import shutil
from pathlib import Path

import pytest

from tests.apps.tickets import assert_counted_as_billed, assert_spent_as_billed, python, rows_of

LIBRARIES = ["openai", "anthropic", "google", "pydantic_ai", "openai_agents", "langgraph", "litellm"]
NODE = Path(__file__).parent / "node"


@pytest.mark.parametrize("function", ["answer", "answer_async"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_of_64_cases_in_flight_gets_its_own_calls(serve, run, library, function):
    provider = serve(gather=64)
    results = run(python(f"on_{library}:{function}"))
    assert_counted_as_billed(rows_of(results), provider)
    assert_spent_as_billed(results.spent, provider)
    assert provider.most_in_flight == 64


def test_an_agent_on_node_is_counted(serve, run):
    if not (shutil.which("node") and (NODE / "node_modules").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs Node.js, and `make node-packages`")
    provider = serve(gather=64)
    results = run({"name": "node", "command": {"run": ["node", str(NODE / "agent.mjs")]}})
    assert_counted_as_billed(rows_of(results), provider)
    assert_spent_as_billed(results.spent, provider)
    assert provider.most_in_flight == 64


def test_an_agent_on_ray_is_counted(serve, run):
    provider = serve(gather=64)
    results = run(python("on_openai:answer"), runner={"ray": {"workers": 2, "cpus": 0.25}})
    assert_counted_as_billed(rows_of(results), provider)
    assert_spent_as_billed(results.spent, provider)
    assert provider.most_in_flight == 64


def test_no_key_is_stored(serve, run, tmp_path):
    provider = serve()
    run(python("on_litellm:answer_async", version="1"), cases=12)
    key = provider.environment["OPENAI_API_KEY"]
    assert all(key in str([request.headers, request.query]) for request in provider.requests)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file())
    assert (b"is in bay" in stored, key.encode() in stored) == (True, False)
