"""Runs whose log has every step, and lacks some of their text or of what came before."""

from pydantic import Field

from burnish.core.session import Session


class CutRun(Session):
    """It is `truncated`, so no judge scores it. Its calls and counts are whole, and a contract can check them."""

    has_its_answer: bool = Field(default=False, exclude=True)
    """The answer was recorded whole, or is known to be absent."""


class RunWithCutHistory(Session):
    """Its earlier turns were summed up or cleared, so it is whole only after their own runs."""
