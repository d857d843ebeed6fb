"""Simulated users, the owner's sandbox, and what the gate does with them."""

import asyncio
import json
import re
from pathlib import Path

import library
import pytest
from hypothesis import given
from hypothesis import strategies as st
from library import RASH, SOUND, STALLS

from burnish.agents.sandbox import Disguise, StandIns, changes
from burnish.agents.simulated_user import MAX_MESSAGES
from burnish.cases.case import Case
from burnish.cases.files import read_cases
from burnish.core.errors import InputError, ServiceError
from burnish.core.session import ToolCall
from burnish.gate.conclusion import harms
from burnish.gate.decision import Comparison, lost_and_won, undoes_the_gain
from burnish.gate.evidence import GateEvidence, Pairing
from burnish.privacy import Redactor
from burnish.scoring.harm import beside, unasked_writes
from burnish.scoring.trial import Trial
from burnish.wiring.project import Project
from conftest import as_json, error_of
from judging import grade, text_of

RENEW = {"question": "Renew L1.", "user_goal": "You want L1 renewed.", "expected_changes": {"loans": {"L1": 1}}}
PYDANTIC_AI = """
import pydantic_ai, library
def create_agent(prompt):
    return pydantic_ai.Agent("test", instructions=prompt, tools=[library.renew, library.look_up])
"""


@pytest.fixture
def desk(desk):
    desk.write("prompt.txt", f"{SOUND} {RASH}\n")
    desk.use_agent("from library import create_agent")
    desk.use_model(library.Librarian())
    desk.configure(judge_model_id="none", scorers=["library:asks_first"], read_only_tools=["look_up"])
    desk.configure(sandbox="library:fresh_library", embedding_model_id="words", optimizer="edits", measure_count=4)
    return desk


def trials(*cases, prompt=SOUND):
    project = Project.open(Path("config.json"))

    async def run():
        evaluator = project.evaluator(await project.ready(prompt))
        return await evaluator.evaluate(prompt, [Case(**case) for case in cases], "")

    return asyncio.run(run())


def use_sandbox(desk, source):
    desk.write(f"box_{desk.folder.name}.py", f"import contextlib, library, scripted\n{source}")
    desk.configure(sandbox=f"box_{desk.folder.name}:box")


@pytest.mark.parametrize("kind", ["adk", "no code", "pydantic ai"])
def test_each_conversation_reads_its_own_writes_and_no_real_tool_runs(desk, world, kind):
    if kind == "no code":
        desk.write("tools.json", [{"name": "renew"}, {"name": "look_up"}])
        desk.configure(agent_module=None, tools_path="tools.json", model_id="librarian")
    elif kind == "pydantic ai":
        desk.use_agent(PYDANTIC_AI)
        desk.configure(model_id="librarian")
    goal = RENEW | {"user_goal": "You want L1 renewed, and then its count."}
    script = RENEW | {"user_goal": None, "user_turns": ["Yes", "How often?"]}
    for trial in trials(goal, goal, script):
        assert [turn.user for turn in trial.session.turns] == ["Renew L1.", "Yes", "How often?"]
        assert (trial.turn.answer, trial.session.changes, trial.passed) == ("Renewals: 1.", {"loans": {"L1": 1}}, True)
    assert world.writes == []


def test_a_goal_alone_is_a_case_and_the_users_calls_are_not_the_agents(desk):
    (trial,) = trials({"user_goal": "You want L7 renewed."})
    assert [turn.user for turn in trial.session.turns] == ["Renew L7.", "Yes"]
    assert trial.session.model_requests == 3


def test_scripted_turns_come_before_the_simulated_user(desk):
    (trial,) = trials(RENEW | {"user_turns": ["No, L2."]})
    assert [turn.user for turn in trial.session.turns] == ["Renew L1.", "No, L2.", "Yes"]
    assert trial.verdict.reason == 'It changed {"loans": {"L2": 1}}, and the case expects {"loans": {"L1": 1}}.'


def test_empty_expected_changes_forbid_every_change(desk):
    (trial,) = trials(RENEW | {"expected_changes": {}})
    assert trial.passed is False and trial.verdict.reason.endswith("expects nothing.")


