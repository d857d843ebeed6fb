"""Calling a model for Burnish's own purposes, and keeping count of every call."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import ValidationError

from burnish.errors import BudgetError, BurnishError, ReserveReached, ServiceError, describe
from burnish.models.local.llm import LocalLlm
from burnish.models.prices import price
from burnish.progress import log
from burnish.records import Model
from burnish.telemetry import events
from burnish.telemetry.sampling import tracing

# Each of these failures has already used up its client's retries.
_FAILURES_BEFORE_GIVING_UP = 5
_NO_CREDENTIALS = ("DefaultCredentialsError", "AuthenticationError", "No API key", "Missing credentials", "api_key")
Result = TypeVar("Result")


class ModelFailure(ServiceError):
    """One call failed. Its case is unscored, and the rest go on."""


class RefusedRequest(ModelFailure):
    """The model has answered other requests, and will not take this one. It may be too long."""


class UnusableReply(ServiceError):
    """The model replied, but it was blocked, cut off or not in the shape asked for."""


class Meter:
    """Counts model calls against a budget, and notices a model that stays down."""

    def __init__(self, max_calls: int | None = None, max_usd: float | None = None) -> None:
        self._max_calls = max_calls
        self._max_usd = max_usd
        self._reserve: Callable[[], tuple[int, float] | None] = lambda: None
        self._failures_in_a_row: dict[str, int] = {}
        self._has_earlier_results = False
        self.model_calls = 0
        self.agent_runs = 0
        self.usd = 0.0

    @contextmanager
    def holding_back(self, calls: int, usd: float, when: Callable[[], bool]) -> Iterator[None]:
        """Keeps this much of the budget for later, once `when` holds. Touching it raises ReserveReached."""
        self._reserve = lambda: (calls, usd) if when() else None
        try:
            yield
        finally:
            self._reserve = lambda: None

    async def once(self, key: object, kind: type[Result], run: Callable[[], Awaitable[Result]]) -> Result:
        """Everything that costs model calls comes through here, so that a driver can save results by `key`."""
        return await run()

    def charge(self) -> None:
        calls, usd = (reserve := self._reserve()) or (0, 0)
        error = ReserveReached if reserve else BudgetError
        if self._max_calls is not None and self.model_calls + calls >= self._max_calls:
            raise error(f"The budget of {self._max_calls} model calls ran out. Raise budget.max_model_calls.")
        if self._max_usd is not None and self.usd + usd >= self._max_usd:
            raise error(f"The budget of ${self._max_usd:g} ran out. Raise budget.max_usd.")
        self.model_calls += 1

    def succeeded(self, model: str, input_tokens: int = 0, output_tokens: int = 0) -> None:
        self._failures_in_a_row[model] = 0
        events.model_request(model, input_tokens, output_tokens)
        if input_tokens or output_tokens:
            self.usd += price(model, input_tokens, output_tokens) or 0

    def tool_called(self, name: str, exists: bool = True) -> None:
        log.debug("Tool call: %s", name)
        events.tool_call(name if exists else None)

    def failed(self, model: str, error: Exception) -> BurnishError:
        """The error to raise: a ModelFailure while there is hope, and then one that ends the command."""
        if isinstance(error, BurnishError):
            return error
        events.model_request(model, failed=True)
        cause = describe(error)
        log.debug("A call to %s failed: %s", model, cause)
        if getattr(error, "code", None) == 401 or any(sign in cause for sign in _NO_CREDENTIALS):
            return ServiceError(f"No valid credentials for {model}. {_how_to_sign_in(model)} ({cause})")
        # A refused request, such as one that is too long, says nothing about the service.
        refused = 400 in (getattr(error, "code", None), getattr(error, "status_code", None))
        if refused and (self._has_earlier_results or self._failures_in_a_row.get(model) == 0):
            return RefusedRequest(f"The model {model} refused the request. {cause}")
        self._failures_in_a_row[model] = self._failures_in_a_row.get(model, 0) + 1
        if self._failures_in_a_row[model] >= _FAILURES_BEFORE_GIVING_UP:
            return ServiceError(f"The model {model} keeps failing. {cause}")
        return ModelFailure(f"The model {model} failed. {cause}")


def _how_to_sign_in(model: str) -> str:
    if "/" in model and not model.startswith("projects/"):
        return "Set the provider's API key in the environment or in --env FILE."
    return (
        "Set GOOGLE_API_KEY; or, for Vertex AI, set PROJECT_ID and run `gcloud auth application-default login`; "
        "or use a local/ model."
    )


def prepare(model: BaseLlm) -> None:
    """Does a model's slow or fallible set-up now, so that it is not mistaken for a slow or failed run."""
    if isinstance(model, LocalLlm):
        model.load()
    if model.model.startswith("gemini-2.5-flash"):
        log.warning("%s is retired and may refuse calls. Use a current model, such as gemini-3.5-flash.", model.model)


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
    return "".join(part.text for part in (content and content.parts) or [] if part.text and not part.thought)


@dataclass(frozen=True)
class Caller:
    model: BaseLlm
    meter: Meter

    async def ask(self, instruction: str, message: str, schema: type[Model], max_tokens: int = 8192) -> Model:
        """A reply that fits `schema`, after one retry at most."""
        key = [self.model.model, instruction, message]
        return await self.meter.once(key, schema, lambda: self._ask(instruction, message, schema, max_tokens))

    async def probability_of_yes(self, instruction: str, question: str) -> float:
        key = [self.model.model, instruction, question]
        return await self.meter.once(key, float, lambda: self._probability_of_yes(instruction, question))

    async def _ask(self, instruction: str, message: str, schema: type[Model], max_tokens: int) -> Model:
        problem = ""
        for _ in range(2):
            reminder = f"\n\nYour last reply was unusable ({problem}). Reply with the JSON alone." if problem else ""
            config = types.GenerateContentConfig(
                system_instruction=instruction,
                response_mime_type="application/json",
                response_schema=schema,
                max_output_tokens=max_tokens,
            )
            response = await self._generate(message + reminder, config)
            if problem := stop_reason(response) or "":
                continue
            try:
                return schema.model_validate_json(_unfenced(visible_text(response.content)))
            except ValidationError:
                problem = "it did not fit the schema"
        raise UnusableReply(f"{self.model.model} gave no usable reply: {problem}.")

    async def _probability_of_yes(self, instruction: str, question: str) -> float:
        assert isinstance(self.model, LocalLlm)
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

    async def _generate(self, message: str, config: types.GenerateContentConfig) -> LlmResponse:
        contents = [types.UserContent(message)]
        request = LlmRequest(model=self.model.model, contents=contents, config=config)
        self.meter.charge()
        try:
            # An instrumented client would trace this call, and it could pass for a run of the agent.
            with tracing(False):
                responses = [response async for response in self.model.generate_content_async(request)]
        except Exception as error:
            raise self.meter.failed(self.model.model, error) from error
        response = responses[-1] if responses else LlmResponse(error_code="EMPTY")
        self.meter.succeeded(self.model.model, *token_counts(response))
        return response


def _unfenced(text: str) -> str:
    return text.strip().removeprefix("```json").removeprefix("```").removesuffix("```")
