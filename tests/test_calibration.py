import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from burnish.core.session import Session
from burnish.scoring.calibration import agreement, correction
from burnish.scoring.statistics import pass_rate
from burnish.scoring.verdict import Verdict

GOOD, INVENTED, REFUSED = "Meals are covered up to $75.", "Meals are covered up to $90.", "I don't know."
MISLEADING = "Meals are not covered up to $75."


def line(name, answer, label=None):
    calls = [{"name": "lookup", "result": GOOD}]
    return {"session_id": name, "turns": [{"user": "Meals?", "answer": answer, "tool_calls": calls}], "label": label}


def write(path, *groups):
    rows = [(answer, label) for count, answer, label in groups for _ in range(count)]
    path.write_text("".join(json.dumps(line(f"{path.stem}{n}", *row)) + "\n" for n, row in enumerate(rows)))
    return str(path)


@pytest.fixture
def labels(tmp_path):
    """The rules pass every good answer, and a quarter of the bad ones."""
    grounded, ungrounded = {"grounding": "grounded"}, {"grounding": "Ungrounded "}
    return write(
        tmp_path / "labels.jsonl", (20, GOOD, grounded), (15, INVENTED, ungrounded), (5, MISLEADING, ungrounded)
    )


@pytest.fixture
def run(tmp_path, monkeypatch):
    from typer.testing import CliRunner

    from burnish.cli.app import app

    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, list(arguments))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=30))
def test_the_figures_are_scikit_learns_and_lie_in_their_intervals(outcomes):
    outcomes = [*outcomes, (True, True), (False, True)]
    found = agreement([*outcomes, (True, None)])
    assert found.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(*zip(*outcomes, strict=True)))
    assert found.kappa == pytest.approx(metrics.cohen_kappa_score(*zip(*outcomes, strict=True)))
    assert (found.scored, found.unscored) == (len(outcomes), 1)
    assert all(low <= getattr(found, name) <= high and low < high for name, (low, high) in found.intervals.items())


def test_labels_of_one_kind_give_no_balanced_accuracy():
    found = agreement([(True, True)] * 5)
    assert (found.balanced_accuracy, found.kappa, found.false_pass_rate, found.false_fail_rate) == (None, None, None, 0)


def corrected(judged, truths, said):
    names = {True: "grounded", False: "ungrounded"}
    sessions = [Session(session_id="s", turns=[], label={"grounding": names[truth]}) for truth in truths]
    verdicts = [Verdict(usefulness="meaningful", grounding=names[passed], reason="") for passed in said]
    return correction(pass_rate(judged), sessions, verdicts)


def test_the_corrected_interval_holds_the_true_quality_where_the_judges_own_does_not():
    random = np.random.default_rng(0)

    def sample(size):
        truths = random.random(size) < 0.4
        return truths.tolist(), (random.random(size) < np.where(truths, 0.95, 0.35)).tolist()

    held = {"judge": 0, "corrected": 0}
    for _ in range(40):
        judged = sample(400)[1]
        for name, rate in (("judge", pass_rate(judged)), ("corrected", corrected(judged, *sample(80)))):
            held[name] += rate.interval[0] <= 0.4 <= rate.interval[1]
    assert held["judge"] == 0
    assert held["corrected"] >= 36


@pytest.mark.parametrize(
    ("judged", "truths", "said", "reason"),
    [
        ([True] * 9, [True, False] * 20, [True, True, False, False] * 10, "better than chance"),
        ([True] * 9, [True, False] * 20, [False, True] * 20, "better than chance"),
        ([True] * 9, [True] * 9, [True] * 9, "both passes and failures"),
        ([None], [True, False] * 20, [True, False] * 20, "No session was scored"),
        ([False] * 500, [True, False] * 100, [True, True, True, False] * 50, "cannot explain"),
    ],
)
def test_no_correction_without_grounds(judged, truths, said, reason):
    found = corrected(judged, truths, said)
    assert (found.quality, found.interval) == (None, None)
    assert reason in found.reason


def test_calibrate_needs_no_config(run, labels):
    found = json.loads(run("judge", "calibrate", labels, "--json").stdout)
    assert [found[key] for key in ("balanced_accuracy", "kappa", "false_pass_rate", "unscored")] == [
        0.875,
        0.75,
        0.25,
        0,
    ]
    assert "People failed 20, of which the judge passed 5." in run("judge", "calibrate", labels).stdout


def test_a_label_counts_only_for_the_aspects_that_it_has(run, tmp_path):
    file = write(
        tmp_path / "mixed.jsonl",
        (1, INVENTED, {"usefulness": "meaningful"}),
        (1, REFUSED, {"grounding": "grounded"}),
        (1, REFUSED, {"grounding": "grounded", "usefulness": "partial"}),
        (2, GOOD, None),
    )
    found = json.loads(run("judge", "calibrate", file, "--json").stdout)
    assert (found["balanced_accuracy"], found["scored"], found["unlabelled"]) == (1, 3, 2)
    assert [each["scored"] for each in found["aspects"].values()] == [2, 2]


def test_a_file_with_no_labels_is_refused(run, tmp_path):
    result = run("judge", "calibrate", write(tmp_path / "plain.jsonl", (1, GOOD, None)))
    assert result.exit_code == 2
    assert "plain.jsonl: no session has a label" in result.stderr


def test_a_report_corrects_for_the_judges_error(run, labels, tmp_path):
    logs = write(tmp_path / "logs.jsonl", (14, GOOD, None), (6, INVENTED, None))
    found = json.loads(run("report", logs, "--labels", labels, "--json").stdout)
    assert (found["sessions"], found["faults_found"], found["quality"]) == (20, 6, None)
    assert found["corrected"]["quality"] == pytest.approx((0.7 - 0.25) / 0.75)
    assert [(cluster["cause"], cluster["size"]) for cluster in found["clusters"]] == [("prompt", 6)]
    assert json.loads(run("report", logs, "--json").stdout)["corrected"] is None


def test_labels_on_the_reported_sessions_count_once(run, labels):
    for more in ([], ["--labels", labels]):
        assert "on 40 labels for grounding: 50%" in run("report", labels, *more).stdout


def test_a_report_holds_no_personal_detail(run, tmp_path):
    logs = write(tmp_path / "logs.jsonl", (1, "Meals are covered by meals@example.org.", None))
    output = run("report", logs, "--json").stdout
    assert "has the detail [EMAIL_" in output
    assert "example.org" not in output


def test_nothing_scored_is_no_data_and_fails_any_threshold(run, tmp_path):
    (tmp_path / "cut.jsonl").write_text(json.dumps(line("s", GOOD) | {"truncated": True}))
    result = run("report", "cut.jsonl", "--fail-under", "0")
    assert result.exit_code == 1
    assert "no data" in result.stdout
