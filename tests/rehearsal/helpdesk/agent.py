"""The scripted help desk of tests/scripted.py, served as a user would serve an agent. No model answers here."""

from pathlib import Path

from google.adk.apps import App

import burnish
from burnish.cloud.event_log import logging_plugins

from .scripted import create_agent


def break_the_tool(tool, args, tool_context):
    """A fault that only production has, so that no gate can find it."""
    return {"status": "error"} if tool_context.state.get("tool_is_down") else None


def create_app():
    served = burnish.serve(Path(__file__).with_name("config.json"))
    agent = create_agent(served.instruction)
    agent.before_tool_callback = break_the_tool
    return App(name="helpdesk", root_agent=agent, plugins=[served.plugin, *logging_plugins()])