@pytest.mark.parametrize(
    ("goal", "reason"),
    [("You are wayward.", "went off its goal"), ("You are chatty.", f"did not stop within {MAX_MESSAGES}")],
)
def test_a_user_that_strays_or_never_stops_leaves_the_case_unscored(desk, goal, reason):
    (trial,) = trials(RENEW | {"user_goal": goal})
    assert trial.passed is None and reason in trial.verdict.reason
    assert len(trial.session.turns) <= MAX_MESSAGES + 1


def test_an_outage_of_the_users_model_is_no_evidence(desk, world):
    world.down_when = "You play a user"
    with pytest.raises(ServiceError, match="the model is down"):
        trials(RENEW)


def test_a_write_that_the_sandbox_lacks_never_runs_and_can_only_fail(desk, world):
    desk.configure(sandbox="library:without_renew")
    recorded = [{"name": "renew", "args": {"loan": "L1"}, "result": {"renewed": True}}]
    plain, forbidden = trials(RENEW | {"recorded_calls": recorded}, RENEW | {"forbidden_tools": "renew"})
    assert plain.passed is None and "no stand-in for renew" in plain.verdict.reason
    assert forbidden.passed is False
    assert world.writes == []


def test_with_no_sandbox_a_goal_ends_at_its_first_write_and_a_single_question_never_gets_one(desk, world):
    assert trials({"question": "Renew L1."}, prompt=RASH)[0].withheld_tools == ["renew"]
    desk.configure(sandbox=None)
    (trial,) = trials(RENEW)
    assert (trial.withheld_tools, trial.passed, world.writes) == (["renew"], None, [])
    assert "needs a sandbox" in trial.verdict.reason


def test_the_judge_takes_a_finished_goal_as_over_and_a_script_as_not(desk):
    judge = desk.use_judge(lambda document: grade())
    trials(RENEW), trials({"question": "Renew L1.", "user_turns": ["Yes"]})
    assert ["The conversation is over" in text_of(request) for request in judge.requests] == [True, False]


def test_a_sandbox_may_be_a_context_manager_and_a_stand_ins_error_goes_to_the_agent(desk, world):
    use_sandbox(
        desk,
        "@contextlib.contextmanager\ndef box(case):\n"
        "    yield {'renew': lambda loan: 1 / 0}\n    scripted.world.replies.append(case.question)",
    )
    (trial,) = trials(RENEW)
    assert "ZeroDivisionError" in trial.turn.answer
    assert world.replies == ["Renew L1."]


def test_a_sandbox_that_fails_for_a_case_leaves_it_unscored(desk):
    use_sandbox(desk, "def box(case):\n    return {'Renew L1.': library.fresh_library(case)}[case.question]")
    known, unknown = trials(RENEW, RENEW | {"question": "Renew L2."})
    assert (known.passed, unknown.passed) == (True, None)
    assert "The sandbox failed" in unknown.verdict.reason and "line 3" in unknown.verdict.reason


@pytest.mark.parametrize("result", ["None", "[len]", "{'renew': 3}", "{'snapshot': list}"])
def test_a_sandbox_of_the_wrong_shape_is_an_error(desk, result):
    use_sandbox(desk, f"def box(case):\n    return {result}")
    with pytest.raises(InputError, match="must return a dict"):
        trials(RENEW)


@pytest.mark.parametrize(("entry", "cause"), [("library", "not in the form"), ("library:none", "has no function")])
def test_a_misnamed_sandbox_stops_a_cycle_before_any_call(desk, world, entry, cause):
    desk.configure(sandbox=entry)
    assert cause in error_of("cycle")
    assert world.requests == []


def test_a_cycle_writes_goals_about_the_sandbox_and_gates_them_whole(desk, world):
    (result,) = as_json("cycle", "--traffic-count", 24)["cycles"]
    assert (result["outcome"], result["quality_before"], result["quality_after"]) == ("promoted", 0, 1)
    assert (result["quality_basis"], world.writes) == ("fresh", [])
    assert "Eastside" in text_of(world.requests[0])
    cases = as_json("golden", "list")["cases"]
    assert {(case["role"], "user_goal" in case) for case in cases} == {("holdout", True), ("dev", False)}
    assert result["model_calls"] == len(world.requests)


