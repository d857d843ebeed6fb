"""From the sessions that a query picked to their Session records."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from pydantic_core import to_json

from burnish.cloud import bigquery_reading_sql as sql
from burnish.cloud.bigquery_jobs import Jobs, Parameter, parameters, quoted
from burnish.core.errors import describe
from burnish.core.session import Session
from burnish.logs.adk_log import PluginLog
from burnish.logs.adk_rows import Row, decode_row
from burnish.logs.adk_runs import runs_of
from burnish.logs.conversations import conversations
from burnish.logs.values import MALFORMED, load

MAX_SESSION_ROWS = 5000
MAX_SESSION_CHARACTERS = 4_000_000
MARGIN = timedelta(hours=24)
"""How far before the window a query looks, to leave out the sessions that began there."""

_Values = dict[str, Any]


def window(app_name: str, since: datetime, settled_before: datetime) -> list[Parameter]:
    """What every query that counts or picks sessions takes. An empty `app_name` means every app."""
    return parameters(app_name=app_name, since=since, scan_from=since - MARGIN, settled_before=settled_before)


def fetch(jobs: Jobs, table: str, picked: list[_Values], settled_before: datetime) -> list[Session]:
    """One Session for each pick, in order. One that cannot be read has no turns, and a `failure` that says why."""
    runs = fetch_runs(jobs, table, picked, settled_before)
    return [session for each in runs for session in conversations(each)]


def fetch_runs(jobs: Jobs, table: str, picked: list[_Values], settled_before: datetime) -> list[list[Session]]:
    if not picked:
        return []
    values = parameters(
        first_at=min(pick["started_at"] for pick in picked),
        last_at=max(settled_before, *(pick["last_at"] for pick in picked)),
        session_keys=[pick["session_key"] for pick in picked],
        session_ids=sorted({pick["session_id"] for pick in picked}),
        user_ids=sorted({pick["user_id"] or "" for pick in picked}),
        max_rows=MAX_SESSION_ROWS,
        max_length=MAX_SESSION_CHARACTERS,
    )
    query = sql.rows_of_sessions(quoted(table), jobs.columns(table))
    rows: dict[str, list[_Values]] = defaultdict(list)
    for row in sorted(jobs.run(f"Reading sessions from {table}", query, values), key=lambda row: row["timestamp"]):
        rows[row["session_key"]].append(row)
    return [_runs(pick, rows[pick["session_key"]]) for pick in picked]


def _runs(pick: _Values, rows: list[_Values]) -> list[Session]:
    """The ids are always the pick's, so that the session's verdict row will match it."""
    requests = [row for row in rows if row["event_type"] == "LLM_REQUEST"]
    if not rows:
        failure = f"its log is over the limit of {MAX_SESSION_ROWS:,} rows or {MAX_SESSION_CHARACTERS:,} characters"
    elif requests and requests[0]["has_history"]:
        # The session was silent for longer than the margin, so only the model's input shows its earlier turns.
        failure = "it continues a conversation that began before the window"
    else:
        try:
            if runs := _read(pick, rows):
                return runs
            failure = "its rows hold no run"
        except MALFORMED as error:
            failure = f"its rows are malformed: {describe(error)}"
    ids = {name: pick[name] for name in ("session_id", "user_id", "app_name", "started_at")}
    return [Session(**ids, turns=[], complete=False, failure=failure)]


def _read(pick: _Values, rows: list[_Values]) -> list[Session]:
    log = PluginLog()
    runs: list[Session] = []
    for row in rows:
        log.add(_plugin_row(pick, row))
    states = {row["invocation_id"]: load(row["first_state"]) for row in rows if row["first_state"]}
    for invocation, inner in log.drain():
        invocation.state = state if isinstance(state := states.get(invocation.id), dict) else None
        runs += runs_of(invocation, inner)
    return runs


def _plugin_row(pick: _Values, row: _Values) -> Row:
    attributes = {
        "root_agent_name": row["agent_name"],
        "session_metadata": {"app_name": pick["app_name"]},
        "custom_tags": {"prompt_version": row["version"], "agent_id": row["agent_id"]},
        "adk": {"parent_invocation_id": row["parent_invocation_id"]},
        "model": row["model_name"],
        "finish_reason": row["finish_reason"],
        "usage_metadata": load(row["usage_counts"]),
    }
    changed = {
        "session_id": pick["session_id"],
        "user_id": pick["user_id"],
        "content": load(row["payload"]),
        "content_parts": row["parts"],
        "attributes": attributes,
        "latency_ms": row["total_ms"],
    }
    return decode_row(to_json(row | changed))
