"""Testing a candidate and then promoting it, for a cycle and for `burnish gate` alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from burnish.agents.evaluation import Evaluator
from burnish.cases.selection import select_across_categories
from burnish.core.candidate import has_marker, join
from burnish.core.config import LEAST_MARGIN, MOST_MARGIN
from burnish.core.defaults import MOVE_MARGIN
from burnish.core.errors import InputError
from burnish.core.passages import sentence_passages
from burnish.core.progress import log
from burnish.gate.cases import GateCases
from burnish.gate.gate import Gate, binding
from burnish.gate.move import BilledRunner, Move
from burnish.gate.record import GateRecord
from burnish.gate.tested_models import models_tested, note_tested
from burnish.models.calls import prepare
from burnish.models.names import canonical_name
from burnish.optimize.teacher import Lesson, Teacher
from burnish.release.promotion import Promotion
from burnish.scoring.standard import dropped_sentences
from burnish.scoring.trial import Trial
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import auditor_of, gate_of, teacher_of

_RUNS_FOR_AN_AUDIT = 12


@dataclass(frozen=True)
class Gating:
    project: Project
    evaluator: Evaluator
    incumbent: str
    suspects: Collection[str] = ()
    """The sentences that are left out of the teacher's prompt."""
    lessons: Sequence[Lesson] = ()
    model: str | None = None
    """The candidate's model, in a move. The live prompt, the scorers and the teacher keep the project's."""
    margin: float = MOVE_MARGIN

    @cached_property
    def candidate_evaluator(self) -> Evaluator:
        if not self.model:
            return self.evaluator
        # The new model counts as the agent's own, so its requests are not redacted and both get the same input.
        config = self.project.config.model_copy(update={"model_id": self.model})
        return replace(self.evaluator, runner=replace(self.project.runner_for(self.model), config=config))

    def require_a_move(self) -> None:
        """Checks `model` and `margin` before anything is spent, and loads the model."""
        if not LEAST_MARGIN <= self.margin <= MOST_MARGIN:
            raise InputError(f"--margin is a share from {LEAST_MARGIN} to {MOST_MARGIN}: 0.05 is 5 points.")
        runner = self.candidate_evaluator.runner
        if runner.model_names(self.incumbent) == self._models:
            raise InputError(
                f"The agent already runs on {self.model}. Leave model_id, or its code, on the model that it has in "
                "production, and name the new one with --model."
            )
        for model in runner.build(self.incumbent).models:
            prepare(model)
        if canonical_name(self.project.config.judge_model_id or "") == canonical_name(self.model or ""):
            log.warning("judge_model_id is %s too, and a model may favour its own answers.", self.model)

    @cached_property
    def teacher(self) -> Teacher:
        teacher = teacher_of(self.project, self.evaluator, self.incumbent, self.suspects)
        teacher.remember(self.lessons)
        return teacher

    async def decide(self, candidate: str, cases: GateCases, known: Sequence[Trial] = ()) -> GateRecord:
        """Runs the gate for a cycle. `known` has the live prompt's scored runs on the cycle's own traffic."""
        panel = self.evaluator.panel
        is_struck = bool(known) and panel.digest != self.project.evaluator(panel.tools).panel.digest
        gate = replace(self._gate, can_ask_a_person=True, known=known, rescores_known=is_struck)
        return self._noted(candidate, await gate.decide(self.incumbent, candidate, cases))

    async def decide_for_a_person(self, candidate: str, cases: GateCases, no_worse: bool) -> GateRecord:
        gate = replace(self._gate, review=self._reviewed)
        return self._noted(candidate, await gate.decide(self.incumbent, candidate, cases, no_worse))

    def promote(
        self,
        candidate: str,
        record: GateRecord,
        cases: GateCases,
        author: str,
        occasion: str = "",
        needs_a_person: bool = False,
    ) -> Promotion:
        """Promotes the candidate, unless `cases` or anything else that was tested has changed since the gate.

        A prompt for another model waits for a person, since only they know when the agent moves to it.
        """
        current = binding(self.candidate_evaluator, self.incumbent, candidate, cases, self.project.veto)
        if has_marker(candidate):
            self.project.code_edits.note()
        waits = needs_a_person or bool(self.model)
        return self.project.promoter.promote(candidate, record, current, author, occasion, waits)

    @property
    def _gate(self) -> Gate:
        gate = replace(gate_of(self.project, self.evaluator, self.teacher), changed_model=self.changed_model)
        if not self.model:
            return gate
        old, new = (BilledRunner(**vars(each.runner)) for each in (self.evaluator, self.candidate_evaluator))
        return replace(
            gate,
            evaluator=replace(self.evaluator, runner=old),
            move=Move(replace(self.evaluator, runner=new), self.margin, old.bill, new.bill),
            contracts=gate.contracts and replace(gate.contracts, runner=self.candidate_evaluator.runner),
        )

    @cached_property
    def _models(self) -> list[str]:
        return self.evaluator.runner.model_names(self.incumbent)

    @cached_property
    def changed_model(self) -> str | None:
        live, tested = self.project.registry.live(), models_tested(self.project.store, self.incumbent)
        if live.gate and live.text == self.incumbent:
            tested = [live.gate.binding.models, *tested]
        if not tested or self._models in tested:
            return None
        old, new = ", ".join(tested[-1]), ", ".join(self._models)
        return (
            f"The live prompt was tested on {old}, and the agent now runs on {new}. Put {old} back and test the move "
            "with `burnish gate --model NAME`. If that model is gone, `burnish prompt set` a prompt for the new one."
        )

    def _noted(self, candidate: str, record: GateRecord) -> GateRecord:
        worked = record.outcome == "promote" or any(trial.is_shown_right for trial in record.incumbent_trials)
        if worked and not self.changed_model:
            note_tested(self.project.store, self.incumbent, self._models)
        if self.model and record.outcome == "promote":
            note_tested(self.project.store, candidate, record.binding.models)
        return record

    async def _reviewed(self, incumbent: str, candidate: str, cases: GateCases) -> Gate:
        """Audits the sentences that a person removed, so that a rule the tools contradict cannot fail its repair."""
        old, new = (join(self.project.source.team(each).parts) for each in (incumbent, candidate))
        dropped, struck = dropped_sentences(old, new), []
        if dropped and (auditor := auditor_of(self.project, self.evaluator.panel.tools)):
            sample = select_across_categories(cases.everything, _RUNS_FOR_AN_AUDIT)
            runs = await self.evaluator.runner.run(incumbent, sample, "Checking the prompt against the tools")
            sentences = [passage.text for passage in sentence_passages(old)]
            found = await auditor.audit(sentences, sample, [call for run in runs for call in run.tool_calls])
            struck = [each.sentence for each in found or () if each.is_struck and each.sentence in dropped]
        return replace(self, evaluator=self.evaluator.striking(struck), suspects=dropped)._gate
