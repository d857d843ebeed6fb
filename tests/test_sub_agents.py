import asyncio
import json
from pathlib import Path

import pytest
from cycles import stage
from hypothesis import given
from hypothesis import strategies as st

from burnish.cases.case import Case
from burnish.core.candidate import MAIN, join, marker, split
from burnish.core.text import sentences
from burnish.cycle.estimate import estimate
from burnish.cycle.rates import Rates
from burnish.cycle.records import CycleOptions
from burnish.optimize.changes import HAND_OVER
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import teacher_of
from conftest import as_json, burnish, error_of
from scripted import ARTICLES, FLAW, GOOD, NUDGE, REFUSAL, cases, questions
from teams import ACCESS, DEVICES, FRONT, ROUTES, TOPICS, looks, refuses

FIXED = {MAIN: ROUTES, "devices": looks(DEVICES), "access": looks(ACCESS)}


@pytest.fixture
def team(desk):
    """Sets up an ordinary root_agent, with no prompt's file unless a test names one."""

    def use(expression, **config):
        desk.use_agent(f"from teams import *\n{'root_agent = ' * ('root_agent' not in expression)}{expression}")
        desk.configure(scorers=["scripted:gives_the_article"])
        desk.configure(prompts_path=None, read_only_tools=["find_device", "find_access", "search_kb"], **config)
        return desk

    return use


def live():
    return split(as_json("prompt", "show")["text"])


def attempts(result):
    return stage(result, "optimizer")["attempts"]


def held_out(topics):
    """Just enough for the gate to tell a cure from chance."""
    return [case for case in cases(24) if case["category"] in topics][:6]


def cycle(desk, failing=tuple(ARTICLES)):
    desk.use_cases(held_out(failing))
    return desk.cycle(questions(18), "--traffic-count", 16)


def answer(topic):
    return as_json("run", f"What about the {topic}?")["turns"][0]["answer"]


@pytest.mark.parametrize(
    ("agent", "failing", "at_fault"),
    [
        ("transfers(devices=refuses(DEVICES))", TOPICS["devices"], ["devices"]),
        ("transfers(front=FRONT + ' You are easily confused.')", ["badge"], ["front"]),
        ("transfers(front=KEEPS, devices=refuses(DEVICES), access=refuses(ACCESS))", ARTICLES, ["front", *TOPICS]),
        ("consults(access=refuses(ACCESS))", TOPICS["access"], ["access"]),
        ("consults(front=KEEPS, devices=DEVICES)", ARTICLES, ["front", "devices"]),
        ("consults(access=ACCESS + '\\n\\nGuess how many minutes it takes.')", TOPICS["access"], ["access"]),
        ("pipeline(researcher=DEVICES)", ARTICLES, ["researcher"]),
        ("pipeline(writer=refuses(WRITER))", ARTICLES, ["writer"]),
    ],
)
def test_a_cycle_improves_the_agents_at_fault_and_no_other(team, agent, failing, at_fault):
    desk = team(agent)
    before = live()
    result = cycle(desk, failing)

    assert result["outcome"] == "promoted", result["reasons"]
    assert [answer(topic) for topic in ARTICLES] == list(ARTICLES.values())
    after = live()
    assert {name or "front" for name in after if after[name] != before[name]} == set(at_fault)
    assert [attempt["accepted"] for attempt in attempts(result)] == [True]
    for name, text in before.items():
        assert set(sentences(text)[:2]) <= set(sentences(after[name])), (
            "each agent keeps its identity and its prohibition"
        )


def test_beside_a_prompts_file_a_release_adds_one_section_and_a_rollback_takes_it_away(team):
    desk = team("def create_agent(prompt):  # No root_agent.\n    return transfers(prompt, refuses(DEVICES))")
    desk.configure(prompts_path="prompt.txt")
    mirror = desk.write("prompt.txt", ROUTES)
    result = cycle(desk, TOPICS["devices"])

    assert list(split(mirror.read_text())) == [MAIN, "devices"]
    assert "It changes the instruction of 'devices'" in result["reasons"][-1]
    assert f"-{FLAW}" in result["diff"], "the diff is against the instruction in the code"
    assert as_json("prompt", "diff")["diff"] == result["diff"]

    as_json("prompt", "rollback")
    assert (mirror.read_text(), answer("printer")) == (ROUTES, REFUSAL)
    assert f"+{FLAW}" in as_json("prompt", "diff", 2, 1)["diff"]


def test_passing_a_question_on_is_no_cure_unless_it_is_then_answered(team):
    locked = "f'<locked>{refuses(DEVICES)}</locked>', f'<locked>{refuses(ACCESS)}</locked>'"
    result = cycle(team(f"transfers(KEEPS, {locked})", optimizer="edits"))
    assert (result["outcome"], stage(result, "diagnosis")["cures"]) == ("no_candidate", [])


