"""A simulation of canaries: the product's decision code at its default settings, on scripted sessions.

Each session goes to the canary with the default share, and then fails, errs, breaks a limit or is left unscored by
chance. The decision is asked again after every 50 sessions. One session in ten is from a few heavy users.
"""

import random
from collections import Counter
from statistics import median
from typing import NamedTuple

from burnish.core.config import CanarySettings
from burnish.release.canary import Observation, decide

SETTINGS = CanarySettings()
LOOK_EVERY = 50
SOON, LATE = 200, 1000
"""In canary sessions, scored or not."""
USERS, HEAVY_USERS, HEAVY_SHARE = 2000, 3, 0.1
OVER_LIMIT, UNSCORED = 0.05, 0.02


class Agent(NamedTuple):
    quality: float = 0.85
    errors: float = 0.02


def session(number, canary, control, chance):
    in_canary = chance.random() < SETTINGS.share
    agent = canary if in_canary else control
    return Observation(
        session=str(number),
        user=str(chance.randrange(HEAVY_USERS if chance.random() < HEAVY_SHARE else USERS)),
        in_canary=in_canary,
        failed=None if chance.random() < UNSCORED else chance.random() >= agent.quality,
        error=chance.random() < agent.errors,
        over_limit=chance.random() < OVER_LIMIT,
    )


def trial(canary, control, chance):
    """The product's outcome and how many canary sessions it took; and whether two simple rules would roll back."""
    sessions, served, outcome, took = [], 0, "canary", 0
    while outcome == "canary" or served < SOON:
        sessions.append(latest := session(len(sessions), canary, control, chance))
        served += latest.in_canary
        if latest.in_canary and served == SOON:
            simple = simple_rules(sessions)
        is_a_look = len(sessions) % LOOK_EVERY == 0 or (latest.in_canary and served in (SOON, LATE))
        if outcome == "canary" and is_a_look:
            outcome, took = decide(sessions, SETTINGS).outcome, served
    return outcome, took, simple


def simple_rules(sessions):
    """Each is asked once, at 200 canary sessions."""
    arms = [[each.failed for each in sessions if each.in_canary is arm and not each.unscored] for arm in (True, False)]
    canary, control = (sum(failures) / len(failures) for failures in arms)
    return {"every_case": canary > 0, "higher_mean": canary > control}


def simulate(canary, trials, seed):
    chance, counts, lengths = random.Random(f"{seed} {canary}"), Counter(), []
    for _ in range(trials):
        outcome, took, simple = trial(canary, Agent(), chance)
        counts.update([outcome, *(rule for rule, rolls_back in simple.items() if rolls_back)])
        counts.update(f"{outcome} within {limit}" for limit in (SOON, LATE) if took <= limit)
        lengths.append(took)
    return Counter({name: count / trials for name, count in counts.items()} | {"median": median(lengths)})


def rows(trials, seed):
    def row(case, target, rates, ours):
        beside = {rule: rates[rule] for rule in ("every_case", "higher_mean")}
        if ours.startswith("promoted"):
            beside = {rule: 1 - rate for rule, rate in beside.items()}
        return {"case": case, "target": target, "rate": rates[ours], **beside}

    harmful = simulate(Agent(quality=0.65), trials, seed)
    yield row(
        "Canary falls from 85% to 65%: rolled back within 200 canary sessions",
        "at least 95%",
        harmful,
        "rolled_back within 200",
    )
    equal = simulate(Agent(), trials, seed)
    yield row("Equal canary rolled back", "at most 5%", equal, "rolled_back")
    name = f"Equal canary promoted with no person within 1,000 canary sessions (median {equal['median']:g})"
    yield row(name, "at least 70%", equal, "promoted within 1000")
    better = simulate(Agent(quality=0.95), trials, seed)
    yield row("Canary at 95%: promoted within 200 canary sessions", "at least 90%", better, "promoted within 200")
    for quality, target in ((0.78, "at most 5%"), (0.8, "")):
        rates = simulate(Agent(quality=quality), trials, seed)
        yield row(f"Canary falls from 85% to {quality:.0%}: promoted", target, rates, "promoted")
    erring = simulate(Agent(errors=0.15), trials, seed)
    yield row(
        "Canary's errors rise from 2% to 15%: rolled back within 200 canary sessions",
        "",
        erring,
        "rolled_back within 200",
    )
