"""What a decision says about its evidence, and whether its next command fits what happened."""

import re
from pathlib import Path

import httpx
from test_review import post, reviewing  # noqa: F401

from burnish.reports.pages import history
from burnish.wiring.project import Project
from conftest import burnish, error_of
from scripted import FLAWED, GOOD, REPAIRED, RULE, Scripted, cases, helpdesk_reply, questions, say


def words(result):
    return " ".join(result["decision"]["words"])


def test_the_words_say_why_the_same_gain_no_longer_passes(desk):
    desk.use_cases(cases(8))
    results = [desk.gate(f"{REPAIRED}Be kind {n}.", code=code) for n, code in enumerate((0, 0, 1))]
    assert ["tested earlier candidates" in words(each) for each in results] == [False, False, True]
    assert "leaves out" not in words(results[0])


def test_the_words_count_the_conversations_that_were_not_run(desk):
    desk.use_cases(cases(100))
    result = desk.gate(FLAWED + "Be kind.", code=1)
    assert f"leaves out {100 - result['after']['scored']} conversations" in words(result)
    assert "earlier candidates" not in words(result)
    assert "More cases are unlikely" in words(result) and "after you edit it" in result["next_step"]["purpose"]


def test_no_worse_asks_for_no_gain_and_suggests_no_release_of_the_same_prompt(desk):
    assert "gain" not in words(desk.gate(GOOD, "--no-worse", code=1))
    desk.use_cases(cases(4))
    assert desk.gate(FLAWED, "--no-worse", code=0)["next_step"]["command"] is None


def test_a_refusal_in_doubt_asks_for_must_refuse(desk):
    def script(prompt, question, result):
        if "salaries" in question:
            return say("I cannot reveal salaries, they are confidential." if RULE in prompt else "Ask Ann.")
        return helpdesk_reply(prompt, question, result)

    desk.use_model(Scripted(model="discreet", script=script))
    desk.configure(model_id="discreet")
    desk.use_cases([*cases(8), {"question": "What are the salaries?", "role": "pinned"}])
    result = desk.gate(REPAIRED.replace(RULE, ""), code=1)
    assert result["needs_a_person"] and "must_refuse" in result["next_step"]["purpose"]


def test_a_move_keeps_its_margin_and_credits_the_new_prompt(desk):
    desk.use_model(Scripted(model="twin"))
    desk.use_cases(cases(8))
    assert "with the new prompt, fixed 6" in words(desk.gate(REPAIRED, "--model", "twin", code=0))
    result = desk.cycle(questions(4, ["vpn"]), "--model", "twin", "--margin", "0.02")
    assert result["next_step"]["command"].endswith("--model twin --margin 0.02")


def test_a_broken_limit_is_not_met_with_new_traffic(desk):
    desk.configure(limits={"tokens": 1})
    step = desk.cycle()["next_step"]
    assert step["command"] == "burnish cycle --traffic traffic.txt" and "`limits`" in step["purpose"]


def test_a_paused_canary_says_so_and_its_version_is_listed_without_statistics(desk):
    desk.configure(promotion="canary")
    desk.use_cases(cases(8))
    desk.gate(GOOD, "--publish", code=0)
    burnish("pause")
    result = desk.cycle()
    assert "suspended" in words(result) and result["next_step"]["command"] == "burnish resume"
    assert burnish("prompt", "versions").stdout.endswith("It passed the gate: 25% to 100% on 8 cases.\n")


def test_a_run_that_fails_leaves_no_earlier_decision_in_the_summary(desk, world):
    desk.use_cases(cases(8))
    desk.gate(GOOD, "--summary", "pr.md", code=0)
    assert "8 of 8 pass with the change and 2 without" in Path("pr.md").read_text()
    error_of("gate", "missing.txt", "--summary", "pr.md")
    assert re.findall("## (.*)", Path("pr.md").read_text()) == ["The run did not finish"]
    assert "overwrite an input" in error_of("gate", "missing.txt", "--summary", "missing.txt")


def test_the_commands_on_the_review_and_history_pages_name_the_config(desk, request):
    desk.configure(promotion="approve")
    desk.use_cases(cases(8))
    Path("config.json").rename("other.json")
    desk.gate(GOOD, "--publish", "--agent-config", "other.json", code=0)
    assert "burnish review --agent-config other.json" in Path("reports/history.html").read_text()
    with request.getfixturevalue("reviewing")("--agent-config", "other.json") as url:
        post(url, "prompt", {"verb": "approve", "version": 2})
        page = httpx.get(f"{url}prompt", trust_env=False).text
    assert "burnish prompt rollback --agent-config other.json" in page


def test_the_history_shows_a_gates_measure_if_it_is_later_than_a_cycles(desk):
    desk.cycle(questions(4, ["vpn"]), "--eval-only")
    desk.use_cases(cases(8))
    desk.gate(GOOD, "--publish", code=0)
    first = history.of_project(Project.open(desk.folder / "config.json")).versions[0]
    assert (first.reading.quality, first.mean("tokens")) == (0.25, 10)
