"""One agent's sessions, verdicts and cycles in BigQuery.

There is no watermark. Each query reads the whole lookback window, so rows that arrive late are still found, and a
session is processed exactly when the verdicts table has a row for it.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from burnish.cloud import bigquery_sql as sql
from burnish.cloud.bigquery_jobs import Jobs, Parameter, parameters, quoted, row_parameters, rows_parameter
from burnish.cloud.bigquery_sessions import MARGIN, fetch, window
from burnish.cloud.settings import Settings
from burnish.core.records import Record, now
from burnish.core.session import Session
from burnish.scoring.verdict import Verdict

# Keeps a request far below BigQuery's 10 MB, whatever the ids hold.
_VERDICTS_PER_STATEMENT = 500
_IDS = ("session_id", "user_id", "app_name")


class CycleRow(Record):
    cycle_id: str
    app_name: str
    finished_at: datetime
    outcome: str
    reason: str | None = None
    version_before: int | None = None
    version_after: int | None = None
    sessions: int | None = None
    quality_before: float | None = None
    quality_after: float | None = None
    quality_live: float | None = None
    """Measured on logged sessions, after the release."""
    model_calls: int | None = None
    agent_runs: int | None = None
    report: str | None = None


class Warehouse:
    def __init__(self, settings: Settings, app_name: str) -> None:
        self._settings = settings
        self._app_name = app_name
        self._jobs = Jobs(settings.project_id, settings.dataset_location, settings.max_bytes_billed)
        self._events = quoted(settings.events_table)
        self._verdicts = quoted(settings.own_table("verdicts"))
        self._cycles = quoted(settings.own_table("cycles"))
        self._picks: dict[tuple[str | None, ...], dict[str, Any]] = {}

    def count_unprocessed(self) -> int:
        """Settled sessions that began in the lookback window and have no verdict row."""
        return self._count(sql.count_unprocessed(self._events, self._verdicts), [])

    def sample(
        self, limit: int, live_version: int, lookback_hours: float | None = None, by_hand: bool = False
    ) -> list[Session]:
        """Unprocessed, settled sessions: first those of the live version or of none, then by a stable hash.

        `by_hand` also takes unsettled sessions whose last turn has ended, and tops up with processed ones.
        A session that cannot be read comes back with no turns. Record it too, or it stays unprocessed.
        """
        values = parameters(most=limit, version=str(live_version), by_hand=by_hand)
        return self._read(sql.pick_sample(self._events, self._verdicts), values, lookback_hours)

    def count_served_by(self, version: int) -> int:
        """Settled sessions in the lookback window, processed or not, whose every turn was served by this version."""
        return self._count(sql.count_served_by(self._events), parameters(version=str(version)))

    def sample_served_by(self, version: int, limit: int) -> list[Session]:
        return self._read(sql.pick_served_by(self._events), parameters(most=limit, version=str(version)))

    def list_served(self, versions: Sequence[int], since: datetime, limit: int) -> list[Session]:
        """The oldest settled sessions that one of these versions served throughout: ids, version and start alone."""
        values = parameters(most=limit, versions=list(map(str, versions)))
        return [
            Session(**{name: pick[name] for name in (*_IDS, "started_at", "prompt_version")}, turns=[])
            for pick in self._pick(sql.pick_oldest(self._events), values, since)
        ]

    def read(self, listed: Sequence[Session]) -> list[Session]:
        return self._fetch([self._picks[_ids(session)] for session in listed])

    def key_of(self, session: Session) -> str:
        """The hash that stands for a session in the verdicts table. Ask before redacting its ids."""
        return str(self._picks[_ids(session)]["session_key"])

    def record_verdicts(self, cycle_id: str, judged: Mapping[str, tuple[Session, Verdict]]) -> None:
        """Marks sessions as processed, by key. One that has a row keeps it. No text is stored, not even the reason."""
        rows = [
            verdict.model_dump()
            | session.model_dump(include={*_IDS, "prompt_version"})
            | {"session_key": key, "passed": verdict.passed}
            for key, (session, verdict) in judged.items()
        ]
        recorded_at = now()
        first_at = min((session.started_at or self._since() for session, _ in judged.values()), default=recorded_at)
        # A wider bound could find a row that the count no longer sees, and leave its session unprocessed for ever.
        values = parameters(cycle_id=cycle_id, recorded_at=recorded_at, scan_from=first_at - MARGIN)
        for start in range(0, len(rows), _VERDICTS_PER_STATEMENT):
            batch = rows_parameter("verdicts", sql.VERDICT_COLUMNS, rows[start : start + _VERDICTS_PER_STATEMENT])
            what = f"Recording verdicts in {self._settings.own_table('verdicts')}"
            self._jobs.run(what, sql.record_verdicts(self._verdicts), [batch, *values])

    def record_cycle(self, row: CycleRow) -> None:
        """Adds or updates the cycle's row. A field that is None keeps its value, so a repeat undoes no measurement."""
        what = f"Recording the cycle in {self._settings.own_table('cycles')}"
        self._jobs.run(what, sql.record_cycle(self._cycles), row_parameters(sql.CYCLE_COLUMNS, row.model_dump()))

    def _count(self, query: str, values: list[Parameter]) -> int:
        bounds = window(self._app_name, self._since(), self._settled_before())
        (row,) = self._jobs.run(f"Counting sessions in {self._settings.events_table}", query, [*bounds, *values])
        return int(row["total"])

    def _read(self, query: str, values: list[Parameter], lookback_hours: float | None = None) -> list[Session]:
        return self._fetch(self._pick(query, values, self._since(lookback_hours)))

    def _pick(self, query: str, values: list[Parameter], since: datetime) -> list[dict[str, Any]]:
        bounds = window(self._app_name, since, self._settled_before())
        picked = self._jobs.run(f"Sampling sessions in {self._settings.events_table}", query, [*bounds, *values])
        self._picks |= {tuple(pick[name] for name in _IDS): pick for pick in picked}
        return picked

    def _fetch(self, picked: list[dict[str, Any]]) -> list[Session]:
        return fetch(self._jobs, self._settings.events_table, picked, self._settled_before())

    def _since(self, lookback_hours: float | None = None) -> datetime:
        return now() - timedelta(hours=lookback_hours or self._settings.lookback_hours)

    def _settled_before(self) -> datetime:
        return now() - timedelta(minutes=self._settings.settle_minutes)


def _ids(session: Session) -> tuple[str | None, ...]:
    return tuple(getattr(session, name) for name in _IDS)
