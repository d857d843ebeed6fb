"""A look at a running canary: judges the sessions that are new, and acts on the decision."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median_low
from typing import Literal

from pydantic import Field

from burnish.core.config import Config, Limits
from burnish.core.errors import ConflictError
from burnish.core.progress import log
from burnish.core.records import Record, Stored, digest, now
from burnish.core.sampling import falls_within
from burnish.core.session import Session
from burnish.core.store import Store, load_if_whole, update
from burnish.release.canary import Decision, Observation, decide, most_sessions, which_count
from burnish.release.history import Action, Contender, Entry
from burnish.release.registry import Registry
from burnish.scoring.metrics import ROOM_OVER_LIVE, had_error
from burnish.scoring.verdict import Verdict

AUTHOR = "burnish canary"
_BATCH_SESSIONS = 64
_STRAY_OUTAGES = 0.25
_CONTROLS_PER_CANARY_SESSION = 4
_ACTIONS: dict[str, Action] = {"promoted": "release", "rolled_back": "withdraw", "awaiting_approval": "hold"}

Judging = Callable[[list[Session]], Awaitable[list[tuple[Session, Verdict]]]]
"""Gives each session in full, with its verdict. It redacts them before a model sees them."""


class Observations(Stored):
    """Hashes and labels, and no text."""

    observed: list[Observation] = Field(default_factory=list)


class CanaryLook(Record):
    outcome: Literal["promoted", "rolled_back", "awaiting_approval", "canary", "none"]
    """`canary`: it goes on. `none`: no canary is running."""
    version: int | None
    reason: str


@dataclass(frozen=True)
class CanaryWatch:
    store: Store
    registry: Registry
    config: Config

    async def look(self, logged: Sequence[Session], judge: Judging) -> CanaryLook:
        """Of `logged`, only the ids, version and start are read. Each batch is saved, so a crash loses one at most."""
        state = self.registry.state()
        if not (canary := state.canary) or not (settings := canary.canary):
            return CanaryLook(outcome="none", version=None, reason=state.pending or "No canary is running.")
        observed, judge_is_down = observations(self.store, canary), False
        waiting = self._unseen(canary, state.live, logged, observed)
        while (decision := decide(observed, settings)).outcome == "canary" and waiting and not judge_is_down:
            batch, waiting = waiting[:_BATCH_SESSIONS], waiting[_BATCH_SESSIONS:]
            judged = await judge(batch)
            limits = _limits_for([session for session, _ in judged], self.config.limits)
            new = [_observe(canary, *pair, limits) for pair in zip(batch, judged, strict=True)]
            # An outage leaves only what the rules can judge, which is no sample. Errors and limits still count.
            if judge_is_down := sum(verdict.outage for _, verdict in judged) > _STRAY_OUTAGES * len(batch):
                new = [each._replace(failed=None, doubtful=False) for each in new]
            observed = self._record(canary, new)
        if now() >= canary.ends_at:
            decision = decide(observed, settings, out_of_time=True)
        if judge_is_down:
            decision = Decision(decision.outcome, f"{decision.reason} The judge's model is failing.")
        return self._conclude(canary, decision)

    def _conclude(self, canary: Contender, decision: Decision) -> CanaryLook:
        if decision.outcome == "promoted":
            try:
                self.registry.require_unedited_copies(self.registry.load(canary.version).text)
            except ConflictError as error:
                log.warning("%s", error)
                decision = Decision("awaiting_approval", f"{decision.reason} A copy of the live prompt has an edit.")
        if action := _ACTIONS.get(decision.outcome):
            ending = Entry(action=action, version=canary.version, author=AUTHOR, reason=decision.reason)
            if not self.registry.append(lambda history: [ending] if history.state.canary == canary else []):
                return CanaryLook(
                    outcome="none", version=None, reason="The canary was ended or paused during this look."
                )
            if action == "release":
                self.registry.sync_copies()
        return CanaryLook(outcome=decision.outcome, version=canary.version, reason=decision.reason)

    def _unseen(
        self, canary: Contender, live: int, logged: Sequence[Session], observed: list[Observation]
    ) -> list[Session]:
        """The sessions worth judging, oldest first."""
        assert canary.canary
        share = canary.canary.share
        shares = {str(canary.version): 1.0, str(live): _CONTROLS_PER_CANARY_SESSION * share / (1 - share)}
        served = [session for session in logged if session.prompt_version in shares]
        if undated := sum(session.started_at is None for session in served):
            log.warning("%d sessions have no start time, so they count for neither arm.", undated)
        seen = {each.session for each in observed}
        new = {
            key: session
            for session in sorted(served, key=lambda each: (_start(each), _session_key(canary, each)))
            if canary.since <= _start(session) < canary.ends_at
            and (key := _session_key(canary, session)) not in seen
            and falls_within(shares[session.prompt_version or ""], key)
        }
        users = [*(each.user for each in observed), *(_user_key(canary, session) for session in new.values())]
        counts = which_count(users, canary.canary)[len(observed) :]
        chosen = [session for session, counted in zip(new.values(), counts, strict=True) if counted]
        return chosen[: most_sessions(canary.canary)]

    def _record(self, canary: Contender, new: list[Observation]) -> list[Observation]:
        def extended(old: Observations | None) -> Observations:
            # Another look may have judged the same sessions meanwhile.
            seen = {each.session: each for each in old.observed} if old else {}
            return Observations(observed=[*seen.values(), *(each for each in new if each.session not in seen)])

        return (update(self.store, _key(canary), Observations, extended, mend=True) or Observations()).observed


def observations(store: Store, canary: Contender) -> list[Observation]:
    return (load_if_whole(store, _key(canary), Observations) or Observations()).observed


def folder_of(canary: Contender) -> str:
    return f"canaries/{canary.id}"


def _key(canary: Contender) -> str:
    return f"{folder_of(canary)}/observed.json"


def _limits_for(sessions: Sequence[Session], limits: Limits) -> Limits:
    """A default limit leaves room above the usual figure. That is of both arms together, so it favours neither."""
    usual = {
        "latency_ms": median_low(session.latency_ms or 0 for session in sessions),
        "tokens": median_low(session.tokens or 0 for session in sessions),
        "turns": median_low(len(session.turns) for session in sessions),
    }
    defaults = usual.keys() - limits.model_fields_set
    return limits.model_copy(
        update={name: max(getattr(limits, name), ROOM_OVER_LIVE * usual[name]) for name in defaults}
    )


def _observe(canary: Contender, listed: Session, judged: tuple[Session, Verdict], limits: Limits) -> Observation:
    session, verdict = judged
    passed = True if verdict.excuse else verdict.passed
    used = [
        (session.latency_ms, limits.latency_ms),
        (session.tokens, limits.tokens),
        (len(session.turns), limits.turns),
    ]
    return Observation(
        session=_session_key(canary, listed),
        user=_user_key(canary, listed),
        in_canary=listed.prompt_version == str(canary.version),
        failed=None if passed is None else not passed,
        error=had_error(session, passed),
        over_limit=any((amount or 0) > limit for amount, limit in used),
        doubtful=verdict.excuse == "unsure",
    )


def _session_key(canary: Contender, session: Session) -> str:
    return digest([canary.since, session.user_id, session.session_id])[:16]


def _user_key(canary: Contender, session: Session) -> str:
    return digest([canary.since, session.user_id])[:16] if session.user_id else _session_key(canary, session)


def _start(session: Session) -> datetime:
    at = session.started_at or datetime.min
    return at.replace(tzinfo=at.tzinfo or UTC)
