"""An ADK agent, as the runner sees it."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.agents.run_config import RunConfig
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models.base_llm import BaseLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools.base_toolset import BaseToolset
from google.adk.utils._sync_runner import use_executor_for_sync_callables
from google.adk.workflow import BaseNode
from google.genai import types

from burnish.agents.adk.contents import as_made, results_for
from burnish.agents.adk.copying import copy_agent
from burnish.agents.adk.guard import is_plumbing, require_guardable
from burnish.agents.adk.instructions import llm_agents, with_sub_agents
from burnish.agents.adk.plugin import RecordingPlugin
from burnish.agents.agent import MAX_MODEL_CALLS_PER_RUN, Conversation, Resolver
from burnish.agents.containment import tool_threads
from burnish.agents.recorder import Recorder, is_replayable, plain, result_of
from burnish.cases.steps import is_replayed
from burnish.core.errors import InputError, ServiceError, describe
from burnish.core.session import Turn
from burnish.core.tools import ToolSignature
from burnish.models.calls import visible_text
from burnish.models.schemas import parameters_of

_APP = "burnish"


class AdkAgent:
    def __init__(self, original: BaseNode, parts: Mapping[str, str], model: BaseLlm | None, resolve: Resolver) -> None:
        self.root = copy_agent(original, parts, model, resolve)
        self.name = original.name
        self.description = original.description
        self.models = [agent.canonical_model for agent in llm_agents(self.root)]
        if not self.models:
            raise InputError(f"The agent {self.name!r} holds no LlmAgent, so it has no prompt to improve.")
        # An agent that names no model inherits one.
        named = [agent.model for agent in llm_agents(original) if agent.model]
        self.own_models = {model if isinstance(model, str) else model.model for model in named}

    def require_guardable(self, read_only: Collection[str]) -> None:
        require_guardable(self.root, read_only)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        toolsets = [tool for agent in llm_agents(self.root) for tool in agent.tools if isinstance(tool, BaseToolset)]
        try:
            await _require(toolsets)
            yield
            await _require(toolsets)
        finally:
            for toolset in toolsets:
                await toolset.close()

    async def tools(self, read_only: Collection[str], state: Mapping[str, Any]) -> list[ToolSignature]:
        found: dict[str, ToolSignature] = {}
        for agent in llm_agents(self.root):
            for tool in await agent.canonical_tools():
                declaration = tool._get_declaration()
                signature = ToolSignature(
                    name=tool.name,
                    description=tool.description or "",
                    parameters=parameters_of(declaration) if declaration else {},
                    may_run=tool.name in read_only or is_plumbing(tool),
                    on_root=agent is self.root or not isinstance(self.root, LlmAgent),
                )
                first = found.get(tool.name, signature)
                found[tool.name] = first.model_copy(update={"owners": list(dict.fromkeys([*first.owners, agent.name]))})
        return list(found.values())

    async def answer(self, conversation: Conversation, recorder: Recorder) -> None:
        # Synchronous tools must not block other runs.
        with nullcontext() if recorder.alone else use_executor_for_sync_callables(tool_threads()):
            await self._answer(conversation, recorder)

    async def _answer(self, conversation: Conversation, recorder: Recorder) -> None:
        root, production = await self._first_agent(recorder), conversation.production
        # A runner of our own, so that the agent's plugins, which write the production log, are not attached.
        recording = RecordingPlugin(
            recorder, production.span_tags if production else {}, root, conversation.stateful_calls
        )
        plugins = [*(production.plugins if production else ()), recording]
        app = App(name=_APP, root_agent=root, plugins=plugins)
        runner = InMemoryRunner(app=app, app_name=production.app_name if production else _APP)
        state = {**conversation.state, **(production.tags if production else {})}
        # A user for each session, because a canary counts only so many sessions of any one.
        user = f"burnish-{conversation.session_id}"
        session = await runner.session_service.create_session(
            app_name=runner.app_name, user_id=user, state=state, session_id=conversation.session_id
        )
        names = {agent.name for agent in with_sub_agents(root)}
        consulted = {agent.name for agent in llm_agents(root)} - names
        for number, turn in enumerate(conversation.history):
            for content, from_user in _replay(turn, number, consulted):
                author = "user" if from_user else turn.author if turn.author in names else root.name
                event = Event(invocation_id=f"history-{number}", author=author or root.name, content=content)
                await runner.session_service.append_event(session, event)
        events = runner.run_async(
            user_id=user,
            session_id=session.id,
            new_message=types.UserContent(conversation.message),
            run_config=RunConfig(max_llm_calls=MAX_MODEL_CALLS_PER_RUN),
        )
        idle_replies = 0
        try:
            async for event in events:
                changes = event.actions.state_delta
                recorder.state |= {key: plain(value) for key, value in changes.items() if is_replayed(key)}
                if event.is_final_response():
                    recorder.answered(visible_text(event.content), None if event.author == self.name else event.author)
                    # A loop of agents would otherwise go round for ever on the stand-in reply.
                    if (idle_replies := idle_replies + recorder.ended) > MAX_MODEL_CALLS_PER_RUN:
                        await events.aclose()
        except LlmCallsLimitExceededError:
            recorder.stopped = f"over {MAX_MODEL_CALLS_PER_RUN} model calls"

    async def _first_agent(self, recorder: Recorder) -> BaseNode:
        """With no model to hand over to a sub-agent, the run starts at the agent that has the tool."""
        if recorder.opening and not recorder.uses_model:
            for agent in llm_agents(self.root):
                if any(tool.name == recorder.opening.name for tool in await agent.canonical_tools()):
                    return agent
        return self.root


async def _require(toolsets: list[BaseToolset]) -> None:
    """ADK runs an agent without a toolset that is down, and the answers would then be blamed on the prompt."""
    for toolset in toolsets:
        try:
            await toolset.get_tools()
        except Exception as error:
            raise ServiceError(f"The agent's {type(toolset).__name__} is not available. {describe(error)}") from error


def _replay(turn: Turn, number: int, consulted: Collection[str]) -> list[tuple[types.Content, bool]]:
    """An earlier turn as the model saw it, tool results included: a follow-up may rest on them.

    `consulted` names the agents that are called as tools. Their caller saw only their replies.
    """
    seen = [call for call in turn.tool_calls if is_replayable(call) and call.author not in consulted]
    contents: list[tuple[types.Content, bool]] = [(types.UserContent(turn.user or " "), True)]
    for index, call in enumerate(seen):
        asked = as_made(call, f"adk-history-{number}-{index}")
        contents += [(asked, False), (results_for(asked, [result_of(call)]), False)]
    if turn.answer:
        contents.append((types.ModelContent(turn.answer), False))
    return contents
