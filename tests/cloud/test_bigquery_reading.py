"""A table gives the sessions and traces that its export gives."""

import json

from google.cloud import bigquery
from logged import by_id, captured, saved

from burnish.logs.sources import read_sessions, read_traces
from cloud.event_rows import HOUR, aged, insert, turn


def test_sessions_and_traces_with_an_agent_used_as_a_tool(dataset):
    rows = aged(captured("plugin_versions/adk_2.17"), HOUR)
    rows = [row | {"attributes": json.loads(row["attributes"])} for row in rows]
    insert(dataset.events_table, rows)
    source = f"bq://{dataset.events_table}"

    assert by_id(source) == by_id(saved(rows))
    traces = read_traces(["log.jsonl"], 1).sessions
    assert read_traces([source], 2 * HOUR).sessions == traces
    assert read_traces([source], 2 * HOUR, limit=1, trace_id=traces[3].trace_id).sessions == [traces[3]]


def test_a_recent_trace_of_a_session_that_began_before_the_lookback(dataset):
    insert(dataset.events_table, turn("long", 3 * HOUR), turn("long", 5), turn("over", 2 * HOUR))
    (run,) = read_traces([f"bq://{dataset.events_table}"], HOUR).sessions
    assert (run.session_id, len(run.turns), run.model_requests) == ("long", 2, 1)


def test_the_table_of_the_first_plugin(dataset):
    rows = aged([row for row in captured("plugin_versions/adk_1.18") if row["session_id"] == "two_turn"], HOUR)
    names = ("event_type", "agent", "session_id", "invocation_id", "user_id", "content", "error_message")
    columns = [
        bigquery.SchemaField("timestamp", "TIMESTAMP"),
        *(bigquery.SchemaField(name, "STRING") for name in names),
    ]
    table = bigquery.Client().create_table(bigquery.Table(f"{dataset.events_table}_first", columns))
    given = [{name: value for name, value in row.items() if value is not None} for row in rows]
    assert bigquery.Client().insert_rows_json(table, given) == []

    assert read_sessions([f"bq://{dataset.events_table}_first"]).sessions == read_sessions([saved(rows)]).sessions


def test_a_table_gives_what_its_export_gives_of_adks_less_common_features(dataset):
    rows = [row | {"attributes": json.loads(row["attributes"])} for row in aged(captured("adk_events/rows"), HOUR)]
    table = bigquery.Client().get_table(dataset.events_table)
    part = [bigquery.SchemaField(name, "STRING") for name in ("mime_type", "text", "storage_mode")]
    columns = [*table.schema, bigquery.SchemaField("content_parts", "RECORD", "REPEATED", fields=part)]
    bigquery.Client().create_table(bigquery.Table(name := f"{dataset.events_table}_parts", columns))
    insert(name, rows, part_fields=[field.name for field in part])

    from_the_table, from_the_export = by_id(f"bq://{name}"), by_id(saved(rows))
    assert from_the_table["image_in"].turns[0].attachments
    for session_id, session in from_the_export.items():
        assert from_the_table[session_id].model_dump(exclude={"state"}) == session.model_dump(exclude={"state"})
