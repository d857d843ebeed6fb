"""Calling a model for Burnish's own purposes."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import ValidationError

from burnish.core.progress import log
from burnish.core.reasoning import without_reasoning
from burnish.core.records import Model
from burnish.core.session import Attachment
from burnish.models.http_errors import is_denied
from burnish.models.meter import Meter, ModelFailure, RefusedRequest, UnusableReply, denial
from burnish.models.replies import sole_object
from burnish.models.throttle import throttle_of
from burnish.models.traits import Loadable, WeighsYesAndNo
from burnish.telemetry.sampling import tracing

_MAX_TOKENS = 8192
# Gemini 2 refuses a thinking level, and so do the image and speech models. Flash-Lite already thinks less.
_TAKES_LOW_THINKING = re.compile(r"(projects/.+/)?gemini-3(\.\d+)?-(flash|pro)(-preview)?(-[\d-]+)?")


def prepare(model: BaseLlm) -> None:
    """Does a model's slow or fallible set-up now, so that it is not mistaken for a slow or failed run."""
    if isinstance(model, Loadable):
        model.load()
    if model.model.startswith("gemini-2.5-flash"):
        log.warning("%s is retired and may refuse calls. Use a current model, such as gemini-3.8-flash.", model.model)


async def last_response(model: BaseLlm, request: LlmRequest) -> LlmResponse:
    responses = [response async for response in model.generate_content_async(request)]
    return responses[-1] if responses else LlmResponse(error_code="EMPTY")


def stop_reason(response: LlmResponse) -> str | None:
    """Why a reply is not whole, if it is not. A cut-off reply can have text and no error code."""
    if response.finish_reason not in (None, types.FinishReason.STOP):
        return str(response.finish_reason.value)
    return str(getattr(response.error_code, "value", response.error_code)) if response.error_code else None


def token_counts(response: LlmResponse) -> tuple[int, int]:
    """Input and output tokens. Thinking is billed as output."""
    if not (usage := response.usage_metadata):
        return 0, 0
    read = (usage.prompt_token_count or 0) + (usage.tool_use_prompt_token_count or 0)
    # Providers differ on whether the reply's count includes the thinking. The total always does.
    written = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
    return read, max(usage.total_token_count - read, 0) if usage.total_token_count else written


def visible_text(content: types.Content | None) -> str:
    """The text of a message, without a model's reasoning. A user's text is never trimmed."""
    return _text(content) if content and content.role == "user" else without_reasoning(_text(content))


def _text(content: types.Content | None) -> str:
    return "".join(part.text for part in (content and content.parts) or [] if part.text and not part.thought)


def parts_of(text: str | None, attachments: Sequence[Attachment]) -> list[types.PartUnionDict]:
    files = [
        types.Part.from_bytes(data=base64.b64decode(each.data), mime_type=each.mime_type or "")
        if each.data
        else types.Part(file_data=types.FileData(file_uri=each.uri, mime_type=each.mime_type))
        for each in attachments
        if each.is_kept
    ]
    return [*([types.Part(text=text)] if text else []), *files]


@dataclass(frozen=True)
class Caller:
    model: BaseLlm
    meter: Meter
    thinks_little: bool = False
    """Asks for a low thinking level where the model supports it, because thinking is billed as output."""

    async def ask(
        self,
        instruction: str,
        message: str,
        schema: type[Model],
        max_tokens: int = _MAX_TOKENS,
        files: Sequence[Attachment] = (),
    ) -> Model:
        """A reply that fits `schema`, after one retry at most."""
        key = [self.model.model, instruction, message, *files]
        return await self.meter.once(key, schema, lambda: self._ask(instruction, message, schema, max_tokens, files))

    async def ask_for_good(self, instruction: str, message: str, schema: type[Model]) -> Model:
        """Like `ask`, but an unusable reply is saved too, so that a resumed stage takes the same path."""

        async def reply_or_why() -> Model | str:
            try:
                return await self.ask_unsaved(instruction, message, schema)
            except (UnusableReply, RefusedRequest) as error:
                return str(error)

        kind: Any = schema | str
        reply: Model | str = await self.meter.once([self.model.model, instruction, message], kind, reply_or_why)
        if isinstance(reply, str):
            raise UnusableReply(reply)
        return reply

    async def ask_unsaved(self, instruction: str, message: str, schema: type[Model]) -> Model:
        """Like `ask`, but saves nothing. It is for use inside a run, which is saved whole after redaction."""
        return await self._ask(instruction, message, schema, _MAX_TOKENS, ())

    async def probability_of_yes(self, instruction: str, question: str) -> float:
        key = [self.model.model, instruction, question]
        return await self.meter.remembered(key, float, lambda: self._probability_of_yes(instruction, question))

    async def greet(self) -> None:
        """Makes one short call, and raises for a wrong name or a missing right. Any other failure may be temporary."""
        config = types.GenerateContentConfig(system_instruction="This is a test of the connection. Reply with OK.")
        try:
            await self._generate(types.UserContent("Hello."), config)
        except ModelFailure as failure:
            if isinstance(error := failure.__cause__, Exception) and is_denied(error):
                raise denial(self.model.model, error) from error

    async def _ask(
        self, instruction: str, message: str, schema: type[Model], max_tokens: int, files: Sequence[Attachment]
    ) -> Model:
        problem = ""
        for _ in range(2):
            reminder = f"\n\nYour last reply was unusable ({problem}). Reply with the JSON alone." if problem else ""
            config = types.GenerateContentConfig(
                system_instruction=instruction,
                response_mime_type="application/json",
                response_schema=schema,
                max_output_tokens=max_tokens,
            )
            if self.thinks_little and _TAKES_LOW_THINKING.fullmatch(self.model.model):
                config.thinking_config = types.ThinkingConfig(thinking_level=types.ThinkingLevel.LOW)
            response = await self._generate(types.UserContent(parts_of(message + reminder, files)), config)
            if problem := stop_reason(response) or "":
                continue
            if (reply := sole_object(_text(response.content))) is None:
                problem = "it was not one JSON object"
                continue
            try:
                return schema.model_validate_json(reply)
            except ValidationError:
                problem = "it did not fit the schema"
        raise UnusableReply(f"{self.model.model} gave no usable reply: {problem}.")

    async def _probability_of_yes(self, instruction: str, question: str) -> float:
        assert isinstance(self.model, WeighsYesAndNo)
        for reminder in ("", " Reply with the single word Yes or No."):
            self.meter.charge()
            try:
                probability = await self.model.probability_of_yes(instruction, question + reminder)
            except Exception as error:
                raise self.meter.failed(self.model.model, error) from error
            self.meter.succeeded(self.model.model)
            if probability is not None:
                return probability
        raise UnusableReply(f"{self.model.model} gave no usable reply: it said neither Yes nor No.")

    async def _generate(self, message: types.Content, config: types.GenerateContentConfig) -> LlmResponse:
        await throttle_of(self.model.model).take_turn()
        request = LlmRequest(model=self.model.model, contents=[message], config=config)
        self.meter.charge()
        try:
            # An instrumented client would trace this call, and it could pass for a run of the agent.
            with tracing(False):
                response = await last_response(self.model, request)
        except Exception as error:
            raise self.meter.failed(self.model.model, error) from error
        self.meter.succeeded(self.model.model, *token_counts(response))
        return response
