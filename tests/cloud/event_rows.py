"""Rows for the events table: those captured from ADK's plugin, moved in time and given other ids."""

import json
import uuid
from datetime import datetime, timedelta
from pathlib import Path

from google.cloud import bigquery

from burnish.cloud.bigquery import Warehouse
from burnish.cloud.bigquery_sessions import SessionPick
from burnish.core.records import now, parse

ROOT = Path(__file__).parents[2]
CAPTURED = [json.loads(line) for line in (ROOT / "tests/data/plugin_rows.jsonl").read_text().splitlines()]
HOUR, DAY = 60, 24 * 60


class Sampling(Warehouse):
    """Picks and fetches in one call, and remembers each session's key."""

    def sample(self, *arguments, **options):
        return self._fetched(self.pick(*arguments, **options))

    def sample_served_by(self, version, limit):
        return self._fetched(self.pick_served_by(version, limit))

    def key_of(self, session):
        return self.__dict__["keys"][session.session_id, session.user_id, session.app_name]

    def _fetched(self, pick):
        sessions = self.fetch(parse(SessionPick, pick.to_bytes(), "The pick"))
        for each, picked in zip(sessions, pick.sessions, strict=True):
            self.__dict__.setdefault("keys", {})[each.session_id, each.user_id, each.app_name] = picked.session_key
        return sessions


def aged(rows, minutes):
    """The same rows, the first of them this many minutes old."""
    times = [datetime.fromisoformat(row["timestamp"]) for row in rows]
    shift = now() - timedelta(minutes=minutes) - min(times)
    return [row | {"timestamp": (time + shift).isoformat()} for row, time in zip(rows, times, strict=True)]


def turn(session_id, minutes=HOUR, user="u1", app="shop", agent="support", version="3", like="no_tool"):
    """One turn's rows. Two turns with the same ids are one session."""
    state = {"state": {"prompt_version": version}} if version else {}
    attributes = {"root_agent_name": agent, "session_metadata": {"app_name": app} | state}
    ids = {"session_id": session_id, "user_id": user, "agent": agent, "invocation_id": uuid.uuid4().hex}
    rows = [row for row in CAPTURED if row["session_id"] == like]
    return aged([row | ids | {"attributes": attributes, "event_id": uuid.uuid4().hex} for row in rows], minutes)


def changed(rows, event_type, /, **changes):
    return [row | changes if row["event_type"] == event_type else row for row in rows]


def insert(table, *groups, part_fields=()):
    def encoded(row):
        as_text = {name: json.dumps(row[name]) for name in ("content", "attributes", "latency_ms") if row.get(name)}
        parts = [{name: part[name] or "" for name in part_fields} for part in row.get("content_parts") or []]
        cells = row | as_text | {"content_parts": parts if part_fields else None}
        return {name: value for name, value in cells.items() if value is not None}

    assert bigquery.Client().insert_rows_json(table, [encoded(row) for group in groups for row in group]) == []


def schema(name):
    return json.loads((ROOT / f"terraform/schemas/{name}.json").read_text())


def stored(settings, name):
    """The rows of one of our own tables, checked against its schema, which the emulator does not enforce."""
    kinds = {"STRING": str, "INTEGER": int, "FLOAT": float, "BOOLEAN": bool, "TIMESTAMP": datetime}
    rows = [dict(row) for row in bigquery.Client().query(f"SELECT * FROM `{settings.own_table(name)}`").result()]
    for row in rows:
        assert list(row) == [column["name"] for column in schema(name)]
        for column in schema(name):
            value = row[column["name"]]
            assert column["mode"] == "NULLABLE" if value is None else isinstance(value, kinds[column["type"]]), column
    return rows
