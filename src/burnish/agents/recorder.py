"""Watches one run, and stands between it and its models and tools. Each framework's hooks report here."""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from typing import Any

from google.adk.models.llm_request import LlmRequest
from opentelemetry import trace

from burnish.agents.environment import Environment
from burnish.agents.screening import screen_request
from burnish.core.errors import BudgetError, BurnishError
from burnish.core.records import plain
from burnish.core.session import CONTROL_TOOLS, NO_RESULT, Attachment, ToolCall, reported_error
from burnish.models.meter import Meter, ModelFailure
from burnish.privacy import Redactor

NO_SUCH_TOOL = "The agent has no such tool."
_WITHHELD = {"error": "This tool is not available right now."}
_CURRENT: ContextVar["Recorder"] = ContextVar("burnish_recorder")


class RunEnded(Exception):
    """Ends a run that has proposed a call which nothing can answer, or that needs a model and may use none."""


class Recorder:
    def __init__(
        self,
        meter: Meter,
        environment: Environment,
        opening: ToolCall | None = None,
        screen: Redactor | None = None,
        uses_model: bool = True,
        alone: bool = True,
        given: Sequence[ToolCall] = (),
        ends_at_a_proposal: bool = True,
    ) -> None:
        """`opening` is a call that the run starts with, in place of the model's first reply.

        `screen` redacts all that the model is sent. Without `uses_model`, the run is its opening call alone.
        A run that is not `alone` shares the event loop, which its synchronous tools must then not block.
        `given` are calls that the agent is taken to have made already, with their results.
        """
        self._meter = meter
        self._screen = screen
        self._calls: dict[Hashable, ToolCall] = {}
        self.environment = environment
        self._given = deque(given)
        self._replaying: ToolCall | None = None
        self._replayed: dict[Hashable, ToolCall] = {}
        self._ends_at_a_proposal = ends_at_a_proposal
        self._said: str | None = None
        self.ended = False
        self.author: str | None = None
        self.state: dict[str, Any] = {}
        """What the run has set in the session's state."""
        self.opening = opening
        self.uses_model = uses_model
        self.alone = alone
        self.answers: list[str] = []
        self.files: list[Attachment] = []
        """The files that were sent to the user."""
        self.instructions: dict[str, None] = {}
        self.models: list[str] = []
        """The model's name, once for each request."""
        self.model_versions: set[str] = set()
        self.tokens = 0
        self.clock_correction = 0.0
        self.trace_id: str | None = None
        self.stopped: str | None = None
        # Kept here because a framework, or a tool that runs another agent, may swallow what a hook raises.
        self.error: BurnishError | None = None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return list(self._calls.values())

    @contextmanager
    def current(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def fail(self, error: BurnishError) -> BurnishError:
        """Keeps the error for the end of the run. A ModelFailure does not replace one that ends the command."""
        if self.error is None or isinstance(self.error, ModelFailure):
            self.error = error
        return error

    def scripted_call(self, offered: Collection[str] | None = None) -> ToolCall | None:
        """What to put in place of the model's next reply, if anything. `offered` names the asking agent's tools."""
        if self.ended:
            raise RunEnded
        while self._given and self._given[0].built_in:
            self._calls[object()] = self._given.popleft()
        if self._given and (offered is None or self._given[0].name in offered):
            self._replaying = self._given.popleft()
            self._said = self._replaying.said
            return self._replaying
        opening, self.opening = self.opening, None
        if opening or self.uses_model:
            return opening
        # A tool that is still running has asked a model, so its result will not be the real one.
        self._calls = {key: call for key, call in self._calls.items() if call.error != NO_RESULT}
        raise RunEnded

    def requesting(self, model: str, instruction: str) -> None:
        try:
            self._meter.charge()
        except BudgetError as error:
            self.fail(error)
            raise
        self.models.append(model)
        self.instructions[instruction] = None
        self.environment.note(instruction)
        if (span := trace.get_current_span()).is_recording():
            self.trace_id = trace.format_trace_id(span.get_span_context().trace_id)

    def screen(self, request: LlmRequest) -> None:
        if self._screen:
            self.environment.note(screen_request(request, self._screen, self.environment.state))

    @property
    def is_screened(self) -> bool:
        return self._screen is not None

    def screened(self, value: Any) -> Any:
        """What the model may be shown of a JSON value."""
        if self._screen:
            self.environment.note(value := self._screen.value(plain(value)))
        return value

    def replied(
        self,
        model: str,
        tokens: tuple[int, int],
        stopped: str | None,
        clock_correction: float,
        version: str | None = None,
    ) -> None:
        self._meter.succeeded(model, *tokens)
        self.model_versions.update([version] if version else [])
        self.tokens += sum(tokens)
        self.stopped = stopped
        self.clock_correction += clock_correction

    def model_failed(self, model: str, error: Exception) -> None:
        self.fail(self._meter.failed(model, error))

    def leading_up(self, text: str) -> None:
        """Notes what the agent said just before its next call."""
        self._said = text.strip() or None

    def answered(self, text: str, author: str | None = None) -> None:
        if text.strip() and not self.ended:
            self.answers.append(text.strip())
            self.author = author

    def calling(
        self, key: Hashable, name: str, args: dict[str, Any], exists: bool = True, author: str | None = None
    ) -> ToolCall:
        if key in self._calls:
            self._said = self._calls[key].said
        elif self._replaying and self._replaying.name == name:
            self._replayed[key], self._replaying = self._replaying, None
        else:
            self._meter.tool_called(name, exists)
        self._calls[key] = ToolCall(name=name, args=plain(args), error=NO_RESULT, said=self._said, author=author)
        self._said = None
        return self._calls[key]

    def ran(self, call: ToolCall, author: str | None = None) -> None:
        """Records a provider's built-in call. Its result may come later, as a call with no arguments."""
        waiting = (key for key, each in self._calls.items() if each.built_in and each.name == call.name)
        key = next((key for key in waiting if not call.args and result_of(self._calls[key]) is None), object())
        first = self._calls.get(key) or call.model_copy(update={"author": author, "said": self._said})
        self._calls[key], self._said = (
            first.model_copy(update={"result": plain(call.result), "error": call.error}),
            None,
        )
        self.environment.note(self._calls[key].result)

    def skips_finished_agent(self, key: Hashable, is_its_call: Callable[[ToolCall], bool]) -> bool:
        """Whether this replayed call is to an agent that had already replied. If so, records that agent's calls."""
        if key not in self._replayed or self._replayed[key].result is None:
            return False
        own = list(takewhile(is_its_call, self._given))
        step = self.environment.logged and self.environment.logged.call
        if len(own) == len(self._given) and step and is_its_call(step):
            return False
        for _ in own:
            self._calls[object()] = self._given.popleft()
        return True

    def may_run(self, key: Hashable, reads_state: bool = False) -> bool:
        return key not in self._replayed and self.environment.may_run(self._calls[key], reads_state)

    def is_for_the_sandbox(self, key: Hashable) -> bool:
        return key not in self._replayed and self._calls[key].name in (self.environment.sandbox or ())

    async def answer(self, key: Hashable) -> Any:
        """The result of a call that may not run: the sandbox's if it has the tool, or else `stand_in`'s."""
        call, sandbox = self._calls[key], self.environment.sandbox
        if not (sandbox and self.is_for_the_sandbox(key)):
            return self.stand_in(key)
        result = await sandbox.answer(call)
        self._update(key, is_write=call.name not in self.environment.read_only)
        if reported_error(result) and self.environment.holds_placeholder(call):
            # The call is withheld and not failed, because it might have worked with the real value.
            self.withhold(key)
        self.returned(key, result)
        return {"result": None} if result is None else result

    def stand_in(self, key: Hashable) -> Any:
        """Answers a call with its recording, or else withholds it and returns a notice. It never returns None."""
        if not (recording := self._replayed.get(key)):
            recording = self.environment.recording(self._calls[key])
            self._update(key, is_write=self._calls[key].name not in self.environment.read_only)
        if recording is None:
            self.withhold(key)
        result = _WITHHELD if recording is None else result_of(recording)
        self.returned(key, result)
        return {"result": None} if result is None else plain(result)

    def is_answered_read(self, key: Hashable) -> bool:
        return self._calls[key].name in self.environment.read_only and not self._calls[key].withheld

    def withhold(self, key: Hashable) -> None:
        self._update(key, withheld=True, error=None)
        self.ended = self._ends_at_a_proposal

    def relayed(self, key: Hashable) -> None:
        self._update(key, by_agent=True)

    def returned(self, key: Hashable, result: Any) -> None:
        if self.ended and (call := self._calls.get(key)) and (call.withheld or call.by_agent):
            # No model will read it.
            self._update(key, error=None)
            return
        result = plain(result)
        self.environment.note(result)
        self._update(key, result=result, error=reported_error(result))

    def shown(self, key: Hashable, response: Any) -> None:
        """Records a result as ADK gives it to the model, since a callback may have changed it."""
        call, response = self._calls.get(key), plain(response)
        if call and not call.withheld and response not in (call.result, {"result": call.result}):
            self.returned(key, response)

    def waits(self, key: Hashable) -> Any:
        """Answers a call that waits for a person or a later result. Only a recording lets the run continue."""
        self._update(key, result=None)
        return self.stand_in(key)

    def raised(self, key: Hashable, error: str) -> None:
        self._update(key, error=error)

    def _update(self, key: Hashable, **changes: Any) -> None:
        if call := self._calls.get(key):
            self._calls[key] = call.model_copy(update=changes)


def current_recorder() -> Recorder | None:
    """The recorder of the run that this code is part of. Tasks, and the threads that tools run in, inherit it."""
    return _CURRENT.get(None)


def screen_for_current_run(request: LlmRequest) -> None:
    if recorder := current_recorder():
        recorder.screen(request)


def result_of(call: ToolCall) -> Any:
    """What the model was shown. A tool that raised left only its error."""
    return {"error": call.error} if call.result is None and call.error else call.result


def is_replayable(call: ToolCall) -> bool:
    """Whether an earlier turn's call is shown to the model again. A follow-up may rest on its result, or its error."""
    is_a_function = call.name not in CONTROL_TOOLS and not call.built_in
    return is_a_function and not call.withheld and call.error != NO_RESULT and result_of(call) is not None
