"""What one model call, one verdict and one run will cost in a project. Every estimate is built from these."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from burnish.cases.case import Case
from burnish.core.config import NO_JUDGE, RULES
from burnish.core.records import Record
from burnish.core.session import Session
from burnish.cycle.outlook import RunLengths
from burnish.cycle.precedent import Models, Precedent
from burnish.models.names import LOCAL_PREFIX
from burnish.models.prices import price
from burnish.wiring.project import Project

STEP, WRITE, QUESTION, WHOLE = "step", "write", "question", "whole"

# Round guesses at what no record shows before a cycle.
FAILING_SHARE = 0.4
# Where both prompts take the same step they share a grade, and a run that a scorer fails gets none.
SHARE_GRADED = 0.8
# The rules settle many of a local judge's verdicts.
_CALLS_PER_LOCAL_VERDICT = 0.6

_CHARACTERS_PER_TOKEN = 4
_TOKENS_BESIDE_THE_PROMPT = 1000
_TOKENS_OF_THE_JUDGES_INSTRUCTION = 1100
# Thinking is billed as output.
_REPLY_TOKENS = 700
_SECONDS_PER_HOSTED_CALL = 3
_SECONDS_PER_LOCAL_CALL = 2.5


class Cost(Record):
    agent_runs: int
    model_calls: int
    usd: float
    seconds: int


def total(costs: Sequence[Cost], share: float = 1) -> Cost:
    return Cost(
        agent_runs=round(share * sum(cost.agent_runs for cost in costs)),
        model_calls=round(share * sum(cost.model_calls for cost in costs)),
        usd=share * sum(cost.usd for cost in costs),
        seconds=round(share * sum(cost.seconds for cost in costs)),
    )


def kind_of(case: Case) -> str:
    if case.is_conversation:
        return WHOLE
    return QUESTION if not case.logged else WRITE if case.logged.writes else STEP


@dataclass(frozen=True)
class Rates:
    project: Project
    prompt: str
    move_to: str | None = None
    """The model that the candidate runs on, in a move."""
    logged: Sequence[Session] = ()
    """This cycle's sessions, if it has them already."""

    def runs(
        self,
        count: float,
        kind: str,
        model: str | None = None,
        graded: float = SHARE_GRADED,
        lengths: RunLengths | None = None,
    ) -> Cost:
        lengths = lengths or self.lengths
        calls = {WHOLE: lengths.conversation, QUESTION: lengths.question}.get(kind, lengths.step)
        user = self.calls(self.user, count * lengths.turns * (kind == WHOLE))
        cost = total([self.calls(model or self.agent, count * calls), user, self.verdicts(count * graded)])
        return cost.model_copy(update={"agent_runs": round(count)})

    def verdicts(self, count: float) -> Cost:
        each = 1 if self.has_hosted_judge else _CALLS_PER_LOCAL_VERDICT * bool(self.judge)
        # The rubric is asked about the runs that have not failed yet.
        each += (1 - FAILING_SHARE / 2) * bool(self.project.config.judge_rubric)
        return self.calls(self.judge or self.agent, count * each, _TOKENS_OF_THE_JUDGES_INSTRUCTION)

    def calls(self, model: str, count: float, more_tokens: int = 0) -> Cost:
        read = len(self.prompt) // _CHARACTERS_PER_TOKEN + _TOKENS_BESIDE_THE_PROMPT + more_tokens
        if (usd := self.precedent.usd_per_call) is None:
            usd = price(model, read, _REPLY_TOKENS) or 0
        hosted_seconds = _SECONDS_PER_HOSTED_CALL / self.project.config.concurrency
        seconds = _SECONDS_PER_LOCAL_CALL if model.startswith(LOCAL_PREFIX) else hosted_seconds
        return Cost(agent_runs=0, model_calls=round(count), usd=usd * count, seconds=round(seconds * count))

    @cached_property
    def models(self) -> Models:
        return Models(names=[self.agent, self.teacher, self.judge or "", self.move_to or ""])

    @cached_property
    def precedent(self) -> Precedent:
        return Precedent(self.project.store, self.models)

    @cached_property
    def lengths(self) -> RunLengths:
        return self.usual_lengths.as_in(self.sample, self.harmless)

    @cached_property
    def usual_lengths(self) -> RunLengths:
        return RunLengths().with_hand_overs(self.project.source.team(self.prompt).hand_overs())

    @cached_property
    def sample(self) -> Sequence[Session]:
        return self.logged or self.precedent.sessions

    @cached_property
    def harmless(self) -> set[str]:
        return self.project.harmless_tools(self.prompt)

    @property
    def is_exact(self) -> bool:
        return all(model.startswith(LOCAL_PREFIX) for model in (self.agent, self.move_to or self.agent))

    @property
    def repeats(self) -> int:
        return self.project.config.gate_repeats or (1 if self.is_exact else 3)

    @cached_property
    def agent(self) -> str:
        return self.project.config.model_id or self.project.runner.model_names(self.prompt)[0]

    @property
    def teacher(self) -> str:
        return self.project.config.teacher_model_id or self.agent

    @property
    def user(self) -> str:
        return self.project.config.user_model_id or self.agent

    @property
    def judge(self) -> str | None:
        name = self.project.config.judge_model_id or self.agent
        return None if name in (RULES, NO_JUDGE) else name

    @property
    def has_hosted_judge(self) -> bool:
        return self.judge is not None and not self.judge.startswith(LOCAL_PREFIX)
