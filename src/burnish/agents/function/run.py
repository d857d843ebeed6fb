"""What the owner's `run_agent` is given. docs/agents.md is its manual."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar, cast

from burnish.agents.function.messages import Message
from burnish.agents.function.watch import Ended, Watch
from burnish.core.concurrency import awaited, wait_for
from burnish.models.throttle import throttle_of

Response = TypeVar("Response")


class AgentRun:
    """One turn of one candidate. Its methods may be called from any thread, and several at once."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    @property
    def prompt(self) -> str:
        """The system prompt, with its variables filled."""
        return str(self._watch.take("prompt"))

    @property
    def descriptions(self) -> dict[str, str]:
        """The candidate's tool descriptions, by tool name. Any other tool keeps its own."""
        return dict(self._watch.take("descriptions"))

    @property
    def model(self) -> str:
        """The model's name as the config has it: `provider/model`, or a Gemini model's name."""
        return str(self._watch.take("model"))

    @property
    def messages(self) -> list[Message]:
        """The conversation in OpenAI's chat form, with no system message. It ends with a user or tool message."""
        return deepcopy(list(self._watch.take("messages")))

    @property
    def state(self) -> dict[str, Any]:
        """The session's state. What you set in it carries over to the next turn."""
        return cast(dict[str, Any], self._watch.take("state"))

    def call_tool(self, name: str, args: Mapping[str, Any] | str, real: Callable[[], Any]) -> str:
        """The call's result, as text for the model. `real` makes the call, and runs only if that is safe."""
        with self._watch.tool_call(name, args) as call:
            if call.stand_in and (loop := self._watch.free_loop):
                # The sandbox was opened on that loop's thread.
                asyncio.run_coroutine_threadsafe(call.stand_in(), loop).result()
            elif call.stand_in:
                wait_for(call.stand_in())
            elif call.text is None:
                call.result = self._watch.finished(real(), "tool")
        return call.text or ""

    async def acall_tool(self, name: str, args: Mapping[str, Any] | str, real: Callable[[], Any]) -> str:
        with self._watch.tool_call(name, args) as call:
            if call.stand_in and (loop := self._watch.free_loop):
                await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call.stand_in(), loop))
            elif call.stand_in:
                await call.stand_in()
            elif call.text is None:
                call.result = await awaited(real())
        return call.text or ""

    def call_model(self, real: Callable[[], Response]) -> Response:
        """`real` sends one request, and may be called again after a 429. Its reply is returned as it is."""

        def send() -> Response:
            return self._watch.finished(real(), "model")

        if loop := self._watch.free_loop:
            # The throttle and the budget live on that loop.
            with suppress(CancelledError):
                work = self.acall_model(partial(asyncio.to_thread, send))
                return asyncio.run_coroutine_threadsafe(work, loop).result()
            raise Ended
        with self._watch.model_call() as responses:
            responses.append(response := send())
        return response

    async def acall_model(self, real: Callable[[], Awaitable[Response]]) -> Response:
        with self._watch.model_call() as responses:
            throttle = throttle_of(self._watch.setup.model)
            response: Response = await throttle.send(lambda: awaited(real()), client_retries=True)
            responses.append(response)
        return response
