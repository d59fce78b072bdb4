"""Damages good input at random, and feeds it to each parser. tests/test_fuzz.py runs a few seeds of each target.

A longer campaign, under a cap on time and memory: python -m tests.fuzzing SECONDS [TARGET]...
"""

import asyncio
import contextlib
import copy
import io
import json
import math
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from functools import cache
from pathlib import Path

import msgspec

from bakeoff.authoring import profiling, reading
from bakeoff.importing.converting import convert
from bakeoff.local import loading
from bakeoff_core import kubeyaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.variants import Rewrite
from bakeoff_gateway import chat
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.apis import chat_api_at
from bakeoff_llm.faults import Fatal, Unavailable
from bakeoff_llm.retry import Transient
from bakeoff_runners.datasets import load_cases
from bakeoff_runners.judges.verdicts import Unreadable, parse_verdict
from bakeoff_runners.seen.providers import SeenModel
from bakeoff_runners.seen.request import SeenRequest
from bakeoff_runners.seen.sending import Declined, read_reply, usage_of, worst_case
from bakeoff_runners.seen.turns import new_turns
from bakeoff_runners.tools import read_call
from bakeoff_runners.usercode.exchanges import StreamCopy
from bakeoff_runners.usercode.hosting.credentials import keys_in_head
from tests import api_samples as samples
from tests.gateway.wiring import event
from tests.runners.scoring import case, scoring
from tests.runners.test_datasets import workbook

MANIFEST = """
apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: all}
spec:
  dataset:
    cases: [{n1: 1, q: Why, a: "7", o: {x: [1]}}, {n1: 2, q: How, a: 8, o: '{"x": 2}'}]
    id: n1
    expected: a
    group: q
    slices: [q]
    limit: 5
  repeats: 2
  seed: 1
  defaults: {chat: {model: m, baseUrl: "http://127.0.0.1:9/v1", price: {inputPerMillion: 1, outputPerMillion: 1}}}
  variants:
    - name: v
      chat: {system: "{{ q | upper }}", prompt: "{{ q }}", temperature: 0, extra: {top_p: 1}, responseSchema: {}}
    - {name: file, chat: {promptFile: p.txt, examples: ["1"]}, matrix: {chat.maxTokens: [1, 2]}}
    - {name: team, team: {task: "{{ q }}", agents: [{name: a, tools: [{python: "app:f"}]}]}}
    - {name: code, version: "1", python: {function: "app:f", config: {k: 1}}, runner: {env: [{name: A}]}}
    - {name: web, http: {url: "http://127.0.0.1:9/{{ q }}", body: {q: "{{ q }}"}, headers: {A: b}, output: a.b}}
    - {name: old, recorded: {run: previous, ifNone: skip}}
    - {name: floor, anchor: zeroShot}
  metrics:
    - {name: exact, exact: {}, weight: 2, when: a}
    - {name: number, number: {tolerance: 0.1}, extract: {regex: "(.*)", expected: true}}
    - {name: text, contains: {text: "{{ a }}"}, extract: {path: "a[0]"}}
    - {name: regex, regex: {pattern: a+}}
    - {name: fields, fields: {}, expected: o}
    - {name: json, json: {schema: {type: object, properties: {a: {pattern: a, $ref: "#"}}, patternProperties: {a: {}}}}}
    - {name: allowed, allowed: {values: [a, 1]}}
    - {name: judge, judge: {name: j}}
  search: {algorithm: grid, space: {chat.temperature: {min: 0, max: 1, step: 0.5}, chat.extra.top_p: {values: [1]}}}
  gate: {candidate: v, rules: [{metric: exact, maxRegression: 5%}, {metric: latency, statistic: p95, atMost: 3}]}
  budget: {calls: 9, time: 2h}
  limits: {caseTimeout: 5s}
  schedule: 0 3 * * *
---
apiVersion: bakeoff.dev/v1alpha1
kind: Judge
metadata: {name: j}
spec:
  model: openai/gpt-4.1
  questions: [{name: good, ask: "{{ q }}?", levels: [bad, fine]}]
  calibration: {labels: {cases: [{input: a, output: b, q: c, question: good, label: bad}]}}
"""
PROMPTFOO = """
description: All
prompts: ["{{a | dump}}", "file://p.txt", {raw: '[{"role": "user", "content": "{{a}}"}]', label: chat}]
providers: [{id: "openai:chat:m", label: m, config: {temperature: 0, seed: 1}}, {"ollama:m": {config: {}}}]
evaluateOptions: {repeat: 2, maxConcurrency: 2}
defaultTest: {vars: {b: "{{a}}"}, options: {provider: "openai:m"}}
tests:
  - {vars: {a: [x, z]}, metadata: {kind: k}, assert: [{type: contains-any, value: "a, b", weight: 2, metric: m}]}
  - vars: {a: "file://p.txt"}
    assert:
      - {type: assert-set, assert: [{type: regex, value: a+$}, {type: equals, value: {a: 1}}]}
      - {type: is-json, value: {type: object}}
      - {type: similar, value: a, threshold: 0.5}
      - {type: latency, threshold: 5}
      - {type: llm-rubric, value: Good}
  - {description: d, options: {prefix: p}, assert: [{type: javascript, value: "output.includes('a')"}]}
"""
SUNSHOWER = """
kind: ExperimentSet
metadata: {name: s, description: d}
spec:
  task: Go
  trials: 2
  teams: [{name: t, agents: [{name: a, model: {provider: openai, name: m, prompt: p}, harness: {tools: [serper]}}]}]
  judges: [{name: j, model: {name: m}, teamsToEvaluate: [t], metricsToEvaluate: [{metric: m, prompt: 1-3 scale}]}]
"""
PIECES = [
    *"[]{}()<>:,;.-+*?|&!%#=$^_/\\\"'`\n\r\t \0\x85\xa0\ufeff\u2028é😀²٣09e",
    *("{{", "}}", "{%", "%}", "{#", "```", "&a ", "*a ", "<<: ", "---\n", "\\ud800", "<think>", "(?", "{9999999999}"),
    *("1e999", "1e-999", "null", "true", "NaN", "file://", "chat.", "[" * 70, "(" * 2000, "[" * 2000, "9" * 5000),
]
TEXTS = ["", " ", "a", "q", "v", "name", "{{ q }}", "{{ 9 ** 9 ** 9 }}", "a." * 40 + "a", "a" * 5000, "{{" * 20_000]
VALUES = [None, True, False, 0, -1, 0.5, 2**63, 10**30, 1e308, -1e308, 5e-324, [], {}, [None], [[]], [{}], *TEXTS]


