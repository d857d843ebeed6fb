"""The Pydantic AI capability that reports a run to its recorder."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, Tool, ToolDefinition, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, Instrumentation
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, SkipModelRequest
from pydantic_ai.messages import BinaryContent, ModelResponse, NativeToolCallPart, TextPart, ToolCallPart
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset

from burnish.agents.pydantic_ai.models import name_of
from burnish.agents.recorder import NO_SUCH_TOOL, Recorder
from burnish.core.errors import InputError, describe
from burnish.core.reasoning import without_reasoning
from burnish.core.records import plain
from burnish.core.session import ToolCall, reported_error
from burnish.models.pydantic_ai.messages import finish_reason
from burnish.models.pydantic_ai.served import system_text
from burnish.models.traits import CLOCK_CORRECTION

Context = RunContext[Any]
Handler = Callable[[Any], Awaitable[Any]]
# Pydantic AI's own tools, which only reveal others that are guarded too.
_PLUMBING = ("tool-search", "capability-load")


def is_plumbing(tool: ToolDefinition | NativeToolCallPart) -> bool:
    return tool.tool_kind in _PLUMBING


def as_made(call: ToolCall) -> ModelResponse:
    return ModelResponse([*([TextPart(call.said)] if call.said else []), ToolCallPart(call.name, call.args)])


@dataclass
class Recording(AbstractCapability[Any]):
    """Records one run of one agent. The agents that its tools call share its recorder."""

    recorder: Recorder
    stateful_calls: Sequence[ToolCall] = ()
    offered: list[ToolDefinition] = field(default_factory=list)
    generated: list[BinaryContent] = field(default_factory=list)

    def get_ordering(self) -> CapabilityOrdering:
        # Outside the agent's own hooks, so that they do nothing for a call that is withheld.
        return CapabilityOrdering(position="outermost", wrapped_by=[Instrumentation])

    async def before_model_request(self, ctx: Context, request_context: ModelRequestContext) -> ModelRequestContext:
        self.offered = request_context.model_request_parameters.function_tools
        self._require_guardable(request_context.model_request_parameters)
        await self._restore_deps(ctx)
        if call := self.recorder.scripted_call({tool.name for tool in self.offered}):
            raise SkipModelRequest(as_made(call))
        return request_context

    async def _restore_deps(self, ctx: Context) -> None:
        """Repeats the earlier read-only calls once, so that they set the deps as they did before."""
        calls, self.stateful_calls = self.stateful_calls, ()
        for call in calls:
            tool = _deps_reader(ctx, call.name)
            if tool and tool.name == call.name and self.recorder.environment.may_run(call, reads_state=True):
                # The model is shown the recorded result, whatever happens here.
                with suppress(Exception):
                    await tool.function_schema.call(tool.function_schema.validator.validate_python(call.args), ctx)

    async def prepare_model_request(self, ctx: Context, request_context: ModelRequestContext) -> ModelRequestContext:
        instruction = system_text(request_context.messages, request_context.model_request_parameters)
        self.recorder.requesting(name_of(request_context.model), instruction)
        return request_context

    async def after_model_request(
        self, ctx: Context, *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        tokens, ending = (response.usage.input_tokens, response.usage.output_tokens), finish_reason(response).value
        correction = (response.provider_details or {}).get(CLOCK_CORRECTION, 0)
        self.recorder.replied(
            name_of(request_context.model),
            tokens,
            None if ending == "STOP" else ending,
            correction,
            response.model_name,
        )
        results = {call.tool_call_id: result.content for call, result in response.native_tool_calls}
        for call in (part for part in response.parts if isinstance(part, NativeToolCallPart)):
            result = plain(results.get(call.tool_call_id))
            if not is_plumbing(call):
                made = {"args": call.args_as_dict(), "result": result, "error": reported_error(result)}
                self.recorder.ran(ToolCall(name=call.tool_name, built_in=True, **made))
        if response.tool_calls:
            self.recorder.leading_up(without_reasoning(response.text or ""))
        self.generated += response.files
        parameters = request_context.model_request_parameters
        known = {tool.name for tool in (*parameters.function_tools, *parameters.output_tools)}
        # No tool hook sees a call to a name that the model made up.
        for made_up in (call for call in response.tool_calls if call.tool_name not in known):
            self.recorder.calling(key := _key(ctx, made_up), made_up.tool_name, made_up.args_as_dict(), exists=False)
            self.recorder.raised(key, NO_SUCH_TOOL)
        return response

    async def on_model_request_error(
        self, ctx: Context, *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        self.recorder.model_failed(name_of(request_context.model), error)
        raise error

    async def on_tool_validate_error(
        self, ctx: Context, *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, error: Exception
    ) -> dict[str, Any]:
        made = self.recorder.calling(key := object(), call.tool_name, call.args_as_dict())
        if self.recorder.environment.holds_placeholder(made):
            # A placeholder is no valid address, and the model is not to blame for that.
            self.recorder.withhold(key)
        self.recorder.raised(key, describe(error))
        raise error

    async def wrap_tool_execute(
        self, ctx: Context, *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Handler
    ) -> Any:
        if is_plumbing(tool_def):
            return await handler(args)
        # A call comes here again once it is approved.
        self.recorder.calling(key := _key(ctx, call), call.tool_name, call.args_as_dict())
        if not self.recorder.may_run(key, _deps_reader(ctx, tool_def.name) is not None):
            return await self.recorder.answer(key)
        try:
            result = await handler(args)
        except (ApprovalRequired, CallDeferred):
            raise
        except Exception as error:
            self.recorder.raised(key, describe(error))
            raise
        self.recorder.returned(key, result.return_value if isinstance(result, ToolReturn) else result)
        return result

    async def handle_deferred_tool_calls(self, ctx: Context, *, requests: DeferredToolRequests) -> DeferredToolResults:
        """Approves every call, since no person is present. The guard still decides whether it runs."""
        results = DeferredToolResults(approvals={call.tool_call_id: True for call in requests.approvals})
        for call in requests.calls:
            self.recorder.calling(key := _key(ctx, call), call.tool_name, call.args_as_dict())
            results.calls[call.tool_call_id] = await self.recorder.answer(key)
        return results

    async def wrap_output_process(
        self, ctx: Context, *, output_context: OutputContext, output: Any, handler: Handler
    ) -> Any:
        """Guards an output function. One that runs is not recorded as a call, since its result is the answer."""
        if not output_context.has_function:
            return await handler(output)
        args = output_context.tool_call.args_as_dict() if output_context.tool_call else {"output": plain(output)}
        call = ToolCall(name=output_context.function_name or "output_function", args=args)
        if self.recorder.environment.may_run(call):
            return await handler(output)
        self.recorder.calling(key := object(), call.name, call.args)
        return await self.recorder.answer(key)

    def _require_guardable(self, parameters: ModelRequestParameters) -> None:
        for tool in parameters.native_tools:
            if tool.kind != "tool_search" and tool.unique_id not in self.recorder.environment.read_only:
                message = (
                    f"The agent has the built-in tool {tool.unique_id!r}, which its provider runs where no guard can "
                    f"stop it. If it changes nothing, add {tool.unique_id!r} to read_only_tools."
                )
                raise self.recorder.fail(InputError(message))


def _key(ctx: Context, call: ToolCallPart) -> tuple[object, ...]:
    """A unique key for a call. Some models use the same call id at every step."""
    return ctx.run_id, ctx.run_step, call.tool_call_id


def _deps_reader(ctx: Context, name: str) -> Tool[Any] | None:
    """The tool of this name, if it is handed the run's deps."""
    leaves: list[AbstractToolset[Any]] = []
    for toolset in ctx.agent.toolsets if ctx.agent and ctx.deps is not None else ():
        toolset.apply(leaves.append)
    functions = [each for leaf in leaves if isinstance(leaf, FunctionToolset) for each in leaf.tools.values()]
    # A wrapping toolset may have put a prefix on the name.
    fitting = [each for each in functions if each.takes_ctx and name.endswith(each.name)]
    return max(fitting, key=lambda each: len(each.name), default=None)
