"""Where a Pydantic AI agent keeps its prompt.

`Agent.override` cannot replace a system prompt, and drops the instructions that functions and capabilities add. So this
uses the agent's private fields.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from pydantic_ai import Agent

from burnish.core.errors import InputError
from burnish.template import fill


def prompt_of(agent: Agent[Any, Any]) -> str | None:
    """The agent's plain-text instructions or, if it has none, its plain-text system prompts."""
    return "\n\n".join(_plain_instructions(agent) or agent._system_prompts).strip() or None


def with_prompt(agent: Agent[Any, Any], prompt: str) -> Agent[Any, Any]:
    twin = copy(agent)
    if agent._system_prompts and not _plain_instructions(agent):
        twin._system_prompts = (prompt,)
        return twin
    if not _plain_instructions(agent) and (agent._instructions or agent._system_prompt_functions):
        raise InputError(
            "The agent's instructions all come from functions, so Burnish cannot tell which is the prompt. "
            "Export create_agent(prompt)."
        )
    computed = [each for each in agent._instructions if not isinstance(each.instruction, str)]
    twin._instructions = [*Agent(instructions=prompt)._instructions, *computed]
    return twin


def filled(agent: Agent[Any, Any], state: Mapping[str, Any]) -> Agent[Any, Any]:
    """A copy with the `{variables}` of its plain texts filled in."""
    twin = copy(agent)
    twin._system_prompts = tuple(fill(text, state) for text in agent._system_prompts)
    twin._instructions = [
        replace(each, instruction=fill(each.instruction, state)) if isinstance(each.instruction, str) else each
        for each in agent._instructions
    ]
    return twin


def _plain_instructions(agent: Agent[Any, Any]) -> list[str]:
    return [each.instruction for each in agent._instructions if isinstance(each.instruction, str)]
