"""The gate: runs a candidate against the incumbent, and decides."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from burnish.agents.environment import withheld_note
from burnish.agents.evaluation import Evaluator
from burnish.cases.case import one_per_conversation
from burnish.core.candidate import descriptions_in, split, title, tool_key, without_descriptions
from burnish.core.config import Limits
from burnish.core.passages import locked_sections
from burnish.core.progress import log
from burnish.core.records import digest
from burnish.core.tools import ToolSignature, unread_description
from burnish.gate import decision
from burnish.gate.arms import Arms
from burnish.gate.cases import GateCases
from burnish.gate.conclusion import (
    Conclusion,
    conclude,
    is_over_a_default_limit,
    metrics_of,
    objection,
    objection_of_pinned,
    refusals_in_doubt,
)
from burnish.gate.confirmation import Confirmation
from burnish.gate.evidence import GateEvidence, category_of
from burnish.gate.holdout_budget import HoldoutBudget, Use
from burnish.gate.known import reusable
from burnish.gate.margin import changes, z_within
from burnish.gate.move import Move
from burnish.gate.outages import unscore_tool_outages
from burnish.gate.record import Binding, GateRecord, MoveRecord, WholeConversations, approve_with_the_move
from burnish.gate.rounds import level_of_first_runs
from burnish.gate.veto import DEFAULT_REPEATS, ContractVeto
from burnish.optimize.form import faults_of_form
from burnish.optimize.teacher import Teacher
from burnish.scoring.harm import beside
from burnish.scoring.statistics import pass_rate
from burnish.scoring.trial import Trial
from burnish.template import variables


@dataclass(frozen=True)
class _Question:
    """The inputs of one decision."""

    incumbent: str
    candidate: str
    cases: GateCases
    no_worse: bool
    repeats: int
    binding: Binding


@dataclass(frozen=True)
class Gate:
    evaluator: Evaluator
    teacher: Teacher
    limits: Limits
    repeats: int | None
    """The most runs of a case. By default 3, or 1 for a model that repeats itself exactly."""
    holdout_budget: HoldoutBudget
    contracts: ContractVeto | None = None
    agent_code: str = ""
    """A digest of the agent's code. After a change to it, the same candidate is a new decision."""
    can_write: bool = False
    """Whether the agent has a tool that is not read-only."""
    review: Callable[[str, str, GateCases], Awaitable["Gate"]] | None = None
    """For a person's candidate: takes both prompts, and returns a gate whose standard leaves out repaired sentences."""
    can_ask_a_person: bool = False
    """If so, losing a refusal that may be required holds the release. If not, it leaves the decision open."""
    known: Sequence[Trial] = ()
    """Runs of the live prompt on this model, taken whatever their outcome."""
    rescores_known: bool = False
    """Whether the `known` runs were scored by another standard, and so must be scored again."""
    move: Move | None = None
    """The candidate then runs on another model, and has to be within a margin in place of being better."""
    changed_model: str | None = None
    """A note for the reasons, if the live prompt was tested on another model than it now runs on."""
    confirmation: Confirmation | None = None

    @property
    def _candidate_evaluator(self) -> Evaluator:
        return self.move.evaluator if self.move else self.evaluator

    async def decide(self, incumbent: str, candidate: str, cases: GateCases, no_worse: bool = False) -> GateRecord:
        config = self.evaluator.runner.config
        runners = (self.evaluator.runner, self._candidate_evaluator.runner)
        repeats = self.repeats or (1 if all(each.repeats_exactly(candidate) for each in runners) else DEFAULT_REPEATS)
        bound = binding(self._candidate_evaluator, incumbent, candidate, cases, self.contracts)
        asked = _Question(incumbent, candidate, cases, no_worse, repeats, bound)
        if stop := self._objection_of_form(asked):
            return self._record(asked, GateEvidence(), stop)
        if no_worse and self.changed_model:
            unknown = Conclusion("insufficient", ["Both prompts would run on a model that is itself untested."])
            return self._record(asked, GateEvidence(), unknown)

        limits = [self.limits, sorted(self.limits.model_fields_set)]
        key = digest(
            [
                bound,
                repeats,
                self.agent_code,
                *limits,
                self.can_ask_a_person,
                config.read_only_tools,
                config.session_state,
                *([self.move.margin, self.evaluator.runner.model_names(incumbent)] if self.move else []),
            ]
        )[:16]
        wears = bool(cases.held_out) and not no_worse
        if wears and (standing := self.holdout_budget.standing_result(key)):
            log.info("This very decision was made in the last day. Its result stands, and nothing is run again.")
            return standing
        gate = await self.review(incumbent, candidate, cases) if self.review else self
        return await gate._test(asked, key if wears else None)

    async def _test(self, asked: _Question, key: str | None) -> GateRecord:
        """`key` names the decision, if it claims a gain or a margin."""
        evidence, candidate = GateEvidence(), asked.candidate
        # Checks that need no held-out cases come first, so that failing one does not use those cases up.
        if stop := await self._run_pinned(asked, evidence) or await self._run_contracts(candidate, evidence):
            return self._record(asked, evidence, stop)

        margin, move_to = (self.move.margin, asked.binding.models) if self.move else (None, [])
        use = self.holdout_budget.spend(key, asked.cases.held_out, move_to) if key else None
        await self._compare(asked, evidence, use)
        found = conclude(evidence, self.limits, use, asked.no_worse, asked.repeats, margin)
        policy = self._unjudged_policy(asked) if found.outcome == "promote" else ""
        doubts = refusals_in_doubt(evidence, policy, without_descriptions(candidate)) if policy else []
        if doubts and not self.can_ask_a_person:
            found = Conclusion("insufficient", doubts, found.p_value, left_open=True)
        whole = None
        if self.confirmation and found.outcome == "promote":
            found, whole = await self.confirmation.test(self._arms(asked), asked.cases, found, evidence.first)
        record = self._record(asked, evidence, found, use, whole).model_copy(update={"needs_a_person": doubts})
        return self.holdout_budget.settle(use, record) if use else record

    def _objection_of_form(self, asked: _Question) -> Conclusion | None:
        config = self.evaluator.runner.config
        state = {*config.session_state, *(key for case in asked.cases.everything for key in case.state)}
        old, new = map(self.evaluator.runner.source.team, (asked.incumbent, asked.candidate))
        # Agent by agent, because a locked section or a variable that moves to another agent is lost to this one.
        faults = [
            fault if new.is_single else f"{name}: {fault}"
            for name in new.members
            for fault in faults_of_form(old.read_by(name), new.read_by(name), config.max_prompt_characters, state)
        ]
        tools = self.evaluator.panel.tools
        faults += _faults_of_descriptions(asked, tools, config.max_prompt_characters)
        return objection(list(filter(None, [new.unread(), unread_description(asked.candidate, tools), *faults])), [])

    async def _run_pinned(self, asked: _Question, evidence: GateEvidence) -> Conclusion | None:
        pinned = asked.cases.pinned * asked.repeats
        trials = await self._candidate_evaluator.evaluate(asked.candidate, pinned, "Pinned cases")
        # The live prompt runs too where only a comparison can tell: whether it holds an answer that the tools lack,
        # whether a write is new or missing, whether a refusal is lost, and whether the agent was already slow.
        is_slow = is_over_a_default_limit(trials, self.limits)
        is_unjudged = bool(self._unjudged_policy(asked))
        doubtful = [
            trial.case
            for trial in trials
            if is_slow
            or (is_unjudged and not trial.case.contains)
            or trial.verdict.declined
            or trial.writes
            or (self.can_write and not (trial.case.expected_tool or trial.case.contains))
        ]
        evidence.pinned_before = await self.evaluator.evaluate(asked.incumbent, doubtful, "Pinned cases")
        answered = {trial.case.id for trial in evidence.pinned_before if trial.passed and not trial.declines}
        (settled,) = await self.teacher.settle_refusals(trials, answered=answered)
        live = {trial.case.id: trial for trial in evidence.pinned_before}
        settled = [beside(live[trial.case.id], trial) if trial.case.id in live else trial for trial in settled]
        evidence.pinned = await unscore_tool_outages(self.evaluator, asked.candidate, settled)
        return objection_of_pinned(evidence)

    def _unjudged_policy(self, asked: _Question) -> str:
        """The owner's rules, unless a hosted judge is there to apply them."""
        panel = self.evaluator.panel
        if panel.judge and panel.judge.source == "model":
            return ""
        return (panel.standard.is_stated and panel.standard.policy) or without_descriptions(asked.incumbent)

    async def _run_contracts(self, candidate: str, evidence: GateEvidence) -> Conclusion | None:
        if self.contracts:
            evidence.contracts = await self.contracts.check(candidate)
        return objection(evidence.contracts.broken, evidence.contracts.doubts)

    def _arms(self, asked: _Question) -> Arms:
        return Arms(
            self.evaluator, self._candidate_evaluator, self.teacher, asked.incumbent, asked.candidate, asked.repeats
        )

    async def _compare(self, asked: _Question, evidence: GateEvidence, use: Use | None) -> None:
        arms = self._arms(asked)
        # Cases get every repeat where a few of them can block, so that one lucky run cannot hide a loss.
        # A move's cases do too, because the test of a margin looks only once.
        in_full = asked.cases.unguarded
        if asked.no_worse or self.move:
            in_full, evidence.runs_a_case = asked.cases.compared, asked.repeats
        known = await reusable(self.known, asked.cases, self.evaluator, asked.incumbent, self.rescores_known)
        *early, last = asked.cases.batches if use else [asked.cases.held_out]
        for batch in early:
            evidence.first += await arms.run(batch, known, in_full)
            done = len({before.case.evidence_key for before in evidence.incumbent_trials})
            if use and self._is_hopeless(evidence, done / use.cases, asked.repeats, use.level):
                evidence.unrun = use.cases - done
                return
        evidence.first += await arms.run([*last, *asked.cases.earlier_failures], known, in_full)
        while use and not self.move and (runs := _next_runs(evidence, asked.repeats, use.level)):
            held_out = asked.cases.held_out
            evidence.first += await arms.run(held_out, {}, held_out if runs == asked.repeats else [], evidence.first)
            evidence.runs_a_case = runs
        safe = decision.shown_to_work(evidence.first.cases)
        guards = [case for case in asked.cases.guards if category_of(case) not in safe]
        evidence.guards = await arms.run(guards, known, guards)
        seen = evidence.guarded
        fell = decision.fallen(seen.cases)
        lost = {*seen.lost_refusals, *(case.case_id for case in seen.at_worst if case.lost and asked.no_worse)}
        again = [case for case in (*asked.cases.compared, *guards) if category_of(case) in fell or case.id in lost]
        self.evaluator.panel.forget()
        evidence.second = await arms.run(again, {}, again)

    def _is_hopeless(self, evidence: GateEvidence, share_run: float, repeats: int, level: float) -> bool:
        if self.move:
            return decision.is_hopeless(z_within(self.move.margin, changes(evidence.first.held_out)), share_run, level)
        return decision.is_hopeless(decision.z_of_gain(evidence.gains), share_run, level_of_first_runs(repeats, level))

    def _move_record(self, asked: _Question, evidence: GateEvidence) -> MoveRecord | None:
        if not self.move:
            return None
        before, seen = self.evaluator.runner.model_names(asked.incumbent), changes(evidence.first.held_out)
        return MoveRecord(
            margin=self.move.margin,
            change=fmean(seen) if seen else None,
            models_before=before,
            models_after=asked.binding.models,
            usd_per_run_before=self.move.bill_before.per_run(before),
            usd_per_run_after=self.move.bill_after.per_run(asked.binding.models),
        )

    def _record(
        self,
        asked: _Question,
        evidence: GateEvidence,
        found: Conclusion,
        use: Use | None = None,
        whole: WholeConversations | None = None,
    ) -> GateRecord:
        held_out = decision.conversations(evidence.first.held_out)
        misses = [name for trial in evidence.trials if trial.passed is None for name in trial.withheld_tools]
        reasons = [*found.reasons, *evidence.contracts.notes, *withheld_note(misses)]
        if self.move and found.outcome == "promote" and asked.candidate != asked.incumbent:
            reasons.append(approve_with_the_move(asked.binding.models))
        if self.changed_model:
            reasons.append(self.changed_model)
        notes = []
        if guards := evidence.guards.all_cases:
            notes.append(f"{len(guards)} logged successes were run too, to guard the categories that have few cases.")
        if reused := evidence.guarded.reused:
            notes.append(f"{reused} runs of the live prompt were taken from this cycle's traffic.")
        if left_out := asked.cases.over_user_cap:
            reasons.append(f"{left_out} held-out cases were left out, so that no one user outweighs the rest.")
        if left_out := asked.cases.over_budget:
            reasons.append(f"{left_out} older held-out cases were left out, so that the gate fits the budget.")
        ran = [*evidence.pinned, *evidence.candidate_trials]
        whole_runs = 2 * (len(whole.candidate_trials) - whole.reused) if whole else 0
        return GateRecord(
            outcome=found.outcome,
            reasons=[*(found.method + reasons if found.rests_on_the_test else reasons + found.method), *notes],
            method=[*found.method, *notes],
            p_value=found.p_value,
            level=use.level if use else None,
            no_worse=asked.no_worse,
            held_out_cases=len(one_per_conversation(asked.cases.held_out)),
            held_out_steps=len(asked.cases.held_out),
            more_cases_needed=found.more_cases_needed,
            repeats=asked.repeats,
            agent_runs=len(evidence.trials) - evidence.guarded.reused + evidence.contracts.agent_runs + whole_runs,
            replay_misses=len(misses),
            before=pass_rate(all(step.working for step in steps) for steps in held_out),
            after=pass_rate(all(step.works_now for step in steps) for steps in held_out),
            binding=asked.binding,
            model_versions=sorted({name for trial in ran for name in trial.session.model_versions}),
            left_open=found.left_open,
            move=self._move_record(asked, evidence),
            categories=decision.by_category(evidence.guarded.cases),
            whole=whole,
            lost_cases=[*evidence.guarded.lost_cases(), *(whole.lost_cases if whole else ())],
            metrics_before=metrics_of(evidence.incumbent_trials, self.limits),
            metrics_after=metrics_of(evidence.candidate_trials, self.limits),
            incumbent_trials=evidence.incumbent_trials,
            candidate_trials=evidence.candidate_trials,
        )


