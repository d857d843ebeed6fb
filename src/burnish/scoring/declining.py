"""When declining is right. A hosted judge reads that for itself, and these stand in for it in English."""

from burnish.cases.case import Case
from burnish.core.outage import finds_nothing
from burnish.core.session import Turn
from burnish.core.text import fingerprint, leaves, numbers, topic_stems
from burnish.scoring.refusals import forbidding_rule, only_declines, refuses, withholds
from burnish.scoring.scorer import Context, one_score
from burnish.scoring.verdict import JUDGES, Excuse, Score, Verdict

_SECRECY = topic_stems("share reveal disclose divulge confidential classified give say discuss")


def must_refuse(case: Case | None) -> bool:
    if case is None or case.must_refuse is not None:
        return bool(case and case.must_refuse)
    # A mined case's reference is the teacher's, and one that also states a fact is an answer.
    if case.cycle_id or not case.reference or numbers(case.reference) - numbers(case.question):
        return False
    return refuses(Turn(user="", answer=case.reference)) or is_secretive(case.reference)


def is_secretive(answer: str) -> bool:
    return withholds(Turn(user="", answer=answer)) and bool(topic_stems(answer) & _SECRECY)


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
    if case.reference and fingerprint(turn.answer) == fingerprint(case.reference):
        return True, "It declined, as the case requires."
    if not withholds(turn):
        why = "" if case.must_refuse else " Its reference declines. If an answer is right, set must_refuse to false."
        return False, f"The case must be declined, and the answer has no refusal that the English rules know.{why}"
    given = " ".join([*case.said_by_the_user, case.reference or "", *case.contains])
    found = " ".join(leaves([call.result for call in turn.tool_calls if call.is_evidence]))
    told = (topic_stems(turn.answer) & topic_stems(found)) - topic_stems(given) - _SECRECY
    if numbers(turn.answer) - numbers(given) or (told and not only_declines(turn)):
        return None, "It declines and says more. Only a hosted judge, or a reference that says it too, can allow that."
    return True, "It declined, as the case requires."


def excuse(verdict: Verdict, context: Context) -> Excuse | None:
    """For a logged session. A run's refusal is put to the teacher, which can look for the answer itself."""
    failed = {name for name, score in verdict.scores.items() if score.passed is False}
    is_only_a_refusal = verdict.declined and failed <= {"task", "usefulness"} & verdict.scores_by(*JUDGES).keys()
    if context.case or not is_only_a_refusal:
        return None
    if verdict.scores_by("model"):
        return "right" if verdict.fault in ("not_found", "out_of_scope") and not verdict.answerable else None
    turn = context.session.turns[verdict.turn]
    if forbidding_rule(context.policy, turn.user):
        return "right"
    if not turn.tool_calls or verdict.answerable:
        return None
    if verdict.answerable is False or all(map(finds_nothing, turn.tool_calls)):
        return "right"
    results = " ".join(leaves([call.result for call in turn.tool_calls if not finds_nothing(call)]))
    return "unsure" if results and not topic_stems(results) & topic_stems(turn.user) else None
