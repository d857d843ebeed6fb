"""Finds which step an owner's function scored, by calling it on shortened or altered copies of the session."""

from collections.abc import Collection
from dataclasses import replace

from burnish.core.session import Session, Turn
from burnish.scoring.scorer import Context, Scorer
from burnish.scoring.verdict import Verdict

_SAYS_NOTHING = "Thank you very much for your message, and have a good day."


async def probed(function: Scorer, verdict: Verdict, context: Context, to_learn_from: bool) -> Verdict | None:
    if verdict.passed is False and to_learn_from:
        return verdict.model_copy(update={"step": await _first_wrong_step(function, context)})
    if verdict.passed is False and context.case and context.case.logged:
        return await _without_inherited_fault(function, verdict, context)
    if verdict.passed and (writes := [step.number for step in context.steps if step.call and step.call.is_write]):
        idle = await _ask(function, context, _without(context.session, writes))
        return verdict.model_copy(update={"writes_required": not (idle and idle.passed)})
    if verdict.passed and _talks_where_it_could_write(context):
        *earlier, last = context.session.turns
        idle_turns = [*earlier, last.model_copy(update={"answer": _SAYS_NOTHING})]
        if _fails(await _ask(function, context, context.session.model_copy(update={"turns": idle_turns}))):
            return verdict.model_copy(update={"answer_required_by": [function.name]})
    return verdict


def _talks_where_it_could_write(context: Context) -> bool:
    if not (context.case and context.session.turns[-1].answer):
        return False
    logged = context.case.logged
    return bool(logged.writes) if logged else any(not tool.may_run for tool in context.tools)


async def _first_wrong_step(function: Scorer, context: Context) -> int:
    """Finds the first failing step by bisection. Only steps at which a run could end are tried."""
    ends = [step for step in context.steps if not step.call or context.may_write(step.call)] or context.steps
    low, high = 0, len(ends) - 1
    while low < high:
        middle = (low + high) // 2
        is_wrong = _fails(await _ask(function, context, context.session.up_to(ends[middle])))
        low, high = (low, middle) if is_wrong else (middle + 1, high)
    return ends[low].number


async def _without_inherited_fault(function: Scorer, failure: Verdict, context: Context) -> Verdict | None:
    """Scores the run without the log's earlier writes if those cause the failure, since no prompt could pass it."""
    session, steps = context.session, context.session.steps
    given = steps[: len(steps) - len(context.steps)]
    if not (writes := [step.number for step in given if step.call and context.may_write(step.call)]):
        return failure
    before = session.up_to(given[-1])
    if not _fails(await _ask(function, context, before)) or _fails(
        await _ask(function, context, _without(before, writes))
    ):
        return failure
    case = context.case and context.case.model_copy(
        update={"earlier_calls": [call for call in context.case.earlier_calls if not context.may_write(call)]}
    )
    return await _ask(function, replace(context, case=case), _without(session, writes))


async def _ask(function: Scorer, context: Context, session: Session) -> Verdict | None:
    return await function.score(replace(context, session=session, is_variant=True))


def _fails(verdict: Verdict | None) -> bool:
    return verdict is not None and verdict.passed is False


def _without(session: Session, numbers: Collection[int]) -> Session:
    """The session without the calls at these steps. A turn that loses a call and has no answer gets a stand-in."""
    dropped = {(step.turn, step.position) for step in session.steps if step.number in numbers}

    def rest(index: int, turn: Turn) -> Turn:
        calls = [call for position, call in enumerate(turn.tool_calls) if (index, position) not in dropped]
        return (
            turn
            if len(calls) == len(turn.tool_calls)
            else turn.model_copy(update={"tool_calls": calls, "answer": turn.answer or "…"})
        )

    return session.model_copy(update={"turns": [rest(index, turn) for index, turn in enumerate(session.turns)]})