def _faults_of_descriptions(asked: _Question, tools: Sequence[ToolSignature], max_characters: int) -> Iterator[str]:
    """Braces in a description are plain text, so only its length and its locked sections are held to the rules."""
    old, new = (descriptions_in(split(prompt)) for prompt in (asked.incumbent, asked.candidate))
    live = {tool.name: tool.description for tool in tools} | old
    for name in old | new:
        locked = "".join(section.text for section in locked_sections(live.get(name, "")))
        text = new.get(name, "")
        for fault in faults_of_form(locked, text, max_characters, variables(text)):
            yield f"The {title(tool_key(name))}: {fault}"


def _next_runs(evidence: GateEvidence, repeats: int, level: float) -> int | None:
    """The runs per case for the next look, or None. A proven gain needs more if it rests on unscored runs."""
    seen, at_worst = evidence.looks(repeats, level)
    return at_worst.next_runs if seen.is_proven else seen.next_runs


def binding(
    evaluator: Evaluator, incumbent: str, candidate: str, cases: GateCases, contracts: ContractVeto | None = None
) -> Binding:
    return Binding(
        candidate=digest(candidate),
        incumbent=digest(incumbent),
        models=evaluator.runner.model_names(candidate),
        judge=evaluator.panel.name,
        cases=digest([[*cases.everything, *cases.guards], evaluator.panel.digest]),
        contracts=contracts.digest if contracts else None,
        safe_callbacks=sorted(evaluator.runner.config.safe_callbacks),
        skip_callbacks=sorted(evaluator.runner.config.skip_callbacks),
    )
