"""Runs another project's controller as a process on the test cluster's node."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.e2e.cluster import eventually, kubectl

# It holds each controller as NAME, and its CRDs in the folder NAME.crds.
FOLDER = Path(os.environ.get("BAKEOFF_TEST_CONTROLLERS", ".tools/controllers")).absolute()


def built(name):
    return FOLDER / name if (FOLDER / name).exists() else pytest.skip(f"there is no {name} in {FOLDER}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(port):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(is_open, 120)


@contextmanager
def applied(*source, given=None):
    """Objects that belong to no namespace. `source` is as for kubectl apply."""
    try:
        kubectl("apply", "--server-side", *source, given=given)
        yield
    finally:
        kubectl("delete", "--ignore-not-found", "--timeout=120s", *source, given=given)


@contextmanager
def crds_of(name):
    source = ("-f", f"{built(f'{name}.crds')}/")
    with applied(*source):
        eventually(lambda: kubectl("wait", "--for=condition=Established", *source))
        yield


@contextmanager
def running(*command, **variables):
    """The end of its log is printed, for pytest to show with a failure."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()
            log.seek(0)
            print(f"--- {command[0]}", *(line[:500] for line in log.read().splitlines()[-25:]), sep="\n")
