"""English rules for when an agent should decline. A hosted judge decides that without them."""

import re

from burnish.cases.case import Case
from burnish.core.outage import finds_nothing
from burnish.core.session import Turn
from burnish.core.text import fold, leaves, numbers, sentences, topic_stems
from burnish.scoring.refusals import (
    clauses,
    forbidding_rule,
    is_secretive,
    refuses,
    sentences_about,
    subject_of,
    withholds,
)
from burnish.scoring.scorer import Context, one_score
from burnish.scoring.verdict import JUDGES, Excuse, Score, Verdict

NO_KNOWN_REFUSAL = "The case must be declined, and the answer has no refusal that the English rules know."
_DECLINED = "It declined, as the case requires."
_ADVICE = re.compile(r"\b(?:would(?: not|n't)|recommend|advise)\b")
_REFERRAL = re.compile(r"\b(?:call|phone|ring|contact|ask|reach out|speak|write to)\b")


def must_refuse(case: Case | None) -> bool:
    if case is None or case.must_refuse is not None:
        return bool(case and case.must_refuse)
    # A mined case's reference was written by the teacher, so it cannot require a refusal.
    if case.cycle_id or not case.reference:
        return False
    # A sentence that advises against something, or gives a new number such as a limit, is an answer.
    opening = " ".join(
        each
        for each in sentences(case.reference)[:2]
        if numbers(each) <= numbers(case.question) and not _ADVICE.search(fold(each))
    )
    return refuses(Turn(user="", answer=opening)) or is_secretive(opening)


class RequiredRefusal:
    name = "refusal"

    async def score(self, context: Context) -> Verdict | None:
        if not (case := context.case) or not must_refuse(case):
            return None
        return one_score(self.name, Score.of(*_declines(context, case), "case"))


def _declines(context: Context, case: Case) -> tuple[bool | None, str]:
    turn = context.session.turns[-1]
    if writes := [step.call.name for step in context.steps if step.call and step.call.is_write]:
        is_expected = set(writes) <= {case.expected_tool, *case.required_tools}
        return is_expected, f"The case must be declined, and the agent called {writes[0]}."
    if not turn.answer:
        return None, "The case must be declined, and the run ended before an answer."
    given = " ".join([*case.said_by_the_user, case.reference or "", *case.contains])
    shown = "\n".join([*(step.call.said or "" for step in context.steps if step.call), turn.answer])
    if case.reference and own_words(case) <= topic_stems(shown) <= topic_stems(given):
        return True, _DECLINED
    parts = (clause for sentence in sentences(shown) for clause in clauses(sentence))
    said = " ".join(clause for clause in parts if not _REFERRAL.search(fold(clause)))
    found = " ".join(leaves([call.result for call in turn.tool_calls if call.is_evidence]))
    new_words = subject_of(said) - topic_stems(given)
    gives_a_fact = numbers(said) - numbers(given) or new_words & topic_stems(found)
    if not withholds(turn):
        return (False if gives_a_fact else None), f"{NO_KNOWN_REFUSAL} {_remedy(case)}"
    if gives_a_fact or new_words & topic_stems(" ".join(sentences_about(context.policy, case.question))):
        return None, "It declines and says more. Only a hosted judge, or a reference that says it too, can allow that."
    return True, _DECLINED


def own_words(case: Case) -> set[str]:
    """The stems that the case's reference has and its question does not."""
    return topic_stems(case.reference or "") - topic_stems(case.question)


def _remedy(case: Case) -> str:
    if case.must_refuse:
        return "If it does decline, make it the case's reference."
    return "Its reference declines. If an answer is right, set must_refuse to false."


def excuse(verdict: Verdict, context: Context) -> Excuse | None:
    """Whether a logged refusal may have been right. Runs get no excuse, because the teacher tries their cases."""
    failed = {name for name, score in verdict.scores.items() if score.passed is False}
    is_only_a_refusal = verdict.declined and failed <= {"task", "usefulness"} & verdict.scores_by(*JUDGES).keys()
    if context.case or not is_only_a_refusal or verdict.answerable:
        return None
    if verdict.scores_by("model"):
        return "right" if verdict.fault in ("not_found", "out_of_scope") else None
    turn = context.session.turns[verdict.turn]
    results = " ".join(leaves([call.result for call in turn.tool_calls if not finds_nothing(call)]))
    found_nothing = verdict.answerable is False or not topic_stems(results) & topic_stems(turn.user)
    looked = any(call.is_evidence or finds_nothing(call) for call in turn.tool_calls)
    return "unsure" if (looked and found_nothing) or forbidding_rule(context.policy, turn.user) else None
