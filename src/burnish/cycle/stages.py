"""The stages from scored sessions to a release, in order. `api/driver.py` shows the whole loop around them.

Each stage reads earlier records from the journal and writes its own, so any process can run the next stage. Once the
records have settled the outcome (see `CycleState`), the remaining stages before the release do nothing.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from burnish.agents.evaluation import Evaluator
from burnish.cases.case import Case
from burnish.cases.golden_set import revise
from burnish.cases.guards import newest_guards
from burnish.cases.merging import merge
from burnish.cases.mining import Mined
from burnish.core.candidate import MAIN, split, title
from burnish.core.progress import log
from burnish.core.tools import ToolSignature
from burnish.cycle.diagnosing import Diagnosing, mined_from
from burnish.cycle.gate_budget import GateBudget
from burnish.cycle.gating import Gating
from burnish.cycle.journal import RECONFIGURED, Journal
from burnish.cycle.moving import for_the_new_model, try_the_new_model
from burnish.cycle.precedent import GATE_SIZE, MODELS
from burnish.cycle.rates import Rates
from burnish.cycle.records import CycleResult, GateSize, Questions, Trials
from burnish.cycle.refresh import refresh, updated
from burnish.cycle.result import held_out_figures, result_of
from burnish.cycle.state import CycleState, Ending
from burnish.gate.cases import GateCases
from burnish.gate.record import GateRecord
from burnish.optimize.arena import Arena
from burnish.optimize.brief import Brief
from burnish.optimize.diagnosis import MOST_FAILURES, Diagnosis
from burnish.optimize.intent import uncalled_for, why_it_waits
from burnish.optimize.repair import prune
from burnish.optimize.search import Search, search
from burnish.optimize.teacher import Lessons
from burnish.release.promotion import Promotion
from burnish.scoring.trial import Trial
from burnish.wiring.optimizers import analyst_of, optimizers_of
from burnish.wiring.project import Project
from burnish.wiring.scorers import whole
from burnish.wiring.stage_parts import editor_of


class Stages:
    def __init__(self, project: Project, journal: Journal, tools: list[ToolSignature] | None = None) -> None:
        self._project, self._config, self._journal = project, project.config, journal
        self._state = CycleState(journal, project.config)
        self._start = self._state.start
        self._incumbent = project.registry.get(self._start.version).text
        self._tools = tools
        self._gating: Gating | None = None

    async def mine(self) -> None:
        """Cuts cases from the sessions, and splits them into a development side and a held-out side."""
        await self._journal.once("golden", Mined, self._mine)

    async def _mine(self) -> Mined:
        asked = self._journal.read("traffic", Questions)
        given = (self._project, self._state.judged, self._journal.cycle_id, asked.cases if asked else ())
        mined = await asyncio.to_thread(mined_from, *given, is_a_move=bool(self._start.options.model))
        if not (evaluator := await self._new_model()):
            return mined
        tried = await self._journal.once("move", Trials, lambda: try_the_new_model(evaluator, self._incumbent, mined))
        return for_the_new_model(mined, tried)

    async def teach(self) -> None:
        """Refreshes stale cases, finds the causes of the failures by experiment, and runs the teacher on them."""
        if not self._start.options.eval_only:
            await self._journal.once("refresh", Questions, self._refresh)
        if not self._state.ending_before_the_teacher():
            self._journal.write(MODELS, self._budget.rates.models)
            if self._state.mined.failures and not self._journal.has("diagnosis"):
                self._budget.require_enough_to_search(self._gate_cases())
            await self._journal.once("diagnosis", Diagnosis, self._diagnose)
            await self._journal.once("teacher", Lessons, self._teach)

    async def _refresh(self) -> Questions:
        return await refresh(self._project, self._incumbent, revise(self._golden, self._state.mined.rerated))

    async def _diagnose(self) -> Diagnosis:
        mined = self._state.mined
        log.info(
            "Looking for the cause of %d of %d development failures. %d new cases are held out.",
            *(len(mined.failures), mined.failures_found, len(mined.held_out)),
        )
        return await (await self._diagnosing()).diagnose(mined, self._failures) if mined.failures else Diagnosis()

    async def _teach(self) -> Lessons:
        teacher, diagnosis = (await self.gating()).teacher, self._state.diagnosis
        teacher.take_as_taught([*diagnosis.reruns, *(trial for cure in diagnosis.cures for trial in cure.trials)])
        cases = self._failures
        # With an analyst, the experiment has explained most failures. Other optimizers need the teacher's runs.
        if self._has_an_analyst:
            cases = cases[:MOST_FAILURES]
            logged = (await self._diagnosing()).trials(cases, passed=False)
            teacher.take_as_mendable([*logged, *diagnosis.reruns], diagnosis.explained)
        lessons = []
        for lesson, failure in zip(await teacher.teach(cases), self._state.mined.failures, strict=False):
            changes: dict[str, object] = {"bad_answer": failure.bad_answer, "frustration": failure.frustration}
            # A teacher that called no tool has not shown a gap, if another prompt tried a tool that may not run.
            if lesson.case.id in diagnosis.withheld and lesson.outcome == "gap" and not lesson.tool_calls:
                changes |= {"outcome": "withheld", "cause": None}
            lessons.append(lesson.model_copy(update=changes).in_light_of(diagnosis.cured))
        teacher.remember(lessons)
        record = Lessons(lessons=lessons)
        verified, gaps = (len(record.with_outcome(outcome)) for outcome in ("taught", "gap"))
        log.info("  The teacher passes %d; %d are knowledge gaps.", verified, gaps)
        return record

    async def optimize(self) -> None:
        """Searches for a better prompt on the development cases. The best one is the finalist."""
        if not self._state.ending_before_the_optimizer():
            await self._journal.once("optimizer", Search, self._optimize)

    async def _optimize(self) -> Search:
        log.info("Optimizing.")
        project, config, gating = self._project, self._config, await self.gating()
        diagnosing, state, rounds = await self._diagnosing(), self._state, config.optimizer_max_iterations
        editor = diagnosing.editor
        successes = diagnosing.trials(state.mined.successes, passed=True) if self._has_an_analyst else []
        brief = Brief(editor, state.lessons, rounds, state.diagnosis, project.policy, config.judge_rubric, successes)
        # A candidate that breaks a contract should lose here, and not at the gate.
        guards = [
            *(case for case in self._golden if case.role != "holdout"),
            *(Case(question=each.prompt) for each in project.contracts),
        ]
        arena = Arena(brief, guards, gating.candidate_evaluator, gating.teacher, project.registry.rejected)
        gate = self._budget.reserve(self._gate_cases())
        # The search leaves enough of the budget for the gate to test its finalist.
        with project.meter.holding_back(gate.model_calls, gate.usd, when=lambda: arena.leader != brief.prompt):
            found = await search(optimizers_of(project), brief, arena, prune)
            owners = whole(project.registry.last_written().text, editor.team.in_code)
            changed = await uncalled_for(brief, arena, owners) if found.finalist else []
        return found.model_copy(update={"needs_a_person": [*found.needs_a_person, *map(why_it_waits, changed)]})

    async def gate(self) -> None:
        """Tests the finalist against the live prompt on the held-out cases."""
        if not self._state.ending_before_the_gate():
            await self._journal.once("gate", GateRecord, self._gate)

    async def _gate(self) -> GateRecord:
        if not self._journal.has(GATE_SIZE):
            self._journal.write(GATE_SIZE, self._budget.fitted(self._gate_cases()))
        cases = self._gate_cases()
        log.info("Gate: %d held-out cases and %d pinned.", len(cases.held_out), len(cases.pinned))
        return await (await self.gating()).decide(self._state.finalist or self._incumbent, cases, self._own_runs())

    def _own_runs(self) -> list[Trial]:
        """This cycle's runs of the live prompt, which the gate may reuse. A move runs both models afresh."""
        asked = self._journal.read("traffic", Questions)
        if not asked or self._start.options.model or self._journal.has(RECONFIGURED):
            return []
        runs = zip(asked.cases, self._state.judged, strict=True)
        return [Trial(case=case, session=session, verdict=verdict) for case, (session, verdict) in runs]

    def release(self) -> CycleResult:
        """Promotes a finalist that passed, and adds the mined cases to the golden set. It is safe to run again."""
        if ending := self._state.ending_before_the_teacher():
            self._project.golden.update(self._state.refreshed, self._journal.author)
            return result_of(self._project, self._state, ending)
        if ending := self._state.ending_before_the_gate():
            return self._keep_the_incumbent(ending)
        record = self._journal.require("gate", GateRecord)
        if record.outcome != "promote":
            return self._keep_the_incumbent((record.outcome, record.reasons))
        if not self._state.finalist:
            as_it_is = f"The live prompt needs no change for {self._start.options.model}."
            return self._keep_the_incumbent(("good_enough", [as_it_is, *record.reasons]))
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
        log.info("Version %d passed the gate.", promotion.version)
        reasons = [*record.reasons, *waits, *promotion.reasons, *self._sections_changed()]
        return result_of(
            self._project,
            self._state,
            (promotion.outcome, reasons),
            version_after=promotion.version if promotion.outcome == "promoted" else self._start.version,
            candidate_version=promotion.version,
            diff=self._project.registry.get(promotion.version).diff,
            **held_out_figures(record),
        )

    def _keep_the_incumbent(self, ending: Ending) -> CycleResult:
        self._keep_mined_cases()
        if (record := self._journal.read("gate", GateRecord)) and self._state.finalist:
            self._journal.attach("candidate.txt", self._state.finalist)
        found = held_out_figures(record) if record and record.move else {}
        return result_of(self._project, self._state, ending, **found)

    def _keep_mined_cases(self) -> None:
        golden, author = self._project.golden, self._journal.author
        taught = [*self._state.refreshed, *(updated(lesson) for lesson in self._state.lessons if lesson.good_answer)]
        golden.add(revise(self._state.mined.cases, taught), author, self._state.mined.guards)
        golden.update(taught, author)
        if len(golden.cases()) > self._config.max_golden_cases:
            golden.prune(self._config.max_golden_cases, self._project.embedder)

    def _sections_changed(self) -> list[str]:
        before, after = split(self._incumbent), split(self._state.finalist)
        if parts := [title(key) for key in after if key != MAIN and after[key] != before.get(key)]:
            return [f"It changes the {' and the '.join(parts)}, so production needs burnish.serve's plugin."]
        return []

    # The rest is shared by several stages.

    async def gating(self) -> Gating:
        """Uses the cycle's standard and teacher, so call it only after the diagnosis."""
        self._gating = self._gating or self._new_gating(await self._ready_tools())
        return self._gating

    def _new_gating(self, tools: Sequence[ToolSignature]) -> Gating:
        diagnosis = self._state.diagnosis
        evaluator = self._project.evaluator(tools).striking(diagnosis.struck)
        suspects = [*diagnosis.struck, *diagnosis.blamed]
        move = self._start.options.model, self._start.options.margin
        return Gating(self._project, evaluator, self._incumbent, suspects, self._state.lessons, *move)

    async def _diagnosing(self) -> Diagnosing:
        new_model = await self._new_model()
        runner = new_model.runner if new_model else None
        editor = editor_of(self._project, self._incumbent, await self._ready_tools(), runner)
        editor = replace(editor, edits_descriptions=self._project.can_serve_descriptions())
        is_own_traffic = bool(new_model) or self._journal.has("traffic")
        return Diagnosing(self._project, editor, self._state.learnt_from, is_own_traffic, new_model=new_model)

    async def _new_model(self) -> Evaluator | None:
        """The evaluator on the new model, in a cycle that moves to another model."""
        if not self._start.options.model:
            return None
        return self._new_gating(await self._ready_tools()).candidate_evaluator

    async def _ready_tools(self) -> list[ToolSignature]:
        if self._tools is None:
            self._tools = await self._project.ready(self._incumbent)
        return self._tools

    def _gate_cases(self) -> GateCases:
        earlier = revise(self._project.golden.latest().guards, self._state.refreshed)
        guards = newest_guards(earlier, self._state.mined.guards)
        cases = GateCases.of(merge(self._golden, self._state.mined.cases), self._journal.cycle_id, guards)
        size = self._journal.read(GATE_SIZE, GateSize)
        return cases.newest(size.conversations, size.per_category) if size else cases

    @property
    def _golden(self) -> list[Case]:
        return revise(self._project.golden.cases(), self._state.refreshed)

    @property
    def _failures(self) -> list[Case]:
        return revise([failure.case for failure in self._state.mined.failures], self._state.refreshed)

    @property
    def _has_an_analyst(self) -> bool:
        return self._config.optimizer == "auto" and analyst_of(self._project) is not None

    @property
    def _budget(self) -> GateBudget:
        return GateBudget(Rates(self._project, self._incumbent, self._start.options.model, self._state.sessions))
