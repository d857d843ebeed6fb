"""Finding the cause of development failures. A model's leads are tested first, because ablation costs far more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from burnish.cases.case import Case
from burnish.core.progress import log
from burnish.models.meter import UnusableReply
from burnish.optimize.ablation import Ablation
from burnish.optimize.analyst import FAILURES_PER_CALL, Analyst, Evidence
from burnish.optimize.audit import Suspect
from burnish.optimize.changes import describe
from burnish.optimize.diagnosis import MOST_FAILURES, Cure, Diagnosis, Lead
from burnish.optimize.lab import PAIRS_PER_LOOK, Lab
from burnish.optimize.symptoms import unlike_first
from burnish.scoring.trial import Trial
from burnish.scoring.verdict import OWNERS

# If this share of the reruns fails again, the other logged failures are assumed to recur too.
_COME_BACK = 0.75
_ENOUGH_CASES = 2
_NO_CURE = "The failures went away no more often than with the unchanged prompt."


@dataclass(frozen=True)
class AnalystRole:
    """How an analyst takes part."""

    analyst: Analyst
    turns: Sequence[bool]
    """For each try, whether it is shown users' conversations."""
    rejection: Callable[[Lead], str | None]
    fewest_failures: int
    """The fewest failures that make a lead worth an experiment."""
    is_thorough: bool = False
    """Whether to go on with misread failures after finding a cure. A cycle leaves those to its search."""


