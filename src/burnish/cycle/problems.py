"""Joins a diagnosis to all the failed sessions, to give each problem its sentence and its count."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from burnish.cases.case import Case
from burnish.core.candidate import MAIN, title
from burnish.core.session import Session
from burnish.core.text import leaves, numbers
from burnish.cycle.findings import said_by_the_user
from burnish.optimize.audit import Suspect
from burnish.optimize.diagnosis import Cure, Diagnosis, Lead
from burnish.optimize.symptoms import kind_of, likeness, words_of
from burnish.privacy.titles import names_someone
from burnish.scoring.problems import Edit, Problem, beside_explained, problems_by_fault, session_fields
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Verdict

_FINDINGS = {
    "tools_contradict_it": "The prompt has a rule that the tools contradict",
    "policy_contradicts_it": "The prompt has a rule that your policy contradicts",
    "blanket_fallback": "The prompt has the agent give up on whatever it does not list",
}


def problems_of(diagnosis: Diagnosis, judged: Sequence[tuple[Session, Verdict]], prompt: str) -> list[Problem]:
    """A diagnosis examines only a few development failures. Each other failure counts with those it is most like."""
    failures = [_failure(session, verdict) for session, verdict in judged if verdict.passed is False and session.turns]
    leads = [*diagnosis.cures, *diagnosis.leads]
    lead_of = {case_id: number for number, lead in reversed(list(enumerate(leads))) for case_id in lead.case_ids}
    examined = {tuple(trial.case.said_by_the_user): lead_of.get(trial.case.id) for trial in diagnosis.reruns}
    known = [(each, examined[each.said]) for each in failures if each.said in examined]
    by_lead: dict[int, list[_Failure]] = defaultdict(list)
    for failure in failures:
        number = examined[failure.said] if failure.said in examined else _nearest(failure, known)
        if number is not None:
            by_lead[number].append(failure)
    struck = {suspect.sentence: suspect for suspect in diagnosis.suspects if suspect.is_struck}
    found = [_explained(leads[number], own, struck, prompt) for number, own in sorted(by_lead.items())]
    blamed = {edit.old for problem in found if problem.sentence for edit in problem.edits}
    found += [_contradicted(suspect, judged) for sentence, suspect in struck.items() if sentence not in blamed]
    return beside_explained(found, judged)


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
        **session_fields(each.id for each in own),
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
    by_fault = problems_by_fault([(each.trial.session, each.trial.verdict) for each in own])
    return max(by_fault, key=lambda problem: (problem.sessions, not problem.failing_tool)).title


def _contradicted(suspect: Suspect, judged: Sequence[tuple[Session, Verdict]]) -> Problem:
    """Counts the sessions in which the agent gave the sentence's figure and no tool did, even if they passed."""
    figures = numbers(suspect.sentence)

    def repeats_it(session: Session) -> bool:
        results = list(leaves([call.result for call in session.tool_calls if call.is_evidence]))
        said = numbers(" ".join(turn.answer or "" for turn in session.turns))
        return bool(results and figures & said - numbers(" ".join(results)))

    return Problem(
        title=_FINDINGS[suspect.finding],
        **session_fields(session.session_id for session, _ in judged if figures and repeats_it(session)),
        kind="contradicted_by_tools" if suspect.finding == "tools_contradict_it" else "wrong_rule",
        sentence=suspect.sentence,
    )
