"""Langfuse's traces, observations and scores, as spans with OpenInference's attributes."""

from collections.abc import Iterator
from typing import Any

from burnish.logs.scores import LoggedScore
from burnish.logs.spans import INPUT, KIND, OUTPUT, WHOLE_TRACE, Span, nanoseconds
from burnish.logs.values import decoded, in_snake_case, packed, structured

NO_OBSERVATIONS = "langfuse.lacks_observations"
_KINDS = {"GENERATION": "LLM", "SPAN": "UNKNOWN"}
_OBSERVATION = {"id", "trace_id", "type", "start_time"}
_OF_A_TRACE = ("observations", "html_path", "bookmarked")
_OF_A_TRANSCRIPT = ("messages", "message", "contents", "role", "type", "request", "model")
_NO_SCORES = {
    *("tags", "trace_tags", "traces", "observations", "scores", "corrections", "comments", "tool_calls"),
    *("tool_call_names", "tool_definitions", "input", "output", "metadata", "name", "status_message", "session_id"),
    *("parent_observation_id", "end_time", "level", "timestamp", "model", "usage_details", *_OBSERVATION),
}


def is_a_record(row: dict[str, Any]) -> bool:
    """Whether the row is Langfuse's. Its keys must be in snake case."""
    return "observations" in row or row.keys() >= _OBSERVATION or _is_a_score(row) or _is_a_trace(row)


def _is_a_score(row: dict[str, Any]) -> bool:
    return "name" in row and ("value" in row or "string_value" in row) and ("data_type" in row or "source" in row)


def _is_a_trace(row: dict[str, Any]) -> bool:
    if "id" not in row or "timestamp" not in row or not row.keys().isdisjoint(_OF_A_TRANSCRIPT):
        return False
    return "name" in row or not row.keys().isdisjoint(_OF_A_TRACE)


def read(row: dict[str, Any]) -> Iterator[Span | LoggedScore]:
    # The CSV that the UI exports may hold each cell as JSON.
    if str(row.get("id")).startswith('"'):
        row = {key: decoded(value) for key, value in row.items()}
    if _is_a_score(row):
        yield from _scores(row)
        return
    # Traces of Langfuse's own judges are not the agent's.
    if str(row.get("environment")).startswith("langfuse-llm-as-a-judge"):
        return
    if "id" in row or "start_time" in row:
        yield (span := _observation(row) if "start_time" in row else _trace(row))
        yield from _score_columns(row, span.trace_id)
    elif row.get("trace"):
        yield from read(in_snake_case(row["trace"]) | {"observations": row["observations"]})
        row = {"scores": row.get("scores")}
    for key in ("traces", "observations", "scores"):
        # A page of traces has only the ids of these.
        for each in (decoded(row[key]) or ()) if key in row else ():
            yield from read(in_snake_case(each)) if isinstance(each, dict) else ()


def _score_columns(row: dict[str, Any], trace_id: str) -> Iterator[LoggedScore]:
    """The UI's export has a column for each score, which lists its values."""
    for name in row.keys() - _NO_SCORES:
        if isinstance(row[name], list | str) and isinstance(values := structured(row[name]), list):
            yield from (LoggedScore(("trace", trace_id), name, value, place) for place, value in enumerate(values))


def _trace(row: dict[str, Any]) -> Span:
    attributes = _attributes(row, _mapping(row.get("metadata")))
    listed = decoded(row.get("observations"))
    attributes |= {KIND: "UNKNOWN", NO_OBSERVATIONS: listed != []}
    at = nanoseconds(row["timestamp"]) if row.get("timestamp") else 0
    return Span(_id(row["id"]), WHOLE_TRACE, None, row.get("name") or "", at, at, attributes, {}, "", None)


def _observation(row: dict[str, Any]) -> Span:
    metadata, name, kind = _mapping(row.get("metadata")), row.get("name") or "", row["type"].upper()
    # What another library traced keeps its own attributes.
    attributes = _mapping(metadata.pop("attributes", None)) | _attributes(row, metadata)
    if kind == "GENERATION":
        usage = _mapping(row.get("usage_details")) or _mapping(row.get("usage"))
        counts = (row.get("total_usage"), row.get("total_tokens"), usage.get("total"), usage.get("total_tokens"))
        attributes |= {
            "llm.token_count.total": next(filter(None, counts), None) or _sum(usage),
            "llm.model_name": row.get("model") or row.get("provided_model_name"),
            "llm.invocation_parameters": row.get("model_parameters"),
            "prompt_version": row.get("prompt_version") or attributes.get("prompt_version"),
        }
        kind = "EMBEDDING" if "embedding" in name.lower() else kind
    attributes.setdefault(KIND, _KINDS.get(kind, kind))
    start = nanoseconds(row["start_time"])
    return Span(
        _id(row["trace_id"]),
        _id(row.get("id")),
        str(parent) if (parent := row.get("parent_observation_id")) else None,
        name,
        start,
        nanoseconds(row["end_time"]) if row.get("end_time") else start,
        attributes,
        _mapping(metadata.get("resourceAttributes")),
        _mapping(metadata.get("scope")).get("name") or "",
        str(row.get("status_message") or "error") if row.get("level") == "ERROR" else None,
    )


def _id(value: Any) -> str:
    return "" if value is None else str(value)


def _sum(usage: dict[str, Any]) -> int | None:
    return sum(int(usage.get(key) or 0) for key in ("input", "output")) or None


def _attributes(row: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    found = {
        INPUT: packed(row.get("input")),
        OUTPUT: packed(row.get("output")),
        "langfuse.session.id": row.get("session_id"),
        "user.id": row.get("user_id"),
        "metadata": packed(metadata or None),
    }
    return {key: value for key, value in found.items() if value is not None and value != ""}


def _mapping(value: Any) -> dict[str, Any]:
    return value if value and isinstance(value := decoded(value), dict) else {}


def _scores(row: dict[str, Any]) -> Iterator[LoggedScore]:
    kind, value, subject = row.get("data_type"), row.get("value"), _mapping(row.get("subject"))
    if kind == "BOOLEAN" and str(value) in ("0", "1", "0.0", "1.0"):
        value = bool(float(str(value)))
    elif kind == "CATEGORICAL" or value is None:
        # A category's number is 0 unless someone mapped it.
        value = row.get("string_value") or value
    ids = {"trace": row.get("trace_id") or subject.get("traceId"), "session": row.get("session_id")}
    ids[str(subject.get("kind"))] = subject.get("id")
    level = "trace" if ids["trace"] else "session"
    if ids[level] and kind not in ("CORRECTION", "TEXT"):
        at = nanoseconds(row["timestamp"]) if row.get("timestamp") else 0
        yield LoggedScore((level, str(ids[level])), row["name"], value, at)
