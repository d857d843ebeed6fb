"""What a judge says about one session."""

from typing import Literal

from burnish.records import Record

Usefulness = Literal["meaningful", "partial", "unhelpful"]
Grounding = Literal["grounded", "ungrounded"]
Cause = Literal["prompt", "missing_knowledge", "tool_error", "out_of_scope"]


class Verdict(Record):
    session_id: str = ""
    usefulness: Usefulness | None = None
    grounding: Grounding | None = None
    cause: Cause | None = None
    reason: str
    judge: str = ""
    turn: int = 0
    """The index of the turn that the verdict is about."""
    declined: bool = False
    """The agent said that it could not answer. Only evidence from outside the session can make that right."""
    answerable: bool | None = None
    """Whether the tool results held the answer, whatever the agent made of them. None if unknown."""
    outage: bool = False
    """It is unscored because the judge's model was down, so another try may score it."""

    @property
    def passed(self) -> bool | None:
        """None when unscored, which is neither a pass nor a failure."""
        if self.usefulness is None or self.grounding is None:
            return None
        return self.usefulness == "meaningful" and self.grounding == "grounded"
