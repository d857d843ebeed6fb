"""What an optimizer is given, and the arena where its candidates compete on development cases."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from burnish.agents.evaluation import Evaluator, Trial
from burnish.cases.case import Case
from burnish.cases.selection import select_across_categories
from burnish.core.errors import ReserveReached
from burnish.core.progress import log
from burnish.core.records import Record, Stored
from burnish.core.text import gist
from burnish.core.tools import ToolSignature
from burnish.optimize.checks import CandidateChecks
from burnish.optimize.examples import examples
from burnish.optimize.result_index import ToolResultIndex
from burnish.optimize.symptoms import Symptom, symptoms
from burnish.optimize.teacher import Lesson, Teacher

_MAX_TAUGHT_CASES = 24
_MAX_GUARD_CASES = 8
# A candidate that fixes none of this many of the leader's failures is dropped without running the rest.
_SCREEN_CASES = 5
# Labelled cases make the arena up to this size.
_FEWEST_CASES = 20
_LEAD_THAT_STANDS = 2

_Tally = tuple[int, int]
"""Pinned cases passed, and all cases passed."""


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

    @property
    def mendable(self) -> list[Lesson]:
        return [lesson for lesson in self.lessons if lesson.is_mendable]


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
    """Checks and scores candidates, and keeps the leader. A tie goes to the earlier one. No run is paid for twice."""

    def __init__(
        self,
        brief: Brief,
        guards: Sequence[Case],
        evaluator: Evaluator,
        teacher: Teacher,
        was_rejected: Callable[[str], bool] = lambda _: False,
        known: Sequence[Trial] = (),
    ) -> None:
        """`known` are runs of the brief's prompt that have been judged already."""
        runner = evaluator.runner
        self._brief = brief
        self._evaluator = evaluator
        self._teacher = teacher
        mendable = select_across_categories([lesson.case for lesson in brief.mendable], _MAX_TAUGHT_CASES)
        gaps = [lesson.case for lesson in brief.lessons if lesson.outcome == "gap"]
        pinned = [case for case in guards if case.role == "pinned"]
        earlier = select_across_categories([case for case in guards if case.role == "dev"], None)
        # Gaps are here so that a candidate pays for making up an answer.
        cases = [*mendable, *gaps[:_MAX_GUARD_CASES], *earlier[:_MAX_GUARD_CASES], *pinned]
        chosen = list({case.id: case for case in cases}.values())
        used = {case.content_hash for case in chosen}
        labelled = [case for case in earlier if case.content_hash not in used and case.is_labelled]
        lacking = max(_FEWEST_CASES - len(chosen), 0)
        self.cases = [*chosen, *labelled[:lacking]]
        self.spare = labelled[lacking:]
        """Labelled cases that no candidate is scored on, so a prompt may quote them."""
        longest, quotable = runner.config.max_prompt_characters, examples(self.spare, brief.tools)
        self._checks = CandidateChecks(
            brief.prompt, brief.tools, brief.lessons, guards, longest, was_rejected, quotable
        )
        self._mendable = {case.id for case in mendable}
        self._frustrating = {
            lesson.case.id: gist(lesson.bad_answer or "") for lesson in brief.taught if lesson.frustration
        }
        repeats_exactly = runner.repeats_exactly(brief.prompt)
        self._batch = 1 if repeats_exactly else runner.config.concurrency
        # These were picked for failing. If the model varies, they would flatter any candidate.
        self._known = {trial.case.id: trial for trial in known} if repeats_exactly else {}
        self._runs: dict[str, dict[str, Trial]] = defaultdict(dict)
        self.leader = brief.prompt
        self.attempts: list[Attempt] = []

    @property
    def trials(self) -> list[Trial]:
        """The leader's."""
        runs = self._runs[self.leader]
        return [runs[case.id] for case in self.cases if case.id in runs]

    @property
    def failures(self) -> list[Trial]:
        """Where the leader still fails."""
        return [trial for trial in self.trials if trial.passed is False]

    @property
    def symptoms(self) -> list[Symptom]:
        return self.symptoms_of(self.failures)

    def symptoms_of(self, failures: Sequence[Trial]) -> list[Symptom]:
        """Failures as a model that writes prompts may see them."""
        return symptoms(failures, self._brief.lessons, self._brief.tools, self._checks.provenance)

    @property
    def leads(self) -> ToolResultIndex:
        """What the tools have returned on development cases."""
        return self._teacher.leads

    async def open(self) -> None:
        await self._teacher.survey()
        await self._run(self.leader, self.cases)

    async def try_out(self, text: str, cases: Sequence[Case], change: str) -> list[Trial]:
        """For an optimizer that keeps its own score. A text that fails the checks has no trials."""
        if text not in (self.leader, self._brief.prompt) and (note := self._checks.rejection(text)):
            if all(attempt.text != text for attempt in self.attempts):
                self._note(Attempt(change=change, text=text, note=note))
            return []
        return await self._run(text, cases)

    async def challenge(self, text: str, change: str) -> Attempt:
        """Gives the lead to a candidate that passes the checks and beats the leader."""
        if text == self.leader or any(attempt.text == text for attempt in self.attempts):
            return Attempt(change=change, text=text, note="It was tried before.")
        if note := self._checks.rejection(text):
            return self._note(Attempt(change=change, text=text, note=note))
        try:
            dropped = await self._race(text)
        except ReserveReached:
            # The runs so far are paid for, and the gate will test it in any case.
            ours, theirs = self._scores(text, self._runs[text])
            if ours[0] >= theirs[0] and ours[1] >= theirs[1] + _LEAD_THAT_STANDS:
                self._conclude(text, change, None)
            raise
        return self._conclude(text, change, dropped)

    def result(self) -> Search:
        return Search(finalist=None if self.leader == self._brief.prompt else self.leader, attempts=self.attempts)

    async def _race(self, text: str) -> str | None:
        """Runs the leader's failures first, and says why it stopped if the candidate could no longer win."""

        def urgency(trial: Trial) -> tuple[bool, ...]:
            return trial.passed is not False, trial.case.role != "pinned", trial.case.id not in self._mendable

        order = [trial.case for trial in sorted(self.trials, key=urgency)]
        screen = order[: min(len(self.failures), _SCREEN_CASES)]
        # Runs from `try_out` are paid for, and count too.
        known = [trial.case for trial in self.failures if trial.case.id in self._runs[text]]
        if not any(trial.passed for trial in await self._run(text, [*screen, *known])):
            return f"It fixes none of {len(screen)} failures."
        for start in range(len(screen), len(order), self._batch):
            at_best, theirs = self._scores(text, [case.id for case in order])
            if at_best <= theirs:
                return f"It could no longer win after {start} of {len(order)} development cases."
            await self._run(text, order[start : start + self._batch])
        return None

    def _scores(self, text: str, case_ids: Collection[str]) -> tuple[_Tally, _Tally]:
        """The candidate's, as if it passed each case that it has not run, and the leader's."""
        # A run that went unscored for the leader is not a failure to be beaten.
        theirs = [trial for trial in self.trials if trial.passed is not None and trial.case.id in case_ids]
        runs = self._runs[text]
        ours = [trial.case for trial in theirs if trial.case.id not in runs or runs[trial.case.id].passed]
        return _score(ours), _score([trial.case for trial in theirs if trial.passed])

    def _conclude(self, text: str, change: str, dropped: str | None) -> Attempt:
        if dropped:
            return self._note(Attempt(change=change, text=text, ran=True, note=dropped))
        ours, theirs = self._scores(text, self._runs[text])
        note = f"It passes {ours[1]} of {len(self._runs[text])} development cases, against {theirs[1]}."
        if ours[0] < theirs[0]:
            note += " It fails a pinned case."
        if ours > theirs:
            self.leader = text
        return self._note(Attempt(change=change, text=text, ran=True, accepted=ours > theirs, note=note))

    def _note(self, attempt: Attempt) -> Attempt:
        log.info("  %s: %s", attempt.change, attempt.note)
        self.attempts.append(attempt)
        return attempt

    async def _run(self, text: str, cases: Sequence[Case]) -> list[Trial]:
        runs = self._runs[text]
        missing = {case.id: case for case in cases if case.id not in runs}
        known = self._known if text == self._brief.prompt else {}
        trials = [known[key].model_copy(update={"case": missing.pop(key)}) for key in list(missing) if key in known]
        if missing:
            trials += await self._evaluator.evaluate(text, list(missing.values()), "Trying a prompt")
        pinned = [trial for trial in self.trials if trial.case.role == "pinned"]
        answered = {trial.case.id for trial in pinned if trial.passed and not trial.verdict.declined}
        (settled,) = await self._teacher.settle_refusals(trials, answered=answered)
        runs.update((trial.case.id, self._held_to_the_user(trial)) for trial in settled)
        return [runs[case.id] for case in cases]

    def _held_to_the_user(self, trial: Trial) -> Trial:
        """The judge may pass an answer that frustrated its user. Here it is a failure to give it again."""
        if not trial.passed or self._frustrating.get(trial.case.id) != gist(trial.turn.answer or ""):
            return trial
        changes = {"usefulness": "partial", "cause": "prompt", "reason": "This same answer frustrated the user."}
        return trial.model_copy(update={"verdict": trial.verdict.model_copy(update=changes)})


def _score(passed: Sequence[Case]) -> _Tally:
    return sum(case.role == "pinned" for case in passed), len(passed)


class Optimizer(Protocol):
    async def optimize(self, brief: Brief, arena: Arena) -> None:
        """Puts candidates to `arena.challenge`, for `brief.rounds` rounds at most."""


async def search(optimizers: Sequence[Optimizer], brief: Brief, arena: Arena) -> Search:
    """Each optimizer takes its turn, from the leader that the last one left, while anything still fails."""
    try:
        await arena.open()
        for optimizer in optimizers:
            if arena.failures:
                await optimizer.optimize(brief, arena)
    except ReserveReached:
        log.info("  The search stops here, because the gate needs the rest of the budget.")
    return arena.result()
