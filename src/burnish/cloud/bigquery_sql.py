"""The SQL. Only quoted table names and this file's constants are written into it; every value is a parameter.

BigQuery bills by column, and for a JSON column by path, so no query names `content` or `attributes` whole.
"""

MAX_ID_LENGTH = 1000
UNSIGNALLED_TIER = 2
"""A pick takes the lowest tiers first. Those below this one have the outcome signal."""

VERDICT_COLUMNS = {
    "session_key": "STRING",
    "session_id": "STRING",
    "user_id": "STRING",
    "app_name": "STRING",
    "prompt_version": "STRING",
    "usefulness": "STRING",
    "grounding": "STRING",
    "passed": "BOOL",
    "cause": "STRING",
    "judge": "STRING",
    "outcome": "FLOAT64",
}
CYCLE_COLUMNS = {
    "cycle_id": "STRING",
    "app_name": "STRING",
    "finished_at": "TIMESTAMP",
    "outcome": "STRING",
    "reason": "STRING",
    "version_before": "INT64",
    "version_after": "INT64",
    "sessions": "INT64",
    "quality_before": "FLOAT64",
    "quality_after": "FLOAT64",
    "quality_live": "FLOAT64",
    "model_calls": "INT64",
    "agent_runs": "INT64",
    "report": "STRING",
}

# A verdict's row stores this same key, so it matches its session even when an id is null.
KEY = "TO_HEX(SHA256(TO_JSON_STRING(STRUCT(session_id AS s, user_id AS u, app_name AS a))))"
IDS_KEY = "TO_HEX(SHA256(TO_JSON_STRING(STRUCT({session_id} AS s, user_id AS u))))"
"""Like KEY, but without the app, which some of a session's rows do not name."""
LOGGED_APP = "COALESCE(JSON_VALUE(attributes, '$.session_metadata.app_name'), JSON_VALUE(attributes, '$.adk.app_name'))"
# A row that names no app goes with the other rows of its session and user.
APP = "COALESCE(logged_app, MIN(logged_app) OVER (PARTITION BY session_id, user_id))"
AGENT = "COALESCE(JSON_VALUE(attributes, '$.root_agent_name'), agent)"
VERSION = """SUBSTR(COALESCE(
      JSON_VALUE(attributes, '$.session_metadata.state.prompt_version'),
      JSON_VALUE(attributes, '$.custom_tags.prompt_version')), 1, 100)"""
ASKS = "event_type = 'USER_MESSAGE_RECEIVED'"
_ENDS = "event_type IN ('INVOCATION_COMPLETED', 'INVOCATION_ERROR')"
# A turn's opening rows can still hold the version of the turn before it. A turn that was killed has no end.
_NAMES_ITS_VERSION = f"({_ENDS} OR event_type = 'LLM_REQUEST')"
_STARTS_AN_AGENT = "event_type = 'AGENT_STARTING'"
# An agent that is used as a tool logs under a session id of its own, and belongs to its caller's session.
_HAS_NO_PARENT = "JSON_VALUE(attributes, '$.adk.parent_session_id') IS NULL"

_SETTLED = "last_at < @settled_before"
_SERVED_BY = "first_version = @version AND last_version = @version"
PICKED = f"session_key, {IDS_KEY.format(session_id='session_id')} AS ids_key, started_at, last_at"


def sessions_in_window(events: str) -> str:
    """One row for each session that began in the window, from a few kinds of row and from all recent rows."""
    columns = f"""timestamp, event_type, session_id, user_id,
    {LOGGED_APP} AS logged_app,
    {AGENT} AS agent_name,
    {VERSION} AS version"""
    return f"""
WITH marks AS (
  -- The table is clustered by event_type, so this skips most of it.
  SELECT {columns}
  FROM {events}
  WHERE timestamp >= @scan_from AND timestamp < @settled_before AND {_HAS_NO_PARENT}
    AND event_type IN (
      'USER_MESSAGE_RECEIVED', 'AGENT_STARTING', 'LLM_REQUEST', 'INVOCATION_COMPLETED', 'INVOCATION_ERROR')
  UNION ALL
  -- A recent row of any type means that its session has not settled.
  SELECT {columns}
  FROM {events}
  WHERE timestamp >= @settled_before AND {_HAS_NO_PARENT}
),
named AS (
  SELECT *, {APP} AS app_name
  FROM marks
  WHERE LENGTH(session_id) + LENGTH(IFNULL(user_id, '')) <= {MAX_ID_LENGTH}
),
grouped AS (
  SELECT session_id, user_id, app_name,
    MIN(timestamp) AS started_at,
    MAX(timestamp) AS last_at,
    MAX(IF({ASKS}, timestamp, NULL)) AS last_asked_at,
    MAX(IF({_ENDS}, timestamp, NULL)) AS last_ended_at,
    COALESCE(MIN(IF({_NAMES_ITS_VERSION}, version, NULL)), MIN(IF({_STARTS_AN_AGENT}, version, NULL))) AS first_version,
    COALESCE(MAX(IF({_NAMES_ITS_VERSION}, version, NULL)), MAX(IF({_STARTS_AN_AGENT}, version, NULL))) AS last_version,
    LOGICAL_OR(@app_name = '' OR app_name = @app_name OR agent_name = @app_name) AS belongs
  FROM named
  GROUP BY session_id, user_id, app_name
),
candidates AS (
  SELECT *, {KEY} AS session_key
  FROM grouped
  WHERE belongs AND started_at >= @since AND last_asked_at IS NOT NULL
)"""


