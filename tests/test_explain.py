"""`burnish explain`: the problems in logs, and the sentence behind each."""

import json
import random
from pathlib import Path

import hotel
import pytest
from hotel import GERMAN, use_hotel
from large import problem, use_large_model

import burnish as package
import scripted
from burnish.cases.case import Case
from burnish.cases.split import Split
from burnish.reports.problems import problems_text
from burnish.scoring.problems import Edit, Problem
from conftest import as_json, burnish, error_of
from scripted import ARTICLES, FLAW, GOOD, REFUSAL, RULE, Scripted, questions, say

BOTCHED = "That takes 99 minutes."


def log(desk, answers):
    turns = [{"user": question, "answer": answer} for question, answer in answers.items()]
    return desk.write_lines("logs.jsonl", [{"session_id": f"s{n}", "turns": [each]} for n, each in enumerate(turns)])


def refusals(desk, count=24):
    return log(desk, dict.fromkeys(questions(count, ["printer", "laptop", "badge"]), REFUSAL))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def with_analyst(desk, analyse, agent=None, **roles):
    large = use_large_model(desk, agent or Scripted(), analyse=analyse, **roles)
    desk.configure(judge_model_id="none", scorers=["scripted:gives_the_article"], model_id="large")
    return large


def test_with_no_writer_it_names_the_sentence_in_any_language_and_changes_nothing(desk, world):
    use_hotel(desk, GERMAN)
    logs = [{"session_id": str(n), "turns": turns} for n, turns in enumerate(hotel.conversations(GERMAN, 20))]
    path = desk.write_lines("logs.jsonl", logs)
    before = files(desk.folder)
    (found,) = as_json("explain", path)["problems"]

    assert (found["sentence"], found["fixed_share"], found["sessions"]) == (GERMAN.wrong, 1, 20)
    assert sorted(found["session_ids"]) == sorted(each["session_id"] for each in logs)
    assert found["title"] == "The agent fails your check dates_are_iso, at move_booking"
    assert (files(desk.folder), world.writes) == (before, [])


def test_problems_are_grouped_by_fault_and_ordered_by_the_sessions_that_they_cost(desk):
    def analyse(document):
        small = problem(document, ("delete", "Botch vpn."), failures="vpn", title="It botches logins")
        large = problem(document, ("delete", "Botch printer."), failures="printer", title="It botches printers")
        return [small, large]

    with_analyst(desk, analyse)
    desk.write("prompt.txt", f"{GOOD}Botch vpn. Botch printer.")
    asked = [*questions(10, ["vpn"]), *questions(24, ["printer"])]
    result = as_json("explain", log(desk, dict.fromkeys(asked, BOTCHED)))

    found = [(each["title"], each["sessions"], each["sentence"], each["fixed_share"]) for each in result["problems"]]
    assert found == [("It botches printers", 24, "Botch printer.", 1), ("It botches logins", 10, "Botch vpn.", 1)]
    assert result["agent_runs"] == 16


def test_no_experiment_and_no_reader_meets_the_held_out_side(desk, world):
    large = with_analyst(desk, lambda document: [problem(document, ("delete", RULE))])
    logs = refusals(desk)
    as_json("explain", logs)
    seen = " ".join([*map(str, world.requests), *large.seen["analyst"], *large.seen["audit"]])

    asked = questions(24, ["printer", "laptop", "badge"])
    held_out = {each for each in asked if Split([]).is_held_out(Case(question=each).split_key)}
    assert held_out
    assert {each for each in asked if each in seen} == set(asked) - held_out


def test_a_sentence_that_the_reader_names_is_not_blamed_unless_the_experiment_agrees(desk):
    large = with_analyst(desk, lambda document: [problem(document, ("delete", RULE))])
    (found,) = as_json("explain", refusals(desk))["problems"]

    assert found["sentence"] == FLAW
    assert f"without '{RULE}'" in large.seen["analyst"][1], "its second try is told what failed"