def damaged(rng, text):
    """Text or bytes, with a few parts cut, repeated or put in."""
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(text))
        end = start + rng.choice([0, 0, 1, 1, 2, 10])
        piece = rng.choice(PIECES)
        if isinstance(text, bytes):
            piece = rng.choice([piece.encode(), rng.randbytes(end - start)])
        text = text[:start] + rng.choice([piece, piece, piece, text[:0], text[start:end] * 50]) + text[end:]
    return text


def places(value, *path):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield value, key, (*path, key)
        yield from places(item, *path, key)


def other_value(rng, old, found):
    container, key, _ = rng.choice(found)
    changed = damaged(rng, old) if isinstance(old, str) else rng.choice(VALUES)
    return copy.deepcopy(rng.choice([changed, changed, rng.choice(VALUES), rng.choice(VALUES), container[key], [old]]))


def reshaped(rng, value):
    """A JSON value, with a few of its parts replaced or renamed."""
    value = copy.deepcopy(value)
    for _ in range(rng.choice([1, 1, 2])):
        container, key, _ = rng.choice(found := list(places(value)))
        if isinstance(key, str) and rng.random() < 0.1:
            container[damaged(rng, key)] = container.pop(key)
        else:
            container[key] = other_value(rng, container[key], found)
    return value


@cache
def documents(text):
    return kubeyaml.load_all(text, "the sample")


def saved(folder, text):
    (folder / "p.txt").write_text("{{ q }}")
    (folder / "app.py").write_text("def f(): ...")
    (folder / "e.yaml").write_bytes(text.encode())
    return folder / "e.yaml"


def damaged_yaml(rng, text):
    return damaged(rng, text) if rng.random() < 0.2 else kubeyaml.dump_all(reshaped(rng, documents(text)))


def validate(path, settings=()):
    with loading.load([path], settings) as work:
        for source in work.experiments:
            source.check()
            msgspec.json.encode(source.local_run.experiment.written())


def manifests(rng, folder):
    validate(saved(folder, damaged_yaml(rng, MANIFEST)))


def settings(rng, folder):
    container, key, steps = rng.choice(found := list(places(documents(MANIFEST)[0]["spec"])))
    value = other_value(rng, container[key], found)
    setting = f"{'.'.join(map(str, steps))}={value if isinstance(value, str) else json.dumps(value)}"
    validate(saved(folder, MANIFEST), [rng.choice([setting, setting, damaged(rng, setting), setting + "\udce9"])])


