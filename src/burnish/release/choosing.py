"""Which logged sessions a canary counts, and in what order. Each rule is the same for both arms."""

from collections.abc import Sequence
from typing import NamedTuple

from burnish.core.sampling import falls_within
from burnish.release.canary import Feedback, Observation, most_sessions
from burnish.release.harm import Counts
from burnish.release.plan import CONTROLS_PER_CANARY_SESSION, CONTROLS_PER_JUDGED_SESSION, Plan


class Listed(NamedTuple):
    hour: float
    """When it began, counted from the canary's start."""
    session: str
    user: str
    in_canary: bool
    rated_bad: bool | None
    """What its outcome signal says now."""


def sample(listed: Sequence[Listed], plan: Plan, hours: float, judged: bool = False) -> list[Listed]:
    """Samples the canary's first `hours`, oldest first. `listed` must be in the order of a stable hash."""
    if not plan.hours:
        controls = CONTROLS_PER_CANARY_SESSION * plan.share / (1 - plan.share)
        return sorted(
            each for each in listed if each.in_canary or controls >= 1 or falls_within(controls, each.session)
        )
    canary = [each for each in listed if each.in_canary][: plan.quota(hours)]
    for_each = CONTROLS_PER_JUDGED_SESSION if judged else CONTROLS_PER_CANARY_SESSION
    control = [each for each in listed if not each.in_canary][: for_each * len(canary)]
    return sorted([*canary, *control])


def with_signals(
    feedback: Feedback, listed: Sequence[Listed], unrated: Counts, plan: Plan, hours: float, by_signals: bool
) -> Feedback:
    rated = [each for each in listed if each.rated_bad is not None]
    early = _extended(feedback.early, rated, plan, hours)
    if not by_signals:
        return Feedback(early, None, unrated)
    hours -= plan.asked.signal_wait_hours
    return Feedback(
        early, _extended(feedback.mature or [], [each for each in rated if each.hour <= hours], plan, hours), unrated
    )


def unrated_among(listed: Sequence[Listed]) -> Counts:
    canary, control = ([each.rated_bad is None for each in listed if each.in_canary is arm] for arm in (True, False))
    return Counts(sum(canary), len(canary), sum(control), len(control))


def _extended(kept: Sequence[Observation], rated: Sequence[Listed], plan: Plan, hours: float) -> list[Observation]:
    """A changed signal keeps its session's place, and a new one goes to the end."""
    latest = {each.session: each.rated_bad for each in rated}
    known = {each.session: each._replace(failed=latest.get(each.session, each.failed)) for each in kept}
    new = (
        Observation(each.session, each.user, each.in_canary, each.rated_bad, error=False, over_limit=False)
        for each in sample(rated, plan, hours)
        if each.session not in known
    )
    return [*known.values(), *new][: 2 * most_sessions(plan.asked)]
