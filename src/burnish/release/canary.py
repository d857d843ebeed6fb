"""Decides a canary from its sessions: roll it back, promote it, hand it to a person, or wait."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter
from typing import Literal, NamedTuple

from burnish.core.config import CanarySettings
from burnish.release import margin
from burnish.release.harm import Counts, fisher_p, peak_wealth

Harm = Literal["failed", "error", "over_limit"]
FALSE_ALARMS: dict[Harm, float] = {"failed": 0.03, "error": 0.01, "over_limit": 0.01}
"""Together, the most that a harmless canary risks being rolled back."""
_WORDS = {"failed": "failed", "error": "had errors", "over_limit": "broke a limit", "unscored": "were unscored"}
_DOUBTFUL = {"at_worst": "failed or declined in a way that only a hosted judge can excuse"}
_BLOCK_SESSIONS_PER_ARM = 5
_DOUBT = 0.02
_EARLY_DOUBT = 0.01
_SESSIONS_AT_A_MARGIN_OF_ONE = 15
_FEWEST_USERS = 5


class Observation(NamedTuple):
    session: str
    user: str
    """A session with no user id is its own user."""
    in_canary: bool
    failed: bool | None
    """None when unscored."""
    error: bool
    over_limit: bool
    doubtful: bool = False
    """A refusal that may be right. It counts as a pass for a rollback, and as a failure for a promotion."""

    @property
    def unscored(self) -> bool:
        return self.failed is None

    @property
    def at_worst(self) -> bool | None:
        return self.doubtful or self.failed


@dataclass(frozen=True)
class Decision:
    outcome: Literal["promoted", "rolled_back", "awaiting_approval", "canary"]
    reason: str


def decide(observed: Sequence[Observation], settings: CanarySettings, out_of_time: bool = False) -> Decision:
    """`observed` must only ever grow at its end."""
    if len({each.user for each in observed}) == 1:
        # Many agents log everyone under one id, which says no more than having none.
        observed = [each._replace(user=each.session) for each in observed]
    counted = _counted(observed, settings)
    scored = _tally(counted, "failed")
    progress = f"{scored.canary} canary and {scored.control} control sessions are scored"
    shared = _share_an_id([each.user for each in observed], settings)
    too_few_users = "They come from too few user ids for Burnish to decide."
    for harm in FALSE_ALARMS:
        if _shows(counted, harm):
            if shared:
                return Decision("awaiting_approval", f"{_compared(counted, harm)} {too_few_users}")
            if _shows(_without_worst_user(counted, harm), harm):
                return Decision("rolled_back", _compared(counted, harm))
    points = f"{100 * settings.margin:g} points"
    has_enough = min(scored.canary, scored.control) >= settings.sessions
    if has_enough and _is_within_the_margin(counted, settings):
        if doubt := _doubt(counted) or (too_few_users if shared else None):
            return Decision("awaiting_approval", f"{progress}. {doubt}")
        return Decision("promoted", f"The canary is within {points} of the control. {_compared(counted, 'failed')}")
    if has_enough:
        # These may be the failures, and no test would roll them back.
        for event in ("unscored", *(["at_worst"] if any(each.doubtful for each in counted) else [])):
            if peak_wealth(_tally(block, event) for block in _blocks(counted)) >= 1 / _EARLY_DOUBT:
                return Decision("awaiting_approval", f"{progress}. {_compared(counted, event)}")
        progress += f", which does not show that it is within {points} of the control"
    else:
        progress += f", of at least {settings.sessions} each"
    if out_of_time:
        return Decision("awaiting_approval", f"After {settings.max_hours:g} hours, {progress}.")
    if len(observed) >= most_sessions(settings):
        return Decision("awaiting_approval", f"After {len(observed)} sessions, {progress}.")
    return Decision("canary", f"{progress}.")


def comparisons(observed: Sequence[Observation], settings: CanarySettings) -> list[str]:
    counted = _counted(observed, settings)
    return [_compared(counted, event) for event in _WORDS] if counted else []


def most_sessions(settings: CanarySettings) -> int:
    """Bounds the cost of judging. An equal canary usually takes under half of it."""
    return max(10 * settings.sessions + 100, round(_SESSIONS_AT_A_MARGIN_OF_ONE / settings.margin**2))


def which_count(users: Sequence[str], settings: CanarySettings) -> list[bool]:
    """A user's first sessions count, in whichever arm. A cap for each arm would overweight them in the smaller one."""
    if _share_an_id(users, settings):
        return [True] * len(users)
    seen: Counter[str] = Counter()
    counts, cap = [], _user_cap(settings)
    for user in users:
        seen[user] += 1
        counts.append(seen[user] <= cap)
    return counts


