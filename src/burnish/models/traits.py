"""What a model declares about itself. Nothing outside the wiring asks which class a model is."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

# In a response's metadata: what to add to the wall clock to get the time that the model itself took.
# It takes out loading and queueing, and puts back the original time of a cached reply.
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
    """A model declares its own as `traits`."""
    return traits if isinstance(traits := getattr(model, "traits", None), Traits) else Traits()
