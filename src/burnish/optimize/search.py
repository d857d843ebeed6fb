"""What an optimizer is given, and the arena where its candidates compete on development cases."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import Field

from burnish.agents.evaluation import Evaluator
from burnish.cases.case import Case
from burnish.cases.selection import select_across_categories
from burnish.core.candidate import Candidate, join, split, trimmed
from burnish.core.errors import InputError, ReserveReached
from burnish.core.progress import log
from burnish.core.records import Record, StoredV2
from burnish.core.tools import ToolSignature
from burnish.optimize.changes import Editor
from burnish.optimize.checks import CandidateChecks
from burnish.optimize.experiment import Diagnosis
from burnish.optimize.provenance import Provenance
from burnish.optimize.result_index import ToolResultIndex
from burnish.optimize.symptoms import Symptom, symptom
from burnish.optimize.teacher import Lesson, Teacher
from burnish.scoring.harm import beside, unasked_writes
from burnish.scoring.trial import Trial

_MAX_TAUGHT_CASES = 24
_MAX_GUARD_CASES = 8
# A candidate that fixes none of this many of the leader's failures is dropped without running the rest.
_SCREEN_CASES = 5
# Labelled cases make the arena up to this size.
_FEWEST_CASES = 20
_LEAD_THAT_STANDS = 2
_READ_LOGS = "Its writer read users' conversations, which can steer a model. trust_logs lifts this wait."

_Tally = tuple[int, int]
"""Pinned cases passed, and all cases passed."""


@dataclass(frozen=True)
class Brief:
    """Everything here is from the development side. `lessons` hold users' text: show a model `Arena.symptoms`."""

    editor: Editor
    lessons: Sequence[Lesson]
    rounds: int
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    policy: str | None = None
    """From policy_path."""
    rubric: str | None = None

    @property
    def prompt(self) -> str:
        return self.editor.team.prompt

    @property
    def tools(self) -> Sequence[ToolSignature]:
        return self.editor.tools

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


class Search(StoredV2):
    finalist: str | None
    attempts: list[Attempt]
    needs_a_person: list[str] = Field(default_factory=list)
    """Why the finalist may not go live unattended, even if it passes the gate."""
    answered: list[str] = Field(default_factory=list)
    """The ids of the development cases that the finalist answers rightly."""