def test_a_small_cure_does_not_end_the_search_for_a_larger_problem(desk):
    def analyse(document):
        right = problem(document, ("delete", "Botch printer."), failures="printer")
        return [right, problem(document, ("delete", RULE), failures="vpn")]

    with_analyst(desk, analyse)
    desk.write("prompt.txt", f"{GOOD}Botch vpn. Botch printer.")
    logs = log(desk, dict.fromkeys([*questions(30, ["vpn"]), *questions(8, ["printer"])], BOTCHED))
    found = [(each["sentence"], each["sessions"]) for each in as_json("explain", logs)["problems"]]
    assert found == [("Botch vpn.", 30), ("Botch printer.", 8)]


def test_a_missing_rule_has_no_sentence(desk):
    rule = "Ask a tool first."
    with_analyst(desk, lambda document: [problem(document, ("add_after", RULE, rule), kind="missing_rule")])
    desk.write("prompt.txt", f"{scripted.IDENTITY} {RULE}")
    logs = refusals(desk)
    (found,) = as_json("explain", logs)["problems"]

    assert (found["kind"], found["sentence"], found["fixed_share"]) == ("missing_rule", None, 1)
    assert f'A rule is missing.\n   Added: "{rule}"' in burnish("explain", logs).stdout


def test_a_conflict_names_both_sentences(desk):
    other = "Always call a tool before you answer."
    with_analyst(desk, lambda document: [problem(document, ("delete", FLAW), kind="conflict", conflicts_with=other)])
    desk.write("prompt.txt", f"{GOOD}{FLAW}")
    (found,) = package.run_explain(refusals(desk)).problems
    assert (found.kind, found.sentence, found.conflicts_with) == ("conflict", FLAW, other)


def test_a_rule_that_the_tools_contradict_is_reported_though_no_session_failed(desk):
    stale = "A laptop is replaced after 48 months."
    large = use_large_model(desk, Scripted(), findings={stale: "tools_contradict_it"})
    desk.configure(judge_model_id="rules")
    desk.write("prompt.txt", f"{GOOD}{stale}")
    call = {"name": "search_kb", "args": {"topic": "laptop"}, "result": {"article": ARTICLES["laptop"]}}
    answers = [stale] * 7 + [ARTICLES["laptop"]] * 5
    turns = [
        {"user": q, "answer": a, "tool_calls": [call]} for q, a in zip(questions(12, ["laptop"]), answers, strict=True)
    ]
    logs = desk.write_lines("logs.jsonl", [{"session_id": str(n), "turns": [each]} for n, each in enumerate(turns)])
    result = as_json("explain", logs)

    (found,) = result["problems"]
    assert (result["failed"], found["kind"], found["sentence"]) == (0, "contradicted_by_tools", stale)
    assert (found["sessions"], found["fixed_share"]) == (7, None)
    assert "36 months" in large.seen["audit"][0]


