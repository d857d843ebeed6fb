import asyncio
from datetime import timedelta
from functools import partial

import pytest
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.genai import types

import burnish
import teams
from burnish.agents.serving import Canary, Offer, Prompt, ServedPrompt
from burnish.core.candidate import MAIN, join
from burnish.core.records import now
from conftest import as_json
from scripted import ARTICLES, REFUSAL
from teams import DEVICES, ROUTES, looks, refuses

OLD = refuses(DEVICES)
RELEASED = join({MAIN: ROUTES, "devices": looks(DEVICES)})


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setattr("burnish.agents.serving.REFRESH_SECONDS", 0)


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr("burnish.agents.serving.log.warning", lambda text, *values: said.append(text % values))
    return said


def runner_of(agent, *plugins):
    return InMemoryRunner(app=App(name="helpdesk", root_agent=agent, plugins=list(plugins)))


async def turn(runner, session_id):
    """The answer, and the version that the session is tagged with."""
    sessions, where = runner.session_service, {"user_id": "u", "session_id": session_id}
    if not await sessions.get_session(app_name="helpdesk", **where):
        await sessions.create_session(app_name="helpdesk", **where)
    events = [
        event async for event in runner.run_async(new_message=types.UserContent("What about the printer?"), **where)
    ]
    state = (await sessions.get_session(app_name="helpdesk", **where)).state
    return [event for event in events if event.content][-1].content.parts[0].text, state.get("prompt_version")


def ask(runner, session_id="s"):
    return asyncio.run(turn(runner, session_id))


@pytest.mark.parametrize(
    "agent",
    [
        "transfers(served.instruction, OLD)",
        "transfers(served.instruction, lambda context: OLD)",
        "consults(served.instruction, OLD)",
        "consults(served.instruction, OLD, include_plugins=False)",
    ],
)
def test_a_release_and_its_rollback_reach_a_sub_agent_in_mid_conversation(desk, world, agent):
    desk.write("prompt.txt", ROUTES)
    desk.use_agent("from teams import transfers as create_agent")
    served = burnish.serve("config.json")
    runner = runner_of(eval(agent, vars(teams) | {"served": served, "OLD": OLD}), served.plugin)

    assert ask(runner) == (REFUSAL, "1")
    as_json("prompt", "set", desk.write("new.txt", RELEASED))
    assert ask(runner) == (ARTICLES["printer"], "2")
    as_json("prompt", "rollback")
    assert ask(runner) == (REFUSAL, "1")
    assert {prompt for role, prompt in world.prompts if role == "front"} == {ROUTES}


def test_a_workflow_needs_only_the_plugin(desk):
    desk.use_agent("from teams import *\nroot_agent = pipeline(writer=refuses(WRITER))")
    desk.configure(prompts_path=None)
    runner = runner_of(teams.pipeline(writer=refuses(teams.WRITER)), burnish.serve("config.json").plugin)

    assert ask(runner, "before") == (REFUSAL, "1")
    as_json("prompt", "set", desk.write("new.txt", join({"writer": teams.WRITER})))
    assert ask(runner, "after") == (ARTICLES["printer"], "2")


def test_a_node_of_a_graph_gets_its_section(warnings):
    offers = [Offer(Prompt(2, join({"devices": looks(DEVICES), "later": "Wait."})))]
    runner = runner_of(teams.graph(OLD), ServedPrompt(lambda: offers[-1]).plugin)

    assert ask(runner, "a") == (ARTICLES["printer"], "2")
    offers.append(Offer(Prompt(1, "")))
    assert ask(runner, "b") == (REFUSAL, "1")
    assert warnings == []


@pytest.mark.parametrize("team", [teams.transfers, teams.consults, partial(teams.consults, include_plugins=False)])
def test_in_a_canary_each_sessions_sub_agent_follows_that_sessions_version(team):
    canary = Canary(Prompt(2, RELEASED), 0.5, now() + timedelta(hours=1))
    served = ServedPrompt(lambda: Offer(Prompt(1, ROUTES), canary))
    runner = runner_of(team(served.instruction, OLD), served.plugin)

    async def everyone():
        return await asyncio.gather(*(turn(runner, str(number)) for number in range(12)))

    first = asyncio.run(everyone())
    assert set(first) == {(REFUSAL, "1"), (ARTICLES["printer"], "2")}
    assert asyncio.run(everyone()) == first


def test_without_the_plugin_only_the_served_instruction_gets_its_section_and_the_log_says_so(warnings):
    served = ServedPrompt(lambda: Offer(Prompt(2, RELEASED)))

    assert ask(runner_of(teams.transfers(served.instruction, served.instruction))) == (ARTICLES["printer"], None)
    assert ask(runner_of(teams.transfers(served.instruction, OLD))) == (REFUSAL, None)
    (warning,) = warnings
    assert "the App lacks served.plugin" in warning


def test_a_section_for_an_agent_that_is_not_deployed_is_logged_once(warnings):
    served = ServedPrompt(lambda: Offer(Prompt(2, join({MAIN: ROUTES, "hardware": "Look."}))))
    runner = runner_of(teams.transfers(served.instruction), served.plugin)

    assert [ask(runner, name) for name in "ab"] == [(ARTICLES["printer"], "2")] * 2
    assert warnings == ["Version 2 has an instruction for hardware, but no agent has that name."]


def test_a_sub_agent_that_is_given_the_served_instruction_is_evaluated_with_the_candidate(desk, world):
    desk.write("prompt.txt", OLD)
    desk.use_agent(
        "import burnish, teams\nserved = burnish.serve('config.json')\n"
        "root_agent = teams.transfers(served.instruction, served.instruction)"
    )
    desk.configure(read_only_tools=["find_device"])
    desk.use_cases([{"question": "What about the printer?", "contains": [ARTICLES["printer"]]}])
    desk.gate(looks(DEVICES), code=1)

    assert ("devices", looks(DEVICES)) in world.prompts
