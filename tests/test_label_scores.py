"""Labels for task, policy and the owner's scorers, as a person types them."""

import pytest

from burnish.core.session import Label, Session
from conftest import as_json, burnish, error_of
from judging import verdict_of

SCORER = """
def short(context):
    answer = context.session.turns[-1].answer
    return None if answer == "Hello." else len(answer) < 20
"""
SHORT, LONG = "It is done.", "It is done, and done very well."


def line(number, answer, label=None):
    return {"session_id": f"s{number}", "turns": [{"user": "Do it.", "answer": answer}], "label": label}


@pytest.mark.parametrize(
    ("label", "outcome"),
    [
        ({"task": True}, True),
        ({"task": "No "}, False),
        ({"task": True, "policy": False}, False),
        ({"task": True, "grounding": False}, False),
        ({"usefulness": "meaningful", "scorers": {"short": False}}, False),
        ({"policy": True, "grounding": True, "scorers": {"short": True}}, None),
    ],
)
def test_a_label_fails_on_any_score_and_passes_only_with_the_task(label, outcome):
    assert verdict_of(Session(**line(0, SHORT, label))).outcome is outcome


def test_an_old_label_is_written_as_it_was():
    assert Label(usefulness="partial").model_dump() == {"usefulness": "partial", "grounding": None}


@pytest.mark.parametrize("judge", ["rules", "none"])
def test_a_scorer_is_measured_against_its_labels_and_its_error_is_corrected(desk, judge):
    desk.write(f"brevity_{judge}.py", SCORER)
    desk.configure(scorers=[f"brevity_{judge}:short"], judge_model_id=judge)
    # The scorer passes every good answer, and a quarter of the bad ones.
    rows = [(SHORT, True)] * 20 + [(SHORT, False)] * 5 + [(LONG, False)] * 15
    labels = [line(n, answer, {"scorers": {"short": good}}) for n, (answer, good) in enumerate(rows)]
    desk.write_lines("labels.jsonl", [*labels, line(40, "Hello.", {"scorers": {"short": True, "gone": True}})])
    found = as_json("judge", "calibrate", "labels.jsonl")
    assert (found["scored"], found["unscored"], found["false_pass_rate"]) == (40, 1, 0.25)
    assert found["aspects"]["short"]["balanced_accuracy"] == 0.875
    assert "gave a score for: gone." in burnish("judge", "calibrate", "labels.jsonl").stdout

    desk.write_lines("labels.jsonl", labels)
    desk.write_lines("log.jsonl", [line(100 + n, SHORT if n < 70 else LONG) for n in range(100)])
    report = as_json("report", "log.jsonl", "--agent-config", "config.json", "--labels", "labels.jsonl")
    assert (report["quality"], report["corrected"]["quality"]) == (0.7, pytest.approx(0.6))


def test_the_rules_usefulness_stands_for_the_task(desk):
    rows = [
        line(0, SHORT, {"task": True}),
        line(1, "I don't know.", {"task": False}),
        line(2, SHORT, {"policy": False}),
    ]
    found = as_json("judge", "calibrate", desk.write_lines("labels.jsonl", rows), "--judge-model", "rules")
    assert found["confusion"] == {"true_passes": 1, "false_fails": 0, "false_passes": 1, "true_fails": 1}


def test_a_misspelt_score_is_named(desk):
    desk.write_lines("labels.jsonl", [line(0, SHORT, {"polcy": False})])
    assert "did you mean 'policy'" in error_of("judge", "calibrate", "labels.jsonl")
