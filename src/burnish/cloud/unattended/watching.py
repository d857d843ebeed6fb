"""A look at the running canary, through BigQuery."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import Field

from burnish.cloud.unattended.claims import claimed
from burnish.cloud.unattended.deployment import Deployment
from burnish.cloud.unattended.judging import score_in_time
from burnish.cloud.unattended.troubles import cause_of
from burnish.core.errors import BudgetError, BurnishError, InputError, OutOfTime, ServiceError
from burnish.core.progress import log
from burnish.core.records import Stored, StoredV2, now
from burnish.core.session import Session
from burnish.core.spending import Ledger
from burnish.core.store import load_if_whole, update
from burnish.release.harm import Counts
from burnish.release.history import Contender
from burnish.release.logs import SignalCheck
from burnish.release.plan import CONTROLS_PER_CANARY_SESSION, Flow, plan_of
from burnish.release.watch import AUTHOR, BATCH_SESSIONS, HOUR, CanaryWatch, Waiting, folder_of, observations, unjudged
from burnish.scoring.verdict import Verdict
from burnish.wiring.project import Project

_MOST_LISTED_SESSIONS = 50_000
# Enough for a whole day's quota of judged sessions, because a last look that leaves any unread cannot promote.
_MOST_FETCHED_SESSIONS = 3_000
# Every try is billed, and Pub/Sub would make 25 for each tick.
_MOST_TRIES, _TRIES_WITHIN = 3, timedelta(hours=6)
_LAST_LOOK_TRIED_FOR = HOUR


class _Looks(Stored):
    covered_hours: float | None = None
    """The hours of logs covered by the last look that left no session unread."""
    failed_at: list[datetime] = Field(default_factory=list)
    cause: str = "It left no cause, as when its function is killed."
    """Why the last look failed."""


class _Fetched(StoredV2):
    """Redacted sessions, kept until they are judged, since judging them can take several calls."""

    waiting: list[Waiting]
    until: datetime
    unreadable_signal: str | None = None
    signal_fault: str | None = None


def check_share(deployment: Deployment) -> None:
    """Looks at a new canary at once, because its share was set from a volume that may be unknown or out of date."""
    try:
        look_at_canary(deployment)
    except (BurnishError, OutOfTime) as error:
        log.warning("The canary's share is not checked until the next tick. %s", error)


def look_at_canary(deployment: Deployment, canary_id: str | None = None) -> None:
    """Reads and scores the canary's new sessions, and acts on the result.

    Raises OutOfTime with its progress saved, and BusyError if another look is under way.
    """
    state, store, settings = deployment.release_state(), deployment.store, deployment.settings
    if not state or not (canary := state.canary) or canary_id not in (None, canary.id):
        return
    # The canary has its own ledger, so that the cycle's spending does not use up its budget.
    ledger, key = Ledger(store, f"{folder_of(canary)}/progress"), _fetched_key(canary)
    budget = plan_of(store, canary).budget(deployment.config.budget, (now() - canary.since) / HOUR)
    with (
        claimed(store, f"{folder_of(canary)}/claim.json", settings.claim_seconds, leaves_a_record=False),
        deployment.project(ledger, f"look_{len(observations(store, canary).observed)}", budget=budget) as project,
        _watch_that_ends(project, canary) as watch,
    ):
        judging = _Judging(deployment, project, time.monotonic() + settings.measure_seconds)
        if not (fetched := load_if_whole(store, key, _Fetched)):
            if not (fetched := _Reading(deployment, project, watch).if_due()):
                return
            if len(fetched.waiting) > BATCH_SESSIONS:
                store.swap(key, store.read(key), fetched.to_bytes())
        look = asyncio.run(watch.look(fetched.waiting, judging, fetched.until, fetched.unreadable_signal))
        is_done = look.outcome != "canary" or not unjudged(fetched.waiting, watch.observations())
        if is_done and store.read(key):
            store.delete(key)
    log.info("The canary of version %d: %s. %s", canary.version, look.outcome, look.reason)
    if fetched.signal_fault and look.outcome == "canary":
        raise InputError(fetched.signal_fault)


@contextmanager
def _watch_that_ends(project: Project, canary: Contender) -> Iterator[CanaryWatch]:
    """Hands the canary to a person if its looks still fail after its end. Otherwise it would block every new cycle."""
    watch = CanaryWatch(project.registry, project.config, canary)
    try:
        yield watch
    except OutOfTime:
        raise
    except Exception:
        if now() >= canary.ends_at + _LAST_LOOK_TRIED_FOR:
            watch.give_up()
            project.store.delete(_fetched_key(canary))
        raise


def _fetched_key(canary: Contender) -> str:
    return f"{folder_of(canary)}/fetched.json"


@dataclass(frozen=True)
class _Reading:
    """A look's queries: one list, one more for signals at high volume, and one fetch."""

    deployment: Deployment
    project: Project
    watch: CanaryWatch

    def if_due(self) -> _Fetched | None:
        canary, until = self.watch.canary, now() - timedelta(minutes=self.deployment.settings.settle_minutes)
        if not self.watch.plan.hours:
            return self._read(until)
        looks, hours = load_if_whole(self.project.store, self._key, _Looks) or _Looks(), self._hours(until)
        due = max(each for each in self.watch.plan.looks(self.project.config.scores_by_signals) if each <= hours)
        is_due, is_over = looks.covered_hours is None or looks.covered_hours < due, now() >= canary.ends_at
        failed_at = [at for at in looks.failed_at if now() < at + _TRIES_WITHIN]
        if not (is_due or is_over):
            return None
        if len(failed_at) >= _MOST_TRIES:
            again = f"{failed_at[0] + _TRIES_WITHIN:%Y-%m-%d %H:%M} UTC"
            raise ServiceError(f"The canary's look failed {_MOST_TRIES} times, and waits until {again}. {looks.cause}")
        # Record a failure in advance, because a function that is killed cannot record one.
        self._keep(failed := _Looks(covered_hours=looks.covered_hours, failed_at=[*failed_at, now()]))
        try:
            fetched = self._read(until)
        except Exception as error:
            self._keep(failed.model_copy(update={"cause": cause_of(error)}))
            raise
        if fetched and fetched.signal_fault:
            self._keep(failed.model_copy(update={"cause": fetched.signal_fault}))
        else:
            self._keep(_Looks(covered_hours=hours if fetched and fetched.until == until else looks.covered_hours))
        return fetched

    def _read(self, until: datetime) -> _Fetched | None:
        """Lists and fetches the sessions to score. None if high traffic made a narrower canary replace this one."""
        canary, plan = self.watch.canary, self.watch.plan
        warehouse, config = self.deployment.warehouse, self.project.config
        versions = [canary.version, self.project.registry.state().live]
        # List twice as many as will be taken, so that the list's limit does not affect which are chosen.
        most = (
            2 * CONTROLS_PER_CANARY_SESSION * plan.quota(self._hours(until)) + 1
            if plan.hours
            else _MOST_LISTED_SESSIONS
        )
        # Until the canary's own sessions have settled, those before it show the volume.
        since = min(canary.since, until - HOUR)
        listed = warehouse.list_served(versions, since, until, most)
        ours, control = (warehouse.count_listed(version) for version in versions)
        served = ours.sessions + control.sessions
        share = (ours.signalled + control.signalled) / max(served, 1) if config.scores_by_signals else 1
        # Recent sessions have not had all their signals yet.
        flow = Flow(
            24 * served / ((until - since) / HOUR), max(share, (self.project.flow() or Flow(0, 0)).scored_share)
        )
        if plan.is_outgrown_by(flow) and now() < canary.ends_at:
            self.project.promoter.narrow(canary, flow, AUTHOR)
            return None
        check = SignalCheck()
        if config.outcome_signal and until > canary.since:
            is_whole = len(listed) >= served
            rated = (
                listed if is_whole else warehouse.list_served(versions, canary.since, until, most, needs_signal=True)
            )
            check = SignalCheck.of(config, listed if is_whole else [*listed, *rated])
            listed, rated = check.readable(listed), check.readable(rated)
            unrated = Counts(
                ours.sessions - ours.signalled, ours.sessions, control.sessions - control.signalled, control.sessions
            )
            self.watch.note_signals(rated, until, unrated if since == canary.since else Counts(0, 0, 0, 0))
        chosen = self.watch.choose(listed, until)
        chosen, rest = chosen[:_MOST_FETCHED_SESSIONS], chosen[_MOST_FETCHED_SESSIONS:]
        sessions = map(self.project.redactor.session, check.readable(warehouse.read([each.session for each in chosen])))
        return _Fetched(
            waiting=[Waiting(listed=each.listed, session=whole) for each, whole in zip(chosen, sessions, strict=True)],
            until=canary.since if rest else until,
            unreadable_signal=check.unreadable,
            signal_fault=check.fault,
        )

    def _hours(self, until: datetime) -> float:
        return max(0, (until - self.watch.canary.since) / HOUR)

    @property
    def _key(self) -> str:
        return f"{folder_of(self.watch.canary)}/looks.json"

    def _keep(self, looks: _Looks) -> None:
        update(self.project.store, self._key, _Looks, lambda _: looks, mend=True)


@dataclass
class _Judging:
    deployment: Deployment
    project: Project
    deadline: float
    has_advanced: bool = False

    async def __call__(self, sessions: list[Session]) -> list[tuple[Session, Verdict]]:
        if self.has_advanced and time.monotonic() > self.deadline:
            raise OutOfTime
        self.has_advanced = True
        try:
            verdicts = await score_in_time(self.project, sessions, self.deployment.settings.claim_seconds / 2)
        except ServiceError as error:
            # Errors and limits need no model, so the look goes on without it.
            log.error("The canary's quality is not being judged. %s", error, extra={"event": "cycle_failed"})
            verdicts = [Verdict(reason=str(error), outage=not isinstance(error, BudgetError))] * len(sessions)
        return list(zip(sessions, verdicts, strict=True))
