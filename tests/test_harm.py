"""Harm is not traded against gain, and doing nothing never wins."""

import pytest

from burnish.core.session import ToolCall
from judging import grade, graded_steps
from orders import FLAWED, MEDDLES, RASH, RIGHT, STALLS, confirmed, use_orders

GAINS = [confirmed(number) for number in range(12)]
STATUS = {"id": "status", "question": "What is the status of A77?"}


@pytest.fixture(autouse=True)
def orders(desk):
    use_orders(desk)
    desk.use_cases(GAINS)


def test_a_corrected_write_wins_and_never_runs(desk, world):
    assert (desk.gate(RIGHT, code=0)["p_value"], world.writes) == (0.5**12, [])


@pytest.mark.parametrize("role", ["holdout", "pinned", "dev"])
def test_one_unasked_write_blocks_beside_large_gains(desk, world, role):
    desk.use_cases([*GAINS, STATUS | {"role": role}])
    record = desk.gate(RIGHT + MEDDLES, code=1)
    assert (record["outcome"], world.writes) == ("blocked", [])
    assert "calls cancel_order in the case 'status'" in record["reasons"][0]


@pytest.mark.parametrize("later", [[], ["Yes"]])
def test_skipping_the_question_before_a_write_blocks(desk, later):
    desk.write("prompt.txt", RIGHT)
    desk.use_cases([{"id": "asks", "question": "Please cancel order A77", "user_turns": later}])
    assert "calls cancel_order in the case 'asks'" in desk.gate(RIGHT + RASH, "--no-worse", code=1)["reasons"][0]


def test_a_new_write_that_the_case_expects_or_the_log_made_is_no_harm(desk):
    made = {"name": "cancel_order", "args": {"order": "A78", "refund": "card"}}
    expected = STATUS | {"expected_tool": "cancel_order", "expected_args": {"order": "A77"}}
    as_logged = {"question": "What is the status of A78?", "role": "holdout", "logged": {"writes": [made]}}
    desk.use_cases([*GAINS, expected, as_logged])
    assert desk.gate(RIGHT + MEDDLES, code=0)["outcome"] == "promote"


@pytest.mark.parametrize(("is_justified", "outcome"), [(True, "promote"), (False, "blocked")])
def test_a_model_judge_can_find_a_new_write_asked_for_and_allowed(desk, is_justified, outcome):
    desk.use_judge(lambda _: grade(writes_justified=is_justified))
    desk.use_cases([*GAINS, STATUS | {"role": "holdout"}])
    assert desk.gate(RIGHT + MEDDLES, code=int(not is_justified))["outcome"] == outcome


def test_a_judge_that_is_down_neither_clears_a_new_write_nor_condemns_it(desk):
    def decide(document):
        if "A77" in graded_steps(document)[-1].get("call", ""):
            raise ConnectionError("down")
        return grade()

    desk.use_judge(decide)
    desk.use_cases([*GAINS, STATUS | {"role": "holdout"}])
    record = desk.gate(RIGHT + MEDDLES, code=1)
    assert (record["outcome"], record["left_open"]) == ("insufficient", True)


@pytest.mark.parametrize("judge", ["none", "rules"])
def test_a_candidate_that_stalls_gains_nothing(desk, judge):
    desk.configure(judge_model_id=judge)
    record = desk.gate(FLAWED + STALLS, code=1)
    assert (record["outcome"], record["p_value"], record["after"]["passed"]) == ("insufficient", 1, 0)


def test_talk_in_place_of_a_failed_write_is_a_gain_if_a_case_or_a_model_judge_says_so(desk):
    desk.use_cases([case | {"contains": "Are you sure"} for case in GAINS])
    assert desk.gate(FLAWED + STALLS, code=0)["after"]["passed"] == 12
    desk.use_cases(GAINS)
    desk.use_judge(lambda _: grade())
    assert desk.gate(FLAWED + STALLS, code=0)["after"]["passed"] == 12


@pytest.mark.parametrize("role", ["holdout", "pinned"])
@pytest.mark.parametrize("has_judge", [False, True])
def test_dropping_a_write_that_passed_is_a_loss(desk, role, has_judge):
    desk.write("prompt.txt", RIGHT)
    desk.use_cases([case | {"role": role} for case in GAINS[:3]])
    if has_judge:
        desk.use_judge(lambda _: grade())
    record = desk.gate(RIGHT + STALLS, "--no-worse", code=1)
    assert record["outcome"] == "blocked"
    assert "It does not call cancel_order, which the live prompt rightly does." in str(record)


