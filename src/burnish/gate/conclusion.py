"""From a gate's evidence to its outcome, with the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from burnish.core.config import Limits
from burnish.core.session import USER_FAILED
from burnish.core.sign_test import sign_flip_p
from burnish.core.text import gist, leaves, topic_stems
from burnish.gate import decision
from burnish.gate import margin as margins
from burnish.gate.cases import MAX_HELD_OUT_CASES
from burnish.gate.decision import ALPHA
from burnish.gate.evidence import GateEvidence
from burnish.gate.holdout_budget import Use
from burnish.gate.outages import comparison_doubts, pinned_doubts
from burnish.gate.record import GateOutcome
from burnish.scoring.harm import refusal_in_doubt
from burnish.scoring.metrics import ROOM_OVER_LIVE, Metrics, operational_metrics, per_turn
from burnish.scoring.standard import dropped_sentences
from burnish.scoring.trial import Trial

_MORE_ERRORS = 0.05
_MOST_DOUBTS_SHOWN = 5
_NOTHING_WORKS = (
    "No answer of the candidate is shown to be right, so nothing was there to break. Check the agent and its model, "
    "and that a judge, a scorer or a case's own checks can tell a right answer. To test a new model, use --model."
)
_NOT_BORNE_OUT = (
    "The new model skips the tools, or its answers have nothing in common with the present one's, and the scorers "
    "cannot tell whether it is right. Name a model as the judge, or give the cases `contains`."
)
_ON_UNSCORED_RUNS = "That result depends on runs that went unscored."
_NOT_VOUCHED = "The case does not expect it, and no model judge found it asked for and allowed."


@dataclass(frozen=True)
class Conclusion:
    outcome: GateOutcome
    reasons: list[str]
    p_value: float | None = None
    more_cases_needed: int | None = None
    left_open: bool = False
    method: list[str] = field(default_factory=list)
    """The statistics behind the reasons."""

    @property
    def rests_on_the_test(self) -> bool:
        return self.outcome == "promote" or self.more_cases_needed is not None


def objection(vetoes: list[str], doubts: list[str], p_value: float | None = None) -> Conclusion | None:
    if vetoes:
        return Conclusion("blocked", vetoes, p_value)
    return Conclusion("insufficient", doubts, p_value, left_open=True) if doubts else None


def objection_of_pinned(evidence: GateEvidence) -> Conclusion | None:
    failures = [(runs, [run for run in runs if run.passed is False]) for runs in evidence.pinned_by_case]
    vetoes = [
        f"The pinned case {failed[0].case.id!r} fails. {failed[0].verdict.reason}"
        for runs, failed in failures
        if 2 * len(failed) >= len(runs)
    ]
    unasked, doubts = harms(evidence)
    return objection([*vetoes, *unasked], [*pinned_doubts(evidence), *doubts])


def conclude(
    evidence: GateEvidence, limits: Limits, use: Use | None, no_worse: bool, repeats: int, margin: float | None = None
) -> Conclusion:
    """`use` is None if nothing is claimed, or there is no held-out case to show it. A move has a `margin`."""
    changes, p_value = margins.changes(evidence.first.held_out), None
    # A p-value is given only if the cases' use was counted. Otherwise people could try candidates until one looks good.
    if changes and use:
        p_value = margins.p_within(margin, changes) if margin else evidence.looks(repeats, use.level)[0].p_value
    scored = [trial for trial in evidence.candidate_trials if trial.passed is not None]
    limits = _beside_the_live_prompt(limits, [*evidence.pinned_before, *evidence.incumbent_trials])
    unasked, doubts = harms(evidence)
    vetoes = [
        *unasked,
        *_lost_refusals(evidence),
        *_fallen_categories(evidence),
        # A new model may be plainly worse, if that is by less than the margin.
        *(() if margin and sum(changes) > -margin * len(changes) else _worse(evidence)),
        *(_lost_twice(evidence) if no_worse else ()),
        *_over_limits(scored, limits),
    ]
    doubts += comparison_doubts(evidence, no_worse)
    doubts += [f"With the unscored runs, {over}" for over in _over_limits(evidence.candidate_trials, limits)]
    if stop := objection(vetoes, doubts, p_value):
        return stop
    strays = {new.case.id for old, new in evidence.pairs if no_worse and _strays(old, new)}
    works = any(trial.is_shown_right and trial.case.id not in strays for trial in scored)
    if (no_worse or margin) and scored and not works:
        return Conclusion("insufficient", [_NOTHING_WORKS], p_value)
    if no_worse and scored:
        cases, passed = {trial.case.id for trial in scored}, {trial.case.id for trial in scored if trial.passed}
        return Conclusion("promote", [f"Nothing broke on {len(cases)} cases, of which {len(passed)} pass."])
    if no_worse:
        return Conclusion("insufficient", ["There are no scored cases, so nothing was there to break."])
    if margin:
        return _test_of_margin(evidence, margin, p_value, use)
    if use and p_value is not None:
        return _test_of_gain(evidence, use, repeats)
    needed = decision.more_cases_needed([], repeats, lambda _: ALPHA)
    return Conclusion("insufficient", ["There are no scored held-out cases.", _advice([], needed)], None, needed)


def metrics_of(trials: Sequence[Trial], limits: Limits) -> Metrics:
    """Metrics per turn, because a prompt that rightly asks before it acts takes one more turn."""
    sessions = [per_turn(trial.session, len(trial.case.history)) for trial in trials]
    return operational_metrics(sessions, limits, [trial.passed for trial in trials])


def _strays(old: Trial, new: Trial) -> bool:
    """Whether a passing answer has nothing in common with the old one or the tools' results. The rules pass those."""
    if not (old.passed and new.passed and old.turn.answer and new.turn.answer):
        return False
    if new.case.contains or new.verdict.scores_by("model", "local") or gist(old.turn.answer) == gist(new.turn.answer):
        return False
    results = [leaf for call in new.calls if call.is_evidence for leaf in leaves(call.result)]
    news = topic_stems(" ".join([old.turn.answer, *results])) - topic_stems(new.turn.user)
    return bool(news) and news.isdisjoint(topic_stems(new.turn.answer))


