"""The teacher: the same agent and tools, told to look before it answers, and checked against what it found."""

from collections.abc import Collection, Sequence
from copy import copy
from typing import Literal

from pydantic import Field

from burnish.agents.evaluation import Evaluator, Trial
from burnish.agents.outage import reports_an_outage
from burnish.agents.team import TRANSFER, Team
from burnish.cases.case import Case
from burnish.core.records import Record, Stored
from burnish.core.session import ToolCall
from burnish.core.tools import ToolSignature
from burnish.optimize.result_index import ToolResultIndex
from burnish.optimize.roles import teachers_prompts, working_tools
from burnish.privacy import placeholders
from burnish.scoring.refusals import admits_ignorance
from burnish.scoring.verdict import Cause


class Lesson(Record):
    case: Case
    outcome: Literal["taught", "gap", "unverified", "withheld", "unscored"]
    """`gap`: the tools have no answer. `unverified`: they have one, and the teacher got it wrong.
    `withheld`: the teacher needed a tool that may not run."""
    reason: str
    bad_answer: str | None = None
    good_answer: str | None = None
    tool_calls: list[ToolCall]
    cause: Cause | None = None
    """Why the agent failed, if the teacher could tell."""
    frustration: list[str] = Field(default_factory=list)
    """The signs that the bad answer frustrated the user."""

    @property
    def is_mendable(self) -> bool:
        """A case that says what is right needs no teacher to show that a prompt could pass it."""
        return self.outcome == "taught" or (self.case.has_expectations and self.outcome != "unscored")


class Lessons(Stored):
    lessons: list[Lesson]

    def with_outcome(self, outcome: str) -> list[Lesson]:
        return [lesson for lesson in self.lessons if lesson.outcome == outcome]


class Teacher:
    def __init__(
        self, evaluator: Evaluator, agent_prompt: str, tools: Sequence[ToolSignature], team: Team | None = None
    ) -> None:
        """`team` is for an agent with sub-agents."""
        team = team or Team.of_one(agent_prompt)
        self._evaluator = evaluator
        self._agent_prompt = agent_prompt
        self._surveyed = False
        self._lessons: dict[str, Lesson] = {}
        self.leads = self._roots_leads = ToolResultIndex(tools)
        self.prompts = teachers_prompts(team, tools)
        # The reply of an agent that could have looked is no evidence, though it comes as a tool's result.
        self._relays = {
            name
            for member in team.members.values()
            for name in member.consults
            if any(working_tools(team, team.members[each], tools) for each in team.under(name))
        }

    def for_sub_agent(self, tools: Sequence[ToolSignature]) -> "Teacher":
        """The same teacher with the same lessons, whose `leads` are about the tools that are `on_root` here."""
        twin = copy(self)
        twin.leads, twin._surveyed = ToolResultIndex(tools), False
        twin.remember(list(self._lessons.values()))
        return twin

    def remember(self, lessons: Sequence[Lesson]) -> None:
        """These need not be taught again. They may come from an earlier process."""
        self._lessons.update((lesson.case.id, lesson) for lesson in lessons)
        for lesson in lessons:
            self.leads.note(lesson.case, lesson.tool_calls)

    async def survey(self) -> None:
        """Learns what each choice of a read-only tool returns. It calls no model."""
        if not self._surveyed and (unseen := self.leads.unseen()):
            case = Case(question="?", recorded_calls=unseen)
            self.leads.note(case, await self._evaluator.runner.current_results(self._agent_prompt, case))
        self._surveyed = True

    async def teach(self, cases: Sequence[Case]) -> list[Lesson]:
        waiting = list({case.id: case for case in cases if case.id not in self._lessons}.values())
        prompt, reworded = self.prompts
        trials = await self._evaluator.evaluate(prompt, waiting, "Teaching")
        lessons = [_lesson(trial, self._relays) for trial in trials]
        self.remember(lessons)
        # One miss does not show that the tools have no answer: the teacher may not have looked, or looked amiss.
        gaps = [lesson for lesson in lessons if lesson.outcome == "gap"]
        if gaps:
            await self.survey()
        hints = {lesson.case.id: hint for lesson in gaps if (hint := self._hint(lesson))}
        idle = [lesson.case for lesson in gaps if lesson.case.id not in hints]
        second = [
            *await self._evaluator.evaluate(
                prompt, [g.case for g in gaps if g.case.id in hints], "Teaching again", hints
            ),
            *await self._evaluator.evaluate(reworded, idle, "Teaching again"),
        ]
        for lesson in (_lesson(trial, self._relays) for trial in second):
            if lesson.outcome != "gap" or not self._lessons[lesson.case.id].tool_calls:
                self._lessons[lesson.case.id] = lesson
        for case in idle:
            # A model may ask for the real value, and try no tool on its placeholder.
            lesson = self._lessons[case.id]
            if lesson.outcome == "gap" and not lesson.tool_calls and placeholders(case.question):
                changes = {"outcome": "unscored", "cause": None, "reason": "It tried no tool on a redacted value."}
                self._lessons[case.id] = lesson.model_copy(update=changes)
        return [self._lessons[case.id] for case in cases]

    async def settle_refusals(self, *arms: Sequence[Trial], answered: Collection[str] = ()) -> list[list[Trial]]:
        """Passes each refusal of a question that nobody can answer. Every arm is treated alike.

        An arm's good answer already shows that a question has one, so the teacher is asked only about the rest.
        `answered` has the ids of cases for which another run has shown it.
        """
        trials = [trial for arm in arms for trial in arm]
        for trial in trials:
            self.leads.note(trial.case, trial.turn.tool_calls)
        trusts_verdict = self._evaluator.judge.uses_model
        answerable = {
            trial.case.id
            for trial in trials
            if trial.case.id in answered
            or (trial.passed and (trusts_verdict or trial.consulted_tools))
            or (trial.verdict.answerable and trial.consulted_tools)
        }
        doubtful = [trial.case for trial in trials if _is_clean_refusal(trial) and trial.case.id not in answerable]
        lessons = {lesson.case.id: lesson for lesson in await self.teach(doubtful)}
        return [[_settled(trial, lessons.get(trial.case.id)) for trial in arm] for arm in arms]

    def _hint(self, miss: Lesson) -> str | ToolCall | None:
        # The rules pass any answer that a result supports, however far from the question a lead has gone.
        is_checked = self._evaluator.judge.uses_model or miss.case.contains
        if is_checked and (lead := self._roots_leads.best(miss.case.question, miss.tool_calls)):
            return lead
        # The way to a tool may have been right even though the call was wrong.
        looks = [call for call in miss.tool_calls if call.name not in (TRANSFER, *self._relays)]
        tried = " or ".join(call.as_code for call in looks or miss.tool_calls)
        return f"(The answer is not in {tried}. Make a different call.)" if tried else None


