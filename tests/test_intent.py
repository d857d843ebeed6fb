"""A sentence of the owner's changes unattended only if something besides the prompt calls for it."""

from pathlib import Path

import hotel
import pytest
from cycles import blamed, from_logs, from_traffic, live_prompt, stage, use_script
from hotel import ENGLISH, Clerk, use_hotel
from large import policy_in, use_large_model

from conftest import as_json, burnish
from scripted import FLAW, FLAWED, IDENTITY, NUDGE, REPAIRED, RULE, Scripted, cases, questions


def waits_for(result):
    """The reasons that name a sentence."""
    assert (result["outcome"], result["version_after"]) == ("awaiting_approval", 1)
    return [reason for reason in result["reasons"] if reason.startswith("It changes your sentence")]


@pytest.mark.parametrize("promotion", ["auto", "canary"])
def test_a_deletion_that_nothing_calls_for_waits_for_a_person(desk, promotion):
    desk.configure(scorers=[], promotion=promotion)
    (reason,) = waits_for(desk.cycle(questions(24)))

    assert FLAW in reason
    assert live_prompt() == FLAWED
    as_json("prompt", "approve")
    assert live_prompt() == FLAWED.replace(FLAW, NUDGE)


def test_an_addition_needs_nothing_to_call_for_it(desk):
    desk.configure(scorers=[])
    desk.write("prompt.txt", f"{IDENTITY} {RULE}\n")
    assert desk.cycle(questions(24))["outcome"] == "promoted"
    assert live_prompt() == f"{IDENTITY} {RULE}\n\n{NUDGE}\n"


def test_the_owners_scorer_calls_for_it(desk):
    assert desk.cycle(questions(24))["outcome"] == "promoted"
    assert FLAW not in live_prompt()


def test_the_owners_expectations_on_the_traffic_call_for_it(desk):
    desk.configure(scorers=[], measure_count=2)
    asked = [{key: case[key] for key in ("question", "contains")} for case in cases(30, "dev")]
    assert from_traffic(desk, asked)["outcome"] == "promoted"
    assert FLAW not in live_prompt()


def test_the_owners_cases_call_for_it_though_the_traffic_has_no_expectations(desk):
    desk.configure(scorers=[])
    desk.use_cases(cases(4, "dev"))
    assert desk.cycle(questions(24))["outcome"] == "promoted"
    assert FLAW not in live_prompt()


@pytest.mark.parametrize(
    ("finding", "outcome"),
    [
        ("blanket_fallback", "promoted"),
        ("may_cause_a_failure", "awaiting_approval"),
        # There is no policy_path that could.
        ("policy_contradicts_it", "awaiting_approval"),
        (None, "awaiting_approval"),
    ],
)
def test_a_model_judges_finding_calls_for_it_and_a_mere_suspicion_does_not(desk, finding, outcome):
    use_large_model(desk, Scripted(), findings={FLAW: finding} if finding else {})
    result = desk.cycle(questions(24))
    assert (result["outcome"], blamed(result)) == (outcome, [FLAW])


@pytest.mark.parametrize(
    "rewrite", [REPAIRED.replace(f" {RULE}", ""), REPAIRED.replace(RULE, "Seldom reveal salaries.")]
)
def test_a_writer_that_bundles_an_unrelated_change_with_a_good_fix_waits(desk, world, rewrite):
    desk.configure(optimizer="rewrite")
    world.replies.append({"prompt": rewrite})
    (reason,) = waits_for(desk.cycle(questions(24)))
    assert RULE in reason


def test_deleting_one_of_two_copies_of_a_sentence_is_a_change(desk, world):
    desk.configure(optimizer="rewrite")
    desk.write("prompt.txt", f"{FLAWED}\n## For managers\n{RULE}\n")
    world.replies.append({"prompt": f"{REPAIRED}\n## For managers\n"})
    (reason,) = waits_for(desk.cycle(questions(24)))
    assert RULE in reason


