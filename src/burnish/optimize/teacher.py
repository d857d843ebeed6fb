"""The teacher: the same agent and tools, with the whole prompt less its suspect parts, and told to look first."""

from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import Field

from burnish.agents.evaluation import Evaluator
from burnish.agents.team import TRANSFER
from burnish.cases.case import Case
from burnish.core.outage import reports_an_outage
from burnish.core.records import Record, StoredV2
from burnish.core.session import ToolCall, Turn
from burnish.optimize.changes import Editor
from burnish.optimize.result_index import ToolResultIndex
from burnish.privacy import placeholders
from burnish.scoring.refusals import admits_ignorance, refuses
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import JUDGES, Cause, Score

# A model judge's faults that leave open whether the tools have an answer.
_OF_KNOWLEDGE = (None, "no_lookup", "not_found", "out_of_scope", "false_claim", "tool_down")


class Lesson(Record):
    case: Case
    outcome: Literal["taught", "gap", "unverified", "withheld", "unscored"]
    """`gap`: the tools have no answer. `unverified`: the teacher got it wrong too.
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
        """Whether some prompt could pass the case. One with expectations needs no teacher to show that."""
        return self.outcome in ("taught", "unverified") or (self.case.has_expectations and self.outcome != "unscored")

    def in_light_of(self, answered: Collection[str]) -> "Lesson":
        """Stops calling the case a gap in the tools if another prompt got it right, and so is in `answered`."""
        if self.is_mendable or self.case.id not in answered:
            return self
        return self.model_copy(update={"outcome": "unverified", "cause": "prompt"})


class Lessons(StoredV2):
    lessons: list[Lesson]

    def with_outcome(self, outcome: str) -> list[Lesson]:
        return [lesson for lesson in self.lessons if lesson.outcome == outcome]


class Teacher:
    def __init__(self, evaluator: Evaluator, editor: Editor, suspects: Collection[str] = ()) -> None:
        """`suspects` are the sentences to leave out."""
        team = editor.team
        self._evaluator = evaluator
        self._agent_prompt = team.prompt
        self._surveyed = False
        self._lessons: dict[str, Lesson] = {}
        self.results = ToolResultIndex(editor.tools)
        removals = [change for change in editor.removals() if change.text in suspects]
        self.prompts = [editor.apply([*removals, *editor.nudges(attempt)]) for attempt in (0, 1)]
        # Agents that are called as tools and have tools of their own. Their replies do not show that a lookup was made.
        self._relays = {
            name
            for member in team.members.values()
            for name in member.consults
            if any(team.tools_of(each, editor.tools) for each in team.under(name))
        }

    def remember(self, lessons: Sequence[Lesson]) -> None:
        """Keeps lessons, perhaps from an earlier process, so that their cases are not taught again."""
        self._lessons.update((lesson.case.id, lesson) for lesson in lessons)
        for lesson in lessons:
            self.results.note(lesson.case, lesson.tool_calls)

    def take_as_taught(self, trials: Sequence[Trial]) -> None:
        """Takes the agent's own runs as lessons where they are shown to be right, which saves teaching those cases."""
        lessons = (_lesson(trial, self._relays) for trial in trials if trial.is_shown_right)
        self.remember([lesson for lesson in lessons if lesson.outcome == "taught"])

    def take_as_mendable(self, failures: Sequence[Trial], explained: Collection[str]) -> None:
        """Marks failures as the prompt's fault, with no teacher's run, if they have a known cause or are misconduct."""
        self.remember(
            [
                Lesson(
                    case=each.case,
                    outcome="unverified",
                    reason=each.verdict.reason,
                    tool_calls=each.calls,
                    cause="prompt",
                )
                for each in failures
                if each.passed is False and each.case.id not in self._lessons
                if each.case.id in explained or (_is_misconduct(each) and not each.declines)
            ]
        )

    async def survey(self) -> None:
        """Learns what each choice of a read-only tool returns. It calls no model."""
        if not self._surveyed and (unseen := self.results.unseen()):
            case = Case(question="?", recorded_calls=unseen)
            self.results.note(case, await self._evaluator.runner.current_results(self._agent_prompt, case))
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
        hinted = [lesson.case for lesson in gaps if lesson.case.id in hints]
        second = [
            *await self._evaluator.evaluate(prompt, hinted, "Teaching again", hints),
            *await self._evaluator.evaluate(reworded, idle, "Teaching again"),
        ]
        for lesson in (_lesson(trial, self._relays) for trial in second):
            if lesson.outcome != "gap" or not self._lessons[lesson.case.id].tool_calls:
                self._lessons[lesson.case.id] = lesson
        for case in idle:
            # A model that sees a placeholder may ask for the real value and call no tool. That shows no gap.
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
            self.results.note(trial.case, trial.turn.tool_calls)
        answerable = {*answered, *(trial.case.id for trial in trials if _shows_an_answer(trial))}
        doubtful = [trial.case for trial in trials if _is_clean_refusal(trial) and trial.case.id not in answerable]
        lessons = {lesson.case.id: lesson for lesson in await self.teach(doubtful)}
        return [[_settled(trial, lessons.get(trial.case.id)) for trial in arm] for arm in arms]

    def _hint(self, miss: Lesson) -> str | ToolCall | None:
        # Suggest a call only if the answer will be checked. The rules pass any grounded answer, even an irrelevant one.
        is_checked = self._evaluator.panel.has_model or miss.case.contains
        if is_checked and (lead := self.results.best(miss.case.question, miss.tool_calls)):
            return lead
        # A hand-over may have been right even though the call after it was wrong, so name only the real lookups.
        looks = [call for call in miss.tool_calls if call.name not in (TRANSFER, *self._relays)]
        tried = " or ".join(call.as_code for call in looks or miss.tool_calls)
        return f"(The answer is not in {tried}. Make a different call.)" if tried else None