def imports(rng, folder):
    convert(saved(folder, damaged_yaml(rng, rng.choice([PROMPTFOO, PROMPTFOO, SUNSHOWER]))), None, None, folder)


ROWS = [{"id": 1, "q": "café, 5", "a": {"x": [1.0]}, "t": ["Hi"]}, {"id": 2, "q": "Two\nlines", "a": None, "t": []}]


def datasets(rng, folder):
    import pyarrow.parquet

    rows = rng.choice([ROWS, reshaped(rng, ROWS)])
    table = 'id,q,a,t\n1,"café, 5",007,Hi\n2,"Two\nlines",,"[""Hi""]"\n'
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), parquet := io.BytesIO())
    sheet = [["id", "q", "a", "t"], [1, rng.choice(["q", damaged(rng, "q")]), "a", "t"]]
    files = {
        "csv": table.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])),
        "json": json.dumps(rows).encode(),
        "jsonl": "\n".join(map(json.dumps, rows)).encode(),
        "yaml": kubeyaml.dump(rows).encode(),
        "parquet": parquet.getvalue(),
        "xlsx": workbook(io.BytesIO(), sheet).getvalue(),
    }
    suffix, data = rng.choice(list(files.items()))
    (path := folder / f"rows.{suffix}").write_bytes(rng.choice([data, damaged(rng, data), damaged(rng, data)]))
    with contextlib.suppress(InvalidInput):
        table = reading.read(reading.source_of(str(path)), lambda _: False, lenient=True).table
        list(profiling.blocks(profiling.profile(table)))
    dataset = {"path": path.name, "id": "id", "expected": "a", "turns": "t", "slices": ["q"]}
    load_cases(ExperimentSpec(dataset=dataset, variants=[{"name": "v", "anchor": "oracle"}]), [], folder)


def outputs(rng, _):
    """Whatever a model writes gets a score. Were it missing instead, it would be left out of the mean."""
    answer = {"a": [1.5, "x"], "b": {"c": "-$1,000.5e2"}}
    schema = {"properties": {"a": {"uniqueItems": True, "items": {"multipleOf": 0.5}}}, "unevaluatedProperties": {}}
    plain = [{"name": kind, kind: {}} for kind in ("exact", "contains", "fuzzy", "fields", "recall", "precision")]
    metrics = [
        *plain,
        {"name": "number", "number": {}, "expected": "number"},
        {"name": "same", "exact": {}, "expected": "number"},
        {"name": "allowed", "allowed": {"values": [1, "a", True, [1]]}},
        {"name": "json", "json": {"schema": schema}},
        {"name": "path", "exact": {}, "extract": {"path": "[a[0], ceil(a[0]), sort(a), to_number(b.c)]"}},
    ]
    value = reshaped(rng, answer)
    text = rng.choice([json.dumps(value), f"So:\n```json\n{json.dumps(answer)}\n```", "12.5"])
    output = rng.choice([value, rng.choice(VALUES), text, damaged(rng, text), damaged(rng, text)])

    async def scores():
        async with scoring(*metrics) as score:
            return await score(output, case(json.dumps(answer), number=12.5))

    assert {name: score.reason for name, score in asyncio.run(scores()).items() if score.value is None} == {}


def verdicts(rng, _):
    fields = {"reason": "Because.", "verdict": "no"}
    text = rng.choice(["{}", "```json\n{}\n```", "<think>So.</think>{}"]).format(json.dumps(fields))
    verdict = parse_verdict(rng.choice([damaged(rng, text), json.dumps(reshaped(rng, fields))]), ("yes", "no"), "x")
    assert msgspec.json.decode(msgspec.json.encode(verdict))[0] == "no"


def streams(rng, _):
    """The recorder counts any exception as one unreadable capture, so a fault here is a hang or a bad case."""
    call = {"index": 0, "id": "c", "function": {"name": "f", "arguments": "{"}}
    deltas = [{"content": "Hi"}, {"tool_calls": [call]}, {"tool_calls": [call | {"id": None}]}]
    stream = b"".join([*map(event, rng.choice([deltas, reshaped(rng, deltas)])), event(finish="stop")])
    reply = chat.UpstreamReply(
        rng.choice([stream, damaged(rng, stream)]), rng.choice(["", "", "", "gzip", "br"]), True, 1.0
    )
    try:
        found = chat.case_of("c", b'{"messages": [{}]}', reply)
    except MemoryError:
        raise
    except Exception as error:
        raise InvalidInput from error
    assert isinstance(msgspec.json.decode(msgspec.json.encode(found))["hidden"]["response"]["content"], str | None)


