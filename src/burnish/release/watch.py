"""A look at a running canary: judges the sessions that are new, and acts on the decision."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import compress
from statistics import median_low
from typing import Literal

from pydantic import Field

from burnish.core.config import Config, Limits
from burnish.core.errors import ConflictError
from burnish.core.outage import finds_nothing
from burnish.core.progress import log
from burnish.core.records import Record, Stored, digest, is_empty, now
from burnish.core.session import Session
from burnish.core.store import Store, load_if_whole, update
from burnish.release.canary import Decision, Feedback, Observation, comparisons, decide, most_sessions, which_count
from burnish.release.choosing import Listed, sample, unrated_among, with_signals
from burnish.release.harm import Counts
from burnish.release.history import Action, Contender, Entry
from burnish.release.plan import Plan, plan_of
from burnish.release.registry import Registry
from burnish.scoring.metrics import ROOM_OVER_LIVE, had_error
from burnish.scoring.outcomes import OutcomeSignal
from burnish.scoring.verdict import Verdict

AUTHOR = "burnish canary"
HOUR = timedelta(hours=1)
BATCH_SESSIONS = 64
_UNJUDGED_BATCH_SESSIONS = 1000
# With no judge, sessions go on being read for errors while their signals come.
_UNJUDGED_PER_SCORED = 10
_STRAY_OUTAGES = 0.25
_ACTIONS: dict[str, Action] = {"promoted": "release", "rolled_back": "withdraw", "awaiting_approval": "hold"}

Judging = Callable[[list[Session]], Awaitable[list[tuple[Session, Verdict]]]]
"""Gives each session in full, with its verdict. It redacts them before a model sees them."""


class Observations(Stored):
    """What a canary's looks have found so far. It holds hashes and labels, and no text."""

    observed: list[Observation] = Field(default_factory=list)
    feedback: Feedback | None = Field(default=None, exclude_if=is_empty)


class Waiting(Record):
    """A chosen session. Redaction changes its ids, so their hashes are kept beside it."""

    listed: Listed
    session: Session


class CanaryLook(Record):
    outcome: Literal["promoted", "rolled_back", "awaiting_approval", "canary", "none"]
    """`canary`: it goes on. `none`: no canary is running."""
    version: int | None
    reason: str


@dataclass(frozen=True)
class CanaryWatch:
    """One look at one canary."""

    registry: Registry
    config: Config
    canary: Contender

    @cached_property
    def plan(self) -> Plan:
        return plan_of(self.registry.store, self.canary)

    def observations(self) -> Observations:
        return observations(self.registry.store, self.canary)

    def choose(self, logged: Sequence[Session], until: datetime) -> list[Waiting]:
        """The new sessions that are worth judging, oldest first.

        `logged` goes up to `until`, in the order of a stable hash. Only ids, version, start and signals are read.
        """
        plan, observed = self.plan, self.observations().observed
        sessions, seen = self._served(logged), {each.session for each in observed}
        taken = sample(
            list(sessions), plan, (until - self.canary.since) / HOUR, judged=not self.config.scores_by_signals
        )
        new = [each for each in taken if each.session not in seen]
        counts = which_count([*(each.user for each in observed), *(each.user for each in new)], plan.asked)
        in_all = most_sessions(plan.asked) * (_UNJUDGED_PER_SCORED if self.config.scores_by_signals else 1)
        most = max(0, in_all - len(observed))
        return [Waiting(listed=each, session=sessions[each]) for each in compress(new, counts[len(observed) :])][:most]

    def note_signals(self, logged: Sequence[Session], until: datetime, unrated: Counts | None = None) -> None:
        """`logged` is as for `choose`. It may leave out the sessions with no signal if `unrated` counts them."""
        plan, listed = self.plan, list(self._served(logged))
        counts, hours = unrated or unrated_among(listed), (until - self.canary.since) / HOUR

        def noted(old: Observations | None) -> Observations:
            old = old or Observations()
            feedback = with_signals(
                old.feedback or Feedback(), listed, counts, plan, hours, self.config.scores_by_signals
            )
            return Observations(observed=old.observed, feedback=feedback)

        update(self.registry.store, _key(self.canary), Observations, noted, mend=True)

    async def look(
        self,
        waiting: Sequence[Waiting],
        judge: Judging,
        until: datetime,
        unreadable_signal: str | None,
    ) -> CanaryLook:
        """Judges `waiting`, which completes the logs up to `until`, and acts on the decision. Each batch is saved."""
        plan, found, judge_is_down = self.plan, self.observations(), False
        by_signals, waiting = self.config.scores_by_signals, unjudged(waiting, found)
        is_covered = until >= self.canary.since + plan.least_hours(by_signals) * HOUR
        size = _UNJUDGED_BATCH_SESSIONS if by_signals else BATCH_SESSIONS

        def decided(out_of_time: bool = False) -> Decision:
            # Signals alone would promote before the errors are read.
            too_soon = bool(plan.hours and not is_covered) or bool(waiting and (plan.hours or by_signals))
            return decide(
                found.observed, plan.asked, out_of_time, found.feedback, too_soon, plan.margin_block(not by_signals)
            )

        while (decision := decided()).outcome == "canary" and waiting and not judge_is_down:
            batch, waiting = waiting[:size], waiting[size:]
            judged = await judge([each.session for each in batch])
            limits = _limits_for([session for session, _ in judged], self.config.limits)
            new = [_observe(each.listed, *pair, limits, by_signals) for each, pair in zip(batch, judged, strict=True)]
            # In an outage only the rules give verdicts, which is a biased sample. Errors and limits still count.
            if judge_is_down := sum(verdict.outage for _, verdict in judged) > _STRAY_OUTAGES * len(batch):
                new = [each._replace(failed=None, doubtful=False) for each in new]
            found = self._record(new)
        if now() >= self.canary.ends_at:
            decision = decided(out_of_time=True)
        if unreadable_signal and decision.outcome in ("promoted", "awaiting_approval"):
            # The signals that were left out may show harm.
            decision = Decision(
                "awaiting_approval", f"{decision.reason} Its signals cannot be read. {unreadable_signal}"
            )
        if judge_is_down:
            decision = Decision(decision.outcome, f"{decision.reason} The judge's model is failing.")
        return self._conclude(decision)

    def give_up(self) -> CanaryLook:
        """Hands the canary to a person. It cannot be promoted, since its unread sessions may have errors."""
        reason = f"After {self.plan.asked.max_hours:g} hours, its last look keeps failing."
        return self._conclude(Decision("awaiting_approval", reason))

    def _conclude(self, decision: Decision) -> CanaryLook:
        if decision.outcome == "promoted":
            try:
                self.registry.require_unedited_copies(self.registry.load(self.canary.version).text)
            except ConflictError as error:
                log.warning("%s", error)
                decision = Decision("awaiting_approval", f"{decision.reason} A copy of the live prompt has an edit.")
        if action := _ACTIONS.get(decision.outcome):
            ending = Entry(action=action, version=self.canary.version, author=AUTHOR, reason=decision.reason)
            if not self.registry.append(lambda history: [ending] if history.state.canary == self.canary else []):
                return CanaryLook(
                    outcome="none", version=None, reason="The canary was ended or paused during this look."
                )
            if action == "release":
                self.registry.sync_copies()
        return CanaryLook(outcome=decision.outcome, version=self.canary.version, reason=decision.reason)

    def _served(self, logged: Sequence[Session]) -> dict[Listed, Session]:
        versions, signal = (str(self.canary.version), str(self.registry.state().live)), OutcomeSignal.of(self.config)
        served = {
            _session_key(self.canary, session): session
            for session in logged
            if session.prompt_version in versions and self.canary.since <= _start(session) < self.canary.ends_at
        }
        return {
            Listed(
                hour=(_start(session) - self.canary.since) / HOUR,
                session=key,
                user=digest([self.canary.since, session.user_id])[:16] if session.user_id else key,
                in_canary=session.prompt_version == versions[0],
                rated_bad=None if not signal or (passed := signal.passes(session)) is None else not passed,
            ): session
            for key, session in served.items()
        }

    def _record(self, new: list[Observation]) -> Observations:
        def extended(old: Observations | None) -> Observations:
            old = old or Observations()
            # Another look may have judged the same sessions meanwhile.
            seen = {each.session for each in old.observed}
            observed = [*old.observed, *(each for each in new if each.session not in seen)]
            return Observations(observed=observed, feedback=old.feedback)

        return update(self.registry.store, _key(self.canary), Observations, extended, mend=True) or Observations()


