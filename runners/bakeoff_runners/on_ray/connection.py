"""Three ways to a Ray: start one here, connect by address, or be its job already."""

import asyncio
import logging
import math
import os
import re
import secrets
import site
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, redirect_stdout, suppress
from fnmatch import fnmatch
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from bakeoff_core.errors import InvalidInput
from bakeoff_core.private_files import is_private, sounds_private
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.runner import RaySettings
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import scrub

_PACKAGES = ("bakeoff", "bakeoff_core", "bakeoff_llm", "bakeoff_runners", "bakeoff_views")
# Hidden files, among them the store and the second copy of each file in a pod's volume, stay behind. So do tools.
_NOT_SENT = [".?*", "venv", "__pycache__"]  # Ray calls the folder itself ".", which ".*" would match.
_OBJECT_STORE_BYTES = 256 * 2**20
_SECONDS_TO_ANSWER = 10


class Site(NamedTuple):
    """What a Ray has for its actors."""

    folder: str  # The working folder, as they see it.
    most_actors: float = math.inf  # For each pool.


@asynccontextmanager
async def connect(pools: Sequence[RaySettings], folder: Path, *, in_ray_job: bool = False) -> AsyncIterator[Site]:
    """Raises InvalidInput or Fatal. It changes the environment while Ray starts, so start no other work meanwhile."""
    if find_spec("ray") is None:
        raise InvalidInput("runner.ray needs Ray. Install bakeoff with its `ray` extra, or remove `runner.ray`.")
    address, *others = sorted({pool.address for pool in pools})
    if others:
        raise InvalidInput("runner.ray.address: a local run can use only one Ray. Give every variant the same.")
    if address:
        start = partial(_attach, address, folder)
        await _knock(address)
    else:
        start = partial(_join_job, folder) if in_ray_job else partial(_start_here, pools, folder)
    # Off the main thread Ray leaves our signal handlers alone. Its processes die with the thread that starts them.
    # It prints its notices to standard output, which is for results.
    with ThreadPoolExecutor(1, "bakeoff-ray") as thread, redirect_stdout(sys.stderr):
        cleanup = ExitStack()
        try:
            yield await asyncio.wrap_future(thread.submit(start, cleanup))
        finally:
            await asyncio.wrap_future(thread.submit(cleanup.close))


def _init(cleanup: ExitStack, address: str, **options: Any) -> None:
    # Under `uv run`, Ray would otherwise upload the current folder and build its environment again for each worker.
    with _variables(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0"):
        import ray

        if ray.is_initialized():
            raise InvalidInput("runner.ray: this process is connected to a Ray already. Call ray.shutdown() first.")
        cleanup.callback(ray.shutdown)
        try:
            ray.init(address, logging_level=logging.ERROR, **options)
        except Exception as error:
            raise Fatal(Reason.RAY_UNAVAILABLE, scrub(f"Ray ({address}) cannot be used: {error}")) from None


def _join_job(folder: Path, cleanup: ExitStack) -> Site:
    _init(cleanup, "auto")
    return Site(str(folder))


def _attach(address: str, folder: Path, cleanup: ExitStack) -> Site:
    packages = (find_spec(name) for name in _PACKAGES)
    sent: dict[str, Any] = {
        "py_modules": [str(Path(package.origin).parent) for package in packages if package and package.origin],
        "excludes": _NOT_SENT,
    }
    if (folder := folder.resolve()) != folder.parent:  # A pod with no files works in the root.
        sent["working_dir"] = str(folder)
        sent["excludes"] = [*_NOT_SENT, *_private_files(folder)]
    _init(cleanup, address, runtime_env=sent)
    return Site(".")


def _private_files(folder: Path) -> Iterator[str]:
    """As patterns of a .gitignore."""
    for root, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not any(fnmatch(name, pattern) for pattern in _NOT_SENT)]
        for path in (Path(root, name) for name in files):
            place = path.relative_to(folder)
            if is_private(place) or sounds_private(place) or is_private(Path(path.resolve().name)):
                yield "/" + re.sub(r"([\\*?\[ ])", r"\\\1", place.as_posix())


def _start_here(pools: Sequence[RaySettings], folder: Path, cleanup: ExitStack) -> Site:
    """Every pool gets an actor, or a race would wait for ever, and more as far as the machine has room."""
    cpus, gpus = sum(pool.cpus for pool in pools), sum(pool.gpus for pool in pools)
    most = max((os.cpu_count() or 1) // cpus, 1)
    own = {"env_vars": {"HOME": str(Path.home())}}
    with private_ray(Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bakeoff-ray-")))):
        _init(
            cleanup,
            "local",
            num_cpus=math.ceil(cpus * min(most, max(pool.workers for pool in pools))),
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            runtime_env=own,
        )
    if gpus:
        import ray

        if (found := ray.cluster_resources().get("GPU", 0)) < gpus:
            raise InvalidInput(f"runner.ray.gpus: this needs {gpus:g}, and this machine has {found:g}. Ask for fewer.")
        most = min(most, found // gpus)
    return Site(str(folder.resolve()), most)


@contextmanager
def private_ray(home: Path) -> Iterator[None]:
    """A Ray that starts meanwhile listens on loopback and calls nobody.

    Even with usage statistics off, a head asks the clouds' metadata addresses where it runs, unless its home holds a
    cluster's configuration. So it gets a home that does, with the user's own token and packages.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with _variables(
        HOME=str(home),
        PYTHONUSERBASE=site.getuserbase(),
        RAY_AUTH_TOKEN_PATH=os.environ.get("RAY_AUTH_TOKEN_PATH") or str(_token_file()),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this keeps it to loopback.
    ):
        yield


def _token_file() -> Path:
    """Where Ray keeps a user's token. Like Ray, this makes one if there is none."""
    path = Path.home() / ".ray" / "auth_token"
    path.parent.mkdir(0o700, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
        path.write_text(secrets.token_hex(32))
    return path


@contextmanager
def _variables(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


async def _knock(address: str) -> None:
    """Ray itself would go on trying a wrong address for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host:
        return
    try:
        async with asyncio.timeout(_SECONDS_TO_ANSWER):
            _, writer = await asyncio.open_connection(host.strip("[]"), int(port))
        writer.close()
    except (OSError, OverflowError) as error:
        cause = str(error) or "it timed out"
        raise Fatal(
            Reason.RAY_UNAVAILABLE, f"No Ray answers at {address}: {cause}. Check `runner.ray.address`."
        ) from None