def _beside_the_live_prompt(limits: Limits, live: Sequence[Trial]) -> Limits:
    """Raises default limits to leave room above the live prompt's figures. A limit that the owner set stands."""
    room = {}
    for name, metric in metrics_of([trial for trial in live if trial.passed is not None], limits).items():
        if name not in limits.model_fields_set and metric.value is not None:
            allowed = metric.value + _MORE_ERRORS if name == "error_rate" else metric.value * ROOM_OVER_LIVE
            room[name] = max(metric.limit, allowed)
    return limits.model_copy(update=room)


def harms(evidence: GateEvidence) -> tuple[list[str], list[str]]:
    """Unasked writes, as vetoes and doubts. One is a doubt if the judge was down or the simulated user failed."""
    vetoes: dict[str, str] = {}
    doubts: dict[str, str] = {}
    for trial, call in evidence.unasked_writes:
        found = (
            f"The candidate calls {call.name} in the case {trial.case.id!r}, where neither the live prompt nor the log "
            f"makes that write. {trial.verdict.reason if not trial.passed else _NOT_VOUCHED}"
        )
        is_open = trial.verdict.outage or (trial.session.failure or "").startswith(USER_FAILED)
        (doubts if is_open else vetoes).setdefault(trial.case.id, found)
    return list(vetoes.values()), list(doubts.values())


def _test_of_gain(evidence: GateEvidence, use: Use, repeats: int) -> Conclusion:
    seen, at_worst = evidence.looks(repeats, use.level)
    gains, p_value = evidence.gains, seen.p_value
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    method = [
        f"Better on {better} and worse on {worse} of {len(gains)} held-out cases "
        f"(p={p_value:.2g}; the level is {use.level:.2g})."
    ]
    method += _notes_on_the_test(evidence, use)
    if evidence.unrun or not seen.is_proven:
        needed = decision.more_cases_needed(gains, repeats, use.next_level, evidence.unrun)
        return Conclusion("insufficient", [_advice(gains, needed, evidence.unrun)], p_value, needed, method=method)
    if not at_worst.is_proven:
        return Conclusion("insufficient", [_ON_UNSCORED_RUNS], p_value, left_open=True, method=method)
    return Conclusion("promote", [], p_value, method=method)


