"""`burnish cycle --model`."""

import pytest
from cycles import live_prompt, stage, stopping_at_the_gate
from large import problem, use_large_model

import scripted
from burnish.wiring.project import Project
from conftest import burnish, error_of
from scripted import GOOD, RULE, Scripted, helpdesk_reply, questions, say

LOOK = "Never guess about a printer."


def guesses(prompt, question, result):
    is_rash = "printer" in question and LOOK not in prompt
    return say("It is on floor 9.") if is_rash else helpdesk_reply(prompt, question, result)


@pytest.fixture(autouse=True)
def large(desk):
    def analyse(document):
        return [problem(document, ("add_after", RULE, LOOK), kind="missing_rule")]

    large = use_large_model(desk, Scripted(), analyse=analyse)
    desk.configure(judge_model_id="none", scorers=["scripted:gives_the_article"])
    desk.write("prompt.txt", GOOD)
    desk.use_model(Scripted(model="twin"))
    desk.use_model(Scripted(model="rash", script=guesses))
    desk.use_model(Scripted(model="bananas", script=lambda *_: say("Bananas.")))
    return large


def move(desk, model):
    return desk.cycle(questions(48), "--model", model, "--margin", "0.2")


def test_the_prompt_is_repaired_for_the_new_model_and_waits_for_the_move(desk):
    result = move(desk, "rash")

    assert (result["outcome"], live_prompt()) == ("awaiting_approval", GOOD)
    assert (result["move"]["models_after"], result["quality_before"], result["quality_after"]) == (["rash"], 1, 1)
    assert result["problems"][0]["edits"][0]["new"] == LOOK
    assert not any("taken from" in reason for reason in result["reasons"])
    assert "tested on rash alone" in " ".join(result["reasons"])
    assert "tested on rash alone" in burnish("prompt", "approve").stdout
    assert live_prompt() == GOOD.replace(RULE, f"{RULE} {LOOK}")


def test_a_model_that_answers_alike_needs_no_change(desk, large):
    desk.write("traffic.txt", "\n".join(questions(48)))
    output = burnish("cycle", "--traffic", "traffic.txt", "--model", "twin", "--margin", "0.2").stdout

    assert "Outcome: good_enough\n  Version 1 is good enough.\n  The live prompt needs no change for twin." in output
    assert all(each in output for each in ("cost of 1,000 runs", "Next: Move your agent to twin"))
    assert not large.seen["analyst"]


def test_a_model_that_no_prompt_can_help_does_not_pass(desk):
    result = move(desk, "bananas")
    assert (result["outcome"], result["quality_after"], result["candidate_version"]) == ("blocked", 0, None)


def test_the_same_traffic_serves_a_second_try(desk, large):
    analyse, large.analyse = large.analyse, lambda document: []
    assert move(desk, "rash")["outcome"] == "blocked"
    large.analyse = analyse
    assert LOOK in stage(move(desk, "rash"), "optimizer")["finalist"]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["--model", "twin", "--eval-only"], "not both"),
        (["--margin", "0.1"], "Give --model too"),
        (["--model", "twin", "--margin", "5"], "0.05 is 5 points"),
        (["--model", " "], "needs a model's name"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_spent(options, why):
    assert why in error_of("cycle", *options)
    assert scripted.world.requests == []


def test_the_writer_does_not_see_the_guards_of_an_earlier_cycle(desk, large):
    desk.write("prompt.txt", f"{GOOD}Botch badge.")
    large.analyse = lambda document: []
    desk.cycle(questions(20))
    guards = [case.question for case in Project.open(desk.folder / "config.json").golden.latest().guards]
    large.seen.clear()
    desk.cycle(questions(40), "--model", "rash", "--margin", "0.2")

    seen = " ".join(large.seen["analyst"])
    assert guards and seen and not [question for question in guards if question in seen]


def test_a_resumed_move_ends_with_the_move(desk):
    desk.write("traffic.txt", "\n".join(questions(48)))
    with stopping_at_the_gate():
        error_of("cycle", "--traffic", "traffic.txt", "--model", "twin", "--margin", "0.2", code=3)
    assert "Next: Move your agent to twin" in burnish("cycle", "--resume").stdout
