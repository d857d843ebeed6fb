"""The owner's `run_agent`, as the runner sees it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from google.adk.models.base_llm import BaseLlm

from burnish.agents.agent import BareAgent, Conversation
from burnish.agents.function.run import AgentRun
from burnish.agents.function.watch import Ended, Setup, Watch
from burnish.agents.recorder import Recorder
from burnish.core.concurrency import awaited
from burnish.core.errors import describe
from burnish.core.importing import place_of
from burnish.core.reasoning import without_reasoning


class FunctionAgent(BareAgent):
    """The function calls its model with its own client. `model` is Burnish's client for it, to judge and write."""

    def __init__(
        self,
        name: str,
        model: BaseLlm,
        setup: Setup,
        run_agent: Callable[[AgentRun], Any],
        run_tool: Callable[[str, dict[str, Any]], Any] | None,
    ) -> None:
        super().__init__(name, model, setup.tools)
        self._setup, self._run_agent, self._run_tool = setup, run_agent, run_tool

    async def answer(self, conversation: Conversation, recorder: Recorder) -> None:
        watch, answer = Watch(self._setup, conversation, recorder), None
        if not recorder.uses_model:
            return await self._call_alone(watch, recorder)
        try:
            answer = await _called(partial(self._run_agent, AgentRun(watch)), watch)
        except (Ended, Exception, BaseExceptionGroup) as error:
            # A framework may turn the end of the run into an error of its own.
            if not watch.is_over and not watch.failed(error):
                raise RuntimeError(f"{self._setup.origin} failed{place_of(error)}: {describe(error)}") from error
        finally:
            was_cut_short = watch.is_over
            watch.close(answer)
        if recorder.error:
            return None
        watch.check(has_returned=not (was_cut_short or recorder.stopped))
        if isinstance(answer, str) and not was_cut_short:
            recorder.answered(without_reasoning(str(answer)))
        elif not (was_cut_short or recorder.stopped):
            watch.refuse(f'returned {type(answer).__name__}. It must return the text of the reply, or "" for none.')
        return None

    async def _call_alone(self, watch: Watch, recorder: Recorder) -> None:
        """Makes one tool call with no model. That needs the owner's `run_tool`, and does nothing without it."""
        if (run_tool := self._run_tool) and (call := recorder.scripted_call()):
            with suppress(Ended):
                real = partial(_called, partial(run_tool, call.name, call.args), watch)
                await AgentRun(watch).acall_tool(call.name, call.args, real)


async def _called(function: Callable[[], Any], watch: Watch) -> Any:
    """Calls the function in a thread, where it may start its own loop. A coroutine is then awaited here."""
    watch.free_loop = asyncio.get_running_loop()
    result = await asyncio.to_thread(function)
    watch.free_loop = None
    return await awaited(result)
