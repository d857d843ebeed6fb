"""Verdicts on logged sessions, kept in the store. A canary, a measurement and a cycle can all draw one session."""

from collections.abc import Sequence

from burnish.core.records import StoredV2, digest
from burnish.core.session import Session
from burnish.core.store import Store, create, load_if_whole
from burnish.scoring.label_matching import with_labels
from burnish.scoring.panel import Panel
from burnish.scoring.verdict import Verdict

KEPT_VERDICTS = "verdicts/"


class _KeptVerdict(StoredV2):
    verdict: Verdict
    session: Session
    """Only the session's ids. A canary stores no session, and erasing a user has to find their verdicts."""


async def score_once(
    store: Store, panel: Panel, sessions: Sequence[Session], require_a_reply: bool = True
) -> list[Verdict]:
    """Scores sessions, and reuses stored verdicts. An unscored verdict, or one from the rules, is not stored."""
    keys = _keys(panel, sessions)
    known = {key: kept for key, kept in zip(keys, kept_verdicts(store, panel, sessions), strict=True) if kept}
    sessions = with_labels(sessions, panel.labelled)
    new = {key: session for key, session in zip(keys, sessions, strict=True) if key not in known}
    verdicts = await panel.score_logged(list(new.values()), to_learn_from=True, require_a_reply=require_a_reply)
    for (key, session), verdict in zip(new.items(), verdicts, strict=True):
        known[key] = verdict
        if panel.has_model and verdict.passed is not None and not verdict.outage:
            ids = Session(session_id=session.session_id, user_id=session.user_id, turns=[])
            create(store, key, _KeptVerdict(verdict=verdict, session=ids))
    return [known[key] for key in keys]


def kept_verdicts(store: Store, panel: Panel, sessions: Sequence[Session]) -> list[Verdict | None]:
    if not panel.has_model:
        return [None] * len(sessions)
    records = (load_if_whole(store, key, _KeptVerdict) for key in _keys(panel, sessions))
    return [record.verdict if record else None for record in records]


def _keys(panel: Panel, sessions: Sequence[Session]) -> list[str]:
    standard = panel.digest
    return [f"{KEPT_VERDICTS}{digest([each, standard])}.json" for each in with_labels(sessions, panel.labelled)]
