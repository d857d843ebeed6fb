"""Testing a candidate and then promoting it, for a cycle and for `burnish gate` alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from burnish.agents.evaluation import Evaluator
from burnish.cases.selection import select_across_categories
from burnish.core.candidate import has_marker, join
from burnish.core.passages import sentence_passages
from burnish.gate.cases import GateCases
from burnish.gate.gate import Gate, binding
from burnish.gate.record import GateRecord
from burnish.optimize.teacher import Lesson, Teacher
from burnish.release.promotion import Promotion
from burnish.scoring.standard import dropped_sentences
from burnish.scoring.trial import Trial
from burnish.wiring.project import Project

_RUNS_FOR_AN_AUDIT = 12


@dataclass(frozen=True)
class Gating:
    project: Project
    evaluator: Evaluator
    incumbent: str
    suspects: Collection[str] = ()
    """The sentences that the teacher goes without."""
    lessons: Sequence[Lesson] = ()

    @cached_property
    def teacher(self) -> Teacher:
        teacher = self.project.teacher(self.evaluator, self.incumbent, self.suspects)
        teacher.remember(self.lessons)
        return teacher

    async def decide(self, candidate: str, cases: GateCases, known: Sequence[Trial] = ()) -> GateRecord:
        """`known` is all of this cycle's own traffic, as the live prompt ran it and the project's panel scored it."""
        panel = self.evaluator.panel
        is_struck = bool(known) and panel.digest != self.project.evaluator(panel.tools).panel.digest
        gate = replace(self._gate, can_ask_a_person=True, known=known, rescores_known=is_struck)
        return await gate.decide(self.incumbent, candidate, cases)

    async def decide_for_a_person(self, candidate: str, cases: GateCases, no_worse: bool) -> GateRecord:
        return await replace(self._gate, review=self._reviewed).decide(self.incumbent, candidate, cases, no_worse)

    def promote(
        self,
        candidate: str,
        record: GateRecord,
        cases: GateCases,
        author: str,
        occasion: str = "",
        needs_a_person: bool = False,
    ) -> Promotion:
        """`cases` are the gate's as they are now. If they or anything else have changed, nothing is released."""
        current = binding(self.evaluator, self.incumbent, candidate, cases, self.project.veto)
        if has_marker(candidate):
            self.project.code_edits.note()
        return self.project.promoter.promote(candidate, record, current, author, occasion, needs_a_person)

    @property
    def _gate(self) -> Gate:
        return self.project.gate(self.evaluator, self.teacher)

    async def _reviewed(self, incumbent: str, candidate: str, cases: GateCases) -> Gate:
        """No cycle has audited the prompt. A rule that the tools contradict must not count against its own repair."""
        old, new = (join(self.project.source.team(each).parts) for each in (incumbent, candidate))
        dropped, struck = dropped_sentences(old, new), []
        if dropped and (auditor := self.project.auditor(self.evaluator.panel.tools)):
            sample = select_across_categories(cases.everything, _RUNS_FOR_AN_AUDIT)
            runs = await self.evaluator.runner.run(incumbent, sample, "Checking the prompt against the tools")
            sentences = [passage.text for passage in sentence_passages(old)]
            found = await auditor.audit(sentences, sample, [call for run in runs for call in run.tool_calls])
            struck = [each.sentence for each in found or () if each.is_struck and each.sentence in dropped]
        return replace(self, evaluator=self.evaluator.striking(struck), suspects=dropped)._gate
