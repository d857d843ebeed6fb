"""What a cycle does with causes, frustration, stale cases and private values."""

import json

from cycles import from_logs, stage

import scripted
from conftest import as_json
from scripted import ARTICLES, REFUSAL, questions


def test_failures_in_which_a_tool_was_down_go_to_people_and_not_to_the_teacher(desk, world):
    broken = {"name": "search_kb", "args": {"topic": "badge"}, "error": "timed out"}
    result = from_logs(
        desk,
        [
            *([{"user": asked, "answer": REFUSAL}] for asked in questions(24, ["printer"])),
            *([{"user": asked, "answer": REFUSAL, "tool_calls": [broken]}] for asked in questions(8, ["badge"])),
        ],
    )
    sizes = {}
    for cluster in result["clusters"]:
        sizes[cluster["cause"]] = sizes.get(cluster["cause"], 0) + cluster["size"]
    assert sizes == {"prompt": 24, "tool_error": 8}
    taught = stage(result, "teacher")["lessons"]
    assert taught
    assert all("printer" in lesson["case"]["question"] for lesson in taught)


def test_an_answer_that_frustrated_users_reaches_the_optimizer_though_the_judge_passes_it(desk, world):
    desk.use_agent(
        """
import scripted
def reply(prompt, question, result):
    return scripted.helpdesk_reply(prompt, question, result) if "tool" in prompt else scripted.say("It depends.")
def create_agent(prompt):
    return scripted.create_agent(prompt).clone(update={"model": scripted.Scripted(script=reply)})
"""
    )
    desk.configure(optimizer="rewrite", optimizer_max_iterations=1, quality_threshold=1)
    upset = {"user": "No, that's wrong. This is useless.", "answer": "Sorry."}
    sessions = [[{"user": asked, "answer": "It depends."}, upset] for asked in questions(16)]
    from_logs(desk, [*sessions, [{"user": "Is there a canteen?", "answer": REFUSAL}]])

    (request,) = [each for each in world.requests[::-1] if each.config.response_schema][:1]
    failures = json.loads(request.contents[0].parts[0].text.partition("\n\nYour last")[0])["failures"]
    assert "correcting" in failures[0]["signs_of_the_users_frustration"]


def test_a_case_whose_tool_result_changed_is_taught_again(desk, monkeypatch):
    def references():
        return {case["reference"] for case in as_json("golden", "list")["cases"] if case["role"] == "dev"}

    desk.cycle(questions(24))
    assert (old := ARTICLES["printer"]) in references()

    monkeypatch.setitem(scripted.ARTICLES, "printer", "The printer is on floor 9.")
    assert desk.cycle(questions(4))["outcome"] == "good_enough"
    assert "The printer is on floor 9." in references()
    assert old not in references()


def test_no_file_of_a_cycle_holds_a_private_value(desk):
    asked = [f"{each} I am pat{n}@example.com, on +1 415 555 2671." for n, each in enumerate(questions(24))]
    assert desk.cycle(asked)["outcome"] == "promoted"

    written = [path for name in (".burnish", "reports") for path in (desk.folder / name).rglob("*") if path.is_file()]
    text = "".join(path.read_text() for path in written)
    assert "[EMAIL_" in text
    assert "@example.com" not in text
    assert "555 2671" not in text


def test_no_cycle_starts_while_a_candidate_awaits_approval(desk, world):
    desk.configure(promotion="approve")
    result = desk.cycle(questions(24))
    assert (result["outcome"], result["version_after"], result["candidate_version"]) == ("awaiting_approval", 1, 2)

    world.requests.clear()
    assert (desk.cycle(questions(24))["outcome"], world.requests) == ("awaiting_approval", [])
    as_json("prompt", "approve")
    assert as_json("prompt", "show")["version"] == 2


def test_a_teacher_that_balks_at_a_placeholder_has_found_no_knowledge_gap(desk):
    desk.use_agent(
        """
import scripted
def reply(prompt, question, result):
    return scripted.say(scripted.REFUSAL)
def create_agent(prompt):
    return scripted.create_agent(prompt).clone(update={"model": scripted.Scripted(script=reply)})
"""
    )
    asked = [*questions(8, ["roof"]), *(f"{each} I am pat@example.com." for each in questions(8))]
    gaps = from_logs(desk, [[{"user": each, "answer": REFUSAL}] for each in asked])["knowledge_gaps"]
    assert gaps
    assert all("roof" in gap for gap in gaps)


def test_a_private_value_in_a_written_recording_does_not_make_the_case_stale(desk, monkeypatch):
    monkeypatch.setitem(scripted.ARTICLES, "badge", "Write to badges@example.com.")
    call = {"name": "search_kb", "args": {"topic": "badge"}, "result": {"article": ARTICLES["badge"]}}
    desk.use_cases([{"question": "Who makes a badge?", "reference": "Security.", "recorded_calls": [call]}])
    desk.cycle(questions(4, ["vpn"]))
    assert as_json("golden", "list")["cases"][0]["reference"] == "Security."
