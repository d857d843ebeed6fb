"""A look at the canary from one machine, through the sources that `burnish sessions` reads."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from burnish.core.config import Config
from burnish.core.errors import InputError
from burnish.core.progress import log
from burnish.core.records import digest, now
from burnish.core.session import Session
from burnish.logs.signals import with_signals_from
from burnish.logs.sources import of_project, read_sessions
from burnish.privacy import Redactor
from burnish.release.history import Contender
from burnish.release.registry import Registry
from burnish.release.watch import CanaryLook, CanaryWatch
from burnish.scoring.kept import score_once
from burnish.scoring.outcomes import OutcomeSignal
from burnish.scoring.panel import Panel
from burnish.scoring.verdict import Verdict

_MOST_TABLE_SESSIONS = 10_000


async def look_at_logs(
    registry: Registry,
    config: Config,
    sources: Sequence[str],
    panel: Callable[[], Panel],
    signals: str | Path | None = None,
) -> CanaryLook:
    """Scores the canary's new sessions in `sources`, and acts on the result. Calls `panel` only if there are any."""

    async def judged(sessions: list[Session]) -> list[tuple[Session, Verdict]]:
        redacted = list(map(Redactor.of(registry.store, config.outcome_signal).session, sessions))
        return list(zip(redacted, await score_once(registry.store, panel(), redacted), strict=True))

    state, until = registry.state(), now()
    if not (canary := state.canary):
        return CanaryLook(outcome="none", version=None, reason=state.pending or "No canary is running.")
    watch, logged = CanaryWatch(registry, config, canary), _logged(canary, sources, config, signals)
    check = SignalCheck.of(config, logged)
    logged = check.readable(logged)
    versions = (str(state.live), str(canary.version))
    if undated := sum(each.started_at is None and each.prompt_version in versions for each in logged):
        log.warning("%d sessions have no start time, so they count for neither arm.", undated)
    if config.outcome_signal and logged:
        watch.note_signals(logged, until)
    look = await watch.look(watch.choose(logged, until), judged, until, check.unreadable)
    if check.fault and look.outcome == "canary":
        raise InputError(check.fault)
    return look


def _logged(canary: Contender, sources: Sequence[str], config: Config, signals: str | Path | None) -> list[Session]:
    # A day more, so that a table with no session of the canary's yet is not taken for the wrong table.
    period = f"{math.ceil((now() - canary.since).total_seconds() / 3600) + 24}h"
    try:
        sessions = read_sessions(sources, config.app_name, period, _MOST_TABLE_SESSIONS).sessions
        sessions = of_project(sessions, config.app_name)
        if signals:
            sessions = with_signals_from(Path(signals), sessions, may_be_early=True)
        return sorted(sessions, key=lambda each: digest([each.user_id, each.session_id]))
    except InputError as error:
        if now() < canary.ends_at:
            raise
        # Past its end, the canary must reach a person even if the agent has logged nothing.
        log.warning("%s", error)
        return []


class SignalCheck(NamedTuple):
    """What is wrong with the outcome signal. A look goes on regardless, because errors and limits must still count."""

    unreadable: str | None = None
    """Why the signals are left out."""
    fault: str | None = None
    """A fault that only a person can fix. It is raised after the look."""

    @classmethod
    def of(cls, config: Config, sessions: Sequence[Session]) -> "SignalCheck":
        if not (signal := OutcomeSignal.of(config)):
            return cls()
        try:
            rated = [each for each in sessions if signal.passes(each) is not None]
        except InputError as error:
            return cls(unreadable=str(error), fault=str(error))
        try:
            signal.require_readable(sessions)
        except InputError as error:
            # Later signals may settle it.
            log.warning("%s", error)
            return cls(unreadable=str(error) if rated else None)
        return cls()

    def readable(self, sessions: Sequence[Session]) -> list[Session]:
        return [each.model_copy(update={"signals": {}}) if self.unreadable else each for each in sessions]
