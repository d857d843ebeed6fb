"""The SQL that reads sessions' rows and lists traces, under the rules of `bigquery_sql`."""

from collections.abc import Collection

from burnish.cloud.bigquery_sql import AGENT, APP, ASKS, IDS_KEY, KEY, LOGGED_APP, PICKED, VERSION, sessions_in_window

# An agent that is used as a tool logs under a session id of its own.
_PARENT = "JSON_VALUE(attributes, '$.adk.parent_session_id')"
# The columns that an older plugin's table lacks, or that the plugin can be told to leave out.
_OPTIONAL_COLUMNS = {
    **dict.fromkeys(("event_id", "trace_id", "span_id", "status"), "STRING"),
    **dict.fromkeys(("attributes", "latency_ms"), "JSON"),
    "is_truncated": "BOOL",
}
_COLUMNS = (
    *("timestamp", "event_type", "agent", "session_id", "user_id", "invocation_id", "error_message"),
    *("content", "content_parts", *_OPTIONAL_COLUMNS),
)
# The table is clustered by event_type, so a query of these alone pays only for their own content and parts.
_READ_WHOLE = "('USER_MESSAGE_RECEIVED', 'NODE_OUTPUT')"
_PARTS = """TO_JSON_STRING(ARRAY(
      SELECT AS STRUCT part.mime_type, part.storage_mode, SUBSTR(part.text, 1, 300) AS text
      FROM UNNEST(content_parts) AS part))"""
_USAGE = """TO_JSON_STRING(STRUCT(
      attributes.usage_metadata.candidates_token_count AS candidates_token_count,
      attributes.usage_metadata.thoughts_token_count AS thoughts_token_count,
      attributes.usage_metadata.tool_use_prompt_token_count AS tool_use_prompt_token_count))"""
_NO_PARTS = "CAST(NULL AS STRING)"
# Keeps only a request's system instruction and its last two messages, which may be code and its output.
_PAYLOAD = """TO_JSON_STRING(STRUCT(
      content.system_prompt AS system_prompt,
      content.response AS response,
      content.usage AS usage,
      content.error_code AS error_code,
      content.tool AS tool,
      content.args AS args,
      content.result AS result,
      ARRAY(
        SELECT said FROM UNNEST(JSON_QUERY_ARRAY(content, '$.prompt')) AS said WITH OFFSET AS place
        WHERE place >= ARRAY_LENGTH(JSON_QUERY_ARRAY(content, '$.prompt')) - 2
          OR STARTS_WITH(JSON_VALUE(said, '$.content'), 'The text between <<<BEGIN_SYSTEM_INSTRUCTION>>>')
        ORDER BY place) AS prompt))"""
_HAS_HISTORY = """JSON_VALUE(content, '$.prompt[0].role') = 'user'
      AND JSON_VALUE(content, '$.prompt[1].role') = 'model' """


def with_every_column(events: str, columns: Collection[str]) -> str:
    absent = [f"CAST(NULL AS {kind}) AS {name}" for name, kind in _OPTIONAL_COLUMNS.items() if name not in columns]
    # The emulator leaves a nested column out of a `*`.
    present = [name for name in _COLUMNS if name in columns]
    return f"(SELECT {', '.join(present + absent)} FROM {events})" if absent else events


def pick_active(events: str) -> str:
    """Selects the sessions with the newest user messages. A non-empty @trace_id keeps only that trace's session."""
    return f"""{sessions_in_window(events)}
SELECT {PICKED}
FROM candidates
WHERE last_asked_at >= @active_since AND (@trace_id = '' OR session_id IN (
  SELECT session_id FROM {events}
  WHERE timestamp >= @active_since AND {ASKS}
    AND ENDS_WITH(REPLACE(COALESCE(trace_id, invocation_id), '-', ''), @trace_id)))
ORDER BY last_asked_at DESC, session_key
LIMIT @most"""


def _logged(events: str, kinds: str, payload: str, parts: str, has_history: str) -> str:
    return f"""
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
    {parts} AS parts,
    {_USAGE} AS usage_counts,
    {has_history} AS has_history
  FROM {events}
  WHERE timestamp >= @first_at AND timestamp <= @last_at AND event_type {kinds}
    AND {IDS_KEY.format(session_id=f"COALESCE({_PARENT}, session_id)")} IN UNNEST(@ids_keys)"""


def rows_of_sessions(events: str, columns: Collection[str]) -> str:
    """Selects the picked sessions' rows, without duplicates and with only the fields that `logs.adk_rows` reads.

    A session over the size limits gives a single row, marked `is_giant`.
    """
    events, whole = with_every_column(events, columns), "TO_JSON_STRING(content)"
    payload, has_history = _PAYLOAD, _HAS_HISTORY
    if "span_id" not in columns:
        # Before ADK 1.21, which added spans, the content is a sentence.
        whole = payload = "TO_JSON_STRING(IFNULL(content, ''))"
        has_history = "FALSE"
    parts = _PARTS if "content_parts" in columns else _NO_PARTS
    return f"""
WITH logged AS ({_logged(events, f"NOT IN {_READ_WHOLE}", payload, _NO_PARTS, has_history)}
  UNION ALL{_logged(events, f"IN {_READ_WHOLE}", whole, parts, "FALSE")}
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
  SELECT session_key, session_id, user_id, app_name,
    timestamp, event_type, invocation_id, span_id, error_message, is_truncated, total_ms,
    trace_id, status, parent_invocation_id, model_name, finish_reason, agent_id,
    agent, agent_name, version, payload, has_history, parts, usage_counts, logged_id AS event_id,
    IF(ROW_NUMBER() OVER (PARTITION BY session_key, invocation_id ORDER BY logged_state IS NULL, timestamp) = 1,
      logged_state, NULL) AS first_state
  FROM once
),
sized AS (
  SELECT *,
    COUNT(*) OVER (PARTITION BY session_key) > @max_rows
      OR SUM(LENGTH(payload) + LENGTH(IFNULL(first_state, '')) + LENGTH(IFNULL(error_message, '')))
        OVER (PARTITION BY session_key) > @max_length AS is_giant,
    ROW_NUMBER() OVER (PARTITION BY session_key ORDER BY LENGTH(payload)) AS place_by_size
  FROM slim
)
SELECT * FROM sized WHERE NOT is_giant OR place_by_size = 1"""
