"""A decision in words that need no statistics. The page, the terminal and the Markdown summary all show this record."""

from pydantic import Field

from burnish.core.records import Record


class Tally(Record):
    """Counts held-out conversations. A conversation passes when all of its steps do."""

    conversations: int
    fixed: int
    lost: int


class ChangedRule(Record):
    """A sentence that a person wrote, and that the candidate deletes or rewrites."""

    old: str
    new: str | None
    is_uncalled_for: bool = False
    """No case, scorer or tool of the owner's calls for the change."""


class PlainDecision(Record):
    headline: str
    """Empty if the run only scored sessions."""
    words: list[str]
    """What was found, with the deciding reason first. Only a reason's first sentence is free of logged text."""
    method: list[str] = Field(default_factory=list)
    """The statistics, and how the test was run."""
    tally: Tally | None = None
    changed_rules: list[ChangedRule] = Field(default_factory=list)
    waits_because: list[str] = Field(default_factory=list)
    """Why a person must decide. These hold no logged text."""
    refusals_in_doubt: list[str] = Field(default_factory=list)
    """Further reasons to wait, which can quote a conversation."""
