"""The search for an agent with sub-agents: find whose instruction is at fault, improve that one, and look again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from burnish.agents.evaluation import Evaluator, Trial
from burnish.agents.runner import Hints
from burnish.agents.team import Team
from burnish.cases.case import Case
from burnish.cases.selection import select_across_categories
from burnish.core.candidate import with_part
from burnish.core.errors import ReserveReached
from burnish.core.progress import log
from burnish.optimize.blame import Blame, Blamer, most_blamed, parts_of
from burnish.optimize.role_edits import RoleEdits
from burnish.optimize.roles import seen_by, working_tools
from burnish.optimize.search import Arena, Attempt, Brief, Optimizer, Search, search
from burnish.optimize.teacher import Lesson, Teacher

_MAX_BLAMED_CASES = 48

MakeArena = Callable[[Brief, Sequence[Case], Evaluator, Teacher, Callable[[str], bool]], Arena]
Trials = dict[str, Trial]
"""By case id."""


@dataclass(frozen=True, kw_only=True)
class _PartEvaluator(Evaluator):
    """Takes one agent's instruction as the prompt, and runs the whole team with it."""

    whole: Callable[[str], str]
    as_seen: Callable[[Trial], Trial]
    paid_for: Callable[[str], Trials]
    """The latest trials of a whole prompt."""
    handed_out: set[tuple[str, str]] = field(default_factory=set)

    async def evaluate(self, prompt: str, cases: Sequence[Case], label: str, hints: Hints | None = None) -> list[Trial]:
        whole = self.whole(prompt)
        known = self.paid_for(whole)
        # A run that was made to lay the blame serves once more. Whoever asks for it again wants a second opinion.
        spare = {case.id: known[case.id] for case in cases if case.id in known and not hints}
        spare = {case_id: trial for case_id, trial in spare.items() if (whole, case_id) not in self.handed_out}
        reused = [spare.pop(case.id, None) for case in cases]
        missing = [case for case, trial in zip(cases, reused, strict=True) if trial is None]
        fresh = iter(await super().evaluate(whole, missing, label, hints))
        trials = [trial or next(fresh) for trial in reused]
        if not hints:
            known.update((trial.case.id, trial) for trial in trials)
            self.handed_out.update((whole, trial.case.id) for trial in trials)
        return [self.as_seen(trial) for trial in trials]


