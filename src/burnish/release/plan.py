"""How many sessions a canary is served to, and for how long, at the agent's volume."""

import math
from typing import NamedTuple

from pydantic import Field

from burnish.core.config import LEAST_SHARE, Budget, CanarySettings
from burnish.core.records import Stored
from burnish.core.store import Store, create, load_if_whole
from burnish.release.canary import most_sessions
from burnish.release.history import Contender, Entry
from burnish.release.margin import BLOCK_SESSIONS_PER_ARM

HIGH_VOLUME = 20_000
"""Sessions a day. Below it, a canary has its whole share and no least duration."""
CONTROLS_PER_CANARY_SESSION = 4
CONTROLS_PER_JUDGED_SESSION = 2
"""Used at high volume, where a further control costs a verdict and tells little."""
_DAY_HOURS = 24
# A period's canary sessions, as a share of `most_sessions`. With controls, two periods reach it, or three with a judge.
_PART_OF_MOST_SESSIONS = 1 / 9
_ROOM_OVER_PLAN = 1.5
_JUDGED_BLOCK_SESSIONS_PER_ARM, _FEWEST_BLOCKS = 5, 20
_LEAST_SIGNALLED_SHARE = 0.01
# A day's busiest hour is under this many times its mean.
_JUMP = 3
_EARLY_LOOKS = (0, 1 / 24, 1 / 8, 1 / 4, 1 / 2, 1, 1.5)


class Flow(NamedTuple):
    sessions_per_day: float
    scored_share: float = 1
    """Under 1 where only a signal scores a session."""


class Plan(Stored):
    """A canary's share and duration. It is stored apart from the history, which older agents must be able to read."""

    asked: CanarySettings
    share: float = Field(gt=0, le=0.5)
    hours: float = Field(default=0, ge=0)
    """The least duration. With none, a canary takes every session as it comes."""
    sessions_per_day: float = 0

    @classmethod
    def of(cls, asked: CanarySettings, flow: Flow | None) -> "Plan":
        per_day, scored_share = flow or Flow(0)
        by_default = min(_DAY_HOURS, asked.max_hours / 3) if per_day >= HIGH_VOLUME else 0
        if not (hours := asked.min_hours or by_default):
            return cls(asked=asked, share=asked.share)
        scored = per_day * hours / _DAY_HOURS * max(scored_share, _LEAST_SIGNALLED_SHARE)
        share = min(asked.share, most_sessions(asked) * _PART_OF_MOST_SESSIONS / max(scored, 1))
        return cls(asked=asked, share=share, hours=hours, sessions_per_day=per_day)

    @property
    def words(self) -> str:
        duration = f", for at least {self.hours:.3g} hours" if self.hours else ""
        if self.share == self.asked.share:
            return f"It gets {self.share * 100:g}% of new sessions{duration}."
        return f"It gets 1 in {round(1 / self.share):,} of {self.sessions_per_day:,.0f} new sessions a day{duration}."

    def quota(self, hours: float) -> int:
        """The most canary sessions to take from so many hours of logs."""
        in_a_period = _ROOM_OVER_PLAN * max(_PART_OF_MOST_SESSIONS * most_sessions(self.asked), self.asked.sessions)
        return math.ceil(in_a_period * max(hours, 0) / self.hours)

    def margin_block(self, judged: bool) -> int:
        """Each arm's sessions in a block. With few controls, a small block's gap is too noisy for the margin's bet."""
        wanted = min(_JUDGED_BLOCK_SESSIONS_PER_ARM, self.asked.sessions // _FEWEST_BLOCKS)
        return max(BLOCK_SESSIONS_PER_ARM, wanted if judged and self.hours else 0)

    def budget(self, daily: Budget, hours: float) -> Budget:
        """What the canary may have spent after `hours`: one cycle's budget for each day that has begun."""
        days = max(1, math.ceil(min(hours, self.asked.max_hours) / _DAY_HOURS))
        usd = daily.max_usd and days * daily.max_usd
        return daily.model_copy(update={"max_model_calls": days * daily.max_model_calls, "max_usd": usd})

    def is_outgrown_by(self, flow: Flow) -> bool:
        return flow.sessions_per_day > _JUMP * max(self.sessions_per_day, HIGH_VOLUME)

    def least_hours(self, by_signals: bool) -> float:
        """The hours of logs that must be covered before a promotion."""
        return self.hours + by_signals * self.asked.signal_wait_hours

    def looks(self, by_signals: bool) -> list[float]:
        """The hours of logs after which a look is worth its queries. Harm shows early, so most of them are early."""
        hours = (self.least_hours(by_signals) * part for part in (*_EARLY_LOOKS, *(2**power for power in range(1, 20))))
        return [each for each in hours if each < self.asked.max_hours]


def canary_entry(store: Store, plan: Plan, entry: Entry) -> Entry:
    """Stores the plan, and returns the entry that puts it into effect once it is appended to the history."""
    known_to_all = {"share": max(plan.share, LEAST_SHARE), "min_hours": None, "signal_hours": None}
    entry = entry.model_copy(update={"canary": plan.asked.model_copy(update=known_to_all)})
    if plan.hours or plan.asked.signal_hours is not None:
        create(store, _key(Contender.of(entry)), plan)
    return entry


def plan_of(store: Store, canary: Contender) -> Plan:
    assert canary.canary
    return load_if_whole(store, _key(canary), Plan) or Plan.of(canary.canary, None)


def _key(canary: Contender) -> str:
    # Agents may read only what is under prompts/.
    return f"prompts/plans/{canary.id}.json"
