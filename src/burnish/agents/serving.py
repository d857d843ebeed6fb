"""The live prompt, and a canary's share of sessions, for an agent in production."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from google.adk.agents import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.base_toolset import BaseToolset
from opentelemetry import trace

from burnish.agents.adk.descriptions import describe_tools
from burnish.agents.adk.instructions import ServedInstruction, llm_agents
from burnish.core.candidate import MAIN, descriptions_in, instructions_in, split, without_descriptions
from burnish.core.concurrency import awaited
from burnish.core.errors import ServiceError, describe
from burnish.core.progress import log
from burnish.core.records import now
from burnish.core.sampling import falls_within
from burnish.template import render

if TYPE_CHECKING:
    from burnish.agents.pydantic_ai.descriptions import ToolDescriptions

VERSION_KEY = "prompt_version"
REFRESH_SECONDS = 5
"""A turn that starts this long after a release gets it, if the store answers within WAIT_SECONDS."""
WAIT_SECONDS = 1
"""The most that the store delays a turn, once a prompt has been read."""
FIRST_WAIT_SECONDS = 30
CANARY_STALE_SECONDS = 60
"""With no word from the store for this long, a canary gets no traffic, since it may have been rolled back."""
MAX_READS_UNDER_WAY = 64
"""Each read has a thread. A bucket's client gives up within 3 minutes, so only hung reads reach this limit."""

# ADK keeps a temp: key for one turn, and never stores or logs its value.
_TURN_KEY = "temp:burnish_prompt"
_PLUGIN = "burnish_prompt_version"


@dataclass(frozen=True)
class Prompt:
    version: int
    stored: str
    with_tools: bool = True
    """False for a version from before tools had sections, in which such a line is plain text."""

    @cached_property
    def text(self) -> str:
        """The prompt without the tools' descriptions."""
        return without_descriptions(self.stored) if self.with_tools else self.stored

    @cached_property
    def parts(self) -> dict[str, str]:
        return instructions_in(self._sections)

    @cached_property
    def tool_descriptions(self) -> dict[str, str]:
        """Descriptions by tool name. Any other tool keeps the one in its code."""
        return descriptions_in(self._sections)

    @property
    def capability(self) -> "ToolDescriptions":
        """For a Pydantic AI run. It gives the agent's tools this version's descriptions."""
        from burnish.agents.pydantic_ai.descriptions import ToolDescriptions

        return ToolDescriptions(self.tool_descriptions)

    @property
    def is_served_in_part(self) -> bool:
        """Whether the owner's code read `text` but never read the tool descriptions that go with it."""
        return "text" in vars(self) and "tool_descriptions" not in vars(self) and self.text != self.stored

    @cached_property
    def _sections(self) -> dict[str, str]:
        return split(self.stored, with_tools=self.with_tools)


@dataclass(frozen=True)
class Canary:
    prompt: Prompt
    share: float
    ends_at: datetime


@dataclass(frozen=True)
class Offer:
    """What the store said to serve."""

    live: Prompt
    canary: Canary | None = None


@dataclass(frozen=True)
class _Refresh:
    started: float
    finished: Future[None] = field(default_factory=Future)


