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
"""Their sum is the highest chance that a harmless canary is rolled back."""
_WORDS = {"failed": "failed", "error": "had errors", "over_limit": "broke a limit", "unscored": "were unscored"}
_BAD_SIGNAL, _NO_SIGNAL = "with a signal had a bad one", "had no signal"
_TOO_FEW_USERS = "They come from too few user ids for Burnish to decide."
_DOUBTFUL = {"at_worst": "failed or declined in a way that only a hosted judge can excuse"}
_BLOCK_SESSIONS_PER_ARM = 5
_DOUBT = 0.02
_EARLY_DOUBT = 0.01
# A loose level: users who leave without rating can hide many failures, yet lower the count of signals only a little.
_DOUBT_OF_SILENCE = 0.1
# Fisher's test is for one look, and a canary can have 300.
_DOUBT_AT_ANY_LOOK = _EARLY_DOUBT / 300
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


class Feedback(NamedTuple):
    """The sessions that have the outcome signal. Bad signals tend to come first, so only old sessions can promote."""

    early: Sequence[Observation] = ()
    """In the order in which their signals came."""
    mature: Sequence[Observation] | None = None
    """Those that are old enough to promote on, in the order in which they became so. None if a judge decides."""
    unrated: Counts = Counts(0, 0, 0, 0)
    """How many sessions have no signal, out of all that were served."""


@dataclass(frozen=True)
class Decision:
    outcome: Literal["promoted", "rolled_back", "awaiting_approval", "canary"]
    reason: str


def decide(
    observed: Sequence[Observation],
    settings: CanarySettings,
    out_of_time: bool = False,
    feedback: Feedback | None = None,
    too_soon: bool = False,
    margin_block: int = margin.BLOCK_SESSIONS_PER_ARM,
) -> Decision:
    """Decides from all that is observed so far. While it is `too_soon`, only harm or doubt ends a canary.

    Between looks, each sequence may grow only at its end, or the sequential tests lose their error rates.
    """
    signals = [each for each in (feedback.early, feedback.mature) if each is not None] if feedback else []
    samples = [
        _Sample.of(observed, settings, _WORDS["failed"]),
        *(_Sample.of(each, settings, _BAD_SIGNAL) for each in signals),
    ]
    if ending := _harm(samples, feedback):
        return ending
    unrated = feedback.unrated if feedback and feedback.mature is not None else None
    deciding = samples[-1 if unrated else 0]
    counted, scored = deciding.counted, _tally(deciding.counted, "failed")
    progress = f"{scored.canary} canary and {scored.control} control sessions "
    progress += f"have a signal and are {settings.signal_wait_hours:.3g} hours old" if unrated else "are scored"
    if unrated and (silence := _silence(unrated, _DOUBT_AT_ANY_LOOK, _DOUBT_AT_ANY_LOOK)):
        return Decision("awaiting_approval", f"{progress}. {silence}")
    points = f"{100 * settings.margin:g} points"
    has_enough = min(scored.canary, scored.control) >= settings.sessions
    if has_enough and not too_soon and _is_within_the_margin(counted, settings, margin_block):
        doubts = [
            *map(_doubt, samples),
            unrated and _silence(unrated, _DOUBT_OF_SILENCE, _DOUBT),
            deciding.shared and _TOO_FEW_USERS,
        ]
        if doubt := next(filter(None, doubts), None):
            return Decision("awaiting_approval", f"{progress}. {doubt}")
        return Decision("promoted", f"The canary is within {points} of the control. {deciding.compared('failed')}")
    if has_enough:
        # Unscored or doubtful sessions may hide failures that no test would roll back, so a person decides.
        for event in ("unscored", *(["at_worst"] if any(each.doubtful for each in counted) else [])):
            if peak_wealth(_tally(block, event) for block in _blocks(counted)) >= 1 / _EARLY_DOUBT:
                return Decision("awaiting_approval", f"{progress}. {deciding.compared(event)}")
        unshown = f", which does not show that it is within {points} of the control"
        progress += ", and its least duration is not yet covered" if too_soon else unshown
    else:
        progress += f", of at least {settings.sessions} each"
    if out_of_time:
        return Decision("awaiting_approval", f"After {settings.max_hours:g} hours, {progress}.")
    if not too_soon and deciding.size >= most_sessions(settings):
        return Decision("awaiting_approval", f"After {deciding.size} sessions, {progress}.")
    return Decision("canary", f"{progress}.")


def comparisons(
    observed: Sequence[Observation], settings: CanarySettings, feedback: Feedback | None = None
) -> list[str]:
    sample = _Sample.of(observed, settings, _WORDS["failed"])
    lines = [sample.compared(event) for event in _WORDS] if sample.counted else []
    if feedback and feedback.early:
        lines.append(_Sample.of(feedback.early, settings, _BAD_SIGNAL).compared("failed"))
    if feedback and feedback.unrated.canary:
        lines.append(_in_words(feedback.unrated, _NO_SIGNAL))
    return lines


def most_sessions(settings: CanarySettings) -> int:
    """Bounds the cost of judging. An equal canary usually takes under half of it."""
    return max(10 * settings.sessions + 100, round(_SESSIONS_AT_A_MARGIN_OF_ONE / settings.margin**2))


