"""What a judge says about one session."""

from typing import Literal

from burnish.core.records import Record
from burnish.core.session import Grounding, Usefulness

Cause = Literal["prompt", "missing_knowledge", "tool_error", "out_of_scope"]
Signal = Literal["rephrasing", "correcting", "giving_up", "sentiment"]


class Frustration(Record):
    turn: int
    """The index of the turn whose answer the user reacted to."""
    signals: list[Signal]


class Verdict(Record):
    session_id: str = ""
    usefulness: Usefulness | None = None
    grounding: Grounding | None = None
    cause: Cause | None = None
    reason: str
    judge: str = ""
    """The model, the revision of the judge's own rules and questions, and a hash of the user's rubric."""
    turn: int = 0
    """The index of the turn that the verdict is about."""
    declined: bool = False
    """The agent said that it could not answer. Only evidence from outside the session can make that right."""
    answerable: bool | None = None
    """Whether the tool results held the answer, whatever the agent made of them. None if unknown."""
    outage: bool = False
    """It is unscored because the judge's model was down, so another try may score it."""
    frustration: Frustration | None = None
    confidence: float | None = None
    """From 0.5 to 1: a local judge's probability for its least sure finding. It is not calibrated."""

    @property
    def passed(self) -> bool | None:
        """None when unscored, which is neither a pass nor a failure."""
        if self.usefulness is None or self.grounding is None:
            return None
        return self.usefulness == "meaningful" and self.grounding == "grounded"

    @property
    def failed_turn(self) -> int | None:
        """The turn to learn from: the one that failed or, in a session that passed, the one that upset the user."""
        if self.passed is False:
            return self.turn
        return self.frustration.turn if self.passed and self.frustration else None
