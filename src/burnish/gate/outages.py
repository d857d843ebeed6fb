"""Keeps outages from counting as evidence, either for a candidate or against it."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from burnish.agents.evaluation import Evaluator
from burnish.core.outage import has_crashed, is_callers_fault, reports_an_outage
from burnish.core.session import ToolCall
from burnish.core.sign_test import sign_flip_p
from burnish.gate import decision
from burnish.gate.decision import ALPHA
from burnish.gate.evidence import GateEvidence
from burnish.scoring.trial import Trial

_MAX_UNSCORED_SHARE = 0.1


async def unscore_tool_outages(evaluator: Evaluator, prompt: str, trials: Sequence[Trial]) -> list[Trial]:
    """A failure or a refusal after a tool's error is scored only if the error is the call's own fault.

    That is so if the tool rejected its arguments, if the error is a recording, or if the tool works for other calls
    and this call fails again when it is made now.
    """
    worked = [(trial.case.id, call) for trial in trials for call in trial.calls if call.is_evidence]
    working_tools = {call.name for _, call in worked}
    works = {(case_id, call.as_code): True for case_id, call in worked}

    async def was_down(trial: Trial, call: ToolCall) -> bool:
        if reports_an_outage(call):
            return True
        if is_callers_fault(call) or not evaluator.runner.would_run(trial.case, call):
            return False
        if trial.passed is False and call.name not in working_tools:
            return True
        if (key := (trial.case.id, call.as_code)) not in works:
            alone = trial.case.model_copy(update={"recorded_calls": [call]})
            works[key] = any(again.is_evidence for again in await evaluator.runner.current_results(prompt, alone))
        return works[key]

    async def checked(trial: Trial) -> Trial:
        if trial.passed is False or (trial.passed and trial.verdict.declined):
            for call in trial.calls:
                if call.has_failed and await was_down(trial, call):
                    return trial.rescored(trial.verdict.unscored(f"The tool {call.name} was failing: {call.error}"))
        return trial

    return [await checked(trial) for trial in trials]


def unscore_shared_crash(live: Trial, trial: Trial) -> tuple[Trial, Trial]:
    """Unscores both runs if both crashed. Two equal failures must not pass for proof that nothing broke."""
    if not (has_crashed(live.session) and has_crashed(trial.session)):
        return live, trial
    old, new = (each.rescored(each.verdict.unscored(each.verdict.reason)) for each in (live, trial))
    return old, new


def pinned_doubts(evidence: GateEvidence) -> list[str]:
    return [
        f"The pinned case {runs[0].case.id!r} could not be scored. {unscored[0].verdict.reason}"
        for runs in evidence.pinned_by_case
        if 2 * sum(run.passed is True for run in runs) <= len(runs)
        and (unscored := [run for run in runs if run.passed is None])
    ]


def comparison_doubts(evidence: GateEvidence, no_worse: bool) -> list[str]:
    """Ways in which unscored runs leave the comparison open."""
    # After an early stop, nothing had a fresh run to miss.
    hidden = [] if evidence.unrun else _hidden_losses(evidence, no_worse)
    # A case that no scorer can score under either prompt cannot be tested at all. That is not an outage.
    testable = [
        (before, after)
        for before, after in evidence.guarded.pairs
        if not (before.passed is None and after.passed is None and (before.withheld_tools or after.withheld_tools))
        and not (before.has_nothing_to_score and after.has_nothing_to_score)
    ]
    return [*(f"Unscored runs could hide {what}." for what in hidden), *_too_many(testable), *_one_sided(testable)]


def _hidden_losses(evidence: GateEvidence, no_worse: bool) -> list[str]:
    first, second = evidence.guarded, evidence.second
    seen_again = {case.case_id for case in second.all_cases if case.scored}
    unseen = {case.category for case in first.cases if case.scored and case.case_id not in seen_again}
    cleared = {case.category for case in second.all_cases} - unseen - decision.fallen(second.at_worst)
    hidden = [f"a fall in the category {name!r}" for name in sorted(decision.fallen(first.at_worst) - cleared)]
    if no_worse:
        kept = {case.case_id for case in second.all_cases if case.scored and not case.at_worst().lost}
        lost = [case.case_id for case in first.at_worst if case.lost and case.case_id not in kept]
        hidden += [f"the loss of the case {case_id!r}" for case_id in lost]
    unconfirmed = first.lost_refusals.keys() - seen_again
    return [*hidden, *(f"the loss of the refusal in the case {case_id!r}" for case_id in sorted(unconfirmed))]


def _too_many(testable: Sequence[tuple[Trial, Trial]]) -> list[str]:
    """A doubt if too many runs are unscored. Each case weighs the same, since an unscored one is run more often."""
    unscored = [
        before if before.passed is None else after
        for before, after in testable
        if None in (before.passed, after.passed)
    ]
    runs = Counter(before.case.id for before, _ in testable)
    if sum(Fraction(1, runs[trial.case.id]) for trial in unscored) > _MAX_UNSCORED_SHARE * len(runs):
        return [f"{len(unscored)} of {len(testable)} comparisons are unscored. {unscored[0].verdict.reason}"]
    return []


def _one_sided(pairs: Sequence[tuple[Trial, Trial]]) -> list[str]:
    """Errors that favour one side more than chance would, however few of the runs they are."""
    for side, name in enumerate(("live prompt", "candidate")):
        tilt = [_is_error(pair[side]) - _is_error(pair[1 - side]) for pair in pairs]
        # The steps and repeats of one conversation are not independent.
        by_case: Counter[str] = Counter()
        for (trial, _), each in zip(pairs, tilt, strict=True):
            by_case[trial.case.evidence_key] += each
        if sign_flip_p(list(by_case.values())) <= ALPHA:
            reason = pairs[tilt.index(1)][side].verdict.reason
            return [f"Errors fall on the {name}'s side: {tilt.count(1)} runs, against {tilt.count(-1)}. {reason}"]
    return []


def _is_error(trial: Trial) -> bool:
    return trial.passed is None and not trial.withheld_tools