def which_count(users: Sequence[str], settings: CanarySettings) -> list[bool]:
    """Which sessions count: each user's first few, in either arm. A cap per arm would bias the smaller arm."""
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


def _in_words(counts: Counts, happened: str) -> str:
    return (
        f"{counts.canary_bad} of {counts.canary} canary sessions {happened}, "
        f"against {counts.control_bad} of {counts.control} in the control."
    )


class _Sample(NamedTuple):
    counted: list[Observation]
    size: int
    shared: bool
    """Whether one user id may stand for many people."""
    failure: str

    @classmethod
    def of(cls, observed: Sequence[Observation], settings: CanarySettings, failure: str) -> "_Sample":
        if len({each.user for each in observed}) == 1:
            # Many agents log everyone under one id, which says no more than having none.
            observed = [each._replace(user=each.session) for each in observed]
        users = [each.user for each in observed]
        return cls(
            list(compress(observed, which_count(users, settings))), len(users), _share_an_id(users, settings), failure
        )

    def compared(self, event: str) -> str:
        return _in_words(_tally(self.counted, event), (_WORDS | _DOUBTFUL | {"failed": self.failure})[event])


def _harm(samples: Sequence[_Sample], feedback: Feedback | None) -> Decision | None:
    """Ends the canary if it shows harm. The samples split the level for failures; only the first has other harms."""
    for harm, false_alarms in FALSE_ALARMS.items():
        tested = samples if harm == "failed" else samples[:1]
        level = false_alarms / len(tested)
        for sample in tested:
            if _shows(sample.counted, harm, level):
                if feedback and sample is not samples[0] and _lacks_good_signals(sample, feedback.unrated, level):
                    continue
                if sample.shared:
                    return Decision("awaiting_approval", f"{sample.compared(harm)} {_TOO_FEW_USERS}")
                if _shows(_without_worst_user(sample.counted, harm), harm, level):
                    return Decision("rolled_back", sample.compared(harm))
    return None


def _lacks_good_signals(sample: _Sample, unrated: Counts, level: float) -> bool:
    """Whether the harm would go if the canary had signals as often as the control, and the missing ones were good."""
    ours = (unrated.canary - unrated.canary_bad) * unrated.control
    theirs = (unrated.control - unrated.control_bad) * unrated.canary
    if not 0 < ours < theirs:
        return False
    counts = _tally(sample.counted, "failed")
    return fisher_p(counts._replace(canary=round(counts.canary * theirs / ours))) >= level


def _user_cap(settings: CanarySettings) -> int:
    return max(1, settings.sessions // 10)


def _share_an_id(users: Sequence[str], settings: CanarySettings) -> bool:
    """Whether an id may stand for many people: there are only a few ids, or one has most of the traffic."""
    sessions = Counter(users)
    most = max(sessions.values(), default=0)
    return most > _user_cap(settings) and (len(sessions) < _FEWEST_USERS or 2 * most > len(users))


def _shows(observed: Sequence[Observation], harm: Harm, level: float) -> bool:
    return peak_wealth(_tally(block, harm) for block in _blocks(observed)) >= 1 / level


def _is_within_the_margin(observed: Sequence[Observation], settings: CanarySettings, per_arm: int) -> bool:
    blocks = _blocks([each for each in observed if not each.unscored], per_arm)
    return margin.is_within(settings.margin, (_tally(block, "at_worst") for block in blocks))


def _blocks(observed: Sequence[Observation], per_arm: int = _BLOCK_SESSIONS_PER_ARM) -> Iterator[Sequence[Observation]]:
    """Cuts sessions into blocks. A block's end depends only on the arms, never on how its sessions went."""
    start, arms = 0, [0, 0]
    for end, each in enumerate(observed, 1):
        arms[each.in_canary] += 1
        if arms[0] >= per_arm and arms[1] >= per_arm:
            yield observed[start:end]
            start, arms = end, [0, 0]


def _without_worst_user(observed: Sequence[Observation], harm: Harm) -> list[Observation]:
    ((worst, _),) = Counter(each.user for each in observed if each.in_canary and getattr(each, harm)).most_common(1)
    return [each for each in observed if each.user != worst]


def _doubt(sample: _Sample) -> str | None:
    """Before a promotion, looks for a gap between the arms that is too weak to roll back on and too wide to ignore."""
    for event in _WORDS:
        if fisher_p(_tally(sample.counted, event)) < _DOUBT:
            return sample.compared(event)
    unscored = _tally(sample.counted, "unscored")
    mostly_unscored = 2 * (unscored.canary_bad + unscored.control_bad) > len(sample.counted)
    return sample.compared("unscored") if mostly_unscored or fisher_p(_swapped(unscored)) < _DOUBT else None


def _silence(unrated: Counts, fewer: float, more: float) -> str | None:
    """Reports if the canary gets fewer signals (users may have left) or more (the prompt may ask for good ones)."""
    differs = fisher_p(unrated) < fewer or fisher_p(_swapped(unrated)) < more
    return _in_words(unrated, _NO_SIGNAL) if differs else None


def _swapped(counts: Counts) -> Counts:
    return Counts(counts.control_bad, counts.control, counts.canary_bad, counts.canary)
