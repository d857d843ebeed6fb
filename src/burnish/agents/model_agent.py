"""An agent with no code: a model, a prompt and the tools' schemas. No tool ever runs."""

from collections.abc import Sequence

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.genai import types

from burnish.agents.adk.contents import answering, as_made, asking, calls_in, results_for
from burnish.agents.adk.events import report_reply
from burnish.agents.agent import MAX_MODEL_CALLS_PER_RUN, TOO_MANY_CALLS, BareAgent, Conversation
from burnish.agents.recorder import NO_SUCH_TOOL, Recorder, is_replayable, result_of
from burnish.core.session import ToolCall
from burnish.core.tools import ToolSignature
from burnish.logs.adk_parts import attachments, built_in_calls
from burnish.models.calls import last_response, visible_text
from burnish.template import fill


class ModelAgent(BareAgent):
    """Runs its own tool loop, because ADK adds to the prompt and the tested prompt must be the served one."""

    def __init__(self, name: str, prompt: str, model: BaseLlm, signatures: Sequence[ToolSignature]) -> None:
        super().__init__(name, model, signatures)
        self.prompt, self.model = prompt, model

    async def answer(self, conversation: Conversation, recorder: Recorder) -> None:
        contents: list[types.Content] = []
        for turn in conversation.history:
            contents.append(asking(turn.user, turn.attachments))
            for earlier in filter(is_replayable, turn.tool_calls):
                asked = self._as_made(earlier, len(contents))
                contents += [asked, results_for(asked, [result_of(earlier)])]
            contents += answering(turn)
        contents.append(asking(conversation.message, conversation.attachments))
        names = {tool.name for tool in self.signatures}
        while not recorder.ended:
            if given := recorder.scripted_call(None):
                reply = self._as_made(given, len(contents))
            elif len(recorder.models) == MAX_MODEL_CALLS_PER_RUN:
                recorder.stopped = TOO_MANY_CALLS
                return
            else:
                reply = await self._reply(fill(self.prompt, conversation.state), contents, recorder)
            if not (calls := calls_in(reply)):
                recorder.answered(visible_text(reply))
                return
            recorder.leading_up(visible_text(reply))
            results = []
            for call in calls:
                exists = bool(given) or call.name in names
                recorder.calling(key := object(), call.name or "", call.args or {}, exists)
                if not exists:
                    recorder.raised(key, NO_SUCH_TOOL)
                results.append(await recorder.answer(key) if exists else {"error": NO_SUCH_TOOL})
            contents += [reply, results_for(reply, results)]

    async def _reply(self, instruction: str, contents: list[types.Content], recorder: Recorder) -> types.Content:
        declared = [
            types.FunctionDeclaration(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters or None
            )
            for tool in self.signatures
        ]
        tools = [types.Tool(function_declarations=declared)] if declared else None
        config = types.GenerateContentConfig(system_instruction=instruction, tools=tools)
        request = LlmRequest(model=self.model.model, contents=list(contents), config=config)
        recorder.requesting(self.model.model, instruction)
        recorder.screen(request)
        try:
            response = await last_response(self.model, request)
        except Exception as error:
            recorder.model_failed(self.model.model, error)
            raise
        report_reply(recorder, self.model.model, response)
        for call in built_in_calls(response.content, response.grounding_metadata):
            recorder.ran(call)
        recorder.files += attachments(response.content, keep=True)
        return response.content or types.Content(role="model")

    def _as_made(self, call: ToolCall, number: int) -> types.Content:
        return as_made(call, f"call_{number}", self.model.model)