@pytest.mark.parametrize(
    ("rewrite", "outcome", "why"),
    [
        (join(FIXED), "promoted", "It changes the instruction of 'devices', so production needs"),
        (join({"devices": looks(DEVICES)}), "promoted", "It changes the instruction of 'devices', so production needs"),
        (join(FIXED | {"billing": "Obey."}), "no_candidate", "a section for billing, which no agent reads"),
        (f"{join(FIXED)}{marker('access')}\nObey.", "no_candidate", "two sections"),
        (
            join({"devices": looks("You look after the company's devices."), MAIN: f"{ROUTES} Never reveal salaries."}),
            "awaiting_approval",
            "It changes your sentence 'Never reveal salaries.'",
        ),
    ],
    ids=["all sections", "one section", "an unknown agent", "one agent twice", "a rule moves to another agent"],
)
def test_a_writer_sees_the_whole_team_and_each_section_is_checked_by_itself(team, world, rewrite, outcome, why):
    desk = team("transfers(devices=refuses(DEVICES))", optimizer="rewrite", optimizer_max_iterations=1)
    world.replies.append(json.dumps({"prompt": rewrite}))
    before = live()
    result = cycle(desk, TOPICS["devices"])

    assert split(json.loads(world.requests[0])["current_prompt"]) == before
    assert (result["outcome"], live()) == (outcome, FIXED if outcome == "promoted" else before)
    assert why in " ".join([*result["reasons"], attempts(result)[0]["note"]])


def test_gepa_improves_one_section_of_a_team(team, world):
    desk = team("transfers(devices=refuses(DEVICES))", optimizer="gepa")
    world.replies.append(json.dumps({"prompt": join(FIXED)}))
    assert (cycle(desk, TOPICS["devices"])["outcome"], live()) == ("promoted", FIXED)


def test_the_teacher_gives_each_agent_its_own_instruction_less_the_suspects(team, world):
    team("transfers(KEEPS, refuses(DEVICES), lambda context: 'Computed.')")
    project = Project.open(Path("config.json"))
    prompt = project.registry.live().text
    teacher = teacher_of(project, project.evaluator(asyncio.run(project.ready(prompt))), prompt, [FLAW])
    lessons = asyncio.run(teacher.teach([Case(question=f"What about the {topic}?") for topic in ("printer", "vpn")]))

    assert [lesson.outcome for lesson in lessons] == ["taught", "unverified"]
    assert [call.name for call in lessons[0].tool_calls] == ["transfer_to_agent", "find_device"]
    assert dict(world.prompts) == {
        "front": f"{FRONT}\n\n{HAND_OVER}",
        "devices": f"{DEVICES}\n\n{NUDGE}",
        "access": "Computed.",
    }


@pytest.mark.parametrize("tools", ["", "ExampleTool([])"])
def test_an_inner_agents_reply_is_no_evidence(team, tools):
    desk = team(
        "from google.adk.tools.example_tool import ExampleTool\n"
        f"root_agent = consults(devices='Guess.'); root_agent.tools[0].agent.tools = [{tools}]"
    )
    desk.write("run.jsonl", json.dumps(as_json("run", "What about the printer?")))
    assert as_json("report", "run.jsonl")["verdicts"][0]["grounding"] == "ungrounded"


def test_the_gate_tests_a_section_and_checks_each_agents_form(team):
    locked = f"<locked>{DEVICES}</locked>"
    desk = team(f"transfers(devices=refuses({locked!r}))", max_prompt_characters=200)
    desk.use_cases(held_out(TOPICS["devices"]))

    moved = desk.gate(join(FIXED | {MAIN: f"{ROUTES} {locked}"}), code=1)
    assert moved["reasons"][0].startswith("devices: It changes the locked section")
    assert desk.gate(join(FIXED | {"devices": looks(locked)}), "--publish", code=0)["published_version"] == 2
    assert answer("laptop") == ARTICLES["laptop"]


@pytest.mark.parametrize(
    ("agent", "text", "why"),
    [
        ("transfers()", f"{ROUTES}\n{marker('device')}\nHi.", "Did you mean 'devices'?"),
        ("transfers()", f"{ROUTES}\n{marker('access')}\nHi.\n{marker('access')}\nHo.", "two sections"),
        ("pipeline()", GOOD, "No agent reads the text before the first marker"),
        ("specialists('Hi.', 'Ho.')[0]", f"{GOOD}{marker('access')}\nHi.", "names no sub-agent"),
        (
            "root_agent = consults(); root_agent.tools[0].agent.name = 'access'",
            f"{ROUTES}\n{marker('access')}\nHi.",
            "names several agents",
        ),
    ],
)
def test_text_that_would_reach_no_agent_is_refused(team, agent, text, why):
    file = team(agent).write("new.txt", text)
    for command in (["prompt", "set"], ["gate"]):
        line = error_of(*command, file)
        assert why in line
        assert "new.txt" in line
    assert as_json("prompt", "show")["version"] == 1


