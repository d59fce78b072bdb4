"""A runner pod's entry point: `python -m bakeoff_runners [calibrate]`, in the folder that holds its files."""

import asyncio
import contextlib
import json
import logging
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from bakeoff_runners.worker.remote import HttpLink

CRASHED = 1
PERMANENT = 2  # Trying again at once cannot help.
TERMINATED = 128 + signal.SIGTERM

_log = logging.getLogger("bakeoff")
_TERMINATION_LOG = Path("/dev/termination-log")
_LONGEST_MESSAGE = 600  # The kubelet keeps 4,096 bytes, and JSON may spend six on a character.


class RunnerExit(NamedTuple):
    """The exit code, and what the operator may quote in status."""

    code: int
    reason: str
    message: str = ""


async def _calibrate(link: "HttpLink", folder: Path) -> RunnerExit:
    import msgspec

    from bakeoff_core.calibration import Checkpoint, Room, out_of_budget
    from bakeoff_core.spec import JudgeSpec
    from bakeoff_llm.faults import OutOfBudget
    from bakeoff_runners.worker.calibrating import calibrate_alone

    async def save(checkpoint: Checkpoint) -> Room:
        return msgspec.json.decode(await link.call("POST", "/v1/verdicts", checkpoint), type=Room)

    judge = JudgeSpec.model_validate_json(await link.call("GET", "/v1/calibration"))
    verdicts = json.loads(await link.call("GET", "/v1/verdicts"))
    try:
        measured = await calibrate_alone(judge, folder, verdicts, save)
    except OutOfBudget:
        assert judge.calibration
        return RunnerExit(PERMANENT, "BudgetExhausted", out_of_budget({"calibration.budget": judge.calibration.caps}))
    await link.call("POST", "/v1/calibration", measured)
    return RunnerExit(0, "Finished")


async def _work(link: "HttpLink", folder: Path) -> RunnerExit:
    from bakeoff_runners.worker import session

    idle, started = float(os.environ["BAKEOFF_IDLE_SECONDS"]), time.monotonic()
    if "BAKEOFF_RAY" in os.environ:
        from bakeoff_core.spec.runner import RaySettings
        from bakeoff_runners.on_ray.connection import connect
        from bakeoff_runners.on_ray.driver import drive

        ray = RaySettings.model_validate_json(os.environ["BAKEOFF_RAY"])
        async with connect([ray], folder, in_ray_job=not ray.address) as site:
            await drive(link, folder, ray, site, idle_seconds=idle)
    else:
        await session.work(link, folder, idle_seconds=idle)
    return RunnerExit(0, "Idle" if time.monotonic() - started >= idle else "Finished")


async def run(arguments: list[str]) -> RunnerExit:
    task = asyncio.current_task()
    assert task
    # Before the slow imports: the first process of a container ignores a signal that it has no handler for.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, lambda: task.cancelling() or task.cancel())

    from bakeoff_core.errors import InvalidInput
    from bakeoff_core.records.wire import Refused
    from bakeoff_llm.faults import Fatal, Unavailable
    from bakeoff_llm.keys import scrub
    from bakeoff_runners.worker.remote import HttpLink

    try:
        async with HttpLink(os.environ["BAKEOFF_API"], Path(os.environ["BAKEOFF_TOKEN_FILE"])) as link:
            return await (_calibrate if arguments == ["calibrate"] else _work)(link, Path.cwd())
    except asyncio.CancelledError:
        return RunnerExit(TERMINATED, "Terminated", "It was told to stop.")
    except InvalidInput as error:
        return RunnerExit(PERMANENT, "InvalidSpec", str(error))
    except Fatal as fault:
        return RunnerExit(PERMANENT, fault.reason, fault.message)
    except (Refused, Unavailable) as error:
        return RunnerExit(CRASHED, type(error).__name__, str(error))
    except Exception as error:
        _log.error("The runner crashed.\n%s", scrub(traceback.format_exc(), limit=20_000))
        return RunnerExit(CRASHED, "Crashed", f"It raised {type(error).__name__}.")  # Its text could hold anything.


def main() -> int:
    from bakeoff_core import loops

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    _log.setLevel(logging.INFO)
    ending = loops.run(run(sys.argv[1:]))
    words = json.dumps({"reason": ending.reason, "message": ending.message[:_LONGEST_MESSAGE]}, ensure_ascii=False)
    _log.info("%s. %s", ending.reason, ending.message)
    if "BAKEOFF_RAY" in os.environ:
        print(words, flush=True)  # A RayJob's pod outlives its driver, of which Ray reports only the log's end.
    with contextlib.suppress(OSError), _TERMINATION_LOG.open("r+") as log:  # Only a pod has one.
        log.write(words)
    return ending.code


if __name__ == "__main__":
    sys.exit(main())
