"""A gate with enough cases to stop early meets every kind of damage, through the real engine.

By default each kind of variant and of damage is met once or twice. BAKEOFF_TEST_DAMAGE=all runs every combination.
"""

import itertools
import os
import random
import zlib

import pytest

from bakeoff_core.spec import gate
from bakeoff_llm import retry
from tests.damage.test_damage import SEED, server  # noqa: F401 - A fixture.
from tests.damage.world import DAMAGES, World
from tests.variant_recipes import VARIANTS

KINDS = [kind for kind in VARIANTS if kind != "recorded"]  # Where nothing is paid for, a gate looks once.
CHECKS = ("exact", "judge")


class LargerWorld(World):
    cases = 200
    calls_before_a_stop = 24
    concurrency = 8


def with_others(values, *others):
    """Each of the values, beside a seeded choice from each of the others."""
    if os.environ.get("BAKEOFF_TEST_DAMAGE") == "all":
        return list(itertools.product(values, *others))
    dice = random.Random(SEED)
    return list(zip(values, *(itertools.cycle(dice.sample(list(each), len(each))) for each in others), strict=False))


@pytest.fixture
def world(tmp_path, server, monkeypatch, request):  # noqa: F811
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0.0001,))
    seed = zlib.crc32(f"{SEED} {request.node.name}".encode())
    return lambda *choices: LargerWorld(tmp_path, server, monkeypatch, *choices, seed)


@pytest.mark.parametrize(("test", "kind", "check"), with_others(gate.TESTS, KINDS, CHECKS))
@pytest.mark.parametrize(("mode", "verdict"), [("good", "Passed"), ("bad", "Failed")])
async def test_an_undamaged_candidate_is_decided_early(world, kind, check, test, mode, verdict):
    undamaged = world(kind, check, test)
    undamaged.set_mode(mode)
    card = await undamaged.run()
    assert (card.verdict, bool(card.gate.early)) == (verdict, True), card.gate


@pytest.mark.parametrize(("damage", "kind", "check", "test"), with_others(DAMAGES, KINDS, CHECKS, gate.TESTS))
async def test_damage_never_passes_a_bad_candidate(world, kind, check, test, damage):
    card = await world(kind, check, test).run_damaged(damage)
    assert card.verdict in ("Failed", "Inconclusive"), card.gate
