"""The SQL. Only quoted table names and this file's constants are written into it; every value is a parameter.

BigQuery bills by column, and for a JSON column by path, so no query names `content` or `attributes` whole.
"""

from collections.abc import Collection

MAX_ID_LENGTH = 1000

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

# A verdict's row carries the key that sampling gave its session, so the two always match, nulls and all.
_KEY = "TO_HEX(SHA256(TO_JSON_STRING(STRUCT(session_id AS s, user_id AS u, app_name AS a))))"
_LOGGED_APP = (
    "COALESCE(JSON_VALUE(attributes, '$.session_metadata.app_name'), JSON_VALUE(attributes, '$.adk.app_name'))"
)
# A row that names no app goes with the other rows of its session and user.
_APP = "COALESCE(logged_app, MIN(logged_app) OVER (PARTITION BY session_id, user_id))"
_AGENT = "COALESCE(JSON_VALUE(attributes, '$.root_agent_name'), agent)"
_VERSION = """SUBSTR(COALESCE(
      JSON_VALUE(attributes, '$.session_metadata.state.prompt_version'),
      JSON_VALUE(attributes, '$.custom_tags.prompt_version')), 1, 100)"""
_ASKS = "event_type = 'USER_MESSAGE_RECEIVED'"
_ENDS = "event_type IN ('INVOCATION_COMPLETED', 'INVOCATION_ERROR')"

_SETTLED = "last_at < @settled_before"
_SERVED_BY = "first_version = @version AND last_version = @version"
_PICKED = "session_key, session_id, user_id, app_name, started_at, last_at"


def _sessions(events: str) -> str:
    """One row for each session that began in the window, from two of each turn's rows and from all recent rows."""
    columns = f"""timestamp, event_type, session_id, user_id,
    {_LOGGED_APP} AS logged_app,
    {_AGENT} AS agent_name,
    {_VERSION} AS version"""
    return f"""
WITH marks AS (
  -- The table is clustered by event_type, so this skips most of it.
  SELECT {columns}
  FROM {events}
  WHERE timestamp >= @scan_from AND timestamp < @settled_before
    AND event_type IN ('USER_MESSAGE_RECEIVED', 'INVOCATION_COMPLETED', 'INVOCATION_ERROR')
  UNION ALL
  -- A recent row of any type means that its session has not settled.
  SELECT {columns}
  FROM {events}
  WHERE timestamp >= @settled_before
),
named AS (
  SELECT *, {_APP} AS app_name
  FROM marks
  WHERE LENGTH(session_id) + LENGTH(IFNULL(user_id, '')) <= {MAX_ID_LENGTH}
),
grouped AS (
  SELECT session_id, user_id, app_name,
    MIN(timestamp) AS started_at,
    MAX(timestamp) AS last_at,
    MAX(IF({_ASKS}, timestamp, NULL)) AS last_asked_at,
    MAX(IF({_ENDS}, timestamp, NULL)) AS last_ended_at,
    -- A turn's opening row still holds the version of the turn before it.
    MIN(IF({_ENDS}, version, NULL)) AS first_version,
    MAX(IF({_ENDS}, version, NULL)) AS last_version,
    LOGICAL_OR(@app_name = '' OR app_name = @app_name OR agent_name = @app_name) AS belongs
  FROM named
  GROUP BY session_id, user_id, app_name
),
candidates AS (
  SELECT *, {_KEY} AS session_key
  FROM grouped
  WHERE belongs AND started_at >= @since AND last_asked_at IS NOT NULL
)"""


def _with_verdicts(events: str, verdicts: str) -> str:
    """A verdict is younger than its session, so the same bound serves both tables."""
    return f"""{_sessions(events)},
judged AS (
  SELECT DISTINCT session_key AS judged_key FROM {verdicts} WHERE timestamp >= @scan_from
),
flagged AS (
  SELECT candidates.*, judged_key IS NOT NULL AS processed
  FROM candidates LEFT JOIN judged ON session_key = judged_key
)"""


def count_unprocessed(events: str, verdicts: str) -> str:
    return f"""{_with_verdicts(events, verdicts)}
SELECT COUNT(*) AS total FROM flagged WHERE {_SETTLED} AND NOT processed"""


def pick_sample(events: str, verdicts: str) -> str:
    return f"""{_with_verdicts(events, verdicts)}
SELECT {_PICKED}
FROM flagged
WHERE ({_SETTLED} AND NOT processed) OR (@by_hand AND ({_SETTLED} OR last_ended_at >= last_asked_at))
ORDER BY processed, IF(first_version IS NULL OR ({_SERVED_BY}), 0, 1), session_key
LIMIT @most"""


def count_served_by(events: str) -> str:
    return f"""{_sessions(events)}
SELECT COUNT(*) AS total FROM candidates WHERE {_SETTLED} AND {_SERVED_BY}"""


def pick_served_by(events: str) -> str:
    return f"""{_sessions(events)}
SELECT {_PICKED} FROM candidates WHERE {_SETTLED} AND {_SERVED_BY} ORDER BY session_key LIMIT @most"""


