"""A look at the canary from one machine, through the sources that `burnish sessions` reads."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from burnish.core.config import Config
from burnish.core.errors import InputError
from burnish.core.progress import log
from burnish.core.records import now
from burnish.core.session import Session
from burnish.logs.sources import of_project, read_sessions
from burnish.privacy import Redactor
from burnish.release.history import Contender
from burnish.release.watch import CanaryLook, CanaryWatch
from burnish.scoring.kept import score_once
from burnish.scoring.outcomes import OutcomeSignal
from burnish.scoring.panel import Panel
from burnish.scoring.verdict import Verdict

_MOST_TABLE_SESSIONS = 10_000


async def look_at_logs(
    watch: CanaryWatch, sources: Sequence[str], panel: Callable[[], Panel], signals: str | Path | None = None
) -> CanaryLook:
    """With no canary it reads nothing, and with no new session it does not ask for the scorers."""

    async def judged(sessions: list[Session]) -> list[tuple[Session, Verdict]]:
        redacted = list(map(Redactor.of(watch.store).session, sessions))
        return list(zip(redacted, await score_once(watch.store, panel(), redacted), strict=True))

    canary = watch.registry.state().canary
    return await watch.look(_logged(canary, sources, watch.config, signals) if canary else [], judged)


def _logged(canary: Contender, sources: Sequence[str], config: Config, signals: str | Path | None) -> list[Session]:
    # A day more, so that a table with no session of the canary's yet is not taken for the wrong table.
    period = f"{math.ceil((now() - canary.since).total_seconds() / 3600) + 24}h"
    try:
        sessions = read_sessions(sources, config.app_name, period, _MOST_TABLE_SESSIONS, signals).sessions
        sessions = of_project(sessions, config.app_name)
        if signal := OutcomeSignal.of(config):
            signal.require_readable(sessions)
        return sessions
    except InputError as error:
        if now() < canary.ends_at:
            raise
        # An agent that has logged nothing must still end at a person.
        log.warning("%s", error)
        return []
