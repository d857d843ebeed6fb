"""Burnish's side of a run of the owner's function."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from burnish.agents.agent import MAX_MODEL_CALLS_PER_RUN, TOO_MANY_CALLS, Conversation
from burnish.agents.function.messages import as_text, messages_of
from burnish.agents.function.replies import ModelReply, parsed
from burnish.agents.recorder import Recorder
from burnish.agents.threads import thread_bound_tool
from burnish.core.errors import BudgetError, InputError, describe
from burnish.core.progress import log
from burnish.core.records import canonical_json, plain
from burnish.core.session import ToolCall
from burnish.core.tools import ToolSignature
from burnish.models.http_errors import lacks_credentials, may_pass, status_of
from burnish.privacy import placeholders
from burnish.template import fill

_MAX_TOOL_CALLS = 4 * MAX_MODEL_CALLS_PER_RUN
_CHARACTERS_PER_TOKEN = 4
Response = TypeVar("Response")


class Ended(BaseException):
    """Ends the owner's function. It is no Exception, which most frameworks catch in a tool and show the model."""


@dataclass(frozen=True)
class Setup:
    """What all the runs of one candidate share."""

    origin: str
    prompt: str
    descriptions: Mapping[str, str]
    model: str
    tools: Sequence[ToolSignature]


@dataclass
class _Call:
    text: str | None = None
    """Set if the tool is not to run."""
    result: Any = None
    stand_in: Callable[[], Coroutine[Any, Any, None]] | None = None
    """Set if the sandbox has the tool. It sets `text`."""