class ServedPrompt:
    """Pass `instruction` to the agent and `plugin` to its App. It holds the last offer that it could read."""

    def __init__(self, read_offer: Callable[[], Offer]) -> None:
        """`read_offer` may block. It is first called for the first turn, and never on the event loop."""
        self._read_offer = read_offer
        self._offer: Offer | None = None
        self._offer_read_at = -math.inf
        self._problem: str | None = None
        self._reads_under_way = 0
        self._refresh: _Refresh | None = None
        # Not asyncio's lock: ADK's synchronous runner gives each request a thread and a loop of its own.
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        self.plugin: BasePlugin = _VersionPlugin(self)

    async def instruction(self, context: ReadonlyContext) -> str:
        """The prompt's section for the agent that asks, or else its main text."""
        if not (prompt := _chosen(context)):
            prompt = await self.current()
            if len(prompt.parts) > 1:
                self._warn_once(
                    f"Version {prompt.version} has instructions for sub-agents, but the App lacks served.plugin. "
                    "A sub-agent that is not given served.instruction keeps the instruction in its code."
                )
            if prompt.tool_descriptions:
                self._warn_once(
                    f"Version {prompt.version} has descriptions for tools, but the App lacks served.plugin. "
                    "The tools keep the descriptions in their code."
                )
        return await render(prompt.parts.get(context.agent_name, prompt.parts[MAIN]), context)

    def _reach(self, agent: BaseAgent, prompt: Prompt) -> set[str]:
        """Makes each agent with a section fetch its instruction on every request. Returns those agents' names."""
        if len(prompt.parts) == 1 and not prompt.tool_descriptions:
            return set()
        # This covers the whole tree, because an agent that is used as a tool may run without the App's plugins.
        everyone = [*llm_agents(agent.root_agent), *llm_agents(agent)]
        agents = [each for each in everyone if each.name in prompt.parts]
        with self._lock:
            for each in everyone if prompt.tool_descriptions else ():
                if _describe_without_plugin not in (callbacks := each.canonical_before_model_callbacks):
                    each.before_model_callback = [_describe_without_plugin, *callbacks]
            for each in agents:
                if not isinstance(each.instruction, ServedInstruction):
                    each.instruction = ServedInstruction(each.instruction, self._sub_agents_instruction)
        return {each.name for each in agents}

    async def _sub_agents_instruction(self, in_code: Any, context: ReadonlyContext) -> str:
        """Looks the instruction up for each request, because sessions on different versions share the agent."""
        prompt = _chosen(context) or await self.current()
        instruction = prompt.parts.get(context.agent_name, in_code)
        if isinstance(instruction, str):
            return await render(instruction, context)
        return str(await awaited(instruction(context)))

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s", text)

    async def current(self) -> Prompt:
        """The live prompt."""
        return (await self._fresh_offer())[0].live

    async def for_session(self, session_id: str, user_id: str | None = None, last_version: object = None) -> Prompt:
        """The prompt for a session's next turn. `last_version` is its previous turn's, if it has had one."""
        offer, read_at = await self._fresh_offer()
        canary = offer.canary
        if not canary or now() >= canary.ends_at or time.monotonic() > read_at + CANARY_STALE_SECONDS:
            return offer.live
        # A conversation that began on another version never joins a canary.
        may_join = last_version is None or str(last_version) == str(canary.prompt.version)
        chosen = may_join and falls_within(canary.share, canary.prompt.version, user_id, session_id)
        return canary.prompt if chosen else offer.live

    async def _fresh_offer(self) -> tuple[Offer, float]:
        """The latest offer, and the time at which its read began."""
        refresh = self._shared_refresh()
        patience = refresh.started + WAIT_SECONDS - time.monotonic() if self._offer else FIRST_WAIT_SECONDS
        if patience > 0 and not refresh.finished.done():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(refresh.finished), patience)
        if self._offer is None:
            cause = self._problem or f"The store did not answer within {FIRST_WAIT_SECONDS} seconds."
            raise ServiceError(f"Burnish has no prompt to serve, because it has not yet read one. {cause}")
        with self._lock:
            return self._offer, self._offer_read_at

    def _shared_refresh(self) -> _Refresh:
        """The read that is still fresh, or else a new one. A read that hangs must not keep the next from starting."""
        with self._lock:
            if last := self._refresh:
                is_fresh = time.monotonic() < last.started + REFRESH_SECONDS
                if (is_fresh and (self._offer or not last.finished.done())) or (
                    self._reads_under_way >= MAX_READS_UNDER_WAY
                ):
                    return last
            refresh = _Refresh(time.monotonic())
            # A running future cannot be cancelled, so a turn that stops waiting does not end the others' wait.
            refresh.finished.set_running_or_notify_cancel()
            threading.Thread(target=self._read, args=[refresh], name="burnish-prompt", daemon=True).start()
            self._refresh = refresh
            self._reads_under_way += 1
            return refresh

    def _read(self, refresh: _Refresh) -> None:
        offer, problem = None, None
        try:
            offer = self._read_offer()
        except Exception as error:
            problem = describe(error)
        finally:
            with self._lock:
                self._reads_under_way -= 1
                # A read that started before the last accepted one is dropped, or it could undo a rollback.
                if refresh.started >= self._offer_read_at:
                    self._take(offer, problem, refresh.started)
            refresh.finished.set_result(None)

    def _take(self, offer: Offer | None, problem: str | None, read_at: float) -> None:
        if offer:
            for last in (self._offer.live, self._offer.canary and self._offer.canary.prompt) if self._offer else ():
                if last and last.is_served_in_part:
                    self._warn_once(
                        f"Version {last.version} has descriptions for tools, but only its text was used. "
                        "Give each run prompt.capability, or apply prompt.tool_descriptions."
                    )
            self._offer, self._offer_read_at = offer, read_at
        elif self._offer and not self._problem:
            version = self._offer.live.version
            log.warning("Still serving version %d, because the store is unreadable: %s", version, problem)
        self._problem = problem


