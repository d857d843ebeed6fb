import asyncio
import json
from pathlib import Path

import pytest

import burnish
from burnish.core.files import shipped
from conftest import as_json, error_of
from conftest import burnish as command
from scripted import FLAWED, GOOD, cases

SAMPLES = shipped("samples")


def test_every_export_loads_and_no_other_name_does():
    assert all(getattr(burnish, name).__name__ == name for name in burnish.__all__)
    assert not hasattr(burnish, "run_everything")


def test_a_report_is_the_commands_json_also_inside_an_event_loop():
    async def notebook():
        return burnish.run_report(SAMPLES, explained=shipped("eval") / "sample" / "explained.json", is_sample=True)

    assert asyncio.run(notebook()).model_dump(mode="json") == as_json("report", "--sample")


def test_the_samples_say_what_they_are_and_ignore_the_project(desk):
    desk.configure(judge_model_id="no-such-model")
    result = command("report", "--sample", "--json", "--html", "sample.html")
    report = json.loads(result.stdout)
    assert "They are made up" in result.stderr
    assert all(verdict["session_id"].startswith("sample-") for verdict in report["verdicts"])
    assert {cluster["cause"] for cluster in report["clusters"]} == {"prompt", "missing_knowledge", "tool_error"}
    page = Path(report["page"]).read_text()
    assert "sample_bookshop" in page and "They are made up" in page
    # The saved explanation must still be of these logs.
    assert [each["sessions"] for each in report["problems"] if each["sentence"]] == [11, 9]
    assert page.count('<mark id="sentence-') == 2
    assert "or --sample" in error_of("report")
    assert "or --sample" in error_of("report", "logs", "--sample")


@pytest.mark.parametrize("has_config", [True, False])
def test_labels_from_review_are_used_unasked_except_on_the_samples(has_config, request):
    if has_config:
        request.getfixturevalue("desk")
    assert "burnish review" in error_of("judge", "calibrate")
    labelled = {"session_id": "s", "turns": [{"user": "Hi", "answer": "Hello."}], "label": {"usefulness": "meaningful"}}
    Path(".burnish").mkdir(exist_ok=True)
    Path(".burnish/labels.jsonl").write_text(json.dumps(labelled))
    assert as_json("judge", "calibrate")["scored"] == 1
    assert as_json("report", SAMPLES, "--limit", 2)["corrected"]["labelled"] == 1
    assert as_json("report", "--sample", "--limit", 2)["corrected"] is None


def test_a_gate_that_says_no_is_a_result_and_one_that_publishes_gives_the_version(desk):
    desk.use_cases(cases(4, "pinned"))
    refused = burnish.run_gate(desk.write("bad.txt", f"{FLAWED}Be brief."), no_worse=True, publish=True)
    assert (refused.passed, refused.outcome, refused.published_version) == (False, "blocked", None)
    assert burnish.run_gate(desk.write("good.txt", GOOD), no_worse=True, publish=True).published_version == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: burnish.run_report([]), "at least one source"),
        (lambda: burnish.run_report(SAMPLES, limit=0), "limit is 0"),
        (lambda: burnish.run_report(SAMPLES, html="logs.jsonl"), "must end in .html"),
        (lambda: burnish.run_cycle(traffic_count=0), "traffic_count is 0"),
        (lambda: burnish.run_cycle(traffic="asked.txt", sources="logs"), "not both"),
        (lambda: burnish.run_gate("prompt.txt", against="prompt.txt", publish=True), "not both"),
        (lambda: burnish.run_gate("prompt.txt", against="absent.txt"), "absent.txt: No such file"),
    ],
)
def test_bad_arguments_raise_one_kind_of_error(desk, call, message):
    with pytest.raises(burnish.BurnishError, match=message):
        call()
