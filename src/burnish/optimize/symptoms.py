"""Failures as a model that writes prompts may see them.

A writer that reads a request can paraphrase it past any check on its output. So it is shown no sentence that a user
wrote, and nothing that could relay one: no free-text argument, tool result, failed answer or judge's reason.
"""

from collections.abc import Collection, Sequence

import regex

from burnish.agents.evaluation import Trial
from burnish.core.records import Record, canonical_json
from burnish.core.session import ToolCall
from burnish.core.text import gist, leaves, stem, topic_stems, topic_words
from burnish.core.tools import ToolSignature
from burnish.optimize.examples import is_quotable
from burnish.optimize.links import links, without_links
from burnish.optimize.provenance import Provenance
from burnish.optimize.teacher import Lesson

HIDDEN = "…"
_SUBJECTS_SHOWN = 6
_ANSWER_WORDS = 80
_PLAIN_WORD = regex.compile(r"[\p{L}\p{M}\p{N}\p{P}\p{Sc}]+")


class Symptom(Record):
    question: str
    """Only its subjects, unless a person pinned or labelled the case."""
    agent_calls: list[str]
    fault: str
    judges_reason: str | None
    """Only where it can quote neither a user nor a tool."""
    signs_of_the_users_frustration: list[str]
    """Burnish's own labels."""
    teacher_calls: list[str]
    good_answer: str | None
    """With only the words that the tools gave the teacher."""
    tools_have_no_answer: bool


def symptoms(
    failures: Sequence[Trial], lessons: Sequence[Lesson], tools: Sequence[ToolSignature], provenance: Provenance
) -> list[Symptom]:
    by_case = {lesson.case.id: lesson for lesson in lessons}
    parameters = {tool.name: tool.parameters.get("properties", {}) for tool in tools}
    vouched = topic_stems(provenance.owners_text) | provenance.tools_stems

    def shown(call: ToolCall) -> str:
        # A model can be talked into making up the name of a tool or of an argument.
        if call.name not in parameters:
            return f"{HIDDEN}()"
        arguments = [
            f"{name}={canonical_json(value) if provenance.is_choice(call, name) else HIDDEN}"
            for name, value in call.args.items()
            if name in parameters[call.name]
        ]
        return f"{call.name}({', '.join(arguments)})"

    def symptom(trial: Trial) -> Symptom:
        case, lesson = trial.case, by_case.get(trial.case.id)
        owners = case.role == "pinned" or is_quotable(case)
        return Symptom(
            question=case.question if owners else _subjects(case.question, vouched),
            agent_calls=[shown(call) for call in trial.turn.tool_calls],
            fault=_fault(trial, lesson, parameters),
            judges_reason=trial.verdict.reason if owners and not trial.consulted_tools else None,
            signs_of_the_users_frustration=lesson.frustration if lesson else [],
            teacher_calls=[shown(call) for call in lesson.tool_calls] if lesson else [],
            good_answer=(lesson and _good_answer(lesson, provenance)) or (case.reference if owners else None),
            tools_have_no_answer=bool(lesson and lesson.outcome == "gap"),
        )

    return [symptom(trial) for trial in failures]


def _subjects(question: str, vouched: set[str]) -> str:
    """A few words in alphabetical order, so that not even the prompt's own words can spell an instruction."""
    known = [word for word in topic_words(without_links(question)) if word.isalpha() and stem(word) in vouched]
    subjects = sorted(list(dict.fromkeys(known))[:_SUBJECTS_SHOWN])
    return f"A question about: {', '.join(subjects) or HIDDEN}"


def _good_answer(lesson: Lesson, provenance: Provenance) -> str:
    results = "\n".join(leaves([call.result for call in lesson.tool_calls]))
    given = topic_stems(results) & provenance.tools_stems
    kept = [
        word if _PLAIN_WORD.fullmatch(word) and not links(word) and topic_stems(word) <= given else HIDDEN
        for word in (lesson.good_answer or "").split()[:_ANSWER_WORDS]
    ]
    return regex.sub(f"{HIDDEN}(?: {HIDDEN})+", HIDDEN, " ".join(kept))


def _fault(trial: Trial, lesson: Lesson | None, tools: Collection[str]) -> str:
    turn, verdict, expected = trial.turn, trial.verdict, trial.case.expected_tool
    if turn.stopped or not turn.answer:
        return "It gave no whole answer."
    if verdict.declined:
        return "It declined to answer."
    if lesson and lesson.frustration and gist(lesson.bad_answer or "") == gist(turn.answer):
        return "It gave the answer that frustrated the user."
    if verdict.cause == "tool_error":
        return "Its call returned an error, and it did not recover."
    if expected and all(call.name != expected for call in turn.tool_calls):
        return f"It did not call {expected if expected in tools else 'the tool that the case expects'}."
    if verdict.grounding == "ungrounded":
        return "Its answer says things that no tool result supports."
    return "It answered only a part of the question." if verdict.usefulness == "partial" else "Its answer did not help."
