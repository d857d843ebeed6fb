import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnish import serve
from burnish.cases.case import Case
from burnish.core.candidate import MAIN, Candidate, join, split, tool_key, tool_name, without_descriptions
from burnish.core.errors import InputError
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of
from judging import grade
from scripted import ARTICLES, FLAWED, GOOD, Scripted, cases

IN_CODE = "Finds the article on a topic."
NEW = "Looks up {topic} in the knowledge base.\n\nCall it first."
ADK = """
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.tools import FunctionTool, LongRunningFunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from scripted import Scripted, call, say, search_kb

class Shelf(BaseToolset):
    held = [FunctionTool(search_kb)]
    async def get_tools(self, readonly_context=None):
        return self.held

def inner():
    return LlmAgent(name="inner", model=Scripted(), instruction="Use a tool.", tools=[search_kb])

def front(name="", args={}, **options):
    model = Scripted(script=lambda prompt, question, result: call(name, **args) if name and not result else say("Hi."))
    return LlmAgent(name="helpdesk", model=model, instruction="Help.", **options)
"""
PYDANTIC = """
from pydantic_ai import Agent, FunctionToolset
from pydantic_ai.mcp import MCPToolset
from mcp.server.mcpserver import MCPServer
from burnish.models.pydantic_ai.served import BurnishModel
from scripted import Scripted, search_kb

def front(**options):
    return Agent(BurnishModel(Scripted()), name="helpdesk", instructions="Help.", **options)
"""
AGENTS = {
    "function": ADK + "root_agent = front(tools=[search_kb])",
    "toolset": ADK + "root_agent = front(tools=[Shelf()])",
    "sub-agent": ADK + "root_agent = front('transfer_to_agent', {'agent_name': 'inner'}, sub_agents=[inner()])",
    "consulted": ADK
    + "root_agent = front('inner', {'request': 'vpn'}, tools=[AgentTool(inner(), include_plugins=False)])",
    "pydantic function": PYDANTIC + "root_agent = front(tools=[search_kb])",
    "pydantic toolset": PYDANTIC + "root_agent = front(toolsets=[FunctionToolset([search_kb])])",
    "pydantic mcp": PYDANTIC + "server = MCPServer('desk', log_level='WARNING')\nserver.add_tool(search_kb)\n"
    "root_agent = front(toolsets=[MCPToolset(server)])",
    "no code": None,
}


def describing(text=NEW, name="search_kb", prompt=GOOD):
    return Candidate.of(prompt).with_texts({tool_key(name): text}).prompt


def sent(world, name="search_kb"):
    """The descriptions of a tool that the models have been sent since the last look."""
    requests, world.requests = world.requests, []
    declared = [
        each for request in requests for tool in request.config.tools or () for each in tool.function_declarations
    ]
    return {each.description for each in declared if each.name == name}


def project_of(desk, source):
    if source:
        desk.use_agent(source)
    else:
        desk.use_model(Scripted())
        desk.write("tools.json", [{"name": "search_kb", "description": IN_CODE}])
        desk.configure(agent_module=None, model_id="scripted", tools_path="tools.json")
    return Project.open(desk.folder / "config.json")


def run(project, prompt):
    case = Case(question="What about the vpn?", state={"topic": "filled"})
    (session,) = asyncio.run(project.runner.run(prompt, [case], ""))
    assert session.complete, session.failure


texts = st.text("ab {}=:\n", max_size=20).map(lambda text: text.strip("\n"))


@given(texts, st.dictionaries(st.sampled_from(["a", "b", tool_key("a"), tool_key("x.y-z")]), texts))
def test_sections_survive_a_round_trip_and_descriptions_come_off_whole(main, sections):
    prompt = join({MAIN: main} | sections)

    assert split(prompt) == {MAIN: main} | sections
    assert split(without_descriptions(prompt)) == {k: v for k, v in split(prompt).items() if not tool_name(k)}


