"""What every scenario must end with, whatever went wrong on the way."""

import json
import time

from burnish.serving import REFRESH_SECONDS
from rehearsal.access import assert_within_grants


def assert_one_release(cloud):
    """Returns the cycle's id."""
    results = [result for result in cloud.workflows.results if result["outcome"] not in ("skipped", "evaluated")]
    assert len(results) == 1, cloud.story()
    (result,) = results
    cycle_id = result["cycle_id"]
    assert (result["outcome"], result["version_before"], result["version_after"]) == ("promoted", 1, 2), result
    assert result["report"] == f"gs://{cloud.bucket.name}/cycles/{cycle_id}/"
    assert f"cycles/{cycle_id}/result.json" in cloud.objects()

    versions = [cloud.record(name) for name in sorted(cloud.objects("prompts/versions/"))]
    assert [version["version"] for version in versions] == [1, 2]
    assert [move["version"] for move in cloud.record("prompts/history.json")["entries"]] == [1, 2]
    assert versions[1]["text"] == cloud.record(f"cycles/{cycle_id}/optimizer.json")["finalist"] != versions[0]["text"]
    assert cloud.vertex.prompt.version_texts == [version["text"] for version in versions]
    assert cloud.vertex.prompt.text == versions[1]["text"]
    announced = {data for topic, _, data in cloud.messages if topic == cloud.topic("prompt-released")}
    assert list(map(json.loads, announced)) == [{"format": 1, "cycle_id": cycle_id, "version": 2}]

    (golden,) = map(cloud.record, cloud.objects("golden/"))
    assert {case["role"] for case in golden["cases"]} == {"dev", "holdout"}

    verdicts = cloud.rows("verdicts")
    assert sorted(row["session_id"] for row in verdicts) == sorted(answer["session_id"] for answer in cloud.answers)
    assert {(row["cycle_id"], row["prompt_version"]) for row in verdicts} == {(cycle_id, "1")}
    row = cycle_row(cloud, cycle_id)
    assert (row["outcome"], row["version_after"], row["sessions"]) == ("promoted", 2, len(verdicts))
    assert row["quality_after"] > row["quality_before"]
    assert row["quality_live"] is None
    return cycle_id


def serve_the_release(cloud, questions):
    """The agent that has run since before the cycle answers with the new version."""
    time.sleep(REFRESH_SECONDS)
    answers = cloud.ask(questions)
    assert {answer["version"] for answer in answers} == {2}
    assert len({event["pid"] for event in cloud.agent.events()}) == 1
    return answers


def assert_measured(cloud, cycle_id, sessions):
    """Returns the quality that was measured."""
    measured = cloud.record(f"cycles/{cycle_id}/live_measure.json")
    assert (measured["version"], measured["after"]["sessions"]) == (2, sessions)
    row = cycle_row(cloud, cycle_id)
    assert row["outcome"] == "promoted"
    assert row["quality_live"] == measured["after"]["quality"]
    return row["quality_live"]


def assert_clean(cloud):
    assert cloud.resources.dead_letters() == []
    assert cloud.record("schedule/lease.json")["state"] == "finished"
    crashes = [name for name, function in cloud.functions.items() if "Traceback" in function.output]
    assert crashes == [], cloud.story()
    assert {name for reply in cloud.functions["watch-volume"].events("reply") for name in reply["heavy"]} == set()
    assert_within_grants(cloud)


def cycle_row(cloud, cycle_id):
    (row,) = [row for row in cloud.rows("cycles") if row["cycle_id"] == cycle_id]
    return row