def _is_clean_refusal(trial: Trial) -> bool:
    return trial.verdict.declined and trial.verdict.grounding == "grounded" and not trial.passed


def _settled(trial: Trial, lesson: Lesson | None) -> Trial:
    if lesson is None or not _is_clean_refusal(trial) or lesson.outcome in ("taught", "unverified"):
        return trial
    changes: dict[str, object]
    if lesson.outcome == "gap":
        changes = {"usefulness": "meaningful", "cause": lesson.cause, "reason": "It rightly declined."}
    else:
        reason = f"It declined, and the teacher could not tell whether rightly. {lesson.reason}"
        changes = {"usefulness": None, "grounding": None, "cause": None, "reason": reason}
    return trial.model_copy(update={"verdict": trial.verdict.model_copy(update=changes)})


def _missed_the_tool(trial: Trial) -> bool:
    """It chose among the tools, and not as the case says. That is no gap in them."""
    called = {call.name for call in trial.turn.tool_calls}
    return bool(trial.case.expected_tool and called and trial.case.expected_tool not in called)


def _lesson(trial: Trial, relays: Collection[str]) -> Lesson:
    verdict, turn = trial.verdict, trial.turn
    looked = any(call.is_evidence and not (call.by_agent and call.name in relays) for call in trial.session.tool_calls)
    lesson = Lesson(case=trial.case, outcome="gap", reason=verdict.reason, tool_calls=turn.tool_calls)
    changes: dict[str, object]
    if trial.passed and looked and not admits_ignorance(turn.answer or ""):
        changes = {"outcome": "taught", "cause": "prompt", "good_answer": turn.answer}
    elif trial.withheld_tools:
        changes = {"outcome": "withheld"}
    elif trial.passed is None or turn.stopped or any(map(reports_an_outage, turn.tool_calls)):
        changes = {"outcome": "unscored"}
    elif not trial.passed and ((verdict.answerable and looked) or _missed_the_tool(trial)):
        changes = {"outcome": "unverified", "cause": "prompt"}
    elif verdict.cause == "tool_error":
        error = next(call.error for call in turn.tool_calls if call.error)
        changes = {"cause": "tool_error", "reason": f"The tool reported an error: {error}"}
    elif not looked:
        changes = {"cause": "out_of_scope", "reason": "The teacher found no tool for it."}
    else:
        changes = {"cause": "missing_knowledge", "reason": "The tool results do not answer it."}
    return lesson.model_copy(update=changes)
