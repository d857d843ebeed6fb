"""The stages from judged sessions to a release.

Each one reads the records of those before it from the journal, so any process can run the next. Once those records
have settled the outcome, the later stages do nothing.
"""

import asyncio
from collections.abc import Collection, Sequence
from typing import Any

from burnish.cases.case import Case, redacted
from burnish.cases.golden_set import revise
from burnish.cases.guards import newest_guards
from burnish.cases.merging import merge
from burnish.cases.mining import Mined, ScoredSession, mine
from burnish.core.candidate import MAIN, split
from burnish.core.passages import sentence_passages
from burnish.core.progress import log
from burnish.core.tools import ToolSignature
from burnish.cycle.estimate import Estimator
from burnish.cycle.findings import clusters, said_by_the_user, with_gaps
from burnish.cycle.gating import Gating
from burnish.cycle.journal import Journal
from burnish.cycle.records import CycleResult, Questions
from burnish.cycle.refresh import refresh, updated
from burnish.cycle.state import CycleState, Ending
from burnish.gate.cases import GateCases
from burnish.gate.record import GateRecord
from burnish.optimize.experiment import Diagnosis, Experiment
from burnish.optimize.intent import uncalled_for
from burnish.optimize.search import Arena, Brief, Search, search
from burnish.optimize.symptoms import Symptom, symptom
from burnish.optimize.teacher import Lessons
from burnish.release.promotion import Promotion
from burnish.scoring.report import QualityReport
from burnish.scoring.trial import Trial
from burnish.wiring.project import Project
from burnish.wiring.scorers import whole


