"""The local model as an ADK model. It needs the `local` extra only once it is called."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import PrivateAttr

from burnish.core.errors import missing_extra
from burnish.core.records import Stored
from burnish.local.cache import cached
from burnish.local.entailment import Entailment, entailment
from burnish.models.names import LOCAL_PREFIX
from burnish.models.traits import CLOCK_CORRECTION, Traits

if TYPE_CHECKING:
    from burnish.local.runtime import Runtime

_DEFAULT_MAX_TOKENS = 384
_TOKENS_CONSIDERED = 10


class _Completion(Stored):
    choice: dict[str, Any]
    prompt_tokens: int
    reply_tokens: int
    seconds: float


class LocalLlm(BaseLlm):
    """Greedy decoding, so a request has one reply, which is kept in `cache`."""

    traits: ClassVar[Traits] = Traits(repeats_exactly=True, is_serial=True, is_small=True)

    folder: Path = Path()
    cache: Path | None = None
    _file: Path | None = PrivateAttr(default=None)

    @classmethod
    def supported_models(cls) -> list[str]:
        return [f"{LOCAL_PREFIX}.+"]

    def load(self) -> "Runtime":
        try:
            from burnish.local.download import obtain_gguf
            from burnish.local.runtime import load_runtime

            self._file = self._file or obtain_gguf(self.model.removeprefix(LOCAL_PREFIX), self.folder)
            return load_runtime(self._file)
        except ModuleNotFoundError as error:
            raise missing_extra(f"The model {self.model}", "local") from error

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        yield await asyncio.to_thread(self._generate, llm_request)

    async def probability_of_yes(self, instruction: str, question: str) -> float | None:
        """P(Yes) against P(No) as the reply's first word. None if the model would say neither."""
        return await asyncio.to_thread(self._probability_of_yes, instruction, question)

    async def entailment(self, premise: str, claim: str) -> Entailment:
        """Whether the claim follows from the premise, from a small encoder that reads ten times as fast."""
        return await asyncio.to_thread(entailment, premise, claim, self.cache)

    def _probability_of_yes(self, instruction: str, question: str) -> float | None:
        as_text = self.load().as_text
        messages = [{"role": "system", "content": instruction}, {"role": "user", "content": as_text(question)}]
        body = {"messages": messages, "max_tokens": 1, "logprobs": True, "top_logprobs": _TOKENS_CONSIDERED}
        mass = {"yes": 0.0, "no": 0.0}
        for position in (self._complete(body).choice.get("logprobs") or {}).get("content", []):
            for token in position["top_logprobs"]:
                if (word := token["token"].strip().lower()) in mass:
                    mass[word] += math.exp(token["logprob"])
        total = sum(mass.values())
        return mass["yes"] / total if total >= 0.5 else None

    def _generate(self, request: LlmRequest) -> LlmResponse:
        started = time.monotonic()
        runtime = self.load()
        from burnish.local import chat

        body: dict[str, Any] = {
            "messages": chat.messages(request, runtime),
            "max_tokens": request.config.max_output_tokens or _DEFAULT_MAX_TOKENS,
            "stop": request.config.stop_sequences or [],
        }
        tools, marked = chat.tools(request), chat.uses_marker(runtime)
        calling = {}
        if tools and marked:
            # llama.cpp refuses a grammar beside `tools`, but lets the template have them this way.
            body["chat_template_kwargs"] = {"tools": tools}
            calling = {"grammar": chat.grammar(chat.calls_schema(tools), prefix=chat.CALL_MARKER)}
            body |= calling if chat.must_call(request) else {}
        elif tools:
            body |= {"tools": tools, "tool_choice": "required" if chat.must_call(request) else "auto"}
        elif schema := chat.reply_schema(request):
            body["grammar"] = chat.grammar(schema)
        completion = self._complete(body)
        seconds = completion.seconds
        text = completion.choice["message"].get("content") or ""
        calls = chat.native_calls(completion.choice["message"])
        if calling and chat.starts_a_call(text, tools):
            if chat.marked_calls(text, tools) is None:
                # The model has chosen to call. Only now is it held to the tools' schemas.
                completion = self._complete(body | calling)
                seconds += completion.seconds
            calls, text = chat.marked_calls(completion.choice["message"]["content"], tools) or [], ""
        parts = [types.Part.from_function_call(name=call["name"], args=call["arguments"]) for call in calls]
        cut_off = completion.choice["finish_reason"] == "length" and not calls
        return LlmResponse(
            content=types.Content(role="model", parts=parts or [types.Part(text=text)]),
            finish_reason=types.FinishReason.MAX_TOKENS if cut_off else types.FinishReason.STOP,
            usage_metadata=types.GenerateContentResponseUsageMetadata(
                prompt_token_count=completion.prompt_tokens,
                candidates_token_count=completion.reply_tokens,
                total_token_count=completion.prompt_tokens + completion.reply_tokens,
            ),
            custom_metadata={CLOCK_CORRECTION: seconds - (time.monotonic() - started)},
        )

    def _complete(self, body: dict[str, Any]) -> _Completion:
        runtime, body = self.load(), body | {"temperature": 0}

        def compute() -> _Completion:
            reply, seconds = runtime.chat(body)
            read, written = reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]
            return _Completion(choice=reply["choices"][0], prompt_tokens=read, reply_tokens=written, seconds=seconds)

        return cached(self.cache, [runtime.identity, body], _Completion, compute)
