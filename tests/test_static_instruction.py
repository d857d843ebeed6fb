"""With a static_instruction, ADK sends an agent's instruction as if a user had written it."""

import json

import pytest
from logged import captured, otlp, saved, spans_of

from burnish.logs.sources import read_sessions
from conftest import as_json
from scripted import FLAWED


@pytest.fixture
def session(desk):
    desk.use_agent(
        "import scripted\ndef create_agent(prompt):\n"
        "    return scripted.create_agent(prompt).clone({'static_instruction': 'Call a tool.'})"
    )
    return as_json("run", "What about the vpn?")


def test_a_run_records_both_instructions(session):
    assert session["instruction"].startswith("Call a tool.")
    assert session["instruction"].endswith(FLAWED)


def test_a_trace_does_not_take_the_instruction_for_the_question(session, world):
    contents = [content.model_dump(mode="json", exclude_none=True) for content in world.requests[0].contents]
    spans = spans_of(captured("traces/adk_1")[0])
    for pair in (pair for span in spans for pair in span.get("attributes", [])):
        if pair["key"] == "gcp.vertex.agent.llm_request":
            pair["value"] = {"stringValue": json.dumps({"contents": contents})}

    (read,) = read_sessions([saved([otlp(spans)])]).sessions
    assert ([turn.user for turn in read.turns], read.instruction) == (["What about the vpn?"], FLAWED)
