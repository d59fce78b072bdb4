"""How to answer as each kind of variant.

An entry here puts a kind through the contract suite and the test of damage, and both fail until it has one.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

PRICE = {"inputPerMillion": 0, "outputPerMillion": 1000}


@dataclass(frozen=True)
class Kind:
    """`variant(world, name)` gives its settings. It asks the world's server "NAME MODE NUMBER"."""

    variant: Callable
    shows: set = field(default_factory=set)
    # Where its mode comes from, if bakeoff can see that change: "file" or "address".
    source: str | None = None
    beside: Callable = lambda world: {}  # More fields of the Experiment.


def _chat(world, name):
    (world.folder / f"{name}.txt").write_text(f"{name} {world.mode} {{{{ n }}}}")
    return {"version": "1", "chat": world.model | {"promptFile": f"{name}.txt"}}


def _team(world, name):
    agent = {"name": "solo", "model": "openai/stub", "price": PRICE}
    return {"version": "1", "team": {"task": f"{name} address {{{{ n }}}}", "agents": [agent]}}


def _python(function):
    def variant(world, name):
        config = {"name": name, "url": world.server.url}
        return {"version": "1", "python": {"function": f"app:{function}", "config": config}}

    return variant


def _command(world, name):
    (world.folder / ".agent.py").write_text(PROGRAM.replace("MODE", world.mode))
    (world.folder / ".agent.py").replace(world.folder / "agent.py")
    return {"version": "1", "command": {"run": [sys.executable, "-IS", "agent.py", name]}}


def _http(world, name):
    body = {"messages": [{"role": "user", "content": f"{name} unseen {{{{ n }}}}"}]}
    return {"http": {"url": f"{world.server.url}/chat", "body": body, "output": "choices[0].message.content"}}


def _recorded(world, name):
    return {"recorded": {"column": name, "latencyColumn": f"{name}_seconds"}}


def _user(world):
    settings = {"model": "openai/customer", "version": "1", "instructions": "Customer {{ n }}", "maxTurns": 3}
    return {"user": world.model | settings}


EVERYTHING = {"trajectory", "cost", "latency"}
VARIANTS = {
    "chat": Kind(_chat, EVERYTHING, "file"),
    "chat with a simulated user": Kind(_chat, EVERYTHING, "file", beside=_user),
    "team": Kind(_team, EVERYTHING, "address"),
    "python": Kind(_python("through_bakeoff"), EVERYTHING, "file"),
    "python with its own client": Kind(_python("on_its_own"), EVERYTHING, "file"),
    "command": Kind(_command, EVERYTHING, "file"),
    "http": Kind(_http, {"latency"}),
    "recorded": Kind(_recorded, {"trajectory", "latency"}),
    # An anchor never wins and is never judged, so it runs beside two others.
    "anchor": Kind(_chat, EVERYTHING, "file"),
}

APP = f"""
import json, urllib.request
import bakeoff

def prompt(case, config):
    return f"{{config['name']}} {{open('mode.txt').read()}} {{case['n']}}"

def through_bakeoff(case, config):
    price = {json.dumps(PRICE)}
    reply = bakeoff.chat(model="openai/stub", base_url=config["url"], price=price, prompt=prompt(case, config))
    return reply.text or ("Done." if reply.tool_calls else None)

def on_its_own(case, config):
    body = json.dumps({{"messages": [{{"role": "user", "content": prompt(case, config)}}]}}).encode()
    try:
        reply = json.load(urllib.request.urlopen(config["url"] + "/chat", body))
    except urllib.error.HTTPError as error:
        raise bakeoff.Unavailable(str(error))
    message = reply["choices"][0]["message"]
    if not (usage := reply.get("usage")):
        return message["content"] or "Done."
    usage["usd"] = usage["completion_tokens"] / 1000
    return bakeoff.Result(message["content"] or message.get("tool_calls") and "Done.", usage, [message])
"""

# It imports next to nothing, as even `json` and `socket` would take most of the time of each case.
PROGRAM = r"""
import _socket, posix, sys

def parsed(text):
    return eval(text, {"true": True, "false": False, "null": None})

address = posix.environ[b"OPENAI_BASE_URL"].decode()
host, port, path = address.removeprefix("http://").replace(":", "/").split("/", 2)
prompt = f"{sys.argv[1]} MODE {parsed(input())['n']}"
body = '{"model": "priced", "messages": [{"role": "user", "content": "%s"}]}' % prompt
server = _socket.socket()
server.connect((host, int(port)))
server.sendall(f"POST /{path}/chat/completions HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
reply = b"".join(iter(lambda: server.recv(65536), b"")).partition(b"\r\n\r\n")[2]
print(parsed(reply)["choices"][0]["message"]["content"] or "Done.")
"""