def observations(store: Store, canary: Contender) -> Observations:
    return load_if_whole(store, _key(canary), Observations) or Observations()


def canary_progress(canary: Contender, store: Store) -> list[str]:
    found = observations(store, canary)
    lines = comparisons(found.observed, canary.canary, found.feedback) if canary.canary else []
    return lines or ["No session has been judged."]


def unjudged(waiting: Sequence[Waiting], found: Observations) -> list[Waiting]:
    seen = {each.session for each in found.observed}
    return [each for each in waiting if each.listed.session not in seen]


def folder_of(canary: Contender) -> str:
    return f"canaries/{canary.id}"


def _key(canary: Contender) -> str:
    return f"{folder_of(canary)}/observed.json"


def _limits_for(sessions: Sequence[Session], limits: Limits) -> Limits:
    """Raises default limits to leave room above the median of both arms together, which favours neither."""
    usual = {
        "latency_ms": median_low(session.latency_ms or 0 for session in sessions),
        "tokens": median_low(session.tokens or 0 for session in sessions),
        "turns": median_low(len(session.turns) for session in sessions),
    }
    defaults = usual.keys() - limits.model_fields_set
    return limits.model_copy(
        update={name: max(getattr(limits, name), ROOM_OVER_LIVE * usual[name]) for name in defaults}
    )


def _observe(listed: Listed, session: Session, verdict: Verdict, limits: Limits, by_signals: bool) -> Observation:
    passed = True if verdict.excuse else verdict.passed
    # Signals have samples of their own, so here only a crash or a scorer fails a session that has no judge.
    scored = bool(verdict.excuse) or verdict.passed_by_scorers is not False if by_signals else passed
    used = [
        (session.latency_ms, limits.latency_ms),
        (session.tokens, limits.tokens),
        (len(session.turns), limits.turns),
    ]
    return Observation(
        session=listed.session,
        user=listed.user,
        in_canary=listed.in_canary,
        failed=None if scored is None else not scored,
        error=_had_error(session, None if by_signals else passed),
        over_limit=any((amount or 0) > limit for amount, limit in used),
        doubtful=verdict.excuse == "unsure",
    )


def _had_error(session: Session, passed: bool | None) -> bool:
    """Whether the session had an error. With no verdict, an error that reads as "not found" does not count."""
    if passed is None:
        harmless = sum(finds_nothing(call) for call in session.tool_calls if call.error)
        session = session.model_copy(update={"errors": max(0, session.errors - harmless)})
    return had_error(session, passed)


def _session_key(canary: Contender, session: Session) -> str:
    return digest([canary.since, session.user_id, session.session_id])[:16]


def _start(session: Session) -> datetime:
    at = session.started_at or datetime.min
    return at.replace(tzinfo=at.tzinfo or UTC)
