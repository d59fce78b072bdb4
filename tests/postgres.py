"""A real PostgreSQL for tests."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def running(address="", port=5432):
    """On a socket of its own, and with a password at `address` if that is given."""
    programs = [*filter(None, [shutil.which("pg_ctl")]), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))]
    if not programs:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's server is not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(programs[0], folder, address, port)
        server.start()
        try:
            yield server
        finally:
            server.stop()


class Postgres:
    def __init__(self, program, folder, address, port):
        self._program, self._folder, self._address, self._port = program, folder, address, port
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._password = secrets.token_hex(16)
        if self._user:
            shutil.chown(folder, self._user)
        Path(folder, "password").write_text(self._password)
        self._pg_ctl("init", "-o", "-U postgres -A trust -E UTF8 --no-locale --no-sync --pwfile password")
        Path(folder, "data", "pg_hba.conf").write_text("local all all trust\nhost all all all scram-sha-256\n")

    def url(self, database):
        if self._address:
            return f"postgresql://postgres:{self._password}@{self._address}:{self._port}/{database}"
        return f"postgresql://postgres@/{database}?host={self._folder}"

    def start(self):
        options = f"-k {self._folder} -p {self._port} -c listen_addresses={self._address} -c fsync=off"
        self._pg_ctl("start", "-l", "log", "-o", options)

    def stop(self, mode="immediate"):
        """`immediate` is as a crash."""
        self._pg_ctl("stop", "-m", mode)

    def _pg_ctl(self, *arguments):
        command = [self._program, "-D", f"{self._folder}/data", "-s", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL)