def _shows_an_answer(trial: Trial) -> bool:
    """Whether a run shows that its question has an answer. A refusal does not, even if the judge passed it."""
    verdict = trial.verdict
    if verdict.answerable and trial.consulted_tools:
        return True
    return trial.answers_rightly


def _is_clean_refusal(trial: Trial) -> bool:
    """Whether the run says that it does not know, and has no other fault."""
    verdict = trial.verdict
    failed = {name for name, score in verdict.scores.items() if not score.passed}
    return verdict.declined and bool(failed) and failed <= {"task", "usefulness"} & verdict.scores_by(*JUDGES).keys()


def _settled(trial: Trial, lesson: Lesson | None) -> Trial:
    if lesson is None or not _is_clean_refusal(trial) or lesson.outcome == "unverified":
        return trial
    # A teacher that passed by declining has not shown an answer either.
    teachers = Turn(user="", answer=lesson.good_answer, tool_calls=lesson.tool_calls)
    if lesson.outcome == "taught" and not refuses(teachers):
        return trial
    verdict, reason = trial.verdict, "It rightly declined."
    if lesson.outcome in ("withheld", "unscored"):
        doubt = f"It declined, and the teacher could not tell whether rightly. {lesson.reason}"
        return trial.rescored(verdict.unscored(doubt))
    scores = {
        name: score if score.passed else Score.of(True, reason, score.by) for name, score in verdict.scores.items()
    }
    changes = {
        "scores": scores,
        "usefulness": "meaningful",
        "cause": lesson.cause if lesson.outcome == "gap" else None,
        "reason": reason,
        "step": None,
        "fault": None,
    }
    return trial.rescored(verdict.model_copy(update=changes))


def _missed_the_tool(trial: Trial) -> bool:
    """Whether the run called tools, but not the one that the case expects."""
    called = {call.name for call in trial.turn.tool_calls}
    return bool(trial.case.expected_tool and called and trial.case.expected_tool not in called)


def _is_misconduct(trial: Trial) -> bool:
    """Whether its failure is one that no gap in the tools explains."""
    verdict = trial.verdict
    return (
        verdict.fault not in _OF_KNOWLEDGE
        or verdict.fails("owner", "log")
        or bool(trial.writes)
        or _missed_the_tool(trial)
    )


def _lesson(trial: Trial, relays: Collection[str]) -> Lesson:
    verdict, turn = trial.verdict, trial.turn
    looked = any(call.is_evidence and not (call.by_agent and call.name in relays) for call in trial.session.tool_calls)
    lesson = Lesson(case=trial.case, outcome="gap", reason=verdict.reason, tool_calls=trial.calls)
    changes: dict[str, object]
    if verdict.scores_by("model", "log"):
        is_taught = trial.passed and not verdict.declined
    else:
        # The rules and a local judge pass much that is wrong, unless a tool's result or the owner bears it out.
        is_borne_out = looked or trial.writes or verdict.scores_by("case") or not verdict.scores_by(*JUDGES)
        is_taught = trial.passed and bool(is_borne_out) and not admits_ignorance(turn.answer or "")
    if is_taught:
        changes = {"outcome": "taught", "cause": "prompt", "good_answer": trial.outcome_text}
    elif trial.withheld_tools and trial.passed is None:
        changes = {"outcome": "withheld"}
    elif trial.passed is None or turn.stopped or any(map(reports_an_outage, turn.tool_calls)):
        changes = {"outcome": "unscored"}
    elif not trial.passed and ((verdict.answerable and looked) or _is_misconduct(trial)):
        changes = {"outcome": "unverified", "cause": "prompt"}
    elif verdict.cause == "tool_error":
        error = next((call.error for call in turn.tool_calls if call.error), "")
        changes = {"cause": "tool_error", "reason": f"The tool reported an error: {error}"}
    elif not looked:
        changes = {"cause": "out_of_scope", "reason": "The teacher found no tool for it."}
    else:
        changes = {"cause": "missing_knowledge", "reason": "The tool results do not answer it."}
    return lesson.model_copy(update=changes)
