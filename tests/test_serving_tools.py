import asyncio
from datetime import timedelta

import pytest
from google.adk.agents import LlmAgent
from test_serving_sub_agents import ask, runner_of, turn
from test_tool_descriptions import ADK, AGENTS, IN_CODE, NEW, describing, project_of, run, sent

import burnish
from burnish.agents.serving import Canary, Offer, Prompt, ServedPrompt
from burnish.core.records import now
from conftest import as_json
from scripted import GOOD, Scripted, create_agent, say, search_kb


@pytest.fixture(autouse=True)
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr("burnish.agents.serving.REFRESH_SECONDS", 0)
    monkeypatch.setattr("burnish.agents.serving.log.warning", lambda text, *values: said.append(text % values))
    return said


def serving(text):
    return ServedPrompt(lambda: Offer(Prompt(2, text)))


@pytest.mark.parametrize("agent", ["function", "toolset", "sub-agent", "consulted"])
def test_a_release_and_its_rollback_reach_an_adk_tool_in_mid_conversation(desk, world, warnings, agent):
    project, served = project_of(desk, AGENTS[agent]), burnish.serve("config.json")
    root = project.source._root
    root.instruction = served.instruction
    runner = runner_of(root, served.plugin)

    assert (ask(runner, "a")[1], sent(world)) == ("1", {IN_CODE})
    # It begins with the code's, so a second application would show.
    longer = f"{IN_CODE} {NEW}"
    as_json("prompt", "set", desk.write("new.txt", describing(longer)))
    assert (ask(runner, "a")[1], sent(world)) == ("2", {longer})
    as_json("prompt", "rollback")
    assert (ask(runner, "a")[1], sent(world)) == ("1", {IN_CODE})
    assert not any("===" in prompt for prompt in world.prompts)
    assert not any(each.startswith("Version") for each in warnings)

    run(project, describing())
    assert sent(world) == {NEW}, "serving leaves no callback that evaluation would refuse"


def test_in_a_canary_each_session_has_its_own_versions_description():
    class Echo(Scripted):
        async def generate_content_async(self, llm_request, stream=False):
            await asyncio.sleep(0)
            text = llm_request.config.tools[0].function_declarations[0].description
            async for reply in Scripted(script=lambda *_: say(text)).generate_content_async(llm_request):
                yield reply

    canary = Canary(Prompt(2, describing()), 0.5, now() + timedelta(hours=1))
    served = ServedPrompt(lambda: Offer(Prompt(1, GOOD), canary))
    agent = LlmAgent(name="helpdesk", model=Echo(), instruction=served.instruction, tools=[search_kb])
    runner = runner_of(agent, served.plugin)

    async def everyone():
        return await asyncio.gather(*(turn(runner, str(number)) for number in range(12)))

    assert set(asyncio.run(everyone())) == {(IN_CODE, "1"), (NEW, "2")}


def test_the_owners_callback_still_runs(desk, world):
    source = ADK + "seen = []\nroot_agent = front(tools=[search_kb], before_model_callback=lambda **_: seen.append(1))"
    module = project_of(desk, source).source._module
    runner = runner_of(module.root_agent, serving(describing()).plugin)
    ask(runner), ask(runner)

    assert (module.seen, sent(world)) == ([1, 1], {NEW})


@pytest.mark.parametrize("agent", ["pydantic function", "pydantic mcp"])
def test_a_pydantic_ai_run_gets_the_text_and_the_descriptions_apart(desk, world, warnings, agent):
    root, served = project_of(desk, AGENTS[agent]).source._root, burnish.serve("config.json")

    async def answer():
        prompt = await served.for_session("s")
        with root.override(instructions=prompt.text):
            await root.run("What about the vpn?", capabilities=[prompt.capability])
        return prompt.tool_descriptions, sent(world)

    as_json("prompt", "set", desk.write("new.txt", describing()))
    assert asyncio.run(answer()) == ({"search_kb": NEW}, {NEW})
    assert set(world.prompts) == {GOOD.strip()}
    as_json("prompt", "rollback")
    assert asyncio.run(answer()) == ({}, {IN_CODE})
    assert not any(each.startswith("Version") for each in warnings)


def test_code_that_takes_only_the_text_is_told_once(warnings):
    served = serving(describing())

    assert [asyncio.run(served.for_session("s")).text for _ in range(3)] == [GOOD.strip()] * 3
    (warning,) = warnings
    assert "only its text was used" in warning


def test_without_the_plugin_the_description_is_not_served_and_the_log_says_so(world, warnings):
    ask(runner_of(create_agent(serving(describing()).instruction)))

    assert sent(world) == {IN_CODE}
    assert "===" not in world.prompts[0]
    (warning,) = warnings
    assert "the App lacks served.plugin" in warning


def test_a_description_for_a_tool_that_is_not_deployed_is_logged_once(warnings):
    served = serving(describing(name="search_db"))
    runner = runner_of(create_agent(served.instruction), served.plugin)
    ask(runner), ask(runner)

    assert warnings == ["Version 2 has a description for search_db, but no tool has that name."]
