"""A look at the canary from one machine, through the sources that `burnish sessions` reads."""

import math
from collections.abc import Callable, Sequence

from burnish.privacy import Redactor
from burnish.quality.judge import Judge
from burnish.quality.verdict import Verdict
from burnish.records import now
from burnish.release.watch import CanaryWatch, Look
from burnish.sessions.record import Session
from burnish.sessions.sources import read_sessions, select

_MOST_TABLE_SESSIONS = 5000


async def look_at_logs(watch: CanaryWatch, sources: Sequence[str], judge: Callable[[], Judge]) -> Look:
    """With no canary it reads nothing, and with no new session it does not ask for the judge."""

    async def judged(sessions: list[Session]) -> list[tuple[Session, Verdict]]:
        redacted = list(map(Redactor.of(watch.store).session, sessions))
        return list(zip(redacted, await judge().judge_all(redacted), strict=True))

    logged: list[Session] = []
    if canary := watch.registry.state().canary:
        # A day more, so that a table with no session of the canary's yet is not taken for the wrong table.
        period = f"{math.ceil((now() - canary.since).total_seconds() / 3600) + 24}h"
        logged = read_sessions(sources, watch.config.app_name, period, _MOST_TABLE_SESSIONS).sessions
        # Several agents can share one table.
        if len({session.app_name or session.agent for session in logged}) > 1:
            logged = select(logged, watch.config.app_name)
    return await watch.look(logged, judged)
