"""A stand-in for OpenAI, Anthropic and Google, whose replies their SDKs accept. It keeps its own bill for each ticket.

Its model reads a question such as "Ticket 7: where are #70 and #71?". If it is offered tools, it calls `look_up` for
each order, and then answers with what the tool said. Without tools it repeats the last message.
"""

import asyncio
import json
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from aiohttp import web

from tests import provider_apis
from tests.provider_apis import Turn
from tests.stub_model import Request, StubModel

# List prices, in dollars for a million tokens: input, cached input and output.
PRICES = {
    "gpt-5.4": (2.5, 0.25, 15),
    "gpt-5.4-mini": (0.75, 0.075, 4.5),
    "gpt-5.4-nano": (0.2, 0.02, 1.25),
    "claude-haiku-4-5": (1, 0.1, 5),
    "gemini-2.5-flash": (0.3, 0.03, 2.5),
    "text-embedding-3-small": (0.02, 0.02, 0),
    "my-model": (3, 3, 7),
}
FORGETFUL = "gpt-5.4-nano"  # It looks up only the first order.


@dataclass
class Bill:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0
    tool_calls: list = field(default_factory=list)  # Each a name and its arguments.

    @property
    def tokens(self):
        return self.input_tokens + self.output_tokens

    def add(self, turn):
        fresh, cached, written = PRICES[turn.model]
        self.calls += 1
        self.input_tokens += turn.read
        self.output_tokens += turn.written
        self.usd += (fresh * (turn.read - turn.cached) + cached * turn.cached + written * turn.written) / 1e6
        self.tool_calls += [("look_up", arguments) for arguments in turn.calls.values()]


class Provider(StubModel):
    """`throttle` is the share of requests that get a 429. The first replies wait until `gather` requests are open."""

    def __init__(self, *, throttle=0, gather=1, **options):
        super().__init__(**options)
        self.throttle, self.gather = throttle, gather
        self.throttled = Counter()  # By ticket. These requests are on no bill.
        self.bills = defaultdict(Bill)  # By ticket.
        self.total = Bill()
        self.turns = []
        self._random = random.Random(0)
        self._gathered = asyncio.Event()

    @property
    def environment(self):
        """What points the SDKs here, and keeps them from calling anyone else."""
        return {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_BASE": self.url,
            "ANTHROPIC_BASE_URL": self.origin,
            "ANTHROPIC_API_BASE": self.origin,
            "ANTHROPIC_API_URL": self.origin,
            "GOOGLE_GEMINI_BASE_URL": self.origin,
            "GEMINI_API_BASE": f"{self.origin}/v1beta",
            "OPENAI_API_KEY": "a-key-for-tests",
            "ANTHROPIC_API_KEY": "a-key-for-tests",
            "GEMINI_API_KEY": "a-key-for-tests",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        }

    async def _handle(self, http):
        request = Request(http.path, dict(http.headers), await http.json(), dict(http.query))
        api = provider_apis.at(request.path)
        ticket = int(re.search(r"Ticket (\d+)", json.dumps(request.body))[1])
        if self._random.random() < self.throttle:
            self.throttled[ticket] += 1
            return web.json_response(api.throttled, status=429, headers={"retry-after-ms": "5"})
        self.requests.append(request)
        turn = self._take_turn(api, request, ticket)
        await self._wait_for_others()
        if not api.streams(request):
            return web.json_response(api.reply(turn, request))
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(http)
        for event in api.events(turn, request):
            await response.write(event.encode())
        return response

    def _take_turn(self, api, request, ticket):
        whole = json.dumps(request.body)
        turn = Turn(f"{ticket}x{self.bills[ticket].calls}", api.model(request))
        if request.body.get("tools"):
            orders = list(dict.fromkeys(re.findall(r"#(\d+)", whole)))
            found = re.findall(r"\d+ is in bay \d+", whole)
            left = orders[len(found) : 1 if turn.model == FORGETFUL else None]
            at_once = left if ticket % 2 else left[:1]
            turn.calls = {f"call_{order}": {"order": order} for order in at_once}
            turn.text = "" if left else "; ".join(found) or "No order."
        else:
            turn.text = request.prompt or "No tools."
        # No two tickets use the same number of tokens, so a call that is put down to the wrong one shows.
        turn.read = len(whole) // 8 + ticket
        if api is not provider_apis.Embeddings:
            turn.cached = 8 * (ticket % 3)
            turn.written = 5 + len(turn.text.split()) + 4 * len(turn.calls)
        self.turns.append(turn)
        self.total.add(turn)
        self.bills[ticket].add(turn)
        return turn

    async def _wait_for_others(self):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        if self.in_flight >= self.gather:
            self._gathered.set()
        try:
            await asyncio.wait_for(self._gathered.wait(), 50)
        except TimeoutError:
            self._gathered.set()
        finally:
            self.in_flight -= 1
