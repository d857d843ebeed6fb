"""The plugin's rows in every version and kind of file, transcripts, and bad input."""

import csv
import gzip
import json
import sys
from datetime import datetime
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from logged import EXPECTED, by_id, captured, expected, otlp, outline, saved, spans_of

from burnish.core.errors import InputError
from burnish.logs import streams, tables
from burnish.logs.sources import read_sessions, read_traces

ROWS = captured("plugin_versions/adk_2.17")
ONE_CALL = [row for row in ROWS if row["session_id"] == "tool_call"]
in_one_folder = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


def refusal(content, name="log"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError) as error:
        read_sessions([name])
    return str(error.value)


def changed(event_type, /, **changes):
    return [row | changes if row["event_type"] == event_type else row for row in ONE_CALL]


@pytest.mark.parametrize("version", ["1.18", "1.20", "1.21", "2.17"])
def test_every_version_of_the_plugin(version):
    # Before AGENT_RESPONSE, nothing told a thought from an answer.
    text = json.dumps(captured(f"plugin_versions/adk_{version}") * 2).replace("text: 'Let me think.' | ", "")
    sessions = by_id(saved(json.loads(text)[::-1]))

    # The first plugins did not link an agent used as a tool to its caller, and 1.20 cut the transfer's row.
    unknowable = {"1.18": ["agent_tool"], "1.20": ["agent_tool", "transfer"]}.get(version, [])
    want = expected("structured", *unknowable)
    assert {name: outline(sessions[name]) for name in want} == want
    assert len(sessions) == 7 + bool(unknowable)
    assert [name for name, each in sessions.items() if each.truncated] == unknowable[1:]
    assert all(each.tokens == 27 * each.model_requests for each in sessions.values())
    assert [call.result for call in sessions["parallel"].tool_calls] == [{"A1": "shipped"}, {"B2": "shipped"}]


def flat(row):
    cells = {name: json.dumps(cell) if isinstance(cell, dict | list) else cell for name, cell in row.items()}
    return cells | {"timestamp": row["timestamp"].replace("T", " ").replace("+00:00", " UTC")}


def as_csv(separator=",", title="", header=str):
    def write(path):
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            file.write(title)
            rows = [map(header, ROWS[0]), [], *(flat(row).values() for row in ROWS), [""] * len(ROWS[0])]
            csv.writer(file, delimiter=separator).writerows(rows)

    return write