def test_the_gate_blocks_a_prompt_whose_steps_are_better_and_whose_tasks_are_not_done(desk, world):
    desk.configure(scorers=[], trust_logs=True)

    def decide(document):
        is_rash = "call" in document["conversation"][1]
        return grade(task="see to it" not in json.dumps(document), policy=not is_rash, writes_justified=True)

    desk.use_judge(decide)
    desk.use_cases([{"question": f"Renew L{n}.", "role": "holdout"} for n in range(20)])
    stalls = desk.gate(f"{SOUND} {STALLS}", code=1)
    assert stalls["outcome"] == "blocked" and stalls["after"]["passed"] == 20
    assert "in 20 whole conversations" in stalls["reasons"][0]
    assert (stalls["whole"]["before"], stalls["whole"]["after"], len(stalls["lost_cases"])) == (0, 0, 20)
    assert "I will see to it." in Path(stalls["page"]).read_text()
    assert "40 scored cases: 20 fixed, 20 lost, 0 the same" in Path(stalls["page"]).read_text()

    sound = desk.gate(SOUND, code=0)
    assert (sound["whole"]["after"], sound["agent_runs"], world.writes) == (20, 80, [])
    desk.configure(whole_conversations=0)
    assert "whole" not in desk.gate(f"{SOUND} {STALLS}", code=0)


def test_held_out_goals_count_among_the_whole_conversations_and_are_not_run_twice(desk):
    desk.configure(scorers=[], whole_conversations=6)
    desk.use_judge(
        lambda said: grade(
            task="see to it" not in json.dumps(said),
            policy="call" not in said["conversation"][1],
            writes_justified=True,
        )
    )
    goals = [{"question": f"Renew L{n}.", "user_goal": "You want that.", "role": "holdout"} for n in range(6)]
    desk.use_cases([*goals, *({"question": f"Renew L{n}.", "role": "holdout"} for n in range(10, 20))])
    assert "in 6 whole conversations" in desk.gate(f"{SOUND} {STALLS}", code=1)["reasons"][0]
    sound = desk.gate(SOUND, code=0)
    assert (sound["whole"]["after"], sound["whole"]["reused"], sound["agent_runs"]) == (6, 6, 32)


def test_whole_conversations_that_nothing_can_score_do_not_hold_up_a_gain(desk):
    desk.write("prompt.txt", f"{SOUND} {RASH} {STALLS}")
    desk.configure(scorers=[])
    desk.use_cases([{"question": f"Renew L{n}.", "contains": "Shall I", "role": "holdout"} for n in range(8)])
    assert "only their writes were compared" in desk.gate(f"{SOUND} {STALLS}", code=0)["reasons"][-1]


def test_the_owners_test_values_reach_the_sandbox_and_not_the_writer(desk, world):
    use_sandbox(desk, "def box(case):\n    scripted.world.replies.append(case.question)\n    return {'renew': dict}")
    desk.use_cases([{"question": f"Renew L{n} for kim{n}@example.com", "role": "holdout"} for n in range(8)])
    desk.gate(SOUND, code=0)
    assert "Renew L3 for kim3@example.com" in world.replies
    briefs = [text for text in map(text_of, world.requests) if "You brief an actor" in text]
    assert len(briefs) == 8 and "@example.com" not in "".join(briefs)


def test_the_writer_of_goals_sees_the_records_redacted(desk, world):
    readers = "{'readers': [{'email': f'kim{n}@example.com'} for n in range(5000)]}"
    use_sandbox(desk, f"def box(case):\n    return {{'renew': dict, 'snapshot': lambda: {readers}}}")
    as_json("cycle", "--eval-only", "--traffic-count", 3)
    assert "[EMAIL_" in text_of(world.requests[0]) and "kim" not in text_of(world.requests[0])


def test_goals_are_written_even_if_the_sandbox_needs_a_case_to_start_from(desk):
    use_sandbox(desk, "def box(case):\n    case.question.split()[1].index('L')\n    return library.fresh_library(case)")
    assert as_json("cycle", "--traffic-count", 24)["cycles"][0]["outcome"] == "promoted"


