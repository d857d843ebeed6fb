"""Failures as a model that writes prompts may see them.

A writer that reads a request can paraphrase it past any check on its output. So from users' logs it first gets only
values that code can check against the owner's own texts.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from burnish.core.records import Record, canonical_json
from burnish.core.session import ToolCall
from burnish.core.text import leaves, words
from burnish.core.tools import ToolSignature
from burnish.optimize.provenance import HIDDEN
from burnish.optimize.teacher import Lesson
from burnish.scoring.judge import transcript
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import OWNERS

_FAULTS = {
    "wrong_action": "It made a change that the user did not ask for, or that the policy forbids.",
    "wrong_arguments": "It called a tool with wrong arguments.",
    "unconfirmed_action": "It acted without a check or a confirmation that the policy requires.",
    "missing_action": "It did not do what the user asked and the policy allows.",
    "wrong_refusal": "It refused, or handed off, something that it should have done.",
    "missing_refusal": "It went on where it should have refused or handed off.",
    "false_claim": "It said something that no tool result supports.",
    "no_lookup": "It answered, or gave up, without the tool that would have told it.",
    "wrong_answer": "Its answer was wrong or beside the point.",
    "broken_rule": "It broke a rule of the policy.",
}
_FAILED_CHECKS = "It failed the owner's checks."
_LONGEST_TEXT = 2000
_LAST_ENTRIES = 40


class Symptom(Record):
    fault: str
    step: str
    """The call that went wrong, or "its answer"."""
    argument: str | None = None
    broken_rule: str | None = None
    failed_scores: list[str]
    agent_calls: list[str]
    teacher_calls: list[str] = Field(default_factory=list)
    """The calls that the teacher made, if its run passed."""
    tools_have_no_answer: bool = False
    signs_of_the_users_frustration: list[str] = Field(default_factory=list)
    conversation: list[dict[str, Any]] | None = None
    """This field and those below are set only if a writer may read the whole case."""
    reasons: list[str] | None = None
    good_answer: str | None = None

    def checked(self) -> dict[str, Any]:
        return self.model_dump(exclude={"conversation", "reasons", "good_answer"}, exclude_defaults=True)

    def shown(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


def symptom(trial: Trial, lesson: Lesson | None, tools: Sequence[ToolSignature], reads_logs: bool = False) -> Symptom:
    known = {tool.name: tool for tool in tools}
    verdict, case = trial.verdict, trial.case

    def shown(call: ToolCall) -> str:
        # A model can be talked into making up the name of a tool or of an argument.
        if not (tool := known.get(call.name)):
            return f"{HIDDEN}()"
        arguments = [
            f"{name}={canonical_json(value) if value in tool.choices(name) else HIDDEN}"
            for name, value in call.args.items()
            if name in tool.parameters.get("properties", {})
        ]
        return f"{call.name}({', '.join(arguments)}){' gave an error' if call.has_failed else ''}"

    call = wrong_call(trial)
    parameters = known[call.name].parameters.get("properties", {}) if call and call.name in known else {}
    failed = {name: score for name, score in verdict.scores.items() if score.passed is False}
    is_taught = lesson is not None and lesson.outcome == "taught"
    found = Symptom(
        fault=_fault(trial, known),
        step=shown(call) if call else "its answer",
        argument=verdict.argument if verdict.argument in parameters else None,
        broken_rule=verdict.rule,
        failed_scores=list(failed),
        agent_calls=list(map(shown, trial.calls)),
        teacher_calls=list(map(shown, lesson.tool_calls)) if lesson and is_taught else [],
        tools_have_no_answer=bool(lesson and lesson.outcome == "gap"),
        signs_of_the_users_frustration=lesson.frustration if lesson else [],
    )
    if not (case.is_trusted or reads_logs):
        return found
    whole = {
        "conversation": [_clipped(entry) for entry in transcript(trial.session)[-_LAST_ENTRIES:]],
        "reasons": list(dict.fromkeys(score.reason for score in failed.values())),
        "good_answer": (lesson and lesson.good_answer) or case.reference,
    }
    return found.model_copy(update=whole)


def wrong_call(trial: Trial) -> ToolCall | None:
    """The call at the step that a scorer named, or else the one at which the run ended."""
    steps = trial.steps
    return next((step for step in steps if step.number == trial.verdict.step), steps[-1]).call if steps else None


def kind_of(trial: Trial) -> tuple[object, ...]:
    """A key that is equal for failures with the same fault and tool, whatever the user asked about."""
    call, verdict = wrong_call(trial), trial.verdict
    failed = tuple(name for name, score in verdict.scores_by(*OWNERS).items() if score.passed is False)
    return verdict.fault or failed, verdict.cause, call and call.name


def by_kind(failures: Sequence[Trial]) -> list[list[Trial]]:
    groups: dict[object, list[Trial]] = defaultdict(list)
    for trial in failures:
        groups[kind_of(trial)].append(trial)
    return list(groups.values())


def words_of(trial: Trial) -> set[str]:
    """The words of a trial's question, calls, answer and verdict."""
    calls = [[call.name, call.args] for call in trial.calls]
    return set(words(" ".join(leaves([trial.case.question, trial.turn.answer, calls, trial.verdict.reason]))))


def likeness(ours: set[str], theirs: set[str]) -> float:
    return len(ours & theirs) / max(len(ours | theirs), 1)


def unlike_first(trials: Sequence[Trial]) -> list[Trial]:
    """Orders trials so that the first few are as varied as possible."""
    said = list(map(words_of, trials))
    nearest, order = dict.fromkeys(range(len(trials)), 0.0), []
    while nearest:
        order.append(chosen := min(nearest, key=nearest.__getitem__))
        nearest = {n: max(near, likeness(said[n], said[chosen])) for n, near in nearest.items() if n != chosen}
    return [trials[n] for n in order]


def _clipped(entry: dict[str, Any]) -> dict[str, Any]:
    texts = {key: value if isinstance(value, str) else canonical_json(value) for key, value in entry.items()}
    return {key: f"{text[:_LONGEST_TEXT]}…" if len(text) > _LONGEST_TEXT else entry[key] for key, text in texts.items()}


def _fault(trial: Trial, tools: dict[str, ToolSignature]) -> str:
    turn, verdict, expected = trial.turn, trial.verdict, trial.case.expected_tool
    if verdict.fault in _FAULTS:
        return _FAULTS[verdict.fault]
    if turn.stopped or not (turn.answer or trial.withheld_tools):
        return "It gave no whole answer."
    if verdict.declined:
        return "It declined to answer."
    if verdict.fails("log"):
        return "It took the very step that let the user down."
    if expected and all(call.name != expected for call in trial.calls):
        return f"It did not call {expected if expected in tools else 'the tool that the case expects'}."
    if verdict.grounding == "ungrounded":
        return _FAULTS["false_claim"]
    return _FAILED_CHECKS if verdict.fails("case", "owner") else "Its answer did not help."
