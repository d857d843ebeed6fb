"""Which sessions people label, and how much each label then counts.

The sessions that a judge is least sure of are where it errs most, so labels on those alone would make it look worse
than it is. Every second session is therefore drawn at random. The least sure count for themselves alone, and the
random ones stand for all the rest, and so set the width of the intervals. A person can stop at any point, but skipping
sessions for being hard or dull biases the result. If the logs have grown, a later review reuses the labels that it
draws again.

The judge counts as unsure (see doubt.py) when:
- it gave no verdict, or said `partial`;
- it passed an answer that frustrated the user, or one with many words that no source has;
- it failed a refusal, or called an answer ungrounded whose words are all in the sources;
- a local judge's probability is near a half. A hosted judge gives none.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from burnish.core.records import digest
from burnish.core.session import Pick, Session


@dataclass(frozen=True)
class Stratum:
    """Labels that count alike."""

    members: Sequence[int]
    weight: float


def picks(sessions: Sequence[Session], doubts: Sequence[float]) -> list[tuple[Session, Pick]]:
    """Every session, in the order to label them. Wherever a person stops, the labels so far can be weighted."""
    pairs = sorted(zip(sessions, doubts, strict=True), key=lambda pair: (-pair[1], digest(["tie", pair[0].session_id])))
    ids = [session.session_id for session, _ in pairs]
    # A hash keeps its order as logs grow, so a later review draws the sessions that have a label already.
    shuffled = sorted(range(len(ids)), key=lambda rank: digest(["chance", ids[rank]]))
    by_doubt, by_chance = iter(range(len(ids))), iter(shuffled)
    taken: dict[int, Literal["doubt", "chance"]] = {}
    while len(taken) < len(ids):
        rank = next(rank for rank in (by_chance if len(taken) % 2 else by_doubt) if rank not in taken)
        taken[rank] = "chance" if len(taken) % 2 else "doubt"
    pool = digest(ids)[:16]
    return [(pairs[rank][0], Pick(by=by, rank=rank, pool=pool, pool_size=len(ids))) for rank, by in taken.items()]


def strata(picked: Sequence[Pick | None]) -> list[Stratum]:
    """Labels with no pick are taken to be a random sample. A pool with no label to stand for its rest is left out."""
    pools: dict[str, dict[int, Pick]] = defaultdict(dict)
    for index, pick in enumerate(picked):
        if pick:
            pools[pick.pool][index] = pick
    plain = [index for index, pick in enumerate(picked) if pick is None]
    return [*([Stratum(plain, 1)] if plain else []), *(each for pool in pools.values() for each in _of_pool(pool))]


def _of_pool(pool: dict[int, Pick]) -> list[Stratum]:
    size = max(pick.pool_size for pick in pool.values())
    # A random pick that the least sure have since caught up with is one of them.
    reached = max((pick.rank + 1 for pick in pool.values() if pick.by == "doubt"), default=0)
    least_sure = [index for index, pick in pool.items() if pick.rank < reached]
    rest = [index for index, pick in pool.items() if pick.rank >= reached]
    if reached < size and not rest:
        return []
    groups = [(members, stand_for) for members, stand_for in ((least_sure, reached), (rest, size - reached)) if members]
    # Against other pools, it counts as its effective sample size (Kish's).
    scale = size / sum(stand_for**2 / len(members) for members, stand_for in groups)
    return [Stratum(members, scale * stand_for / len(members)) for members, stand_for in groups]