def _tally(observed: Sequence[Observation], event: str) -> Counts:
    happened = attrgetter(event)
    canary = [happened(each) for each in observed if each.in_canary]
    control = [happened(each) for each in observed if not each.in_canary]
    return Counts(
        canary.count(True), len(canary) - canary.count(None), control.count(True), len(control) - control.count(None)
    )


def _compared(observed: Sequence[Observation], event: str) -> str:
    counts = _tally(observed, event)
    return (
        f"{counts.canary_bad} of {counts.canary} canary sessions {(_WORDS | _DOUBTFUL)[event]}, "
        f"against {counts.control_bad} of {counts.control} in the control."
    )


def _counted(observed: Sequence[Observation], settings: CanarySettings) -> list[Observation]:
    return list(compress(observed, which_count([each.user for each in observed], settings)))


def _user_cap(settings: CanarySettings) -> int:
    return max(1, settings.sessions // 10)


def _share_an_id(users: Sequence[str], settings: CanarySettings) -> bool:
    """One of a few ids, or one with most of the traffic, may stand for many people. The cap would blind the canary."""
    sessions = Counter(users)
    most = max(sessions.values(), default=0)
    return most > _user_cap(settings) and (len(sessions) < _FEWEST_USERS or 2 * most > len(users))


def _shows(observed: Sequence[Observation], harm: Harm) -> bool:
    return peak_wealth(_tally(block, harm) for block in _blocks(observed)) >= 1 / FALSE_ALARMS[harm]


def _is_within_the_margin(observed: Sequence[Observation], settings: CanarySettings) -> bool:
    blocks = _blocks([each for each in observed if not each.unscored], margin.BLOCK_SESSIONS_PER_ARM)
    return margin.is_within(settings.margin, (_tally(block, "at_worst") for block in blocks))


def _blocks(observed: Sequence[Observation], per_arm: int = _BLOCK_SESSIONS_PER_ARM) -> Iterator[Sequence[Observation]]:
    """Where a block ends depends on the arms alone, and never on how its sessions went."""
    start, arms = 0, [0, 0]
    for end, each in enumerate(observed, 1):
        arms[each.in_canary] += 1
        if arms[0] >= per_arm and arms[1] >= per_arm:
            yield observed[start:end]
            start, arms = end, [0, 0]


def _without_worst_user(observed: Sequence[Observation], harm: Harm) -> list[Observation]:
    ((worst, _),) = Counter(each.user for each in observed if each.in_canary and getattr(each, harm)).most_common(1)
    return [each for each in observed if each.user != worst]


def _doubt(observed: Sequence[Observation]) -> str | None:
    """One last look at all the sessions together, for a gap that is too weak to roll back on and too wide to ignore."""
    for event in _WORDS:
        if fisher_p(_tally(observed, event)) < _DOUBT:
            return _compared(observed, event)
    unscored = _tally(observed, "unscored")
    the_other_way = Counts(unscored.control_bad, unscored.control, unscored.canary_bad, unscored.canary)
    mostly_unscored = 2 * (unscored.canary_bad + unscored.control_bad) > len(observed)
    return _compared(observed, "unscored") if mostly_unscored or fisher_p(the_other_way) < _DOUBT else None
