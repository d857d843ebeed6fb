"""The stages from judged sessions to a release.

Each one reads the records of those before it from the journal, so any process can run the next. Once those records
have settled the outcome, the later stages do nothing.
"""

import asyncio
from functools import partial
from typing import Any

from burnish.cases.case import Case, redacted
from burnish.cases.golden_set import revise
from burnish.cases.merging import merge
from burnish.cases.mining import Mined, ScoredSession, mine
from burnish.core.candidate import MAIN, has_marker, split
from burnish.core.progress import log
from burnish.core.tools import ToolSignature
from burnish.cycle.estimate import Estimator
from burnish.cycle.findings import clusters, with_gaps
from burnish.cycle.journal import Journal
from burnish.cycle.records import CycleResult, Questions
from burnish.cycle.refresh import refresh, updated
from burnish.cycle.state import CycleState, Ending
from burnish.gate.cases import GateCases
from burnish.gate.gate import binding
from burnish.gate.record import GateRecord
from burnish.optimize.search import Arena, Brief, Search, search
from burnish.optimize.teacher import Lessons, Teacher
from burnish.optimize.team_search import TeamSearch
from burnish.release.promotion import Promotion
from burnish.scoring.report import QualityReport
from burnish.wiring.project import Project


class Stages:
    def __init__(self, project: Project, journal: Journal, tools: list[ToolSignature] | None = None) -> None:
        self._project, self._config, self._journal = project, project.config, journal
        self._state = CycleState(journal, project.config)
        self._start = self._state.start
        self._incumbent = project.registry.get(self._start.version).text
        self._tools = tools
        self._teacher: Teacher | None = None

    async def mine(self) -> None:
        await self._journal.once("golden", Mined, self._mine)

    async def teach(self) -> None:
        if not self._start.options.eval_only:
            await self._journal.once(
                "refresh", Questions, lambda: refresh(self._project, self._incumbent, self._golden)
            )
        if not self._state.ending_before_the_teacher():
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
        if not (promotion := self._journal.read("release", Promotion)):
            project = self._project
            current = binding(
                project.evaluator, self._incumbent, self._state.finalist, self._gate_cases(), project.veto
            )
            if has_marker(self._state.finalist):
                project.code_edits.note()
            promotion = project.promoter.promote(self._state.finalist, record, current, self._journal.author)
            self._journal.write("release", promotion)
        if promotion.version is None:
            return self._keep_the_incumbent(("blocked", promotion.reasons))
        self._keep_mined_cases()
        log.info("Version %d passed the gate. %s", promotion.version, record.reasons[0])
        return self._result(
            (promotion.outcome, [*record.reasons, *promotion.reasons, *self._sub_agents_changed()]),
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
        names = ", ".join(name for name in after if name != MAIN and after[name] != before.get(name))
        return (
            [f"It changes the instruction of {names}. In production that takes burnish.serve's plugin."]
            if names
            else []
        )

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

    async def teacher(self) -> Teacher:
        self._teacher = self._teacher or self._project.teacher(self._incumbent, await self.tools())
        self._teacher.remember(self._state.lessons)
        return self._teacher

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
            )
            for number, (session, verdict) in enumerate(self._state.judged)
        ]
        golden = [redacted(case, self._project.redactor) for case in self._project.golden.cases()]
        limit, embedder = self._config.max_failure_extract, self._project.embedder
        mined = await asyncio.to_thread(mine, observations, golden, limit, self._journal.cycle_id, embedder)
        if mined.over_user_cap:
            log.info("  %d cases are left out, so that no one user weighs too much.", mined.over_user_cap)
        return mined

    async def _teach(self) -> Lessons:
        mined = self._state.mined
        log.info(
            "Teaching %d of %d development failures. %d new cases are held out.",
            *(len(mined.failures), mined.failures_found, len(mined.held_out)),
        )
        cases = revise([failure.case for failure in mined.failures], self._state.refreshed)
        lessons = Lessons(
            lessons=[
                lesson.model_copy(update={"bad_answer": failure.bad_answer, "frustration": failure.frustration})
                for lesson, failure in zip(await (await self.teacher()).teach(cases), mined.failures, strict=True)
            ]
        )
        verified, gaps = (len(lessons.with_outcome(outcome)) for outcome in ("taught", "gap"))
        log.info("  %d verified answers; %d knowledge gaps.", verified, gaps)
        return lessons

    async def _optimize(self) -> Search:
        log.info("Optimizing.")
        teacher = await self.teacher()
        brief = Brief(self._incumbent, await self.tools(), self._state.lessons, self._config.optimizer_max_iterations)
        visible = [case for case in self._golden if case.role != "holdout"]
        project, team = self._project, self._project.source.team(self._incumbent)
        gate = Estimator(project, self._incumbent).gate(self._gate_cases())
        # A finalist is worth nothing if no budget is left to test it.
        holding_back = partial(project.meter.holding_back, gate.model_calls, gate.usd)
        if not team.is_single:
            turns = TeamSearch(team, brief, visible, project.evaluator, teacher, project.registry.rejected, Arena)
            with holding_back(when=turns.has_finalist):
                return await turns.run(project.optimizers(), with_edits=self._config.optimizer in ("auto", "edits"))
        arena = Arena(brief, visible, project.evaluator, teacher, project.registry.rejected, self._state.failed_runs)
        with holding_back(when=lambda: arena.leader != brief.prompt):
            return await search(project.optimizers(), brief, arena)

    async def _gate(self) -> GateRecord:
        cases = self._gate_cases()
        log.info("Gate: %d held-out cases and %d pinned.", len(cases.held_out), len(cases.pinned))
        return await self._project.gate(await self.teacher()).decide(self._incumbent, self._state.finalist, cases)

    def _gate_cases(self) -> GateCases:
        return GateCases.of(merge(self._golden, self._state.mined.cases), self._journal.cycle_id)

    def _keep_mined_cases(self) -> None:
        golden, author = self._project.golden, self._journal.author
        taught = [*self._state.refreshed, *(updated(lesson) for lesson in self._state.lessons if lesson.good_answer)]
        golden.add(revise(self._state.mined.cases, taught), author)
        golden.update(taught, author)
        if len(golden.cases()) > self._config.max_golden_cases:
            golden.prune(self._config.max_golden_cases, self._project.embedder)

    def _result(self, ending: Ending, **found: Any) -> CycleResult:
        gate = self._journal.read("gate", GateRecord)
        trials = gate.incumbent_trials if gate else []
        gaps = [lesson.case.question for lesson in self._state.lessons if lesson.outcome == "gap"]
        return CycleResult(
            cycle_id=self._journal.cycle_id,
            outcome=ending[0],
            reasons=ending[1],
            version_before=self._start.version,
            knowledge_gaps=with_gaps(gaps, trials),
            clusters=clusters(self._state.judged, self._state.lessons, trials, self._project.embedder),
            lost_cases=gate.lost_cases if gate else [],
            agent_runs=self._project.meter.agent_runs,
            model_calls=self._project.meter.model_calls,
            usd=self._project.meter.usd,
            report_dir=self._journal.location,
            **{"version_after": self._start.version} | figures("before", self._state.quality) | found,
        )


def figures(side: str, report: QualityReport) -> dict[str, Any]:
    return {f"quality_{side}": report.quality, f"interval_{side}": report.interval, f"metrics_{side}": report.metrics}
