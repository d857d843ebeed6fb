"""The live prompt, and a canary's share of sessions, for an agent in production."""

import asyncio
import contextlib
import inspect
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.plugins.base_plugin import BasePlugin
from opentelemetry import trace

from burnish.agents.adk.instructions import ServedInstruction, llm_agents
from burnish.core.candidate import MAIN, split
from burnish.core.errors import ServiceError, describe
from burnish.core.progress import log
from burnish.core.records import now
from burnish.core.sampling import falls_within
from burnish.template import render

VERSION_KEY = "prompt_version"
REFRESH_SECONDS = 5
"""A turn that starts this long after a release gets it, if the store answers within WAIT_SECONDS."""
WAIT_SECONDS = 1
"""The most that the store delays a turn, once a prompt has been read."""
FIRST_WAIT_SECONDS = 30
CANARY_STALE_SECONDS = 60
"""With no word from the store for this long, a canary gets no traffic, since it may have been rolled back."""
MAX_READS_UNDER_WAY = 64
"""Each has a thread. A bucket's client gives up within 3 minutes, so only reads that never end reach this."""

# ADK keeps a temp: key for one turn, and never stores or logs its value.
_TURN_KEY = "temp:burnish_prompt"


@dataclass(frozen=True)
class Prompt:
    version: int
    text: str

    @cached_property
    def parts(self) -> dict[str, str]:
        return split(self.text)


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
        return await render(prompt.parts.get(context.agent_name, prompt.parts[MAIN]), context)

    def _reach(self, agent: BaseAgent, prompt: Prompt) -> set[str]:
        """Has each agent that has a section ask for its instruction on every request. Returns their names."""
        if len(prompt.parts) == 1:
            return set()
        # The whole tree, because an agent that is used as a tool may be run without the App's plugins.
        agents = [each for each in [*llm_agents(agent.root_agent), *llm_agents(agent)] if each.name in prompt.parts]
        with self._lock:
            for each in agents:
                if not isinstance(each.instruction, ServedInstruction):
                    each.instruction = ServedInstruction(each.instruction, self._sub_agents_instruction)
        return {each.name for each in agents}

    async def _sub_agents_instruction(self, in_code: Any, context: ReadonlyContext) -> str:
        """Sessions on different versions share the agent, so nothing of one version is kept on it."""
        prompt = _chosen(context) or await self.current()
        instruction = prompt.parts.get(context.agent_name, in_code)
        if isinstance(instruction, str):
            return await render(instruction, context)
        computed = instruction(context)
        return str(await computed if inspect.isawaitable(computed) else computed)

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
        """With the time at which its read began."""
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
                # A slow read may bring back what a later one has seen rolled back.
                if refresh.started >= self._offer_read_at:
                    self._take(offer, problem, refresh.started)
            refresh.finished.set_result(None)

    def _take(self, offer: Offer | None, problem: str | None, read_at: float) -> None:
        if offer:
            self._offer, self._offer_read_at = offer, read_at
        elif self._offer and not self._problem:
            version = self._offer.live.version
            log.warning("Still serving version %d, because the store is unreadable: %s", version, problem)
        self._problem = problem


def _chosen(context: ReadonlyContext) -> Prompt | None:
    """The prompt of this turn. A client can put JSON in the state, but not an instance of our class."""
    prompt = context.state.get(_TURN_KEY)
    return prompt if isinstance(prompt, Prompt) else None


class _VersionPlugin(BasePlugin):
    """Chooses the prompt once a turn, so that the logged version is the one that was served."""

    def __init__(self, served: ServedPrompt) -> None:
        super().__init__(name="burnish_prompt_version")
        self._served = served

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
            if strays and "/" not in callback_context.node_path:
                self._served._warn_once(
                    f"Version {prompt.version} has an instruction for {', '.join(strays)}, but no agent has that name."
                )
