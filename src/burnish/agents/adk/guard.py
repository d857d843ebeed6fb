"""Which parts of an ADK agent can act, and which only pass control."""

import inspect
from collections.abc import Collection
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.loop_agent import LoopAgent
from google.adk.agents.parallel_agent import ParallelAgent
from google.adk.agents.sequential_agent import SequentialAgent
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.workflow import BaseNode, JoinNode, Workflow

from burnish.agents.adk.instructions import all_agents, llm_agents
from burnish.core.errors import InputError
from burnish.core.session import CONTROL_TOOLS

CODE_EXECUTOR = "code_executor"
_PLAIN_AGENTS = (LlmAgent, SequentialAgent, ParallelAgent, LoopAgent)


def is_plumbing(tool: BaseTool) -> bool:
    """Whether this is ADK's own machinery, which does nothing but pass control to agents that are guarded too."""
    code = getattr(tool, "func", type(tool).run_async)
    if not _is_adk_code(code):
        return False
    if isinstance(tool, AgentTool):
        return tool.include_plugins and all(_is_plain(agent) for agent in all_agents(tool.agent))
    # ADK's MCP and OpenAPI tools can have any name, so a control tool is known by its module too.
    is_control = tool.name in CONTROL_TOOLS and code.__module__.endswith(f"{tool.name}_tool")
    # A bare BaseTool stands in for a name that the model made up.
    return is_control or type(tool) is BaseTool


def is_built_in(tool: BaseTool) -> bool:
    """Whether it only adds to a request, as a provider's search does. A model cannot call it."""
    return _is_adk_code(type(tool)) and tool._get_declaration() is None


def reads_state(tool: BaseTool) -> bool:
    function = getattr(tool, "func", None)
    return callable(function) and getattr(tool, "_context_param_name", None) in inspect.signature(function).parameters


def stateful_tools(root: BaseNode) -> dict[str, BaseTool]:
    """The function tools that are handed the session's state, by name."""
    listed = [each for agent in llm_agents(root) for each in agent.tools]
    tools = [FunctionTool(each) if inspect.isroutine(each) else each for each in listed]
    return {tool.name: tool for tool in tools if isinstance(tool, FunctionTool) and reads_state(tool)}


def _is_adk_code(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("google.adk.")


def _is_plain(agent: BaseNode) -> bool:
    if not isinstance(agent, _PLAIN_AGENTS):
        return type(agent) in (Workflow, JoinNode)
    runs_own_code = not _is_adk_code(type(agent)._run_async_impl)
    return not runs_own_code and not getattr(agent, CODE_EXECUTOR, None)


def require_guardable(root: BaseNode, read_only: Collection[str]) -> None:
    """Rejects agents that act without a tool call: remote or custom agents, graph functions and code executors."""
    for agent in all_agents(root):
        if not _is_plain(agent) and agent.name not in read_only:
            what = "has a code executor" if getattr(agent, CODE_EXECUTOR, None) else f"is a {type(agent).__name__}"
            raise InputError(
                f"The agent {agent.name!r} {what}, which can act without calling a tool. "
                f"If it changes nothing, add {agent.name!r} to read_only_tools."
            )
