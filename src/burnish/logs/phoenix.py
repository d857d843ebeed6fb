"""Phoenix's spans and annotations, from its API or a dataframe, and the scores in OpenInference's attributes."""

import re
from collections.abc import Iterator
from typing import Any

from burnish.logs.model_spans import listed
from burnish.logs.scores import LoggedScore
from burnish.logs.spans import INPUT, KIND, OUTPUT, Span, from_flat, nanoseconds
from burnish.logs.values import hex_id, literal, structured

_KEPT_WHOLE = ("metadata", INPUT, OUTPUT, "llm.invocation_parameters", "tool.parameters", "tool.json_schema")
_JSON_TEXTS = (".json_schema", ".arguments", ".content", ".metadata", ".variables")
_NESTED_COLUMNS = re.compile(r"llm\.(\w+_messages|tools)|retrieval\.documents|(\w+\.)?(annot|evalu)ations|metadata")
_SCORE_COLUMN = re.compile(r"(?:trace_|session_)?(?:eval|annotation)\.(.+)\.(score|label)")
_SCORE_LISTS = {
    f"{scope}{word}s.0.{word}.name": (f"{scope}{word}s", word, scope.rstrip(".") or "span")
    for scope in ("", "trace.", "session.")
    for word in ("annotation", "evaluation")
}


def is_a_record(row: dict[str, Any]) -> bool:
    return "span_kind" in row or "context.span_id" in row or "annotator_kind" in row or "annotation_name" in row


def read(row: dict[str, Any]) -> Iterator[Span | LoggedScore]:
    """A row may be a span, an annotation, or the two joined."""
    row = {name: cell for name, cell in row.items() if cell is not None and cell == cell}
    ids = row | {key: row[f"context.{key}"] for key in ("trace_id", "span_id") if f"context.{key}" in row}
    ids |= literal(row.get("context")) or {}
    level = next((level for level in ("span", "trace", "session") if f"{level}_id" in ids), "span")
    subject = str(ids[f"{level}_id"])
    of = level, subject if level == "session" else hex_id(subject, 16 if level == "span" else 32)
    if "start_time" in row:
        yield _span(row, ids)
    if "annotation_name" in row or "annotator_kind" in row:
        yield _score(of, row)
    yield from (_score(of, each) for each in literal(row.get("annotations")) or ())
    for name, cell in row.items():
        column = name.endswith((".score", ".label")) and _SCORE_COLUMN.fullmatch(name)
        if column and (column[2] == "score" or name.removesuffix("label") + "score" not in row):
            yield LoggedScore(of, column[1], cell)


def _span(row: dict[str, Any], ids: dict[str, Any]) -> Span:
    attributes: dict[str, Any] = {KIND: row.get("span_kind")}
    if "attributes" in row:
        _flatten(_nested("attributes", row["attributes"]), "", attributes)
    for name, cell in row.items():
        if name.startswith("attributes."):
            key = name.removeprefix("attributes.")
            _flatten(_nested(name, cell) if _NESTED_COLUMNS.fullmatch(key) else cell, key, attributes)
    events = literal(row.get("events"))
    status = {"code": row.get("status_code"), "message": row.get("status_message")}
    known = {"context": ids, "status": status, "events": events if isinstance(events, list) else None}
    return from_flat(row | known | {"attributes": attributes})


def _nested(name: str, cell: Any) -> Any:
    if isinstance(value := literal(cell), str) and name != "attributes.metadata":
        raise ValueError(f"{name} is neither JSON nor a Python literal. Save the dataframe as JSON Lines or Parquet")
    return value


def _flatten(value: Any, key: str, into: dict[str, Any]) -> None:
    """Flattens nested attributes back to the dotted keys that the span was sent with."""
    if not isinstance(value, dict | list) or key in _KEPT_WHOLE or key.endswith(_JSON_TEXTS):
        if value is not None:
            into[key] = value
    elif isinstance(value, list) and not (value and isinstance(value[0], dict)):
        into[key] = value
    else:
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _flatten(inner, f"{key}.{name}" if key else str(name), into)


def _score(of: tuple[str, str], row: dict[str, Any]) -> LoggedScore:
    result = structured(row.get("result")) or {}
    values = (each for key in ("score", "label") for each in (result.get(key), row.get(f"result.{key}"), row.get(key)))
    at = nanoseconds(row["updated_at"]) if row.get("updated_at") else 0
    return LoggedScore(
        of, row.get("annotation_name") or row["name"], next((v for v in values if v is not None), None), at
    )


def scores_in(span: Span) -> Iterator[LoggedScore]:
    for first in _SCORE_LISTS.keys() & span.attributes.keys():
        prefix, word, level = _SCORE_LISTS[first]
        subject = {"span": span.id, "trace": span.trace_id, "session": str(span.attributes.get("session.id"))}[level]
        yield from (_score((level, subject), each[word]) for each in listed(span, prefix))
