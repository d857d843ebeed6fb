"""A contract's check needs only the fields that it reads."""

import json

import pytest
from logged import captured, otlp, saved, spans_of

from burnish.logs.sources import read_traces
from burnish.privacy import Redactor
from burnish.scoring.contracts.contract import Contract
from burnish.scoring.contracts.holding import hold

COUNTS = {"required_tools": ["get_order"], "forbidden_tools": ["refund"], "max_model_requests": 2, "max_tokens": 54}
ON_THE_ANSWER = {"contains": ["has shipped"], "not_contains": ["sorry"]}
MESSAGES = ("gen_ai.input.messages", "gen_ai.output.messages", "pydantic_ai.all_messages")


def status(records, checks, **options):
    (run,) = read_traces([saved(records)], 1).sessions
    assert run.truncated
    contract = Contract(agent_id="orders", version=1, prompt="Where is order A1?", eval=checks)
    return hold(run, contract, Redactor(), **options).result.status


def cut(name, *keys):
    """As Tempo leaves an attribute that was longer than its limit."""
    document = captured(f"traces/{name}")[0]
    for pair in (pair for span in spans_of(document) for pair in span.get("attributes", []) if pair["key"] in keys):
        pair["value"]["stringValue"] = pair["value"]["stringValue"][:-2].ljust(2048)[:2048]
    return [document]


@pytest.mark.parametrize(
    ("name", "keys"),
    [("pydantic_ai_5", MESSAGES), ("adk_2", MESSAGES[:1]), ("adk_1", ["gcp.vertex.agent.llm_request"])],
)
def test_a_trace_with_cut_messages_and_a_whole_answer_passes_and_fails(name, keys):
    assert status(cut(name, *keys), COUNTS | ON_THE_ANSWER) == "passed"
    assert status(cut(name, *keys), {"contains": ["delivered"]}) == "failed"
    assert status(cut(name, *keys), {"required_tools": ["refund"]}) == "failed"


@pytest.mark.parametrize("name", ["adk_no_content", "pydantic_ai_no_content"])
def test_a_trace_with_no_text_passes_on_its_counts_alone(name):
    records = captured(f"traces/{name}")[:1]
    assert status(records, COUNTS) == "passed"
    assert status(records, {"max_tool_calls": 0}) == "failed"
    assert status(records, COUNTS | {"not_contains": ["sorry"]}) == "no_answer"


def test_a_cut_answer_proves_only_what_it_has():
    records = cut("pydantic_ai_5", "final_result")
    assert status(records, COUNTS) == "passed"
    assert status(records, {"not_contains": ["Order A1"]}) == "failed"
    assert [status(records, {key: ["sorry"]}) for key in ON_THE_ANSWER] == ["unverified"] * 2


def test_a_lost_span_is_noticed_without_the_text():
    spans = [span for span in spans_of(cut("pydantic_ai_5", *MESSAGES)[0]) if "execute_tool" not in span["name"]]
    assert status([otlp(spans, "pydantic-ai")], {"forbidden_tools": ["get_order"]}) == "unverified"


def test_rows_with_a_cut_result_pass_too():
    rows = [row for row in captured("plugin_versions/adk_2.17") if row["session_id"] == "tool_call"]
    rows = json.loads(json.dumps(rows).replace('"A1": "shipped"', '"A1": "ship...[TRUNCATED]"'))
    assert status(rows, COUNTS | ON_THE_ANSWER) == "passed"


def test_contains_takes_whole_words_and_not_contains_any_part():
    records = cut("pydantic_ai_5", *MESSAGES)
    assert [status(records, {key: ["hipped"]}) for key in ON_THE_ANSWER] == ["failed"] * 2
