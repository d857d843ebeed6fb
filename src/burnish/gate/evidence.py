"""The runs that a gate has made, case by case."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from burnish.cases.case import Case
from burnish.cases.clustering.naming import OTHER
from burnish.core.session import ToolCall
from burnish.gate.decision import Comparison, gains
from burnish.gate.record import LostCase
from burnish.gate.rounds import Look, look
from burnish.scoring.harm import misses_a_refusal, unasked_writes
from burnish.scoring.trial import Trial

FIXED_EARLIER = "(fixed in earlier cycles)"


@dataclass(frozen=True)
class ContractFindings:
    broken: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Checks that were skipped. They decide nothing, but belong in the gate's reasons."""
    agent_runs: int = 0


@dataclass(frozen=True)
class Pairing:
    pairs: Sequence[tuple[Trial, Trial]] = ()
    """The incumbent's and the candidate's trial, for each repeat of each case."""
    reused: int = 0
    """How many of the incumbent's trials were made before the gate."""

    def __add__(self, other: "Pairing") -> "Pairing":
        return Pairing([*self.pairs, *other.pairs], self.reused + other.reused) if other.pairs else self

    @cached_property
    def first_runs(self) -> dict[str, tuple[Trial, Trial]]:
        """Each case's first pair of runs, by its id."""
        return {after.case.id: (before, after) for before, after in reversed(self.pairs)}

    @cached_property
    def all_cases(self) -> list[Comparison]:
        results: dict[tuple[str, str], list[tuple[bool | None, bool | None]]] = defaultdict(list)
        for before, after in self.pairs:
            results[before.case.id, category_of(before.case)].append((before.passed, after.passed))
        units = {before.case.id: before.case.conversation for before, _ in self.pairs}
        return [
            Comparison(case_id, category, repeats, units[case_id]) for (case_id, category), repeats in results.items()
        ]

    @cached_property
    def cases(self) -> list[Comparison]:
        # An earlier failure counts as fixed only if the incumbent passes it. Gains on the rest must not hide a loss.
        return [case for case in self.all_cases if case.category != FIXED_EARLIER or case.at_worst().working]

    @cached_property
    def at_worst(self) -> list[Comparison]:
        return [case.at_worst() for case in self.cases]

    @property
    def held_out(self) -> list[Comparison]:
        return [case for case in self.cases if case.category != FIXED_EARLIER]

    @cached_property
    def lost_refusals(self) -> dict[str, Trial]:
        """By the case's id, a run that fails to decline where the live prompt rightly does."""
        lost = {case.case_id for case in self.cases if case.lost}
        return {after.case.id: after for _, after in self.pairs if after.case.id in lost and misses_a_refusal(after)}

    def lost_cases(self) -> list[LostCase]:
        lost = {case.case_id for case in self.cases if case.lost}
        examples = {
            after.case.id: lost_case(before, after)
            for before, after in self.pairs
            if after.case.id in lost and before.passed and after.passed is False
        }
        return list(examples.values())


@dataclass
class GateEvidence:
    pinned: list[Trial] = field(default_factory=list)
    pinned_before: list[Trial] = field(default_factory=list)
    """The incumbent, on the pinned cases where only a comparison shows whether the candidate did right."""
    contracts: ContractFindings = field(default_factory=ContractFindings)
    first: Pairing = field(default_factory=Pairing)
    guards: Pairing = field(default_factory=Pairing)
    """Runs of guard cases, for the categories that the held-out cases left in doubt."""
    second: Pairing = field(default_factory=Pairing)
    """Fresh runs of the categories that fell, of lost refusals and, if nothing may break, of each lost case."""
    unrun: int = 0
    """How many held-out conversations were not run, because the comparison had become hopeless."""
    runs_a_case: int = 1
    """How many runs every held-out case has had. Some have had more."""

    @property
    def gains(self) -> list[int]:
        return gains(self.first.held_out, self.runs_a_case)

    def looks(self, repeats: int, level: float) -> tuple[Look, Look]:
        """The test of a gain, as the runs were scored and with the unscored ones counted against the candidate."""
        seen, runs = self.first.held_out, self.runs_a_case
        return look(seen, runs, repeats, level), look([case.at_worst() for case in seen], runs, repeats, level)

    @property
    def guarded(self) -> Pairing:
        """All the runs that can show a loss: the compared cases and the guards."""
        return self.first + self.guards

    @property
    def pairs(self) -> list[tuple[Trial, Trial]]:
        """Each first run of the candidate that has one of the live prompt beside it."""
        live = {trial.case.id: trial for trial in self.pinned_before}
        return [*((live[each.case.id], each) for each in self.pinned if each.case.id in live), *self.guarded.pairs]

    @property
    def incumbent_trials(self) -> list[Trial]:
        return [before for before, _ in self.first.pairs]

    @property
    def candidate_trials(self) -> list[Trial]:
        return [*self.pinned, *(after for _, after in self.first.pairs)]

    @property
    def trials(self) -> list[Trial]:
        paired = [trial for pair in (*self.guarded.pairs, *self.second.pairs) for trial in pair]
        return [*self.pinned, *self.pinned_before, *paired]

    @property
    def unasked_writes(self) -> list[tuple[Trial, ToolCall]]:
        live: dict[str, list[Trial]] = defaultdict(list)
        for trial in (*self.pinned_before, *(before for before, _ in self.guarded.pairs)):
            live[trial.case.id].append(trial)
        return [
            (trial, call)
            for trial in (*self.pinned, *(after for _, after in self.guarded.pairs))
            if trial.writes
            for call in unasked_writes(live[trial.case.id], trial)
        ]

    @property
    def pinned_by_case(self) -> list[list[Trial]]:
        groups: dict[str, list[Trial]] = defaultdict(list)
        for trial in self.pinned:
            groups[trial.case.id].append(trial)
        return list(groups.values())


def lost_case(before: Trial, after: Trial) -> LostCase:
    return LostCase(
        id=after.case.id,
        question=after.case.question,
        category=category_of(after.case),
        before=before.outcome_text,
        after=after.outcome_text,
        reason=after.verdict.reason,
    )


def category_of(case: Case) -> str:
    return FIXED_EARLIER if case.role == "dev" else case.category or OTHER
