"""Runs an agent's command. In a pod this is the entry point of the agent's container, and waits to be invited."""

import asyncio
import json
import os
import signal
import sys
import time
import urllib.request
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

INVITATION = "BAKEOFF_AGENT_INVITATION"  # The variable that names the file which both containers of a pod see.
ENDED = "/ended"
TAIL_BYTES = 4096
_NOT_STARTED = 127


class CommandExit(NamedTuple):
    code: int
    output: str  # The end of its standard output.


async def run(command: Sequence[str], variables: Mapping[str, str]) -> CommandExit:
    """What it writes to standard error is for the user to see."""
    try:
        process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=PIPE, env=variables)
    except OSError as error:
        print(f"The agent could not start: {error}", file=sys.stderr)
        return CommandExit(_NOT_STARTED, "")
    assert process.stdout
    try:
        tail = b""
        while chunk := await process.stdout.read(2**16):
            tail = (tail + chunk)[-TAIL_BYTES:]
        return CommandExit(await process.wait(), tail.decode(errors="replace"))
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # A container's first process would ignore it.
    invitation = Path(os.environ[INVITATION])
    while not invitation.exists():
        time.sleep(0.1)
    variables = json.loads(invitation.read_bytes())
    ending = asyncio.run(run(sys.argv[1:], os.environ | variables))
    report = urllib.request.Request(
        f"{variables['BAKEOFF_MCP_URL']}{ENDED}?code={ending.code}",
        ending.output.encode(),
        {"Authorization": f"Bearer {variables['BAKEOFF_MCP_TOKEN']}"},
    )
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(report, timeout=60).close()
    signal.pause()  # The kubelet would start it again. It ends with the runner.


if __name__ == "__main__":
    main()