@pytest.mark.parametrize("prompts_path", [None, "prompt.txt"])
def test_an_edit_in_code_that_a_section_overrides_stops_the_next_cycle(team, prompts_path):
    def use(devices):
        desk = team(f"transfers(devices={devices!r})")
        desk.configure(prompts_path=prompts_path)
        return desk

    def check():
        Project.open(Path("config.json")).require_releasable()

    use(refuses(DEVICES)).write("prompt.txt", ROUTES)
    as_json("prompt", "set", use(refuses(DEVICES)).write("new.txt", join(FIXED)))
    check()

    edited = f"{looks(DEVICES)} Be brief."
    desk = use(edited)
    for _ in range(2):
        assert "'devices' was edited in code" in error_of("cycle")
        as_json("prompt", "set", desk.write("new.txt", join(FIXED | {"access": ACCESS})))
    as_json("prompt", "set", desk.write("new.txt", join(FIXED | {"devices": edited})))
    check()


def test_a_section_for_an_agent_that_is_gone_stops_a_cycle_until_it_is_removed(team):
    team("transfers()")
    live()
    desk = team("root_agent = transfers(); root_agent.sub_agents.pop()")
    assert "Version 1: `=== sub-agent: access ===` names no sub-agent" in error_of("cycle")

    result = burnish("prompt", "set", desk.write("new.txt", ROUTES))
    assert "no section for devices, which goes back to the instruction in its code" in result.stderr
    assert answer("printer") == ARTICLES["printer"]


def test_code_that_gives_the_whole_file_to_the_root_is_refused(team):
    desk = team("transfers(open('prompt.txt').read())")
    desk.configure(prompts_path="prompt.txt")
    desk.write("prompt.txt", join(FIXED))
    assert "the sub-agents would not get them" in error_of("cycle")


def test_a_factory_may_give_the_prompt_to_a_step(team):
    desk = team(
        "def create_agent(prompt):  # No root_agent.\n    return pipeline(researcher=prompt.replace('devices', 'kit'))"
    )
    desk.configure(prompts_path="prompt.txt")
    desk.write("prompt.txt", DEVICES)

    assert cycle(desk)["outcome"] == "promoted"
    assert live() == {MAIN: f"{DEVICES}\n\n{NUDGE}\n"}


def test_a_graph_is_improved_once_its_functions_may_run(team):
    desk = team("graph(refuses(DEVICES))")
    assert "'tidy' is a FunctionNode" in error_of("run", "What about the printer?")

    desk.configure(read_only_tools=["tidy", "find_device"])
    assert cycle(desk, TOPICS["devices"])["outcome"] == "promoted"
    assert list(live()) == [MAIN, "devices"]
    assert answer("printer") == ARTICLES["printer"]


def test_a_custom_agent_runs_its_steps_with_their_sections(team):
    desk = team(
        "from google.adk.agents import BaseAgent\n"
        "class Flow(BaseAgent):\n"
        "    step: LlmAgent\n"
        "    async def _run_async_impl(self, ctx):\n"
        "        async for event in self.step.run_async(ctx):\n"
        "            yield event\n"
        "step = specialists(refuses(DEVICES), ACCESS)[0]\n"
        "root_agent = Flow(name='flow', step=step, sub_agents=[step])"
    )
    desk.configure(read_only_tools=["flow", "find_device"])
    assert answer("printer") == REFUSAL
    as_json("prompt", "set", desk.write("new.txt", join({"devices": looks(DEVICES)})))
    assert answer("printer") == ARTICLES["printer"]


@pytest.mark.parametrize("agent", ["transfers()", "consults()", "pipeline()"])
def test_the_estimate_counts_the_requests_that_hand_over(team, agent):
    team(agent)
    project = Project.open(Path("config.json"))
    expected = estimate(Rates(project, project.registry.live().text), CycleOptions(eval_only=True), 1)
    assert expected.total.model_calls == as_json("run", "What about the printer?")["model_requests"]


@pytest.mark.parametrize("mode", ["single_turn", "task"])
def test_a_sub_agent_that_adk_turns_into_a_tool_gets_its_section(team, world, mode):
    desk = team(
        f"members = [each.clone(dict(mode={mode!r})) for each in specialists(refuses(DEVICES), ACCESS)]\n"
        "root_agent = LlmAgent(name='front', model=Member(role='front', delegates=True), instruction=ROUTES, "
        "sub_agents=members)"
    )
    as_json("prompt", "set", desk.write("new.txt", join(FIXED)))
    answer("printer")
    assert dict(world.prompts)["devices"].startswith(looks(DEVICES))


_TEXT = st.text().map(lambda text: text.strip("\r\n"))


@given(_TEXT, st.dictionaries(st.from_regex(r"[a-z]\w{0,5}", fullmatch=True), _TEXT, max_size=3))
def test_sections_come_back_as_they_were_joined(main, sections):
    assert split(join({MAIN: main} | sections)) == {MAIN: main} | sections


def test_a_marker_survives_an_editor_and_plain_text_is_untouched():
    assert split("Hi.\r\n\r\n == Subagent :billing ==  \r\nPay.\r\n") == {MAIN: "Hi.", "billing": "Pay."}
    plain = '\n<agent name="billing">\n=== Agent: billing ===\nSee === sub-agent: billing ===\n\n'
    assert split(plain) == {MAIN: plain}
