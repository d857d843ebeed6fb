"""What an optimizer is given, and the arena where its candidates compete on development cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from burnish.errors import ReserveReached
from burnish.golden.cases import Case
from burnish.golden.selection import select_across_categories
from burnish.improve.checks import CandidateChecks
from burnish.improve.leads import Leads
from burnish.improve.symptoms import Symptom, symptoms
from burnish.improve.teacher import Lesson, Teacher
from burnish.progress import log
from burnish.records import Record, Stored
from burnish.runs.evaluation import Evaluator, Trial
from burnish.runs.tools import ToolSignature
from burnish.text import gist

_MAX_TAUGHT_CASES = 24
_MAX_GUARD_CASES = 8
# A candidate that fixes none of this many of the leader's failures is dropped without running the rest.
_SCREEN_CASES = 5


@dataclass(frozen=True)
class Brief:
    """Everything here is from the development side. `lessons` hold users' text: show a model `Arena.symptoms`."""

    prompt: str
    tools: Sequence[ToolSignature]
    lessons: Sequence[Lesson]
    rounds: int

    @property
    def taught(self) -> list[Lesson]:
        return [lesson for lesson in self.lessons if lesson.outcome == "taught"]


class Attempt(Record):
    change: str
    text: str
    ran: bool = False
    """Whether it got past the checks."""
    accepted: bool = False
    """Whether it took the lead."""
    note: str


class Search(Stored):
    finalist: str | None
    attempts: list[Attempt]


class Arena:
    """Checks and scores candidates, and keeps the leader. A tie goes to the earlier one."""

    def __init__(
        self,
        brief: Brief,
        guards: Sequence[Case],
        evaluator: Evaluator,
        teacher: Teacher,
        was_rejected: Callable[[str], bool] = lambda _: False,
    ) -> None:
        longest = evaluator.runner.config.max_prompt_characters
        self._checks = CandidateChecks(brief.prompt, brief.tools, brief.lessons, guards, longest, was_rejected)
        self._brief = brief
        self._evaluator = evaluator
        self._teacher = teacher
        self._incumbent = brief.prompt
        taught = select_across_categories([lesson.case for lesson in brief.taught], _MAX_TAUGHT_CASES)
        gaps = [lesson.case for lesson in brief.lessons if lesson.outcome == "gap"]
        pinned = [case for case in guards if case.role == "pinned"]
        earlier = select_across_categories([case for case in guards if case.role == "dev"], _MAX_GUARD_CASES)
        # Gaps are here so that a candidate pays for making up an answer.
        cases = [*taught, *gaps[:_MAX_GUARD_CASES], *earlier, *pinned]
        self._cases = list({case.id: case for case in cases}.values())
        self._teachable = {case.id for case in taught}
        self._frustrating = {
            lesson.case.id: gist(lesson.bad_answer or "") for lesson in brief.taught if lesson.frustration
        }
        self._leading: list[Trial] = []
        self.leader = brief.prompt
        self.attempts: list[Attempt] = []

    @property
    def failures(self) -> list[Trial]:
        """Where the leader still fails."""
        return [trial for trial in self._leading if trial.passed is False]

    @property
    def symptoms(self) -> list[Symptom]:
        """Those failures, as a model that writes prompts may see them."""
        return symptoms(self.failures, self._brief.lessons, self._brief.tools, self._checks.provenance)

    @property
    def leads(self) -> Leads:
        """What the tools have returned on development cases."""
        return self._teacher.leads

    async def open(self) -> None:
        self._leading = await self._trials(self.leader, self._cases)

    async def challenge(self, text: str, change: str) -> Attempt:
        """Gives the lead to a candidate that passes the checks and beats the leader."""
        if text == self.leader or any(attempt.text == text for attempt in self.attempts):
            return Attempt(change=change, text=text, note="It was tried before.")
        accepted, note = False, self._checks.rejection(text)
        ran = note is None
        if note is None:
            accepted, note = await self._race(text)
        log.info("  %s: %s", change, note)
        self.attempts.append(Attempt(change=change, text=text, ran=ran, accepted=accepted, note=note))
        return self.attempts[-1]

    def result(self) -> Search:
        return Search(finalist=None if self.leader == self._incumbent else self.leader, attempts=self.attempts)

    async def _race(self, text: str) -> tuple[bool, str]:
        ranked = sorted(
            self.failures, key=lambda trial: (trial.case.role != "pinned", trial.case.id not in self._teachable)
        )
        screen = [trial.case for trial in ranked[:_SCREEN_CASES]]
        trials = await self._trials(text, screen)
        if not any(trial.passed for trial in trials):
            return False, f"It fixes none of {len(screen)} failures."
        trials += await self._trials(text, [case for case in self._cases if case not in screen])
        # A run that went unscored for the leader is not a failure to be beaten.
        scored = {trial.case.id for trial in self._leading if trial.passed is not None}
        ours, theirs = _score(trials, scored), _score(self._leading, scored)
        note = f"It passes {ours[1]} of {len(scored)} development cases, against {theirs[1]}."
        if ours[0] < theirs[0]:
            note += " It fails a pinned case."
        if ours > theirs:
            self.leader, self._leading = text, trials
        return ours > theirs, note

    async def _trials(self, text: str, cases: Sequence[Case]) -> list[Trial]:
        trials = await self._evaluator.evaluate(text, cases, "Trying a prompt")
        pinned = [trial for trial in self._leading if trial.case.role == "pinned"]
        answered = {trial.case.id for trial in pinned if trial.passed and not trial.verdict.declined}
        (settled,) = await self._teacher.settle_refusals(trials, answered=answered)
        return [self._held_to_the_user(trial) for trial in settled]

    def _held_to_the_user(self, trial: Trial) -> Trial:
        """The judge may pass an answer that frustrated its user. Here it is a failure to give it again."""
        if not trial.passed or self._frustrating.get(trial.case.id) != gist(trial.turn.answer or ""):
            return trial
        changes = {"usefulness": "partial", "cause": "prompt", "reason": "This same answer frustrated the user."}
        return trial.model_copy(update={"verdict": trial.verdict.model_copy(update=changes)})


def _score(trials: Sequence[Trial], scored: set[str]) -> tuple[int, int]:
    passed = [trial.case for trial in trials if trial.passed and trial.case.id in scored]
    return sum(case.role == "pinned" for case in passed), len(passed)


class Optimizer(Protocol):
    async def optimize(self, brief: Brief, arena: Arena) -> None:
        """Puts candidates to `arena.challenge`, for `brief.rounds` rounds at most."""


async def search(optimizers: Sequence[Optimizer], brief: Brief, arena: Arena) -> Search:
    """Each optimizer takes its turn, from the leader that the last one left, while anything still fails."""
    await arena.open()
    try:
        for optimizer in optimizers:
            if arena.failures:
                await optimizer.optimize(brief, arena)
    except ReserveReached:
        log.info("  The search stops here, because the gate needs the rest of the budget.")
    return arena.result()
