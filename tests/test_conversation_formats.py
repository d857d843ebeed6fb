"""The same conversation gives the same session in every format, however its file was saved."""

import csv
import gzip
import json
from itertools import zip_longest
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from log_writers import NOT_HELD, WRITERS, Call, Conversation, Exchange, Reply, openai_tools
from logged import saved
from test_log_files import places

from burnish.core.errors import InputError
from burnish.core.session import Session, ToolCall, Turn
from burnish.logs.sources import read_sessions

COMPARED = {
    *("session_id", "turns", "instruction", "model", "tools", "signals"),
    *("complete", "truncated", "errors", "failure", "model_requests"),
}
NAMES = ("get_order", "refund")
TEXT = st.one_of(
    st.text(st.characters(codec="utf-8"), min_size=1, max_size=12).map(str.strip).filter(bool),
    st.sampled_from(['{"role": "user"}', "[1, 2]", 'a "b",\nc', "注文 A1 は?", "null"]),
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "type", "camelCase"]), inner),
    max_leaves=3,
)
OBJECTS = st.dictionaries(st.sampled_from(["orderId", "role", "content", "type"]), VALUES, max_size=2)
CALLS = st.lists(st.builds(Call, st.just(""), st.sampled_from(NAMES), OBJECTS, OBJECTS), min_size=1, max_size=3)
STEPS = st.lists(st.builds(Reply, st.just("") | TEXT, CALLS), max_size=2)


def conversation(name, instruction, turns):
    exchanges = [Exchange(user, [*steps, Reply(answer)]) for user, steps, answer in turns]
    for number, call in enumerate(call for each in exchanges for reply in each.replies for call in reply.calls):
        call.id = f"call_{name}_{number}"
    parameters = {"type": "object", "properties": {"orderId": {"type": "string"}}}
    tools = [{"name": tool, "description": f"Does {tool}.", "parameters": parameters} for tool in NAMES]
    return Conversation(name, instruction, "model-1", tools, exchanges, 0.5)


def expected(written):
    def calls(exchange):
        for reply in exchange.replies:
            for position, call in enumerate(reply.calls):
                yield ToolCall(
                    name=call.name, args=call.args, result=call.result, said=(not position and reply.text) or None
                )

    return Session(
        session_id=written.id,
        turns=[
            Turn(user=each.user, answer=each.replies[-1].text, tool_calls=list(calls(each)))
            for each in written.exchanges
        ],
        instruction=written.instruction,
        model=written.model,
        tools=openai_tools(written),
        signals={"score": written.score},
        model_requests=sum(len(each.replies) for each in written.exchanges),
    )


def require_read_as_written(path, form, written):
    reading, fields = read_sessions([str(path)]), COMPARED - NOT_HELD.get(form, set())
    assert reading.problems == [], form
    found = sorted(reading.sessions, key=lambda each: each.session_id if "session_id" in fields else "")
    assert [each.model_dump(include=fields) for each in found] == [
        expected(each).model_dump(include=fields) for each in written
    ], form


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(TEXT, st.lists(st.tuples(TEXT, STEPS, TEXT), min_size=1, max_size=3))
def test_every_format_gives_the_same_session(instruction, turns):
    written = conversation("c1", instruction, turns)
    for form, write in WRITERS.items():
        require_read_as_written(saved(write(written)), form, [written])


def sample(name):
    lookup = Reply("Let me look.", [Call("", "get_order", {"orderId": name}, {"note": 'café, "late"\n'})])
    return conversation(
        name, "Help with orders.", [("Hi", [], "Hello."), (f"Where is {name}?", [lookup], "It is late.")]
    )


def as_table(records, separator=","):
    with Path("log").open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.DictWriter(file, list({key: 0 for each in records for key in each}), delimiter=separator)
        table.writeheader()
        for each in records:
            table.writerow(
                {key: json.dumps(cell) if isinstance(cell, list | dict) else cell for key, cell in each.items()}
            )


def lines(records, **options):
    return "".join(json.dumps(each, **options) + "\n" for each in records)


SAVERS = {
    "array": lambda records: Path("log").write_text(json.dumps(records)),
    "indented array": lambda records: Path("log").write_text(json.dumps(records, indent=2)),
    "indented records": lambda records: Path("log").write_text(lines(records, indent=1)),
    "sorted keys": lambda records: Path("log").write_text(lines(records, sort_keys=True)),
    "Windows": lambda records: Path("log").write_text(lines(records, ensure_ascii=False), "utf-8-sig", newline="\r\n"),
    "gzip": lambda records: Path("log").write_bytes(gzip.compress(lines(records).encode())),
    "CSV": as_table,
    "CSV with semicolons": lambda records: as_table(records, ";"),
}


@pytest.mark.parametrize("saver", SAVERS)
def test_files_as_people_save_them(saver):
    written = [sample("a1"), sample("b2")]
    for form, write in WRITERS.items():
        # The records of conversations that ran at the same time are mixed.
        records = [each for pair in zip_longest(*map(write, written)) for each in pair if each]
        if "CSV" not in saver or (isinstance(records[0], dict) and "resourceSpans" not in records[0]):
            SAVERS[saver](records)
            require_read_as_written("log", form, written)


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(WRITERS)), st.integers(0), st.sampled_from([None, -1, True, "", "[", [None], {"a": {}}]))
def test_a_wrong_value_anywhere_is_read_or_named_and_never_a_crash(form, place, wrong):
    records = json.loads(json.dumps(WRITERS[form](sample("a1"))))
    holder, key = (found := list(places(records)))[place % len(found)]
    holder[key] = wrong
    try:
        assert all(session.model_dump_json() for session in read_sessions([saved(records)]).sessions)
    except InputError as error:
        assert "No data in log.jsonl" in str(error)
