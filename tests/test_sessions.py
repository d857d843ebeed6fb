import json
import os
import random
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from conftest import as_json, burnish, error_of

CAPTURE = Path(__file__).parent / "data" / "plugin_rows.jsonl"
ROWS = [json.loads(line) for line in CAPTURE.read_text().splitlines()]


def read(source):
    result = burnish("sessions", source, "--json")
    assert result.exit_code == 0, result.stderr
    return {session["session_id"]: session for session in map(json.loads, result.stdout.splitlines())}


def write(rows):
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "rows.jsonl"


def test_the_plugins_rows_become_sessions():
    sessions = read(CAPTURE)

    call = {"name": "get_order", "args": {"order_id": "A1"}, "result": {"order_id": "A1", "status": "shipped"}}
    first = sessions["tool_call"]
    assert call.items() <= first["turns"][0]["tool_calls"][0].items()
    assert [first[key] for key in ("agent", "prompt_version", "tokens", "model_requests", "latency_ms")] == [
        "support",
        "3",
        54,
        2,
        387,
    ]
    assert {name: (s["complete"], s["errors"], [t["answer"] for t in s["turns"]]) for name, s in sessions.items()} == {
        "tool_call": (True, 0, ["Order A1 has shipped."]),
        "no_tool": (True, 0, ["Hi! How can I help?"]),
        "tool_error": (False, 1, [None]),
        "tool_error_returned": (True, 1, ["I could not find it."]),
        "two_turn": (True, 0, ["Which order?", "Order B2 has shipped."]),
        "transfer": (True, 0, ["Refunded C3."]),
    }


def doubled_and_shuffled(rows):
    return random.Random(1).sample(rows * 2, 2 * len(rows))


def from_an_older_plugin(rows):
    return [row | {"event_id": None} for row in rows if row["event_type"] != "AGENT_RESPONSE"]


def as_bigquery_exports_them(rows):
    def exported(row):
        timestamp = row["timestamp"].replace("T", " ").replace("+00:00", " UTC")
        return (
            row
            | {key: json.dumps(row[key]) for key in ("content", "attributes", "latency_ms")}
            | {"timestamp": timestamp}
        )

    return list(map(exported, rows))


@pytest.mark.parametrize("change", [doubled_and_shuffled, from_an_older_plugin, as_bigquery_exports_them])
def test_rows_as_they_really_come(change):
    assert read(write(change(ROWS))) == read(CAPTURE)


def test_its_own_output_reads_back():
    assert read(write(read(CAPTURE).values())) == read(CAPTURE)


def test_wrapped_text_keeps_its_quotes_and_bars():
    answer = {"response": "text: 'It's a | b.' | call: x' | text: ' More'"}
    rows = [row | {"content": answer} if row["event_type"] == "AGENT_RESPONSE" else row for row in ROWS]
    assert read(write(rows))["no_tool"]["turns"][0]["answer"] == "It's a | b.' | call: x More"


def test_a_broken_line_is_named_and_the_rest_is_read():
    Path("rows.jsonl").write_text('{"event_type": \n' + CAPTURE.read_text() + '\n{"a": ' + "[" * 5000)
    result = burnish("report", "rows.jsonl", "--json")
    assert "rows.jsonl, line 1: not valid JSON" in result.stderr
    assert (json.loads(result.stdout)["sessions"], json.loads(result.stdout)["skipped"]) == (6, 2)


@pytest.mark.parametrize(("content", "message"), [("", "No data"), ('{"messages": []}', "Burnish reads messages")])
def test_no_data_is_an_error_and_not_a_clean_report(content, message):
    Path("rows.jsonl").write_text(content)
    assert message in error_of("report", "rows.jsonl")


def test_a_report_needs_no_config():
    report = as_json("report", CAPTURE, "--judge-model", "rules")

    assert [report[key] for key in ("sessions", "scored", "unscored", "quality")] == [6, 6, 0, 4 / 6]
    assert report["interval"] == pytest.approx([0.3000, 0.9032], abs=1e-4)
    assert report["metrics"]["error_rate"]["within_limit"] is False
    assert {v["session_id"]: v["cause"] for v in report["verdicts"]}["tool_error_returned"] == "tool_error"


def test_report_options():
    assert as_json("report", CAPTURE, "--judge-model", "rules", "--fail-under", 0.9, code=1)["quality"] == 4 / 6
    assert [v["session_id"] for v in as_json("report", CAPTURE, "--limit", 1, "--app-name", "shop")["verdicts"]] == [
        "transfer"
    ]
    assert "shop, support" in error_of("report", CAPTURE, "--app-name", "nobody")
    old = write([row | {"timestamp": row["timestamp"].replace("2026", "2020")} for row in ROWS])
    assert "No data" in error_of("report", old, "--time-period", "24h")


def test_token_counts_as_text_and_other_time_zones_read_the_same(tmp_path):
    rows = [json.loads(line) for line in (Path(__file__).parent / "data/plugin_rows.jsonl").read_text().splitlines()]
    (tmp_path / "clean.json").write_text(json.dumps(rows))
    for row in rows:
        row["timestamp"] = datetime.fromisoformat(row["timestamp"]).astimezone(timezone(timedelta(hours=5))).isoformat()
        if isinstance(row["content"], dict) and "usage" in row["content"]:
            row["content"]["usage"]["total"] = str(row["content"]["usage"]["total"])
    (tmp_path / "saved.json").write_text(json.dumps(rows))
    assert (
        burnish("sessions", "saved.json", "--json").stdout == burnish("sessions", "clean.json", "--json").stdout != ""
    )


def test_output_is_utf8_in_an_ascii_locale(tmp_path):
    (tmp_path / "s.jsonl").write_text(json.dumps({"session_id": "s", "turns": [{"user": "Noë 赁"}]}))
    command = [sys.executable, "-m", "burnish", "sessions", "s.jsonl"]
    assert "Noë 赁".encode() in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_logged_text_cannot_break_a_line_of_output():
    text = "a\u2028b\x85c\x9b"
    assert read(write([{"session_id": "s", "turns": [{"user": text}]}]))["s"]["turns"][0]["user"] == text