def as_parquet(path):
    rows = [flat(row) | {"timestamp": datetime.fromisoformat(row["timestamp"])} for row in ROWS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def as_text(text):
    return lambda path: path.write_text(text)


def in_microseconds(row):
    return row | {"timestamp": str(round(datetime.fromisoformat(row["timestamp"]).timestamp() * 1e6))}


FILES = {
    "csv": as_csv(),
    "spreadsheet": as_csv(";", "Agent events\r\n\r\n", lambda name: name.replace("_", " ").title()),
    "tsv": as_csv("\t", header=str.upper),
    "parquet": as_parquet,
    "array": as_text(json.dumps(ROWS)),
    "indented array": as_text(json.dumps(ROWS, indent=2)),
    "indented objects": as_text("\n".join(json.dumps(row, indent=2) for row in ROWS)),
    "envelope": as_text(json.dumps({"table": "t", "events": ROWS}, indent=1)),
    "carriage returns": as_text("\r".join(map(json.dumps, ROWS))),
    "microseconds": as_text("\n\n".join(json.dumps(in_microseconds(row)) for row in ROWS)),
}


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_gives_the_same_sessions(kind, gzipped, monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK", 4096)
    FILES[kind](path := Path("export"))
    if gzipped:
        path.write_bytes(gzip.compress(path.read_bytes()))
    assert by_id(path) == by_id(saved(ROWS))


@in_one_folder
@given(st.randoms(use_true_random=True))
def test_rows_that_are_doubled_shuffled_and_split_over_files(random):
    rows = ROWS + random.sample(ROWS, 30)
    random.shuffle(rows)
    cut = random.randrange(len(rows))
    Path("logs").mkdir(exist_ok=True)
    saved(rows[:cut], "logs/a.jsonl"), saved(rows[cut:], "logs/b.JSON")
    assert by_id("logs") == by_id(saved(ROWS))


def test_a_run_that_stops_anywhere_is_incomplete_and_an_error():
    for length in range(1, len(ONE_CALL)):
        session = by_id(saved(ONE_CALL[:length]))["tool_call"]
        assert (session.complete, session.errors) == (False, 1)


@pytest.mark.parametrize(
    "rows",
    [
        changed("TOOL_COMPLETED", is_truncated=True),
        changed("AGENT_RESPONSE", content={"response": "text: 'Order...[TRUNCATED]"}),
        changed("TOOL_COMPLETED", content="<hidden by a formatter>"),
        [row | {"content": None} for row in ONE_CALL],
        [row for row in ONE_CALL if row["event_type"] != "TOOL_COMPLETED"],
        [row for row in ONE_CALL if not row["event_type"].startswith("TOOL_")],
    ],
)
def test_lost_evidence_makes_a_session_truncated(rows):
    assert read_sessions([saved(rows)]).sessions[0].truncated


def test_errors_that_are_logged_with_status_ok():
    blocked = changed("LLM_RESPONSE", error_message="SAFETY", status="OK")
    assert by_id(saved(blocked))["tool_call"].turns[0].stopped == "SAFETY"
    assert by_id(saved(changed("TOOL_COMPLETED", error_message="timeout")))["tool_call"].errors == 1
    assert by_id(saved(changed("INVOCATION_COMPLETED", error_message="quota")))["tool_call"].failure == "quota"


def test_an_export_without_invocation_ids_keeps_its_turns():
    rows = [row | {"invocation_id": None} for row in ROWS if row["session_id"] == "two_turn"]
    assert outline(by_id(saved(rows))["two_turn"]) == EXPECTED["two_turn"]


def test_each_invocation_is_a_trace_with_its_context():
    rows = [row for row in ROWS if row["session_id"] == "two_turn"]
    first, second = read_traces([saved(rows)], 1).sessions

    assert (len(first.turns), outline(second)[3]) == (1, EXPECTED["two_turn"][3])
    assert (second.tokens, second.model_requests, second.model) == (54, 2, "scripted")
    assert second.trace_id == rows[-1]["trace_id"] != first.trace_id
    assert read_traces(["log.jsonl"], 1, trace_id=first.trace_id.upper()).sessions == [first]
    assert read_traces(["log.jsonl"], 1, limit=1).sessions == [second]
    assert read_traces([saved([])], 1).sessions == []


def call(call_id, order):
    return {"id": call_id, "function": {"name": "get_order", "arguments": json.dumps({"order_id": order})}}


MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "A1 and B2?"}, {"type": "image_url"}]},
    {"role": "assistant", "content": "One moment.", "tool_calls": [call("1", "A1"), call("2", "B2")]},
    {"role": "tool", "tool_call_id": "2", "content": "Error: no such order"},
    {"role": "tool", "tool_call_id": "1", "content": '{"A1": "shipped"}'},
    {"role": "assistant", "content": "Both have shipped."},
]


def test_transcripts():
    whole, cut = by_id(saved([{"messages": MESSAGES, "label": {"grounding": "Ungrounded"}}, MESSAGES[:3]])).values()

    assert outline(whole) == (True, 1, 2, EXPECTED["parallel"][3])
    assert [(each.result, each.error) for each in whole.tool_calls] == [
        ({"A1": "shipped"}, None),
        ("Error: no such order", "Error: no such order"),
    ]
    assert (whole.instruction, whole.label.grounding) == ("Be brief.", "ungrounded")
    assert (cut.complete, cut.failure) == (False, "the transcript ends before the agent's reply")


def test_a_trajectory_gives_its_reward_as_a_signal_and_keeps_its_expected_actions_out():
    messages = [*MESSAGES, {"role": "user", "content": "Thanks. ###STOP###"}]
    record = {"task_id": 7, "trial": 1, "reward": 0.625, "info": {"task": "the expected actions"}, "traj": messages}
    session = by_id(saved([[record]]))["task-7-trial-1"]

    assert outline(session) == (True, 1, 2, EXPECTED["parallel"][3])
    assert (session.signals, session.last_words) == ({"reward": 0.625}, "Thanks.")
    assert "expected actions" not in session.model_dump_json()


def test_a_session_that_adk_saved():
    parts = [
        ("user", {"text": "Where is order A1?"}),
        ("model", {"functionCall": {"name": "get_order", "args": {"order_id": "A1"}}}),
        ("user", {"functionResponse": {"name": "get_order", "response": {"A1": "shipped"}}}),
        ("model", {"text": "Order A1 has shipped."}),
    ]
    events = [{"author": role, "content": {"role": role, "parts": [part]}} for role, part in parts]
    assert outline(by_id(saved([{"id": "s", "appName": "shop", "events": events}]))["s"]) == EXPECTED["tool_call"]