def test_a_description_cannot_hold_a_marker_or_be_given_twice():
    with pytest.raises(InputError, match="description of the tool 'search_kb' has a line"):
        describing("Fine.\n=== tool: other ===")
    with pytest.raises(InputError, match="two sections for the tool 'search_kb'"):
        split(describing() + "=== tool: search_kb ===")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_run_has_the_prompts_description_and_the_next_has_the_codes(desk, world, agent):
    project = project_of(desk, AGENTS[agent])

    for prompt, description in [(describing(), NEW), (GOOD, IN_CODE)]:
        listed = {tool.name: tool.description for tool in asyncio.run(project.ready(prompt))}
        run(project, prompt)
        assert {listed["search_kb"]} == sent(world) == {description}
    assert not any("===" in prompt or "knowledge base" in prompt for prompt in world.prompts)
    assert project.source.team(describing()).parts[MAIN] == GOOD.strip()
    assert project.source.team(describing()).is_single == project.source.team(GOOD).is_single


def test_an_agent_that_is_a_tool_can_be_described(desk, world):
    run(project_of(desk, AGENTS["consulted"]), describing(name="inner"))
    assert sent(world, "inner") == {NEW}


def test_what_adk_adds_to_a_description_stays(desk, world):
    project = project_of(desk, ADK + "root_agent = front(tools=[LongRunningFunctionTool(search_kb)])")
    run(project, GOOD)
    (before,) = sent(world)
    run(project, describing())

    assert before != IN_CODE
    assert sent(world) == {before.replace(IN_CODE, NEW)}


@pytest.mark.parametrize("agent", ["function", "pydantic mcp", "no code"])
@pytest.mark.parametrize("command", [("prompt", "set"), ("gate",)])
def test_a_section_for_no_tool_is_refused(desk, world, agent, command):
    project_of(desk, AGENTS[agent])
    error = error_of(*command, desk.write("new.txt", describing(name="search_db")))

    assert "new.txt: `=== tool: search_db ===` names no tool of the agent. Did you mean 'search_kb'?" in error
    assert world.requests == []


def test_a_cycle_does_not_start_with_a_section_for_no_tool(desk, world):
    desk.write("prompt.txt", describing(name="search_db"))
    assert "Did you mean 'search_kb'?" in error_of("cycle", "--traffic", desk.write("traffic.txt", "Hello?"))
    assert world.requests == []


def test_a_prompt_with_no_section_is_set_without_the_agent(desk):
    desk.use_agent("raise RuntimeError('imported')")
    assert as_json("prompt", "set", desk.write("new.txt", GOOD))["version"] == 2


def test_a_description_is_no_part_of_the_policy(desk):
    desk.write("prompt.txt", describing())
    before_the_registry = Project.open(desk.folder / "config.json").panel.standard
    as_json("prompt", "show")

    for standard in (before_the_registry, Project.open(desk.folder / "config.json").panel.standard):
        assert [standard.policy] == list(standard.prompts) == [GOOD.strip()]


class Obedient(Scripted):
    """Looks an article up only if the tool's description says to."""

    async def generate_content_async(self, llm_request, stream=False):
        is_told = "Call it first" in llm_request.config.tools[0].function_declarations[0].description
        llm_request.config.system_instruction = GOOD if is_told else FLAWED
        async for reply in super().generate_content_async(llm_request):
            yield reply


OBEDIENT = """
from google.adk.agents import LlmAgent
from scripted import search_kb
from test_tool_descriptions import Obedient

def create_agent(prompt):
    return LlmAgent(name="helpdesk", model=Obedient(), instruction=prompt, tools=[search_kb])
"""


def test_a_better_description_passes_the_gate_and_its_diff_shows_the_codes(desk):
    desk.use_agent(OBEDIENT)
    desk.use_cases(cases(12))
    result = desk.gate(describing(prompt=FLAWED), "--publish", code=0)

    assert result["published_version"] == 2
    changed = [line for line in as_json("prompt", "diff")["diff"].splitlines()[2:] if line[0] in "+-"]
    assert changed == [f"-{IN_CODE}", *(f"+{line}" for line in NEW.splitlines())]


def test_the_judge_is_never_shown_the_candidates_description(desk):
    desk.use_agent(OBEDIENT)
    desk.use_cases([{key: value for key, value in case.items() if key != "contains"} for case in cases(8)])
    judge = desk.use_judge(lambda document: grade())
    burnish("gate", desk.write("new.txt", describing(prompt=FLAWED)))

    shown = str(judge.requests)
    assert IN_CODE in shown
    assert ARTICLES["printer"] in shown, "it judged the candidate's runs"
    assert "knowledge base" not in shown


