"""Copying an ADK agent, with the agents under it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.agent_tool import AgentTool

from burnish.runs.agent import Resolver
from burnish.runs.recorder import screen_for_current_run
from burnish.template import render


def copy_agent(original: BaseAgent, model: BaseLlm | None, resolve: Resolver) -> BaseAgent:
    root = original.clone()
    for agent in _tree(root):
        if not isinstance(agent, LlmAgent):
            continue
        agent.model = model or resolve(agent.model or agent.canonical_model)
        if isinstance(agent.instruction, str) and agent.instruction:
            agent.instruction = partial(render, agent.instruction)
        agent.tools = [_copy_tool(tool, model, resolve) for tool in agent.tools]
        # Not in the plugin, which runs before the agent's own callbacks have added to the request.
        agent.before_model_callback = [*agent.canonical_before_model_callbacks, _screen]
    return root


def _screen(callback_context: CallbackContext, llm_request: LlmRequest) -> None:
    screen_for_current_run(llm_request)


def _copy_tool(tool: Any, model: BaseLlm | None, resolve: Resolver) -> Any:
    if not isinstance(tool, AgentTool):
        return tool
    twin = object.__new__(type(tool))
    # Without our plugin, the inner agent's tools would run unguarded.
    vars(twin).update(vars(tool), agent=copy_agent(tool.agent, model, resolve), include_plugins=True)
    return twin


def _tree(agent: BaseAgent) -> Iterator[BaseAgent]:
    yield agent
    for child in agent.sub_agents:
        yield from _tree(child)


def all_agents(root: BaseAgent) -> Iterator[BaseAgent]:
    """The root, its sub-agents, and the agents that any of them uses as a tool."""
    for agent in _tree(root):
        yield agent
        for tool in getattr(agent, "tools", ()):
            if isinstance(tool, AgentTool):
                yield from all_agents(tool.agent)


def llm_agents(root: BaseAgent) -> list[LlmAgent]:
    return [agent for agent in all_agents(root) if isinstance(agent, LlmAgent)]