def _chosen(context: ReadonlyContext) -> Prompt | None:
    """The prompt of this turn. A client can put JSON in the state, but not an instance of our class."""
    prompt = context.state.get(_TURN_KEY)
    return prompt if isinstance(prompt, Prompt) else None


def _describe(context: CallbackContext, request: LlmRequest) -> None:
    if prompt := _chosen(context):
        describe_tools(request, prompt.tool_descriptions)


def _describe_without_plugin(callback_context: CallbackContext, llm_request: LlmRequest) -> None:
    if not callback_context.get_invocation_context().plugin_manager.get_plugin(_PLUGIN):
        _describe(callback_context, llm_request)


def _stray_tools(agent: BaseAgent, prompt: Prompt) -> list[str]:
    """The described tools that no agent has. Empty if there is a toolset, which might supply any of them."""
    tools = [tool for each in llm_agents(agent.root_agent) for tool in each.tools] if prompt.tool_descriptions else []
    if any(isinstance(tool, BaseToolset) for tool in tools):
        return []
    names = {getattr(tool, "name", None) or getattr(tool, "__name__", type(tool).__name__) for tool in tools}
    return sorted(prompt.tool_descriptions.keys() - names)


class _VersionPlugin(BasePlugin):
    """Chooses the prompt once a turn, so that the logged version is the one that was served."""

    def __init__(self, served: ServedPrompt) -> None:
        super().__init__(name=_PLUGIN)
        self._served = served

    async def before_model_callback(self, *, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        _describe(callback_context, llm_request)

    async def before_agent_callback(self, *, agent: BaseAgent, callback_context: CallbackContext) -> None:
        if prompt := _chosen(callback_context):
            # ADK may run a copy of the agent.
            self._served._reach(agent, prompt)
        else:
            session, last_version = callback_context.session, callback_context.state.get(VERSION_KEY)
            prompt = await self._served.for_session(session.id, session.user_id, last_version)
            callback_context.state[_TURN_KEY] = prompt
            callback_context.state[VERSION_KEY] = str(prompt.version)
            # `burnish check traces` finds a trace's contract by these.
            trace.get_current_span().set_attributes({"app_name": session.app_name, VERSION_KEY: str(prompt.version)})
            strays = sorted(prompt.parts.keys() - {MAIN} - self._served._reach(agent, prompt))
            # A node of a graph cannot see the other nodes. Each is reached when it runs.
            if "/" in callback_context.node_path:
                return
            if tools := _stray_tools(agent, prompt):
                self._served._warn_once(
                    f"Version {prompt.version} has a description for {', '.join(tools)}, but no tool has that name."
                )
            if strays:
                self._served._warn_once(
                    f"Version {prompt.version} has an instruction for {', '.join(strays)}, but no agent has that name."
                )