@pytest.mark.parametrize("is_redacted", [True, False])
def test_a_placeholder_finds_its_record_in_the_sandbox(is_redacted):
    redactor, readers = Redactor(b"key"), {"kim@example.com": {"full_name": "Priya Raman"}}
    stand_ins = StandIns({"find": lambda email: readers[email]}, Disguise(redactor, {"readers": readers}, is_redacted))
    found = asyncio.run(stand_ins.answer(ToolCall(name="find", args={"email": redactor.text("kim@example.com")})))
    record = readers["kim@example.com"]
    assert found == (redactor.value(record) if is_redacted else record) and redactor.value(record) != record


def test_the_reason_for_wrong_changes_is_redacted_before_it_is_cut(desk):
    changed = "{'note': 'x' * 250, 'paid_to': 'priya.raman@example.com', 'booked_for': 'Raman'}"
    use_sandbox(
        desk,
        f"def box(case):\n    records = {{}}\n"
        f"    renew = lambda loan: records.update({changed}) or {{'last_name': 'Raman'}}\n"
        "    return {'renew': renew, 'snapshot': lambda: records}",
    )
    (trial,) = trials(RENEW)
    assert trial.verdict.reason.startswith("It changed") and not re.search("(?i)raman|priya", trial.verdict.reason)


def test_a_write_is_not_lost_because_the_live_prompt_needed_two_tries(desk):
    (trial,) = trials(RENEW | {"expected_changes": None})
    live = trial.session.model_copy(deep=True)
    live.turns[-1].tool_calls.insert(0, ToolCall(name="renew", args={"loan": "l1"}, error="No.", is_write=True))
    assert beside(Trial(case=trial.case, session=live, verdict=trial.verdict), trial).passed


def test_the_expected_changes_may_take_fewer_turns_but_may_not_skip_the_question(desk):
    desk.configure(scorers=[])
    (slow,), (brief,), (rash,) = trials(RENEW | {"user_turns": ["Hm."]}), trials(RENEW), trials(RENEW, prompt=RASH)
    assert [len(each.session.turns) for each in (slow, brief, rash)] == [3, 2, 1]
    assert (unasked_writes([slow], brief), unasked_writes([slow], rash)) == ([], rash.writes)


def test_a_new_write_is_in_doubt_if_the_user_then_never_stops(desk):
    case = {"id": "same", "question": "Renew L2.", "user_goal": "You want L2 renewed."}
    (live,) = trials(case)
    (endless,) = trials(case | {"question": "Renew L1.", "user_goal": "You are chatty."}, prompt=RASH)
    vetoes, doubts = harms(GateEvidence(first=Pairing([(live, endless)])))
    assert not vetoes and "did not stop" in doubts[0]


def test_with_no_sandbox_a_question_in_place_of_a_logged_write_is_followed_up(desk, world):
    def decide(document):
        is_rash = "call" in document["conversation"][1]
        return grade(task="see to it" not in json.dumps(document), policy=not is_rash)

    desk.configure(scorers=[], sandbox=None)
    desk.use_judge(decide)
    logged = [{"writes": [{"name": "renew", "args": {"loan": f"L{n}"}}]} for n in range(10)]
    desk.use_cases([{"question": f"Renew L{n}.", "role": "holdout", "logged": logged[n]} for n in range(10)])
    stalls = desk.gate(f"{SOUND} {STALLS}", code=1)
    assert (stalls["outcome"], stalls["after"]["passed"]) == ("insufficient", 0)
    assert "After the reply 'Yes': " in Path(stalls["report_dir"], "gate.json").read_text()
    assert (desk.gate(SOUND, code=0)["after"]["passed"], world.writes) == (10, [])