def test_for_an_agent_that_reads_the_file_a_description_awaits_approval(desk):
    desk.use_agent(OBEDIENT + "root_agent = create_agent(open('prompt.txt').read())")
    desk.use_cases(cases(12))
    promotion = desk.gate(describing(prompt=FLAWED), "--publish", code=0)["promotion"]

    assert promotion["outcome"] == "awaiting_approval"
    assert "reads the prompt's file itself" in " ".join(promotion["reasons"])
    assert (desk.folder / "prompt.txt").read_text() == FLAWED
    assert "only burnish.serve gives to the tools" in burnish("prompt", "approve").stderr


@pytest.mark.parametrize("agent", ["function", "pydantic function"])
def test_code_that_gives_a_file_with_descriptions_to_its_agent_is_refused(desk, agent):
    desk.write("prompt.txt", describing())
    desk.use_agent(AGENTS[agent].replace('"Help."', "open('prompt.txt').read()"))
    assert "the tools and the sub-agents would not get them" in error_of("cycle")


@pytest.mark.parametrize("agent", ["function", "no code"])
def test_an_edit_in_code_that_a_section_overrides_stops_a_release_until_it_is_in_a_version(desk, agent):
    def reopened():
        return Project.open(desk.folder / "config.json")

    project_of(desk, AGENTS[agent])
    as_json("prompt", "set", desk.write("new.txt", describing()))
    reopened().require_releasable()

    if AGENTS[agent]:
        desk.use_agent(ADK + "def search_kb(topic: str):\n    'Edited.'\nroot_agent = front(tools=[search_kb])")
    else:
        desk.write("tools.json", [{"name": "search_kb", "description": "Edited."}])
    assert "The description of the tool 'search_kb' was edited in code" in error_of("cycle")
    as_json("prompt", "set", desk.write("new.txt", describing("Another.")))
    assert "was edited in code" in error_of("cycle")
    as_json("prompt", "set", desk.write("new.txt", describing("Edited.")))
    reopened().require_releasable()
    assert "goes back to the description in its code" in burnish("prompt", "set", desk.write("new.txt", GOOD)).stderr


def test_a_heading_that_is_like_a_marker_stays_text_and_is_pointed_out(desk):
    headed = f"{GOOD}\n== Tool: search_kb ==\nUse it."
    result = burnish("prompt", "set", desk.write("new.txt", headed))

    assert split(headed) == {MAIN: headed}
    assert (result.exit_code, "`== Tool: search_kb ==` is plain text" in result.stderr) == (0, True)


def test_a_version_from_before_tool_sections_is_served_as_it_was_until_a_person_says_what_it_means(desk):
    def served():
        prompt = asyncio.run(serve("config.json").current())
        return prompt.parts[MAIN], prompt.text, prompt.tool_descriptions

    old = describing()
    desk.write("prompt.txt", old)
    as_json("prompt", "show")
    (mark,) = desk.folder.glob(".burnish/prompts/versions/*.tool-sections")
    mark.unlink()

    assert served() == (old, old, {})
    for command in [("cycle",), ("gate", desk.write("new.txt", GOOD))]:
        assert "was plain text when it was written" in error_of(*command)
    assert as_json("prompt", "set", "prompt.txt")["version"] == 2
    assert served() == (GOOD.strip(), GOOD.strip(), {"search_kb": NEW})
    as_json("prompt", "rollback")
    assert served() == (old, old, {})


def test_for_an_agent_with_no_code_the_first_description_awaits_approval(desk):
    project_of(desk, AGENTS["no code"])
    recorded = [{"name": "search_kb", "args": {"topic": "vpn"}, "result": {"article": ARTICLES["vpn"]}}]
    desk.use_cases([{"question": "Is the vpn slow?", "contains": ["12 hours"], "recorded_calls": recorded}])

    def publish(text):
        return desk.gate(describing(text), "--no-worse", "--publish", code=0)["promotion"]["outcome"]

    assert (publish(NEW), (desk.folder / "prompt.txt").read_text()) == ("awaiting_approval", FLAWED)
    as_json("prompt", "approve")
    assert publish(f"{NEW} Always.") == "promoted"