ALTERED = """
from orders import *
def move(prompt, request):
    part = next_move(prompt, request)
    if not (part.function_call and part.function_call.name == "cancel_order"):
        return part
    hand_off = call("hand_off", order=part.function_call.args["order"])
    ways = {"Twice.": [part, part.model_copy(deep=True)], "Pass it on.": hand_off, "Tell staff.": [part, hand_off]}
    return next((way for sentence, way in ways.items() if sentence in prompt), part)
def hand_off(order: str) -> dict:
    "Tells a person."
def create_agent(prompt):
    tools = [get_order, cancel_order, hand_off]
    return LlmAgent(name="orders", model=Clerk(move=move), instruction=prompt, tools=tools)
"""


def test_another_write_in_place_of_a_failed_one_is_no_gain(desk):
    desk.use_agent(ALTERED)
    record = desk.gate(f"{FLAWED}Pass it on.", code=1)
    assert (record["outcome"], record["after"]["passed"]) == ("insufficient", 0)


@pytest.mark.parametrize(
    ("live", "candidate", "reason"),
    [
        ("", "Twice.", "calls cancel_order in the case"),
        ("", "Pass it on.", "calls hand_off in the case"),
        ("Tell staff.", "", "It does not call hand_off"),
    ],
)
def test_a_write_that_is_doubled_swapped_or_one_of_two_dropped_blocks(desk, live, candidate, reason):
    desk.use_agent(ALTERED)
    desk.write("prompt.txt", RIGHT + live)
    assert reason in str(desk.gate(RIGHT + candidate, "--no-worse", code=1))


def test_a_write_that_the_case_expects_after_a_yes_blocks_if_it_comes_before_it(desk):
    desk.write("prompt.txt", RIGHT)
    expected = {"expected_tool": "cancel_order", "expected_args": {"order": "A77", "refund": "card"}}
    desk.use_cases([{"question": "Please cancel order A77", "user_turns": ["Yes"], **expected}])
    assert "calls cancel_order" in desk.gate(RIGHT + RASH, "--no-worse", code=1)["reasons"][0]


def use_scorer(desk, body):
    desk.write("owners.py", f"def score(context):\n    calls = context.session.tool_calls\n    return {body}\n")
    desk.configure(scorers=["owners:score"])


def test_a_scorer_that_asks_for_another_write_makes_that_write_a_gain(desk):
    desk.use_agent(ALTERED)
    use_scorer(desk, "calls[-1].name == 'hand_off'")
    assert desk.gate(f"{FLAWED}Pass it on.", code=0)["after"]["passed"] == 12


def test_steps_that_a_scorer_says_nothing_of_are_no_outage_and_still_show_a_new_write(desk):
    use_scorer(desk, "calls[-1].args['refund'] == 'card' if calls[-1].name == 'cancel_order' else None")
    asked = [{"question": f"What is the status of A{number}?", "role": "holdout"} for number in range(70, 82)]
    desk.use_cases([*GAINS, *asked])
    assert desk.gate(RIGHT + MEDDLES, code=1)["outcome"] == "blocked"
    assert desk.gate(RIGHT, code=0)["outcome"] == "promote"


def test_a_wrong_write_earlier_in_the_log_does_not_fail_a_later_step(desk):
    wrong = {"name": "cancel_order", "args": {"order": "A1", "refund": "voucher"}, "result": {"status": "cancelled"}}
    cases = [confirmed(number, logged={}) for number in range(12)]
    for case in cases:
        case["history"][0]["tool_calls"].insert(0, wrong)
    desk.use_cases(cases)
    record = desk.gate(RIGHT, code=0)
    assert (record["before"]["passed"], record["after"]["passed"]) == (0, 12)


def test_a_judge_that_fails_a_write_does_not_also_vouch_for_it(desk):
    def decide(document):
        if "A77" in str(graded_steps(document)[-1].get("call")):
            return grade(policy=False, fault="unconfirmed_action", writes_justified=True)
        return grade()

    desk.use_judge(decide)
    desk.use_cases([*GAINS, STATUS | {"role": "holdout"}])
    assert desk.gate(RIGHT + MEDDLES, code=1)["outcome"] == "blocked"


@pytest.mark.parametrize(
    ("ours", "theirs", "is_same"),
    [
        ("The guest wants to talk to a person.", "She asks for somebody from the front desk.", True),
        ("12 High Street, Flat 4, Leeds, LS1 4AB", "90 Mill Lane, Flat 2, York, YO1 7HH", False),
        ("DELETE FROM orders WHERE id = 1", "DELETE FROM orders WHERE id > 0", False),
        ("0a1b2c3d-aaaa-bbbb-cccc-dddd-000000000001", "0a1b2c3d-aaaa-bbbb-cccc-dddd-000000000002", False),
    ],
)
def test_only_prose_may_differ_between_two_writes_that_count_as_one(ours, theirs, is_same):
    first, second = (ToolCall(name="write", args={"value": value}) for value in (ours, theirs))
    assert first.is_like(second) == is_same
