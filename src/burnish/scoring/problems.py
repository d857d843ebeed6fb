"""A problem: failures that have one cause, or else one kind of fault."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import Field

from burnish.core.commands import NextStep
from burnish.core.records import Record, is_empty
from burnish.core.session import Session
from burnish.scoring.faults import error_title, failed_calls, fault_title
from burnish.scoring.verdict import Verdict

Kind = Literal["wrong_rule", "contradicted_by_tools", "conflict", "missing_rule", "not_the_prompt"]


class Edit(Record):
    part: str
    old: str | None
    new: str | None


class Problem(Record):
    title: str
    sessions: int
    session_ids: list[str]
    kind: Kind | None = None
    """None if its cause was not found."""
    sentence: str | None = None
    """The sentence that an experiment has blamed, or that the tools or the policy contradict."""
    part: str | None = None
    """The section that holds the sentence. None for the main instruction."""
    conflicts_with: str | None = None
    fixed_share: float | None = Field(default=None, ge=0, le=1)
    """The share of rerun failures that passed with the edits. None if no experiment confirmed the edits."""
    edits: list[Edit] = Field(default_factory=list)
    failing_tool: str | None = Field(default=None, exclude_if=is_empty)
    """Set if the problem is that this tool returns errors. Sessions that passed all the same count too."""
    failed_calls: int = Field(default=0, exclude_if=is_empty)
    broken_rule: str | None = Field(default=None, exclude_if=is_empty)
    """The sentence of the policy that a judge found broken in more than half of the sessions."""

    @property
    def has_a_cause(self) -> bool:
        return bool(self.sentence or self.fixed_share)


class Explanation(Record):
    version: int
    """The version of the prompt that was examined."""
    sessions: int
    failed: int
    unscored: int
    problems: list[Problem]
    agent_runs: int
    model_calls: int
    usd: float
    page: str | None = None
    next_step: NextStep | None = None


def problems_by_fault(judged: Sequence[tuple[Session, Verdict]]) -> list[Problem]:
    """Groups sessions by the kind of fault and the tool, with no model. A tool's errors are a problem of their own."""
    faults: dict[str, list[tuple[Session, Verdict]]] = defaultdict(list)
    errors: dict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
    for session, verdict in judged:
        if verdict.passed is False and session.turns and (name := fault_title(session, verdict)):
            faults[name].append((session, verdict))
        for key, times in Counter((error_title(call), call.name) for call in failed_calls(session)).items():
            errors[key].append((session.session_id, times))
    found = [
        Problem(
            title=name, **session_fields(key for key, _ in own), failing_tool=tool, failed_calls=sum(n for _, n in own)
        )
        for (name, tool), own in errors.items()
    ]
    for name, own in faults.items():
        ((rule, times),) = Counter(verdict.rule for _, verdict in own).most_common(1)
        ids = session_fields(session.session_id for session, _ in own)
        found.append(Problem(title=name, **ids, broken_rule=rule if 2 * times > len(own) else None))
    return _largest_first(found)


def beside_explained(explained: Sequence[Problem], judged: Sequence[tuple[Session, Verdict]]) -> list[Problem]:
    """The explained problems as far as these sessions have them, and the other sessions grouped by fault."""
    present = {session.session_id for session, _ in judged}
    explained = [
        problem.model_copy(update=session_fields(ids))
        for problem in explained
        # A sentence that the tools contradict is a problem even if no session shows it.
        if (ids := [key for key in problem.session_ids if key in present]) or not problem.session_ids
    ]
    taken = {session_id for problem in explained for session_id in problem.session_ids}
    titles = {problem.title for problem in explained}
    # With no writer, an explained problem is titled by its fault too.
    others = [
        each.model_copy(update={"title": f"{each.title}, for a reason not found"}) if each.title in titles else each
        for each in problems_by_fault([each for each in judged if each[0].session_id not in taken])
    ]
    return _largest_first([*explained, *others])


def _largest_first(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: -problem.sessions)


def session_fields(session_ids: Iterable[str]) -> dict[str, Any]:
    found = list(session_ids)
    return {"sessions": len(found), "session_ids": found}