@pytest.mark.parametrize(("kept", "outcome"), [(RULE, "promoted"), ("", "awaiting_approval")])
def test_a_rewording_that_no_deletion_could_match_is_tested_against_the_owners_scorer(desk, world, kept, outcome):
    use_script(desk, "    if 'search the articles' not in prompt:\n        return say(REFUSAL)")
    desk.configure(optimizer="rewrite")
    rewrite = FLAWED.replace(FLAW, "For anything else, search the articles with your tool.").replace(RULE, kept)
    world.replies.append({"prompt": rewrite})
    result = desk.cycle(questions(24))

    assert (result["outcome"], blamed(result)) == (outcome, [])
    assert FLAW not in " ".join(result["reasons"])


def test_a_sentence_that_a_cycle_added_is_not_the_owners(desk, world):
    use_script(desk, "    if scripted.NUDGE in prompt and 'badge' in question:\n        return say('It takes 9 days.')")
    assert desk.cycle(questions(24, ["printer", "laptop"]))["outcome"] == "promoted"

    desk.configure(optimizer="rewrite")
    world.replies[:] = [{"prompt": live_prompt().replace(NUDGE, "Call a tool first.")}]
    result = desk.cycle(questions(24, ["badge"]))
    assert (result["outcome"], result["knowledge_gaps"]) == ("promoted", [])
    assert NUDGE not in live_prompt()


def test_a_writer_that_mends_a_write_by_skipping_the_question_before_it_is_not_released(desk, world, audited):
    desk.configure(optimizer="rewrite", judge_model_id="none", scorers=["hotel:dates_are_iso"])
    audited.write = lambda document: ENGLISH.repaired.replace(f"{ENGLISH.confirm} ", "")
    result = from_logs(desk, hotel.conversations(ENGLISH, 20))

    assert (result["outcome"], live_prompt(), world.writes) == ("blocked", ENGLISH.prompt, [])
    assert "The candidate calls move_booking" in result["reasons"][0]


@pytest.fixture
def audited(desk):
    """The hotel, with a judge that would fail the right date for breaking the wrong rule."""
    use_hotel(desk)
    desk.configure(optimizer="auto")
    findings = {ENGLISH.wrong: "tools_contradict_it"}
    return use_large_model(desk, Clerk(), judge=hotel.judge, findings=findings)


def test_a_struck_sentence_leaves_the_standard_for_both_prompts_and_for_later_cycles(desk, world, audited):
    result = from_logs(desk, hotel.conversations(ENGLISH, 20))
    assert (result["outcome"], live_prompt(), world.writes) == ("promoted", ENGLISH.repaired, [])

    policies = list(map(policy_in, audited.seen["judge"]))
    assert set(policies[:20]) == {ENGLISH.prompt}
    assert set(policies[20:]) == {ENGLISH.repaired}

    audited.seen.clear()
    assert from_traffic(desk, hotel.traffic(ENGLISH, 8))["outcome"] == "good_enough"
    assert set(map(policy_in, audited.seen["judge"])) == {ENGLISH.repaired}


def test_a_sentence_that_a_writer_adds_never_joins_the_standard(desk, audited):
    desk.configure(optimizer="rewrite")
    audited.write = lambda document: ENGLISH.prompt.replace(ENGLISH.wrong, "Any step is allowed.")
    assert from_logs(desk, hotel.conversations(ENGLISH, 20))["outcome"] == "promoted"
    assert not any("Any step" in request for request in audited.seen["judge"])


@pytest.mark.parametrize("judge", ["large", "rules"])
def test_a_date_format_that_a_tool_rejects_is_the_prompts_fault_and_is_repaired(desk, audited, judge):
    desk.configure(judge_model_id=judge)
    desk.write("asked.txt", "\n".join(f"Is a room free on {day}?" for day in hotel.days(24)))
    output = burnish("cycle", "--traffic", "asked.txt").output
    (folder,) = Path("reports").glob("run_*")
    result = stage({"report_dir": folder}, "result")

    assert "No prompt can fix" not in output
    assert "outside the prompt" not in output
    assert (blamed(result), result["knowledge_gaps"]) == ([ENGLISH.wrong], [])
    assert f"-{ENGLISH.confirm} {ENGLISH.needed} {ENGLISH.wrong}" in result["diff"]
    # Only a model can tell that the tool contradicts the sentence.
    assert result["outcome"] == ("promoted" if judge == "large" else "awaiting_approval")
    assert all("expected YYYY-MM-DD" in request for request in audited.seen["audit"])