class Arena:
    """Checks and scores candidates, and keeps the leader. A tie goes to the earlier one. No run is paid for twice."""

    def __init__(
        self,
        brief: Brief,
        guards: Sequence[Case],
        evaluator: Evaluator,
        teacher: Teacher,
        was_rejected: Callable[[str], bool] = lambda _: False,
    ) -> None:
        runner = evaluator.runner
        self._brief = brief
        self._evaluator = evaluator
        self._teacher = teacher
        self._was_rejected = was_rejected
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
        calls = [call for lesson in brief.lessons for call in lesson.tool_calls]
        parts = brief.editor.team.parts
        owners = "\n".join(filter(None, [*parts.values(), brief.policy, brief.rubric]))
        provenance = Provenance(owners, brief.tools, [*(lesson.case for lesson in brief.lessons), *guards], calls)
        self._checks = CandidateChecks(parts, provenance, calls, runner.config.max_prompt_characters)
        self.allow = self._checks.allow
        self.allow([change.text for change in brief.diagnosis.changes])
        self._mendable = {case.id for case in mendable}
        self._batch = 1 if runner.traits(brief.prompt).is_serial else runner.config.concurrency
        self._reruns = {trial.case.id: trial for trial in brief.diagnosis.reruns}
        self._runs: dict[str, dict[str, Trial]] = defaultdict(dict)
        self.trusts_logs = runner.config.trust_logs
        self.reads_logs = False
        """Whether a writer is shown users' conversations."""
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
        lessons = {lesson.case.id: lesson for lesson in self._brief.lessons}
        return [symptom(each, lessons.get(each.case.id), self._brief.tools, self.reads_logs) for each in failures]

    @property
    def results(self) -> ToolResultIndex:
        """What the tools have returned on development cases."""
        return self._teacher.results

    @property
    def whole_leader(self) -> str:
        """With a section for every agent, even one whose instruction is only in its code."""
        return join(self.texts_of(self.leader))

    def texts_of(self, prompt: str) -> dict[str, str]:
        parts = self._brief.editor.team.parts
        return parts | {part: text for part, text in split(prompt).items() if part in parts or text.strip()}

    async def open(self) -> None:
        await self._teacher.survey()
        await self.run(self.leader, self.cases)

    async def try_out(self, text: str, cases: Sequence[Case], change: str) -> list[Trial]:
        """For an optimizer that keeps its own score. A text that fails the checks has no trials."""
        text, note = self._checked(text, by_model=True)
        if note and text not in (self.leader, self._brief.prompt):
            if all(attempt.text != text for attempt in self.attempts):
                self._note(Attempt(change=change, text=text, note=note))
            return []
        return await self.run(text, cases)

    async def challenge(self, text: str, change: str, by_model: bool = True) -> Attempt:
        """Gives the lead to a candidate that passes the checks and beats the leader."""
        text, note = self._checked(text, by_model)
        if text == self.leader or any(attempt.text == text for attempt in self.attempts):
            return Attempt(change=change, text=text, note="It was tried before.")
        if note:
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

    def _checked(self, text: str, by_model: bool) -> tuple[str, str | None]:
        """The text with no section that it need not have, and why it may not be run."""
        team = self._brief.editor.team
        try:
            texts = self.texts_of(text) if team.is_single else self._completed(text)
        except InputError as error:
            return text, str(error)
        if not team.is_single:
            changed = {part: each for part, each in texts.items() if each != team.parts.get(part)}
            text = Candidate.of(team.prompt).with_texts(changed).prompt if changed else team.prompt
        rejected = "It was rolled back or rejected before." if self._was_rejected(text) else None
        return text, self._checks.rejection(texts, by_model) or rejected

    def _completed(self, text: str) -> dict[str, str]:
        """A writer may leave out the sections that it has not changed, and blank lines around one change nothing."""
        texts = self.texts_of(self.leader) | {part: each for part, each in split(text).items() if each.strip()}
        live = self._brief.editor.team.parts
        return texts | {part: each for part, each in live.items() if trimmed(each) == trimmed(texts[part])}

    async def _race(self, text: str) -> str | None:
        """Runs the leader's failures first, and says why it stopped if the candidate could no longer win."""

        def urgency(trial: Trial) -> tuple[bool, ...]:
            return trial.passed is not False, trial.case.role != "pinned", trial.case.id not in self._mendable

        order = [trial.case for trial in sorted(self.trials, key=urgency)]
        screen = order[: min(len(self.failures), _SCREEN_CASES)]
        # Runs from `try_out` are paid for, and count too.
        known = [trial.case for trial in self.failures if trial.case.id in self._runs[text]]
        if not any(trial.passed for trial in await self.run(text, [*screen, *known])):
            return f"It fixes none of {len(screen)} failures."
        for start in range(len(screen), len(order), self._batch):
            at_best, theirs = self._scores(text, [case.id for case in order])
            if at_best <= theirs:
                return f"It could no longer win after {start} of {len(order)} development cases."
            await self.run(text, order[start : start + self._batch])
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
        live = self._runs[self._brief.prompt]
        for trial in self._runs[text].values():
            if writes := unasked_writes([live[trial.case.id]], trial):
                note = f"It calls {writes[0].name} where the live prompt rightly does not."
                return self._note(Attempt(change=change, text=text, ran=True, note=note))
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

    async def run(self, text: str, cases: Sequence[Case]) -> list[Trial]:
        """With no checks, and no chance of the lead."""
        runs, live = self._runs[text], self._runs[self._brief.prompt]
        missing = {case.id: case for case in cases if case.id not in runs}
        known = self._reruns if runs is live else {}
        unknown = [case for case in missing.values() if case.id not in known]
        trials = [known[case_id] for case_id in missing if case_id in known]
        trials += await self._evaluator.evaluate(text, unknown, "Trying a prompt")
        pinned = [trial for trial in self.trials if trial.case.role == "pinned"]
        answered = {trial.case.id for trial in pinned if trial.passed and not trial.declines}
        (settled,) = await self._teacher.settle_refusals(trials, answered=answered)
        runs.update((trial.case.id, trial if runs is live else beside(live[trial.case.id], trial)) for trial in settled)
        return [runs[case.id] for case in cases]


def _score(passed: Sequence[Case]) -> _Tally:
    return sum(case.role == "pinned" for case in passed), len(passed)


class Optimizer(Protocol):
    @property
    def is_writer(self) -> bool:
        """Whether it shows failures to a model."""

    async def optimize(self, brief: Brief, arena: Arena) -> None:
        """Puts candidates to `arena.challenge`, for `brief.rounds` rounds at most."""


async def search(optimizers: Sequence[Optimizer], brief: Brief, arena: Arena) -> Search:
    """Each optimizer takes its turn, from the leader that the last one left, while anything still fails.

    If that finds nothing, the writers have a second turn, in which they read users' conversations.
    """
    needs_a_person = []

    async def take_turns(taking: Sequence[Optimizer]) -> None:
        for optimizer in taking:
            if arena.failures:
                await optimizer.optimize(brief, arena)

    try:
        await arena.open()
        await take_turns(optimizers)
        writers = [optimizer for optimizer in optimizers if optimizer.is_writer]
        has_hidden = any(not trial.case.is_trusted for trial in arena.failures)
        if writers and has_hidden and arena.leader == brief.prompt:
            log.info("  Nothing came of the checked facts, so the writer now reads the conversations.")
            arena.reads_logs, needs_a_person = True, [] if arena.trusts_logs else [_READ_LOGS]
            await take_turns(writers)
    except ReserveReached:
        log.info("  The search stops here, because the gate needs the rest of the budget.")
    if arena.leader == brief.prompt:
        return Search(finalist=None, attempts=arena.attempts)
    answered = [trial.case.id for trial in arena.trials if trial.is_shown_right and not trial.declines]
    return Search(finalist=arena.leader, attempts=arena.attempts, needs_a_person=needs_a_person, answered=answered)
