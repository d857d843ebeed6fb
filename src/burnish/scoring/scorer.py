"""What every scorer is given, and what it gives back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from burnish.cases.case import Case
from burnish.core.session import Session, Step, ToolCall
from burnish.core.tools import ToolSignature
from burnish.scoring.verdict import Score, Source, Verdict

# Raise this when a change to the rules, or to a judge's questions, weights or encoder, can change a verdict.
JUDGE_REVISION = 2


@dataclass(frozen=True)
class Context:
    session: Session
    """The whole conversation so far, redacted. Its `instruction` is the policy, and never the prompt under test."""
    case: Case | None = None
    """None for a logged session."""
    policy: str = ""
    policy_is_logged: bool = False
    """The policy came with the session, and so is as untrusted as the rest of it."""
    also_given: str = ""
    """What the agent's framework or callbacks added to its prompt."""
    tools: Sequence[ToolSignature] = ()
    read_only: Collection[str] = ()
    checked: Score | None = None
    """The case's own checks, which were applied before the run was redacted."""
    is_variant: bool = False
    """The session was cut or altered, to learn which of its steps a score is about."""
    grounding_only: bool = False
    """A slow judge may leave usefulness unscored."""

    @cached_property
    def steps(self) -> list[Step]:
        """The steps that are being scored. Earlier ones were given to the agent."""
        return steps_under_test(self.session, self.case)

    @property
    def turns(self) -> range:
        return range(len(self.case.history) if self.case else 0, len(self.session.turns))

    @property
    def proposed(self) -> list[ToolCall]:
        """The calls at which the run ended. They have no result."""
        return [step.call for step in self.steps if step.call and step.call.withheld]

    @property
    def is_over(self) -> bool:
        """Whether the user has left. A step, or a script that has run out, may stop in the middle of a task."""
        return not self.case or bool(self.case.user_goal and not self.proposed)

    def may_write(self, call: ToolCall) -> bool:
        return call.may_write(self.read_only)


class Scorer(Protocol):
    @property
    def name(self) -> str: ...

    async def score(self, context: Context) -> Verdict | None:
        """None if it does not apply. It raises UnusableReply or ModelFailure if its model gives no answer."""


class Judge(Scorer, Protocol):
    """The one scorer that applies to every session."""

    @property
    def source(self) -> Source: ...


def one_score(name: str, score: Score) -> Verdict:
    return Verdict(scores={name: score}, reason=score.reason)


def steps_under_test(session: Session, case: Case | None) -> list[Step]:
    if case is None:
        return session.steps
    steps = [step for step in session.steps if step.turn >= len(case.history)]
    given = 0
    for step, call in zip(steps, case.earlier_calls, strict=False):
        if not step.call or step.call.withheld or step.call.name != call.name:
            break
        given += 1
    return steps[given:]
