"""The ADK plugin that reports a run to its recorder."""

from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types
from opentelemetry import trace

from burnish.agents.adk.guard import is_plumbing, is_recorded_agent, reads_state
from burnish.agents.recorder import Recorder, RunEnded
from burnish.core.errors import describe
from burnish.logs.messages import moved_instruction
from burnish.models.calls import stop_reason, token_counts, visible_text
from burnish.models.traits import CLOCK_CORRECTION


class RecordingPlugin(BasePlugin):
    def __init__(self, recorder: Recorder, span_tags: dict[str, str]) -> None:
        super().__init__(name="burnish_evaluation")
        self._recorder = recorder
        self._span_tags = span_tags
        # By agent, because agents that run in parallel may have different models.
        self._models: dict[str, str] = {}

    async def before_agent_callback(self, *, agent: BaseAgent, callback_context: CallbackContext) -> None:
        trace.get_current_span().set_attributes(self._span_tags)

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> LlmResponse | None:
        try:
            call = self._recorder.scripted_call()
        except RunEnded:
            # ADK would log an exception from a plugin as an error.
            return LlmResponse(content=types.ModelContent("Done."))
        if call:
            part = types.Part.from_function_call(name=call.name, args=call.args)
            return LlmResponse(content=types.ModelContent([part]))
        model = self._models[callback_context.agent_name] = llm_request.model or ""
        instructions = [str(llm_request.config.system_instruction or "")]
        if getattr(callback_context.get_invocation_context().agent, "static_instruction", None):
            instructions += filter(None, (moved_instruction(visible_text(each)) for each in llm_request.contents))
        self._recorder.requesting(model, "\n\n".join(instructions))
        return None

    async def after_model_callback(self, *, callback_context: CallbackContext, llm_response: LlmResponse) -> None:
        model = self._models[callback_context.agent_name]
        correction = (llm_response.custom_metadata or {}).get(CLOCK_CORRECTION, 0)
        self._recorder.replied(model, token_counts(llm_response), stop_reason(llm_response), correction)

    async def on_model_error_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest, error: Exception
    ) -> None:
        self._recorder.model_failed(llm_request.model or "", error)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, Any] | None:
        """Returning a result is what stops ADK from running the tool."""
        # ADK puts a bare BaseTool in the place of one that the model invented.
        call = self._recorder.calling(tool_context.function_call_id, tool.name, tool_args, type(tool) is not BaseTool)
        if is_recorded_agent(tool):
            self._recorder.relayed(tool_context.function_call_id)
        if is_plumbing(tool) or self._recorder.guard.may_run(call, reads_state(tool)):
            return None
        result = self._recorder.stand_in(tool_context.function_call_id)
        return result if isinstance(result, dict) and result else {"result": result}

    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext, result: Any
    ) -> None:
        self._recorder.returned(tool_context.function_call_id, result)

    async def on_tool_error_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext, error: BaseException
    ) -> None:
        self._recorder.raised(tool_context.function_call_id, describe(error))
