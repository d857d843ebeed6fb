"""Giving an ADK agent's tools a prompt's descriptions. Evaluation and serving share this."""

from collections.abc import Mapping

from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins.base_plugin import BasePlugin
from google.genai import types


class Describing(BasePlugin):
    def __init__(self, descriptions: Mapping[str, str]) -> None:
        super().__init__(name="burnish_descriptions")
        self._descriptions = descriptions

    async def before_model_callback(self, *, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        describe_tools(llm_request, self._descriptions)


def describe_tools(request: LlmRequest, descriptions: Mapping[str, str]) -> None:
    """Applies the descriptions to copies of the declarations, because a tool may reuse one for every request."""

    def described(declared: types.FunctionDeclaration) -> types.FunctionDeclaration:
        if (name := declared.name or "") not in descriptions:
            return declared
        own = request.tools_dict[name].description if name in request.tools_dict else None
        sent = declared.description or ""
        # Text that ADK appends, such as its note on a long-running tool, is kept.
        added = sent.removeprefix(own) if own and sent.startswith(own) else ""
        return declared.model_copy(update={"description": descriptions[name] + added})

    if descriptions and request.config.tools:
        request.config.tools = [
            tool.model_copy(update={"function_declarations": list(map(described, tool.function_declarations))})
            if isinstance(tool, types.Tool) and tool.function_declarations
            else tool
            for tool in request.config.tools
        ]
