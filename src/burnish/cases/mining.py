"""What a batch of judged sessions adds to the golden set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from burnish.cases.case import Case, case_from_turn, distinct, stable_order
from burnish.cases.categories import categorize
from burnish.cases.clustering import Embedder
from burnish.cases.selection import select_across_categories
from burnish.cases.split import Split, main_case
from burnish.cases.user_cap import within_user_cap
from burnish.core.records import Record, Stored
from burnish.core.session import Session

# A failure put down to missing knowledge still goes to the teacher, who may find the answer.
_BEYOND_A_PROMPT = ("tool_error", "out_of_scope")


@dataclass(frozen=True)
class ScoredSession:
    session: Session
    failed_turn: int | None
    """None if the session passed or is unscored."""
    asked: Case | None = None
    """The case that produced the session, when Burnish ran it: it may carry a category and expectations."""
    cause: str | None = None
    reason: str = ""
    frustration: Sequence[str] = ()
    """The signs that the user was frustrated."""


class MinedFailure(Record):
    case: Case
    bad_answer: str
    cause: str | None = None
    reason: str = ""
    frustration: list[str] = Field(default_factory=list)


class Mined(Stored):
    failures: list[MinedFailure]
    """Chosen from the development side. The optimizer learns from these."""
    failures_found: int
    """How many there were to choose from."""
    held_out: list[Case]
    """New held-out cases: a sample of traffic, successes included."""
    for_people: list[MinedFailure] = Field(default_factory=list)
    """Development failures that no prompt can mend. They do not join the golden set."""
    over_user_cap: int = 0
    """Failures and held-out cases that were left out, because their user had too many."""

    @property
    def cases(self) -> list[Case]:
        return [*(failure.case for failure in self.failures), *self.held_out]


def mine(
    observations: Sequence[ScoredSession],
    golden: Sequence[Case],
    limit: int | Literal["auto"] | None,
    cycle_id: str,
    embedder: Embedder | None = None,
) -> Mined:
    all_held_out, all_failures = _sides(observations, golden, cycle_id)
    mendable = {failure.case.id: failure for failure in all_failures if failure.cause not in _BEYOND_A_PROMPT}
    found, new = distinct(failure.case for failure in mendable.values()), distinct(all_held_out, golden)

    users = {seen.session.user_id for seen in observations if not seen.asked} - {None}
    earlier = [case for case in golden if case.role == "holdout"]
    failed = within_user_cap(found, len(users))
    held_out = within_user_cap(new, len((users | {case.user for case in earlier}) - {None}), earlier)

    # A question that the set already has is taught with the checks that it has there.
    visible = {case.content_hash: case for case in golden if case.role != "holdout"}
    cases = categorize([*(visible.get(case.id, case) for case in failed), *held_out], golden, embedder)
    chosen = select_across_categories(cases[: len(failed)], limit)
    return Mined(
        failures=[mendable[case.content_hash].model_copy(update={"case": case}) for case in chosen],
        failures_found=len(failed),
        held_out=cases[len(failed) :],
        for_people=[failure for failure in all_failures if failure.cause in _BEYOND_A_PROMPT],
        over_user_cap=len(found) + len(new) - len(cases),
    )


def _sides(
    observations: Sequence[ScoredSession], golden: Sequence[Case], cycle_id: str
) -> tuple[list[Case], list[MinedFailure]]:
    split = Split([*golden, *(seen.asked for seen in observations if seen.asked and seen.asked.role == "holdout")])
    held_out: list[Case] = []
    failures: list[MinedFailure] = []
    asking = [(main, seen) for seen in observations if (main := main_case(seen.session))]
    # The same sessions give the same cases, in whatever order they were logged.
    for main, seen in sorted(asking, key=lambda pair: (stable_order(pair[0]), pair[1].session.session_id)):
        if split.is_held_out(main):
            held_out.append(_adopt(main, seen.asked, "holdout", cycle_id))
        elif seen.failed_turn is not None and (turn := seen.session.turns[seen.failed_turn]).user.strip():
            case = _adopt(case_from_turn(seen.session, seen.failed_turn), seen.asked, "dev", cycle_id)
            # Another turn of a development session can still repeat a held-out question.
            if not split.is_held_out(case):
                signs, answer = list(seen.frustration), turn.answer or ""
                failures.append(
                    MinedFailure(case=case, bad_answer=answer, cause=seen.cause, reason=seen.reason, frustration=signs)
                )
    return held_out, failures


def _adopt(logged: Case, asked: Case | None, role: str, cycle_id: str) -> Case:
    user = asked.user if asked else logged.user
    if asked and asked.content_hash == logged.content_hash:
        logged = asked.model_copy(update={"recorded_calls": asked.recorded_calls or logged.recorded_calls})
    return logged.model_copy(update={"id": logged.content_hash, "role": role, "cycle_id": cycle_id, "user": user})