class Watch:
    """Reports to the recorder, and notices what the owner's code leaves out."""

    def __init__(self, setup: Setup, conversation: Conversation, recorder: Recorder) -> None:
        self.setup, self._recorder = setup, recorder
        self.free_loop: asyncio.AbstractEventLoop | None = None
        """Burnish's event loop. It is set only while the owner's code runs in a thread, and so cannot block it."""
        self._lock = threading.RLock()
        self._is_closed = False
        self._taken: set[str] = set()
        self._running: set[object] = set()
        self._tool_errors: list[BaseException] = []
        self._asked: list[tuple[str, dict[str, Any]]] = []
        """Calls in the model's replies that have not yet come to `tool_call`."""
        self._passed_over: set[str] = set()
        """Writes that had still not come to `tool_call` when the model was asked again."""
        self._guarded: set[str] = set()
        given = []
        while recorder.uses_model and (call := recorder.scripted_call()):
            recorder.calling(key := object(), call.name, call.args)
            recorder.stand_in(key)
            given.append(call)
        self._given = len(recorder.tool_calls)
        self._instruction = fill(setup.prompt, conversation.state)
        # The calls are included because the redactor recognises a value by its key, which a message's text loses.
        calls = [*(call for turn in conversation.history for call in turn.tool_calls), *given]
        texts = [self._instruction, messages_of(conversation, given), deepcopy(dict(conversation.state))]
        self._seen: list[Any] = [*texts, *([call.args, call.result] for call in calls)]
        prompt, messages, self._state_before, *_ = recorder.screened(self._seen)
        self._inputs = {"prompt": prompt, "descriptions": setup.descriptions, "model": setup.model}
        self._inputs |= {"messages": messages, "state": deepcopy(self._state_before)}

    def take(self, name: str) -> Any:
        self._taken.add(name)
        return self._inputs[name]

    def finished(self, result: Response, kind: str) -> Response:
        if inspect.iscoroutine(result):
            result.close()
            self.refuse(f"gave call_{kind} an async function. Use `await run.acall_{kind}(…)`.")
            raise Ended
        return result

    def refuse(self, fault: str) -> None:
        self._recorder.fail(InputError(f"{self.setup.origin} {fault}"))

    @property
    def is_over(self) -> bool:
        return self._is_closed or self._recorder.ended or self._recorder.error is not None

    @contextmanager
    def tool_call(self, name: str, args: Mapping[str, Any] | str) -> Iterator[_Call]:
        recorder, key = self._recorder, object()
        with self._lock:
            call = _Call(self._answer_in_its_place(key, name, parsed(args or {})))
        if call.text is None and recorder.is_for_the_sandbox(key):
            call.stand_in = partial(self._from_the_sandbox, key, call)
        if call.text is not None or call.stand_in:
            yield call
            if call.stand_in and recorder.ended:
                raise Ended
            return
        try:
            yield call
        except Exception as error:
            with self._lock:
                self._running.discard(key)
                self._tool_errors.append(error)
                recorder.raised(key, describe(error))
                if not recorder.is_screened:
                    raise
                call.text = self._shown({"error": describe(error)})
        else:
            with self._lock:
                self._running.discard(key)
                recorder.returned(key, parsed(call.result))
                call.text = self._shown(call.result)

    async def _from_the_sandbox(self, key: object, call: _Call) -> None:
        result = await self._recorder.answer(key)
        with self._lock:
            call.text = self._shown(result)

    def _answer_in_its_place(self, key: object, name: str, args: Any) -> str | None:
        """Guards a call. Returns the text to use as its result, or None if the tool or its stand-in may run."""
        recorder = self._recorder
        self._guarded.add(name)
        if len(recorder.tool_calls) - self._given >= _MAX_TOOL_CALLS:
            self._stop(f"over {_MAX_TOOL_CALLS} tool calls")
        if self.is_over:
            raise Ended
        exists = self._has_tool(name)
        if not isinstance(args, Mapping):
            recorder.calling(key, name, {}, exists)
            recorder.raised(key, error := "Its arguments must be a JSON object.")
            return as_text({"error": error})
        made = recorder.calling(key, name, dict(args), exists)
        # The owner's code may have changed the arguments.
        if alike := [each for each in self._asked if each[0] == name]:
            self._asked.remove((name, made.args) if (name, made.args) in alike else alike[0])
        if recorder.is_for_the_sandbox(key):
            return None
        # Any tool may have been handed the state.
        if recorder.may_run(key) and not ("state" in self._taken and placeholders(self._state_before)):
            self._running.add(key)
            return None
        result = recorder.stand_in(key)
        if recorder.ended:
            raise Ended
        return self._shown(result)

    def _has_tool(self, name: str) -> bool:
        return any(tool.name == name for tool in self.setup.tools)

    def _shown(self, result: Any) -> str:
        self._seen.append(plain(parsed(result)))
        return as_text(self._recorder.screened(self._seen)[-1] if self._recorder.is_screened else result)

    @contextmanager
    def model_call(self) -> Iterator[list[object]]:
        """Surrounds one model call. The caller appends the reply to the list that this yields."""
        responses: list[object] = []
        with self._lock:
            if len(self._recorder.models) >= MAX_MODEL_CALLS_PER_RUN:
                self._stop(TOO_MANY_CALLS)
            # While a tool runs, the request is a sub-agent's, and its caller's other calls are still to come.
            if not (self._running or self.is_over):
                self._pass_over_writes()
            if self.is_over or not self._charge():
                raise Ended
        try:
            yield responses
        except Exception as error:
            with self._lock:
                self._recorder.model_failed(self.setup.model, error)
            raise Ended from error
        reply = ModelReply.of(responses[0])
        with self._lock:
            self._asked += [each for each in reply.calls if self._has_tool(each[0])]
            tokens = reply.tokens or self._estimate(responses[0])
            self._recorder.replied(self.setup.model, tokens, reply.stopped, 0)

    def _pass_over_writes(self) -> None:
        """Notes writes that skipped the guard. One skip may be a discarded reply, so it is judged when the run ends."""
        writes = {name for name, _ in self._asked} - set(self._recorder.environment.read_only)
        self._asked = [each for each in self._asked if each[0] not in writes]
        self._refuse_unguarded(writes & self._passed_over)
        self._passed_over |= writes

    def _refuse_unguarded(self, names: set[str]) -> None:
        if missed := ", ".join(sorted(names - self._guarded)):
            self.refuse(f"did not pass the model's call to {missed} through run.call_tool. It may have run for real.")

    def _charge(self) -> bool:
        """Charges one call, or returns False if the budget has run out. The recorder keeps that error."""
        with suppress(BudgetError):
            self._recorder.requesting(self.setup.model, self._instruction)
            return True
        return False

    def _estimate(self, written: object) -> tuple[int, int]:
        _warn_of_estimates(self.setup.origin)
        read = [self._seen, [[tool.description, tool.parameters] for tool in self.setup.tools]]
        return len(canonical_json(read)) // _CHARACTERS_PER_TOKEN, len(str(written)) // _CHARACTERS_PER_TOKEN + 1

    def _stop(self, reason: str) -> None:
        self._recorder.stopped, self._is_closed = reason, True

    def failed(self, error: BaseException) -> bool:
        """Whether this error, from outside `model_call`, is a model's. If so, it is reported as an outage."""
        if not isinstance(error, Exception) or any(each in self._tool_errors for each in _causes(error)):
            return False
        if cause := next((e for e in _causes(error) if isinstance(e, Exception) and _is_from_a_service(e)), None):
            self._recorder.model_failed(self.setup.model, cause)
        return cause is not None

    def close(self, answer: object = "") -> None:
        """Ends the run. The owner's threads and tasks may outlive it, but can make no more calls."""
        with self._lock:
            self._is_closed = True
            for key in self._running if self._recorder.ended else ():
                self._recorder.returned(key, None)
            if tool := thread_bound_tool(call for call in self._recorder.tool_calls[self._given :] if call.error):
                self.refuse(f"has a tool, {tool}, that works in one thread only. Open its connection in each call.")
            self._refuse_unguarded(self._passed_over)
            if not self._recorder.models:
                self._charge_unseen_calls(answer)
            if self._recorder.ended:
                # Ending at one write must not hide the others that the same reply asked for.
                for name, args in self._asked:
                    if name not in self._recorder.environment.read_only:
                        self._recorder.calling(key := object(), name, args)
                        self._recorder.stand_in(key)

    def _charge_unseen_calls(self, answer: object) -> None:
        """Charges for model calls that bypassed `call_model`: one for each tool call, and one for the answer."""
        made: list[ToolCall] = self._recorder.tool_calls[self._given :]
        for written in [*(call.as_code for call in made), *([] if self._recorder.ended else [answer])]:
            if self._charge() and not self._recorder.error:
                self._recorder.replied(self.setup.model, self._estimate(written), self._recorder.stopped, 0)

    def check(self, has_returned: bool) -> None:
        """Rejects a run that did not use this candidate, or whose tools were not guarded."""
        needed = ["prompt", "model", "messages", *(["descriptions"] if self.setup.descriptions else [])]
        if unread := [f"run.{name}" for name in needed if name not in self._taken]:
            self.refuse(f"never read {' or '.join(unread)}, so it did not run what was to be tested.")
        if has_returned:
            self._refuse_unguarded({name for name, _ in self._asked})
        state = plain(self._inputs["state"])
        self._recorder.state = {key: value for key, value in state.items() if self._state_before.get(key) != value}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or (error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None)


def _is_from_a_service(error: BaseException) -> bool:
    return (status_of(error) or 0) >= 400 or may_pass(error) or lacks_credentials(error)


@cache
def _warn_of_estimates(origin: str) -> None:
    log.warning("%s gives run.call_model no reply with token counts, so its tokens and cost are estimates.", origin)
