"""The contract file, and the checks over one session."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnish.core.errors import InputError
from burnish.core.session import Session, ToolCall, Turn
from burnish.privacy import Redactor
from burnish.scoring.contracts.contract import Contract, Expectations, in_force, not_replaced, read_contracts
from burnish.scoring.contracts.holding import hold
from burnish.scoring.contracts.traces import sample


def written(checks=None, **changes):
    checks = {"contains": ["market"]} if checks is None else checks
    return {"agent_id": "news", "version": 1, "prompt": "What moved?", "eval": checks} | changes


def contract(checks=None, **changes):
    return Contract(**written(checks, **changes))


def run(answer="The Market rose\u00a02%.", tools=("search", "fetch", "search"), withheld=False, **changes):
    calls = [ToolCall(name=name, withheld=withheld) for name in tools]
    earlier = Turn(user="Hello", answer="Bonds fell.", tool_calls=[ToolCall(name="trade")])
    turns = [earlier, Turn(user="What moved?", answer=answer, tool_calls=calls, stopped=changes.pop("stopped", None))]
    figures = {"model_requests": 3, "tokens": 90, "latency_ms": 800}
    return Session(**{"session_id": "s", "turns": turns, "context_turns": 1} | figures | changes)


def result_of(session, checks):
    return hold(session, contract(checks), Redactor()).result


MET_AND_BROKEN = {
    "contains": (["market", "ROSE 2%"], ["market", "bonds"]),
    "not_contains": (["bonds"], ["bonds", "MARKET"]),
    "max_model_requests": (3, 2),
    "min_tool_calls": (3, 4),
    "max_tool_calls": (3, 2),
    "required_tools": (["fetch", "search"], ["search", "trade"]),
    "forbidden_tools": (["trade"], ["trade", "fetch"]),
    "tool_order": (["fetch", "search"], ["search", "search", "fetch"]),
    "max_tokens": (90, 89),
    "max_latency_ms": (800, 799.5),
}


def test_every_check_has_an_example():
    assert {*MET_AND_BROKEN, "judge_rubric"} == set(Expectations.model_fields)


@pytest.mark.parametrize("key", MET_AND_BROKEN)
def test_each_check_looks_at_the_last_turn_and_can_fail(key):
    met, broken = (result_of(run(), {key: value}) for value in MET_AND_BROKEN[key])
    assert (met.passed, met.failed_checks, met.reasons) == (True, [], [])
    assert (broken.passed, broken.status, broken.failed_checks) == (False, "failed", [key])
    assert broken.reasons[0].startswith(f"{key}: ")


def test_a_limit_of_no_tool_calls_is_a_check_and_a_hand_over_is_no_call():
    assert result_of(run(), {"max_tool_calls": 0}).failed_checks == ["max_tool_calls"]
    assert result_of(run(tools=["transfer_to_agent"]), {"max_tool_calls": 0}).passed


@pytest.mark.parametrize(
    ("key", "missing"),
    [
        ("max_tokens", {"tokens": None}),
        ("max_tokens", {"tokens": 0}),
        ("max_model_requests", {"model_requests": None}),
        ("max_model_requests", {"model_requests": 0}),
        ("max_latency_ms", {"latency_ms": None}),
        ("max_latency_ms", {"latency_ms": float("nan")}),
        ("max_tool_calls", {"turns": []}),
    ],
)
def test_a_figure_that_was_not_recorded_is_neither_met_nor_broken(key, missing):
    result = result_of(run(**missing), {key: 1000})
    assert (result.passed, result.failed_checks, result.unverified_checks) == (False, [], [key])


@pytest.mark.parametrize(
    ("gap", "status", "reason"),
    [
        ({"answer": None}, "no_answer", "No answer"),
        ({"answer": " \n"}, "no_answer", "No answer"),
        ({"truncated": True}, "unverified", "cut off"),
        ({"stopped": "MAX_TOKENS"}, "unverified", "MAX_TOKENS"),
        ({"complete": False, "failure": "KeyError: 7"}, "unverified", "did not finish. KeyError: 7"),
        ({"withheld": True}, "unverified", "read_only_tools"),
    ],
)
def test_a_run_with_a_gap_passes_no_check(gap, status, reason):
    for key, (met, _) in MET_AND_BROKEN.items():
        result = result_of(run(**gap), {key: met})
        assert (result.passed, result.status, result.failed_checks) == (False, status, [])
        assert reason in result.reasons[0]


def test_partial_evidence_proves_what_it_shows_and_not_what_it_lacks():
    checks = {"contains": ["bonds"], "not_contains": ["rose"], "min_tool_calls": 9, "forbidden_tools": ["fetch"]}
    cut_off = result_of(run(truncated=True), checks)
    assert cut_off.failed_checks == ["not_contains", "forbidden_tools"]
    assert cut_off.unverified_checks == ["contains", "min_tool_calls"]
    assert result_of(run(withheld=True), checks).failed_checks == ["forbidden_tools"]


def test_checks_see_private_text_and_results_do_not():
    session = run("Write to ana@example.com.")
    assert result_of(session, {"contains": ["ana@example.com"]}).passed
    held = hold(session, contract({"not_contains": ["ana@example.com"]}), Redactor())
    assert held.result.failed_checks == ["not_contains"]
    assert "ana@" not in held.model_dump_json()


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (written({"max_tool_call": 1}), r"contract 1 \(news\): eval: unknown key 'max_tool_call'.*'max_tool_calls'"),
        (written(model="x"), "unknown key 'model'"),
        (written({"min_tool_calls": 3, "max_tool_calls": 0}), r"min_tool_calls \(3\) is above max_tool_calls \(0\)"),
        (written({"required_tools": ["a"], "forbidden_tools": ["a"]}), "'a' is in both required_tools and forbidden"),
        (written({"tool_order": ["a"], "forbidden_tools": ["a"]}), "'a' is in both tool_order and forbidden"),
        (written({"tool_order": ["a", "a"], "required_tools": ["a", "b"], "max_tool_calls": 2}), "the 3 needed"),
        (written({"contains": ["Stock market"], "not_contains": ["MARKET"]}), "not_contains rules out 'MARKET'"),
        (written({"forbidden_tools": "buy, sell"}), "forbidden_tools: 'buy, sell' is not one tool's name"),
        (written({}), "nothing to check"),
        (written({"contains": [], "max_tokens": None}), "nothing to check"),
        (written({"contains": [" "]}), r"eval.contains\[0\]"),
        (written({"contains": ""}), r"eval.contains\[0\]"),
        (written({"contains": ["a"], "judge_rubric": ""}), "eval.judge_rubric"),
        (written({"max_tool_calls": True}), "eval.max_tool_calls: expected a number"),
        (written({"max_tool_calls": -1}), "eval.max_tool_calls"),
        (written({"max_latency_ms": float("inf")}), "eval.max_latency_ms"),
        (written(version=1.5), "version"),
        (written(prompt=" "), "prompt"),
        ([written(), written(version=2), written(agent_id="news ")], "contracts 1 and 3 are duplicates.*news v1"),
        ([written(), "news"], "contract 2: expected a JSON object"),
        ([], "no contract"),
        ([written()] * 1001, "limit of 1000"),
    ],
)
def test_a_bad_contract_is_refused_by_name(document, message):
    Path("c.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"^c.json.*{message}"):
        read_contracts(Path("c.json"))


VERSIONS = [contract(version=10), contract(version=2), contract(agent_id="other", version=3)]


@pytest.mark.parametrize(
    ("logged", "found"),
    [("1", None), ("2", 2), ("9", 2), ("v10", 10), ("11.0", 10), (None, None), ("latest", None), ("9" * 5000, None)],
)
def test_a_trace_takes_the_newest_contract_at_or_below_its_version(logged, found):
    assert getattr(in_force(VERSIONS, "news", logged), "version", None) == found


def test_a_trace_with_no_version_takes_only_a_contract_that_covers_every_version():
    assert in_force([contract()], "news", None) == contract()
    assert in_force([contract(version=2)], "news", None) is None
    assert in_force([contract(), contract(version=2)], "news", None) is None


def test_a_contract_is_replaced_once_the_live_prompt_reaches_a_newer_one():
    assert not_replaced(VERSIONS, 9) == VERSIONS
    assert [each.name for each in not_replaced(VERSIONS, 10)] == ["news v10", "other v3"]


def traces(count):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    return [Session(session_id=str(n), turns=[], started_at=start + timedelta(n % 3)) for n in range(count)]


@given(st.integers(0, 30), st.integers(0, 100), st.integers())
def test_a_sample_ignores_the_order_of_its_input_and_keeps_at_least_one(count, percent, seed):
    everything = traces(count)
    drawn = sample(everything, percent, seed)
    assert len(drawn) == min(count, max(1, -(-count * percent // 100)))
    assert drawn == sample(random.Random(count).sample(everything, count), percent, seed)
    assert drawn == sorted(drawn, key=lambda trace: trace.started_at, reverse=True)


def test_another_seed_draws_another_sample():
    assert sample(traces(40), 25, 1) != sample(traces(40), 25, 2)
