"""Mines failures and finds their causes, for both a cycle and `burnish explain`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from burnish.agents.evaluation import Evaluator
from burnish.cases.case import Case, redacted
from burnish.cases.golden_set import revise
from burnish.cases.mining import Mined, ScoredSession, mine
from burnish.cases.rerating import rerated
from burnish.core.candidate import Candidate
from burnish.core.passages import sentence_passages
from burnish.core.progress import log
from burnish.core.session import Session
from burnish.core.tools import ToolSignature
from burnish.cycle.findings import said_by_the_user
from burnish.optimize.audit import Auditor, Suspect
from burnish.optimize.changes import Editor
from burnish.optimize.checks import CandidateChecks
from burnish.optimize.diagnosis import Diagnosis, Lead
from burnish.optimize.experiment import AnalystRole, Experiment
from burnish.optimize.lab import Lab
from burnish.optimize.symptoms import symptom
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import Verdict
from burnish.wiring.optimizers import analyst_of
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import auditor_of

# A cycle runs no experiment on a lead with fewer failures. The arena tries its edit, and the gate decides.
_FEWEST_FAILURES_TO_TEST = 3
_MOST_PROBLEMS_EXPLAINED = 6


def mined_from(
    project: Project,
    judged: Sequence[tuple[Session, Verdict]],
    cycle_id: str,
    asked: Sequence[Case] = (),
    is_a_move: bool = False,
) -> Mined:
    """Mines cases from scored sessions. `asked` has the case behind each session, if Burnish ran them."""
    observations = [
        ScoredSession(
            session,
            verdict.failed_turn,
            asked[number] if asked else None,
            verdict.cause,
            verdict.reason,
            verdict.frustration.signals if verdict.frustration else (),
            verdict.step if verdict.passed is False else None,
            verdict.outcome,
            bool(verdict.passed),
        )
        for number, (session, verdict) in enumerate(judged)
    ]
    golden = [redacted(case, project.redactor) for case in project.golden.cases()]
    changed = rerated(observations, [*golden, *project.golden.latest().guards], project.harmless_tools())
    golden, limit = revise(golden, changed), project.config.max_failure_extract
    mined = mine(observations, golden, limit, cycle_id, project.embedder, project.harmless_tools(), not is_a_move)
    if mined.over_user_cap:
        log.info("  %d cases are left out, so that no one user weighs too much.", mined.over_user_cap)
    guarding = {case.evidence_key for case in project.golden.latest().guards}
    successes = [each for each in mined.successes if each.evidence_key not in guarding]
    return mined.model_copy(update={"successes": successes, "rerated": changed})


@dataclass(frozen=True)
class Diagnosing:
    project: Project
    editor: Editor
    judged: Sequence[tuple[Session, Verdict]]
    is_own_traffic: bool = False
    """Whether Burnish itself has just run these sessions, with this prompt."""
    only_explains: bool = False
    """Whether this is for `burnish explain`. Nothing is released then, so a model may read the conversations."""
    new_model: Evaluator | None = None
    """The evaluator on the new model, in a move. `judged` then holds that model's runs."""

    @property
    def tools(self) -> Sequence[ToolSignature]:
        return self.editor.tools

    async def diagnose(self, mined: Mined, cases: Sequence[Case]) -> Diagnosis:
        project, config = self.project, self.project.config
        logged, successes = self.trials(cases, passed=False), self.trials(mined.successes, passed=True)
        suspects = await self._audit(mined, cases, logged)
        if not cases:
            return Diagnosis(suspects=suspects or [])
        struck = [each.sentence for each in suspects or () if each.is_struck]
        lab = Lab((self.new_model or project.evaluator(self.tools)).striking(struck), self.editor)
        if self.is_own_traffic and lab.repeats_exactly:
            lab.known(()).update((trial.case.id, trial) for trial in logged)
        most = _MOST_PROBLEMS_EXPLAINED if self.only_explains else config.optimizer_max_iterations
        reading = self._reading(cases, [*logged, *successes], has_facts=bool(suspects) or project.panel.has_model)
        return await Experiment(lab, most, suspects, reading).diagnose(cases, logged, successes)

    def trials(self, cases: Sequence[Case], passed: bool) -> list[Trial]:
        """Presents the sessions that `cases` were cut from as trials of those cases. No model is called."""
        sources: dict[tuple[str, ...], tuple[Session, Verdict]] = {}
        openings: dict[tuple[str, ...], tuple[Session, Verdict]] = {}
        for session, verdict in self.judged:
            said = said_by_the_user(session)
            openings |= {said[:1]: (session, verdict)} if verdict.passed is passed else {}
            for end in {verdict.turn + 1, len(said)} if verdict.passed is passed else ():
                sources.setdefault(said[:end], (session, verdict))
        texts = [*self.editor.texts.values(), self.project.policy or ""]
        stated = {passage.text for text in texts for passage in sentence_passages(text)}
        harmless, found = self.project.harmless_tools(), []
        for case in cases:
            # A writer sees a trusted case's trial in full, so a user's logged session must not stand in for it.
            source = (openings if case.user_goal else sources).get(tuple(case.said_by_the_user))
            if source and (self.is_own_traffic or not case.is_trusted):
                session, verdict = source
                # The judge may have quoted the rule from the logged prompt. It is kept only if the owner's text has it.
                own = verdict.model_copy(update={"rule": verdict.rule if verdict.rule in stated else None})
                found.append(Trial(case=case, session=_as_run(session, case, harmless), verdict=own))
        return found

    async def _audit(self, mined: Mined, cases: Sequence[Case], logged: Sequence[Trial]) -> list[Suspect] | None:
        auditor = auditor_of(self.project, self.tools)
        if not auditor and self.only_explains and (analyst := analyst_of(self.project)):
            auditor = Auditor(analyst.writer, self.tools, self.project.policy)
        if not auditor:
            return None
        sentences = list(dict.fromkeys(change.text for change in self.editor.removals()))
        # Passing sessions are audited too: obeying a rule that the tools contradict does not fail a session.
        passed = [*mined.successes, *mined.guards]
        calls = [call for failure in mined.failures for call in failure.calls]
        calls += [call for case in passed for call in (*case.earlier_calls, *case.recorded_calls)]
        symptoms = [symptom(trial, None, self.tools) for trial in logged]
        suspects = await auditor.audit(sentences, [*cases, *passed], calls, symptoms)
        for suspect in suspects or ():
            log.info("  The audit suspects %r: %s.", suspect.sentence[:80], suspect.finding.replace("_", " "))
        return suspects

    def _reading(self, cases: Sequence[Case], logged: Sequence[Trial], has_facts: bool) -> AnalystRole | None:
        project, config, editor = self.project, self.project.config, self.editor
        if not (self.only_explains or config.optimizer == "auto") or not (analyst := analyst_of(project)):
            return None
        if self.only_explains:
            return AnalystRole(analyst, (True, True), lambda _: None, fewest_failures=1, is_thorough=True)
        calls = [call for trial in logged for call in trial.session.tool_calls]
        owners = [project.policy, config.judge_rubric]
        seen = [*cases, *(trial.case for trial in logged)]
        checks = CandidateChecks.of(editor, owners, seen, calls, config.max_prompt_characters)

        def rejection(lead: Lead) -> str | None:
            return checks.rejection(Candidate.of(editor.apply(lead.changes)).texts, False, lead.read_logs)

        # The analyst first reads only the checked facts. With no model judge those say little, so that step is kept
        # only when reading the logs would make the release wait for a person.
        starts_blind = not all(case.is_trusted for case in cases) and (has_facts or not config.trust_logs)
        return AnalystRole(analyst, (not starts_blind, True), rejection, _FEWEST_FAILURES_TO_TEST)


def _as_run(session: Session, case: Case, harmless: Collection[str]) -> Session:
    """Cuts the session where a run of the case would end: at its answer, or at its first write."""
    if not case.logged:
        return session
    *before, turn = session.turns[: len(case.history) + 1]
    for position, call in list(enumerate(turn.tool_calls))[len(case.earlier_calls) :]:
        if call.may_write(harmless):
            calls = [*turn.tool_calls[:position], call.model_copy(update={"is_write": True})]
            turn = turn.model_copy(update={"tool_calls": calls, "answer": None})
            break
    return session.model_copy(update={"turns": [*before, turn]})
