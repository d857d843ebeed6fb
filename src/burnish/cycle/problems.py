"""The problems in scored sessions, largest first, each with the sentence at fault if an experiment has found it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from pydantic import Field

from burnish.cases.case import Case
from burnish.core.candidate import MAIN, title
from burnish.core.commands import NextStep
from burnish.core.records import Record, is_empty
from burnish.core.session import Session
from burnish.core.text import leaves, numbers
from burnish.cycle.findings import said_by_the_user
from burnish.optimize.audit import Suspect
from burnish.optimize.diagnosis import Cure, Diagnosis, Kind, Lead
from burnish.optimize.symptoms import kind_of, likeness, words_of
from burnish.privacy.titles import names_someone
from burnish.scoring.faults import error_title, failed_calls, fault_title
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Verdict

_FINDINGS = {
    "tools_contradict_it": "The prompt has a rule that the tools contradict",
    "policy_contradicts_it": "The prompt has a rule that your policy contradicts",
    "blanket_fallback": "The prompt has the agent give up on whatever it does not list",
}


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
    """One that an experiment has blamed, or that the tools or the policy contradict."""
    part: str | None = None
    """Where that sentence is, unless that is the main instruction."""
    conflicts_with: str | None = None
    fixed_share: float | None = None
    """Of the failures that were run again with the edits. None if no experiment confirmed them."""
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
    """Of the prompt that was examined."""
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
    errors: dict[tuple[str, str], list[str]] = defaultdict(list)
    for session, verdict in judged:
        if verdict.passed is False and session.turns and (name := fault_title(session, verdict)):
            faults[name].append((session, verdict))
        for call in failed_calls(session):
            errors[error_title(call), call.name].append(session.session_id)
    found = [
        Problem(title=name, **_counted(dict.fromkeys(ids)), failing_tool=tool, failed_calls=len(ids))
        for (name, tool), ids in errors.items()
    ]
    for name, own in faults.items():
        ((rule, times),) = Counter(verdict.rule for _, verdict in own).most_common(1)
        ids = _counted(session.session_id for session, _ in own)
        found.append(Problem(title=name, **ids, broken_rule=rule if 2 * times > len(own) else None))
    return _largest_first(found)


def beside_explained(explained: Sequence[Problem], judged: Sequence[tuple[Session, Verdict]]) -> list[Problem]:
    """The explained problems as far as these sessions have them, and the other sessions grouped by fault."""
    present = {session.session_id for session, _ in judged}
    counted = (each.model_copy(update=_counted(filter(present.__contains__, each.session_ids))) for each in explained)
    explained = [problem for problem in counted if problem.sessions]
    taken = {session_id for problem in explained for session_id in problem.session_ids}
    return _largest_first(
        [*explained, *problems_by_fault([each for each in judged if each[0].session_id not in taken])]
    )


def problems_of(diagnosis: Diagnosis, judged: Sequence[tuple[Session, Verdict]], prompt: str) -> list[Problem]:
    """A diagnosis examines only a few development failures. Each other failure counts with those it is most like."""
    failed = [(session, verdict) for session, verdict in judged if verdict.passed is False and session.turns]
    failures = [_failure(session, verdict) for session, verdict in failed]
    leads = [*diagnosis.cures, *diagnosis.leads]
    lead_of = {case_id: number for number, lead in reversed(list(enumerate(leads))) for case_id in lead.case_ids}
    examined = {tuple(trial.case.said_by_the_user): lead_of.get(trial.case.id) for trial in diagnosis.reruns}
    known = [(each, examined[each.said]) for each in failures if each.said in examined]
    by_lead: dict[int, list[_Failure]] = defaultdict(list)
    unexplained = []
    for failure, pair in zip(failures, failed, strict=True):
        number = examined[failure.said] if failure.said in examined else _nearest(failure, known)
        if number is None:
            unexplained.append(pair)
        else:
            by_lead[number].append(failure)
    struck = {suspect.sentence: suspect for suspect in diagnosis.suspects if suspect.is_struck}
    found = [_explained(leads[number], own, struck, prompt) for number, own in sorted(by_lead.items())]
    blamed = {edit.old for problem in found if problem.sentence for edit in problem.edits}
    found += [_contradicted(suspect, judged) for sentence, suspect in struck.items() if sentence not in blamed]
    return _largest_first([*found, *problems_by_fault(unexplained)])


def _largest_first(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: -problem.sessions)


@dataclass(frozen=True)
class _Failure:
    trial: Trial

    @property
    def id(self) -> str:
        return self.trial.session.session_id

    @cached_property
    def said(self) -> tuple[str, ...]:
        return said_by_the_user(self.trial.session)

    @cached_property
    def kind(self) -> tuple[object, ...]:
        return kind_of(self.trial)

    @cached_property
    def words(self) -> set[str]:
        return words_of(self.trial)


def _failure(session: Session, verdict: Verdict) -> _Failure:
    *history, turn = turns = session.turns[: verdict.turn + 1]
    case = Case(id=session.session_id or "?", question=turn.user.strip() or "?", history=history)
    return _Failure(Trial(case=case, session=session.model_copy(update={"turns": turns}), verdict=verdict))


def _nearest(failure: _Failure, known: Sequence[tuple[_Failure, int | None]]) -> int | None:
    alike: dict[int | None, list[float]] = defaultdict(list)
    for other, number in known:
        if other.kind == failure.kind:
            alike[number].append(likeness(other.words, failure.words))
    return max(alike, key=lambda number: fmean(alike[number]), default=None)


def _explained(lead: Lead, own: Sequence[_Failure], struck: dict[str, Suspect], prompt: str) -> Problem:
    is_confirmed = isinstance(lead, Cure)
    blamed = next((change for change in lead.blamed if is_confirmed or change.text in struck), None)
    is_contradicted = blamed and blamed.text in struck and struck[blamed.text].finding == "tools_contradict_it"
    return Problem(
        title=_title(lead, own, prompt),
        **_counted(each.id for each in own),
        kind="contradicted_by_tools" if is_contradicted else lead.kind if is_confirmed else None,
        sentence=blamed and blamed.text,
        part=title(blamed.part) if blamed and blamed.part != MAIN else None,
        conflicts_with=lead.conflicts_with if is_confirmed else None,
        fixed_share=lead.fixed_share if isinstance(lead, Cure) else None,
        edits=[
            Edit(part=title(each.part), old=None if each.start is None else each.text, new=each.written or None)
            for each in (lead.changes if is_confirmed or blamed else ())
        ],
    )


def _title(lead: Lead, own: Sequence[_Failure], prompt: str) -> str:
    """The writer's title, unless there is none or it names someone."""
    turns = [turn for each in own for turn in each.trial.session.turns]
    messages = (text for turn in turns for text in (turn.user, turn.answer or ""))
    if lead.title and not names_someone(lead.title, messages, prompt):
        return lead.title
    return problems_by_fault([(each.trial.session, each.trial.verdict) for each in own])[0].title


def _contradicted(suspect: Suspect, judged: Sequence[tuple[Session, Verdict]]) -> Problem:
    """Counts the sessions in which the agent gave the sentence's figure and no tool did, even if they passed."""
    figures = numbers(suspect.sentence)

    def repeats_it(session: Session) -> bool:
        results = list(leaves([call.result for call in session.tool_calls if call.is_evidence]))
        said = numbers(" ".join(turn.answer or "" for turn in session.turns))
        return bool(results and figures & said - numbers(" ".join(results)))

    return Problem(
        title=_FINDINGS[suspect.finding],
        **_counted(session.session_id for session, _ in judged if figures and repeats_it(session)),
        kind="contradicted_by_tools" if suspect.finding == "tools_contradict_it" else "wrong_rule",
        sentence=suspect.sentence,
    )


def _counted(session_ids: Iterable[str]) -> dict[str, Any]:
    found = list(session_ids)
    return {"sessions": len(found), "session_ids": found}
