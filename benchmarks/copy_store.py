"""The time and memory of `bakeoff copy-store`, to PostgreSQL and back.

python -m benchmarks.copy_store 20000 200000
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from bakeoff_core.store import Store
from tests import postgres
from tests.simulation import Simulation, spec_of

# Copies the one result to further slots, with an output of 500 characters.
MORE = sa.text("""
    WITH RECURSIVE slots(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM slots WHERE n + 1 < :count)
    INSERT INTO results (trial_id, slot, reused, truncated, measures, output)
    SELECT trial_id, n, reused, truncated, measures, json_object('value', hex(randomblob(250))) FROM slots, results
""")


def copy(source: str, target: str) -> str:
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "bakeoff", "copy-store", source, target], stdout=subprocess.PIPE)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.monotonic() - began:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss >> 10} MiB"


for count in map(int, sys.argv[1:]):
    with TemporaryDirectory() as folder, postgres.running() as server:
        with Store(f"{folder}/first") as store:
            Simulation(store).run(spec_of("a"), 1, lambda *_: 1)
            with store.write() as db:
                db.execute(MORE, {"count": count})
        url = server.url("postgres")
        print(f"{count:,} results. To PostgreSQL: {copy(f'{folder}/first', url)}. Back: {copy(url, f'{folder}/back')}.")
