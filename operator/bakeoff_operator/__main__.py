"""`python -m bakeoff_operator`. BAKEOFF_STORE is a folder or a postgresql:// URL."""

import asyncio
import logging
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from bakeoff_operator.backup import install_staged
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.evidence import Evidence
from bakeoff_operator.kube.client import Kube, connect
from bakeoff_operator.kube.objects import POD, Key
from bakeoff_operator.leadership import DEPOSED, Leadership, NotLeading
from bakeoff_operator.service import Operator
from bakeoff_operator.settings import Settings

# Most of them wait for a run's lock or the disk, and one slow run must not hold up the others.
_THREADS = 32


async def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kopf").setLevel(logging.WARNING)
    # While the API server is away, each watch would log an error every two seconds. Housekeeping tells of it.
    logging.getLogger("kopf._cogs.clients.watching").addFilter(lambda record: "will retry" not in str(record.msg))
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    settings, store = Settings.model_validate_json(os.environ["BAKEOFF_SETTINGS"]), os.environ["BAKEOFF_STORE"]
    install_staged(store)
    evidence = Evidence(store, settings.namespace)
    pod = Key(POD, os.environ["POD_NAMESPACE"], os.environ["POD_NAME"]) if "POD_NAME" in os.environ else None
    # Until kopf handles it, as in a standby. A container's first process would otherwise ignore it.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    async with await connect() as api:
        leadership = Leadership(evidence, Kube(api), pod)
        await Operator(OperatorContext(settings, Kube(api, leadership.require), evidence), leadership).run()


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except* NotLeading:
        sys.exit(DEPOSED)
