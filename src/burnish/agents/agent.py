"""What Burnish asks of an agent, whichever framework it is built with."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from google.adk.models.base_llm import BaseLlm
from google.adk.plugins.base_plugin import BasePlugin

from burnish.agents.callbacks import Callback, Consent
from burnish.agents.recorder import Recorder
from burnish.core.session import Attachment, ToolCall, Turn
from burnish.core.tools import ToolSignature

MAX_MODEL_CALLS_PER_RUN = 25
TOO_MANY_CALLS = f"over {MAX_MODEL_CALLS_PER_RUN} model calls"

Resolver = Callable[[str | BaseLlm], BaseLlm]


@dataclass(frozen=True)
class Production:
    """Marks runs that belong in the production log and traces. Evaluation has none."""

    app_name: str
    agent_id: str
    prompt_version: str
    plugins: Sequence[BasePlugin] = ()
    """Logging plugins, for an ADK agent."""

    @property
    def tags(self) -> dict[str, str]:
        return {"agent_id": self.agent_id, "prompt_version": self.prompt_version}

    @property
    def span_tags(self) -> dict[str, str]:
        return self.tags | {"app_name": self.app_name}


@dataclass(frozen=True)
class Conversation:
    session_id: str
    history: Sequence[Turn]
    message: str
    state: Mapping[str, Any]
    production: Production | None = None
    attachments: Sequence[Attachment] = ()
    stateful_calls: Sequence[ToolCall] = ()
    """Earlier calls whose effect on the state is not recorded. Those that only read are made again, to set it."""


class Agent(Protocol):
    """Takes a conversation, and says or calls something. It is a private copy, built from one candidate."""

    name: str
    description: str
    models: list[BaseLlm]
    """The models that will serve it, the root agent's first."""
    own_models: set[str]
    """The names of the models that its code asks for."""
    callbacks: list[Callback]

    def keep_callbacks(self, consent: Consent) -> None:
        """Removes the skipped callbacks, and rejects an undeclared one. Call it before any run."""

    def require_guardable(self, read_only: Collection[str]) -> None:
        """Refuses an agent that can act where no guard can stop it."""

    def connected(self) -> AbstractAsyncContextManager[None]:
        """Keeps the agent's toolsets connected. Call `tools` and `answer` inside it."""

    async def tools(self, read_only: Collection[str], state: Mapping[str, Any]) -> list[ToolSignature]: ...

    async def answer(self, conversation: Conversation, recorder: Recorder) -> None:
        """One turn. Every model request, tool call and answer goes through `recorder`."""


class BareAgent:
    """A base for an agent that shows only a model's name and tool schemas. A subclass adds `answer`."""

    def __init__(self, name: str, model: BaseLlm, signatures: Sequence[ToolSignature]) -> None:
        self.name, self.description = name, ""
        self.models, self.signatures = [model], signatures
        self.own_models: set[str] = set()
        self.callbacks: list[Callback] = []

    def keep_callbacks(self, consent: Consent) -> None:
        """Burnish cannot see this agent's callbacks."""

    def require_guardable(self, read_only: Collection[str]) -> None:
        """Burnish cannot see inside this agent, so there is nothing to check."""

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        yield

    async def tools(self, read_only: Collection[str], state: Mapping[str, Any]) -> list[ToolSignature]:
        return [tool.model_copy(update={"may_run": tool.name in read_only}) for tool in self.signatures]