def _with_verdicts(sessions: str, verdicts: str) -> str:
    """Defines `flagged`, which adds `processed`. A verdict is newer than its session, so @scan_from bounds both."""
    return f"""{sessions},
judged AS (
  SELECT session_key AS judged_key, outcome AS judged_outcome
  FROM {verdicts}
  WHERE timestamp >= @scan_from
  QUALIFY ROW_NUMBER() OVER (PARTITION BY session_key ORDER BY timestamp DESC) = 1
),
flagged AS (
  SELECT signalled.*,
    judged_key IS NOT NULL AND (outcome IS NULL OR outcome IS NOT DISTINCT FROM judged_outcome) AS processed
  FROM signalled LEFT JOIN judged ON session_key = judged_key
)"""


def _count_by_day(table: str, wanted: str) -> str:
    """Counts sessions by day. Those in the margin are billed anyway, so they count towards the totals."""
    wanted = f"started_at >= @wanted_since AND {wanted}"
    return f"""
SELECT MIN(started_at) AS first_at, COUNT(*) AS total, COUNT(outcome) AS signalled,
  COUNTIF({wanted}) AS wanted, COUNTIF({wanted} AND outcome IS NOT NULL) AS wanted_signalled
FROM {table}
WHERE {_SETTLED}
GROUP BY DATE(started_at)"""


def count_unprocessed(sessions: str, verdicts: str) -> str:
    """Here and below, `sessions` is a WITH clause that defines the table `signalled`."""
    return _with_verdicts(sessions, verdicts) + _count_by_day("flagged", "NOT processed")


def pick_sample(sessions: str, verdicts: str) -> str:
    return f"""{_with_verdicts(sessions, verdicts)}
SELECT {PICKED}, signals,
  IF(processed, 4, 0) + IF(outcome IS NULL, {UNSIGNALLED_TIER}, 0)
    + IF(first_version IS NULL OR ({_SERVED_BY}), 0, 1) AS tier
FROM flagged
WHERE ({_SETTLED} AND NOT processed) OR (@by_hand AND ({_SETTLED} OR last_ended_at >= last_asked_at))
ORDER BY tier, session_key
LIMIT @most"""


def count_served_by(sessions: str) -> str:
    return sessions + _count_by_day("signalled", _SERVED_BY)


def pick_served_by(sessions: str) -> str:
    return f"""{sessions}
SELECT {PICKED}, signals, IF(outcome IS NULL, {UNSIGNALLED_TIER}, 0) AS tier
FROM signalled
WHERE {_SETTLED} AND {_SERVED_BY} AND started_at < @until
ORDER BY tier, session_key
LIMIT @most"""


def list_served(sessions: str, versions: int) -> str:
    """Uses one LIMIT for each version, because ROW_NUMBER over millions of rows can exhaust a worker's memory."""
    sessions += f""",
served AS (
  SELECT * FROM signalled WHERE {_SETTLED} AND started_at < @until AND last_version = first_version
),
totals AS (
  SELECT first_version AS counted_version, COUNT(*) AS total, COUNT(outcome) AS total_signalled
  FROM served
  GROUP BY first_version
)"""
    return sessions + "\nUNION ALL".join(
        f"""
(SELECT {PICKED}, signals, session_id, user_id, app_name, first_version AS prompt_version, total, total_signalled
FROM served JOIN totals ON first_version = counted_version
WHERE first_version = @version_{number} AND (outcome IS NOT NULL OR NOT @needs_signal)
ORDER BY session_key
LIMIT @most)"""
        for number in range(versions)
    )


def pick_newest(events: str) -> str:
    return f"""{sessions_in_window(events)}
SELECT {PICKED} FROM candidates ORDER BY started_at DESC, session_key LIMIT @most"""


def record_verdicts(verdicts: str) -> str:
    return f"""
MERGE {verdicts} AS known
USING (
  SELECT {", ".join(f"verdict.{name} AS {name}" for name in VERDICT_COLUMNS)} FROM UNNEST(@verdicts) AS verdict
) AS given
ON known.session_key = given.session_key AND known.timestamp >= @scan_from
WHEN MATCHED AND given.outcome IS NOT NULL AND given.outcome IS DISTINCT FROM known.outcome THEN
  UPDATE SET timestamp = @recorded_at, cycle_id = @cycle_id,
    {", ".join(f"{name} = given.{name}" for name in VERDICT_COLUMNS)}
WHEN NOT MATCHED THEN
  INSERT (timestamp, cycle_id, {", ".join(VERDICT_COLUMNS)})
  VALUES (@recorded_at, @cycle_id, {", ".join(f"given.{name}" for name in VERDICT_COLUMNS)})"""


def record_cycle(cycles: str) -> str:
    """Needs no time bound, because the table gains only one row per cycle."""
    return f"""
MERGE {cycles} AS known
USING (SELECT {", ".join(f"@{name} AS {name}" for name in CYCLE_COLUMNS)}) AS given
ON known.cycle_id = given.cycle_id
WHEN MATCHED THEN
  UPDATE SET {", ".join(f"{name} = COALESCE(given.{name}, known.{name})" for name in CYCLE_COLUMNS)}
WHEN NOT MATCHED THEN
  INSERT ({", ".join(CYCLE_COLUMNS)})
  VALUES ({", ".join(f"given.{name}" for name in CYCLE_COLUMNS)})"""
