"""What real agents logged for the scenarios of capture_logs.py, and what a reader must make of it."""

import gzip
import json
from pathlib import Path

from burnish.logs.sources import read_sessions

DATA = Path(__file__).parent / "data"
A1, B2, C3 = (("get_order", {"order_id": order}) for order in ("A1", "B2", "C3"))

# Whether it is complete, its errors, its model requests, and each turn's question, answer and calls.
EXPECTED = {
    "tool_call": (True, 0, 2, [("Where is order A1?", "Order A1 has shipped.", [A1])]),
    "parallel": (True, 0, 2, [("A1 and B2?", "Both have shipped.", [A1, B2])]),
    "two_turn": (True, 0, 4, [("注文 A1 は?", "発送済みです。", [A1]), ("And B2?", "B2 too.", [B2])]),
    "tool_error": (False, 1, 1, [("Where is order BOOM?", None, [("get_order", {"order_id": "BOOM"})])]),
    "error_returned": (
        *(True, 1, 2),
        [("Where is order NOPE?", "I could not find it.", [("get_order", {"order_id": "NOPE"})])],
    ),
    "agent_tool": (
        *(True, 0, 4),
        [("Ask the expert.", "The expert says that it is on time.", [("expert", {"request": "Is C3 late?"}), C3])],
    ),
    "transfer": (
        *(True, 0, 3),
        [("Refund order C3", "Refunded C3.", [("transfer_to_agent", {"agent_name": "billing"}), C3])],
    ),
    "structured": (True, 0, 1, [("Status of A1?", '{"shipped":true}', [])]),
}


def expected(*without):
    return {name: value for name, value in EXPECTED.items() if name not in without}


def outline(session):
    turns = [(turn.user, turn.answer, [(call.name, call.args) for call in turn.tool_calls]) for turn in session.turns]
    return session.complete, session.errors, session.model_requests, turns


def captured(name):
    return [json.loads(line) for line in gzip.decompress((DATA / f"{name}.jsonl.gz").read_bytes()).splitlines()]


def saved(records, name="log.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def by_id(*sources):
    reading = read_sessions([str(source) for source in sources])
    assert reading.problems == []
    assert len({session.session_id for session in reading.sessions}) == len(reading.sessions)
    return {session.session_id: session for session in reading.sessions}


def spans_of(document):
    return [span for batch in document["resourceSpans"] for scope in batch["scopeSpans"] for span in scope["spans"]]


def otlp(spans, scope="gcp.vertex.agent"):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": scope}, "spans": spans}]}]}
