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
    """For an ADK agent."""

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
    """A private copy of the user's agent, with one prompt."""

    name: str
    description: str
    models: list[BaseLlm]
    """The models that will serve it, the root agent's first."""
    own_models: set[str]
    """The names of the models that its code asks for."""
    callbacks: list[Callback]

    def keep_callbacks(self, consent: Consent) -> None:
        """Comes before any run. It leaves out those that are skipped, and refuses one that is not declared."""

    def require_guardable(self, read_only: Collection[str]) -> None:
        """Refuses an agent that can act where no guard can stop it."""

    def connected(self) -> AbstractAsyncContextManager[None]:
        """Surrounds `tools` and `answer`."""

    async def tools(self, read_only: Collection[str], state: Mapping[str, Any]) -> list[ToolSignature]: ...

    async def answer(self, conversation: Conversation, recorder: Recorder) -> None:
        """One turn. Every model request, tool call and answer goes through `recorder`."""


class BareAgent:
    """All but `answer`, for an agent of which Burnish sees only a model's name and the tools' schemas."""

    def __init__(self, name: str, model: BaseLlm, signatures: Sequence[ToolSignature]) -> None:
        self.name, self.description = name, ""
        self.models, self.signatures = [model], signatures
        self.own_models: set[str] = set()
        self.callbacks: list[Callback] = []

    def keep_callbacks(self, consent: Consent) -> None:
        """None can be seen."""

    def require_guardable(self, read_only: Collection[str]) -> None:
        """Nothing that could act can be seen."""

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        yield

    async def tools(self, read_only: Collection[str], state: Mapping[str, Any]) -> list[ToolSignature]:
        return [tool.model_copy(update={"may_run": tool.name in read_only}) for tool in self.signatures]
