"""Simulation: how often the product's gate promotes a scripted candidate, beside two simpler rules."""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass

from population import CONFIG, LIVE, SOLID_SHARE, Change, MemoryStore, World

from burnish.gate.cases import GateCases
from burnish.gate.gate import Gate
from burnish.gate.holdout_budget import HoldoutBudget

EQUAL, CHURN, LOPSIDED = Change(), Change(breaks=0.2), Change(shakes=0.1)
COLLAPSE = Change(gain=0.2, collapses=True)
LARGE_GAIN, SMALL_GAIN = Change(gain=0.35, breaks=0.03), Change(gain=0.1)


@dataclass(frozen=True)
class Scenario:
    name: str
    target: str
    cases: int
    change: Change
    candidates: int = 1
    """Tried in a row on the same cases, until one is promoted."""
    even_categories: bool = True
    worn_cases: int = 0
    earlier_tests: int = 0
    logged_successes: int | None = None
    """Of the category that collapses."""
    has_logs: bool = True


SCENARIOS = [
    Scenario("Equal candidate, 30 cases", "at most 5%", 30, EQUAL),
    Scenario("Equal candidate, 100 cases", "at most 5%", 100, EQUAL),
    Scenario("Equal candidate with churn, 100 cases", "at most 5%", 100, CHURN),
    Scenario(
        "Equal overall, with a few cases fixed and the solid ones shakier, 100 cases", "at most 5%", 100, LOPSIDED
    ),
    Scenario(
        "The same, but 3 points worse overall", "at most 5%", 100, Change(gain=-0.03, shakes=0.1 + 0.03 / SOLID_SHARE)
    ),
    Scenario("Any of 20 equal candidates, on the same 30 cases", "at most 10%", 30, EQUAL, candidates=20),
    Scenario("+20 points but a category collapses, 30 cases", "at most 5%", 30, COLLAPSE),
    Scenario("+20 points but a category collapses, 100 cases", "at most 5%", 100, COLLAPSE),
    Scenario("The collapse, 30 cases in uneven categories", "at most 5%", 30, COLLAPSE, even_categories=False),
    Scenario(
        "The same, with just two logged successes",
        "at most 5%",
        30,
        COLLAPSE,
        even_categories=False,
        logged_successes=2,
    ),
    Scenario("The same, with no logs to draw guards from", "", 30, COLLAPSE, even_categories=False, has_logs=False),
    Scenario("The collapse, 100 cases in uneven categories", "at most 5%", 100, COLLAPSE, even_categories=False),
    Scenario("60% to 95% with 3% stray regressions, 30 cases", "at least 90%", 30, LARGE_GAIN),
    Scenario("The same gain, with no logs to draw guards from", "", 30, LARGE_GAIN, has_logs=False),
    Scenario("60% to 70%, 100 cases", "at least 80%", 100, SMALL_GAIN),
    Scenario("60% to 70% with 3% stray regressions, 100 cases", "", 100, Change(gain=0.1, breaks=0.03)),
    Scenario("60% to 95%, 30 cases used 20 times before", "", 30, LARGE_GAIN, worn_cases=30, earlier_tests=20),
    Scenario("60% to 95%, those 30 and 30 new ones", "", 60, LARGE_GAIN, worn_cases=30, earlier_tests=20),
]


def rows(trials, seed, repeats_exactly=False):
    for scenario in SCENARIOS:
        rng = random.Random(f"{seed} {scenario.name} {repeats_exactly}")
        promoted = asyncio.run(_count(scenario, trials, rng, repeats_exactly))
        rates = {rule: promoted[rule] / trials for rule in ("rate", "runs", "every_case", "higher_mean")}
        yield {"case": f"{scenario.name}: promoted", "target": scenario.target, **rates}


async def _count(scenario, trials, rng, repeats_exactly):
    promoted = Counter()
    for _ in range(trials):
        world = World(
            rng, scenario.cases, scenario.change, repeats_exactly, scenario.even_categories, scenario.logged_successes
        )
        candidates = [world.new_candidate() for _ in range(scenario.candidates)]
        records = await _decisions(scenario, world, candidates)
        promoted["rate"] += records[-1].outcome == "promote"
        promoted["runs"] += sum(record.agent_runs for record in records)
        # The simpler rules run each prompt once a case, as they are usually applied.
        scores = [[sum(world.passes(p, case) for case in world.cases) for p in (LIVE, new)] for new in candidates]
        promoted["every_case"] += any(after == scenario.cases for _, after in scores)
        promoted["higher_mean"] += any(after > before for before, after in scores)
    return promoted


async def _decisions(scenario, world, candidates):
    wear = HoldoutBudget(MemoryStore())
    for number in range(scenario.earlier_tests):
        wear.spend(f"earlier {number}", world.cases[: scenario.worn_cases])
    gate = Gate(world, world, CONFIG.limits, None, wear)
    cases = GateCases.of(world.cases, guards=world.guards if scenario.has_logs else ())
    records = []
    for candidate in candidates:
        records.append(await gate.decide(LIVE, candidate, cases))
        if records[-1].outcome == "promote":
            break
    return records
