"""Harm is not traded against gain, and doing nothing never wins."""

import pytest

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
