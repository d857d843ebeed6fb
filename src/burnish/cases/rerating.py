"""Updating a mined case's outcome when a signal arrives or changes after the case was mined."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from burnish.cases.case import Case
from burnish.cases.mining import ScoredSession
from burnish.cases.split import conversation_key
from burnish.cases.steps import Cutter


def rerated(scored: Sequence[ScoredSession], golden: Sequence[Case], harmless: Collection[str]) -> list[Case]:
    """The mined cases whose logged step has another outcome now, with that outcome."""
    mined: dict[tuple[str | None, str | None], list[Case]] = defaultdict(list)
    for case in golden:
        if case.cycle_id and case.logged:
            mined[case.user, case.conversation].append(case)
    return [
        case
        for seen in scored
        if seen.outcome is not None and not seen.asked
        for case in _changed(seen, mined[seen.session.user_id, conversation_key(seen.session)], harmless)
    ]


def _changed(seen: ScoredSession, cases: Sequence[Case], harmless: Collection[str]) -> Iterator[Case]:
    cutter = Cutter(seen.session, harmless)
    for step in seen.session.steps if cases else ():
        if not cutter.can_cut(step.turn):
            continue
        cut = cutter.case(step, False if step.number == seen.failed_step else cutter.of_every_step(seen.outcome))
        for case in cases:
            assert case.logged and cut.logged
            # A step that was found wrong stays so while its conversation went badly.
            stands = case.logged.passed == cut.logged.passed or case.logged.passed is seen.outcome is False
            if case.logged.is_step_of(cut.logged) and case.content_hash == cut.content_hash and not stands:
                yield case.model_copy(update={"logged": cut.logged})