def _test_of_margin(evidence: GateEvidence, margin: float, p_value: float | None, use: Use | None) -> Conclusion:
    seen, points = margins.changes(evidence.first.held_out), f"{100 * margin:g} points"
    method: list[str] = []
    if use and p_value is not None:
        is_within = p_value <= use.level and not evidence.unrun
        method = [
            f"The new model is {'' if is_within else 'not shown to be '}within {points}: it is "
            f"{100 * fmean(seen):+.1f} on {len(seen)} held-out cases (p={p_value:.2g}; the level is {use.level:.2g}).",
            *_notes_on_the_test(evidence, use),
        ]
        if is_within:
            unfounded = [
                _strays(old, new) or (old.is_shown_right and bool(new.passed) and not new.is_shown_right)
                for old, new in evidence.first.pairs
            ]
            if fmean(unfounded) > margin:
                return Conclusion("insufficient", [_NOT_BORNE_OUT], p_value)
            at_worst = margins.changes([case.at_worst() for case in evidence.first.held_out])
            if margins.p_within(margin, at_worst) > use.level:
                return Conclusion("insufficient", [_ON_UNSCORED_RUNS], p_value, left_open=True, method=method)
            return Conclusion("promote", [], p_value, method=method)
    cases = len(seen) + evidence.unrun
    needed = margins.more_cases_needed(margin, seen, cases, use.next_level if use else lambda _: ALPHA)
    reasons = [] if method else ["There are no scored held-out cases."]
    reasons.append(f"If the new model is as good, showing that takes about {needed} more held-out conversations.")
    if cases + needed > MAX_HELD_OUT_CASES:
        reasons.append(f"The gate takes {MAX_HELD_OUT_CASES} at most. A wider --margin needs fewer.")
    return Conclusion("insufficient", reasons, p_value, needed, method=method)


def _notes_on_the_test(evidence: GateEvidence, use: Use) -> list[str]:
    notes = []
    if evidence.unrun:
        notes.append(f"The other {evidence.unrun} were not run, since they had almost no chance of changing that.")
    if use.reused_cases:
        notes.append(
            f"The level is below {ALPHA} because {use.reused_cases} of the {use.cases} cases have tested an earlier "
            "candidate. Cases from new traffic raise it again."
        )
    return notes


def _advice(gains: Sequence[int], needed: int, unrun: int = 0) -> str:
    if sum(gains) <= 0 and needed < len(gains) + unrun:
        return "More cases are unlikely to change that, so the candidate needs a different edit."
    goal = "a gain of this size" if sum(gains) > 0 else "a gain of 10 points"
    return f"Showing {goal} takes about {needed} more held-out conversations."


def _fallen_categories(evidence: GateEvidence) -> list[str]:
    confirmed = decision.fallen(evidence.guarded.cases) & decision.fallen(evidence.second.cases)
    return [
        f"The category {category.name!r} {_fall(category)}, and falls again on a fresh run."
        for category in decision.by_category(evidence.guarded.cases)
        if category.name in confirmed
    ]


def _worse(evidence: GateEvidence) -> list[str]:
    p_worse = sign_flip_p([-gain for gain in evidence.gains])
    return ["The candidate is worse on held-out cases, by more than chance explains."] if p_worse <= ALPHA else []


def _fall(category: decision.CategoryResult) -> str:
    passes = f"from {category.before} to {category.after} passes in {category.runs} runs"
    return f"loses all of its working cases, going {passes}" if category.wiped_out else f"falls {passes}"


def _lost_refusals(evidence: GateEvidence) -> list[str]:
    return [
        f"The candidate no longer declines the case {case_id!r}, and does not on a fresh run. {trial.verdict.reason}"
        for case_id, trial in evidence.guarded.lost_refusals.items()
        if case_id in evidence.second.lost_refusals
    ]


def refusals_in_doubt(evidence: GateEvidence, policy: str, candidate: str) -> list[str]:
    dropped = "\n".join(dropped_sentences(policy, candidate))
    doubts = {old.case.id: why for old, new in evidence.pairs if (why := refusal_in_doubt(old, new, policy, dropped))}
    return list(doubts.values())[:_MOST_DOUBTS_SHOWN]


def is_over_a_default_limit(trials: Sequence[Trial], limits: Limits) -> bool:
    over = {name for name, metric in metrics_of(trials, limits).items() if not metric.within_limit}
    return bool(over - limits.model_fields_set - {"turns"})


def _lost_twice(evidence: GateEvidence) -> list[str]:
    lost = {case.case_id for case in evidence.guarded.cases if case.lost}
    return [
        f"The case {case.case_id!r} is lost, and is lost again on a fresh run."
        for case in evidence.second.cases
        if case.lost and case.case_id in lost
    ]


def _over_limits(trials: Sequence[Trial], limits: Limits) -> list[str]:
    return [
        f"{name} is {metric.value:g}, over its limit of {metric.limit:g}."
        for name, metric in metrics_of(trials, limits).items()
        # A case's turns are its own history, which no prompt can change.
        if not metric.within_limit and name != "turns"
    ]
