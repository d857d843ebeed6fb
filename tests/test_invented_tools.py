"""A model can put a user's words in the name of a tool that it invents, so telemetry must not get that name."""

import pytest
import test_any_agent
import test_pydantic_ai
from test_any_agent import BARE, server, shop  # noqa: F401
from test_pydantic_ai import project  # noqa: F401


@pytest.fixture
def reported(monkeypatch):
    names = []
    monkeypatch.setattr("burnish.telemetry.events.tool_call", names.append)
    return names


def test_a_pydantic_ai_agents_invented_tool_is_reported_without_its_name(project, reported):  # noqa: F811
    test_pydantic_ai.run(project("agent = Agent(calling('ada_lovelace'), tools=TOOLS)").runner)
    assert set(reported) == {None}


def test_run_agent_reports_only_the_names_of_its_declared_tools(shop, reported):  # noqa: F811
    body = "run.call_tool('get_order', {}, dict); run.call_tool('ada', 'broken', dict); run.call_tool('ada', {}, dict)"
    shop.use("loop", BARE.format(body).replace("[]", "[{'name': 'get_order'}]"))
    test_any_agent.run()
    assert reported == ["get_order", None, None]