class Stages:
    def __init__(self, project: Project, journal: Journal, tools: list[ToolSignature] | None = None) -> None:
        self._project, self._config, self._journal = project, project.config, journal
        self._state = CycleState(journal, project.config)
        self._start = self._state.start
        self._incumbent = project.registry.get(self._start.version).text
        self._tools = tools
        self._gating: Gating | None = None

    async def mine(self) -> None:
        await self._journal.once("golden", Mined, self._mine)

    async def teach(self) -> None:
        if not self._start.options.eval_only:
            await self._journal.once("refresh", Questions, self._refresh)
        if not self._state.ending_before_the_teacher():
            await self._journal.once("diagnosis", Diagnosis, self._diagnose)
            await self._journal.once("teacher", Lessons, self._teach)

    async def optimize(self) -> None:
        if not self._state.ending_before_the_optimizer():
            await self._journal.once("optimizer", Search, self._optimize)

    async def gate(self) -> None:
        if not self._state.ending_before_the_gate():
            await self._journal.once("gate", GateRecord, self._gate)

    def release(self) -> CycleResult:
        """The only stage that changes the live prompt or the golden set. It is safe to run again."""
        if ending := self._state.ending_before_the_teacher():
            self._project.golden.update(self._state.refreshed, self._journal.author)
            return self._result(ending)
        if ending := self._state.ending_before_the_gate():
            return self._keep_the_incumbent(ending)
        record = self._journal.require("gate", GateRecord)
        if record.outcome != "promote":
            return self._keep_the_incumbent((record.outcome, record.reasons))
        waits = [*self._journal.require("optimizer", Search).needs_a_person, *record.needs_a_person]
        if not (promotion := self._journal.read("release", Promotion)):
            promotion = self._new_gating(()).promote(
                self._state.finalist,
                record,
                self._gate_cases(),
                self._journal.author,
                needs_a_person=bool(waits),
            )
            self._journal.write("release", promotion)
        if promotion.version is None:
            return self._keep_the_incumbent(("blocked", promotion.reasons))
        self._keep_mined_cases()
        log.info("Version %d passed the gate. %s", promotion.version, record.reasons[0])
        reasons = [*record.reasons, *waits, *promotion.reasons, *self._sub_agents_changed()]
        return self._result(
            (promotion.outcome, reasons),
            version_after=promotion.version if promotion.outcome == "promoted" else self._start.version,
            candidate_version=promotion.version,
            diff=self._project.registry.get(promotion.version).diff,
            quality_basis="held_out",
            quality_before=record.before.value,
            interval_before=record.before.interval,
            metrics_before=record.metrics_before,
            quality_after=record.after.value,
            interval_after=record.after.interval,
            metrics_after=record.metrics_after,
        )

    def _sub_agents_changed(self) -> list[str]:
        before, after = split(self._incumbent), split(self._state.finalist)
        if names := ", ".join(name for name in after if name != MAIN and after[name] != before.get(name)):
            return [f"It changes the instruction of {names}. In production that takes burnish.serve's plugin."]
        return []

    def _keep_the_incumbent(self, ending: Ending) -> CycleResult:
        self._keep_mined_cases()
        if self._journal.read("gate", GateRecord):
            self._journal.attach("candidate.txt", self._state.finalist)
        return self._result(ending)

    @property
    def _golden(self) -> list[Case]:
        return revise(self._project.golden.cases(), self._state.refreshed)

    async def tools(self) -> list[ToolSignature]:
        if self._tools is None:
            self._tools = await self._project.ready(self._incumbent)
        return self._tools

    async def gating(self) -> Gating:
        """With the cycle's standard and teacher, which the diagnosis fixes."""
        self._gating = self._gating or self._new_gating(await self.tools())
        return self._gating

    def _new_gating(self, tools: Sequence[ToolSignature]) -> Gating:
        diagnosis = self._state.diagnosis
        evaluator = self._project.evaluator(tools).striking(diagnosis.struck)
        suspects = [*diagnosis.struck, *diagnosis.blamed]
        return Gating(self._project, evaluator, self._incumbent, suspects, self._state.lessons)

    async def _mine(self) -> Mined:
        asked = self._journal.read("traffic", Questions)
        observations = [
            ScoredSession(
                session,
                verdict.failed_turn,
                asked.cases[number] if asked else None,
                verdict.cause,
                verdict.reason,
                verdict.frustration.signals if verdict.frustration else (),
                verdict.step if verdict.passed is False else None,
                verdict.outcome,
                bool(verdict.passed),
            )
            for number, (session, verdict) in enumerate(self._state.judged)
        ]
        golden = [redacted(case, self._project.redactor) for case in self._project.golden.cases()]
        limit, embedder = self._config.max_failure_extract, self._project.embedder
        mined = await asyncio.to_thread(
            mine, observations, golden, limit, self._journal.cycle_id, embedder, self._project.harmless_tools()
        )
        if mined.over_user_cap:
            log.info("  %d cases are left out, so that no one user weighs too much.", mined.over_user_cap)
        return mined

    async def _refresh(self) -> Questions:
        return await refresh(self._project, self._incumbent, self._golden)

    @property
    def _failures(self) -> list[Case]:
        return revise([failure.case for failure in self._state.mined.failures], self._state.refreshed)

    async def _diagnose(self) -> Diagnosis:
        mined, project = self._state.mined, self._project
        log.info(
            "Looking for the cause of %d of %d development failures. %d new cases are held out.",
            *(len(mined.failures), mined.failures_found, len(mined.held_out)),
        )
        if not mined.failures:
            return Diagnosis()
        tools = await self.tools()
        editor, suspects = project.editor(self._incumbent, tools), None
        if auditor := project.auditor(tools):
            sentences = list(dict.fromkeys(change.text for change in editor.removals()))
            calls = [call for failure in mined.failures for call in failure.calls]
            stated = [*sentences, *(passage.text for passage in sentence_passages(project.policy or ""))]
            suspects = await auditor.audit(sentences, self._failures, calls, self._first_symptoms(tools, stated))
        for suspect in suspects or ():
            log.info("  The judge suspects %r: %s.", suspect.sentence[:80], suspect.finding.replace("_", " "))
        evaluator = project.evaluator(tools).striking([each.sentence for each in suspects or () if each.is_struck])
        experiment = Experiment(evaluator, editor, suspects)
        return await experiment.diagnose(self._failures, self._config.optimizer_max_iterations)

    def _first_symptoms(self, tools: Sequence[ToolSignature], sentences: Collection[str]) -> list[Symptom]:
        """Of the sessions that the development failures were cut from."""
        cases = {tuple(case.said_by_the_user): case for case in self._failures}
        found = []
        for logged, verdict in self._state.judged:
            session = logged.model_copy(update={"turns": logged.turns[: verdict.turn + 1]})
            if verdict.passed is False and (case := cases.get(said_by_the_user(session))):
                # A logged session may have been held to the prompt that it came with, which is not the owner's word.
                own = verdict.model_copy(update={"rule": verdict.rule if verdict.rule in sentences else None})
                found.append(symptom(Trial(case=case, session=session, verdict=own), None, tools))
        return found

    async def _teach(self) -> Lessons:
        teacher, diagnosis = (await self.gating()).teacher, self._state.diagnosis
        teacher.take_as_taught(diagnosis.reruns)
        lessons = []
        for lesson, failure in zip(await teacher.teach(self._failures), self._state.mined.failures, strict=True):
            changes: dict[str, object] = {"bad_answer": failure.bad_answer, "frustration": failure.frustration}
            # A teacher that never looked has found no gap, if another prompt wanted a tool that may not run.
            if lesson.case.id in diagnosis.withheld and lesson.outcome == "gap" and not lesson.tool_calls:
                changes |= {"outcome": "withheld", "cause": None}
            lessons.append(lesson.model_copy(update=changes).in_light_of(diagnosis.cured))
        teacher.remember(lessons)
        record = Lessons(lessons=lessons)
        verified, gaps = (len(record.with_outcome(outcome)) for outcome in ("taught", "gap"))
        log.info("  The teacher passes %d; %d are knowledge gaps.", verified, gaps)
        return record

    async def _optimize(self) -> Search:
        log.info("Optimizing.")
        project, config, gating = self._project, self._config, await self.gating()
        editor = project.editor(self._incumbent, await self.tools())
        rounds = config.optimizer_max_iterations
        brief = Brief(editor, self._state.lessons, rounds, self._state.diagnosis, project.policy, config.judge_rubric)
        # A candidate that breaks a contract should lose here, and not at the gate.
        guards = [
            *(case for case in self._golden if case.role != "holdout"),
            *(Case(question=each.prompt) for each in project.contracts),
        ]
        arena = Arena(brief, guards, gating.evaluator, gating.teacher, project.registry.rejected)
        gate = Estimator(project, self._incumbent).gate(self._gate_cases())
        # A finalist is worth nothing if no budget is left to test it.
        with project.meter.holding_back(gate.model_calls, gate.usd, when=lambda: arena.leader != brief.prompt):
            found = await search(project.optimizers(), brief, arena)
            owners = whole(project.registry.last_written().text, editor.team.in_code)
            changed = await uncalled_for(brief, arena, owners) if found.finalist else []
        waits = [
            f"It changes your sentence {sentence!r}, and no case, scorer or tool of yours calls for that."
            for sentence in changed
        ]
        return found.model_copy(update={"needs_a_person": [*found.needs_a_person, *waits]})

    async def _gate(self) -> GateRecord:
        cases = self._gate_cases()
        log.info("Gate: %d held-out cases and %d pinned.", len(cases.held_out), len(cases.pinned))
        return await (await self.gating()).decide(self._state.finalist, cases)

    def _gate_cases(self) -> GateCases:
        guards = newest_guards(self._project.golden.latest().guards, self._state.mined.guards)
        return GateCases.of(merge(self._golden, self._state.mined.cases), self._journal.cycle_id, guards)

    def _keep_mined_cases(self) -> None:
        golden, author = self._project.golden, self._journal.author
        taught = [*self._state.refreshed, *(updated(lesson) for lesson in self._state.lessons if lesson.good_answer)]
        golden.add(revise(self._state.mined.cases, taught), author, self._state.mined.guards)
        golden.update(taught, author)
        if len(golden.cases()) > self._config.max_golden_cases:
            golden.prune(self._config.max_golden_cases, self._project.embedder)

    def _result(self, ending: Ending, **found: Any) -> CycleResult:
        gate = self._journal.read("gate", GateRecord)
        trials = gate.incumbent_trials if gate else []
        search = self._journal.read("optimizer", Search)
        lessons = [lesson.in_light_of(search.answered if search else ()) for lesson in self._state.lessons]
        gaps = [lesson.case.question for lesson in lessons if lesson.outcome == "gap"]
        return CycleResult(
            cycle_id=self._journal.cycle_id,
            outcome=ending[0],
            reasons=ending[1],
            version_before=self._start.version,
            knowledge_gaps=with_gaps(gaps, trials),
            clusters=clusters(self._state.judged, lessons, gate, self._project.embedder),
            lost_cases=gate.lost_cases if gate else [],
            agent_runs=self._project.meter.agent_runs,
            model_calls=self._project.meter.model_calls,
            usd=self._project.meter.usd,
            report_dir=self._journal.location,
            **{"version_after": self._start.version} | figures("before", self._state.quality) | found,
        )


def figures(side: str, report: QualityReport) -> dict[str, Any]:
    return {f"quality_{side}": report.quality, f"interval_{side}": report.interval, f"metrics_{side}": report.metrics}
