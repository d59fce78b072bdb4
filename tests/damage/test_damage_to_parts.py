"""Rules on a class, a slice or pass^k meet every kind of damage, through the real engine."""

import itertools
import zlib

import pytest

from bakeoff_core.spec import gate
from bakeoff_llm import retry
from tests.damage.test_damage import SEED, covering, server  # noqa: F401 - A fixture.
from tests.damage.world import DAMAGES, World

PARTS = {
    "recall": {"class": "fraud", "statistic": "recall"},
    "precision": {"class": "fraud", "statistic": "precision"},
    "class f1": {"class": "fraud"},
    "slice": {"slice": {"half": "late"}},
    "each slice": {"metric": "score", "eachSlice": "half"},
    "pass^k": {"statistic": "pass^2"},
}


class WorldOfParts(World):
    def __init__(self, folder, stub, monkeypatch, part, test, seed):
        super().__init__(folder, stub, monkeypatch, "chat", "classification", test, seed)
        self.part = PARTS[part]
        self.hard = {n for n in range(len(self.rows)) if n % 5 < 3}  # As many in each class, and in each slice.

    def rule(self):
        return super().rule() | self.part

    def _row(self, n):
        return super()._row(n) | {"half": "late" if n >= 20 else "early"}

    def spec(self):
        return super().spec() | {"repeats": 2 if "pass^2" in self.part.values() else 1}


@pytest.fixture
def world(tmp_path, server, monkeypatch, request):  # noqa: F811
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0.0001,))
    seed = zlib.crc32(f"{SEED} {request.node.name}".encode())
    return lambda part, test: WorldOfParts(tmp_path, server, monkeypatch, part, test, seed)


@pytest.mark.parametrize(("part", "test"), list(itertools.product(PARTS, gate.TESTS)))
async def test_a_good_candidate_passes(world, part, test):
    undamaged = world(part, test)
    undamaged.set_mode("good")
    card = await undamaged.run()
    assert card.verdict == "Passed", card.gate or card.message


@pytest.mark.parametrize(("part", "test", "damage"), covering(itertools.product(PARTS, gate.TESTS, DAMAGES)))
async def test_damage_never_passes_a_bad_candidate(world, part, test, damage):
    card = await world(part, test).run_damaged(damage)
    assert card.verdict in ("Failed", "Inconclusive"), card.gate
