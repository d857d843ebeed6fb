"""The ADK plugin that reports a run to its recorder."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.adk.workflow import BaseNode
from google.genai import types
from opentelemetry import trace

from burnish.agents.adk.callbacks import kept_callbacks
from burnish.agents.adk.contents import as_made
from burnish.agents.adk.guard import is_plumbing, reads_state, stateful_tools
from burnish.agents.adk.instructions import all_agents
from burnish.agents.callbacks import Consent, listed
from burnish.agents.recorder import Recorder, RunEnded
from burnish.core.errors import InputError, describe
from burnish.core.session import ToolCall
from burnish.logs.messages import moved_instruction
from burnish.models.calls import stop_reason, token_counts, visible_text
from burnish.models.traits import CLOCK_CORRECTION

_NAME = "burnish_evaluation"


async def before_sending(callback_context: CallbackContext, llm_request: LlmRequest) -> None:
    """An agent's last callback. A plugin would run before the others have added to the request, or answered it."""
    plugin = callback_context.get_invocation_context().plugin_manager.get_plugin(_NAME)
    if isinstance(plugin, RecordingPlugin):
        await plugin.sending(callback_context, llm_request)


def _is_a_copy(agent: object) -> bool:
    return before_sending in getattr(agent, "canonical_before_model_callbacks", ())


class RecordingPlugin(BasePlugin):
    def __init__(
        self,
        recorder: Recorder,
        span_tags: dict[str, str],
        root: BaseNode,
        stateful_calls: Sequence[ToolCall],
        consent: Consent,
    ) -> None:
        super().__init__(name=_NAME)
        self._recorder = recorder
        self._span_tags = span_tags
        self._root = root
        self._consent = consent
        self._guarded: set[str | None] = set()
        self._stateful_calls = list(stateful_calls)
        # By agent, because agents that run in parallel may have different models.
        self._models: dict[str, str] = {}
        self._offered: dict[str, Collection[str]] = {}

    async def before_agent_callback(self, *, agent: BaseAgent, callback_context: CallbackContext) -> None:
        trace.get_current_span().set_attributes(self._span_tags)
        self._require_safe_callbacks(agent)
        calls, self._stateful_calls = self._stateful_calls, []
        tools = stateful_tools(self._root) if calls else {}
        for call in calls:
            if call.name in tools and self._recorder.environment.may_run(call, reads_state=True):
                # The model is shown the recorded result, whatever happens here.
                with suppress(Exception):
                    await tools[call.name].run_async(args=dict(call.args), tool_context=callback_context)

    def _require_safe_callbacks(self, agent: BaseAgent) -> None:
        """An agent that a toolset or a function makes during a run is the owner's own object, and not a copy."""
        found = [] if _is_a_copy(agent) else listed(partial(kept_callbacks, agent))
        if unsafe := [each for each in found if set(each.names).isdisjoint(self._consent.safe)]:
            message = (
                f"The agent {agent.name!r} is made during a run, so its callback {unsafe[0].names[0]!r} cannot be "
                "left out. If that changes nothing outside the run, put it in safe_callbacks."
            )
            raise self._recorder.fail(InputError(message))

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> LlmResponse | None:
        self._offered[callback_context.agent_name] = set(llm_request.tools_dict)
        try:
            call = self._recorder.scripted_call(llm_request.tools_dict)
        except RunEnded:
            # ADK would log an exception from a plugin as an error.
            return LlmResponse(content=types.ModelContent("Done."))
        if call:
            return LlmResponse(content=as_made(call, model=llm_request.model or ""))
        if self._recorder.error:
            raise self._recorder.error
        if not _is_a_copy(callback_context.get_invocation_context().agent):
            await self.sending(callback_context, llm_request)
        return None

    async def sending(self, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        model = self._models[callback_context.agent_name] = llm_request.model or ""
        instructions = [str(llm_request.config.system_instruction or "")]
        if getattr(callback_context.get_invocation_context().agent, "static_instruction", None):
            instructions += filter(None, (moved_instruction(visible_text(each)) for each in llm_request.contents))
        self._recorder.requesting(model, "\n\n".join(instructions))
        await asyncio.to_thread(self._recorder.screen, llm_request)

    async def after_model_callback(self, *, callback_context: CallbackContext, llm_response: LlmResponse) -> None:
        model = self._models[callback_context.agent_name]
        correction = (llm_response.custom_metadata or {}).get(CLOCK_CORRECTION, 0)
        self._recorder.replied(model, token_counts(llm_response), stop_reason(llm_response), correction)
        if llm_response.get_function_calls():
            self._recorder.leading_up(visible_text(llm_response.content))

    async def on_model_error_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest, error: Exception
    ) -> None:
        self._recorder.model_failed(llm_request.model or "", error)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, Any] | None:
        """Returning a result is what stops ADK from running the tool."""
        key, caller = tool_context.function_call_id, tool_context.agent_name
        # ADK puts a bare BaseTool in the place of one that the model invented.
        exists = type(tool) is not BaseTool
        self._recorder.calling(key, tool.name, tool_args, exists, None if caller == self._root.name else caller)
        if isinstance(tool, AgentTool) and is_plumbing(tool):
            self._recorder.relayed(key)
        passes_control = is_plumbing(tool) and not self._has_replied(key, tool, caller)
        if passes_control or self._recorder.may_run(key, reads_state(tool)):
            return None
        result = self._recorder.stand_in(key)
        if not self._recorder.is_answered_read(key):
            self._guarded.add(key)
        return result if isinstance(result, dict) and result else {"result": result}

    def _has_replied(self, key: str | None, tool: BaseTool, caller: str) -> bool:
        """An agent that the logged conversation had already consulted is not asked again."""
        if not isinstance(tool, AgentTool):
            return False
        names, offered = {agent.name for agent in all_agents(tool.agent)}, self._offered.get(caller, ())
        # A trace does not say who made a call.
        return self._recorder.skips_finished_agent(key, lambda call: call.author in names or call.name not in offered)

    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext, result: Any
    ) -> Any:
        self._recorder.returned(key := tool_context.function_call_id, result)
        # Returning it keeps the owner's callbacks from a tool that may not run. One may retry a call that failed.
        return result if key in self._guarded else None

    async def on_tool_error_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext, error: BaseException
    ) -> None:
        self._recorder.raised(tool_context.function_call_id, describe(error))
