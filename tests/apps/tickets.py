"""The Experiment that the agents run in, and the comparison of bakeoff's counts with the provider's."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from bakeoff.readers import LocalReader
from bakeoff_core.queries.protocol import ReadResults
from bakeoff_core.store import Store
from tests.apps.agents.shop import look_up
from tests.provider import Bill

AGENTS = Path(__file__).parent / "agents"


def tickets(count):
    """With no order, one or two. Half are streamed."""
    for ticket in range(count):
        orders = [f"{ticket + 1}{n}" for n in range(ticket % 3)]
        yield {
            "ticket": ticket,
            "question": f"Ticket {ticket}: where is " + " and ".join(f"#{order}" for order in orders),
            "stream": ticket % 4 > 1,
            "answer": "; ".join(map(look_up, orders)) or "No order.",
        }


def python(function, **fields):
    return {"name": "agent", "python": {"function": function}} | fields


def spec_of(*variants, cases=64, **fields):
    return {
        "dataset": {"cases": list(tickets(cases)), "expected": "answer"},
        "variants": list(variants),
        "metrics": [
            {"name": "right", "exact": {}},
            {"name": "looked", "toolCalls": {"required": ["look_up"]}},
        ],
        "limits": {"concurrency": 64},
    } | fields


def rows_of(results):
    with Store(results._store) as store:
        return LocalReader(store).ask(ReadResults(f"{results.experiment}@{results.run}"))


def tool_calls_in(trajectory):
    functions = [call["function"] for message in trajectory for call in message.get("tool_calls") or ()]
    return [(each["name"], json.loads(each["arguments"])) for each in functions]


def bill_of(output):
    usage = output.usage
    return Bill(usage.calls, usage.input_tokens, usage.output_tokens, usage.cost, tool_calls_in(output.trajectory))


def assert_counted_as_billed(rows, provider):
    """Every answer is right, and each case has its own calls, tokens, dollars and tool calls."""
    assert len(rows) == len(provider.bills) > 0
    for row in rows:
        output, ticket = row.output, row.case.inputs["ticket"]
        billed = provider.bills[ticket]
        requests = billed.calls + provider.throttled[ticket]
        assert row.missing is None
        assert (output.error, output.value) == (None, row.case.hidden["answer"])
        assert output.unknown.keys() <= {"latency"}
        assert bill_of(output) == replace(billed, calls=requests, usd=pytest.approx(billed.usd))
        assert (row.measures["cost"], row.measures["looked"]) == (pytest.approx(billed.usd), bool(billed.tool_calls))
        told = [message["content"] for message in output.trajectory if message["role"] == "tool"]
        assert len(told) == len(billed.tool_calls)
        assert all(look_up(**call[1]) in result for call, result in zip(billed.tool_calls, told, strict=True))
        assert output.trajectory[-1]["content"] == output.value


def assert_spent_as_billed(spent, provider):
    total = provider.total
    assert (spent.calls, spent.tokens) == (total.calls, total.tokens)
    assert spent.usd == pytest.approx(total.usd, abs=1e-6)
