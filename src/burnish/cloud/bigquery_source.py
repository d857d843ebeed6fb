"""`bq://PROJECT.DATASET.TABLE` as a source of sessions."""

import os
from datetime import datetime

from burnish.cloud.bigquery_jobs import Jobs, Query, parameters, quoted
from burnish.cloud.bigquery_reading_sql import pick_active, with_every_column
from burnish.cloud.bigquery_sessions import MARGIN, Fetcher, Picked, window
from burnish.cloud.bigquery_sql import pick_newest
from burnish.cloud.settings import Settings
from burnish.core.records import now, parse
from burnish.core.session import Session
from burnish.logs.conversations import started, with_context


def newest_sessions(table: str, app_name: str | None, since: datetime, limit: int) -> list[Session]:
    """The newest `limit` sessions, settled or not, oldest first."""
    (jobs, events), read_at = _open(table), now()
    values = [*window(app_name or "", since, read_at), *parameters(most=limit)]
    picked = [
        Picked.of(row, read_at) for row in jobs.run(Query(f"Listing sessions in {table}", pick_newest(events), values))
    ]
    return Fetcher(jobs, table).sessions(picked[::-1])


def newest_runs(table: str, since: datetime, limit: int, trace_id: str | None) -> list[Session]:
    """The runs of the most recently active sessions. Each run includes its session's earlier turns as context."""
    (jobs, events), read_at = _open(table), now()
    values = [
        *window("", since - MARGIN, read_at),
        *parameters(most=limit, active_since=since, trace_id=trace_id or ""),
    ]
    picked = [
        Picked.of(row, read_at) for row in jobs.run(Query(f"Listing traces in {table}", pick_active(events), values))
    ]
    found: list[Session] = []
    for runs in Fetcher(jobs, table).runs(picked):
        found += [run for run in with_context(runs) if started(run) >= since.timestamp()] if runs[0].turns else runs
    return sorted(found, key=started)[None if trace_id else -limit :]


def _open(table: str) -> tuple[Jobs, str]:
    """PROJECT_ID pays for the queries or, if it is not set, the table's project."""
    events = quoted(table)
    variables = {name: value for name in ("PROJECT_ID", "BURNISH_MAX_BYTES_BILLED") if (value := os.environ.get(name))}
    settings = parse(Settings, {"PROJECT_ID": table.rsplit(".", 2)[0]} | variables, "The environment")
    # With no location, BigQuery runs a query where its table is.
    jobs = Jobs(settings.project_id, None, settings.max_bytes_billed)
    return jobs, with_every_column(events, jobs.columns(table))
