"""Which part of a prompt each agent in an ADK tree reads."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import START, BaseNode, Workflow

from burnish.agents.team import Member, Team
from burnish.core.candidate import MAIN, split


@dataclass(frozen=True)
class ServedInstruction:
    """Replaces a sub-agent's instruction in production. `in_code` is used for a version with no section for it."""

    in_code: Any
    serve: Callable[[Any, ReadonlyContext], Awaitable[str]]

    async def __call__(self, context: ReadonlyContext) -> str:
        return await self.serve(self.in_code, context)


def in_code(agent: LlmAgent) -> Any:
    return agent.instruction.in_code if isinstance(agent.instruction, ServedInstruction) else agent.instruction


def is_served(agent: LlmAgent) -> bool:
    """Whether its code gives it `served.instruction`."""
    return getattr(in_code(agent), "__module__", None) == "burnish.agents.serving"


def instruction_under(parts: Mapping[str, str], agent: LlmAgent) -> Any:
    """The instruction that this prompt gives the agent, chosen as serving chooses it."""
    return parts.get(agent.name, parts[MAIN] if is_served(agent) else in_code(agent))


def children(node: BaseNode) -> list[BaseNode]:
    """An agent's sub-agents, or the nodes of a workflow's graph."""
    if isinstance(node, Workflow):
        return [each for each in node.graph.nodes if each.name != START.name] if node.graph else []
    return list(getattr(node, "sub_agents", ()))


def with_sub_agents(agent: BaseNode) -> Iterator[BaseNode]:
    yield agent
    for child in children(agent):
        yield from with_sub_agents(child)


def all_agents(root: BaseNode) -> Iterator[BaseNode]:
    """The root, its sub-agents, and the agents that any of them uses as a tool."""
    for agent in with_sub_agents(root):
        yield agent
        for consulted in _consulted(agent):
            yield from all_agents(consulted)


def llm_agents(root: BaseNode) -> list[LlmAgent]:
    return [agent for agent in all_agents(root) if isinstance(agent, LlmAgent)]


def team_of(root: BaseNode, prompt: str, given_main: Collection[str]) -> Team:
    """`given_main` names the agents that were built with the prompt's main text."""
    parts, agents = split(prompt), llm_agents(root)
    main_readers = {*given_main, *(agent.name for agent in agents if is_served(agent))}
    first = {agent.name: agent for agent in reversed(agents)}
    namesakes = frozenset(agent.name for agent in agents if in_code(agent) != in_code(first[agent.name]))

    def member(agent: BaseNode) -> Member:
        name = agent.name
        if not isinstance(agent, LlmAgent):
            steps = [child.name for child in children(agent) if llm_agents(child)]
            return Member(name, agent.description, has_model=False, part=None, steps=steps)
        own = in_code(agent)
        text = own if isinstance(own, str) and name not in main_readers and name not in namesakes else None
        part = name if name in parts or text is not None else MAIN if name in main_readers else None
        # ADK turns a sub-agent in task or single-turn mode into a tool.
        consults = [consulted.name for consulted in _consulted(agent)]
        transfers = [child.name for child in children(agent) if child.name not in consults]
        return Member(name, agent.description, part=part, in_code=text, transfers=transfers, consults=consults)

    members: dict[str, Member] = {}
    for agent in all_agents(root):
        members.setdefault(agent.name, member(agent))
    return Team(prompt, members, namesakes)


def _consulted(agent: BaseNode) -> list[BaseNode]:
    return [tool.agent for tool in getattr(agent, "tools", ()) if isinstance(tool, AgentTool)]