@dataclass
class Experiment:
    lab: Lab
    most_problems: int
    suspects: Sequence[Suspect] | None = None
    """None if no model has audited the prompt."""
    role: AnalystRole | None = None
    _refuted: list[tuple[Lead, str]] = field(default_factory=list)

    async def diagnose(
        self, cases: Sequence[Case], logged: Sequence[Trial] = (), successes: Sequence[Trial] = ()
    ) -> Diagnosis:
        """`logged` has the runs in which `cases` failed, where those are known."""
        cases, known = cases[:MOST_FAILURES], {trial.case.id: trial for trial in logged}
        cures, leads = list[Cure](), list[Lead]()
        if self.role:
            reruns = await self.lab.run((), [case for case in cases if case.id not in known])
            failures = _failed([*(known[case.id] for case in cases if case.id in known), *reruns])
            cures, leads = await self._read(self.role, Evidence(failures, successes, self.suspects or ()))
        is_read = bool(cures) or any(lead.changes for lead in leads)
        reruns = await self._reruns(cases, known if is_read else {})
        # Where a large model's edits have failed, leaving out single sentences seldom helps.
        is_brief = bool(self._refuted and self.role and not self.role.is_thorough)
        ablation = Ablation(self.lab, self.suspects, is_brief)
        if not is_read:
            cures = await ablation.cures(_failed(reruns), self.most_problems)
        elif self.role and self.role.is_thorough:
            cures += await ablation.cures(self._misread(_failed(reruns), [*cures, *leads]), self.most_problems)
        for cure in cures:
            log.info(
                "  %.0f%% of the failures that were tried go away %s.", 100 * cure.fixed_share, describe(cure.changes)
            )
        found = Diagnosis(
            suspects=list(self.suspects or ()), cures=cures, leads=leads, refuted=self._refuted, reruns=reruns
        )
        uncured = [trial for trial in _failed(reruns) if trial.case.id not in found.cured]
        return found.model_copy(update={"withheld": ablation.withheld(uncured)})

    async def _read(self, role: AnalystRole, evidence: Evidence) -> tuple[list[Cure], list[Lead]]:
        cures, leads, failures = list[Cure](), list[Lead](), evidence.failures
        for reads_logs in role.turns if failures else ():
            refuted_before = len(self._refuted)
            try:
                shown = replace(evidence, failures=failures, refuted=self._refuted, reads_logs=reads_logs)
                proposed = await role.analyst.leads(self.lab.editor, shown)
            except UnusableReply as error:
                log.info("  No model has read the failures. %s", error)
                break
            # Drop earlier leads that had no edit, because their failures have just been read again.
            leads = [lead for lead in leads if lead.changes]
            await self._test(role, proposed, failures, cures, leads)
            if cures or any(lead.changes for lead in leads):
                failures = self._misread(failures, [*cures, *leads]) if role.is_thorough else []
            if not failures or (reads_logs and len(self._refuted) == refuted_before):
                break
        return cures, leads

    def _misread(self, failures: Sequence[Trial], found: Sequence[Lead]) -> list[Trial]:
        """The failures for which every edit of the analyst's was refuted."""
        ids = {case_id for lead, _ in self._refuted for case_id in lead.case_ids}
        ids -= {case_id for lead in found if lead.changes for case_id in lead.case_ids}
        return [trial for trial in failures if trial.case.id in ids]

    async def _test(
        self,
        role: AnalystRole,
        proposed: Sequence[Lead],
        failures: Sequence[Trial],
        cures: list[Cure],
        leads: list[Lead],
    ) -> None:
        """Sorts each proposed lead into `cures`, `leads` or the refuted, testing it if it has enough failures."""
        tested = 0
        for lead in proposed:
            own = unlike_first([trial for trial in failures if trial.case.id in lead.case_ids])
            # A lone failure may be the judge's slip, so it counts only if the owner's checks failed it.
            is_telling = len(own) >= role.fewest_failures and (len(own) > 1 or own[0].verdict.fails(*OWNERS))
            if any(lead.changes == earlier.changes for earlier, _ in self._refuted):
                continue
            if lead.changes and (why := role.rejection(lead)):
                self._refuted.append((lead, why))
            elif lead.changes and len(failures) > FAILURES_PER_CALL and await self._fold(own, cures):
                continue
            elif not (lead.changes and is_telling and tested < self.most_problems):
                leads.append(lead)
            else:
                tested += 1
                if await self.lab.is_better(tuple(lead.changes), (), [trial.case for trial in own]):
                    cures.append(await self._least(lead, [self.lab.known(()).get(each.case.id, each) for each in own]))
                else:
                    self._refuted.append((lead, _NO_CURE))

    async def _fold(self, failures: Sequence[Trial], cures: list[Cure]) -> bool:
        """Adds failures to a cure that already fixes them, since two batches can word one missing rule differently."""
        for position, cure in enumerate(cures):
            changes, probes = tuple(cure.changes), failures[:_ENOUGH_CASES]
            if await self.lab.cured(changes, probes[:1]) and len(await self.lab.cured(changes, probes)) == len(probes):
                case_ids = [*cure.case_ids, *(trial.case.id for trial in failures)]
                cures[position] = cure.model_copy(update={"case_ids": case_ids})
                return True
        return False

    async def _least(self, lead: Lead, failures: Sequence[Trial]) -> Cure:
        """The cure without its unneeded changes. Additions are dropped first, so that a wrong sentence still goes."""
        changes = tuple(lead.changes)
        tried = [each for each in failures if each.case.id in self.lab.known(changes)]
        cured = (await self.lab.cured(changes, tried))[:PAIRS_PER_LOOK]
        for change in sorted(changes, key=lambda change: change.start is not None):
            if rest := tuple(each for each in changes if each != change):
                # One lost case can be chance.
                needed = min(_ENOUGH_CASES, len(cured))
                for probes in (cured[:_ENOUGH_CASES], cured):
                    if len(probes) - len(await self.lab.cured(rest, probes)) >= needed:
                        break
                else:
                    changes = rest
        is_missing = all(change.start is None for change in changes)
        kept = lead.model_copy(update={"changes": list(changes), "kind": "missing_rule" if is_missing else lead.kind})
        return self.lab.cure(kept, changes, failures)

    async def _reruns(self, cases: Sequence[Case], logged: dict[str, Trial]) -> list[Trial]:
        """Reruns failures, which may be chance or another model's. Once a few recur, the other logged runs are kept."""
        fresh = self.lab.known(())
        waiting = [case for case in cases if case.id not in fresh]
        await self.lab.run((), waiting[: max(PAIRS_PER_LOOK - len(fresh), 0)])
        if len(_failed(list(fresh.values()))) < _COME_BACK * len(fresh):
            logged = {}
        await self.lab.run((), [case for case in cases if case.id not in logged])
        return [fresh.get(case.id) or logged[case.id] for case in cases]


def _failed(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.passed is False]
