"""A Pydantic AI agent, as the runner sees it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from copy import copy
from functools import partial
from typing import Any

from google.adk.models.base_llm import BaseLlm
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.trace import NoOpTracerProvider
from pydantic import TypeAdapter
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.exceptions import (
    OutputRetriesExceeded,
    ToolRetriesExceeded,
    UnexpectedModelBehavior,
    UsageLimitExceeded,
)
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models.instrumented import InstrumentationSettings, InstrumentedModel

from burnish.agents.agent import MAX_MODEL_CALLS_PER_RUN, TOO_MANY_CALLS, Conversation, Resolver
from burnish.agents.callbacks import Consent, Keeps, listed
from burnish.agents.containment import tool_threads
from burnish.agents.environment import Environment
from burnish.agents.pydantic_ai.callbacks import sifted, sifted_capabilities
from burnish.agents.pydantic_ai.capability import Recording, is_plumbing
from burnish.agents.pydantic_ai.descriptions import ToolDescriptions
from burnish.agents.pydantic_ai.interception import intercepting
from burnish.agents.pydantic_ai.messages import asking, replay, report_output
from burnish.agents.pydantic_ai.models import choose_model, name_of
from burnish.agents.pydantic_ai.prompts import filled
from burnish.agents.recorder import Recorder, RunEnded
from burnish.core.concurrency import awaited
from burnish.core.errors import BurnishError, InputError, ServiceError, describe
from burnish.core.records import plain
from burnish.core.tools import ToolSignature
from burnish.models.meter import Meter
from burnish.models.schemas import untitled

DepsFactory = Callable[[dict[str, Any]], Any]


class PydanticAgent:
    def __init__(
        self,
        original: Agent[Any, Any],
        descriptions: Mapping[str, str],
        model: BaseLlm | None,
        resolve: Resolver,
        create_deps: DepsFactory | None,
    ) -> None:
        self._create_deps, self._descriptions = create_deps, descriptions
        self.name = original.name or "agent"
        self.description = original.description or ""
        self.own_models = {name_of(original.model)} if original.model else set()
        serving, llm = choose_model(original.model, model, resolve)
        self.models = [llm]
        self._agent = copy(original)
        self._agent.model, self._agent.name = serving, self.name
        self._agent.instrument = _instrumentation(original)
        self._override = {"model": serving} if model else {}
        self._consent = Consent()
        self.callbacks = listed(partial(sifted, self._agent))

    def keep_callbacks(self, consent: Consent) -> None:
        self._agent, self._consent = sifted(self._agent, consent.keeps(self.callbacks)), consent

    def require_guardable(self, read_only: Collection[str]) -> None:
        """Built-in tools may be chosen as a run goes, so each request is checked instead."""

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        stack = AsyncExitStack()
        await _from_toolsets(stack.enter_async_context(self._agent))
        try:
            yield
        finally:
            # An MCP client reports here that its server went away during the batch.
            await _from_toolsets(stack.aclose())

    async def tools(self, read_only: Collection[str], state: Mapping[str, Any]) -> list[ToolSignature]:
        """A toolset lists its tools only to a run, so this starts one, and ends it before any model is asked."""
        recorder = Recorder(Meter(), Environment(read_only, [], None, state), uses_model=False)
        try:
            recording = await self._run(Conversation("", [], "Hello", state), recorder)
        except BurnishError:
            raise
        except Exception as error:
            raise InputError(f"The agent {self.name!r} cannot start a run. {describe(error)}") from error
        return [
            ToolSignature(
                name=tool.name,
                description=tool.description or "",
                parameters=untitled(tool.parameters_json_schema),
                may_run=tool.name in read_only,
                on_root=True,
            )
            for tool in recording.offered
            if not is_plumbing(tool)
        ]

    async def answer(self, conversation: Conversation, recorder: Recorder) -> None:
        try:
            await self._run(conversation, recorder)
        except UsageLimitExceeded:
            recorder.stopped = TOO_MANY_CALLS
        except ToolRetriesExceeded as error:
            # A tool that itself asks for retries may be down, which says nothing about the prompt.
            if error.last_cause == "model_retry" and not recorder.stopped:
                raise
            recorder.stopped = recorder.stopped or "no valid tool call"
        except UnexpectedModelBehavior as error:
            if not (recorder.stopped or isinstance(error, OutputRetriesExceeded)):
                raise
            recorder.stopped = recorder.stopped or "no valid output"

    async def _run(self, conversation: Conversation, recorder: Recorder) -> Recording:
        """Returns the root agent's recording."""
        production = conversation.production
        recordings: list[Recording] = []

        def amend(agent: Agent[Any, Any], options: dict[str, Any]) -> tuple[Agent[Any, Any], dict[str, Any]]:
            given = list(options.get("capabilities") or ())
            if recordings:
                agent, given = self._declared(agent, given, recorder)
            recordings.append(Recording(recorder, () if recordings else conversation.stateful_calls))
            capabilities = [recordings[-1], *given]
            chosen = {"capabilities": capabilities if production else _silenced(capabilities)}
            return agent, options | self._override | chosen

        agent = filled(self._agent, conversation.state)
        async with AsyncExitStack() as stack:
            stack.enter_context(intercepting(amend))
            stack.enter_context(Agent.using_thread_executor(tool_threads()))
            deps = await self._deps(dict(conversation.state))
            if isinstance(deps, AbstractAsyncContextManager) and self._create_deps:
                deps = await stack.enter_async_context(deps)
            before, history = self._state_in(deps), replay(conversation.history)
            if history:
                # Pydantic AI adds the system prompt only to a conversation that has no messages yet.
                history[0] = ModelRequest([*await agent.system_prompt_parts(deps=deps), *history[0].parts])
            with suppress(RunEnded):
                result = await agent.run(
                    asking(conversation.message, conversation.attachments),
                    deps=deps,
                    capabilities=[ToolDescriptions(self._descriptions)],
                    message_history=history,
                    usage_limits=UsageLimits(request_limit=MAX_MODEL_CALLS_PER_RUN),
                    metadata=production.span_tags if production else None,
                    conversation_id=conversation.session_id or None,
                )
                report_output(result.output, recordings[0].generated, recorder)
            recorder.state = {key: value for key, value in self._state_in(deps).items() if before.get(key) != value}
        return recordings[0]

    def _declared(
        self, inner: Agent[Any, Any], given: list[Any], recorder: Recorder
    ) -> tuple[Agent[Any, Any], list[Any]]:
        """Filters the callbacks of an agent that a tool calls. They cannot be seen until its run starts."""

        def sift(keeps: Keeps) -> tuple[Agent[Any, Any], list[Any]]:
            return sifted(inner, keeps), sifted_capabilities(given, inner.name or "agent", keeps)

        try:
            return sift(self._consent.keeps([*self.callbacks, *listed(sift)]))
        except InputError as error:
            raise recorder.fail(error) from None

    def _state_in(self, deps: Any) -> dict[str, Any]:
        """The state that the deps hold, if they were built from it. A tool's changes then reach the next turn."""
        state = None if self._create_deps or deps is None else plain(deps)
        return state if isinstance(state, dict) else {}

    async def _deps(self, state: dict[str, Any]) -> Any:
        if self._create_deps:
            return await awaited(self._create_deps(state))
        kind = self._agent.deps_type
        if kind in (object, type(None)):
            return None
        try:
            return TypeAdapter(kind).validate_python(state)
        except Exception as error:
            raise InputError(
                f"The session's state does not make the agent's deps, {getattr(kind, '__name__', kind)}. Put defaults "
                f"in session_state, or export create_deps(state). {describe(error)}"
            ) from error


async def _from_toolsets(step: Awaitable[object]) -> None:
    try:
        await step
    except Exception as error:
        raise ServiceError(f"A toolset of the agent is not available. {describe(error)}") from error


def _instrumentation(agent: Agent[Any, Any]) -> InstrumentationSettings | bool:
    """Turns tracing on, with the agent's own settings if it has any, since they may keep content out."""
    if isinstance(agent.model, InstrumentedModel):
        return agent.model.instrumentation_settings
    return agent._resolve_instrumentation_settings() or True


def _silenced(capabilities: list[Any]) -> list[Any]:
    """Turns tracing off for a run. A run's Instrumentation overrides the agent's."""
    silent = InstrumentationSettings(tracer_provider=NoOpTracerProvider(), meter_provider=NoOpMeterProvider())
    return [Instrumentation(settings=silent), *(each for each in capabilities if not isinstance(each, Instrumentation))]