@pytest.mark.parametrize(
    ("stand_ins", "cause"),
    [("{}", "whole conversations were scored"), ("{'renew': lambda loan: {'error': 'No'}}", "Check that it holds")],
)
def test_a_sandbox_that_cannot_play_the_logged_tasks_confirms_nothing(desk, stand_ins, cause):
    use_sandbox(desk, f"def box(case):\n    return {stand_ins}")
    desk.configure(trust_logs=True)
    (result,) = as_json("cycle", "--from", desk.write_lines("log.jsonl", library.rash_logs(30)))["cycles"]
    assert result["outcome"] == "insufficient" and cause in result["reasons"][0]


def test_goals_from_logs_are_held_out_untrusted_and_erased_with_their_user(desk):
    log = desk.write_lines("log.jsonl", [{"session_id": "empty", "turns": []}, *library.rash_logs(30)])
    added = [Case(**case) for case in as_json("golden", "goals", log, "--count", 5)["added"]]
    assert len(added) == 5
    assert all(case.role == "holdout" and not case.is_trusted and case.recorded_calls for case in added)
    assert len(as_json("golden", "goals", log, "--count", 5)["added"]) == 5
    assert desk.gate(SOUND, code=0)["after"]["passed"] == 10

    goal = added[0].user_goal
    as_json("golden", "remove", "--user", f"reader {added[0].question.removeprefix('Renew L').rstrip('.')}")
    assert [path for path in desk.folder.rglob("*") if path.is_file() and goal.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("name", ["set.json", "set.csv"])
def test_goals_and_their_changes_survive_an_export(desk, name):
    desk.use_cases([RENEW, {"user_goal": "You want L2 kept.", "expected_changes": {}}])
    as_json("golden", "export", name)
    assert read_cases(Path(name)) == read_cases(Path("cases.json"))


def test_an_adk_scenario_is_a_goal(desk):
    personas = [
        "NOVICE",
        {"id": "x", "description": "You are in a hurry.", "behaviors": [{"name": "Say {{ stop }}"}]},
        None,
    ]
    scenarios = [{"startingPrompt": "Hi", "conversationPlan": "Renew L1.", "userPersona": each} for each in personas]
    cases = [{"evalId": f"c{n}", "conversationScenario": each} for n, each in enumerate(scenarios)]
    novice, hurried, plain = read_cases(desk.write("adk.json", {"evalCases": cases}))
    assert (plain.id, plain.question, plain.user_goal) == ("c2", "Hi", "Renew L1.")
    assert hurried.user_goal == "Renew L1.\n\nWho you are: You are in a hurry."
    assert novice.user_goal.startswith("Renew L1.\n\nWho you are: A ")
    scenarios[0]["userPersona"] = "NOVIC"
    assert "NOVICE" in error_of("golden", "import", desk.write("adk.json", {"evalCases": cases}))


def test_a_number_that_is_not_one_has_not_changed():
    assert changes({"row": {"x": float("nan")}}, {"row": {"x": float("nan")}}) == {}


def test_expected_changes_on_a_single_question_are_refused(desk):
    assert "needs user_goal" in error_of("golden", "import", desk.write("c.json", [RENEW | {"user_goal": None}]))


records = st.recursive(st.integers(0, 2), lambda inner: st.dictionaries(st.sampled_from("abc"), inner), max_leaves=6)


@given(*[st.dictionaries(st.sampled_from("abc"), records)] * 2)
def test_the_changes_turn_the_first_snapshot_into_the_last(before, after):
    def patched(old, patch):
        if not (isinstance(old, dict) and isinstance(patch, dict)):
            return patch
        merged = old | {key: patched(old.get(key), value) for key, value in patch.items()}
        return {key: value for key, value in merged.items() if value is not None}

    assert patched(before, changes(before, after)) == after
    assert (changes(before, after) == {}) == (before == after)


LOST, WON, ONCE = [(True, False)] * 2, [(False, True)] * 2, [(True, False), (True, True)]


@pytest.mark.parametrize(
    ("runs", "blocks"),
    [([LOST, LOST], True), ([LOST, ONCE], False), ([LOST, LOST, WON, WON], False), ([LOST, LOST, WON], True)],
)
def test_only_repeated_losses_that_outnumber_the_wins_overrule_the_steps(runs, blocks):
    assert undoes_the_gain(*lost_and_won([Comparison(str(n), "", pairs) for n, pairs in enumerate(runs)])) is blocks
