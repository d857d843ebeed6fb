"""Reads the rows of picked sessions from BigQuery, and builds Session records from them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from pydantic import Field
from pydantic_core import to_json

from burnish.cloud import bigquery_reading_sql as sql
from burnish.cloud.bigquery_jobs import Jobs, Parameter, Purpose, Query, parameters, quoted
from burnish.cloud.bigquery_signals import read_signals
from burnish.cloud.bigquery_windows import DAY, midnight, pieces
from burnish.core.errors import describe
from burnish.core.records import Record, Stored
from burnish.core.session import Session
from burnish.logs.adk_log import PluginLog
from burnish.logs.adk_rows import Row, decode_row
from burnish.logs.adk_runs import runs_of
from burnish.logs.conversations import conversations
from burnish.logs.signals import Signals
from burnish.logs.values import MALFORMED, load

IDS = ("session_id", "user_id", "app_name")
MAX_SESSION_ROWS = 5000
MAX_SESSION_CHARACTERS = 4_000_000
MARGIN = timedelta(hours=24)
"""How far before the window a query also scans, so that it can leave out sessions that began earlier."""

# A pick sees only some kinds of row, and a killed turn can log other kinds later. So a fetch reads this much further.
_TAIL = timedelta(hours=1)

_Values = dict[str, Any]


class Picked(Record):
    """A session that a query chose. It is named by hashes only, since an id can be personal."""

    session_key: str
    """The session's key in the verdicts table."""
    ids_key: str
    started_at: datetime
    read_until: datetime
    signals: Signals = Field(default_factory=dict)

    @classmethod
    def of(cls, row: Mapping[str, Any], settled_before: datetime) -> "Picked":
        return cls(
            **{name: row[name] for name in ("session_key", "ids_key", "started_at")},
            read_until=max(row["last_at"], min(settled_before, row["last_at"] + _TAIL)),
            signals=read_signals(row.get("signals")),
        )

    @property
    def days(self) -> list[date]:
        first = self.started_at.date()
        return [first + DAY * number for number in range((self.read_until.date() - first).days + 1)]


class SessionPick(Stored):
    sessions: list[Picked]


def window(app_name: str, since: datetime, settled_before: datetime, margin: timedelta = MARGIN) -> list[Parameter]:
    """The parameters of every query that counts or picks sessions. An empty `app_name` means every app."""
    return parameters(app_name=app_name, since=since, scan_from=since - margin, settled_before=settled_before)


@dataclass(frozen=True)
class Fetcher:
    jobs: Jobs
    table: str

    def sessions(self, picked: Sequence[Picked], purpose: Purpose = "cycle") -> list[Session]:
        """One session for each pick, in order. An unreadable one has no turns, and its `failure` says why."""
        return [
            session.model_copy(update={"signals": session.signals | pick.signals})
            for pick, runs in zip(picked, self.runs(picked, purpose), strict=True)
            for session in conversations(runs)
        ]

    def runs(self, picked: Sequence[Picked], purpose: Purpose = "cycle") -> list[list[Session]]:
        """Each pick's runs. Uses one query, or several if the byte cap allows only some of the days at a time."""
        rows: dict[str, list[_Values]] = defaultdict(list)
        for first, last in reversed(pieces((day for pick in picked for day in pick.days), self.fits)):
            for row in sorted(
                self.jobs.run(self._query(picked, first, last), purpose), key=lambda row: row["timestamp"]
            ):
                rows[row["session_key"]].append(row)
        return [_runs(pick, rows[pick.session_key]) for pick in picked]

    def fits(self, first: date, last: date) -> bool:
        return self.jobs.fits(self._query([], first, last), self.table)

    def _query(self, picked: Sequence[Picked], first: date, last: date) -> Query:
        start, end = midnight(first), midnight(last + DAY) - timedelta.resolution
        values = parameters(
            first_at=max(start, min((pick.started_at for pick in picked), default=start)),
            last_at=min(end, max((pick.read_until for pick in picked), default=end)),
            # With an empty list, BigQuery could see that no row matches, and estimate nothing.
            session_keys=[pick.session_key for pick in picked] or ["any"],
            ids_keys=[pick.ids_key for pick in picked] or ["any"],
            max_rows=MAX_SESSION_ROWS,
            max_length=MAX_SESSION_CHARACTERS,
        )
        text = sql.rows_of_sessions(quoted(self.table), self.jobs.columns(self.table))
        return Query(f"Reading sessions from {self.table}", text, values)


def _runs(pick: Picked, rows: list[_Values]) -> list[Session]:
    ids = {name: rows[0][name] for name in IDS} if rows else {"session_id": pick.session_key}
    requests = [row for row in rows if row["event_type"] == "LLM_REQUEST"]
    if not rows:
        failure = "its rows have been deleted"
    elif any(row["is_giant"] for row in rows):
        failure = f"its log is over the limit of {MAX_SESSION_ROWS:,} rows or {MAX_SESSION_CHARACTERS:,} characters"
    elif requests and requests[0]["has_history"]:
        # The session was silent for longer than the margin, so only the model's input shows its earlier turns.
        failure = "it continues a conversation that began before the window"
    else:
        try:
            if runs := _read(rows):
                return runs
            failure = "its rows hold no run"
        except MALFORMED as error:
            failure = f"its rows are malformed: {describe(error)}"
    return [Session(**ids, started_at=pick.started_at, turns=[], complete=False, failure=failure)]


def _read(rows: list[_Values]) -> list[Session]:
    log = PluginLog()
    runs: list[Session] = []
    for row in rows:
        log.add(_plugin_row(row))
    states = {row["invocation_id"]: load(row["first_state"]) for row in rows if row["first_state"]}
    for invocation, inner in log.drain():
        invocation.state = state if isinstance(state := states.get(invocation.id), dict) else None
        runs += runs_of(invocation, inner)
    return runs


def _plugin_row(row: _Values) -> Row:
    attributes = {
        "root_agent_name": row["agent_name"],
        "session_metadata": {"app_name": row["app_name"]},
        "custom_tags": {"prompt_version": row["version"], "agent_id": row["agent_id"]},
        "adk": {"parent_invocation_id": row["parent_invocation_id"]},
        "model": row["model_name"],
        "finish_reason": row["finish_reason"],
        "usage_metadata": load(row["usage_counts"]),
    }
    changed = {
        "content": load(row["payload"]),
        "content_parts": row["parts"],
        "attributes": attributes,
        "latency_ms": row["total_ms"],
    }
    return decode_row(to_json(row | changed))
