"""Watches one run, and stands between it and its models and tools. Each framework's hooks report here."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from google.adk.models.llm_request import LlmRequest
from opentelemetry import trace
from pydantic_core import from_json

from burnish.agents.environment import Environment
from burnish.agents.screening import screen_request
from burnish.core.errors import BudgetError, BurnishError
from burnish.core.records import canonical_json
from burnish.core.session import ToolCall, reported_error
from burnish.models.meter import Meter, ModelFailure
from burnish.privacy import Redactor

_WITHHELD = {"error": "This tool is not available right now."}
_UNFINISHED = "no result"
_CURRENT: ContextVar["Recorder"] = ContextVar("burnish_recorder")


class RunEnded(Exception):
    """A run that uses no model has come to where it needs one."""


class Recorder:
    def __init__(
        self,
        meter: Meter,
        guard: Environment,
        opening: ToolCall | None = None,
        screen: Redactor | None = None,
        uses_model: bool = True,
        alone: bool = True,
    ) -> None:
        """`opening` is a call that the run starts with, in place of the model's first reply.

        `screen` redacts all that the model is sent. Without `uses_model`, the run is its opening call alone.
        A run that is not `alone` shares the event loop, which its synchronous tools must then not block.
        """
        self._meter = meter
        self._screen = screen
        self._calls: dict[Hashable, ToolCall] = {}
        self.guard = guard
        self.opening = opening
        self.uses_model = uses_model
        self.alone = alone
        self.answers: list[str] = []
        self.instructions: dict[str, None] = {}
        self.models: list[str] = []
        """One for each request."""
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
        """An error that ends the command is never displaced by one that ends only this run."""
        if self.error is None or isinstance(self.error, ModelFailure):
            self.error = error
        return error

    def scripted_call(self) -> ToolCall | None:
        """What to put in place of the model's next reply, if anything."""
        opening, self.opening = self.opening, None
        if opening or self.uses_model:
            return opening
        # A tool that is still running has asked a model, so its result will not be the real one.
        self._calls = {key: call for key, call in self._calls.items() if call.error != _UNFINISHED}
        raise RunEnded

    def requesting(self, model: str, instruction: str) -> None:
        try:
            self._meter.charge()
        except BudgetError as error:
            self.fail(error)
            raise
        self.models.append(model)
        self.instructions[instruction] = None
        self.guard.note(instruction)
        if (span := trace.get_current_span()).is_recording():
            self.trace_id = trace.format_trace_id(span.get_span_context().trace_id)

    def screen(self, request: LlmRequest) -> None:
        if self._screen:
            self.guard.note(screen_request(request, self._screen, self.guard.state))

    def replied(self, model: str, tokens: tuple[int, int], stopped: str | None, clock_correction: float) -> None:
        self._meter.succeeded(model, *tokens)
        self.tokens += sum(tokens)
        self.stopped = stopped
        self.clock_correction += clock_correction

    def model_failed(self, model: str, error: Exception) -> None:
        self.fail(self._meter.failed(model, error))

    def calling(self, key: Hashable, name: str, args: dict[str, Any], exists: bool = True) -> ToolCall:
        if key not in self._calls:
            self._meter.tool_called(name, exists)
        self._calls[key] = ToolCall(name=name, args=plain(args), error=_UNFINISHED)
        return self._calls[key]

    def stand_in(self, key: Hashable) -> Any:
        """The result of a call that may not run: its recording, or else a notice. Never None."""
        recording = self.guard.recording(self._calls[key])
        if recording is None:
            self.withhold(key)
        result = _WITHHELD if recording is None else recording.result
        self.returned(key, result)
        return {"result": None} if result is None else plain(result)

    def withhold(self, key: Hashable) -> None:
        self._update(key, withheld=True)

    def relayed(self, key: Hashable) -> None:
        self._update(key, by_agent=True)

    def returned(self, key: Hashable, result: Any) -> None:
        result = plain(result)
        self.guard.note(result)
        self._update(key, result=result, error=reported_error(result))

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


def plain(value: Any) -> Any:
    return from_json(canonical_json(value))
