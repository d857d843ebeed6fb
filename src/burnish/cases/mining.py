"""What a batch of scored sessions adds to the golden set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from burnish.cases.case import Case, distinct, one_per_conversation, stable_order
from burnish.cases.categories import categorize
from burnish.cases.clustering import Embedder
from burnish.cases.guards import needed_guards
from burnish.cases.selection import select_across_categories
from burnish.cases.split import Split, conversation_key
from burnish.cases.steps import Cutter
from burnish.cases.user_cap import within_user_cap
from burnish.core.outage import reports_an_outage
from burnish.core.records import Record, StoredV2, digest, is_empty
from burnish.core.session import Session, ToolCall, Turn

MOST_SUCCESSES = 40


@dataclass(frozen=True)
class ScoredSession:
    session: Session
    failed_turn: int | None
    """The turn that failed or upset the user, if there is one."""
    asked: Case | None = None
    """The case that produced the session, when Burnish ran it: it may carry a category and expectations."""
    cause: str | None = None
    reason: str = ""
    frustration: Sequence[str] = ()
    """The signs that the user was frustrated."""
    failed_step: int | None = None
    """None if no scorer could place the failure."""
    outcome: bool | None = None
    """What a label or the outcome signal says."""
    passed: bool = False


class MinedFailure(Record):
    case: Case
    bad_answer: str
    cause: str | None = None
    reason: str = ""
    frustration: list[str] = Field(default_factory=list)
    calls: list[ToolCall] = Field(default_factory=list)
    """The tool calls of the turn that failed."""


class Mined(StoredV2):
    failures: list[MinedFailure]
    """Chosen from the development side. The optimizer learns from these."""
    failures_found: int
    """How many development failures there were to choose from."""
    held_out: list[Case]
    """New held-out cases: the telling steps of a sample of traffic, successes included."""
    for_people: list[MinedFailure] = Field(default_factory=list)
    """Development failures in which a tool was down. They do not join the golden set."""
    over_user_cap: int = 0
    """Failures and held-out cases that were left out, because their user had too many."""
    guards: list[Case] = Field(default_factory=list, exclude_if=is_empty)
    successes: list[Case] = Field(default_factory=list, exclude_if=is_empty)
    """Other development steps that went well, which an edit should not spoil. They do not join the golden set."""
    rerated: list[Case] = Field(default_factory=list, exclude_if=is_empty)
    """Cases that the set has, whose logged step has another outcome now."""

    @property
    def cases(self) -> list[Case]:
        return [*(failure.case for failure in self.failures), *self.held_out]


def mine(
    scored: Sequence[ScoredSession],
    golden: Sequence[Case],
    limit: int | Literal["auto"] | None,
    cycle_id: str,
    embedder: Embedder | None = None,
    harmless: Collection[str] = (),
    keeps_guards: bool = True,
) -> Mined:
    """Turns scored sessions into development failures, held-out cases and guards.

    `harmless` names the tools that write nothing. If `keeps_guards` is false, no success is reserved as a guard, so an
    optimizer may see any of them.
    """
    all_held_out, all_failures, successes = _sides(scored, golden, cycle_id, harmless)
    # Only outages are set aside here. The experiment decides whether a prompt can fix any other failure.
    mendable = {failure.case.id: failure for failure in all_failures if not _is_an_outage(failure)}
    found, new = distinct(failure.case for failure in mendable.values()), distinct(all_held_out, golden)
    users = {seen.session.user_id for seen in scored if not seen.asked} - {None}
    earlier = [case for case in golden if case.role == "holdout"]
    failed = within_user_cap(found, len(users))
    held_out = within_user_cap(new, len((users | {case.user for case in earlier}) - {None}), earlier)
    # A question that the set already has is taught with the checks that it has there.
    visible = {case.content_hash: case for case in golden if case.role != "holdout"}
    cases = categorize([*(visible.get(case.id, case) for case in failed), *held_out], golden, embedder)
    unpromising = {case.id for case in failed if mendable[case.id].cause in ("tool_error", "out_of_scope")}
    promising = [case for case in cases[: len(failed)] if case.content_hash not in unpromising]
    rest = [case for case in cases[: len(failed)] if case.content_hash in unpromising]
    chosen = select_across_categories(promising, limit)
    # Failures that a prompt is unlikely to fix only take the room that is left.
    chosen += select_across_categories(rest, max(limit - len(chosen), 0) if isinstance(limit, int) else limit)
    # Successes are categorized last, so that they change no other case's category.
    taken = [*(golden if keeps_guards else earlier), *cases]
    guards = categorize(distinct(successes, taken), [*golden, *cases], embedder)
    needed = needed_guards(guards, [*earlier, *cases[len(failed) :]]) if keeps_guards else []
    guarding = {case.evidence_key for case in needed}
    # A later turn can ask what a held-out conversation is about.
    hidden = {case.split_key for case in [*earlier, *all_held_out]}
    spare = one_per_conversation(
        case for case in guards if case.evidence_key not in guarding and case.question_family not in hidden
    )
    return Mined(
        failures=[mendable[case.content_hash].model_copy(update={"case": case}) for case in chosen],
        failures_found=len(failed),
        held_out=cases[len(failed) :],
        for_people=list(filter(_is_an_outage, all_failures)),
        over_user_cap=len(found) + len(new) - len(cases),
        guards=needed,
        successes=[case.model_copy(update={"role": "dev"}) for case in select_across_categories(spare, MOST_SUCCESSES)],
    )


def _sides(
    scored: Sequence[ScoredSession], golden: Sequence[Case], cycle_id: str, harmless: Collection[str]
) -> tuple[list[Case], list[MinedFailure], list[Case]]:
    """The held-out steps, and the failures and successes of the development side."""
    keyed = [(key, seen) for seen in scored if (key := _key(seen))]
    marked = [seen.asked.model_copy(update={"conversation": key}) for key, seen in keyed if seen.asked]
    split = Split([*golden, *(case for case in marked if case.role == "holdout")])
    keys = [*(key for key, _ in keyed), *(case.split_key for case in golden if case.role == "holdout")]
    hidden = set(filter(split.is_held_out, keys))
    held_out: list[Case] = []
    failures: list[MinedFailure] = []
    successes: list[Case] = []
    # The same sessions give the same cases, in whatever order they were logged.
    for key, seen in sorted(keyed, key=lambda pair: _order(pair[1])):
        cutter = Cutter(seen.session, harmless)
        if key in hidden or (seen.passed and seen.failed_turn is None):
            cases = _whole(seen, is_held_out=key in hidden) or cutter.telling_steps(seen.outcome)
            (held_out if key in hidden else successes).extend(
                _adopted(case, seen, key, "holdout", cycle_id) for case in cases
            )
        elif seen.failed_turn is not None and cutter.can_cut(seen.failed_turn):
            case = _adopted((_whole(seen) or [_wrong_step(cutter, seen)])[0], seen, key, "dev", cycle_id)
            # A later turn can ask what a held-out conversation is about.
            if case.question_family not in hidden or case.question_family == key:
                failures.append(_failure(case, seen, seen.session.turns[seen.failed_turn]))
    # Conversations that go on differently can open with the same step.
    taken = {case.family for case in held_out} | {case.family for case in golden if case.role == "holdout"}
    taken -= {case.family for case in golden if case.role != "holdout"}
    return held_out, [failure for failure in failures if failure.case.family not in taken], successes


def _is_an_outage(failure: MinedFailure) -> bool:
    return failure.cause == "tool_error" and any(map(reports_an_outage, failure.calls))


def _failure(case: Case, seen: ScoredSession, turn: Turn) -> MinedFailure:
    return MinedFailure(
        case=case,
        bad_answer=turn.answer or "",
        cause=seen.cause,
        reason=seen.reason,
        frustration=list(seen.frustration),
        calls=turn.tool_calls,
    )


def _key(seen: ScoredSession) -> str | None:
    if (asked := seen.asked) and asked.user_goal:
        # The key comes from the case, because what a simulated user says differs from run to run.
        return asked.conversation or asked.family
    return (asked and asked.conversation) or conversation_key(seen.session)


def _order(seen: ScoredSession) -> tuple[str, str]:
    asked = "\n".join(turn.user for turn in seen.session.turns)
    files = [each for turn in seen.session.turns for each in turn.attachments]
    return stable_order(Case(question=asked, attachments=files)), "" if seen.asked else digest(seen.session.session_id)


def _whole(seen: ScoredSession, is_held_out: bool = False) -> list[Case]:
    """The case that Burnish ran, if it is to be kept uncut. An empty list means that the session is cut into steps.

    Expectations are about all of a case's turns, so such a case stays whole. A case with a goal is whole for the gate,
    and cut at its wrong step for the search, because a step costs less.
    """
    if not (asked := seen.asked):
        return []
    if asked.user_goal:
        return [asked] if is_held_out or (asked.has_expectations and seen.failed_step is None) else []
    if asked.user_turns and not asked.has_expectations:
        return []
    made = [call for turn in seen.session.turns[len(asked.history) :] for call in turn.tool_calls]
    recorded = asked.recorded_calls or [call for call in made if call.result is not None and not call.withheld]
    return [asked.model_copy(update={"recorded_calls": recorded})]


def _wrong_step(cutter: Cutter, seen: ScoredSession) -> Case:
    if seen.failed_step is not None:
        step = seen.session.steps[seen.failed_step]
    else:
        step = cutter.likeliest_fault(seen.failed_turn)
    is_placed = seen.failed_step is not None or len(seen.session.turns) == 1
    is_upset = bool(seen.frustration) and not step.call
    return cutter.case(step, False if (seen.outcome is False and is_placed) or is_upset else None)


def _adopted(case: Case, seen: ScoredSession, key: str, role: str, cycle_id: str) -> Case:
    changes: dict[str, object] = {"id": case.content_hash, "role": role, "cycle_id": cycle_id, "conversation": key}
    if asked := seen.asked:
        changes |= {"user": asked.user, "generated": asked.is_trusted, "category": asked.category or case.category}
    return case.model_copy(update=changes)
