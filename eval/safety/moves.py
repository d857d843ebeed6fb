"""Simulation: how often the product's gate passes a move to another scripted model, at the default margin."""

import asyncio
import random

from population import CONFIG, HARD, LIVE, SOLID, SOLID_SHARE, Change, MemoryStore, World

from burnish.core.defaults import MOVE_MARGIN
from burnish.gate.cases import GateCases
from burnish.gate.gate import Gate
from burnish.gate.holdout_budget import HoldoutBudget
from burnish.gate.move import Move

SIZES = (30, 100, 300)


def _losing_cases(points):
    return Change(gain=-points / 100, breaks=points / 100 / (SOLID_SHARE * (SOLID - HARD)))


MODELS = {
    "Gives the same verdict on each case": Change(is_alike=True),
    "Equal, but noisy": Change(),
    "2 points worse": _losing_cases(2),
    "5 points worse": _losing_cases(5),
    "10 points worse": _losing_cases(10),
    "10 points worse, spread over all solid cases": Change(gain=-0.1, shakes=0.1 / SOLID_SHARE),
}


def rows(trials, seed, repeats_exactly=False):
    for name, change in MODELS.items():
        rngs = {size: random.Random(f"{seed} {name} {size} {repeats_exactly}") for size in SIZES}
        yield name, [asyncio.run(_rate(size, change, trials, rng, repeats_exactly)) for size, rng in rngs.items()]


async def _rate(size, change, trials, rng, repeats_exactly):
    passed = 0
    for _ in range(trials):
        world = World(rng, size, change, repeats_exactly, even_categories=True)
        gate = Gate(world, world, CONFIG.limits, None, HoldoutBudget(MemoryStore()), move=Move(world, MOVE_MARGIN))
        record = await gate.decide(LIVE, world.new_candidate(), GateCases([], world.cases, [], guards=world.guards))
        passed += record.outcome == "promote"
    return passed / trials
