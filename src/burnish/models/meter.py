"""Keeping count of every model call."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from burnish.core.errors import BudgetError, BurnishError, DeniedError, ReserveReached, ServiceError, describe
from burnish.core.progress import log
from burnish.core.records import digest
from burnish.models.http_errors import is_denied, lacks_credentials, status_of
from burnish.models.location import not_served
from burnish.models.prices import price
from burnish.telemetry import events

# Each of these failures has already used up its client's retries.
_FAILURES_BEFORE_GIVING_UP = 5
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
        self._remembered: dict[str, object] = {}
        self.model_calls = 0
        self.agent_runs = 0
        self.usd = 0.0
        self.calls_before: dict[str, int] = {}
        """For each prompt, how many calls had been made when this process first tried it."""

    def note_tried(self, prompt: str) -> None:
        self.calls_before.setdefault(prompt, self.model_calls)

    @contextmanager
    def holding_back(self, calls: int, usd: float, when: Callable[[], bool]) -> Iterator[None]:
        """Keeps this much of the budget for later, once `when` holds. Touching it raises ReserveReached."""
        self._reserve = lambda: (calls, usd) if when() else None
        try:
            yield
        finally:
            self._reserve = lambda: None

    async def once(self, key: object, kind: type[Result], run: Callable[[], Awaitable[Result]]) -> Result:
        """Runs work that costs model calls. All such work comes here, so that a subclass can save it by `key`."""
        return await run()

    async def remembered(
        self,
        key: object,
        kind: type[Result],
        run: Callable[[], Awaitable[Result]],
        is_lasting: Callable[[Result], bool] = lambda _: True,
    ) -> Result:
        """Like `once`, and also caches the result in memory. It is for a model that always repeats itself."""
        if (name := digest(key)) in self._remembered:
            return cast(Result, self._remembered[name])
        if is_lasting(result := await self.once(key, kind, run)):
            self._remembered[name] = result
        return result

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
        """The error to raise: a ModelFailure at first, and one that ends the command if the model stays down."""
        if isinstance(error, BurnishError):
            return error
        events.model_request(model, failed=True)
        cause = describe(error)
        log.debug("A call to %s failed: %s", model, cause)
        if lacks_credentials(error) or not_served(model, error):
            return denial(model, error)
        # A refused request, such as one that is too long, says nothing about the service.
        if status_of(error) == 400 and (self._has_earlier_results or self._failures_in_a_row.get(model) == 0):
            return RefusedRequest(f"The model {model} refused the request. {cause}")
        self._failures_in_a_row[model] = self._failures_in_a_row.get(model, 0) + 1
        if self._failures_in_a_row[model] >= _FAILURES_BEFORE_GIVING_UP:
            kind = DeniedError if is_denied(error) else ServiceError
            return kind(f"The model {model} keeps failing. {cause}")
        return ModelFailure(f"The model {model} failed. {cause}")


def denial(model: str, error: Exception) -> DeniedError:
    if advice := not_served(model, error):
        return DeniedError(advice)
    if lacks_credentials(error):
        return DeniedError(f"No valid credentials for {model}. {_how_to_sign_in(model)} ({describe(error)})")
    return DeniedError(f"The model {model} cannot be called. Check its id, and your right to it. {describe(error)}")


def _how_to_sign_in(model: str) -> str:
    if "/" in model and not model.startswith("projects/"):
        return "Set the provider's API key in the environment or in --env FILE."
    return (
        "Set GOOGLE_API_KEY; or, for Vertex AI, set PROJECT_ID and run `gcloud auth application-default login`; "
        "or use a local/ model."
    )