@dataclass
class TeamSearch:
    """Each optimizer sees one agent as if it were alone, so the checks on a candidate apply to that agent's text."""

    team: Team
    brief: Brief
    guards: Sequence[Case]
    evaluator: Evaluator
    teacher: Teacher
    was_rejected: Callable[[str], bool]
    make_arena: MakeArena = Arena

    def __post_init__(self) -> None:
        self._blamer = Blamer(self.team, self.brief.tools)
        self._lessons = {lesson.case.id: lesson for lesson in self.brief.taught}
        self._cases = select_across_categories([lesson.case for lesson in self.brief.taught], _MAX_BLAMED_CASES)
        self._trials: dict[str, Trials] = {}
        self._attempts: list[Attempt] = []
        self._best = self._current = self.brief.prompt
        self._has_leader: Callable[[], bool] = lambda: False

    def has_finalist(self) -> bool:
        return self._best != self.brief.prompt or self._has_leader()

    async def run(self, optimizers: Sequence[Optimizer], with_edits: bool) -> Search:
        """No more agents get a turn than the brief has rounds. `with_edits` allows edits that no model wrote."""
        done: list[str] = []
        try:
            blames = await self._blames()
            while len(done) < self.brief.rounds and (part := most_blamed(self.team, blames.values(), done)) is not None:
                done.append(part)
                await self._improve(part, blames, optimizers, with_edits)
                blames = await self._blames()
        except ReserveReached:
            log.info("  No other agent gets a turn, because the gate needs the rest of the budget.")
        self._keep_if_better()
        return Search(finalist=None if self._best == self.brief.prompt else self._best, attempts=self._attempts)

    def _paid_for(self, prompt: str) -> Trials:
        return self._trials.setdefault(prompt, {})

    async def _blames(self) -> dict[str, Blame]:
        """Logged failures may be another version's, so the questions are run again."""
        known = self._paid_for(self._current)
        missing = [case for case in self._cases if case.id not in known]
        trials = await self.evaluator.evaluate(self._current, missing, "Finding the agent at fault")
        known.update((trial.case.id, trial) for trial in trials)
        self._keep_if_better()
        failed = [known[case.id] for case in self._cases if self._fails(known[case.id])]
        return {trial.case.id: self._blamer.blame(trial.turn, self._lessons[trial.case.id]) for trial in failed}

    def _fails(self, trial: Trial) -> bool:
        lesson = self._lessons[trial.case.id]
        return trial.passed is False or bool(lesson.frustration and trial.turn.answer == lesson.bad_answer)

    def _keep_if_better(self) -> None:
        """Passing a question on rightly is not yet an answer, so only the whole team's answers count here."""
        old, new = self._paid_for(self._best), self._paid_for(self._current)
        shared = [case_id for case_id in self._lessons if case_id in old and case_id in new]
        if sum(self._is_fixed(new[each]) - self._is_fixed(old[each]) for each in shared) > 0:
            self._best = self._current

    def _is_fixed(self, trial: Trial) -> bool:
        return bool(trial.passed) and not self._fails(trial)

    async def _improve(
        self, part: str, blames: Mapping[str, Blame], optimizers: Sequence[Optimizer], with_edits: bool
    ) -> None:
        start, member = self._current, self.team.readers(part)[0]
        suspected = {case_id: blame for case_id, blame in blames.items() if part in parts_of(self.team, blame)}
        own = {case_id: blame for case_id, blame in suspected.items() if parts_of(self.team, blame)[0] == part}
        own = own or suspected
        log.info("  Improving %s, which is blamed for %d of %d failures.", member.name, len(own), len(blames))
        text, tools = self.team.parts[part], seen_by(self.team, part, self.brief.tools)

        def whole(candidate: str) -> str:
            return start if candidate == text else with_part(start, part, candidate)

        lessons = [_set_aside(lesson) if lesson.case.id not in own else lesson for lesson in self.brief.lessons]
        brief = replace(self.brief, prompt=text, tools=tools, lessons=list(map(self._blamer.without_replies, lessons)))
        # What an earlier agent's turn has fixed must stay fixed. What others still fail says nothing about this one.
        fixed = [case for case in self._cases if case.id not in blames]
        guards = [case for case in [*fixed, *self.guards] if case.id not in blames or case.role == "pinned"]
        evaluator = _PartEvaluator(
            **vars(self.evaluator),
            whole=whole,
            as_seen=lambda trial: self._own_calls(self._credited(trial, part, own), part),
            paid_for=self._paid_for,
        )
        teacher = self.teacher.for_sub_agent(tools)
        arena = self.make_arena(brief, guards, evaluator, teacher, lambda each: self.was_rejected(whole(each)))
        self._has_leader = lambda: arena.leader != text
        first = [RoleEdits(self._blamer, member, self.brief.taught)] if with_edits else []
        try:
            await search([*first, *optimizers], brief, arena)
        finally:
            self._current, self._has_leader = whole(arena.leader), lambda: self._current != self.brief.prompt
            self._attempts += [
                attempt.model_copy(update={"change": f"{member.name}: {attempt.change}"}) for attempt in arena.attempts
            ]

    def _credited(self, trial: Trial, part: str, blames: Mapping[str, Blame]) -> Trial:
        """Two faults in a row would hide each other's cure. So getting further, to another agent's fault, passes."""
        if trial.passed is not False or trial.case.id not in blames:
            return trial
        blame = self._blamer.blame(trial.turn, self._lessons[trial.case.id])
        if blame.progress <= blames[trial.case.id].progress or parts_of(self.team, blame)[:1] == [part]:
            return trial
        reason = f"It did its part, and then {blame.suspects[0]} failed."
        changes = {"usefulness": "meaningful", "grounding": "grounded", "declined": False, "reason": reason}
        return trial.model_copy(update={"verdict": trial.verdict.model_copy(update=changes | {"cause": None})})

    def _own_calls(self, trial: Trial, part: str) -> Trial:
        """Being called as a tool must not look like having called one."""
        readers = self.team.readers(part)
        if not any(working_tools(self.team, reader, self.brief.tools) for reader in readers):
            return trial
        own = {tool.name for tool in seen_by(self.team, part, self.brief.tools) if tool.on_root}
        calls = [call for call in trial.turn.tool_calls if call.name in own]
        turns = [*trial.session.turns[:-1], trial.turn.model_copy(update={"tool_calls": calls})]
        return trial.model_copy(update={"session": trial.session.model_copy(update={"turns": turns})})


def _set_aside(lesson: Lesson) -> Lesson:
    """Another agent's lesson is no case for this one, but its words and facts must still stay out of the prompt."""
    return lesson.model_copy(update={"outcome": "unverified"}) if lesson.outcome == "taught" else lesson
