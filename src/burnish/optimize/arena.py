"""Where an optimizer's candidates compete."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from burnish.agents.evaluation import Evaluator
from burnish.cases.case import Case
from burnish.core.candidate import Candidate, join, split, trimmed
from burnish.core.errors import InputError, ReserveReached
from burnish.core.progress import log
from burnish.core.records import Record, digest
from burnish.core.text import words
from burnish.optimize.brief import Brief, choose_cases
from burnish.optimize.changes import Change, Editor, describe
from burnish.optimize.checks import CandidateChecks
from burnish.optimize.diagnosis import Lead
from burnish.optimize.symptoms import Symptom, likeness, symptom, words_of
from burnish.optimize.teacher import Teacher
from burnish.scoring.harm import beside, unasked_writes
from burnish.scoring.trial import Trial

# A candidate that fixes none of this many of the leader's failures is dropped without running the rest.
_SCREEN_CASES = 5
_LEAD_THAT_STANDS = 2
_MOST_EDITS = 6
# Small edits are rerun on the passing cases that are most like them: this many, plus this many for each edit.
_RECHECKED_CASES = 2

_Tally = tuple[int, int]
"""Pinned cases passed, and all cases passed."""


@dataclass(frozen=True)
class Round:
    editor: Editor
    leads: Sequence[Lead]

    @property
    def changes(self) -> list[Change]:
        return [change for lead in self.leads for change in lead.changes]


class Attempt(Record):
    change: str
    text: str
    ran: bool = False
    """Whether it got past the checks."""
    accepted: bool = False
    """Whether it took the lead."""
    note: str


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
        diagnosis, chosen = brief.diagnosis, choose_cases(brief, guards)
        self.cases, self.spare = chosen.cases, chosen.spare
        self._mendable, self._always_run = chosen.mendable, chosen.always_run
        calls = [call for lesson in brief.lessons for call in lesson.tool_calls]
        calls += [call for trial in brief.successes for call in trial.calls]
        seen = [*(lesson.case for lesson in brief.lessons), *guards, *(trial.case for trial in brief.successes)]
        owners, longest = [brief.policy, brief.rubric], runner.config.max_prompt_characters
        self._checks = CandidateChecks.of(brief.editor, owners, seen, calls, longest)
        self.allow = self._checks.allow
        self.allow([change.written for change in diagnosis.changes])
        self._batch = 1 if runner.traits(brief.prompt).is_serial else runner.config.concurrency
        paid_for = {digest(brief.prompt): [*brief.successes, *diagnosis.reruns]}
        paid_for |= {cure.prompt_hash: cure.trials for cure in diagnosis.cures}
        self._paid_for = {key: {trial.case.id: trial for trial in trials} for key, trials in paid_for.items()}
        self._runs: dict[str, dict[str, Trial]] = defaultdict(dict)
        self.trusts_logs = runner.config.trust_logs
        leads = [*diagnosis.cures, *diagnosis.leads]
        has_read = any(lead.read_logs for lead in [*leads, *(lead for lead, _ in diagnosis.refuted)])
        self.reads_logs = any(lead.is_tainted for lead in leads) or (has_read and self.trusts_logs)
        """Whether a writer is shown users' conversations."""
        self.leader = brief.prompt
        self.attempts: list[Attempt] = []
        self._inherited: list[Case] = []
        self.rounds: list[Round] = []
        """The small edits that have taken the lead."""
        self.refuted = list(diagnosis.refuted)

    @property
    def trials(self) -> list[Trial]:
        """The leader's runs."""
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
    def whole_leader(self) -> str:
        """The leader with a section for every agent, even one whose instruction is only in its code."""
        return join(self.texts_of(self.leader))

    def texts_of(self, prompt: str) -> dict[str, str]:
        parts = self._brief.editor.team.parts
        return parts | {part: text for part, text in split(prompt).items() if part in parts or text.strip()}

    async def open(self) -> None:
        await self.run(self.leader, self.cases)

    async def try_out(self, text: str, cases: Sequence[Case], change: str) -> list[Trial]:
        """Runs a text for an optimizer that keeps its own score. A text that fails the checks gets no trials."""
        text, note = self._checked(text, by_model=True)
        if note and text not in (self.leader, self._brief.prompt):
            if all(attempt.text != text for attempt in self.attempts):
                self._note(Attempt(change=change, text=text, note=note))
            return []
        return await self.run(text, cases)

    async def try_edits(self, editor: Editor, leads: Sequence[Lead]) -> bool:
        """Merges the leads that pass the checks, up to a cap, and says whether that took the lead."""
        chosen: list[Lead] = []
        for lead in leads:
            if not lead.changes or any(lead.changes == earlier.changes for earlier, _ in self.refuted):
                continue
            text, note = self._checked(editor.apply(lead.changes), by_model=False)
            if note:
                self._note(Attempt(change=f"The prompt {describe(lead.changes)}", text=text, note=note))
                self.refuted.append((lead, note))
            elif not chosen or sum(len(each.changes) for each in [*chosen, lead]) <= _MOST_EDITS:
                chosen.append(lead)
        if not (changes := [change for lead in chosen for change in lead.changes]):
            return False
        text, was_leader = editor.apply(changes), self.leader
        try:
            attempt = await self.challenge(
                text, f"The prompt {describe(changes)}", False, self._concerned(chosen, text)
            )
        finally:
            self.rounds += [Round(editor, chosen)] if self.leader != was_leader else []
        if attempt.ran and not attempt.accepted:
            merged = Lead(changes=changes, case_ids=[], read_logs=any(lead.read_logs for lead in chosen))
            self.refuted.append((merged, attempt.note))
        return attempt.accepted

    def fall_back(self, text: str, idle: Change) -> bool:
        """Makes `text`, the leader without the edit `idle`, the new leader. False if it fails the checks."""
        text, note = self._checked(text, by_model=False)
        if not note:
            self._evaluator.runner.meter.note_tried(text)
            self._take_the_lead(text)
            change = f"The prompt {describe([idle])}"
            self._note(Attempt(change=change, text=text, ran=True, note="That edit earns nothing, and is taken out."))
        return not note

    def _concerned(self, leads: Sequence[Lead], text: str) -> set[str]:
        """The ids of the cases that small edits could change."""
        changes = [change for lead in leads for change in lead.changes]
        edited = set(words(" ".join(f"{change.text} {change.new}" for change in changes)))
        meant = {case_id for lead in leads for case_id in lead.case_ids}
        edited = edited.union(*(words(trial.case.question) for trial in self.failures if trial.case.id in meant))
        passing = sorted((t for t in self.trials if t.passed), key=lambda trial: -likeness(edited, words_of(trial)))
        rechecked = {trial.case.id for trial in passing[: _RECHECKED_CASES * (1 + len(changes))]}
        # An earlier cycle's failure may have the same cause.
        unexamined = {trial.case.id for trial in self.failures} - self._mendable
        return meant | rechecked | unexamined | self._always_run | self._paid_for.get(digest(text), {}).keys()

    async def still_fails(self) -> bool:
        """Whether the leader still fails a case.

        It first runs the failures that the leader only inherited. Otherwise the next edit would get the credit for any
        that the leader has already fixed.
        """
        for case in self._inherited:
            del self._runs[self.leader][case.id]
        cases, self._inherited = self._inherited, []
        await self.run(self.leader, cases)
        return bool(self.failures)

    def _take_the_lead(self, text: str) -> None:
        """Makes `text` the leader. For a case that it was not run on, it inherits the last leader's result."""
        self._inherited = [trial.case for trial in self.failures if trial.case.id not in self._runs[text]]
        self._runs[text] = self._runs[self.leader] | self._runs[text]
        self.leader = text

    async def challenge(
        self, text: str, change: str, by_model: bool = True, case_ids: Collection[str] | None = None
    ) -> Attempt:
        """Gives the lead to a candidate that passes the checks and beats the leader, on all cases or on `case_ids`."""
        text, note = self._checked(text, by_model)
        if text == self.leader or any(attempt.text == text for attempt in self.attempts):
            return Attempt(change=change, text=text, note="It was tried before.")
        if note:
            return self._note(Attempt(change=change, text=text, note=note))
        try:
            dropped = await self._race(text, case_ids)
        except ReserveReached:
            # Keep a candidate that is clearly ahead: its runs are paid for, and the gate will test it in any case.
            ours, theirs = self._scores(text, self._runs[text])
            if ours[0] >= theirs[0] and ours[1] >= theirs[1] + _LEAD_THAT_STANDS:
                self._conclude(text, change, None)
            raise
        return self._conclude(text, change, dropped)

    def _checked(self, text: str, by_model: bool) -> tuple[str, str | None]:
        """Returns the text without unneeded sections, and the reason why it may not be run, if there is one."""
        team = self._brief.editor.team
        try:
            texts = self.texts_of(text) if team.is_single else self._completed(text)
        except InputError as error:
            return text, str(error)
        if not team.is_single:
            changed = {part: each for part, each in texts.items() if each != team.parts.get(part)}
            text = Candidate.of(team.prompt).with_texts(changed).prompt if changed else team.prompt
        rejected = "It was rolled back or rejected before." if self._was_rejected(text) else None
        return text, self._checks.rejection(texts, by_model, self.reads_logs) or rejected

    def _completed(self, text: str) -> dict[str, str]:
        """Fills in the sections that a writer left out, and ignores changes to the blank lines around a section."""
        texts = self.texts_of(self.leader) | {part: each for part, each in split(text).items() if each.strip()}
        live = self._brief.editor.team.parts
        return texts | {part: each for part, each in live.items() if trimmed(each) == trimmed(texts[part])}

    async def _race(self, text: str, case_ids: Collection[str] | None) -> str | None:
        """Runs the leader's failures first, and says why it stopped if the candidate could no longer win."""

        def urgency(trial: Trial) -> tuple[bool, ...]:
            return trial.passed is not False, trial.case.role != "pinned", trial.case.id not in self._mendable

        trials = [trial for trial in self.trials if case_ids is None or trial.case.id in case_ids]
        order = [trial.case for trial in sorted(trials, key=urgency)]
        screen = order[: min(sum(trial.passed is False for trial in trials), _SCREEN_CASES)]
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
        """The candidate's tally, counting each case that it has not run as a pass, and the leader's tally."""
        # A run that went unscored for the leader is not a failure to be beaten.
        theirs = [trial for trial in self.trials if trial.passed is not None and trial.case.id in case_ids]
        runs = self._runs[text]
        # Leave out a logged success if no scorer applies to the candidate's step.
        unscored = {case_id for case_id, trial in runs.items() if trial.has_nothing_to_score}
        theirs = [trial for trial in theirs if trial.case.id not in unscored or trial not in self._brief.successes]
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
            self._take_the_lead(text)
        return self._note(Attempt(change=change, text=text, ran=True, accepted=ours > theirs, note=note))

    def _note(self, attempt: Attempt) -> Attempt:
        log.info("  %s: %s", attempt.change, attempt.note)
        self.attempts.append(attempt)
        return attempt

    async def run(self, text: str, cases: Sequence[Case]) -> list[Trial]:
        """Runs a text on cases, reusing earlier runs. It applies no checks and does not change the leader."""
        runs, live = self._runs[text], self._runs[self._brief.prompt]
        missing = {case.id: case for case in cases if case.id not in runs}
        known = self._paid_for.get(digest(text), {})
        self._evaluator.runner.meter.note_tried(text)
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
