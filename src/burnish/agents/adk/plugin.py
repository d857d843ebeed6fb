"""The ADK plugin that reports a run to its recorder."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.adk.tools.tool_context import ToolContext
from google.adk.workflow import BaseNode
from google.genai import types
from opentelemetry import trace

from burnish.agents.adk.callbacks import kept_callbacks
from burnish.agents.adk.contents import as_made
from burnish.agents.adk.events import leads_to_a_call, report_reply
from burnish.agents.adk.guard import is_plumbing, reads_state, stateful_tools
from burnish.agents.adk.instructions import all_agents
from burnish.agents.callbacks import Consent, listed
from burnish.agents.recorder import Recorder, RunEnded
from burnish.core.errors import InputError, describe
from burnish.core.session import Attachment, ToolCall
from burnish.logs.adk_parts import CODE, attachments, built_in_calls
from burnish.logs.messages import moved_instruction
from burnish.models.calls import visible_text

_NAME = "burnish_evaluation"


async def before_sending(callback_context: CallbackContext, llm_request: LlmRequest) -> None:
    """Records the request as the agent's last callback. A plugin runs too early: callbacks may change or answer it."""
    plugin = callback_context.get_invocation_context().plugin_manager.get_plugin(_NAME)
    if isinstance(plugin, RecordingPlugin):
        await plugin.sending(callback_context, llm_request)


def _as_response(result: Any) -> dict[str, Any]:
    return result if isinstance(result, dict) and result else {"result": result}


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
        self.generated: list[Attachment] = []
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
        """Checks the callbacks of an agent that is created during a run. It is not a copy, so none can be removed."""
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
        if self._recorder.is_screened:
            await asyncio.to_thread(self._recorder.screen, llm_request)

    async def after_model_callback(self, *, callback_context: CallbackContext, llm_response: LlmResponse) -> None:
        if llm_response.partial:
            return
        report_reply(self._recorder, self._models[callback_context.agent_name], llm_response)
        self.generated += attachments(llm_response.content, keep=True)
        # Built-in calls are recorded here, because a callback that replaces the reply drops its grounding.
        for call in built_in_calls(llm_response.content, llm_response.grounding_metadata):
            if call.name != CODE:
                self._recorder.ran(call, self._author(callback_context.agent_name))

    async def on_event_callback(self, *, invocation_context: InvocationContext, event: Event) -> None:
        """Records an event as the owner's callbacks left it. Events of agents used as tools come here too."""
        if event.partial:
            return
        if leads_to_a_call(event):
            self._recorder.leading_up(visible_text(event.content))
        for call in built_in_calls(event.content):
            if call.name == CODE:
                self._recorder.ran(call, self._author(event.author))
        for response in event.get_function_responses():
            self._recorder.shown(response.id, response.response)

    def _author(self, agent: str) -> str | None:
        return None if agent == self._root.name else agent

    async def on_model_error_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest, error: Exception
    ) -> None:
        self._recorder.model_failed(llm_request.model or "", error)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, Any] | None:
        """Guards a tool call. Returning a result stops ADK from running the tool."""
        key, caller = tool_context.function_call_id, tool_context.agent_name
        # ADK puts a bare BaseTool in the place of one that the model invented.
        exists = type(tool) is not BaseTool
        self._recorder.calling(key, tool.name, tool_args, exists, self._author(caller))
        if isinstance(tool, AgentTool) and is_plumbing(tool):
            self._recorder.relayed(key)
        passes_control = is_plumbing(tool) and not self._has_replied(key, tool, caller)
        if passes_control or self._recorder.may_run(key, reads_state(tool)):
            if not passes_control and await tool.check_require_confirmation(tool_args, tool_context) is True:
                # Nobody is there to ask, and the tool only reads.
                tool_context.tool_confirmation = ToolConfirmation(confirmed=True)
            return None
        if isinstance(tool, AgentTool) and tool.skip_summarization:
            tool_context.actions.skip_summarization = True
        result = await self._recorder.answer(key)
        if not self._recorder.is_answered_read(key):
            self._guarded.add(key)
        return _as_response(result)

    def _has_replied(self, key: str | None, tool: BaseTool, caller: str) -> bool:
        """Whether an agent used as a tool already replied in the logged conversation, and so need not run again."""
        if not isinstance(tool, AgentTool):
            return False
        names, offered = {agent.name for agent in all_agents(tool.agent)}, self._offered.get(caller, ())
        # A trace does not say who made a call.
        return self._recorder.skips_finished_agent(key, lambda call: call.author in names or call.name not in offered)

    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext, result: Any
    ) -> Any:
        key, actions = tool_context.function_call_id, tool_context.actions
        if (
            actions.requested_tool_confirmations
            or actions.requested_auth_configs
            or (tool.is_long_running and not result)
        ):
            actions.requested_tool_confirmations, actions.requested_auth_configs = {}, {}
            actions.skip_summarization = None
            return _as_response(self._recorder.waits(key))
        self._recorder.returned(key, result)
        # Returning a guarded tool's result skips the owner's callbacks, since one of them might retry the real call.
        return result if key in self._guarded else None

    async def on_tool_error_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext, error: BaseException
    ) -> None:
        self._recorder.raised(tool_context.function_call_id, describe(error))
