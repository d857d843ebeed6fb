"""Copying an ADK agent, with the agents under it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import BaseNode, Workflow

from burnish.agents.adk.instructions import children, instruction_under, with_sub_agents
from burnish.agents.adk.toolsets import watched
from burnish.agents.agent import Resolver
from burnish.template import render


def copy_agent(original: BaseNode, parts: Mapping[str, str], model: BaseLlm | None, resolve: Resolver) -> BaseNode:
    """Copies the tree, and gives each agent its text from `parts` and the candidate's model."""
    root = _clone(original)
    twins = dict(zip(map(id, with_sub_agents(original)), with_sub_agents(root), strict=True))
    for agent in twins.values():
        _point_at(twins, agent)
        if not isinstance(agent, LlmAgent):
            continue
        agent.model = model or resolve(agent.model or agent.canonical_model)
        agent.instruction = instruction_under(parts, agent)
        if isinstance(agent.instruction, str) and agent.instruction:
            agent.instruction = partial(render, agent.instruction)
        agent.tools = [_copy_tool(tool, parts, model, resolve) for tool in agent.tools]
    return root


def _clone(node: BaseNode) -> BaseNode:
    if not isinstance(node, Workflow) or node.graph is None:
        return node.clone() if isinstance(node, BaseAgent) else node
    twins = {child.name: _clone(child) for child in children(node)}
    edges = [
        edge.model_copy(
            update={"from_node": twins.get(edge.from_node.name, edge.from_node), "to_node": twins[edge.to_node.name]}
        )
        for edge in node.graph.edges
    ]
    return node.model_copy(update={"graph": type(node.graph)(edges=edges)})


def _point_at(twins: Mapping[int, BaseNode], agent: BaseNode) -> None:
    """Points a custom agent's own fields at the copies. `clone` leaves them pointing at the originals."""
    for name, value in list(agent):
        if id(value) in twins:
            setattr(agent, name, twins[id(value)])
        elif isinstance(value, list) and any(id(item) in twins for item in value):
            setattr(agent, name, [twins.get(id(item), item) for item in value])


def _copy_tool(tool: Any, parts: Mapping[str, str], model: BaseLlm | None, resolve: Resolver) -> Any:
    if isinstance(tool, BaseToolset):
        return watched(tool)
    if not isinstance(tool, AgentTool):
        return tool
    twin = object.__new__(type(tool))
    # Without our plugin, the inner agent's tools would run unguarded.
    vars(twin).update(vars(tool), agent=copy_agent(tool.agent, parts, model, resolve), include_plugins=True)
    return twin
