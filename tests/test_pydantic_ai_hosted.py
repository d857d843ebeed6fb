"""A Pydantic AI agent on the real clients, against a server on loopback."""

import json

import pytest
import test_hosted_models
from test_hosted_models import VERDICT, OpenAi

from conftest import as_json, error_of
from scripted import GOOD

api, server = test_hosted_models.api, test_hosted_models.server

AGENT = """
from pydantic_ai import Agent
from scripted import search_kb
agent = Agent("openai-chat:own-model", instructions="Help.", tools=[search_kb], defer_model_check=True)
"""


def test_a_burnish_model_serves_the_agent(api, server, desk):
    desk.use_agent(AGENT)
    server.replies += [api.call("search_kb", {"topic": "printer"}), api.text("Floor 4.")]
    session = as_json("run", "Which printer?")

    assert (session["turns"][0]["answer"], session["model"], session["tokens"]) == ("Floor 4.", api.model, 14)
    asked, told = (body for _, body in server.requests)
    assert all(text in asked for text in ("Always call a tool", "Finds the article on a topic.", '"laptop"'))
    assert "The printer is on floor 4." in told
    assert told.count("pyd_ai_") == (2 if isinstance(api, OpenAi) else 0)


@pytest.mark.parametrize("ending", ["cut_off", "blocked"])
def test_a_reply_that_is_not_whole_is_the_agents_failure(api, server, desk, ending):
    desk.use_agent(AGENT)
    server.replies.append(api.cut_off("The printer is") if ending == "cut_off" else api.blocked())
    session = as_json("run", "Which printer?")
    assert session["complete"]
    assert session["turns"][0]["stopped"]


@pytest.fixture
def own(server, desk, monkeypatch):
    own = OpenAi()
    for name, value in own.environment(server.url).items():
        monkeypatch.setenv(name, value)
    desk.write("prompt.txt", GOOD)
    desk.configure(judge_model_id=None)
    return own


@pytest.mark.parametrize("model", ['"openai-chat:own-model"', "None"])
def test_the_contracts_model_answers_and_grades_in_each_repeat(own, server, desk, model):
    desk.use_agent(AGENT.replace("True", "False").replace('"openai-chat:own-model"', model))
    checks = {"contains": ["floor"], "min_tool_calls": 1, "judge_rubric": "Names the floor."}
    contract = {"agent_id": "a", "version": 1, "agent_model": "openai:own-model", "prompt": "Where?", "eval": checks}
    desk.write("prompt_eval.json", contract)
    grade = json.dumps({"reason": "It does.", "passed": True, "score": 1})
    server.replies += [own.call("search_kb", {"topic": "printer"}), own.text("Floor 4."), own.text(grade)] * 2

    report = as_json("check", "live", "--repeat", 2)

    assert [result["judge_pass"] for result in report["results"]] == [True, True]


@pytest.mark.parametrize("deferred", ["True", "False"])
def test_the_agents_own_model_answers_and_judges(own, server, desk, deferred):
    desk.use_agent(AGENT.replace("True", deferred))
    server.replies += [own.call("search_kb", {"topic": "printer"}), own.text("Floor 4."), own.text(VERDICT)]

    cycle = desk.cycle(["Which printer?"], "--eval-only")

    assert (cycle["quality_before"], cycle["model_calls"]) == (1, 3)
    assert {json.loads(body)["model"] for _, body in server.requests} == {"own-model"}

    server.replies[:] = [401]
    assert "No valid credentials for openai:own-model" in error_of("run", "Which printer?", code=3)
