"""An ADK agent, as the runner sees it."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.agents.run_config import RunConfig
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models.base_llm import BaseLlm
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools.base_toolset import BaseToolset
from google.adk.utils._sync_runner import use_executor_for_sync_callables
from google.adk.workflow import BaseNode
from google.genai import types

from burnish.agents.adk.callbacks import kept_callbacks, kept_plugins
from burnish.agents.adk.contents import answering, as_made, asking, results_for
from burnish.agents.adk.copying import copy_agent
from burnish.agents.adk.descriptions import Describing
from burnish.agents.adk.events import Display
from burnish.agents.adk.guard import is_built_in, is_plumbing, require_guardable
from burnish.agents.adk.instructions import all_agents, llm_agents, with_sub_agents
from burnish.agents.adk.plugin import RecordingPlugin, before_sending
from burnish.agents.adk.toolsets import tools_of
from burnish.agents.agent import MAX_MODEL_CALLS_PER_RUN, TOO_MANY_CALLS, Conversation, Resolver
from burnish.agents.callbacks import Consent, Keeps, listed
from burnish.agents.containment import tool_threads
from burnish.agents.recorder import Recorder, is_replayable, result_of
from burnish.core.candidate import descriptions_in
from burnish.core.errors import InputError
from burnish.core.session import Turn
from burnish.core.tools import ToolSignature
from burnish.models.schemas import parameters_of

_APP = "burnish"


class AdkAgent:
    def __init__(
        self,
        original: BaseNode,
        parts: Mapping[str, str],
        model: BaseLlm | None,
        resolve: Resolver,
        plugins: Sequence[BasePlugin] = (),
    ) -> None:
        self.root = copy_agent(original, parts, model, resolve)
        self._descriptions = descriptions_in(parts)
        self.name = original.name
        self.description = original.description
        self.models = [agent.canonical_model for agent in llm_agents(self.root)]
        if not self.models:
            raise InputError(f"The agent {self.name!r} holds no LlmAgent, so it has no prompt to improve.")
        # An agent that names no model inherits one.
        named = [agent.model for agent in llm_agents(original) if agent.model]
        self.own_models = {model if isinstance(model, str) else model.model for model in named}
        self._plugins, self._consent = plugins, Consent()
        self.callbacks = listed(self._sift)

    def keep_callbacks(self, consent: Consent) -> None:
        self._consent = consent
        self._sift(consent.keeps(self.callbacks))
        for agent in llm_agents(self.root):
            agent.before_model_callback = [*agent.canonical_before_model_callbacks, before_sending]

    def _sift(self, keeps: Keeps) -> None:
        self._plugins = kept_plugins(self._plugins, keeps)
        for agent in all_agents(self.root):
            # A graph's other nodes are not copies, and have no callbacks of ADK's.
            if isinstance(agent, BaseAgent):
                vars(agent).update(kept_callbacks(agent, keeps))

    def require_guardable(self, read_only: Collection[str]) -> None:
        require_guardable(self.root, read_only)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        toolsets = [tool for agent in llm_agents(self.root) for tool in agent.tools if isinstance(tool, BaseToolset)]
        try:
            yield
        finally:
            for toolset in toolsets:
                await toolset.close()

    async def tools(self, read_only: Collection[str], state: Mapping[str, Any]) -> list[ToolSignature]:
        found: dict[str, ToolSignature] = {}
        for agent in llm_agents(self.root):
            for tool in await tools_of(agent, state):
                declaration = tool._get_declaration()
                signature = ToolSignature(
                    name=tool.name,
                    description=self._descriptions.get(tool.name, tool.description or ""),
                    parameters=parameters_of(declaration) if declaration else {},
                    may_run=tool.name in read_only or is_plumbing(tool) or is_built_in(tool),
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
        tags = production.span_tags if production else {}
        recording = RecordingPlugin(recorder, tags, root, conversation.stateful_calls, self._consent)
        # The first plugin to return something ends a hook, so the guard comes before the owner's.
        plugins = [
            Describing(self._descriptions),
            *(production.plugins if production else ()),
            recording,
            *self._plugins,
        ]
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
            new_message=asking(conversation.message, conversation.attachments),
            run_config=RunConfig(max_llm_calls=MAX_MODEL_CALLS_PER_RUN),
        )
        display, idle_replies = Display(recorder, self.name, conversation.message, recording.generated), 0
        try:
            async for event in events:
                display.show(event)
                # After the run has ended, a LoopAgent would otherwise repeat for ever on the stand-in reply.
                if (
                    idle_replies := idle_replies + (recorder.ended and event.is_final_response())
                ) > MAX_MODEL_CALLS_PER_RUN:
                    await events.aclose()
            display.close()
        except LlmCallsLimitExceededError:
            recorder.stopped = TOO_MANY_CALLS

    async def _first_agent(self, recorder: Recorder) -> BaseNode:
        """The agent to start from. A run with no model cannot hand over, so it starts at the tool's owner."""
        if recorder.opening and not recorder.uses_model:
            for agent in llm_agents(self.root):
                if any(
                    tool.name == recorder.opening.name for tool in await tools_of(agent, recorder.environment.state)
                ):
                    return agent
        return self.root


def _replay(turn: Turn, number: int, consulted: Collection[str]) -> list[tuple[types.Content, bool]]:
    """An earlier turn as the model saw it, tool results included: a follow-up may rest on them.

    `consulted` names the agents that are called as tools. Their caller saw only their replies.
    """
    seen = [call for call in turn.tool_calls if is_replayable(call) and call.author not in consulted]
    contents: list[tuple[types.Content, bool]] = [(asking(turn.user, turn.attachments), True)]
    for index, call in enumerate(seen):
        asked = as_made(call, f"adk-history-{number}-{index}")
        contents += [(asked, False), (results_for(asked, [result_of(call)]), False)]
    return contents + [(answer, False) for answer in answering(turn)]
