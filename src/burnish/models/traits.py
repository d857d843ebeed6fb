"""What a model declares about itself. Nothing outside the wiring asks which class a model is."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

# A key in a response's metadata: the seconds to add to the wall clock to get the model's own time.
# The correction removes loading and queueing, and restores the original time of a cached reply.
CLOCK_CORRECTION = "burnish_clock_correction_seconds"


@dataclass(frozen=True)
class Traits:
    """The defaults describe a hosted model."""

    repeats_exactly: bool = False
    """A request has one reply, so a repeat is no new evidence."""
    is_serial: bool = False
    """It serves one request at a time."""
    is_small: bool = False
    """It cannot write a prompt or judge a conversation, and needs blunt instructions."""


@runtime_checkable
class Loadable(Protocol):
    def load(self) -> object: ...


@runtime_checkable
class WeighsYesAndNo(Protocol):
    async def probability_of_yes(self, instruction: str, question: str) -> float | None: ...


def traits_of(model: object) -> Traits:
    """The model's `traits` attribute, or else the traits of a hosted model."""
    return traits if isinstance(traits := getattr(model, "traits", None), Traits) else Traits()
