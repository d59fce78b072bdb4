"""Every kind of variant, check and rule meets every kind of damage, through the real engine.

By default each pair of them meets at least once. BAKEOFF_TEST_DAMAGE=all runs every combination.
"""

import itertools
import os
import random
import zlib

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import gate, metrics, variants
from bakeoff_llm import retry
from bakeoff_runners.checks import calls
from tests.check_recipes import CHECKS
from tests.damage.world import DAMAGES, World
from tests.stub_model import StubModel
from tests.variant_recipes import VARIANTS

SEED = int(os.environ.get("BAKEOFF_TEST_SEED", 0))


def makes_sense(kind, check, test, *_):
    is_measure = CHECKS[check].settings is None
    if CHECKS[check].needs == "latency" and kind != "recorded":
        # Only a slow reply is sure to be slow, whatever else the machine is doing.
        return test == ("at_most" if is_measure else "at_least")
    return not (is_measure and test == "at_least")


def covering(combinations):
    """A seeded few of them, in which every pair of values still meets."""
    combinations = list(combinations)
    if os.environ.get("BAKEOFF_TEST_DAMAGE") == "all":
        return combinations
    random.Random(SEED).shuffle(combinations)
    pairs = {each: set(itertools.combinations(enumerate(each), 2)) for each in combinations}
    chosen, met = [], set()
    for least in range(6, 0, -1):
        for each in combinations:
            if len(pairs[each] - met) >= least:
                chosen.append(each)
                met |= pairs[each]
    return chosen


def can_pass(kind, check, test):
    needs = CHECKS[check].needs
    return needs in (None, *VARIANTS[kind].shows) and (needs != "latency" or kind == "recorded")


SOUND = [each for each in itertools.product(VARIANTS, CHECKS, gate.TESTS) if makes_sense(*each)]
CONTROLS = covering(each for each in SOUND if can_pass(*each))
DAMAGED = covering((*each, damage) for each in SOUND for damage in DAMAGES)


@pytest.fixture(scope="module")
def server():
    with StubModel(record=False) as server:
        yield server


@pytest.fixture
def world(tmp_path, server, monkeypatch, request):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0.0001,))
    monkeypatch.setattr(calls, "plugin_function", lambda name: f"checks:{name}")
    seed = zlib.crc32(f"{SEED} {request.node.name}".encode())
    return lambda *choices: World(tmp_path, server, monkeypatch, *choices, seed)


def test_every_registered_kind_takes_part():
    assert set(variants.KINDS) <= VARIANTS.keys()
    assert set(metrics.CHECKS) <= CHECKS.keys()


@pytest.mark.parametrize(("kind", "check", "test"), CONTROLS)
async def test_a_good_candidate_passes(world, kind, check, test):
    undamaged = world(kind, check, test)
    undamaged.set_mode("good")
    card = await undamaged.run()
    assert card.verdict == "Passed", card.gate or card.message


@pytest.mark.parametrize(("kind", "check", "test", "damage"), DAMAGED)
async def test_damage_never_passes_a_bad_candidate_or_crowns_it_unannounced(world, kind, check, test, damage):
    damaged = world(kind, check, test)
    try:
        card = await damaged.run_damaged(damage)
    except InvalidInput:
        assert not can_pass(kind, check, test)  # Refusing what cannot be known is no pass.
        return
    assert card.verdict in ("Failed", "Inconclusive"), card.gate
    # Undamaged, the bad candidate is never above the baseline, and a tie goes to the baseline.
    if card.best == "cand" and card.phase == "Succeeded" and CHECKS[check].needs != "latency":
        harmed = [each.name for each in card.results if each.errors or each.missing]
        assert "base" in card.tied or any(name in finding for name in harmed for finding in card.findings), card