DEEP = json.loads("[" * 300 + "]" * 300)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"event_type": "LLM_REQUEST",', "not valid JSON"),
        (b"[INFO] export started", "not valid JSON"),
        (b'{"a": ' + b"[" * 100_000, "nested over the limit of 200"),
        (changed("TOOL_COMPLETED", content={"result": DEEP}), "nested over the limit of 200"),
        (b'{"messages": [{"role": "user", "content": "caf\xe9"}]}', "not UTF-8"),
        (changed("TOOL_COMPLETED", timestamp="01/02/2026 10:00"), "the time '01/02/2026 10:00' is not in a form"),
        (changed("TOOL_COMPLETED", session_id=None), "session_id"),
        (b'{"messages": [{"role": "assistant", "content": [{"type": "tool_use"}]}]}', "'tool_use'"),
        (b'{"session_id": "s", "turns": [], "label": {"grounding": "yes"}}', "label.grounding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_first_line_is_named_and_the_rest_is_read(line, cause):
    if isinstance(line, list):
        line = json.dumps(next(row for row in line if row["event_type"] == "TOOL_COMPLETED")).encode()
    Path("log").write_bytes(line + b"\n" + Path(saved(ROWS)).read_bytes())
    reading = read_sessions(["log"])

    (problem,) = reading.problems
    assert problem.startswith("log, line 1: ")
    assert cause in problem
    assert len(reading.sessions) == 7


def test_an_array_or_a_table_that_breaks_names_the_line():
    Path("log").write_text("[\n" + ",\n".join(map(json.dumps, ROWS))[:-5])
    (problem,) = read_sessions(["log"]).problems
    assert problem.startswith(f"log, line {len(ROWS) + 1}: not valid JSON, so the rest")

    as_csv(title="Title\n")(Path("log"))
    lines = Path("log").read_bytes().splitlines(keepends=True)
    Path("log").write_bytes(b"".join([*lines[:2], b"a,b\n", *lines[2:]]))
    assert read_sessions(["log"]).problems == ["log, line 3: the row has 2 cells, and the header has 17"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "There are no rows"),
        ("[]", "There are no rows"),
        ("timestamp,event_type,session_id\n", "There are no rows"),
        ("some notes\n" * 5000, "nothing else in the file could be read. Burnish reads messages"),
        ('{"question": "Why?"}', "unknown format, with the keys question. Burnish reads"),
        ('{"eval_cases": []}', "an ADK eval set"),
        ("[" * 100_000 + "{", "line 1: the JSON is nested over the limit"),
        ("{}".encode("utf-16"), "UTF-16"),
        (gzip.compress(json.dumps(ROWS).encode())[:-50], "the gzip file is damaged"),
        (gzip.compress(b" " * 20 * 2**20), "grows by over the limit of 500 times"),
        (b"PAR1 and no more", "the Parquet file is damaged"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(content, message):
    assert message in refusal(content)


@pytest.mark.parametrize("start", ['{"a": "', '[{"a": "', "event_type,content\nX,"])
def test_the_limit_on_a_records_size(start, monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK", 1000)
    for module in (streams, tables):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 5000)
    assert "is over the limit of" in refusal(start + "x" * 20_000)


def test_parquet_without_its_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "needs the 'parquet' extra" in refusal(b"PAR1")


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(item)


SAMPLES = [ONE_CALL, [{"messages": MESSAGES}], [otlp(spans_of(captured("traces/pydantic_ai_5")[0]))]]


@settings(in_one_folder, max_examples=300)
@given(
    st.sampled_from(SAMPLES),
    st.randoms(use_true_random=True),
    st.sampled_from([None, -1, 1e300, True, "", "[", "[1]", [], [None], {}, {"a": {}}]),
)
def test_a_wrong_value_anywhere_is_read_or_named_and_never_a_crash(sample, random, wrong):
    records = json.loads(json.dumps(sample))
    holder, key = random.choice(list(places(records)))
    holder[key] = wrong
    try:
        assert all(session.model_dump_json() for session in read_sessions([saved(records)]).sessions)
    except InputError as error:
        assert "No data in log.jsonl" in str(error)
