"""Runs whose log has every step, and lacks some of their text or of what came before."""

from pydantic import Field

from burnish.core.session import Session


class CutRun(Session):
    """A run that lacks some text. No judge scores it, but its calls and counts are whole for a contract to check."""

    has_its_answer: bool = Field(default=False, exclude=True)
    """The answer was recorded whole, or is known to be absent."""


class RunWithCutHistory(Session):
    """A run whose earlier turns were summarized or cleared. It is whole only if the log has their runs too."""
