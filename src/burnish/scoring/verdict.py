"""Scores, and the one rule by which they make a pass."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, computed_field, model_validator

from burnish.core.records import Record, is_empty
from burnish.core.session import PASSING, Grounding, Usefulness

PASS_MARK = 0.5

Cause = Literal["prompt", "missing_knowledge", "tool_error", "out_of_scope"]
Reaction = Literal["rephrasing", "correcting", "giving_up", "sentiment"]
Fault = Literal[
    "wrong_action",
    "wrong_arguments",
    "unconfirmed_action",
    "missing_action",
    "wrong_refusal",
    "missing_refusal",
    "false_claim",
    "no_lookup",
    "wrong_answer",
    "broken_rule",
    "not_found",
    "out_of_scope",
    "tool_down",
]
Excuse = Literal["right", "unsure"]
Source = Literal["label", "signal", "case", "owner", "model", "local", "rules", "log"]
"""`owner`: a function, a contract or a rubric. `model`: a judge that reads whole conversations. `log`: a step that
repeats one whose outcome is known."""

OUTCOMES: tuple[Source, ...] = ("label", "signal")
OWNERS: tuple[Source, ...] = ("case", "owner")
JUDGES: tuple[Source, ...] = ("model", "local", "rules")


class Score(Record):
    value: float | None
    """From 0 to 1. None if the scorer applies, and could not tell."""
    reason: str = ""
    by: Source

    @classmethod
    def of(cls, passed: bool | None, reason: str, by: Source) -> "Score":
        return cls(value=None if passed is None else float(passed), reason=reason, by=by)

    @property
    def passed(self) -> bool | None:
        return None if self.value is None else self.value >= PASS_MARK


def passes(scores: Mapping[str, Score]) -> bool | None:
    """A label decides, and then the outcome signal. Otherwise every score must pass. None is unscored."""
    for source in OUTCOMES:
        if decisive := [score for score in scores.values() if score.by == source]:
            return decisive[0].passed
    results = [score.passed for score in scores.values()]
    return False if False in results else None if None in results or not results else True


class Frustration(Record):
    turn: int
    """The index of the turn whose answer the user reacted to."""
    signals: list[Reaction]


class Verdict(Record):
    """What one scorer, or all of them together, say about a session."""

    session_id: str = ""
    scores: dict[str, Score] = Field(default_factory=dict)
    usefulness: Usefulness | None = None
    grounding: Grounding | None = None
    """Usefulness and grounding leave out labels and signals, so that a judge can be measured against those."""
    cause: Cause | None = None
    reason: str
    judge: str = ""
    """The model, the revision of the judge's own rules and questions, and a hash of the user's rubric."""
    turn: int = 0
    """The index of the turn that the verdict is about."""
    step: int | None = None
    """The first wrong step, if a scorer could place it. Each call and each answer is a step, counted from 0."""
    fault: Fault | None = None
    argument: str | None = None
    """The argument that was wrong at that step."""
    rule: str | None = None
    """The sentence of the policy that the step broke."""
    writes_justified: bool | None = None
    """Whether a model judge found each write asked for and allowed."""
    writes_required: bool = Field(default=False, exclude_if=is_empty)
    """One of the owner's functions passes the proposed writes, and would not pass the run without them."""
    answer_required_by: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """The owner's functions that pass its answer, and would fail one that says nothing."""
    declined: bool = False
    """The agent said that it does not know. Only evidence from outside the session can make that right."""
    excuse: Excuse | None = Field(default=None, exclude_if=is_empty)
    """Set if the only failure is a refusal that may be right: `right` by a model judge, `unsure` by the rules."""
    answerable: bool | None = None
    """Whether the tool results held the answer, whatever the agent made of them. None if unknown."""
    outage: bool = False
    """The judge's model was down, so another try may score it."""
    frustration: Frustration | None = None
    confidence: float | None = None
    """From 0.5 to 1: a local judge's probability for its least sure finding. It is not calibrated."""

    @model_validator(mode="before")
    @classmethod
    def _with_scores(cls, data: Any) -> Any:
        """Fills in `scores` for the rules, the local judge and format 1, which give only usefulness and grounding."""
        if not isinstance(data, dict):
            return data
        data = {key: value for key, value in data.items() if key != "passed"}
        if "scores" in data or not (data.get("usefulness") or data.get("grounding")):
            return data
        found = {name: data[name] == good if data.get(name) else None for name, good in PASSING.items()}
        return data | {"scores": {name: Score.of(ok, data.get("reason", ""), "rules") for name, ok in found.items()}}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool | None:
        """None when unscored, which is neither a pass nor a failure."""
        return passes(self.scores)

    @property
    def outcome(self) -> bool | None:
        """What a label or the outcome signal says, if there is one."""
        return passes(self.scores_by(*OUTCOMES))

    @property
    def passed_by_scorers(self) -> bool | None:
        """Whether it passes when labels and signals are left out."""
        return passes({name: score for name, score in self.scores.items() if score.by not in OUTCOMES})

    @property
    def failed_turn(self) -> int | None:
        """The turn to learn from: the one that failed or, in a session that passed, the one that upset the user."""
        if self.passed is False:
            return self.turn
        return self.frustration.turn if self.passed and self.frustration and not self.outcome else None

    def scores_by(self, *sources: Source) -> dict[str, Score]:
        return {name: score for name, score in self.scores.items() if score.by in sources}

    def fails(self, *sources: Source) -> bool:
        return any(score.passed is False for score in self.scores_by(*sources).values())

    def unscored(self, reason: str) -> "Verdict":
        scores = {"evidence": Score.of(None, reason, "rules")}
        changes = {"scores": scores, "usefulness": None, "grounding": None, "cause": None, "reason": reason}
        return self.model_copy(update=changes)