def model_requests(rng, _):
    """An app's request is relayed or passed on, whatever it holds. A capture may be refused."""
    path, sample = rng.choice(list(samples.REQUESTS.items()))
    body = json.dumps(reshaped(rng, sample)).encode()
    body = rng.choice([body, body, body, damaged(rng, body)])
    keys_in_head(damaged(rng, b"POST /a?key=b HTTP/1.1\r\nAuthorization: Bearer c\r\n\r\n"))
    if request := SeenRequest.read(f"https://api.openai.com/v1/{path}", body):
        request.rewrite(Rewrite(model="gpt-4.1", extra={"text": {"verbosity": "low"}}))
        msgspec.json.encode([new_turns(request, is_first=first) for first in (True, False)])
        (allowance := Allowance()).capped = ["usd"]
        with contextlib.suppress(Fatal):
            assert 0 <= worst_case(request, seen_model(), allowance, 10, 0).usd < math.inf
        request.to_send(asks_for_usage=request.hides_usage)
    if api := chat_api_at(f"/{path}"):
        with contextlib.suppress(ValueError, KeyError, RecursionError):  # The gateway counts these as unreadable.
            msgspec.json.encode(api.read_request(body))
    if request is None:
        raise InvalidInput


@cache
def seen_model():
    return SeenModel("https://api.openai.com/v1", "gpt-4.1", "openai", None)


def model_replies(rng, _):
    """A reply is read, or is unreadable or a provider's fault. What is read has a sound cost and message."""
    path, (whole, events) = rng.choice(list(samples.REPLIES.items()))
    request = SeenRequest.read(f"https://api.openai.com/v1/{path}", json.dumps(samples.REQUESTS[path]).encode())
    is_stream = rng.random() < 0.5
    sample, write = (events, samples.stream_of) if is_stream else (whole, lambda value: json.dumps(value).encode())
    body = write(reshaped(rng, sample)) if rng.random() < 0.7 else damaged(rng, write(sample))
    kept, size = StreamCopy(hides_usage=True), rng.choice([1, 7, 1000])
    shown = b"".join(kept.add(body[at : at + size]) for at in range(0, len(body), size)) + kept.held
    assert shown == body or (b'"usage"' in body and b'"choices"' in body)
    if api := chat_api_at(f"/{path}"):
        with contextlib.suppress(ValueError):  # Our own client retries after this, and would crash on any other.
            (api.read_stream if is_stream else api.read)(body)
    try:
        response = read_reply(request, "text/event-stream" if is_stream else "application/json", body)
    except (Transient, Declined, Fatal, Unavailable):
        response = None
    if response is None:
        raise InvalidInput
    usage, reply = usage_of(request, seen_model(), response), response.value
    assert usage is None or (0 <= usage.usd < math.inf and 0 < usage.tokens < 2**63)
    assert (type(reply.text), type(reply.thinking)) == (str, str)
    assert isinstance(reply.finish_reason, str | None)
    msgspec.json.encode([reply.message, reply.tool_names, [read_call(call) for call in reply.tool_calls]])


TARGETS = {
    each.__name__: each
    for each in (manifests, settings, imports, datasets, outputs, verdicts, streams, model_requests, model_replies)
}


def accepts(target, seed, folder):
    """False for a clear refusal. Any other exception is a fault."""
    try:
        TARGETS[target](random.Random(seed), folder)
    except (InvalidInput, Unreadable):
        return False
    return True


class TooSlow(BaseException):
    pass


def too_slow(*_):
    raise TooSlow


def campaign(target, seconds, folder):
    faults, tried, accepted, end = {}, 0, 0, time.monotonic() + seconds
    while time.monotonic() < end:
        seed, tried = random.randrange(2**32), tried + 1
        signal.setitimer(signal.ITIMER_VIRTUAL, 3)
        try:
            accepted += accepts(target, seed, folder)
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = next((each for each in reversed(frames) if "/bakeoff" in each.filename), frames[-1])
            kind = f"{type(error).__name__} at {Path(ours.filename).name}:{ours.lineno}"
            if faults.setdefault(kind, seed) == seed:
                print(f"  {target}, seed {seed}: {kind}: {str(error)[:200]!a}", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(f"{target}: {tried:,} inputs, {accepted:,} accepted, {len(faults)} kinds of fault", flush=True)
    return faults


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
    signal.signal(signal.SIGVTALRM, too_slow)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(any([campaign(name, float(sys.argv[1]), Path(scratch)) for name in sys.argv[2:] or TARGETS]))  # noqa: C419