def pick_oldest(events: str) -> str:
    return f"""{_sessions(events)}
SELECT {_PICKED}, first_version AS prompt_version
FROM candidates
WHERE {_SETTLED} AND first_version = last_version AND first_version IN UNNEST(@versions)
ORDER BY started_at, session_key
LIMIT @most"""


def pick_newest(events: str) -> str:
    return f"""{_sessions(events)}
SELECT {_PICKED} FROM candidates ORDER BY started_at DESC, session_key LIMIT @most"""


def rows_of_sessions(events: str, columns: Collection[str]) -> str:
    """The picked sessions' rows, once each, with only what `sessions.adk_rows` reads. A giant session gives none."""
    # An older plugin's table has no event_id, and the plugin can be told to leave latency out.
    event_id = "event_id" if "event_id" in columns else "CAST(NULL AS STRING)"
    total_ms = "JSON_VALUE(latency_ms, '$.total_ms')" if "latency_ms" in columns else "CAST(NULL AS STRING)"
    return f"""
WITH logged AS (
  SELECT timestamp, event_type, session_id, user_id, invocation_id, span_id, error_message, is_truncated,
    {event_id} AS logged_id,
    SAFE_CAST({total_ms} AS FLOAT64) AS total_ms,
    {_LOGGED_APP} AS logged_app,
    {_AGENT} AS agent_name,
    {_VERSION} AS version,
    NULLIF(TO_JSON_STRING(attributes.session_metadata.state), 'null') AS logged_state,
    TO_JSON_STRING(STRUCT(
      content.text_summary AS text_summary,
      content.system_prompt AS system_prompt,
      content.response AS response,
      content.usage AS usage,
      content.tool AS tool,
      content.args AS args,
      content.result AS result)) AS payload,
    JSON_VALUE(content, '$.prompt[0].role') = 'user' AND JSON_VALUE(content, '$.prompt[1].role') = 'model'
      AS has_history
  FROM {events}
  WHERE timestamp >= @first_at AND timestamp <= @last_at AND event_type IS NOT NULL
    AND session_id IN UNNEST(@session_ids)
    -- The table is clustered by user_id too, and not by session_id.
    AND (user_id IN UNNEST(@user_ids) OR user_id IS NULL)
),
named AS (SELECT *, {_APP} AS app_name FROM logged),
keyed AS (SELECT *, {_KEY} AS session_key FROM named),
once AS (
  SELECT *
  FROM keyed
  WHERE session_key IN UNNEST(@session_keys)
  QUALIFY ROW_NUMBER() OVER (
    PARTITION BY session_key, COALESCE(logged_id, CONCAT(CAST(timestamp AS STRING), event_type, IFNULL(span_id, '')))
    ORDER BY timestamp) = 1
),
slim AS (
  -- Every row repeats the state, and only the first is used.
  SELECT session_key, timestamp, event_type, invocation_id, span_id, error_message, is_truncated, total_ms,
    agent_name, version, payload, has_history,
    IF(ROW_NUMBER() OVER (PARTITION BY session_key ORDER BY logged_state IS NULL, timestamp) = 1, logged_state, NULL)
      AS first_state
  FROM once
),
sized AS (
  SELECT *,
    COUNT(*) OVER (PARTITION BY session_key) AS session_rows,
    SUM(LENGTH(payload) + LENGTH(IFNULL(first_state, '')) + LENGTH(IFNULL(error_message, '')))
      OVER (PARTITION BY session_key) AS session_length
  FROM slim
)
SELECT * FROM sized WHERE session_rows <= @max_rows AND session_length <= @max_length"""


def record_verdicts(verdicts: str) -> str:
    return f"""
MERGE {verdicts} AS known
USING (
  SELECT {", ".join(f"verdict.{name} AS {name}" for name in VERDICT_COLUMNS)} FROM UNNEST(@verdicts) AS verdict
) AS given
ON known.session_key = given.session_key AND known.timestamp >= @scan_from
WHEN NOT MATCHED THEN
  INSERT (timestamp, cycle_id, {", ".join(VERDICT_COLUMNS)})
  VALUES (@recorded_at, @cycle_id, {", ".join(f"given.{name}" for name in VERDICT_COLUMNS)})"""


def record_cycle(cycles: str) -> str:
    """The table gains a row a cycle, so it needs no partitions."""
    return f"""
MERGE {cycles} AS known
USING (SELECT {", ".join(f"@{name} AS {name}" for name in CYCLE_COLUMNS)}) AS given
ON known.cycle_id = given.cycle_id
WHEN MATCHED THEN
  UPDATE SET {", ".join(f"{name} = COALESCE(given.{name}, known.{name})" for name in CYCLE_COLUMNS)}
WHEN NOT MATCHED THEN
  INSERT ({", ".join(CYCLE_COLUMNS)})
  VALUES ({", ".join(f"given.{name}" for name in CYCLE_COLUMNS)})"""