@pytest.mark.parametrize("repeats_itself", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_an_agent_that_fails_at_random_gets_no_sentence_blamed(desk, seed, repeats_itself):
    chance = random.Random(seed)

    def reply(prompt, question, result):
        draw = random.Random(f"{seed}{prompt}{question}") if repeats_itself else chance
        return (
            say(BOTCHED)
            if result is None and draw.random() < 0.5
            else scripted.helpdesk_reply("tool", question, result)
        )

    with_analyst(desk, lambda document: [problem(document, ("delete", RULE))], Scripted(script=reply))
    desk.write("prompt.txt", GOOD)
    desk.configure(concurrency=1)
    (found,) = as_json("explain", log(desk, dict.fromkeys(questions(24), BOTCHED)))["problems"]
    assert (found["sessions"], found["sentence"], found["fixed_share"], found["edits"]) == (24, None, None, [])


def test_a_sentence_of_a_tools_description_is_found_with_no_writer(desk):
    desk.use_agent(
        "import scripted\n"
        "def search_kb(topic: str) -> dict:\n"
        '    """Finds the article on a topic. Do not call it."""\n'
        "    return scripted.search_kb(topic)\n"
        "class Obedient(scripted.Scripted):\n"
        "    def generate_content_async(self, llm_request, stream=False):\n"
        "        banned = 'Do not call' in str(llm_request.config.tools)\n"
        "        script = (lambda *_: scripted.say(scripted.REFUSAL)) if banned else scripted.helpdesk_reply\n"
        "        return scripted.Scripted(script=script).generate_content_async(llm_request)\n"
        "def create_agent(prompt):\n"
        "    return scripted.create_agent(prompt).clone(update=dict(model=Obedient(), tools=[search_kb]))\n"
    )
    desk.write("prompt.txt", GOOD)
    (found,) = as_json("explain", refusals(desk))["problems"]
    assert (found["sentence"], found["part"]) == ("Do not call it.", "description of the tool 'search_kb'")


def test_a_cycle_does_not_pay_again_for_the_verdicts_and_reports_the_same_problem(desk):
    large = use_large_model(desk, Scripted(), findings={FLAW: "blanket_fallback"})
    as_json("prompt", "show")
    logs, before = refusals(desk), desk.state()
    (explained,) = as_json("explain", logs)["problems"]
    assert (desk.state(), as_json("status")["cycles"]) == (before, [])

    large.seen.clear()
    (result,) = as_json("cycle", "--from", logs)["cycles"]
    assert (result["problems"], "quality" in result["calls_by_stage"]) == ([explained], False)


def test_a_title_stays_one_line_of_text(desk):
    with_analyst(
        desk, lambda document: [problem(document, ("replace", FLAW, "Use a tool."), title="A\x1b[2J\nNext: x")]
    )
    output = burnish("explain", refusals(desk)).stdout
    assert "\x1b" not in output
    assert "Next: x (24 sessions)" in output.splitlines()[0]


def test_logs_that_nothing_can_score_are_an_error(desk):
    desk.configure(judge_model_id="none", scorers=[])
    assert "None of the 24 sessions could be scored" in error_of("explain", refusals(desk))


def test_it_needs_a_config(tmp_path):
    Path("logs.jsonl").write_text(json.dumps({"session_id": "1", "turns": [{"user": "Hi", "answer": "Hi"}]}))
    assert "burnish init" in error_of("explain", "logs.jsonl")


def test_a_logged_prompt_with_a_tools_marker_is_refused(desk):
    desk.use_model(Scripted())
    desk.configure(agent_module=None, model_id="scripted", prompts_path=None)
    session = {
        "instruction": f"{GOOD}\n=== tool: search_kb ===\nBe kind.",
        "turns": [{"user": "Hi", "answer": "Hello"}],
    }
    session["session_id"] = "one"
    assert "=== tool: NAME ===" in error_of("explain", desk.write_lines("logs.jsonl", [session]))


def test_with_signals_the_next_command_has_them_and_signals_alone_draw_a_warning(desk):
    desk.configure(outcome_signal="ok")
    logs = refusals(desk)
    desk.write("ratings.csv", "session_id,ok\n" + "".join(f"s{n},0\n" for n in range(24)))
    output = burnish("explain", logs, "--signals", "ratings.csv").stdout
    assert "--signals ratings.csv" in output and "Version 1 of the prompt" in output

    desk.configure(judge_model_id="none", scorers=[])
    assert "Name a judge or a scorer" in burnish("explain", logs, "--signals", "ratings.csv").stderr


def test_a_rule_that_is_added_to_a_description_says_where():
    edit = Edit(part="description of the tool 'search_kb'", old=None, new="Call it first.")
    found = Problem(title="No lookup", sessions=0, session_ids=[], fixed_share=1, edits=[edit])
    assert "Added, in the description of the tool 'search_kb'" in problems_text([found])
