"""The stages from judged sessions to a release.

Each one reads the records of those before it from the journal, so any process can run the next. Once those records
have settled the outcome, the later stages do nothing.
"""

from functools import cached_property
from typing import Any

from burnish.cycle_records import CycleResult, Outcome, Questions, Sessions, Start
from burnish.estimate import Estimator
from burnish.findings import clusters, why_nothing_was_taught, with_gaps
from burnish.golden.cases import Case, redacted
from burnish.golden.golden_set import merge, revise
from burnish.golden.mining import Mined, Observation, mine
from burnish.improve.search import Arena, Brief, Search, search
from burnish.improve.teacher import Lesson, Lessons, Teacher
from burnish.journal import START, Journal
from burnish.progress import log
from burnish.project import Project
from burnish.quality.report import QualityReport, quality_report
from burnish.quality.verdict import Verdict
from burnish.refresh import refresh, updated
from burnish.release.gate import GateCases, binding
from burnish.release.gate_record import GateRecord
from burnish.release.promotion import Promotion
from burnish.runs.tools import ToolSignature
from burnish.sessions.record import Session

_MAX_UNSCORED_SHARE = 0.5
_FEWEST_OWN_SESSIONS = 20

Ending = tuple[Outcome, list[str]]


class Stages:
    def __init__(self, project: Project, journal: Journal, tools: list[ToolSignature] | None = None) -> None:
        self._project, self._config, self._journal = project, project.config, journal
        self._start = journal.require(START, Start)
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
        if not self._needs_no_change():
            await self._journal.once("teacher", Lessons, self._teach)

    async def optimize(self) -> None:
        if not (self._needs_no_change() or self._has_no_lesson()):
            await self._journal.once("optimizer", Search, self._optimize)

    async def gate(self) -> None:
        if not self._ending_before_the_gate():
            await self._journal.once("gate", GateRecord, self._gate)

    def release(self) -> CycleResult:
        """The only stage that changes the live prompt or the golden set. It is safe to run again."""
        if ending := self._needs_no_change():
            self._project.golden.update(self._refreshed, author_of(self._journal))
            return self._result(ending)
        if ending := self._ending_before_the_gate():
            return self.keep_the_incumbent(ending)
        record = self._journal.require("gate", GateRecord)
        if record.outcome != "promote":
            return self.keep_the_incumbent((record.outcome, record.reasons))
        if not (promotion := self._journal.read("release", Promotion)):
            project = self._project
            current = binding(project.evaluator, self._incumbent, self.finalist, self._gate_cases(), project.veto)
            promotion = project.promoter.promote(self.finalist, record, current, author_of(self._journal))
            self._journal.write("release", promotion)
        if promotion.version is None:
            return self.keep_the_incumbent(("blocked", promotion.reasons))
        self._keep_mined_cases()
        log.info("Version %d passed the gate. %s", promotion.version, record.reasons[0])
        return self._result(
            (promotion.outcome, [*record.reasons, *promotion.reasons]),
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

    def keep_the_incumbent(self, ending: Ending) -> CycleResult:
        self._keep_mined_cases()
        if self._journal.read("gate", GateRecord):
            self._journal.attach("candidate.txt", self.finalist)
        return self._result(ending)

    @property
    def finalist(self) -> str:
        return self._journal.require("optimizer", Search).finalist or ""

    @cached_property
    def quality(self) -> QualityReport:
        """Of the incumbent. Sessions that other versions served count only if there are no others."""
        whole = self._journal.require("quality", QualityReport)
        own = [pair for pair in self._judged if pair[0].prompt_version in (None, str(self._start.version))]
        if not own:
            return whole
        return quality_report([session for session, _ in own], [verdict for _, verdict in own], self._config.limits)

    @property
    def _judged(self) -> list[tuple[Session, Verdict]]:
        sessions = self._journal.require("sessions", Sessions).sessions
        return list(zip(sessions, self._journal.require("quality", QualityReport).verdicts, strict=True))

    @property
    def _refreshed(self) -> list[Case]:
        record = self._journal.read("refresh", Questions)
        return record.cases if record else []

    @property
    def _golden(self) -> list[Case]:
        return revise(self._project.golden.cases(), self._refreshed)

    @property
    def _lessons(self) -> list[Lesson]:
        record = self._journal.read("teacher", Lessons)
        return record.lessons if record else []

    async def tools(self) -> list[ToolSignature]:
        if self._tools is None:
            self._tools = await self._project.ready(self._incumbent)
        return self._tools

    async def teacher(self) -> Teacher:
        self._teacher = self._teacher or self._project.teacher(self._incumbent, await self.tools())
        self._teacher.remember(self._lessons)
        return self._teacher

    async def _mine(self) -> Mined:
        asked = self._journal.read("traffic", Questions)
        observations = [
            Observation(
                session,
                verdict.failed_turn,
                asked.cases[number] if asked else None,
                verdict.cause,
                verdict.reason,
                verdict.frustration.signals if verdict.frustration else (),
            )
            for number, (session, verdict) in enumerate(self._judged)
        ]
        golden = [redacted(case, self._project.redactor) for case in self._project.golden.cases()]
        limit, embedder = self._config.max_failure_extract, self._project.embedder
        mined = mine(observations, golden, limit, self._journal.cycle_id, embedder)
        if mined.over_user_cap:
            log.info("  %d cases are left out, so that no one user weighs too much.", mined.over_user_cap)
        return mined

    async def _teach(self) -> Lessons:
        mined = self._journal.require("golden", Mined)
        log.info(
            "Teaching %d of %d development failures. %d new cases are held out.",
            *(len(mined.failures), mined.failures_found, len(mined.held_out)),
        )
        cases = revise([failure.case for failure in mined.failures], self._refreshed)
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
        brief = Brief(self._incumbent, await self.tools(), self._lessons, self._config.optimizer_max_iterations)
        visible = [case for case in self._golden if case.role != "holdout"]
        arena = Arena(brief, visible, self._project.evaluator, teacher, self._project.registry.rejected)
        gate = Estimator(self._project, self._incumbent).gate(self._gate_cases())
        # A finalist is worth nothing if no budget is left to test it.
        with self._project.meter.holding_back(gate.model_calls, gate.usd, when=lambda: arena.leader != brief.prompt):
            return await search(self._project.optimizers(), brief, arena)

    async def _gate(self) -> GateRecord:
        cases = self._gate_cases()
        log.info("Gate: %d held-out cases and %d pinned.", len(cases.held_out), len(cases.pinned))
        return await self._project.gate(await self.teacher()).decide(self._incumbent, self.finalist, cases)

    def _gate_cases(self) -> GateCases:
        mined = self._journal.require("golden", Mined)
        return GateCases.of(merge(self._golden, mined.cases), self._journal.cycle_id)

    def _keep_mined_cases(self) -> None:
        golden, author = self._project.golden, author_of(self._journal)
        golden.add(self._journal.require("golden", Mined).cases, author)
        golden.update([*self._refreshed, *(updated(lesson) for lesson in self._lessons if lesson.good_answer)], author)
        if len(golden.cases()) > self._config.max_golden_cases:
            golden.prune(self._config.max_golden_cases, self._project.embedder)

    def _needs_no_change(self) -> Ending | None:
        quality, threshold = self.quality, self._config.quality_threshold
        if not quality.sessions:
            return "insufficient", ["There are no sessions to judge."]
        if self._start.options.eval_only:
            return "evaluated", [f"{quality.scored} of {quality.sessions} sessions were scored."]
        # Just after a change, a sample may hold only a few of the new version's sessions.
        enough = quality.sessions >= min(_FEWEST_OWN_SESSIONS, self._journal.require("quality", QualityReport).sessions)
        if enough and _is_trustworthy(quality) and quality.quality is not None and quality.quality >= threshold:
            return "good_enough", [f"Quality is at or above {threshold:.0%}."]
        return None

    def _has_no_lesson(self) -> Ending | None:
        lessons, quality = self._journal.require("teacher", Lessons), self.quality
        if lessons.with_outcome("taught"):
            return None
        outcome: Outcome = "no_candidate" if _is_trustworthy(quality) or lessons.lessons else "insufficient"
        return outcome, [why_nothing_was_taught([session for session, _ in self._judged], quality, lessons.lessons)]

    def _ending_before_the_gate(self) -> Ending | None:
        if ending := self._needs_no_change() or self._has_no_lesson():
            return ending
        if not self.finalist:
            return "no_candidate", ["No candidate beat the live prompt on the development cases."]
        return None

    def _result(self, ending: Ending, **found: Any) -> CycleResult:
        gate = self._journal.read("gate", GateRecord)
        trials = gate.incumbent_trials if gate else []
        gaps = [lesson.case.question for lesson in self._lessons if lesson.outcome == "gap"]
        return CycleResult(
            cycle_id=self._journal.cycle_id,
            outcome=ending[0],
            reasons=ending[1],
            version_before=self._start.version,
            knowledge_gaps=with_gaps(gaps, trials),
            clusters=clusters(self._judged, self._lessons, trials, self._project.embedder),
            lost_cases=gate.lost_cases if gate else [],
            agent_runs=self._project.meter.agent_runs,
            model_calls=self._project.meter.model_calls,
            usd=self._project.meter.usd,
            report_dir=self._journal.location,
            **{"version_after": self._start.version} | figures("before", self.quality) | found,
        )


def author_of(journal: Journal) -> str:
    return f"burnish cycle {journal.cycle_id}"


def figures(side: str, report: QualityReport) -> dict[str, Any]:
    return {f"quality_{side}": report.quality, f"interval_{side}": report.interval, f"metrics_{side}": report.metrics}


def _is_trustworthy(quality: QualityReport) -> bool:
    return quality.unscored <= _MAX_UNSCORED_SHARE * quality.sessions
