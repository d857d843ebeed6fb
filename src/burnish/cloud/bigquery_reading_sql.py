"""The SQL that reads sessions' rows and lists traces, under the rules of `bigquery_sql`."""

from collections.abc import Collection

from burnish.cloud.bigquery_sql import AGENT, APP, ASKS, KEY, LOGGED_APP, PICKED, VERSION, sessions_in_window

# An agent that is used as a tool logs under a session id of its own.
_PARENT = "JSON_VALUE(attributes, '$.adk.parent_session_id')"
# The columns that an older plugin's table lacks, or that the plugin can be told to leave out.
_OPTIONAL_COLUMNS = {
    **dict.fromkeys(("event_id", "trace_id", "span_id", "status"), "STRING"),
    **dict.fromkeys(("attributes", "latency_ms"), "JSON"),
    "is_truncated": "BOOL",
}


def with_every_column(events: str, columns: Collection[str]) -> str:
    absent = [f"CAST(NULL AS {kind}) AS {name}" for name, kind in _OPTIONAL_COLUMNS.items() if name not in columns]
    return f"(SELECT *, {', '.join(absent)} FROM {events})" if absent else events


def pick_active(events: str) -> str:
    """The sessions in which a user spoke last, or only those with the trace."""
    return f"""{sessions_in_window(events)}
SELECT {PICKED}
FROM candidates
WHERE last_asked_at >= @active_since AND (@trace_id = '' OR session_id IN (
  SELECT session_id FROM {events}
  WHERE timestamp >= @active_since AND {ASKS}
    AND ENDS_WITH(REPLACE(COALESCE(trace_id, invocation_id), '-', ''), @trace_id)))
ORDER BY last_asked_at DESC, session_key
LIMIT @most"""


def rows_of_sessions(events: str, columns: Collection[str]) -> str:
    """The picked sessions' rows, once each, with only what `logs.adk_rows` reads. A giant session gives none."""
    payload = """TO_JSON_STRING(STRUCT(
      content.text_summary AS text_summary,
      content.system_prompt AS system_prompt,
      content.response AS response,
      content.usage AS usage,
      content.tool AS tool,
      content.args AS args,
      content.result AS result))"""
    has_history = """JSON_VALUE(content, '$.prompt[0].role') = 'user'
      AND JSON_VALUE(content, '$.prompt[1].role') = 'model' """
    if "span_id" not in columns:
        # Before ADK 1.21, which added spans, the content is a sentence.
        payload, has_history = "TO_JSON_STRING(IFNULL(content, ''))", "FALSE"
    return f"""
WITH logged AS (
  SELECT timestamp, event_type, user_id, invocation_id, trace_id, span_id, status, error_message, is_truncated,
    agent,
    COALESCE({_PARENT}, session_id) AS session_id,
    event_id AS logged_id,
    JSON_VALUE(attributes, '$.adk.parent_invocation_id') AS parent_invocation_id,
    JSON_VALUE(attributes, '$.model') AS model_name,
    JSON_VALUE(attributes, '$.finish_reason') AS finish_reason,
    COALESCE(JSON_VALUE(attributes, '$.session_metadata.state.agent_id'),
      JSON_VALUE(attributes, '$.custom_tags.agent_id')) AS agent_id,
    SAFE_CAST(JSON_VALUE(latency_ms, '$.total_ms') AS FLOAT64) AS total_ms,
    {LOGGED_APP} AS logged_app,
    {AGENT} AS agent_name,
    {VERSION} AS version,
    NULLIF(NULLIF(TO_JSON_STRING(attributes.session_metadata.state), 'null'), '{{}}') AS logged_state,
    {payload} AS payload,
    {has_history} AS has_history
  FROM {with_every_column(events, columns)}
  WHERE timestamp >= @first_at AND timestamp <= @last_at AND event_type IS NOT NULL
    AND COALESCE({_PARENT}, session_id) IN UNNEST(@session_ids)
    -- The table is clustered by user_id too, and not by session_id.
    AND (user_id IN UNNEST(@user_ids) OR user_id IS NULL)
),
named AS (SELECT *, {APP} AS app_name FROM logged),
keyed AS (SELECT *, {KEY} AS session_key FROM named),
once AS (
  SELECT *
  FROM keyed
  WHERE session_key IN UNNEST(@session_keys)
  QUALIFY ROW_NUMBER() OVER (
    PARTITION BY session_key,
      COALESCE(logged_id, CONCAT(CAST(timestamp AS STRING), event_type, IFNULL(span_id, payload)))
    ORDER BY timestamp) = 1
),
slim AS (
  -- Every row repeats the state, and only the first of each run is used.
  SELECT session_key, timestamp, event_type, invocation_id, span_id, error_message, is_truncated, total_ms,
    trace_id, status, parent_invocation_id, model_name, finish_reason, agent_id,
    agent, agent_name, version, payload, has_history,
    IF(ROW_NUMBER() OVER (PARTITION BY session_key, invocation_id ORDER BY logged_state IS NULL, timestamp) = 1,
      logged_state, NULL) AS first_state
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
